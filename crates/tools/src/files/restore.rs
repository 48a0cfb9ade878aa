//! What a file held before a call changed it, and putting that back.

use std::{
    io::{ErrorKind, Read},
    sync::atomic::AtomicBool,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use cap_std::fs::Metadata;
use remuda_types::Snapshot;

use super::{FileTool, Job, open::split_file, plan::Step};
use crate::Output;

impl FileTool {
    /// What the file at `path` holds now. If it is `to_be_removed`, its permissions are kept too.
    pub(crate) fn snapshot(&self, path: &str, to_be_removed: bool) -> Snapshot {
        let held = self
            .on_path(path, &AtomicBool::new(false), |job, path| job.snapshot(path, to_be_removed));
        held.unwrap_or_else(|failure| Snapshot::Lost(failure.content))
    }

    pub(crate) fn take(&self, step: &Step) -> Result<(), Output> {
        let abandoned = AtomicBool::new(false);
        match step {
            Step::Move { path, to } => {
                self.on_path(path, &abandoned, |job, path| job.rename(path, to).map(drop))
            }
            Step::Put { path, expected, held } => self.on_path(path, &abandoned, |job, path| {
                let _turn = job.turn(path);
                if job.snapshot(path, false)? != **expected {
                    return Err(Output::refused("The file changed just now."));
                }
                job.put(path, held, None)
            }),
        }
    }
}

impl Job<'_> {
    /// All that a file holds.
    pub(super) fn contents(&self, path: &str) -> Result<(Vec<u8>, Metadata), Output> {
        let (folder, name) = split_file(path)?;
        let (file, length) = self.file(&*self.folder(folder, false)?, name)?;
        let mut bytes = Vec::with_capacity(length as usize);
        (&file).take(self.tool.max_file_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
        self.admit_length(bytes.len() as u64)?;
        Ok((bytes, file.metadata()?))
    }

    fn snapshot(&self, path: &str, to_be_removed: bool) -> Result<Snapshot, Output> {
        let (bytes, metadata) = match self.contents(path) {
            Err(failure) if failure == std::io::Error::from(ErrorKind::NotFound).into() => {
                return Ok(Snapshot::Absent);
            }
            read => read?,
        };
        let held = String::from_utf8(bytes).map_or_else(
            |error| Snapshot::Binary(STANDARD.encode(error.as_bytes())),
            Snapshot::Text,
        );
        Ok(match mode(&metadata).filter(|_| to_be_removed) {
            Some(mode) => Snapshot::Removed(mode, held.into()),
            None => held,
        })
    }

    fn put(&self, path: &str, held: &Snapshot, mode: Option<u32>) -> Result<(), Output> {
        match held {
            Snapshot::Absent => {
                let (folder, name) = split_file(path)?;
                Ok(self.folder(folder, false)?.remove_file(name)?)
            }
            Snapshot::Text(text) => self.write(path, text.as_bytes(), mode).map(drop),
            Snapshot::Binary(encoded) => {
                let bytes = STANDARD
                    .decode(encoded)
                    .map_err(|error| Output::error(format!("Its snapshot is damaged: {error}")))?;
                self.write(path, &bytes, mode).map(drop)
            }
            Snapshot::Removed(mode, held) => self.put(path, held, Some(*mode)),
            Snapshot::Lost(why) => Err(Output::error(why)),
        }
    }
}

/// A file's Unix permissions, without the right to run as its owner, which a model's text must not inherit.
pub(super) fn mode(_metadata: &Metadata) -> Option<u32> {
    #[cfg(unix)]
    return Some(cap_std::fs::MetadataExt::mode(_metadata) & 0o777);
    #[cfg(not(unix))]
    None
}
