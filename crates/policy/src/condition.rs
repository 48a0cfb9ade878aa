//! Conditions, written in CEL.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, Env, IdedExpr, RuntimeOptions,
    common::ast::{EntryExpr, Expr, IdedEntryExpr},
    parser::PrattParser,
};
use serde_json::Value;

use crate::{brief, pattern::hint, schema::deeper_than};

const MAX_SOURCE_BYTES: usize = 2048;
const MAX_NESTING: u16 = 24;
const MAX_ITERATIONS: u64 = 100_000;
/// As deep as `serde_json` parses.
const MAX_VALUE_DEPTH: usize = 128;
/// These look like variables, as in `type(json) == map`.
const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

/// A compiled condition. Clones share it.
#[derive(Clone, Debug)]
pub struct Condition(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: String,
    expression: IdedExpr,
    reads: Vec<String>,
}

impl Condition {
    /// Compiles a condition that may read `variables` and nothing else.
    pub fn new(source: &str, variables: &[&str]) -> Result<Self, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!("the condition is longer than {MAX_SOURCE_BYTES} bytes"));
        }
        // The default parser takes so much stack for each level that it overflows below this limit.
        let parsed = PrattParser::new().max_recursion_depth(MAX_NESTING).parse(source);
        let expression = parsed.map_err(|failure| match failure.errors.first() {
            Some(error) => {
                brief(format!("at {}:{} of the condition: {}", error.pos.0, error.pos.1, error.msg))
            }
            None => "the condition is not valid CEL".into(),
        })?;

        if nests_deeper(&expression, MAX_NESTING) {
            return Err(format!("the condition is nested more than {MAX_NESTING} deep"));
        }

        let references = expression.references();
        let reads = references.variables();
        if let Some(name) =
            reads.iter().filter(|name| !variables.contains(name) && !TYPES.contains(name)).min()
        {
            let hint = hint(name, variables.iter().copied());
            return Err(brief(format!(
                "unknown variable `{name}` (there are {}){hint}",
                variables.join(", ")
            )));
        }
        // Operators are calls too, under names that start with a sign.
        let unknown =
            |name: &&str| name.starts_with(char::is_alphabetic) && ENV.function(name).is_none();
        if let Some(name) = references.functions().into_iter().filter(unknown).min() {
            return Err(brief(format!("unknown function `{name}`")));
        }
        let reads = reads.into_iter().map(String::from).collect();
        Ok(Self(Arc::new(Compiled { source: source.into(), expression, reads })))
    }

    /// The condition as it was written.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    pub(crate) fn reads(&self, variable: &str) -> bool {
        self.0.reads.iter().any(|read| read == variable)
    }

    /// Whether it holds for these variables. An error may quote the start of one of their values.
    pub fn holds(&self, variables: &[(&str, &Value)]) -> Result<bool, String> {
        let mut context = Context::with_env(ENV.clone());
        for &(name, value) in variables.iter().filter(|(name, _)| self.reads(name)) {
            if deeper_than(value, MAX_VALUE_DEPTH) {
                return Err(format!("`{name}` is nested more than {MAX_VALUE_DEPTH} deep"));
            }
            context.add_variable_from_value(name, convert(value));
        }
        match context.resolve(&self.0.expression).map_err(brief)? {
            cel::Value::Bool(holds) => Ok(holds),
            other => Err(format!(
                "the condition gives a value of type {}, not true or false",
                other.type_of()
            )),
        }
    }
}

/// The parser counts brackets, but a chain such as `a + b + c` is as deep to evaluate.
fn nests_deeper(expression: &IdedExpr, depth: u16) -> bool {
    let deeper = |inner: &IdedExpr| depth == 0 || nests_deeper(inner, depth - 1);
    let in_entry = |entry: &IdedEntryExpr| match &entry.expr {
        EntryExpr::MapEntry(entry) => deeper(&entry.key) || deeper(&entry.value),
        EntryExpr::StructField(field) => deeper(&field.value),
    };
    match &expression.expr {
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => false,
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).any(deeper),
        // The other parts of a loop are the macro's own, and shallow.
        Expr::Comprehension(each) => deeper(&each.iter_range) || deeper(&each.loop_step),
        Expr::List(list) => list.elements.iter().any(deeper),
        Expr::Map(map) => map.entries.iter().any(in_entry),
        Expr::Select(select) => deeper(&select.operand),
        Expr::Struct(fields) => fields.entries.iter().any(in_entry),
    }
}

/// Through serde, a positive number would become a `uint`, to which the literal `1` cannot be added.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().into(), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key.as_str(), convert(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}
