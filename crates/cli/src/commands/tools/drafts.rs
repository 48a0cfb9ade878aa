//! Contracts as YAML, for a person to review and paste.

use remuda::{Effect, ServerTool};
use remuda_team::{Suggestion, ToolSpec, printable, usable_schema};
use serde_json::{Value, json};

use super::Asked;
use crate::text;

const HEAD: &str = "\
# Drafted from what each server claims, which nothing has checked. Review each line before you
# paste it: a tool with `effect: read` runs unasked.
servers:
";

/// A tool that a server lists, and the team's contract for it.
pub(super) struct Offer<'a> {
    pub(super) tool: &'a ServerTool,
    pub(super) contract: Option<&'a ToolSpec>,
}

impl Offer<'_> {
    /// Whether it is as it was pinned, if it was.
    fn holds(&self) -> Option<bool> {
        Some(*self.contract?.pin.as_ref()? == self.tool.pin)
    }

    pub(super) fn json(&self) -> Value {
        let ServerTool { name, description, parameters, pin, hints } = self.tool;
        let Suggestion { effect, always_ask, .. } = (*hints).into();
        json!({
            "name": name, "description": description, "parameters": parameters, "hints": hints,
            "fault": usable_schema(parameters.clone()).err(),
            "pin": pin, "pin_holds": self.holds(), "contract": self.contract.is_some(),
            "suggested": {"effect": effect, "approval": always_ask.then_some("always")},
        })
    }

    fn lines(&self, described: bool) -> Vec<String> {
        let Suggestion { effect, always_ask, claim } = self.tool.hints.into();
        let (name, pin) = (key(&self.tool.name), &self.tool.pin);
        if let Err(fault) = usable_schema(self.tool.parameters.clone()) {
            return vec![format!("# {name} cannot be used: {}", printable(&fault))];
        }
        let line = match (self.contract, self.holds()) {
            (_, Some(true)) => return Vec::new(),
            // As a comment, so that pasting cannot replace a contract that a person wrote.
            (_, Some(false)) => format!("# {name} has CHANGED. If it is still sound: pin: {pin}"),
            (Some(_), None) => format!("# {name} has a contract. To pin it, add: pin: {pin}"),
            (None, None) => {
                let effect = effect.map(|effect: Effect| format!("effect: {effect}, "));
                let approval = if always_ask { "approval: always, " } else { "" };
                format!(
                    "{name}: {{{}{approval}pin: {pin}}}  # It {claim}.",
                    effect.unwrap_or_default()
                )
            }
        };
        if !described && self.holds().is_none() {
            return vec![line];
        }
        let schema = text::visible_json(&self.tool.parameters.to_string());
        let about = self.tool.description.lines().map(|line| printable(&line.replace('\t', " ")));
        let about = about.chain([format!("Arguments: {schema}")]);
        // Some parsers of YAML refuse these characters even in a comment.
        let comment = |line: String| format!("# | {}", line.replace(['\u{fffe}', '\u{ffff}'], "?"));
        about.map(comment).chain([line]).collect()
    }
}

/// What is missing or out of date, or nothing. A tool that has changed is always `described`.
pub(super) fn yaml(servers: &[Asked<'_>], described: bool) -> String {
    let section = |server: &Asked<'_>| {
        let lines = server.offers().flat_map(|offer| offer.lines(described));
        let lines: String = lines.map(|line| format!("      {}\n", line.trim_end())).collect();
        (!lines.is_empty()).then(|| format!("  {}:\n    tools:\n{lines}", key(server.name)))
    };
    let sections: String = servers.iter().filter_map(section).collect();
    if sections.is_empty() { sections } else { format!("{HEAD}{sections}") }
}

/// A name as a key of YAML, whatever it holds.
fn key(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if plain { name.into() } else { printable(&Value::from(name).to_string()) }
}
