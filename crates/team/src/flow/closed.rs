//! Answers that are too small to hold an instruction, and so do not bring their writer's distrust.

use std::collections::BTreeSet;

use remuda_policy::{Schema, plain};
use remuda_types::{EdgeId, EdgeKind, Label, TaskId};

use crate::Team;

/// The bits that one input's answers have carried past their labels.
#[derive(Clone, Debug, Default)]
pub struct Carried {
    /// An answer that comes back again after a resume counts once.
    counted: BTreeSet<TaskId>,
    total: u64,
}

impl Carried {
    /// Counts the answer of a task.
    pub fn add(&mut self, from: TaskId, bits: u32) {
        if self.counted.insert(from) {
            self.total += u64::from(bits);
        }
    }
}

/// An answer that has shed its distrust.
#[derive(Clone, Debug)]
pub struct Shed {
    /// The answer, in the one way that its value is written.
    pub answer: String,
    /// What is left of its label.
    pub label: Label,
    /// How much its schema lets it say.
    pub bits: u32,
}

impl Team {
    /// The size of `schema`, if that is small enough for an answer over `edge` to shed its distrust.
    pub(crate) fn sheds(&self, edge: EdgeId, schema: &Schema) -> Option<u32> {
        let spec = &self.spec.edges[edge.index()];
        (spec.kind == EdgeKind::Delegate && !spec.handle).then_some(())?;
        schema.bits().filter(|&bits| bits <= self.spec.limits.reply_bits)
    }

    /// What becomes of the `answer` of the task `from`, if it matches a closed `returns` of `edge` or
    /// of the agent at its end, and its input may still carry that much.
    pub fn shed(
        &self,
        edge: EdgeId,
        (from, answer, label): (TaskId, &str, Label),
        carried: &mut Carried,
    ) -> Option<Shed> {
        let terms = self.graph.edge(edge);
        (label.trust > terms.reply_trust).then_some(())?;
        let schemas = self.edge(edge).returns.iter().chain(&self.agent(terms.to).returns);
        let matched = schemas.filter_map(|schema| {
            Some((self.sheds(edge, schema)?, schema.check_text(answer).ok()?))
        });
        let (bits, value) = matched.min_by_key(|(bits, _)| *bits)?;
        let fits = carried.total + u64::from(bits) <= self.spec.limits.input_bits.into();
        (fits || carried.counted.contains(&from)).then(|| {
            carried.add(from, bits);
            let label = Label { trust: terms.reply_trust, ..label };
            Shed { answer: plain(value).to_string(), label, bits }
        })
    }
}
