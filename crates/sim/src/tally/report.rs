//! From the fold to the report.

use std::cmp::Reverse;

use indexmap::IndexMap;
use remuda_types::{AgentId, Outcome, Status};
use remuda_views::load::{
    AgentLoad, Allowance, Count, EdgeLoad, Injections, ModelLoad, Report, Tasks, ToolLoad,
};

use super::{Counts, SECOND, Tally};
use crate::{Real, Threshold};

const UPPER_BOUND: &str =
    "Spend is an upper bound (≤): a request that reported no usage is charged its reservation.";

/// What a report says that no event does.
pub(crate) struct Setting {
    pub(crate) seed: u64,
    pub(crate) real_time: bool,
    pub(crate) real: Real,
    pub(crate) separate_runs: bool,
    pub(crate) load: String,
    /// How many tasks were to arrive, where that was known.
    pub(crate) planned: Option<u64>,
    pub(crate) injections: Injections,
    pub(crate) notes: Vec<String>,
}

impl Counts {
    fn listed(&self) -> Vec<Count> {
        let mut all: Vec<_> =
            self.0.iter().map(|(key, &count)| Count { key: key.to_string(), count }).collect();
        all.sort_by_key(|each| Reverse(each.count));
        all
    }
}

impl Tally {
    /// How much of the time so many places were in use, if they were for `micros` together.
    fn busy(&self, micros: u64, places: u32) -> f64 {
        let share = micros as f64 / (self.end as f64 * f64::from(places)).max(1.0);
        (share.min(1.0) * 1e4).round() / 1e4
    }

    pub(crate) fn per_second(&self) -> f64 {
        if self.end == 0 {
            0.0
        } else {
            (self.endings.completed as f64 * SECOND * 1e6 / self.end as f64).round() / 1e6
        }
    }

    pub(crate) fn report(mut self, mut setting: Setting, thresholds: &[Threshold]) -> Report {
        setting.notes.extend(self.usage.estimated.then(|| UPPER_BOUND.into()));
        let Outcome { status, reason, detail, .. } =
            self.gravest.take().unwrap_or(Outcome::bare(Status::Completed));
        let total = setting.planned.unwrap_or(self.endings.total());
        let [seconds, tokens, usd] = &self.each;
        let tasks = Tasks {
            total,
            ended: self.endings,
            not_started: total.saturating_sub(self.endings.total()),
            per_second: self.per_second(),
            peak: self.under_way.peak,
            seconds: seconds.stats(SECOND),
            tokens: tokens.stats(1.0),
            usd: usd.stats(1e9),
        };
        self.approvals.seconds = self.approval_time.stats(SECOND);
        let seated = |agent: AgentId| self.agents.get(&agent.0).map(|agent| &agent.seated);
        Report {
            simulated: true,
            team: self.team.spec().name.clone(),
            status,
            reason,
            detail,
            load: setting.load,
            seed: setting.seed,
            real_time: setting.real_time,
            separate_runs: setting.separate_runs,
            seconds: self.end as f64 / SECOND,
            usage: self.usage,
            budget: if setting.separate_runs { Vec::new() } else { self.allowances() },
            overruns: self.overruns,
            thresholds: thresholds
                .iter()
                .map(|each| each.judge(&self, total, setting.injections))
                .collect(),
            tasks,
            bottleneck: self.paths.bottleneck(&self.team, seated),
            time: self.paths.parts(&self.team),
            agents: self.agent_loads(),
            edges: self.edge_loads(),
            models: self.model_loads(&setting.real),
            tools: self.tool_loads(&setting.real),
            approvals: self.approvals,
            injections: setting.injections,
            reasons: self.reasons.listed(),
            denials: self.denials.listed(),
            undelivered: self.undelivered.listed(),
            breaker_trips: self.trips.listed(),
            alerts: self.alerts.into_values().collect(),
            real_models: setting.real.models,
            real_tools: setting.real.tools,
            notes: setting.notes,
            series: self.series.moments(self.end),
        }
    }

    fn allowances(&self) -> Vec<Allowance> {
        let (budget, used) = (self.team.spec().budget, self.usage);
        let count = |limit: Option<u64>| limit.map(|limit| limit as f64);
        let all = [
            ("tokens", count(budget.tokens), used.tokens() as f64),
            ("usd", budget.usd.map(|usd| usd.dollars()), used.usd.dollars()),
            ("time", budget.time.map(|time| time.as_secs_f64()), self.end as f64 / SECOND),
            ("model_calls", count(budget.model_calls), used.model_calls as f64),
            ("tool_calls", count(budget.tool_calls), used.tool_calls as f64),
        ];
        all.into_iter()
            .filter_map(|(key, limit, used)| {
                Some(Allowance { key: format!("budget.{key}"), limit: limit?, used })
            })
            .collect()
    }

    fn agent_loads(&self) -> IndexMap<String, AgentLoad> {
        let idle = super::Agent::default();
        let load = |id: AgentId| {
            let (agent, replicas) =
                (self.agents.get(&id.0).unwrap_or(&idle), self.team.agent_spec(id).replicas);
            let load = AgentLoad {
                is_entry: id == self.team.entry(),
                replicas,
                tasks: agent.endings.total(),
                ended: agent.endings,
                restarts: agent.restarts,
                usage: agent.usage,
                seconds: agent.time.stats(SECOND),
                busy: self.busy(agent.seated.total(), replicas),
                peak_queue: agent.queue.peak,
            };
            (self.team.graph().node(id).name.to_string(), load)
        };
        self.team.graph().nodes().map(|(id, _)| load(id)).collect()
    }

    fn edge_loads(&self) -> Vec<EdgeLoad> {
        let idle = super::Edge::default();
        let loads = (0..).zip(&self.team.spec().edges).map(|(id, spec)| {
            let edge = self.edges.get(&id).unwrap_or(&idle);
            EdgeLoad {
                from: spec.from.clone(),
                to: spec.to.clone(),
                kind: spec.kind,
                sent: edge.sent,
                undelivered: edge.undelivered,
                wait: edge.wait.stats(SECOND),
                held_by_rate: (edge.held / edge.sent.max(1)) as f64 / SECOND,
            }
        });
        loads.collect()
    }

    fn model_loads(&self, real: &Real) -> IndexMap<String, ModelLoad> {
        let loads = self.models.iter().filter_map(|(&id, model)| {
            let (name, spec) = self.team.spec().models.get_index(id as usize)?;
            let load = ModelLoad {
                real: real.models.contains(name),
                priced: spec.price.is_some(),
                concurrency: spec.concurrency,
                usage: model.usage,
                faults: model.faults,
                taken_over: model.fallbacks,
                seconds: model.time.stats(SECOND),
                wait: model.wait.stats(SECOND),
                busy: self.busy(model.busy, spec.concurrency),
                peak: model.in_flight.peak,
            };
            Some((name.clone(), load))
        });
        loads.collect()
    }

    fn tool_loads(&self, real: &Real) -> IndexMap<String, ToolLoad> {
        let loads = self.tools.iter().filter_map(|(&id, tool)| {
            let (name, _) = self.team.spec().tools.get_index(id as usize)?;
            let super::Tool { calls, errors, denied, held, .. } = *tool;
            Some((
                name.clone(),
                ToolLoad {
                    real: real.tools.contains(name),
                    calls,
                    errors,
                    denied,
                    held,
                    seconds: tool.time.stats(SECOND),
                },
            ))
        });
        loads.collect()
    }
}
