//! What a person is shown about a held call, in the core's words.

use remuda_policy::{Approval, Contract, Held, Role, Ruling, UNKNOWN};
use remuda_types::{ApprovalRequest, Effect, Label, unix_ms};
use serde_json::Value;

use crate::{gate::Proposed, worker::Worker};

impl Worker {
    pub(crate) fn brief(
        &self,
        Proposed { tool, label, .. }: Proposed,
        held: &Held,
    ) -> ApprovalRequest {
        let (contract, arguments) = (self.team().policy().contract(tool), held.arguments());
        let (verb, danger) = meaning(contract.effect);
        let is_target = |name: &str| is_target(contract, name);
        let named = || arguments.as_object().into_iter().flatten();
        let leaves =
            matches!(contract.effect, None | Some(Effect::Fetch | Effect::Send | Effect::Spend));
        ApprovalRequest {
            tool: contract.name.clone(),
            arguments: arguments.clone(),
            effect: contract.effect,
            action: format!("`{}` {verb} with `{}`", self.name(), contract.name),
            target: named()
                .filter(|(name, _)| is_target(name))
                .flat_map(|(_, value)| texts(value))
                .collect(),
            leaving: named()
                .filter(|(name, _)| leaves && !is_target(name))
                .map(|(name, _)| name.clone())
                .collect(),
            risk: contract
                .effect
                .map_or_else(|| danger.into(), |effect| format!("L{}: {danger}", effect.level())),
            alternatives: alternatives(contract, &held.ruling().rule),
            endorsable: held.endorsable().into(),
            ..self.request(held.ruling(), label)
        }
    }

    /// What every request has.
    pub(crate) fn request(&self, Ruling { rule, why }: &Ruling, label: Label) -> ApprovalRequest {
        let expire = self.team().spec().approvals.expire;
        let (tool, arguments, effect, action, target) = Default::default();
        let (leaving, risk, alternatives, endorsable) = Default::default();
        ApprovalRequest {
            id: format!("a{:012x}", remuda_types::random_bits() >> 16),
            run: self.frame.tree.run.log.run.clone(),
            agent: self.name().to_owned(),
            tool,
            arguments,
            effect,
            action,
            target,
            leaving,
            label,
            risk,
            rule: rule.clone(),
            why: why.clone(),
            alternatives,
            endorsable,
            expires_unix_ms: unix_ms().saturating_add(expire.as_millis() as u64),
        }
    }
}

/// What a call with this effect does, and what could go wrong.
fn meaning(effect: Option<Effect>) -> (&'static str, &'static str) {
    match effect {
        Some(Effect::Compute) => ("computes", "it touches nothing outside its arguments"),
        Some(Effect::Read) => ("reads data", "the agent sees what it reads"),
        Some(Effect::Fetch) => ("fetches from outside", "its arguments reach outsiders"),
        Some(Effect::Write) => ("changes data", "what was there may be replaced"),
        Some(Effect::Execute) => ("runs code", "the code is a model's"),
        Some(Effect::Send) => ("sends something", "what is sent cannot be taken back"),
        Some(Effect::Spend) => ("spends money", "what is spent may not come back"),
        Some(Effect::Destroy) => ("destroys data", "it is gone for good"),
        Some(Effect::Admin) => {
            ("changes permissions or settings", "it may widen what others can do")
        }
        None => ("acts", "not declared: the tool could do anything"),
    }
}

fn is_target(contract: &Contract, argument: &str) -> bool {
    let mut rules = contract.arguments.iter();
    contract.scope.is_some() && matches!(argument, "path" | "to")
        || rules.any(|(name, rule)| name == argument && rule.role == Some(Role::Destination))
}

fn texts(value: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    value.as_array().map_or_else(|| vec![text(value)], |values| values.iter().map(text).collect())
}

fn alternatives(contract: &Contract, rule: &str) -> Vec<String> {
    let tool = &contract.name;
    let lasting = match contract.effect {
        _ if rule == UNKNOWN => {
            "Look at the tool's target first: approve only if the earlier call had no effect."
                .into()
        }
        _ if rule.starts_with("risk.") => {
            "See what this input was refused, with `remuda explain`.".into()
        }
        None => {
            format!("Declare `tools.{tool}.effect`, so that its calls are judged by what they do.")
        }
        _ if rule.contains(".arguments.") || rule.ends_with(".clearance") => {
            format!("If such calls are fine, widen `{rule}` in the team file.")
        }
        Some(Effect::Send | Effect::Spend | Effect::Fetch)
            if contract.approval != Some(Approval::Unproven) =>
        {
            format!(
                "Give `tools.{tool}` a destination with an `allow` list and `approval: unproven`, so that such calls need nobody."
            )
        }
        Some(_) => format!("Add `{tool}` to `deny_tools`, so that nobody is asked about it."),
    };
    vec![
        "Deny it with a reason: the agent reads that and goes on without the call.".into(),
        lasting,
    ]
}
