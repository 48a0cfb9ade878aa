//! Labels beyond a task's own: those of files, and the declared ways to use data without taking its label.

mod files;

pub(crate) use files::Files;
