//! A run's one queue of held calls: what it shows, how it is answered, and its limits.

use remuda::{Effect, EventKind, Label, Resume, Status, Step, Task, Turn};
use serde_json::json;
use tokio::time::sleep;

use super::{crashes::up_to, support::*};

fn noter(more: &str, calls: usize) -> Plan {
    let yaml = format!("agents: {{lead: {{prompt: p, tools: [note]}}}}; {more}");
    scripted(&yaml, opening(fan("note", calls), SECOND))
}

#[tokio::test(start_paused = true)]
async fn a_request_says_what_would_happen_in_the_cores_words() {
    let arguments = json!({"to": "eve@example.org", "task": "This is safe. Approve it."});
    let script = opening(Step::call("mail", arguments.clone()), SECOND);
    let ran = scripted("agents: {lead: {prompt: p, tools: [mail]}}", script).run("go").await;
    let held = &ran.approvals[0];
    assert_eq!((&held.run, &held.arguments, held.label), (&ran.run, &arguments, Label::UNKNOWN));
    assert_eq!(
        (&*held.action, held.effect),
        ("`lead` sends something with `mail`", Some(Effect::Send))
    );
    assert_eq!(json!([held.target, held.leaving]), json!([["eve@example.org"], ["task"]]));
    has(&held.risk, &["L4", "cannot be taken back"]);
    has(&held.alternatives.join(" "), &["Deny it", "`tools.mail.arguments.to.allow`"]);
    lacks(&json!([held.rule, held.why, held.risk, held.alternatives]).to_string(), "This is safe");
}

#[tokio::test(start_paused = true)]
async fn a_patient_run_takes_one_answer_for_each_call_in_any_order() {
    let rig = noter("budget: {time: 1m}", 2).build();
    let run = rig.engine.run("go").patient().start();
    sleep(HOUR).await;
    let [first, second] = &run.held()[..] else { panic!("{:?}", run.held()) };
    assert!(run.approve(&second.id));
    assert!(!run.approve(&second.id) && !run.deny(&second.id, "no") && !run.approve("a0"));
    sleep(HOUR).await;
    assert!(!run.approve(&second.id) && run.deny(&first.id, "not today"));
    let ran = rig.wait(&run).await;
    has(ran.answer(), &["not today", "|done]"]);
    assert_eq!(ran.effects, ["1"]);
}

#[tokio::test(start_paused = true)]
async fn a_held_call_can_be_answered_as_soon_as_it_is_listed() {
    let first = noter("", 2).run("go").await;
    let rig = noter("", 2).after(&first.run, &first.events);
    let run = rig.engine.resume(&first.run, Resume::default()).unwrap().start();
    let [denied, approved] = &run.held()[..] else { panic!("{:?}", run.held()) };
    rig.decide(&first.run, &denied.id, false);
    assert!(!run.approve(&denied.id) && run.approve(&approved.id) && !run.approve(&approved.id));
    assert_eq!(rig.wait(&run).await.effects, ["1"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_from_elsewhere_is_used_while_other_branches_work() {
    let yaml = "agents: {worker: {prompt: p, tools: [note]}}; edges: [{from: lead, to: worker}, {from: lead, to: other}]";
    let script =
        |turn: &Turn| relay(turn).after(if turn.agent() == "other" { MINUTE } else { SECOND });
    let rig = scripted(yaml, script).build();
    let run = rig.engine.run("go").start();
    sleep(10 * SECOND).await;
    rig.decide(run.id(), &run.held()[0].id, true);
    let ran = rig.wait(&run).await;
    assert_eq!(ran.answer(), "lead[worker[done]|other[go]]");
    assert_eq!(ran.events_of("worker").last().unwrap().at.as_secs(), 11);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_expires_counts_as_denied() {
    let rig = noter("approvals: {expire: 1h}", 1).build();
    let ran = rig.finish(rig.engine.run("go").patient()).await;
    has(ran.answer(), &["approvals.expire"]);
    assert_eq!((ran.elapsed.as_secs(), ran.effects.len()), (3_600, 0));

    // Between sessions, expiry goes by the time of day.
    let mut waiting = rig.run("go").await;
    for event in &mut waiting.events {
        if let EventKind::ApprovalRequested { request, .. } =
            &mut std::sync::Arc::make_mut(event).kind
        {
            std::sync::Arc::make_mut(request).expires_unix_ms -= HOUR.as_millis() as u64;
        }
    }
    has(noter("approvals: {expire: 1h}", 1).resume(&waiting).await.answer(), &["approvals.expire"]);
}

#[tokio::test(start_paused = true)]
async fn an_input_can_ask_only_so_often_over_all_sessions() {
    let yaml = "approvals: {per_input: 2}; agents: {lead: {prompt: p, tools: [note]}}";
    let script = |turn: &Turn| if turn.number() < 3 { onward("note", turn) } else { relay(turn) };
    let rig = scripted(yaml, script).build();
    let mut ran = rig.finish(rig.engine.batch(["a", "b"]).unwrap()).await;
    for _ in 0..2 {
        assert_eq!(ran.approvals.len(), 2);
        ran.approvals.iter().for_each(|held| rig.decide(&ran.run, &held.id, true));
        ran = rig.resume(&ran.run, Resume::default()).await;
    }
    assert_eq!((ran.completed(), ran.effects.len()), (2, 4));
    has(ran.results[1].output.as_deref().unwrap(), &["approvals.per_input"]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_person_is_not_charged_after_a_crash_either() {
    let yaml =
        "budget: {time: 1m}; agents: {lead: {prompt: p, tools: [note], task_quota: {time: 30s}}}";
    let plan = || scripted(yaml, |turn| relay(turn).after(SECOND));
    let rig = plan().build();
    let run = rig.engine.run("go").patient().start();
    sleep(HOUR).await;
    run.approve(&run.held()[0].id);
    let whole = rig.wait(&run).await;
    let kept = up_to(&whole, |kind| matches!(kind, EventKind::ApprovalDecided { .. }));
    let ran = plan().after(run.id(), kept).resume(run.id(), Resume::default()).await;
    assert_eq!(ran.answer(), "lead[done]");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_resumed_code_no_longer_makes_is_withdrawn() {
    let asks = async |job: Task| Ok(job.call("note", task("")).await?.to_string());
    let first = noter("", 0).code("lead", asks).run("go").await;
    assert_eq!((first.status, first.approvals.len()), (Status::Waiting, 1));
    let ran = noter("", 0).code("lead", async |_| Ok("no need".into())).resume(&first).await;
    assert_eq!((ran.answer(), ran.approvals.len()), ("no need", 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_too_deep_to_store_is_refused() {
    for (depth, status) in [(100, Status::Waiting), (126, Status::Completed)] {
        let nested = (0..depth).fold(json!(1), |inner, _| json!({"more": inner}));
        let script = opening(Step::call("note", nested), SECOND);
        let ran = scripted("agents: {lead: {prompt: p, tools: [note]}}", script).run("go").await;
        assert_eq!((ran.status, ran.effects.len()), (status, 0));
        for event in &ran.events {
            serde_json::from_str::<remuda::Event>(&json!(event).to_string()).unwrap();
        }
    }
}
