//! What is left of the grants for each input of a run.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use remuda_types::{AgentId, EventKind, InputId, Origin, TaskId, ToolId, Verdict};

use super::{Ceiling, Expiry, Occasion, Privileges, risk::Risk};
use crate::{Grants, Policy, Ruling};

/// A call, as far as the narrowing of grants goes by it.
#[derive(Clone, Copy, Debug)]
pub struct Asked<'a> {
    /// The task that makes it.
    pub origin: Origin,
    /// Its number in that task.
    pub call: u32,
    /// The tool.
    pub tool: ToolId,
    /// Whether the agent's `until` makes it, which needs no grant and is in nobody's plan.
    pub check: bool,
    /// The grants of the callers, where the task came over an edge with `rights: caller`.
    pub cap: Option<&'a Grants>,
    /// The run's clock.
    pub now: Duration,
}

/// A task, as the tasks beneath it inherit from it.
#[derive(Clone, Debug)]
struct Link {
    agent: AgentId,
    parent: Option<TaskId>,
    /// Whether its parent's grants cap its own.
    capped: bool,
    plan: Option<Grants>,
}

#[derive(Clone, Debug, Default)]
struct Warrant {
    started: Option<Duration>,
    profiles: Vec<Ceiling>,
    phase: usize,
    /// Kept only in a team that has a tenure.
    tasks: BTreeMap<TaskId, Link>,
    /// For each agent's expiries, the calls that used them: one that is decided again counts once.
    uses: BTreeMap<(AgentId, usize), BTreeSet<(TaskId, u32)>>,
}

/// What a run remembers of its inputs' privileges. It is a fold of the run's events.
#[derive(Clone, Debug, Default)]
pub struct Warrants {
    roles: Option<Ceiling>,
    inputs: BTreeMap<InputId, Warrant>,
    pub(super) risk: Risk,
}

impl Warrants {
    /// Caps every grant by the roles of the run's principal.
    pub fn act_for(&mut self, policy: &Policy, principal: Option<&str>) {
        self.roles = policy.privileges().of_principal(principal);
    }

    /// Notes that an input starts, unless it has before.
    pub fn start(&mut self, policy: &Policy, input: InputId, now: Duration) {
        if policy.privileges().narrows() {
            self.inputs.entry(input).or_default().started.get_or_insert(now);
        }
    }

    /// Chooses the profile of an input that has started.
    pub fn choose(&mut self, policy: &Policy, input: InputId, occasion: Occasion<'_>) {
        if let Some(warrant) = self.inputs.get_mut(&input) {
            warrant.profiles = policy.privileges().of_occasion(occasion);
        }
    }

    /// Notes that `parent` has sent `task`, over an edge that has `rights: caller` if `capped`.
    pub fn sent(&mut self, policy: &Policy, task: Origin, parent: Option<TaskId>, capped: bool) {
        let matters = !policy.privileges().tenures.is_empty();
        if let Some(warrant) = self.inputs.get_mut(&task.input).filter(|_| matters) {
            let link = warrant.tasks.entry(task.task);
            link.or_insert(Link { agent: task.agent, parent, capped, plan: None }).capped = capped;
        }
    }

    /// Forgets an input that will make no more calls.
    pub fn close(&mut self, input: InputId) {
        self.inputs.remove(&input);
        self.risk.close(input);
    }

    /// Takes in an event of a task.
    pub fn apply(&mut self, policy: &Policy, origin: Origin, kind: &EventKind) {
        self.risk.apply(policy, origin.input, kind);
        let Some(warrant) = self.inputs.get_mut(&origin.input) else { return };
        match *kind {
            EventKind::CallDecided { call, tool, verdict: Verdict::Allow, .. } => {
                warrant.use_up(policy.privileges(), origin.task, call, tool);
            }
            EventKind::Planned { ref tools, .. } => {
                let Some(Link { plan, .. }) = warrant.tasks.get_mut(&origin.task) else { return };
                let named: Grants =
                    tools.iter().filter_map(|name| policy.tool_named(name)).collect();
                *plan = Some(plan.as_ref().map_or(named.clone(), |plan| plan.intersect(&named)));
            }
            _ => {}
        }
    }

    /// Whether a task may do nothing until it has declared a plan.
    pub fn owes_plan(&self, policy: &Policy, task: Origin) -> bool {
        let link = || self.inputs.get(&task.input)?.tasks.get(&task.task);
        policy.privileges().plans(task.agent) && link().is_none_or(|link| link.plan.is_none())
    }

    /// Refuses a call to a tool that is not granted, or no longer is, and names those that are left.
    pub fn admit(&self, policy: &Policy, asked: Asked<'_>) -> Result<(), Ruling> {
        let Asked { origin, tool, check, cap, .. } = asked;
        let ungranted = |tool| policy.ungranted(origin.agent, tool, cap);
        let refusal = ungranted(tool).filter(|_| !check).or_else(|| self.narrowed(policy, asked));
        let is_left = |tool| {
            ungranted(tool).is_none()
                && self.narrowed(policy, Asked { tool, check: false, ..asked }).is_none()
        };
        match refusal {
            None => Ok(()),
            Some(ruling) if &*ruling.rule == NO_PLAN => Err(ruling),
            Some(ruling) => Err(policy.offering(ruling, origin.agent, is_left)),
        }
    }

    fn narrowed(&self, policy: &Policy, asked: Asked<'_>) -> Option<Ruling> {
        let (privileges, Asked { origin, tool, .. }) = (policy.privileges(), asked);
        let Some(warrant) = self.inputs.get(&origin.input) else {
            let unknown = Ruling::new("profiles", "This input has ended.");
            return privileges.narrows().then_some(unknown);
        };
        let mut ceilings = self.roles.iter().chain(&warrant.profiles);
        if let Some(Ceiling { rule, why, .. }) = ceilings.find(|it| !it.tools.contains(tool)) {
            return Some(Ruling::new(&**rule, &**why));
        }
        if !asked.check && self.owes_plan(policy, origin) {
            return Some(Ruling::no_plan());
        }
        let mut plans = warrant.lineage(origin.task).filter_map(|link| link.plan.as_ref());
        if !asked.check && plans.any(|plan| !plan.contains(tool)) {
            let why = "This tool is outside the plan of this task or of one above it.";
            return Some(Ruling::new("plan", why));
        }
        warrant.out_of_phase(privileges, tool).or_else(|| warrant.expired(privileges, asked))
    }
}

/// The rule that refuses what a task does before it has the plan that it owes.
pub(super) const NO_PLAN: &str = "agents.plan";

impl Ruling {
    /// Why a task that owes a plan may do nothing else.
    pub fn no_plan() -> Self {
        Self::new(NO_PLAN, "This task has no plan yet. Declare one, then make this call again.")
    }
}

impl Warrant {
    /// A task and all above it. Each parent's id is the lower, so a damaged run makes no circle.
    fn lineage(&self, task: TaskId) -> impl Iterator<Item = &Link> {
        let above = |&(task, link): &(&TaskId, &Link)| {
            self.tasks.get_key_value(&link.parent.filter(|parent| parent < task)?)
        };
        std::iter::successors(self.tasks.get_key_value(&task), above).map(|(_, link)| link)
    }

    /// The expiries that a call comes under: its agent's, and those of the callers that cap it.
    fn expiries<'a>(
        &self,
        privileges: &'a Privileges,
        task: TaskId,
        tool: ToolId,
    ) -> impl Iterator<Item = ((AgentId, usize), &'a Expiry)> {
        let mut caps = true;
        let holders =
            self.lineage(task).take_while(move |link| std::mem::replace(&mut caps, link.capped));
        let all = holders.flat_map(|&Link { agent, .. }| {
            privileges
                .expiries(agent)
                .iter()
                .enumerate()
                .map(move |(at, expiry)| ((agent, at), expiry))
        });
        all.filter(move |(_, expiry)| expiry.tools.contains(tool))
    }

    fn expired(&self, privileges: &Privileges, asked: Asked<'_>) -> Option<Ruling> {
        let (task, age) =
            (asked.origin.task, asked.now.saturating_sub(self.started.unwrap_or_default()));
        self.expiries(privileges, task, asked.tool).find_map(
            |(id, Expiry { key, uses, after, .. })| {
                let used = self.uses.get(&id);
                let others = used
                    .map_or(0, |used| used.len() - usize::from(used.contains(&(task, asked.call))));
                if let Some(most) = uses.filter(|&most| others >= most as usize) {
                    let why = format!(
                        "The grant of this tool was good for {most} use(s), which are spent."
                    );
                    return Some(Ruling::new(format!("{key}.uses"), why));
                }
                after.filter(|&after| age >= after).map(|after| {
                    let why =
                        format!("The grant of this tool ended {after:?} after the input began.");
                    Ruling::new(format!("{key}.after"), why)
                })
            },
        )
    }

    fn out_of_phase(&self, privileges: &Privileges, tool: ToolId) -> Option<Ruling> {
        let (now, _) = privileges.phases.get(self.phase)?;
        privileges.phase_of(tool, self.phase).is_none().then_some(())?;
        let (past, _) = privileges.phases.iter().rfind(|(_, tools)| tools.contains(tool))?;
        let why = format!(
            "This tool belongs to the phase `{past}`, and the work has moved on to `{now}`."
        );
        Some(Ruling::new(format!("phases.{past}"), why))
    }

    fn use_up(&mut self, privileges: &Privileges, task: TaskId, call: u32, tool: ToolId) {
        self.phase = privileges.phase_of(tool, self.phase).unwrap_or(self.phase);
        let counted =
            self.expiries(privileges, task, tool).filter(|(_, expiry)| expiry.uses.is_some());
        for id in counted.map(|(id, _)| id).collect::<Vec<_>>() {
            self.uses.entry(id).or_default().insert((task, call));
        }
    }
}
