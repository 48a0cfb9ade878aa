//! The limits that all callers of one provider share: its rates, its cool-down and its retries.

use std::time::Duration;

use remuda_types::{Rate, Share};

use crate::window::Window;

/// Retry credit is counted in thousandths of a retry.
const RETRY: u64 = 1_000;
/// The retries that are allowed before any were earned.
const FIRST_CREDIT: u64 = 20 * RETRY;
/// A long quiet spell earns no more than this, or it would pay for a storm.
const MOST_CREDIT: u64 = 2_000 * RETRY;

/// Why a request may not leave yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocked {
    /// Ask again at this time, or when a request ends.
    Until(Duration),
    /// Ask again when a request ends.
    Busy,
}

/// A request that has left.
#[derive(Clone, Copy, Debug)]
pub struct Started {
    cool_downs: u64,
    token_entry: Option<u64>,
}

/// What the provider did with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answered {
    /// It served it.
    Served,
    /// It turned it away for its rate, and nobody should ask for this long.
    Limited(Duration),
    /// Anything else.
    Otherwise,
}

/// One provider's shared limits. Time is passed in.
#[derive(Debug)]
pub struct Throttle {
    requests: Option<Window>,
    tokens: Option<Window>,
    cool_until: Duration,
    cool_downs: u64,
    /// How many may be in flight. A cool-down lowers it to what the provider was accepting, and each
    /// success raises it by one, so the end of a cool-down is no stampede.
    most_in_flight: u64,
    in_flight: u64,
    served: u64,
    last_served: Option<Duration>,
    retry_share: Share,
    credit: u64,
}

impl Throttle {
    /// Limits requests and tokens to these rates, and retries to a share of first attempts.
    pub fn new(requests: Option<Rate>, tokens: Option<Rate>, retry_share: Share) -> Self {
        Self {
            requests: requests.map(Window::new),
            tokens: tokens.map(Window::new),
            cool_until: Duration::ZERO,
            cool_downs: 0,
            most_in_flight: u64::MAX,
            in_flight: 0,
            served: 0,
            last_served: None,
            retry_share,
            credit: FIRST_CREDIT,
        }
    }

    /// Lets a request that may use so many `tokens` leave, or says when to ask again.
    pub fn try_start(&mut self, now: Duration, tokens: u64) -> Result<Started, Blocked> {
        let blocked =
            |window: &mut Option<Window>, quantity| window.as_mut()?.blocked_until(now, quantity);
        let cooling = Some(self.cool_until).filter(|&until| until > now);
        if let Some(until) =
            cooling.max(blocked(&mut self.requests, 1)).max(blocked(&mut self.tokens, tokens))
        {
            return Err(Blocked::Until(until));
        }
        if self.in_flight >= self.most_in_flight.max(1) {
            return Err(Blocked::Busy);
        }
        self.in_flight += 1;
        if let Some(requests) = &mut self.requests {
            requests.take(now, 1);
        }
        let token_entry = self.tokens.as_mut().map(|window| window.take(now, tokens));
        Ok(Started { cool_downs: self.cool_downs, token_entry })
    }

    /// Ends a request that was charged so many `tokens`. Says whether it began a cool-down: those
    /// that were in flight with it and are turned away too belong to the same one.
    pub fn end(
        &mut self,
        now: Duration,
        started: Started,
        tokens: u64,
        answered: Answered,
    ) -> bool {
        self.in_flight = self.in_flight.saturating_sub(1);
        if let (Some(window), Some(entry)) = (&mut self.tokens, started.token_entry) {
            window.correct(entry, tokens);
        }
        let current = started.cool_downs == self.cool_downs;
        match answered {
            Answered::Served => {
                (self.served, self.last_served) = (self.served + 1, Some(now));
                self.most_in_flight = self.most_in_flight.max(1).saturating_add(current.into());
            }
            Answered::Limited(wait) => {
                self.cool_until = self.cool_until.max(now.saturating_add(wait));
                self.cool_downs += u64::from(current);
                self.most_in_flight =
                    if current { self.in_flight } else { self.most_in_flight.saturating_sub(1) };
                return current;
            }
            Answered::Otherwise => {}
        }
        false
    }

    /// How many requests the provider has served.
    pub fn served(&self) -> u64 {
        self.served
    }

    /// When it last served one.
    pub fn last_served(&self) -> Option<Duration> {
        self.last_served
    }

    /// Notes a first attempt, which earns its share of a retry.
    pub fn earn_retry(&mut self) {
        self.credit = self.credit.saturating_add(self.retry_share.of(RETRY)).min(MOST_CREDIT);
    }

    /// Spends one retry, if the callers together have earned it.
    pub fn spend_retry(&mut self) -> bool {
        self.credit.checked_sub(RETRY).map(|left| self.credit = left).is_some()
    }
}
