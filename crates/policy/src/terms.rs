//! What a contract asks of a call as a whole.

use remuda_types::Trust;
use serde_json::{Value, json};

use crate::{
    Amount, Call, Condition, Contract, FieldRule, Limit, Measure, Per, Ruling, facts::fields_in,
};

/// The parts of a contract that most tools do without.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// The worst trust with which a task may call it.
    pub min_trust: Option<Trust>,
    /// A call is denied unless this holds.
    pub when: Option<Condition>,
    /// A call is held if this holds.
    pub ask_when: Option<Condition>,
    /// The rules of its results' fields, by path.
    pub fields: Vec<(String, FieldRule)>,
    /// Its cumulative limits.
    pub limits: Vec<Limit>,
    /// The arguments that name what a call changes. With none, its path or its destinations do.
    pub resource: Vec<String>,
    /// Tools that give the same name here use up their limits together. They must have the same limits.
    pub shared: Option<String>,
    /// How many times for each input it may fetch a link for no reason but that a result gave it.
    pub follow_links: u32,
}

impl Terms {
    /// What a tool's conditions may read.
    pub const VARIABLES: [&str; 4] = ["args", "input", "label", "principal"];

    /// Terms that only limit the calls of a run.
    pub fn calls(most: u64) -> Self {
        let limit = Limit { per: Per::Run, measure: Measure::Calls, most: Amount::whole(most) };
        Self { limits: vec![limit], ..Self::default() }
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.when.iter().chain(&self.ask_when)
    }
}

impl Contract {
    /// How many calls may run in one run.
    pub fn max_calls(&self) -> Option<u64> {
        let is_it = |limit: &&Limit| limit.per == Per::Run && limit.measure == Measure::Calls;
        self.terms.limits.iter().find(is_it).map(|limit| limit.most.units())
    }
}

/// Says why the terms hold a call, if they do. An error is a denial.
pub(crate) fn judge(
    contract: &Contract,
    call: &Call<'_>,
    arguments: &Value,
) -> Result<Option<Ruling>, Ruling> {
    let Contract { name, terms, .. } = contract;
    if let Some(least) = terms.min_trust.filter(|&least| call.label.trust > least) {
        let why = format!(
            "`{name}` needs a task that is {least}, and this one has read {} text. Go on without it.",
            call.label.trust
        );
        return Err(Ruling::new(contract.key("min_trust"), why));
    }
    if terms.conditions().next().is_none() {
        return Ok(None);
    }
    let mut fields = call.facts.fields.map_or(json!({}), |fields| json!(fields));
    // Fields are kept in lower case, and a condition may spell one as its column does.
    for name in terms.conditions().flat_map(|condition| fields_in(condition.source())) {
        if let Some(value) = call.facts.fields.and_then(|fields| fields.get(name)) {
            fields[name] = value.into();
        }
    }
    let known = [fields, json!(call.label), json!(call.facts.principal)];
    let values = [arguments].into_iter().chain(&known);
    let variables: Vec<_> = Terms::VARIABLES.into_iter().zip(values).collect();
    // The evaluator's own message could quote a value that the model may not see.
    let holds = |key: &str, condition: &Condition| {
        condition.holds(&variables).map_err(|_| {
            let why = format!(
                "The condition `{}` cannot be evaluated for this call. Give each argument that it names, with \
                 the right type.",
                condition.source()
            );
            Ruling::new(contract.key(key), why)
        })
    };
    if let Some(condition) = &terms.when
        && !holds("when", condition)?
    {
        let why = format!(
            "`{name}` may be called only when `{}`. Change the call, or go on without it.",
            condition.source()
        );
        return Err(Ruling::new(contract.key("when"), why));
    }
    let Some(condition) = &terms.ask_when else { return Ok(None) };
    Ok(holds("ask_when", condition)?.then(|| {
        let why =
            format!("A person must approve a call to `{name}` when `{}`.", condition.source());
        Ruling::new(contract.key("ask_when"), why)
    }))
}
