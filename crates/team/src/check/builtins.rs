//! The keys of the built-in tools, and what they add to a contract.

use std::sync::Arc;

use remuda_policy::{ArgumentRule, Contract, Reach, Role, WebScope};
use remuda_types::{Label, Sensitivity};

use super::{Checker, models::is_variable};
use crate::{Builtin, ToolSpec, bounds, problem::quoted, report::At};

impl Checker<'_> {
    pub(super) fn builtin(&mut self, at: &At<'_>, spec: &ToolSpec, builtin: Builtin) {
        let keys = [
            ("parameters", spec.parameters.is_some()),
            ("env", !spec.env.is_empty() && builtin != Builtin::Shell),
            ("idempotent", spec.idempotent.is_some()),
            ("retries", spec.retries.is_some()),
            ("store", spec.store.is_some()),
            ("breaker", spec.breaker.is_some()),
        ];
        self.stray(at, "a built-in tool", &keys);
        if spec.effect.is_some_and(|effect| effect != builtin.effect()) {
            let message = format!("the effect of this built-in tool is `{}`", builtin.effect());
            self.report
                .error(&at.key("effect"), message)
                .hint("to have each call held, use `approval: always`");
        }
        match builtin {
            Builtin::HttpFetch => self.fetch_tool(at, spec),
            Builtin::WebSearch => self.search_tool(at, spec),
            Builtin::Shell => self.shell_tool(at, spec),
            Builtin::Remember | Builtin::Recall => {
                self.time(&at.key("expire"), spec.expire);
                self.stray(at, "a memory tool", &[("timeout", spec.timeout.is_some())]);
            }
            _ => self.file_tool(at, spec),
        }
    }

    /// Refuses the keys that belong to another kind of tool.
    pub(super) fn own_keys(&mut self, at: &At<'_>, spec: &ToolSpec) {
        let is = |builtin| spec.builtin == Some(builtin);
        let (fetch, search) = (is(Builtin::HttpFetch), is(Builtin::WebSearch));
        let networked = spec.sandbox.as_ref().is_some_and(|sandbox| sandbox.network);
        let mut only = |applies: bool, to: &str, keys: &[(&str, bool)]| {
            if !applies {
                self.stray(at, &format!("this tool, only to {to}"), keys);
            }
        };
        let files = [
            ("root", spec.root.is_some()),
            ("deny", !spec.deny.is_empty()),
            ("allow_secrets", !spec.allow_secrets.is_empty()),
            ("max_depth", spec.max_depth.is_some()),
            ("max_file_bytes", spec.max_file_bytes.is_some()),
        ];
        only(spec.builtin.is_some_and(Builtin::has_root), "a built-in file tool", &files);
        let hosts = [("hosts", !spec.hosts.is_empty()), ("addresses", !spec.addresses.is_empty())];
        only(fetch, "`http_fetch`", &hosts);
        only(search, "`web_search`", &[("endpoint", spec.endpoint.is_some())]);
        let web = [
            ("headers_env", !spec.headers_env.is_empty()),
            ("max_page_bytes", spec.max_page_bytes.is_some()),
        ];
        only(fetch || search, "`http_fetch` and `web_search`", &web);
        only(spec.is_memory(), "`remember` and `recall`", &[("scope", spec.scope.is_some())]);
        only(is(Builtin::Remember), "`remember`", &[("expire", spec.expire.is_some())]);
        let runs = is(Builtin::Shell) || spec.command.is_some();
        only(runs, "`shell` and commands", &[("sandbox", spec.sandbox.is_some())]);
        only(
            fetch || search || (networked && spec.executes()),
            "`http_fetch`, `web_search` and code that runs with `sandbox.network`",
            &[("clearance", spec.clearance.is_some())],
        );
    }

    fn missing(&mut self, at: &At<'_>, hint: &str) {
        self.report.error(at, format!("{} is missing", at.name())).hint(hint);
        self.report.doubt(at);
    }

    fn file_tool(&mut self, at: &At<'_>, spec: &ToolSpec) {
        if spec.root.as_ref().is_none_or(|root| root.as_os_str().is_empty()) {
            self.missing(&at.key("root"), "name the folder that the tool is confined to");
        }
        self.within(&at.key("max_depth"), spec.max_depth(), 1..=1_024);
        self.within(&at.key("max_file_bytes"), spec.max_file_bytes(), 1..=bounds::TOOL_BYTES);
    }

    fn fetch_tool(&mut self, at: &At<'_>, spec: &ToolSpec) {
        self.web_tool(at, spec);
        if spec.hosts.is_empty() {
            let hint = "list the hosts that it may reach, or \"*\" for any public one";
            return self.missing(&at.key("hosts"), hint);
        }
        for (index, pattern) in spec.hosts.iter().enumerate() {
            if let Some(why) = WebScope::fault(pattern) {
                self.report.secret(&at.key("hosts").index(index), why);
            }
        }
        for (index, text) in spec.addresses.iter().enumerate() {
            if WebScope::range(text).is_none() {
                let message = format!("{} is not an IP address or a range of them", quoted(text));
                let added = self.report.error(&at.key("addresses").index(index), message);
                added.hint("write it like `10.1.2.3` or `10.0.0.0/8`");
            }
        }
        if !spec.headers_env.is_empty() && !web_scope(spec).has_home() {
            let message = "headers go only to the first of `hosts`, which must be one server";
            let added = self.report.error(&at.key("headers_env"), message);
            added
                .hint("write it with its scheme and no `*` in its name: `https://api.example.com`");
        }
        if let Some(rule) = spec.arguments.get("url") {
            let keys = [
                ("role", rule.role.is_some()),
                ("allow", !rule.allow.is_empty()),
                ("clearance", rule.clearance.is_some()),
            ];
            let what = "`http_fetch`, which has `hosts` and `clearance` for that";
            self.stray(&at.key("arguments").key("url"), what, &keys);
        }
    }

    fn search_tool(&mut self, at: &At<'_>, spec: &ToolSpec) {
        self.web_tool(at, spec);
        let at = at.key("endpoint");
        let Some(endpoint) = &spec.endpoint else {
            return self.missing(&at, "give its URL, such as `http://localhost:8888/search`");
        };
        if !WebScope::new(std::slice::from_ref(endpoint), &[], Vec::new()).has_home()
            || WebScope::fault(endpoint).is_some()
        {
            let message = "`endpoint` must be a plain `http` or `https` URL, with no credentials";
            self.report.secret(&at, message);
        }
    }

    fn web_tool(&mut self, at: &At<'_>, spec: &ToolSpec) {
        self.within(&at.key("max_page_bytes"), spec.max_page_bytes(), 1..=bounds::TOOL_BYTES);
        for (header, _) in spec.headers_env.iter().filter(|(_, name)| !is_variable(name)) {
            let message = "give the name of the environment variable that holds the header's value";
            self.report.secret(&at.key("headers_env").key(header), message);
        }
    }

    fn shell_tool(&mut self, at: &At<'_>, spec: &ToolSpec) {
        self.variables(at, spec);
        if spec.sandbox.is_none() {
            self.missing(&at.key("sandbox"), "say what it may reach: `sandbox: {write: [work]}`");
        }
        let loose = |rule: &ArgumentRule| {
            !rule.deny.is_empty() || rule.allow.iter().any(|pattern| pattern.contains('*'))
        };
        if spec.arguments.get("command").is_some_and(loose) {
            let message = "a pattern cannot limit a shell command, which `;` or `$(…)` can extend";
            self.report.error(&at.key("arguments").key("command"), message).hint(
                "list programs in `sandbox.allow` or `sandbox.deny`, or whole commands in `allow`",
            );
        }
    }
}

/// Adds to a contract what Remuda itself knows of where the tool's calls go.
pub(super) fn extend(contract: &mut Contract, spec: &ToolSpec) {
    let clearance = spec.clearance.unwrap_or(Sensitivity::Public);
    let mut anonymous = spec.headers_env.is_empty();
    contract.reach = match (spec.builtin, &spec.sandbox) {
        (Some(Builtin::HttpFetch), _) => {
            let mut rules = spec.arguments.clone();
            let rule = rules.entry("url".into()).or_default();
            (rule.role, rule.allow) = (Some(Role::Destination), spec.hosts.clone());
            rule.clearance = spec.clearance.filter(|_| !spec.hosts.is_empty());
            contract.arguments = rules.into_iter().collect();
            let scope = web_scope(spec);
            anonymous &= scope.is_public();
            Reach::Web(Arc::new(scope))
        }
        (Some(Builtin::WebSearch), _) => Reach::Endpoint(clearance),
        _ if spec.remote.is_some() => {
            anonymous = false;
            Reach::Endpoint(clearance)
        }
        (Some(Builtin::Remember), _) => Reach::Memory(spec.memory_scope()),
        (_, Some(sandbox)) => Reach::Sandbox { network: sandbox.network.then_some(clearance) },
        _ => Reach::Declared,
    };
    if spec.is_memory() {
        // What is recalled brings its own label.
        contract.result = spec.result.or(Label::CLEAN);
    }
    if anonymous && matches!(contract.reach, Reach::Web(_) | Reach::Endpoint(_)) {
        contract.result =
            spec.result.or(Label { sensitivity: Sensitivity::Public, ..Label::UNKNOWN });
    }
    // Its receipt is in Remuda's words, and quotes nothing but the call.
    if spec.builtin == Some(Builtin::WriteFile) {
        contract.result = spec.result.or(Label::CLEAN);
    }
}

fn web_scope(spec: &ToolSpec) -> WebScope {
    let deny = spec.arguments.get("url").map_or(&[][..], |rule| &rule.deny);
    let addresses = spec.addresses.iter().filter_map(|text| WebScope::range(text));
    WebScope::new(&spec.hosts, deny, addresses.collect())
}
