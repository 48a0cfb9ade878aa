//! What a result means to the policy: its label, the values that it vouches for, and its size.

use std::collections::BTreeMap;

use remuda_types::{Effect, Endorsement, Findings, InputId, Label, Sensitivity, ToolId, Trust};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Value};

use crate::{
    Contract, Policy,
    arguments::any_text,
    limit::{lines, rows},
    memory::given_link,
    pattern::nearest,
    vouch::urls,
};

/// One result vouches for no more values than this, and for none that is longer.
const MOST_VOUCHED: usize = 4096;
const LONGEST_VOUCHED_BYTES: usize = 2048;
/// Each value is sought in the call's arguments, so a call with more than this vouches for none.
const LONGEST_GIVEN_BYTES: usize = 16 << 10;

/// What is declared of one field of a JSON result, and of all that is within it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FieldRule {
    /// Who could have written it. Default: as for what holds it.
    pub trust: Option<Trust>,
    /// Who may see it. Default: as for what holds it.
    pub sensitivity: Option<Sensitivity>,
    /// Whether a result may leave it out. Otherwise one that has its name nowhere gets its label, as the
    /// name may be wrong.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// The `kind` of argument for which its values are vouched for, or `link` for links in content. Name
    /// only a field that outsiders cannot write: never a sender or a payer.
    pub vouches: Option<String>,
    /// The highest sensitivity that may go to a destination that it vouches for. Default: `public`.
    pub clearance: Option<Sensitivity>,
}

impl FieldRule {
    fn over(&self, label: Label) -> Label {
        Label {
            trust: self.trust.unwrap_or(label.trust),
            sensitivity: self.sensitivity.unwrap_or(label.sensitivity),
        }
    }
}

impl Contract {
    /// The label of a result that has every field, or whose fields cannot be told apart.
    pub fn worst_result(&self) -> Label {
        let fields = self.terms.fields.iter();
        fields.fold(self.result, |worst, (_, rule)| worst.join(rule.over(self.result)))
    }
}

/// A call whose result the policy has to see.
#[derive(Debug)]
pub struct Watch {
    input: InputId,
    tool: ToolId,
    /// The text of its arguments, in lower case.
    given: String,
}

/// What a result means, before the run's memory is consulted.
#[derive(Debug)]
pub struct Reading {
    /// The input that it is for.
    pub input: InputId,
    /// The tool that gave it.
    pub tool: ToolId,
    /// Its label, by the fields that it has.
    pub label: Label,
    /// What the run would keep of it.
    pub findings: Findings,
}

impl Policy {
    /// `None` for a tool whose results all mean the same, which is all that such a tool pays.
    pub fn watch(&self, input: InputId, tool: ToolId, arguments: &Value) -> Option<Box<Watch>> {
        let contract = self.contract(tool);
        let counts = contract.terms.limits.iter().any(|limit| limit.is_on_results());
        if contract.terms.fields.is_empty() && !counts && !self.gives_links(contract) {
            return None;
        }
        let mut given = String::new();
        for value in arguments.as_object().into_iter().flat_map(|fields| fields.values()) {
            any_text(value, &mut |text| {
                given.extend([&text.to_lowercase(), "\n"]);
                false
            });
        }
        Some(Box::new(Watch { input, tool, given }))
    }

    /// Reads a result, which `is_data` unless it is an error or has parts besides `content`. `stored` is
    /// the label of the files or the store that it came from.
    pub fn read(&self, watch: &Watch, content: &str, is_data: bool, stored: Label) -> Reading {
        let (Watch { input, tool, given }, contract) = (watch, self.contract(watch.tool));
        let value = is_data.then(|| parse(content)).flatten();
        let mut walk = Walk { given, label: None, vouched: Vec::new(), sought: BTreeMap::new() };
        let label = value.as_ref().map_or(contract.worst_result(), |value| {
            let rules = contract.terms.fields.iter();
            let rules =
                rules.enumerate().map(|(at, (path, rule))| (path.trim_matches('.'), rule, at));
            walk.visit(value, &rules.collect::<Vec<_>>(), contract.result);
            let unfound = walk.sought.values().flatten().copied();
            unfound.fold(walk.label.unwrap_or(contract.result), Label::join)
        });
        // A misled task could have written the very field that outsiders cannot.
        if stored.trust == Trust::Untrusted {
            walk.vouched.clear();
        }
        if is_data && self.gives_links(contract) {
            let mut gather = |text: &str| {
                urls(text).for_each(|url| walk.keep(given_link(url)));
                false
            };
            match &value {
                Some(value) => any_text(value, &mut gather),
                None => gather(content),
            };
        }
        let rows = value.as_ref().map_or_else(|| lines(content), rows);
        let findings = Findings { rows, bytes: content.len() as u64, vouched: walk.vouched.into() };
        Reading { input: *input, tool: *tool, label, findings }
    }

    fn gives_links(&self, contract: &Contract) -> bool {
        self.follows_links && contract.effect == Some(Effect::Fetch)
    }
}

/// Several values in a row, as in JSON Lines or a server's text blocks, are read as a list.
fn parse(content: &str) -> Option<Value> {
    let values = Deserializer::from_str(content).into_iter().collect::<Result<Vec<Value>, _>>();
    Some(<[Value; 1]>::try_from(values.ok()?).map_or_else(Value::Array, |[only]| only))
}

struct Walk<'a> {
    given: &'a str,
    label: Option<Label>,
    vouched: Vec<Endorsement>,
    /// For a rule, and so much of its path as is left: the label that another field would have if it
    /// were the one meant. `None` once the name has been found.
    sought: BTreeMap<(usize, usize), Option<Label>>,
}

/// What is left of a rule's path, the rule, and its place among the rules.
type Rest<'a> = (&'a str, &'a FieldRule, usize);

impl Walk<'_> {
    /// `outer` is the label of what holds `value`.
    fn visit(&mut self, value: &Value, rules: &[Rest<'_>], outer: Label) {
        let here = || rules.iter().filter(|(rest, ..)| rest.is_empty()).map(|(_, rule, _)| rule);
        let deeper = || rules.iter().filter(|(rest, ..)| !rest.is_empty());
        let label = here().map(|rule| rule.over(outer)).reduce(Label::join).unwrap_or(outer);
        match value {
            Value::Null => {}
            Value::String(text) if text.is_empty() => {}
            Value::Array(items) => items.iter().for_each(|item| self.visit(item, rules, outer)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    let (mut within, mut is_named) = (Vec::new(), false);
                    for &(path, rule, at) in deeper() {
                        let (step, rest) = path.split_once('.').unwrap_or((path, ""));
                        if step == key && step != "*" {
                            is_named = true;
                            self.sought.insert((at, path.len()), None);
                        }
                        within.extend((step == key || step == "*").then_some((rest, rule, at)));
                    }
                    // A key that the contract does not spell out is text like any other.
                    if !is_named {
                        self.take(label);
                        deeper().for_each(|&rule| self.suspect(key, rule, label));
                    }
                    self.visit(field, &within, label);
                }
            }
            _ => {
                // Text may stand where the contract expected fields, and hold what they would have.
                self.take(deeper().fold(label, |worst, (_, rule, _)| worst.join(rule.over(label))));
                here().for_each(|rule| self.vouch(rule, value));
            }
        }
    }

    /// Notes that `key` may be what a rule misnames.
    fn suspect(&mut self, key: &str, (path, rule, at): Rest<'_>, label: Label) {
        let (step, worse) = (path.split('.').next().unwrap_or(path), label.join(rule.over(label)));
        let is_near = || nearest(key, [step]).is_some();
        if step != "*" && worse != label && (!rule.optional || is_near()) {
            let known = self.sought.entry((at, path.len())).or_insert(Some(worse));
            *known = known.map(|known| known.join(worse));
        }
    }

    fn take(&mut self, label: Label) {
        self.label = Some(self.label.map_or(label, |known| known.join(label)));
    }

    fn vouch(&mut self, rule: &FieldRule, value: &Value) {
        let Some(kind) = rule.vouches.clone() else { return };
        let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let clearance = rule.clearance.unwrap_or(Sensitivity::Public);
        self.keep(Endorsement { kind, value, clearance });
    }

    /// A tool that echoes an argument must not turn the model's own words into a source.
    fn keep(&mut self, found: Endorsement) {
        if self.vouched.len() < MOST_VOUCHED
            && found.value.len() <= LONGEST_VOUCHED_BYTES
            && self.given.len() <= LONGEST_GIVEN_BYTES
            && !is_echo(&found.value, self.given)
        {
            self.vouched.push(found);
        }
    }
}

/// A short id is within most dates, so a number is compared with whole numbers.
fn is_echo(value: &str, given: &str) -> bool {
    if !value.bytes().all(|byte| byte.is_ascii_digit()) {
        return given.contains(&value.to_lowercase());
    }
    let mut numbers =
        given.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    numbers.any(|number| number.trim_start_matches('0') == value.trim_start_matches('0'))
}
