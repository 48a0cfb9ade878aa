//! Where a team's nodes keep their slices and their runs' facts.

use std::time::Duration;

use async_nats::jetstream::message::PublishMessage;
use futures_util::future::BoxFuture;
use remuda_engine::{Commons, Revised};
use remuda_types::{RunId, Text};

use crate::{Cluster, Result, reader::last_of, subjects};

pub(crate) struct TeamCommons {
    pub(crate) cluster: Cluster,
    pub(crate) team: Text,
    pub(crate) lease: Duration,
}

impl Commons for TeamCommons {
    fn lease(&self) -> Duration {
        self.lease
    }

    fn read<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Revised>> {
        Box::pin(async move {
            let last = last_of(&self.cluster.0.latest, &subjects::limit(&self.team, name)).await?;
            Ok(last.map(|last| (last.sequence, last.payload.into())).unwrap_or_default())
        })
    }

    fn swap<'a>(
        &'a self,
        name: &'a str,
        (last, record): Revised,
    ) -> BoxFuture<'a, Result<Option<u64>>> {
        Box::pin(async move {
            let (subject, message) =
                (subjects::limit(&self.team, name), PublishMessage::build().payload(record.into()));
            self.cluster.write_after((&self.cluster.0.latest, &subject, last), message).await
        })
    }

    fn facts<'a>(
        &'a self,
        run: &'a RunId,
        after: u64,
    ) -> BoxFuture<'a, Result<Revised<Vec<Vec<u8>>>>> {
        Box::pin(async move {
            let mut tape = self.cluster.tape(subjects::of_run(run, "facts"), after);
            let records = tape.read().await?;
            // A record whose last piece has yet to come is read again from its first.
            let last = records.last().map_or(after, |last| last.seq);
            Ok((last, records.into_iter().map(|record| record.bytes).collect()))
        })
    }

    fn add_facts<'a>(
        &'a self,
        run: &'a RunId,
        (last, entry): Revised,
    ) -> BoxFuture<'a, Result<Option<u64>>> {
        Box::pin(async move {
            let mut tape = self.cluster.tape(subjects::of_run(run, "facts"), last);
            Ok(tape.append_unless_grown(entry).await?.then(|| tape.last()))
        })
    }
}
