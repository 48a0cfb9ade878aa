//! The code that the engine calls: a model's script, agents in Rust, tools and an approver.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use remuda::{
    Agent, ApprovalRequest, CallError, Decision, EdgeKind, Failure, Stateful, Step, Task, Text,
    Tool, ToolError, Turn,
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{
    story::{DYES, Fact},
    team::CHECK,
    world::{FOR_EVER, Move, World, crash, dyes},
};

/// Within the shortest `limits.heartbeat`.
const BEAT: Duration = Duration::from_secs(15);
/// Code has no limit on its turns, so it sets its own.
const TURNS_IN_RUST: usize = 3;

pub(super) fn reply(world: &World, model: usize, turn: &Turn) -> Step {
    world.scribe.note(Fact::Asked { model });
    let seen = dyes(turn.results().iter().map(String::as_str).chain([turn.task()]));
    let faults = [
        "429",
        "429",
        "5xx",
        "5xx",
        "4xx",
        "model stalls",
        "script panics",
        "model gives up",
        "model rambles",
    ];
    // Trouble lasts, or retries would mend nearly all of it.
    let lasting = turn.attempt() > 0 && world.dice.chance(60);
    let fault = if lasting {
        Some(world.inject(&["429", "5xx", "model stalls"]))
    } else {
        world.fault(&faults)
    };
    let step = match fault {
        Some("429") => Step::fail(429),
        Some("5xx") => Step::fail(world.dice.pick(&[500, 503])),
        Some("4xx") => Step::fail(world.dice.pick(&[400, 401])),
        Some("model stalls") => return Step::say("late").after(FOR_EVER),
        Some("model rambles") => Step::say("and so on ".repeat(300)),
        Some("script panics") => crash(),
        Some(_) => Step::say(format!("GIVE UP: {}", world.words(&seen))),
        None => match world.moves(turn.agent()[1..].parse().unwrap(), turn.number(), &seen) {
            moves if moves.is_empty() => {
                Step::say(world.answer(turn.system().contains("boolean"), &seen))
            }
            moves => moves.into_iter().fold(Step::default(), propose),
        },
    };
    step.after(world.delay())
}

fn propose(step: Step, next: Move) -> Step {
    match next {
        Move::Call(tool, arguments) => step.and_call(tool, arguments),
        Move::Send(kind, to, text) => {
            let joint = if kind == EdgeKind::Notify { "_" } else { "_to_" };
            step.and_call(format!("{kind}{joint}{to}"), json!({"task": text}))
        }
    }
}

/// An agent in Rust. One with state repeats in each task the dyes of all that came before.
#[derive(Clone)]
struct Coded {
    world: Arc<World>,
    agent: usize,
    seen: String,
}

pub(super) fn agent(world: &Arc<World>, agent: usize, stateful: bool) -> Agent {
    let code = Coded { world: world.clone(), agent, seen: String::new() };
    if stateful {
        return Agent::stateful(code);
    }
    Agent::function(move |task| {
        let mut fresh = code.clone();
        async move { fresh.work(task).await }
    })
}

impl Stateful for Coded {
    async fn work(&mut self, task: Task) -> Result<String, Failure> {
        let world = self.world.clone();
        self.see(task.text());
        for turn in 0..TURNS_IN_RUST {
            self.think(&task).await?;
            let moves = world.moves(self.agent, turn, &self.seen);
            if moves.is_empty() {
                break;
            }
            let side_by_side = join_all(moves.into_iter().map(|next| make(&task, next)));
            let patience = world.fault(&["agent drops its calls"]).map(|_| world.delay());
            let results = timeout(patience.unwrap_or(FOR_EVER), side_by_side).await;
            if results.is_err() {
                // The engine can hold code back for a replica only where it waits.
                tokio::task::yield_now().await;
            }
            for result in results.unwrap_or_default() {
                self.see(result.as_ref().unwrap_or_else(|error| &error.message));
                if !world.is_plain() && world.dice.chance(20) {
                    result?;
                }
            }
        }
        Ok(world.answer(true, &self.seen))
    }
}

impl Coded {
    fn see(&mut self, text: &str) {
        self.seen = dyes([text, &self.seen]);
    }

    /// Work of its own, between its calls.
    async fn think(&self, task: &Task) -> Result<(), Failure> {
        let (world, _busy) = (&self.world, Busy::new(self));
        pause(world.delay()).await;
        match world.fault(&["agent panics", "agent fails", "agent gives up", "agent stalls"]) {
            None => Ok(()),
            Some("agent panics") => crash(),
            Some("agent fails") => Err(world.words(&self.seen).into()),
            Some("agent gives up") => Err(task.give_up(&world.words(&self.seen)).into()),
            Some(_) if world.dice.chance(75) => std::future::pending().await,
            Some(_) => loop {
                world.inject(&["agent never ends"]);
                task.heartbeat();
                sleep(BEAT).await;
            },
        }
    }
}

struct Busy<'a>(&'a Coded);

impl<'a> Busy<'a> {
    fn new(code: &'a Coded) -> Self {
        code.world.scribe.note(Fact::Busy { agent: code.agent, began: true });
        Self(code)
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.world.scribe.note(Fact::Busy { agent: self.0.agent, began: false });
    }
}

async fn make(task: &Task, next: Move) -> Result<Text, CallError> {
    match next {
        Move::Call(tool, arguments) => task.call(tool, arguments).await,
        Move::Send(EdgeKind::Notify, to, text) => task.notify(&to, text).await.map(|()| "".into()),
        Move::Send(EdgeKind::Handoff, to, text) => task.handoff(&to, text).await,
        Move::Send(_, to, text) => task.delegate(&to, text).await,
    }
}

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct Arguments {
    to: String,
    text: String,
}

pub(super) fn tool(world: &Arc<World>, tool: usize, name: &'static str) -> Tool {
    let world = world.clone();
    let dye = DYES[usize::from(name == "vault")].0;
    Tool::new("A tool.", move |Arguments { to, text }| {
        let world = world.clone();
        world.scribe.note(Fact::Ran { tool, bytes: (to.len() + text.len()) as u64 });
        async move {
            pause(world.delay()).await;
            let faults =
                ["tool fails", "tool falters", "tool breaks", "tool stalls", "tool panics"];
            match world.fault(&faults) {
                None if name == CHECK && !world.is_plain() && world.dice.chance(50) => {
                    Err(dye.into())
                }
                None => Ok(dye),
                Some("tool fails") => Err(dye.into()),
                Some("tool falters") => Err(ToolError::passing(dye)),
                Some("tool breaks") => Err(ToolError::fatal(dye)),
                Some("tool stalls") => std::future::pending().await,
                Some(_) => crash(),
            }
        }
    })
}

pub(super) async fn decide(world: Arc<World>, request: Arc<ApprovalRequest>) -> Decision {
    let slow = world.fault(&["approver delays"]).map(|_| Duration::from_secs(120));
    pause(slow.unwrap_or_else(|| world.delay())).await;
    if world.is_plain() || world.dice.chance(70) {
        world.scribe.note(Fact::Approved { id: request.id.clone() });
        return Decision::Approve;
    }
    match world.inject(&[
        "approver denies",
        "approver denies",
        "approver defers",
        "approver panics",
    ]) {
        "approver denies" => Decision::Deny("no".into()),
        "approver defers" => Decision::Later,
        _ => crash(),
    }
}

/// No delay is no wait at all, which takes other paths than a short one.
pub(super) async fn pause(delay: Duration) {
    if !delay.is_zero() {
        sleep(delay).await;
    }
}
