//! A crash can lose any suffix of a run's events, so each story is resumed from every prefix.

use std::{collections::BTreeMap, sync::Arc};

use remuda::{
    CallKey, Effect, Event, EventKind, Failure, Input, Resume, RunId, Status, Step, Task, Tool,
    Turn,
};
use serde_json::{Value, json};

use super::support::*;

const UNKNOWN: &str = "outcome.unknown";

/// Goes on until nothing is held, as a person who denies only the calls whose task is `no`.
async fn attend(rig: &Rig, mut ran: Ran) -> Ran {
    while ran.status == Status::Waiting {
        assert!(!ran.approvals.is_empty(), "it waits for nothing");
        for held in &ran.approvals {
            rig.decide(&ran.run, &held.id, held.arguments["task"] != "no");
        }
        ran = rig.resume(&ran.run, Resume::default()).await;
    }
    ran
}

/// Crashes a story after each of its events, and once more on the way from there to its end.
async fn survives(inputs: usize, plan: impl Fn() -> Plan) -> Ran {
    let rig = plan().build();
    let batch = rig.engine.batch((0..inputs).map(|at| Input::typed(at.to_string()))).unwrap();
    let whole = attend(&rig, rig.finish(batch).await).await;
    let mut dice = fastrand::Rng::with_seed(1);
    for kept in inputs + 1..=whole.events.len() {
        let once = recover(plan(), &whole, &whole.events[..kept]).await;
        recover(plan(), &whole, &once.events[..dice.usize(kept + 1..=once.events.len())]).await;
    }
    whole
}

/// Prints a run's events if a check fails while this lives.
struct Evidence<'a>(&'a Rig, &'a RunId, usize);

impl Drop for Evidence<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for Event { seq, origin, kind, .. } in
                self.0.journal.events(self.1).iter().map(|e| &**e)
            {
                println!("{seq} {:?} {:.160}", origin.map(|of| of.task.0), json!(kind).to_string());
            }
            println!("The last crash kept {} events.", self.2);
        }
    }
}

async fn recover(plan: Plan, whole: &Ran, kept: &[Arc<Event>]) -> Ran {
    let rig = plan.after(&whole.run, kept);
    let _evidence = Evidence(&rig, &whole.run, kept.len());
    let ran = attend(&rig, rig.resume(&whole.run, Resume::default()).await).await;
    assert_eq!(outline(&ran), outline(whole));
    for (now, before) in ran.results.iter().zip(&whole.results) {
        assert_eq!(now.label.join(before.label), now.label, "a label improved");
    }
    let requests = ran.departures().len() as u64;
    assert_eq!(ran.usage.model_calls, requests, "a request was not charged");
    assert_eq!(ran.effects.len(), effects_are_authorised(&ran, kept.len()), "effects by event");
    ran
}

/// All that a crash must not change.
fn outline(ran: &Ran) -> Value {
    let agents = ran.agents.iter().map(|(name, agent)| {
        let replies = picked!(ran, name, ModelReplied {} => ()).len();
        let tasks = [agent.tasks, agent.completed, agent.failed, agent.stopped];
        json!({"agent": name, "tasks": tasks, "replies": replies, "results": ran.calls(name).len()})
    });
    let results = ran.results.iter().map(|end| json!([end.status, end.reason, end.output]));
    json!([Vec::from_iter(results), Vec::from_iter(agents), ran.approvals])
}

/// Follows each call's approvals and starts, and counts the stock effects from event `from` on.
fn effects_are_authorised(ran: &Ran, from: usize) -> usize {
    #[derive(Default)]
    struct Call {
        asked: Option<String>,
        approved: bool,
        started: bool,
    }
    let (mut calls, mut effects) = (BTreeMap::<_, Call>::new(), 0);
    for (at, event) in ran.events.iter().enumerate() {
        let Some(task) = event.origin.map(|origin| origin.task) else { continue };
        match &event.kind {
            EventKind::ApprovalRequested { call, request } => {
                let call = calls.entry((task, call)).or_default();
                assert_eq!(call.asked.replace(request.id.clone()), None, "asked twice at {at}");
                assert!(!call.started || &*request.rule == UNKNOWN, "{request:?}");
            }
            EventKind::ApprovalDecided { call, id, answer } => {
                let call = calls.entry((task, call)).or_default();
                assert_eq!((call.asked.as_ref(), call.approved), (Some(id), false), "at {at}");
                call.approved = answer.approved;
            }
            EventKind::ToolStarted { call, tool, .. } => {
                let (name, call) =
                    (&*ran.cast().tools[tool.index()].0, calls.entry((task, call)).or_default());
                if matches!(name, "note" | "mail") {
                    assert!(call.approved || name == "mail" && !call.started, "unasked at {at}");
                    *call = Call { started: true, ..Call::default() };
                    effects += usize::from(at >= from);
                }
            }
            _ => {}
        }
    }
    effects
}

/// A model that reads, sends and writes at once, sends its task over each edge, and reports.
fn busy(turn: &Turn) -> Step {
    let call = |step: Step, tool: &remuda::ToolDefinition| match &*tool.name {
        "mail" => step.and_call("mail", letter(turn.task())),
        name => step.and_call(name, task(turn.task())),
    };
    match turn.number() {
        0 if !turn.tools().is_empty() => turn.tools().iter().fold(Step::default(), call),
        _ => relay(turn),
    }
    .after(SECOND)
}

#[tokio::test(start_paused = true)]
async fn delegates_with_effects_and_approvals() {
    let yaml =
        "agents: {lead: {prompt: p, tools: [mail]}, worker: {prompt: p, tools: [look, note]}}
        edges: [{from: lead, to: mid}, {from: mid, to: worker}, {from: lead, to: other}]";
    let whole = survives(1, || scripted(yaml, busy)).await;
    assert_eq!(whole.answer(), "lead[done|mid[worker[seen|done]]|other[0]]");
}

#[tokio::test(start_paused = true)]
async fn an_approval_and_a_denial_in_one_reply() {
    let both = Step::call("note", task("no")).and_call("note", task("yes"));
    let yaml = "agents: {lead: {prompt: p, tools: [note]}}";
    let whole = survives(1, || scripted(yaml, opening(both.clone(), SECOND))).await;
    has(whole.answer(), &["Refused", "|done]"]);
}

#[tokio::test(start_paused = true)]
async fn a_handoff_with_history_and_a_next_stage() {
    let yaml = "agents: {lead: {prompt: p, tools: [look]}, last: {prompt: p, tools: [mail]}}
        edges: [{from: lead, to: heir, kind: handoff, history: true}, {from: lead, to: last, kind: next}]";
    let script = |turn: &Turn| match turn.agent() {
        "heir" => Step::say(format!("{} messages", turn.messages().len())),
        "last" if turn.number() > 0 => Step::say(format!("{} sent", turn.task())),
        _ => busy(turn),
    };
    assert_eq!(survives(1, || scripted(yaml, script)).await.answer(), "5 messages sent");
}

#[tokio::test(start_paused = true)]
async fn notices_whose_senders_have_finished() {
    let yaml = "agents: {last: {prompt: p, tools: [note]}}
        edges: [{from: lead, to: mid}, {from: mid, to: first, kind: notify}, {from: first, to: last, kind: notify}]";
    assert_eq!(survives(1, || scripted(yaml, busy)).await.effects, ["0"]);
}

/// A tool that fails unless it is at least the `nth` call of its task, whichever process runs it.
fn works_from(nth: u32) -> impl FnOnce(remuda::Team) -> remuda::Team {
    let call = move |_: BTreeMap<String, Value>, key: CallKey| async move {
        if key.call >= nth { Ok("passed") } else { Err(format!("error {}", key.call)) }
    };
    move |team| team.tool("t", Tool::keyed("A tool.", call).effect(Effect::Read))
}

#[tokio::test(start_paused = true)]
async fn rounds_of_a_check() {
    let count = |turn: &Turn| Step::say(format!("try {}", turn.number()));
    for (rounds, status) in [(3, Status::Completed), (2, Status::Stopped)] {
        let yaml =
            format!("agents: {{lead: {{prompt: p, until: {{tool: t, max_rounds: {rounds}}}}}}}");
        let whole = survives(1, || scripted(&yaml, count).with(works_from(2))).await;
        assert_eq!(whole.ended(status, ""), format!("try {}", rounds - 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_checked_handoff() {
    let yaml = "agents: {lead: {prompt: p, until: {tool: t}}}; edges: [{from: lead, to: heir, kind: handoff}]";
    let script = |turn: &Turn| match turn.agent() {
        "lead" => onward("handoff_to_heir", turn),
        _ => relay(turn),
    };
    let whole = survives(1, || scripted(yaml, script).with(works_from(2))).await;
    assert_eq!(whole.answer(), "heir[0.1]");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_needs_repair() {
    let yaml = "edges: [{from: lead, to: judge, returns: {type: boolean}}]";
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("judge", 0) => Step::say("perhaps"),
        ("judge", _) => Step::say("true"),
        _ => relay(turn),
    };
    assert_eq!(survives(1, || scripted(yaml, script)).await.answer(), "lead[true]");
}

#[tokio::test(start_paused = true)]
async fn a_fallback() {
    let yaml = "models: {default: {retries: 0, fallback: spare}, spare: {}}; agents: {lead: {prompt: p, tools: [mail]}}";
    let down = |team: remuda::Team| team.script("default", |_: &Turn| Step::fail(503));
    assert_eq!(survives(1, || scripted(yaml, busy).with(down)).await.answer(), "lead[done]");
}

#[tokio::test(start_paused = true)]
async fn agents_that_give_up() {
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("lead", 0) => relay(turn),
        _ => Step::say("GIVE UP: no way"),
    };
    let yaml = "edges: [{from: lead, to: worker}, {from: lead, to: clerk, kind: notify}]";
    survives(1, || scripted(yaml, script)).await.ended(Status::Failed, "no way");
}

#[tokio::test(start_paused = true)]
async fn rust_code_that_is_restarted() {
    let yaml =
        "agents: {lead: {prompt: p, tools: [mail, note, t], on_failure: restart, restarts: 1}}
        edges: [{from: lead, to: worker}, {from: lead, to: clerk, kind: notify}]";
    let code = async |task: Task| -> Result<String, Failure> {
        task.notify("clerk", "look out").await?;
        let (sent, found) =
            tokio::join!(task.call("mail", letter("one")), task.delegate("worker", "two"));
        let (sent, found, checked) = (sent?, found?, task.call("t", json!({})).await?);
        Ok([sent, found, checked, task.call("note", json!({})).await?].join(" "))
    };
    let whole = survives(1, || scripted(yaml, busy).with(works_from(4)).code("lead", code)).await;
    assert_eq!(
        (whole.answer(), whole.agents["lead"].restarts),
        ("done worker[two] passed done", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_batch() {
    let yaml =
        "limits: {live_inputs: 2}; agents: {lead: {prompt: p, replicas: 1, tools: [mail, vault]}}";
    assert_eq!(survives(3, || scripted(yaml, busy)).await.completed(), 3);
}

/// The server refuses any request in which a call lacks its result.
#[tokio::test]
async fn requests_to_a_strict_server() {
    let yaml = "agents: {lead: {prompt: lead, tools: [look]}}; edges: [{from: lead, to: worker}]";
    assert_eq!(survives(1, || wired(yaml, wire_relay)).await.answer(), "lead[seen|worker[0]]");
}

/// The events of a run, up to the first that `is_last`.
pub(super) fn up_to(ran: &Ran, is_last: impl Fn(&EventKind) -> bool) -> &[Arc<Event>] {
    &ran.events[..=ran.events.iter().position(|event| is_last(&event.kind)).unwrap()]
}

fn in_a_tool(kind: &EventKind) -> bool {
    matches!(kind, EventKind::ToolStarted { .. })
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_call_runs_again_unasked_with_the_same_key() {
    let echo = async |_: BTreeMap<String, Value>, key: CallKey| Ok::<_, String>(key.to_string());
    let plan = || {
        let put = Tool::keyed("A tool.", echo).effect(Effect::Write).idempotent();
        scripted("agents: {lead: {prompt: p, tools: [put]}}", opening(fan("put", 2), SECOND))
            .with(|team| team.tool("put", put))
            .tool("put", |tool| tool.limits.calls = Some(2))
    };
    let whole = survives(1, plan).await;
    assert_eq!(whole.answer(), format!("lead[{0}-0-0|{0}-0-1]", whole.run));
    let rig = plan().after(&whole.run, up_to(&whole, in_a_tool));
    let ran = attend(&rig, rig.resume(&whole.run, Resume::default()).await).await;
    let asked = picked!(ran, "lead", ApprovalRequested {} => ());
    assert_eq!((ran.usage.tool_calls, asked.len()), (3, 2));
}

#[tokio::test(start_paused = true)]
async fn a_call_in_doubt_that_is_not_run_again_is_reported_as_unknown() {
    let plan =
        |more| scripted(&format!("agents: {{lead: {{prompt: p, tools: [mail], {more}}}}}"), busy);
    let whole = plan("").run("go").await;
    let (run, kept) = (&whole.run, up_to(&whole, in_a_tool));
    let rig = plan("").after(run, kept);
    let held = rig.resume(run, Resume::default()).await;
    assert_eq!((held.status, &*held.approvals[0].rule), (Status::Waiting, UNKNOWN));
    rig.decide(run, &held.approvals[0].id, false);
    let denied = rig.resume(run, Resume::default()).await;

    let changed = Resume { accept_team: true, ..Resume::default() };
    let forbidden = plan("deny_tools: [mail]").after(run, &held.events).resume(run, changed).await;
    for ran in [denied, forbidden] {
        has(&ran.calls("lead")[0].content, &["may have taken effect"]);
        assert_eq!((ran.effects.len(), ran.approvals.len()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_crashes_leave_in_flight_use_up_the_budget() {
    let plan = || scripted("budget: {model_calls: 2}", busy);
    let mut ran = plan().run("go").await;
    for _ in 0..2 {
        let in_flight = |event: &Arc<Event>| matches!(event.kind, EventKind::ModelRequested { .. });
        let kept = &ran.events[..=ran.events.iter().rposition(in_flight).unwrap()];
        ran = plan().after(&ran.run, kept).resume(&ran.run, Resume::default()).await;
    }
    ran.stopped_by("budget.model_calls");
    let reserved =
        picked!(ran, "lead", ModelRequested { reserved } => reserved.input + reserved.output);
    assert_eq!((ran.usage.tokens(), ran.usage.estimated), (reserved.iter().sum(), true));
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_ends_its_input_still_does_after_a_crash() {
    let yaml = "models: {default: {retries: 0}}; agents: {worker: {prompt: p, on_failure: stop}}; edges: [{from: lead, to: worker}]";
    let script = |turn: &Turn| if turn.agent() == "worker" { Step::fail(400) } else { relay(turn) };
    let whole = scripted(yaml, script).run("go").await;
    let kept = up_to(&whole, |kind| matches!(kind, EventKind::TaskFinished { .. }));
    let rig = scripted(yaml, script).after(&whole.run, kept);
    rig.resume(&whole.run, Resume::default()).await.ended(Status::Failed, "on_failure");
}
