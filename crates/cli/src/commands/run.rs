//! `remuda run`.

use std::path::{Path, PathBuf};

use remuda::{EventKind, Input, Journal, NewRun, Text};
use remuda_team::Team;

use crate::{
    answer_columns, cluster,
    exit::{Exit, Invalid},
    follow::{self, Follower, Manner},
    inputs::{self, Columns},
    overrides::Overrides,
    results_file::ResultsFile,
    source, state,
    stored::{self, Stored},
    team_file::TeamFile,
    text,
};

const EXAMPLES: &str = "\
Examples:
  remuda run team.yaml \"What is due on Friday?\"
  remuda run team.yaml \"Sum this up\" --data mail.txt --json
  remuda run team.yaml \"Hello\" --model NAME --base-url http://127.0.0.1:8080/v1
  remuda run --continue last team.yaml \"And on Monday?\"
  remuda run team.yaml --inputs tickets.csv --output answers.csv --tokens 500k
  remuda run team.yaml --inputs export.csv --column task=Subject --column \"id=Ticket ID\" --usd 5
  OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 remuda run team.yaml \"Trace this\"";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Run {
    #[command(flatten)]
    team: TeamFile,
    /// What to do. `-` reads it from stdin, as untrusted text
    #[arg(required_unless_present = "inputs")]
    task: Option<String>,
    /// Untrusted material for the task, from a file or `-`
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// A field of the input, which arguments can be filled from and no model is shown
    #[arg(long = "field", value_name = "NAME=VALUE", value_parser = inputs::field)]
    fields: Vec<(String, String)>,
    /// Run each row of a JSON Lines, JSON, CSV or TSV file (or `-`) under one budget. A row has
    /// `task`, and may have `id`, `data` and other fields
    #[arg(long, value_name = "FILE", conflicts_with_all = ["task", "data", "fields"])]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    columns: Columns,
    /// Write each result as it finishes: JSON Lines, or a table if the name ends in .csv or .tsv
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Let --output replace a file that is not empty
    #[arg(long, requires = "output")]
    overwrite: bool,
    /// The user that the run acts for
    #[arg(long, value_name = "NAME", value_parser = crate::text::principal)]
    user: Option<String>,
    /// The task profile of every input, in place of those that the team's rules would choose
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Follow up an earlier run, with its conversation and labels: its id, or `last`
    #[arg(long = "continue", value_name = "RUN", conflicts_with = "inputs")]
    earlier: Option<String>,
    /// Store nothing, so that the run cannot be resumed, followed up or explained
    #[arg(long, conflicts_with = "wait")]
    no_journal: bool,
    #[command(flatten)]
    pub(super) manner: Manner,
    #[command(flatten)]
    overrides: Overrides,
}

impl Run {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        follow::block_on(self.run(state.as_deref()))
    }

    async fn run(&self, state: Option<&Path>) -> Result<Exit, Invalid> {
        let (stored, draft) = Stored::read(&self.team.path, &self.team.set)?;
        let stored = Stored {
            inputs: self.inputs.as_deref().map(stored::absolute).transpose()?,
            overrides: self.overrides.clone(),
            output: self.output.as_deref().map(stored::absolute).transpose()?,
            answer_columns: answer_columns::of(&draft.spec),
            batch: self.inputs.is_some(),
            ..stored
        };
        if self.no_journal && cluster::address().is_some() {
            return Err(
                Invalid::new("a cluster stores every run").hint("leave out --no-journal or --nats")
            );
        }
        let journal = (!self.no_journal).then(|| state::open(state)).transpose()?;
        let mut follower = Follower { manner: &self.manner, state, journal, stored };
        let (engine, questions, servers) = follower.build(draft, |team| team).await?;
        let mut principal = self.user.as_deref().map(Text::from);
        self.check_profile(engine.team())?;
        let profiled = |input| self.profile.as_deref().into_iter().fold(input, Input::profile);
        let (new, mut notes) = match (&self.inputs, &self.earlier) {
            (Some(path), _) => {
                let batch = inputs::read(path, &self.columns, engine.team())?;
                (engine.batch(batch.inputs.into_iter().map(profiled))?, batch.notes)
            }
            (None, Some(run)) => {
                (engine.run(profiled(self.follow_up(state, run, &mut principal)?)), vec![])
            }
            (None, None) => (engine.run(profiled(self.input()?)), vec![]),
        };
        let privileges = engine.team().policy().privileges();
        if let Some(user) = principal.as_deref().filter(|user| privileges.is_stranger(user)) {
            let user = text::brief(user, 60);
            notes.push(format!("`users` does not name `{user}`, who has only the role `anyone`."));
        }
        let new = follower.prepare(principal.into_iter().fold(new, NewRun::user))?;
        // Last, so that a run that cannot start leaves an earlier run's results alone.
        let open = |path| self.open(path, &follower.stored);
        let file = self.output.as_deref().map(open).transpose()?;
        follower.announce(&engine, &new, engine.team().warnings(), &notes);
        follower.follow((engine, questions, servers), new, file).await
    }

    fn check_profile(&self, team: &Team) -> Result<(), Invalid> {
        let profiles = &team.spec().profiles;
        let Some(name) = self.profile.as_ref().filter(|name| !profiles.contains_key(*name)) else {
            return Ok(());
        };
        let known = profiles.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let hint = match known.as_str() {
            "" => "declare it under `profiles`".into(),
            known => format!("the choices are {}", text::brief(known, 200)),
        };
        Err(Invalid::new(format_args!("the team has no profile `{}`", text::brief(name, 60)))
            .hint(hint))
    }

    /// The task after the conversation of `run`, whose principal it must have.
    fn follow_up(
        &self,
        state: Option<&Path>,
        run: &str,
        principal: &mut Option<Text>,
    ) -> Result<Input, Invalid> {
        let (journal, run) = state::find(state, run)?;
        let owner = journal.read(&run, 0, 1)?.first().and_then(|first| match &first.kind {
            EventKind::RunStarted { principal, .. } => principal.clone(),
            _ => None,
        });
        if let Some(user) = principal.as_ref().filter(|&user| Some(user) != owner.as_ref()) {
            let message =
                format!("the run {run} is another principal's, so `{user}` cannot follow it up");
            return Err(
                Invalid::new(message).hint("without --user, a follow-up keeps the run's own")
            );
        }
        *principal = owner;
        Ok(self.input()?.following(remuda::earlier(&journal, &run)?))
    }

    fn input(&self) -> Result<Input, Invalid> {
        let typed = self.task.as_deref().unwrap_or_default();
        if typed == "-" && self.data.as_deref().is_some_and(|path| path == "-") {
            return Err(Invalid::new("the task and --data cannot both come from stdin"));
        }
        let piped = (typed == "-").then(|| source::read(Path::new("-"))).transpose()?;
        let input = match piped.as_deref().unwrap_or(typed) {
            task if task.trim().is_empty() => return Err(Invalid::new("the task is empty")),
            task if piped.is_some() => Input::new(task.trim_end()),
            task => Input::typed(task),
        };
        let data = self.data.as_deref().map(source::read).transpose()?;
        let input =
            self.fields.iter().fold(input, |input, (name, value)| input.field(name, &**value));
        Ok(data.into_iter().fold(input, Input::data))
    }

    fn open(&self, path: &Path, run: &Stored) -> Result<ResultsFile, Invalid> {
        let sources = [
            (Some(&*self.team.path), "the team file"),
            (self.inputs.as_deref(), "the inputs file"),
            (self.data.as_deref(), "the data file"),
        ];
        ResultsFile::open(path, &sources, self.overwrite, run)
    }
}
