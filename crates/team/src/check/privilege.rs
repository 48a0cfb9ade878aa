//! Roles, profiles, phases, grants that expire, and the risk score.

use indexmap::IndexMap;
use remuda_policy::{
    Condition, DEFAULT_PROFILE, Expiry, Grants, Pattern, Privileges, Profile, RiskRules, Tenure,
};
use remuda_types::AgentId;

use super::{
    Checker,
    agents::{AGENTS, Granted, Matches},
};
use crate::{
    AgentSpec, ExpirySpec, ProfileSpec, RiskSpec, ToolSetSpec, bounds, problem::quoted, report::At,
};

impl<'a> Checker<'a> {
    pub(super) fn privileges(&mut self, granted: &Granted) -> Privileges {
        let (spec, matches) = (self.spec, &mut Matches::new());
        let tenures = spec.agents.iter().zip(&granted.access).enumerate();
        let tenures = tenures.filter(|(_, ((_, agent), _))| agent.plan || !agent.expire.is_empty());
        let tenures = tenures.map(|(id, ((name, agent), access))| {
            let usable = access.granted.union(&access.check.into_iter().collect());
            (AgentId::at(id), self.tenure(name, agent, &usable, matches))
        });
        Privileges {
            tenures: tenures.collect(),
            roles: self.tool_sets("roles", &spec.roles, matches),
            users: self.users(),
            profiles: self.profiles(matches),
            phases: self.tool_sets("phases", &spec.phases, matches),
            risk: self.risk(),
        }
    }

    fn tool_sets(
        &mut self,
        section: &str,
        sets: &'a IndexMap<String, ToolSetSpec>,
        matches: &mut Matches<'a>,
    ) -> Vec<(String, Grants)> {
        let section = At::top(section);
        let compile = |(name, set): (&String, &'a ToolSetSpec)| {
            (name.clone(), self.tool_set(&section, name, &set.tools, matches))
        };
        sets.iter().map(compile).collect()
    }

    fn tool_set(
        &mut self,
        section: &At<'_>,
        name: &str,
        tools: &'a [String],
        matches: &mut Matches<'a>,
    ) -> Grants {
        let at = section.key(name);
        self.name(&at, name);
        self.matching(&at.key("tools"), tools, matches)
    }

    fn users(&mut self) -> Vec<(Pattern, Vec<usize>)> {
        let (roles, users, section) = (&self.spec.roles, &self.spec.users, At::top("users"));
        if roles.is_empty() && !users.is_empty() && !self.report.doubts(&At::top("roles")) {
            self.report
                .error(&section, "`users` caps nothing without `roles`")
                .hint("declare `roles`");
            return Vec::new();
        }
        let compile = |(user, names): (&String, &Vec<String>)| {
            let at = section.key(user);
            self.name(&at, user);
            let position = |(index, name): (usize, &String)| {
                let position = roles.get_index_of(name);
                if position.is_none() {
                    self.report.unknown(&at.index(index), "roles", name, roles.keys());
                }
                position
            };
            (Pattern::new(user), names.iter().enumerate().filter_map(position).collect())
        };
        users.iter().map(compile).collect()
    }

    fn profiles(&mut self, matches: &mut Matches<'a>) -> Vec<Profile> {
        let (profiles, section) = (&self.spec.profiles, At::top("profiles"));
        if !profiles.is_empty() && !profiles.contains_key(DEFAULT_PROFILE) {
            self.report
                .error(&section, format!("no profile is called `{DEFAULT_PROFILE}`"))
                .hint("add it, with the tools of an input for which no other is chosen");
        }
        let compile = |(name, spec): (&String, &'a ProfileSpec)| {
            let at = section.key(name);
            let when = spec.when.as_ref().and_then(|source| {
                let compiled = Condition::new(source, Profile::VARIABLES);
                compiled.map_err(|why| _ = self.report.error(&at.key("when"), why)).ok()
            });
            Profile {
                name: name.clone(),
                tools: self.tool_set(&section, name, &spec.tools, matches),
                when,
            }
        };
        profiles.iter().map(compile).collect()
    }

    fn tenure(
        &mut self,
        name: &str,
        agent: &'a AgentSpec,
        usable: &Grants,
        matches: &mut Matches<'a>,
    ) -> Tenure {
        let at = AGENTS.key(name);
        let section = at.key("expire");
        let compile = |(item, &ExpirySpec { uses, after }): (&'a String, &ExpirySpec)| {
            let at = section.key(item);
            let named = self.matching(&at, std::slice::from_ref(item), matches);
            if !named.is_empty() && named.intersect(usable).is_empty() {
                let message = format!("the agent `{name}` is not granted {}", quoted(item));
                self.report.error(&at, message).hint("add it to `tools`, or remove it here");
            }
            if uses.is_none() && after.is_none() && !self.report.doubts(&at) {
                self.report.error(&at, "this grant never expires").hint("set `uses` or `after`");
            }
            self.within(&at.key("uses"), uses.unwrap_or(1), 1..=bounds::MANY);
            self.time(&at.key("after"), after);
            let key = format!("agents.{name}.expire.{item}");
            Expiry { key, tools: named, uses, after }
        };
        Tenure { plans: agent.plan, expiries: agent.expire.iter().map(compile).collect() }
    }

    fn risk(&mut self) -> Option<RiskRules> {
        let (spec, at) = (self.spec.risk, At::top("risk"));
        let RiskSpec { enabled, refusal, repeat, limit, run_inputs, run_share, .. } = spec;
        self.within(&at.key("limit"), limit, 1..=bounds::MANY);
        self.within(&at.key("tighten"), spec.tighten.unwrap_or(1), 1..=limit.max(1));
        self.within(&at.key("run_inputs"), run_inputs, 1..=bounds::MANY);
        self.share(&at.key("run_share"), Some(run_share));
        let tighten = spec.tighten();
        enabled.then_some(RiskRules { refusal, repeat, tighten, limit, run_inputs, run_share })
    }
}
