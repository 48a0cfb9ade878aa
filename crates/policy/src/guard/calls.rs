//! The guards' part in the decision on a call.

use std::collections::BTreeMap;

use remuda_types::{Effect, Label, Sensitivity, ToolId, Trust};
use serde_json::Value;

use super::{
    Actions, Guards, Leak, OnLeak, Screened, Screening, SeenLinks, has_mask,
    personal::is_called_an_id, pieces::Sent,
};
use crate::{
    Approval, Call, Contract, Reach, Ruling,
    arguments::{any_text, fit, given},
};

/// What the guards made of a call that they do not deny.
#[derive(Debug, Default)]
pub(crate) struct Caution {
    pub(crate) held: Option<Ruling>,
    /// Each argument that something was taken out of.
    pub(crate) redacted: Vec<(String, Leak)>,
}

/// What one input's calls have carried out, by tool and argument.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trail(BTreeMap<(ToolId, String), Sent>);

impl Trail {
    /// A model can make up any number of arguments.
    const MOST: usize = 256;
}

impl Actions {
    /// Only a task that may be misled, and has something to give away, hides data in payloads and links.
    #[must_use]
    pub fn for_label(self, label: Label) -> Self {
        match label.trust == Trust::Untrusted && label.sensitivity > Sensitivity::Public {
            true => self,
            false => self.without(&[Leak::Encoded, Leak::Link]),
        }
    }
}

impl Contract {
    /// Whether its arguments may reach someone outside.
    pub fn leaves(&self) -> bool {
        matches!(self.effect, None | Some(Effect::Fetch | Effect::Send | Effect::Spend))
            || matches!(self.reach, Reach::Sandbox { network: Some(_) })
            || self.effect == Some(Effect::Write)
                && self.arguments.iter().any(|(_, rule)| rule.is_destination())
    }
}

fn ruling(leak: Leak, action: OnLeak, finding: &str) -> Ruling {
    let then = match action {
        OnLeak::Ask => "so a person must approve the call",
        _ => "which may not leave. Leave that out, or go on without this call",
    };
    let rule = format!("guards.outbound.{}", leak.key());
    Ruling::new(rule, format!("{finding} {}, {then}.", leak.noun()))
}

/// The arguments that a model wrote.
fn written<'a>(
    contract: &'a Contract,
    arguments: &'a Value,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    given(arguments).filter(|(name, _)| contract.rule(name).is_none_or(|rule| rule.from.is_none()))
}

impl Guards {
    fn leaving<'a>(&'a self, actions: Actions, seen: &'a SeenLinks) -> Screening<'a> {
        Screening { outgoing: &self.outgoing, actions, seen, is_answer: false }
    }

    /// What is looked for in one argument of a call to `tool`.
    fn actions(&self, tool: ToolId, contract: &Contract, argument: &str) -> Actions {
        use Leak::{Encoded, Link, Personal, Word};
        let (all, rule) = (self.outbound, contract.rule(argument));
        match contract.reach {
            _ if self.exempt.contains(tool) => Actions::NONE,
            // A memory outlasts the run, and is read by other teams.
            Reach::Memory(scope) if scope.is_lasting() => {
                all.without(&[Personal, Word, Encoded, Link])
            }
            _ if !contract.leaves() => Actions::NONE,
            // The gate has judged where it goes. A link that a result gave may well be opaque.
            _ if rule.is_some_and(|rule| rule.is_destination()) => match contract.effect {
                Some(Effect::Fetch) if contract.terms.follow_links == 0 => all.without(&[Link]),
                _ => all.without(&[Personal, Encoded, Link]),
            },
            // The gate asks about each link that nobody has vouched for, and knows which those are.
            _ if contract.approval == Some(Approval::Unproven) && all.on(Link) == OnLeak::Ask => {
                all.without(&[Link])
            }
            _ => all,
        }
    }

    /// Takes out of a call's arguments what has to be redacted. An error is a denial.
    pub(crate) fn screen(
        &self,
        contract: &Contract,
        call: &Call<'_>,
        arguments: &mut Value,
    ) -> Result<Caution, Ruling> {
        let mut caution = Caution::default();
        if matches!(contract.effect, Some(Effect::Compute | Effect::Read)) && !contract.leaves() {
            return Ok(caution);
        }
        self.keeps_secrets(contract, arguments)?;
        let (mut gravest, seen) = (None, SeenLinks::of(call.trusted_input.unwrap_or(""), ""));
        let names: Vec<_> = written(contract, arguments).map(|(name, _)| name.clone()).collect();
        for name in names {
            let actions = self.actions(call.tool, contract, &name).for_label(call.label);
            if actions == Actions::NONE {
                continue;
            }
            let (screening, mut found) = (self.leaving(actions, &seen), Screened::default());
            screening.member(&name, &mut arguments[&name], &mut found);
            let is_declared = contract.declares(&name);
            let mut is_fixed = contract.rule(&name).is_some_and(|rule| rule.is_destination());
            // A name that the model made up leaves too, and no ruling may quote it.
            is_fixed |= !is_declared && screening.text(&name, &mut found).is_some();
            let shown = if is_declared { format!("`{name}`") } else { "An argument".into() };
            for (action, leak) in found.0 {
                match action {
                    OnLeak::Redact if !is_fixed => caution.redacted.push((shown.clone(), leak)),
                    OnLeak::Ask => gravest = gravest.max(Some((action, leak, shown.clone()))),
                    _ => return Err(ruling(leak, OnLeak::Deny, &format!("{shown} holds"))),
                }
            }
        }
        if let Some((shown, leak)) = caution.redacted.first()
            && fit(contract, arguments.clone()).is_err()
        {
            return Err(ruling(*leak, OnLeak::Deny, &format!("{shown} holds")));
        }
        caution.held =
            gravest.map(|(action, leak, shown)| ruling(leak, action, &format!("{shown} holds")));
        Ok(caution)
    }

    /// A file tool puts a secret back where its mask stands. Any other would store the mask.
    fn keeps_secrets(&self, contract: &Contract, arguments: &Value) -> Result<(), Ruling> {
        use Effect::{Compute, Fetch, Read, Send, Spend};
        let stores = !matches!(contract.effect, Some(Compute | Read | Fetch | Send | Spend));
        if stores
            && self.incoming.mask
            && contract.scope.is_none()
            && any_text(arguments, &mut has_mask)
        {
            let why = "The call holds the mask of a secret, and would put that in the secret's place. \
                       Leave the secret as it is, and change only what is around it.";
            return Err(Ruling::new("guards.results.mask", why));
        }
        Ok(())
    }

    /// Why a call is held, or else denied, if it completes a finding that earlier calls began.
    pub(crate) fn completes(
        &self,
        Trail(trail): &Trail,
        (tool, contract): (ToolId, &Contract),
        arguments: &Value,
    ) -> Result<Option<Ruling>, Ruling> {
        if trail.is_empty() {
            return Ok(None);
        }
        let seen = SeenLinks::default();
        let found = written(contract, arguments).filter_map(|(name, value)| {
            let mut actions = self.actions(tool, contract, name);
            if is_called_an_id(name, name.len()) {
                actions = actions.without(&[Leak::Personal]);
            }
            let screening = self.leaving(actions, &seen);
            trail.get(&(tool, name.clone()))?.completed(&piece(value), screening)
        });
        let finding = "With what earlier calls have sent, this call makes up";
        match found.max() {
            Some((OnLeak::Ask, leak)) => Ok(Some(ruling(leak, OnLeak::Ask, finding))),
            Some((_, leak)) => Err(ruling(leak, OnLeak::Deny, finding)),
            None => Ok(None),
        }
    }

    /// Notes what a call carries out.
    pub(crate) fn note(
        &self,
        Trail(trail): &mut Trail,
        (tool, contract): (ToolId, &Contract),
        arguments: &Value,
    ) {
        for (name, value) in written(contract, arguments) {
            let key = (tool, name.clone());
            if self.actions(tool, contract, name) != Actions::NONE
                && (trail.len() < Trail::MOST || trail.contains_key(&key))
            {
                trail.entry(key).or_default().add(&piece(value));
            }
        }
    }
}

fn piece(value: &Value) -> std::borrow::Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Into::into)
}
