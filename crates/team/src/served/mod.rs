//! Gives the tools of MCP servers their places among a team's own, so that all are decided alike.

pub(crate) mod drafting;
pub(crate) mod import;
pub(crate) mod names;

use std::collections::{BTreeMap, BTreeSet};

use indexmap::map::Entry;
use remuda_policy::Schema;
use remuda_types::{Cast, ServerTool, Text};
use serde_json::{Map, Value, json};

use crate::{
    Draft, Served, ServerSpec, TeamSpec, ToolSpec, cast,
    problem::quoted,
    report::{At, Report},
};

pub(crate) const SERVERS: At<'_> = At::top("servers");

/// A schema goes with every request of its agent.
const SCHEMA_BYTES: usize = 64 << 10;

/// Each server's tools.
pub(crate) type Listings = BTreeMap<String, Vec<ServerTool>>;

/// What is known of the servers' tools, besides what the team says.
#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    live: Listings,
    /// As a stored run had them.
    recalled: Listings,
    /// The tools of that run, in the order of their ids.
    pub(crate) order: Vec<Text>,
}

impl Draft {
    /// Takes the list that a running server gave. Without one, a server has the tools that the team
    /// names, and any arguments fit them.
    pub fn offer(&mut self, server: &str, tools: Vec<ServerTool>) {
        self.catalog.live.insert(server.into(), tools);
    }

    /// Takes the definitions that a stored run had. They outrank a running server's, so that a resumed
    /// task keeps its list of tools.
    pub fn recall(&mut self, cast: &Cast) {
        self.catalog.recalled.clone_from(&cast.servers);
    }
}

/// Adds each server's tools to `spec.tools`, under the names that models are shown.
pub(crate) fn expand(spec: &mut TeamSpec, catalog: &Catalog, report: &mut Report) {
    spec.tools.retain(|_, tool| tool.served.is_none());
    if spec.servers.is_empty() {
        return cast::sort(&mut spec.tools, catalog.order.iter());
    }
    let denials = spec.agents.values().flat_map(|agent| &agent.deny_tools).chain(&spec.deny_tools);
    let mut named = BTreeMap::<_, BTreeSet<_>>::new();
    for item in spec.grants().chain(denials).filter(|item| !item.contains('*')) {
        if let Some((server, tool)) = item.split_once('.').filter(|(_, tool)| !tool.is_empty()) {
            named.entry(server.to_owned()).or_default().insert(tool.to_owned());
        }
    }
    for (key, server) in &mut spec.servers {
        server.listed = catalog.live.contains_key(key);
        let mut named = named.remove(key).unwrap_or_default();
        named.extend(server.tools.keys().cloned());
        for (name, definition) in catalog.tools(key, server, &named) {
            let tool = entry(key, server, name, definition);
            match spec.tools.entry(names::shown(key, name)) {
                Entry::Vacant(place) => drop(place.insert(tool)),
                Entry::Occupied(taken) => {
                    let [own, other] =
                        [&tool, taken.get()].map(|it| quoted(&it.granted_as(taken.key())));
                    let message =
                        format!("models would call both {own} and {other} `{}`", taken.key());
                    report.error(&SERVERS.key(key), message).hint("rename the server, or the tool");
                    report.doubt(&SERVERS.key(key).key("tools").key(name));
                }
            }
        }
    }
    cast::sort(&mut spec.tools, catalog.order.iter());
}

impl Catalog {
    /// A server's tools, by name so that its own order cannot change a prompt.
    fn tools<'a>(
        &'a self,
        key: &str,
        server: &ServerSpec,
        named: &'a BTreeSet<String>,
    ) -> BTreeMap<&'a str, Option<&'a ServerTool>> {
        let by_name = |listings: &'a Listings| -> Option<BTreeMap<_, _>> {
            Some(listings.get(key)?.iter().map(|tool| (tool.name.as_str(), tool)).collect())
        };
        let (live, recalled) = (by_name(&self.live), by_name(&self.recalled));
        let listed = recalled.as_ref().or(live.as_ref()).into_iter().flat_map(BTreeMap::keys);
        let exists = |name: &&str| live.as_ref().is_none_or(|live| live.contains_key(name));
        let define = |name: &'a str| {
            let [was, is] = [&recalled, &live].map(|tools| tools.as_ref()?.get(name).copied());
            let was = was.filter(|was| !was.pin.is_empty());
            // A new pin is a person's word for the new definition.
            let pin = server.tools.get(name).and_then(|contract| contract.pin.as_ref());
            (name, was.filter(|was| pin.is_none_or(|pin| *pin == was.pin)).or(is).or(was))
        };
        listed.copied().chain(named.iter().map(String::as_str).filter(exists)).map(define).collect()
    }
}

fn entry(key: &str, server: &ServerSpec, name: &str, listed: Option<&ServerTool>) -> ToolSpec {
    let contract = server.tools.get(name);
    let mut spec = contract.cloned().unwrap_or_default();
    let usable = listed.map(|listed| usable_schema(listed.parameters.clone()));
    let fault = usable.as_ref().and_then(|usable| usable.as_ref().err().cloned());
    let unchecked = || {
        let ruled = spec.arguments.keys().map(String::as_str).chain(spec.limits.arguments());
        let ruled = ruled.map(|name| (name.into(), json!({})));
        json!({"type": "object", "properties": ruled.collect::<Map<_, _>>()})
    };
    spec.parameters = Some(usable.and_then(Result::ok).unwrap_or_else(unchecked));
    spec.description = spec.description.or(listed.map(|listed| listed.description.clone()));
    spec.timeout = spec.timeout.or(server.timeout);
    (spec.native, spec.builtin, spec.command) = (true, None, None);
    spec.served = Some(Box::new(Served {
        server: key.into(),
        tool: name.into(),
        definition: listed.cloned(),
        contracted: contract.is_some(),
        fault,
    }));
    spec
}

/// A server's schema as providers want it, or why calls cannot be checked against it.
pub fn usable_schema(mut schema: Value) -> Result<Value, String> {
    if schema.to_string().len() > SCHEMA_BYTES {
        return Err(format!("its schema is over {} KiB", SCHEMA_BYTES >> 10));
    }
    if let Some(keys) = schema.as_object_mut() {
        keys.entry("type").or_insert("object".into());
        keys.entry("properties").or_insert(json!({}));
    }
    if schema["type"] != "object" {
        return Err("its schema is not that of an object".into());
    }
    match Schema::new(schema.clone()) {
        Ok(_) => Ok(schema),
        Err(why) => Err(format!("its schema is not valid, or refers outside itself: {why}")),
    }
}
