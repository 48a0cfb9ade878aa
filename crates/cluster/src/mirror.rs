//! Copies of a cluster's runs in a local journal, so that all which reads one can read them.
//!
//! Every method here blocks.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use remuda_journal::{Journal, JournalError, Lease, PAUSED, RunRow, RunStatus, SqliteJournal};
use remuda_types::{Outcome, RunId, Status, unix_ms};

use crate::{
    Cluster, Result,
    client::View,
    decode,
    reader::{Reader, last_of},
    subjects,
};

/// How many runs are read at once.
const AT_ONCE: usize = 16;

impl Cluster {
    /// Adds to `mirror` what it lacks of these runs, in this order, and the answers that wait to be
    /// used. Gives a lease on each that is under way.
    pub fn copy(&self, runs: Vec<RunId>, mirror: &SqliteJournal) -> Result<Vec<Lease>> {
        let mirror = mirror.clone();
        self.block(|cluster| async move {
            let read = runs.into_iter().map(|run| {
                let (mut view, mut events) = (View::new(&cluster, &run), Vec::new());
                async move {
                    while let Some(page) = view.page().await? {
                        events.extend(page);
                    }
                    Ok((view, events))
                }
            });
            let (mut read, mut leases) =
                (stream::iter(read.collect::<Vec<_>>()).buffered(AT_ONCE), Vec::new());
            while let Some((View { run, merge, .. }, events)) = read.try_next().await? {
                let (lease, known) = (mirror.lease(&run)?, mirror.count(&run)?);
                let new = events.into_iter().skip_while(|event| event.seq < known);
                new.for_each(|event| mirror.append(&run, &Arc::new(event)));
                mirror.acknowledge(&run).await?;
                // One that has been used is refused, which is as it should be.
                merge
                    .said
                    .answers()
                    .into_iter()
                    .for_each(|(id, answer)| drop(mirror.answer(&[id], answer)));
                leases.extend((!merge.is_resting).then_some(lease));
            }
            Ok(leases)
        })
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> Result<Vec<RunId>> {
        self.block(|cluster| async move {
            Ok(cluster.listed().await?.into_iter().map(|it| it.run).collect())
        })
    }

    /// Brings `mirror` up to date with the runs that servers of the team of this name have started. From
    /// then on, it does so again for one that is set going from elsewhere while nothing here follows it.
    pub fn copy_served(&self, team: &str, mirror: &SqliteJournal) -> Result<()> {
        let (cluster, own) = (self.clone(), mirror.clone());
        self.on_words(move |run| {
            if own.count(&run).is_ok_and(|count| count > 0) && own.lease(&run).is_ok() {
                drop(cluster.copy(vec![run], &own));
            }
        })?;
        let is_over = |row: &RunRow| row.status == RunStatus::Ended(Status::Completed);
        let over: BTreeSet<_> =
            mirror.runs(usize::MAX)?.into_iter().filter(is_over).map(|row| row.run).collect();
        let listed = self.block(|cluster| async move { cluster.listed().await })?.into_iter();
        let served =
            listed.filter(|it| it.is_served && *it.team == *team && !over.contains(&it.run));
        self.copy(served.map(|it| it.run).collect(), mirror).map(drop)
    }

    /// The runs that `text` could name: the one with that id, or else those whose ids start or end so.
    /// `last` is the newest.
    pub fn named(&self, text: &str) -> Result<Vec<RunId>> {
        let (text, subject) =
            (text.trim().to_lowercase(), subjects::named("state.run", text.trim()));
        if self
            .block(|cluster| async move { last_of(&cluster.0.latest, &subject).await })?
            .is_some()
        {
            return Ok(vec![RunId(text.into())]);
        }
        let fits =
            |run: &RunId| text == "last" || run.0.starts_with(&text) || run.0.ends_with(&text);
        Ok(self
            .runs()?
            .into_iter()
            .rev()
            .filter(fits)
            .take(if text == "last" { 1 } else { 2 })
            .collect())
    }

    /// The runs that hold these calls, or with `None` any call.
    pub fn holding(&self, ids: Option<&[String]>) -> Result<Vec<RunId>> {
        let subjects: Vec<_> = match ids {
            Some(ids) => ids.iter().map(|id| subjects::named("state.held", id)).collect(),
            None => vec![subjects::HELD.into()],
        };
        self.block(|cluster| async move {
            let mut runs = BTreeSet::new();
            for subject in subjects {
                for record in Reader::new(&cluster.0.latest, subject, 0).rest().await? {
                    runs.insert(decode(&record.subject, &record.bytes)?);
                }
            }
            Ok(runs.into_iter().collect())
        })
    }

    /// Gives `heard` each run that anything is said to from now on, for as long as this connection lasts.
    /// It may miss some while the connection is broken.
    fn on_words(&self, heard: impl Fn(RunId) + Send + Sync + 'static) -> Result<()> {
        self.block(|cluster| async move {
            let hints = cluster.0.client.subscribe(subjects::SAID).await;
            let hints = hints.map_err(|error| JournalError(error.to_string()))?;
            let heard = Arc::new(heard);
            tokio::spawn(hints.for_each(move |hint| {
                let (heard, run) =
                    (heard.clone(), hint.subject.rsplit('.').next().map(|run| RunId(run.into())));
                // On a thread that may block.
                async { drop(tokio::task::spawn_blocking(move || run.map(&*heard)).await) }
            }));
            Ok(())
        })
    }

    /// Erases the runs that rest and have had no event for `older_than`, and says how many. Those that
    /// are waiting, paused or stopped are kept unless `unfinished` is set.
    pub fn prune(&self, older_than: Duration, unfinished: bool) -> Result<u64> {
        let before = Duration::from_millis(unix_ms()).saturating_sub(older_than);
        self.block(|cluster| async move {
            let (mut erased, (kept, latest)) = (0, (&cluster.0.kept, &cluster.0.latest));
            for listed in cluster.listed().await? {
                let (run, mut view) = (&listed.run, View::new(&cluster, &listed.run));
                let entry = subjects::named("state.run", &run.0);
                // One that is just being handed over may be listed before it has a tape.
                let last = match last_of(kept, &subjects::of_run(run, "*")).await? {
                    None => last_of(latest, &entry).await?,
                    last => last,
                };
                if last.is_some_and(|last| {
                    last.time.unix_timestamp_nanos() > before.as_nanos() as i128
                }) {
                    continue;
                }
                while view.page().await?.is_some() {}
                let mut ended = view.merge.unfinished().filter_map(|(_, outcome)| outcome);
                let is_under_way = view.merge.count > 0 && !view.merge.is_resting;
                if is_under_way || !unfinished && ended.any(may_go_on) {
                    continue;
                }
                let held = view.merge.held().map(|id| subjects::named("state.held", id));
                let beneath = [
                    subjects::limit(&listed.team, &run.0),
                    subjects::named("state.exported", &run.0),
                ];
                for filter in held.chain(beneath.map(|it| it + ".>")).collect::<Vec<_>>() {
                    cluster.erase(latest, &filter).await?;
                }
                cluster.erase(kept, &subjects::of_run(run, ">")).await?;
                cluster.erase(kept, &subjects::memories_of(run)).await?;
                cluster.erase(latest, &entry).await?;
                erased += 1;
            }
            Ok(erased)
        })
    }
}

fn may_go_on(Outcome { status, reason, .. }: &Outcome) -> bool {
    matches!(
        (status, reason.as_deref()),
        (Status::Waiting | Status::Stopped, _) | (Status::Cancelled, Some(PAUSED))
    )
}
