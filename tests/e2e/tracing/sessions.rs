//! A run that goes on in another session stays one tree.

use remuda::{Journal, Resume, Status, Step, Turn};
use serde_json::json;

use super::Backend;
use crate::engine::support::*;

const YAML: &str = "name: desk; agents: {clerk: {prompt: p, tools: [note]}}
    edges: [{from: lead, to: front}, {from: front, to: clerk, kind: handoff}]";

fn desk() -> Plan {
    scripted(YAML, |turn| relay(turn).after(SECOND))
}

#[tokio::test(start_paused = true)]
async fn a_held_call_goes_on_beneath_the_first_sessions_root() {
    // The second session begins while the first one's spans are still queued.
    let backend = Backend::new(&[("OTEL_BSP_SCHEDULE_DELAY", "600000")]);
    let rig = backend.trace(desk()).build();
    let waiting = rig.run("go").await;
    rig.decide(&waiting.run, &waiting.approvals[0].id, true);
    let ran = rig.resume(&waiting.run, Resume::default()).await;
    let spans = backend.spans();
    spans.check(&ran.events);
    assert_eq!(spans.roots().len(), 1);
    let [first, second] = spans.all("invoke_workflow")[..] else { panic!("{}", spans.tree()) };
    first.has(json!({"remuda.status": "waiting", "error.type": null}));
    assert_eq!(
        (&second.parent, &second.attributes["remuda.status"]),
        (&first.id, &json!("completed"))
    );
    let (notes, clerks) = (spans.all("execute_tool note"), spans.all("invoke_agent clerk"));
    has(&notes[0].happened().concat(), &["remuda.approval.requested"]);
    notes[0].has(json!({"remuda.policy.verdict": "ask", "remuda.status": "waiting"}));
    assert_eq!(notes[1].happened(), ["remuda.approval.decided approved"]);
    notes[1].has(json!({"remuda.policy.verdict": "allow", "gen_ai.tool.call.id": notes[0].attributes["gen_ai.tool.call.id"]}));
    assert_eq!(
        (&clerks[1].links[0], &clerks[1].parent),
        (&clerks[0].id, &spans.all("execute_tool handoff")[1].id)
    );
    clerks[1].has(json!({"remuda.hop": 2, "remuda.edge": "front -> clerk"}));
    assert_eq!(rig.journal.exported(&ran.run), ran.events.len() as u64);
}

#[tokio::test(start_paused = true)]
async fn a_resume_sends_what_no_receiver_has_had_wherever_the_run_broke_off() {
    let plan = || desk().tool("note", |note| note.effect = Some(remuda::Effect::Read));
    let whole = plan().run("go").await;
    for cut in 2..whole.events.len() - 1 {
        let backend = Backend::new(&[]);
        let rig = backend.trace(plan()).after(&whole.run, &whole.events[..cut]);
        let ran = rig.resume(&whole.run, Resume::default()).await;
        let spans = backend.spans();
        spans.check(&ran.events);
        let [root] = spans.roots()[..] else { panic!("{cut}: {}", spans.tree()) };
        root.has(json!({"error.type": "interrupted"}));
    }
}

#[test]
fn a_runtime_that_is_dropped_leaves_no_orphan_and_its_resume_repeats_no_span() {
    let backend = Backend::new(&[]);
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build()
            .unwrap()
    };
    let script = |turn: &Turn| {
        if turn.agent() == "clerk" { Step::say("done").after(30 * SECOND) } else { relay(turn) }
    };
    let rig = backend.trace(scripted(YAML, script)).build();
    let begin = || {
        runtime().block_on(async {
            let run = rig.engine.run("go").start();
            tokio::time::sleep(SECOND).await;
            run
        })
    };
    let id = begin().id().clone();
    backend.spans().check(&rig.journal.events(&id));
    let ran = runtime().block_on(rig.resume(&id, Resume::default()));
    assert_eq!(ran.status, Status::Completed);
    backend.spans().check(&ran.events);

    // This time the first session is let go only after the second.
    let kept = begin();
    let again = runtime().block_on(rig.resume(kept.id(), Resume::default()));
    drop(kept);
    backend.spans().check(&[ran.events, again.events].concat());
}
