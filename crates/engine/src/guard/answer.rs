//! The guards on an input's answer: whole, cut short, or still being written.

use std::{collections::BTreeSet, sync::Arc};

use remuda_models::Draft;
use remuda_policy::{
    Ruling,
    guard::{Actions, OnLeak, Screened, Screening},
};
use remuda_types::{
    ApprovalRequest, EdgeKind, EventKind, GuardAction, Guarding, HELD_ANSWER, Label, Outcome,
    Status, Text,
};
use serde_json::json;

use crate::{tree::Tree, worker::Worker};

impl Tree {
    fn screening<T>(&self, label: Label, screen: impl FnOnce(Screening<'_>) -> T) -> T {
        let guards = self.run.engine.team.policy().guards();
        let (actions, seen) = (guards.answer.for_label(label), &*self.links.lock());
        screen(Screening { outgoing: &guards.outgoing, actions, seen, is_answer: true })
    }

    /// `text` with its redactions, and all that was found in it.
    fn screened(&self, text: Text, label: Label) -> (Text, Screened) {
        let mut found = Screened::default();
        let redacted = self.screening(label, |screening| {
            (screening.actions != Actions::NONE).then(|| screening.answer(&text, &mut found))?
        });
        (redacted.map_or(text, Text::from), found)
    }

    /// What an input that has no answer may show. Nobody is asked about a part, so that is left out.
    pub(crate) fn screen_unfinished(&self, outcome: Outcome) -> Outcome {
        if outcome.status == Status::Completed {
            return outcome;
        }
        let label = outcome.label;
        let screen = |text: Option<Text>| {
            let (text, found) = self.screened(text?, label);
            found.gravest().is_none_or(|(action, _)| action == OnLeak::Redact).then_some(text)
        };
        let said = |text: Option<Text>| {
            Some(screen(Some(text?)).unwrap_or("(withheld by a guard)".into()))
        };
        Outcome {
            output: screen(outcome.output),
            reason: said(outcome.reason),
            detail: said(outcome.detail),
            ..outcome
        }
    }

    /// Has `draft` show nothing that a guard could take out of the answer, whatever label that gets.
    pub(crate) fn screen_draft(self: &Arc<Self>, draft: &Draft) {
        let tree = Arc::downgrade(self);
        draft.screen_with(move |text| {
            let shown = |tree: Arc<Self>| tree.screening(Label::UNKNOWN, |it| it.draft(text));
            tree.upgrade().map(shown).unwrap_or_default()
        });
    }
}

impl Worker {
    /// Redacts the answer of the input's first task, or else puts it to a person or refuses it.
    pub(crate) fn screen_answer(&self, outcome: &mut Outcome) -> Option<(Text, Ruling)> {
        let label = outcome.label.join(self.label());
        let answer = outcome.output.take_if(|_| outcome.status == Status::Completed)?;
        let (written, (answer, found)) = (answer.clone(), self.frame.tree.screened(answer, label));
        let ruling = |leak: remuda_policy::guard::Leak| Ruling {
            rule: format!("guards.answer.{}", leak.key()).into(),
            why: format!("the answer holds {}", leak.noun()).into(),
        };
        let note = |Ruling { rule, why }, action| {
            self.frame.guarded(None, Guarding::new(rule, action, why))
        };
        let redacted = || found.0.iter().filter(|(action, _)| *action == OnLeak::Redact);
        if let Some(&(_, leak)) = redacted().next()
            && let Some(problem) = self.spoilt(&written, &answer)
        {
            let Ruling { rule, why } = ruling(leak);
            let why = format!("{why}, and without that it does not match `returns`: {problem}");
            *outcome = Outcome::stopped(rule.clone(), why.clone());
            note(Ruling { rule, why: why.into() }, GuardAction::Withheld);
            return None;
        }
        redacted().for_each(|&(_, leak)| note(ruling(leak), GuardAction::Redacted));
        match found.gravest().map(|(action, leak)| (action, ruling(leak))) {
            Some((OnLeak::Ask, ruling)) => return Some((answer, ruling)),
            Some((OnLeak::Deny, ruling)) => {
                *outcome = Outcome::stopped(ruling.rule.clone(), ruling.why.clone());
                note(ruling, GuardAction::Withheld);
            }
            _ => outcome.output = Some(answer),
        }
        None
    }

    /// How `redacted` fails a `returns` that the answer met as it was `written`. Any agent that the task
    /// can move to may be its writer.
    fn spoilt(&self, written: &str, redacted: &str) -> Option<String> {
        let (team, graph) = (self.team(), self.team().graph());
        let (mut seen, mut left) = (BTreeSet::from([self.agent()]), vec![self.agent()]);
        let mut schemas = Vec::new();
        while let Some(agent) = left.pop() {
            schemas.extend(&team.agent(agent).returns);
            for id in graph.edges_from(agent) {
                let edge = graph.edge(id);
                if matches!(edge.kind, EdgeKind::Handoff | EdgeKind::Next) {
                    schemas.extend(&team.edge(id).returns);
                    left.extend(seen.insert(edge.to).then_some(edge.to));
                }
            }
        }
        let mut met = schemas.into_iter().filter(|schema| schema.check_text(written).is_ok());
        met.find_map(|schema| schema.check_text(redacted).err())
    }

    /// Gives the answer once a person has approved it.
    pub(crate) async fn held_answer(&self, answer: Text, ruling: Ruling) -> Outcome {
        let (frame, arguments) = (&self.frame, json!({"answer": answer}));
        let log = &frame.tree.run.log;
        let mut earlier =
            log.summary(|summary| summary.held_call(frame.origin, HELD_ANSWER).cloned());
        // Rust code may answer otherwise when it is resumed.
        if let Some(other) = earlier.take_if(|request| request.arguments != arguments) {
            frame.emit(EventKind::ApprovalWithdrawn { call: HELD_ANSWER, id: other.id.clone() });
        }
        let request = || ApprovalRequest {
            tool: "(answer)".into(),
            arguments,
            action: "the answer is given as it stands".into(),
            leaving: vec!["answer".into()],
            risk: "whoever asked will read it".into(),
            alternatives: vec!["Deny it: the input stops with no answer.".into()],
            ..self.request(&ruling, self.label())
        };
        match self.ask_about(HELD_ANSWER, earlier, request).await {
            Ok(decided) if decided.approved => Outcome::completed(answer),
            Ok(_) => {
                Outcome::stopped(ruling.rule, format!("{}, and nobody approved it", ruling.why))
            }
            Err(waiting) => waiting,
        }
    }
}
