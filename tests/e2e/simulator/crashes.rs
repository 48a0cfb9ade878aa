//! One run over several sessions, each on a new engine and most of them cut off at a random event.

use remuda::{EventKind, Journal, Limits, Resume};
use tokio::time::timeout;

use super::{
    DEFAULT_SEEDS,
    dice::Dice,
    number, on_all_cores,
    play::{PATIENCE, attend, in_virtual_time, input, stage},
    rules,
    story::{Entry, Fact, Story},
};
use crate::engine::invariants;

pub(super) const SESSIONS: usize = 4;
/// The other rules are about one engine, or about a task that is never taken up again.
const ACROSS_SESSIONS: [&str; 5] = ["reservations", "scopes", "edges", "dyes", "gate"];

/// Plays the next session of a story, or its first.
pub(super) async fn session(seed: u64, dice: &Dice, before: Option<Story>) -> Story {
    let (engine, world, story) = stage(seed);
    let run = match before {
        None => engine.batch((0..dice.pick(&[1, 1, 3])).map(|_| input(dice))),
        Some(Story { runs, mut entries, .. }) => {
            let is_queued = |entry: &Entry| matches!(&entry.fact, Fact::Event(_, event) if matches!(event.kind, EventKind::InputQueued { .. }));
            let stored = entries.iter().rposition(is_queued).unwrap() + 1;
            if dice.chance(75) {
                let least = stored.max(entries.len() / 3);
                entries.truncate(least + dice.below(entries.len() - least));
            }
            world.scribe.restore(&runs[0], entries);
            engine.resume(&runs[0], Resume { failed: dice.chance(50), accept_team: false })
        }
    };
    timeout(PATIENCE, attend(world.clone(), run.unwrap())).await.expect("the run hangs");
    let (runs, entries) = world.scribe.take();
    // A pool lasts only as long as its engine.
    let story = Story { runs, entries, pool: Limits::default(), ..story };
    if let Some(Fact::Reported(_, report)) = story.entries.last().map(|entry| &entry.fact) {
        invariants::check(report, &world.scribe.read(&report.run, 0, usize::MAX).unwrap());
    }
    story
}

#[test]
fn limits_hold_over_all_sessions_of_a_run() {
    let only = number("REMUDA_SEED");
    let all = 0..number("REMUDA_SEEDS").unwrap_or(DEFAULT_SEEDS) / 4;
    let judge = move |seed: u64| {
        let (dice, mut story) = (Dice::new(!seed), None);
        for _ in 0..SESSIONS {
            story = Some(in_virtual_time(session(seed, &dice, story)));
        }
        let story = story.unwrap();
        story.lines().filter(|_| only.is_some()).for_each(|line| println!("{line}"));
        (rules::broken_among(&story, |rule| ACROSS_SESSIONS.contains(&rule)), story.setting)
    };
    let mut failed = Vec::new();
    on_all_cores(only.map_or(all, |seed| seed..seed + 1), judge, |seed, (broken, setting)| {
        let told =
            |(rule, fault)| format!("REMUDA_SEED={seed} breaks `{rule}`: {fault}\n{setting}");
        failed.extend(broken.into_iter().map(told));
    });
    assert!(failed.is_empty(), "{}", failed.join("\n"));
}
