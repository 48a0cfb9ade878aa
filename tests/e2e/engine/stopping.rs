//! Stopping with grace: notes that a limit is near, the write-up, and giving up.

use remuda::{Report, Status, Step, Task, Turn};

use super::support::*;

/// Looks on until it is told anything, and then answers with that.
fn heeding(turn: &Turn) -> Step {
    note(turn).map_or_else(|| onward("look", turn), Step::say).after(SECOND)
}

#[tokio::test(start_paused = true)]
async fn a_model_is_told_once_late_in_any_limit_and_in_time_to_answer() {
    let cases = [
        ("budget: {tokens: 30k}", "", "budget.tokens"),
        ("budget: {usd: 0.03}", "", "budget.usd"),
        ("budget: {model_calls: 20}", "", "budget.model_calls"),
        ("budget: {tool_calls: 20}", "", "budget.tool_calls"),
        ("budget: {time: 30s}", "", "budget.time"),
        ("limits: {turns: 20}", "", "limits.turns"),
        ("", "quota: {model_calls: 20}", "agents.lead.quota.model_calls"),
        ("", "quota: {time: 30s}", "agents.lead.quota.time"),
        ("", "task_quota: {tokens: 30k}", "agents.lead.task_quota.tokens"),
        ("", "task_quota: {time: 30s}", "agents.lead.task_quota.time"),
    ];
    let mut wrong = Vec::new();
    for (top, keys, key) in cases {
        let yaml = format!(
            "{top}; agents: {{lead: {{prompt: p, tools: [look], {keys}}}}}
            models: {{default: {{max_output_tokens: 200, price: {{input: 1, output: 1}}}}}}"
        );
        let heeds = scripted(&yaml, heeding).run("go").await;
        let deaf = scripted(&yaml, |turn| onward("look", turn).after(SECOND)).run("go").await;
        deaf.stopped_by(key);
        let late = heeds.usage.model_calls * 10 >= deaf.usage.model_calls * 7;
        if !(heeds.status == Status::Completed && late && deaf.told("lead") == [key]) {
            wrong.push((key, heeds.status, heeds.usage.model_calls, deaf.usage.model_calls));
        }
    }
    assert_eq!(wrong, []);
}

#[tokio::test(start_paused = true)]
async fn the_entry_agent_writes_up_when_a_worker_has_emptied_the_pool() {
    let yaml = "budget: {model_calls: 40}; edges: [{from: lead, to: worker}]
        agents: {worker: {prompt: p, tools: [look]}}";
    let script = |turn: &Turn| match (turn.agent(), turn.task()) {
        ("lead", _) if note(turn).is_some() => Step::say(format!("So far: {:?}", turn.messages())),
        ("lead", _) => onward("delegate_to_worker", turn),
        (_, "go.0") => Step::say("a first finding"),
        _ => onward("look", turn),
    };
    let ran = scripted(yaml, script).run("go").await;
    has(
        ran.stopped_by("budget.model_calls"),
        &["So far:", "a first finding", "say what is missing"],
    );
    has(&Report::answer(&ran).unwrap_err(), &["stopped", "budget.model_calls is 40"]);
    assert!(ran.usage.model_calls <= 40);
}

#[tokio::test(start_paused = true)]
async fn giving_up_fails_the_task_with_its_reason_and_is_no_fault() {
    let yaml = "breakers: {failures: 1}; edges: [{from: lead, to: worker}]
        agents: {worker: {prompt: p, on_failure: restart, returns: {type: boolean}}}";
    let team = |answer: &'static str| {
        scripted(yaml, move |turn| match turn.agent() {
            "lead" => relay(turn),
            // The note that asks it to mend its answer also names the way out.
            _ if note(turn).is_some_and(|note| note.contains("GIVE UP:")) => Step::say(answer),
            _ => Step::say("maybe"),
        })
    };
    let code = async |task: Task| Err(task.give_up("no such file").into());
    for plan in [
        team("GIVE UP: no such file"),
        team("\n**GIVE UP:** no such file"),
        team("").code("worker", code),
    ] {
        let ran = plan.run("go").await;
        has(ran.answer(), &["worker failed", "gave up: no such file"]);
        assert_eq!((ran.agents["worker"].restarts, ran.alerted().len()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn only_an_answer_that_starts_with_the_marker_gives_up() {
    let yaml = "edges: [{from: lead, to: later, kind: next}]";
    let ran = scripted(yaml, |turn| Step::say(turn.task())).run("GIVE UP: too hard").await;
    ran.ended(Status::Failed, "too hard");
    assert_eq!(ran.agents["later"].tasks, 0);
    for answer in ["Do not GIVE UP: go on.", "Give up: to stop trying.", "GIVE", "GIVE UPé"] {
        let ran = scripted(yaml, |turn| Step::say(turn.task())).run(answer).await;
        assert_eq!(Report::answer(&ran), Ok(answer));
    }
}

#[tokio::test(start_paused = true)]
async fn ordinary_work_meets_no_control() {
    let yaml = "budget: {model_calls: 10k}; agents: {worker: {prompt: p, tools: [look]}}
        edges: [{from: lead, to: worker}, {from: lead, to: editor, kind: next}]";
    let script = |turn: &Turn| {
        let step = match (turn.agent(), turn.number()) {
            ("lead", 0) => fan("delegate_to_worker", 12),
            ("worker", 0..6) => onward("look", turn),
            _ => Step::say("done"),
        };
        step.after(2 * SECOND)
    };
    let ran = scripted(yaml, script).batch(4).await;
    assert_eq!((ran.completed(), ran.agents["worker"].completed), (4, 48));
    for agent in ["lead", "worker", "editor"] {
        assert_eq!([ran.told(agent), ran.undelivered(agent), ran.alerted()].concat(), [""; 0]);
    }
}
