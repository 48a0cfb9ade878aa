//! Reading the messages of some subjects in order, without a gap.

use std::{collections::HashMap, time::Duration};

use async_nats::{
    HeaderMap,
    jetstream::{
        consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull},
        message::StreamMessage,
        stream::{RawMessageError, RawMessageErrorKind, Stream},
    },
};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::time::timeout;

use crate::{Result, link::persist};

/// Which piece of a record a message is, counted from 1, and of how many. A whole one has no such header.
pub(crate) const PIECE: &str = "Remuda-Piece";
/// Who has the tape after this message.
pub(crate) const HOLDER: &str = "Remuda-Holder";

/// A consumer takes a round of the servers to make, so a few messages are sooner asked for one by one.
const FEW: u32 = 24;
const PAGE: usize = 256;
const SILENCE: Duration = Duration::from_secs(2);
const UNUSED: Duration = Duration::from_secs(30);

/// What one write stored, in however many messages.
pub(crate) struct Record {
    pub(crate) subject: String,
    /// The places in the stream of its first and last message.
    pub(crate) first: u64,
    pub(crate) seq: u64,
    /// When the server stored it, since 1970.
    pub(crate) time: Duration,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) struct Reader {
    stream: Stream,
    filter: String,
    /// The place of the last message, and who had its tape.
    pub(crate) last: u64,
    pub(crate) holder: Option<String>,
    /// By subject, the records whose last piece has yet to come.
    partial: HashMap<String, Record>,
    /// With how many messages it has given.
    consumer: Option<(PullConsumer, u64)>,
    /// How many messages in a row were asked for one by one.
    singles: u32,
}

impl Reader {
    pub(crate) fn new(stream: &Stream, filter: String, last: u64) -> Self {
        let (holder, partial, consumer, singles) = Default::default();
        Self { stream: stream.clone(), filter, last, holder, partial, consumer, singles }
    }

    /// The next records, or `None` once the stream's leader has said that there are no more.
    pub(crate) async fn page(&mut self) -> Result<Option<Vec<Record>>> {
        let mut records = Vec::new();
        if self.fetch(&mut records).await {
            return Ok(Some(records));
        }
        let next = || async {
            found(self.stream.get_first_raw_message_by_subject(&self.filter, self.last + 1).await)
        };
        let Some(StreamMessage { subject, sequence, headers, payload, time }) =
            persist(next).await?
        else {
            self.singles = 0;
            return Ok(None);
        };
        records.extend(self.take(
            &subject,
            (sequence, time.unix_timestamp_nanos()),
            Some(&headers),
            &payload,
        ));
        self.singles += 1;
        if self.singles > FEW {
            (self.consumer, self.singles) = (self.subscribe().await.zip(Some(0)), 0);
        }
        Ok(Some(records))
    }

    /// All records up to the last.
    pub(crate) async fn rest(&mut self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        while let Some(page) = self.page().await? {
            records.extend(page);
        }
        Ok(records)
    }

    async fn subscribe(&self) -> Option<PullConsumer> {
        let config = pull::Config {
            filter_subject: self.filter.clone(),
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.last + 1 },
            ack_policy: AckPolicy::None,
            inactive_threshold: UNUSED,
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        self.stream.create_consumer(config).await.ok()
    }

    /// Says whether the consumer had anything new. One that fails or skips a message is dropped.
    async fn fetch(&mut self, records: &mut Vec<Record>) -> bool {
        let Some((consumer, mut given)) = self.consumer.take() else { return false };
        let before = self.last;
        let fetched = async {
            let mut batch = consumer.fetch().max_messages(PAGE).messages().await.ok()?;
            while let Some(message) = timeout(SILENCE, batch.next()).await.ok()? {
                let message = message.ok()?;
                let info =
                    message.info().ok().filter(|info| info.consumer_sequence == given + 1)?;
                let place = (info.stream_sequence, info.published.unix_timestamp_nanos());
                given += 1;
                if info.stream_sequence > self.last {
                    records.extend(self.take(
                        &message.subject,
                        place,
                        message.headers.as_ref(),
                        &message.payload,
                    ));
                }
            }
            Some(())
        };
        if fetched.await.is_some() {
            self.consumer = Some((consumer, given));
        }
        if self.last > before {
            self.singles = 0;
        }
        self.last > before
    }

    /// Gives the record that a message completes. One whose writer broke off is never given.
    fn take(
        &mut self,
        subject: &str,
        (seq, nanos): (u64, i128),
        headers: Option<&HeaderMap>,
        payload: &Bytes,
    ) -> Option<Record> {
        let header = |name| headers.and_then(|all| all.get(name)).map(|value| value.as_str());
        (self.last, self.holder) = (seq, header(HOLDER).map(Into::into));
        let (piece, pieces) = header(PIECE).and_then(|it| it.split_once('/')).unwrap_or(("1", "1"));
        let (earlier, time) = (self.partial.remove(subject), Duration::from_nanos(nanos as u64));
        let mut record = match piece {
            "1" => Record { subject: subject.into(), first: seq, seq, time, bytes: Vec::new() },
            _ => Record { seq, time, ..earlier? },
        };
        record.bytes.extend_from_slice(payload);
        if piece == pieces {
            return Some(record);
        }
        self.partial.insert(subject.into(), record);
        None
    }
}

/// The last message of a subject, from the stream's leader.
pub(crate) async fn last_of(stream: &Stream, subject: &str) -> Result<Option<StreamMessage>> {
    persist(|| async { found(stream.get_last_raw_message_by_subject(subject).await) }).await
}

pub(crate) fn found<T>(
    got: std::result::Result<T, RawMessageError>,
) -> std::result::Result<Option<T>, RawMessageError> {
    match got {
        Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
        got => got.map(Some),
    }
}
