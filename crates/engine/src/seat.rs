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

/// An input's clock runs while any of its tasks is seated.
#[derive(Default)]
pub(crate) struct Seat(Mutex<State>);

impl Worker {
    pub(crate) fn sit(&self, replica: Replica<Tasks>) {
        let mut seat = self.seat.0.lock();
        if seat.replica.is_none() && seat.waits == 0 && !seat.left {
            seat.replica = Some(replica);
            self.frame.tree.tick(1, 0);
        }
    }

    /// Gives the replica up for good.
    pub(crate) fn leave(&self) {
        self.stand(|seat| seat.left = true);
    }

    /// Whether the agent keeps state and this task has it, so that nobody else can be served.
    pub(crate) fn holds_state(&self) -> bool {
        self.role().memory().is_some() && self.seat.0.lock().replica.is_some()
    }

    /// Waits for another agent or a person without holding a replica: holding one is how agents
    /// that call each other deadlock. An agent with state has to hold on.
    pub(crate) async fn away<T>(&self, wait: impl Future<Output = T>) -> T {
        struct Away<'a>(&'a Seat);

        impl Drop for Away<'_> {
            fn drop(&mut self) {
                self.0.0.lock().waits -= 1;
            }
        }

        if self.holds_state() {
            return wait.await;
        }
        self.stand(|seat| seat.waits += 1);
        let away = Away(&self.seat);
        let done = wait.await;
        drop(away);
        if self.wants_seat() {
            self.sit(self.engine().router.rejoin(&self.stamp()).await);
        }
        done
    }

    fn wants_seat(&self) -> bool {
        let seat = self.seat.0.lock();
        seat.replica.is_none() && seat.waits == 0 && !seat.left
    }

    fn stand(&self, why: impl FnOnce(&mut State)) {
        let mut seat = self.seat.0.lock();
        why(&mut seat);
        if seat.replica.take().is_some() {
            self.frame.tree.tick(-1, 0);
        }
    }
}
