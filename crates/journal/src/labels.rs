//! The labels of files and stores, which outlast the runs that wrote them.

use std::{collections::BTreeSet, ops::Bound};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remuda_types::{Label, Sensitivity, Trust};

use crate::JournalError;

/// The worst label that was written to each place. A place is a path with `/` between its names. One
/// that ends in `/` stands for all that is beneath it.
pub trait FileLabels: Send + Sync + 'static {
    /// Adds `label` to each of the places, and ends once that is stored.
    fn raise(&self, places: Vec<String>, label: Label) -> BoxFuture<'_, Result<(), JournalError>>;

    /// For a store that other machines write to: a wait after which [`worst`](Self::worst) knows all
    /// that was stored before it.
    fn catch_up(&self) -> Option<BoxFuture<'_, ()>> {
        None
    }

    /// `known`, joined with the labels of `place`, of the folders above it and of all that is beneath it.
    fn worst(&self, place: &str, known: Label) -> Result<Label, JournalError>;
}

/// Every label. A stored label is its position here.
pub(crate) const LABELS: [Label; 12] = {
    use Sensitivity::{Confidential, Private, Public, Secret};
    let (mut all, mut at) = ([Label::CLEAN; 12], 0);
    while at < all.len() {
        all[at].trust = [Trust::Trusted, Trust::Internal, Trust::Untrusted][at / 4];
        all[at].sensitivity = [Public, Private, Confidential, Secret][at % 4];
        at += 1;
    }
    all
};

pub(crate) fn number(label: Label) -> usize {
    label.trust as usize * 4 + label.sensitivity as usize
}

/// The place itself, and each folder above it.
pub(crate) fn holders(place: &str) -> impl Iterator<Item = &str> {
    place.match_indices('/').map(|(at, _)| &place[..=at]).chain([place])
}

/// The range of the places that are beneath one: `0` is the character after `/`.
pub(crate) fn beneath(place: &str) -> [String; 2] {
    ["/", "0"].map(|end| [place.trim_end_matches('/'), end].concat())
}

/// Labels that last as long as this value.
#[derive(Default)]
pub struct MemoryLabels(Mutex<[BTreeSet<String>; LABELS.len()]>);

impl FileLabels for MemoryLabels {
    fn raise(&self, places: Vec<String>, label: Label) -> BoxFuture<'_, Result<(), JournalError>> {
        self.0.lock()[number(label)].extend(places);
        Box::pin(std::future::ready(Ok(())))
    }

    fn worst(&self, place: &str, known: Label) -> Result<Label, JournalError> {
        let (sets, [from, to]) = (self.0.lock(), beneath(place));
        let within = (Bound::Included(&*from), Bound::Excluded(&*to));
        let is_here = |places: &BTreeSet<String>| {
            places.range::<str, _>(within).next().is_some()
                || holders(place).any(|holder| places.contains(holder))
        };
        let here = sets.iter().zip(LABELS).filter(|(places, _)| is_here(places));
        Ok(here.fold(known, |known, (_, label)| known.join(label)))
    }
}
