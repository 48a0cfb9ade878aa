//! All that mailboxes and slots use to meet across threads. This crate's tests swap it for
//! `tests/sync.rs`, through which shuttle chooses the interleaving.

pub(crate) use parking_lot::{Mutex, MutexGuard as Guard};
pub(crate) use tokio::sync::oneshot;

/// Starts `task`, or drops it if there is no runtime.
pub(crate) fn try_spawn(task: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(task);
    }
}
