//! Why a call was allowed, held or denied.

use remuda_policy::Masker;
use remuda_types::{Effect, GuardAction, Guarding, Label, RunId, Text, Verdict};
use serde::Serialize;
use serde_json::Value;

use super::{CallId, CallRecord, Chain, Decided, History, TaskRecord, causes::Tracer};
use crate::{Journal, JournalError};

/// Which calls to explain.
#[derive(Clone, Copy, Debug)]
pub enum Calls<'a> {
    /// Those that were held or denied, and then the other side effects.
    Notable,
    /// The one that an approval's id or `TASK.CALL` names.
    One(&'a str),
    /// All calls to this tool.
    Tool(&'a str),
}

/// Some calls of a run, explained. All text is masked.
#[derive(Clone, Debug, Serialize)]
pub struct Explained {
    /// The run.
    pub run: RunId,
    /// The calls.
    pub calls: Vec<Explanation>,
    /// How many more there are.
    pub omitted: usize,
}

/// Why one call went as it did.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The call.
    pub call: CallId,
    /// Who made it.
    pub agent: Text,
    /// The id of its input.
    pub input: String,
    /// The tool or edge.
    pub tool: String,
    /// The tool's declared effect.
    pub effect: Option<Effect>,
    /// The arguments, or the start of them.
    pub arguments: Value,
    /// The decisions on it, in order.
    pub decisions: Vec<Ruled>,
    /// What the guards did about it, or about its result.
    pub guards: Vec<Guarding>,
    /// What came of it.
    pub outcome: &'static str,
    /// The label that it was judged with.
    pub label: Label,
    /// Where each half of that came from, unless it is trusted or public.
    pub chains: Vec<Chain>,
}

/// A decision.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ruled {
    /// What was decided.
    pub verdict: Verdict,
    /// By which rule.
    pub rule: Text,
    /// Why.
    pub why: String,
    /// The id of the request to a person.
    pub approval: Option<String>,
    /// Who answered that.
    pub decided_by: Option<String>,
}

impl History {
    /// Explains up to `limit` calls. `journal` is read for the runs that this one follows up.
    pub fn explain(
        &self,
        journal: &dyn Journal,
        which: Calls<'_>,
        limit: usize,
        masker: &Masker,
    ) -> Result<Explained, JournalError> {
        let was_stopped = |call: &CallRecord| {
            call.decisions.iter().any(|decided| decided.verdict != Verdict::Allow)
                || call.decisions.is_empty() && call.outcome() == "refused"
        };
        let wanted = |call: &CallRecord| match which {
            Calls::Notable => {
                was_stopped(call)
                    || self.is_side_effect(call)
                    || call.guards.iter().any(|done| done.action != GuardAction::Passed)
            }
            Calls::Tool(name) => &*call.name == name,
            Calls::One(id) => {
                let mut requests =
                    call.decisions.iter().filter_map(|decided| decided.request.as_ref());
                id.parse() == Ok(call.id) || requests.any(|request| request.id == id)
            }
        };
        let mut calls: Vec<_> = self.calls().filter(|(_, call)| wanted(call)).collect();
        calls.sort_by_key(|(_, call)| (!was_stopped(call), call.seq, call.id));
        let run = self.run.clone();
        match which {
            Calls::One(id) if calls.is_empty() => {
                return Err(JournalError(format!(
                    "the run {run} has no call `{id}`: give an approval's id, or TASK.CALL such as 0.1"
                )));
            }
            Calls::Tool(name)
                if calls.is_empty()
                    && self.session().cast.tools.iter().all(|(tool, _)| &**tool != name) =>
            {
                return Err(JournalError(format!("the run {run} has no tool `{name}`")));
            }
            _ => {}
        }
        let (mut tracer, omitted) =
            (Tracer::new(journal, masker), calls.len().saturating_sub(limit));
        let explain = |(task, call)| self.explanation(task, call, &mut tracer, masker);
        Ok(Explained { run, calls: calls.into_iter().take(limit).map(explain).collect(), omitted })
    }

    fn explanation(
        &self,
        task: &TaskRecord,
        call: &CallRecord,
        tracer: &mut Tracer<'_>,
        masker: &Masker,
    ) -> Explanation {
        let mask = |text: &str| masker.mask(text).into_owned();
        let ruled = |decided: &Decided| Ruled {
            verdict: decided.verdict,
            rule: decided.rule.clone(),
            why: mask(
                decided.why.as_deref().unwrap_or_else(|| allowed(decided, self.effect(call))),
            ),
            approval: decided.request.as_ref().map(|request| request.id.clone()),
            decided_by: decided.answer.as_ref().map(|answer| mask(&answer.by)),
        };
        let mut decisions: Vec<_> = call.decisions.iter().map(ruled).collect();
        // Each resume holds a call anew.
        decisions.dedup();
        let ungated = match (&call.result, call.sent) {
            (_, Some(_)) => {
                Some((Verdict::Allow, "edges", "The team declares this edge, and its limits held."))
            }
            (Some(result), None) if call.outcome() == "refused" && decisions.is_empty() => {
                Some((Verdict::Deny, "call", &*result.content))
            }
            _ => None,
        };
        decisions.extend(ungated.map(|(verdict, rule, why)| Ruled {
            verdict,
            rule: rule.into(),
            why: mask(why),
            approval: None,
            decided_by: None,
        }));
        let (seq, label) = call
            .decisions
            .first()
            .map_or((call.seq, task.label_of(call)), |first| (first.seq, first.label));
        Explanation {
            call: call.id,
            agent: self.agent(task.origin.agent),
            input: mask(&self.input_id(task.origin.input)),
            tool: mask(&call.name),
            effect: self.effect(call),
            arguments: call.shown(masker),
            decisions,
            guards: call
                .guards
                .iter()
                .map(|it| Guarding { what: masker.mask(&it.what).into(), ..it.clone() })
                .collect(),
            outcome: call.outcome(),
            label,
            chains: tracer.chains(self, call.id, seq, label),
        }
    }
}

/// Why a call was allowed, which its event says only by its rule.
fn allowed(decided: &Decided, effect: Option<Effect>) -> &'static str {
    match effect {
        _ if decided.answer.is_some() => "A person approved it, and its limits still held.",
        Some(Effect::Compute) => "The tool is granted, and touches nothing outside its arguments.",
        Some(Effect::Read) => "The tool is granted, and reads within its contract.",
        Some(Effect::Write) => "The tool is granted, and its contract lets this write run unasked.",
        Some(Effect::Fetch) => {
            "The tool is granted, and its contract lets a task with this label make this request."
        }
        Some(Effect::Send | Effect::Spend) => {
            "Each destination and link is vouched for, and the content is cleared for it."
        }
        Some(Effect::Destroy) => {
            "The task is trusted, and the contract asks only about unproven calls."
        }
        _ => "The tool is granted, and the call meets its contract.",
    }
}
