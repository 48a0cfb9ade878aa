//! Mailboxes and slots on many threads, under shuttle. A lost wake-up shows as a deadlock.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use futures_util::FutureExt;
use remuda_topology::{Graph, Node};
use remuda_types::{Label, Rank};
use shuttle::{
    Config, FailurePersistence, Runner,
    future::block_on,
    scheduler::{DfsScheduler, PctScheduler, RandomScheduler, Scheduler},
    thread,
};

use super::A;
use crate::{
    sync::{IN_SHUTTLE, switch},
    *,
};

const SCHEDULES: usize = 1_000;

fn explore(scheduler: impl Scheduler + 'static, test: impl Fn() + Send + Sync + 'static) {
    let mut config = Config::new();
    config.failure_persistence = FailurePersistence::Print;
    IN_SHUTTLE.set(true);
    let schedules = Runner::new(scheduler, config).run(test);
    IN_SHUTTLE.set(false);
    println!("{schedules} schedules");
}

/// Random schedules switch often. PCT's switch seldom, which lets one thread get far ahead.
fn sample(test: impl Fn() + Copy + Send + Sync + 'static) {
    explore(RandomScheduler::new_from_seed(1, SCHEDULES), test);
    explore(PctScheduler::new_from_seed(1, 4, SCHEDULES), test);
}

/// Waits for something, or else asks once and drops the wait, perhaps just as it is granted.
fn wait<T>(patient: bool, future: impl Future<Output = T>) -> Option<T> {
    if patient { Some(block_on(future)) } else { future.now_or_never() }
}

/// Counts the holders of something that only so many may hold.
struct Gauge(AtomicU32, u32);

impl Gauge {
    fn hold<T>(&self, held: T) {
        assert!(self.0.fetch_add(1, Relaxed) < self.1, "more than {} at once", self.1);
        switch();
        self.0.fetch_sub(1, Relaxed);
        drop(held);
    }
}

/// All places start out taken, and are freed while one thread for each of `takers` asks for one.
fn share_slots(places: u32, takers: &[bool]) {
    let shared = Arc::new((Slots::new(places), Gauge(0.into(), places)));
    let take_all = || std::iter::from_fn(|| shared.0.try_take()).collect::<Vec<_>>();
    let taken = take_all();
    let taker = |(nth, &patient)| {
        let shared = shared.clone();
        thread::spawn(move || {
            let slot = wait(patient, shared.0.take(Rank::of_input(nth)));
            slot.into_iter().for_each(|slot| shared.1.hold(slot));
        })
    };
    let takers: Vec<_> = (0..).zip(takers).map(taker).collect();
    taken.into_iter().for_each(|slot| shared.1.hold(slot));
    takers.into_iter().for_each(|taker| taker.join().unwrap());
    assert_eq!(take_all().len() as u32, places);
}

#[test]
fn a_slot_that_is_freed_as_its_waiter_comes_or_goes_is_kept_in_every_schedule() {
    for patient in [true, false] {
        explore(DfsScheduler::new(None, false), move || share_slots(1, &[patient]));
    }
}

#[test]
fn contended_slots_are_neither_lost_nor_doubled() {
    sample(|| share_slots(1, &[false, true, false, true]));
    sample(|| share_slots(2, &[true, false, false, true]));
}

/// A letter's sender, and its number from that sender.
type Letter = (u64, u32);

struct Tally {
    working: Gauge,
    accepted: Mutex<Vec<Letter>>,
    received: Mutex<Vec<Letter>>,
}

/// Does a sender's second letter on the spot. For its first, it keeps the replica for a thread that
/// gives it up and rejoins, as a task does that delegates.
struct Clerk(Arc<Tally>);

impl Actors for Clerk {
    type Message = Letter;

    fn receive(
        &mut self,
        Envelope { stamp, message }: Envelope<Letter>,
        mut turn: Turn<'_, '_, Self>,
    ) {
        self.0.received.lock().unwrap().push(message);
        let (sender, 0) = message else { return self.0.working.hold(turn) };
        let (tally, router, replica) = (self.0.clone(), turn.router().clone(), turn.keep());
        thread::spawn(move || {
            tally.working.hold(replica);
            let rejoined = wait(sender != 0, router.rejoin(&stamp));
            rejoined.into_iter().for_each(|replica| tally.working.hold(replica));
        });
    }
}

fn deliver(replicas: u32, room: u32) {
    let (accepted, received) = Default::default();
    let tally = Arc::new(Tally { working: Gauge(0.into(), replicas), accepted, received });
    let node = Node { name: "a".into(), replicas, mailbox: room };
    let graph = Arc::new(Graph::new(vec![node], Vec::new(), 0).unwrap());
    let router = Router::new(graph, Clerk(tally.clone()));
    let pass = |router: &Router<Clerk>, nth| router.enter(A, Label::CLEAN, Rank::of_input(nth));

    let sender = |(sender, patient)| {
        let (router, tally) = (router.clone(), tally.clone());
        thread::spawn(move || {
            for letter in [(sender, 0), (sender, 1)] {
                if wait(patient, router.send(pass(&router, sender), letter)).is_some() {
                    let mut accepted = tally.accepted.lock().unwrap();
                    accepted.push(letter);
                    let unread =
                        accepted.len().saturating_sub(tally.received.lock().unwrap().len());
                    assert!(unread as u32 <= room + replicas, "{unread} letters wait");
                }
            }
        })
    };
    let senders: Vec<_> = (0..).zip([true, false, true]).map(sender).collect();
    senders.into_iter().for_each(|sender| sender.join().unwrap());
    // The drain and every thread hold the router.
    let settle = || {
        while Arc::strong_count(&router) > 1 {
            thread::yield_now();
        }
    };
    settle();

    let [accepted, received] = [&tally.accepted, &tally.received].map(|letters| {
        let mut letters = letters.lock().unwrap().clone();
        letters.sort_by_key(|(sender, _)| *sender);
        letters
    });
    assert_eq!(received, accepted, "each letter arrives once, and in its sender's order");

    let stamp = *pass(&router, 0).stamp();
    let free: Vec<_> = std::iter::from_fn(|| router.rejoin(&stamp).now_or_never()).collect();
    let queued = std::iter::from_fn(|| router.try_send(pass(&router, 0), (0, 1)).ok()).count();
    assert_eq!((free.len() as u32, queued as u32), (replicas, room), "replicas and room");
    drop(free);
    settle();
}

#[test]
fn one_replica_behind_a_full_mailbox_loses_no_letter_replica_or_room() {
    sample(|| deliver(1, 1));
}

#[test]
fn two_replicas_lose_no_letter_replica_or_room() {
    sample(|| deliver(2, 2));
}
