//! Many agents at once, each of which calls a tool so many times and then answers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};

use crate::{Figure, Job, Sample, Workload, meter};

/// The model that requests name.
pub const MODEL: &str = "mock-model";
/// The environment variable that holds a key for the mock, so that requests carry one.
pub const KEY_VARIABLE: &str = "REMUDA_BENCH_KEY";
/// Each agent's system prompt.
pub const PROMPT: &str =
    "You are one worker among many. Gather facts with the lookup tool, and then answer briefly.";
/// The name of the one tool, which takes `{query}`.
pub const TOOL: &str = "lookup";
/// What the model is told about the tool.
pub const TOOL_DESCRIPTION: &str = "Finds the fact for a query.";
/// How many chunks a streamed reply has.
pub const CHUNKS: usize = 200;

const ANSWER: &str = "Every fact has been found.";
/// Like real text, it has something to escape every few words.
const LINE: &str = "This is a \"fetched\" page, whose lines are about as long as most are.\n";

/// One swarm's size, and the tool that its agents call.
#[derive(Debug)]
pub struct Swarm {
    job: Job,
    /// How many tool calls each agent makes.
    pub tool_calls: usize,
    page: String,
    lookups: AtomicU64,
}

impl Swarm {
    /// The swarm that `job` asks for, if it asks for one.
    pub fn of(job: Job) -> Option<Self> {
        let (tool_calls, page_bytes) = match job.workload {
            Workload::ShortSwarm | Workload::StreamedSwarm => (3, 0),
            Workload::TracedSwarm | Workload::PythonSwarm => (3, 0),
            Workload::LongSwarm | Workload::RecordedSwarm | Workload::BinarySwarm => (20, 4096),
            _ => return None,
        };
        let page = LINE.chars().cycle().take(page_bytes).collect();
        Some(Self { job, tool_calls, page, lookups: AtomicU64::new(0) })
    }

    /// How many agents work at once.
    pub fn agents(&self) -> u32 {
        self.job.agents()
    }

    /// What is measured.
    pub fn job(&self) -> Job {
        self.job
    }

    /// Whether replies are streamed.
    pub fn is_streamed(&self) -> bool {
        self.job.workload == Workload::StreamedSwarm
    }

    /// Whether Remuda exports spans to the mock.
    pub fn is_traced(&self) -> bool {
        use Workload::{BinarySwarm, RecordedSwarm, TracedSwarm};
        matches!(self.job.workload, TracedSwarm | RecordedSwarm | BinarySwarm)
    }

    /// The mock's last reply to each agent. Streamed, it has a word for each chunk.
    pub fn answer(&self) -> String {
        let words = if self.is_streamed() { CHUNKS } else { ANSWER.split(' ').count() };
        ANSWER.split(' ').cycle().take(words).collect::<Vec<_>>().join(" ")
    }

    /// What the mock has each agent look up, in order.
    pub fn queries(&self) -> impl Iterator<Item = String> {
        (0..self.tool_calls).map(|turn| format!("item-{turn}"))
    }

    /// The tool's result for `query`.
    pub fn fact(&self, query: &str) -> String {
        ["The fact for ", query, ". ", &self.page].concat()
    }

    /// The tool itself, which counts its calls.
    pub fn lookup(&self, query: &str) -> String {
        self.lookups.fetch_add(1, Relaxed);
        self.fact(query)
    }

    /// The requests that the mock must have answered by the end, the warm-up's included.
    pub fn model_calls(&self) -> u64 {
        self.calls_per_wave() * u64::from(self.job.repeats() + 1)
    }

    fn calls_per_wave(&self) -> u64 {
        u64::from(self.agents()) * (self.tool_calls as u64 + 1)
    }

    /// Measures `wave`, which gives each task to an agent, all at once, and returns their answers.
    /// The first wave opens the connections, and its CPU time does not count.
    pub async fn measure(
        &self,
        wave: impl AsyncFn(Vec<String>) -> Result<Vec<String>>,
    ) -> Result<Sample> {
        let verified_wave =
            async || self.verify(&wave((0..self.agents()).map(task).collect()).await?);
        verified_wave().await?;
        let start = meter::cpu_time()?;
        for _ in 0..self.job.repeats() {
            verified_wave().await?;
        }
        let micros = (meter::cpu_time()? - start).as_secs_f64() * 1e6;
        let calls = self.calls_per_wave() * u64::from(self.job.repeats());
        Ok(Sample::from([
            (Figure::CpuMicrosPerCall, micros / calls as f64),
            (Figure::PeakMebibytes, meter::peak_mebibytes()?),
        ]))
    }

    fn verify(&self, answers: &[String]) -> Result<()> {
        let (agents, due) = (self.agents() as usize, self.answer());
        let right = answers.iter().filter(|answer| **answer == due).count();
        ensure!(right == agents, "{right} of {agents} agents gave the right answer");
        let (made, due) = (self.lookups.swap(0, Relaxed), (agents * self.tool_calls) as u64);
        ensure!(made == due, "the tool ran {made} times, not {due}");
        Ok(())
    }
}

/// What an agent is asked.
pub fn task(nth: u32) -> String {
    format!("Task {nth}: find the facts and report them.")
}

/// The mock's endpoint.
pub fn base_url(port: u16) -> String {
    format!("http://127.0.0.1:{port}/v1/")
}
