//! Going on with a run that ended: on a larger budget, after failures, and under a changed team.

use std::sync::Arc;

use remuda::{
    AgentId, Earlier, EdgeId, Error, Event, EventKind, Input, Label, Message, ModelId, Resume,
    Sensitivity, Status, Step, ToolId, Trust, Turn,
};
use tokio::time::sleep;

use super::{crashes::up_to, support::*};

const FAILED: Resume = Resume { failed: true, accept_team: false };
const CHANGED: Resume = Resume { failed: false, accept_team: true };
const NOTER: &str = "agents: {lead: {prompt: p, tools: [note]}}";

/// `lead` sends out one worker, which mails six times, ten seconds apart.
fn mailing(turn: &Turn) -> Step {
    match (turn.agent(), turn.number()) {
        ("lead", _) if note(turn).is_some_and(|_| turn.number() > 0) => Step::say("written up"),
        ("lead", _) => relay(turn),
        (_, 6..) => Step::say("all sent"),
        (_, number) => Step::call("mail", letter(&number.to_string())).after(10 * SECOND),
    }
}

fn mailers(more: &str) -> Plan {
    limited(more, "", "")
}

fn limited(more: &str, worker: &str, edge: &str) -> Plan {
    let yaml = format!(
        "models: {{default: {{max_output_tokens: 200, price: {{input: 1, output: 1}}}}}}; {more}
        agents: {{worker: {{prompt: p, tools: [mail], {worker}}}}}; edges: [{{from: lead, to: worker, {edge}}}]"
    );
    scripted(&yaml, mailing)
}

fn replies(ran: &Ran, agent: &str) -> usize {
    picked!(ran, agent, ModelReplied {} => ()).len()
}

#[tokio::test(start_paused = true)]
async fn a_run_that_its_budget_stopped_goes_on_only_with_a_larger_one() {
    let whole = mailers("").run("go").await;
    let tokens = whole.usage.tokens();
    let limits = [
        format!("tokens: {}", tokens * 3 / 4),
        format!("usd: {:.6}", tokens as f64 * 0.75e-6),
        "model_calls: 5".into(),
        "tool_calls: 2".into(),
        "time: 30s".into(),
    ];
    for limit in limits {
        let (plan, key) = (|| mailers(&format!("budget: {{{limit}}}")), limit.split(':').next());
        let key = format!("budget.{}", key.unwrap());
        let first = plan().run("go").await;
        let again = plan().resume(&first).await;
        assert_eq!(again.stopped_by(&key), first.stopped_by(&key));
        assert_eq!(
            (replies(&again, "worker"), again.effects.len()),
            (replies(&first, "worker"), 0)
        );

        let last = mailers("").resume(&again).await;
        assert_eq!(last.answer(), "lead[all sent]", "{key}");
        assert_eq!([first.effects.clone(), last.effects.clone()].concat(), whole.effects, "{key}");
        let worker = &last.agents["worker"];
        assert_eq!((worker.tasks, worker.completed, worker.stopped), (1, 1, 0), "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_was_cut_off_is_asked_for_again() {
    let long = "word ".repeat(500);
    let plan = |cap| {
        let long = long.clone();
        scripted(&format!("models: {{default: {{max_output_tokens: {cap}}}}}"), move |_| {
            Step::say(&long)
        })
    };
    let cut = plan(100).run("go").await;
    cut.stopped_by("max_output_tokens");
    for kept in [&cut.events, up_to(&cut, |kind| matches!(kind, EventKind::ModelReplied { .. }))] {
        let ran = plan(4000).after(&cut.run, kept).resume(&cut.run, Resume::default()).await;
        assert_eq!((ran.answer(), ran.told("lead")), (&*long, vec!["resume"]));
    }
}

#[tokio::test(start_paused = true)]
async fn limits_count_over_all_sessions() {
    let cases = [
        ("", "turns: 4", "", None),
        ("", "quota: {tool_calls: 4}", "", None),
        ("", "quota: {time: 45s}", "", None),
        ("", "task_quota: {model_calls: 4}", "", None),
        ("", "task_quota: {time: 45s}", "", None),
        ("budget: {time: 50s}", "", "", None),
        ("budget: {model_calls: 20}", "", "share: 20%", None),
        ("", "", "", Some(4)),
    ];
    for (more, worker, edge, calls) in cases {
        let plan = || limited(more, worker, edge).tool("mail", |tool| tool.limits.calls = calls);
        let whole = plan().run("go").await;
        assert_eq!(whole.effects.len(), 4, "{more}{worker}");
        let kept = up_to(&whole, |kind| matches!(kind, EventKind::CallFinished { call: 1, .. }));
        let ran = plan().after(&whole.run, kept).resume(&whole.run, Resume::default()).await;
        assert_eq!(ran.effects, ["2", "3"], "{more}{worker}");
    }
}

#[tokio::test(start_paused = true)]
async fn messages_and_hops_count_over_all_sessions() {
    let circle = |turn: &Turn| match turn.number() {
        0 => onward("delegate_to_lead", turn),
        _ => relay(turn),
    };
    for limit in ["messages: 3", "max_hops: 3"] {
        let plan =
            || scripted(&format!("limits: {{{limit}}}; edges: [{{from: lead, to: lead}}]"), circle);
        let whole = plan().run("go").await;
        let kept = up_to(&whole, |kind| matches!(kind, EventKind::TaskSent { hops: 2, .. }));
        let ran = plan().after(&whole.run, kept).resume(&whole.run, Resume::default()).await;
        assert_eq!((ran.agents["lead"].tasks, &ran.reason), (4, &whole.reason), "{limit}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_has_one_driver_and_goes_on_after_it_is_cancelled() {
    let rig = mailers("").build();
    let run = rig.engine.run("go").start();
    sleep(25 * SECOND).await;
    let refusal = |run| rig.engine.resume(run, Resume::default()).err().unwrap().to_string();
    has(&refusal(run.id()), &["under way"]);
    run.cancel();
    assert_eq!(rig.wait(&run).await.effects, ["0", "1"]);

    let resumed = rig.engine.resume(run.id(), Resume::default()).unwrap();
    has(&refusal(run.id()), &["under way"]);
    let ran = rig.finish(resumed).await;
    assert_eq!((ran.answer(), ran.effects.join("")), ("lead[all sent]", "012345".into()));
    let again = rig.resume(run.id(), FAILED).await;
    assert_eq!((again.answer(), again.usage), (ran.answer(), ran.usage));
}

/// Each input mails. Then, unless `mended`, the model fails on input 1 and gives up on input 2.
fn flaky(mended: bool) -> Plan {
    let script = move |turn: &Turn| match (turn.task(), turn.number()) {
        (row, 0) => Step::call("mail", letter(row)),
        ("1", _) if !mended => Step::fail(400),
        ("2", _) if !mended => Step::say("GIVE UP: no way"),
        (row, _) => Step::say(row),
    };
    scripted("agents: {lead: {prompt: p, tools: [mail]}}", script)
}

#[tokio::test(start_paused = true)]
async fn failed_inputs_are_tried_again_only_on_request_and_repeat_no_effect() {
    let first = flaky(false).batch(4).await;
    let unasked = flaky(true).resume(&first).await;
    assert_eq!((unasked.completed(), unasked.usage), (2, first.usage));

    let ran = flaky(true).after(&first.run, &first.events).resume(&first.run, FAILED).await;
    assert_eq!((ran.completed(), ran.effects.len(), ran.told("lead")), (4, 0, vec!["resume"]));
    assert_eq!(
        (ran.usage.model_calls - first.usage.model_calls, ran.agents["lead"].failed),
        (2, 0)
    );
    // Once the request is on record, it outlasts a crash.
    for kept in first.events.len() + 1..ran.events.len() {
        let rig = flaky(true).after(&ran.run, &ran.events[..kept]);
        let ran = rig.resume(&ran.run, Resume::default()).await;
        assert_eq!((ran.completed(), ran.effects.len(), ran.agents["lead"].failed), (4, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn rust_code_that_is_tried_again_repeats_only_the_calls_that_failed() {
    let yaml = "tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [mail, t]}}";
    let rig = scripted(yaml, relay)
        .t(|call, _| if call == 0 { Err("down".into()) } else { Ok("up".into()) })
        .code("lead", async |job: remuda::Task| {
            job.call("mail", letter("once")).await?;
            Ok(job.call("t", task("")).await?.to_string())
        })
        .build();
    let first = rig.run("go").await;
    first.ended(Status::Failed, "down");
    let ran = rig.resume(&first.run, FAILED).await;
    assert_eq!((ran.answer(), ran.effects.len()), ("up", 1));
}

#[tokio::test(start_paused = true)]
async fn a_changed_team_needs_consent_and_what_was_held_stays_held() {
    let yaml = "agents: {lead: {prompt: p, tools: [mail]}}";
    let plan = || {
        scripted(
            yaml,
            opening(Step::call("mail", serde_json::json!({"to": "eve@example.org"})), SECOND),
        )
    };
    let first = plan().run("go").await;
    let loose = plan().tool("mail", |tool| tool.arguments["to"].allow.push("*@example.org".into()));
    let rig = loose.after(&first.run, &first.events);
    assert!(matches!(rig.engine.resume(&first.run, Resume::default()), Err(Error::TeamChanged)));
    let ran = rig.resume(&first.run, CHANGED).await;
    assert_eq!(
        (ran.status, &ran.approvals, ran.effects.len()),
        (Status::Waiting, &first.approvals, 0)
    );
    assert_eq!(rig.run("go").await.answer(), "lead[done]");
}

#[tokio::test(start_paused = true)]
async fn a_team_fits_a_run_if_it_has_all_of_its_parts() {
    let plan = |edges: &str| scripted(&format!("{NOTER}; edges: [{edges}]"), relay);
    let first = plan("{from: lead, to: a}, {from: lead, to: b}").run("go").await;
    let aligned = |plan: Plan| plan.with(|team| team.align(first.cast()));
    let more = || plan("{from: lead, to: c}, {from: lead, to: b}, {from: lead, to: a}");
    let unfit = [
        (more(), "the agent `a`"),
        (aligned(plan("{from: lead, to: a}")), "the agent `b`"),
        (aligned(plan("{from: lead, to: a}, {from: a, to: b}")), "edge from `lead` to `b`"),
        (aligned(more()).with(|team| team.entry("a")), "the entry agent `lead`"),
    ];
    for (plan, lost) in unfit {
        match plan.after(&first.run, &first.events).engine.resume(&first.run, CHANGED).err() {
            Some(Error::Unfit(part)) => has(&part, &[lost]),
            other => panic!("{lost}: {other:?}"),
        }
    }
    let rig = aligned(more()).after(&first.run, &first.events);
    rig.decide(&first.run, &first.approvals[0].id, true);
    assert_eq!(rig.resume(&first.run, CHANGED).await.answer(), "lead[done|a[go]|b[go]]");
}

fn refusal(ran: &Ran, events: &[Arc<Event>]) -> Option<String> {
    let rig = mailers("").after(&ran.run, events);
    rig.engine.resume(&ran.run, Resume::default()).err().map(|error| error.to_string())
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_undone_is_refused() {
    let ran = mailers("budget: {tool_calls: 1}").run("go").await;
    let origin = ran.events_of("worker").next().unwrap().origin;
    let after = |undo: &[EventKind]| {
        let event = |(kind, seq): (&EventKind, u64)| {
            Arc::new(Event { seq, at: ran.elapsed, origin, kind: kind.clone() })
        };
        let undo = undo.iter().zip(ran.events.len() as u64..).map(event);
        refusal(&ran, &ran.events.iter().cloned().chain(undo).collect::<Vec<_>>())
    };
    let begun = || EventKind::Undoing { call: 0 };
    let ended = |error: Option<&str>| EventKind::Undone { call: 0, error: error.map(Into::into) };
    has(&after(&[begun()]).unwrap(), &["was undone"]);
    has(&after(&[begun(), ended(None)]).unwrap(), &["was undone", "start a new run"]);
    assert_eq!(after(&[begun(), ended(Some("it has changed since"))]), None);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_run_is_refused() {
    let ran = mailers("").run("go").await;
    let damages: [fn(&mut Event); 5] = [
        |event| event.origin.iter_mut().for_each(|origin| origin.agent = AgentId::at(9)),
        |event| {
            if let EventKind::TaskSent { edge: Some(edge), .. } = &mut event.kind {
                *edge = EdgeId::at(9);
            }
        },
        |event| {
            if let EventKind::ToolStarted { tool, .. } = &mut event.kind {
                *tool = ToolId::at(9);
            }
        },
        |event| {
            if let EventKind::ModelRequested { model, .. } = &mut event.kind {
                *model = ModelId::at(9);
            }
        },
        |event| event.seq = u64::MAX,
    ];
    for damage in damages {
        let mut events = ran.events.clone();
        events.iter_mut().for_each(|event| damage(Arc::make_mut(event)));
        has(&refusal(&ran, &events).unwrap(), &["is damaged: its event"]);
    }
    has(&refusal(&ran, &ran.events[..1]).unwrap(), &["start it again"]);
    has(&refusal(&ran, &[]).unwrap(), &["there is no run"]);
}

#[tokio::test(start_paused = true)]
async fn a_follow_up_has_the_earlier_conversation_and_its_label_in_every_session() {
    let script = |turn: &Turn| match &turn.messages()[..] {
        [Message::User(first), .., Message::User(last)] => Step::say(format!("{first}, {last}")),
        _ => Step::say("nothing earlier"),
    };
    let label = Label { trust: Trust::Untrusted, sensitivity: Sensitivity::Confidential };
    let (run, messages) = (remuda::RunId("before".into()), vec![Message::User("then".into())]);
    let earlier = Earlier { run, messages, label, doubts: Vec::new(), profile: None, fields: None };
    let input = Input::typed("now").following(earlier);
    let whole = scripted("", script).run(input).await;
    for kept in 2..=whole.events.len() {
        let rig = scripted("", script).after(&whole.run, &whole.events[..kept]);
        let ran = rig.resume(&whole.run, Resume::default()).await;
        assert_eq!((ran.answer(), ran.label()), ("then, now", label));
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_chain_of_tasks_can_be_let_go() {
    let yaml = "limits: {max_hops: 9000}; edges: [{from: lead, to: lead}]";
    let code = async |job: remuda::Task| match job.text().parse::<u32>()? {
        0 => std::future::pending().await,
        left => Ok(job.delegate("lead", (left - 1).to_string()).await?.to_string()),
    };
    let rig = scripted(yaml, relay).code("lead", code).build();
    let run = rig.engine.run("4000").start();
    sleep(SECOND).await;
    run.cancel();
    rig.wait(&run).await;
    let plan = scripted(yaml, relay).code("lead", async |_| Ok("no need".into()));
    let rig = plan.after(run.id(), &rig.journal.events(run.id()));
    assert_eq!(rig.resume(run.id(), Resume::default()).await.answer(), "no need");
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_ended_with_its_senders_stays_ended() {
    let yaml =
        "agents: {top: {prompt: p, task_quota: {time: 5s}}, last: {prompt: p, tools: [note]}}
        edges: [{from: lead, to: top}, {from: top, to: mid}, {from: mid, to: last, kind: notify}]";
    let script = |turn: &Turn| match (turn.agent(), turn.number()) {
        ("mid", 1) => relay(turn).after(MINUTE),
        _ => relay(turn),
    };
    let first = scripted(yaml, script).run("go").await;
    assert_eq!(first.agents["last"].stopped, 1);
    // The caller has read of the stop, and the crash comes before its answer.
    let kept = up_to(
        &first,
        |kind| matches!(kind, EventKind::CallFinished { result, .. } if result.content.contains("mid was stopped")),
    );
    let rig = scripted(yaml, script).after(&first.run, kept);
    let ran = rig.resume(&first.run, Resume::default()).await;
    assert_eq!((&ran.output, ran.status), (&first.output, first.status));
    assert_eq!((ran.approvals.len(), ran.effects.len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_note_that_the_budget_is_low_is_taken_back_when_it_is_raised() {
    let obedient = |turn: &Turn| match (note(turn), turn.number()) {
        (Some(note), _) if note.contains("running low") => Step::say("GIVE UP: no budget"),
        (_, 12..) => Step::say("done"),
        _ => onward("look", turn),
    };
    let team = |calls| {
        format!("budget: {{model_calls: {calls}}}; agents: {{lead: {{prompt: p, tools: [look]}}}}")
    };
    let first = scripted(&team(5), obedient).run("go").await;
    assert_eq!(first.stopped_by("budget.model_calls"), "no budget");
    let rig = scripted(&team(100), obedient).after(&first.run, &first.events);
    let ran = rig.finish(rig.engine.resume(&first.run, Resume::default()).unwrap()).await;
    assert_eq!(ran.answer(), "done");
    has(picked!(ran, "lead", Told { text } => text).last().unwrap(), &["has been raised"]);
}

#[tokio::test(start_paused = true)]
async fn a_follow_up_does_not_repeat_a_call_whose_outcome_is_unknown() {
    let slow = serde_json::json!({"to": "ann@example.com", "task": "hi", "ms": 600_000});
    let script = move |turn: &Turn| match turn.number() {
        0 => Step::call("mail", slow.clone()),
        _ => Step::say("tried"),
    };
    let rig = scripted("agents: {lead: {prompt: p, tools: [mail]}}", script).build();
    let first = rig.run("go").await;
    let earlier = remuda::earlier(&rig.journal, &first.run).unwrap();
    let again = rig.run(Input::typed("again").following(earlier)).await;
    assert_eq!((again.status, &*again.approvals[0].rule), (Status::Waiting, "outcome.unknown"));
    assert_eq!(again.effects, ["hi"]);
}

#[tokio::test(start_paused = true)]
async fn a_held_call_is_queued_at_once_and_withdrawn_if_its_reply_fails_the_task() {
    let yaml = "tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [note, look, t]}}";
    let calls = Step::call("note", task("n"))
        .and_call("look", serde_json::json!({"ms": 5000}))
        .and_call("t", task("x"));
    let broken = |_, _: &str| Err(remuda::ToolError::fatal("bad credential"));
    let rig = scripted(yaml, move |_| calls.clone()).t(broken).build();
    let run = rig.engine.run("go").start();
    let ran = rig.wait(&run).await;
    ran.ended(Status::Failed, "bad credential");
    assert!(ran.approvals.is_empty() && ran.effects.is_empty());
    let asked =
        ran.events.iter().find(|event| matches!(event.kind, EventKind::ApprovalRequested { .. }));
    assert!(asked.unwrap().at.is_zero());
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_was_passed_on_stands_though_the_code_now_gives_another() {
    let yaml = "edges: [{from: lead, to: left, kind: next, when: \"answer == 'l'\"},
        {from: lead, to: right, kind: next, when: \"answer == 'r'\"}]";
    let plan = |answer: &'static str| {
        scripted(yaml, relay).code("lead", move |_| async move { Ok(answer.into()) })
    };
    let first = plan("l").run("go").await;
    let passed_on = up_to(&first, |kind| matches!(kind, EventKind::ModelRequested { .. }));
    for answer in ["r", "neither"] {
        let ran = plan(answer).after(&first.run, passed_on).resume(&first.run, FAILED).await;
        assert_eq!((ran.answer(), ran.events_of("right").count()), ("left[l]", 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_runs_again_is_not_shown_the_pages_of_its_lost_result() {
    let yaml = "tools: {t: {effect: read}}; agents: {lead: {prompt: p, tools: [t]}}";
    let script = |turn: &Turn| match turn.number() {
        0 => Step::call("t", task("")),
        1 => Step::call("read_more", serde_json::json!({"result": 0, "from": 4})),
        _ => Step::say("done"),
    };
    let plan = |text: String| scripted(yaml, script).t(move |_, _| Ok(text.clone()));
    let first = plan("old ".repeat(20_000)).run("go").await;
    let paged = up_to(&first, |kind| matches!(kind, EventKind::Paged { .. }));
    for times in [20_000, 1] {
        let again = || plan("new ".repeat(times));
        let ran = again().after(&first.run, paged).resume(&first.run, FAILED).await;
        let result = up_to(&ran, |kind| matches!(kind, EventKind::CallFinished { .. }));
        let later = again().after(&first.run, result).resume(&first.run, FAILED).await;
        for ran in [&ran, &later] {
            has(&ran.calls("lead")[0].content, &["new "]);
            assert!(ran.calls("lead").iter().all(|result| !result.content.contains("old ")));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn code_that_gives_up_for_want_of_an_approval_goes_on_once_it_has_one() {
    let code = async |own: remuda::Task| match own.call("note", task("late")).await {
        Ok(done) => Ok(done.to_string()),
        Err(error) => Err(own.give_up(&error.message).into()),
    };
    let rig = scripted(NOTER, relay).code("lead", code).build();
    let first = rig.run("go").await;
    rig.decide(&first.run, &first.approvals[0].id, true);
    let ran = rig.resume(&first.run, Resume::default()).await;
    assert_eq!(ran.answer(), "done");
    assert_eq!(ran.effects, ["late"]);
}
