//! Running a permitted call: its breaker, the budget, the journal, the tool, and what its error means.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use remuda_budget::{Amount, Bill, Claim, Resource, Shortfall};
use remuda_policy::{Attempt, Decision, Permit, Reading, Ruling};
use remuda_runtime::Open;
use remuda_tools::{CallKey, Output, Trouble};
use remuda_types::{CallResult, CallStatus, EventKind, Label, Outcome, SpanOf, Usd};

use crate::{
    bank::Hold,
    drive::RunCore,
    ending::{Called, Ending},
    fuse::{Fuse, Trial},
    gate::{Asker, Proposed, denial},
    worker::{Worker, refused},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// The backoff stops growing at eight seconds.
const DOUBLINGS: u32 = 5;

/// A side effect under way. Unless it is known to have ended, its like is held for a person.
struct Underway<'a>(&'a RunCore, Option<Attempt>);

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        if let Some(attempt) = self.1.take() {
            self.0.policy.lock().unknown(attempt);
        }
    }
}

impl Worker {
    fn tool_fuse(&self, proposed: Proposed) -> Option<&Arc<Fuse>> {
        self.engine().tool_fuses[proposed.tool.index()]
            .as_ref()
            .filter(|_| proposed.asker == Asker::Agent)
    }

    pub(crate) fn tool_is_up(&self, proposed: Proposed) -> Result<(), Ruling> {
        let fuse = self.tool_fuse(proposed);
        fuse.and_then(|fuse| Some(out_of_service(fuse, &fuse.given_up_on()?))).map_or(Ok(()), Err)
    }

    pub(crate) async fn run_tool(&self, proposed: Proposed, permit: Box<Permit>) -> Called {
        let (task, call) = (self.frame.origin.task, proposed.call);
        if let Err(ruling) = self.confirm(|policy| policy.use_of_call(&permit, task, call)).await {
            let refusal = denial(&ruling);
            self.record(proposed, Decision::Deny(ruling));
            return Ok(refusal);
        }
        let fuse = self.tool_fuse(proposed);
        let mut trial = Trial::default();
        if let Some(fuse) = fuse {
            match fuse.pass(&self.frame, false).await {
                Ok(passed) => trial = passed,
                Err(open) => return Ok(denial(&out_of_service(fuse, &open))),
            }
        }
        trial.announce(&self.frame);
        let mut touch = self.touch(proposed, &permit);
        if let Some(touch) = &mut touch {
            Box::pin(self.before_touch(touch)).await?;
        }
        let policy = self.team().policy();
        let watch = policy.watch(self.frame.origin.input, proposed.tool, permit.arguments());
        let spec = self.team().tool_spec(proposed.tool);
        // What is sealed is not observed, so its links are noted here.
        let asked = spec.handle.then(|| permit.arguments().to_string());
        let (Output { status, content, trouble, images }, mut stored) = match spec.is_memory() {
            true => Box::pin(self.run_memory(proposed, permit)).await?,
            false => (self.attempts(proposed, permit).await?, Label::CLEAN),
        };
        asked.into_iter().for_each(|asked| self.saw_links(&content, &asked));
        if let Some(touch) = &mut touch {
            stored = Box::pin(self.after_touch(proposed.call, touch)).await?;
        }
        let contract = policy.contract(proposed.tool);
        let (content, fault) = match status {
            CallStatus::Refused => return Ok(refused(content)),
            CallStatus::Ok => (content, None),
            _ if trouble == Some(Trouble::Interrupted) => {
                (format!("Error: {content}"), Some("no result"))
            }
            _ => (format!("Error: {content}"), Some("an error")),
        };
        // A tool that fails again after the task has changed something, as tests do, is answering.
        let changed_since =
            self.changed.swap(fault.is_none() && !self.only_reads(proposed.tool), Relaxed);
        let is_answer = |_: &&str| {
            trouble.is_none()
                && (fuse.is_some_and(|fuse| fuse.is_new_error(&content)) || changed_since)
        };
        trial.end(&self.frame, fault.filter(|fault| !is_answer(fault)));
        let mut label = contract.result;
        if let Some(watch) = watch {
            let reading =
                policy.read(&watch, &content, fault.is_none() && images.is_empty(), stored);
            label = reading.label;
            let confirmed = self.confirm(|policy| policy.use_of_result(&reading, task, call)).await;
            if let Err(ruling) = confirmed.and_then(|()| self.receive(call, reading)) {
                return Ok(withheld(status, &ruling));
            }
        }
        let bytes = content.len() + images.iter().map(|image| image.data.len()).sum::<usize>();
        if let Err(shortfall) = self.purse.charge(Amount::only(Resource::Bytes, bytes as u64)).await
        {
            let content = format!("The call ran, but its result is withheld: {shortfall}.");
            return Err(Box::<Ending>::from(shortfall).after(CallResult::new(
                status,
                content,
                Label::CLEAN,
            )));
        }
        let result = CallResult {
            status,
            content: content.into(),
            label: label.join(stored),
            images,
            suspect: false,
        };
        if trouble == Some(Trouble::Fatal) {
            let failure = Outcome::failed(format!(
                "the tool `{}` failed for good. {}",
                contract.name, result.content
            ));
            return Err(Ending::fault("a fatal tool error", failure).after(result));
        }
        Ok(result)
    }

    /// Counts a result and records it under one lock, so that results that come together pass no limit.
    fn receive(&self, call: u32, reading: Reading) -> Result<(), Ruling> {
        let state = &mut *self.frame.tree.run.policy.lock();
        self.team().policy().receive(state, &reading)?;
        let Reading { tool, findings, .. } = reading;
        self.frame.emit(EventKind::Found { call, tool, findings });
        Ok(())
    }

    /// Runs the call, and again while its error may pass and it is safe to repeat.
    async fn attempts(
        &self,
        proposed: Proposed,
        mut permit: Box<Permit>,
    ) -> Result<Output, Box<Ending>> {
        let spec = self.team().tool_spec(proposed.tool);
        let (mut retries, mut last) = (0, None);
        loop {
            let may_repeat = spec.builtin.is_none() && retries < spec.retries();
            let again =
                may_repeat.then(|| self.team().policy().again(&permit)).flatten().map(Box::new);
            let output = match self.attempt(proposed, permit, retries > 0).await {
                Ok(output) => output,
                // A retry that cannot be paid for leaves the call with the result that it had.
                Err(ending) => return last.ok_or(ending),
            };
            permit = match (again, output.trouble) {
                (Some(again), Some(Trouble::Passing)) => again,
                // A timeout is slow to repeat, so that takes the team's own word.
                (Some(again), Some(Trouble::Interrupted)) if spec.idempotent.is_some() => again,
                _ => return Ok(output),
            };
            Box::pin(tokio::time::sleep(FIRST_BACKOFF * (1 << retries.min(DOUBLINGS)))).await;
            (retries, last) = (retries + 1, Some(output));
        }
    }

    /// Money cannot simply be charged, since requests in flight have reserved some of what is left.
    async fn reserve_fee(&self, usd: Usd) -> Result<Box<Hold<'_>>, Shortfall> {
        let decided = match self.purse.reserve(Claim::fee(self.stamp().rank(), usd)) {
            Ok(decided) => decided,
            Err(queued) => {
                let _idle = self.idle();
                queued.decided().await
            }
        };
        decided.map(Box::new)
    }

    /// Pays for a call, and records that it starts.
    async fn start(
        &self,
        Proposed { call, tool, bytes, .. }: Proposed,
        fee: Option<Box<Hold<'_>>>,
        is_retry: bool,
    ) -> Result<(), Box<Ending>> {
        // A call that has started is waited for until it has its result.
        if !is_retry && self.winds_down() {
            drop(fee);
            return self.stand_still().await;
        }
        self.frame.halt.cause().cloned().map_or(Ok(()), Err)?;
        self.within_share()?;
        self.purse
            .charge(Amount::only(Resource::ToolCalls, 1).with(Resource::Bytes, bytes))
            .await?;
        // Settled as unknown, a reservation is charged in full.
        fee.into_iter().for_each(|mut fee| _ = fee.settle(Bill::Unknown));
        let usd = self.team().tool_spec(tool).cost();
        self.frame.emit(EventKind::ToolStarted { call, tool, usd });
        Ok(())
    }

    async fn run_memory(
        &self,
        proposed: Proposed,
        permit: Box<Permit>,
    ) -> Result<(Output, Label), Box<Ending>> {
        self.start(proposed, None, false).await?;
        if !self.only_reads(proposed.tool) {
            self.journalled().await?;
        }
        Ok(self.recollect(proposed, *permit).await)
    }

    async fn attempt(
        &self,
        proposed @ Proposed { call, tool, .. }: Proposed,
        permit: Box<Permit>,
        is_retry: bool,
    ) -> Result<Output, Box<Ending>> {
        let run = &self.frame.tree.run;
        if let Some(relief) = self.congestion() {
            relief.await;
        }
        if self.engine().journal.is_some()
            && let Some(snapshot) = self.engine().tools.snapshot(&permit)
        {
            let before = Arc::new(snapshot.await);
            self.frame.emit(EventKind::Snapshotted { call, before });
        }
        let usd = self.team().tool_spec(tool).cost();
        let fee = if usd.is_zero() { None } else { Some(Box::pin(self.reserve_fee(usd)).await?) };
        self.start(proposed, fee, is_retry).await?;
        if !self.only_reads(tool) || self.may_be_stale() {
            self.journalled().await?;
        }
        let repeatable = self.team().policy().contract(tool).idempotent;
        let mut underway = Underway(run, (!repeatable).then(|| permit.attempt()));
        let trace = self.span(SpanOf::Call(self.frame.origin, call)).map(Arc::new);
        let key = CallKey { run: run.log.run.clone(), task: self.frame.origin.task, call, trace };
        let output = self.engine().tools.run(*permit, &key).await;
        underway.1.take_if(|_| output.status != CallStatus::Unknown);
        Ok(output)
    }
}

fn withheld(status: CallStatus, Ruling { rule, why }: &Ruling) -> CallResult {
    let content = format!("The call ran, but its result is withheld. {why} (rule: {rule})");
    CallResult::new(status, content, Label::CLEAN)
}

fn out_of_service(fuse: &Fuse, open: &Open) -> Ruling {
    let why = format!(
        "This tool is out of service for now: {}. Go on without it, or try later.",
        open.why
    );
    Ruling { rule: fuse.key.clone(), why: why.into() }
}
