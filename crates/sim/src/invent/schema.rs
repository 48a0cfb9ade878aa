//! Values that are likely to match a JSON Schema. The caller checks them, and asks again.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::{matching, prose, word};

/// Past this depth nothing optional is added, so that a schema which refers to itself ends.
const USUAL_DEPTH: u32 = 4;
const MOST_DEPTH: u32 = 64;
/// The most values and references in one value, and the most characters in one string.
const MOST_STEPS: u32 = 20_000;

pub(crate) struct Inventor<'a> {
    dice: &'a mut Rng,
    /// Values to prefer where they are of the right type.
    hints: &'a [Value],
    steps: u32,
}

/// What must all hold of one value, each with the schema that its references point into.
type Rules<'s> = Vec<(&'s Value, &'s Value)>;

/// The first that any of the rules gives for `keyword`.
fn keyword<'s>(rules: &Rules<'s>, keyword: &str) -> Option<&'s Value> {
    rules.iter().find_map(|(rule, _)| rule.get(keyword))
}

/// The tightest that the rules give for a bound.
fn bound(rules: &Rules<'_>, keyword: &str, tighter: fn(f64, f64) -> f64) -> Option<f64> {
    rules.iter().filter_map(|(rule, _)| rule.get(keyword)?.as_f64()).reduce(tighter)
}

fn beneath<'s>(rules: &Rules<'s>, part: impl Fn(&'s Value) -> Option<&'s Value>) -> Rules<'s> {
    rules.iter().filter_map(|&(rule, root)| Some((part(rule)?, root))).collect()
}

fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl<'a> Inventor<'a> {
    pub(crate) fn new(dice: &'a mut Rng, hints: &'a [Value]) -> Self {
        Self { dice, hints, steps: MOST_STEPS }
    }

    /// A value for all of `schemas` at once.
    pub(crate) fn invent<'s>(mut self, schemas: impl IntoIterator<Item = &'s Value>) -> Value {
        self.value(schemas.into_iter().map(|schema| (schema, schema)).collect(), "", 0)
    }

    fn value(&mut self, rules: Rules<'_>, name: &str, depth: u32) -> Value {
        let rules = self.gather(rules);
        if self.steps == 0 || depth > MOST_DEPTH {
            return Value::Null;
        }
        self.steps -= 1;
        let choices =
            keyword(&rules, "enum").or(keyword(&rules, "examples").filter(|_| self.dice.bool()));
        if let Some(value) = keyword(&rules, "const").or_else(|| self.dice.choice(listed(choices?)))
        {
            return value.clone();
        }
        let kind = self.kind(&rules);
        let fits = |hint: &&Value| match kind {
            Some("string") => hint.is_string(),
            Some("number" | "integer") => hint.is_number(),
            kind => kind.is_none(),
        };
        let hints: Vec<_> = self.hints.iter().filter(fits).collect();
        // With no type to go by, a condition can hardly be evaluated on anything else.
        if let Some(hint) = self.dice.choice(hints).filter(|_| kind.is_none() || self.dice.bool()) {
            return hint.clone();
        }
        match kind {
            Some("object") => self.object(&rules, depth),
            Some("array") => self.array(&rules, name, depth),
            Some("integer") => self.number(&rules, Some(1.0)),
            Some("number") => self.number(&rules, None),
            Some("boolean") => self.dice.bool().into(),
            Some("null") => Value::Null,
            _ => self.string(&rules, name).into(),
        }
    }

    /// Adds what references and `allOf` bring in, and one branch of each choice.
    fn gather<'s>(&mut self, mut rules: Rules<'s>) -> Rules<'s> {
        let mut next = 0;
        while let Some(&(rule, root)) = rules.get(next).filter(|_| self.steps > 0) {
            (next, self.steps) = (next + 1, self.steps - 1);
            let target = rule["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?));
            let chosen = ["anyOf", "oneOf"].map(|choice| self.dice.choice(listed(&rule[choice])));
            let branch: &[_] = if self.dice.bool() { &["if", "then"] } else { &["else"] };
            let more = target
                .into_iter()
                .chain(listed(&rule["allOf"]))
                .chain(chosen.into_iter().flatten());
            rules.extend(
                more.chain(branch.iter().filter_map(|part| rule.get(part)))
                    .map(|rule| (rule, root)),
            );
        }
        rules
    }

    fn kind<'s>(&mut self, rules: &Rules<'s>) -> Option<&'s str> {
        let implied = [
            ("properties", "object"),
            ("required", "object"),
            ("items", "array"),
            ("minimum", "number"),
            ("maximum", "number"),
        ];
        match keyword(rules, "type") {
            Some(Value::Array(kinds)) => self.dice.choice(kinds)?.as_str(),
            Some(kind) => kind.as_str(),
            None => implied
                .into_iter()
                .find(|(sign, _)| keyword(rules, sign).is_some())
                .map(|(_, kind)| kind),
        }
    }

    fn object(&mut self, rules: &Rules<'_>, depth: u32) -> Value {
        let required = rules.iter().flat_map(|(rule, _)| listed(&rule["required"]));
        let mut names: Vec<String> =
            required.filter_map(|name| Some(name.as_str()?.into())).collect();
        let fewest = self.size(rules, "minProperties", "maxProperties", 0);
        // A condition may read what a schema leaves optional.
        let chance = if self.hints.is_empty() { 0.25 } else { 0.75 };
        for name in
            rules.iter().filter_map(|(rule, _)| rule["properties"].as_object()).flat_map(Map::keys)
        {
            let wanted = names.len() < fewest || depth < USUAL_DEPTH && self.dice.f64() < chance;
            if wanted && !names.contains(name) {
                names.push(name.clone());
            }
        }
        let patterns = keyword(rules, "patternProperties").and_then(Value::as_object);
        let pattern = patterns.and_then(|patterns| patterns.iter().next());
        while names.len() < fewest {
            let name = pattern.and_then(|(pattern, _)| matching(pattern, 6, self.dice));
            names.push(name.unwrap_or_else(|| word(self.dice)));
        }
        let member = |name: String| {
            let rules = beneath(rules, |rule| {
                rule["properties"]
                    .get(&name)
                    .or(pattern.map(|(_, rule)| rule))
                    .or(rule.get("additionalProperties"))
            });
            let value = self.value(rules, &name, depth + 1);
            (name, value)
        };
        Value::Object(names.into_iter().map(member).collect())
    }

    fn array(&mut self, rules: &Rules<'_>, name: &str, depth: u32) -> Value {
        let tuple = keyword(rules, "prefixItems")
            .or(keyword(rules, "items"))
            .map_or(0, |first| listed(first).len());
        let usual = if tuple > 0 || depth >= USUAL_DEPTH { tuple } else { self.dice.usize(1..=3) };
        let (length, mut items) = (self.size(rules, "minItems", "maxItems", usual), Vec::new());
        let is_set = keyword(rules, "uniqueItems") == Some(&Value::Bool(true));
        for _ in 0..length * 8 {
            let at = items.len();
            if at == length || self.steps == 0 {
                break;
            }
            let mut own = beneath(rules, |rule| {
                rule["prefixItems"].get(at).or(rule["items"].get(at)).or(rule.get("items"))
            });
            own.extend(beneath(rules, |rule| rule.get("contains").filter(|_| at == 0)));
            let item = self.value(own, name, depth + 1);
            if !is_set || !items.contains(&item) {
                items.push(item);
            }
        }
        items.into()
    }

    /// The nearest to `usual` that the two bounds allow.
    fn size(&self, rules: &Rules<'_>, least: &str, most: &str, usual: usize) -> usize {
        let most = bound(rules, most, f64::min).map_or(usize::MAX, |most| most as usize);
        let least = bound(rules, least, f64::max).map_or(0, |least| least as usize);
        usual.min(most).max(least).min(self.steps as usize)
    }

    fn number(&mut self, rules: &Rules<'_>, step: Option<f64>) -> Value {
        let lows = ["minimum", "exclusiveMinimum"].map(|keyword| bound(rules, keyword, f64::max));
        let highs = ["maximum", "exclusiveMaximum"].map(|keyword| bound(rules, keyword, f64::min));
        let high = highs.into_iter().flatten().reduce(f64::min);
        let low = lows.into_iter().flatten().reduce(f64::max);
        let low = low.unwrap_or(high.filter(|&high| high <= 1.0).map_or(1.0, |high| high - 100.0));
        let step = bound(rules, "multipleOf", f64::max).or(step);
        let high = high.unwrap_or(low + 100.0 * step.unwrap_or(1.0));
        let step = step.unwrap_or(if high - low >= 1.0 { 0.25 } else { (high - low) / 16.0 });
        let (first, last) = ((low / step).ceil(), (high / step).floor());
        let number = if step > 0.0 {
            (first + ((last - first + 1.0) * self.dice.f64()).floor()) * step
        } else {
            low
        };
        if number.fract() == 0.0 && number.abs() < 1e18 {
            json!(number as i64)
        } else {
            json!(number)
        }
    }

    fn string(&mut self, rules: &Rules<'_>, name: &str) -> String {
        let least = self.size(rules, "minLength", "maxLength", 0) as u32;
        // Text that long is past what a pattern is followed for, and every try would fail slowly.
        let pattern = keyword(rules, "pattern").filter(|_| least < self.steps);
        let (pattern, reach) = (pattern.and_then(Value::as_str), least * 2 + 6);
        if let Some(text) = pattern.and_then(|pattern| matching(pattern, reach, self.dice)) {
            return text;
        }
        let (word, n) = (word(self.dice), self.dice.u8(10..=28));
        // Where there is no format, a name says as much.
        let mut text = match keyword(rules, "format").and_then(Value::as_str).unwrap_or(name) {
            "email" | "idn-email" => format!("{word}@example.invalid"),
            "uri" | "url" | "iri" | "uri-reference" | "iri-reference" => {
                format!("https://example.invalid/{word}")
            }
            "hostname" | "idn-hostname" => format!("{word}.invalid"),
            "ipv4" => format!("192.0.2.{n}"),
            "ipv6" => format!("2001:db8::{n}"),
            "uuid" => format!("{:08x}-0000-4000-8000-000000000000", self.dice.u32(..)),
            "date" => format!("2030-01-{n}"),
            "time" => format!("09:{n}:00Z"),
            "date-time" => format!("2030-01-{n}T09:00:00Z"),
            "duration" => format!("P{n}D"),
            "json-pointer" => format!("/{word}"),
            "path" | "file" => format!("{word}.txt"),
            "content" | "body" | "text" | "message" | "summary" => prose(64, self.dice),
            _ => word,
        };
        let length = self.size(rules, "minLength", "maxLength", text.len());
        text.extend(std::iter::repeat_n('x', length.saturating_sub(text.len())));
        text.truncate(length);
        text
    }
}

#[cfg(test)]
#[test]
fn a_pattern_is_not_followed_for_a_length_that_is_out_of_reach() {
    let schema = json!({"type": "string", "pattern": "^\\d+$", "minLength": 1e15});
    for seed in 0..20 {
        let text = Inventor::new(&mut Rng::with_seed(seed), &[]).invent([&schema]);
        assert!(text.as_str().unwrap().ends_with("xxx"));
    }
}
