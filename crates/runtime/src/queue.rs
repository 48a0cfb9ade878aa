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

// Every item goes out by the plain queue, and in by it unless a cold function takes it. Otherwise each
// would be copied through the stack, which took a third of a message's time.
impl<T> RankQueue<T> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.in_order.is_empty()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, rank: Rank, item: T) {
        let overtakes = self.in_order.back().is_some_and(|(last, _)| *last > rank);
        if overtakes || self.in_order.len() == self.in_order.capacity() {
            self.push_slowly((rank, item), overtakes);
        } else {
            self.in_order.push_back((rank, item));
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<T> {
        if !self.overtaking.is_empty() {
            self.let_overtake();
        }
        self.in_order.pop_front().map(|(_, item)| item)
    }

    #[cold]
    #[inline(never)]
    fn push_slowly(&mut self, (rank, item): (Rank, T), overtakes: bool) {
        if overtakes {
            self.overtakers += 1;
            self.overtaking.insert((rank, self.overtakers), item);
        } else {
            self.in_order.push_back((rank, item));
        }
    }

    #[inline(never)]
    fn let_overtake(&mut self) {
        // An overtaker ranks before the last item in order, so that list never empties first, and
        // an item of equal rank in it arrived earlier.
        if let Some(((next, _), first)) = self.in_order.front().zip(self.overtaking.first_entry())
            && first.key().0 < *next
        {
            self.in_order.push_front((first.key().0, first.remove()));
        }
    }
}
