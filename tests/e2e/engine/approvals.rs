//! Held calls, decided through the library.

use std::{sync::Arc, time::Duration};

use remuda::{
    Agent, ApprovalRequest, Decision, Effect, Failure, Limits, Stateful, Status, Step, Task, Turn,
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::support::*;

const NOTER: &str = "agents: {lead: {prompt: p, tools: [note]}}";
const DEEP: &str = "agents: {worker: {prompt: p, tools: [note]}}
    edges: [{from: lead, to: mid}, {from: mid, to: worker}, {from: lead, to: other}]";

/// Has a person take so long over each call, by its `task`, and then decide so.
fn decided(plan: Plan, decide: fn(&str) -> (Duration, Decision)) -> Plan {
    plan.with(|team| {
        team.approver(move |request: Arc<ApprovalRequest>| async move {
            let (delay, decision) = decide(request.arguments["task"].as_str().unwrap_or_default());
            sleep(delay).await;
            decision
        })
    })
}

#[tokio::test(start_paused = true)]
async fn a_held_call_runs_only_if_it_is_approved() {
    let decide = |task: &str| match task {
        "yes" => (SECOND, Decision::Approve),
        "no" => (SECOND, Decision::Deny("not on a Sunday".into())),
        _ => (SECOND, Decision::Later),
    };
    let rig = decided(scripted(DEEP, relay), decide).build();
    let denied = rig.run("no").await;
    has(denied.answer(), &["Refused", "not on a Sunday"]);
    assert_eq!((denied.usage.tool_calls, denied.approvals.len()), (0, 0));
    let later = rig.run("later").await;
    assert_eq!((later.status, later.approvals.len()), (Status::Waiting, 1));
    let approved = rig.run("yes").await;
    assert_eq!(approved.answer(), "lead[mid[worker[done]]|other[yes]]");
    assert_eq!((approved.effects.join(" "), approved.approvals.len()), ("yes".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn with_nobody_to_ask_a_run_does_all_that_it_can_and_waits() {
    let script =
        |turn: &Turn| relay(turn).after(if turn.agent() == "other" { MINUTE } else { SECOND });
    let ran = scripted(DEEP, script).run("go").await;
    assert_eq!((ran.ended(Status::Waiting, ""), ran.effects.len()), ("other[go]", 0));
    let [held] = &ran.approvals[..] else { panic!("{:?}", ran.approvals) };
    assert_eq!((&*held.agent, &*held.tool, &held.arguments), ("worker", "note", &task("go")));
    assert_eq!((held.effect, &*held.rule), (Some(Effect::Write), "effect.write"));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_held_in_a_notified_task_keeps_the_run_waiting() {
    let yaml = "agents: {worker: {prompt: p, tools: [note]}}; edges: [{from: lead, to: worker, kind: notify}]";
    let ran = scripted(yaml, relay).run("go").await;
    assert_eq!((ran.status, ran.approvals.len()), (Status::Waiting, 1));
}

#[tokio::test(start_paused = true)]
async fn two_held_calls_answered_in_reverse_get_their_own_decisions() {
    let decide = |task: &str| match task {
        "0" => (MINUTE, Decision::Deny("no".into())),
        _ => (SECOND, Decision::Approve),
    };
    let ran = decided(scripted(NOTER, opening(fan("note", 2), SECOND)), decide).batch(2).await;
    has(ran.results[0].output.as_deref().unwrap(), &["lead[Refused", "|done]"]);
    assert_eq!((ran.effects.join(" "), ran.elapsed.as_secs()), ("1 1".into(), 60));
    let ids = picked!(ran, "lead", ApprovalRequested { request } => &request.id);
    assert_eq!(std::collections::BTreeSet::from_iter(ids).len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_denial_that_was_accepted_stands_against_an_approver_in_the_same_instant() {
    let shared = Arc::new(std::sync::OnceLock::<remuda::Run>::new());
    let run = Arc::downgrade(&shared);
    let approver = move |request: Arc<ApprovalRequest>| {
        assert!(run.upgrade().unwrap().get().unwrap().deny(&request.id, "too late"));
        async { Decision::Approve }
    };
    let rig = scripted(NOTER, relay).with(|team| team.approver(approver)).build();
    let ran = rig.wait(shared.get_or_init(|| rig.engine.run("go").start())).await;
    has(ran.answer(), &["Refused", "too late"]);
    assert_eq!(ran.effects.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_used_once() {
    let script = |turn: &Turn| if turn.number() < 3 { fan("note", 1) } else { relay(turn) };
    let ran = decided(scripted(NOTER, script), |_| (SECOND, Decision::Approve)).run("go").await;
    assert_eq!(picked!(ran, "lead", ApprovalDecided { call } => *call), [0, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn an_approved_call_is_decided_again_against_its_limits() {
    let last_first = |task: &str| (if task == "2" { SECOND } else { MINUTE }, Decision::Approve);
    let plan = |more| {
        decided(scripted(&format!("{NOTER}; {more}"), opening(fan("note", 3), SECOND)), last_first)
    };
    let ran = plan("").tool("note", |tool| tool.limits.calls = Some(1)).run("go").await;
    assert_eq!(
        (ran.answer().matches("limits.calls").count(), ran.effects.join(" ")),
        (2, "2".into())
    );

    let ran = plan("budget: {tool_calls: 1}").run("go").await;
    ran.stopped_by("budget.tool_calls");
    assert_eq!(ran.effects, ["2"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_waits_for_a_person_holds_no_replica_or_slot() {
    let yaml = "models: {default: {concurrency: 1}}; agents: {lead: {prompt: p, replicas: 1, tools: [note]}}";
    let ran = decided(scripted(yaml, relay), |_| (HOUR, Decision::Approve)).batch(3).await;
    assert_eq!((ran.status, ran.elapsed.as_secs()), (Status::Completed, 3_600));
}

#[tokio::test(start_paused = true)]
async fn runs_that_wait_for_a_person_keep_no_budget_from_others() {
    let script = |turn: &Turn| if turn.task() == "quick" { Step::say("done") } else { relay(turn) };
    let rig = decided(scripted(NOTER, script), |_| (HOUR, Decision::Approve))
        .with(|team| team.pool(Limits { tokens: Some(200_000), ..Limits::default() }))
        .build();
    let _held: Vec<_> = (0..10).map(|_| rig.engine.run("held").start()).collect();
    sleep(SECOND).await;
    assert_eq!(rig.run("quick").await.elapsed.as_secs(), 0);
}

/// Keeps no state, but is treated as if it did.
enum Keeper {
    Delegates,
    /// Makes two held calls at once, and then a third.
    Notes,
}

impl Stateful for Keeper {
    async fn work(&mut self, task: Task) -> Result<String, Failure> {
        let note = || task.call("note", json!({}));
        let answer = match self {
            Self::Delegates => task.delegate("worker", "go").await?,
            Self::Notes => tokio::try_join!(note(), note()).and(note().await)?,
        };
        Ok(answer.to_string())
    }
}

#[tokio::test(start_paused = true)]
async fn the_clock_stops_while_only_a_person_can_help() {
    let mut stopped = Vec::new();
    for budget in ["", "budget: {time: 1m}"] {
        let mids = [
            ("a model", Agent::llm("p")),
            ("state, over an edge", Agent::stateful(Keeper::Delegates)),
            ("state, calls at once", Agent::stateful(Keeper::Notes).tools(["note"])),
        ];
        for (name, mid) in mids {
            let plan = scripted(&format!("{DEEP}; {budget}"), relay).agent("mid", mid);
            let ran = decided(plan, |_| (HOUR, Decision::Approve)).run("go").await;
            stopped.extend((ran.status != Status::Completed).then_some((name, budget)));
        }
    }
    assert_eq!(stopped, []);
}

#[tokio::test(start_paused = true)]
async fn the_clock_runs_while_any_task_can_go_on() {
    let script =
        |turn: &Turn| relay(turn).after(if turn.agent() == "other" { MINUTE } else { SECOND });
    let plan = scripted(&format!("{DEEP}; budget: {{time: 30s}}"), script);
    let ran = decided(plan, |_| (HOUR, Decision::Approve)).run("go").await;
    ran.stopped_by("budget.time");
    // Its delegates had nine tenths of the time, and it took a second to answer.
    assert_eq!((ran.elapsed.as_secs(), ran.effects.len()), (28, 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_nobody_waits_for_is_no_longer_held() {
    let impatient = Agent::function(async |task: Task| {
        Ok(timeout(MINUTE, task.delegate("worker", "go")).await.is_ok().to_string())
    });
    let plan = scripted(DEEP, relay).agent("mid", impatient);
    let ran = decided(plan, |_| (HOUR, Decision::Approve)).run("go").await;
    assert_eq!(ran.answer(), "lead[false|other[go]]");
    assert_eq!((ran.approvals.len(), ran.effects.len()), (0, 0));
}
