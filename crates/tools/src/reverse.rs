//! Taking back what a tool did. An operator asks for this and no model can, so it takes no permit.

use std::{path::PathBuf, sync::Arc};

use remuda_team::{Builtin, Team};
use remuda_types::{Snapshot, ToolId};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, task::spawn_blocking};

use crate::{
    CallKey, Error, Output,
    command::Command,
    files::{self, FileTool, Step},
    output::Bounds,
};

/// The way to undo the calls of one tool.
pub enum Reversal {
    /// It changes files.
    File(WrittenFiles),
    /// It declares `undo`.
    Command(Compensation),
}

impl Reversal {
    /// The way for `tool`, if it has one. `protected` is as for a [`Toolbox`](crate::Toolbox).
    pub fn of(team: &Team, tool: ToolId, protected: &[PathBuf]) -> Result<Option<Self>, Error> {
        let protected = files::protected(team, protected);
        let files = FileTool::new(team, tool, &protected);
        if let Some(files) = files.filter(|files| files.builtin.changes_files()) {
            return Ok(Some(Self::File(WrittenFiles(Arc::new(files)))));
        }
        let spec = team.tool_spec(tool);
        let command = Command::new(team, tool, "undo", spec.undo.as_deref(), &protected)?;
        Ok(command.map(|command| Self::Command(Compensation(command, Bounds::new(spec, None)))))
    }
}

/// The files of a tool that changes them, confined as that is. Paths are relative to its root.
pub struct WrittenFiles(pub(crate) Arc<FileTool>);

impl WrittenFiles {
    /// Where a file is.
    pub fn locate(&self, path: &str) -> PathBuf {
        self.0.root.join(self.0.scope.check(path).unwrap_or_default())
    }

    /// What a file holds now.
    pub async fn snapshot(&self, path: &str) -> Snapshot {
        self.keep(path, false).await
    }

    /// What is to be known of the file that a call with these arguments would change or make.
    pub(crate) async fn before(&self, arguments: &Value) -> Snapshot {
        let path = arguments.get("to").unwrap_or(&arguments["path"]).as_str().unwrap_or_default();
        self.keep(path, self.0.builtin == Builtin::DeleteFile).await
    }

    async fn keep(&self, path: &str, to_be_removed: bool) -> Snapshot {
        let (tool, path) = (self.0.clone(), path.to_owned());
        let taken = spawn_blocking(move || tool.snapshot(&path, to_be_removed)).await;
        taken.unwrap_or_else(|error| Snapshot::Lost(error.to_string()))
    }

    /// Takes a step of a [`Plan`](crate::Plan) at one go, unless its files have changed since that was made.
    pub async fn take(&self, step: Step) -> Result<(), String> {
        let tool = self.0.clone();
        let taken = spawn_blocking(move || tool.take(&step)).await;
        taken.map_err(|error| error.to_string())?.map_err(|failure| failure.content)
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
