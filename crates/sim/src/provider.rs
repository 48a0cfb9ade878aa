//! The far end of a simulated model: how long it takes, what it admits, and how it fails.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use remuda_models::{Script, Step, Steps, Turn};
use remuda_team::{ModelSpec, Provider as Format};
use remuda_types::{AgentId, ModelId, Rate, Tokens};
use tokio::time::Instant;

use crate::{
    chance::{Spread, dice, one_of},
    driver::Driver,
    invent::BYTES_PER_TOKEN,
    places::Places,
    scenario::ModelTerms,
};

const FIRST_TOKEN: Spread = Spread::Tailed(0.6, 1.5);
const PER_TOKEN: Spread = Spread::Even(0.015, 0.015);
/// How long an error status takes to come back.
const REFUSAL: Duration = Duration::from_millis(50);
/// `Retry-After` is in whole seconds.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const ATTEMPT: u64 = 4;

pub(crate) struct Provider {
    pub(crate) id: ModelId,
    pub(crate) spec: ModelSpec,
    pub(crate) terms: ModelTerms,
    pub(crate) driver: Arc<Driver>,
    pub(crate) places: Arc<Places>,
    pub(crate) scripts: Scripts,
    pub(crate) started: Instant,
    pub(crate) load: Mutex<Load>,
}

/// The scripts that agents follow, unless the scenario says what they do.
pub(crate) enum Scripts {
    None,
    /// Those of the team file, for the agents that have one.
    File(Steps),
    Code(Arc<dyn Script>),
}

/// What counts against the provider's own limits.
#[derive(Default)]
pub(crate) struct Load {
    requests: Bucket,
    tokens: Bucket,
    /// When each request in flight ends.
    ends: BinaryHeap<Reverse<Duration>>,
}

/// Holds one period's worth, and fills steadily. This is the time at which it is full again.
#[derive(Clone, Copy, Default)]
struct Bucket(Duration);

impl Bucket {
    /// The bucket after `amount` is taken from it, or how long it takes until that can be.
    fn take(self, rate: Option<Rate>, amount: u64, now: Duration) -> Result<Self, Duration> {
        let Some(Rate { count, period }) = rate else { return Ok(self) };
        let full_at =
            self.0.max(now) + period.mul_f64((amount as f64 / f64::from(count.get())).min(2.0));
        // The slack is for parts of a period that do not add up to it exactly.
        match full_at.saturating_sub(now + period + Duration::from_micros(1)) {
            Duration::ZERO => Ok(Self(full_at)),
            wait => Err(wait),
        }
    }
}

impl Script for Provider {
    fn reply(&self, turn: &Turn<'_>) -> Step {
        let place = self.places.of(turn.task_id());
        let Some(&agent) = place.lineage.last() else { return Step::fail(400) };
        let attempt = [ATTEMPT, self.id.0.into(), turn.number() as u64, turn.attempt().into()];
        let (dice, now) = (&mut dice(place.seed, attempt), self.started.elapsed());
        let mut outages =
            self.terms.outages.iter().flatten().filter_map(|outage| outage.at.zip(outage.lasts));
        if outages.any(|(at, lasts)| (at..at + lasts).contains(&now)) {
            return Step::fail(503).after(REFUSAL);
        }
        let terms = self.driver.terms(agent);
        let (first, per_token) = self.speed(terms.latency.as_ref(), dice);
        let faults = [
            Step::rate_limited(SHORTEST_WAIT).after(REFUSAL),
            Step::fail(500).after(REFUSAL),
            Step::default().after(Duration::MAX),
            Step::broken().after(first),
            Step::crash().after(first),
        ];
        let chances = self.terms.faults.chances().map(|chance| chance.unwrap_or(0.0));
        if let Some(fault) = one_of(faults.into_iter().zip(chances), dice) {
            return fault;
        }

        let script = self.script(agent, turn).map(|script| || script.reply(turn));
        let mut step = self.driver.reply(agent, &place, turn, script);
        if let Some(tokens) = &terms.reasoning_tokens {
            step = step.reasoning(tokens.count(dice));
        }
        let bytes_per_token = self.terms.bytes_per_token.unwrap_or(BYTES_PER_TOKEN as f64);
        let input = (turn.request_bytes() as f64 / bytes_per_token).ceil() as u64;
        let output = step.output_tokens().min(turn.output_cap());
        let writing = per_token.saturating_mul(output as u32);
        if let Err(wait) = self.admit(now, input + output, first.saturating_add(writing)) {
            return Step::rate_limited(SHORTEST_WAIT * wait.as_secs_f64().ceil().max(1.0) as u32)
                .after(REFUSAL);
        }
        let [cache_read, cache_write] = [self.terms.cache_reads, self.terms.cache_writes]
            .map(|share| (input as f64 * share.unwrap_or(0.0)) as u64);
        let step = step.reading(Tokens { cache_read, cache_write, ..Tokens::new(input, 0) });
        if self.spec.stream {
            step.after(first).streaming_for(writing)
        } else {
            step.after(first.saturating_add(writing))
        }
    }
}

impl Provider {
    fn script(&self, agent: AgentId, turn: &Turn<'_>) -> Option<&dyn Script> {
        match &self.scripts {
            _ if self.driver.terms(agent).directs() => None,
            Scripts::File(steps) if self.spec.script.contains_key(turn.agent()) => Some(steps),
            Scripts::Code(script) => Some(&**script),
            _ => None,
        }
    }

    /// The time to the first token, and for each token. A latency that is given is the whole time,
    /// unless a time for each token is given too.
    fn speed(&self, of_agent: Option<&Spread>, dice: &mut Rng) -> (Duration, Duration) {
        let of_team = Some(self.spec.latency)
            .filter(|time| self.spec.provider == Format::Sim && !time.is_zero());
        let given =
            of_agent.or(self.terms.latency.as_ref()).map(|latency| latency.time(dice)).or(of_team);
        let per_token = self.terms.per_token.as_ref().or(given.is_none().then_some(&PER_TOKEN));
        (
            given.unwrap_or_else(|| FIRST_TOKEN.time(dice)),
            per_token.map_or(Duration::ZERO, |time| time.time(dice)),
        )
    }

    /// Counts a request against the provider's limits, or says how long it should wait.
    fn admit(&self, now: Duration, tokens: u64, lasts: Duration) -> Result<(), Duration> {
        let (terms, load) = (&self.terms, &mut *self.load.lock());
        while load.ends.peek().is_some_and(|end| end.0 <= now) {
            load.ends.pop();
        }
        if terms.concurrency.is_some_and(|most| load.ends.len() >= most as usize) {
            return Err(SHORTEST_WAIT);
        }
        (load.requests, load.tokens) = (
            load.requests.take(terms.rate, 1, now)?,
            load.tokens.take(terms.token_rate, tokens, now)?,
        );
        load.ends.extend(terms.concurrency.map(|_| Reverse(now.saturating_add(lasts))));
        Ok(())
    }
}
