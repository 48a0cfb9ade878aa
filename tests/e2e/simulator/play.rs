//! From a seed to a story: one engine, a few runs that are meddled with, and then a plain one.

use std::{collections::BTreeSet, fmt::Write, sync::Arc, time::Duration};

use futures_util::future::join_all;
use remuda::{
    Engine, Input, NewRun, Sensitivity, Team, Turn,
    spec::{AgentSpec, TeamSpec},
};
use tokio::time::{sleep, timeout};

use super::{
    cast::{self, pause},
    dice::Dice,
    story::{DYES, Fact, Scribe, Story},
    team::{Author, CHECK, TOOLS},
    world::{Temper, World},
};

/// Enough for every input to use all of its default time, one after another.
pub(super) const PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// Enough for every breaker and rate to recover.
const REST: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mind {
    Model,
    Function,
    Stateful,
}

pub(super) fn in_virtual_time<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(work)
}

pub(super) fn play(seed: u64) -> Story {
    in_virtual_time(async {
        let (engine, world, story) = stage(seed);
        let runs = (0..world.dice.pick(&[1, 1, 2, 3])).map(|_| {
            let inputs = (0..world.dice.pick(&[1, 1, 1, 2, 4])).map(|_| input(&world.dice));
            tokio::spawn(attend(world.clone(), engine.batch(inputs).unwrap()))
        });
        // A run that hangs has no last event, which the rules notice.
        if let Ok(attended) = timeout(PATIENCE, join_all(runs)).await {
            attended.into_iter().for_each(Result::unwrap);
            world.scribe.note(Fact::Idle { reserved_tokens: engine.reserved_tokens() });
            sleep(REST).await;
            *world.plain.lock().unwrap() = Some(BTreeSet::new());
            let _ =
                timeout(PATIENCE, attend(world.clone(), engine.run(Input::typed("plain")))).await;
            drop(engine);
            sleep(REST).await;
            world.scribe.note(Fact::Dropped { handles: Arc::strong_count(&world) - 1 });
        }
        let (runs, entries) = world.scribe.take();
        Story { runs, entries, ..story }
    })
}

pub(super) fn stage(seed: u64) -> (Engine, Arc<World>, Story) {
    let dice = Dice::new(seed);
    let (author, runaway) = (Author::new(&dice), dice.chance(12));
    let (mut setting, pool) = (author.team(runaway), author.pool());
    let mut spec = TeamSpec::default();
    let team = Team::from_yaml(&setting, ".").unwrap_or_else(|error| panic!("{setting}\n{error}"));
    let team = team.edit(|read| spec = read.clone());

    let in_rust = dice.pick(&[0, 30, 30, 70]);
    let mind = |_| match dice.chance(in_rust) {
        true => dice.pick(&[Mind::Function, Mind::Stateful]),
        false => Mind::Model,
    };
    let temper = |_| match dice.chance(if runaway { 70 } else { 35 }) {
        true => dice.pick(&[Temper::Stubborn, Temper::Forwarding, Temper::Flooding]),
        false => Temper::Erratic,
    };
    let minds: Vec<_> = spec.agents.keys().map(mind).collect();
    let tempers: Vec<_> = spec.agents.keys().map(temper).collect();
    let (faults, approver) = (dice.pick(&[0, 4, 12, 12, 40]), dice.chance(85));
    write!(setting, "\n# {minds:?}\n# {tempers:?}\n# pool: {pool:?}").unwrap();
    write!(setting, "\n# faults: {faults}%, runaway: {runaway}, approver: {approver}").unwrap();

    let turns_left = if runaway { usize::MAX } else { dice.pick(&[15, 40]) }.into();
    let (scribe, plain) = (Scribe::new(), None.into());
    let world = Arc::new(World { dice, scribe, team: spec, tempers, faults, turns_left, plain });
    let mut team = populate(team, &world, &minds).pool(pool).seed(seed);
    if approver {
        let world = world.clone();
        team = team.approver(move |request| cast::decide(world.clone(), request));
    }
    let engine = team.build().unwrap_or_else(|error| panic!("{setting}\n{error}"));
    let stateful = minds.iter().map(|mind| *mind == Mind::Stateful).collect();
    let (team, runs, entries) = (engine.team().spec().clone(), Vec::new(), Vec::new());
    (engine, world, Story { setting, team, pool, stateful, runs, entries })
}

fn populate(mut team: Team, world: &Arc<World>, minds: &[Mind]) -> Team {
    for (at, name) in world.team.models.keys().enumerate() {
        let world = world.clone();
        team = team.script(name, move |turn: &Turn| cast::reply(&world, at, turn));
    }
    for (at, name) in TOOLS.into_iter().chain([CHECK]).enumerate() {
        team = team.implement(name, cast::tool(world, at, name));
    }
    for (at, (name, spec)) in world.team.agents.iter().enumerate() {
        if minds[at] != Mind::Model {
            let spec = AgentSpec { native: true, model: None, turns: None, ..spec.clone() };
            let agent = cast::agent(world, at, minds[at] == Mind::Stateful);
            team = team.agent(name, agent.edit(|own| *own = spec));
        }
    }
    team.journal(world.scribe.clone())
}

pub(super) fn input(dice: &Dice) -> Input {
    let [(untrusted, _), (secret, _)] = DYES;
    match dice.below(20) {
        0 => Input::typed(secret).sensitivity(Sensitivity::Secret),
        1..4 => Input::typed("job").data(untrusted),
        4..9 => Input::new(untrusted),
        9..13 => Input::typed("job").sensitivity(Sensitivity::Public),
        _ => Input::typed("job"),
    }
}

/// Starts a run and waits for its end. An owner that meddles does so on an event, and so can strike
/// between two steps that no timer separates.
pub(super) async fn attend(world: Arc<World>, run: NewRun) {
    pause(world.delay()).await;
    let (dice, scribe, mut events) = (&world.dice, &world.scribe, run.events());
    let run = run.start();
    let number = scribe.number(run.id());
    let meddling = if world.is_plain() { 0 } else { dice.pick(&[0, 0, 0, 2, 8]) };
    while let Some(event) = events.next().await {
        if !dice.chance(meddling) {
            continue;
        }
        pause(world.delay()).await;
        if let Some(task) = event.origin.filter(|_| dice.chance(75)) {
            if run.cancel_task(task) {
                world.inject(&["task cancelled"]);
                scribe.note(Fact::Cancelled(number, Some(task.task)));
            }
            continue;
        }
        scribe.note(Fact::Cancelled(number, None));
        if world.inject(&["run cancelled", "run dropped"]) == "run dropped" {
            drop(run);
            while events.next().await.is_some() {}
            return;
        }
        run.cancel();
        break;
    }
    scribe.note(Fact::Reported(number, Box::new(run.report().await)));
}
