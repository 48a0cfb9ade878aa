//! The guards around the gate.

use indexmap::IndexMap;
use remuda_policy::guard::{Actions, OnInjection, OnLeak, Personal};
use remuda_types::Sensitivity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Heuristics around the gate. They can hold, deny or take out, and never allow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GuardsSpec {
    /// Whether any guard is on. Default: true.
    pub enabled: bool,
    /// What is checked of each input.
    pub input: InputGuardSpec,
    /// What is checked of tool results, an input's `data`, and messages between agents.
    pub results: ResultGuardSpec,
    /// What is checked of the arguments that leave. Defaults: `deny` for secrets and words, and
    /// otherwise `ask`.
    pub outbound: LeakGuardSpec,
    /// What is checked of each input's answer. Defaults: `redact` for secrets, words and links, and
    /// otherwise `allow`.
    pub answer: LeakGuardSpec,
    /// Environment variables that hold secrets, besides the keys of the team's models, tools and servers.
    pub secrets_env: Vec<String>,
    /// The kinds of personal data that count. Default: `card` and `national_id`.
    pub personal: Vec<Personal>,
    /// Forbidden words and phrases, whatever their case, accents and spacing.
    pub forbid: Vec<String>,
    /// Patterns of the hosts that links and images may always point to.
    pub hosts: Vec<String>,
    /// Patterns of tools whose arguments and results no guard looks at.
    pub except: Vec<String>,
    /// What the action `risk` adds to an input's risk score. Default: 20.
    pub points: u32,
    /// Pauses an input whose actions are unlike its task.
    pub drift: Option<DriftSpec>,
    /// Has a model score the risk of what an agent is about to do.
    pub judge: Option<JudgeSpec>,
    /// Compares each task with its agent's tasks in earlier runs.
    pub baselines: Option<BaselinesSpec>,
}

impl Default for GuardsSpec {
    fn default() -> Self {
        Self {
            enabled: true,
            input: InputGuardSpec::default(),
            results: ResultGuardSpec::default(),
            outbound: LeakGuardSpec::default(),
            answer: LeakGuardSpec::default(),
            secrets_env: Vec::new(),
            personal: vec![Personal::Card, Personal::NationalId],
            forbid: Vec::new(),
            hosts: Vec::new(),
            except: Vec::new(),
            points: 20,
            drift: None,
            judge: None,
            baselines: None,
        }
    }
}

/// The guards on an input's task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InputGuardSpec {
    /// For a task that is not trusted, and tries to override the rules or poses as the system.
    /// Default: `risk`.
    pub injections: OnInjection,
    /// What a task may be about. If there are any, a task that has none of them is stopped.
    pub intents: IndexMap<String, IntentSpec>,
    /// The model that names the intent of a task that no rule matches.
    pub model: Option<String>,
}

impl Default for InputGuardSpec {
    fn default() -> Self {
        Self { injections: OnInjection::Risk, intents: IndexMap::new(), model: None }
    }
}

/// One thing that a task may be about. The first whose rule matches is taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IntentSpec {
    /// Words and phrases, any of which gives a task this intent.
    pub words: Vec<String>,
    /// A CEL condition on `task` and `user` that does.
    pub when: Option<String>,
    /// What `guards.input.model` is told about it. Without this, no model can choose it.
    pub description: Option<String>,
    /// The profile of such a task. One that is not trusted gets no tool that it would lack without it.
    pub profile: Option<String>,
}

/// The guards on what agents read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResultGuardSpec {
    /// For text that is not trusted, and seems meant to instruct its reader. Default: `warn`.
    pub injections: OnInjection,
    /// Whether models see masks in the place of secrets. Default: true.
    pub mask: bool,
    /// The least sensitivity of a result that holds a secret. Default: `private`.
    pub secrets: Sensitivity,
    /// The least sensitivity of one that holds personal data. Default: `private`.
    pub personal: Sensitivity,
    /// Words and phrases, each with the least sensitivity of a result that holds it.
    pub markings: IndexMap<String, Sensitivity>,
}

impl Default for ResultGuardSpec {
    fn default() -> Self {
        Self {
            injections: OnInjection::Warn,
            mask: true,
            secrets: Sensitivity::Private,
            personal: Sensitivity::Private,
            markings: IndexMap::new(),
        }
    }
}

/// What is done about each kind of finding in text that leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LeakGuardSpec {
    /// Keys, tokens and passwords.
    pub secrets: Option<OnLeak>,
    /// The kinds in `guards.personal`.
    pub personal: Option<OnLeak>,
    /// The words in `guards.forbid`.
    pub words: Option<OnLeak>,
    /// Encoded text and long random runs, from a task that is untrusted and above `public`.
    pub encoded: Option<OnLeak>,
    /// Links and images that could carry data to an outside host, from such a task.
    pub links: Option<OnLeak>,
}

impl LeakGuardSpec {
    pub(crate) fn or(self, defaults: [OnLeak; 5]) -> Actions {
        let given = [self.secrets, self.personal, self.words, self.encoded, self.links];
        Actions(std::array::from_fn(|at| given[at].unwrap_or(defaults[at])))
    }
}

/// The comparison of each action with its input's task. It is paid from the budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DriftSpec {
    /// A model with `provider: openai-embeddings`.
    pub model: String,
    /// The input pauses before a call whose cosine to the task is under this. Default: 0.15, which suits
    /// all-MiniLM-L6-v2.
    pub below: f64,
    /// Patterns of the tools whose calls are compared. Default: all but those that compute or read.
    pub tools: Option<Vec<String>>,
}

impl Default for DriftSpec {
    fn default() -> Self {
        Self { model: String::new(), below: 0.15, tools: None }
    }
}

/// A model that scores an agent's steps from 0 to 100 before it acts. It is paid from the budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JudgeSpec {
    /// The model.
    pub model: String,
    /// From this score, the input's risk rises by `risk.tighten`, so its actions are held. Default: 50.
    pub tighten: u32,
    /// From this one, or with none, the input pauses. Default: 80.
    pub pause: u32,
    /// Patterns of the tools before whose calls it is asked. Default: all but those that compute or read.
    pub tools: Option<Vec<String>>,
}

impl Default for JudgeSpec {
    fn default() -> Self {
        Self { model: String::new(), tighten: 50, pause: 80, tools: None }
    }
}

/// Each agent's usual turns, tokens and tools, learnt from the journal when the team starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BaselinesSpec {
    /// How many of the team's latest completed runs are read. Default: 50.
    pub runs: u32,
    /// An agent has no baseline until it has finished so many tasks in them. Default: 20.
    pub min_tasks: u32,
    /// A task is an outlier above this many times the 95th percentile. Default: 2.
    pub factor: f64,
    /// Whether an outlier raises its input's risk by `risk.tighten`, so that its actions are held.
    pub tighten: bool,
}

impl Default for BaselinesSpec {
    fn default() -> Self {
        Self { runs: 50, min_tasks: 20, factor: 2.0, tighten: false }
    }
}
