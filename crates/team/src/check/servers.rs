//! MCP servers, and what agents are granted of their tools.

use std::collections::BTreeSet;

use http::{HeaderName, HeaderValue};
use remuda_policy::{Contract, Grants, Masker, Pattern, Reach, Role};
use remuda_types::{Effect, Sensitivity, ServerTool, ToolId};

use super::{
    Checker,
    agents::Granted,
    models::{is_variable, url_fault},
};
use crate::{
    Served, ServerSpec, ToolSpec, bounds,
    problem::quoted,
    report::At,
    served::{Listings, SERVERS, names::may_match},
};

impl<'a> Checker<'a> {
    pub(super) fn servers(&mut self) {
        for (name, server) in &self.spec.servers {
            let at = SERVERS.key(name);
            self.name(&at, name);
            if name.contains(['.', '*']) {
                self.report.error(&at, "a server's name cannot hold `.` or `*`");
            }
            self.transport(&at, name, server);
            self.settings(&at, server);
            self.time(&at.key("start_timeout"), server.start_timeout);
            self.time(&at.key("timeout"), server.timeout);
            self.within(&at.key("concurrency"), server.concurrency(), 1..=4_096);
            let bytes = server.max_message_bytes();
            self.within(&at.key("max_message_bytes"), bytes, 1_024..=bounds::TOOL_BYTES);
            for (tool, contract) in &server.tools {
                self.served_contract(&at.key("tools").key(tool), (name, tool), contract);
            }
        }
    }

    fn transport(&mut self, at: &At<'_>, name: &str, server: &ServerSpec) {
        if let Some(imported) = &server.imported
            && let Some(fault) = &imported.fault
        {
            if self.spec.uses_server(name) {
                let (name, file) = (quoted(name), imported.file.display());
                self.report
                    .error(at, format!("the server {name} of {file} cannot be used: {fault}"));
            }
            return;
        }
        if ["command", "url"].iter().any(|key| self.report.doubts(&at.key(key))) {
            return;
        }
        match (server.words(), server.address()) {
            (Some(words), None) => {
                self.words(&at.key("command"), words);
                if let Some(sandbox) = &server.sandbox {
                    self.sandbox(&at.key("sandbox"), sandbox);
                }
                let keys = [
                    ("token_env", server.token_env.is_some()),
                    ("headers", !server.headers.is_empty()),
                    ("headers_env", !server.headers_env.is_empty()),
                ];
                self.stray(at, "a server that is a command", &keys);
            }
            (None, Some(_)) => {
                if let Some((message, hint)) = server.url.as_deref().and_then(url_fault) {
                    let added =
                        self.report.secret(&at.key("url"), message.replace("base_url", "url"));
                    added.hint(hint.replace("api_key_env", "token_env").replace("/v1", "/mcp"));
                }
                let keys = [
                    ("env", !server.env.is_empty()),
                    ("set_env", !server.set_env.is_empty()),
                    ("sandbox", server.sandbox.is_some()),
                ];
                self.stray(at, "a server with a URL", &keys);
            }
            _ => {
                let message = format!("the server {} needs either `command` or `url`", at.name());
                let added = self.report.error(at, message);
                if !self.spec.import_servers.is_empty() && server.command.is_none() {
                    added.hint("no file of `import_servers` has a server of this name");
                }
            }
        }
    }

    /// A team file is stored with each of its runs, so it may name secrets but not hold them.
    fn settings(&mut self, at: &At<'_>, server: &ServerSpec) {
        let mut variable = |at: &At<'_>, name: &str| {
            if !is_variable(name) {
                let message = format!("{} must be the name of an environment variable", at.name());
                self.report.secret(at, message);
            }
        };
        server.env.iter().enumerate().for_each(|(nth, it)| variable(&at.key("env").index(nth), it));
        server.token_env.iter().for_each(|name| variable(&at.key("token_env"), name));
        for (header, name) in &server.headers_env {
            variable(&at.key("headers_env").key(header), name);
        }
        server.set_env.keys().for_each(|name| variable(&at.key("set_env").key(name), name));

        for (key, headers) in [("headers", &server.headers), ("headers_env", &server.headers_env)] {
            let unfit = |(name, value): &(&String, &String)| {
                name.parse::<HeaderName>().is_err() || value.parse::<HeaderValue>().is_err()
            };
            for (name, _) in headers.iter().filter(unfit) {
                self.report.secret(&at.key(key).key(name), "this cannot be sent as a header");
            }
        }
        let written =
            [("set_env", "env", &server.set_env), ("headers", "headers_env", &server.headers)];
        for (key, instead, values) in written {
            for (name, _) in values.iter().filter(|(name, value)| looks_secret(name, value)) {
                let message =
                    format!("{} looks like a secret, which a run would store", quoted(name));
                self.report.secret(&at.key(key).key(name), message).hint(format!(
                    "put it in an environment variable, and name that in `{instead}`"
                ));
            }
        }
    }

    fn served_contract(&mut self, at: &At<'_>, (server, tool): (&str, &str), contract: &ToolSpec) {
        let keys = [
            ("builtin", contract.builtin.is_some()),
            ("command", contract.command.is_some()),
            ("parameters", contract.parameters.is_some()),
            ("env", !contract.env.is_empty()),
        ];
        self.stray(at, "a server's tool", &keys);
        self.own_keys(at, &ToolSpec { clearance: None, ..contract.clone() });
        let sandbox = self.spec.servers.get(server).and_then(|server| server.sandbox.as_deref());
        if contract.executes() && sandbox.is_none() {
            let hint =
                "give the server a `sandbox`, or leave `effect` out so that a person is asked";
            self.report.error(&at.key("effect"), "`execute` needs a sandbox").hint(hint);
            self.report.doubt(&at.key("effect"));
        }
        let networked = contract.executes() && sandbox.is_some_and(|sandbox| sandbox.network);
        if !networked && !is_search(contract) {
            let what =
                "this tool, only to a `fetch` with no destination and to code with a network";
            self.stray(at, what, &[("clearance", contract.clearance.is_some())]);
        }
        let is_hash = |hash: &str| hash.len() == 32 && hash.bytes().all(|b| b.is_ascii_hexdigit());
        if contract
            .pin
            .as_ref()
            .is_some_and(|pin| !pin.strip_prefix("sha256:").is_some_and(is_hash))
        {
            self.report
                .error(&at.key("pin"), "this is not a pin")
                .hint("copy it from `remuda tools`");
        }
        if tool.contains('*') {
            self.report
                .error(at, "a contract is for one tool, so its name cannot hold `*`")
                .hint("`remuda tools` drafts one for each");
        } else if self.spec.tool_index(&format!("{server}.{tool}")).is_none() {
            let own = self.served_tools().filter(|(.., served)| served.server == server);
            self.report
                .error(at, format!("the server {} has no tool {}", quoted(server), quoted(tool)))
                .suggest(tool, own.map(|(.., served)| served.tool.as_str()));
        }
    }

    /// Adds to the contract of a server's tool what follows from its server.
    pub(super) fn extend_served(&self, contract: &mut Contract, spec: &ToolSpec) {
        let Some(served) = &spec.served else { return };
        contract.served = Some((served.server.clone(), served.tool.clone()));
        let sandbox =
            self.spec.servers.get(&served.server).and_then(|server| server.sandbox.as_ref());
        contract.reach = match (spec.clearance, sandbox) {
            (Some(clearance), _) if is_search(spec) => Reach::Endpoint(clearance),
            (clearance, Some(sandbox)) if spec.executes() => Reach::Sandbox {
                network: sandbox.network.then(|| clearance.unwrap_or(Sensitivity::Public)),
            },
            _ => Reach::Declared,
        };
    }

    /// Every tool that a server gives.
    pub(super) fn served_tools(
        &self,
    ) -> impl Iterator<Item = (ToolId, &'a ToolSpec, &'a Served)> + Clone + use<'a> {
        let tools = self.spec.tools.values().enumerate();
        tools.filter_map(|(at, spec)| Some((ToolId::at(at), spec, spec.served.as_deref()?)))
    }

    /// The tools that an item with a `*`, or any denial, matches. A denial may also use the name that a
    /// model is shown, where a grant of `git_*` must not reach `git__push`.
    pub(super) fn matches(&self, item: &str, denial: bool) -> Grants {
        let pattern = Pattern::new(item);
        let matched =
            self.spec.tools.iter().enumerate().filter(|(_, (key, tool))| match &tool.served {
                Some(served) => {
                    pattern.matches(&served.to_string()) || denial && pattern.matches(key)
                }
                None => pattern.matches(key),
            });
        matched.map(|(at, _)| ToolId::at(at)).collect()
    }

    /// Whether an item that matches nothing may match a tool of a server that is not running.
    pub(super) fn foresees(&self, item: &str, denial: bool) -> bool {
        let mut unlisted = self.spec.servers.iter().filter(|(_, server)| !server.listed);
        self.report.doubts(&SERVERS)
            || unlisted.any(|(name, _)| {
                item.contains('*') && may_match(item, &format!("{name}."))
                    || denial && may_match(item, &format!("{name}__"))
            })
    }

    pub(super) fn unknown_tool(&mut self, at: &At<'_>, name: &str) {
        // A large team with many errors would build the list for nothing.
        if self.report.is_full() {
            return;
        }
        let known: Vec<_> =
            self.spec.tools.iter().map(|(key, tool)| tool.granted_as(key)).collect();
        self.report.unknown(at, "tools", name, known.iter());
    }

    /// Judges the served tools that some agent can call, and gives the lists that a run stores.
    pub(super) fn served_grants(&mut self, granted: &Granted) -> Listings {
        let mut listings = Listings::new();
        if self.spec.servers.is_empty() {
            return listings;
        }
        let named: BTreeSet<_> = self.spec.grants().collect();
        // A tool that is recalled by its name alone has an id too, so it stays on its server's list.
        let defined = self.served_tools().filter(|(.., served)| served.definition.is_some());
        let listed: BTreeSet<_> = defined.map(|(.., served)| &served.server).collect();
        for (id, spec, served) in self.served_tools() {
            if granted.callable.contains(id)
                && (!granted.denied.contains(id) || served.fault.is_some())
            {
                self.granted_tool(spec, served, named.contains(&served.to_string()));
            }
            if !listed.contains(&served.server) {
                continue;
            }
            let name = || ServerTool { name: served.tool.clone(), ..ServerTool::default() };
            let definition = served.definition.as_ref().filter(|_| granted.used.contains(id));
            let kept = match (definition, &served.fault) {
                (None, _) => name(),
                // Its schema may be too large or too deep to store, and none is as unusable.
                (Some(definition), Some(_)) => ServerTool { pin: definition.pin.clone(), ..name() },
                (Some(definition), None) => definition.clone(),
            };
            listings.entry(served.server.clone()).or_default().push(kept);
        }
        for (name, server) in &self.spec.servers {
            if server.imported.is_none() && !self.spec.uses_server(name) {
                self.report
                    .warning(
                        &SERVERS.key(name),
                        format!("no agent is granted a tool of {}", quoted(name)),
                    )
                    .hint(format!("add `{name}.*`, or some of its tools, to an agent's `tools`"));
            }
        }
        listings
    }

    fn granted_tool(&mut self, spec: &ToolSpec, served: &Served, is_named: bool) {
        let (at, name) = (SERVERS.key(&served.server), served.to_string());
        let at = at.key("tools");
        let at = at.key(&served.tool);

        let pins = spec.pin.as_ref().zip(served.definition.as_ref());
        let name = quoted(&name);
        if pins.is_some_and(|(pin, definition)| *pin != definition.pin) {
            self.report
                .error(
                    &at.key("pin"),
                    format!("the definition of {name} has changed since it was pinned"),
                )
                .hint("review it with `remuda tools`, which gives the new pin");
        } else if let Some(fault) = &served.fault {
            let message = format!("no agent can call {name}: {}", crate::printable(fault));
            match is_named {
                true => self.report.error(&at, message),
                false => self.report.warning(&at, message),
            };
        } else if !served.contracted && is_named {
            let added =
                self.report.warning(&at, format!("{name} has no contract, so each call is held"));
            let contracts =
                self.spec.servers.get(&served.server).into_iter().flat_map(|it| it.tools.keys());
            match remuda_policy::nearest(&served.tool, contracts.map(String::as_str)) {
                Some(near) if served.definition.is_none() => {
                    added.hint(format!(
                        "did you mean {}? If not, `remuda tools` drafts one",
                        quoted(near)
                    ));
                }
                _ => added.hint("`remuda tools` drafts one"),
            }
        }
    }
}

/// Whether a tool sends its arguments out to a place that they do not name.
fn is_search(contract: &ToolSpec) -> bool {
    contract.effect == Some(Effect::Fetch)
        && contract.arguments.values().all(|rule| rule.role != Some(Role::Destination))
}

/// Whether the value of a variable, header or option of this name is probably a credential.
pub fn looks_secret(name: &str, value: &str) -> bool {
    const SURE: &str = "token secret password passwd passphrase authorization cookie credentials \
                        apikey accesskey secretkey privatekey";
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let is_sure = SURE.split(' ').any(|end| words.concat().ends_with(end));
    // `PROJECT_KEY` and `USE_AUTH` are settings, where they hold a plain word.
    let is_likely = matches!(words.last(), Some(&("key" | "auth" | "pass" | "pat" | "pwd")))
        && (value.len() >= 16 || value.contains(|c: char| !c.is_alphabetic() && c != '_'));
    // `GOOGLE_APPLICATION_CREDENTIALS` says where a secret is.
    let is_path =
        ["/", "./", "~/"].iter().any(|start| value.starts_with(start) && value[1..].contains('.'));
    (is_sure || is_likely) && value.len() >= 6 && !is_path || Masker::new([]).mask(value) != value
}
