//! Tools: what each is, what a model is shown, and its contract.

use std::{path::Path, sync::Arc};

use remuda_policy::{Contract, FileScope, Reach};
use remuda_types::{Effect, Label, ToolDefinition};
use serde_json::{Value, json};

use super::{Checker, builtins, models::is_variable, roots};
use crate::{
    Builtin, Tool, ToolSpec, bounds, builtin, problem::quoted, report::At, served::SERVERS,
};

pub(super) const TOOLS: At<'_> = At::top("tools");

/// The longest name that providers take for a tool.
pub(crate) const CALL_NAME_BYTES: usize = 64;

/// Whether providers take this character in the name of a tool.
pub(crate) fn callable(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

impl Checker<'_> {
    /// Every tool, and the contracts of those that are sound.
    pub(super) fn tools(&mut self, folder: &Path) -> (Vec<Tool>, Vec<Contract>) {
        let (mut tools, mut contracts) = (Vec::new(), Vec::new());
        let mut shared = super::terms::Shared::new();
        let kinds = super::terms::Kinds::of(self.spec);
        for (name, spec) in &self.spec.tools {
            let served = spec.served.as_deref();
            let server = SERVERS.key(served.map_or("", |served| &served.server));
            let contracts_at = server.key("tools");
            let agent = super::agents::AGENTS.key(spec.remote.as_ref().map_or("", |it| &it.0));
            let own = if spec.remote.is_some() { agent.key("a2a") } else { TOOLS.key(name) };
            let at = served.map_or(own, |served| contracts_at.key(&served.tool));
            if !(1..=CALL_NAME_BYTES).contains(&name.len()) || !name.chars().all(callable) {
                let added = self
                    .report
                    .error(&at, format!("a model cannot call a tool named {}", quoted(name)));
                added.hint("use 1 to 64 ASCII letters, digits, `_` and `-`");
            }
            self.time(&at.key("timeout"), spec.timeout);
            self.within(&at.key("retries"), spec.retries(), 0..=100);
            self.breaker(&at.key("breaker"), spec.breaker.as_deref());
            if spec.command.is_none() && !self.report.doubts(&at.key("command")) {
                let keys = [
                    ("undo", spec.undo.is_some()),
                    ("retry_on", spec.retry_on.is_some()),
                    ("fatal_on", !spec.fatal_on.is_empty()),
                ];
                self.stray(&at, "a tool that is not a command", &keys);
            }
            self.within(
                &at.key("max_result_bytes"),
                spec.max_result_bytes(),
                1..=bounds::TOOL_BYTES,
            );
            let known = served.is_some() || spec.remote.is_some() || self.kind(&at, spec);

            let description =
                spec.description.as_deref().or(spec.builtin.map(Builtin::description));
            let mut definition = ToolDefinition {
                name: name.clone(),
                description: description.unwrap_or_default().into(),
                parameters: self.parameters(&at.key("parameters"), spec),
            };
            if known && let Some(contract) = self.contract(&at, spec, &definition) {
                self.shares(&at, &contract, &mut shared);
                self.unmatched_kinds(&at, spec, &kinds);
                if contract.filled().next().is_some() {
                    definition.parameters = contract.shown_schema();
                }
                contracts.push(contract);
            }
            let root = spec
                .builtin
                .filter(|builtin| builtin.has_root())
                .and(spec.root.as_ref())
                .filter(|_| known);
            tools.push(Tool {
                definition,
                root: root.map(|root| roots::resolve(&crate::SandboxSpec::locate(root, folder))),
            });
        }
        (tools, contracts)
    }

    /// Checks the keys that depend on the kind of tool. False if it is not clear which kind it is.
    fn kind(&mut self, at: &At<'_>, spec: &ToolSpec) -> bool {
        if ["builtin", "command"].iter().any(|key| self.report.doubts(&at.key(key))) {
            // The report has the error about that key.
            return false;
        }
        match (spec.builtin, &spec.command, spec.native) {
            (Some(builtin), None, false) => self.builtin(at, spec, builtin),
            (None, Some(command), false) => self.command(at, command, spec),
            (None, None, true) => {
                self.stray(at, "a tool written in Rust", &[("env", !spec.env.is_empty())]);
            }
            (None, None, false) => {
                self.report
                    .error(at, format!("the tool {} needs `builtin` or `command`", at.name()));
                return false;
            }
            _ => {
                let message = format!(
                    "the tool {} can be only one of a `builtin`, a `command` and Rust code",
                    at.name()
                );
                self.report.error(at, message);
                return false;
            }
        }
        self.stray(at, "a tool that no server gives", &[("pin", spec.pin.is_some())]);
        self.own_keys(at, spec);
        match &spec.sandbox {
            Some(sandbox) => self.sandbox(&at.key("sandbox"), sandbox),
            None if spec.builtin.is_none() && spec.executes() => {
                let added = self.report.error(&at.key("effect"), "`execute` needs a sandbox");
                added.hint(
                    "give a command a `sandbox`, or leave `effect` out so that a person is asked",
                );
                self.report.doubt(&at.key("effect"));
            }
            None => {}
        }
        true
    }

    fn command(&mut self, at: &At<'_>, command: &[String], spec: &ToolSpec) {
        let undo = spec.undo.as_deref().filter(|_| !self.report.doubts(&at.key("undo")));
        self.words(&at.key("command"), command);
        if let Some(undo) = undo {
            self.words(&at.key("undo"), undo);
        }
        if spec.effect.is_some_and(Effect::is_harmless) {
            self.stray(at, "a tool that changes nothing", &[("undo", undo.is_some())]);
        }
        self.variables(at, spec);
    }

    /// Checks a program and its arguments.
    pub(super) fn words(&mut self, at: &At<'_>, words: &[String]) {
        if words.first().is_none_or(|program| program.trim().is_empty()) {
            self.report.error(at, format!("{} must start with a program", at.name()));
        } else if words.iter().any(|word| word.contains('\0')) {
            self.report.error(at, format!("{} cannot hold a NUL character", at.name()));
        }
    }

    pub(super) fn variables(&mut self, at: &At<'_>, spec: &ToolSpec) {
        for (index, _) in spec.env.iter().enumerate().filter(|(_, name)| !is_variable(name)) {
            let message =
                "each item of `env` must be the name of an environment variable, with no value";
            self.report.secret(&at.key("env").index(index), message);
        }
    }

    fn parameters(&mut self, at: &At<'_>, spec: &ToolSpec) -> Value {
        let declared = spec.builtin.map(Builtin::parameters).or_else(|| spec.parameters.clone());
        let mut schema = declared.unwrap_or_else(|| builtin::closed(json!({}), &[]));
        // Providers refuse a schema that does not say so.
        let kind =
            schema.as_object_mut().map(|schema| schema.entry("type").or_insert("object".into()));
        if kind.is_none_or(|kind| kind != "object") {
            let added =
                self.report.error(at, "`parameters` must be a JSON Schema with `type: object`");
            added.hint("write it like `{type: object, properties: {id: {type: string}}}`");
            self.report.doubt(at);
        }
        schema
    }

    /// `None` only where the report has an error.
    fn contract(
        &mut self,
        at: &At<'_>,
        spec: &ToolSpec,
        shown: &ToolDefinition,
    ) -> Option<Contract> {
        let scope = spec
            .builtin
            .filter(|builtin| builtin.has_root())
            .and_then(|builtin| self.scope(at, spec, builtin.changes_files()));
        let parameters = at.key("parameters");
        let effect = spec.builtin.map(Builtin::effect).or(spec.effect);
        let mut contract = Contract {
            name: shown.name.clone(),
            served: None,
            remote: spec.remote.as_ref().map(|remote| remote.0.clone()),
            effect,
            idempotent: spec.idempotent.unwrap_or(
                spec.builtin.is_some_and(Builtin::is_idempotent)
                    || effect.is_some_and(Effect::is_harmless),
            ),
            approval: spec.approval,
            schema: self.schema(&parameters, &shown.parameters)?,
            arguments: spec.arguments.clone().into_iter().collect(),
            result: spec.result.or(Label::UNKNOWN),
            terms: self.contract_terms(at, spec),
            scope: scope.map(Arc::new),
            reach: Reach::Declared,
        };
        builtins::extend(&mut contract, spec);
        self.extend_served(&mut contract, spec);
        if !self.report.doubts(&parameters) && !self.report.doubts(&at.key("effect")) {
            for (keys, message) in contract.problems() {
                self.beneath(at, &keys, message);
            }
        }
        Some(contract)
    }

    fn scope(&mut self, at: &At<'_>, spec: &ToolSpec, writes: bool) -> Option<FileScope> {
        let scope = |allowed| FileScope::new(&spec.deny, allowed, spec.max_depth(), writes);
        let report = |why| {
            let key = if scope(&[]).is_ok() { "allow_secrets" } else { "deny" };
            self.report.error(&at.key(key), why);
        };
        scope(&spec.allow_secrets).map_err(report).ok()
    }
}
