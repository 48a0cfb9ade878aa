//! How far a schema's references unfold over a value.
//!
//! Whether a value matches is quickly told. To say why it does not, the validator tries every choice within
//! every choice, and under a schema that refers to itself that doubles with each level of the value.

use std::slice;

use serde_json::Value;

/// How many pairs of a part of the schema and a part of the value may be tried.
const MOST_PAIRS: usize = 200_000;

/// Whether it is known to be little work to find why `value` does not match `root`.
pub(crate) fn is_small(root: &Value, value: &Value) -> bool {
    let (mut pairs, mut next) = (vec![(root, value)], 0);
    while let Some(&(schema, value)) = pairs.get(next) {
        for (keyword, within) in schema.as_object().into_iter().flatten() {
            let listed = within.as_array().map_or(slice::from_ref(within), Vec::as_slice);
            let room = MOST_PAIRS - pairs.len();
            let mut found: Box<dyn Iterator<Item = (&Value, &Value)>> = match keyword.as_str() {
                "$ref" => {
                    match within.as_str().and_then(|it| root.pointer(it.strip_prefix('#')?)) {
                        Some(target) => Box::new([(target, value)].into_iter()),
                        None => return false,
                    }
                }
                // Where these lead depends on the way to them.
                "$dynamicRef" | "$recursiveRef" => return false,
                "$id" | "id" if !std::ptr::eq(schema, root) => return false,
                "allOf" | "anyOf" | "oneOf" | "then" | "else" => {
                    Box::new(listed.iter().map(move |part| (part, value)))
                }
                "dependentSchemas" | "dependencies" => {
                    Box::new(inner(within).map(move |part| (part, value)))
                }
                "properties" => {
                    let named = within.as_object().into_iter().flatten();
                    Box::new(named.filter_map(move |(name, part)| Some((part, value.get(name)?))))
                }
                "patternProperties" => {
                    Box::new(inner(within).flat_map(move |it| beneath(it, value)))
                }
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames" => Box::new(listed.iter().flat_map(move |it| beneath(it, value))),
                _ => continue,
            };
            pairs.extend(found.by_ref().take(room));
            if found.next().is_some() {
                return false;
            }
        }
        next += 1;
    }
    true
}

/// The items or members of a value.
fn inner(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    value.as_array().into_iter().flatten().chain(members)
}

fn beneath<'a>(
    schema: &'a Value,
    value: &'a Value,
) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    inner(value).map(move |part| (schema, part))
}
