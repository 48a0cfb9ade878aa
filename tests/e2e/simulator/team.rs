//! A random team file.

use std::collections::BTreeSet;

use remuda::{Limits, Usd};

use super::dice::Dice;

/// How often in a hundred a key is set, the key, and its values with `|` between them.
type Keys = [(usize, &'static str, &'static str)];

const BUDGET: &Keys = &[
    (20, "tokens", "0|3000|8000|20000|500k"),
    (10, "usd", "0.005|0.05|50"),
    (15, "time", "1s|5s|30s|10m"),
    (15, "model_calls", "1|5|25|200"),
    (12, "tool_calls", "0|1|3|50"),
];
const LIMITS: &Keys = &[
    (50, "max_hops", "0|1|2|3|4|30"),
    (25, "turns", "2|4|9"),
    (10, "calls_per_turn", "1|3"),
    (40, "stall", "2s|20s"),
    (25, "first_token", "50ms|500ms|10s"),
    (15, "reply_time", "50ms|500ms|10s"),
    (40, "repeats", "2|4"),
    (30, "task_share", "0.1%|5%|30%|100%"),
    (20, "fan_out", "1|2|3"),
    (20, "live_tasks", "1|2|4|8"),
    (25, "live_inputs", "1|2"),
];
const BREAKERS: &Keys = &[
    (50, "failures", "1|2|3"),
    (20, "window", "2|5"),
    (20, "rate", "50%|100%"),
    (30, "cooldown", "100ms|1s|10s"),
];
const MODEL: &Keys = &[
    (50, "concurrency", "1|1|2|3"),
    (30, "retries", "0|1|4"),
    (10, "retry_share", "10%"),
    (15, "rate", "1/s|3/s|5/10s"),
    (15, "token_rate", "2000/s|10k/10s"),
];
const QUOTA: &Keys = &[
    (30, "tokens", "1500|5000|15000"),
    (15, "usd", "0.003|0.03"),
    (30, "time", "500ms|3s|20s"),
    (30, "model_calls", "1|2|6"),
    (30, "tool_calls", "0|1|2"),
    (30, "bytes", "20|60"),
    (25, "messages", "0|1|4"),
];
const AGENT: &Keys = &[
    (70, "replicas", "1|1|2|3"),
    (50, "mailbox", "1|1|2"),
    (40, "on_failure", "restart|restart|restart, restarts: 1|stop"),
    (12, "until", "{tool: tests}|{tool: tests, max_rounds: 1}|{tool: tests, max_rounds: 2}"),
    (8, "returns", "{type: boolean}"),
    (8, "turns", "1|3"),
];
const EDGE: &Keys = &[
    (20, "trust", "internal|untrusted"),
    (30, "clearance", "public|private|secret|secret|secret"),
    (25, "rights", "caller"),
    (20, "rate", "1/s|10/s|1/5s|2/s, burst: 3"),
    (15, "share", "1%|10%|50%"),
];
const REPLY: &Keys =
    &[(20, "reply_trust", "internal|untrusted"), (8, "returns", "{type: boolean}")];
const HISTORY: &Keys = &[(40, "history", "true")];
const WHEN: &Keys = &[(60, "when", "answer.contains('1')|answer.contains('2')|json.missing > 1")];
const DEDUPE: &Keys = &[(40, "dedupe", "0s|1s")];
const TOOL: &Keys = &[
    (30, "timeout", "1s|5s"),
    (20, "idempotent", "true"),
    (60, "breaker", "{failures: 1, cooldown: 100ms}"),
    (15, "limits", "{calls: 1}|{calls: 3}"),
];

/// The tools that agents can be granted. `tests` is only for `until`.
pub(super) const TOOLS: [&str; 4] = ["look", "vault", "mail", "note"];
pub(super) const CHECK: &str = "tests";
const MODELS: [&str; 3] = ["default", "second", "third"];

pub(super) struct Author<'a> {
    dice: &'a Dice,
    /// Scales the chance of every key, so that some teams are mostly defaults and some all limits.
    strictness: usize,
}

impl<'a> Author<'a> {
    pub(super) fn new(dice: &'a Dice) -> Self {
        Self { dice, strictness: dice.pick(&[30, 60, 100, 140]) }
    }

    /// A team for a `runaway` gets limits that end it soon, since nothing else will.
    pub(super) fn team(&self, runaway: bool) -> String {
        let dice = self.dice;
        let (agents, models) = (2 + dice.below(7), &MODELS[..1 + dice.below(MODELS.len())]);
        let mut limits = vec![format!("heartbeat: {}", dice.pick(&["20s", "2m"]))];
        if runaway || self.sets(15) {
            limits.push(format!("messages: {}", dice.pick(&[3, 6, 12])));
        }
        let mut lines = vec![
            "version: 1\nentry: a0".into(),
            format!("budget: {}", self.map([], &[BUDGET])),
            format!("limits: {}", self.map(limits, &[LIMITS])),
            format!("breakers: {}", self.map([], &[BREAKERS])),
            "models:".into(),
        ];
        lines.extend((0..models.len()).map(|at| self.model(&models[at..])));
        lines.push("tools:".into());
        lines.extend(self.tools());
        lines.push("agents:".into());
        lines.extend((0..agents).map(|at| self.agent(at, models)));
        lines.push("edges:".into());
        lines.extend(self.edges(agents));
        lines.join("\n")
    }

    /// Half of the pools without a tight limit have a loose one, which makes their reservations visible.
    pub(super) fn pool(&self) -> Limits {
        let limit = |percent, choices: &[u64]| self.sets(percent).then(|| self.dice.pick(choices));
        Limits {
            tokens: limit(15, &[5_000, 15_000, 50_000]).or(self.dice.chance(50).then_some(1 << 40)),
            usd: limit(10, &[5_000_000, 100_000_000]).map(|nanos| Usd { nanos }),
            model_calls: limit(8, &[4, 30]),
            tool_calls: limit(12, &[1, 4]),
        }
    }

    /// The first of `models`, which may fall back on the second.
    fn model(&self, models: &[&str]) -> String {
        // The largest cap and price are what reaches the defaults of an input.
        let cap = self.dice.pick(&[24, 200, 200, 200, 500, 500, 500, 4_096, 4_096, 2_000_000]);
        let price = self.dice.pick(&[1, 1, 1, 1, 3, 3, 3, 2_000]);
        let window = if cap <= 200 && price == 1 { ", context_window: 400" } else { "" };
        let own = format!(
            "provider: sim, max_output_tokens: {cap}, price: {{input: {price}, output: {price}.5}}{window}"
        );
        let fallback = models.get(1).filter(|_| self.dice.chance(60));
        let fallback = fallback.map(|next| format!("fallback: {next}"));
        format!("  {}: {}", models[0], self.map([own].into_iter().chain(fallback), &[MODEL]))
    }

    fn tools(&self) -> impl Iterator<Item = String> {
        let check = self.dice.pick(&["compute", "compute", "compute, approval: always"]);
        let contracts = [
            "read",
            "read, result: {trust: trusted, sensitivity: secret}",
            "send, approval: unproven, arguments: {to: {role: destination, allow: ['*@example.com']}}",
            "write",
            check,
        ];
        TOOLS.into_iter().chain([CHECK]).zip(contracts).map(|(name, contract)| {
            format!("  {name}: {}", self.map([format!("effect: {contract}")], &[TOOL]))
        })
    }

    fn agent(&self, at: usize, models: &[&str]) -> String {
        let granted = |tool: &&str| self.dice.chance(if *tool == "vault" { 25 } else { 70 });
        let tools: Vec<_> = TOOLS.into_iter().filter(granted).collect();
        let model = self.dice.pick(models);
        let own = format!("prompt: Work., model: {model}, tools: [{}]", tools.join(", "));
        let quotas = ["quota", "task_quota"].into_iter().filter(|_| self.sets(25));
        let quotas = quotas.map(|key| format!("{key}: {}", self.map([], &[QUOTA])));
        format!("  a{at}: {}", self.map([own].into_iter().chain(quotas), &[AGENT]))
    }

    /// One edge that leads to each agent, and then any others, cycles and self-edges included.
    fn edges(&self, agents: usize) -> impl Iterator<Item = String> {
        let dice = self.dice;
        let kinds = ["delegate", "delegate", "delegate", "notify", "notify", "handoff", "next"];
        let tree = (1..agents).map(|to| (dice.below(to), to));
        let others =
            (0..dice.below(2 * agents + 1)).map(|_| (dice.below(agents), dice.below(agents)));
        let edges: BTreeSet<_> =
            tree.chain(others).map(|(from, to)| (from, to, dice.pick(&kinds))).collect();
        edges.into_iter().map(|(from, to, kind)| {
            let keys: &[&Keys] = match kind {
                "delegate" => &[EDGE, REPLY],
                "notify" => &[EDGE, DEDUPE],
                "handoff" => &[EDGE, REPLY, HISTORY],
                _ => &[EDGE, REPLY, HISTORY, WHEN],
            };
            format!("  - {}", self.map([format!("from: a{from}, to: a{to}, kind: {kind}")], keys))
        })
    }

    fn sets(&self, percent: usize) -> bool {
        self.dice.chance(percent * self.strictness / 100)
    }

    /// A mapping of the `fixed` entries and some of the `optional` ones.
    fn map(&self, fixed: impl IntoIterator<Item = String>, optional: &[&Keys]) -> String {
        let set = optional.iter().copied().flatten().filter(|(percent, ..)| self.sets(*percent));
        let set = set.map(|(_, key, values)| {
            format!("{key}: {}", self.dice.pick(&values.split('|').collect::<Vec<_>>()))
        });
        format!("{{{}}}", fixed.into_iter().chain(set).collect::<Vec<_>>().join(", "))
    }
}
