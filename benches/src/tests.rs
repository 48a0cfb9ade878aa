use clap::ValueEnum;
use remuda_workloads::{
    Figure, Job, Sample, Workload,
    actors::Tally,
    policy,
    swarm::{PROMPT, Swarm},
};
use serde_json::json;

use crate::{
    mock::Mock,
    replies::{Replies, Reply},
    side,
    table::{self, Series},
};

fn tiny(workload: Workload) -> Job {
    Job { workload, agents: Some(3), repeats: Some(2) }
}

fn swarm(workload: Workload) -> Swarm {
    Swarm::of(tiny(workload)).unwrap()
}

/// `cargo test` does not build the binary, so `compare` alone runs the workloads that need it.
#[test]
fn remuda_does_the_work_of_every_workload_of_the_library() {
    for &workload in Workload::value_variants().iter().filter(|&&one| !side::needs_binary(one)) {
        remuda_workloads::meter::one_thread().unwrap().block_on(async {
            let mock = Swarm::of(tiny(workload)).map(|swarm| Mock::start(swarm).unwrap());
            let sample = side::measure(tiny(workload), mock.as_ref().map(|(_, port)| *port)).await;
            assert!(sample.as_ref().is_ok_and(|all| !all.is_empty()), "{workload}: {sample:?}");
            if let Some((mock, _)) = mock {
                mock.counts().verify(&swarm(workload)).unwrap();
            }
        });
    }
}

#[tokio::test]
async fn a_side_that_skips_work_gets_no_figure() {
    let swarm = swarm(Workload::ShortSwarm);
    for (answer, error) in [
        ("No.", "0 of 3 agents gave the right answer"),
        (&swarm.answer(), "the tool ran 0 times, not 9"),
    ] {
        let sample = swarm.measure(async |tasks| Ok(vec![answer.into(); tasks.len()])).await;
        assert_eq!(sample.unwrap_err().to_string(), error);
    }
    let error = policy::measure(tiny(Workload::SmallPolicy), |_| Ok(true)).unwrap_err();
    assert!(error.to_string().contains("elsewhere/"), "{error}");
    let tally = Tally::new(1);
    let sample = tally.rate(4, || tally.report(3)).await;
    assert_eq!(sample.unwrap_err().to_string(), "3 messages were delivered, not 4");
}

#[test]
fn the_mock_gives_no_answer_to_a_history_that_was_cut() {
    let replies = Replies::new(swarm(Workload::LongSwarm));
    let reply = |kept_bytes: usize| {
        let mut messages = vec![json!({"role": "system", "content": PROMPT})];
        for turn in 0..20 {
            let mut fact = swarm(Workload::LongSwarm).fact(&format!("item-{turn}"));
            fact.truncate(kept_bytes);
            messages.push(json!({"role": "assistant"}));
            messages.push(json!({"role": "tool", "tool_call_id": "call_", "content": fact}));
        }
        replies.to(json!({"messages": messages, "tools": [{}]}).to_string().as_bytes())
    };
    let answer = swarm(Workload::LongSwarm).answer();
    assert!(matches!(reply(usize::MAX), Ok(Reply::Whole(json)) if json.contains(&answer)));
    assert_eq!(reply(4000).err().unwrap().to_string(), "a result is not whole");
}

#[test]
fn a_row_has_the_median_of_pairwise_ratios_to_the_best_rival() {
    let row = |workload, figure, ours: &[f64], theirs: [&[f64]; 2]| {
        let series = |name, values: &[f64]| Series {
            name,
            samples: values.iter().map(|&value| Sample::from([(figure, value)])).collect(),
        };
        table::rows(
            workload,
            &series("", ours),
            &[series("one", theirs[0]), series("two", theirs[1])],
        )
    };
    let rate = Figure::MillionMessagesPerSecond;
    assert_eq!(
        row(Workload::Star, rate, &[9.0, 6.0, 8.0], [&[1.0; 3], &[3.0, 4.0, 5.0]]).unwrap(),
        "| star | million messages a second | 8.00 | 4.00 (two) \
         | **1.60** (1.50 to 3.00) | 2: missed |\n"
    );
    assert_eq!(
        row(Workload::Idle, Figure::BytesPerAgent, &[10.0, 20.0], [&[40.0; 2], &[50.0; 2]])
            .unwrap(),
        "| idle | bytes per agent | 15 | 40 (one) | **3.00** (2.00 to 4.00) | 2: met |\n"
    );
}
