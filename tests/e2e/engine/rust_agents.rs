//! Agents written in Rust, under the same edges, gate and labels as models.

use std::sync::{Arc, Mutex};

use futures_util::future::try_join_all;
use remuda::{
    Agent, CallStatus, Failure, Input, Label, Sensitivity, Stateful, Status, Task, Trust, Verdict,
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::support::*;

/// Counts its tasks, each of which takes a second. It passes each on to its peer, if it has one.
struct Counter(u32, Option<&'static str>);

impl Stateful for Counter {
    async fn work(&mut self, task: Task) -> Result<String, Failure> {
        self.0 += 1;
        sleep(SECOND).await;
        match (task.text(), self.1) {
            ("panic", _) => panic!("out of fingers"),
            ("back", _) | (_, None) => Ok(self.0.to_string()),
            (_, Some(peer)) => Ok(task.delegate(peer, "back").await?.to_string()),
        }
    }
}

fn counter(peer: Option<&'static str>) -> Agent {
    Agent::stateful(Counter(0, peer))
}

#[tokio::test(start_paused = true)]
async fn a_function_works_side_by_side_and_an_agent_with_state_one_task_at_a_time() {
    let function = Agent::function(async |_: Task| {
        sleep(SECOND).await;
        Ok("0".into())
    });
    let cases =
        [(function, [0, 0, 0, 1], "lead[0|0|0|0]"), (counter(None), [0, 1, 2, 3], "lead[1|2|3|4]")];
    for (worker, starts, answer) in cases {
        let plan = scripted(
            "edges: [{from: lead, to: worker}]",
            opening(fan("delegate_to_worker", 4), SECOND),
        );
        let ran = plan.agent("worker", worker.replicas(3)).run("go").await;
        assert_eq!((ran.starts("worker"), ran.answer()), (starts.into(), answer));
    }
}

#[tokio::test(start_paused = true)]
async fn code_follows_each_kind_of_edge() {
    let lead = Agent::function(async |task: Task| {
        task.notify("log", "started").await?;
        let parts = try_join_all(["a", "b"].map(|part| task.delegate("worker", part))).await?;
        Ok(task.handoff("writer", parts.join("+")).await?.to_string())
    });
    let yaml = "edges: [{from: lead, to: log, kind: notify}, {from: lead, to: worker},
        {from: lead, to: writer, kind: handoff}, {from: lead, to: check, kind: next}]";
    let ran = scripted(yaml, |turn| relay(turn).after(SECOND)).agent("lead", lead).run("go").await;
    assert_eq!((ran.answer(), ran.elapsed.as_secs()), ("check[writer[worker[a]+worker[b]]]", 3));
    assert_eq!(ran.agents["log"].completed, 1);
}

#[tokio::test(start_paused = true)]
async fn code_is_refused_what_a_model_would_be() {
    let lead = Agent::function(async |task: Task| {
        let attempts = [
            task.delegate("sibling", "go").await,
            task.handoff("worker", "go").await,
            task.call("vault", json!({})).await,
            task.call("lok", json!({})).await,
            task.call("look", json!({"ms": "soon"})).await,
        ];
        Ok(attempts.map(|attempt| attempt.unwrap_err().to_string()).join("\n"))
    });
    let yaml = "edges: [{from: lead, to: worker}, {from: worker, to: sibling}]";
    let ran = scripted(yaml, relay).agent("lead", lead.tools(["look"])).run("go").await;
    let expected = ["worker", "handoff", "not granted", "look", "ms"];
    ran.answer().lines().zip(expected).for_each(|(line, words)| has(line, &["Refused", words]));
    assert!(ran.calls("lead").iter().map(|result| result.status).eq([CallStatus::Refused; 5]));
    assert_eq!((ran.usage.model_calls, ran.usage.tool_calls), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn code_cannot_hide_a_held_call_or_a_spent_budget() {
    for (tool, status) in [("note", Status::Waiting), ("look", Status::Stopped)] {
        let careless = Agent::function(move |task: Task| async move {
            Ok(task.call(tool, json!({})).await.is_ok().to_string())
        });
        let ran = scripted("budget: {tool_calls: 0}", relay)
            .agent("lead", careless.tools([tool]))
            .run("go")
            .await;
        assert_eq!(ran.ended(status, ""), "false");
    }
}

#[tokio::test(start_paused = true)]
async fn a_label_sticks_to_an_agent_with_state_and_not_to_a_function() {
    let worst = Label { trust: Trust::Untrusted, sensitivity: Sensitivity::Confidential };
    let clean = Label { trust: Trust::Trusted, sensitivity: Sensitivity::Private };
    let function = Agent::function(move |task: Task| async move {
        if task.text() == "taint" {
            task.taint(worst);
            task.taint(Label::CLEAN);
        }
        Ok(task.label().to_string())
    });
    for (worker, after) in [(function, clean), (counter(None), worst)] {
        let rig =
            scripted("edges: [{from: lead, to: worker}]", relay).agent("worker", worker).build();
        assert_eq!(rig.run(Input::typed("go")).await.label(), clean);
        let input = match after == worst {
            true => Input::new("go").sensitivity(worst.sensitivity),
            false => Input::typed("taint"),
        };
        assert_eq!(rig.run(input).await.label(), worst);
        assert_eq!(rig.run(Input::typed("go")).await.label(), after);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_would_close_a_cycle_is_refused_and_named() {
    let cases = [
        ("{from: lead, to: a}, {from: a, to: a}", "a", "a -> a"),
        ("{from: lead, to: a}, {from: a, to: model}, {from: model, to: a}", "model", "a -> a"),
        (
            "{from: lead, to: a}, {from: a, to: model}, {from: model, to: a, kind: handoff}",
            "model",
            "a -> a",
        ),
        (
            "{from: lead, to: a}, {from: a, to: model}, {from: model, to: a, kind: next}",
            "model",
            "a -> a",
        ),
        (
            "{from: lead, to: a}, {from: lead, to: b}, {from: a, to: b}, {from: b, to: a}",
            "b",
            "b -> a -> b",
        ),
    ];
    for (edges, peer, cycle) in cases {
        let plan = scripted(&format!("edges: [{edges}]"), relay);
        let ran =
            plan.agent("a", counter(Some(peer))).agent("b", counter(Some("a"))).run("go").await;
        has(ran.answer(), &[cycle]);
        assert!(ran.elapsed < MINUTE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_mailbox_room_that_would_close_a_cycle_is_refused() {
    let yaml =
        "edges: [{from: lead, to: model}, {from: model, to: lead, kind: notify, dedupe: 0s}]";
    let script = |turn: &remuda::Turn| match turn.number() {
        0 => (0..2)
            .fold(remuda::Step::default(), |step, _| step.and_call("notify_lead", task("back"))),
        _ => relay(turn),
    };
    let lead = counter(Some("model")).edit(|spec| spec.mailbox = 1);
    let ran = scripted(yaml, script).agent("lead", lead).run("go").await;
    has(ran.answer(), &["|Refused", "lead -> lead"]);
    assert_eq!(ran.agents["lead"].completed, 2);
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_one_task_and_the_agent_goes_on() {
    let function = Agent::function(async |task: Task| match task.text() {
        "panic" => panic!("out of fingers"),
        _ => Ok("2".into()),
    });
    for worker in [function.replicas(1), counter(None)] {
        let rig =
            scripted("edges: [{from: lead, to: worker}]", relay).agent("worker", worker).build();
        has(rig.run("panic").await.answer(), &["Error", "worker", "out of fingers"]);
        assert_eq!(rig.run("go").await.answer(), "lead[2]");
    }
}

#[tokio::test(start_paused = true)]
async fn a_handle_that_outlives_its_task_can_do_nothing() {
    let kept = Arc::new(Mutex::new(None));
    let keeper = kept.clone();
    let lead = Agent::function(move |task: Task| {
        *keeper.lock().unwrap() = Some(task);
        async { Ok("done".into()) }
    });
    let rig = scripted("edges: [{from: lead, to: worker}]", relay)
        .agent("lead", lead.tools(["mail"]))
        .build();
    rig.run("go").await.answer();
    let task: Task = kept.lock().unwrap().take().unwrap();
    assert!(
        task.call("mail", letter("late")).await.is_err()
            && task.delegate("worker", "late").await.is_err()
    );
    assert!(rig.run("go").await.effects.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_side_effect_that_is_abandoned_is_not_repeated_unasked() {
    // The tool's own timeout is a minute, so it is the first to give up in the second case alone.
    for patience in [SECOND, 2 * MINUTE] {
        let lead = Agent::function(move |task: Task| async move {
            let slow = json!({"to": "ann@example.com", "task": "pay", "ms": 90_000});
            _ = timeout(patience, task.call("mail", slow)).await;
            Ok(task.call("mail", letter("pay")).await?.to_string())
        });
        let ran = scripted("", relay).agent("lead", lead.tools(["mail"])).run("go").await;
        assert_eq!(
            picked!(ran, "lead", CallDecided { verdict } => *verdict),
            [Verdict::Allow, Verdict::Ask]
        );
        assert_eq!((ran.status, ran.effects.len()), (Status::Waiting, 1));
    }
}
