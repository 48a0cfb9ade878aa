//! A member that takes inputs from the queue and does them.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use async_nats::jetstream::consumer::PullConsumer;
use futures_util::StreamExt;
use parking_lot::Mutex;
use remuda_engine::Engine;
use remuda_journal::JournalError;
use remuda_types::{Assignment, InputId, RunId, Text};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Cluster, Member, NatsJournal, Result, decode,
    link::{PATIENCE, back_off},
    listener::Listener,
    queue::{Claim, Item, Lane, Source, Work},
    roster::{LOOK, Presence},
    session, subjects,
};

/// A request for work ends after this long, so that one from a node that is gone takes little with it.
const PULL: Duration = Duration::from_millis(500);
const MOST_PULLED: usize = 64;
/// How often the words of every run are read unasked, in case a hint was lost.
const REREAD: Duration = Duration::from_secs(5);

/// What all of a node's sessions share.
pub(crate) struct Works {
    pub(crate) cluster: Cluster,
    pub(crate) engine: Engine,
    pub(crate) journal: NatsJournal,
    pub(crate) version: Text,
    pub(crate) lease: Duration,
    /// Thrown when no more is started, and when what is still under way has to be cut off.
    pub(crate) draining: CancellationToken,
    pub(crate) closing: CancellationToken,
    /// The inputs that are here: the item by which each came, and what is thrown when it has gone.
    here: Mutex<HashMap<(RunId, InputId), (u64, CancellationToken)>>,
}

/// A node that has joined its team.
pub struct Node {
    works: Arc<Works>,
    presence: Presence,
    queues: [PullConsumer; 2],
}

impl Member {
    /// Joins as a node, with an `engine` that was built on what [`equip`](Self::equip) gave.
    pub async fn node(self, engine: Engine, journal: NatsJournal) -> Result<Node> {
        let presence = self.join(engine.team(), None).await?;
        let (cluster, lease) = (self.roster.cluster.clone(), self.roster.entry.lock().lease);
        let queue = |lane| cluster.queue(&self.roster.team, lane, lease);
        let queues = tokio::try_join!(queue(Lane::Prompt), queue(Lane::Batch))?.into();
        let (draining, closing, version) =
            (Default::default(), Default::default(), self.terms.version);
        let works = Works {
            cluster,
            engine,
            journal,
            version,
            lease,
            draining,
            closing,
            here: Mutex::default(),
        };
        Ok(Node { works: Arc::new(works), presence, queues })
    }
}

impl Node {
    /// Its engine.
    pub fn engine(&self) -> &Engine {
        &self.works.engine
    }

    /// Does up to so many `inputs` of batches at once, and as many others, until `stop`. Then it gives the
    /// calls under way `drain` to finish, and hands its inputs on.
    pub async fn serve(
        self,
        inputs: u32,
        stop: impl Future<Output = ()>,
        drain: Duration,
    ) -> Result<()> {
        let (Self { works, presence, queues }, sessions) = (self, TaskTracker::new());
        let pulling =
            queues.map(|queue| sessions.spawn(works.clone().pull(queue, inputs, sessions.clone())));
        let listening = works.cluster.0.threads.spawn(works.clone().listen());
        let ended = tokio::select! {
            () = stop => Ok(()),
            error = presence.keep() => Err(error),
            _ = futures_util::future::select_all(pulling) => Err(JournalError("the node can take no more work".into())),
        };
        works.draining.cancel();
        sessions.close();
        let _ = timeout(drain, sessions.wait()).await;
        works.closing.cancel();
        // What cannot be stored by then is taken over like a lost node's.
        let _ = timeout(works.lease, sessions.wait()).await;
        listening.abort();
        works.engine.tidy_up().await;
        let _ = timeout(LOOK, works.cluster.0.client.flush()).await;
        ended
    }
}

impl Works {
    async fn pull(self: Arc<Self>, queue: PullConsumer, inputs: u32, sessions: TaskTracker) {
        let places = Arc::new(Semaphore::new(inputs.max(1) as usize));
        while let Some(Ok(free)) = self.draining.run_until_cancelled(places.acquire()).await {
            drop(free);
            let most = places.available_permits().min(MOST_PULLED);
            let Ok(mut batch) = queue.batch().max_messages(most).expires(PULL).messages().await
            else {
                back_off().await;
                continue;
            };
            while let Ok(Some(given)) = timeout(PULL + LOOK, batch.next()).await {
                let claim =
                    given.ok().and_then(|message| Claim::new(&self.cluster, message, self.lease));
                let Some(claim) = claim else {
                    back_off().await;
                    break;
                };
                let (works, place) = (self.clone(), places.clone().try_acquire_owned());
                sessions.spawn(async move {
                    let _place = place;
                    works.attend(claim).await;
                });
            }
        }
    }

    /// Passes on what is said to the runs that it has inputs of.
    async fn listen(self: Arc<Self>) {
        let hear = |run: Option<&RunId>| {
            for listener in self.journal.listeners(run) {
                tokio::spawn(async move { listener.catch_up().await });
            }
        };
        let hints = async {
            let Ok(mut hints) = self.cluster.0.client.subscribe(subjects::SAID).await else {
                return;
            };
            while let Some(hint) = hints.next().await {
                hear(hint.subject.rsplit('.').next().map(|run| RunId(run.into())).as_ref());
            }
        };
        let unasked = async {
            loop {
                sleep(REREAD).await;
                hear(None);
            }
        };
        tokio::join!(hints, unasked);
    }

    async fn attend(self: &Arc<Self>, claim: Claim) {
        let attended = async {
            let Item { run, after, work } = claim.item()?;
            let listener = self.journal.listen(&run);
            match self.draining.run_until_cancelled(has_word(&listener, after)).await.transpose()? {
                None => return Ok(Next::Again(Duration::ZERO)),
                Some(false) => return Ok(Next::Finish),
                Some(true) => {}
            }
            match work {
                Work::Spread => self.spread(&run, &listener).await.map(|()| Next::Finish),
                Work::Input(input, source) => {
                    if !self.enter((run.clone(), input), claim.number.0).await {
                        return Ok(Next::Again(LOOK));
                    }
                    let next =
                        session::attend(self, claim.number, (&run, input, &source), &listener)
                            .await;
                    self.here
                        .lock()
                        .remove(&(run, input))
                        .into_iter()
                        .for_each(|(_, gone)| gone.cancel());
                    next
                }
            }
        };
        match attended.await {
            Ok(Next::Finish) => claim.finish().await,
            Ok(Next::Again(delay)) => claim.put_back(delay).await,
            Ok(Next::Leave) => {}
            Err(error) => {
                self.cluster.warn(error);
                claim.put_back(self.lease).await;
            }
        }
    }

    /// Keeps one input from having two sessions here. An `item` that comes again, as after an outage,
    /// waits for its earlier session: that still has the input, or finds out at its next write.
    async fn enter(&self, input: (RunId, InputId), item: u64) -> bool {
        loop {
            let (theirs, gone) = match self.here.lock().entry(input.clone()) {
                Entry::Occupied(other) => other.get().clone(),
                Entry::Vacant(place) => {
                    place.insert((item, CancellationToken::new()));
                    return true;
                }
            };
            if theirs != item {
                return false;
            }
            gone.cancelled().await;
        }
    }

    async fn spread(&self, run: &RunId, listener: &Listener) -> Result<()> {
        let item =
            |input, source| Item { run: run.clone(), after: 0, work: Work::Input(input, source) };
        let (team, terms) = (&self.engine.team().spec().name, listener.said.lock().terms.clone());
        if let Some(reopened) = terms.as_ref().and_then(|(_, terms)| terms.reopened.as_ref()) {
            let items = reopened.iter().map(|&input| item(input, Source::After(0)));
            let lane = if reopened.len() == 1 { Lane::Prompt } else { Lane::Batch };
            return self.cluster.enqueue(team, lane, items.collect()).await;
        }
        let mut tape = self.cluster.tape(subjects::of_run(run, "inputs"), 0);
        while let Some(page) = tape.reader.page().await? {
            for record in page {
                let given: Vec<(InputId, Assignment)> = decode(&record.subject, &record.bytes)?;
                let is_small = record.bytes.len() <= self.cluster.most_bytes() / 2;
                let source = |it| {
                    if is_small {
                        Source::Here(Box::new(it))
                    } else {
                        Source::After(record.first - 1)
                    }
                };
                let items = given.into_iter().map(|(input, it)| item(input, source(it)));
                self.cluster.enqueue(team, Lane::Batch, items.collect()).await?;
            }
        }
        Ok(())
    }
}

/// What becomes of an item.
pub(crate) enum Next {
    Finish,
    /// It is to be given out again after this long.
    Again(Duration),
    /// Another node has been given it, and speaks for it.
    Leave,
}

/// Waits for a word after the one at `after`. If none comes, whoever was about to say it has given up.
async fn has_word(listener: &Listener, after: u64) -> Result<bool> {
    let began = tokio::time::Instant::now();
    loop {
        let (heard, is_last_look) = (listener.heard.notified(), began.elapsed() > PATIENCE * 2);
        listener.catch_up().await?;
        let has_word = listener.said.lock().last > after;
        if has_word || is_last_look {
            return Ok(has_word);
        }
        drop(timeout(LOOK, heard).await);
    }
}
