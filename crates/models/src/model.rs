//! A model of a team, and one attempt at a reply.

use std::{fmt, sync::Arc};

use remuda_budget::Reservation;
use remuda_team::{ModelSpec, Provider};
use remuda_types::{Finish, Reply, Text, Tokens, ToolDefinition};
use serde_json::Value;

use crate::{
    Conversation, Failure, Http, Patience, Prompt, Script, SetupError,
    anthropic::Anthropic,
    chat::Chat,
    embeddings::Embeddings,
    format::{Format, Last},
    net::Endpoint,
    prompt::Habits,
    responses::Responses,
    sim::{Sim, Steps},
};

/// A provider's model or a simulated one. Clones are cheap.
#[derive(Clone)]
pub struct Model {
    name: Text,
    format: Arc<dyn Format>,
    habits: Arc<Habits>,
    backend: Backend,
}

#[derive(Clone)]
enum Backend {
    Remote(Arc<Endpoint>),
    Sim(Sim),
}

/// The terms of one attempt.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The budget for it. Its output cap is sent to the provider.
    pub reservation: &'a Reservation,
    /// Whether the model may call tools, and is held to its answer's schema. Its list of tools is
    /// sent either way.
    pub tools: bool,
    /// How long the model may take.
    pub patience: Patience,
    /// Its span, if the run is traced.
    pub trace: Option<&'a crate::Trace>,
}

/// A reply, and what it cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    /// The reply. The ids of its calls are unique within the conversation.
    pub reply: Reply,
    /// The provider's count, unless it was missing, partial or zero.
    pub tokens: Option<Tokens>,
}

impl Model {
    /// The model that a team calls `name`. This reads its key, and connects to nothing yet.
    pub fn new(name: &str, spec: &ModelSpec, http: &Http) -> Result<Self, SetupError> {
        let format: Arc<dyn Format> = match spec.provider {
            Provider::OpenaiChat => Arc::new(Chat::new(spec)),
            Provider::OpenaiResponses => Arc::new(Responses::new(spec)),
            Provider::Anthropic => Arc::new(Anthropic::new(spec)),
            Provider::OpenaiEmbeddings => Arc::new(Embeddings::new(spec)),
            Provider::Sim => return Ok(Self::scripted(name, spec, Arc::new(Steps::new(spec)))),
        };
        let endpoint = Endpoint::new(spec, &*format, http)
            .map_err(|problem| SetupError { model: name.into(), problem })?;
        let habits = Arc::new(Habits::new(spec, false));
        Ok(Self { name: name.into(), format, habits, backend: Backend::Remote(Arc::new(endpoint)) })
    }

    /// A simulated model that takes its replies from `script`, whatever provider `spec` names.
    pub fn scripted(name: &str, spec: &ModelSpec, script: Arc<dyn Script>) -> Self {
        let backend = Backend::Sim(Sim { script, latency: spec.latency });
        Self {
            name: name.into(),
            format: Arc::new(Chat::new(spec)),
            habits: Arc::new(Habits::new(spec, true)),
            backend,
        }
    }

    /// Whether no real model is behind it.
    pub fn is_simulated(&self) -> bool {
        matches!(self.backend, Backend::Sim(_))
    }

    /// The head of every request that `agent` makes of this model.
    pub fn prompt(&self, agent: &str, system: &str, tools: &[ToolDefinition]) -> Arc<Prompt> {
        self.prompt_for(agent, system, tools.into(), None)
    }

    /// The same for an agent whose answer has to match `schema`, which is sent if the provider takes it.
    pub fn prompt_for(
        &self,
        agent: &str,
        system: &str,
        tools: Vec<ToolDefinition>,
        schema: Option<Value>,
    ) -> Arc<Prompt> {
        Prompt::new(
            (self.format.clone(), self.habits.clone(), self.name.clone()),
            agent,
            system,
            tools,
            schema,
        )
    }

    /// Writes a conversation that was begun on another model anew for this one, so that opaque fields
    /// cannot reach a provider that did not write them. It changes the conversation's input bound.
    pub fn adopt(&self, conversation: &mut Conversation) {
        if !Arc::ptr_eq(&conversation.prompt.format, &self.format) {
            let Prompt { agent, system, tools, schema, .. } = &*conversation.prompt;
            let prompt = self.prompt_for(agent, system, tools.clone(), schema.clone());
            conversation.rewrite(prompt, &conversation.messages());
        }
    }

    /// Makes one attempt at the next reply, and adds nothing to the conversation. Dropping the
    /// future ends the request.
    pub async fn complete(
        &self,
        conversation: &mut Conversation,
        request: Request<'_>,
    ) -> Result<Completion, Failure> {
        self.adopt(conversation);
        let tries_schema = request.tools && conversation.prompt.tries_schema();
        let mut completion = match &self.backend {
            Backend::Remote(endpoint) => endpoint.complete(conversation, request).await,
            Backend::Sim(sim) => sim.complete(conversation, request).await,
        }
        .map_err(|failure| conversation.mend(failure, tries_schema))?;
        let reply = &mut completion.reply;
        let is_empty = reply.calls.is_empty() && reply.text.trim().is_empty();
        match reply.finish {
            // What a filter stopped is not to be acted on, however whole a call in it is.
            Finish::Refused => (reply.calls, reply.opaque) = Default::default(),
            Finish::Done
                if is_empty && self.habits.falls_silent && conversation.last() == Last::Result =>
            {
                reply.finish = Finish::Paused;
            }
            _ => {}
        }
        conversation.identify(&mut reply.calls);
        Ok(completion)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Model({})", self.name)
    }
}
