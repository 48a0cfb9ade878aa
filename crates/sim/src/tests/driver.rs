//! With no script and no faults, every task of any sound team completes, and nothing is refused.

use remuda_types::Status;

use super::*;

const MODEL: &str = "entry: a\nmodels: {default: {model: m, max_output_tokens: 1000}}\n";

#[track_caller]
fn sensible(rest: &str, scenario: &str) -> Report {
    let report = load(&format!("{MODEL}{rest}"), &format!("load: {{tasks: 60}}\n{scenario}"));
    assert_eq!(report.status, Status::Completed, "{:?}", report.ending());
    assert_eq!(
        (&report.denials[..], &report.undelivered[..], report.overruns),
        (&[][..], &[][..], 0)
    );
    assert!(
        report.agents.values().all(|agent| agent.ended.completed == agent.tasks),
        "{report:#?}"
    );
    report
}

#[track_caller]
fn assert_all_edges_used(report: &Report) {
    assert!(report.edges.iter().all(|edge| edge.sent > 0), "{:#?}", report.edges);
}

#[test]
fn arguments_and_answers_match_their_schemas() {
    let schemas = [
        r"{type: string, pattern: '^[A-Z]{2,3}-\d{4}(/(a|bc))?$'}",
        r"{type: string, pattern: '^\w+$', minLength: 30, maxLength: 40}",
        "{type: string, maxLength: 2}",
        "{type: integer, exclusiveMinimum: 5, exclusiveMaximum: 7}",
        "{type: integer, maximum: -100, multipleOf: 7}",
        "{type: number, exclusiveMinimum: 0, maximum: 0.001}",
        "{enum: [red, 3, null]}",
        "{type: [string, 'null'], format: date-time}",
        "{type: array, items: {enum: [1, 2, 3, 4]}, minItems: 4, uniqueItems: true}",
        "{type: array, prefixItems: [{const: x}, {type: string, format: uuid}], items: false, minItems: 2}",
        "{type: array, contains: {const: 9}, items: {type: integer}}",
        "{oneOf: [{type: string, format: ipv4}, {type: boolean}], not: {type: boolean}}",
        "{allOf: [{type: integer, minimum: 3}, {maximum: 3}]}",
        "{type: object, minProperties: 2, patternProperties: {'^k[0-9]+$': {type: boolean}}, additionalProperties: false}",
        "{$ref: '#/$defs/tree'}",
    ];
    for schema in schemas {
        let whole = format!(
            "{{type: object, properties: {{v: {schema}}}, required: [v], additionalProperties: false, \
             $defs: {{tree: {{type: object, properties: {{kids: {{type: array, items: {{$ref: '#/$defs/tree'}}}}}}, required: [kids]}}}}}}"
        );
        let rest = format!(
            "tools: {{t: {{command: [x], description: T., effect: read, parameters: {whole}}}}}\n\
             agents: {{a: {{prompt: p, tools: [t], returns: {whole}}}}}"
        );
        let report = sensible(&rest, "agents: {a: {tool_calls: 1}}");
        // Not even one answer had to be mended.
        assert_eq!((report.usage.tool_calls, report.usage.model_calls), (60, 120), "{schema}");
    }
}

#[test]
fn built_in_tools_and_servers_need_nothing_and_are_called_within_their_scopes() {
    let report = sensible(
        "
tools:
  read: {builtin: read_file, root: src, deny: ['*.txt']}
  search: {builtin: search_files, root: src}
  edit: {builtin: edit_file, root: out}
  move: {builtin: move_file, root: out}
  delete: {builtin: delete_file, root: out}
  fetch: {builtin: http_fetch, hosts: [docs.example.com]}
  shell: {builtin: shell, sandbox: {write: [out]}}
  pick:
    command: [x]
    description: Pick.
    effect: compute
    parameters: {type: object, properties: {env: {type: string}}, required: [env]}
    arguments: {env: {allow: ['test-*']}}
servers: {git: {command: [no-such-server], tools: {status: {effect: read}}}}
agents: {a: {prompt: p, tools: [read, search, edit, move, delete, fetch, shell, pick, git.status]}}",
        "",
    );
    assert_eq!(
        report.tools.values().filter(|tool| tool.calls > 0).count(),
        9,
        "{:#?}",
        report.tools
    );
}

#[test]
fn every_kind_of_edge_is_followed_and_cycles_end() {
    let report = sensible(
        "
agents: {a: {prompt: p}, b: {prompt: p}, c: {prompt: p}, d: {prompt: p}}
limits: {max_hops: 5}
edges:
  - {from: a, to: b, returns: {type: integer, minimum: 1, maximum: 5}}
  - {from: b, to: a}
  - {from: b, to: c, kind: handoff, history: true}
  - {from: c, to: b, kind: handoff}
  - {from: a, to: d, kind: notify}
  - {from: d, to: a, kind: notify}",
        "",
    );
    assert_all_edges_used(&report);
}

#[test]
fn every_branch_is_taken_with_or_without_a_schema() {
    let typed =
        "returns: {type: object, properties: {verdict: {type: string}, score: {type: number}}}";
    let cases = [
        (typed, ["json.verdict == \"redo\"", "json.score > 900.5"]),
        ("", ["json.result.ok", "json.count >= 3"]),
        ("", ["answer.startsWith(\"APPROVED\")", "answer == \"no\""]),
    ];
    for (returns, [first, second]) in cases {
        let report = sensible(
            &format!(
                "agents: {{a: {{prompt: p, {returns}}}, b: {{prompt: p}}, c: {{prompt: p}}}}\n\
                 edges: [{{from: a, to: b, kind: next, when: '{first}'}}, {{from: a, to: c, kind: next, when: '{second}'}}]"
            ),
            "",
        );
        assert_all_edges_used(&report);
        assert!(report.edges[0].sent + report.edges[1].sent < 60, "{first}");
    }
}

#[test]
fn a_review_loop_ends() {
    let report = sensible(
        "
agents: {a: {prompt: p}, b: {prompt: p, returns: {type: object, properties: {ok: {type: boolean}}, required: [ok]}}}
edges: [{from: a, to: b, kind: next}, {from: b, to: a, kind: next, when: '!json.ok'}]",
        "",
    );
    assert_all_edges_used(&report);
}

#[test]
fn a_failed_check_is_followed_by_more_work() {
    let report = sensible(
        "
tools: {tests: {command: [x], description: T., effect: compute}, save: {builtin: write_file, root: out}}
agents: {a: {prompt: p, tools: [save], until: {tool: tests, max_rounds: 20}}}",
        "tools: {tests: {faults: {error: 30%}}}",
    );
    let failed = report.tools["tests"].errors;
    assert!(failed > 5);
    assert_eq!(
        (report.tools["tests"].calls, report.tools["save"].calls),
        (60 + failed, 60 + failed)
    );
}

#[test]
fn many_turns_on_a_tool_with_no_arguments_are_no_loop() {
    let rest = "tools: {poll: {command: [x], description: P., effect: read}}\nagents: {a: {prompt: p, tools: [poll]}}";
    let usage = sensible(rest, "agents: {a: {turns: 25}}").usage;
    assert_eq!((usage.model_calls, usage.tool_calls), (60 * 25, 60 * 24));
}

#[test]
fn a_wide_fan_out_is_split_to_fit_the_cap_and_the_calls_of_a_turn() {
    let rest = "agents: {a: {prompt: p}, b: {prompt: p}}\nedges: [{from: a, to: b}]\nlimits: {calls_per_turn: 15}";
    assert_eq!(sensible(rest, "agents: {a: {fan_out: 40}}").edges[0].sent, 60 * 40);
}

#[test]
fn a_full_context_window_is_compacted() {
    let text = "
entry: a
models: {default: {model: m, max_output_tokens: 500, context_window: 6000}}
tools: {read: {builtin: read_file, root: .}}
agents: {a: {prompt: p, tools: [read]}}";
    let report = load(text, "agents: {a: {tool_calls: 12}}\ntools: {read: {result_bytes: 4KB}}");
    assert_eq!((report.status, report.usage.tool_calls), (Status::Completed, 12));
    assert!(report.usage.model_calls > 13);
}

#[test]
fn a_scenario_sets_the_calls_the_routes_and_the_tokens() {
    let text = format!("{OFFICE}\n")
        .replace("edges: [", "edges: [{from: worker, to: lead, kind: handoff}, ");
    let scenario = "
load: {tasks: 400}
agents:
  '*': {answer_tokens: 100, reasoning_tokens: 7, handoff: 0%}
  lead: {calls: {mail: 0.25, delegate_to_worker: 2}}
  worker: {tool_calls: 0}";
    let report = load(&text, scenario);
    let worker = report.agents["worker"].usage;
    assert_eq!(
        (worker.model_calls, worker.output_tokens, worker.reasoning_tokens),
        (800, 800 * 107, 800 * 7)
    );
    assert_near(report.tools["mail"].calls as f64, 100.0, 0.25);

    let desk = "agents: {a: {prompt: p}, b: {prompt: p}, c: {prompt: p}}
edges: [{from: a, to: b, kind: handoff}, {from: a, to: c, kind: handoff}]";
    let edges =
        load(&format!("{MODEL}{desk}"), "load: {tasks: 500}\nagents: {a: {routes: {b: 20%}}}")
            .edges;
    assert_near(edges[0].sent as f64, 100.0, 0.25);
    assert_eq!(edges[0].sent + edges[1].sent, 500);
}

#[test]
fn a_script_is_followed_unless_the_scenario_says_otherwise() {
    let text = "entry: a\nmodels: {default: {provider: sim, latency: 3s, script: {a: [{say: four}]}}}\nagents: {a: {prompt: p}}";
    let written = |scenario| {
        let report = load(text, scenario);
        assert_eq!(report.seconds, 3.0);
        report.usage.output_tokens
    };
    assert_eq!([written("seed: 1"), written("agents: {a: {answer_tokens: 9}}")], [1, 9]);
    assert!(written("scripts: false") >= 60);
}
