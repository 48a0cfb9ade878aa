//! The one source of chance, so that a seed decides everything.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

pub(super) struct Dice(Mutex<fastrand::Rng>);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(seed)))
    }

    fn rng(&self) -> MutexGuard<'_, fastrand::Rng> {
        self.0.lock().unwrap()
    }

    /// A number from 0 to one less than `bound`.
    pub(super) fn below(&self, bound: usize) -> usize {
        self.rng().u32(..bound as u32) as usize
    }

    pub(super) fn chance(&self, percent: usize) -> bool {
        self.below(100) < percent
    }

    pub(super) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Round figures, so that things often happen at the same instant and race.
    pub(super) fn delay(&self) -> Duration {
        Duration::from_millis(self.pick(&[0, 0, 0, 10, 10, 100, 100, 500, 1_000, 3_000]))
    }
}
