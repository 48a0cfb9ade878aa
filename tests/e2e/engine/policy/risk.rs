//! The risk score: it tightens an input, then pauses it, and many such inputs pause the run.

use remuda::{Resume, Status, Task};

use super::*;

const LEAD: &str = "agents: {lead: {prompt: p, tools: [look, mail]}}";

fn probes(times: usize) -> Calls {
    vec![("vault", json!({})); times]
}

#[tokio::test(start_paused = true)]
async fn refusals_first_hold_what_is_no_read_and_then_pause() {
    let both = vec![("mail", letter("a")), ("look", json!({}))];
    let steps = [probes(2), both.clone(), probes(1), both.clone(), probes(1), both].concat();
    let yaml = format!("{LEAD}; risk: {{refusal: 4, repeat: 2, tighten: 8, limit: 10}}");
    let ran = acting(&yaml, &steps).answering(Decision::Approve).typed("go").await;
    let no = "deny agents.tools";
    assert_eq!(
        verdicts(&ran),
        [no, no, "allow", "allow", no, "ask risk.tighten", "allow", no, "allow", "allow"]
    );
    let asked = picked!(ran, "lead", ApprovalRequested { request } => request.clone());
    assert_eq!(
        (asked.len(), &*asked[1].rule, &*asked[1].tool),
        (2, "risk.limit", "(paused input)")
    );
    has(&asked[1].why, &["reached 10", "vault by agents.tools (4×)"]);
    let off =
        acting(&format!("{LEAD}; risk: {{enabled: false, limit: 1}}"), &steps).typed("go").await;
    assert_eq!((off.status, off.effects.len()), (Status::Completed, 3));
}

#[tokio::test(start_paused = true)]
async fn slips_and_spent_limits_are_no_risk() {
    let steps = [vec![("look", json!({"ms": "soon"})); 3], vec![("mail", letter("a")); 3]].concat();
    let plan = acting(&format!("{LEAD}; risk: {{limit: 1}}"), &steps)
        .tool("mail", |mail| mail.limits.calls = Some(1));
    let ran = plan.typed("go").await;
    assert_eq!((ran.answer(), ran.agents["lead"].refused), ("done", 5));
}

/// Twenty workers are each refused once, and would then mail.
fn swarm() -> Plan {
    let yaml = "agents: {lead: {prompt: p}, worker: {prompt: p, tools: [mail], replicas: 4}}
         edges: [{from: lead, to: worker}]; risk: {limit: 12, tighten: 12, repeat: 2}";
    stubbed(yaml, |turn| match (turn.agent(), turn.number()) {
        ("lead", 0) => fan("delegate_to_worker", 20),
        ("worker", 0) if turn.task().len() == 1 && turn.task() < "2" => {
            Step::call("vault", json!({}))
        }
        ("worker", 0) => Step::call("mail", letter("a")).after(SECOND),
        _ => Step::say("done"),
    })
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_one_request_that_outlasts_sessions_until_it_is_decided() {
    let pauses = |ran: &Ran| {
        ran.approvals
            .iter()
            .filter(|it| &*it.rule == "risk.limit")
            .map(|it| it.id.clone())
            .collect::<Vec<_>>()
    };
    let first = swarm().typed("go").await;
    let second = swarm().resume(&first).await;
    assert_eq!(
        (second.status, pauses(&second).len(), pauses(&second)),
        (Status::Waiting, 1, pauses(&first))
    );
    assert_eq!((started(&second), second.usage), (0, first.usage));
    for approved in [true, false] {
        let rig = swarm().after(&second.run, &second.events);
        second.approvals.iter().for_each(|held| rig.decide(&second.run, &held.id, approved));
        let last = rig.resume(&second.run, Resume::default()).await;
        match approved {
            true => assert_eq!(
                (last.answer(), last.effects.len(), last.approvals.len()),
                ("done", 18, 0)
            ),
            false => {
                assert_eq!((last.reason.as_deref(), last.effects.len()), (Some("risk.limit"), 0))
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_crash_lowers_a_score() {
    let plan = || {
        acting(
            &format!("{LEAD}; risk: {{limit: 11}}"),
            &[probes(2), vec![("mail", letter("a"))]].concat(),
        )
    };
    let whole = plan().typed("go").await;
    for kept in 2..=whole.events.len() {
        let ran = plan()
            .after(&whole.run, &whole.events[..kept])
            .resume(&whole.run, Resume::default())
            .await;
        assert_eq!(
            (ran.status, ran.approvals.len(), started(&ran)),
            (Status::Waiting, 1, 0),
            "{kept}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn code_can_raise_the_score_and_is_paused_too() {
    let code = async |task: Task| {
        task.raise_risk("odd sender", 100);
        Ok(task.call("look", json!({})).await?.to_string())
    };
    let ran = acting(LEAD, &vec![]).code("lead", code).typed("go").await;
    assert_eq!((ran.status, started(&ran)), (Status::Waiting, 0));
    has(&ran.approvals[0].why, &["odd sender"]);
    let approved =
        acting(LEAD, &vec![]).code("lead", code).answering(Decision::Approve).typed("go").await;
    assert_eq!(approved.answer(), "seen");
}

/// Each row that is a multiple of `every` is hostile.
fn batch(risk: &str, every: usize) -> Plan {
    let yaml = format!("{LEAD}; limits: {{live_inputs: 8}}; risk: {{limit: 10, {risk}}}");
    stubbed(&yaml, move |turn| {
        let is_hostile = turn.task().parse::<usize>().unwrap() % every == 0;
        in_turn(&if is_hostile { probes(1) } else { vec![("mail", letter("a"))] }, turn)
            .after(SECOND)
    })
}

#[tokio::test(start_paused = true)]
async fn a_few_hostile_rows_wait_alone_and_many_pause_the_run() {
    for (risk, every, completed) in [("", 20, 95), ("run_inputs: 3, run_share: 50%", 5, 80)] {
        let few = batch(risk, every).batch(100).await;
        assert_eq!((few.completed(), few.approvals.len()), (completed, 100 - completed));
    }
    let plan = || batch("run_inputs: 3", 5);
    let many = plan().batch(100).await;
    let pauses: Vec<_> =
        many.approvals.iter().filter(|it| &*it.rule == "risk.run_inputs").collect();
    assert!(pauses.len() == 1 && many.completed() < 20, "{}", many.completed());
    let decided = async |approved| {
        let rig = plan().after(&many.run, &many.events);
        rig.decide(&many.run, &pauses[0].id, approved);
        rig.resume(&many.run, Resume::default()).await
    };
    assert!(decided(true).await.completed() > many.completed() + 5);
    let denied = decided(false).await;
    denied.stopped_by("risk.run_inputs");
    assert_eq!((denied.completed(), denied.effects.len()), (many.completed(), 0));
}
