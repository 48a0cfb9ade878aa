//! Where the time goes, and which of those places is the bottleneck.
//!
//! Each task carries the path that led to its present moment: the time since its input arrived, by
//! cause. A task that is sent starts with its sender's, and a sender that has waited goes on with that
//! of the last to answer. When an input ends, its path is thus its critical path.

use std::collections::BTreeMap;

use remuda_team::Team;
use remuda_types::{AgentId, EdgeId, ModelId, ToolId};
use remuda_views::{
    figure::{counted, number, percent},
    load::Part,
};
use smallvec::SmallVec;

/// A queue with this share of the time is the bottleneck, even if some work takes longer.
const JAM: f64 = 0.2;
/// Those who hold places in one queue and spend this share of that time in another are what jams it.
const INNER_JAM: f64 = 0.1;

/// Those before `Model` are waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Admission,
    Budget,
    Replicas(AgentId),
    EdgeRate(EdgeId),
    Slots(ModelId),
    Throttle(ModelId),
    Breaker,
    Retries(ModelId),
    Restart(AgentId),
    Person,
    Model(ModelId, AgentId),
    Tool(ToolId),
    Other,
}

#[derive(Clone, Default)]
pub(super) struct Path(pub(super) SmallVec<[(Cause, u64); 4]>);

impl Path {
    pub(super) fn add(&mut self, cause: Cause, micros: u64) {
        match self.0.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, time)) => *time += micros,
            None if micros > 0 => self.0.push((cause, micros)),
            None => {}
        }
    }

    pub(super) fn total(&self) -> u64 {
        self.0.iter().map(|(_, time)| time).sum()
    }
}

impl Cause {
    fn is_wait(self) -> bool {
        self < Self::Model(ModelId(0), AgentId(0))
    }

    /// Whether a task that has started keeps its replica meanwhile.
    pub(super) fn holds_replica(self) -> bool {
        matches!(
            self,
            Self::Budget | Self::Slots(_) | Self::Throttle(_) | Self::Model(..) | Self::Tool(_)
        )
    }

    /// The key of the team file that it comes under, and what it is.
    fn describe(self, team: &Team) -> (String, String) {
        let (spec, agent) = (team.spec(), |agent| &team.graph().node(agent).name);
        let model = |model: ModelId| spec.models.keys()[model.index()].clone();
        match self {
            Self::Admission => {
                let most = number(spec.limits.live_inputs.into());
                ("limits.live_inputs".into(), format!("waiting to be one of the {most} under way"))
            }
            Self::Budget => ("budget".into(), "waiting for budget that others hold".into()),
            Self::Replicas(id) => {
                let replicas = counted(team.agent_spec(id).replicas.into(), "replica");
                (
                    format!("agents.{}.replicas", agent(id)),
                    format!("waiting for the {replicas} of `{}`", agent(id)),
                )
            }
            Self::EdgeRate(id) => {
                let edge = team.graph().edge(id);
                (
                    format!("edges[{}].rate", id.0),
                    format!(
                        "waiting for the rate of the edge from `{}` to `{}`",
                        agent(edge.from),
                        agent(edge.to)
                    ),
                )
            }
            Self::Slots(id) => {
                let slots = counted(spec.models[id.index()].concurrency.into(), "request slot");
                (
                    format!("models.{}.concurrency", model(id)),
                    format!("waiting for the {slots} of the model `{}`", model(id)),
                )
            }
            Self::Throttle(id) => {
                let own = &spec.models[id.index()];
                let key = if own.rate.is_none() && own.token_rate.is_some() {
                    "token_rate"
                } else {
                    "rate"
                };
                let whose = if own.rate.or(own.token_rate).is_some() {
                    "rate limit"
                } else {
                    "cool-downs after HTTP 429"
                };
                (
                    format!("models.{}.{key}", model(id)),
                    format!("waiting for the {whose} of the model `{}`", model(id)),
                )
            }
            Self::Breaker => ("breakers".into(), "waiting for open breakers".into()),
            Self::Retries(id) => (
                format!("models.{}.retries", model(id)),
                format!("in failed requests to the model `{}`, and backoff", model(id)),
            ),
            Self::Restart(id) => (
                format!("agents.{}.on_failure", agent(id)),
                format!("waiting for `{}` to restart", agent(id)),
            ),
            Self::Model(id, of) => (
                format!("agents.{}", agent(of)),
                format!("in replies of the model `{}` to `{}`", model(id), agent(of)),
            ),
            Self::Tool(id) => {
                let name = &spec.tools.keys()[id.index()];
                (format!("tools.{name}"), format!("in calls to `{name}`"))
            }
            Self::Person => ("approvals".into(), "waiting for a person".into()),
            Self::Other => (String::new(), "in the runtime's pauses, and in code".into()),
        }
    }
}

/// The critical paths of all inputs together.
#[derive(Default)]
pub(super) struct Totals(BTreeMap<Cause, u128>);

impl Totals {
    pub(super) fn add(&mut self, path: &Path) {
        path.0
            .iter()
            .for_each(|&(cause, time)| *self.0.entry(cause).or_default() += u128::from(time));
    }

    /// Each cause with its share of the whole, largest first.
    fn shares(&self) -> Vec<(Cause, f64)> {
        let whole = self.0.values().sum::<u128>() as f64;
        let mut shares: Vec<_> =
            self.0.iter().map(|(&cause, &time)| (cause, time as f64 / whole)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }

    pub(super) fn parts(&self, team: &Team) -> Vec<Part> {
        self.shares().into_iter().map(|(cause, share)| part(team, cause, share)).collect()
    }

    /// The innermost queue that holds much up, or else the work that takes longest. Making an outer
    /// queue wider would only move its line inward. `seated` is what an agent's replicas spent their time on.
    pub(super) fn bottleneck<'a>(
        &self,
        team: &Team,
        seated: impl Fn(AgentId) -> Option<&'a Path>,
    ) -> Option<Part> {
        let shares = self.shares();
        let waits = || shares.iter().copied().filter(|(cause, _)| cause.is_wait());
        let (mut cause, mut share) =
            waits().find(|(_, share)| *share >= JAM).or(shares.first().copied())?;
        let outer = cause;
        if cause == Cause::Admission
            && let Some((inner, own)) =
                waits().find(|&(other, own)| other != cause && own >= INNER_JAM * (1.0 - share))
        {
            (cause, share) = (inner, share + own);
        }
        if let Cause::Replicas(agent) = cause
            && let Some(seated) = seated(agent)
            && let Some(&(inner, time)) =
                seated.0.iter().filter(|(cause, _)| cause.is_wait()).max_by_key(|(_, time)| *time)
            && time as f64 >= INNER_JAM * seated.total() as f64
        {
            let own = waits().find(|(other, _)| *other == inner).map_or(0.0, |(_, own)| own);
            (cause, share) = (inner, share + own);
        }
        let mut part = part(team, cause, share);
        let behind = if cause == outer { "" } else { ", or behind those who are" };
        part.what = format!("{} of the time is spent {}{behind}", percent(part.share), part.what);
        Some(part)
    }
}

fn part(team: &Team, cause: Cause, share: f64) -> Part {
    let (key, what) = cause.describe(team);
    Part { key, what, is_wait: cause.is_wait(), share: (share * 1e4).round() / 1e4 }
}
