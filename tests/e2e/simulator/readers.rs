//! What is read from a stored run, whatever happened in it.

use remuda::{
    EventKind, History, Journal, Masker, RunId, Verdict,
    history::Calls,
    spec::{Draft, TeamSpec},
};

use super::{
    DEFAULT_SEEDS,
    crashes::{SESSIONS, session},
    dice::Dice,
    number, on_all_cores,
    play::{in_virtual_time, play},
    story::{Fact, Story},
};

/// What is wrong with the readings of a story's runs, and how many decisions were replayed.
fn read(story: &Story) -> (Vec<String>, u64) {
    let journal = remuda::MemoryJournal::default();
    for entry in &story.entries {
        if let Fact::Event(run, event) = &entry.fact {
            journal.append(&story.runs[*run], &event.clone().into());
        }
    }
    let (mut faults, mut replayed) = (Vec::new(), 0);
    for run in &story.runs {
        replayed += read_run(&journal, run, &story.team, &mut faults);
    }
    (faults, replayed)
}

fn read_run(journal: &dyn Journal, run: &RunId, team: &TeamSpec, faults: &mut Vec<String>) -> u64 {
    let (history, masker) = (History::read(journal, run).unwrap(), Masker::none());
    let team = Draft::new(team.clone()).check().unwrap();
    let replay = remuda::replay(&history, &team, 1, &masker);
    faults.extend(replay.differences.iter().map(|difference| format!("{difference:?}")));

    let is_decision = |kind: &EventKind| {
        matches!(kind, EventKind::CallDecided { .. } | EventKind::Undelivered { .. })
    };
    let decisions = history.events().iter().filter(|event| is_decision(&event.kind));
    let records: Vec<_> = history.audit(&masker).collect();
    assert!(records.iter().map(|record| record.seq).eq(decisions.map(|event| event.seq)));
    assert!(records.iter().all(|record| record.verdict == Verdict::Allow || record.why.is_some()));

    for call in history.explain(journal, Calls::Notable, 100, &masker).unwrap().calls {
        for chain in &call.chains {
            let ends = chain.causes.first().zip(chain.causes.last());
            let is_whole = ends.is_some_and(|(first, last)| {
                ["input", "data", "result", "ceiling", "code"].contains(&first.kind)
                    && last.task == call.call.task
            });
            faults.extend((!is_whole).then(|| format!("{} has the chain {chain:?}", call.call)));
        }
    }
    replay.replayed
}

#[test]
fn the_same_team_decides_the_same_and_every_label_has_a_first_cause() {
    let all = 0..number("REMUDA_SEEDS").unwrap_or(DEFAULT_SEEDS) / 4;
    let judge = |seed: u64| {
        let dice = Dice::new(!seed);
        let resumed =
            (0..SESSIONS).fold(None, |story, _| Some(in_virtual_time(session(seed, &dice, story))));
        [read(&play(seed)), read(&resumed.unwrap())]
    };
    let (mut failed, mut total) = (Vec::new(), 0);
    on_all_cores(
        number("REMUDA_SEED").map_or(all, |seed| seed..seed + 1),
        judge,
        |seed, readings| {
            for ((faults, replayed), how) in readings.into_iter().zip(["whole", "resumed"]) {
                failed.extend(
                    faults.first().map(|fault| format!("REMUDA_SEED={seed}, {how}: {fault}")),
                );
                total += replayed;
            }
        },
    );
    assert!(failed.is_empty() && total > 0, "{}", failed.join("\n"));
}
