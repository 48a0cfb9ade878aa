//! The calls that Remuda answers itself: declaring a plan, and asking whether a call would pass.

use remuda_policy::{Grants, Ruling};
use remuda_team::Team;
use remuda_types::{
    AgentId, CallResult, CallStatus, EventKind, Label, Text, ToolDefinition, ToolId, Verdict,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    flow::Reader,
    gate::{Asker, Proposed, denial},
    words::{self, own_name},
    worker::{Worker, refused},
};

const PLAN: &str = "declare_plan";
const CHECK: &str = "check_call";

#[derive(Deserialize)]
struct Plan {
    tools: Vec<String>,
}

#[derive(Deserialize)]
struct Check {
    tool: String,
    #[serde(default)]
    arguments: Value,
}

/// Those of the two that the team gives `agent`.
pub(crate) fn definitions(team: &Team, agent: AgentId) -> impl Iterator<Item = ToolDefinition> {
    let spec = team.agent_spec(agent);
    let plan = spec.plan.then(|| {
        let reach = within_reach(team, agent);
        let mut name = json!({"type": "string"});
        if reach.iter().next().is_some() {
            name["enum"] = names(team, &reach).into();
        }
        ToolDefinition {
            name: own_name(team, PLAN),
            description: "Call this first. Name every tool that the task will need, in your hands or in \
                those of the agents that you send work to. Any other is refused. A later plan can only drop tools."
                .into(),
            parameters: json!({"type": "object", "properties": {"tools": {"type": "array", "items": name}}, "required": ["tools"]}),
        }
    });
    let check = spec.self_check.then(|| ToolDefinition {
        name: own_name(team, CHECK),
        description: "Ask whether a tool call would run, wait for a person or be refused. Nothing runs. \
            A refusal counts as if you had made the call."
            .into(),
        parameters: json!({"type": "object", "properties": {"tool": {"type": "string"}, "arguments": {"type": "object"}}, "required": ["tool", "arguments"]}),
    });
    plan.into_iter().chain(check)
}

/// The tools of `agent` and of every agent that its work can reach.
fn within_reach(team: &Team, agent: AgentId) -> Grants {
    let distances = team.graph().distances(agent).into_iter().enumerate();
    let reached = distances.filter(|(_, hops)| hops.is_some()).map(|(at, _)| AgentId::at(at));
    reached.flat_map(|agent| team.policy().grants(agent).iter()).collect()
}

fn names<'a>(team: &'a Team, tools: &Grants) -> Vec<&'a str> {
    tools.iter().map(|tool| team.policy().contract(tool).name.as_str()).collect()
}

fn answer(text: impl Into<Text>) -> CallResult {
    CallResult::new(CallStatus::Ok, text, Label::CLEAN)
}

impl Worker {
    /// The result of a call to `name`, if that is one of the two and the agent has it.
    pub(crate) fn own_call(&self, call: u32, name: &str, arguments: &str) -> Option<CallResult> {
        let (team, spec) = (self.team(), self.spec());
        let answered = if spec.plan && name == own_name(team, PLAN) {
            self.declare_plan(call, arguments)
        } else if spec.self_check && name == own_name(team, CHECK) {
            self.check_call(call, arguments)
        } else {
            return None;
        };
        Some(answered.unwrap_or_else(std::convert::identity))
    }

    fn declare_plan(&self, call: u32, arguments: &str) -> Result<CallResult, CallResult> {
        let Plan { tools } = serde_json::from_str(arguments).map_err(|_| {
            refused(r#"The arguments must be JSON of the form {"tools": ["name"]}."#)
        })?;
        let team = self.team();
        let unknown = |name: &str| {
            refused(words::unknown("tool", name, &names(team, &within_reach(team, self.agent()))))
        };
        // A model may well list its edges, which no plan restricts.
        let tools = tools.iter().filter(|name| !self.kit().by_call.contains_key(*name));
        let tools = tools.map(|name| team.policy().tool_named(name).ok_or_else(|| unknown(name)));
        let tools =
            names(team, &tools.collect::<Result<_, _>>()?).into_iter().map(Text::from).collect();
        let is_first = self.owes_plan();
        self.frame.attest(EventKind::Planned { call, tools });
        Ok(answer(match is_first {
            true => "The plan is set. Go on with the task.",
            false => "The plan now has only the tools that are in this one and in each before it.",
        }))
    }

    /// It goes by the policy alone, and never by what a tool or a file holds, or the text behind a handle.
    fn check_call(&self, call: u32, arguments: &str) -> Result<CallResult, CallResult> {
        let Check { tool, arguments } = serde_json::from_str(arguments).map_err(|_| {
            refused(r#"The arguments must be JSON of the form {"tool": "name", "arguments": {}}."#)
        })?;
        let (team, run) = (self.team(), &self.frame.tree.run);
        let tool = team.policy().tool_named(&tool).ok_or_else(|| {
            refused(words::unknown("tool", &tool, &names(team, team.policy().grants(self.agent()))))
        })?;
        let arguments = match arguments {
            Value::Null => String::new(),
            // As some models write the arguments of any call.
            Value::String(text) => text,
            value => value.to_string(),
        };
        if !run.warden.warrants.lock().may_check(self.frame.origin.input) {
            let why =
                "Too many checks have failed for this input. Make the call, or go on without it.";
            return Err(denial(&Ruling { rule: "agents.self_check".into(), why: why.into() }));
        }
        let (verdict, outlook, Ruling { rule, why }) = match self.foresee(call, tool, &arguments) {
            Ok(None) => {
                let rule = Text::default();
                self.frame.attest(EventKind::CallChecked {
                    call,
                    tool,
                    verdict: Verdict::Allow,
                    rule,
                });
                return Ok(answer("As things stand, it would run."));
            }
            Ok(Some(ruling)) => (Verdict::Ask, "wait for a person", ruling),
            Err(ruling) => (Verdict::Deny, "be refused", ruling),
        };
        let said = format!("It would {outlook}. {why} (rule: {rule})");
        self.frame.attest(EventKind::CallChecked { call, tool, verdict, rule });
        Ok(answer(said))
    }

    /// Why a call would be held, or else denied, if it would.
    fn foresee(&self, call: u32, tool: ToolId, arguments: &str) -> Result<Option<Ruling>, Ruling> {
        let opened = self.frame.opened(arguments, Reader::Other).ok().flatten();
        let label = opened.iter().fold(self.label(), |label, opened| label.join(opened.label));
        let proposed = Proposed { call, tool, asker: Asker::Agent, label, bytes: 0 };
        let proposal = self.examine(proposed, arguments)?;
        let held = self.team().policy().foresee(&self.frame.tree.run.policy.lock(), &proposal)?;
        held.map(|ruling| self.may_ask().map(|()| ruling)).transpose()
    }
}
