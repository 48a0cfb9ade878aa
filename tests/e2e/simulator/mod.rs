//! Random teams with random faults, under virtual time. See `docs/guarantees.md`.
//!
//! A seed makes a team (`team`) and the code that it calls (`world`, `cast`). Playing it (`play`) gives
//! a `story`, which the `rules` judge.
//!
//! `REMUDA_SEEDS=n` plays so many seeds, and `REMUDA_SEED=n` plays that one and prints its story.

mod cast;
mod crashes;
mod dice;
mod doctored;
mod play;
mod reach;
mod readers;
mod rules;
mod spans;
mod story;
mod team;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    panic::catch_unwind,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use self::play::play;

const DEFAULT_SEEDS: u64 = 500;
/// A seed that spins without letting virtual time pass can only be caught on the real clock.
const LONGEST_SEED: Duration = Duration::from_secs(120);

#[test]
fn every_rule_holds_for_every_seed() {
    let seeds = match number("REMUDA_SEED") {
        Some(seed) => {
            let story = play(seed);
            story.lines().for_each(|line| println!("{line}"));
            seed..seed + 1
        }
        None => 0..number("REMUDA_SEEDS").unwrap_or(DEFAULT_SEEDS),
    };
    let (mut reached, mut entries, mut failed) = (BTreeSet::new(), 0, BTreeMap::new());
    let judge = |seed| {
        let story = play(seed);
        (rules::broken(&story), reach::reached(&story), story.entries.len(), story.setting)
    };
    on_all_cores(seeds.clone(), judge, |seed, (broken, marks, length, setting)| {
        reached.extend(marks);
        entries += length;
        for (rule, fault) in broken {
            let (seeds, shortest) =
                failed.entry(rule).or_insert((BTreeSet::new(), (usize::MAX, String::new())));
            seeds.insert(seed);
            let told = format!("REMUDA_SEED={seed}: {fault}\n{setting}");
            *shortest = (length, told).min(std::mem::take(shortest));
        }
    });
    println!("simulated seeds {seeds:?}: {entries} events and observations");
    let failures = failed.iter().map(|(rule, (seeds, (_, shortest)))| {
        let first: Vec<_> = seeds.iter().take(20).collect();
        format!("\n{} seeds break the rule `{rule}`: {first:?}\n{shortest}\n", seeds.len())
    });
    assert!(failed.is_empty(), "{}", failures.collect::<String>());
    if seeds.start == 0 && seeds.end >= DEFAULT_SEEDS {
        assert_eq!(reach::missing(&reached), [""; 0], "no seed reaches these");
    }
}

#[test]
fn a_seed_tells_the_same_story_every_time() {
    let told = |seed| play(seed).lines().collect::<Vec<_>>();
    let mut stories = BTreeSet::new();
    let seeds = number("REMUDA_SEEDS").unwrap_or(DEFAULT_SEEDS) / 10;
    on_all_cores(
        0..seeds,
        move |seed| (told(seed), told(seed)),
        |seed, (first, second)| {
            let parting = first.iter().zip(&second).find(|(first, second)| first != second);
            assert!(first == second, "REMUDA_SEED={seed} parts at {parting:#?}");
            stories.insert(first.len());
        },
    );
    assert!(seeds < 2 || stories.len() > 1, "the seed makes no difference");
}

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} is {text:?}, which is no number")))
}

/// Does `work` for each seed, and hands the results to `take` in no set order.
fn on_all_cores<T: Send + 'static>(
    seeds: Range<u64>,
    work: impl Fn(u64) -> T + Copy + Send + std::panic::UnwindSafe + 'static,
    mut take: impl FnMut(u64, T),
) {
    let mut left: BTreeSet<_> = seeds.clone().collect();
    let (seeds, (done, results)) = (Arc::new(Mutex::new(seeds)), mpsc::sync_channel(64));
    for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
        let (seeds, done) = (seeds.clone(), done.clone());
        thread::spawn(move || {
            std::iter::from_fn(|| seeds.lock().unwrap().next())
                .try_for_each(|seed| done.send((seed, catch_unwind(move || work(seed)))).ok())
        });
    }
    while let Some(&oldest) = left.first() {
        let (seed, result) = results
            .recv_timeout(LONGEST_SEED)
            .unwrap_or_else(|_| panic!("REMUDA_SEED={oldest} spins"));
        left.remove(&seed);
        take(seed, result.unwrap_or_else(|_| panic!("REMUDA_SEED={seed} panicked")));
    }
}
