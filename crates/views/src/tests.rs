use remuda_team::{AgentSpec, Draft, EdgeSpec, Team, TeamSpec};
use remuda_types::EdgeKind;

use crate::{dot, mermaid, terminal};

fn sample() -> Team {
    let text = "
version: 1
name: desk
entry: lead
models: {default: {provider: sim}}
tools:
  read_doc: {builtin: read_file, root: .}
  read_all: {builtin: list_files, root: .}
agents:
  lead: {prompt: p, replicas: 1}
  reader: {prompt: p, tools: [read_*], deny_tools: [read_all]}
  editor: {prompt: p}
  spare: {prompt: p}
edges:
  - {from: lead, to: reader, rate: 20/s, reply_trust: untrusted}
  - {from: reader, to: editor, kind: next, when: answer != ''}
  - {from: editor, to: lead, kind: notify}
  - {from: lead, to: editor, kind: handoff, history: true}
  - {from: spare, to: lead}
";
    Draft::from_yaml(text, ".", &[]).unwrap().check().unwrap()
}

fn chain(names: &[String]) -> Team {
    let agent = AgentSpec { native: true, ..AgentSpec::default() };
    let spec = TeamSpec {
        name: names[0].clone(),
        entry: names[0].clone(),
        agents: names.iter().map(|name| (name.clone(), agent.clone())).collect(),
        edges: names
            .windows(2)
            .map(|pair| EdgeSpec::new(&pair[0], &pair[1], EdgeKind::Next))
            .collect(),
        ..TeamSpec::default()
    };
    Draft::new(spec).check().unwrap()
}

#[test]
fn the_tree_marks_cycles_repeats_and_unreachable_agents() {
    let expected = "\
lead ×1
├─ delegate, 20/s, replies untrusted → reader ×8 [read_*; never read_all]
│  └─ next, when answer != '' → editor ×8
│     └─ notify → lead (cycle)
└─ handoff, with history → editor (shown elsewhere)

Unreachable:
spare ×8
└─ delegate → lead (shown elsewhere)
";
    assert_eq!(terminal(&sample()), expected);
}

#[test]
fn diagrams_have_every_agent_and_edge() {
    let (mermaid, dot) = (mermaid(&sample()), dot(&sample()));
    assert_eq!((mermaid.lines().count(), dot.lines().count()), (10, 12));
    assert!(
        mermaid.contains("a0([\"lead ×1\"])\n") && mermaid.contains("a2 -.->|\"notify\"| a0\n")
    );
    assert!(dot.contains("a1 [label=\"reader ×8\\nread_*; never read_all\"];\n"));
    assert!(dot.contains("a2 -> a0 [label=\"notify\", style=dashed];\n"));
}

#[test]
fn a_long_chain_has_short_lines() {
    let names: Vec<_> = (0..10_000).map(|n| format!("n{n}")).collect();
    let tree = terminal(&chain(&names));
    assert_eq!(tree.matches('×').count(), names.len());
    assert!(tree.lines().all(|line| line.chars().count() < 80));
    assert!(tree.contains("→ n12 (continued below)\n\nn12 ×8\n└─ next → n13 ×8\n"));
}

#[test]
fn names_stay_text() {
    let team = chain(&[r#"a"]; <b>&lt;\"#.into(), "_end_ 研究".into()]);
    let expected = r##"flowchart TD
    a0(["a#34;#93;#59; #60;b#62;#38;lt#59;#92; ×8"])
    a1["#95;end#95; 研究 ×8"]
    a0 ==>|"next"| a1
"##;
    assert_eq!(mermaid(&team), expected);
    assert!(dot(&team).starts_with(r#"digraph "a\"]; <b>&amp;lt;\\" {"#));
    assert!(dot(&team).contains(r#"a0 [label="a\"]; <b>&amp;lt;\\ ×8", peripheries=2];"#));
}
