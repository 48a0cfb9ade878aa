//! A second set of books, kept from the events.

use std::collections::BTreeMap;

use remuda::{CallStatus, EventKind, Limits, Price, Share, Tokens, Usd, spec::QuotaSpec};

use super::{Case, Checked, Happening, require};
use crate::simulator::story::Fact;

const RESOURCES: [&str; 6] = ["tokens", "usd", "model_calls", "tool_calls", "messages", "bytes"];

type Amount = [u64; RESOURCES.len()];
type Limit = [Option<u64>; RESOURCES.len()];

/// Each but the first starts with its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Pool,
    Run(usize),
    Input(usize, u32),
    Agent(usize, u32),
    Task(usize, u64),
    EdgeInRun(usize, usize),
    EdgeInInput(usize, u32, usize),
}

/// Each request has one reservation, which ends once, before its task does, and covers the bill.
pub(super) fn reservations(case: &Case) -> Checked {
    let mut open = case.per_task::<Option<Tokens>>();
    case.each_event(|Happening { place, kind, .. }| {
        match kind {
            EventKind::ModelRequested { reserved, .. } => {
                require!(open[place].replace(*reserved).is_none(), "the last one never ended")
            }
            EventKind::ModelReplied { usage, .. } | EventKind::ModelFailed { usage, .. } => {
                let Tokens { input, output, .. } =
                    open[place].take().ok_or("nothing was reserved")?;
                require!(usage.model_calls == 1, "the call was not counted");
                require!(usage.tokens() <= input + output, "the bill is above {input} + {output}");
                require!(!usage.estimated || usage.tokens() == input + output, "too low a guess");
            }
            EventKind::TaskFinished { .. } => require!(open[place].is_none(), "one never ended"),
            _ => {}
        }
        Ok(())
    })
}

/// What is spent and what is reserved stay together within every scope, at every event.
pub(super) fn scopes(case: &Case) -> Checked {
    let accounts: Vec<_> = (0..case.tasks.len()).map(|place| account(case, place)).collect();
    let mut used = BTreeMap::<Scope, Amount>::new();
    let mut book = |place: usize, freed: Amount, taken: Amount| {
        for (scope, limit) in &accounts[place] {
            let used = used.entry(*scope).or_default();
            for (at, name) in RESOURCES.iter().enumerate() {
                used[at] = used[at] - freed[at] + taken[at];
                let (used, limit) = (used[at], limit[at].unwrap_or(u64::MAX));
                require!(used <= limit, "{scope:?} has {used} {name} of {limit}");
            }
        }
        Ok(())
    };
    let (none, mut held) = (Amount::default(), case.per_task::<Amount>());
    let (mut tool_calls, mut caller) = (case.per_task::<Vec<u32>>(), None);
    case.each(|entry, happening| {
        if let (Fact::Ran { bytes, .. }, Some(place)) = (&entry.fact, caller) {
            return book(place, none, [0, 0, 0, 0, 0, *bytes]);
        }
        let Some(Happening { place, task, kind, .. }) = happening else { return Ok(()) };
        let price = |model: usize| case.story.team.models[model].price.unwrap_or_default();
        match kind {
            EventKind::ModelRequested { model, reserved, .. } => {
                held[place] = cost(*reserved, price(model.index()));
                book(place, none, held[place])
            }
            EventKind::ModelReplied { model, usage, .. }
            | EventKind::ModelFailed { model, usage, .. } => {
                let tokens = Tokens::new(usage.input_tokens, usage.output_tokens);
                let bill = cost(tokens, price(model.index()));
                require!(bill[1] == usage.usd.nanos, "it costs {} billionths", bill[1]);
                book(place, std::mem::take(&mut held[place]), bill)
            }
            EventKind::ToolStarted { call, .. } => {
                tool_calls[place].push(*call);
                caller = Some(place);
                book(place, none, [0, 0, 0, 1, 0, 0])
            }
            // The other results of a tool may be Remuda's own words.
            EventKind::CallFinished { call, result }
                if tool_calls[place].contains(call)
                    && result.status == CallStatus::Ok
                    && result.content.starts_with('~') =>
            {
                book(place, none, [0, 0, 0, 0, 0, result.content.len() as u64])
            }
            EventKind::TaskSent { text, .. } => task
                .parent
                .map_or(Ok(()), |sender| book(sender, none, [0, 0, 0, 0, 1, text.len() as u64])),
            _ => Ok(()),
        }
    })
}

fn cost(Tokens { input, output, .. }: Tokens, price: Price) -> Amount {
    let cost = |tokens, rate: Usd| u128::from(tokens) * u128::from(rate.nanos);
    let nanos = (cost(input, price.input) + cost(output, price.output)).div_ceil(1_000_000);
    [input + output, nanos as u64, 1, 0, 0, 0]
}

/// The scopes that a task's own calls count against.
fn account(case: &Case, place: usize) -> BTreeMap<Scope, Limit> {
    let task = &case.tasks[place];
    let (run, input) = (task.key.0, task.origin.input.0);
    let of_run = limit(case.story.team.budget.run_limits());
    let calls = if of_run[..3].iter().any(Option::is_some) { 20_000 } else { 1_000 };
    let defaults =
        [Some(2_000_000), Some(10_000_000_000), Some(calls), Some(2 * calls), None, None];
    let of_input: Limit = std::array::from_fn(|at| defaults[at].filter(|_| of_run[at].is_none()));
    let mut scopes = BTreeMap::from([
        (Scope::Pool, limit(case.story.pool)),
        (Scope::Run(run), of_run),
        (Scope::Input(run, input), of_input),
    ]);
    let own = task.agent.quota.as_deref();
    scopes.extend(own.map(|own| (Scope::Agent(run, task.origin.agent.0), quota(own))));
    for above in case.lineage(place).map(|place| &case.tasks[place]) {
        let each = above.agent.task_quota.as_deref();
        scopes.extend(each.map(|each| (Scope::Task(run, above.key.1.0), quota(each))));
        if let Some((edge, share)) = above.edge.and_then(|(at, edge)| Some((at, edge.share?))) {
            scopes.insert(Scope::EdgeInRun(run, edge), part(of_run, share));
            scopes.insert(Scope::EdgeInInput(run, input, edge), part(of_input, share));
        }
    }
    scopes
}

fn limit(Limits { tokens, usd, model_calls, tool_calls }: Limits) -> Limit {
    [tokens, usd.map(|usd| usd.nanos), model_calls, tool_calls, None, None]
}

fn quota(quota: &QuotaSpec) -> Limit {
    let QuotaSpec { tokens, usd, model_calls, tool_calls, messages, bytes, time: _ } = *quota;
    [tokens, usd.map(|usd| usd.nanos), model_calls, tool_calls, messages, bytes]
}

fn part(whole: Limit, share: Share) -> Limit {
    whole.map(|limit| limit.map(|limit| share.of(limit)))
}
