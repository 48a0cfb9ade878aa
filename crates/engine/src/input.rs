//! What a run is asked to do.

use std::sync::Arc;

use remuda_team::LabelSpec;
use remuda_types::{Assignment, Earlier, Fields, Label, Sensitivity, Text, Trust};

/// One task for the entry agent. It is untrusted and private, unless the team or the calling code
/// says otherwise.
#[derive(Clone, Debug)]
pub struct Input {
    id: Option<Text>,
    task: Text,
    earlier: Option<Arc<Earlier>>,
    data: Option<Text>,
    fields: Option<Arc<Fields>>,
    profile: Option<Text>,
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
            fields: None,
            profile: None,
            earlier: None,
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

    /// Adds a field, which arguments can be filled from and conditions can read. No model is shown it.
    #[must_use]
    pub fn field(mut self, name: &str, value: impl Into<Text>) -> Self {
        Arc::make_mut(self.fields.get_or_insert_default()).set(name, value.into());
        self
    }

    /// Names its task profile, in place of the one that the team's rules would choose. A name that the
    /// team lacks leaves it no tool, if the team has any profile.
    #[must_use]
    pub fn profile(self, name: impl Into<Text>) -> Self {
        Self { profile: Some(name.into()), ..self }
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

    /// Makes it a follow-up: the entry agent has the `earlier` conversation, and its label.
    /// It keeps the profile that was named then, unless it names its own, and the fields, unless it has any.
    #[must_use]
    pub fn following(self, earlier: Earlier) -> Self {
        let profile = self.profile.or_else(|| earlier.profile.clone());
        Self { earlier: Some(Arc::new(earlier)), profile, ..self }
    }

    /// This input as the one at `position` in a run of a team that labels its inputs so.
    pub(crate) fn assign(self, position: usize, team: LabelSpec) -> Assignment {
        let Self { id, task, earlier, data, fields, profile, default, declared } = self;
        let id = id.unwrap_or_else(|| (position + 1).to_string().into());
        // All or none, since the fields of one input are about one party.
        let fields = fields.or_else(|| earlier.as_ref()?.fields.clone());
        Assignment {
            id,
            task,
            label: declared.or(team.or(default)),
            data,
            fields,
            profile,
            earlier,
        }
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
