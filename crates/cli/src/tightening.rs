//! The ways in which a later team file is plainly stricter.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
};

use remuda_policy::{Approval, Pattern};
use remuda_team::{TeamSpec, ToolSpec};
use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tightening {
    /// A pattern of `deny_tools`, and the agent that has it if the team as a whole does not.
    Denial {
        agent: Option<String>,
        pattern: String,
    },
    /// These agents are no longer granted the tool.
    Withdrawal {
        tool: String,
        agents: Vec<String>,
    },
    Approval {
        tool: String,
    },
    Calls {
        tool: String,
        most: u64,
    },
}

impl Tightening {
    pub(crate) fn between(old: &TeamSpec, new: &TeamSpec) -> Vec<Self> {
        let mut found = denials(old, new);
        found.extend(withdrawals(old, new));
        let later = contracts(new);
        for (tool, was) in &contracts(old) {
            let Some(now) = later.get(tool) else { continue };
            if now.approval == Some(Approval::Always) && was.approval != now.approval {
                found.push(Self::Approval { tool: tool.clone() });
            }
            let lower =
                now.limits.calls.filter(|&now| was.limits.calls.is_none_or(|was| now < was));
            found.extend(lower.map(|most| Self::Calls { tool: tool.clone(), most }));
        }
        found
    }

    pub(crate) fn apply(&self, team: &mut TeamSpec) {
        let mut deny = |agent: &String, pattern: &String| {
            team.agents.entry(agent.clone()).and_modify(|it| it.deny_tools.push(pattern.clone()));
        };
        match self {
            Self::Denial { agent: None, pattern } => team.deny_tools.push(pattern.clone()),
            Self::Denial { agent: Some(agent), pattern } => deny(agent, pattern),
            Self::Withdrawal { tool, agents } => agents.iter().for_each(|agent| deny(agent, tool)),
            Self::Approval { tool } => {
                contract(team, tool)
                    .into_iter()
                    .for_each(|it| it.approval = Some(Approval::Always));
            }
            Self::Calls { tool, most } => {
                contract(team, tool).into_iter().for_each(|it| it.limits.calls = Some(*most));
            }
        }
    }
}

impl fmt::Display for Tightening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denial { agent, pattern } => {
                let list = agent.as_ref().map(|name| format!("agents.{name}.")).unwrap_or_default();
                write!(f, "`{}` in `{list}deny_tools`", text::brief(pattern, 80))
            }
            Self::Withdrawal { tool, agents } => {
                write!(
                    f,
                    "`{tool}` is no longer granted to {}",
                    text::brief(&agents.join(", "), 200)
                )
            }
            Self::Approval { tool } => write!(f, "`tools.{tool}.approval: always`"),
            Self::Calls { tool, most } => write!(f, "`tools.{tool}.limits.calls: {most}`"),
        }
    }
}

/// The team's own tools and those of its servers that have a contract, by the names that grants use.
fn contracts(team: &TeamSpec) -> BTreeMap<String, &ToolSpec> {
    team.tools.iter().map(|(name, tool)| (name.clone(), tool)).chain(team.contracts()).collect()
}

fn contract<'a>(team: &'a mut TeamSpec, name: &str) -> Option<&'a mut ToolSpec> {
    match name.split_once('.') {
        Some((server, tool)) => team.servers.get_mut(server)?.tools.get_mut(tool),
        None => team.tools.get_mut(name),
    }
}

fn denials(old: &TeamSpec, new: &TeamSpec) -> Vec<Tightening> {
    let all = |spec: &TeamSpec| {
        let agents = spec.agents.iter().filter(|(name, _)| old.agents.contains_key(*name));
        let lists = agents.map(|(name, agent)| (Some(name), &agent.deny_tools));
        let all = [(None, &spec.deny_tools)].into_iter().chain(lists);
        all.flat_map(|(agent, list)| list.iter().map(move |each| (agent.cloned(), each.clone())))
            .collect::<Vec<_>>()
    };
    let mut known: HashSet<_> = all(old).into_iter().collect();
    let added = all(new).into_iter().filter(|denial| known.insert(denial.clone()));
    added.map(|(agent, pattern)| Tightening::Denial { agent, pattern }).collect()
}

fn withdrawals(old: &TeamSpec, new: &TeamSpec) -> impl Iterator<Item = Tightening> {
    let (mut lost, tools) = (BTreeMap::<_, Vec<_>>::new(), contracts(old));
    let exists = |tool: &String| new.tools.contains_key(tool) || tool.contains('.');
    let (all, gone): (Vec<_>, Vec<_>) =
        (tools.keys().collect(), tools.keys().filter(|tool| !exists(tool)).collect());
    for (name, was) in &old.agents {
        let Some(now) = new.agents.get(name) else { continue };
        // Most agents of a large team have the grants that they had.
        for &tool in if was.tools == now.tools { &gone } else { &all } {
            let is_in = |list: &[String]| list.iter().any(|each| Pattern::new(each).matches(tool));
            let had = is_in(&was.tools) && !is_in(&was.deny_tools) && !is_in(&old.deny_tools);
            // A denial would also stop the check of `until`, which needs no grant.
            let checks = now.until.as_ref().is_some_and(|until| until.tool == *tool);
            if had && !checks && !(exists(tool) && is_in(&now.tools)) {
                lost.entry(tool.clone()).or_default().push(name.clone());
            }
        }
    }
    lost.into_iter().map(|(tool, agents)| Tightening::Withdrawal { tool, agents })
}
