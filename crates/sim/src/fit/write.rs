//! The fitted figures as a scenario file.

use std::{collections::BTreeMap, fmt::Write, sync::Arc};

use remuda_team::Team;
use remuda_types::{Cast, RunId};

use super::{Agent, Fit};
use crate::scenario::Choices;

impl Fit {
    pub(super) fn written(&self, team: &Team, run: &RunId) -> String {
        let cast = &self.session.cast;
        let mut file = File(format!("# Fitted to the run {}.\n", remuda_team::printable(&run.0)));
        if self.session.simulated {
            file.0 += "# That run was itself simulated.\n";
        }
        file.0 += "version: 1\nload:\n";
        file.key(1, "task_tokens", self.task_tokens.spread(0, ""));
        file.key(1, "trust", self.trust.map(|trust| trust.to_string()));
        file.0 += "models:\n";
        for (name, model) in named(&cast.models, &self.models) {
            file.open(1, name);
            let used = model.usage;
            for (key, tokens) in
                [("cache_reads", used.cache_read_tokens), ("cache_writes", used.cache_write_tokens)]
            {
                file.key(2, key, (tokens > 0).then(|| share(tokens, used.input_tokens)));
            }
            let (bytes, tokens) = model.growth;
            file.key(
                2,
                "bytes_per_token",
                (tokens > 0).then(|| format!("{:.2}", (bytes as f64 / tokens as f64).max(1.0))),
            );
            file.shares(
                2,
                "faults",
                model.faults.iter().map(|(key, &count)| (*key, count)),
                model.requests,
            );
        }
        file.0 += "agents:\n";
        for (id, agent) in &self.agents {
            agent.write(&mut file, team, cast, *id);
        }
        file.0 += "tools:\n";
        let tools: Vec<_> = cast.tools.iter().map(|(name, _)| name.clone()).collect();
        for (name, tool) in named(&tools, &self.tools) {
            file.open(1, name);
            file.key(2, "latency", tool.latency.spread(0, "ms"));
            file.key(2, "result_bytes", tool.bytes.spread(0, "B"));
            file.shares(
                2,
                "faults",
                [("error", tool.errors)].into_iter().filter(|_| tool.errors > 0),
                tool.latency.seen as u64,
            );
        }
        if self.decisions.seen > 0 {
            file.0 += "approver:\n";
            file.key(1, "latency", self.decisions.spread(0, "ms"));
            file.key(1, "approves", Some(share(self.approved, self.decisions.seen as u64)));
        }
        file.0
    }
}

impl Agent {
    fn write(&self, file: &mut File, team: &Team, cast: &Cast, id: u32) {
        let Some(name) = cast.agents.get(id as usize) else { return };
        file.open(1, name);
        file.key(2, "latency", self.latency.spread(0, "ms"));
        file.key(2, "answer_tokens", self.answer_tokens.spread(0, ""));
        file.key(2, "call_tokens", self.call_tokens.spread(0, ""));
        file.key(
            2,
            "reasoning_tokens",
            self.reasoning_tokens.spread(0, "").filter(|tokens| tokens != "0"),
        );
        let (calls, replies) = self.together;
        file.key(
            2,
            "calls_per_turn",
            (replies > 0).then(|| format!("{:.2}", calls as f64 / replies as f64)),
        );
        ["tool_calls", "fan_out", "notices", "handoff"]
            .into_iter()
            .for_each(|key| file.key(2, key, Some("0".into())));
        // A model may have called what does not exist, or what it is not granted.
        let choices = Choices::of(team, team.agent_named(name));
        let calls: Vec<_> =
            self.calls.iter().filter(|(call, _)| choices.calls.contains(&call.as_str())).collect();
        if !calls.is_empty() {
            file.open(2, "calls");
        }
        calls
            .into_iter()
            .for_each(|(call, counts)| file.key(3, call, counts.spread(self.tasks, "")));
        let taken: BTreeMap<_, _> = named(&cast.agents, &self.routes).collect();
        let routes: BTreeMap<_, _> = choices
            .routes
            .iter()
            .map(|&to| (to, taken.get(to).map_or(0, |&&count| count)))
            .collect();
        let whole = routes.values().sum::<u64>().max(self.tasks as u64);
        file.shares(2, "routes", routes.into_iter(), whole);
    }
}

fn named<'a, T>(
    names: &'a [Arc<str>],
    parts: &'a BTreeMap<u32, T>,
) -> impl Iterator<Item = (&'a str, &'a T)> {
    parts.iter().filter_map(|(&id, part)| Some((&**names.get(id as usize)?, part)))
}

/// Rounded down, so that the shares of one whole never add up to more.
fn share(count: u64, whole: u64) -> String {
    format!("{}%", (count.min(whole) * 1_000_000 / whole.max(1)) as f64 / 1e4)
}

/// YAML in the making.
struct File(String);

impl File {
    fn open(&mut self, depth: usize, key: &str) {
        self.key(depth, key, Some(String::new()));
    }

    fn key(&mut self, depth: usize, key: &str, value: Option<String>) {
        let Some(value) = value else { return };
        let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let key = if is_plain { key.into() } else { serde_json::Value::from(key).to_string() };
        let _ = writeln!(self.0, "{}", format!("{}{key}: {value}", "  ".repeat(depth)).trim_end());
    }

    fn shares<'a>(
        &mut self,
        depth: usize,
        key: &str,
        counts: impl Iterator<Item = (&'a str, u64)>,
        whole: u64,
    ) {
        for (at, (name, count)) in counts.enumerate() {
            if at == 0 {
                self.open(depth, key);
            }
            self.key(depth + 1, name, Some(share(count, whole)));
        }
    }
}
