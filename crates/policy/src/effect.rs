//! How each effect is treated.

use remuda_types::{Effect, Endorsement, Sensitivity, Trust};
use serde_json::Value;

use crate::{
    Approval, Call, Contract, Reach, Ruling,
    arguments::{self, given},
    brief,
    destination::Destination,
    memory::{Need, given_link},
    vouch::stands_whole,
};

/// Each destination and link is searched for in the input, so their number has a limit.
pub(crate) const MAX_PROOFS: usize = 256;

/// What a call deserves, before the run's memory is consulted: it is allowed once that memory closes
/// these gaps, or it is held whatever the run remembers.
pub(crate) type Standing = Result<Vec<Need>, Ruling>;

const ALLOW: Standing = Ok(Vec::new());

/// The name of the default for an effect.
pub(crate) fn rule(effect: Option<Effect>) -> String {
    format!("effect.{}", effect.map_or("undeclared", Effect::as_str))
}

/// Applies the treatment of the tool's effect. An error is a denial.
pub(crate) fn judge(
    contract: &Contract,
    call: &Call<'_>,
    arguments: &Value,
) -> Result<Standing, Ruling> {
    let destinations = &arguments::destinations(contract, arguments);
    let case = Case { contract, call, arguments, destinations };
    if destinations.len() > MAX_PROOFS {
        let why = format!(
            "The call has more than {MAX_PROOFS} destinations. Split it into smaller calls."
        );
        return Err(Ruling::new(contract.key("arguments"), why));
    }
    let unproven = contract.approval == Some(Approval::Unproven);
    let ask = |why| Err(case.by_effect(why));
    // From here an error holds the call, and only `?` and `return` deny it.
    let proof = match contract.effect {
        Some(Effect::Execute) => match contract.reach {
            Reach::Sandbox { network: None } => case.local(),
            // What it can read counts as read, since one command can both read and send.
            Reach::Sandbox { network: Some(clearance) } => case
                .outlet(call.label.sensitivity.max(contract.worst_result().sensitivity), clearance)
                .and_then(|_| case.local()),
            _ => {
                return Err(case.by_effect(
                    "runs code, which needs a sandbox, and has none. Go on without it.",
                ));
            }
        },
        Some(Effect::Fetch) => match contract.reach {
            Reach::Endpoint(_) if case.is_quoted() => case.local(),
            Reach::Endpoint(clearance) => {
                case.outlet(call.label.sensitivity, clearance).and_then(|_| case.local())
            }
            _ => {
                case.hosts_listed()?;
                case.fetch()
            }
        },
        Some(Effect::Compute | Effect::Read) => case.local(),
        Some(Effect::Write) if contract.scope.is_some() => case.local(),
        Some(Effect::Write) if let Reach::Memory(scope) = contract.reach => {
            let why = "This task has read text that is not trusted, and later runs would recall what it \
                       writes, so a person must approve it.";
            match scope.is_lasting() && call.label.trust != Trust::Trusted {
                true => Err(Ruling::new("memory.trust", why)),
                false => case.local(),
            }
        }
        Some(Effect::Write) if unproven && !destinations.is_empty() => case.send(),
        Some(Effect::Write) if unproven && call.label.trust == Trust::Trusted => ALLOW,
        Some(Effect::Write) if unproven => ask(
            "changes data, was given no destination, and this task has read text that is not trusted, so a person \
             must approve the call.",
        ),
        Some(Effect::Write) => {
            ask("changes data outside any declared scope, so a person must approve the call.")
        }
        Some(Effect::Send | Effect::Spend) if unproven => case.send(),
        Some(Effect::Send) => ask("sends something out, so a person must approve the call."),
        Some(Effect::Spend) => ask("spends money, so a person must approve the call."),
        Some(Effect::Destroy) if unproven && call.label.trust == Trust::Trusted => case.local(),
        Some(Effect::Destroy) if unproven => ask(
            "destroys data and this task has read text that is not trusted, so a person must approve the call.",
        ),
        Some(Effect::Destroy) => ask("destroys data, so a person must approve the call."),
        Some(Effect::Admin) => {
            ask("changes permissions or settings, so a person must approve the call.")
        }
        None => ask("declares no effect, so a person must approve the call."),
    };
    if contract.approval == Some(Approval::Always) {
        let why = format!("A person must approve every call to `{}`.", contract.name);
        return Ok(Err(Ruling::new(contract.key("approval"), why)));
    }
    Ok(proof)
}

/// One call, as each part of its proof needs it.
pub(crate) struct Case<'a> {
    pub(crate) contract: &'a Contract,
    pub(crate) call: &'a Call<'a>,
    arguments: &'a Value,
    pub(crate) destinations: &'a [Destination<'a>],
}

impl Case<'_> {
    /// Nothing goes to a destination, but a list or a kind that the team gave one is still not ignored.
    fn local(&self) -> Standing {
        let vouched = |to: &Destination<'_>| {
            to.is_listed() || to.is_filled() || to.is_named(self.call.trusted_input)
        };
        let strays = self.destinations.iter().filter(|to| to.rule.is_guarded() && !vouched(to));
        Ok(strays.map(|to| self.unvouched(to)).collect())
    }

    fn hosts_listed(&self) -> Result<(), Ruling> {
        if self.destinations.is_empty() {
            return Err(self.by_effect("reaches outsiders, and the call names no listed host. Name one, or go on without it."));
        }
        let Some(to) = self.destinations.iter().find(|to| !to.is_listed_host()) else {
            return Ok(());
        };
        let why = match brief(to.rule.allow.join(", ")).as_str() {
            "" => format!("No host is listed for `{}`. Go on without this call.", to.argument),
            listed => format!("`{}` must be a plain URL on a listed host: {listed}.", to.argument),
        };
        Err(match self.contract.reach {
            Reach::Web(_) => Ruling::new(self.contract.key("hosts"), why),
            _ => self.by_argument(to.argument, "allow", why),
        })
    }

    /// A misled model could put what the task knows into any part of the request that it chooses.
    fn fetch(&self) -> Standing {
        let label = self.call.label;
        if label.trust < Trust::Untrusted {
            return ALLOW;
        }
        let is_web = matches!(self.contract.reach, Reach::Web(_));
        let is_free = |(name, value): (&String, &Value)| {
            !self.contract.rule(name).is_some_and(|rule| rule.is_closed() && rule.bounds(value))
        };
        let chooses_more = !is_web && self.others().any(is_free);
        let fixed = |to: &Destination<'_>| {
            !chooses_more
                && (to.is_spelt_out() || to.is_filled() || to.is_named(self.call.trusted_input))
        };
        let cleared = |to: &Destination<'_>| {
            label.sensitivity <= to.rule.clearance.unwrap_or(Sensitivity::Public)
        };
        let follows = self.contract.terms.follow_links > 0 && !chooses_more;
        let need = |to: &Destination<'_>| {
            let why = format!(
                "This task has read untrusted text and holds {} data, which the request could carry out, so a person \
                 must approve it. A URL exactly as {} gave it, with no other arguments, needs no approval.",
                label.sensitivity,
                if follows { "the user or a result" } else { "the user" }
            );
            let ruling = match is_web {
                true => Ruling::new(self.contract.key("clearance"), why),
                false => self.by_argument(to.argument, "clearance", why),
            };
            let carried = if chooses_more { label.sensitivity } else { Sensitivity::Public };
            let link = to.value.as_str().filter(|_| follows).map(given_link);
            Need { link, ..Need::new(self.claim(to, carried), ruling) }
        };
        Ok(self.destinations.iter().filter(|to| !cleared(to) && !fixed(to)).map(need).collect())
    }

    /// A way out that has no destination to vouch for, and by which `exposed` data could leave.
    fn outlet(&self, exposed: Sensitivity, clearance: Sensitivity) -> Standing {
        if self.call.label.trust < Trust::Untrusted || exposed <= clearance {
            return ALLOW;
        }
        let why = format!(
            "This task has read untrusted text, and the call could carry {exposed} data out, so a person must \
             approve it."
        );
        Err(Ruling::new(self.contract.key("clearance"), why))
    }

    /// Whether each value is in the user's own words, and each name in the tool's.
    fn is_quoted(&self) -> bool {
        let is_given = |text| stands_whole(text, self.call.trusted_input);
        given(self.arguments).all(|(name, value)| {
            self.contract.declares(name) && value.as_str().is_some_and(is_given)
        })
    }

    /// The arguments that are given and are not destinations.
    pub(crate) fn others(&self) -> impl Iterator<Item = (&String, &Value)> {
        let other = |name| self.contract.rule(name).is_none_or(|rule| !rule.is_destination());
        given(self.arguments).filter(move |(name, _)| other(name.as_str()))
    }

    /// What a source or a person would have to say for `carried` data to go to a destination. Nobody can
    /// say it of a filled one, which would then be cleared for other inputs.
    pub(crate) fn claim(&self, to: &Destination<'_>, carried: Sensitivity) -> Option<Endorsement> {
        let value = match to.value {
            _ if to.rule.from.is_some() => return None,
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        let own = || format!("{}.{}", self.contract.name, to.argument);
        Some(Endorsement {
            kind: to.rule.kind.clone().unwrap_or_else(own),
            value,
            clearance: carried,
        })
    }

    pub(crate) fn unvouched(&self, to: &Destination<'_>) -> Need {
        let listed = match brief(to.rule.allow.join(", ")).as_str() {
            "" => String::new(),
            listed => format!(" These are listed, one to a string: {listed}."),
        };
        let source = |kind| format!(", and no look-up has given it as a `{kind}`");
        let why = format!(
            "`{}` is neither listed nor named by the user{}, so a person must approve the call.{listed}",
            to.argument,
            to.rule.kind.as_ref().map(source).unwrap_or_default()
        );
        Need::new(self.claim(to, Sensitivity::Public), self.by_argument(to.argument, "allow", why))
    }

    pub(crate) fn by_effect(&self, predicate: &str) -> Ruling {
        Ruling::new(rule(self.contract.effect), format!("`{}` {predicate}", self.contract.name))
    }

    pub(crate) fn by_argument(&self, argument: &str, key: &str, why: String) -> Ruling {
        Ruling::new(self.contract.key(format_args!("arguments.{argument}.{key}")), why)
    }
}
