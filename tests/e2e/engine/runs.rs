//! One engine and many runs: sharing, cancelling, watching, and the journal.

use std::sync::{Arc, Mutex};

use futures_util::future::{BoxFuture, join_all};
use remuda::{
    Event, EventKind, Events, Input, Journal, JournalError, Limits, MemoryJournal, RunId, Status,
    Step, Turn,
};
use remuda_mock::Response;
use serde_json::json;
use tokio::time::sleep;

use super::support::*;

async fn read_all(events: &mut Events) -> Vec<Arc<Event>> {
    let mut all = Vec::new();
    while let Some(event) = events.next().await {
        all.push(event);
    }
    all
}

#[tokio::test]
async fn dropping_a_run_closes_its_streams_and_settles_their_reservations() {
    let yaml =
        "models: {default: {concurrency: 3}}; agents: {worker: {prompt: worker, replicas: 4}}
        edges: [{from: lead, to: worker}]";
    let rig = wired(yaml, |request| match (request.prompt(), request.task()) {
        ("lead", "go") => wire_fan("delegate_to_worker", 6),
        ("worker", "0" | "1" | "2" | "3" | "4" | "5") => Response::say("never").silent(),
        _ => wire_relay(request),
    })
    .build();
    let run = rig.engine.run("go");
    let mut events = run.events();
    let run = run.start();
    until("the workers stream", || rig.mock().calls() == 4).await;
    drop(run);

    let events = read_all(&mut events).await;
    assert!(matches!(
        events.last().unwrap().kind,
        EventKind::RunFinished { status: Status::Cancelled, .. }
    ));
    let charges = events.iter().filter_map(|event| event.kind.usage());
    assert_eq!(charges.map(|usage| usage.estimated).collect::<Vec<_>>(), [false, true, true, true]);
    until("the streams are closed", || rig.mock().open_streams() == 0).await;
    assert_eq!(rig.mock().calls(), 4);
    assert_eq!(rig.run("again").await.answer(), "lead[worker[again]]");
}

#[tokio::test(start_paused = true)]
async fn a_run_cancelled_at_any_moment_gives_back_all_that_it_held() {
    let yaml = "models: {default: {concurrency: 2, max_output_tokens: 100k}}
        agents: {lead: {prompt: p, replicas: 1}, worker: {prompt: p, replicas: 2, mailbox: 1, tools: [look]}}
        edges: [{from: lead, to: worker, rate: 2/s}, {from: lead, to: log, kind: notify}, {from: worker, to: log, kind: next}]";
    let script = |turn: &Turn| relay(turn).after(SECOND);
    let alone = scripted(yaml, script).batch(3).await.elapsed;
    let pool = Limits { tokens: Some(100_000_000), ..Limits::default() };
    let rig = scripted(yaml, script).with(|team| team.pool(pool)).build();
    let batch = || rig.engine.batch(["0", "1", "2"]).unwrap();
    for moment in
        (0..).map(|step| step * SECOND / 4).take_while(|moment| *moment < alone - SECOND / 4)
    {
        let run = batch().start();
        sleep(moment).await;
        run.cancel();
        let ran = rig.wait(&run).await;
        assert_eq!((ran.status, ran.elapsed.as_secs()), (Status::Cancelled, moment.as_secs()));
        sleep(MINUTE).await;
        let next = rig.finish(batch()).await;
        assert_eq!((next.status, next.elapsed), (Status::Completed, alone), "after {moment:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_one_run_keeps_its_finished_results_and_spares_another() {
    let rig =
        scripted("agents: {lead: {prompt: p, replicas: 1}}", |turn| relay(turn).after(MINUTE))
            .build();
    let run = rig.engine.batch(["a", "b", "c"]).unwrap().start();
    let other = rig.engine.run("d").start();
    sleep(MINUTE + SECOND).await;
    run.cancel();
    let ran = rig.wait(&run).await;
    let ends: Vec<_> =
        ran.results.iter().map(|result| (result.status, result.output.as_deref())).collect();
    assert_eq!(
        ends,
        [
            (Status::Completed, Some("lead[a]")),
            (Status::Cancelled, None),
            (Status::Cancelled, None)
        ]
    );
    assert_eq!(rig.wait(&other).await.answer(), "lead[d]");
}

#[tokio::test(start_paused = true)]
async fn dropping_an_awaited_run_cancels_it() {
    let script = opening(Step::call("mail", letter("late")).after(MINUTE), SECOND);
    let rig = scripted("agents: {lead: {prompt: p, tools: [mail]}}", script).build();
    assert!(tokio::time::timeout(SECOND, rig.engine.run("go")).await.is_err());
    assert_eq!(rig.run("go").await.effects, ["late"], "only the second run mails");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn runs_share_the_providers_concurrency_and_nothing_of_their_own() {
    let yaml = "models: {default: {concurrency: 3}}; budget: {model_calls: 3}; edges: [{from: lead, to: worker}]";
    let rig = wired(yaml, |request| wire_relay(request).after(SECOND / 50)).build();
    let runs = (0..9).map(|at| rig.finish(rig.engine.clone().run(at.to_string())));
    for (at, ran) in join_all(runs).await.iter().enumerate() {
        assert_eq!((ran.answer(), ran.usage.model_calls), (&*format!("lead[worker[{at}]]"), 3));
    }
    assert_eq!(rig.mock().peak_in_flight(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_pool_outlasts_a_run_and_a_tools_limit_does_not() {
    let cases = [
        ("pool.model_calls", Limits { model_calls: Some(4), ..Limits::default() }),
        ("pool.tool_calls", Limits { tool_calls: Some(2), ..Limits::default() }),
    ];
    for (key, pool) in cases {
        let rig = scripted("agents: {lead: {prompt: p, tools: [look]}}", relay)
            .tool("look", |tool| tool.limits.calls = Some(1))
            .with(|team| team.pool(pool))
            .build();
        assert_eq!([rig.run("a").await.answer(), rig.run("b").await.answer()], ["lead[seen]"; 2]);
        rig.run("c").await.stopped_by(key);
    }
}

#[tokio::test(start_paused = true)]
async fn subscribers_get_the_journals_events_as_they_happen() {
    let rig = scripted(
        "name: desk; edges: [{from: lead, to: worker}]",
        opening(fan("delegate_to_worker", 2), MINUTE),
    )
    .build();
    let run = rig.engine.run("go").user("ann");
    let (mut live, mut late) = (run.events(), run.events());
    let run = run.start();
    let first = live.next().await.unwrap();
    let EventKind::RunStarted { session, principal, .. } = &first.kind else { panic!("{first:?}") };
    let (team, simulated) = (&session.cast.team, &session.simulated);
    assert_eq!((&**team, principal.as_deref(), *simulated), ("desk", Some("ann"), true));

    sleep(SECOND).await;
    let progress = run.progress();
    assert_eq!(
        (progress.finished, progress.usage.model_calls, progress.agents[1].1.active),
        (0, 1, 2)
    );
    let ran = rig.wait(&run).await;
    assert_eq!(read_all(&mut live).await, ran.events[1..]);
    assert_eq!((read_all(&mut late).await, late.missed()), (ran.events, 0));
}

#[tokio::test(start_paused = true)]
async fn results_come_as_they_finish_and_are_reported_in_order() {
    let script = |turn: &Turn| match turn.task() {
        "slow" => relay(turn).after(MINUTE),
        "failing" => Step::fail(400).after(SECOND),
        _ => relay(turn),
    };
    let rig = scripted("", script).build();
    let run = rig
        .engine
        .batch([Input::new("slow").id("s"), "failing".into(), "quick".into()])
        .unwrap()
        .start();
    let mut results = run.results();
    for (id, finished) in [("3", 1), ("2", 2), ("s", 3)] {
        assert_eq!((&*results.next().await.unwrap().id, run.progress().finished), (id, finished));
    }
    assert!(results.next().await.is_none());
    let ran = rig.wait(&run).await;
    assert_eq!(ran.results.iter().map(|result| &*result.id).collect::<Vec<_>>(), ["s", "2", "3"]);
    assert_eq!(ran.output, None);
}

#[tokio::test(start_paused = true)]
async fn a_batch_takes_the_gravest_status_of_its_inputs() {
    let script = |turn: &Turn| match turn.task() {
        "failed" => Step::fail(400),
        "waiting" => fan("note", 1),
        "stopped" => fan("look", 1),
        _ => Step::say("done"),
    };
    let rig =
        scripted("limits: {turns: 2}; agents: {lead: {prompt: p, tools: [look, note]}}", script)
            .build();
    let inputs = ["stopped", "waiting", "failed", "completed"];
    for from in 0..=inputs.len() {
        let ran = rig.finish(rig.engine.batch(inputs[from..].iter().copied()).unwrap()).await;
        assert_eq!(ran.status.as_str(), *inputs.get(from).unwrap_or(&"completed"));
    }
}

/// Takes a minute to store anything, and fails once it has stored so many times.
#[derive(Clone)]
struct Disk {
    events: MemoryJournal,
    room: Arc<Mutex<u32>>,
}

impl Journal for Disk {
    fn lease(&self, run: &RunId) -> Result<remuda::Lease, JournalError> {
        self.events.lease(run)
    }

    fn answers(&self, run: &RunId) -> Result<Vec<(String, remuda::Answer)>, JournalError> {
        self.events.answers(run)
    }
    fn append(&self, run: &RunId, event: &Arc<Event>) {
        self.events.append(run, event);
    }

    fn acknowledge(&self, _: &RunId) -> BoxFuture<'_, Result<(), JournalError>> {
        Box::pin(async {
            sleep(MINUTE).await;
            let mut room = self.room.lock().unwrap();
            *room = room.checked_sub(1).ok_or(JournalError("the disk is full".into()))?;
            Ok(())
        })
    }

    fn read(&self, run: &RunId, from: u64, count: usize) -> Result<Vec<Arc<Event>>, JournalError> {
        self.events.read(run, from, count)
    }
}

#[tokio::test(start_paused = true)]
async fn no_side_effect_starts_before_the_journal_has_stored_it() {
    let step = Step::call("mail", letter("first")).and_call("mail", letter("second"));
    let cases: [(u32, &str, Status, &[&str]); 4] = [
        (0, "", Status::Failed, &[]),
        (1, "", Status::Failed, &["first"]),
        (9, "budget: {time: 59s}", Status::Stopped, &[]),
        (9, "", Status::Completed, &["first", "second"]),
    ];
    for (room, budget, status, effects) in cases {
        let yaml = format!("agents: {{lead: {{prompt: p, tools: [mail]}}}}; {budget}");
        let disk = Disk { events: MemoryJournal::default(), room: Arc::new(room.into()) };
        let mut rig = scripted(&yaml, opening(step.clone(), SECOND))
            .with(|team| team.journal(disk.clone()))
            .build();
        rig.journal = disk.events;
        let ran = rig.run("go").await;
        ran.ended(status, if status == Status::Failed { "the disk is full" } else { "" });
        assert_eq!(ran.effects, effects);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_stopped_while_it_waits_for_the_journal_costs_nothing() {
    let disk = Disk { events: MemoryJournal::default(), room: Arc::new(9.into()) };
    let mut rig =
        wired("budget: {time: 10s}", wire_relay).with(|team| team.journal(disk.clone())).build();
    rig.journal = disk.events;
    let ran = rig.run("go").await;
    ran.stopped_by("budget.time");
    assert_eq!((ran.departures().len(), ran.mock().calls()), (1, 0));
    assert_eq!(ran.usage, remuda::Usage::default());
}

#[tokio::test(start_paused = true)]
async fn a_report_is_the_json_that_the_command_prints() {
    let ran = scripted("agents: {lead: {prompt: p, tools: [note]}}", relay).run("go").await;
    let report = serde_json::to_value(&*ran).unwrap();
    let expected = [
        ("/run", json!(ran.run.to_string())),
        ("/status", json!("waiting")),
        ("/reason", json!(null)),
        ("/results/0/status", json!("waiting")),
        ("/usage/estimated", json!(false)),
        ("/agents/lead/usage/model_calls", json!(1)),
        ("/approvals/0/arguments", task("go")),
    ];
    for (pointer, value) in expected {
        assert_eq!(report.pointer(pointer), Some(&value), "{pointer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_seeded_run_repeats_exactly_under_virtual_time() {
    let script = |turn: &Turn| match (turn.agent(), turn.number(), turn.attempt()) {
        ("lead", 0, _) => fan("delegate_to_worker", 10),
        ("worker", _, 0) => Step::fail(503),
        _ => relay(turn).after(SECOND),
    };
    let yaml = "models: {default: {concurrency: 3}}; budget: {model_calls: 80}; edges: [{from: lead, to: worker}]";
    let first = scripted(yaml, script).batch(5).await;
    assert!(first.events[1..] == scripted(yaml, script).batch(5).await.events[1..]);
}
