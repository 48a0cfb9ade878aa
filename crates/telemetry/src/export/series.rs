//! The series of a metric that a run records to. Finding one by its attributes means building and
//! hashing all of those, so that is done once for each.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::RandomState;
use opentelemetry::{
    KeyValue,
    metrics::{
        BoundCounter, BoundGauge, BoundHistogram, BoundUpDownCounter, Counter, Gauge, Histogram,
        UpDownCounter,
    },
};

pub(super) trait Instrument {
    type Bound;

    fn bound(&self, attributes: &[KeyValue]) -> Self::Bound;
}

macro_rules! instruments {
    ($($instrument:ident $bound:ident),*) => {$(
        impl<T> Instrument for $instrument<T> {
            type Bound = $bound<T>;

            fn bound(&self, attributes: &[KeyValue]) -> $bound<T> {
                self.bind(attributes)
            }
        }
    )*};
}

instruments!(Counter BoundCounter, Gauge BoundGauge, Histogram BoundHistogram, UpDownCounter BoundUpDownCounter);

/// Series of instruments of one type, by a hash of the instrument's address and a key.
pub(super) struct Series<I: Instrument>(std::collections::HashMap<u64, I::Bound, RandomState>);

impl<I: Instrument> Default for Series<I> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<I: Instrument> Series<I> {
    /// The series of `instrument` that has these `attributes`, for which `key` has to stand.
    pub(super) fn of(
        &mut self,
        instrument: &I,
        key: impl Hash,
        attributes: impl FnOnce() -> Vec<KeyValue>,
    ) -> &I::Bound {
        let key = self.0.hasher().hash_one((std::ptr::from_ref(instrument), key));
        self.0.entry(key).or_insert_with(|| instrument.bound(&attributes()))
    }
}
