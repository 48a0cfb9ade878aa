//! The gate.

use std::collections::HashMap;

use remuda_types::{AgentId, Effect, Endorsement, InputId, Sensitivity, Text, ToolId};
use serde_json::Value;

use crate::{
    Access, Approval, Attempt, Call, Contract, Decision, Grants, Held, Permit, Privileges,
    Proposal, Ruling, RunState, arguments,
    decision::Parsed,
    effect,
    guard::{Caution, Guards},
    limit::Charges,
    memory::{Need, Owners, Vouched},
    terms,
};

/// The rule that holds a call because it, or one like it, may already have taken effect.
pub const UNKNOWN: &str = "outcome.unknown";

const CAPPED: &str = "This task has only the rights of its caller, who may not call this tool.";

/// A team's contracts and grants. It never changes, and serves any number of runs.
#[derive(Debug)]
pub struct Policy {
    /// Each contract, and the rule that its permits name.
    tools: Vec<(Contract, Text)>,
    names: HashMap<String, ToolId>,
    /// Each agent's access, and the grants that are left of it.
    agents: Vec<(Access, Grants)>,
    denied: Grants,
    nothing: Grants,
    /// For each tool, the first of those that share its limits.
    pub(crate) counters: Vec<ToolId>,
    pub(crate) follows_links: bool,
    guards: Guards,
    privileges: Privileges,
}

/// What a run's memory makes of a call that is within its limits.
enum Finding {
    Proven,
    /// It follows a link that a result gave.
    Follows,
    Held(Ruling, Vec<Endorsement>),
}

impl Policy {
    /// A policy in which ids are positions in these lists, and no agent may call a tool in `denied`.
    pub fn new(contracts: Vec<Contract>, agents: Vec<Access>, denied: Grants) -> Self {
        let names = contracts.iter().enumerate().flat_map(|(at, contract)| {
            let granted_as =
                contract.served.iter().map(|(server, tool)| format!("{server}.{tool}"));
            granted_as.chain([contract.name.clone()]).map(move |name| (name, ToolId::at(at)))
        });
        let names = names.collect();
        let mut firsts = HashMap::new();
        let counters = contracts.iter().enumerate().map(|(at, contract)| {
            let shared = contract.terms.shared.as_ref();
            ToolId::at(shared.map_or(at, |name| *firsts.entry(name).or_insert(at)))
        });
        let counters = counters.collect();
        let follows_links = contracts.iter().any(|contract| contract.terms.follow_links > 0);
        let tools = contracts.into_iter().map(|contract| {
            let rule = match contract.approval {
                Some(Approval::Always | Approval::Unproven) => contract.key("approval"),
                None if contract.effect == Some(Effect::Execute) => contract.key("sandbox"),
                None => effect::rule(contract.effect),
            };
            (contract, rule.into())
        });
        let agents = agents.into_iter().map(|access| {
            let grants = access.granted.without(&access.denied).without(&denied);
            (access, grants)
        });
        Self {
            tools: tools.collect(),
            names,
            agents: agents.collect(),
            denied,
            nothing: Grants::default(),
            counters,
            follows_links,
            guards: Guards::default(),
            privileges: Privileges::default(),
        }
    }

    /// The same policy, with what narrows its grants and scores risk.
    #[must_use]
    pub fn narrowed(self, privileges: Privileges) -> Self {
        Self { privileges, ..self }
    }

    /// The same policy, with these guards.
    #[must_use]
    pub fn guarded(self, guards: Guards) -> Self {
        Self { guards, ..self }
    }

    /// What its guards look for.
    pub fn guards(&self) -> &Guards {
        &self.guards
    }

    /// What narrows its grants, and how it scores risk.
    pub fn privileges(&self) -> &Privileges {
        &self.privileges
    }

    /// The tools that an agent is granted and not denied.
    pub fn grants(&self, agent: AgentId) -> &Grants {
        self.agents.get(agent.index()).map_or(&self.nothing, |(_, grants)| grants)
    }

    /// The tool of this name. A server's tool also answers to `server.tool`.
    pub fn tool_named(&self, name: &str) -> Option<ToolId> {
        self.names.get(name).copied()
    }

    /// The contract of a tool, whose id must be one of this policy's.
    pub fn contract(&self, tool: ToolId) -> &Contract {
        &self.tools[tool.index()].0
    }

    /// Judges all that depends on the call alone. An error is a denial.
    pub fn examine(&self, call: Call<'_>) -> Result<Proposal, Ruling> {
        self.judge(self.granted(&call)?, call)
    }

    /// The same for the call that an agent's `until` makes, which needs no grant. Denials and its
    /// caller's rights apply as to any other.
    pub fn examine_check(&self, call: Call<'_>) -> Result<Proposal, Ruling> {
        let Call { agent, tool, cap, .. } = call;
        let own = |(access, _): &(Access, Grants)| {
            access.check == Some(tool) && !access.denied.contains(tool)
        };
        if !self.agents.get(agent.index()).is_some_and(own) || self.denied.contains(tool) {
            return self.examine(call);
        }
        if cap.is_some_and(|cap| !cap.contains(tool)) {
            return Err(Ruling::new("rights", CAPPED));
        }
        self.judge(self.contract(tool), call)
    }

    /// A permit to try a call again, if it is idempotent. The attempts count as one call.
    pub fn again(&self, permit: &Permit) -> Option<Permit> {
        self.contract(permit.tool())
            .idempotent
            .then(|| Permit { call: permit.call.clone(), rule: permit.rule.clone() })
    }

    fn judge(&self, contract: &Contract, call: Call<'_>) -> Result<Proposal, Ruling> {
        let mut arguments = arguments::accept(contract, call.facts, call.arguments)?;
        let Caution { held, redacted } = self.guards.screen(contract, &call, &mut arguments)?;
        let asked = held.or(terms::judge(contract, &call, &arguments)?);
        let standing = effect::judge(contract, &call, &arguments)?;
        let (call, fault) = self.parsed(call.facts.input, call.tool, arguments);
        fault.map_or(Ok(Proposal { call, standing: asked.map_or(standing, Err), redacted }), Err)
    }

    /// A call, and the denial if what it would use of a limit cannot be told.
    pub(crate) fn parsed(
        &self,
        input: InputId,
        tool: ToolId,
        arguments: Value,
    ) -> (Parsed, Option<Ruling>) {
        let contract = self.contract(tool);
        let destinations = arguments::destinations(contract, &arguments);
        let destinations = destinations.iter().flat_map(|to| to.identities()).collect();
        let (charges, fault) = Charges::of_call(contract, self.counters[tool.index()], &arguments);
        let attempt = Attempt { tool, destinations };
        (Parsed { input, attempt, arguments, charges, is_repeat: false }, fault)
    }

    /// Decides on a call in the light of its run. A permit uses up its share of the limits.
    pub fn decide(&self, state: &mut RunState, proposal: Proposal) -> Decision {
        let (found, call) = (self.find(state, &proposal), proposal.call);
        let (contract, rule) = &self.tools[call.attempt.tool.index()];
        match found {
            Err(ruling) => Decision::Deny(ruling),
            Ok(Finding::Proven) => Decision::Allow(self.issue(state, call, rule.clone())),
            Ok(Finding::Follows) => {
                let rule = contract.key("follow_links");
                self.recall_rule(state, call.input, call.attempt.tool, &rule);
                Decision::Allow(self.issue(state, call, rule.into()))
            }
            Ok(Finding::Held(ruling, endorsable)) => {
                Decision::Ask(Held { call, ruling, unknowns_seen: state.unknowns, endorsable })
            }
        }
    }

    /// Why [`decide`](Self::decide) would hold a call, or else deny it, if it would. Nothing is used up.
    pub fn foresee(&self, state: &RunState, proposal: &Proposal) -> Result<Option<Ruling>, Ruling> {
        Ok(match self.find(state, proposal)? {
            Finding::Held(ruling, _) => Some(ruling),
            Finding::Proven | Finding::Follows => None,
        })
    }

    fn find(&self, state: &RunState, proposal: &Proposal) -> Result<Finding, Ruling> {
        let Proposal { call, standing, .. } = proposal;
        let (tool, contract) = (call.attempt.tool, self.contract(call.attempt.tool));
        self.within_limits(state, call)?;
        // This may deny the call, so it comes before all that holds one.
        let completes = match state.trail(call.input).filter(|_| !call.is_repeat) {
            Some(trail) => self.guards.completes(trail, (tool, contract), &call.arguments)?,
            None => None,
        };
        if state.in_doubt(&call.attempt) {
            let why = format!(
                "An earlier call like this one to `{}` ended without a result and may have taken effect, so a \
                 person must approve another.",
                contract.name
            );
            return Ok(Finding::Held(Ruling::new(UNKNOWN, why), Vec::new()));
        }
        if let Some(ruling) = completes {
            return Ok(Finding::Held(ruling, Vec::new()));
        }
        let open: Vec<&Need> = match standing {
            Ok(needs) => needs.iter().filter(|need| !state.meets(call.input, need)).collect(),
            Err(ruling) => return Ok(Finding::Held(ruling.clone(), Vec::new())),
        };
        let Some(first) = open.first() else { return Ok(Finding::Proven) };
        // One call follows one link, so that the count bounds what the choice of links can tell.
        let link = first.link.as_ref().filter(|_| open.len() == 1);
        let most = contract.terms.follow_links;
        let ruling = match link.and_then(|link| state.followed(call.input, tool, link)) {
            Some(followed) if followed < most || call.is_repeat => return Ok(Finding::Follows),
            Some(_) => Ruling::new(
                contract.key("follow_links"),
                format!(
                    "This input has followed its {most} links, so a person must approve another."
                ),
            ),
            None => first.ruling.clone(),
        };
        let claims = open.iter().try_fold(Vouched::default(), |mut claims, need| {
            claims.add(need.claim.clone()?);
            Some(claims)
        });
        Ok(Finding::Held(ruling, claims.unwrap_or_default().into_list()))
    }

    /// Decides again on a call that a person approved: others may have used up its limits meanwhile.
    pub fn approved(&self, state: &mut RunState, held: Held) -> Result<Permit, Ruling> {
        self.within_limits(state, &held.call)?;
        state.settle(&held.call.attempt, held.unknowns_seen);
        Ok(self.issue(state, held.call, held.ruling.rule))
    }

    /// Whether a call that was held for lack of these `values` has since had them all endorsed.
    pub fn is_released(&self, state: &RunState, held: &Held, values: &[Endorsement]) -> bool {
        !values.is_empty()
            && values.iter().all(|value| state.is_endorsed(value))
            && !state.in_doubt(&held.call.attempt)
    }

    /// Holds a call whatever would allow it: again by the `ruling` of an earlier session, or else
    /// because its earlier attempt may have taken effect.
    pub fn hold(
        &self,
        state: &RunState,
        Proposal { call, .. }: Proposal,
        ruling: Option<Ruling>,
    ) -> Decision {
        let name = &self.contract(call.attempt.tool).name;
        let why = format!(
            "This call to `{name}` had started when its run ended, and whether it took effect is not known."
        );
        let ruling = ruling.unwrap_or_else(|| Ruling::new(UNKNOWN, why));
        Decision::Ask(Held { call, ruling, unknowns_seen: state.unknowns, endorsable: Vec::new() })
    }

    fn granted(&self, call: &Call<'_>) -> Result<&Contract, Ruling> {
        let ungranted = |tool| self.ungranted(call.agent, tool, call.cap);
        match ungranted(call.tool) {
            None => Ok(self.contract(call.tool)),
            Some(ruling) => {
                Err(self.offering(ruling, call.agent, |tool| ungranted(tool).is_none()))
            }
        }
    }

    /// Why an agent, within the `cap` of its callers, may never call a tool.
    pub(crate) fn ungranted(
        &self,
        agent: AgentId,
        tool: ToolId,
        cap: Option<&Grants>,
    ) -> Option<Ruling> {
        let is_granted = self.grants(agent).contains(tool) && tool.index() < self.tools.len();
        let denies = |(access, _): &(Access, Grants)| access.denied.contains(tool);
        let (rule, why) = if is_granted {
            cap.filter(|cap| !cap.contains(tool))?;
            ("rights", CAPPED)
        } else if self.denied.contains(tool) {
            ("deny_tools", "No agent of this team may call this tool.")
        } else if self.agents.get(agent.index()).is_some_and(denies) {
            ("agents.deny_tools", "This tool is denied to you.")
        } else {
            ("agents.tools", "This tool is not granted to you.")
        };
        Some(Ruling::new(rule, why))
    }

    /// A refusal of a tool, followed by those that the agent has left.
    pub(crate) fn offering(
        &self,
        Ruling { rule, why }: Ruling,
        agent: AgentId,
        is_left: impl Fn(ToolId) -> bool,
    ) -> Ruling {
        const MAX_OFFERED: usize = 20;
        let others = self.grants(agent).iter().filter(|&tool| is_left(tool));
        let mut names = others.map(|tool| self.contract(tool).name.as_str());
        let offered = names.by_ref().take(MAX_OFFERED).collect::<Vec<_>>().join(", ");
        let why = match (offered.as_str(), names.next()) {
            ("", _) => format!("{why} Go on without it."),
            (_, None) => format!("{why} You may call: {offered}."),
            (_, Some(_)) => format!("{why} You may call: {offered} and others."),
        };
        Ruling::new(rule, why)
    }

    fn within_limits(&self, state: &RunState, call: &Parsed) -> Result<(), Ruling> {
        match call.is_repeat {
            true => Ok(()),
            false => {
                state.affords(self.contract(call.attempt.tool), call.input, &call.charges, true)
            }
        }
    }

    fn issue(&self, state: &mut RunState, call: Parsed, rule: Text) -> Permit {
        if !call.is_repeat {
            self.consume(state, &call);
        }
        Permit { call, rule }
    }

    pub(crate) fn consume(&self, state: &mut RunState, call: &Parsed) {
        let contract = self.contract(call.attempt.tool);
        state.charge(contract, call.input, &call.charges);
        if contract.leaves() {
            let trail = &mut state.of(call.input).trail;
            self.guards.note(trail, (call.attempt.tool, contract), &call.arguments);
        }
        if contract.worst_result().sensitivity > Sensitivity::Public {
            state.of(call.input).read.add(Owners::of_call(contract, &call.arguments));
        }
    }
}
