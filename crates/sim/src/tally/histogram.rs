//! A distribution in bounded space.

use std::collections::BTreeMap;

use remuda_views::load::Stats;

/// The values in one bin agree in so many leading bits, and so are within 0.8% of each other.
const BITS: u32 = 8;

/// Only bins that have a value take room, since a large team has several of these for each agent.
#[derive(Clone, Default)]
pub(crate) struct Histogram {
    /// The count and the sum of each bin, by its least value.
    bins: BTreeMap<u64, (u64, u128)>,
    count: u64,
    ends: Option<(u64, u64)>,
}

impl Histogram {
    pub(crate) fn add(&mut self, value: u64) {
        let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(BITS);
        self.put(value >> dropped << dropped, (1, value.into()), (value, value));
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (&bin, &content) in &other.bins {
            self.put(bin, content, other.ends.unwrap_or_default());
        }
    }

    fn put(&mut self, bin: u64, (count, sum): (u64, u128), (least, most): (u64, u64)) {
        let bin = self.bins.entry(bin).or_default();
        *bin = (bin.0 + count, bin.1 + sum);
        self.count += count;
        self.ends =
            Some(self.ends.map_or((least, most), |ends| (ends.0.min(least), ends.1.max(most))));
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        let sum: u128 = self.bins.values().map(|(_, sum)| sum).sum();
        (self.count > 0).then(|| sum as f64 / self.count as f64)
    }

    /// The least value that so many `percent` of all are at or below: the mean of its bin, or the
    /// value itself if it is the first or the last.
    pub(crate) fn percentile(&self, percent: f64) -> Option<f64> {
        let (least, most) = self.ends?;
        let mut rank = (self.count as f64 * percent / 100.0 - 1e-9).ceil() as u64;
        if rank <= 1 || rank >= self.count {
            return Some(if rank <= 1 { least } else { most } as f64);
        }
        self.bins.values().find_map(|&(count, sum)| {
            rank = rank.saturating_sub(count);
            (rank == 0).then(|| sum as f64 / count as f64)
        })
    }

    /// Its figures, in a unit that is worth so many of the values that were added.
    pub(crate) fn stats(&self, unit: f64) -> Stats {
        let scaled = |value: Option<f64>| (value.unwrap_or(0.0) * 1e3).round() / (1e3 * unit);
        let [min, p50, p90, p95, p99, max] =
            [0.0, 50.0, 90.0, 95.0, 99.0, 100.0].map(|percent| scaled(self.percentile(percent)));
        Stats { count: self.count, mean: scaled(self.mean()), min, p50, p90, p95, p99, max }
    }
}
