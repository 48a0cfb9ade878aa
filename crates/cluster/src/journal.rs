//! The journal as a replicated stream.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_journal::{FileLabels, Journal, JournalError, Lease, Memories};
use remuda_types::{Answer, Event, InputId, RunId, Status};

use crate::{
    Cluster, Result,
    course::{Course, events_of},
    decode,
    labels::Labels,
    listener::Listener,
    memories::SharedMemories,
    reader::last_of,
    subjects,
    tape::Tape,
    writer::Writer,
};

/// Keeps each run's events on one subject of a JetStream stream. On a node, each input is such a run.
///
/// Its reads block their thread for one request to NATS, or more.
#[derive(Clone)]
pub struct NatsJournal(Arc<Shared>);

struct Shared {
    cluster: Cluster,
    holder: String,
    /// With whether a [`Lease`] has been given out for each.
    writers: Mutex<HashMap<RunId, (Arc<Writer>, bool)>>,
    listeners: Mutex<HashMap<RunId, Weak<Listener>>>,
    labels: Arc<Labels>,
    memories: Arc<SharedMemories>,
}

struct Leased(Arc<Writer>);

impl Drop for Leased {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// One input's tape, read to its end.
pub(crate) struct Opened {
    pub(crate) tape: Tape,
    pub(crate) course: Course,
}

impl Cluster {
    pub(crate) async fn open(&self, key: &RunId) -> Result<Opened> {
        let (mut tape, mut course) = (self.tape(subjects::events(key), 0), Course::default());
        while let Some(page) = tape.reader.page().await? {
            page.iter().try_for_each(|record| course.apply(record).map(drop))?;
        }
        Ok(Opened { tape, course })
    }
}

impl NatsJournal {
    /// A journal whose leases are held in the name of `holder`. A run that was left leased in that name,
    /// as by a process that was killed, is taken over, and whoever had it can write no more.
    pub fn new(cluster: &Cluster, holder: &str) -> Self {
        Self::with(cluster, holder, Labels::new(cluster, None))
    }

    pub(crate) fn with(cluster: &Cluster, holder: &str, labels: Labels) -> Self {
        Self(Arc::new(Shared {
            cluster: cluster.clone(),
            holder: subjects::token(holder),
            writers: Mutex::default(),
            listeners: Mutex::default(),
            labels: Arc::new(labels),
            memories: Arc::new(SharedMemories::new(cluster)),
        }))
    }

    /// Takes a tape over for `holder`, unless it has grown since it was read. The next
    /// [`lease`](Journal::lease) of `key` gets that right.
    pub(crate) async fn take(
        &self,
        key: &RunId,
        opened: Opened,
        holder: String,
    ) -> Result<Option<Arc<Writer>>> {
        let Opened { mut tape, course } = opened;
        // An empty tape is taken by the first write to it.
        if tape.last() > 0 && !tape.append(Vec::new(), Some(&holder)).await? {
            return Ok(None);
        }
        let writer = Writer::start(&self.0.cluster, key, tape, course.events, holder);
        self.0.writers.lock().insert(key.clone(), (writer.clone(), false));
        let (journal, key, own) = (self.clone(), key.clone(), writer.clone());
        self.0.cluster.0.threads.spawn(async move {
            own.ended.cancelled().await;
            let writers = &mut *journal.0.writers.lock();
            if writers.get(&key).is_some_and(|(writer, _)| Arc::ptr_eq(writer, &own)) {
                writers.remove(&key);
            }
        });
        Ok(Some(writer))
    }

    /// What has been said to `run`. It is kept for as long as anything holds it.
    pub(crate) fn listen(&self, run: &RunId) -> Arc<Listener> {
        let listeners = &mut *self.0.listeners.lock();
        let known = listeners.get(run).and_then(Weak::upgrade);
        let listener = known.unwrap_or_else(|| Arc::new(Listener::new(&self.0.cluster, run)));
        listeners.insert(run.clone(), Arc::downgrade(&listener));
        listener
    }

    /// Those that are held: of one run, or of all.
    pub(crate) fn listeners(&self, run: Option<&RunId>) -> Vec<Arc<Listener>> {
        let listeners = &mut *self.0.listeners.lock();
        if let Some(run) = run {
            return listeners.get(run).and_then(Weak::upgrade).into_iter().collect();
        }
        listeners.retain(|_, listener| listener.strong_count() > 0);
        listeners.values().filter_map(Weak::upgrade).collect()
    }

    fn writer(&self, key: &RunId) -> Option<Arc<Writer>> {
        self.0.writers.lock().get(key).map(|(writer, _)| writer.clone())
    }

    /// The lease on a tape that has been taken, if none has been given out.
    fn taken(&self, key: &RunId) -> Option<Lease> {
        let writers = &mut *self.0.writers.lock();
        let (writer, is_given) = writers.get_mut(key)?;
        (!std::mem::replace(is_given, true)).then(|| Box::new(Leased(writer.clone())) as Lease)
    }

    fn events(&self, key: &RunId) -> Result<Vec<Event>> {
        let mut tape = self.0.cluster.tape(subjects::events(key), 0);
        let records = self.0.cluster.block(|_| async move { tape.read().await })?;
        Ok(records.iter().map(events_of).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Journal for NatsJournal {
    fn lease(&self, run: &RunId) -> Result<Lease> {
        if let Some(lease) = self.taken(run) {
            return Ok(lease);
        }
        let (journal, key, earlier) = (self.clone(), run.clone(), self.writer(run));
        let taken = self.0.cluster.block(|cluster| async move {
            match earlier {
                Some(writer) if writer.is_closing() => writer.ended.cancelled().await,
                Some(_) => return Ok(None),
                None => {}
            }
            let (opened, holder) = (cluster.open(&key).await?, journal.0.holder.clone());
            if opened.tape.reader.holder.as_ref().is_some_and(|other| *other != holder) {
                return Ok(None);
            }
            journal.take(&key, opened, holder).await
        })?;
        taken
            .and_then(|_| self.taken(run))
            .ok_or_else(|| JournalError(format!("the run {run} is under way")))
    }

    fn answers(&self, key: &RunId) -> Result<Vec<(String, Answer)>> {
        let run = subjects::run_and_input(key).0;
        if let Some(listener) = self.listeners(Some(&run)).pop() {
            return Ok(listener.said.lock().answers());
        }
        self.0.cluster.block(|cluster| async move {
            let listener = Listener::new(&cluster, &run);
            listener.catch_up().await.map(|()| listener.said.lock().answers())
        })
    }

    fn append(&self, run: &RunId, event: &Arc<Event>) {
        self.writer(run).into_iter().for_each(|writer| writer.append(event));
    }

    fn acknowledge(&self, run: &RunId) -> BoxFuture<'_, Result<()>> {
        let unleased = || JournalError(format!("the run {run} is not leased here"));
        match self.writer(run) {
            Some(writer) => writer.acknowledge(),
            None => Box::pin(std::future::ready(Err(unleased()))),
        }
    }

    fn read(&self, run: &RunId, from: u64, count: usize) -> Result<Vec<Arc<Event>>> {
        let events = self.events(run)?.into_iter().skip_while(|event| event.seq < from);
        Ok(events.take(count).map(Arc::new).collect())
    }

    fn scan(&self, run: &RunId, visit: &mut dyn FnMut(Event)) -> Result<()> {
        let events = Some(self.events(run)?).filter(|events| !events.is_empty());
        events
            .ok_or_else(|| JournalError(format!("there is no run {run}")))?
            .into_iter()
            .for_each(visit);
        Ok(())
    }

    fn file_labels(&self) -> Option<Arc<dyn FileLabels>> {
        Some(self.0.labels.clone())
    }

    fn memory_store(&self) -> Option<Arc<dyn Memories>> {
        Some(self.0.memories.clone())
    }

    fn completed(&self, team: &str, count: usize) -> Result<Vec<RunId>> {
        let team = team.to_owned();
        self.0.cluster.block(|cluster| async move {
            let (listed, mut completed) = (cluster.listed().await?, Vec::new());
            let runs = listed.iter().rev().filter(|it| *it.team == team);
            let key = |it: &crate::client::Listed, input| {
                subjects::key(&it.run, InputId::at(input), it.inputs)
            };
            for key in runs.flat_map(|it| (0..it.inputs as usize).map(move |input| key(it, input)))
            {
                if completed.len() == count {
                    break;
                }
                let ended = cluster.open(&key).await?.course.ended;
                completed
                    .extend(ended.filter(|(_, it)| it.status == Status::Completed).map(|_| key));
            }
            Ok(completed)
        })
    }

    fn note_exported(&self, run: &RunId, seq: u64) {
        let (cluster, subject) = (self.0.cluster.clone(), subjects::exported(run));
        self.0
            .cluster
            .0
            .threads
            .spawn(async move { cluster.put(&subject, seq.to_string().into()).await });
    }

    fn exported(&self, run: &RunId) -> u64 {
        let subject = subjects::exported(run);
        let noted = self.0.cluster.block(|cluster| async move {
            let last = last_of(&cluster.0.latest, &subject).await?;
            last.map_or(Ok(0), |last| decode(&subject, &last.payload))
        });
        noted.unwrap_or(0)
    }
}
