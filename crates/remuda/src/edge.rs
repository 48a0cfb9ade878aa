//! Edges, built in code.

use std::{num::NonZeroU32, time::Duration};

use remuda_team::EdgeSpec;
use schemars::JsonSchema;

use crate::{EdgeKind, Rate, Rights, Sensitivity, Trust, tool::schema_of};

/// A way from one agent to another.
#[must_use]
pub struct Edge(pub(crate) EdgeSpec);

impl Edge {
    /// `from` may give `to` a task and get its answer.
    pub fn delegate(from: impl Into<String>, to: impl Into<String>) -> Self {
        Self(EdgeSpec::new(from, to, EdgeKind::Delegate))
    }

    /// `from` may pass its task to `to`, who answers in its place.
    pub fn handoff(from: impl Into<String>, to: impl Into<String>) -> Self {
        Self(EdgeSpec::new(from, to, EdgeKind::Handoff))
    }

    /// `from` may send `to` a task, and gets no answer.
    pub fn notify(from: impl Into<String>, to: impl Into<String>) -> Self {
        Self(EdgeSpec::new(from, to, EdgeKind::Notify))
    }

    /// Each answer of `from` becomes a task for `to`.
    pub fn next(from: impl Into<String>, to: impl Into<String>) -> Self {
        Self(EdgeSpec::new(from, to, EdgeKind::Next))
    }

    /// Sets the ceiling on the trust of what goes down.
    pub fn trust(self, ceiling: Trust) -> Self {
        self.edit(|spec| spec.trust = ceiling)
    }

    /// Sets the ceiling on the trust of what comes back.
    pub fn reply_trust(self, ceiling: Trust) -> Self {
        self.edit(|spec| spec.reply_trust = ceiling)
    }

    /// Sets the highest sensitivity that may cross, either way.
    pub fn clearance(self, highest: Sensitivity) -> Self {
        self.edit(|spec| spec.clearance = highest)
    }

    /// Sets whether the caller's grants cap the worker's.
    pub fn rights(self, rights: Rights) -> Self {
        self.edit(|spec| spec.rights = rights)
    }

    /// Lets `count` messages cross in each `period`, evenly spaced.
    pub fn rate(self, count: NonZeroU32, period: Duration) -> Self {
        self.edit(|spec| spec.rate = Some(Rate { count, period }))
    }

    /// Lets only the JSON of a `T` come back.
    pub fn returns<T: JsonSchema>(self) -> Self {
        self.edit(|spec| spec.returns = Some(schema_of::<T>()))
    }

    /// Sends the sender's conversation along a `handoff` or `next` edge.
    pub fn with_history(self) -> Self {
        self.edit(|spec| spec.history = true)
    }

    /// Follows a `next` edge only if this CEL condition on `answer`, `json` and `task` holds.
    pub fn when(self, condition: impl Into<String>) -> Self {
        self.edit(|spec| spec.when = Some(condition.into()))
    }

    /// Changes any key that a team file can set on an edge.
    pub fn edit(mut self, change: impl FnOnce(&mut EdgeSpec)) -> Self {
        change(&mut self.0);
        self
    }
}
