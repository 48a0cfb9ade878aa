//! One limit, divided among the machines that spend from it.
//!
//! Each holder spends only within its slice, and changes this record by compare-and-set. The slices
//! never add up to more than the limit, so it holds whatever becomes of a holder or the network.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Amount, Resource};

/// A holder asks ahead for at most this fraction of what is free, which bounds what its death wastes.
const SPARE_DIVISOR: u64 = 16;

/// What one holder has done with its slice, and what it lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// What is gone for good.
    pub spent: Amount,
    /// What is in use, and may come back.
    pub held: Amount,
    /// The first claim that waits for a larger slice.
    pub first: Amount,
    /// All of those that wait.
    pub waiting: Amount,
}

/// What a holder may use once the record is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The most that it may have spent and in use. Where that is more already, it starts nothing.
    pub most: Amount,
    /// What the others have spent.
    pub elsewhere: Amount,
    /// How many holders there are, itself included.
    pub holders: u64,
    /// Whether any of them waits for what another holds.
    pub is_contended: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Holder {
    slice: Amount,
    spent: Amount,
    /// Changes whenever it writes, so that its silence shows without a common clock.
    beat: u64,
    /// Whether it would use more than it has.
    wants: bool,
    /// Its place in line and its first claim, if it cannot make even that one.
    starved: Option<(u64, Amount)>,
    /// Whether it fell silent, so that its whole slice counts as spent until it says otherwise.
    is_lost: bool,
}

/// Who holds how much of one limit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Slices {
    /// By holders that have left.
    spent: Amount,
    holders: BTreeMap<u64, Holder>,
    beats: u64,
}

impl Slices {
    /// A record with no holder, of a limit from which so much is `spent`.
    pub fn after(spent: Amount) -> Self {
        Self { spent, ..Self::default() }
    }

    /// Resizes the slice of `holder` to its `demand`. Those that are starved come first, oldest first.
    pub fn lease(&mut self, holder: u64, limit: Amount, demand: Demand) -> Slice {
        let own = self.holders.remove(&holder).unwrap_or_default();
        self.beats += 1;
        let turn = own.starved.map_or(self.beats, |(turn, _)| turn);
        let (mut taken, mut elsewhere) = (self.spent, self.spent);
        let (mut holders, mut is_wanted) = (1, false);
        for other in self.holders.values() {
            let ahead = other.starved.filter(|&(theirs, _)| theirs < turn && !other.is_lost);
            taken = taken + other.slice + ahead.map_or(Amount::default(), |(_, first)| first);
            elsewhere = elsewhere + if other.is_lost { other.slice } else { other.spent };
            holders += u64::from(!other.is_lost);
            is_wanted |= other.wants && !other.is_lost;
        }
        let Demand { spent, held, first, waiting } = demand;
        let (free, busy) = (limit - taken - spent, held + waiting);
        let wish = if is_wanted {
            let fair = (limit - elsewhere - spent).map(|left| left.div_ceil(holders));
            busy.zip(fair.zip(first, u64::max), u64::min)
        } else {
            let recent = (busy + (spent - own.spent)) * 2;
            busy + recent.zip((free - busy).map(|free| free / SPARE_DIVISOR), u64::min)
        };
        let unlimited = |resource| limit[resource] == u64::MAX;
        let mut more = wish.zip(free, u64::min);
        let is_starved = Resource::ALL.into_iter().any(|it| !unlimited(it) && first[it] > more[it]);
        if is_starved {
            // Two holders that each kept a part of a claim would wait for each other.
            more = Amount::default();
        }
        let wants = Resource::ALL.into_iter().any(|it| !unlimited(it) && busy[it] > more[it]);
        let wants = wants && waiting != Amount::default();
        let (slice, starved) =
            (spent + more.zip(held, u64::max), is_starved.then_some((turn, first)));
        self.holders.insert(
            holder,
            Holder { slice, spent, beat: self.beats, wants, starved, is_lost: false },
        );
        let most =
            (spent + more).zip(limit, |most, limit| if limit == u64::MAX { limit } else { most });
        Slice { most, elsewhere, holders, is_contended: wants || is_wanted }
    }

    /// Gives back all of a slice but what was `spent`.
    pub fn leave(&mut self, holder: u64, spent: Amount) {
        if self.holders.remove(&holder).is_some() {
            self.spent = self.spent + spent;
        }
    }

    /// The holders that are not lost, each with a number that changes whenever it writes.
    pub fn beats(&self) -> impl Iterator<Item = (u64, u64)> {
        self.holders.iter().filter(|(_, it)| !it.is_lost).map(|(&holder, it)| (holder, it.beat))
    }

    /// Gives up on a holder that has fallen silent. It may have spent all of its slice.
    pub fn write_off(&mut self, holder: u64) {
        self.holders.entry(holder).and_modify(|holder| holder.is_lost = true);
    }
}
