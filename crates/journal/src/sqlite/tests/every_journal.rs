//! What every journal promises. The cluster's tests include this file too, for the one on NATS.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::{
    Answer, Event, EventKind, FileLabels, Journal, JournalError, Label, RunId, Sensitivity, Trust,
};

pub(super) fn id(run: &str) -> RunId {
    RunId(run.into())
}

pub(super) fn note(text: &str) -> EventKind {
    EventKind::Restarted { error: text.into(), delay: Duration::ZERO }
}

pub(super) fn yes() -> Answer {
    Answer::approval("ada")
}

pub(super) fn event(seq: u64, kind: EventKind) -> Arc<Event> {
    Arc::new(Event { seq, at: Duration::from_micros(seq), origin: None, kind })
}

/// Appends events from number `from` on, and gives their acknowledgement.
pub(super) fn store<'a>(
    journal: &'a dyn Journal,
    run: &str,
    from: u64,
    kinds: impl IntoIterator<Item = EventKind>,
) -> BoxFuture<'a, Result<(), JournalError>> {
    let run = id(run);
    (from..).zip(kinds).for_each(|(seq, kind)| journal.append(&run, &event(seq, kind)));
    journal.acknowledge(&run)
}

pub(super) fn scanned(journal: &dyn Journal, run: &str) -> Result<Vec<Event>, JournalError> {
    let mut events = Vec::new();
    journal.scan(&id(run), &mut |event| events.push(event)).map(|()| events)
}

#[track_caller]
pub(super) fn refused<T>(result: Result<T, JournalError>, phrase: &str) {
    let error = result.err().map(|error| error.0);
    assert!(error.as_ref().is_some_and(|error| error.contains(phrase)), "{phrase:?}: {error:?}");
}

/// `kinds` are those of a run that holds a `call`, for which `hand_in` gives an approval.
pub(super) async fn keeps_the_contract(
    journal: &dyn Journal,
    mut kinds: Vec<EventKind>,
    (call, hand_in): (&str, impl Fn(&str)),
) {
    refused(scanned(journal, "first"), "there is no run first");
    assert_eq!(journal.read(&id("first"), 0, 9).unwrap(), []);

    let lease = journal.lease(&id("first")).unwrap();
    journal.acknowledge(&id("first")).await.unwrap();
    refused(journal.lease(&id("first")), "under way");
    drop(journal.lease(&id("other")).unwrap());
    let _other = journal.lease(&id("other")).unwrap();

    // Enough for several rows, with all that could be taken for the end of a line.
    kinds.extend((0..600).map(|nth| note(&format!("{nth}\n\r\0\u{2028}é").repeat(50))));
    let (first, other) = tokio::join!(
        store(journal, "first", 0, kinds.clone()),
        store(journal, "other", 0, [note("other")])
    );
    first.and(other).unwrap();
    let all: Vec<_> = (0..).zip(kinds).map(|(seq, kind)| event(seq, kind)).collect();
    assert!(scanned(journal, "first").unwrap().iter().eq(all.iter().map(|event| &**event)));
    for (from, count) in [(0, 0), (0, 1), (7, 500), (400, 3), (630, usize::MAX), (u64::MAX, 5)] {
        let wanted: Vec<_> = all.iter().skip(from as usize).take(count).cloned().collect();
        assert_eq!(journal.read(&id("first"), from, count).unwrap(), wanted, "{from} {count}");
    }

    assert_eq!(journal.answers(&id("first")).unwrap(), []);
    hand_in(call);
    assert_eq!(journal.answers(&id("first")).unwrap(), [(call.into(), yes())]);
    assert_eq!(journal.answers(&id("other")).unwrap(), []);

    // The next holder finds even what nobody waited for.
    journal.append(&id("first"), &event(all.len() as u64, note("last")));
    drop(lease);
    let _lease = journal.lease(&id("first")).unwrap();
    assert_eq!(scanned(journal, "first").unwrap().len(), all.len() + 1);
}

/// A place has the labels of itself, and of what is above or beneath it.
pub(super) async fn keeps_labels(store: &dyn FileLabels) {
    let secret = Label { sensitivity: Sensitivity::Secret, ..Label::CLEAN };
    let [internal, untrusted] =
        [Trust::Internal, Trust::Untrusted].map(|trust| Label { trust, ..Label::CLEAN });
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
