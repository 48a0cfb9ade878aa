//! What the policy remembers of a run. Most teams here have one agent that makes a list of calls.

mod closed_replies;
mod contracts;
mod dyes;
mod handles;
mod privilege;
mod relaying;
mod risk;
mod totals;

use std::collections::BTreeMap;

use remuda::{
    Decision, EventKind, History, Input, Masker, NewRun, Step, Tool, Turn, Verdict, replay,
    spec::AgentSpec,
};
use serde_json::{Value, json};

use super::support::*;

type Calls = Vec<(&'static str, Value)>;

/// A team whose agents follow `script`. Unless it is declared, `lead` has every tool. A tool that the
/// YAML declares takes any arguments, and gives its `description`, or else those arguments.
fn stubbed(yaml: &str, script: impl Fn(&Turn) -> Step + Send + Sync + 'static) -> Plan {
    scripted(yaml, script).with(|team| {
        let mut stubs = Vec::new();
        let team = team.edit(|spec| {
            (spec.limits.turns, spec.limits.repeats) = (500, 500);
            let declared =
                spec.tools.iter().filter(|(_, tool)| !tool.native && tool.builtin.is_none());
            stubs.extend(declared.map(|(name, tool)| (name.clone(), tool.description.clone())));
            if spec.agents["lead"].prompt == "lead" {
                spec.agents["lead"] =
                    AgentSpec { tools: vec!["*".into()], ..spec.agents["lead"].clone() };
            }
        });
        stubs.into_iter().fold(team, |team, (name, fixed)| {
            let stub = move |given: BTreeMap<String, Value>| {
                let result = fixed.clone().unwrap_or(json!(given).to_string());
                async move { Ok::<_, String>(result) }
            };
            team.implement(&name, Tool::new("A tool.", stub))
        })
    })
}

/// One call in each turn, and then an answer.
fn in_turn(calls: &Calls, turn: &Turn) -> Step {
    calls
        .get(turn.number())
        .map_or(Step::say("done"), |(name, arguments)| Step::call(*name, arguments.clone()))
}

/// The same team, each of whose tasks makes these calls.
fn acting(yaml: &str, calls: &Calls) -> Plan {
    let calls = calls.clone();
    stubbed(yaml, move |turn| in_turn(&calls, turn))
}

impl Plan {
    /// Has a person give this answer to every request.
    fn answering(self, decision: Decision) -> Self {
        self.with(|team| team.approver(move |_| std::future::ready(decision.clone())))
    }

    fn denying(self) -> Self {
        self.answering(Decision::Deny("No.".into()))
    }

    async fn typed(self, task: &str) -> Ran {
        self.replayed(|engine| engine.run(Input::typed(task))).await
    }

    /// Runs it, and requires that a replay under the same team decides alike.
    async fn replayed(self, start: impl FnOnce(&remuda::Engine) -> NewRun) -> Ran {
        let rig = self.build();
        let ran = rig.finish(start(&rig.engine)).await;
        let history = History::read(&rig.journal, &ran.run).unwrap();
        let again = replay(&history, rig.engine.team(), 10, &Masker::none());
        assert_eq!(again.changed, 0, "{:#?}", again.differences);
        ran
    }
}

/// The first decision on each call, in the order of tasks and calls: `allow`, or a verdict and its rule.
fn verdicts(ran: &Ran) -> Vec<String> {
    let mut first = BTreeMap::new();
    for event in &ran.events {
        if let (EventKind::CallDecided { call, verdict, rule, .. }, Some(origin)) =
            (&event.kind, event.origin)
        {
            let said = if *verdict == Verdict::Allow {
                "allow".into()
            } else {
                format!("{verdict} {rule}")
            };
            first.entry((origin.input, origin.task, *call)).or_insert(said);
        }
    }
    first.into_values().collect()
}

/// Makes each call in turn for one typed `task`, with a person who denies all, and checks its verdict.
async fn check(yaml: &str, task: &str, cases: &[(&'static str, Value, &str)]) -> Ran {
    let calls = cases.iter().map(|(tool, arguments, _)| (*tool, arguments.clone())).collect();
    let ran =
        acting(&format!("{yaml}; risk: {{enabled: false}}"), &calls).denying().typed(task).await;
    let found = verdicts(&ran);
    assert_eq!(found.len(), cases.len(), "{:?}", ran.reason);
    for ((tool, arguments, expected), found) in cases.iter().zip(found) {
        assert_eq!(found.replace(&format!("tools.{tool}."), ""), *expected, "{tool} {arguments}");
    }
    ran
}

/// How many tool calls ran.
fn started(ran: &Ran) -> usize {
    ran.events.iter().filter(|event| matches!(event.kind, EventKind::ToolStarted { .. })).count()
}

/// The `parameters` of a tool that takes these arguments, of any type.
fn takes(names: &str) -> String {
    let each: Vec<_> = names.split(' ').map(|name| format!("{name}: {{}}")).collect();
    format!("parameters: {{properties: {{{}}}}}", each.join(", "))
}
