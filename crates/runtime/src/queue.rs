//! A queue in order of rank, and of arrival within a rank.

use std::collections::{BTreeMap, VecDeque};

use remuda_types::Rank;

/// Most items arrive in order and cost a plain queue's price. Only the rest are sorted.
pub(crate) struct RankQueue<T> {
    in_order: VecDeque<(Rank, T)>,
    overtaking: BTreeMap<(Rank, u64), T>,
    overtakers: u64,
}

impl<T> Default for RankQueue<T> {
    fn default() -> Self {
        Self { in_order: VecDeque::new(), overtaking: BTreeMap::new(), overtakers: 0 }
    }
}

impl<T> RankQueue<T> {
    #[inline]
    pub(crate) fn push(&mut self, rank: Rank, item: T) {
        if self.in_order.back().is_none_or(|(last, _)| *last <= rank) {
            self.in_order.push_back((rank, item));
        } else {
            self.overtakers += 1;
            self.overtaking.insert((rank, self.overtakers), item);
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<T> {
        // An overtaker ranks before the last item in order, so that list never empties first, and
        // an item of equal rank in it arrived earlier.
        let (next, _) = self.in_order.front()?;
        match self.overtaking.first_entry() {
            Some(first) if first.key().0 < *next => Some(first.remove()),
            _ => self.in_order.pop_front().map(|(_, item)| item),
        }
    }
}
