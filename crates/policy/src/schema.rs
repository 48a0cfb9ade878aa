//! JSON Schemas, for arguments and for answers.

use std::{collections::BTreeSet, fmt, sync::Arc};

use jsonschema::{ValidationError, Validator, error::ValidationErrorKind as Kind};
use serde_json::Value;

use crate::{brief, json::tidy, unfolding};

/// How deeply a schema may nest. Compiling one takes stack in proportion.
const MAX_DEPTH: usize = 64;
/// How many places it may refer to. A chain of references nests too, however flat it is written.
const MAX_TARGETS: usize = 128;

/// A compiled JSON Schema. Clones share it.
#[derive(Clone)]
pub struct Schema(Arc<(Value, Validator)>);

impl Schema {
    /// Compiles a schema. A `$ref` to anything outside it is an error, and is never fetched.
    pub fn new(value: Value) -> Result<Self, String> {
        if deeper_than(&value, MAX_DEPTH) {
            return Err(format!("the schema is nested more than {MAX_DEPTH} deep"));
        }
        if targets(&value).len() > MAX_TARGETS {
            return Err(format!("the schema refers to more than {MAX_TARGETS} different places"));
        }
        // A `format` is a limit like any other, so it is checked and not merely noted.
        let validator = jsonschema::options().offline().should_validate_formats(true).build(&value);
        let validator = validator.map_err(|error| match error.instance_path().as_str() {
            "" => brief(&error),
            place => brief(format!("at {place}: {error}")),
        })?;
        Ok(Self(Arc::new((value, validator))))
    }

    /// The schema as it was written.
    pub fn value(&self) -> &Value {
        &self.0.0
    }

    /// Checks a value. The message is made of the schema's words and never the value's, so it can
    /// go where the value may not.
    pub fn check(&self, instance: &Value) -> Result<(), String> {
        let validator = &self.0.1;
        if validator.is_valid(instance) {
            return Ok(());
        }
        let error =
            self.can_explain(instance).then(|| validator.validate(instance).err()).flatten();
        Err(error.map_or_else(
            || "the value does not match, and is too involved to say where".into(),
            |error| brief(self.describe(&error)),
        ))
    }

    /// Why `instance` is not even of the right form: a wrong type, or a property too few or too many.
    /// A value beyond a limit has the right form.
    pub fn misfit(&self, instance: &Value) -> Option<String> {
        self.can_explain(instance).then_some(())?;
        let error = self.0.1.iter_errors(instance).find(|error| {
            matches!(
                error.kind(),
                Kind::Type { .. } | Kind::Required { .. } | Kind::AdditionalProperties { .. }
            )
        });
        error.map(|error| brief(self.describe(&error)))
    }

    /// Parses and checks a model's final text, which may stand in one Markdown code fence. A string
    /// that the schema lists needs no quotes.
    pub fn check_text(&self, text: &str) -> Result<Value, String> {
        let json = unfenced(text);
        let value = serde_json::from_str(json).or_else(|error| {
            let word = Value::from(json.trim());
            let listed = self.value()["enum"].as_array().is_some_and(|all| all.contains(&word));
            let is_word = listed || self.value()["const"] == word;
            is_word.then_some(word).ok_or_else(|| format!("the text is not JSON: {error}"))
        })?;
        self.check(&value).map(|()| value)
    }

    /// The same, giving plain JSON in which no number is rounded.
    pub fn tidy_text(&self, text: &str) -> Result<String, String> {
        self.check_text(text).map(|value| tidy(&value, unfenced(text)))
    }

    /// The names that the schema lists under its own `properties`.
    pub fn properties(&self) -> impl Iterator<Item = &str> {
        keys(&self.value()["properties"])
    }

    fn can_explain(&self, instance: &Value) -> bool {
        targets(self.value()).is_empty() || unfolding::is_small(self.value(), instance)
    }

    fn describe(&self, error: &ValidationError<'_>) -> String {
        let place = place(error);
        match error.kind() {
            Kind::AdditionalProperties { .. }
            | Kind::UnevaluatedProperties { .. }
            | Kind::PropertyNames { .. } => {
                let parent =
                    error.schema_path().as_str().rsplit_once('/').map_or("", |(parent, _)| parent);
                let listed = self
                    .value()
                    .pointer(parent)
                    .into_iter()
                    .flat_map(|parent| keys(&parent["properties"]));
                match listed.collect::<Vec<_>>().join(", ").as_str() {
                    "" => format!("{place} has a property that is not allowed"),
                    listed => format!(
                        "{place} has a property that is not allowed (the schema lists {listed})"
                    ),
                }
            }
            Kind::Required { property } => {
                format!("{place} lacks the required property {property}")
            }
            _ => match error.masked_with(place.as_str()).to_string() {
                message if message.contains(&place) => message,
                message => format!("{place}: {message}"),
            },
        }
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schema({})", self.value())
    }
}

fn unfenced(text: &str) -> &str {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    fenced.map_or(text, |inner| match inner.split_at_checked(4) {
        Some((language, rest)) if language.eq_ignore_ascii_case("json") => rest,
        _ => inner,
    })
}

/// Where an error is, with `*` for each key that the schema does not name.
fn place(error: &ValidationError<'_>) -> String {
    let route = error.evaluation_path().as_str();
    let known =
        |step: &str| step.parse::<u16>().is_ok() || route.contains(&format!("/properties/{step}/"));
    let steps = error.instance_path().as_str().split('/').skip(1);
    match steps
        .map(|step| if known(step) { step } else { "*" })
        .collect::<Vec<_>>()
        .join(".")
        .as_str()
    {
        "" => "the value".into(),
        path => format!("`{path}`"),
    }
}

fn targets(schema: &Value) -> BTreeSet<&str> {
    let (mut targets, mut left) = (BTreeSet::new(), vec![schema]);
    while let Some(value) = left.pop() {
        targets.extend(
            ["$ref", "$dynamicRef", "$recursiveRef"]
                .iter()
                .filter_map(|keyword| value[keyword].as_str()),
        );
        left.extend(value.as_array().into_iter().flatten());
        left.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
    }
    targets
}

fn keys(value: &Value) -> impl Iterator<Item = &str> {
    value.as_object().into_iter().flat_map(|object| object.keys().map(String::as_str))
}

pub(crate) fn deeper_than(value: &Value, depth: usize) -> bool {
    let deeper = |inner| depth == 0 || deeper_than(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().any(deeper),
        Value::Object(fields) => fields.values().any(deeper),
        _ => false,
    }
}
