//! Handing runs to a cluster, speaking to them, and following them.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use remuda_engine::{Commission, Order, Placement, Resume};
use remuda_journal::JournalError;
use remuda_policy::Fingerprint;
use remuda_types::{Answer, Assignment, Cast, Event, InputId, Outcome, RunId, Status, Text};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Cluster, Result, decode, encode,
    link::PATIENCE,
    merge::Merge,
    queue::{Item, Lane, Source, Work},
    reader::Reader,
    roster::{OTHER_FILE, Roster},
    subjects,
    words::{Terms, Word},
};

/// How long a follower waits for a hint before it looks unasked.
const UNASKED: Duration = Duration::from_secs(2);
/// The events that are stored within this time are read together.
const BREATH: Duration = Duration::from_millis(5);

/// A run in the cluster's list.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listed {
    pub(crate) run: RunId,
    pub(crate) team: Text,
    pub(crate) inputs: u64,
    pub(crate) is_served: bool,
}

/// A run as far as it has been read.
pub(crate) struct View {
    pub(crate) run: RunId,
    reader: Reader,
    pub(crate) merge: Merge,
}

impl View {
    pub(crate) fn new(cluster: &Cluster, run: &RunId) -> Self {
        Self::of(cluster, run, "*")
    }

    fn of(cluster: &Cluster, run: &RunId, tapes: &str) -> Self {
        let reader = Reader::new(&cluster.0.kept, subjects::of_run(run, tapes), 0);
        Self { run: run.clone(), reader, merge: Merge::default() }
    }

    /// The next events, or `None` if there is nothing new.
    pub(crate) async fn page(&mut self) -> Result<Option<Vec<Event>>> {
        let Some(records) = self.reader.page().await? else { return Ok(None) };
        let events = records.iter().map(|record| self.merge.apply(record));
        Ok(Some(events.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()))
    }

    /// Reads to the end, and gives the name of the run's team. One that no node does has none.
    async fn catch_up(&mut self) -> Result<Text> {
        while self.page().await?.is_some() {}
        let team =
            self.merge.said.terms.as_ref().map(|(_, it)| it.commission.session.cast.team.clone());
        let is_there = self.reader.last > 0;
        is_there
            .then(|| team.unwrap_or_default())
            .ok_or_else(|| JournalError(format!("there is no run {}", self.run)))
    }
}

impl Cluster {
    /// Every run, oldest first.
    pub(crate) async fn listed(&self) -> Result<Vec<Listed>> {
        let records = Reader::new(&self.0.latest, subjects::RUNS.into(), 0).rest().await?;
        records.iter().map(|record| decode(&record.subject, &record.bytes)).collect()
    }

    /// Adds a word after the one at `after`, with the work that it calls for. Says whether it could.
    async fn say(
        &self,
        (team, run, after): (&str, &RunId, u64),
        word: &Word,
        work: &[Work],
    ) -> Result<bool> {
        let items = || {
            work.iter().map(|work| Item { run: run.clone(), after, work: work.clone() }).collect()
        };
        let (mut tape, began) = (self.tape(subjects::of_run(run, "words"), after), Instant::now());
        self.enqueue(team, Lane::Prompt, items()).await?;
        let is_said = tape.append_unless_grown(encode(word)?).await?;
        self.hint(subjects::named("said", &run.0)).await;
        self.hint(subjects::named("moved", &run.0)).await;
        // Its nodes may have given up waiting.
        if is_said && began.elapsed() > PATIENCE {
            self.enqueue(team, Lane::Prompt, items()).await?;
        }
        Ok(is_said)
    }

    /// Gives each of `orders` to a run. An answer to a call that has one already must be the same.
    pub(crate) async fn order(&self, run: &RunId, orders: Vec<Order>) -> Result<()> {
        // Only an answer has to find the inputs that it is for.
        let has_answer = orders.iter().any(|order| matches!(order, Order::Answer(..)));
        let mut view = View::of(self, run, if has_answer { "*" } else { "words" });
        for order in orders {
            loop {
                let (team, mut holders) = (view.catch_up().await?, Vec::new());
                if let Order::Answer(id, answer) = &order {
                    match view.merge.said.answers.get(id) {
                        Some((_, first)) if first == answer => break,
                        Some(_) => {
                            return Err(JournalError(format!(
                                "the call {id} has been decided already"
                            )));
                        }
                        None => holders = view.merge.holding(&[id]),
                    }
                }
                let work: Vec<_> =
                    holders.into_iter().map(|it| Work::Input(it, Source::After(0))).collect();
                if self
                    .say((&team, run, view.merge.said.last), &Word::Order(order.clone()), &work)
                    .await?
                {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Hands in one answer for these held calls of `run`, whose inputs then go on. It blocks.
    pub fn answer(&self, run: &RunId, ids: &[String], answer: &Answer) -> Result<()> {
        let (run, orders) =
            (run.clone(), ids.iter().map(|id| Order::Answer(id.clone(), answer.clone())).collect());
        self.block(|cluster| async move { cluster.order(&run, orders).await })
    }

    /// The client of the team of this name, whose nodes must have this `version` of it.
    pub async fn client(&self, team: &str, version: &str) -> Result<(Client, Nodes)> {
        let roster = Roster::read(self, team).await?;
        let entry = roster.entry.lock().clone();
        let Some((known, cast)) = entry.cast else {
            return Err(roster.refusal("has never had a node: start one with `remuda worker`"));
        };
        if *known != *version || entry.version != known {
            let older = "A run from before a change goes on with `resume --failed --team FILE`";
            return Err(roster.refusal(&format!("{OTHER_FILE}. {older}")));
        }
        let nodes = Nodes { are_up: roster.has("node").await, secrets: entry.secrets };
        Ok((Client { cluster: self.clone(), roster, cast, version: known }, nodes))
    }
}

/// Has a team's nodes do its runs.
pub struct Client {
    cluster: Cluster,
    roster: Roster,
    cast: Cast,
    version: Text,
}

/// What a client learns of a team's nodes.
pub struct Nodes {
    /// Whether any was up. With none, runs wait for one.
    pub are_up: bool,
    /// By which to mask their keys, should one be in an error or a transcript.
    pub secrets: Vec<Fingerprint>,
}

impl Client {
    /// What the ids in the events of the team's nodes stand for.
    pub fn cast(&self) -> &Cast {
        &self.cast
    }

    fn terms(&self, commission: Commission) -> Terms {
        let (commission, version) = (Arc::new(commission), self.version.clone());
        Terms { commission, version, reopened: None, how: Resume::default(), ending: None }
    }

    /// Packs small inputs together, and gives a large one a record of its own.
    async fn store(&self, run: &RunId, inputs: &[Assignment]) -> Result<()> {
        let mut tape = self.cluster.tape(subjects::of_run(run, "inputs"), 0);
        let mut encoded =
            (0..inputs.len()).map(|at| encode(&(InputId::at(at), &inputs[at]))).peekable();
        while let Some(first) = encoded.next() {
            let (mut record, room) = ([&b"["[..], &first?].concat(), self.cluster.most_bytes() / 2);
            let fits = |record: &[u8], next: &Result<Vec<u8>>| {
                next.as_ref().is_ok_and(|next| record.len() + next.len() + 2 <= room)
            };
            while let Some(next) = encoded.next_if(|next| fits(&record, next)) {
                record.push(b',');
                record.extend(next?);
            }
            record.push(b']');
            if !tape.append(record, None).await? {
                return Err(JournalError(format!("the cluster has a run {run} already")));
            }
        }
        Ok(())
    }
}

impl Placement for Client {
    fn start<'a>(
        &'a self,
        run: &'a RunId,
        commission: Commission,
        inputs: Vec<Assignment>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            // A server may have been up since before the team's file was changed.
            self.roster.refresh().await?;
            if self.roster.entry.lock().version != self.version {
                return Err(self.roster.refusal(OTHER_FILE));
            }
            let (team, is_served) = (self.cast.team.clone(), commission.caller.is_some());
            let listed =
                encode(&Listed { run: run.clone(), team, inputs: commission.inputs, is_served })?;
            let subject = subjects::named("state.run", &run.0);
            tokio::try_join!(self.store(run, &inputs), self.cluster.put(&subject, listed))?;
            let work = if inputs.len() == 1 {
                Work::Input(InputId(0), Source::After(0))
            } else {
                Work::Spread
            };
            let word = Word::Terms(Arc::new(self.terms(commission)));
            self.cluster.say((&self.cast.team, run, 0), &word, &[work]).await.map(drop)
        })
    }

    fn resume<'a>(
        &'a self,
        run: &'a RunId,
        known: u64,
        commission: Commission,
        how: Resume,
        ending: Option<Outcome>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut view = View::new(&self.cluster, run);
            loop {
                let team = view.catch_up().await?;
                if !view.merge.is_resting || view.merge.count != known {
                    return Ok(());
                }
                let again = view.merge.unfinished().filter(|(_, it)| {
                    how.failed || it.is_none_or(|it| it.status != Status::Failed)
                });
                let (reopened, ending) =
                    (Some(again.map(|(input, _)| input).collect()), ending.clone());
                let word = Word::Terms(Arc::new(Terms {
                    reopened,
                    how,
                    ending,
                    ..self.terms(commission.clone())
                }));
                if self
                    .cluster
                    .say((&team, run, view.merge.said.last), &word, &[Work::Spread])
                    .await?
                {
                    return Ok(());
                }
            }
        })
    }

    fn say<'a>(&'a self, run: &'a RunId, order: Order) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.cluster.order(run, vec![order]))
    }

    fn follow(&self, run: &RunId, from: u64) -> BoxStream<'static, Result<Event>> {
        let (cluster, view) = (self.cluster.clone(), View::new(&self.cluster, run));
        let hints = subjects::named("moved", &run.0);
        let begin = async move {
            let hints = cluster.0.client.subscribe(hints).await;
            let hints = hints.map_err(|error| JournalError(error.to_string()))?;
            let follower = Follower { cluster, view, hints, from, unread: VecDeque::new() };
            Ok(stream::try_unfold(follower, Follower::next))
        };
        stream::once(begin).try_flatten().boxed()
    }
}

struct Follower {
    cluster: Cluster,
    view: View,
    hints: async_nats::Subscriber,
    from: u64,
    unread: VecDeque<Event>,
}

impl Follower {
    async fn next(mut self) -> Result<Option<(Event, Self)>> {
        while self.unread.is_empty() {
            let records = match self.view.reader.page().await {
                Ok(None) if self.view.merge.is_resting => return Ok(None),
                Ok(Some(records)) => records,
                Ok(None) => {
                    drop(timeout(UNASKED, self.hints.next()).await);
                    sleep(BREATH).await;
                    while let Some(Some(_)) = self.hints.next().now_or_never() {}
                    continue;
                }
                // The run goes on when NATS is back, so its follower does too.
                Err(error) => {
                    self.cluster.warn(error);
                    continue;
                }
            };
            for record in &records {
                let events = self.view.merge.apply(record)?;
                self.unread.extend(events.into_iter().filter(|event| event.seq >= self.from));
            }
        }
        Ok(self.unread.pop_front().zip(Some(self)))
    }
}
