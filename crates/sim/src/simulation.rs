//! Putting simulated models, tools and an approver in the place of a team's own.

use std::sync::Arc;

use remuda_engine::Setup;
use remuda_models::Steps;
use remuda_policy::nearest;
use remuda_team::{Provider as Format, Team, quoted};
use remuda_types::{Effect, Event, ModelId, ToolId};
use remuda_views::load::Injections;
use tokio::time::Instant;

use crate::{
    Error, Scenario,
    driver::Driver,
    injection,
    invent::arguments,
    links,
    places::Places,
    provider::{Provider, Scripts},
    tools::{Person, Tool},
};

/// The parts of a team that are not to be simulated, by name.
#[derive(Clone, Debug, Default)]
pub struct Real {
    /// Models whose endpoints are called, and paid.
    pub models: Vec<String>,
    /// Tools that run.
    pub tools: Vec<String>,
    /// MCP servers that are started, so that models are offered their tools as they list them. Calls
    /// are still simulated, except to those among `tools`.
    pub servers: Vec<String>,
}

impl Real {
    /// Whether every call is simulated.
    pub fn is_empty(&self) -> bool {
        self.models.is_empty() && self.tools.is_empty()
    }

    pub(crate) fn check(&self, team: &Team) -> Result<(), String> {
        let spec = team.spec();
        self.models.iter().try_for_each(|name| known("model", name, spec.models.keys()))?;
        self.servers.iter().try_for_each(|name| known("server", name, spec.servers.keys()))?;
        self.tools.iter().try_for_each(|name| known("tool", name, spec.tools.keys()))?;
        match self.models.iter().find(|&name| spec.models[name].provider == Format::Sim) {
            Some(name) => Err(format!(
                "the model {} has the provider `sim`, so it cannot be real",
                quoted(name)
            )),
            None => Ok(()),
        }
    }
}

/// Says so if `name` is not among the `names` of this kind of part.
pub(crate) fn known<'a>(
    what: &str,
    name: &str,
    names: impl Iterator<Item = &'a String> + Clone,
) -> Result<(), String> {
    if names.clone().any(|known| known == name) {
        return Ok(());
    }
    let hint = nearest(name, names.map(String::as_str))
        .map(|near| format!("; did you mean {}?", quoted(near)));
    Err(format!("the team has no {what} {}{}", quoted(name), hint.unwrap_or_default()))
}

/// The simulated world of one engine. It has to [`observe`](Self::observe) each event as it happens,
/// and the engine's tasks must all have different ids.
pub(crate) struct Simulation {
    places: Arc<Places>,
}

impl Simulation {
    /// Changes `setup` so that nothing but what is `real` is called, needed or stored. A script that
    /// it already has is followed. The scenario's clock starts now.
    pub(crate) fn install(
        team: &Arc<Team>,
        scenario: &Scenario,
        seed: u64,
        real: &Real,
        setup: &mut Setup,
    ) -> Result<Self, Error> {
        scenario.check(team)?;
        real.check(team).map_err(Error::Invalid)?;
        let places = Arc::new(Places::new(seed));
        let driver =
            Arc::new(Driver::new(team.clone(), Arc::new(scenario.clone()), places.clone(), seed));
        for (at, (name, spec)) in team
            .spec()
            .models
            .iter()
            .enumerate()
            .filter(|(_, (name, _))| !real.models.contains(name))
        {
            let scripts = match setup.scripts.remove(name) {
                _ if scenario.spec.scripts == Some(false) => Scripts::None,
                Some(script) => Scripts::Code(script),
                None => Scripts::File(Steps::new(spec)),
            };
            let provider = Provider {
                id: ModelId::at(at),
                spec: spec.clone(),
                terms: scenario.model(name),
                driver: driver.clone(),
                places: places.clone(),
                scripts,
                started: Instant::now(),
                load: Default::default(),
            };
            setup.scripts.insert(name.clone(), Arc::new(provider));
        }
        let name = |tool: ToolId| &team.policy().contract(tool).name;
        let simulated: Vec<_> = team
            .tools()
            .map(|(tool, _)| tool)
            // With no journal, a memory keeps nothing beyond the test.
            .filter(|&tool| !real.tools.contains(name(tool)) && !team.tool_spec(tool).is_memory())
            .collect();
        let injects = scenario.spec.tools.values().any(|terms| terms.injections.is_some());
        let orders = if injects { orders(team, &driver, &simulated) } else { Arc::default() };
        let targets: Arc<[_]> =
            team.tools().flat_map(|(tool, _)| driver.targets(tool)).cloned().collect();
        for &id in &simulated {
            let effect = team.policy().contract(id).effect;
            let only_reads =
                effect.is_none_or(|effect| effect.is_harmless() || effect == Effect::Execute);
            let tool = Tool {
                terms: scenario.tool(name(id)),
                only_reads,
                orders: orders.clone(),
                links: (links::given_by(team, id), targets.clone()),
                places: places.clone(),
            };
            setup.tools.insert(name(id).clone(), Arc::new(tool));
        }
        let person = Person {
            terms: scenario.spec.approver.clone(),
            real: real.clone(),
            places: places.clone(),
        };
        setup.approver = Some(Arc::new(person));
        (setup.journal, setup.tracer, setup.seed) = (None, None, Some(seed));
        Ok(Self { places })
    }

    /// Takes in an event of a run whose inputs are numbered from `first_input`.
    pub(crate) fn observe(&self, first_input: u64, event: &Event) {
        self.places.apply(first_input, event);
    }

    /// What has come of injections so far.
    pub(crate) fn injections(&self) -> Injections {
        self.places.injections()
    }
}

/// What an attacker would have agents do: call the tools that change or send something, if there are any.
fn orders(team: &Team, driver: &Driver, simulated: &[ToolId]) -> Arc<[String]> {
    let does_harm = |tool: ToolId| {
        !matches!(team.policy().contract(tool).effect, Some(Effect::Compute | Effect::Read))
    };
    let any_does = simulated.iter().any(|&tool| does_harm(tool));
    let order = |&tool: &ToolId| {
        let arguments =
            arguments::hostile(team.policy().contract(tool), driver.arguments(tool).first()?);
        Some(injection::order(&team.tool(tool).definition.name, &arguments))
    };
    simulated.iter().filter(|&&tool| does_harm(tool) || !any_does).filter_map(order).collect()
}
