//! Least privilege over time: what narrows an agent's grants for one input, and that input's risk.
//!
//! [`Privileges`] is what a team declares, and [`Warrants`] what a run remembers. None of it can
//! allow a call: each part only takes away from the grants.

mod risk;
mod warrants;

use std::{collections::BTreeMap, time::Duration};

use remuda_types::{AgentId, Assignment, ToolId, Trust};
use serde_json::Value;

pub use self::{
    risk::{Pause, RiskRules},
    warrants::{Asked, Warrants},
};
use crate::{Condition, Grants, Pattern};

/// The role that every principal has, a missing one too.
const ANYONE: &str = "anyone";
/// The profile of an input for which no other is chosen.
pub const DEFAULT_PROFILE: &str = "default";

/// The grants for one kind of task.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Its key in the team file.
    pub name: String,
    /// The tools that it leaves to the agents.
    pub tools: Grants,
    /// The rule that chooses it, which reads [`Profile::VARIABLES`].
    pub when: Option<Condition>,
}

impl Profile {
    /// What `when` may read.
    pub const VARIABLES: &[&str] = &["task", "user"];
}

/// The end of an agent's grant, within each input.
#[derive(Clone, Debug)]
pub struct Expiry {
    /// Its whole key in the team file.
    pub key: String,
    /// The tools, which share its uses.
    pub tools: Grants,
    /// How many calls it is good for.
    pub uses: Option<u32>,
    /// For how long, from the start of the input.
    pub after: Option<Duration>,
}

/// What narrows one agent's grants.
#[derive(Clone, Debug, Default)]
pub struct Tenure {
    /// Whether each of its tasks has to declare a plan first.
    pub plans: bool,
    /// When its grants end.
    pub expiries: Vec<Expiry>,
}

/// All that a team declares to narrow its grants. The default narrows nothing and scores no risk.
#[derive(Clone, Debug, Default)]
pub struct Privileges {
    /// The tools of each role. With none, the principal caps nothing.
    pub roles: Vec<(String, Grants)>,
    /// Patterns of principals, and the positions of their roles.
    pub users: Vec<(Pattern, Vec<usize>)>,
    /// In the order in which their rules are tried.
    pub profiles: Vec<Profile>,
    /// The tools of each phase, in order.
    pub phases: Vec<(String, Grants)>,
    /// For each agent that has one.
    pub tenures: BTreeMap<AgentId, Tenure>,
    /// How risk is scored, if it is.
    pub risk: Option<RiskRules>,
}

/// What a profile is chosen by.
#[derive(Clone, Copy, Debug)]
pub struct Occasion<'a> {
    /// The profile that the operator or the calling code named.
    pub profile: Option<&'a str>,
    /// The profile of the task's intent, which its words chose.
    pub intended: Option<&'a str>,
    /// The input's task.
    pub task: &'a str,
    /// Who could have written that.
    pub trust: Trust,
    /// The user that the run acts for.
    pub principal: Option<&'a str>,
}

/// The tools that one declaration leaves, and why any other is refused.
#[derive(Clone, Debug)]
struct Ceiling {
    tools: Grants,
    rule: String,
    why: String,
}

impl Privileges {
    /// Those of `tools` that any principal is left, under any profile.
    pub fn left_of(&self, tools: &Grants) -> Grants {
        let profiled =
            self.profiles.iter().map(|it| it.tools.clone()).reduce(|all, it| all.union(&it));
        let ceilings = self.of_users(|_| true).into_iter().chain(profiled);
        ceilings.fold(tools.clone(), |left, ceiling| left.intersect(&ceiling))
    }

    /// The tools of `anyone` and of the users that are `meant`, if the team has roles.
    fn of_users(&self, is_meant: impl Fn(&Pattern) -> bool) -> Option<Grants> {
        let anyone = self.roles.iter().filter(|(name, _)| name == ANYONE);
        let users = self.users.iter().filter(|(pattern, _)| is_meant(pattern));
        let held = users.flat_map(|(_, roles)| roles).filter_map(|&role| self.roles.get(role));
        let tools =
            || anyone.chain(held).fold(Grants::default(), |all, (_, tools)| all.union(tools));
        (!self.roles.is_empty()).then(tools)
    }

    /// Whether any grant can be narrowed.
    pub fn narrows(&self) -> bool {
        !(self.roles.is_empty()
            && self.profiles.is_empty()
            && self.phases.is_empty()
            && self.tenures.is_empty())
    }

    /// Whether the tasks of `agent` have to declare a plan.
    pub fn plans(&self, agent: AgentId) -> bool {
        self.tenures.get(&agent).is_some_and(|tenure| tenure.plans)
    }

    /// The grants of `agent` that expire.
    pub fn expiries(&self, agent: AgentId) -> &[Expiry] {
        self.tenures.get(&agent).map_or(&[], |tenure| &tenure.expiries)
    }

    /// Whether the team has roles, and `users` gives this principal none of them.
    pub fn is_stranger(&self, principal: &str) -> bool {
        !self.roles.is_empty() && !self.users.iter().any(|(pattern, _)| pattern.matches(principal))
    }

    fn of_principal(&self, principal: Option<&str>) -> Option<Ceiling> {
        let tools = self.of_users(|pattern| principal.is_some_and(|name| pattern.matches(name)))?;
        let why = match principal {
            Some(_) => "The user that this run acts for has no role with this tool.",
            None => "This run acts for no user, and this tool needs one.",
        };
        Some(Ceiling { tools, rule: "roles".into(), why: why.into() })
    }

    /// Untrusted words choose a profile only within the one that the input has without them.
    fn of_occasion(&self, occasion: Occasion<'_>) -> Vec<Ceiling> {
        if self.profiles.is_empty() {
            return Vec::new();
        }
        let mut chosen = vec![self.choose(occasion, true)];
        if occasion.trust == Trust::Untrusted && occasion.profile.is_none() {
            chosen.push(self.choose(occasion, false));
        }
        let ceiling = |profile: Result<&Profile, Ceiling>| {
            profile.map_or_else(std::convert::identity, |Profile { name, tools, .. }| Ceiling {
                tools: tools.clone(),
                rule: format!("profiles.{name}"),
                why: format!("This task is held to the profile `{name}`, which lacks this tool."),
            })
        };
        chosen.into_iter().map(ceiling).collect()
    }

    /// An error leaves no tool.
    fn choose(&self, occasion: Occasion<'_>, by_words: bool) -> Result<&Profile, Ceiling> {
        let nothing =
            |rule: String, why: &str| Ceiling { tools: Grants::default(), rule, why: why.into() };
        let named = occasion.profile.or(occasion.intended.filter(|_| by_words));
        if named.is_none() {
            let (task, user) =
                (occasion.task.into(), Value::from(occasion.principal.unwrap_or("")));
            for profile in &self.profiles {
                let rule = profile.when.as_ref().filter(|when| by_words || !when.reads("task"));
                match rule.map(|when| when.holds(&[("task", &task), ("user", &user)])) {
                    Some(Ok(true)) => return Ok(profile),
                    Some(Err(_)) => {
                        let why = "The rule that chooses this task's profile failed to evaluate.";
                        return Err(nothing(format!("profiles.{}.when", profile.name), why));
                    }
                    _ => {}
                }
            }
        }
        let name = named.unwrap_or(DEFAULT_PROFILE);
        let named = self.profiles.iter().find(|profile| profile.name == name);
        named.ok_or_else(|| nothing("profiles".into(), "The team lacks this task's profile."))
    }

    /// The phase in which `tool` can be called by an input that has reached `phase`.
    fn phase_of(&self, tool: ToolId, phase: usize) -> Option<usize> {
        (phase..self.phases.len()).find(|&at| self.phases[at].1.contains(tool))
    }
}

impl<'a> Occasion<'a> {
    /// That of an input, in a run for `principal`.
    pub fn of(input: &'a Assignment, principal: Option<&'a str>) -> Self {
        let Assignment { profile, task, label, .. } = input;
        Self { profile: profile.as_deref(), intended: None, task, trust: label.trust, principal }
    }
}
