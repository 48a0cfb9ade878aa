//! One input on a node: taking it over, doing it, and letting it go.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use remuda_engine::{Line, NewRun, Part, Probe, Resume, Run};
use remuda_journal::{JournalError, PAUSED, SHUTDOWN};
use remuda_types::{
    Assignment, Event, EventKind, InputId, Origin, Outcome, RunId, Status, TaskId, Text,
};
use tokio::time::sleep;

use crate::{
    Result,
    course::is_handed_on,
    decode,
    listener::Listener,
    node::{Next, Works},
    queue::Source,
    roster::LOOK,
    subjects,
    writer::Writer,
};

/// An input that has outlived this many nodes in a row may be what ends them.
const MOST_LOST: u32 = 10;
/// Long enough for a call that was let through just before a wind-down to be on record.
const GLANCE: Duration = Duration::from_millis(20);

/// Does an input for as long as it is due. `number` is that of the item by which it came.
pub(crate) async fn attend(
    works: &Arc<Works>,
    (item, delivery): (u64, i64),
    (run, input, source): (&RunId, InputId, &Source),
    listener: &Listener,
) -> Result<Next> {
    loop {
        let Some((revision, terms)) = listener.said.lock().terms.clone() else {
            return Ok(Next::Finish);
        };
        let key = subjects::key(run, input, terms.commission.inputs);
        let opened = works.cluster.open(&key).await?;
        let holder = opened.tape.reader.holder.as_deref().and_then(|holder| holder.split_once('/'));
        match holder.and_then(|(theirs, count)| theirs.parse().ok().zip(count.parse::<i64>().ok()))
        {
            Some((theirs, later)) if theirs == item && later >= delivery => return Ok(Next::Leave),
            // That item brings the input back if its node is lost, unless a late word has taken it off.
            Some((theirs, _)) if theirs != item && works.cluster.is_queued(theirs).await? => {
                return Ok(Next::Again(LOOK));
            }
            _ => {}
        }
        let is_due = opened.course.is_due(input, &listener.said.lock());
        if !is_due && holder.is_none() {
            return Ok(Next::Finish);
        }
        if works.draining.is_cancelled() {
            return Ok(Next::Again(Duration::ZERO));
        }
        let (id, events, lost) =
            (opened.course.id.clone(), opened.course.events, opened.course.holders);
        let assignment =
            if events == 0 { Some(find(works, run, input, source).await?) } else { None };
        let Some(writer) = works.journal.take(&key, opened, format!("{item}/{delivery}")).await?
        else {
            continue;
        };
        let reopened = terms.reopened.as_ref().map(|reopened| reopened.len() as u64);
        let (commission, siblings) =
            (terms.commission.clone(), reopened.unwrap_or(terms.commission.inputs));
        let part = Part { run: run.clone(), input, key, commission, revision, siblings };
        let fault = match lost {
            _ if terms.version != works.version => {
                Some("the cluster's team file has changed since this run was started".into())
            }
            MOST_LOST.. => {
                Some(format!("{MOST_LOST} nodes in a row were lost while they had this input"))
            }
            _ => None,
        };
        let session =
            Session { works, listener, writer: &writer, fault: fault.map(Outcome::failed) };
        let ended = match assignment {
            _ if !is_due => Ok(None),
            Some(assignment) => {
                Ok(session.run(works.engine.start_part(part, assignment), input).await)
            }
            None => session.resume(part, terms.how, (id.unwrap_or_default(), events)).await,
        };
        writer.close();
        writer.ended.cancelled().await;
        if let Some(failure) = writer.failure() {
            works.cluster.warn(failure);
            return Ok(Next::Leave);
        }
        match ended? {
            _ if !is_due => {}
            Some(outcome) if is_handed_on(&outcome) => return Ok(Next::Again(Duration::ZERO)),
            // An answer may have come just as it was ending.
            Some(outcome) if outcome.status == Status::Waiting => listener.catch_up().await?,
            _ => return Ok(Next::Finish),
        }
    }
}

async fn find(works: &Works, run: &RunId, input: InputId, source: &Source) -> Result<Assignment> {
    let mut tape = match source {
        Source::Here(assignment) => return Ok((**assignment).clone()),
        Source::After(place) => works.cluster.tape(subjects::of_run(run, "inputs"), *place),
    };
    while let Some(page) = tape.reader.page().await? {
        for record in page {
            let given: Vec<(InputId, Assignment)> = decode(&record.subject, &record.bytes)?;
            if let Some((_, found)) = given.into_iter().find(|(own, _)| *own == input) {
                return Ok(found);
            }
        }
    }
    Err(JournalError(format!("the run {run} has lost its input {}", input.0)))
}

struct Session<'a> {
    works: &'a Arc<Works>,
    listener: &'a Listener,
    writer: &'a Writer,
    /// Why it has to fail without doing anything.
    fault: Option<Outcome>,
}

impl Session<'_> {
    /// `id` and `events` are the input's name, and how many events it has.
    async fn resume(
        &self,
        part: Part,
        how: Resume,
        (id, events): (Text, u64),
    ) -> Result<Option<Outcome>> {
        self.listener.catch_up().await?;
        let (engine, input) = (self.works.engine.clone(), part.input);
        // Whether it is due has been settled, and so has the team that it may go on with.
        let how = Resume { failed: true, accept_team: how.accept_team || self.fault.is_some() };
        let read = tokio::task::spawn_blocking(move || engine.resume_part(part, how)).await;
        let why = match read.map_err(|error| JournalError(error.to_string()))? {
            Ok(new) => return Ok(self.run(new, input).await),
            Err(remuda_engine::Error::Journal(error)) if self.fault.is_none() => return Err(error),
            Err(error) => error.to_string(),
        };
        let outcome = Outcome::failed(why);
        let finished = EventKind::RunFinished {
            status: outcome.status,
            reason: outcome.reason.clone(),
            detail: None,
        };
        for (seq, kind) in
            (events..).zip([EventKind::InputFinished { input, id, outcome }, finished])
        {
            self.writer.append(&Arc::new(Event { seq, at: Duration::ZERO, origin: None, kind }));
        }
        Ok(None)
    }

    /// Gives how the input ended.
    async fn run(&self, new: NewRun, input: InputId) -> Option<Outcome> {
        let (calls, stop) = (Arc::new(Calls::default()), self.listener.said.lock().stop.clone());
        let new = self.fault.clone().or(stop).into_iter().fold(new, NewRun::stopped);
        let run = new.probe(calls.clone()).start();
        let (works, shutdown) = (
            self.works,
            Outcome { reason: Some(SHUTDOWN.into()), ..Outcome::bare(Status::Cancelled) },
        );
        let steer = async {
            let cause = tokio::select! {
                cause = self.obey(&run, input) => cause,
                () = works.draining.cancelled() => shutdown.clone(),
                () = self.writer.ended.cancelled() => Outcome::bare(Status::Cancelled),
            };
            if matches!(cause.reason.as_deref(), Some(SHUTDOWN | PAUSED)) {
                works.closing.run_until_cancelled(calls.wind_down(&run)).await;
            }
            run.stop(cause);
            std::future::pending().await
        };
        let report = tokio::select! {
            report = run.report() => report,
            never = steer => never,
        };
        let result = report.results.into_iter().next()?;
        Some(Outcome { reason: result.reason, ..Outcome::bare(result.status) })
    }

    /// Cancels the tasks that it is told to, and ends when the run is to stop.
    async fn obey(&self, run: &Run, input: InputId) -> Outcome {
        loop {
            let heard = self.listener.heard.notified();
            let (stop, cancelled) = {
                let said = self.listener.said.lock();
                let own = said.cancelled.iter().filter(|task| task.input == input);
                (said.stop.clone(), own.copied().collect::<Vec<_>>())
            };
            cancelled.into_iter().for_each(|task| _ = run.cancel_task(task));
            match stop {
                Some(cause) => return cause,
                None => heard.await,
            }
        }
    }
}

/// The requests and tools that are under way, by task and call.
#[derive(Default)]
struct Calls(Mutex<BTreeSet<(TaskId, Option<u32>)>>);

impl Calls {
    /// Starts no more, and waits for those, so that a stop leaves no outcome unknown.
    async fn wind_down(&self, run: &Run) {
        run.wind_down();
        sleep(GLANCE).await;
        while !self.0.lock().is_empty() {
            sleep(GLANCE).await;
        }
    }
}

impl Probe for Calls {
    fn event(&self, event: &Event) {
        let (Some(Origin { task, .. }), calls) = (event.origin, &mut *self.0.lock()) else {
            return;
        };
        match event.kind {
            EventKind::ModelRequested { .. } => _ = calls.insert((task, None)),
            EventKind::ModelReplied { .. } | EventKind::ModelFailed { .. } => {
                _ = calls.remove(&(task, None))
            }
            EventKind::ToolStarted { call, .. } => _ = calls.insert((task, Some(call))),
            EventKind::CallFinished { call, .. } => _ = calls.remove(&(task, Some(call))),
            EventKind::TaskFinished { .. } => calls.retain(|(own, _)| *own != task),
            _ => {}
        }
    }

    fn waits(&self, _: Origin, _: Line) {}
}
