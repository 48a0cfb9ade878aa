//! Tools, built in code.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use remuda_policy::{Approval, ArgumentRule};
use remuda_team::{Builtin, LabelSpec, SandboxSpec, ToolSpec};
use remuda_tools::{CallKey, Handler, ToolError};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Effect, Sensitivity, Trust};

/// A tool and its contract.
#[must_use]
pub struct Tool {
    pub(crate) spec: ToolSpec,
    pub(crate) handler: Option<Arc<dyn Handler>>,
}

impl Tool {
    /// A tool from an async function. The type of its argument gives its JSON Schema, which the
    /// gate checks first. A string result goes to the model as it is, and any other as JSON.
    ///
    /// Its error is a [`ToolError`] or anything that can be displayed. Declare its [`effect`](Self::effect), or each call is held for a person.
    pub fn new<A, R, E, Call>(
        description: impl Into<String>,
        function: impl Fn(A) -> Call + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        E: Into<ToolError>,
        Call: Future<Output = Result<R, E>> + Send + 'static,
    {
        Self::keyed(description, move |arguments, _| function(arguments))
    }

    /// The same, for a function that also takes the call's key. The key is the same at every attempt,
    /// so a service that knows it can refuse to act twice.
    pub fn keyed<A, R, E, Call>(
        description: impl Into<String>,
        function: impl Fn(A, CallKey) -> Call + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        E: Into<ToolError>,
        Call: Future<Output = Result<R, E>> + Send + 'static,
    {
        let call = move |arguments: Value, key: CallKey| -> BoxFuture<'static, _> {
            let call = serde_json::from_value(arguments).map(|arguments| function(arguments, key));
            Box::pin(async move {
                let call = call.map_err(|error| format!("invalid arguments: {error}"))?;
                let result = call.await.map_err(Into::<ToolError>::into)?;
                match serde_json::to_value(result)? {
                    Value::String(text) => Ok(text),
                    other => Ok(other.to_string()),
                }
            })
        };
        let (description, parameters) = (Some(description.into()), Some(schema_of::<A>()));
        let spec = ToolSpec { native: true, description, parameters, ..ToolSpec::default() };
        Self { spec, handler: Some(Arc::new(Function(call))) }
    }

    /// A built-in file tool, confined to `root`.
    pub fn builtin(builtin: Builtin, root: impl Into<PathBuf>) -> Self {
        ToolSpec { builtin: Some(builtin), root: Some(root.into()), ..ToolSpec::default() }.into()
    }

    /// The built-in `shell`, in this sandbox.
    pub fn shell(sandbox: SandboxSpec) -> Self {
        let (builtin, sandbox) = (Some(Builtin::Shell), Some(sandbox.into()));
        ToolSpec { builtin, sandbox, ..ToolSpec::default() }.into()
    }

    /// The built-in `http_fetch`, for these patterns of hosts or URLs.
    pub fn fetch(hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let hosts = hosts.into_iter().map(Into::into).collect();
        ToolSpec { builtin: Some(Builtin::HttpFetch), hosts, ..ToolSpec::default() }.into()
    }

    /// Declares what it does to the world.
    pub fn effect(self, effect: Effect) -> Self {
        self.edit(|spec| spec.effect = Some(effect))
    }

    /// Sets when a person is asked.
    pub fn approval(self, approval: Approval) -> Self {
        self.edit(|spec| spec.approval = Some(approval))
    }

    /// Gives an argument a role and constraints.
    pub fn argument(self, name: impl Into<String>, rule: ArgumentRule) -> Self {
        self.edit(|spec| drop(spec.arguments.insert(name.into(), rule)))
    }

    /// Sets the label of its results, which are otherwise untrusted and private.
    pub fn result(self, trust: Trust, sensitivity: Sensitivity) -> Self {
        self.edit(|spec| {
            spec.result = LabelSpec { trust: Some(trust), sensitivity: Some(sensitivity) }
        })
    }

    /// Declares that running a call twice does no more than running it once, so that it is tried again
    /// after a timeout or a passing error.
    pub fn idempotent(self) -> Self {
        self.edit(|spec| spec.idempotent = Some(true))
    }

    /// Sets how long one call may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.edit(|spec| spec.timeout = Some(timeout))
    }

    /// Changes any key that a team file can set on a tool.
    pub fn edit(mut self, change: impl FnOnce(&mut ToolSpec)) -> Self {
        change(&mut self.spec);
        self
    }
}

impl From<ToolSpec> for Tool {
    fn from(spec: ToolSpec) -> Self {
        Self { spec, handler: None }
    }
}

struct Function<F>(F);

impl<F> Handler for Function<F>
where
    F: Fn(Value, CallKey) -> BoxFuture<'static, Result<String, ToolError>> + Send + Sync + 'static,
{
    fn call(
        &self,
        arguments: Value,
        key: &CallKey,
    ) -> BoxFuture<'static, Result<String, ToolError>> {
        (self.0)(arguments, key.clone())
    }
}

/// The schema of `T` as models read it best: in one piece, with no header.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}
