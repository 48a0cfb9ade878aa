//! Every name of an attribute or a metric. The GenAI conventions are still changing, so theirs are
//! kept here and not taken from a crate.

pub(super) const SCOPE: &str = "remuda";

pub(super) const INVOKE_WORKFLOW: &str = "invoke_workflow";
pub(super) const INVOKE_AGENT: &str = "invoke_agent";
pub(super) const CHAT: &str = "chat";
pub(super) const EMBEDDINGS: &str = "embeddings";
pub(super) const EXECUTE_TOOL: &str = "execute_tool";
pub(super) const BATCH: &str = "batch";

pub(super) const ERROR_TYPE: &str = "error.type";
pub(super) const SERVER_ADDRESS: &str = "server.address";
pub(super) const SERVER_PORT: &str = "server.port";

macro_rules! names {
    ($module:ident $prefix:literal { $($name:ident = $rest:literal,)* }) => {
        pub(super) mod $module {
            $(pub(in crate::export) const $name: &str = concat!($prefix, $rest);)*
        }
    };
}

names!(gen_ai "gen_ai." {
    OPERATION = "operation.name",
    PROVIDER = "provider.name",
    AGENT = "agent.name",
    AGENT_DESCRIPTION = "agent.description",
    REQUEST_MODEL = "request.model",
    MAX_TOKENS = "request.max_tokens",
    TEMPERATURE = "request.temperature",
    STREAM = "request.stream",
    RESPONSE_ID = "response.id",
    RESPONSE_MODEL = "response.model",
    FINISH_REASONS = "response.finish_reasons",
    FIRST_CHUNK = "response.time_to_first_chunk",
    INPUT_TOKENS = "usage.input_tokens",
    OUTPUT_TOKENS = "usage.output_tokens",
    CACHE_READ_TOKENS = "usage.cache_read.input_tokens",
    CACHE_WRITE_TOKENS = "usage.cache_write.input_tokens",
    REASONING_TOKENS = "usage.reasoning.output_tokens",
    MODALITY = "token.modality",
    TOOL = "tool.name",
    TOOL_TYPE = "tool.type",
    CALL_ID = "tool.call.id",
    TRANSFER_MODE = "transfer.mode",
    TRANSFER_TARGET = "transfer.target.name",
    INSTRUCTIONS = "system_instructions",
    INPUT = "input.messages",
    OUTPUT = "output.messages",
    ARGUMENTS = "tool.call.arguments",
    RESULT = "tool.call.result",
});

names!(own "remuda." {
    RUN = "run.id",
    INPUTS = "run.inputs",
    INPUT = "input.id",
    TASK = "task.id",
    TEAM = "team",
    MODEL = "model",
    STATUS = "status",
    EDGE = "edge",
    EDGE_KIND = "edge.kind",
    EDGE_TRUST = "edge.trust",
    EDGE_REPLY_TRUST = "edge.reply_trust",
    TRUST = "trust",
    SENSITIVITY = "sensitivity",
    HOP = "hop",
    QUEUED = "time.queued",
    HELD = "time.held",
    RETRIES = "retries",
    SUMMARY = "summary",
    GUARD = "guard",
    RESERVED_TOKENS = "budget.reserved.tokens",
    RESERVED_USD = "budget.reserved.usd",
    SETTLED_TOKENS = "budget.settled.tokens",
    ESTIMATED = "budget.estimated",
    OVERRUN = "budget.overrun",
    RESOURCE = "budget.resource",
    COST = "cost.usd",
    INPUT_TOKENS = "usage.input_tokens",
    OUTPUT_TOKENS = "usage.output_tokens",
    MODEL_CALLS = "usage.model_calls",
    TOOL_CALLS = "usage.tool_calls",
    VERDICT = "policy.verdict",
    POLICY_RULE = "policy.rule",
    RULE = "rule",
    OUTCOME = "outcome",
    APPROVAL = "approval.id",
    WHY = "why",
    WITHHELD = "content.withheld",
});

names!(gen_ai_metric "gen_ai." {
    DURATION = "client.inference.duration",
    FIRST_CHUNK = "client.inference.time_to_first_chunk",
    INPUT_TOKENS = "client.inference.usage.input_tokens",
    OUTPUT_TOKENS = "client.inference.usage.output_tokens",
    CACHE_READ_TOKENS = "client.inference.usage.cache_read.input_tokens",
    CACHE_WRITE_TOKENS = "client.inference.usage.cache_write.input_tokens",
    REASONING_TOKENS = "client.inference.usage.reasoning.output_tokens",
    INPUT_SIZE = "client.inference.operation.input_tokens",
    OUTPUT_SIZE = "client.inference.operation.output_tokens",
    AGENT_DURATION = "invoke_agent.duration",
    AGENT_REQUESTS = "invoke_agent.inference_calls",
    AGENT_CALLS = "invoke_agent.tool_calls",
    TOOL_DURATION = "execute_tool.duration",
});

names!(own_metric "remuda." {
    BUDGET_LEFT = "budget.left",
    COST = "cost",
    MAILBOX_DEPTH = "mailbox.depth",
    BREAKER_STATE = "breaker.state",
    DENIALS = "denials",
    APPROVALS = "approvals",
    STOPS = "stops",
    ALERTS = "alerts",
    SPANS = "export.spans",
});
