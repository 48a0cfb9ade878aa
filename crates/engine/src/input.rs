//! What a run is asked to do.

use remuda_team::LabelSpec;
use remuda_types::{Label, Sensitivity, Text, Trust};

use crate::words;

/// One task for the entry agent. It is untrusted and private, unless the team or the calling code
/// says otherwise.
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) id: Option<Text>,
    pub(crate) task: Text,
    data: Option<Text>,
    default: Label,
    declared: LabelSpec,
}

impl Input {
    /// A task from a batch, a request or any other source that an outsider might write.
    pub fn new(task: impl Into<Text>) -> Self {
        Self {
            id: None,
            task: task.into(),
            data: None,
            default: Label::UNKNOWN,
            declared: LabelSpec::default(),
        }
    }

    /// A task that the operator typed, which is trusted unless the team says otherwise.
    pub fn typed(task: impl Into<Text>) -> Self {
        Self { default: Label { trust: Trust::Trusted, ..Label::UNKNOWN }, ..Self::new(task) }
    }

    /// Names its result. The default is its position in the run, from 1.
    #[must_use]
    pub fn id(self, id: impl Into<Text>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Adds material to work on. It follows the task, is marked as untrusted, and always is.
    #[must_use]
    pub fn data(self, data: impl Into<Text>) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    /// Declares who could have written the task.
    #[must_use]
    pub fn trust(mut self, trust: Trust) -> Self {
        self.declared.trust = Some(trust);
        self
    }

    /// Declares who may see the input.
    #[must_use]
    pub fn sensitivity(mut self, sensitivity: Sensitivity) -> Self {
        self.declared.sensitivity = Some(sensitivity);
        self
    }

    /// The label of the task alone.
    pub(crate) fn task_label(&self, team: LabelSpec) -> Label {
        self.declared.or(team.or(self.default))
    }

    /// The entry agent's first message, and its label.
    pub(crate) fn message(&self, team: LabelSpec) -> (Text, Label) {
        let label = self.task_label(team);
        match &self.data {
            Some(data) => {
                (words::with_data(&self.task, data).into(), label.capped(Trust::Untrusted))
            }
            None => (self.task.clone(), label),
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        (self.task.len() + self.data.as_deref().map_or(0, str::len)) as u64
    }
}

impl From<&str> for Input {
    fn from(task: &str) -> Self {
        Self::new(task)
    }
}

impl From<String> for Input {
    fn from(task: String) -> Self {
        Self::new(task)
    }
}
