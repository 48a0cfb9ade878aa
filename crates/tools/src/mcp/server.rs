//! Keeps a server running for all who call it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{Semaphore, watch},
    task::AbortHandle,
    time::sleep,
};

use super::{connection::Connection, launch::Launch};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// The backoff stops growing at sixteen seconds.
const DOUBLINGS: u32 = 6;
/// How long a server that has no call to work on may take to show that it still answers.
const PROBE: Duration = Duration::from_secs(2);

#[derive(Clone)]
enum State {
    Up(Arc<Connection>),
    /// It gets no call until it has shown that it still answers.
    Doubted(Arc<Connection>),
    /// It is being started, or will be once it is wanted.
    Away,
    /// The last attempt to start it failed, for this reason.
    Failed(String),
    Stopped,
}

/// How many of something there are, for a task that waits on the number.
#[derive(Default)]
struct Count(watch::Sender<usize>);

pub(super) struct Counted<'a>(&'a Count);

impl Count {
    fn add(&self) -> Counted<'_> {
        self.0.send_modify(|count| *count += 1);
        Counted(self)
    }

    async fn until(&self, holds: impl Fn(usize) -> bool) {
        self.0.subscribe().wait_for(|&count| holds(count)).await.ok();
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|count| *count -= 1);
    }
}

struct Shared {
    state: watch::Sender<State>,
    /// The calls that wait for it to start, and those that it has.
    waiting: Count,
    working: Count,
    /// How often it has ended or failed to start since it last answered a call.
    failures: AtomicU32,
}

pub(super) struct Server {
    pub(super) launch: Arc<Launch>,
    pub(super) places: Semaphore,
    shared: Arc<Shared>,
    keeper: AbortHandle,
}

impl Server {
    pub(super) fn new(launch: Arc<Launch>, connection: Connection) -> Self {
        let connection = Arc::new(connection);
        let shared = Arc::new(Shared {
            state: watch::Sender::new(State::Up(connection.clone())),
            waiting: Count::default(),
            working: Count::default(),
            failures: AtomicU32::new(0),
        });
        let keeper = tokio::spawn(keep(shared.clone(), launch.clone(), connection.is_legacy()));
        let places = Semaphore::new(launch.concurrency);
        Self { launch, places, shared, keeper: keeper.abort_handle() }
    }

    /// The connection, once there is a sound one, or why the next attempt at one failed.
    pub(super) async fn connection(&self) -> Result<(Arc<Connection>, Counted<'_>), String> {
        let shared = &*self.shared;
        let (mut states, mut waiting) = (shared.state.subscribe(), None);
        loop {
            let state = states.borrow_and_update().clone();
            match state {
                State::Up(connection) if connection.is_over() => self.doubt(&connection),
                State::Up(connection) => return Ok((connection, shared.working.add())),
                State::Failed(why) if waiting.is_some() => return Err(why),
                State::Stopped => return Err("has been stopped".into()),
                State::Doubted(_) | State::Away | State::Failed(_) => {}
            }
            waiting.get_or_insert_with(|| shared.waiting.add());
            states.changed().await.ok();
        }
    }

    /// Has a connection checked before it gets another call.
    pub(super) fn doubt(&self, connection: &Arc<Connection>) {
        self.shared.state.send_if_modified(|state| {
            let is_current = matches!(state, State::Up(up) if Arc::ptr_eq(up, connection));
            if is_current {
                *state = State::Doubted(connection.clone());
            }
            is_current
        });
    }

    pub(super) fn has_answered(&self) {
        self.shared.failures.store(0, Relaxed);
    }

    pub(super) async fn stop(&self) {
        self.keeper.abort();
        let was = self.shared.state.send_replace(State::Stopped);
        if let State::Up(connection) | State::Doubted(connection) = was {
            connection.close().await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.keeper.abort();
        self.shared.state.send_replace(State::Stopped);
    }
}

impl Shared {
    /// Nothing follows `Stopped`.
    fn turn(&self, next: State) {
        self.state.send_if_modified(|state| {
            let goes_on = !matches!(state, State::Stopped);
            if goes_on {
                *state = next;
            }
            goes_on
        });
    }

    /// A server that works on one call at a time is not dead while it has one.
    async fn answers(&self, launch: &Launch, connection: &Connection) -> bool {
        tokio::select! {
            biased;
            listed = connection.list(launch) => listed.is_ok(),
            () = async { self.working.until(|calls| calls == 0).await; sleep(PROBE).await } => false,
        }
    }

    /// Starts the server when a call wants it, and later after each failure.
    async fn restart(&self, launch: &Launch, legacy: bool) -> Connection {
        loop {
            let failures = self.failures.fetch_add(1, Relaxed);
            sleep(FIRST_BACKOFF * (1 << failures.min(DOUBLINGS))).await;
            self.waiting.until(|calls| calls > 0).await;
            match Connection::open(launch, legacy).await {
                Ok((connection, _)) => return connection,
                Err(why) => self.turn(State::Failed(why)),
            }
        }
    }
}

/// A task of its own, so that a call which gives up does not cut a check or a start short.
async fn keep(shared: Arc<Shared>, launch: Arc<Launch>, legacy: bool) {
    let mut states = shared.state.subscribe();
    loop {
        let doubted = states.wait_for(|state| matches!(state, State::Doubted(_)));
        let Ok(State::Doubted(connection)) = doubted.await.map(|state| state.clone()) else {
            return;
        };
        if !connection.is_over() && shared.answers(&launch, &connection).await {
            shared.turn(State::Up(connection));
            continue;
        }
        // Each of these has a deadline, and may yet get its answer.
        shared.working.until(|calls| calls == 0).await;
        shared.turn(State::Away);
        drop(connection);
        shared.turn(State::Up(Arc::new(shared.restart(&launch, legacy).await)));
    }
}
