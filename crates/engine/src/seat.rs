//! A task's replica, which it gives up while it waits for others.

use parking_lot::Mutex;
use remuda_runtime::Replica;

use crate::{dispatch::Tasks, worker::Worker};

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
pub(crate) struct Seat(Mutex<State>);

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
        self.role().memory().is_some() && self.seat.0.lock().replica.is_some()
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
        if self.seat.0.lock().wants_replica() {
            self.sit(self.engine().router.rejoin(&self.stamp()).await);
        }
        done
    }

    fn change_seat(&self, change: impl FnOnce(&mut State)) {
        let mut seat = self.seat.0.lock();
        let worked = seat.works();
        change(&mut seat);
        let working = i32::from(seat.works()) - i32::from(worked);
        if working != 0 {
            self.frame.tree.tick(working, 0);
            self.quota.iter().for_each(|quota| quota.clock.change(working, 0));
        }
    }
}
