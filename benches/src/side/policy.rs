//! Decisions through the gate: the tool's name, the grant, the schema, and the rule on the path.

use anyhow::{Context, Result};
use remuda_policy::{Call, Decision, RunState};
use remuda_types::{AgentId, Label};
use remuda_workloads::{Job, Sample, policy};
use serde_json::{Map, json};

pub(super) fn measure(job: Job) -> Result<Sample> {
    let properties = json!({"path": {"type": "string"}, "limit": {"type": "integer"}});
    let tool = |(name, _, folder)| {
        let tool = json!({
            "command": ["cat"],
            "effect": "read",
            "description": "Reads a file.",
            "parameters": {"type": "object", "properties": properties, "required": ["path"]},
            "arguments": {"path": {"allow": [format!("{folder}*")]}},
        });
        (name, tool)
    };
    let agent = |nth| {
        let granted = policy::rules(job).filter(|(_, role, _)| *role == nth);
        let tools: Vec<_> = granted.map(|(name, ..)| name).collect();
        (super::name(nth), json!({"prompt": "Work.", "tools": tools}))
    };
    let team = json!({
        "version": 1,
        "entry": super::name(0),
        "models": {"default": {"provider": "sim"}},
        "tools": policy::rules(job).map(tool).collect::<Map<_, _>>(),
        "agents": (0..policy::ROLES).map(agent).collect::<Map<_, _>>(),
    });
    let engine = remuda::Team::from_yaml(&team.to_string(), ".")?.build()?;
    let (gate, mut state) = (engine.team().policy(), RunState::default());
    policy::measure(job, |policy::Call { role, tool, arguments, .. }| {
        let tool = gate.tool_named(tool).context("no such tool")?;
        let (agent, label) = (AgentId(*role), Label::UNKNOWN);
        let call = Call {
            agent,
            tool,
            arguments,
            label,
            cap: None,
            trusted_input: None,
            facts: remuda_policy::Facts::default(),
        };
        let decision = gate.examine(call).map(|proposal| gate.decide(&mut state, proposal));
        Ok(matches!(decision, Ok(Decision::Allow(_))))
    })
}
