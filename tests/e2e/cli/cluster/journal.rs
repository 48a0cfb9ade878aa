//! The journal on NATS, by the tests that the others pass.

#[path = "../../../../crates/journal/src/sqlite/tests/every_journal.rs"]
mod contract;

use remuda::{
    Answer, Event, EventKind, FileLabels, Journal, JournalError, Label, RunId, Sensitivity,
    SqliteJournal, Trust,
    cluster::{Address, Cluster, NatsJournal},
};

use super::*;

fn connect(nats: &Nats) -> Cluster {
    Cluster::connect(&Address { urls: nats.url(), ..Address::default() }, |_| {}).unwrap()
}

#[tokio::test]
#[ignore = "needs nats-server: cargo xtask cluster"]
async fn it_keeps_the_contract() {
    let site = Site::on(Nats::start(1, "max_payload: 16KB"));
    let id =
        text(&site.home.run("'save it' --json").exits(4).json()["approvals"][0]["id"]).to_owned();
    let local = SqliteJournal::open(site.home.path("state")).unwrap();
    let kinds = contract::scanned(&local, &local.find("last").unwrap().0).unwrap();
    let cluster = connect(&site.nats);
    let hand_in = |call: &str| {
        cluster.answer(&contract::id("first"), &[call.into()], &contract::yes()).unwrap()
    };
    let kinds = kinds.into_iter().map(|event| event.kind).collect();
    let journal = NatsJournal::new(&cluster, "test");
    contract::keeps_the_contract(&journal, kinds, (&id, hand_in)).await;
    contract::keeps_labels(&*journal.file_labels().unwrap()).await;
}

#[tokio::test]
#[ignore = "needs nats-server: cargo xtask cluster"]
async fn whoever_is_taken_over_from_can_write_no_more() {
    use contract::{id, note, refused, scanned, store};
    let nats = Nats::one();
    let [old, stranger, heir] =
        ["one", "other", "one"].map(|name| NatsJournal::new(&connect(&nats), name));
    let _stale = old.lease(&id("run")).unwrap();
    store(&old, "run", 0, [note("kept")]).await.unwrap();
    refused(stranger.lease(&id("run")), "under way");
    let _lease = heir.lease(&id("run")).unwrap();
    refused(store(&old, "run", 1, [note("stale")]).await, "taken over");
    store(&heir, "run", 1, [note("next")]).await.unwrap();
    assert!(
        scanned(&stranger, "run")
            .unwrap()
            .into_iter()
            .map(|it| it.kind)
            .eq([note("kept"), note("next")])
    );
}
