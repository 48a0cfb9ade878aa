//! What the system knows of a call's input, and the arguments that it fills from that.

use std::sync::LazyLock;

use regex::Regex;
use remuda_types::{Fields, InputId};
use serde_json::Value;

use crate::{Contract, Ruling};

/// What is known of the input that a call descends from. No agent can change any of it.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// The input.
    pub input: InputId,
    /// Its fields.
    pub fields: Option<&'a Fields>,
    /// The user that its run acts for.
    pub principal: Option<&'a str>,
}

impl Default for Facts<'_> {
    /// The first input of a run, with no fields and no principal.
    fn default() -> Self {
        Self { input: InputId(0), fields: None, principal: None }
    }
}

/// Where a filled argument comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filler<'a> {
    Field(&'a str),
    Principal,
}

impl<'a> Filler<'a> {
    pub(crate) fn parse(from: &'a str) -> Option<Self> {
        match from.strip_prefix("input.") {
            Some(field) => (!field.trim().is_empty()).then_some(Self::Field(field)),
            None => (from == "principal").then_some(Self::Principal),
        }
    }
}

impl Contract {
    /// The arguments that the system fills.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().filter(|(_, rule)| rule.from.is_some()).map(|(name, _)| name.as_str())
    }

    /// The fields of an input that its arguments are filled from, or that its conditions name.
    pub fn input_fields(&self) -> impl Iterator<Item = &str> {
        let filled = self.arguments.iter().filter_map(|(_, rule)| match rule.filler()? {
            Filler::Field(field) => Some(field),
            Filler::Principal => None,
        });
        filled.chain(self.terms.conditions().flat_map(|it| fields_in(it.source())))
    }

    /// The schema that a model is shown, which lacks the arguments that the system fills.
    pub fn shown_schema(&self) -> Value {
        let mut schema = self.schema.value().clone();
        for name in self.filled() {
            if let Some(Value::Object(properties)) = schema.get_mut("properties") {
                properties.retain(|property, _| property != name);
            }
            if let Some(Value::Array(required)) = schema.get_mut("required") {
                required.retain(|property| property != name);
            }
        }
        schema
    }

    /// Adds to a call's arguments those that the system fills. An error is a denial.
    pub fn fill(&self, facts: Facts<'_>, arguments: &mut Value) -> Result<(), Ruling> {
        let Some(arguments) = arguments.as_object_mut() else { return Ok(()) };
        for (name, rule) in &self.arguments {
            let Some(from) = &rule.from else { continue };
            let refusal = |why| Ruling::new(self.key(format_args!("arguments.{name}.from")), why);
            // To replace it quietly would let the model believe that the call went where it said.
            if arguments.get(name).is_some_and(|given| !given.is_null()) {
                let why = format!("`{name}` is set by the system and not by you. Leave it out.");
                return Err(refusal(why));
            }
            let text = rule.filler().and_then(|filler| match filler {
                Filler::Field(field) => facts.fields?.get(field),
                Filler::Principal => facts.principal,
            });
            let text = text.filter(|text| !text.trim().is_empty()).ok_or_else(|| {
                refusal(format!(
                    "`{name}` is filled from `{from}`, which was not given. Go on without this call."
                ))
            })?;
            arguments.insert(name.clone(), typed(text, &self.schema.value()["properties"][name]));
        }
        Ok(())
    }
}

/// The names in `input.NAME`, `input['NAME']` and `'NAME' in input`.
pub(crate) fn fields_in(condition: &str) -> impl Iterator<Item = &str> {
    static NAMED: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r#"input *\. *([0-9A-Za-z_]+)|input *\[ *['"]([^'"]+)|['"]([^'"]+)['"] +in +input"#,
        )
        .ok()
    });
    let found = NAMED.iter().flat_map(|named| named.captures_iter(condition));
    found.filter_map(|names| Some(names.iter().skip(1).flatten().next()?.as_str()))
}

/// A field is text, and takes the type that its parameter has.
fn typed(text: &str, schema: &Value) -> Value {
    let takes = |kind: &str| {
        let options = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
        options.chain([schema]).any(|option| match &option["type"] {
            Value::Array(kinds) => kinds.iter().any(|it| it == kind),
            only => only == kind,
        })
    };
    match serde_json::from_str(text) {
        _ if takes("string") => text.into(),
        Ok(Value::Number(number)) if takes("integer") || takes("number") => number.into(),
        Ok(Value::Bool(flag)) if takes("boolean") => flag.into(),
        Ok(Value::Object(fields)) if takes("object") => fields.into(),
        Ok(Value::Array(items)) if takes("array") => items.into(),
        _ if takes("array") => vec![text].into(),
        _ => text.into(),
    }
}
