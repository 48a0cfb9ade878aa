//! `remuda tools`.

mod agents;
mod drafts;

use std::path::PathBuf;

use remuda::{Greeting, Servers};
use remuda_team::{ServerSpec, Team};
use serde_json::{Value, json};

use self::drafts::Offer;
use crate::{
    exit::{Exit, Invalid},
    follow, out, secrets,
    team_file::TeamFile,
    text,
};

const EXAMPLES: &str = "\
Examples:
  remuda tools team.yaml
  remuda tools team.yaml --draft > contracts.yaml
  remuda tools team.yaml --offline --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Tools {
    #[command(flatten)]
    team: TeamFile,
    /// Print only contracts to review and paste, with all that a model would be told of each tool
    #[arg(long, conflicts_with_all = ["json", "offline"])]
    draft: bool,
    /// Start no server, and list only those of their tools that the team names
    #[arg(long)]
    offline: bool,
    /// Print the result as one JSON value
    #[arg(long)]
    pub(super) json: bool,
}

/// A server, and what asking it gave.
struct Asked<'a> {
    name: &'a str,
    spec: &'a ServerSpec,
    greeting: Result<Greeting, String>,
}

impl Tools {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        follow::block_on(self.list(state.into_iter().collect()))
    }

    async fn list(&self, protected: Vec<PathBuf>) -> Result<Exit, Invalid> {
        let mut draft = self.team.load()?;
        secrets::learn(&secrets::named_by(&draft.spec));
        // No server is started with stand-ins for its variables.
        let (outline, offline) = match draft.clone().check() {
            Ok(outline) => (outline, self.offline),
            Err(_) => (self.team.inspect()?.0, true),
        };
        let (servers, outcomes) = Servers::start(&outline, &protected, |_| !offline).await;
        servers.stop().await;
        let specs = &outline.spec().servers;
        let asked = specs.iter().zip(outcomes).map(|((name, spec), (_, greeting))| Asked {
            name,
            spec,
            greeting: greeting.map_err(|error| secrets::mask(&error.to_string()).into_owned()),
        });
        let asked: Vec<_> = asked.collect();
        let mut sound = true;
        for Asked { name, spec, greeting } in &asked {
            match greeting {
                Ok(greeting) => draft.offer(name, greeting.tools.clone()),
                Err(why) => {
                    let matters = spec.imported.is_none() || outline.spec().uses_server(name);
                    sound &= !matters;
                    out::note(format_args!(
                        "{}: {}",
                        if matters { "error" } else { "note" },
                        text::lines(why)
                    ));
                }
            }
        }
        // A team that no longer fits its servers is the very one whose drafts are wanted.
        let listed = (!offline).then(|| draft.check()).transpose();
        let team = listed.as_ref().ok().and_then(Option::as_ref).unwrap_or(&outline);
        let problems = listed.as_ref().map_or_else(|errors| &errors[..], |_| team.warnings());
        if !problems.is_empty() {
            out::note(text::problems(problems) + "\n");
        }
        sound &= listed.is_ok();

        let written = if self.json {
            out::json(&json!({
                "status": if sound { "valid" } else { "invalid" },
                "team": team.spec().name,
                "problems": problems,
                "agents": agents::json(team),
                "servers": asked.iter().map(|it| (it.name.into(), it.json())).collect::<serde_json::Map<_, _>>(),
                "draft": drafts::yaml(&asked, true),
            }))
        } else if self.draft {
            let yaml = drafts::yaml(&asked, true);
            if yaml.is_empty() && sound {
                out::note(
                    "There is nothing to draft: each tool of a server has a contract and its pin.",
                );
            }
            out::print(&yaml)
        } else {
            out::print(&listing(team, &asked, offline))
        };
        Ok(out::settle(written, if sound { Exit::Success } else { Exit::Invalid }))
    }
}

fn listing(team: &Team, asked: &[Asked<'_>], offline: bool) -> String {
    let mut lines = agents::text(team);
    for Asked { name, greeting, .. } in asked {
        let Ok(Greeting { protocol, tools }) = greeting else { continue };
        let tools = text::counted(tools.len() as u64, "tool");
        lines.push(format!(
            "The server {} speaks MCP {protocol} and has {tools}.",
            text::name(name)
        ));
    }
    if offline && !team.spec().servers.is_empty() {
        lines.push(
            "No server was started, so a grant with `*` may reach more tools than these.".into(),
        );
    }
    let yaml = drafts::yaml(asked, false);
    if !yaml.is_empty() {
        lines.extend([
            String::new(),
            "# `--draft` adds the descriptions that each pin covers.".into(),
            yaml,
        ]);
    }
    lines.join("\n").trim_end().to_owned() + "\n"
}

impl Asked<'_> {
    fn offers(&self) -> impl Iterator<Item = Offer<'_>> {
        let tools = self.greeting.iter().flat_map(|greeting| &greeting.tools);
        tools.map(|tool| Offer { tool, contract: self.spec.tools.get(&tool.name) })
    }

    fn json(&self) -> Value {
        json!({
            "protocol": self.greeting.as_ref().ok().map(|greeting| &greeting.protocol),
            "error": self.greeting.as_ref().err(),
            "tools": self.offers().map(|offer| offer.json()).collect::<Vec<_>>(),
        })
    }
}
