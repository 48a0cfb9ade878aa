//! The gate.

use std::collections::HashMap;

use remuda_types::{AgentId, Effect, Text, ToolId};

use crate::{
    Access, Approval, Attempt, Call, Contract, Decision, Grants, Held, Permit, Proposal, Recalled,
    Ruling, RunState, arguments,
    decision::Parsed,
    effect::{self, Standing},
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
        }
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
        let arguments = arguments::accept(contract, call.arguments)?;
        let destinations = arguments::destinations(contract, &arguments);
        let standing = effect::judge(contract, &call, &arguments, &destinations)?;
        let destinations =
            destinations.iter().flat_map(|destination| destination.identities()).collect();
        Ok(Proposal {
            call: Parsed { attempt: Attempt { tool: call.tool, destinations }, arguments },
            standing,
        })
    }

    /// Decides on a call in the light of its run. A permit uses up its share of the limits.
    pub fn decide(&self, state: &mut RunState, proposal: Proposal) -> Decision {
        let Proposal { call, standing } = proposal;
        let (contract, rule) = &self.tools[call.attempt.tool.index()];
        if let Err(ruling) = self.within_limits(state, call.attempt.tool) {
            return Decision::Deny(ruling);
        }
        let ruling = match standing {
            _ if state.in_doubt(&call.attempt) => Ruling::new(
                UNKNOWN,
                format!(
                    "An earlier call like this one to `{}` ended without a result and may have taken effect, so a \
                     person must approve another.",
                    contract.name
                ),
            ),
            Standing::Ask(ruling) => ruling,
            Standing::AskOnceRead(ruling) if state.read_private => ruling,
            Standing::Allow | Standing::AskOnceRead(_) => {
                return Decision::Allow(self.issue(state, call, rule.clone()));
            }
        };
        Decision::Ask(Held { call, ruling, unknowns_seen: state.unknowns })
    }

    /// Decides again on a call that a person approved: others may have used up its limits meanwhile.
    pub fn approved(&self, state: &mut RunState, held: Held) -> Result<Permit, Ruling> {
        self.within_limits(state, held.tool())?;
        state.settle(&held.call.attempt, held.unknowns_seen);
        Ok(self.issue(state, held.call, held.ruling.rule))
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
        Decision::Ask(Held { call, ruling, unknowns_seen: state.unknowns })
    }

    /// Brings the state of a resumed run up to date with one thing that became of an earlier call.
    pub fn recall(&self, state: &mut RunState, tool: ToolId, arguments: &str, recalled: Recalled) {
        let attempt = || {
            let (contract, arguments) =
                (self.contract(tool), serde_json::from_str(arguments).unwrap_or_default());
            let destinations = arguments::destinations(contract, &arguments);
            Attempt {
                tool,
                destinations: destinations
                    .iter()
                    .flat_map(|destination| destination.identities())
                    .collect(),
            }
        };
        match recalled {
            Recalled::Ran => self.consume(state, tool),
            Recalled::Approved => state.settle(&attempt(), state.unknowns),
            Recalled::Unknown => state.unknown(attempt()),
        }
    }

    fn granted(&self, call: &Call<'_>) -> Result<&Contract, Ruling> {
        let Call { agent, tool, cap, .. } = *call;
        let usable =
            |tool| self.grants(agent).contains(tool) && cap.is_none_or(|cap| cap.contains(tool));
        if let Some((contract, _)) = self.tools.get(tool.index()).filter(|_| usable(tool)) {
            return Ok(contract);
        }
        let (rule, why) = if self.denied.contains(tool) {
            ("deny_tools", "No agent of this team may call this tool.")
        } else if self
            .agents
            .get(agent.index())
            .is_some_and(|(access, _)| access.denied.contains(tool))
        {
            ("agents.deny_tools", "This tool is denied to you.")
        } else if self.grants(agent).contains(tool) {
            ("rights", CAPPED)
        } else {
            ("agents.tools", "This tool is not granted to you.")
        };
        const MAX_OFFERED: usize = 20;
        let others = self.grants(agent).iter().filter(|&tool| usable(tool));
        let mut names =
            others.filter_map(|tool| Some(self.tools.get(tool.index())?.0.name.as_str()));
        let offered = names.by_ref().take(MAX_OFFERED).collect::<Vec<_>>().join(", ");
        let why = match (offered.as_str(), names.next()) {
            ("", _) => format!("{why} Go on without it."),
            (_, None) => format!("{why} You may call: {offered}."),
            (_, Some(_)) => format!("{why} You may call: {offered} and others."),
        };
        Err(Ruling::new(rule, why))
    }

    fn within_limits(&self, state: &RunState, tool: ToolId) -> Result<(), Ruling> {
        let contract = self.contract(tool);
        match contract.max_calls {
            Some(max) if state.calls.get(&tool).copied().unwrap_or(0) >= max => Err(Ruling::new(
                contract.key("limits.calls"),
                format!(
                    "This run has reached its limit on calls to `{}` ({max}). Go on without it.",
                    contract.name
                ),
            )),
            _ => Ok(()),
        }
    }

    fn issue(&self, state: &mut RunState, call: Parsed, rule: Text) -> Permit {
        self.consume(state, call.attempt.tool);
        Permit { call, rule }
    }

    fn consume(&self, state: &mut RunState, tool: ToolId) {
        let contract = self.contract(tool);
        if contract.max_calls.is_some() {
            *state.calls.entry(tool).or_default() += 1;
        }
        state.may_read(contract.result.sensitivity);
    }
}
