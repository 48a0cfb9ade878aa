//! What the guards make of a text that an agent is about to read.

use remuda_types::{GuardAction, Guarding, Label, Sensitivity, Trust};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cues, Guards, Phrases};

/// What is done about text that seems meant to instruct a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnInjection {
    /// It is not looked for.
    #[default]
    Allow,
    /// It raises an alert. A result becomes untrusted, and its reader is warned.
    Warn,
    /// The same, and the input's risk score rises by `guards.points`.
    Risk,
    /// No agent reads it. An input with such a task is stopped.
    Withhold,
}

/// The rule for injections in what agents read.
pub const INJECTIONS: &str = "guards.results.injections";

/// What is looked for in results and messages. The default is nothing.
#[derive(Clone, Debug, Default)]
pub struct Incoming {
    /// What is done about an injection.
    pub injections: OnInjection,
    /// Whether secrets are masked.
    pub mask: bool,
    /// The least sensitivity of a text that holds a secret.
    pub secrets: Option<Sensitivity>,
    /// That of one that holds personal data.
    pub personal: Option<Sensitivity>,
    /// That of one that holds any of these phrases, highest first.
    pub markings: Vec<(Sensitivity, Phrases)>,
}

/// What a reader gets of a text in which something was found.
#[derive(Clone, Debug)]
pub struct Observed {
    /// What it gets instead, if anything.
    pub text: Option<String>,
    /// The label of what it gets.
    pub label: Label,
    /// Whether that seems meant to instruct it.
    pub is_suspect: bool,
    /// What was done.
    pub done: Vec<Guarding>,
}

impl Guards {
    /// Looks at a `text` that came from `source`. Only a model needs masks. `None` if nothing is found.
    pub fn observe(
        &self,
        text: &str,
        label: Label,
        is_for_model: bool,
        source: impl Fn() -> String,
    ) -> Option<Observed> {
        let Incoming { injections, mask, secrets, personal, markings } = &self.incoming;
        let seeks_injections = *injections != OnInjection::Allow && label.trust != Trust::Trusted;
        let raises = |to: Option<Sensitivity>| to.filter(|&to| to > label.sensitivity);
        let seeks_secrets = *mask && is_for_model || raises(*secrets).is_some();
        let cues = Cues::of(if seeks_injections || seeks_secrets { text } else { "" });
        let mut seen = Observed { text: None, label, is_suspect: false, done: Vec::new() };
        let note = |rule: &str, action, what: &dyn std::fmt::Display| {
            Guarding::new(rule, action, format!("{} holds {what}", source()))
        };

        if let Some(sign) = seeks_injections.then(|| cues.injection()).flatten() {
            if *injections == OnInjection::Withhold {
                let text = format!("[Withheld: this text holds {sign}. (rule: {INJECTIONS})]");
                let done = vec![note(INJECTIONS, GuardAction::Withheld, &sign)];
                return Some(Observed { text: Some(text), done, ..seen });
            }
            (seen.label, seen.is_suspect) = (label.capped(Trust::Untrusted), true);
            let label = Some(seen.label).filter(|&worse| worse != label);
            seen.done.push(Guarding { label, ..note(INJECTIONS, GuardAction::Flagged, &sign) });
        }
        let masked = seeks_secrets.then(|| self.outgoing.secrets.mask(&cues)).flatten();
        let has_personal = |_: &Sensitivity| {
            self.outgoing.personal.iter().any(|kind| kind.find(text).next().is_some())
        };
        let marked =
            markings.iter().find(|(to, words)| *to > label.sensitivity && words.is_in(text));
        let raised = [
            (raises(*secrets).filter(|_| masked.is_some()), "secrets", "a secret"),
            (raises(*personal).filter(has_personal), "personal", "personal data"),
            (marked.map(|(to, _)| *to), "markings", "a marking"),
        ];
        if let Some((Some(to), key, what)) = raised.into_iter().max() {
            seen.label.sensitivity = to;
            let (rule, what) = (format!("guards.results.{key}"), format!("{what}, so it is {to}"));
            let label = Some(seen.label);
            seen.done.push(Guarding { label, ..note(&rule, GuardAction::Raised, &what) });
        }
        seen.text = masked.filter(|_| *mask && is_for_model);
        if seen.text.is_some() {
            seen.done.push(note("guards.results.mask", GuardAction::Masked, &"a secret"));
        }
        (!seen.done.is_empty()).then_some(seen)
    }
}
