//! How the simulated world behaves: a scenario file, read and checked against a team.

mod check;
mod spec;
mod units;

use std::path::Path;

use indexmap::IndexMap;
use remuda_policy::Pattern;
use remuda_team::{
    Problems,
    document::{Document, Kind},
};

use self::spec::{Layer, ScenarioSpec};
pub(crate) use self::{
    check::Choices,
    spec::{AgentTerms, ApproverTerms, ModelTerms, ToolTerms},
    units::is_grouped,
};
use crate::{Ramp, Shape};

const KIND: Kind = Kind { name: "scenario file", verify: units::verify };

/// How models, agents, tools and the approver behave, and what load to put on them. The default has
/// no faults, no limits at the provider and no misbehaviour.
///
/// Reading one fails only where there is no YAML. Any other problem waits until it meets its team,
/// so that all are reported together.
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub(crate) spec: ScenarioSpec,
    document: Document,
}

impl Scenario {
    /// Reads a scenario file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Problems> {
        Document::load(path.as_ref(), KIND).map(|(spec, document)| Self { spec, document })
    }

    /// Reads a scenario from text.
    pub fn from_yaml(text: &str) -> Result<Self, Problems> {
        Document::parse(text, KIND).map(|(spec, document)| Self { spec, document })
    }

    pub(crate) fn shape(&self) -> Shape {
        let load = &self.spec.load;
        let ramps =
            load.ramps.iter().filter_map(|ramp| Some(Ramp { to: ramp.to?, over: ramp.over? }));
        Shape {
            tasks: load.tasks,
            concurrency: load.concurrency,
            rate: load.rate,
            ramps: ramps.collect(),
            duration: load.duration,
            arrivals: load.arrivals,
        }
    }

    pub(crate) fn model(&self, name: &str) -> ModelTerms {
        terms(&self.spec.models, name)
    }

    pub(crate) fn agent(&self, name: &str) -> AgentTerms {
        terms(&self.spec.agents, name)
    }

    pub(crate) fn tool(&self, name: &str) -> ToolTerms {
        terms(&self.spec.tools, name)
    }
}

/// What a section says of `name`: each pattern that matches in turn, and then its own entry.
fn terms<T: Layer>(section: &IndexMap<String, T>, name: &str) -> T {
    let patterns =
        section.iter().filter(|(key, _)| key.contains('*') && Pattern::new(key).matches(name));
    let mut terms = T::default();
    patterns.map(|(_, entry)| entry).chain(section.get(name)).for_each(|entry| terms.cover(entry));
    terms
}
