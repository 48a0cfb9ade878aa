//! The links in simulated search results and pages, which simulated fetches follow.
//!
//! A task that has read a page may fetch only what a result gave it, so made-up URLs would be held
//! where a real model's are not.

use fastrand::Rng;
use remuda_models::Turn;
use remuda_team::{Builtin, Team};
use remuda_types::{Message, ToolId};
use serde_json::Value;

use crate::{Scenario, driver::Driver, invent::word};

/// How many links a tool's result has, if there is room.
pub(crate) fn given_by(team: &Team, tool: ToolId) -> usize {
    match team.tool_spec(tool).builtin {
        Some(Builtin::WebSearch) => 3,
        Some(Builtin::HttpFetch) => 2,
        _ => 0,
    }
}

/// Somewhere that a team may fetch from.
#[derive(Clone)]
pub(crate) enum Target {
    /// A scheme, a host and a slash, which any name may follow.
    Site(String),
    /// A URL that the scenario gives. The tool may be real, so no other is made up.
    Page(String),
}

impl Target {
    /// Those of one tool, which has none unless it is `http_fetch`.
    pub(crate) fn all(
        team: &Team,
        scenario: &Scenario,
        driver: &Driver,
        tool: ToolId,
    ) -> Vec<Self> {
        if team.tool_spec(tool).builtin != Some(Builtin::HttpFetch) {
            return Vec::new();
        }
        let is_given = scenario.tool(&team.tool(tool).definition.name).arguments.is_some();
        let target = |arguments: &String| {
            let arguments: Value = serde_json::from_str(arguments).ok()?;
            let url = arguments["url"].as_str()?;
            let (scheme, rest) = url.split_once("://")?;
            let site = format!("{scheme}://{}/", rest.split('/').next()?);
            Some(if is_given { Self::Page(url.into()) } else { Self::Site(site) })
        };
        driver.arguments(tool).iter().filter_map(target).collect()
    }

    pub(crate) fn link(&self, dice: &mut Rng) -> String {
        match self {
            Self::Site(site) => format!("{site}{}", word(dice)),
            Self::Page(url) => url.clone(),
        }
    }

    fn has(&self, link: &str) -> bool {
        match self {
            Self::Site(site) => link.starts_with(site),
            Self::Page(url) => link == url,
        }
    }
}

/// The links to `targets` in all the results that a task has had.
pub(crate) fn seen(turn: &Turn<'_>, targets: &[Target]) -> Vec<String> {
    let mut links = Vec::new();
    for message in turn.messages() {
        if let Message::Result { content, .. } = message {
            let lines = content.lines().map(str::trim);
            links.extend(
                lines.filter(|line| targets.iter().any(|it| it.has(line))).map(String::from),
            );
        }
    }
    links
}
