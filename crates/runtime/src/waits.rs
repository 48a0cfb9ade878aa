//! Who waits for whom, among the actors that keep their one replica while they wait.

use std::collections::{BTreeMap, VecDeque, btree_map::Entry};

use parking_lot::Mutex;
use remuda_types::AgentId;

/// How many waits there are from one actor to another.
type Edges = BTreeMap<(AgentId, AgentId), u32>;

/// The waits under way. It refuses one that would close a cycle, which could never end.
#[derive(Default)]
pub struct Waits(Mutex<Edges>);

/// One wait, until it is dropped.
#[must_use]
pub struct Wait<'a>(&'a Waits, (AgentId, AgentId));

impl Waits {
    /// Records that `holder` waits for `target`, or gives the cycle, from `holder` back to it.
    pub fn begin(&self, holder: AgentId, target: AgentId) -> Result<Wait<'_>, Vec<AgentId>> {
        let mut edges = self.0.lock();
        if let Some(back) = path(&edges, target, holder) {
            return Err([holder].into_iter().chain(back).collect());
        }
        *edges.entry((holder, target)).or_default() += 1;
        Ok(Wait(self, (holder, target)))
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut waits) = self.0.0.lock().entry(self.1) {
            *waits.get_mut() -= 1;
            if *waits.get() == 0 {
                waits.remove();
            }
        }
    }
}

fn path(edges: &Edges, from: AgentId, to: AgentId) -> Option<Vec<AgentId>> {
    let mut came_from = BTreeMap::from([(from, None)]);
    let mut frontier = VecDeque::from([from]);
    while let Some(at) = frontier.pop_front() {
        if at == to {
            let mut path: Vec<_> =
                std::iter::successors(Some(to), |step| came_from[step]).collect();
            path.reverse();
            return Some(path);
        }
        for (&(_, next), _) in edges.range((at, AgentId(0))..=(at, AgentId(u32::MAX))) {
            if let Entry::Vacant(unseen) = came_from.entry(next) {
                unseen.insert(Some(at));
                frontier.push_back(next);
            }
        }
    }
    None
}
