//! A scenario that is fitted to a run predicts that run.

use std::sync::Arc;

use futures_util::StreamExt;
use remuda_engine::{Engine, Feed, Input, Line, Probe};
use remuda_journal::MemoryJournal;
use remuda_types::{Event, Origin, TaskId};

use super::*;
use crate::{Real, fit, simulation::Simulation};

struct Observing(Simulation);

impl Probe for Observing {
    fn event(&self, event: &Event) {
        self.0.observe(0, event);
    }

    fn waits(&self, _: Origin, _: Line) {}
}

#[test]
fn a_fitted_scenario_spends_and_takes_what_the_run_did() {
    let text = OFFICE
        .replace("unproven", "always")
        .replace("edges: [", "edges: [{from: worker, to: clerk, kind: handoff}, ");
    let text = text.replace("agents:", "agents:\n  clerk: {prompt: File it.}");
    let hidden = "
models: {default: {latency: 1s p95 4s, bytes_per_token: 3, cache_reads: 50%, faults: {server_error: 4%}}}
agents:
  '*': {answer_tokens: 200 p95 600, reasoning_tokens: 0..100}
  lead: {fan_out: 1..5, calls: {mail: 0.3}}
  worker: {tool_calls: 0..4, handoff: 40%}
tools: {read: {latency: 300ms..900ms, result_bytes: 2KB p95 8KB, faults: {error: 10%}}}
approver: {latency: 5s, approves: 50%}";
    let journal = Arc::new(MemoryJournal::default());
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let run = runtime.unwrap().block_on(async {
        let (team, mut setup) = (Arc::new(team(&text)), Setup::default());
        let world =
            Simulation::install(&team, &test(hidden).scenario, 5, &Real::default(), &mut setup)
                .unwrap();
        let engine = Engine::new(team, Setup { journal: Some(journal.clone()), ..setup }).unwrap();
        let inputs =
            futures_util::stream::repeat(Input::new("What is the secret plan?")).take(300).boxed();
        let feed =
            Feed { inputs, count: 300, first_task: TaskId(0), probe: Arc::new(Observing(world)) };
        engine.feed(feed).unwrap().await
    });
    assert_eq!(run.results.len(), 1);

    let fitted = fit(&team(&text), &*journal, &run.run).unwrap();
    assert!(fitted.contains("itself simulated") && !fitted.contains("secret"), "{fitted}");
    // One test of 300 tasks is itself some 7% from the next.
    let predicted = [1, 2, 3, 4].map(|seed| {
        load(&text, &fitted.replace("load:", &format!("seed: {seed}\nload:\n  tasks: 300")))
    });
    let mean = |of: &dyn Fn(&Report) -> f64| predicted.iter().map(of).sum::<f64>() / 4.0;
    let figures = |usage: remuda_types::Usage| {
        [
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.model_calls,
            usage.tool_calls,
            usage.usd.nanos,
        ]
    };
    for (at, real) in figures(run.usage).into_iter().enumerate() {
        assert_near(mean(&|report| figures(report.usage)[at] as f64), real as f64, 0.1);
    }
    assert_near(mean(&|report| report.seconds), run.elapsed.as_secs_f64(), 0.1);
    let handed_off = mean(&|report| report.agents["clerk"].tasks as f64);
    assert_near(handed_off, run.agents["clerk"].tasks as f64, 0.1);

    let other = team("entry: z\nmodels: {default: {model: m}}\nagents: {z: {prompt: p}}");
    assert!(
        fit(&other, &*journal, &run.run).unwrap_err().to_string().contains("no agent of this team")
    );
}
