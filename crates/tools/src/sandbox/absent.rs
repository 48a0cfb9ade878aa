//! The sandbox of a system for which none is built in: it cannot be made.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitStatus,
    sync::Arc,
};

use remuda_team::{SandboxSpec, Team};

use crate::process::{Launch, Pipes};

pub(crate) enum Sandbox {}

pub(crate) enum Confined {}

impl Sandbox {
    pub(crate) fn new(_: &SandboxSpec, _: &Team, _: &[PathBuf]) -> Result<Self, String> {
        Err("this system has no built-in sandbox, so name a `wrapper` such as a container runtime"
            .into())
    }

    pub(crate) fn path(&self) -> &[PathBuf] {
        match *self {}
    }

    pub(crate) fn shows(&self, _: &Path) -> bool {
        match *self {}
    }

    pub(crate) async fn spawn(self: Arc<Self>, _: Launch) -> io::Result<(Confined, Pipes)> {
        match *self {}
    }
}

impl Confined {
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        match *self {}
    }

    pub(crate) async fn end(&mut self) {
        match *self {}
    }
}
