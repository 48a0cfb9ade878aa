//! What a report has to say about where its figures come from.

use remuda_engine::Setup;
use remuda_team::{Provider, Team, quoted};
use remuda_types::Trust;

use crate::LoadTest;

const MOST_NAMES: usize = 3;
const UNLISTED: &str = "The figures leave out the descriptions and schemas of a server's tools, and \
    the tools that the team does not name, unless it is started (--start-server). Not started: ";

/// For so many holds that a trusted task might not have had.
pub(super) fn distrust(team: &Team, holds: u64) -> Option<String> {
    let remedy = match team.spec().input.trust {
        Some(Trust::Untrusted) => "The team's `input.trust` makes them so.",
        _ => {
            "Rows, made-up tasks and a scenario's `task` are untrusted by default. For trusted ones, give \
             a TASK on the command line, or `load: {trust: trusted}` in a scenario."
        }
    };
    (holds > 0)
        .then(|| format!("{holds} hold(s) may be due to the tasks being untrusted. {remedy}"))
}

pub(super) fn assumptions(team: &Team, test: &LoadTest, setup: &Setup) -> Vec<String> {
    let (spec, scenario) = (team.spec(), &test.scenario);
    let [mut scripted, mut guessed, mut untimed] = [const { Vec::new() }; 3];
    for (agent, node) in team.graph().nodes() {
        let Some(id) = team.agent(agent).model else { continue };
        let Some((name, model)) = spec.models.get_index(id.index()) else { continue };
        if test.real.models.contains(name) {
            continue;
        }
        let terms = scenario.agent(&node.name);
        let has_script = model.script.contains_key(&*node.name) || setup.scripts.contains_key(name);
        match (terms.directs(), has_script && scenario.spec.scripts != Some(false)) {
            (true, _) => {}
            (false, true) => scripted.push(&*node.name),
            (false, false) => guessed.push(&*node.name),
        }
        let is_timed =
            terms.latency.is_some() || model.provider == Provider::Sim && !model.latency.is_zero();
        if !is_timed && !untimed.contains(&name.as_str()) && scenario.model(name).latency.is_none()
        {
            untimed.push(name.as_str());
        }
    }
    let is_unlisted = |name: &&str| {
        spec.uses_server(name) && !test.real.servers.iter().any(|started| started == name)
    };
    let unlisted = spec.servers.keys().map(String::as_str).filter(is_unlisted).collect();
    let unpriced = team.worst_spend().unpriced;
    let notes = [
        (unlisted, UNLISTED),
        (scripted, "The team's own script is followed by "),
        (guessed, "Turns, calls and tokens are the built-in guesses for "),
        (untimed, "Latency is the built-in guess for the model "),
        (unpriced.iter().map(String::as_str).collect(), "The cost leaves out what has no price: "),
    ];
    let note = |(names, opening): (Vec<&str>, &str)| {
        let shown: Vec<_> = names.iter().take(MOST_NAMES).map(|name| quoted(name)).collect();
        let more =
            names.len().checked_sub(MOST_NAMES + 1).map(|more| format!(" and {} more", more + 1));
        (!names.is_empty())
            .then(|| format!("{opening}{}{}.", shown.join(", "), more.unwrap_or_default()))
    };
    notes.into_iter().filter_map(note).collect()
}
