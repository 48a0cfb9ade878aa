use std::{fs, time::Duration};

use proptest::prelude::*;
use remuda_types::{AgentId, EdgeId, Label, Limits, ModelId, Sensitivity, ToolId, Trust, Usd};
use serde_json::json;

use super::{FULL, assert_errors, assert_one, check, check_in, with};
use crate::{Draft, Each};

#[test]
fn values_are_read_as_people_write_them() {
    let team = check(FULL).unwrap();
    let spec = team.spec();
    assert_eq!(team.warnings(), []);
    let limits = Limits {
        tokens: Some(200_000),
        usd: Some(Usd::new(2.5)),
        model_calls: Some(1_500_000),
        tool_calls: Some(0),
    };
    assert_eq!((spec.budget.run_limits(), spec.budget.input_limits()), (limits, Limits::default()));
    assert_eq!(spec.budget.time, Some(Duration::from_secs(90)));
    assert_eq!(
        spec.input.or(Label::UNKNOWN),
        Label { trust: Trust::Internal, sensitivity: Sensitivity::Public }
    );
    assert_eq!((spec.models[0].model.as_deref(), spec.models[0].stream), (Some("3.10"), false));
    assert_eq!(spec.tools["mail"].command.as_deref().unwrap(), ["sleep", "1.10", "no", "null"]);
    assert_eq!(team.tool_spec(ToolId(0)).max_result_bytes(), 65_536);

    let steps = &spec.models["fake"].script["lead"];
    assert_eq!(json!(steps[0].calls[0].arguments), json!({"n": 1, "s": "no", "q": "1", "z": null}));
    assert!(matches!(steps[0].calls[0].each, Some(Each::Count(3))));
    assert!(matches!(&steps[1].calls[0].each, Some(Each::Lines(text)) if text == "{{result}}"));

    let replicas: Vec<_> = team.graph().nodes().map(|(_, node)| node.replicas).collect();
    assert_eq!(replicas, [8, 2, 3]);
    assert_eq!(team.agent_named("研究者"), Some(AgentId(2)));
    assert_eq!(team.agent(team.entry()).model, Some(ModelId(1)));
    assert_eq!(team.edge(EdgeId(0)).call_name.as_deref(), Some("delegate_to_writer"));
    let next = team.edge(EdgeId(1));
    assert!(next.call_name.is_none() && next.when.is_some() && next.history);
    assert_eq!(team.tool(ToolId(1)).root, Some(team.folder().join("out")));
    assert_eq!(team.tool(ToolId(1)).definition.description, "Save it.");
}

#[test]
fn a_sum_may_be_written_as_a_count() {
    let most = |text: &str| {
        let tool = format!(
            "command: [x], parameters: {{properties: {{n: {{}}}}}}, limits: {{sum: {{n: '{text}'}}}}"
        );
        let team = check(&with(&format!("tools: {{t: {{{tool}}}}}"))).ok()?;
        Some(team.spec().tools["t"].limits.sum["n"])
    };
    let read = ["1500.5", "1_500", "1.5k", "1,500"].map(most);
    assert_eq!(read, [Some(1500.5), Some(1500.0), Some(1500.0), None]);
}

#[test]
fn what_is_left_out_has_a_default() {
    let text = "models: {default: {model: m}, local: {model: m, base_url: 'http://[::1]:80'}}\nbudget: {tokens: 5}\nedges:\nlimits:";
    let team = check(&with(text)).unwrap();
    let spec = team.spec();
    assert_eq!(
        (spec.models[0].url(), spec.models[0].key_env()),
        ("https://api.openai.com/v1", Some("OPENAI_API_KEY"))
    );
    assert_eq!(spec.models[1].key_env(), None);
    let rest = Limits {
        tokens: None,
        usd: Some(Usd::new(10.0)),
        model_calls: Some(20_000),
        tool_calls: Some(40_000),
    };
    assert_eq!(
        (spec.budget.input_limits(), spec.edges.len(), team.graph().max_hops()),
        (rest, 0, 8)
    );
}

#[test]
fn a_file_saved_on_windows_gives_the_same_team() {
    let windows = format!("\u{feff}---\r\n{}\r\n---\r\n", FULL.replace('\n', "\r\n"));
    assert_eq!(
        format!("{:?}", check(&windows).unwrap().spec()),
        format!("{:?}", check(FULL).unwrap().spec())
    );
}

#[test]
fn errors_come_together_with_their_places() {
    let text = "\
version: 1
entry: lead
models: {default: {provider: sim}}
budget:
  tokns: 5
agents:
  lead:
    promt: Lead.
  研究: {prompt: p, replicas: [2]}
edges:
  - {from: 研究, to: laed}
";
    let expected = "\
<team>:5:3: error: unknown key `tokns`
  5 |   tokns: 5
    |   ^
  hint: did you mean `tokens`?

<team>:8:5: error: unknown key `promt`
  8 |     promt: Lead.
    |     ^
  hint: did you mean `prompt`?

<team>:9:19: error: `replicas` must be a whole number, not a list
  9 |   研究: {prompt: p, replicas: [2]}
    |                     ^

<team>:11:20: error: unknown agent `laed`
  11 |   - {from: 研究, to: laed}
     |                      ^
  hint: did you mean `lead`?";
    let problems = check(text).unwrap_err();
    assert_eq!(problems.to_string(), expected);
    assert_eq!(json!(problems)[3]["path"], "edges[0].to");
}

#[test]
fn one_mistake_gives_one_error() {
    assert_errors(
        "
plugins: {} | plugins | unknown key
budget: {tokens: } | budget.tokens | has no value
budget: {usd: null} | budget.usd | has no value
budget: {time: 90} | budget.time | write `90s`
budget: {tokens: -1} | budget.tokens | negative
budget: {tokens: 1, tokens: 2} | budget.tokens | 1:21: error: duplicate key
budget: 5 | budget | must be a map
limits: {turns: 5B} | limits.turns | too large
agents: [a, b] | agents | must be a map
agents: {a: {prompt: p}, b: } | agents.b.prompt | `prompt` is missing
agents: {a: {prompt: p}, b: text} | agents.b | must be a map
agents: {a: {prompt: p}, b: {prompt: !x p}} | agents.b.prompt | unknown YAML tag
agents: {a: {prompt: p}, b: {prompt: p, native: true}} | agents.b.native | unknown key
agents: {a: {prompt: p}, b: {prompt: p, tools: t}} | agents.b.tools | `[a, b]`
models: {default: {provder: sim, latency: 1s}} | models.default.provder | mean `provider`
models: {default: {provider: smi}} | models.default.provider | mean `sim`
models: {default: {model: m, temperature: .nan}} | models.default.temperature | not a number
models: {default: {model: m, stream: maybe}} | models.default.stream | true or false
models: {default: {model: m, price: {input: 1}}} | models.default.price.output | is missing
edges: [{from: a, to: b, kind: nxet, when: 'true'}] | edges[0].kind | mean `next`
edges: [{from: a, to: b}, {from: a, to: b, knid: next}] | edges[1].knid | mean `kind`
edges: [{from: a, to: b, rate: 20, burst: 2}] | edges[0].rate | such as 20/s
edges: [{from: a, to: b, rate: }] | edges[0].rate | has no value
edges: [{from: a}] | edges[0].to | is missing
edges: [{<<: 1, from: a, to: b}] | edges[0] | takes a map
tools: {t: {builtin: read_file, root: ., arguments: {path: {allow: []}}}} | tools.t.arguments.path.allow | has no value
tools: {t: {comand: [x]}} | tools.t.comand | mean `command`
tool: {t: {command: [x]}} ¶ deny_tools: [t] | tool | mean `tools`
tools: {t: {builtin: read_file, rot: .}} | tools.t.rot | mean `root`
variables: {n: } ¶ limits: {turns: '${n}'} | variables.n | --set n=VALUE
variables: {turns: 1} ¶ limits: {turns: '${trns}'} | limits.turns | mean `turns`
variables: {n: 1} ¶ name: ${n | name | not closed
variables: {n: ''} ¶ budget: {tokens: '${n}'} | budget.tokens | not a whole number
",
    );
}

#[test]
fn what_is_not_one_yaml_map_is_refused() {
    for (text, words) in [
        ("# nothing\n", "empty"),
        ("- a", "a map of keys"),
        ("a: 1\n---\nb: 2", "3:1: error: a team file is one"),
        ("a:\n\tb: 1", "spaces"),
        ("a: [${n}]", "quotes"),
        ("a: {{task}}", "quotes"),
        ("a: *b", "invalid YAML"),
        ("a: &a [*a]", "its own anchor"),
    ] {
        assert_one(&Draft::from_yaml(text, ".", &[]).unwrap_err(), "", words);
    }
}

#[test]
fn variables_fill_values_and_add_no_structure() {
    let text = with("variables: {x: , y: '${x}'}\ndescription: ${x}|${y}|$${x}");
    let team = check_in(".", &text, &[("x", "[a]\nentry: ${y}")]).unwrap();
    assert_eq!(team.spec().description.as_deref(), Some("[a]\nentry: ${y}|${x}|${x}"));
    assert_one(
        &check_in(".", &text, &[("x", ""), ("z", "")]).unwrap_err(),
        "variables",
        "`z` is set",
    );
    let plain = check(&with("description: ${HOME}")).unwrap();
    assert_eq!(plain.spec().description.as_deref(), Some("${HOME}"));
}

#[test]
fn reports_hold_no_secret_and_no_control_character() {
    for model in [
        "api_key_env: sk-hunter2",
        "api_key_env:\n    gsk_hunter2aaaaaaaaaaaaaaaaaaaaaaaaaa",
        "api_key: hunter2",
        "base_url: 'https://me:hunter2@example.com'",
        "base_url: 'https://example.com/v1?api-key=hunter2'",
        "\"\\e[2J\u{202e}\": 1",
    ] {
        let shown =
            check(&with(&format!("models: {{default: {{model: m, retries: 101, {model}}}}}")))
                .unwrap_err();
        assert_eq!(shown.len(), 2, "{shown}");
        assert!(
            !shown.to_string().contains("hunter2")
                && !shown.to_string().contains(['\x1b', '\u{202e}']),
            "{shown}"
        );
    }
}

#[test]
fn a_file_gives_its_name_and_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("desk.yaml");
    assert_one(&Draft::load(&path, &[]).unwrap_err(), "", "desk.yaml: error: cannot read");
    fs::write(&path, b"version: 1\nname: caf\xe9").unwrap();
    assert_one(&Draft::load(&path, &[]).unwrap_err(), "", "line 2, this is not UTF-8 text; save");
    // As PowerShell's `>` writes it.
    let wide = format!("\u{feff}{}", with(""));
    fs::write(&path, wide.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let team = Draft::load(&path, &[]).unwrap().check().unwrap();
    assert_eq!((team.spec().name.as_str(), team.file()), ("desk", Some(&*path)));
    assert_eq!(team.folder(), folder.path().canonicalize().unwrap());
}

#[test]
fn what_pasting_brings_along_is_named() {
    for (text, hint) in [
        ("```yaml\nversion: 1\n```", "code fence"),
        ("version:\u{a0}1\nentry: a", "line 1 has U+00A0"),
        (
            "version: 1\nagents:\n\u{a0}\u{a0}a:\n\u{a0}\u{a0}  prompt: >-\n x\n\u{a0}y\nentry: a",
            "U+00A0",
        ),
    ] {
        let shown = check(text).unwrap_err().to_string();
        assert!(shown.contains(hint), "{shown}");
    }
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn a_damaged_file_gives_a_team_or_errors_with_places(at in 0..FULL.chars().count(), cut in 0..6usize, put in "[-:{}\\[\\]&*$!é0a \n\"]{0,3}") {
        let text: String = FULL.chars().take(at).chain(put.chars()).chain(FULL.chars().skip(at + cut)).collect();
        if let Err(problems) = check(&text) {
            prop_assert!(problems.iter().any(|problem| problem.line.is_some()), "{problems}");
        }
    }
}
