use super::{assert_errors, check, with};

/// Like [`assert_errors`], for rows that start with keys of the agent `a`, whose paths start there too.
#[track_caller]
fn assert_agent_errors(table: &str) {
    for row in table.trim().lines() {
        let (keys, rest) = row.split_once(" | ").unwrap();
        assert_errors(&format!(
            "tools: {{tests: {{command: [x]}}}} ¶ agents: {{a: {{prompt: p, {keys}}}, b: {{prompt: p}}}} | agents.a.{rest}"
        ));
    }
}

#[test]
fn an_agents_controls_are_checked() {
    assert_agent_errors(
        "
turns: 0 | turns | from 1
restarts: 3 | restarts | `on_failure: restart`
on_failure: restart, restarts: 5k | restarts | from 0
on_failure: restrat, restarts: 3 | on_failure | `restart`
quota: {time: 0s} | quota.time | above zero
task_quota: {time: 0s} | task_quota.time | above zero
quota: {token: 5} | quota.token | mean `tokens`
breaker: {failures: 0} | breaker.failures | from 1
until: {tool: test} | until.tool | mean `tests`
until: {max_rounds: 2} | until.tool | missing
until: {tool: tests, arguments: {all: true}} | until.arguments | do not fit `tests`
until: {tool: tests, max_rounds: 0} | until.max_rounds | from 1
",
    );
}

#[test]
fn limits_shares_and_breakers_must_leave_room_to_work() {
    assert_errors(
        "
limits: {repeats: 1} | limits.repeats | from 2
limits: {messages: 0} | limits.messages | from 1
limits: {fan_out: 0} | limits.fan_out | from 1
limits: {first_token: 0s} | limits.first_token | above zero
limits: {reply_time: 0s} | limits.reply_time | above zero
limits: {heartbeat: 0s} | limits.heartbeat | above zero
limits: {task_share: 0%} | limits.task_share | above 0%
edges: [{from: a, to: b, share: 101%}] | edges[0].share | at most 100%
edges: [{from: a, to: b, share: 25}] | edges[0].share | ambiguous
edges: [{from: a, to: b, dedupe: 1s}] | edges[0].dedupe | does not apply
breakers: {window: 0} | breakers.window | from 1
breakers: {rate: 0%} | breakers.rate | above 0%
breakers: {cooldown: 0s} | breakers.cooldown | above zero
alerts: {calls: 5} | alerts.calls | rate
models: {default: {provider: sim, breaker: {rate: 150%}}} | models.default.breaker.rate | at most 100%
tools: {t: {command: [x], breaker: {window: 0}}} | tools.t.breaker.window | from 1
tools: {t: {command: [x], retries: 101}} | tools.t.retries | from 0
tools: {t: {builtin: read_file, root: ., idempotent: true}} | tools.t.idempotent | does not apply
tools: {t: {builtin: read_file, root: ., breaker: {}}} | tools.t.breaker | does not apply
tools: {t: {builtin: read_file, root: ., retry_on: [1]}} | tools.t.retry_on | does not apply
tools: {t: {builtin: read_file, root: ., fatal_on: [1]}} | tools.t.fatal_on | does not apply
",
    );
}

#[test]
fn a_fallback_exists_ends_and_has_a_price_where_money_is_limited() {
    assert_errors(
        "
models: {default: {model: m, fallback: spar}, spare: {model: m}} | models.default.fallback | mean `spare`
models: {default: {model: m, fallback: default}} | models.default.fallback | leads back
models: {default: {model: m, fallback: b}, b: {model: m, fallback: c}, c: {model: m, fallback: b}} | models.c.fallback | leads back
models: {default: {model: m, fallback: b}, b: {provider: sim}} | models.default.fallback | simulated
budget: {usd: 1} ¶ models: {default: {model: m, fallback: b, price: {input: 1, output: 1}}, b: {model: m}} | models.b.price | has no `price`
agents: {a: {prompt: p, task_quota: {usd: 1}}, b: {prompt: p}} | models.default.price | a quota's `usd`
",
    );
}

#[test]
fn a_tool_that_only_checks_an_agent_counts_as_used() {
    let changes =
        "tools: {t: {command: [x]}}\nagents: {a: {prompt: p, until: {tool: t}}, b: {prompt: p}}";
    assert!(check(&with(changes)).unwrap().warnings().is_empty());
}
