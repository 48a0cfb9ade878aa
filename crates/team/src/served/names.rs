//! The two names of a server's tool: `git.git_status` in a team, and `git__git_status` to a model.

use sha2::{Digest, Sha256};

use crate::{
    TeamSpec, ToolSpec,
    check::tools::{CALL_NAME_BYTES, callable},
};

/// The name that every provider takes for a tool. It depends on nothing else, so that no other tool's
/// coming or going changes it.
pub(crate) fn shown(server: &str, tool: &str) -> String {
    let plain = format!("{server}__{tool}");
    // Gemini wants a letter or `_` first.
    let starts_well = plain.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let splits_once = plain.find("__") == Some(server.len());
    if starts_well && splits_once && plain.len() <= CALL_NAME_BYTES && plain.chars().all(callable) {
        return plain;
    }
    let hash = format!("_{:.8x}", Sha256::digest(format!("{server}.{tool}")));
    let start = (!starts_well).then_some('_').into_iter();
    let safe = start.chain(plain.chars().map(|c| if callable(c) { c } else { '_' }));
    safe.take(CALL_NAME_BYTES - hash.len()).collect::<String>() + &hash
}

/// Whether an item of a grant or a denial could match a name that starts with `prefix`.
pub(crate) fn may_match(item: &str, prefix: &str) -> bool {
    item.starts_with(prefix)
        || item.split_once('*').is_some_and(|(head, _)| prefix.starts_with(head))
}

impl TeamSpec {
    /// The place in a checked team's `tools` of the tool that a team calls `name`.
    pub(crate) fn tool_index(&self, name: &str) -> Option<usize> {
        let found = match name.split_once('.') {
            Some((server, tool)) if self.servers.contains_key(server) => {
                self.tools.get_full(&shown(server, tool))
            }
            _ => self.tools.get_full(name),
        };
        found.filter(|(_, key, tool)| tool.granted_as(key) == name).map(|(at, ..)| at)
    }

    /// The contracts of all servers' tools, by the names that a team grants them as.
    pub fn contracts(&self) -> impl Iterator<Item = (String, &ToolSpec)> {
        self.servers.iter().flat_map(|(server, spec)| {
            spec.tools.iter().map(move |(tool, contract)| (format!("{server}.{tool}"), contract))
        })
    }

    /// Each item by which an agent gets a tool.
    pub(crate) fn grants(&self) -> impl Iterator<Item = &String> {
        let agents = self.agents.values();
        agents.flat_map(|agent| agent.tools.iter().chain(agent.until.as_ref().map(|it| &it.tool)))
    }

    /// Whether an agent may be granted a tool of this server, which is then needed.
    pub fn uses_server(&self, server: &str) -> bool {
        let prefix = format!("{server}.");
        let imported = self.servers.get(server).and_then(|server| server.imported.as_ref());
        // A grant of `*` passes over a server that is disabled.
        let sound = imported.is_none_or(|imported| imported.fault.is_none());
        self.grants().any(|item| item.starts_with(&prefix) || sound && may_match(item, &prefix))
    }
}

impl ToolSpec {
    /// The name by which a team grants the tool that has this `key` in its `tools`.
    pub fn granted_as(&self, key: &str) -> String {
        self.served.as_ref().map_or_else(|| key.into(), ToString::to_string)
    }
}
