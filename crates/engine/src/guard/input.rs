//! The guards on an input: attempts to override the rules, its data, and its intent.

use remuda_policy::guard::{Cues, OnInjection, SeenLinks};
use remuda_team::Team;
use remuda_types::{
    Assignment, EventKind, GuardAction, Guarding, Label, Message, Outcome, Text, Trust,
};
use serde_json::Value;

use crate::{frame::Frame, llm::Llm, words, worker::Worker};

pub(super) const INJECTIONS: &str = "guards.input.injections";
const INTENTS: &str = "guards.input.intents";
/// The most of a task that a model is asked about. One that is longer can match only a rule.
const CLASSIFIED_BYTES: usize = 16 << 10;

/// The entry agent's first message, and what the guards made of the input.
pub(crate) struct Opening {
    pub(crate) text: Text,
    /// The label of all that it starts with.
    pub(crate) label: Label,
    done: Vec<Guarding>,
    stop: Option<Outcome>,
}

impl Opening {
    pub(crate) fn of(team: &Team, input: &Assignment) -> Self {
        let (spec, guards) = (&team.spec().guards, team.policy().guards());
        let label = input.earlier.iter().fold(input.label, |label, it| label.join(it.label));
        let mut opening = Self { text: input.task.clone(), label, done: Vec::new(), stop: None };
        let action = spec.input.injections;
        if spec.enabled
            && action != OnInjection::Allow
            && input.label.trust != Trust::Trusted
            && let Some(sign) = Cues::of(&input.task).injection()
        {
            let (what, stops) = (format!("the task holds {sign}"), action == OnInjection::Withhold);
            opening.stop = stops.then(|| Outcome::stopped(INJECTIONS, what.clone()));
            let action = if stops { GuardAction::Withheld } else { GuardAction::Flagged };
            opening.done.push(Guarding::new(INJECTIONS, action, what));
        }
        if let Some(data) = &input.data {
            opening.label = label.capped(Trust::Untrusted);
            let is_for_model = team.agent(team.entry()).model.is_some();
            let seen =
                guards.observe(data, opening.label, is_for_model, || "the input's data".into());
            let shown = seen.as_ref().and_then(|seen| seen.text.as_deref()).unwrap_or(data);
            let is_suspect = seen.as_ref().is_some_and(|seen| seen.is_suspect);
            opening.text = words::with_data(&input.task, shown, is_suspect).into();
            if let Some(seen) = seen {
                opening.label = seen.label;
                opening.done.extend(seen.done);
            }
        }
        opening
    }

    /// The links that an input comes with.
    pub(crate) fn links(input: &Assignment, links: &mut SeenLinks) {
        let earlier = input.earlier.iter().flat_map(|earlier| &earlier.messages);
        let earlier = earlier.filter_map(|message| match message {
            Message::User(text) | Message::Result { content: text, .. } => Some(text),
            Message::Assistant(_) => None,
        });
        let texts = [&input.task].into_iter().chain(&input.data).chain(earlier);
        texts.for_each(|text| links.add(SeenLinks::of(text, "")));
    }

    /// Records what was found, unless an earlier session has, and stops an input that may not go on.
    pub(crate) fn apply(self, root: &Frame, is_new: bool) {
        self.done.into_iter().filter(|_| is_new).for_each(|done| root.guarded(None, done));
        self.stop.into_iter().for_each(|stop| root.tree.stop(stop));
    }
}

impl Worker {
    /// Finds the input's intent and gives it that intent's profile, or else stops it.
    pub(crate) async fn classify(&self, input: &Assignment) -> Result<(), Outcome> {
        let (tree, watches) = (&self.frame.tree, self.team().watches());
        let (task, user) = (Value::from(&*input.task), tree.run.principal.as_deref().unwrap_or(""));
        let stop = |why: &str| {
            self.frame.guarded(None, Guarding::new(INTENTS, GuardAction::Withheld, why));
            Outcome::stopped(INTENTS, why)
        };
        let mut found = None;
        for intent in &watches.intents {
            let rule =
                intent.when.as_ref().map(|it| it.holds(&[("task", &task), ("user", &user.into())]));
            let failed =
                |_| stop(&format!("the rule of the intent `{}` failed to evaluate", intent.name));
            if rule.transpose().map_err(failed)? == Some(true) || intent.words.is_in(&input.task) {
                found = Some(&intent.name);
                break;
            }
        }
        let intents = &self.team().spec().guards.input.intents;
        let model = watches.classifier.filter(|_| input.task.len() <= CLASSIFIED_BYTES);
        if let (None, Some(model)) = (found, model) {
            let described =
                || intents.iter().filter_map(|(name, it)| Some((name, it.description.as_ref()?)));
            let (system, question) = words::classify(described(), &input.task);
            let answer = Llm::aside(self, model, "guards.input", &system, &[question]).await;
            let answer = answer.map_err(|ending| ending.outcome)?;
            let bare =
                |word: &str| word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
            found = described().map(|(name, _)| name).find(|name| bare(name) == bare(&answer));
        }
        let Some(intent) = found else {
            let names: Vec<_> = intents.keys().map(String::as_str).collect();
            return Err(stop(&format!(
                "the task has none of the allowed intents: {}",
                names.join(", ")
            )));
        };
        self.frame.emit(EventKind::Classified { intent: intent.as_str().into() });
        tree.run.open_warrant(tree.id, input, Some(intent));
        Ok(())
    }
}
