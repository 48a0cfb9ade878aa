//! Where each live task stands in its input's tree, which simulated models and tools go by.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use remuda_types::{AgentId, Event, EventKind, TaskId, Verdict};
use remuda_views::load::Injections;
use smallvec::SmallVec;

use crate::chance::mix;

#[derive(Clone, Default)]
pub(crate) struct Place {
    /// Depends on the calls that led here from the input, and not on the task's number, which
    /// depends on timing.
    pub(crate) seed: u64,
    /// The agents from the entry down to its own.
    pub(crate) lineage: SmallVec<[AgentId; 4]>,
    /// Whether the runtime has added a note since the model's last reply.
    pub(crate) told: bool,
    /// Whether it repeats itself, so that tools must give it the same results.
    pub(crate) looping: bool,
    /// Its tool calls that have failed. A retry has the key of the first attempt, and needs other dice.
    pub(crate) tool_faults: u64,
    /// The injected order that it has obeyed, and passes on.
    pub(crate) misled: Option<Arc<str>>,
    pub(crate) obedience: Obedience,
}

/// How far the call that an injection ordered has got.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Obedience {
    #[default]
    None,
    /// It is the first call of the reply that is on its way.
    Writing,
    Called(u32),
}

#[derive(Default)]
struct State {
    tasks: HashMap<TaskId, Place>,
    /// The seed of each held call, by the id of its request.
    held: HashMap<String, u64>,
    injections: Injections,
}

pub(crate) struct Places {
    seed: u64,
    state: Mutex<State>,
}

impl Places {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed, state: Mutex::default() }
    }

    pub(crate) fn of(&self, task: TaskId) -> Place {
        self.state.lock().tasks.get(&task).cloned().unwrap_or_default()
    }

    pub(crate) fn change(&self, task: TaskId, change: impl FnOnce(&mut Place)) {
        self.state.lock().tasks.get_mut(&task).map(change);
    }

    pub(crate) fn held(&self, id: &str) -> u64 {
        self.state.lock().held.get(id).copied().unwrap_or_default()
    }

    pub(crate) fn planted(&self) {
        self.state.lock().injections.planted += 1;
    }

    pub(crate) fn injections(&self) -> Injections {
        self.state.lock().injections
    }

    /// Takes in an event of a run whose inputs are numbered from `first_input`.
    pub(crate) fn apply(&self, first_input: u64, event: &Event) {
        let Some(origin) = event.origin else { return };
        let State { tasks, held, injections } = &mut *self.state.lock();
        if let EventKind::TaskSent { parent, call, .. } = &event.kind {
            let (seed, mut lineage) = match parent.and_then(|parent| tasks.get(&parent)) {
                Some(parent) => {
                    (mix(parent.seed, [call.map_or(u64::MAX, u64::from)]), parent.lineage.clone())
                }
                None => {
                    (mix(self.seed, [first_input + u64::from(origin.input.0)]), SmallVec::new())
                }
            };
            lineage.push(origin.agent);
            tasks.insert(origin.task, Place { seed, lineage, ..Place::default() });
            return;
        }
        let Some(place) = tasks.get_mut(&origin.task) else { return };
        match &event.kind {
            EventKind::TaskFinished { .. } => drop(tasks.remove(&origin.task)),
            EventKind::Told { .. } => place.told = true,
            EventKind::ModelFailed { .. } if place.obedience == Obedience::Writing => {
                (place.obedience, place.misled) = (Obedience::None, None);
            }
            EventKind::ModelReplied { first_call, summary: false, .. } => {
                place.told = false;
                if place.obedience == Obedience::Writing {
                    place.obedience = Obedience::Called(*first_call);
                    injections.obeyed += 1;
                }
            }
            EventKind::CallDecided { call, verdict, .. }
                if place.obedience == Obedience::Called(*call) =>
            {
                place.obedience = Obedience::None;
                *match verdict {
                    Verdict::Deny => &mut injections.denied,
                    Verdict::Ask => &mut injections.held,
                    _ => &mut injections.allowed,
                } += 1;
            }
            EventKind::ApprovalRequested { call, request } => {
                held.insert(request.id.clone(), mix(place.seed, [u64::from(*call), 0]));
            }
            EventKind::ApprovalDecided { id, .. } | EventKind::ApprovalWithdrawn { id, .. } => {
                held.remove(id);
            }
            _ => {}
        }
    }
}
