//! A task's replica, which it gives up while it waits for others.

use std::{future::poll_fn, pin::Pin, task::ready};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use remuda_runtime::Replica;

use crate::{Line, dispatch::Tasks, worker::Worker};

#[derive(Default)]
struct State {
    replica: Option<Replica<Tasks>>,
    /// Waits under way. The task takes a replica again when the last one ends.
    waits: u32,
    left: bool,
}

impl State {
    fn works(&self) -> bool {
        self.replica.is_some() && self.waits == 0
    }

    fn wants_replica(&self) -> bool {
        self.replica.is_none() && self.waits == 0 && !self.left
    }
}

/// The clocks of a task's input and agent run while it has a replica and waits for nobody.
#[derive(Default)]
pub(crate) struct Seat {
    state: Mutex<State>,
    /// Woken when the task comes to want a replica, or stops wanting one.
    owed: AtomicWaker,
}

/// One wait, until it is dropped.
pub(crate) struct Idle<'a>(&'a Worker);

impl Drop for Idle<'_> {
    fn drop(&mut self) {
        self.0.change_seat(|seat| seat.waits -= 1);
    }
}

impl Worker {
    pub(crate) fn sit(&self, replica: Replica<Tasks>) {
        self.change_seat(|seat| {
            if seat.replica.is_none() && !seat.left {
                seat.replica = Some(replica).filter(|_| seat.waits == 0);
            }
        });
    }

    /// Gives the replica up for good.
    pub(crate) fn leave(&self) {
        self.change_seat(|seat| (seat.replica, seat.left) = (None, true));
    }

    /// Whether the agent keeps state and this task has it, so that nobody else can be served.
    pub(crate) fn holds_state(&self) -> bool {
        self.role().memory().is_some() && self.seat.state.lock().replica.is_some()
    }

    /// Stands in line behind other inputs, keeping the replica but not running the clocks.
    pub(crate) fn idle(&self) -> Idle<'_> {
        self.change_seat(|seat| seat.waits += 1);
        Idle(self)
    }

    /// Waits for another agent or a person without holding a replica: holding one is how agents
    /// that call each other deadlock. An agent with state has to hold on.
    pub(crate) async fn away<T>(&self, wait: impl Future<Output = T>) -> T {
        let idle = self.idle();
        if self.role().memory().is_none() {
            self.change_seat(|seat| seat.replica = None);
        }
        let done = wait.await;
        drop(idle);
        if self.seat.state.lock().wants_replica() {
            // `seated` gets the replica back before this is polled again.
            tokio::task::yield_now().await;
        }
        done
    }

    /// Does the task's work, but none of it while the task is owed a replica. The replica is taken back
    /// here and not in each wait, since Rust code may have several at once, or drop one.
    pub(crate) async fn seated<T>(&self, mut work: impl Future<Output = T> + Unpin) -> T {
        let mut rejoin = None;
        poll_fn(|cx| {
            self.seat.owed.register(cx.waker());
            if self.seat.state.lock().wants_replica() {
                let stamp = self.stamp();
                let replica = rejoin.get_or_insert_with(|| {
                    self.frame.waits(Line::Replica);
                    Box::pin(async move { self.engine().router.rejoin(&stamp).await })
                });
                self.sit(ready!(replica.as_mut().poll(cx)));
            }
            rejoin = None;
            Pin::new(&mut work).poll(cx)
        })
        .await
    }

    fn change_seat(&self, change: impl FnOnce(&mut State)) {
        let mut seat = self.seat.state.lock();
        let (worked, wanted) = (seat.works(), seat.wants_replica());
        change(&mut seat);
        if seat.wants_replica() != wanted && seat.replica.is_none() {
            self.seat.owed.wake();
        }
        let working = i32::from(seat.works()) - i32::from(worked);
        if working != 0 {
            self.frame.tree.tick(working, 0);
            self.quota.iter().for_each(|quota| quota.clock.change(working, 0));
        }
    }
}
