//! What a file held before a write, and putting that back.

use std::{
    io::{ErrorKind, Read},
    sync::atomic::AtomicBool,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use remuda_types::Snapshot;
use serde_json::Value;

use super::{FileTool, Job, open::split_file};
use crate::Output;

impl FileTool {
    /// What the file that these arguments name holds now.
    pub(crate) fn snapshot(&self, arguments: &Value) -> Snapshot {
        let held = self.on_path(arguments, &AtomicBool::new(false), |job, path| job.snapshot(path));
        held.unwrap_or_else(|failure| Snapshot::Lost(failure.content))
    }

    /// Makes that file as it was `before`, if it still holds what the arguments wrote.
    pub(crate) fn restore(&self, arguments: &Value, before: &Snapshot) -> Result<(), Output> {
        self.on_path(arguments, &AtomicBool::new(false), |job, path| {
            if !matches!(job.snapshot(path)?, Snapshot::Text(now) if arguments["content"] == now) {
                return Err(Output::refused("The file has changed since the run wrote it."));
            }
            match before {
                Snapshot::Absent => {
                    let (folder, name) = split_file(path)?;
                    Ok(job.folder(folder, false)?.remove_file(name)?)
                }
                Snapshot::Text(text) => job.write(path, text.as_bytes()).map(drop),
                Snapshot::Binary(encoded) => {
                    let bytes = STANDARD.decode(encoded).map_err(|error| {
                        Output::error(format!("Its snapshot is damaged: {error}"))
                    })?;
                    job.write(path, &bytes).map(drop)
                }
                Snapshot::Lost(why) => Err(Output::error(why)),
                Snapshot::Removed(..) => Err(Output::error("Its snapshot is of a removal.")),
            }
        })
    }
}

impl Job<'_> {
    fn snapshot(&self, path: &str) -> Result<Snapshot, Output> {
        let (folder, name) = split_file(path)?;
        let (file, length) =
            match self.folder(folder, false).and_then(|folder| self.file(&folder, name)) {
                Err(failure) if failure == std::io::Error::from(ErrorKind::NotFound).into() => {
                    return Ok(Snapshot::Absent);
                }
                opened => opened?,
            };
        let mut bytes = Vec::with_capacity(length as usize);
        file.take(self.tool.max_file_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
        self.admit_length(bytes.len() as u64)?;
        Ok(String::from_utf8(bytes).map_or_else(
            |error| Snapshot::Binary(STANDARD.encode(error.as_bytes())),
            Snapshot::Text,
        ))
    }
}
