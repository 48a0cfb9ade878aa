//! Taking back what a tool did. An operator asks for this and no model can, so it takes no permit.

use std::{path::PathBuf, sync::Arc};

use remuda_team::{Builtin, Team};
use remuda_types::{Snapshot, ToolId};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, task::spawn_blocking};

use crate::{
    CallKey, Error, Output,
    command::Command,
    files::{self, FileTool},
    output::Bounds,
};

/// The way to undo the calls of one tool.
pub enum Reversal {
    /// It writes files.
    File(WrittenFiles),
    /// It declares `undo`.
    Command(Compensation),
}

impl Reversal {
    /// The way for `tool`, if it has one. `protected` is as for a [`Toolbox`](crate::Toolbox).
    pub fn of(team: &Team, tool: ToolId, protected: &[PathBuf]) -> Result<Option<Self>, Error> {
        let files = FileTool::new(team, tool, &files::protected(team, protected));
        if let Some(files) = files.filter(|files| files.builtin == Builtin::WriteFile) {
            return Ok(Some(Self::File(WrittenFiles(Arc::new(files)))));
        }
        let spec = team.tool_spec(tool);
        let command = Command::new(team, tool, "undo", spec.undo.as_deref())?;
        Ok(command.map(|command| Self::Command(Compensation(command, Bounds::new(spec, None)))))
    }
}

/// The files of a `write_file` tool, confined as that is.
pub struct WrittenFiles(pub(crate) Arc<FileTool>);

impl WrittenFiles {
    /// The file that a call with these arguments wrote.
    pub fn path(&self, arguments: &Value) -> PathBuf {
        let given = arguments["path"].as_str().unwrap_or_default();
        self.0.root.join(self.0.scope.check(given).unwrap_or_default())
    }

    /// What that file holds now.
    pub async fn snapshot(&self, arguments: &Value) -> Snapshot {
        let (tool, arguments) = (self.0.clone(), json!({"path": arguments["path"]}));
        let taken = spawn_blocking(move || tool.snapshot(&arguments)).await;
        taken.unwrap_or_else(|error| Snapshot::Lost(error.to_string()))
    }

    /// Makes it as it was `before`, in one step, unless it no longer holds what the call wrote.
    pub async fn restore(&self, arguments: Value, before: Arc<Snapshot>) -> Result<(), String> {
        let tool = self.0.clone();
        let restored = spawn_blocking(move || tool.restore(&arguments, &before)).await;
        restored.map_err(|error| error.to_string())?.map_err(|failure| failure.content)
    }
}

/// A command's `undo`.
pub struct Compensation(Command, Bounds);

impl Compensation {
    /// Runs it for the call `key`, which had these arguments and this result.
    pub async fn run(&self, arguments: Value, result: &str, key: &CallKey) -> Output {
        let input = json!({"arguments": arguments, "result": result});
        self.0.run(input, key.clone(), &self.1, &Semaphore::new(1)).await
    }
}
