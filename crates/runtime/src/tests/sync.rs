//! `sync.rs`, with a point before each step at which shuttle may switch threads. Outside shuttle it
//! adds nothing, so the other tests run as they would without it.

use std::{
    cell::Cell,
    ops::{Deref, DerefMut},
    time::Duration,
};

#[path = "../sync.rs"]
mod real;

thread_local! {
    /// All of shuttle's threads take turns on the thread of their test.
    pub(crate) static IN_SHUTTLE: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn switch() {
    if IN_SHUTTLE.get() && !std::thread::panicking() {
        shuttle::thread::sleep(Duration::ZERO);
    }
}

pub(crate) fn try_spawn(task: impl Future<Output = ()> + Send + 'static) {
    if IN_SHUTTLE.get() { drop(shuttle::future::spawn(task)) } else { real::try_spawn(task) }
}

pub(crate) struct Mutex<T>(real::Mutex<T>, shuttle::sync::Mutex<()>);

pub(crate) struct Guard<'a, T> {
    data: real::Guard<'a, T>,
    _turn: Option<shuttle::sync::MutexGuard<'a, ()>>,
}

impl<T> Mutex<T> {
    pub(crate) fn new(data: T) -> Self {
        Self(real::Mutex::new(data), shuttle::sync::Mutex::new(()))
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        let turn = IN_SHUTTLE.get().then(|| self.1.lock().unwrap_or_else(|held| held.into_inner()));
        Guard { data: self.0.lock(), _turn: turn }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.data
    }
}

/// A sender is only used under a lock. A receiver is not, so each of its steps can race.
pub(crate) mod oneshot {
    use std::{
        pin::Pin,
        task::{Context, Poll},
    };

    pub(crate) use real::Sender;

    use super::{real::oneshot as real, switch};

    pub(crate) struct Receiver<T>(real::Receiver<T>);

    pub(crate) fn channel<T>() -> (Sender<T>, Receiver<T>) {
        let (sender, receiver) = real::channel();
        (sender, Receiver(receiver))
    }

    impl<T> Receiver<T> {
        fn step(&mut self) -> &mut real::Receiver<T> {
            switch();
            &mut self.0
        }

        pub(crate) fn close(&mut self) {
            self.step().close();
        }

        pub(crate) fn try_recv(&mut self) -> Result<T, real::error::TryRecvError> {
            self.step().try_recv()
        }
    }

    impl<T> Future for Receiver<T> {
        type Output = Result<T, real::error::RecvError>;

        fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
            Pin::new(self.step()).poll(context)
        }
    }

    impl<T> Drop for Receiver<T> {
        fn drop(&mut self) {
            self.step();
        }
    }
}
