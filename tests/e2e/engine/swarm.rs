//! A thousand four-call tasks on a pool that covers a third of their work, by the provider's count.

use std::time::Duration;

use futures_util::future::join_all;
use remuda::{Limits, Status, Step, Turn, Usd};
use remuda_mock::{Request, Response};
use serde_json::json;

use super::support::*;

const TASKS: usize = 1_000;
/// One price for input and output, so that the provider's count of tokens is one of money too.
const NANOS_PER_TOKEN: u64 = 2_000;

#[derive(Clone, Copy)]
enum Bill {
    /// A quarter of the bytes.
    Usual,
    Few,
    WholeCap,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Batch,
    Runs,
    Supervisor,
}

#[derive(Clone, Copy)]
struct Shape {
    stream: bool,
    concurrency: u32,
    bill: Bill,
    model_ms: u64,
    tool_ms: u64,
    in_usd: bool,
    source: Source,
    /// How many tasks the unlimited run has. All cost the same, so a sample gives the whole.
    measured: usize,
}

const USUAL: Shape = Shape {
    stream: false,
    concurrency: 64,
    bill: Bill::Usual,
    model_ms: 0,
    tool_ms: 0,
    in_usd: false,
    source: Source::Batch,
    measured: 40,
};

impl Shape {
    fn reply(self, tasks: usize, request: &Request) -> Response {
        let reply = match (request.prompt(), request.turn()) {
            ("boss", 0) => wire_fan("delegate_to_lead", tasks),
            ("boss", _) => Response::say(request.results().join("\n")),
            (_, 0..3) => Response::call("look", json!({"ms": self.tool_ms})),
            _ => Response::say(format!("answer {}", request.task())),
        };
        let reply = reply.after(Duration::from_millis(self.model_ms));
        match self.bill {
            Bill::Usual => reply,
            Bill::Few => reply.usage(10, 5),
            Bill::WholeCap => reply.usage(request.bytes / 4, request.cap()),
        }
    }

    /// The tokens that the provider counted, and the tasks whose answers were returned.
    async fn run(self, tasks: usize, pool: u64) -> (u64, usize) {
        let Self { stream, concurrency, source, .. } = self;
        let yaml = format!(
            "models: {{default: {{stream: {stream}, concurrency: {concurrency}, max_output_tokens: 256, price: {{input: 2, output: 2}}}}}}
             limits: {{calls_per_turn: {TASKS}}}
             agents: {{lead: {{prompt: lead, replicas: {TASKS}, tools: [look]}}}}
             edges: [{{from: boss, to: lead}}]"
        );
        let usd = self.in_usd.then_some(Usd { nanos: pool * NANOS_PER_TOKEN });
        let tokens = (!self.in_usd).then_some(pool);
        let rig = wired(&yaml, move |request| self.reply(tasks, request))
            .with(|team| match source {
                Source::Runs => team.pool(Limits { tokens, usd, ..Limits::default() }),
                _ => team.edit(|spec| (spec.budget.tokens, spec.budget.usd) = (tokens, usd)),
            })
            .with(|team| match source {
                // One input, whose defaults would stop it before the pool does.
                Source::Supervisor => team.entry("boss").edit(|spec| {
                    (spec.budget.model_calls, spec.budget.tool_calls) =
                        (Some(10_000), Some(10_000));
                }),
                _ => team,
            })
            .build();
        let inputs = (0..tasks).map(|at| at.to_string());
        let runs = match source {
            Source::Batch => vec![rig.finish(rig.engine.batch(inputs).unwrap()).await],
            Source::Runs => join_all(inputs.map(|input| rig.run(input))).await,
            Source::Supervisor => vec![rig.run("all").await],
        };

        let counted = rig.mock().tokens();
        assert_eq!(runs.iter().map(|ran| ran.usage.tokens()).sum::<u64>(), counted);
        assert_eq!(
            runs.iter().map(|ran| ran.usage.usd.nanos).sum::<u64>(),
            counted * NANOS_PER_TOKEN
        );
        assert_eq!(
            runs.iter().map(|ran| ran.usage.model_calls).sum::<u64>(),
            rig.mock().calls() as u64
        );
        assert!(rig.mock().peak_in_flight() <= concurrency as usize);
        let scope = if source == Source::Runs { "pool" } else { "budget" };
        let key = format!("{scope}.{}", if self.in_usd { "usd" } else { "tokens" });
        let results = runs.iter().flat_map(|ran| &ran.results);
        for result in results.clone().filter(|result| result.status != Status::Completed) {
            assert_eq!((result.status, result.reason.as_deref()), (Status::Stopped, Some(&*key)));
        }
        let lines = results.flat_map(|result| result.output.as_deref().unwrap_or_default().lines());
        let returned = lines.filter(|line| line.starts_with("answer ")).count();
        assert_eq!(
            runs.iter().map(|ran| ran.agents["lead"].completed).sum::<u64>(),
            returned as u64
        );
        (counted, returned)
    }

    async fn check(self) {
        let (sample, returned) = self.run(self.measured, 1_000_000_000).await;
        assert_eq!(returned, self.measured);
        let pool = sample * (TASKS / self.measured) as u64 / 3;
        let (counted, returned) = self.run(TASKS, pool).await;
        let figures =
            format!("{counted} of {pool} tokens were spent, and {returned} tasks returned");
        println!("{figures}");
        assert!((pool * 9 / 10..=pool).contains(&counted) && returned >= 250, "{figures}");
    }
}

macro_rules! shapes {
    ($($name:ident: { $($field:ident: $value:expr),* })*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $name() {
            Shape { $($field: $value,)* ..USUAL }.check().await;
        }
    )*};
}

shapes! {
    measured_in_full: { measured: TASKS }
    streamed: { stream: true }
    all_at_once: { concurrency: 1_000, model_ms: 5 }
    billed_a_few_tokens: { bill: Bill::Few }
    billed_the_whole_cap: { bill: Bill::WholeCap, concurrency: 1_000 }
    with_a_slow_tool: { tool_ms: 20, concurrency: 1_000 }
    in_dollars: { in_usd: true }
    as_separate_runs: { source: Source::Runs, tool_ms: 5 }
    from_one_supervisor: { source: Source::Supervisor }
    from_one_supervisor_with_a_slow_tool: { source: Source::Supervisor, tool_ms: 20, concurrency: 1_000 }
}

#[tokio::test(start_paused = true)]
async fn a_supervisors_workers_finish_however_slow_their_tool() {
    let run = async |tasks: usize, pool: u64| {
        let yaml = format!(
            "budget: {{tokens: {pool}, model_calls: 10k, tool_calls: 10k}}; limits: {{calls_per_turn: {TASKS}}}
             models: {{default: {{max_output_tokens: 256}}, large: {{max_output_tokens: 20k}}}}
             agents: {{lead: {{prompt: p, model: large}}, worker: {{prompt: p, replicas: {TASKS}, tools: [look]}}}}
             edges: [{{from: lead, to: worker}}]"
        );
        let script = move |turn: &Turn| match (turn.agent(), turn.number()) {
            ("lead", 0) => fan("delegate_to_worker", tasks),
            ("worker", 0..3) => Step::call("look", json!({"ms": 1_000})).after(SECOND / 20),
            _ => relay(turn),
        };
        scripted(&yaml, script).run("all").await
    };
    let pool = run(USUAL.measured, 1_000_000_000).await.usage.tokens()
        * (TASKS / USUAL.measured) as u64
        / 3;
    let ran = run(TASKS, pool).await;
    let returned = ran.stopped_by("budget.tokens").matches("worker[seen]").count();
    assert!((pool * 9 / 10..=pool).contains(&ran.usage.tokens()), "{:?} of {pool}", ran.usage);
    assert!(returned >= 250, "{returned} tasks returned");
}

#[tokio::test]
async fn twenty_delegations_with_one_failure_give_nineteen_answers_and_one_error() {
    let script = wire_opening(wire_fan("delegate_to_worker", 20));
    let ran = wired("edges: [{from: lead, to: worker}]", move |request| match request.task() {
        "7" => Response::status(400, json!({"error": {"message": "no sevens"}})),
        _ => script(request),
    })
    .run("go")
    .await;
    ran.answer();
    let last = &ran.requests("lead")[1];
    assert_eq!(last.results().len(), 20);
    for (at, result) in last.results().into_iter().enumerate() {
        match at {
            7 => has(result, &["Error", "worker", "no sevens"]),
            _ => assert_eq!(result, format!("worker[{at}]")),
        }
    }
    assert_eq!((ran.agents["worker"].completed, ran.agents["worker"].failed), (19, 1));
}
