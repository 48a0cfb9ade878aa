//! Checked completion: with `until`, an agent is done only when a tool says so.

use remuda::{Decision, Status, Step, Task, Turn};

use super::support::*;

const OUT_OF_ROUNDS: &str = "agents.lead.until.max_rounds";

/// `lead` has a check `t`, which passes from this round on.
fn team(more: &str, passes: usize, script: fn(&Turn) -> Step) -> Plan {
    let yaml = format!(
        "tools: {{t: {{effect: read}}}}; {more}
        agents: {{lead: {{prompt: p, until: {{tool: t, arguments: {{task: suite}}, max_rounds: 15}}}}}}"
    );
    scripted(&yaml, script).t(move |call, text| match call + 1 {
        round if round >= passes => Ok("green".into()),
        _ => Err(format!("{text} is red").into()),
    })
}

/// Claims to be done, with what it was last told.
fn claiming(turn: &Turn) -> Step {
    Step::say(format!("done {} {}", turn.number(), note(turn).unwrap_or_default()))
}

#[tokio::test(start_paused = true)]
async fn a_failure_goes_back_to_the_agent_and_rounds_are_neither_hops_nor_loops_nor_faults() {
    let ran = team("limits: {max_hops: 0}", 15, claiming).run(remuda::Input::typed("go")).await;
    has(ran.answer(), &["done 14", "suite is red"]);
    assert_eq!((ran.told("lead"), ran.alerted()), (vec!["agents.lead.until"; 14], vec![]));
    assert_eq!(ran.label().trust, remuda::Trust::Untrusted, "it has read the check's result");
}

#[tokio::test(start_paused = true)]
async fn running_out_of_rounds_is_a_stop_and_no_later_stage_runs() {
    let ran = team("edges: [{from: lead, to: ship, kind: next}]", 16, claiming).run("go").await;
    has(ran.stopped_by(OUT_OF_ROUNDS), &["done 14"]);
    has(ran.detail.as_deref().unwrap(), &["suite is red"]);
    assert_eq!((ran.usage.tool_calls, ran.agents["ship"].tasks), (15, 0));
}

#[tokio::test(start_paused = true)]
async fn a_worker_has_five_rounds_which_no_restart_renews_and_its_caller_hears_of_the_stop() {
    let yaml = "tools: {t: {effect: read}}; edges: [{from: lead, to: worker}]
        agents: {worker: {prompt: p, until: {tool: t}, on_failure: restart}}";
    let ran = scripted(yaml, relay).t(|_, _| Err("red".into())).run("go").await;
    has(ran.answer(), &["Error: worker was stopped", "red"]);
    assert_eq!(
        (ran.endings("worker"), ran.usage.tool_calls),
        (vec!["agents.worker.until.max_rounds"], 5)
    );
}

#[tokio::test(start_paused = true)]
async fn no_way_of_ending_dodges_the_check() {
    let hands_off = |turn: &Turn| match turn.agent() {
        "lead" => onward("handoff_to_other", turn),
        _ => Step::say("trust me"),
    };
    let handoff = "edges: [{from: lead, to: other, kind: handoff}]";
    team(handoff, 99, hands_off).run("go").await.stopped_by(OUT_OF_ROUNDS);
    assert_eq!(team(handoff, 3, hands_off).run("go").await.answer(), "trust me");

    team("", 1, |_| Step::say("GIVE UP: hard")).run("go").await.ended(Status::Failed, "gave up");
    team("limits: {turns: 3}", 99, claiming).run("go").await.stopped_by("limits.turns");
    team("budget: {tool_calls: 0}", 1, claiming).run("go").await.stopped_by("budget.tool_calls");
    let ran = team("budget: {model_calls: 4}; edges: [{from: lead, to: w}]", 99, claiming);
    ran.run("go").await.stopped_by("budget.model_calls");
}

#[tokio::test(start_paused = true)]
async fn the_check_passes_the_gate_and_grants_the_model_nothing() {
    let ran = team("deny_tools: [t]", 1, claiming).run("go").await;
    ran.stopped_by("agents.lead.until");
    assert_eq!(ran.usage.tool_calls, 0);

    let calls_it =
        |turn: &Turn| if turn.number() == 0 { onward("t", turn) } else { claiming(turn) };
    let ran = team("", 1, calls_it).run("go").await;
    has(&ran.calls("lead")[0].content, &["Refused"]);
    assert_eq!((ran.status, ran.usage.tool_calls), (Status::Completed, 1));

    for (decision, status, runs) in [
        (Decision::Approve, Status::Completed, 1),
        (Decision::Deny("no".into()), Status::Stopped, 0),
        (Decision::Later, Status::Waiting, 0),
    ] {
        let plan = scripted("agents: {lead: {prompt: p, until: {tool: note}}}", claiming);
        let approver = move |_| std::future::ready(decision.clone());
        let ran = plan.with(|team| team.approver(approver)).run("go").await;
        assert_eq!((ran.status, ran.effects.len()), (status, runs));
    }
}

#[tokio::test(start_paused = true)]
async fn code_is_run_again_with_the_failure_as_its_note() {
    let code = async |task: Task| Ok(task.note().unwrap_or("first").to_owned());
    assert_eq!(team("", 1, relay).code("lead", code).run("go").await.answer(), "first");
    has(team("", 2, relay).code("lead", code).run("go").await.answer(), &["suite is red"]);
    team("", 99, relay).code("lead", code).run("go").await.stopped_by(OUT_OF_ROUNDS);
}
