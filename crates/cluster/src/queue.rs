//! A team's work. NATS gives each item to one node, and to another if that falls silent.

use std::time::Duration;

use async_nats::jetstream::{
    AckKind, Message,
    consumer::{PullConsumer, pull},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use remuda_types::{Assignment, InputId, RunId};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use crate::{Cluster, Result, decode, encode, link::persist, reader::found, subjects};

/// How many items are on their way into the queue at once.
const AT_ONCE: usize = 64;

/// A team has two queues, so that nobody who waits for one input waits for a whole batch.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    /// Runs of one input, and whatever a person has just said.
    Prompt,
    Batch,
}

impl Lane {
    fn of(self, team: &str) -> String {
        format!("{}-{}", subjects::token(team), ["prompt", "batch"][self as usize])
    }
}

/// A reason to look at a run. It decides nothing, so one that comes twice does no harm.
#[derive(Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) run: RunId,
    /// It is queued before the word that it is for, which follows the one at this place. So a word is
    /// acted on even if whoever says it is killed at once.
    pub(crate) after: u64,
    pub(crate) work: Work,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    /// Queue each input of the run's latest terms.
    Spread,
    Input(InputId, Source),
}

/// Where an input that has not started is found.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Here(Box<Assignment>),
    /// Among the run's inputs, after this place.
    After(u64),
}

impl Cluster {
    pub(crate) async fn enqueue(&self, team: &str, lane: Lane, items: Vec<Item>) -> Result<()> {
        let subject = &subjects::work(&lane.of(team));
        let puts =
            items.into_iter().map(|item| async move { self.put(subject, encode(&item)?).await });
        stream::iter(puts.collect::<Vec<_>>()).buffered(AT_ONCE).try_collect().await
    }

    pub(crate) async fn is_queued(&self, item: u64) -> Result<bool> {
        let message = persist(|| async { found(self.0.queued.get_raw_message(item).await) });
        Ok(message.await?.is_some())
    }

    /// The consumer that all of a team's nodes share.
    pub(crate) async fn queue(
        &self,
        team: &str,
        lane: Lane,
        lease: Duration,
    ) -> Result<PullConsumer> {
        let config = pull::Config {
            durable_name: Some(lane.of(team)),
            filter_subject: subjects::work(&lane.of(team)),
            ack_wait: lease,
            max_ack_pending: -1,
            max_waiting: 16_384,
            ..pull::Config::default()
        };
        persist(|| self.0.queued.create_consumer(config.clone())).await
    }
}

/// An item that this node has been given. Its lease is renewed until it is dropped.
pub(crate) struct Claim {
    message: Message,
    /// Which item it is, and how often it has been given out: the fencing number.
    pub(crate) number: (u64, i64),
    renewing: JoinHandle<()>,
}

impl Claim {
    pub(crate) fn new(cluster: &Cluster, message: Message, lease: Duration) -> Option<Self> {
        let info = message.info().ok()?;
        let (number, own) = ((info.stream_sequence, info.delivered), message.clone());
        let renewing = cluster.0.threads.spawn(async move {
            loop {
                tokio::time::sleep(lease / 4).await;
                let _ = own.ack_with(AckKind::Progress).await;
            }
        });
        Some(Self { message, number, renewing })
    }

    pub(crate) fn item(&self) -> Result<Item> {
        decode(&self.message.subject, &self.message.payload)
    }

    /// Takes it off the queue. If that is lost, the next node finds nothing to do.
    pub(crate) async fn finish(self) {
        let _ = self.message.ack().await;
    }

    /// Has it given out again after `delay`. If that is lost, it is when its lease ends.
    pub(crate) async fn put_back(self, delay: Duration) {
        self.renewing.abort();
        let _ = self.message.ack_with(AckKind::Nak(Some(delay).filter(|it| !it.is_zero()))).await;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}
