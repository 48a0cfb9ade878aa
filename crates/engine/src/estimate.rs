//! What work is likely to cost, before any of it is done. No limit depends on these being right.

use remuda_budget::{Amount, Claim, Guess};
use remuda_team::{ModelSpec, Team};
use remuda_types::{AgentId, EdgeKind, Price, Rank, Tokens};

use crate::engine::Shared;

/// At most this fraction of a pool is kept back for the entry agent's write-up.
const KEPT_DIVISOR: u64 = 20;
/// The input that a write-up is allowed for.
const WRITE_UP_INPUT_TOKENS: u64 = 64_000;
/// About what a system prompt and a few tools add to a first reservation.
const USUAL_HEAD_TOKENS: u64 = 1_000;
/// The model calls of a task that has tools or edges.
const USUAL_CALLS: u64 = 4;

pub(crate) struct Estimates {
    /// One write-up, if the entry agent is a model that delegates.
    write_up: Amount,
    /// A first call to the dearest model, which stands for whatever Rust code sends on.
    dearest_call: Amount,
}

impl Estimates {
    pub(crate) fn new(team: &Team) -> Self {
        let (graph, models) = (team.graph(), &team.spec().models);
        let delegates = graph
            .edges_from(team.entry())
            .into_iter()
            .any(|edge| graph.edge(edge).kind == EdgeKind::Delegate);
        let entry = team.agent(team.entry()).model.filter(|_| delegates);
        let calls = models.values().map(|model| call(model, USUAL_HEAD_TOKENS));
        Self {
            write_up: entry
                .map(|model| call(&models[model.index()], WRITE_UP_INPUT_TOKENS))
                .unwrap_or_default(),
            dearest_call: calls
                .fold(Amount::default(), |dearest, call| dearest.zip(call, u64::max)),
        }
    }

    /// What a pool for so many inputs keeps back, so that the entry agent can write up each.
    pub(crate) fn kept_back(&self, limit: Amount, inputs: u64) -> Amount {
        (self.write_up * inputs).zip(limit, |write_ups, limit| write_ups.min(limit / KEPT_DIVISOR))
    }
}

impl Shared {
    /// About the least that a run needs in order to begin.
    pub(crate) fn least_call(&self) -> Amount {
        let model = self.team.agent(self.team.entry()).model;
        let price = model.and_then(|model| self.team.spec().models[model.index()].rates());
        claim(Tokens::new(USUAL_HEAD_TOKENS, 1), price.unwrap_or_default())
    }

    /// What a task of so many bytes costs when `agent` does it, with all that it sends on.
    pub(crate) fn guess(&self, agent: AgentId, bytes: u64) -> Guess {
        let (kit, model) = (self.kit(agent), self.team.agent(agent).model);
        let sends = !kit.by_target.is_empty();
        let own = |model: remuda_types::ModelId| {
            call(&self.team.spec().models[model.index()], bytes + USUAL_HEAD_TOKENS)
        };
        let first_call =
            model.map(own).or(sends.then_some(self.estimates.dearest_call)).unwrap_or_default();
        Guess { first_call, calls: if sends || kit.has_tools { USUAL_CALLS } else { 1 } }
    }
}

fn call(model: &ModelSpec, input: u64) -> Amount {
    claim(Tokens::new(input, model.max_output_tokens.into()), model.rates().unwrap_or_default())
}

fn claim(tokens: Tokens, price: Price) -> Amount {
    Claim { rank: Rank::default(), tokens, price, last_word: false, fee: None }.amount()
}
