//! All that decides what a team's agents may do, as one text. A run stores its hash, so that a resume
//! notices a change.
//!
//! A key that is not set is left out. So a new one, if it is optional, keeps the hashes of stored runs.

use serde_json::{Map, Value, json};

use crate::{AgentSpec, EdgeSpec, GuardsSpec, SandboxSpec, ServerSpec, TeamSpec, ToolSpec};

/// An object of these fields of a spec, under their own names, and of further members.
macro_rules! keys {
    ($spec:expr; $($field:ident)* $(; $($name:literal: $value:expr),* $(,)?)?) => {
        Value::from_iter([
            $((stringify!($field), json!($spec.$field)),)*
            $($(($name, json!($value)),)*)?
        ])
    };
}

impl TeamSpec {
    pub(crate) fn rights(&self) -> String {
        let own = self.tools.iter().filter(|(_, it)| it.served.is_none());
        let tools = own.map(|(name, it)| (name.clone(), it)).chain(self.contracts());
        let agents = self.agents.iter().map(|(name, it)| (name.clone(), agent(it)));
        let servers = self.servers.iter().filter(|(name, _)| self.uses_server(name));
        let mut rights = keys!(self; entry deny_tools roles users;
            "input": keys!(self.input; trust sensitivity),
            "limits": keys!(self.limits; max_hops reply_bits input_bits),
            "approvals": keys!(self.approvals; per_input expire),
            // Their order counts.
            "profiles": Vec::from_iter(&self.profiles),
            "phases": Vec::from_iter(&self.phases),
            "intents": Vec::from_iter(self.guards.input.intents.keys()),
            "risk": keys!(self.risk; enabled refusal repeat tighten limit run_inputs;
                "run_share": self.risk.run_share.to_string()),
            "guards": Some(&self.guards).filter(|guards| **guards != GuardsSpec::default()),
            "tools": Map::from_iter(tools.map(|(name, it)| (name, tool(it)))),
            "servers": Map::from_iter(servers.map(|(name, it)| (name.clone(), server(it)))),
            "agents": Map::from_iter(agents),
            "edges": Vec::from_iter(self.edges.iter().map(edge)),
        );
        prune(&mut rights);
        // A program that embeds Remuda may have JSON keep the order of keys.
        rights.sort_all_objects();
        rights.to_string()
    }
}

fn tool(spec: &ToolSpec) -> Value {
    keys!(spec;
        builtin command undo env idempotent pin effect approval arguments result_fields min_trust when
        ask_when limits handle follow_links deny allow_secrets max_depth max_file_bytes scope expire hosts
        addresses endpoint headers_env clearance;
        "parameters": spec.parameters.as_ref().map(whole),
        "result": keys!(spec.result; trust sensitivity),
        "root": spec.root.as_ref().map(|root| root.to_string_lossy()),
        "store": spec.store.as_deref().map(paths),
        "sandbox": spec.sandbox.as_deref().map(sandbox),
        "token_env": spec.remote.as_ref().map(|remote| &remote.1.token_env),
    )
}

fn sandbox(spec: &SandboxSpec) -> Value {
    keys!(spec; allow_secrets network allow deny wrapper;
        "write": paths(&spec.write),
        "read": paths(&spec.read),
        "toolchain": paths(&spec.toolchain),
    )
}

/// Imported variables and headers are left out, so that a key can change.
fn server(spec: &ServerSpec) -> Value {
    keys!(spec; env set_env token_env headers headers_env;
        "command": spec.words(),
        "url": spec.address(),
        "cwd": spec.imported.as_ref().map(|imported| &imported.cwd),
        "sandbox": spec.sandbox.as_deref().map(sandbox),
    )
}

fn agent(spec: &AgentSpec) -> Value {
    keys!(spec; tools deny_tools expire plan self_check;
        "returns": spec.returns.as_ref().map(whole),
        "until": spec.until.as_ref().map(|it| [it.tool.clone(), whole(&it.arguments.clone().into())]),
    )
}

fn edge(spec: &EdgeSpec) -> Value {
    keys!(spec; from to kind trust reply_trust clearance rights handle history when burst;
        "returns": spec.returns.as_ref().map(whole),
        "rate": spec.rate.map(|rate| (rate.count, rate.period)),
    )
}

fn paths(paths: &[std::path::PathBuf]) -> Value {
    paths.iter().map(|path| path.to_string_lossy()).collect()
}

/// A team's own JSON as text, since a null in it means something.
fn whole(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}

fn prune(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(prune);
        }
        _ => {}
    }
}
