//! `remuda serve` under many runs at once, each with a subscriber, and across a SIGKILL.

mod client;

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde::Deserialize;
use tokio::{
    io::AsyncBufReadExt,
    time::{Instant, sleep},
};

use self::client::{Client, Server};

/// One subscriber in so many reads nothing until its run is over.
const SLOW_EVERY: usize = 10;
const LOOK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The `remuda` binary.
    #[arg(long, default_value = "target/release/remuda")]
    program: PathBuf,
    /// How many runs are started at once.
    #[arg(long, default_value_t = 1000)]
    runs: usize,
    /// How often, before the wave that is killed.
    #[arg(long, default_value_t = 5)]
    waves: usize,
}

#[derive(Deserialize)]
struct Event {
    seq: usize,
    r#type: String,
    task: Option<u64>,
    call: Option<u32>,
    tool: Option<String>,
    rule: Option<String>,
}

/// An accepted run, and what its subscriber has had.
struct Watched {
    run: String,
    accepted_after: Duration,
    events: Vec<Event>,
}

impl Watched {
    async fn start(client: Client) -> Result<Self> {
        let began = Instant::now();
        let accepted = client.json("POST", "/v1/runs", r#"{"task": "Go."}"#).await?;
        let run = accepted["run"].as_str().context("no run")?.into();
        Ok(Self { run, accepted_after: began.elapsed(), events: Vec::new() })
    }

    /// Reads on from its last event, until the run rests or the server dies.
    async fn follow(&mut self, client: Client, is_slow: bool) -> Result<()> {
        let after =
            self.events.last().map(|last| format!("?after={}", last.seq)).unwrap_or_default();
        let stream = client
            .open("GET", &format!("/v1/runs/{}/events{after}", self.run), "", is_slow)
            .await?;
        if is_slow {
            self.report(client).await?;
        }
        let mut lines = stream.lines();
        while let Some(line) = lines.next_line().await? {
            if let Some(data) = line.strip_prefix("data: ") {
                self.events.push(serde_json::from_str(data)?);
            }
        }
        Ok(())
    }

    async fn report(&self, client: Client) -> Result<serde_json::Value> {
        client.json("GET", &format!("/v1/runs/{}?wait=5m", self.run), "").await
    }

    fn is_over(&self) -> bool {
        self.events.last().is_some_and(|last| last.r#type == "run_finished")
    }

    /// Says whether the run waits. It may only for a `post` that had started and not finished at the kill.
    async fn verify(&self, client: Client, effects: usize) -> Result<bool> {
        let Self { run, events, .. } = self;
        ensure!(
            self.is_over() && events.iter().enumerate().all(|(at, it)| it.seq == at),
            "{run} has a gap"
        );
        let mut unknown = BTreeSet::new();
        for event in events.iter().take_while(|event| event.r#type != "run_resumed") {
            match (&*event.r#type, event.tool.as_deref()) {
                ("tool_started", Some("post")) => unknown.insert((event.task, event.call)),
                ("call_finished", _) => unknown.remove(&(event.task, event.call)),
                _ => false,
            };
        }
        let held: Vec<_> =
            events.iter().filter(|event| event.r#type == "approval_requested").collect();
        let is_exact = held.iter().map(|it| (it.task, it.call)).eq(unknown.iter().copied())
            && held.iter().all(|it| it.rule.as_deref() == Some("outcome.unknown"));
        let (report, waits) = (self.report(client).await?, !unknown.is_empty());
        ensure!(
            is_exact && report["status"] == if waits { "waiting" } else { "completed" },
            "{report}"
        );
        ensure!(effects == 1 || waits && effects == 0, "{run} had its effect {effects} times");
        Ok(waits)
    }
}

/// The run of each effect so far.
fn effects(folder: &Path) -> Vec<String> {
    let keys = fs::read_to_string(folder.join("effects")).unwrap_or_default();
    keys.lines().filter_map(|key| Some(key.rsplitn(3, '-').nth(2)?.into())).collect()
}

/// How many of the runs wait.
async fn verify(all: &[Watched], client: Client, folder: &Path) -> Result<usize> {
    let mut counts = HashMap::new();
    effects(folder).into_iter().for_each(|run| *counts.entry(run).or_insert(0) += 1);
    let waits = all.iter().map(|it| it.verify(client, counts.get(&it.run).copied().unwrap_or(0)));
    Ok(try_join_all(waits).await?.into_iter().filter(|waits| *waits).count())
}

async fn follow(all: &mut [Watched], client: Client) -> Result<()> {
    let open = all.iter_mut().enumerate().filter(|(_, it)| !it.is_over());
    try_join_all(open.map(|(at, it)| it.follow(client, at % SLOW_EVERY == 0))).await.map(drop)
}

async fn under_way(client: Client) -> Result<usize> {
    let metrics = client.text("GET", "/metrics", "").await?;
    let count = metrics
        .lines()
        .find_map(|line| line.strip_prefix("remuda_runs_under_way{tenant=\"bench\"} "));
    Ok(count.context("no count of runs")?.parse()?)
}

impl Serve {
    pub(crate) async fn run(self) -> Result<()> {
        let (program, folder) = (fs::canonicalize(&self.program)?, tempfile::tempdir()?);
        let (folder, runs) = (folder.path(), self.runs);
        let server = Server::start(&program, folder)?;
        let start = async |client| try_join_all((0..runs).map(|_| Watched::start(client))).await;
        println!("Idle: {} MiB.\n", server.peak_mib()?);
        println!(
            "| wave | runs at once | all accepted, ms | all finished, s | events delivered | peak memory, MiB |"
        );
        println!("|---|---|---|---|---|---|");
        for wave in 1..=self.waves {
            let began = Instant::now();
            let mut all = start(server.client).await?;
            let at_once = under_way(server.client).await?;
            follow(&mut all, server.client).await?;
            let seconds = began.elapsed().as_secs_f64();
            ensure!(verify(&all, server.client, folder).await? == 0, "a run waits");
            let accepted = all.iter().map(|it| it.accepted_after.as_millis()).max().unwrap_or(0);
            let events: usize = all.iter().map(|it| it.events.len()).sum();
            println!(
                "| {wave} | {at_once} | {accepted} | {seconds:.1} | {events} | {} |",
                server.peak_mib()?
            );
        }

        let (client, before) = (server.client, effects(folder).len());
        let mut all = start(client).await?;
        let half_way = async {
            while effects(folder).len() < before + runs.div_ceil(2) {
                sleep(LOOK / 10).await;
            }
        };
        tokio::select! {
            () = half_way => drop(server),
            ended = follow(&mut all, client) => return ended.and(Err(anyhow::anyhow!("the runs ended before the kill"))),
        }
        // The tools that the server had started outlive it.
        sleep(3 * LOOK).await;
        let (began, server) = (Instant::now(), Server::start(&program, folder)?);
        let ready = began.elapsed().as_secs_f64();
        follow(&mut all, server.client).await?;
        let (seconds, waiting) =
            (began.elapsed().as_secs_f64(), verify(&all, server.client, folder).await?);
        let resumed = all
            .iter()
            .filter(|it| it.events.iter().any(|event| event.r#type == "run_resumed"))
            .count();
        println!(
            "\nKilled once half of {runs} runs had had their effect. The server resumed {resumed} in {ready:.1} s, and all were \
             at rest after {seconds:.1} s, at a peak of {} MiB: {} completed, and {waiting} wait on exactly the call that was \
             under way. No effect happened twice, and no subscriber missed or repeated an event.",
            server.peak_mib()?,
            runs - waiting
        );
        Ok(())
    }
}
