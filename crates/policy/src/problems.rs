//! What makes no sense in a contract.

use remuda_types::Effect;

use crate::{
    Approval, ArgumentRule, Contract, Measure, Per, Reach, facts::Filler, guard::Phrases,
    pattern::hint,
};

/// The keys that lead from the tool to the fault, and a message.
type Problem = (Vec<String>, String);

fn at(keys: &[&str], message: impl Into<String>) -> Problem {
    (keys.iter().map(|&key| key.into()).collect(), message.into())
}

impl Contract {
    /// What makes no sense in it: each the keys that lead there from the tool, and a message.
    pub fn problems(&self) -> Vec<(Vec<String>, String)> {
        let mut problems = Vec::new();
        if let Some(why) = self.unprovable().filter(|_| self.approval == Some(Approval::Unproven)) {
            problems.push(at(&["approval"], format!("`unproven` can prove nothing here: {why}")));
        }
        for (name, rule) in &self.arguments {
            problems.extend(self.lacks(name).map(|why| at(&["arguments", name], why)));
            let faults = faults(self, rule).into_iter().filter(|&(is_so, ..)| is_so);
            problems.extend(faults.map(|(_, key, why)| at(&["arguments", name, key], why)));
        }
        for (path, rule) in &self.terms.fields {
            let faults = [
                (path != "." && path.split('.').any(str::is_empty), PATH),
                (is_foreign(path), FOREIGN),
                (rule.vouches.as_deref().is_some_and(|kind| !is_kind(kind)), KIND),
                (rule.clearance.is_some() && rule.vouches.is_none(), "a clearance needs `vouches`"),
            ];
            let faults = faults.into_iter().filter(|&(is_so, _)| is_so);
            problems.extend(faults.map(|(_, why)| at(&["result_fields", path], why)));
        }
        if self.terms.follow_links > 0 && !self.fetches_urls() {
            problems.push(at(&["follow_links"], "only a `fetch` of URLs follows links"));
        }
        self.limit_problems(&mut problems);
        problems
    }

    fn limit_problems(&self, problems: &mut Vec<Problem>) {
        let terms = &self.terms;
        for limit in &terms.limits {
            if let Measure::Sum(path) = &limit.measure {
                let keys: Vec<_> = limit.per.keys().iter().copied().chain(["sum", path]).collect();
                let argument = path.split('.').next().unwrap_or_default();
                problems.extend(self.lacks(argument).map(|why| at(&keys, why)));
            }
        }
        let unknown = terms.resource.iter().filter_map(|name| self.lacks(name));
        problems.extend(unknown.map(|why| at(&["limits", "resource"], why)));
        let by_resource = terms.limits.iter().any(|limit| limit.per == Per::Resource);
        if by_resource && self.resource_arguments().is_empty() {
            let why = "list in `limits.resource` the arguments that name what a call changes";
            problems.push(at(Per::Resource.keys(), why));
        }
        if !by_resource && !terms.resource.is_empty() {
            problems.push(at(&["limits", "resource"], "no limit is set in `per_resource`"));
        }
        if terms.shared.is_some() && terms.limits.is_empty() {
            problems.push(at(&["limits", "shared"], "there is no limit to share"));
        }
    }

    fn fetches_urls(&self) -> bool {
        self.effect == Some(Effect::Fetch) && !matches!(self.reach, Reach::Endpoint(_))
    }

    /// Whether what a call holds may go to its destinations. A tool with no effect is yet to be given one.
    fn may_send(&self) -> bool {
        match self.effect {
            None | Some(Effect::Send | Effect::Spend) => true,
            Some(Effect::Write) => self.scope.is_none() && !matches!(self.reach, Reach::Memory(_)),
            Some(_) => false,
        }
    }

    fn lacks(&self, name: &str) -> Option<String> {
        // Such a schema can declare arguments in places other than its own `properties`.
        let composed = ["$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties"]
            .iter()
            .any(|keyword| self.schema.value().get(keyword).is_some());
        (!composed && !self.schema.properties().any(|property| property == name)).then(|| {
            format!("the tool has no parameter `{name}`{}", hint(name, self.schema.properties()))
        })
    }

    fn unprovable(&self) -> Option<&'static str> {
        match self.effect {
            Some(Effect::Send | Effect::Spend)
                if !self.arguments.iter().any(|(_, rule)| rule.is_destination()) =>
            {
                Some("no argument has `role: destination`")
            }
            Some(Effect::Admin) => Some("an `admin` tool is always held"),
            Some(Effect::Execute) if !matches!(self.reach, Reach::Sandbox { .. }) => {
                Some("an `execute` tool with no sandbox is always denied")
            }
            None => Some("a tool with no `effect` is always held"),
            Some(_) => None,
        }
    }
}

const KIND: &str = "a kind is one word of ASCII letters, digits, `_` and `-`";
const PATH: &str =
    "write the names of the fields with `.` between them, or `.` alone for the whole";
const FOREIGN: &str = "a path is names with `.` between them, such as `comments.body`: it goes \
    through lists by itself, and has no index, brackets, `$` or leading `/`; `*` is any name";

/// A path as jq, JSONPath or a JSON pointer writes it would match nothing, and so label nothing.
fn is_foreign(path: &str) -> bool {
    let is_index = |step: &str| step.parse::<usize>().is_ok();
    path.starts_with('/')
        || path.contains(['[', ']'])
        || path.split('.').any(|step| matches!(step, "$" | "**") || is_index(step))
}

/// Whether each fault is in the rule, its key, and its message.
fn faults(contract: &Contract, rule: &ArgumentRule) -> [(bool, &'static str, &'static str); 9] {
    let (goes, filled) = (rule.is_destination(), rule.from.is_some());
    let is_domain = |domain: &String| domain.split('.').all(is_kind);
    const ROLE: &str = "this needs `role: destination`";
    [
        (
            rule.clearance.is_some() && (!goes || rule.allow.is_empty() && !filled),
            "clearance",
            "a clearance needs `role: destination` and an `allow` list or `from` to apply to",
        ),
        (
            rule.clearance.is_some() && goes && !contract.may_send() && !contract.fetches_urls(),
            "clearance",
            "this limits only what is sent or fetched; here, use `when` on `label.sensitivity`",
        ),
        (rule.named_clearance.is_some() && !goes, "named_clearance", ROLE),
        (
            rule.named_clearance.is_some() && goes && !contract.may_send(),
            "named_clearance",
            "this applies only to a `send`, a `spend`, or a `write` that is not built in",
        ),
        (rule.kind.is_some() && !goes, "kind", ROLE),
        (rule.kind.as_deref().is_some_and(|kind| !is_kind(kind)), "kind", KIND),
        (
            rule.from.as_deref().is_some_and(|from| Filler::parse(from).is_none()),
            "from",
            "an argument is filled from `input.FIELD` or from `principal`",
        ),
        (
            !rule.domains.iter().all(is_domain),
            "domains",
            "write each domain alone, like `example.com`: it covers those beneath it",
        ),
        (
            rule.forbid.iter().any(|phrase| !Phrases::is_findable(phrase)),
            "forbid",
            "each item needs a letter or a digit; `deny` takes patterns",
        ),
    ]
}

fn is_kind(kind: &str) -> bool {
    !kind.is_empty()
        && kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
