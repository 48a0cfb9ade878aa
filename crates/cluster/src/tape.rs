//! One subject, as a list of records of any size. A write counts only if its writer had read all before it.

use async_nats::jetstream::{context::PublishErrorKind, message::PublishMessage, stream::Stream};
use bytes::Bytes;
use remuda_types::random_bits;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{MappedMutexGuard, Mutex, MutexGuard},
    time::Instant,
};

use crate::{
    Cluster, Result, decode,
    link::persist,
    reader::{HOLDER, PIECE, Reader, Record, last_of},
};

/// Tells one message from every other, so that a writer who heard nothing back can find out.
const WRITE: &str = "Remuda-Write";

pub(crate) struct Tape {
    cluster: Cluster,
    pub(crate) subject: String,
    pub(crate) reader: Reader,
}

impl Cluster {
    /// The tape of `subject`, of which all up to the message at `last` counts as read.
    pub(crate) fn tape(&self, subject: String, last: u64) -> Tape {
        Tape {
            cluster: self.clone(),
            reader: Reader::new(&self.0.kept, subject.clone(), last),
            subject,
        }
    }

    /// Stores a message if the last of its subject is the one at `last`, and gives its place. With
    /// `None`, another has come first, or else this one was stored and another has followed it.
    pub(crate) async fn write_after(
        &self,
        (stream, subject, last): (&Stream, &str, u64),
        message: PublishMessage,
    ) -> Result<Option<u64>> {
        let mark = format!("{:x}", random_bits());
        let message = message.expected_last_subject_sequence(last).header(WRITE, &*mark);
        let mut attempts = 0;
        let publish = || {
            attempts += 1;
            let sent = self.0.jetstream.send_publish(subject.to_owned(), message.clone());
            async {
                match async { sent.await?.await }.await {
                    Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(None),
                    stored => stored.map(|stored| Some(stored.sequence)),
                }
            }
        };
        let stored = persist(publish).await?;
        if stored.is_some() || attempts == 1 {
            return Ok(stored);
        }
        let latest = last_of(stream, subject).await?;
        let is_own = |headers: &async_nats::HeaderMap| {
            headers.get(WRITE).is_some_and(|it| it.as_str() == mark)
        };
        Ok(latest.filter(|latest| is_own(&latest.headers)).map(|own| own.sequence))
    }

    /// Erases the messages of some subjects, for good.
    pub(crate) async fn erase(&self, stream: &Stream, filter: &str) -> Result<()> {
        persist(|| stream.purge().filter(filter).into_future()).await.map(drop)
    }

    /// The same for those before the place `seq`.
    pub(crate) async fn erase_before(&self, stream: &Stream, filter: &str, seq: u64) -> Result<()> {
        persist(|| stream.purge().filter(filter).sequence(seq).into_future()).await.map(drop)
    }
}

impl Tape {
    pub(crate) fn last(&self) -> u64 {
        self.reader.last
    }

    /// The records that are new since it was last read or written.
    pub(crate) async fn read(&mut self) -> Result<Vec<Record>> {
        self.reader.rest().await
    }

    /// Gives `visit` each of those, and its place. An error loses none for the next time.
    pub(crate) async fn visit<T: DeserializeOwned>(
        &mut self,
        mut visit: impl FnMut(u64, T),
    ) -> Result<()> {
        loop {
            let before = self.last();
            let Some(page) = self.reader.page().await? else { return Ok(()) };
            let read = page.iter().map(|it| Ok((it.seq, decode(&self.subject, &it.bytes)?)));
            let read =
                read.collect::<Result<Vec<_>>>().inspect_err(|_| self.reader.last = before)?;
            read.into_iter().for_each(|(seq, value)| visit(seq, value));
        }
    }

    /// The same as [`append`](Self::append), for a tape that nobody holds, and past what a writer has left
    /// half done. After `false`, it must not be used again.
    pub(crate) async fn append_unless_grown(&mut self, bytes: Vec<u8>) -> Result<bool> {
        Ok(self.append(bytes.clone(), None).await?
            || self.read().await?.is_empty() && self.append(bytes, None).await?)
    }

    /// Adds a record, and says whether it could: it cannot if there is one that this has not read.
    pub(crate) async fn append(&mut self, bytes: Vec<u8>, holder: Option<&str>) -> Result<bool> {
        let (bytes, most) = (Bytes::from(bytes), self.cluster.most_bytes());
        let (pieces, mut last) = (bytes.len().div_ceil(most).max(1), self.last());
        for piece in 1..=pieces {
            let payload = bytes.slice((piece - 1) * most..bytes.len().min(piece * most));
            let mut message = PublishMessage::build().payload(payload);
            if pieces > 1 {
                message = message.header(PIECE, format!("{piece}/{pieces}"));
            }
            // A tape is let go only with the whole of its last record.
            if let Some(holder) =
                holder.or(self.reader.holder.as_deref().filter(|_| piece < pieces))
            {
                message = message.header(HOLDER, holder);
            }
            let at = (&self.cluster.0.kept, &*self.subject, last);
            let Some(stored) = self.cluster.write_after(at, message).await? else {
                return Ok(false);
            };
            last = stored;
        }
        (self.reader.last, self.reader.holder) = (last, holder.map(Into::into));
        Ok(true)
    }
}

/// A tape that many tasks follow together, with when the last read of it that succeeded began.
pub(crate) struct SharedTape(Mutex<(Tape, Option<Instant>)>);

impl SharedTape {
    pub(crate) fn new(cluster: &Cluster, subject: String) -> Self {
        Self(Mutex::new((cluster.tape(subject, 0), None)))
    }

    /// Ends once all that was stored before this call has been visited. One read serves all who wait for it.
    pub(crate) async fn catch_up<T: DeserializeOwned>(
        &self,
        visit: impl FnMut(u64, T),
    ) -> Result<()> {
        let asked = Instant::now();
        let (tape, read_at) = &mut *self.0.lock().await;
        if read_at.is_none_or(|read_at| read_at <= asked) {
            let began = Instant::now();
            tape.visit(visit).await?;
            *read_at = Some(began);
        }
        Ok(())
    }

    /// The tape, to write to. Nobody reads it meanwhile.
    pub(crate) async fn lock(&self) -> MappedMutexGuard<'_, Tape> {
        MutexGuard::map(self.0.lock().await, |(tape, _)| tape)
    }
}
