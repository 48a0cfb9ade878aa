//! How much a value that matches a schema can say.
//!
//! Each keyword only narrows what the others allow, so any one that bounds the number of values is
//! enough. A keyword that is not understood bounds nothing.

use std::cell::Cell;

use serde_json::Value;

use crate::Schema;

const ENDLESS: f64 = f64::INFINITY;
/// All that a `number` can be, however close its bounds are.
const FLOATS: f64 = 18_446_744_073_709_551_616.0;
/// References can loop, or spell a large tree in a few lines.
const MOST_PARTS: u32 = 10_000;
const DEEPEST: u32 = 64;

impl Schema {
    /// The most bits that a matching value can carry once it is in its [plain form](plain), unless
    /// the schema leaves room for free text.
    pub fn bits(&self) -> Option<u32> {
        let root = self.value();
        // Older drafts lack `const`.
        let is_known =
            |draft: &str| ["2020-12", "2019-09", "draft-07"].iter().any(|it| draft.contains(it));
        root["$schema"].as_str().is_none_or(is_known).then_some(())?;
        let count = Counter { root, parts: Cell::new(0) }.count(root, 0);
        count.is_finite().then(|| count.max(1.0).log2().ceil() as u32)
    }
}

/// The one way to write a value, so that neither the order of keys nor `1.0` for `1` says anything.
pub fn plain(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(plain).collect(),
        Value::Object(mut fields) => {
            fields.sort_keys();
            fields.into_iter().map(|(key, field)| (key, plain(field))).collect()
        }
        Value::Number(ref number) if number.is_f64() => match number.as_f64() {
            Some(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => {
                (float as i64).into()
            }
            _ => value,
        },
        _ => value,
    }
}

struct Counter<'a> {
    root: &'a Value,
    parts: Cell<u32>,
}

impl Counter<'_> {
    /// No fewer than the values that match `schema`.
    fn count(&self, schema: &Value, depth: u32) -> f64 {
        self.parts.set(self.parts.get().saturating_add(1));
        // An `$id` changes what the references beneath it mean.
        if self.parts.get() > MOST_PARTS
            || depth > DEEPEST
            || depth > 0 && schema.get("$id").is_some()
        {
            return ENDLESS;
        }
        let count = |part: &Value| self.count(part, depth + 1);
        if let Some(target) = schema.get("$ref") {
            return self.definition(target).map_or(ENDLESS, count);
        }
        let parts = |keyword: &str| schema[keyword].as_array().map(|parts| parts.iter().map(count));
        let of_type = |name: &Value| match name.as_str() {
            Some("null") => 1.0,
            Some("boolean") => 2.0,
            Some("integer") => range(schema).map_or(ENDLESS, integers),
            Some("number") => range(schema).map_or(ENDLESS, |_| FLOATS),
            Some("array") => arrays(schema, count),
            Some("object") => objects(schema, count),
            _ => ENDLESS,
        };
        let bounds = [
            (schema == false).then_some(0.0),
            schema.get("const").map(|_| 1.0),
            schema["enum"].as_array().map(|values| values.len() as f64),
            parts("anyOf").map(Iterator::sum),
            parts("oneOf").map(Iterator::sum),
            parts("allOf").map(|counts| counts.fold(ENDLESS, f64::min)),
            schema.get("type").map(|one| {
                one.as_array().map_or_else(|| of_type(one), |all| all.iter().map(of_type).sum())
            }),
        ];
        bounds.into_iter().flatten().fold(ENDLESS, f64::min)
    }

    /// One of the schema's own definitions, by its plain name.
    fn definition(&self, target: &Value) -> Option<&Value> {
        let (list, name) = target.as_str()?.strip_prefix("#/")?.split_once('/')?;
        let is_plain = matches!(list, "$defs" | "definitions") && !name.contains(['/', '~', '%']);
        self.root[list].get(name).filter(|_| is_plain)
    }
}

/// The least and the most that a number may be.
fn range(schema: &Value) -> Option<(f64, f64)> {
    let bound = |own: &str, other: &str| schema[own].as_f64().or(schema[other].as_f64());
    bound("minimum", "exclusiveMinimum").zip(bound("maximum", "exclusiveMaximum"))
}

fn integers((least, most): (f64, f64)) -> f64 {
    // Beyond this, two bounds that differ may be read as the same float.
    const EXACT: f64 = 9_007_199_254_740_992.0;
    if least.abs().max(most.abs()) < EXACT {
        (most.floor() - least.ceil() + 1.0).max(0.0)
    } else {
        FLOATS * 2.0
    }
}

fn arrays(schema: &Value, count: impl Fn(&Value) -> f64) -> f64 {
    let most = schema["maxItems"].as_f64().filter(|_| schema.get("prefixItems").is_none());
    let Some(most) = most else { return ENDLESS };
    match count(&schema["items"]) {
        each if each < 2.0 => most + 1.0,
        // The lists of every length together, as a geometric series.
        each if each.is_finite() => (each.powf(most + 1.0) - 1.0) / (each - 1.0),
        _ => ENDLESS,
    }
}

fn objects(schema: &Value, count: impl Fn(&Value) -> f64) -> f64 {
    if schema["additionalProperties"] != false || schema.get("patternProperties").is_some() {
        return ENDLESS;
    }
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let choices = |(name, part): (&String, &Value)| {
        (count(part) + f64::from(!required.iter().any(|it| it == name))).max(1.0)
    };
    schema["properties"].as_object().into_iter().flatten().map(choices).product()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_schema_with_no_room_for_text_has_a_size() {
        let flag = json!({"type": "boolean"});
        let closed = |properties: Value, required: Value| json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let cases = [
            (flag.clone(), Some(1)),
            (json!({"const": "yes"}), Some(0)),
            (json!({"type": "string", "enum": ["a", "b", "c"]}), Some(2)),
            (json!({"type": ["boolean", "null"]}), Some(2)),
            (json!({"type": "integer", "minimum": 0, "maximum": 255}), Some(8)),
            (json!({"type": "number", "minimum": 0, "maximum": 1}), Some(64)),
            (json!({"type": "array", "items": flag, "maxItems": 7}), Some(8)),
            (closed(json!({"a": flag, "b": flag}), json!(["a", "b"])), Some(2)),
            (closed(json!({"a": flag, "b": flag}), json!([])), Some(4)),
            (
                json!({"oneOf": [{"const": 1}, {"$ref": "#/$defs/f"}], "$defs": {"f": flag}}),
                Some(2),
            ),
            (json!({"allOf": [{"type": "string"}, {"enum": ["a", "b"]}]}), Some(1)),
            (json!({}), None),
            (json!({"type": "string", "maxLength": 1}), None),
            (json!({"type": "integer", "minimum": 0}), None),
            (json!({"minimum": 0, "maximum": 1}), None),
            (json!({"type": ["boolean", "string"]}), None),
            (json!({"anyOf": [flag, {}]}), None),
            (json!({"type": "array", "items": flag}), None),
            (json!({"type": "array", "maxItems": 1}), None),
            (json!({"type": "array", "items": flag, "maxItems": 1, "prefixItems": [{}]}), None),
            (json!({"type": "object", "properties": {"a": flag}}), None),
            (json!({"properties": {"a": flag}, "additionalProperties": false}), None),
            (
                json!({"type": "object", "additionalProperties": false, "patternProperties": {"": flag}}),
                None,
            ),
            (closed(json!({"a": flag, "why": {"type": "string"}}), json!([])), None),
            (json!({"$schema": "http://json-schema.org/draft-04/schema#", "const": 1}), None),
            (
                json!({"$ref": "#/$defs/n", "$defs": {"n": closed(json!({"n": {"$ref": "#/$defs/n"}}), json!([]))}}),
                None,
            ),
        ];
        for (schema, bits) in cases {
            assert_eq!(Schema::new(schema.clone()).unwrap().bits(), bits, "{schema}");
        }
    }

    #[test]
    fn equal_values_are_written_alike() {
        let value = serde_json::from_str(r#"{"b": [1.0, -0.0, 1e2, 0.50], "a": true}"#).unwrap();
        assert_eq!(plain(value).to_string(), r#"{"a":true,"b":[1,0,100,0.5]}"#);
    }
}
