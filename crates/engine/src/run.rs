//! A run, as the calling code holds it.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use futures_util::{StreamExt, future::BoxFuture, stream};
use remuda_journal::{JournalError, Lease, Progress, Report};
use remuda_models::Draft;
use remuda_types::{
    Answer, ApprovalRequest, Caller, EventKind, InputId, Origin, Outcome, RunId, Session, Text,
    TraceContext, unix_ms,
};
use serde_json::Value;

use crate::{
    Allowance, Commission, Engine, Events, Feed, Input, Part, Placement, Probe, Results, Resume,
    drive::{Manner, RunCore, budget, journal_failed, session},
    log::{Log, Writer},
    past::{Past, PastInput},
    spread::Handover,
};

/// The ends of the requests that a run's last session left in flight.
type Lost = Vec<(Origin, EventKind)>;

/// A run that has not started, or has yet to go on. Await it for its report, or
/// [`start`](Self::start) it.
#[must_use = "a run does nothing until it is awaited or started"]
pub struct NewRun {
    engine: Engine,
    log: Writer,
    /// For a new run, this holds only its inputs.
    past: Box<Past>,
    /// Set for a resumed run.
    again: Option<(Resume, Lost)>,
    /// Where the inputs come from, if they are not all known.
    feed: Option<Box<Feed>>,
    principal: Option<Text>,
    source: Option<Arc<Value>>,
    parent: Option<TraceContext>,
    caller: Option<Arc<Caller>>,
    ending: Option<Box<Outcome>>,
    manner: Manner,
}

impl NewRun {
    pub(crate) fn new(engine: Engine, inputs: Vec<Input>) -> Self {
        // The time and then random bits, so that ids sort by age.
        let id =
            RunId(format!("{:011x}-{:010x}", unix_ms(), remuda_types::random_bits() >> 24).into());
        let label = engine.team().spec().input;
        let inputs = inputs.into_iter().enumerate().map(|(at, input)| {
            (InputId::at(at), Box::new(PastInput::new(input.assign(at, label))))
        });
        Self::of(engine, id, Past { inputs: inputs.collect(), ..Past::default() })
    }

    pub(crate) fn of(engine: Engine, id: RunId, mut past: Past) -> Self {
        let summary = std::mem::take(&mut past.summary);
        let source = summary.session().source.clone();
        let log = Log::new(id, engine.0.clone()).after(summary, past.events, past.at);
        let (again, feed, principal, parent, caller, ending, manner) = Default::default();
        let (log, past) = (Writer(Arc::new(log), None), Box::new(past));
        Self { engine, log, past, again, feed, principal, source, parent, caller, ending, manner }
    }

    pub(crate) fn fed(engine: Engine, feed: Feed) -> Self {
        let mut new = Self::new(engine, Vec::new());
        new.log.0.probe_with(feed.probe.clone());
        new.log.0.forget_results();
        new.past.tasks_sent = feed.first_task.0;
        new.feed = Some(Box::new(feed));
        new
    }

    pub(crate) fn resumed(
        engine: Engine,
        id: RunId,
        lease: Lease,
        past: Past,
        again: (Resume, Lost),
    ) -> Self {
        let mut new = Self::of(engine, id, past);
        (new.log.1, new.again) = (Some(lease), Some(again));
        new
    }

    pub(crate) fn into_part(self, part: Part) -> Self {
        let Commission { principal, caller, parent, patient, inputs, .. } =
            (*part.commission).clone();
        self.log.0.part.get_or_init(|| part.key.clone());
        let (allowance, part) = (part.allowance(&self.engine.0), Some(Box::new(part)));
        // As in one process, each input of a batch has a trace of its own.
        let parent = parent.filter(|_| inputs == 1);
        Self { principal, caller, parent, manner: Manner { patient, allowance, part }, ..self }
    }

    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.log.0.run
    }

    /// Names the user that the run acts for. A resumed run keeps the one that it had.
    pub fn user(self, principal: impl Into<Text>) -> Self {
        Self { principal: Some(principal.into()), ..self }
    }

    /// Stores with the run whatever this program needs to build the same team again.
    pub fn source(self, source: Value) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Names the span that the run is part of, in place of the caller's. A resumed run stays in the
    /// trace that it had.
    pub fn parent(self, span: TraceContext) -> Self {
        Self { parent: Some(span), ..self }
    }

    /// Keeps the run alive until its held calls are decided or expire. Otherwise it ends as waiting
    /// once nothing else can go on and no approver is being asked.
    pub fn patient(mut self) -> Self {
        self.manner.patient = true;
        self
    }

    /// Names the tenant that the run belongs to. A resumed run keeps the one that it had.
    pub fn caller(mut self, caller: Caller) -> Self {
        self.caller = Some(Arc::new(caller));
        self
    }

    /// Has the run spend from `allowance` as well as from its own budget.
    pub fn drawing_on(mut self, allowance: &Allowance) -> Self {
        self.manner.allowance = Some(allowance.clone());
        self
    }

    /// Has this session end at once, with `cause`, and do nothing.
    pub fn stopped(mut self, cause: Outcome) -> Self {
        self.ending = Some(Box::new(cause));
        self
    }

    /// Shows `probe` each event of this session. Unlike a subscription, that keeps no event in memory.
    pub fn probe(self, probe: Arc<dyn Probe>) -> Self {
        self.log.0.probe_with(probe);
        self
    }

    /// Subscribes to the run's events, from the first of this session.
    pub fn events(&self) -> Events {
        Events::new(&self.log.0)
    }

    /// The text of the first input's answer while a model streams it.
    pub fn draft(&self) -> Draft {
        self.log.0.draft.get_or_init(Draft::default).clone()
    }

    /// Starts the run in the background of the current tokio runtime.
    pub fn start(self) -> Run {
        match self.engine.0.placement.clone() {
            Some(placement) => self.place(placement),
            None => self.start_here(),
        }
    }

    fn place(self, placement: Arc<dyn Placement>) -> Run {
        let Self {
            engine: Engine(engine),
            log,
            mut past,
            again,
            source,
            parent,
            ending,
            manner,
            ..
        } = self;
        let inputs = std::mem::take(&mut past.inputs).into_values().map(|input| input.assignment);
        let (totals, budget) = (log.0.summary(|it| it.totals().clone()), budget(&engine, None));
        let count = if again.is_some() { totals.inputs } else { inputs.len() as u64 };
        let commission = Commission {
            session: session(&engine, budget, count, source, None),
            inputs: count,
            principal: self.principal,
            caller: self.caller,
            budget: (budget.run_limits(), budget.time),
            spent: totals.usage,
            pools: manner.allowance.as_ref().map(|it| it.pools.clone()).unwrap_or_default(),
            parent: engine
                .tracer
                .iter()
                .fold(parent, |parent, tracer| tracer.tracing(parent).parent),
            patient: manner.patient,
        };
        let (known, core) = (past.events, RunCore::open(engine, log.0.clone(), *past, manner));
        ending.iter().for_each(|cause| core.halt.throw((**cause).clone()));
        let handover = match again {
            Some((how, _)) => Handover::Again(how, ending.map(|cause| *cause)),
            None => Handover::New(inputs.collect()),
        };
        let run = Run(core.clone(), Some(known));
        tokio::spawn(async move {
            core.follow(&*placement, commission, handover).await;
            drop(log);
        });
        run
    }

    fn start_here(self) -> Run {
        let Self {
            engine: Engine(engine),
            mut log,
            mut past,
            again,
            feed,
            principal,
            source,
            parent,
            caller,
            ending,
            manner,
        } = self;
        let lost = again.map(|(_, lost)| lost);
        let inputs = std::mem::take(&mut past.inputs);
        let mut leased = Ok(());
        let (stored, settled) =
            log.0.summary(|summary| (summary.totals().inputs, summary.session().tracing.clone()));
        let given = feed.as_ref().map_or(inputs.len() as u64, |feed| feed.count);
        let count = if lost.is_some() { stored } else { given };
        let tracing = settled.or_else(|| Some(engine.tracer.as_ref()?.tracing(parent)));
        if let Some(tracing) = &tracing {
            log.0.trace(tracing, count, lost.as_ref().map_or(0, Vec::len));
        }
        let session = match ending.as_ref().and(lost.as_ref()) {
            // A session that does nothing must not pass for one that has accepted a changed team.
            Some(_) => log.0.summary(|summary| {
                Arc::new(Session { unix_ms: unix_ms(), ..(**summary.session()).clone() })
            }),
            None => {
                session(&engine, budget(&engine, manner.part.as_deref()), count, source, tracing)
            }
        };
        if let Some(lost) = lost {
            let reopened = inputs
                .iter()
                .filter(|(_, input)| input.ended.is_some())
                .map(|(&id, _)| id)
                .collect();
            // In a cluster, they are within the slices that the lost node held.
            let allowance = manner.allowance.as_ref().filter(|_| manner.part.is_none());
            for usage in lost.iter().filter_map(|(_, event)| event.usage()) {
                allowance.iter().for_each(|allowance| allowance.carry_over(usage));
            }
            lost.into_iter().for_each(|(origin, event)| log.0.emit(Some(origin), event));
            log.0.emit(None, EventKind::RunResumed { session, reopened });
        } else {
            let lease = engine.journal.as_ref().map(|journal| journal.lease(log.0.key()));
            leased = lease.transpose().map(|lease| log.1 = lease);
            past.principal.clone_from(&principal);
            past.tenant = caller.as_ref().map(|caller| caller.tenant.clone());
            log.0.emit(None, EventKind::RunStarted { session, inputs: count, principal, caller });
            for (&input, queued) in inputs.iter().filter(|_| log.0.is_read()) {
                log.0.emit(
                    None,
                    EventKind::InputQueued { input, assignment: queued.assignment.clone() },
                );
            }
        }
        let core = RunCore::open(engine, log.0.clone(), *past, manner);
        ending.into_iter().for_each(|cause| core.halt.throw(*cause));
        leased.unwrap_or_else(|error| core.halt.throw(journal_failed(&error)));
        let run = Run(core.clone(), None);
        tokio::spawn(async move {
            let inputs = match feed {
                Some(feed) => core.take_from(feed.inputs).boxed(),
                None => stream::iter(inputs).boxed(),
            };
            core.drive(inputs).await;
            drop(log);
        });
        run
    }
}

impl IntoFuture for NewRun {
    type Output = Report;
    type IntoFuture = BoxFuture<'static, Report>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.start().report().await })
    }
}

/// A run under way. Dropping it cancels the run.
#[must_use = "dropping a run cancels it"]
pub struct Run(
    Arc<RunCore>,
    /// If a cluster does it: how many events it had before.
    Option<u64>,
);

impl Run {
    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.0.log.run
    }

    /// Ends once the start of this session is stored, so that a crash cannot lose it.
    pub async fn stored(&self) -> Result<(), JournalError> {
        match self.1 {
            Some(known) => self.0.log.stored_beyond(known).await,
            None => self.0.log.acknowledged().await,
        }
    }

    /// The run at this moment.
    pub fn progress(&self) -> Progress {
        let mut progress = self.0.log.summary(remuda_journal::Summary::progress);
        progress.clock = self.0.clock.elapsed();
        progress
    }

    /// Each input's result as it ends, from the first.
    pub fn results(&self) -> Results {
        Results::new(&self.0.log)
    }

    /// The calls that are held for a person, oldest input first.
    pub fn held(&self) -> Vec<Arc<ApprovalRequest>> {
        self.0.log.summary(|summary| summary.held().cloned().collect())
    }

    /// Lets a held call run, once. Says whether that call was waiting for a decision; if it was not,
    /// nothing is recorded.
    pub fn approve(&self, id: &str) -> bool {
        self.0.inbox.hand_in(&self.0, id, Answer::approval("library"))
    }

    /// The same, and accepts the request's `endorsable` values for the rest of the run.
    pub fn endorse(&self, id: &str) -> bool {
        self.0.inbox.hand_in(&self.0, id, Answer::endorsement("library"))
    }

    /// Refuses a held call, and tells its agent why. Says whether that call was waiting.
    pub fn deny(&self, id: &str, reason: &str) -> bool {
        self.0.inbox.hand_in(&self.0, id, Answer::denial("library", Some(reason.into())))
    }

    /// Ends every task, closes their streams and settles their spend. Finished results are kept.
    pub fn cancel(&self) {
        self.0.halt.cancel();
    }

    /// The same, with `cause` as the outcome of whatever had not ended.
    pub fn stop(&self, cause: Outcome) {
        self.0.halt.throw(cause);
    }

    /// Lets the requests and tools that are under way finish, and starts no more. Once they have, a
    /// [`stop`](Self::stop) loses no reply and leaves no call's outcome unknown.
    pub fn wind_down(&self) {
        self.0.winds_down.store(true, SeqCst);
    }

    /// Cancels one task, named as in its events, and all that it has sent. Its caller gets that as a
    /// result and goes on. Says whether the task was still under way.
    pub fn cancel_task(&self, task: Origin) -> bool {
        if self.1.is_some() {
            self.0.to_cancel.lock().push(task);
            return self.0.log.summary(|summary| summary.is_under_way(task.task));
        }
        let tree = self.0.trees.lock().get(&task.input).and_then(std::sync::Weak::upgrade);
        let frame = tree.and_then(|tree| tree.frame(task.task));
        frame.inspect(|frame| frame.cancel()).is_some()
    }

    /// Waits for the run to end. Dropping this future does not cancel the run.
    pub async fn report(&self) -> Report {
        self.0.log.closed().await;
        self.0.log.summary(|summary| summary.report(self.id().clone()))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.cancel();
    }
}
