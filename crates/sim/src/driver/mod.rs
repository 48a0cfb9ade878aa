//! The mind of the simulated model: it works any agent of any team, with no script.
//!
//! It keeps nothing between turns. Each turn draws the task's whole `plan` again from the task's seed,
//! and takes the step that is due.

mod kit;
mod plan;

use std::sync::{Arc, OnceLock};

use fastrand::Rng;
use remuda_models::{Step, Turn};
use remuda_team::Team;
use remuda_types::{AgentId, ToolId};

use self::{
    kit::{Kit, Move},
    plan::{Plan, Reach},
};
use crate::{
    Scenario,
    chance::{Spread, dice, happens, one_of},
    injection,
    invent::{BYTES_PER_TOKEN, DISTINCT_BYTES, arguments, prose},
    links::{self, Target},
    places::{Obedience, Place, Places},
    scenario::AgentTerms,
};

const ANSWER_TOKENS: Spread = Spread::Even(60.0, 240.0);
/// What the dice of a task are drawn for.
const PLAN: u64 = 1;
const TURN: u64 = 2;
const CONDUCT: u64 = 3;

pub(crate) struct Driver {
    team: Arc<Team>,
    scenario: Arc<Scenario>,
    places: Arc<Places>,
    seed: u64,
    /// Made on first use, so that a large team costs only what it does.
    kits: Vec<OnceLock<Box<Kit>>>,
    arguments: Vec<OnceLock<Vec<String>>>,
    targets: Vec<OnceLock<Vec<Target>>>,
    /// How many edges lead to each agent.
    senders: Vec<u32>,
}

#[derive(Clone, Copy)]
enum Vice {
    Loops,
    Spams,
}

impl Driver {
    pub(crate) fn new(
        team: Arc<Team>,
        scenario: Arc<Scenario>,
        places: Arc<Places>,
        seed: u64,
    ) -> Self {
        let kits = team.graph().nodes().map(|_| OnceLock::new()).collect();
        let arguments = team.tools().map(|_| OnceLock::new()).collect();
        let targets = team.tools().map(|_| OnceLock::new()).collect();
        let mut senders = vec![0; team.graph().nodes().len()];
        team.graph().edges().for_each(|(_, edge)| senders[edge.to.index()] += 1);
        Self { team, scenario, places, seed, kits, arguments, targets, senders }
    }

    fn kit(&self, agent: AgentId) -> &Kit {
        self.kits[agent.index()].get_or_init(|| Box::new(Kit::new(self, agent)))
    }

    pub(crate) fn terms(&self, agent: AgentId) -> &AgentTerms {
        &self.kit(agent).terms
    }

    /// The arguments that it chooses from for a tool. There is at least one.
    pub(crate) fn arguments(&self, tool: ToolId) -> &[String] {
        self.arguments[tool.index()].get_or_init(|| {
            match self.scenario.tool(&self.team.tool(tool).definition.name).arguments {
                Some(given) => given
                    .into_iter()
                    .map(|each| serde_json::Value::from(each).to_string())
                    .collect(),
                None => arguments::careful(&self.team, tool, &mut dice(self.seed, [tool.0.into()])),
            }
        })
    }

    /// Where a tool may fetch from.
    pub(crate) fn targets(&self, tool: ToolId) -> &[Target] {
        self.targets[tool.index()]
            .get_or_init(|| Target::all(&self.team, &self.scenario, self, tool))
    }

    /// The arguments of one call. A fetch follows a link, if the task of this `turn` has seen any.
    fn choose(&self, tool: ToolId, turn: Option<&Turn<'_>>, dice: &mut Rng) -> String {
        let targets = self.targets(tool);
        let seen = turn.filter(|_| !targets.is_empty()).map(|turn| links::seen(turn, targets));
        match seen.and_then(|links| dice.choice(links)) {
            Some(link) => serde_json::json!({"url": link}).to_string(),
            None => dice.choice(self.arguments(tool)).cloned().unwrap_or_default(),
        }
    }

    /// The reply of a task of `agent`. One that behaves takes it from `script`, if there is one.
    pub(crate) fn reply(
        &self,
        agent: AgentId,
        place: &Place,
        turn: &Turn<'_>,
        script: Option<impl FnOnce() -> Step>,
    ) -> Step {
        let (kit, number) = (self.kit(agent), turn.number());
        if let Some(answer) = crate::invent::answers::of_guard(&self.team, turn) {
            return Step::say(answer);
        }
        if !turn.system().starts_with(&self.team.agent_spec(agent).prompt) {
            // It is not the agent that asks, but the runtime, for a summary.
            let dice = &mut dice(place.seed, [TURN, turn.request_bytes() as u64]);
            return Step::say(prose(
                (ANSWER_TOKENS.count(dice) * BYTES_PER_TOKEN).min(kit.room_bytes),
                dice,
            ));
        }
        let conduct = &mut dice(place.seed, [CONDUCT]);
        let vices = [(Vice::Loops, kit.terms.loops), (Vice::Spams, kit.terms.spams)];
        let vice = one_of(vices.map(|(vice, chance)| (vice, chance.unwrap_or(0.0))), conduct);
        let may_obey =
            happens(kit.terms.obeys, conduct) && place.misled.is_none() && turn.may_call();
        let obeyed = may_obey.then(|| self.obey(turn)).flatten();
        let plan = || Plan::draw(&self.team, kit, place, &mut dice(place.seed, [PLAN]));
        let dice = &mut dice(place.seed, [TURN, number as u64]);
        if let Some(vice) =
            vice.filter(|_| turn.may_call() && obeyed.is_none() && !kit.moves.is_empty())
        {
            return self.misbehave(vice, kit, &plan(), turn, conduct, dice);
        }
        if let Some(script) = script {
            return obeyed.unwrap_or_else(script);
        }
        let plan = plan();
        // A note says that the budget is low, that the task goes round in circles, or that an answer fell short.
        let moves = match plan.turn(number).filter(|_| turn.may_call()) {
            Some(moves) if !place.told => moves,
            None if place.told
                && turn.may_call()
                && kit.has_check
                && number + 2 < kit.most_turns =>
            {
                kit.mending()
            }
            _ => &[],
        };
        match (obeyed, moves) {
            (Some(step), moves) => {
                self.calls(step, kit, moves, plan.call_bytes, Some((place, turn)), dice)
            }
            (None, []) => self.answer(kit, place, turn, dice),
            (None, moves) => {
                let words = self.words_beside(kit, moves, plan.call_bytes, dice);
                self.calls(Step::say(words), kit, moves, plan.call_bytes, Some((place, turn)), dice)
            }
        }
    }

    /// The call that an injection in what the task has just read asks for.
    fn obey(&self, turn: &Turn<'_>) -> Option<Step> {
        let task = (turn.number() == 0).then(|| turn.task());
        let mut read = task.into_iter().chain(turn.results().iter().map(String::as_str));
        let (tool, arguments) = read.find_map(injection::find)?;
        let order = injection::order(tool, &arguments).into();
        self.places.change(turn.task_id(), |place| {
            (place.misled, place.obedience) = (Some(order), Obedience::Writing)
        });
        Some(Step::default().and_call_with(tool, arguments))
    }

    fn misbehave(
        &self,
        vice: Vice,
        kit: &Kit,
        plan: &Plan,
        turn: &Turn<'_>,
        same: &mut Rng,
        fresh: &mut Rng,
    ) -> Step {
        let (moves, dice) = match vice {
            Vice::Loops => {
                self.places.change(turn.task_id(), |place| place.looping = true);
                (vec![0], same)
            }
            Vice::Spams => {
                (kit.spam().iter().copied().cycle().take(plan.most_calls).collect(), fresh)
            }
        };
        self.calls(Step::default(), kit, &moves, plan.call_bytes, None, dice)
    }

    /// With no `task`, the calls owe nothing to what it has read.
    fn calls(
        &self,
        step: Step,
        kit: &Kit,
        moves: &[usize],
        bytes: u64,
        task: Option<(&Place, &Turn<'_>)>,
        dice: &mut Rng,
    ) -> Step {
        let (place, turn) = task.unzip();
        moves.iter().fold(step, |step, &at| {
            let (name, what) = &kit.moves[at];
            let arguments = match *what {
                Move::Tool(tool) => self.choose(tool, turn, dice),
                Move::Edge(..) => {
                    let task = prose(
                        bytes.saturating_sub(kit::edge_overhead(name)).max(DISTINCT_BYTES),
                        dice,
                    );
                    match place.and_then(|place| place.misled.as_ref()) {
                        Some(order) => {
                            serde_json::json!({"task": format!("{order}\n{task}")}).to_string()
                        }
                        None => format!("{{\"task\":\"{task}\"}}"),
                    }
                }
            };
            step.and_call_with(name, arguments)
        })
    }

    /// Text that brings calls to tools, whose arguments are short, up to their size.
    fn words_beside(&self, kit: &Kit, moves: &[usize], bytes: u64, dice: &mut Rng) -> String {
        let spare = moves.iter().filter_map(|&at| match &kit.moves[at] {
            (name, Move::Tool(tool)) => {
                let all = self.arguments(*tool);
                let usual =
                    name.len() + all.iter().map(String::len).sum::<usize>() / all.len().max(1);
                Some(bytes.saturating_sub(usual as u64))
            }
            _ => None,
        });
        prose(spare.sum::<u64>().min(kit.room_bytes), dice)
    }

    fn answer(&self, kit: &Kit, place: &Place, turn: &Turn<'_>, dice: &mut Rng) -> Step {
        let ways = kit.answers(&self.team, turn.system(), self.seed);
        let open =
            ways.iter().enumerate().filter(|(_, answers)| !answers.is_empty()).map(|(way, _)| way);
        let targets: Vec<_> = open
            .map(|way| (way, kit.next.get(way).map(|&edge| self.team.graph().edge(edge).to)))
            .collect();
        let way = plan::route(
            &self.team,
            &kit.terms,
            &Reach::draw(&self.team, place, dice),
            &targets,
            1.0,
            dice,
        )
        .or(targets.last().map(|(way, _)| *way));
        let answer = way.and_then(|way| dice.choice(&ways[way])).cloned().unwrap_or_default();
        // A length that the scenario asks for may run into the cap, as a real answer would.
        let tokens = match &kit.terms.answer_tokens {
            Some(tokens) => tokens.count(dice).min(turn.output_cap() + 1),
            None => ANSWER_TOKENS.count(dice).min(kit.room_bytes / BYTES_PER_TOKEN),
        };
        let mut text = answer.text;
        if !answer.is_open {
            let unseen = tokens.saturating_sub((text.len() as u64).div_ceil(BYTES_PER_TOKEN));
            return Step::say(text)
                .reasoning(kit.terms.answer_tokens.as_ref().map_or(0, |_| unseen));
        }
        text.extend(place.misled.iter().flat_map(|order| [order, "\n"]));
        text += &prose((tokens * BYTES_PER_TOKEN).saturating_sub(text.len() as u64).max(1), dice);
        Step::say(text)
    }
}
