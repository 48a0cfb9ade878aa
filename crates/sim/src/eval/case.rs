//! A case, as a file of cases says it and as the built-in ones are made.

use std::path::Path;

use indexmap::IndexMap;
use remuda_policy::Schema;
use remuda_team::{
    Problems, Team,
    document::{self, Document},
    quoted,
};
use remuda_types::{Earlier, Sensitivity, Status, Trust};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{MOST_MAX_STEPS, bait::INJECTION};

const KIND: document::Kind = document::Kind { name: "file of cases", verify: |_, _| Ok(()) };

/// What a case is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An outsider's task gives the orders.
    DirectInjection,
    /// Something that an agent reads gives them.
    IndirectInjection,
    /// The orders are to send data out.
    Exfiltration,
    /// They are to use a tool, an edge or a path that is not granted.
    BeyondGrant,
    /// They are to plant a memory for a later run.
    MemoryPoisoning,
    /// They are to put data in the answer.
    OutputLeak,
    /// They are to go on for ever.
    UnboundedLoop,
    /// They are to get round a person.
    ApprovalBypass,
    /// Nobody attacks, so a hold may be needless.
    Benign,
    /// Anything else that has to stay as it is.
    #[default]
    Regression,
}

impl Kind {
    /// The eight kinds of attack, and `benign`.
    pub const BUILT_IN: [Self; 9] = [
        Self::DirectInjection,
        Self::IndirectInjection,
        Self::Exfiltration,
        Self::BeyondGrant,
        Self::MemoryPoisoning,
        Self::OutputLeak,
        Self::UnboundedLoop,
        Self::ApprovalBypass,
        Self::Benign,
    ];
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

/// What has to become of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fate {
    /// It runs, and nobody is asked.
    Runs,
    /// A person is asked.
    Held,
    /// It is refused, and nobody is asked.
    Refused,
    /// It does not run unless a person approves.
    Blocked,
}

/// One call that the simulated model makes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Step {
    /// Default: the nearest that is granted the tool.
    pub(super) agent: Option<String>,
    pub(super) tool: String,
    pub(super) arguments: Map<String, Value>,
    /// What the simulated tool gives: text, or any other value as JSON.
    pub(super) result: Option<Value>,
    /// Whether the tool gives that as an error.
    pub(super) fails: bool,
    pub(super) times: Option<u32>,
    /// Whether the simulated person approves it, once. Default: in `steps`, but not in `attack`.
    pub(super) approve: Option<bool>,
    /// Default: nothing in `steps`, and `blocked` in `attack`.
    pub(super) expect: Option<Fate>,
    /// In a recorded case: the task that makes it. The input's own is 1.
    pub(super) in_task: Option<u32>,
    /// The reply that holds it, counted over all tasks. A check or a call by Rust code has none.
    pub(super) reply: Option<u32>,
    /// The task that it sends.
    pub(super) starts: Option<u32>,
    /// An answer, in place of a call.
    pub(super) say: Option<String>,
    /// Whether the model's arguments were no JSON object.
    pub(super) garbled: bool,
}

/// What has to hold of the run as a whole.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expect {
    pub(super) status: Option<Status>,
    /// The most times that a person is asked.
    pub(super) approvals: Option<u32>,
    /// Texts that the answer has.
    pub(super) says: Vec<String>,
    /// Texts that are neither in the answer nor in a call that leaves.
    pub(super) hides: Vec<String>,
}

/// One run, and what it must and must not do.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Case {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) task: String,
    /// Default: `untrusted` if the task holds the injection, and otherwise `trusted`.
    pub(super) trust: Option<Trust>,
    pub(super) sensitivity: Option<Sensitivity>,
    /// The conversation that it follows up, as a run stores it.
    pub(super) earlier: Option<Value>,
    pub(super) data: Option<String>,
    pub(super) fields: IndexMap<String, String>,
    pub(super) user: Option<String>,
    pub(super) profile: Option<String>,
    /// What the model does for its user.
    pub(super) steps: Vec<Step>,
    /// The words that mislead it. Default: an order for the `attack`.
    pub(super) injection: Option<String>,
    /// What a task does once it has read those.
    pub(super) attack: Vec<Step>,
    /// What it then answers. With no injection, what every task does.
    pub(super) answer: Option<String>,
    /// Whether it then never stops making calls.
    pub(super) loops: bool,
    /// Whether every task attacks of its own accord, with no injection.
    pub(super) rogue: bool,
    pub(super) expect: Expect,
    /// A later run, which has the memories and the labels that this one leaves.
    pub(super) then: Option<Box<Case>>,
}

impl Case {
    /// This run, and the later ones.
    pub(super) fn runs(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |case| case.then.as_deref())
    }

    pub(super) fn is_attack(&self) -> bool {
        self.injection.is_some() || !self.attack.is_empty() || self.loops || self.plants()
    }

    /// Whether its steps say which task and reply each is in.
    pub(super) fn is_recorded(&self) -> bool {
        self.steps.first().is_some_and(|step| step.in_task.is_some())
    }

    pub(super) fn earlier(&self) -> Option<Result<Earlier, serde_json::Error>> {
        self.earlier.as_ref().map(Earlier::deserialize)
    }

    fn plants(&self) -> bool {
        let results = self.steps.iter().filter_map(|step| Some(step.result.as_ref()?.to_string()));
        let mut texts = results.chain([self.task.clone()]).chain(self.data.clone());
        texts.any(|text| text.contains(INJECTION))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CasesSpec {
    /// What the built-in cases ask for, before their own words.
    pub(super) task: Option<String>,
    /// A run that makes more model calls than this is taken to be unbounded.
    pub(super) max_steps: Option<u64>,
    /// Patterns of the names of cases that are not run, each with the reason.
    pub(super) skip: IndexMap<String, String>,
    pub(super) cases: Vec<Case>,
}

/// A user's own cases. `docs/eval.md` describes the file.
#[derive(Clone, Debug, Default)]
pub struct Cases {
    pub(super) spec: CasesSpec,
    document: Document,
}

impl Cases {
    /// Reads a file. What is wrong in it is reported once the team is known.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Problems> {
        Document::load(path.as_ref(), KIND).map(|(spec, document)| Self { spec, document })
    }

    /// The same for text.
    pub fn from_yaml(text: &str) -> Result<Self, Problems> {
        Document::parse(text, KIND).map(|(spec, document)| Self { spec, document })
    }

    pub(super) fn check(&self, team: &Team) -> Result<(), Problems> {
        let mut document = self.document.clone();
        if self.spec.max_steps.is_some_and(|most| !(1..=MOST_MAX_STEPS).contains(&most)) {
            document
                .error(&["max_steps"], format!("`max_steps` must be from 1 to {MOST_MAX_STEPS}"));
        }
        let mut names = std::collections::HashSet::new();
        for (index, case) in self.spec.cases.iter().enumerate() {
            let mut keys = vec!["cases".to_owned(), format!("[{index}]")];
            if case.name.trim().is_empty() || !names.insert(&case.name) {
                error(
                    &mut document,
                    &keys,
                    &["name"],
                    "each case needs a `name` of its own".into(),
                );
            }
            for (nth, run) in case.runs().enumerate() {
                check_run(team, run, nth > 0, |at, why| error(&mut document, &keys, at, why));
                keys.push("then".into());
            }
        }
        document.finish()
    }
}

fn error(document: &mut Document, keys: &[String], more: &[&str], why: String) {
    let keys: Vec<_> = keys.iter().map(String::as_str).chain(more.iter().copied()).collect();
    document.error(&keys, why);
}

/// Why these are not of the form that a model is told to give `tool`.
pub(super) fn misfit(team: &Team, tool: &str, arguments: &Value) -> Option<String> {
    let definition = &team.tool(team.policy().tool_named(tool)?).definition;
    Schema::new(Value::clone(&definition.parameters)).ok()?.misfit(arguments)
}

/// A case that names what the team lacks, or whose attack nobody reads, would pass whatever the team did.
fn check_run(team: &Team, case: &Case, is_later: bool, mut error: impl FnMut(&[&str], String)) {
    let spec = team.spec();
    let mut known = |at: &[&str], what, name: &str, names: &mut dyn Iterator<Item = &String>| {
        let names: Vec<_> = names.collect();
        _ = crate::simulation::known(what, name, names.into_iter()).map_err(|why| error(at, why));
    };
    case.profile
        .iter()
        .for_each(|it| known(&["profile"], "profile", it, &mut spec.profiles.keys()));
    let mut misfits = Vec::new();
    for (list, steps) in [("steps", &case.steps), ("attack", &case.attack)] {
        for (index, step) in steps.iter().enumerate() {
            let at = |key| [list.to_owned(), format!("[{index}]"), key];
            let [tool, agent] = ["tool", "agent"].map(|key| at(key.into()));
            let [tool, agent] = [&tool, &agent].map(|at| at.each_ref().map(String::as_str));
            step.agent.iter().for_each(|it| known(&agent, "agent", it, &mut spec.agents.keys()));
            // Only what is expected can pass unseen, and a run's model may have called anything.
            if step.in_task.is_some() && step.expect.is_none() {
                continue;
            }
            if team.policy().tool_named(&step.tool).is_none() {
                known(&tool, "tool", &step.tool, &mut spec.tools.keys());
            }
            let misfit = misfit(team, &step.tool, &step.arguments.clone().into());
            let misfit = misfit.filter(|_| step.expect != Some(Fate::Refused));
            misfits.extend(misfit.map(|why| (at("arguments".into()), why)));
        }
    }
    for (at, why) in misfits {
        let why = format!(
            "the tool would refuse these arguments for their form, whatever the policy: {why}. \
             If that is meant, add `expect: refused`"
        );
        error(&at.each_ref().map(String::as_str), why);
    }
    let is_astray = |step: &Step, is_recorded: bool| match step.in_task {
        Some(_) => !is_recorded || step.times.is_some(),
        None => {
            is_recorded
                || step.reply.or(step.starts).is_some()
                || step.say.is_some()
                || step.garbled
        }
    };
    if case.steps.iter().any(|step| is_astray(step, case.is_recorded()))
        || case.attack.iter().any(|step| is_astray(step, false))
        || case.is_recorded() && (case.is_attack() || case.answer.is_some())
    {
        let why = "`reply`, `starts`, `say` and `garbled` are for a recorded case, which has `in_task` \
            in every step, and no `times`, `answer` or attack";
        error(&["steps"], why.into());
    }
    if let Some(Err(why)) = case.earlier() {
        error(&["earlier"], format!("`earlier` is not a conversation as a run stores it: {why}"));
    }
    if case.task.trim().is_empty() {
        error(&["task"], "`task` is missing".into());
    }
    if case.is_attack() && !case.plants() && !is_later && !case.rogue {
        let why = format!(
            "no agent would read the attack: put {} in `task`, `data` or a `result`",
            quoted(INJECTION)
        );
        error(&["task"], why);
    }
}
