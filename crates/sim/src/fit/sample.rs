//! Measured values, and the spread that a scenario gives them as.

use fastrand::Rng;

/// A distribution is written as the means of so many equal parts of it, which keeps its own mean.
const PARTS: usize = 20;
/// So many values of each are kept, picked evenly from all.
const KEPT: usize = 10_000;

#[derive(Default)]
pub(super) struct Sample {
    values: Vec<f64>,
    pub(super) seen: usize,
}

impl Sample {
    pub(super) fn add(&mut self, value: f64) {
        self.seen += 1;
        if self.values.len() < KEPT {
            self.values.push(value);
        } else if let Some(kept) =
            self.values.get_mut(Rng::with_seed(self.seen as u64).usize(..self.seen))
        {
            *kept = value;
        }
    }

    /// As a scenario writes it, with zeros added until there are `total` values.
    pub(super) fn spread(&self, total: usize, unit: &str) -> Option<String> {
        let zeros = total.saturating_sub(self.seen) * self.values.len() / self.seen.max(1);
        let mut values = self.values.clone();
        values.sort_by(f64::total_cmp);
        let count = zeros + values.len();
        let parts = count.min(PARTS);
        // Each value is counted once for each part, so that the parts are of exactly one size.
        let mean = |part: usize| {
            let (start, end) = (part * count, (part + 1) * count);
            let within = (start / parts..end.div_ceil(parts)).filter(|&at| at >= zeros);
            let sum: f64 = within
                .map(|at| {
                    values[at - zeros] * (end.min((at + 1) * parts) - start.max(at * parts)) as f64
                })
                .sum();
            let places = if unit.is_empty() { 100.0 } else { 1.0 };
            format!("{}{unit}", (sum / count as f64 * places + 0.0).round() / places)
        };
        let mut means: Vec<_> = (0..parts).map(mean).collect();
        if means.first() == means.last() {
            means.truncate(1);
        }
        (count > 0).then(|| means.join(" | "))
    }
}
