//! Labels beyond a task's own: those of files, and of the text behind handles.

mod files;
mod handles;

pub(crate) use files::Files;
pub(crate) use handles::{Handles, Reader, about_handles};
