//! The labels of files, in both stores.

use remuda_types::Label;

use super::*;
use crate::{FileLabels, MemoryLabels, labels::LABELS};

#[tokio::test]
async fn a_place_has_the_labels_of_itself_and_of_what_is_above_or_beneath_it() {
    let state = State::new();
    let (secret, internal, untrusted) = (LABELS[3], LABELS[4], LABELS[8]);
    let stores: [&dyn FileLabels; 2] = [&state.open(), &MemoryLabels::default()];
    for store in stores {
        assert_eq!(store.worst("/a/b", internal).unwrap(), internal);
        for (place, label) in [("/a/b/c", untrusted), ("/a/", secret), ("/x/y", internal)] {
            store.raise(vec![place.into()], label).await.unwrap();
        }
        for (place, label) in [
            ("/a/b/c", untrusted.join(secret)),
            ("/a/b", untrusted.join(secret)),
            ("/a/b/cd", secret),
            ("/a/b0", secret),
            ("/x/", internal),
            ("/x/y/z", Label::CLEAN),
            ("/ab", Label::CLEAN),
        ] {
            assert_eq!(store.worst(place, Label::CLEAN).unwrap(), label, "{place}");
        }
    }
}
