//! The schemas that both vendors can hold an answer to.

use serde_json::Value;

use crate::{
    request::{list, text},
    rules::{Checked, only, require},
};

pub(crate) fn check_strict(schema: &Value) -> Checked {
    require(schema["type"] == "object", || "the answer's schema is not of an object".into())?;
    check_part(schema)
}

fn check_part(schema: &Value) -> Checked {
    only(
        schema,
        "type description title enum const anyOf items properties required additionalProperties",
    )?;
    let has = |keyword: &str| schema.get(keyword).is_some();
    require(has("type") != has("anyOf"), || format!("{schema} needs one of type and anyOf"))?;
    let properties = schema["properties"].as_object().into_iter().flatten();
    if has("properties") || schema["type"] == "object" {
        require(schema["additionalProperties"] == false, || {
            "additionalProperties must be false".into()
        })?;
        let is_required =
            |name: &String| list(&schema["required"]).iter().any(|other| text(other) == name);
        require(properties.clone().all(|(name, _)| is_required(name)), || {
            "every property must be required".into()
        })?;
    }
    properties
        .map(|(_, inner)| inner)
        .chain(list(&schema["anyOf"]))
        .chain(schema.get("items"))
        .try_for_each(check_part)
}
