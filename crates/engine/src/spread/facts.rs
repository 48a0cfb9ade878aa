//! Keeps the policy's memory of a run in step with the other nodes that do its inputs.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use remuda_policy::{Fact, Policy, Ruling, Use};
use remuda_team::Team;
use remuda_types::{InputId, Outcome, RunId};
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, timeout_at},
};

use super::{Commons, Spread, steward::pause};
use crate::{drive::RunCore, whole::Whole, worker::Worker};

/// How soon the news of other nodes is heard, where nothing has to wait for it.
const NEWS: Duration = Duration::from_millis(250);

type Asked = (Option<Use>, oneshot::Sender<Result<(), Ruling>>);

/// One entry of the list: who wrote it, and what it says.
type Entry = (u64, Vec<Fact>);

/// What waits for a run's list. One write serves all of it.
#[derive(Default)]
pub(crate) struct Exchange {
    asked: Mutex<Vec<Asked>>,
    wake: Arc<Notify>,
    /// Whether enough inputs are risky to pause the run.
    is_paused: AtomicBool,
}

impl Exchange {
    /// Puts a use on the list, unless it would pass a limit. With none, it only waits until this node
    /// has heard all that is there, and told all that it knows.
    pub(crate) async fn confirm(&self, used: Option<Use>) -> Result<(), Ruling> {
        let (reply, verdict) = oneshot::channel();
        self.asked.lock().push((used, reply));
        self.wake.notify_one();
        let why = "The other nodes of the cluster cannot be asked.".into();
        verdict.await.unwrap_or(Err(Ruling { rule: "limits".into(), why }))
    }
}

struct Clerk {
    commons: Arc<dyn Commons>,
    team: Arc<Team>,
    run: RunId,
    me: u64,
    revision: u64,
    /// When the list has to be read again.
    due: Instant,
    asked: Vec<Asked>,
    untold: Vec<Fact>,
}

impl Spread {
    /// Serves the exchange of `whole` for as long as that lives.
    pub(super) fn exchange(&self, whole: &Arc<Whole>, team: Arc<Team>, run: RunId) {
        let (commons, me) = (self.site.commons.clone(), remuda_types::random_bits());
        let (asked, untold, due) = (Vec::new(), Vec::new(), Instant::now());
        let clerk = Clerk { commons, team, run, me, revision: 0, due, asked, untold };
        tokio::spawn(clerk.serve(Arc::downgrade(whole)));
    }
}

impl Clerk {
    async fn serve(mut self, whole: Weak<Whole>) {
        while let Some(whole) = whole.upgrade() {
            let Some(exchange) = &whole.exchange else { return };
            self.asked.append(&mut exchange.asked.lock());
            let (is_done, wake) = (self.round(&whole).await.is_some(), exchange.wake.clone());
            drop(whole);
            if is_done {
                drop(timeout_at(self.due, wake.notified()).await);
            } else {
                pause().await;
            }
        }
    }

    /// Gives `None` if it could not answer all that was asked.
    async fn round(&mut self, whole: &Whole) -> Option<()> {
        if self.due <= Instant::now() || self.asked.iter().any(|(used, _)| used.is_none()) {
            self.hear(whole).await?;
        }
        // A conflict mostly means only that the list has grown since it was last read.
        for _ in 0..3 {
            if self.tell(whole).await.is_some() {
                return Some(());
            }
            self.hear(whole).await?;
        }
        None
    }

    async fn hear(&mut self, whole: &Whole) -> Option<()> {
        let (revision, entries) = self.commons.facts(&self.run, self.revision).await.ok()?;
        let entries = entries.iter().map(|entry| serde_json::from_slice::<Entry>(entry).ok());
        entries.collect::<Option<Vec<_>>>()?.iter().for_each(|entry| self.learn(whole, entry));
        (self.revision, self.due) = (revision, Instant::now() + NEWS);
        Some(())
    }

    async fn tell(&mut self, whole: &Whole) -> Option<()> {
        self.asked.retain(|(_, reply)| !reply.is_closed());
        let uses: Vec<_> = self.asked.iter().filter_map(|(used, _)| used.clone()).collect();
        let verdicts = {
            let state = &mut *whole.policy.lock();
            self.untold.append(&mut state.untold());
            self.team.policy().afford(state, &uses)
        };
        let fitting = uses.into_iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok());
        let facts = self.untold.iter().cloned().chain(fitting.map(|(used, _)| Fact::Used(used)));
        let entry: Entry = (self.me, facts.collect());
        if !entry.1.is_empty() {
            let revised = (self.revision, serde_json::to_vec(&entry).ok()?);
            self.revision = self.commons.add_facts(&self.run, revised).await.ok()??;
            self.learn(whole, &entry);
            self.untold.clear();
        }
        let mut verdicts = verdicts.into_iter();
        for (used, reply) in self.asked.drain(..) {
            let _ = reply.send(used.and_then(|_| verdicts.next()).unwrap_or(Ok(())));
        }
        Some(())
    }

    fn learn(&self, whole: &Whole, (by, facts): &Entry) {
        let state = &mut *whole.policy.lock();
        facts.iter().for_each(|fact| state.learn(fact, *by == self.me));
        let rules = self.team.policy().privileges().risk;
        let is_paused =
            rules.zip(state.risky()).is_some_and(|(rules, (risky, _))| rules.pause_run(risky));
        whole.exchange.iter().for_each(|exchange| exchange.is_paused.store(is_paused, Relaxed));
        if facts.iter().any(|fact| matches!(fact, Fact::Endorsed(_))) {
            whole.endorsed.notify_waiters();
        }
    }
}

impl RunCore {
    /// Waits until this node knows what the run's other inputs have done, and they can know of `input`.
    pub(crate) async fn catch_up(&self, input: InputId) {
        if let Some(exchange) = &self.exchange {
            self.compare_risk(input);
            let _ = Box::pin(exchange.confirm(None)).await;
        }
    }

    /// Tells of a change in the risk of `input`, and takes in that of the others. Says whether that
    /// could pause anything.
    pub(crate) fn compare_risk(&self, input: InputId) -> bool {
        let is_paused = self.exchange.as_ref().map(|exchange| exchange.is_paused.load(Relaxed));
        if !is_paused.is_some_and(|is_paused| is_paused || self.warden.is_wary()) {
            return false;
        }
        let (mut state, mut warrants) = (self.policy.lock(), self.warden.warrants.lock());
        let is_risky = warrants.is_risky(input);
        if is_risky != self.warden.was_risky.load(Relaxed) {
            state.tell(Fact::Risky(input, is_risky));
        }
        state.risky().into_iter().for_each(|(risky, _)| warrants.take_as_risky(risky));
        self.warden.was_risky.store(warrants.is_risky(input), Relaxed);
        true
    }
}

impl Worker {
    /// Has the run's other nodes count a use of its limits, unless that would pass one.
    pub(crate) async fn confirm(
        &self,
        used: impl FnOnce(&Policy) -> Option<Use>,
    ) -> Result<(), Ruling> {
        let Some(exchange) = &self.frame.tree.run.exchange else { return Ok(()) };
        let Some(used) = used(self.team().policy()) else { return Ok(()) };
        Box::pin(async {
            // The list has no fence. A call that is not on record could be another after a takeover.
            let unrecorded = |why: Outcome| Ruling { rule: "limits".into(), why: why.why().into() };
            self.journalled().await.map_err(unrecorded)?;
            exchange.confirm(Some(used)).await
        })
        .await
    }
}
