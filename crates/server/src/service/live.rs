//! A session of a run in this process, from its start to its end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use remuda_engine::{Line, NewRun, Probe, Run};
use remuda_journal::SHUTDOWN;
use remuda_types::{Event, Origin, Outcome, RunId, Status, Text};
use remuda_views::live::Board;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Service, Standing, Tenant, tenant::Place};

/// How long a server that is closing waits for the requests and tools under way.
const LAST_CALLS: Duration = Duration::from_secs(5);
/// Long enough for a call that was let through just before a wind-down to be on record.
const GLANCE: Duration = Duration::from_millis(20);

/// All that the server keeps of a session's events. Subscribers read the journal instead, so a slow one
/// costs no memory, and none sees an event that a crash could take back.
struct Gauges {
    tenant: Arc<Tenant>,
    board: Mutex<Board>,
    events: watch::Sender<u64>,
}

impl Probe for Gauges {
    fn event(&self, event: &Event) {
        self.board.lock().apply(event);
        self.tenant.counts.apply(event);
        self.events.send_replace(event.seq + 1);
    }

    fn waits(&self, _: Origin, _: Line) {}
}

pub(crate) struct Live {
    pub(super) run: Run,
    pub(super) principal: Option<Text>,
    gauges: Arc<Gauges>,
    /// When it began, and how long the sessions before it took.
    clock: (Instant, Duration),
    /// Set once the session has ended, and so may be followed by another.
    is_over: AtomicBool,
    /// Thrown once the journal, or the next session, speaks for the run.
    pub(super) gone: CancellationToken,
}

impl Live {
    pub(crate) fn board<T>(&self, read: impl FnOnce(&Board) -> T) -> T {
        read(&self.gauges.board.lock())
    }

    /// The run's time so far, which goes on between its events.
    pub(super) fn elapsed(&self) -> Duration {
        self.clock.1 + self.clock.0.elapsed()
    }

    pub(super) fn is_of(&self, tenant: &Arc<Tenant>) -> bool {
        Arc::ptr_eq(&self.gauges.tenant, tenant)
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }

    /// Waits until the run has the event with this number, or the session is gone.
    pub(super) async fn reaches(&self, seq: u64) {
        let mut events = self.gauges.events.subscribe();
        self.gone
            .run_until_cancelled(async { drop(events.wait_for(|&count| count > seq).await) })
            .await;
    }

    /// Starts no more calls, and waits for those under way.
    pub(super) async fn wind_down(&self) {
        self.run.wind_down();
        sleep(GLANCE).await;
        while self.board(Board::has_calls_under_way) && !self.is_over() {
            sleep(GLANCE).await;
        }
    }
}

/// The cause of a stop that is not for good.
pub(super) fn halt(reason: &str) -> Outcome {
    Outcome { reason: Some(reason.into()), ..Outcome::bare(Status::Cancelled) }
}

/// What a session is started with.
pub(super) struct Launch {
    pub(super) new: NewRun,
    pub(super) tenant: Arc<Tenant>,
    pub(super) principal: Option<Text>,
    /// The fold of the run's earlier sessions.
    pub(super) board: Board,
    pub(super) places: [Place; 2],
}

impl Service {
    pub(super) fn live(&self, run: &RunId) -> Option<Arc<Live>> {
        self.live.lock().get(run).cloned()
    }

    pub(super) fn launch(
        &self,
        Launch { new, tenant, principal, board, places }: Launch,
    ) -> Arc<Live> {
        let new = self.options.source.clone().into_iter().fold(new, NewRun::source);
        let new = new.drawing_on(&tenant.purse.allowance);
        let (events, clock) =
            (watch::Sender::new(board.events()), (Instant::now(), board.elapsed()));
        let gauges = Arc::new(Gauges { tenant, board: Mutex::new(board), events });
        // Under the lock, so that nobody finds the run in the journal and takes it for one cut off.
        let mut all = self.live.lock();
        let (run, gone) = (new.probe(gauges.clone()).start(), CancellationToken::new());
        let live = Arc::new(Live { run, principal, gauges, clock, is_over: false.into(), gone });
        all.insert(live.run.id().clone(), live.clone());
        drop(all);
        self.sessions.spawn(self.clone().attend(live.clone(), places));
        live
    }

    async fn attend(self, live: Arc<Live>, places: [Place; 2]) {
        let close = async {
            self.closing.cancelled().await;
            // In a cluster the run goes on, and is only no longer followed.
            if !self.engine.is_placed() {
                let _ = timeout(LAST_CALLS, live.wind_down()).await;
            }
            live.run.stop(halt(SHUTDOWN));
            std::future::pending().await
        };
        let report = tokio::select! {
            report = live.run.report() => report,
            never = close => never,
        };
        live.is_over.store(true, SeqCst);
        drop(places);
        let (run, tenant) = (live.run.id(), &live.gauges.tenant);
        tenant.counts.ended(Standing::of(report.status, report.reason.as_deref()));
        if report.status == Status::Waiting {
            self.take_up_answers(tenant, run).await;
        }
        let mut all = self.live.lock();
        if all.get(run).is_some_and(|known| Arc::ptr_eq(known, &live)) {
            all.remove(run);
        }
        drop(all);
        live.gone.cancel();
    }
}
