//! A remote agent is an agent with no model and one tool, which only it may call. So its tasks cross
//! edges as any others do, and what leaves for it passes the gate and is on record as any call is.

use std::time::Duration;

use remuda_types::{Effect, Sensitivity, ToolId};
use serde_json::json;

use super::{
    Checker,
    models::{is_variable, url_fault},
};
use crate::{
    AgentSpec, BreakerSpec, RemoteSpec, TeamSpec, ToolSpec, builtin, report::At, served::names,
};

const TIMEOUT: Duration = Duration::from_secs(300);

/// Adds each remote agent's tool to `spec.tools`.
pub(super) fn expand(spec: &mut TeamSpec) {
    spec.tools.retain(|_, tool| tool.remote.is_none());
    for (agent, remote) in
        spec.agents.iter().filter_map(|(name, it)| Some((name, it.a2a.as_deref()?)))
    {
        let tool = ToolSpec {
            remote: Some(Box::new((agent.clone(), remote.clone()))),
            description: Some(format!("Gives a task to the remote agent `{agent}`.")),
            parameters: Some(builtin::closed(json!({"task": {"type": "string"}}), &["task"])),
            effect: Some(Effect::Fetch),
            endpoint: Some(remote.url.clone()),
            clearance: remote.clearance.or(Some(Sensitivity::Private)),
            result: remote.result,
            approval: remote.approval,
            accepted: remote.accepted.clone(),
            timeout: remote.timeout.or(Some(TIMEOUT)),
            idempotent: Some(remote.idempotent),
            // The agent's own breaker counts its failures.
            breaker: Some(Box::new(BreakerSpec { enabled: Some(false), ..BreakerSpec::default() })),
            ..ToolSpec::default()
        };
        spec.tools.entry(names::shown("a2a", agent)).or_insert(tool);
    }
}

impl TeamSpec {
    /// In a checked team, the tool by which a remote agent is reached.
    pub fn remote_tool(&self, agent: &str) -> Option<ToolId> {
        self.agents.get(agent)?.a2a.as_ref()?;
        let (at, _, tool) = self.tools.get_full(&names::shown("a2a", agent))?;
        tool.remote.as_ref().filter(|remote| remote.0 == agent).map(|_| ToolId::at(at))
    }
}

impl Checker<'_> {
    pub(super) fn remote(
        &mut self,
        agent: &At<'_>,
        name: &str,
        spec: &AgentSpec,
        remote: &RemoteSpec,
    ) {
        let keys = [
            ("prompt", !spec.prompt.is_empty()),
            ("model", spec.model.is_some()),
            ("turns", spec.turns.is_some()),
            ("tools", !spec.tools.is_empty()),
            ("until", spec.until.is_some()),
            ("plan", spec.plan),
            ("self_check", spec.self_check),
        ];
        self.stray(agent, "a remote agent", &keys);
        let at = agent.key("a2a");
        if self.spec.remote_tool(name).is_none() {
            let message = format!(
                "this agent needs the tool name `{}`, which is taken",
                names::shown("a2a", name)
            );
            self.report.error(&at, message).hint("rename the agent, or the tool");
        }
        if let Some((message, hint)) =
            url_fault(&remote.url).filter(|_| !self.report.doubts(&at.key("url")))
        {
            let added = self.report.secret(&at.key("url"), message.replace("base_url", "url"));
            added.hint(hint.replace("api_key_env", "token_env").replace("/v1", ""));
        }
        if remote.token_env.as_ref().is_some_and(|name| !is_variable(name)) {
            let message = "`token_env` must be the name of an environment variable, not its value";
            self.report.secret(&at.key("token_env"), message);
        }
    }

    /// `limit` is on money, which a remote agent would otherwise escape.
    pub(super) fn costs(&mut self, limit: &str) {
        let agents = self.spec.agents.iter();
        for (name, _) in
            agents.filter(|(_, it)| it.a2a.as_ref().is_some_and(|remote| remote.cost.is_none()))
        {
            let message = format!("{limit} is set, but this remote agent has no `cost`");
            let added =
                self.report.error(&super::agents::AGENTS.key(name).key("a2a").key("cost"), message);
            added.hint("give the US dollars that each call costs, or 0");
        }
    }
}
