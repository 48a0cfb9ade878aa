mod connections;
mod conversation;
mod dialects;
mod failures;
mod formats;
mod routes;
mod sim;

use std::{sync::Arc, time::Duration};

use remuda_budget::{Account, Claim, Ledger, Reservation, Reserved};
use remuda_mock::{Mock, Response};
use remuda_team::ModelSpec;
use remuda_types::{Price, Rank, Reply, Tokens, ToolDefinition};
use serde_json::{Value, json};

use crate::{Completion, Conversation, Failure, Http, Model, Request};

type Outcome = Result<Completion, Failure>;

/// A model, a conversation that holds the task "go", and the terms of the next attempt.
struct Task {
    model: Model,
    conversation: Conversation,
    cap: u64,
    tools: bool,
    stall: Duration,
}

impl Task {
    fn new(model: Model, tools: &[&str]) -> Self {
        let tool = |name: &&str| ToolDefinition {
            name: (*name).into(),
            description: "A \"tool\".".into(),
            parameters: json!({"type": "object"}),
        };
        let tools: Vec<_> = tools.iter().map(tool).collect();
        let mut conversation = Conversation::new(model.prompt("worker", "Work.", &tools));
        conversation.push_user("go");
        Self { model, conversation, cap: 1000, tools: true, stall: Duration::MAX }
    }

    fn of(spec: &ModelSpec) -> Self {
        Self::new(Model::new("main", spec, &Http::new()).unwrap(), &["look"])
    }

    async fn attempt(&mut self) -> Outcome {
        let reservation = &reserve(self.cap);
        let request =
            Request { reservation, tools: self.tools, patience: patience(self.stall), trace: None };
        self.model.complete(&mut self.conversation, request).await
    }

    /// Takes a turn as the engine would, answering each call with `result`.
    async fn turn(&mut self, result: &str) -> Arc<Reply> {
        let Completion { reply, tokens } = self.attempt().await.unwrap();
        let reply = Arc::new(reply);
        if let Some(tokens) = tokens {
            self.conversation.observe(tokens);
        }
        self.conversation.push_reply(&reply);
        reply.calls.iter().for_each(|call| {
            self.conversation.push_result(&call.id, result, &Default::default(), false)
        });
        reply
    }
}

fn reserve(output: u64) -> Reservation {
    let tokens = Tokens::new(0, output);
    let claim = Claim {
        rank: Rank::default(),
        tokens,
        price: Price::default(),
        last_word: false,
        fee: None,
    };
    match Ledger::default().reserve(&Account::default(), claim, || ()) {
        Reserved::Now(decided) => decided.unwrap(),
        Reserved::Queued(_) => panic!("nothing limits the claim"),
    }
}

fn spec(url: String) -> ModelSpec {
    ModelSpec { model: Some("m".into()), base_url: Some(url), ..ModelSpec::default() }
}

/// A server that always gives `response`, and a task on it.
fn serve(response: Response) -> (Mock, Task) {
    let mock = Mock::start(move |_| response.clone());
    let task = Task::of(&spec(mock.url()));
    (mock, task)
}

async fn ask(response: Response) -> Outcome {
    let (_mock, mut task) = serve(response);
    task.attempt().await
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn ending(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

/// These chunks, and then `[DONE]`.
fn stream(chunks: impl IntoIterator<Item = Value>) -> Response {
    Response::raw_stream(chunks.into_iter().map(|chunk| chunk.to_string()).chain(["[DONE]".into()]))
}

fn whole(message: Value, reason: &str) -> Response {
    Response::raw_json(json!({"choices": [{"message": message, "finish_reason": reason}]}))
}

/// Each call as its name, its arguments, and `!` if it is truncated.
fn calls(reply: &Reply) -> Vec<String> {
    let mark = |truncated| if truncated { "!" } else { "" };
    reply.calls.iter().map(|c| format!("{}{}{}", c.name, c.arguments, mark(c.truncated))).collect()
}

fn patience(stall: Duration) -> crate::Patience {
    (&remuda_team::LimitsSpec { stall, ..Default::default() }).into()
}
