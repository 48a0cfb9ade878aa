//! One module for each command.

mod approvals;
mod baselines;
mod check;
mod completions;
mod decide;
mod eval;
mod graph;
mod history;
mod init;
mod labels;
mod load;
mod memory;
mod prune;
mod resume;
mod run;
mod runs;
mod schema;
mod serve;
mod tools;
mod worker;

use std::path::PathBuf;

use crate::exit::{Exit, Invalid};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a team on one task, or on a file of them
    Run(Box<run::Run>),
    /// Go on with a run after a crash, a stop or a decision
    Resume(Box<resume::Resume>),
    /// List the stored runs, newest first
    Runs(runs::Runs),
    /// Show the calls that are held for a person
    Approvals(approvals::Approvals),
    /// Let held calls run, once each
    Approve(decide::Approve),
    /// Refuse held calls, and tell their agents why
    Deny(decide::Deny),
    #[command(flatten)]
    History(history::Command),
    /// Show or clear the labels that runs have left on files and stores
    Labels(labels::Labels),
    /// List what agents remember, show its history, and delete or roll it back
    Memory(memory::Memory),
    /// Delete old runs
    Prune(prune::Prune),
    /// Serve a team: an HTTP API, a web console, A2A and MCP
    Serve(Box<serve::Serve>),
    /// Join a cluster as a node, or as the host of some tools
    Worker(Box<worker::Worker>),
    /// Load-test a team on simulated models and tools: its cost, its jams and its limits
    Load(Box<load::Load>),
    /// Attack a team with a model that obeys every injection, and run your own cases
    Eval(Box<eval::Eval>),
    /// Show each agent's usual turns, tokens and tools, as learnt from its stored runs
    Baselines(baselines::Baselines),
    /// Find the mistakes and unsafe flows in a team file, with no key or server
    Check(check::Check),
    /// List what each agent may do, and draft contracts for the tools of MCP servers
    Tools(tools::Tools),
    /// Draw a team
    Graph(graph::Graph),
    /// Write a starter team that runs at once
    Init(init::Init),
    /// Print the JSON Schema of team files, for editors
    #[command(after_help = schema::EXAMPLES)]
    Schema,
    /// Print a shell's completions
    Completions(completions::Completions),
}

impl Command {
    pub(crate) fn wants_json(&self) -> bool {
        match self {
            Self::Run(run) => run.manner.json,
            Self::Resume(resume) => resume.manner.json,
            Self::Runs(runs) => runs.json,
            Self::Approvals(approvals) => approvals.json,
            Self::Approve(decide::Approve { calls, .. })
            | Self::Deny(decide::Deny { calls, .. }) => calls.json,
            Self::History(history) => history.wants_json(),
            Self::Labels(labels) => labels.json,
            Self::Memory(memory) => memory.json,
            Self::Prune(prune) => prune.json,
            Self::Load(load) => load.json,
            Self::Eval(eval) => eval.json,
            Self::Baselines(baselines) => baselines.json,
            Self::Check(check) => check.json,
            Self::Tools(tools) => tools.json,
            Self::Completions(_)
            | Self::Worker(_)
            | Self::Graph(_)
            | Self::Init(_)
            | Self::Schema
            | Self::Serve(_) => false,
        }
    }

    pub(crate) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        match self {
            Self::Run(run) => run.execute(state),
            Self::Resume(resume) => resume.execute(state),
            Self::Runs(runs) => runs.execute(state),
            Self::Approvals(approvals) => approvals.execute(state),
            Self::Approve(command) => command.execute(state),
            Self::Deny(deny) => deny.execute(state),
            Self::History(history) => history.execute(state),
            Self::Labels(labels) => labels.execute(state),
            Self::Memory(memory) => memory.execute(state),
            Self::Prune(prune) => prune.execute(state),
            Self::Serve(serve) => serve.execute(state),
            Self::Worker(worker) => worker.execute(state),
            Self::Load(load) => load.execute(state),
            Self::Eval(eval) => eval.execute(state),
            Self::Baselines(baselines) => baselines.execute(state),
            Self::Check(check) => check.execute(),
            Self::Tools(tools) => tools.execute(state),
            Self::Graph(graph) => graph.execute(),
            Self::Init(init) => init.execute(),
            Self::Schema => Ok(schema::execute()),
            Self::Completions(completions) => Ok(completions.execute()),
        }
    }
}
