//! How much goes on at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use remuda::{Event, EventKind};

use super::{Case, Checked, Happening, require};
use crate::simulator::story::Fact;

/// No more of an agent's tasks work at once than it has replicas, over all runs. A model's task works
/// while it has a request out or a tool running that no person held. Code says so itself.
pub(super) fn replicas(case: &Case) -> Checked {
    let agents = &case.story.team.agents;
    let mut working = vec![0_u32; agents.len()];
    // For each task: its request as `None`, and its calls.
    let mut doing = case.per_task::<BTreeSet<Option<u32>>>();
    let mut held = BTreeSet::new();
    case.each(|entry, happening| {
        let (agent, began, ended, starting) = match (&entry.fact, happening) {
            (Fact::Busy { agent, began }, _) => (*agent, *began, !began, false),
            (_, Some(Happening { place, task, kind, .. })) => {
                let (doing, agent) = (&mut doing[place], task.origin.agent.index());
                let worked = !doing.is_empty();
                match kind {
                    _ if task.agent.native => {}
                    EventKind::ApprovalRequested { call, .. } => drop(held.insert((place, *call))),
                    EventKind::ModelRequested { .. } => drop(doing.insert(None)),
                    EventKind::ModelReplied { .. } | EventKind::ModelFailed { .. } => {
                        _ = doing.remove(&None)
                    }
                    EventKind::ToolStarted { call, .. } if !held.contains(&(place, *call)) => {
                        doing.insert(Some(*call));
                    }
                    EventKind::CallFinished { call, .. } => drop(doing.remove(&Some(*call))),
                    EventKind::TaskFinished { .. } => doing.clear(),
                    _ => {}
                }
                let (works, starting) =
                    (!doing.is_empty(), matches!(kind, EventKind::TaskStarted { .. }));
                (agent, works && !worked, worked && !works, starting)
            }
            _ => return Ok(()),
        };
        working[agent] = (working[agent] + u32::from(began)).saturating_sub(ended.into());
        let count = working[agent] + u32::from(starting);
        require!(count <= agents[agent].replicas, "{count} tasks of a{agent} work");
        Ok(())
    })
}

#[derive(Clone, Default)]
struct Provider {
    in_flight: u32,
    cool_until: Duration,
    /// When each request left, and its tokens: those reserved, until they are known.
    requests: Vec<(Duration, u64)>,
}

/// Requests to a model keep to its concurrency, its rates and its cool-down, over all runs.
pub(super) fn providers(case: &Case) -> Checked {
    let models = &case.story.team.models;
    let (mut providers, mut latest) =
        (vec![Provider::default(); models.len()], case.per_task::<usize>());
    case.each_event(|Happening { at, place, kind, .. }| {
        match kind {
            EventKind::ModelRequested { model, reserved, .. } => {
                let (spec, provider) = (&models[model.index()], &mut providers[model.index()]);
                provider.in_flight += 1;
                require!(
                    provider.in_flight <= spec.concurrency,
                    "{} in flight",
                    provider.in_flight
                );
                require!(at >= provider.cool_until, "a 429 asked for {:?}", provider.cool_until);
                let within =
                    |period| provider.requests.iter().filter(move |(left, _)| *left + period > at);
                if let Some(rate) = spec.rate {
                    require!(
                        within(rate.period).count() < rate.count.get() as usize,
                        "over {rate}"
                    );
                }
                let tokens = reserved.input + reserved.output;
                if let Some(rate) = spec.token_rate {
                    // A request that is larger than the whole rate goes alone.
                    let others: u64 = within(rate.period).map(|(_, tokens)| tokens).sum();
                    require!(
                        others == 0 || others + tokens <= rate.count.get().into(),
                        "over {rate}"
                    );
                }
                latest[place] = provider.requests.len();
                provider.requests.push((at, tokens));
            }
            EventKind::ModelReplied { model, usage, .. }
            | EventKind::ModelFailed { model, usage, .. } => {
                let provider = &mut providers[model.index()];
                provider.in_flight = provider.in_flight.saturating_sub(1);
                provider.requests.get_mut(latest[place]).ok_or("no request")?.1 = usage.tokens();
                if let EventKind::ModelFailed { error, retry_in: Some(wait), .. } = kind
                    && error.contains("429")
                {
                    provider.cool_until = provider.cool_until.max(at + *wait);
                }
            }
            _ => {}
        }
        Ok(())
    })
}

/// `live_inputs`, `live_tasks`, `fan_out` and `messages` hold.
pub(super) fn traffic(case: &Case) -> Checked {
    let (limits, mut counts) = (&case.story.team.limits, BTreeMap::new());
    let mut count = |key: &'static str, of: [usize; 3], change: i64, most: u32| {
        let count = counts.entry((key, of)).or_insert(0);
        *count += change;
        require!(*count <= most.into(), "{key} is {most}");
        Ok(())
    };
    case.each(|entry, happening| {
        let Fact::Event(run, Event { kind, .. }) = &entry.fact else { return Ok(()) };
        let change = match kind {
            EventKind::InputStarted { .. } | EventKind::TaskSent { .. } => 1,
            EventKind::InputFinished { .. } | EventKind::TaskFinished { .. } => -1,
            _ => return Ok(()),
        };
        let Some(Happening { task, .. }) = happening else {
            return count("live_inputs", [*run, 0, 0], change, limits.live_inputs);
        };
        let input = task.origin.input.index();
        count("live_tasks", [*run, input, 0], change, limits.live_tasks)?;
        let Some(sender) = task.parent else { return Ok(()) };
        count("fan_out", [sender, 0, 0], change, limits.fan_out)?;
        let agent = case.tasks[sender].origin.agent.index();
        count("messages", [*run, input, agent], change.max(0), limits.messages)
    })
}
