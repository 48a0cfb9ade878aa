mod breaker;
mod races;

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};
use proptest::{prelude::*, test_runner::RngSeed};
use remuda_topology::{Edge, Graph, Node, Refusal};
use remuda_types::*;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use crate::{queue::RankQueue, *};

const A: AgentId = AgentId(0);
const B: AgentId = AgentId(1);
const A_TO_B: EdgeId = EdgeId(0);
const B_TO_A: EdgeId = EdgeId(1);
const SECOND: Duration = Duration::from_secs(1);

type Delivery = (Envelope<u32>, Replica<Inbox>);

/// Passes every delivery, with its replica, to the test.
struct Inbox(mpsc::Sender<Delivery>);

impl Actors for Inbox {
    type Message = u32;

    fn receive(&mut self, envelope: Envelope<u32>, turn: Turn<'_, '_, Self>) {
        assert!(self.0.try_send((envelope, turn.keep())).is_ok());
    }
}

/// Two agents with one replica and room for two each, an edge each way, and two hops.
fn pair(terms: impl Fn(&mut Edge)) -> (Arc<Router<Inbox>>, mpsc::Receiver<Delivery>) {
    let nodes = ["a", "b"].map(|name| Node { name: name.into(), replicas: 1, mailbox: 2 });
    let mut edges = [(A, B), (B, A)].map(|(from, to)| Edge::new(from, to, EdgeKind::Delegate));
    terms(&mut edges[0]);
    let (inbox, deliveries) = mpsc::channel(16);
    let graph = Graph::new(nodes.into(), edges.into(), 2).unwrap();
    (Router::new(Arc::new(graph), Inbox(inbox)), deliveries)
}

fn input(router: &Router<Inbox>, nth: u32) -> Pass {
    router.enter(A, Label::CLEAN, Rank::of_input(nth.into()))
}

#[test]
fn a_pass_needs_the_senders_own_edge_a_hop_to_spare_and_clearance() {
    let (router, _) = pair(|edge| edge.trust = Trust::Internal);
    let mut at_a = *input(&router, 0).stamp();
    assert_eq!(router.check(&at_a, B_TO_A).unwrap_err(), Refusal::NoEdge);
    assert_eq!(router.check(&at_a, EdgeId(7)).unwrap_err(), Refusal::NoEdge);

    let at_b = *router.check(&at_a, A_TO_B).unwrap().stamp();
    let back = *router.check(&at_b, B_TO_A).unwrap().stamp();
    assert_eq!((back.agent(), back.hops(), back.label().trust), (A, 2, Trust::Internal));
    assert_eq!(router.check(&back, A_TO_B).unwrap_err(), Refusal::Hops);

    at_a.read(Label { trust: Trust::Trusted, sensitivity: Sensitivity::Secret });
    at_a.read(Label::CLEAN);
    assert!(matches!(router.check(&at_a, A_TO_B), Err(Refusal::Clearance { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_full_mailbox_holds_its_senders_and_serves_the_oldest_first() {
    let (router, mut deliveries) = pair(|_| {});
    for nth in [9, 8, 7] {
        assert!(router.try_send(input(&router, nth), nth).is_ok());
    }
    assert!(router.try_send(input(&router, 0), 0).is_err());
    assert!(timeout(SECOND, router.send(input(&router, 0), 0)).await.is_err());

    let late = join_all([2, 1].map(|nth| router.send(input(&router, nth), nth)));
    let served = async {
        let mut order = Vec::new();
        while let Ok(Some((envelope, _replica))) = timeout(SECOND, deliveries.recv()).await {
            order.push(envelope.message);
            sleep(SECOND).await;
        }
        order
    };
    assert_eq!(tokio::join!(late, served).1, [9, 7, 1, 2, 8]);
}

#[tokio::test(start_paused = true)]
async fn a_task_rejoins_past_a_full_mailbox_and_an_abandoned_wait_loses_no_replica() {
    let (router, mut deliveries) = pair(|_| {});
    for nth in [5, 6, 7] {
        router.send(input(&router, nth), nth).await;
    }
    let (_, working) = deliveries.recv().await.unwrap();
    let (oldest, old) = (*input(&router, 0).stamp(), *input(&router, 1).stamp());
    let (mut abandoned, mut patient) =
        (router.rejoin(&oldest).boxed(), router.rejoin(&old).boxed());
    assert!((&mut abandoned).now_or_never().is_none() && (&mut patient).now_or_never().is_none());

    drop(working);
    drop(abandoned);
    let replica = timeout(SECOND, patient).await.unwrap();
    assert!(timeout(SECOND, deliveries.recv()).await.is_err());
    drop(replica);
    assert_eq!(deliveries.recv().await.unwrap().0.message, 6);
}

#[tokio::test(start_paused = true)]
async fn a_rate_spaces_messages_after_its_burst_and_drops_none() {
    let rate = Rate { count: NonZeroU32::new(10).unwrap(), period: SECOND };
    let (router, mut deliveries) = pair(|edge| (edge.rate, edge.burst) = (Some(rate), 2));
    let (start, from) = (Instant::now(), *input(&router, 0).stamp());
    let sent = join_all((0..5).map(|nth| router.send(router.check(&from, A_TO_B).unwrap(), nth)));
    let arrivals = async {
        let mut arrivals = Vec::new();
        for _ in 0..5 {
            arrivals
                .push((deliveries.recv().await.unwrap().0.message, start.elapsed().as_millis()));
        }
        arrivals
    };
    assert_eq!(tokio::join!(sent, arrivals).1, [(0, 0), (1, 0), (2, 100), (3, 200), (4, 300)]);
}

#[test]
fn a_wait_that_would_close_a_cycle_is_refused_with_the_cycle() {
    let (waits, c) = (Waits::default(), AgentId(2));
    assert_eq!(waits.begin(A, A).err(), Some(vec![A, A]));
    let (first, _second) = (waits.begin(A, B).unwrap(), waits.begin(B, c).unwrap());
    assert_eq!(waits.begin(c, A).err(), Some(vec![c, A, B, c]));
    drop(first);
    assert!(waits.begin(c, A).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_watch_stops_for_a_person_only_while_nothing_works() {
    let (wall, work) = (Stopwatch::wall(), Stopwatch::work());
    for (working, held) in [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)] {
        wall.change(working, held);
        work.change(working, held);
        sleep(SECOND).await;
    }
    assert_eq!((wall.elapsed(), work.elapsed()), (4 * SECOND, 2 * SECOND));
    assert!(timeout(60 * SECOND, work.reaches(3 * SECOND)).await.is_err());
    assert!(timeout(SECOND, wall.reaches(65 * SECOND)).await.is_ok());
}

#[test]
fn an_idle_mailbox_is_two_counters_and_a_pointer() {
    assert_eq!(size_of::<crate::mailbox::Mailbox<[u8; 256]>>(), 8 + size_of::<usize>());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_queue_agrees_with_a_stable_sort(steps in prop::collection::vec(prop::option::weighted(0.6, 0..6_u64), 0..80)) {
        let (mut queue, mut model) = (RankQueue::default(), Vec::new());
        for (arrival, step) in steps.into_iter().chain([None; 80]).enumerate() {
            if let Some(rank) = step {
                queue.push(Rank::of_input(rank), (rank, arrival));
                model.push((rank, arrival));
                model.sort();
            } else {
                prop_assert_eq!(queue.pop(), (!model.is_empty()).then(|| model.remove(0)));
            }
        }
    }
}

/// At A, sends each number below its message to B within its turn, and reports how many went.
/// At B, reports the message.
struct Fan(mpsc::Sender<u32>);

impl Actors for Fan {
    type Message = u32;

    fn receive(
        &mut self,
        Envelope { stamp, message }: Envelope<u32>,
        mut turn: Turn<'_, '_, Self>,
    ) {
        if stamp.agent() == B {
            // This locks the mailboxes, which the sends must have let go by now.
            drop(turn.keep());
            return self.0.try_send(message).unwrap();
        }
        let sent = |&nth: &u32| turn.try_send(turn.check(&stamp, A_TO_B).unwrap(), nth).is_ok();
        self.0.try_send(100 + (0..message).take_while(sent).count() as u32).unwrap();
    }
}

#[tokio::test]
async fn sends_within_a_turn_keep_their_order_and_the_mailboxs_bound() {
    let nodes = ["a", "b"].map(|name| Node { name: name.into(), replicas: 1, mailbox: 2 });
    let graph = Graph::new(nodes.into(), vec![Edge::new(A, B, EdgeKind::Notify)], 1).unwrap();
    let (seen, mut all) = mpsc::channel(16);
    let router = Router::new(Arc::new(graph), Fan(seen));
    router.send(router.enter(A, Label::CLEAN, Rank::default()), 9).await;
    for due in [103, 0, 1, 2] {
        assert_eq!(all.recv().await, Some(due));
    }
}
