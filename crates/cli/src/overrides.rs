//! Flags that change a team for one run.

use std::time::Duration;

use remuda::{Engine, Error, Price, Servers, Team, Usd};
use remuda_team::{BudgetSpec, Draft, ModelSpec, Preset, Problem, Provider, TeamSpec, units};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{exit::Invalid, secrets};

const BUDGET: &str = "Budget (for the whole run, in place of the file's)";
const MODEL: &str = "Model (for every model of the team)";
const PRESETS: [&str; 8] =
    ["openai", "anthropic", "azure", "gemini", "openrouter", "ollama", "vllm", "llama-cpp"];

#[derive(Clone, Copy, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Budget {
    /// Input and output tokens, such as 200k
    #[arg(long, value_name = "N", value_parser = units::count, help_heading = BUDGET)]
    tokens: Option<u64>,
    /// US dollars, such as 2.50; needs a price
    #[arg(long, value_name = "DOLLARS", value_parser = units::usd, help_heading = BUDGET)]
    usd: Option<Usd>,
    /// Time, such as 90s or 5m
    #[arg(long, value_parser = units::duration, help_heading = BUDGET)]
    time: Option<Duration>,
    /// Requests to models, retries included
    #[arg(long, value_name = "N", value_parser = units::count, help_heading = BUDGET)]
    model_calls: Option<u64>,
    /// Tool calls that run
    #[arg(long, value_name = "N", value_parser = units::count, help_heading = BUDGET)]
    tool_calls: Option<u64>,
}

impl From<BudgetSpec> for Budget {
    fn from(BudgetSpec { tokens, usd, time, model_calls, tool_calls }: BudgetSpec) -> Self {
        Self { tokens, usd, time, model_calls, tool_calls }
    }
}

impl Budget {
    pub(crate) fn is_set(self) -> bool {
        self != Self::default()
    }

    /// These flags, and for the other keys those `beneath`.
    pub(crate) fn over(self, beneath: BudgetSpec) -> BudgetSpec {
        BudgetSpec {
            tokens: self.tokens.or(beneath.tokens),
            usd: self.usd.or(beneath.usd),
            time: self.time.or(beneath.time),
            model_calls: self.model_calls.or(beneath.model_calls),
            tool_calls: self.tool_calls.or(beneath.tool_calls),
        }
    }

    /// Drops the flag of each key to which the team file has given a new value since.
    pub(crate) fn give_way(&mut self, old: &BudgetSpec, new: &BudgetSpec) {
        fn unless_edited<T: PartialEq>(flag: &mut Option<T>, old: Option<T>, new: Option<T>) {
            flag.take_if(|_| new.is_some() && new != old);
        }
        unless_edited(&mut self.tokens, old.tokens, new.tokens);
        unless_edited(&mut self.usd, old.usd, new.usd);
        unless_edited(&mut self.time, old.time, new.time);
        unless_edited(&mut self.model_calls, old.model_calls, new.model_calls);
        unless_edited(&mut self.tool_calls, old.tool_calls, new.tool_calls);
    }
}

#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Overrides {
    /// Refuse the tools that match, for every agent; `*` matches anything; repeatable
    #[arg(long, value_name = "PATTERN")]
    deny_tool: Vec<String>,

    #[command(flatten)]
    pub(crate) budget: Budget,

    /// Use this model
    #[arg(long, value_name = "NAME", help_heading = MODEL)]
    model: Option<String>,
    /// Its wire format
    #[arg(long, value_name = "FORMAT", value_parser = ["openai-chat", "openai-responses", "anthropic"], requires = "model", help_heading = MODEL)]
    provider: Option<String>,
    /// Its service or server, in place of the file's
    #[arg(long, value_name = "NAME", value_parser = PRESETS, requires = "model", help_heading = MODEL)]
    preset: Option<String>,
    /// The server, such as `http://127.0.0.1:8080/v1`
    #[arg(long, value_name = "URL", help_heading = MODEL)]
    base_url: Option<String>,
    /// The environment variable that holds its key
    #[arg(long, value_name = "VARIABLE", help_heading = MODEL)]
    api_key_env: Option<String>,
    /// US dollars for a million tokens of input and of output, such as 0.25,2.00
    #[arg(long, value_name = "IN,OUT", value_parser = price, help_heading = MODEL)]
    price: Option<(Usd, Usd)>,
}

impl Overrides {
    /// Starts its servers and builds the changed team, once `prepare` has given it what no file can.
    pub(crate) async fn build(
        &self,
        draft: Draft,
        prepare: impl FnOnce(Team) -> Team,
    ) -> Result<(Engine, Servers), Invalid> {
        let build = async |team| {
            let mut team = prepare(team);
            team.connect(|_| true).await.and_then(|servers| Ok((team.build()?, servers)))
        };
        self.assemble(draft, build).await
    }

    /// Has `make` make something of the changed team.
    pub(crate) async fn assemble<T>(
        &self,
        mut draft: Draft,
        make: impl AsyncFnOnce(Team) -> Result<T, Error>,
    ) -> Result<T, Invalid> {
        let own_denials = draft.spec.deny_tools.len();
        self.apply(&mut draft.spec)?;
        // A server that fails to start may quote its key.
        let named = secrets::named_by(&draft.spec);
        make(draft.into()).await.inspect_err(|_| secrets::learn(&named)).map_err(
            |error| match error {
                Error::Team(problems) => {
                    let blamed = problems.iter().map(|each| self.blame(each.clone(), own_denials));
                    Invalid::team(&blamed.collect::<Vec<_>>())
                }
                other => other.into(),
            },
        )
    }

    /// All but the budget, which each run of a cluster has for itself.
    pub(crate) fn of_team(&self) -> Self {
        Self { budget: Budget::default(), ..self.clone() }
    }

    /// Adds the flags of a later session.
    pub(crate) fn add(&mut self, budget: Budget, denials: &[String]) {
        self.budget = budget.over(self.budget.over(BudgetSpec::default())).into();
        self.deny_tool.extend_from_slice(denials);
    }

    pub(crate) fn apply(&self, team: &mut TeamSpec) -> Result<(), Invalid> {
        team.budget = self.budget.over(team.budget);
        team.deny_tools.extend_from_slice(&self.deny_tool);
        let models = team.models.iter_mut();
        models
            .filter(|(_, model)| model.provider != Provider::OpenaiEmbeddings)
            .try_for_each(|(name, model)| self.move_model(name, model))
    }

    fn move_model(&self, name: &str, spec: &mut ModelSpec) -> Result<(), Invalid> {
        let simulated = spec.provider == Provider::Sim;
        if self.model.is_some() {
            if simulated || spec.model != self.model {
                spec.price = None;
            }
            self.move_service(spec);
            spec.latency = Duration::ZERO;
            spec.model.clone_from(&self.model);
            spec.script.clear();
        } else if simulated && (self.base_url.is_some() || self.api_key_env.is_some()) {
            let message = format!("the model `{name}` is simulated, so it has no server or key");
            return Err(Invalid::new(message).hint("add --model NAME to run on a real model"));
        }
        // With a base URL, the library no longer implies OpenAI's key.
        spec.base_url = self.base_url.clone().or(spec.base_url.take());
        spec.api_key_env = self.api_key_env.clone().or(spec.api_key_env.take());
        spec.price = self.price.map(|(input, output)| Price::new(input, output)).or(spec.price);
        Ok(())
    }

    /// What the file says of one format or service is not sent to another.
    fn move_service(&self, spec: &mut ModelSpec) {
        let preset: Option<Preset> = named(self.preset.as_deref());
        let usual = match (preset, spec.provider) {
            (Some(Preset::Anthropic), _) => Provider::Anthropic,
            (Some(_), _) | (None, Provider::Sim) => Provider::OpenaiChat,
            (None, own) => own,
        };
        let provider = named(self.provider.as_deref()).unwrap_or(usual);
        let is_other_format = provider != spec.provider && spec.provider != Provider::Sim;
        // With no address of its own, a model is at the maker of its format.
        let is_other_maker = spec.base_url.is_none()
            && spec.preset.is_none()
            && (provider == Provider::Anthropic) != (spec.provider == Provider::Anthropic);
        if is_other_maker || preset.is_some_and(|preset| spec.vendor() != Some(preset)) {
            (spec.base_url, spec.api_key_env, spec.headers, spec.headers_env, spec.extra) =
                Default::default();
        }
        if is_other_format {
            (spec.cap_field, spec.cache, spec.extra) = Default::default();
        }
        (spec.provider, spec.preset) = (provider, preset.or(spec.preset));
    }

    /// Points a problem at the flag that caused it, since the file's line is not to blame.
    fn blame(&self, mut problem: Problem, own_denials: usize) -> Problem {
        let path = problem.path.as_str();
        let of_model = |key: &str| path.starts_with("models.") && path.ends_with(key);
        let denial = path.strip_prefix("deny_tools[").and_then(|at| at.strip_suffix(']'));
        let denial = denial.and_then(|at| at.parse::<usize>().ok());
        let flags = [
            ("--deny-tool", denial.is_some_and(|at| at >= own_denials)),
            ("--time", self.budget.time.is_some() && path == "budget.time"),
            ("--model", self.model.is_some() && of_model(".model")),
            ("--preset", self.preset.is_some() && of_model(".preset")),
            (
                "--base-url",
                (self.base_url.is_some() || self.preset.is_some()) && of_model(".base_url"),
            ),
            ("--api-key-env", self.api_key_env.is_some() && of_model(".api_key_env")),
            ("--price", (self.budget.usd.is_some() || self.model.is_some()) && of_model(".price")),
        ];
        if let Some((flag, _)) = flags.into_iter().find(|(_, caused)| *caused) {
            (problem.file, problem.line, problem.column) = (None, None, None);
            problem.path = flag.into();
            if flag == "--price" {
                problem.hint = Some("give --price IN,OUT, in dollars for a million tokens".into());
            }
        }
        problem
    }
}

fn named<T: DeserializeOwned>(word: Option<&str>) -> Option<T> {
    serde_json::from_value(word?.into()).ok()
}

fn price(text: &str) -> Result<(Usd, Usd), String> {
    let (input, output) = text.split_once(',').ok_or("give two amounts, such as 0.25,2.00")?;
    Ok((units::usd(input)?, units::usd(output)?))
}
