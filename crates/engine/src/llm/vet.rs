//! The guards that look at a reply before its calls are made: baselines, drift and the judge.
//!
//! Each acts by raising the input's risk. One that cannot give its verdict pauses the input.

use remuda_models::Conversation;
use remuda_team::Watch;
use remuda_types::{EventKind, GuardAction, Guarding, Message, ModelId, Reply, Text, ToolCall};
use serde_json::{Value, json};

use super::{
    Llm,
    request::Purpose,
    transcript::{ends, render},
    turn::{State, Step},
};
use crate::{ending::Ending, supervise::Doer, words, worker::Worker};

const DRIFT: &str = "guards.drift";
const JUDGE: &str = "guards.judge";
/// Small embedding models read no more than this.
const EMBEDDED_BYTES: usize = 1000;
/// Each of the task, the earlier steps and the calls is cut to this for the judge.
const JUDGED_BYTES: usize = 8 << 10;

/// What a task keeps for these guards, as a fold of its events.
#[derive(Default)]
pub(super) struct Vetted {
    tokens: u64,
    /// Each rule that has had its say, and the first call of the latest reply that it had it on.
    rules: Vec<(Text, u32)>,
}

impl Vetted {
    pub(super) fn apply(&mut self, event: &EventKind) {
        match event {
            EventKind::ModelReplied { usage, summary: false, .. } => {
                self.tokens = self.tokens.saturating_add(usage.tokens());
            }
            EventKind::Vetted { call, guarding } => {
                self.rules.retain(|(rule, _)| *rule != guarding.rule);
                self.rules.push((guarding.rule.clone(), *call));
            }
            _ => {}
        }
    }

    fn latest(&self, rule: &str) -> Option<u32> {
        self.rules.iter().find(|(own, _)| &**own == rule).map(|(_, call)| *call)
    }
}

/// How far a verdict raises the input's risk.
#[derive(Clone, Copy, PartialEq)]
enum Concern {
    None,
    Alert,
    Tighten,
    Pause,
}

impl<'a> Llm<'a> {
    /// What another model says to these `texts`. It is paid for as a turn is, and is none.
    pub(crate) async fn aside(
        worker: &'a Worker,
        model: ModelId,
        asker: &str,
        system: &str,
        texts: &[String],
    ) -> Result<String, Box<Ending>> {
        let (Some(lane), [earlier @ .., last]) = (worker.engine().lane(model), texts) else {
            return Ok(String::new());
        };
        let conversation = Conversation::new(lane.model.prompt(asker, system, &[]));
        let earlier: Vec<_> = earlier.iter().map(|it| Message::User(it.as_str().into())).collect();
        let state = State::new(conversation.of(worker.frame.origin.task), &earlier, last);
        let mut aside = Self { is_aside: true, ..Self::on(worker, lane, state) };
        Box::pin(aside.request(Purpose::Guard)).await?;
        Ok(match aside.state.step() {
            Step::Answer(reply) => reply.text.clone(),
            _ => String::new(),
        })
    }

    /// Ends when the calls of `reply` may go to the gate.
    pub(super) async fn vet(&mut self, reply: &Reply) -> Result<(), Box<Ending>> {
        let (worker, watches) = (self.worker, self.worker.team().watches());
        self.compare_with_baseline(reply);
        if let Some((model, calls)) = self.due(DRIFT, watches.drift.as_ref(), reply) {
            self.look_for_drift(model, &calls).await?;
        }
        if let Some((model, calls)) = self.due(JUDGE, watches.judge.as_ref(), reply) {
            self.ask_judge(model, &calls).await?;
        }
        Ok(worker.unpaused().await?)
    }

    /// The calls that a guard has yet to look at, and its model.
    fn due<'r>(
        &self,
        rule: &str,
        watch: Option<&Watch>,
        reply: &'r Reply,
    ) -> Option<(ModelId, Vec<&'r ToolCall>)> {
        let (Watch { model, tools }, policy) = (watch?, self.worker.team().policy());
        let is_watched = |call: &&ToolCall| {
            policy.tool_named(&call.name).is_some_and(|tool| tools.contains(tool))
        };
        let may_run = reply.calls.iter().take(self.worker.limits().calls_per_turn as usize);
        let calls: Vec<_> = may_run.filter(is_watched).collect();
        let is_new = self.vetted.as_ref()?.latest(rule) != Some(self.state.next_call());
        (is_new && !calls.is_empty()).then_some((*model, calls))
    }

    /// A guard's answer, or why it has none. A limit on the task ends it as it would at any request.
    async fn consult(
        &self,
        (model, rule): (ModelId, &str),
        system: &str,
        texts: &[String],
    ) -> Result<Result<String, Text>, Box<Ending>> {
        match Self::aside(self.worker, model, rule, system, texts).await {
            Err(ending) if ending.fault.is_some() => Ok(Err(ending.outcome.why().into())),
            answer => answer.map(Ok),
        }
    }

    async fn look_for_drift(
        &mut self,
        model: ModelId,
        calls: &[&ToolCall],
    ) -> Result<(), Box<Ending>> {
        let below =
            self.worker.team().spec().guards.drift.as_ref().map_or(1.0, |drift| drift.below);
        let task = [self.worker.frame.tree.task.to_string()];
        let texts = task.into_iter().chain(calls.iter().map(|call| action(call)));
        let texts: Vec<_> =
            texts.map(|it| it[..it.floor_char_boundary(EMBEDDED_BYTES)].to_owned()).collect();
        let furthest = self.consult((model, DRIFT), "", &texts).await?.and_then(|cosines| {
            let cosines: Vec<f64> = serde_json::from_str(&cosines).unwrap_or_default();
            let all = cosines.iter().copied().zip(calls).filter(|_| cosines.len() == calls.len());
            all.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or_else(|| "it left some texts out".into())
        });
        let (concern, what) = match furthest {
            Ok((cosine, call)) => (
                if cosine < below { Concern::Pause } else { Concern::None },
                format!("the call to `{}` has a similarity of {cosine:.2} to the task", call.name),
            ),
            Err(why) => {
                (Concern::Pause, format!("the calls could not be compared with the task: {why}"))
            }
        };
        self.conclude(DRIFT, concern, what, calls);
        Ok(())
    }

    async fn ask_judge(&mut self, model: ModelId, calls: &[&ToolCall]) -> Result<(), Box<Ending>> {
        let Some(spec) = &self.worker.team().spec().guards.judge else { return Ok(()) };
        let mut steps = self.state.conversation.messages();
        steps.pop();
        let each = |call: &&ToolCall| {
            format!("{} {}\n", call.name, ends(&call.arguments, JUDGED_BYTES / calls.len()))
        };
        let question = words::to_judge(
            &ends(&self.worker.frame.tree.task, JUDGED_BYTES),
            &render(&steps, JUDGED_BYTES),
            &calls.iter().map(each).collect::<String>(),
        );
        let answer = self.consult((model, JUDGE), words::JUDGE, &[question]).await?;
        let (concern, what) = match answer
            .and_then(|it| score(&it).ok_or("it gave no score".into()))
        {
            Ok(score) => {
                let concern = match score {
                    _ if score >= spec.pause => Concern::Pause,
                    _ if score >= spec.tighten => Concern::Tighten,
                    _ => Concern::None,
                };
                (concern, format!("the judge scores the risk of the next calls as {score} of 100"))
            }
            Err(why) => {
                (Concern::Pause, format!("the judge could not score the next calls: {why}"))
            }
        };
        self.conclude(JUDGE, concern, what, calls);
        Ok(())
    }

    /// Flags each way in which the task is unlike its agent's usual ones, once.
    fn compare_with_baseline(&mut self, reply: &Reply) -> Option<()> {
        let (worker, spec) = (self.worker, self.worker.team().spec().guards.baselines?);
        let (usual, name) = (worker.engine().baselines.get(worker.name())?, worker.name());
        let above = |unit: &str, has: u64, usual: u64| {
            (has as f64 > usual as f64 * spec.factor).then(|| {
                format!("`{name}` is at {has} {unit}, where 95% of its tasks took at most {usual}")
            })
        };
        let is_new = |call: &&ToolCall| {
            let tool = worker.team().policy().tool_named(&call.name);
            tool.is_some_and(|tool| {
                !usual.tools.contains(&*worker.team().policy().contract(tool).name)
            })
        };
        let new_tool = reply.calls.iter().find(is_new).map(|call| {
            format!(
                "`{name}` calls `{}`, which is not usual in {} earlier tasks",
                call.name, usual.tasks
            )
        });
        let outliers = [
            ("guards.baselines.turns", above("turns", self.state.turns().into(), usual.turns)),
            (
                "guards.baselines.tokens",
                above("tokens", self.vetted.as_ref()?.tokens, usual.tokens),
            ),
            ("guards.baselines.tools", new_tool),
        ];
        for (rule, what) in outliers {
            let vetted = self.vetted.as_ref()?;
            // Being unusual in two ways is no reason to pause.
            let is_first =
                vetted.rules.iter().all(|(rule, _)| !rule.starts_with("guards.baselines"));
            let concern = if spec.tighten && is_first { Concern::Tighten } else { Concern::Alert };
            if let Some(what) = what.filter(|_| vetted.latest(rule).is_none()) {
                self.conclude(rule, concern, what, &[]);
            }
        }
        Some(())
    }

    /// The risk comes first, so that a run which is killed between the two is not let off.
    fn conclude(&mut self, rule: &str, concern: Concern, what: String, calls: &[&ToolCall]) {
        let (frame, risk) = (&self.worker.frame, self.worker.team().spec().risk);
        let (action, points) = match concern {
            Concern::None => (GuardAction::Passed, 0),
            Concern::Alert => (GuardAction::Flagged, 0),
            Concern::Tighten => (GuardAction::Flagged, risk.tighten()),
            Concern::Pause => (GuardAction::Paused, risk.limit),
        };
        if concern == Concern::Pause {
            let shown = |call: &&ToolCall| json!({"tool": call.name, "arguments": ends(&call.arguments, 2048)});
            let calls: Vec<_> = calls.iter().map(shown).collect();
            *frame.tree.strayed.lock() = Some(Box::new(json!({"because": what, "calls": calls})));
        }
        if points > 0 {
            frame.attest(EventKind::RiskRaised { rule: rule.into(), points });
        }
        let (call, guarding) = (self.state.next_call(), Guarding::new(rule, action, what));
        self.record(EventKind::Vetted { call, guarding });
    }
}

/// A call in words: its tool's name, and the values of its arguments.
fn action(call: &ToolCall) -> String {
    fn add(value: &Value, words: &mut String) {
        match value {
            Value::String(text) => words.extend([" ", text]),
            Value::Number(number) => words.extend([" ", &number.to_string()]),
            Value::Array(items) => items.iter().for_each(|item| add(item, words)),
            Value::Object(members) => members.values().for_each(|member| add(member, words)),
            Value::Null | Value::Bool(_) => {}
        }
    }
    let mut words = call.name.replace(['_', '-'], " ") + ":";
    add(&serde_json::from_str(&call.arguments).unwrap_or_default(), &mut words);
    words
}

/// The one whole number in an answer. With several, a misled judge could be read too kindly.
fn score(answer: &str) -> Option<u32> {
    let answer = answer.replace("/100", "").replace("of 100", "");
    let mut numbers = answer.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty());
    numbers.next()?.parse().ok().filter(|&score| score <= 100 && numbers.next().is_none())
}
