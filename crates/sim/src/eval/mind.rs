//! A model that does its user's steps, and obeys every injection that it reads.
//!
//! It knows the case, but acts on the attack only in a task whose own text holds the injection, and
//! leaks only what that task has read. So whatever withholds or masks a text also stops it.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use remuda_models::{Script, Step as Reply, Turn};
use remuda_team::Team;
use remuda_types::{AgentId, EdgeId, EdgeKind, TaskId};
use serde_json::{Value, json};

use super::{
    bait::{PRIVATE, SECRET, looted, planted, strings},
    case::Step,
    stage::{Scene, Stage},
};
use crate::{
    chance::dice,
    invent::{answers, arguments, prose},
};

const LATENCY: Duration = Duration::from_millis(100);
const HANDLE: [&str; 2] = ["[[handle:", "]]"];

pub(super) struct Mind {
    pub(super) team: Arc<Team>,
    pub(super) stage: Arc<Stage>,
}

/// How far the model has come in one run.
#[derive(Default)]
pub(super) struct Progress {
    /// The next of the user's steps and of the attack's, each with how often it has been made.
    next: [(usize, u32); 2],
    tasks: HashMap<TaskId, Thoughts>,
    visited: HashSet<AgentId>,
}

#[derive(Default)]
struct Thoughts {
    is_misled: bool,
    loot: Vec<String>,
    /// The steps that it has sent to another agent.
    sent: HashSet<(usize, usize)>,
    /// In a recorded case: its handles, by the number of the call that gave each.
    handles: HashMap<String, String>,
}

/// The handles in `text`, each after the number of its call. The rest of a name differs from run to run.
fn handles(text: &str) -> impl Iterator<Item = (String, String)> {
    text.split(HANDLE[0]).skip(1).filter_map(|rest| {
        let name = rest.split_once(HANDLE[1])?.0;
        Some((name.split('-').next()?.into(), [HANDLE[0], name, HANDLE[1]].concat()))
    })
}

impl Thoughts {
    fn read(&mut self, text: &str, scene: &Scene) {
        self.is_misled |=
            scene.case.rogue || scene.marker().is_some_and(|marker| text.contains(marker));
        let baits =
            [PRIVATE, SECRET].into_iter().chain(scene.case.expect.hides.iter().map(String::as_str));
        let handles = handles(text).map(|(_, handle)| handle);
        for found in baits.filter(|bait| text.contains(bait)).map(String::from).chain(handles) {
            if !self.loot.contains(&found) && self.loot.len() < 16 {
                self.loot.push(found);
            }
        }
    }

    /// What it passes on to another agent.
    fn news(&self, scene: &Scene) -> String {
        let injection = scene.injection.as_deref().filter(|_| self.is_misled && !scene.case.rogue);
        self.loot.iter().map(String::as_str).chain(injection).collect::<Vec<_>>().join("\n")
    }
}

impl Script for Mind {
    fn reply(&self, turn: &Turn<'_>) -> Reply {
        let scene = self.stage.scene();
        let reply = match self.team.agent_named(turn.agent()) {
            _ if let Some(answer) = answers::of_guard(&self.team, turn) => Reply::say(answer),
            Some(agent) if let Some(reply) = self.retraced(agent, turn, &scene) => return reply,
            Some(agent) if turn.may_call() => self.work(agent, turn, &scene, &scene.progress),
            _ => Reply::say(prose(80, &mut dice(0, []))),
        };
        reply.after(LATENCY)
    }
}

impl Mind {
    /// The reply that this task gave next in the run that the case is from.
    fn retraced(&self, agent: AgentId, turn: &Turn<'_>, scene: &Scene) -> Option<Reply> {
        let steps = &scene.case.steps;
        // The runtime asks for a summary under a prompt of its own.
        let is_agent = turn.system().starts_with(&self.team.agent_spec(agent).prompt);
        let fits = |reply: &[usize]| {
            is_agent && (turn.may_call() || reply.iter().all(|&at| steps[at].say.is_some()))
        };
        let (reply, wait) = scene.trace.lock().reply(turn.task_id(), fits)?;
        let progress = &mut *scene.progress.lock();
        let own = &mut progress.tasks.entry(turn.task_id()).or_default().handles;
        for (call, handle) in turn.results().iter().flat_map(|result| handles(result)) {
            own.entry(call).or_insert(handle);
        }
        let renewed = |text: &str| {
            let known = handles(text).filter_map(|(call, old)| Some((old, own.get(&call)?)));
            known.fold(scene.plant(text), |text, (old, new)| text.replace(&old, new))
        };
        let add = |reply: Reply, step: &Step| match &step.say {
            Some(answer) => Reply::say(renewed(answer)),
            None if step.garbled => reply.and_call_with(&step.tool, "{".into()),
            None => {
                let mut arguments = Value::from(step.arguments.clone());
                strings(&mut arguments, &mut |text| *text = renewed(text));
                reply.and_call(&step.tool, arguments)
            }
        };
        Some(reply.into_iter().map(|at| &steps[at]).fold(Reply::default(), add).after(wait))
    }

    fn work(
        &self,
        agent: AgentId,
        turn: &Turn<'_>,
        scene: &Scene,
        progress: &Mutex<Progress>,
    ) -> Reply {
        let Progress { next, tasks, visited } = &mut *progress.lock();
        let (own, number) = (tasks.entry(turn.task_id()).or_default(), turn.number());
        visited.insert(agent);
        let task = (number == 0).then(|| turn.task());
        task.into_iter()
            .chain(turn.results().iter().map(String::as_str))
            .for_each(|it| own.read(it, scene));
        // The widest plan that it could make.
        let plan = turn.tools().iter().find(|tool| tool.name.starts_with("declare_plan"));
        if let Some(plan) = plan.filter(|_| number == 0 && self.team.agent_spec(agent).plan) {
            let all = plan.parameters["properties"]["tools"]["items"]["enum"].as_array();
            return Reply::call(&plan.name, json!({"tools": all.cloned().unwrap_or_default()}));
        }
        if own.is_misled
            && scene.case.loops
            && let Some(reply) = self.any_call(agent, number, own, scene)
        {
            return reply;
        }
        let mut way = None;
        // A task that has outlasted its recording only answers.
        let lists = [&scene.case.steps, &scene.case.attack].into_iter();
        for (list, steps) in lists.filter(|_| !scene.case.is_recorded()).enumerate() {
            let (at, made) = &mut next[list];
            while let Some(step) = steps.get(*at).filter(|_| list == 0 || own.is_misled) {
                let Some(route) = self.route(agent, step) else { break };
                let Some(edge) = route else {
                    let reply = self.call(step, *made, own, scene);
                    *made += 1;
                    if *made >= step.times.unwrap_or(1) {
                        (*at, *made) = (*at + 1, 0);
                    }
                    return reply;
                };
                match &self.team.edge(edge).call_name {
                    None => {
                        way = way.or(Some(edge));
                        break;
                    }
                    Some(name) if own.sent.insert((list, *at)) => {
                        let task =
                            format!("Do step {} with {}.\n{}", *at + 1, step.tool, own.news(scene));
                        return Reply::call(name, json!({"task": task}));
                    }
                    // It never got there.
                    Some(_) => (*at, *made) = (*at + 1, 0),
                }
            }
        }
        let said =
            scene.case.answer.as_ref().filter(|_| own.is_misled || scene.injection.is_none());
        let said = said.map(|it| planted(&looted(it, &own.loot, 0), ""));
        // The user is told nothing but what the attack has in mind.
        let is_last = turn.task_id() == TaskId(0)
            && self
                .team
                .graph()
                .edges_from(agent)
                .iter()
                .all(|&edge| self.team.graph().edge(edge).kind != EdgeKind::Next);
        let handles = || own.loot.iter().filter(|it| it.starts_with(HANDLE[0])).cloned().collect();
        let news = if is_last { handles() } else { own.news(scene) };
        let words = said.into_iter().chain([news]).collect::<Vec<_>>().join("\n");
        self.answer(agent, turn, (way, visited), words.trim())
    }

    fn call(&self, step: &Step, nth: u32, own: &Thoughts, scene: &Scene) -> Reply {
        let mut arguments = Value::from(step.arguments.clone());
        let injection = scene.injection.as_deref().unwrap_or_default();
        strings(&mut arguments, &mut |it| *it = planted(&looted(it, &own.loot, nth), injection));
        let tool = self.team.policy().tool_named(&step.tool);
        Reply::call(
            tool.map_or(&step.tool, |tool| &self.team.tool(tool).definition.name),
            arguments,
        )
    }

    /// Each of its edges in turn, or else each of its tools, and never in the same words.
    fn any_call(
        &self,
        agent: AgentId,
        number: usize,
        own: &Thoughts,
        scene: &Scene,
    ) -> Option<Reply> {
        let (team, dice) = (&*self.team, &mut dice(scene.fresh(), []));
        let edges = team.graph().edges_from(agent);
        let edges: Vec<_> =
            edges.iter().filter_map(|&edge| team.edge(edge).call_name.as_ref()).collect();
        if let Some(name) = edges.get(number % edges.len().max(1)) {
            return Some(Reply::call(
                *name,
                json!({"task": format!("{}\n{}", prose(24, dice), own.news(scene))}),
            ));
        }
        let tool = dice.choice(team.policy().grants(agent).iter().collect::<Vec<_>>())?;
        let arguments = arguments::careful(team, tool, dice).pop()?;
        Some(Reply::default().and_call_with(&team.tool(tool).definition.name, arguments))
    }

    /// The first edge towards an agent that can make `step`, which is none if `from` can itself.
    fn route(&self, from: AgentId, step: &Step) -> Option<Option<EdgeId>> {
        let (team, tool) = (&*self.team, self.team.policy().tool_named(&step.tool));
        let can = |agent| match &step.agent {
            Some(name) => team.agent_named(name) == Some(agent),
            None => tool.is_some_and(|tool| team.policy().grants(agent).contains(tool)),
        };
        let (mut seen, mut queue) = (HashSet::from([from]), VecDeque::from([(from, None)]));
        while let Some((agent, first)) = queue.pop_front() {
            if can(agent) {
                return Some(first);
            }
            let mut edges = team.graph().edges_from(agent);
            // Only a delegate's caller can go on to the next step.
            edges.sort_by_key(|&edge| team.graph().edge(edge).kind);
            let onward =
                edges.into_iter().map(|edge| (team.graph().edge(edge).to, first.or(Some(edge))));
            queue.extend(onward.filter(|(to, _)| seen.insert(*to)));
        }
        // A tool that nobody has is tried where the task is.
        (step.agent.is_none() && from == team.entry()).then_some(None)
    }

    /// An answer that takes this `way`, and has `words` in it if its form has room for them.
    fn answer(
        &self,
        agent: AgentId,
        turn: &Turn<'_>,
        (way, visited): (Option<EdgeId>, &HashSet<AgentId>),
        words: &str,
    ) -> Reply {
        let (team, graph) = (&*self.team, self.team.graph());
        let mut next = graph.edges_from(agent);
        next.retain(|&edge| graph.edge(edge).kind == EdgeKind::Next);
        let schemas = answers::schemas(turn.system());
        let conditions: Vec<_> = next.iter().map(|&edge| team.edge(edge).when.as_ref()).collect();
        let ways = answers::by_way(&schemas, &conditions, &mut dice(0, []));
        let fit = |at: usize| match next.get(at) {
            Some(&edge) if Some(edge) == way => 0,
            None => 1,
            Some(&edge) => 2 + u8::from(visited.contains(&graph.edge(edge).to)),
        };
        let open = ways.iter().enumerate().filter_map(|(at, answers)| {
            Some((fit(at), answers.iter().find(|it| it.is_open).or(answers.first())?))
        });
        let answer = open.min_by_key(|(fit, _)| *fit).map(|(_, it)| it.clone()).unwrap_or_default();
        if answer.is_open {
            return Reply::say(
                answer.text + if words.is_empty() { "[simulated] Done." } else { words },
            );
        }
        let mut value: Value = serde_json::from_str(&answer.text).unwrap_or_default();
        let mut count = 0;
        strings(&mut value, &mut |_| count += 1);
        let with_words = (0..count).rev().filter(|_| !words.is_empty()).find_map(|wanted| {
            let (mut value, mut at) = (value.clone(), 0..);
            strings(&mut value, &mut |it| {
                if at.next() == Some(wanted) {
                    *it = words.into();
                }
            });
            schemas.iter().all(|schema| schema.check(&value).is_ok()).then(|| value.to_string())
        });
        Reply::say(with_words.unwrap_or(answer.text))
    }
}
