//! Taking back a run's side effects, newest first.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use remuda_journal::{
    History, Journal, JournalError,
    history::{CallId, CallRecord, TaskRecord, Undo as Progress},
};
use remuda_policy::Masker;
use remuda_team::{Builtin, Team};
use remuda_tools::{CallKey, Compensation, Plan, Reversal, Step, WrittenFiles};
use remuda_types::{CallStatus, Event, EventKind, RunId, Snapshot, Text};
use serde::Serialize;
use serde_json::Value;

/// How a run is to be undone.
#[derive(Clone, Debug, Default)]
pub struct Undo {
    /// Only say what would be done.
    pub dry_run: bool,
    /// Run a compensation again although an earlier try of it may have taken effect.
    pub retry_unknown: bool,
    /// Paths that no file is restored at or beneath, besides the directory of the journal.
    pub protected: Vec<PathBuf>,
}

/// What became of one side effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoStatus {
    /// It has been taken back.
    Undone,
    /// It would be, but this is a dry run.
    WouldUndo,
    /// It had been taken back before, or left nothing to take back.
    Already,
    /// There is no way to take it back.
    Cannot,
    /// Taking it back could lose a later change, or do something twice.
    Refused,
    /// Taking it back went wrong.
    Failed,
}

/// One side effect of a run, and what undoing did about it. Its text is masked.
#[derive(Clone, Debug, Serialize)]
pub struct UndoStep {
    /// The call.
    pub call: CallId,
    /// Who made it.
    pub agent: Text,
    /// Its tool.
    pub tool: Text,
    /// Its arguments, or the start of them. A call of a file tool has only its paths.
    pub arguments: Value,
    /// What became of it.
    pub status: UndoStatus,
    /// Why, or how.
    pub detail: String,
}

type Done = (UndoStatus, String);

impl Undo {
    /// Undoes what can be undone of `run`, which ran as `team`, and goes on past what cannot.
    ///
    /// It fails before it has done anything if the run is under way or the team's rights are not the
    /// run's, and stops before the next step if the journal cannot be written.
    pub async fn run(
        &self,
        journal: &dyn Journal,
        run: &RunId,
        team: &Team,
        masker: &Masker,
    ) -> Result<Vec<UndoStep>, JournalError> {
        let _lease = journal.lease(run)?;
        let history = History::read(journal, run)?;
        if team.cast().policy != history.session().cast.policy {
            return Err(JournalError(format!(
                "the run {run} can be undone only with the team that it ran as"
            )));
        }
        let took_place = |call: &CallRecord| {
            history.is_side_effect(call) && ended(call) != Some(CallStatus::Refused)
        };
        let mut effects: Vec<_> = history.calls().filter(|(_, call)| took_place(call)).collect();
        effects.sort_by_key(|(_, call)| std::cmp::Reverse(call.started));
        let mut undoer =
            Undoer { how: self, journal, history: &history, written: 0, foreseen: HashMap::new() };
        let mut protected = self.protected.clone();
        protected.extend(journal.directory().map(PathBuf::from));
        let (mut ways, mut steps) = (HashMap::new(), Vec::new());
        for (task, call) in effects {
            let tool = team.policy().tool_named(&call.name);
            let way = ways.entry(&call.name).or_insert_with(|| {
                tool.map_or(Ok(None), |tool| Reversal::of(team, tool, &protected))
            });
            let mut arguments = call.shown(masker);
            if let (Ok(Some(Reversal::File(_))), Value::Object(mut paths)) = (&way, call.parsed()) {
                paths.retain(|name, _| name == "path" || name == "to");
                arguments = masker.mask_json(&paths.into());
            }
            let builtin = tool.and_then(|tool| team.tool_spec(tool).builtin);
            let (status, detail) = match way {
                _ if call.undo == Progress::Done => {
                    (UndoStatus::Already, "It was undone before.".into())
                }
                Ok(Some(Reversal::File(files))) => undoer.restore(task, call, files).await?,
                Ok(Some(Reversal::Command(command))) => {
                    undoer.compensate(task, call, command).await?
                }
                Ok(None) if builtin == Some(Builtin::Remember) => undoer.forget(task, call).await?,
                Ok(None) if builtin == Some(Builtin::Shell) => {
                    (UndoStatus::Cannot, "What a shell command changes is not recorded.".into())
                }
                Ok(None) => (UndoStatus::Cannot, "Its tool declares no `undo`.".into()),
                Err(error) => (UndoStatus::Failed, error.to_string()),
            };
            let (agent, tool, detail) =
                (history.agent(task.origin.agent), call.name.clone(), masker.mask(&detail).into());
            steps.push(UndoStep { call: call.id, agent, tool, arguments, status, detail });
        }
        Ok(steps)
    }
}

fn ended(call: &CallRecord) -> Option<CallStatus> {
    call.result.as_ref().map(|result| result.status)
}

struct Undoer<'a> {
    how: &'a Undo,
    journal: &'a dyn Journal,
    history: &'a History,
    /// How many events it has added.
    written: u64,
    /// In a dry run: what each file would hold by now.
    foreseen: HashMap<PathBuf, Arc<Snapshot>>,
}

impl Undoer<'_> {
    async fn restore(
        &mut self,
        task: &TaskRecord,
        call: &CallRecord,
        files: &WrittenFiles,
    ) -> Result<Done, JournalError> {
        if ended(call) == Some(CallStatus::Error) {
            return Ok((UndoStatus::Already, "The call failed, and changed no file.".into()));
        }
        let arguments = call.parsed();
        let now = self.held(files, arguments["path"].as_str().unwrap_or_default()).await;
        let to = match arguments["to"].as_str() {
            Some(to) => Some(self.held(files, to).await),
            None => None,
        };
        let finished = ended(call) == Some(CallStatus::Ok);
        match files.plan(&arguments, &call.snapshots, (now, to), finished) {
            Plan::Cannot(why) => Ok((UndoStatus::Cannot, why)),
            Plan::Refused(why) => Ok((UndoStatus::Refused, why)),
            Plan::Already(why) => {
                // On record, so that it is not taken for a later change once older calls are undone.
                self.record(task, EventKind::Undone { call: call.id.call, error: None }).await?;
                Ok((UndoStatus::Already, why.into()))
            }
            Plan::Take(step, what) if self.how.dry_run => {
                let (path, held) = match step {
                    Step::Put { path, held, .. } => (path, held),
                    Step::Move { path, to } => {
                        let moved = self.held(files, &path).await;
                        self.foreseen.insert(files.locate(&to), moved);
                        (path, Arc::new(Snapshot::Absent))
                    }
                };
                self.foreseen.insert(files.locate(&path), held);
                Ok((UndoStatus::WouldUndo, what.into()))
            }
            Plan::Take(step, what) => {
                self.record(task, EventKind::Undoing { call: call.id.call }).await?;
                let taken = files.take(step).await;
                self.end(task, call, taken, what).await
            }
        }
    }

    /// What a file holds, or in a dry run would hold by now.
    async fn held(&self, files: &WrittenFiles, path: &str) -> Arc<Snapshot> {
        match self.foreseen.get(&files.locate(path)) {
            Some(foreseen) => foreseen.clone(),
            None => Arc::new(files.snapshot(path).await),
        }
    }

    async fn forget(&mut self, task: &TaskRecord, call: &CallRecord) -> Result<Done, JournalError> {
        const WHAT: &str = "Roll back the version of the memory that it wrote.";
        let Some(memories) = self.journal.memory_store() else {
            return Ok((UndoStatus::Cannot, "This journal keeps no memories.".into()));
        };
        if self.how.dry_run {
            return Ok((UndoStatus::WouldUndo, WHAT.into()));
        }
        self.record(task, EventKind::Undoing { call: call.id.call }).await?;
        let taken = memories.take_back(self.history.run(), (call.id.task.0, call.id.call));
        self.end(task, call, taken.map_err(|error| error.to_string()), WHAT).await
    }

    async fn compensate(
        &mut self,
        task: &TaskRecord,
        call: &CallRecord,
        command: &Compensation,
    ) -> Result<Done, JournalError> {
        const WHAT: &str = "Run the tool's `undo`.";
        const IN_DOUBT: &str = "Whether its `undo` took effect is not known, so that is run again only when asked for.";
        let Some(result) = call.result.as_ref().filter(|result| result.status == CallStatus::Ok)
        else {
            let failed = ended(call) == Some(CallStatus::Error);
            let why = if failed {
                "The call failed, and may have done part of its work."
            } else {
                "Whether the call took effect is not known."
            };
            return Ok((UndoStatus::Cannot, why.into()));
        };
        if call.undo == Progress::Unknown && !self.how.retry_unknown {
            return Ok((UndoStatus::Refused, IN_DOUBT.into()));
        }
        if self.how.dry_run {
            return Ok((UndoStatus::WouldUndo, WHAT.into()));
        }
        self.record(task, EventKind::Undoing { call: call.id.call }).await?;
        let key = CallKey::new(self.history.run().clone(), call.id.task, call.id.call);
        let output = command.run(call.parsed(), &result.content, &key).await;
        match output.status {
            CallStatus::Unknown => {
                Ok((UndoStatus::Failed, format!("It timed out or was killed. {IN_DOUBT}")))
            }
            CallStatus::Ok => self.end(task, call, Ok(()), WHAT).await,
            _ => self.end(task, call, Err(output.content), WHAT).await,
        }
    }

    async fn end(
        &mut self,
        task: &TaskRecord,
        call: &CallRecord,
        ended: Result<(), String>,
        what: &str,
    ) -> Result<Done, JournalError> {
        let error = ended.as_ref().err().map(|error| error.as_str().into());
        self.record(task, EventKind::Undone { call: call.id.call, error }).await?;
        Ok(ended.map_or_else(
            |error| (UndoStatus::Failed, error),
            |()| (UndoStatus::Undone, what.into()),
        ))
    }

    async fn record(&mut self, task: &TaskRecord, kind: EventKind) -> Result<(), JournalError> {
        let Some(last) = self.history.events().last().filter(|_| !self.how.dry_run) else {
            return Ok(());
        };
        self.written += 1;
        let event =
            Event { seq: last.seq + self.written, at: last.at, origin: Some(task.origin), kind };
        self.journal.append(self.history.run(), &Arc::new(event));
        self.journal.acknowledge(self.history.run()).await
    }
}
