use std::collections::HashSet;

use remuda_types::{EdgeKind, Effect};

use super::{assert_errors, assert_one, check, with};
use crate::{AgentSpec, Draft, EdgeSpec, ModelSpec, Severity, Team, TeamSpec, ToolSpec};

#[test]
fn references_must_exist() {
    assert_errors(
        "
version: 2 | version | unknown version 2
entry: c | entry | unknown agent `c`
models: {fast: {provider: sim}} | models.default | none is called `default`
agents: {a: {prompt: p, model: defualt}, b: {prompt: p}} | agents.a.model | mean `default`
agents: {a: {prompt: p, tools: [t]}, b: {prompt: p}} | agents.a.tools[0] | declare it under `tools`
agents: {a: {prompt: p, deny_tools: [t*]}, b: {prompt: p}} | agents.a.deny_tools[0] | matches no tool
tools: {send: {command: [x]}} ¶ deny_tools: [sned] | deny_tools[0] | mean `send`
models: {default: {provider: sim, script: {c: []}}} | models.default.script.c | unknown agent
edges: [{from: c, to: b}] | edges[0].from | unknown agent
tools: {t: {command: [x], arguments: {to: {role: content}}}} | tools.t.arguments.to | `to`
budget: {usd: 1} | models.default.price | has no `price`
",
    );
}

#[test]
fn keys_must_apply() {
    assert_errors(
        "
edges: [{from: a, to: b, when: 'true'}] | edges[0].when | does not apply
edges: [{from: a, to: b, history: true}] | edges[0].history | does not apply
edges: [{from: a, to: b, kind: notify, returns: {}}] | edges[0].returns | does not apply
edges: [{from: a, to: b, kind: notify, reply_trust: internal}] | edges[0].reply_trust | does not apply
edges: [{from: a, to: b, burst: 2}] | edges[0].burst | without a `rate`
models: {default: {model: m, script: {a: []}}} | models.default.script | only to `sim`
models: {default: {provider: sim, temperature: 1}} | models.default.temperature | does not apply
models: {default: {provider: sim, script: {a: [{fail: 500, say: x}]}}} | models.default.script.a[0].say | does not apply
tools: {t: {command: [x], root: .}} | tools.t.root | does not apply
tools: {t: {builtin: read_file, root: ., parameters: {}}} | tools.t.parameters | does not apply
tools: {t: {builtin: write_file, root: ., effect: read}} | tools.t.effect | is `write`
tools: {t: {builtin: read_file, command: [x]}} | tools.t | only one
tools: {t: {builtin: web_search, endpoint: 'http://a.test', follow_links: 3}} | tools.t.follow_links | of URLs
tools: {t: {builtin: write_file, root: ., arguments: {path: {role: destination, allow: [a], clearance: public}}}} | tools.t.arguments.path.clearance | sent or fetched
tools: {t: {builtin: http_fetch, hosts: [a.test], arguments: {url: {named_clearance: public}}}} | tools.t.arguments.url.named_clearance | only to a `send`
tools: {t: {builtin: write_file, root: ., arguments: {content: {domains: []}}}} | tools.t.arguments.content.domains | no value
guards: {personal: } | guards.personal | no value
agents: {a: {prompt: p}, b: {a2a: {url: 'http://a.test'}, plan: true}} | agents.b.plan | does not apply
tools: {t: {effect: read}} | tools.t | needs `builtin` or `command`
",
    );
}

#[test]
fn values_must_make_sense() {
    assert_errors(
        r#"
limits: {turns: 0} | limits.turns | from 1
budget: {time: 0s} | budget.time | above zero
agents: {a: {prompt: p, replicas: 0}, b: {prompt: p}} | agents.a.replicas | from 1
agents: {a: {prompt: p, returns: {type: strng}}, b: {prompt: p}} | agents.a.returns | JSON Schema
name: "a\tb" | name | cannot be a name
models: {default: {}} | models.default.model | is missing
models: {default: {model: m, base_url: 'localhost:80/v1'}} | models.default.base_url | http or https
models: {default: {model: m, base_url: 'http://localhost:99999'}} | models.default.base_url | http or https
models: {default: {provider: sim, script: {a: [{fail: 200}]}}} | models.default.script.a[0].fail | from 400
edges: [{from: a, to: b}, {from: a, to: b, rate: 1/s}] | edges[1] | duplicate delegate edge
edges: [{from: a, to: b, kind: next, when: 'answer =='}] | edges[0].when | not a valid condition
edges: [{from: a, to: b, rate: 2B/s}] | edges[0].rate | a billion
edges: [{from: a, to: b, rate: 1/day, burst: 1k}] | edges[0].burst | in a year
tools: {delegate_to_b: {command: [x]}} | edges[0].to | name is taken
tools: {my tool: {command: [x]}} | tools.my tool | cannot call
tools: {t: {command: []}} | tools.t.command | a program
tools: {t: {command: [x], env: [A=b]}} | tools.t.env[0] | no value
tools: {t: {command: [x], effect: execute}} | tools.t.effect | sandbox
tools: {t: {command: [x], parameters: {type: string}}} | tools.t.parameters | `type: object`
tools: {t: {builtin: read_file}} | tools.t.root | is missing
tools: {t: {builtin: shell}} | tools.t.sandbox | is missing
tools: {t: {builtin: shell, sandbox: {}, root: .}} | tools.t.root | does not apply
tools: {t: {builtin: shell, sandbox: {}, clearance: private}} | tools.t.clearance | does not apply
tools: {t: {builtin: shell, sandbox: {}, arguments: {command: {allow: ['git *']}}}} | tools.t.arguments.command | cannot limit
tools: {t: {builtin: shell, sandbox: {allow: [git status]}}} | tools.t.sandbox.allow[0] | name of a program
tools: {t: {builtin: shell, sandbox: {read: [nowhere]}}} | tools.t.sandbox.read[0] | does not exist
tools: {t: {builtin: shell, sandbox: {processes: 0}}} | tools.t.sandbox.processes | from 1
tools: {t: {builtin: shell, sandbox: {wrapper: [x], deny: [rm]}}} | tools.t.sandbox.deny | does not apply
tools: {t: {builtin: shell, sandbox: {write: [.]}}, c: {command: [x]}} | tools.t.sandbox.write[0] | the working folder
tools: {t: {builtin: shell, sandbox: {write: [out], wrapper: [out/jail]}}} | tools.t.sandbox.write[0] | the program
tools: {t: {builtin: move_file, root: .}, c: {command: [x]}} | tools.t.root | the working folder
tools: {t: {builtin: http_fetch}} | tools.t.hosts | is missing
tools: {t: {builtin: http_fetch, hosts: ['ftp://a.test']}} | tools.t.hosts[0] | neither a host
tools: {t: {builtin: http_fetch, hosts: [a.test], addresses: [lan]}} | tools.t.addresses[0] | not an IP address
tools: {t: {builtin: http_fetch, hosts: ['*'], headers_env: {Authorization: KEY}}} | tools.t.headers_env | one server
tools: {t: {builtin: http_fetch, hosts: [a.test], arguments: {url: {allow: [b.test]}}}} | tools.t.arguments.url.allow | `hosts`
tools: {t: {builtin: web_search}} | tools.t.endpoint | is missing
tools: {t: {builtin: web_search, endpoint: 'https://me:word@a.test/search'}} | tools.t.endpoint | no credentials
tools: {t: {builtin: read_file, root: ., deny: ['[']}} | tools.t.deny | [
tools: {t: {builtin: read_file, root: ., allow_secrets: ['[']}} | tools.t.allow_secrets | [
"#,
    );
}

#[test]
fn odd_shapes_are_warnings() {
    let tools: String = (0..128).map(|n| format!("t{n}: {{command: [x]}}, ")).collect();
    let crowded = format!(
        "tools: {{{tools}}}\nmodels: {{default: {{model: m}}}}\nagents: {{a: {{prompt: p, tools: [t*]}}, b: {{prompt: p, tools: [t*]}}}}"
    );
    for (changes, path, words) in [
        ("edges:", "agents.b", "unreachable from"),
        ("limits: {max_hops: 0}", "agents.b", "within `max_hops`"),
        (
            "edges: [{from: b, to: a}, {from: a, to: b}, {from: b, to: b}]",
            "edges[1]",
            "cycle: a -> b -> a",
        ),
        ("edges: [{from: a, to: b}, {from: b, to: b}]", "edges[1]", "cycle: b -> b"),
        (
            "edges: [{from: a, to: b, kind: next}, {from: a, to: b, kind: next, when: 'true'}]",
            "edges[1]",
            "never",
        ),
        ("tools: {t: {command: [x]}}", "tools.t", "no agent is granted"),
        (&crowded, "agents.a", "129 tools and edges"),
    ] {
        let team = check(&with(changes)).unwrap();
        assert_one(team.warnings(), path, words);
        assert_eq!(team.warnings()[0].severity, Severity::Warning);
    }
}

fn star(workers: &[String]) -> Team {
    let native = AgentSpec { native: true, ..AgentSpec::default() };
    let mut spec = TeamSpec { entry: "lead".into(), ..TeamSpec::default() };
    spec.agents.insert("lead".into(), native.clone());
    for worker in workers {
        spec.agents.insert(worker.clone(), native.clone());
        spec.edges.push(EdgeSpec::new("lead", worker, EdgeKind::Delegate));
    }
    Draft::new(spec).check().unwrap()
}

#[test]
fn any_agent_gets_a_valid_unique_and_stable_call_name() {
    let workers =
        ["研究".into(), "編集".into(), "a b".into(), "a_b".into(), "x".repeat(70), "x".repeat(71)];
    let names = |team: Team| -> Vec<_> {
        team.graph().edges().map(|(id, _)| team.edge(id).call_name.clone().unwrap()).collect()
    };
    let all = names(star(&workers));
    let valid = |name: &String| {
        name.len() <= 64 && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
    };
    assert!(all.iter().all(valid), "{all:?}");
    assert_eq!(all.iter().collect::<HashSet<_>>().len(), workers.len());
    assert_eq!(names(star(&workers[1..])), all[1..]);
}

#[test]
fn code_may_supply_what_a_file_names() {
    fn shared<T: Send + Sync>(team: T) -> T {
        team
    }
    let mut draft =
        Draft::from_yaml(&with("agents: {a: {prompt: p, tools: [add]}}"), "", &[]).unwrap();
    assert_eq!(draft.clone().check().unwrap_err().len(), 2);
    draft.spec.agents.insert("b".into(), AgentSpec { native: true, ..AgentSpec::default() });
    draft.spec.tools.insert(
        "add".into(),
        ToolSpec { native: true, effect: Some(Effect::Compute), ..ToolSpec::default() },
    );
    let team = shared(draft.clone().check().unwrap());
    assert_eq!(team.agent(team.agent_named("b").unwrap()).model, None);
    assert_eq!(team.folder(), std::env::current_dir().unwrap());

    let model =
        ModelSpec { model: Some("m".into()), temperature: Some(f64::NAN), ..ModelSpec::default() };
    draft.spec.models.insert("default".into(), model);
    let problems = Draft::new(draft.spec).check().unwrap_err();
    assert_eq!(
        problems.to_string(),
        "models.default.temperature: error: `temperature` must be from 0 to 2, not NaN"
    );
}
