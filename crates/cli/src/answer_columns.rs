//! The members of a typed answer, each of which gets a column of `--output`.

use std::collections::{BTreeMap, BTreeSet};

use remuda::EdgeKind;
use remuda_team::TeamSpec;
use serde_json::value::RawValue;

/// The properties of each `returns` that an input's answer can have been written to match.
pub(crate) fn of(team: &TeamSpec) -> Vec<String> {
    let mut onward = BTreeMap::<_, Vec<_>>::new();
    for edge in team.edges.iter().filter(|it| matches!(it.kind, EdgeKind::Handoff | EdgeKind::Next))
    {
        onward.entry(&edge.from).or_default().push(edge);
    }
    let (mut schemas, mut agents) = (Vec::new(), vec![&team.entry]);
    let mut seen = BTreeSet::from([&team.entry]);
    while let Some(name) = agents.pop() {
        let edges = onward.remove(name).unwrap_or_default();
        if !edges.iter().any(|edge| edge.kind == EdgeKind::Next && edge.when.is_none()) {
            schemas.extend(team.agents.get(name).and_then(|agent| agent.returns.as_ref()));
        }
        schemas.extend(edges.iter().flat_map(|edge| &edge.returns));
        agents.extend(edges.iter().map(|edge| &edge.to).filter(|&to| seen.insert(to)));
    }
    let properties = schemas.iter().filter_map(|schema| schema["properties"].as_object());
    let names: BTreeSet<_> = properties.flat_map(|properties| properties.keys()).collect();
    names.into_iter().cloned().collect()
}

/// The member of `answer` for each column: a string's text, nothing for null, or else its JSON.
pub(crate) fn cells(columns: &[String], answer: &str) -> Vec<String> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(answer).unwrap_or_default();
    let cell = |raw: &&RawValue| serde_json::from_str(raw.get()).unwrap_or(Some(raw.get().into()));
    columns.iter().map(|name| members.get(name).and_then(cell).unwrap_or_default()).collect()
}
