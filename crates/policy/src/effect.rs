//! How each effect is treated.

use remuda_types::{Effect, Sensitivity, Trust};
use serde_json::Value;

use crate::{
    Approval, Call, Contract, Reach, Role, Ruling,
    arguments::any_text,
    brief,
    destination::Destination,
    vouch::{links, stands_whole},
};

/// Each destination and link is searched for in the input, so their number has a limit.
const MAX_PROOFS: usize = 256;

/// What a call deserves, before the run's memory is consulted.
#[derive(Debug)]
pub(crate) enum Standing {
    Allow,
    /// Its destination may see the input and nothing else that is private. A label does not say where
    /// its sensitivity came from, so this asks once any task of the run may have read such a result.
    AskOnceRead(Ruling),
    Ask(Ruling),
}

/// The name of the default for an effect.
pub(crate) fn rule(effect: Option<Effect>) -> String {
    format!("effect.{}", effect.map_or("undeclared", Effect::as_str))
}

/// Applies the treatment of the tool's effect. An error is a denial.
pub(crate) fn judge(
    contract: &Contract,
    call: &Call<'_>,
    arguments: &Value,
    destinations: &[Destination<'_>],
) -> Result<Standing, Ruling> {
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
                .outlet(call.label.sensitivity.max(contract.result.sensitivity), clearance)
                .and_then(|_| case.local()),
            _ => {
                return Err(case.by_effect(
                    "runs code, which needs a sandbox, and has none. Go on without it.",
                ));
            }
        },
        Some(Effect::Fetch) => match contract.reach {
            Reach::Endpoint(_) if case.is_quoted() => Ok(Standing::Allow),
            Reach::Endpoint(clearance) => case.outlet(call.label.sensitivity, clearance),
            _ => {
                case.hosts_listed()?;
                case.fetch()
            }
        },
        Some(Effect::Compute | Effect::Read) => case.local(),
        Some(Effect::Write) if contract.scope.is_some() => case.local(),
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
        return Ok(Standing::Ask(Ruling::new(contract.key("approval"), why)));
    }
    Ok(proof.unwrap_or_else(Standing::Ask))
}

struct Case<'a> {
    contract: &'a Contract,
    call: &'a Call<'a>,
    arguments: &'a Value,
    destinations: &'a [Destination<'a>],
}

impl Case<'_> {
    /// Nothing leaves, but a list of destinations that the team wrote is still not ignored.
    fn local(&self) -> Result<Standing, Ruling> {
        let vouched = |to: &Destination<'_>| to.is_listed() || to.is_named(self.call.trusted_input);
        let stray = self.destinations.iter().find(|to| !to.rule.allow.is_empty() && !vouched(to));
        stray.map_or(Ok(Standing::Allow), |to| Err(self.unvouched(to)))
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
    fn fetch(&self) -> Result<Standing, Ruling> {
        let label = self.call.label;
        if label.trust < Trust::Untrusted {
            return Ok(Standing::Allow);
        }
        let chooses_more = !matches!(self.contract.reach, Reach::Web(_))
            && self.others().any(|(name, _)| {
                self.contract.rule(name).is_none_or(|rule| !is_closed(&rule.allow))
            });
        let fixed = |to: &Destination<'_>| {
            !chooses_more && (to.is_spelt_out() || to.is_named(self.call.trusted_input))
        };
        let cleared = |to: &Destination<'_>| {
            label.sensitivity <= to.rule.clearance.unwrap_or(Sensitivity::Public)
        };
        let Some(to) = self.destinations.iter().find(|to| !cleared(to) && !fixed(to)) else {
            return Ok(Standing::Allow);
        };
        let why = format!(
            "This task has read untrusted text and holds {} data, which the request could carry out, so a person \
             must approve it. A URL exactly as the user gave it, with no other arguments, needs no approval.",
            label.sensitivity
        );
        Err(match self.contract.reach {
            Reach::Web(_) => Ruling::new(self.contract.key("clearance"), why),
            _ => self.by_argument(to.argument, "clearance", why),
        })
    }

    /// A way out that has no destination to vouch for, and by which `exposed` data could leave.
    fn outlet(&self, exposed: Sensitivity, clearance: Sensitivity) -> Result<Standing, Ruling> {
        if self.call.label.trust < Trust::Untrusted || exposed <= clearance {
            return Ok(Standing::Allow);
        }
        let why = format!(
            "This task has read untrusted text, and the call could carry {exposed} data out, so a person must \
             approve it."
        );
        Err(Ruling::new(self.contract.key("clearance"), why))
    }

    /// Whether each argument is in the user's own words.
    fn is_quoted(&self) -> bool {
        let given = |text| stands_whole(text, self.call.trusted_input);
        self.others().all(|(_, value)| value.as_str().is_some_and(given))
    }

    fn send(&self) -> Result<Standing, Ruling> {
        if self.destinations.is_empty() {
            return Err(
                self.by_effect("was given no destination, so a person must approve the call.")
            );
        }
        let sensitivity = self.call.label.sensitivity;
        let mut standing = Standing::Allow;
        for to in self.destinations {
            let listed = to.is_listed();
            if listed && sensitivity <= to.rule.clearance.unwrap_or(Sensitivity::Private) {
                continue;
            }
            let uncleared = || {
                let why = format!(
                    "This task holds {sensitivity} data, for which `{}` is not cleared, so a person must approve the call.",
                    to.argument
                );
                self.by_argument(to.argument, "clearance", why)
            };
            match (to.is_named(self.call.trusted_input), sensitivity) {
                (true, Sensitivity::Public) => {}
                (true, Sensitivity::Private) => standing = Standing::AskOnceRead(uncleared()),
                (false, _) if !listed => return Err(self.unvouched(to)),
                _ => return Err(uncleared()),
            }
        }
        self.content().map(|()| standing)
    }

    /// All that is not a destination is sent, whether or not the contract calls it content.
    fn content(&self) -> Result<(), Ruling> {
        let mut proofs = 0..MAX_PROOFS;
        for (name, value) in self.others() {
            let rule = self.contract.rule(name);
            if rule.is_none() && !self.contract.schema.properties().any(|property| property == name)
            {
                let why = "The call has an argument that the tool does not declare, so a person must approve it. \
                           Without that argument it may need no approval.";
                return Err(Ruling::new(self.contract.key("parameters"), why));
            }
            if rule.is_some_and(|rule| is_closed(&rule.allow)) {
                continue;
            }
            // An argument with no role may be a `cc` that the contract overlooked.
            let addresses = rule.is_none_or(|rule| rule.role != Some(Role::Content));
            let mut unvouched = |link: &str| {
                proofs.next().is_none() || !stands_whole(link, self.call.trusted_input)
            };
            if any_text(value, &mut |text| links(text, addresses).any(&mut unvouched)) {
                let what = if addresses { "a link or an address" } else { "a link" };
                let why = format!(
                    "`{name}` holds {what} that the user did not give, so a person must approve the call. Without it \
                     the call may need no approval."
                );
                return Err(self.by_argument(name, "role", why));
            }
        }
        Ok(())
    }

    /// The arguments that are given and are not destinations.
    fn others(&self) -> impl Iterator<Item = (&String, &Value)> {
        let other = |name| self.contract.rule(name).is_none_or(|rule| !rule.is_destination());
        self.arguments
            .as_object()
            .into_iter()
            .flatten()
            .filter(move |(name, _)| other(name.as_str()))
    }

    fn unvouched(&self, to: &Destination<'_>) -> Ruling {
        let listed = match brief(to.rule.allow.join(", ")).as_str() {
            "" => String::new(),
            listed => format!(" These are listed, one to a string: {listed}."),
        };
        let why = format!(
            "`{}` is neither listed nor named by the user, so a person must approve the call.{listed}",
            to.argument
        );
        self.by_argument(to.argument, "allow", why)
    }

    fn by_effect(&self, predicate: &str) -> Ruling {
        Ruling::new(rule(self.contract.effect), format!("`{}` {predicate}", self.contract.name))
    }

    fn by_argument(&self, argument: &str, key: &str, why: String) -> Ruling {
        Ruling::new(self.contract.key(format_args!("arguments.{argument}.{key}")), why)
    }
}

/// Whether an `allow` list spells out every value, so that the words are the team's and not the model's.
fn is_closed(allow: &[String]) -> bool {
    !allow.is_empty() && !allow.iter().any(|pattern| pattern.contains('*'))
}
