//! Which calls can run with no person, as far as a label and a contract can tell.

use remuda_policy::{Contract, Outlook, Reach, Role};
use remuda_types::{Effect, Label, Sensitivity, ToolId, Trust};

use super::Hazard;
use crate::Team;

/// A tool by which a hazard could do harm.
pub(super) struct Outlet<'a> {
    contract: &'a Contract,
    /// The highest sensitivity that it is cleared to carry to a place that the model picks.
    pub(super) clearance: Sensitivity,
    /// Whether an untrusted task may follow links with it, whatever that task holds.
    pub(super) follows_links: bool,
    /// Whether its clearance binds a trusted task too.
    pub(super) is_send: bool,
}

impl<'a> Outlet<'a> {
    /// `None` unless the tool can run unasked, and has the kind of effect that `hazard` needs.
    pub(super) fn of(
        team: &'a Team,
        tool: ToolId,
        hazard: Hazard,
        vouched: &Vouched<'_>,
    ) -> Option<Self> {
        let contract = team.policy().contract(tool);
        // What is kept for one run changes nothing outside it, and keeps its label.
        let is_note = matches!(contract.reach, Reach::Memory(scope) if !scope.is_lasting());
        let effect = contract.effect.filter(|_| !is_note)?;
        let destinations =
            contract.arguments.iter().filter(|(_, rule)| rule.role == Some(Role::Destination));
        let (clearance, leaves) = match (effect, &contract.reach) {
            (Effect::Fetch, Reach::Endpoint(clearance))
            | (Effect::Execute, Reach::Sandbox { network: Some(clearance) }) => {
                (Some(*clearance), true)
            }
            (_, Reach::Memory(_)) => (None, false),
            (Effect::Fetch, _) => (destinations.filter_map(|(_, rule)| rule.clearance).max(), true),
            (Effect::Send | Effect::Spend | Effect::Write, _) if contract.scope.is_none() => {
                // One that the system fills gets only what is its own, as does by default one that the user names.
                let cleared =
                    destinations.filter(|(_, rule)| rule.from.is_none()).map(|(_, rule)| {
                        let listed = rule
                            .clearance
                            .or((!rule.allow.is_empty()).then_some(Sensitivity::Private));
                        listed
                            .max(rule.named_clearance)
                            .max(rule.kind.as_deref().and_then(|kind| vouched.get(kind).copied()))
                    });
                (cleared.flatten().max(), true)
            }
            _ => (None, false),
        };
        let matters = if hazard == Hazard::Untrusted { !effect.is_harmless() } else { leaves };
        let runs = matches!(contract.outlook(), Outlook::Allowed | Outlook::Conditional);
        let (clearance, follows_links) =
            (clearance.unwrap_or(Sensitivity::Public), team.tool_spec(tool).follow_links > 0);
        let is_send = !matches!(effect, Effect::Fetch | Effect::Execute);
        (matters && runs).then_some(Self { contract, clearance, follows_links, is_send })
    }

    /// Whether some call with this `label` runs unasked, and so lets `hazard` through.
    pub(super) fn admits(&self, hazard: Hazard, label: Label) -> bool {
        let Self { contract, clearance, follows_links, .. } = *self;
        let is_misled = label.trust == Trust::Untrusted;
        let has_destination =
            || contract.arguments.iter().any(|(_, rule)| rule.role == Some(Role::Destination));
        let runs = match (contract.effect, &contract.reach) {
            (Some(Effect::Fetch), _) => {
                !is_misled || follows_links || label.sensitivity <= clearance
            }
            (Some(Effect::Execute), Reach::Sandbox { network: Some(_) }) => {
                !is_misled || label.sensitivity.max(contract.result.sensitivity) <= clearance
            }
            (Some(Effect::Execute), _) => true,
            (_, Reach::Memory(scope)) if scope.is_lasting() => label.trust == Trust::Trusted,
            (Some(Effect::Write), _) if contract.scope.is_some() => true,
            (Some(Effect::Send | Effect::Spend | Effect::Write), _) if has_destination() => {
                let own = if hazard == Hazard::Untrusted {
                    let filled = contract.arguments.iter().filter(|(_, rule)| rule.from.is_some());
                    let cleared = filled.filter_map(|(_, rule)| rule.clearance);
                    cleared.fold(Sensitivity::Private, Ord::max)
                } else {
                    Sensitivity::Public
                };
                label.sensitivity <= clearance.max(own)
            }
            // What is left runs unasked only in a trusted task, and sends nothing out.
            _ => false,
        };
        runs && contract.terms.min_trust.is_none_or(|least| label.trust <= least)
    }
}

/// The highest clearance that any result gives to the destinations of each kind.
pub(super) type Vouched<'a> = std::collections::HashMap<&'a str, Sensitivity>;

pub(super) fn vouched(team: &Team) -> Vouched<'_> {
    let mut highest = Vouched::new();
    for (_, field) in team.tools().flat_map(|(tool, _)| &team.policy().contract(tool).terms.fields)
    {
        if let Some((kind, clearance)) = field.vouches.as_deref().zip(field.clearance) {
            let known = highest.entry(kind).or_insert(clearance);
            *known = clearance.max(*known);
        }
    }
    highest
}
