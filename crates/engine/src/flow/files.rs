//! The labels of files and stores: recorded before a write, and taken on after a read. In that order
//! no reader can see the content without its label, whatever runs beside it or is killed.

use std::{path::PathBuf, sync::Arc};

use remuda_journal::{FileLabels, JournalError};
use remuda_policy::Permit;
use remuda_team::{Builtin, Stores, Team, place};
use remuda_types::{Effect, EventKind, Label, Outcome, ToolId, Trust};

use crate::{drive::journal_failed, gate::Proposed, worker::Worker};

/// The stores of a team's tools, and where their labels are kept.
pub(crate) struct Files {
    labels: Arc<dyn FileLabels>,
    /// `None` for a tool that has none.
    stores: Vec<Option<Stores>>,
}

impl Files {
    pub(crate) fn new(team: &Team, labels: Arc<dyn FileLabels>) -> Self {
        let any = |stores: &Stores| !stores.reads.is_empty() || !stores.writes.is_empty();
        // Each memory has a label of its own.
        let of = |tool| (!team.tool_spec(tool).is_memory()).then(|| team.stores(tool));
        let stores = team.tools().map(|(tool, _)| of(tool).filter(any));
        Self { labels, stores: stores.collect() }
    }
}

/// What one call touches.
pub(crate) struct Touch {
    stores: Stores,
    /// Whether what it reads can reach its result, and not only what it writes.
    shows: bool,
    /// The label of what it writes, besides what it reads from its stores.
    label: Label,
    /// The label that has been recorded for it.
    recorded: Label,
}

impl Worker {
    /// `None` for a tool with no store, which is all that such a tool pays.
    pub(crate) fn touch(&self, proposed: Proposed, permit: &Permit) -> Option<Box<Touch>> {
        let (team, tool) = (self.team(), proposed.tool);
        let stores = self.engine().files.stores[tool.index()].as_ref()?;
        let (spec, contract) = (team.tool_spec(tool), team.policy().contract(tool));
        let (stores, mut label) = (stores.clone(), proposed.label);
        let Some((root, scope)) = team.tool(tool).root.as_ref().zip(contract.scope.as_ref()) else {
            if contract.effect == Some(Effect::Execute) {
                // Code can copy whatever it can reach, and `result` is the team's word on that.
                let sandbox = spec.sandbox.as_deref();
                let reaches_out = sandbox.is_none_or(|it| it.network || !it.read.is_empty());
                let trust = if reaches_out { contract.result.trust } else { Trust::Trusted };
                label = label.join(Label { trust, ..contract.result });
            }
            let shows = !matches!(contract.effect, Some(Effect::Send | Effect::Spend));
            return Some(Box::new(Touch { stores, shows, label, recorded: Label::CLEAN }));
        };
        let locate = |argument: &str| -> Option<PathBuf> {
            let path = permit.arguments().get(argument).and_then(|path| path.as_str());
            Some(root.join(scope.check(path.unwrap_or_default()).ok()?))
        };
        let path = locate("path")?;
        let (reads, writes) = match spec.builtin? {
            Builtin::WriteFile => (None, Some(path)),
            Builtin::EditFile => (Some(path.clone()), Some(path)),
            Builtin::MoveFile => {
                let to = locate("to")?;
                label = label.join(left_behind(team, &path, &to));
                (Some(path), Some(to))
            }
            _ => (Some(path), None),
        };
        let [reads, writes] = [reads, writes].map(|path| path.iter().map(|it| place(it)).collect());
        let shows = spec.builtin != Some(Builtin::MoveFile);
        Some(Box::new(Touch {
            stores: Stores { reads, writes },
            shows,
            label,
            recorded: Label::CLEAN,
        }))
    }

    /// Records the label of what the call writes, and gives that of what it reads. It is done before the
    /// call and again after, since others may have written meanwhile. A label that cannot be kept ends the run.
    pub(crate) async fn mark(&self, touch: &mut Touch) -> Result<Label, Outcome> {
        let labels = &self.engine().files.labels;
        let marked = async {
            if let Some(caught_up) = labels.catch_up().filter(|_| !touch.stores.reads.is_empty()) {
                caught_up.await;
            }
            let mut reads = touch.stores.reads.iter();
            let read = reads.try_fold(Label::CLEAN, |known, place| labels.worst(place, known))?;
            let written = touch.label.join(read);
            if written != touch.recorded && !touch.stores.writes.is_empty() {
                labels.raise(touch.stores.writes.clone(), written).await?;
                touch.recorded = written;
            }
            Ok::<_, JournalError>(if touch.shows { read } else { Label::CLEAN })
        };
        let marked = marked.await.map_err(|error| journal_failed(&error));
        marked.inspect_err(|failure| self.frame.tree.run.halt.throw(failure.clone()))
    }

    pub(crate) async fn before_touch(&self, touch: &mut Touch) -> Result<(), Outcome> {
        if touch.stores.writes.is_empty() { Ok(()) } else { self.mark(touch).await.map(drop) }
    }

    /// The label that the call's result takes from its stores.
    pub(crate) async fn after_touch(&self, call: u32, touch: &mut Touch) -> Result<Label, Outcome> {
        let label = self.mark(touch).await?;
        if label != Label::CLEAN {
            self.frame.tree.may_read(label.sensitivity);
            self.frame.emit(EventKind::Inherited { call, label });
        }
        Ok(label)
    }
}

/// What the team says of a file where it is, by the tools that will no longer reach it at `to`.
fn left_behind(team: &Team, path: &std::path::Path, to: &std::path::Path) -> Label {
    let loses = |&(id, tool): &(ToolId, &remuda_team::Tool)| {
        team.policy().contract(id).effect == Some(Effect::Read)
            && tool
                .root
                .as_ref()
                .is_some_and(|root| path.starts_with(root) && !to.starts_with(root))
    };
    let labels = team.tools().filter(loses).map(|(id, _)| team.policy().contract(id).result);
    labels.fold(Label::CLEAN, Label::join)
}
