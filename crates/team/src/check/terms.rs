//! The conditions and cumulative limits of a contract.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use remuda_policy::{Amount, Condition, Contract, LINK, Limit, Measure, Per, Terms};

use super::Checker;
use crate::{TeamSpec, ToolLimits, ToolSpec, problem::quoted, report::At};

/// For each name in a `limits.shared`: the first tool that has it, and that tool's limits.
pub(super) type Shared = HashMap<String, (String, Vec<Limit>)>;

/// The kinds that results vouch for, and how many arguments have each kind.
pub(super) struct Kinds<'a> {
    vouched: BTreeSet<&'a str>,
    taken: BTreeMap<&'a str, usize>,
}

impl<'a> Kinds<'a> {
    pub(super) fn of(spec: &'a TeamSpec) -> Self {
        let fields = spec.tools.values().flat_map(|tool| tool.result_fields.values());
        let mut taken = BTreeMap::from([(LINK, 1)]);
        for rule in spec.tools.values().flat_map(|tool| tool.arguments.values()) {
            rule.kind.iter().for_each(|kind| *taken.entry(kind).or_default() += 1);
        }
        Self { vouched: fields.filter_map(|rule| rule.vouches.as_deref()).collect(), taken }
    }
}

impl Checker<'_> {
    /// A misspelt kind would have calls held with no sign of why.
    pub(super) fn unmatched_kinds(&mut self, at: &At<'_>, spec: &ToolSpec, kinds: &Kinds<'_>) {
        let Kinds { vouched, taken } = kinds;
        for (path, rule) in &spec.result_fields {
            if let Some(kind) = rule.vouches.as_deref().filter(|it| !taken.contains_key(it)) {
                let message = format!("no argument has the kind {}", quoted(kind));
                self.report
                    .warning(&at.key("result_fields").key(path).key("vouches"), message)
                    .suggest(kind, taken.keys().copied());
            }
        }
        // Arguments that have one kind share what a person endorses.
        let is_alone = |kind: &&str| !vouched.contains(kind) && taken.get(kind) == Some(&1);
        for (name, rule) in spec.arguments.iter().filter(|_| !vouched.is_empty()) {
            if let Some(kind) = rule.kind.as_deref().filter(is_alone) {
                let message = format!("no result vouches for the kind {}", quoted(kind));
                self.report
                    .warning(&at.key("arguments").key(name).key("kind"), message)
                    .suggest(kind, vouched.iter().copied());
            }
        }
    }

    pub(super) fn contract_terms(&mut self, at: &At<'_>, spec: &ToolSpec) -> Terms {
        let mut condition = |key, source: &Option<String>| {
            let compiled = Condition::new(source.as_ref()?, &Terms::VARIABLES);
            let message = |why| format!("`{key}` is not a valid condition: {why}");
            compiled.map_err(|why| _ = self.report.error(&at.key(key), message(why))).ok()
        };
        Terms {
            min_trust: spec.min_trust,
            when: condition("when", &spec.when),
            ask_when: condition("ask_when", &spec.ask_when),
            fields: spec.result_fields.clone().into_iter().collect(),
            limits: self.totals(at, &spec.limits),
            resource: spec.limits.resource.clone(),
            shared: spec.limits.shared.clone(),
            follow_links: spec.follow_links,
        }
    }

    fn totals(&mut self, at: &At<'_>, run: &ToolLimits) -> Vec<Limit> {
        use Measure::{BytesRead, BytesSent, Calls, RowsRead, RowsSent};
        let mut limits = Vec::new();
        let mut add = |per: Per, counts: &[Option<u64>], sums: &IndexMap<String, f64>| {
            let measures =
                [Calls, RowsRead, BytesRead, RowsSent, BytesSent].into_iter().zip(counts);
            limits.extend(measures.filter_map(|(measure, &most)| {
                Some(Limit { per, measure, most: Amount::whole(most?) })
            }));
            for (path, &most) in sums {
                match Amount::limit(most) {
                    Some(most) => {
                        limits.push(Limit { per, measure: Measure::Sum(path.clone()), most })
                    }
                    None => {
                        let keys = [per.keys(), &["sum", path]].concat();
                        self.beneath(at, &keys, "a limit must be a number from 0 to 10^18".into());
                    }
                }
            }
        };
        let counts = [run.calls, run.rows_read, run.bytes_read, run.rows_sent, run.bytes_sent];
        add(Per::Run, &counts, &run.sum);
        if let Some(it) = &run.per_input {
            let counts = [it.calls, it.rows_read, it.bytes_read, it.rows_sent, it.bytes_sent];
            add(Per::Input, &counts, &it.sum);
        }
        if let Some(it) = &run.per_resource {
            add(Per::Resource, &[it.calls], &it.sum);
        }
        limits
    }

    /// Tools that count together must count the same things.
    pub(super) fn shares(&mut self, at: &At<'_>, contract: &Contract, shared: &mut Shared) {
        let Terms { shared: Some(name), limits, .. } = &contract.terms else { return };
        let (first, theirs) =
            shared.entry(name.clone()).or_insert_with(|| (contract.name.clone(), limits.clone()));
        if theirs != limits {
            let message =
                format!("these limits differ from those of {}, which shares them", quoted(first));
            self.report.error(&at.key("limits").key("shared"), message);
        }
    }

    /// Reports an error at keys such as `arguments`, `to` and `allow`.
    pub(super) fn beneath(&mut self, at: &At<'_>, keys: &[impl AsRef<str>], message: String) {
        match keys {
            [first, rest @ ..] => self.beneath(&at.key(first.as_ref()), rest, message),
            [] => _ = self.report.error(at, message),
        }
    }
}
