//! What `remuda check` finds by following labels, and the worst case of a run's spend.

use serde_json::{Value, json};

use super::{Folder, assert_holds};

const TOOLS: &str = "
version: 1
entry: lead
models: {default: {model: m, price: {input: 1, output: 4}}}
tools:
  page: {builtin: read_file, root: in, result: {sensitivity: public}}
  inbox: {builtin: read_file, root: in, result: {sensitivity: public}}
  books: {builtin: read_file, root: books, result: {trust: trusted, sensitivity: confidential}}
  save: {builtin: write_file, root: out}
  load: {builtin: read_file, root: out/deep, result: {trust: trusted, sensitivity: public}}
  wipe: {builtin: delete_file, root: out, approval: unproven}
  fetch: {builtin: http_fetch, hosts: ['*']}
  mail:
    command: [cat]
    parameters: {properties: {to: {}}}
    effect: send
    approval: unproven
    arguments: {to: {role: destination, allow: ['*@example.com']}}
    result: {trust: trusted, sensitivity: public}
";

/// A team whose agents `lead`, `a`, `b` and so on have the tools that `|` parts.
fn team(grants: &str, edges: &str) -> String {
    let agent = |(name, tools)| format!("{name}: {{prompt: p, tools: [{tools}]}}");
    let agents: Vec<_> =
        ["lead", "a", "b", "c"].into_iter().zip(grants.split('|')).map(agent).collect();
    format!("{TOOLS}agents: {{{}}}\nedges: [{edges}]\n", agents.join(", "))
}

fn folder(team: &str) -> Folder {
    let folder = Folder::with(team);
    ["in/a", "books/a", "out/deep/a"].iter().for_each(|file| folder.write(file, ""));
    folder
}

fn checked(team: &str, flags: &str) -> Value {
    folder(team).remuda(&format!("check team.yaml --json {flags}")).exits(0).json()
}

/// Each path of each finding, after its hazard.
fn paths(team: &str, flags: &str) -> Vec<String> {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let mut paths = Vec::new();
    for finding in list(&checked(team, flags)["flows"]["findings"]) {
        for path in list(&finding["paths"]) {
            let names: Vec<_> =
                list(&path).iter().map(|stop| stop["name"].as_str().unwrap().to_owned()).collect();
            paths.push(format!("{}: {}", finding["hazard"].as_str().unwrap(), names.join(" > ")));
        }
    }
    paths
}

#[test]
fn untrusted_text_is_followed_to_each_unattended_side_effect() {
    let down = |terms| format!("{{from: lead, to: a, {terms}}}");
    let cases: [(&str, String, &[&str]); 17] = [
        ("page, mail", String::new(), &["page > lead > mail"]),
        ("page, wipe, fetch", String::new(), &[]),
        ("mail|page, inbox", down(""), &["page > a > lead > mail", "inbox > a > lead > mail"]),
        ("mail|page", down("returns: {type: boolean}"), &[]),
        ("mail|page", down("returns: {type: string}"), &["page > a > lead > mail"]),
        ("mail|page", down("handle: true"), &["page > a > lead > mail"]),
        ("mail|page", down("kind: notify"), &[]),
        ("mail|page", down("kind: handoff"), &[]),
        ("mail|page", String::new(), &[]),
        ("page|mail", down("kind: next"), &["page > lead > a > mail"]),
        ("page|mail", down("rights: caller"), &[]),
        ("mail|", down("reply_trust: untrusted"), &["the edge from `lead` to `a` > lead > mail"]),
        ("|mail", down("trust: untrusted"), &["the edge from `lead` to `a` > a > mail"]),
        (
            "mail||page",
            down("") + ", {from: a, to: b, kind: handoff}",
            &["page > b > a > lead > mail"],
        ),
        ("|page|mail", down("") + ", {from: lead, to: b}", &["page > a > lead > b > mail"]),
        // Two callers share a worker, whose tasks are apart.
        (
            "|page|mail|",
            down("kind: notify") + ", {from: lead, to: b}, {from: a, to: c}, {from: b, to: c}",
            &[],
        ),
        (
            "load, mail|page, save",
            down("kind: notify"),
            &["page > a > save > its files > load > lead > mail", "page > a > save"],
        ),
    ];
    for (grants, edges, expected) in cases {
        let expected: Vec<_> = expected.iter().map(|path| format!("untrusted: {path}")).collect();
        assert_eq!(paths(&team(grants, &edges), ""), expected, "{grants}: {edges}");
    }
    let alone = team("mail", "");
    assert_eq!(paths(&alone, ""), [""; 0]);
    assert_eq!(paths(&alone, "--untrusted-input"), ["untrusted: the input > lead > mail"]);
    assert_eq!(paths(&(alone + "input: {trust: untrusted}"), "").len(), 1);
}

#[test]
fn a_filled_destination_is_a_finding_for_all_that_it_is_cleared_for() {
    let team = team("mail", "").replace("allow: ['*@example.com']", "from: input.sender")
        + "input: {trust: untrusted, sensitivity: confidential}";
    assert_eq!(paths(&team, ""), [""; 0]);
    let cleared = team.replace("input.sender", "input.sender, clearance: confidential");
    assert_eq!(paths(&cleared, ""), ["untrusted: the input > lead > mail"]);
}

#[test]
fn a_field_in_another_notation_is_an_error_since_it_would_label_nothing() {
    let check = |path: &str| {
        let field = format!("effect: send\n    result_fields: {{'{path}': {{trust: untrusted}}}}");
        folder(&team("mail", "").replace("effect: send", &field)).remuda("check team.yaml")
    };
    for path in ["notes[].body", "notes[*].body", "$.notes", "notes.0.body", "/notes", "**.body"] {
        check(path).exits(2).says(&["goes through lists by itself"]);
    }
    for path in ["notes.body", "*.line2", "$id", "."] {
        check(path).exits(0);
    }
}

#[test]
fn sensitive_data_is_followed_to_each_way_out() {
    let cleared = |team: String| team.replace("com']}", "com'], clearance: confidential}");
    let edge = |terms| format!("{{from: lead, to: a, {terms}}}");
    let cases: [(String, &[&str]); 7] = [
        (team("books, mail, save", ""), &[]),
        (cleared(team("mail|books", &edge(""))), &["books > a > lead > mail"]),
        (
            cleared(team("mail|books", &edge("returns: {type: boolean}"))),
            &["books > a > lead > mail"],
        ),
        (cleared(team("mail|books", &edge("clearance: private"))), &[]),
        // A trusted task may fetch what it likes.
        (team("books|fetch", &edge("")), &["books > lead > a > fetch"]),
        (team("books|fetch", &edge("trust: untrusted")), &[]),
        (team("fetch", "") + "input: {sensitivity: secret}", &["the input > lead > fetch"]),
    ];
    for (team, expected) in cases {
        let expected: Vec<_> = expected.iter().map(|path| format!("sensitive: {path}")).collect();
        assert_eq!(paths(&team, ""), expected, "{team}");
    }
}

#[test]
fn a_finding_is_a_warning_with_its_place_and_remedies_that_end_it() {
    let (team, unused) = (
        team("mail|page", "{from: lead, to: a}"),
        ["inbox", "books", "save", "load", "wipe", "fetch"],
    );
    let is_used = |line: &&str| !unused.iter().any(|name| line.trim().starts_with(name));
    let team = team.lines().filter(is_used).collect::<Vec<_>>().join("\n");
    let first = folder(&team);
    let remedies = [
        "closed `returns`",
        "`tools.mail.min_trust`",
        "`tools.mail.approval`",
        "take the tool from `lead`",
    ];
    let ran = first
        .remuda("check team.yaml")
        .exits(0)
        .says(&["team.yaml:7:3: warning", "page -> a -> lead -> mail"]);
    assert_holds(&ran.says(&remedies).stdout, &["1 warning", "1 flow finding"]);
    first.remuda("check team.yaml --strict").exits(2);
    for (old, new, said) in [
        ("to: a}", "to: a, returns: {type: boolean}}", "0 flow findings"),
        ("effect: send", "effect: send\n    min_trust: internal", "0 flow findings"),
        ("approval: unproven", "approval: always", "0 flow findings"),
        (
            "effect: send",
            "effect: send\n    accepted: {untrusted: Only colleagues.}",
            "mail (untrusted): Only colleagues.",
        ),
    ] {
        let ran = folder(&team.replace(old, new)).remuda("check team.yaml --strict").exits(0);
        assert_holds(&ran.stdout, &[said]);
    }
    let other = team.replace(
        "effect: send",
        "effect: send\n    accepted: {sensitive: Cleared., untrusted: ' '}",
    );
    folder(&other).remuda("check team.yaml --strict").exits(2);
}

#[test]
fn ten_thousand_agents_give_a_short_report() {
    let (mut team, mut edges) =
        (format!("{TOOLS}limits: {{max_hops: 10000}}\nagents:\n"), String::new());
    for at in 0..10_000 {
        let name = |at| if at == 0 { "lead".into() } else { format!("n{at}") };
        team += &format!(
            "  {}: {{prompt: p, tools: [{}]}}\n",
            name(at),
            if at == 9_999 { "page" } else { "mail" }
        );
        edges.extend(
            (at > 0).then(|| format!("  - {{from: {}, to: {}}}\n", name(at - 1), name(at))),
        );
    }
    let flows = &checked(&format!("{team}edges:\n{edges}"), "")["flows"];
    assert_eq!(
        (flows["findings"].as_array().unwrap().len(), &flows["omitted"]),
        (100, &json!(9_899))
    );
    assert_eq!(flows["findings"][0]["paths"][0][10], json!({"kind": "gap", "name": "(9982 more)"}));
}

#[test]
fn the_worst_case_is_the_budget_at_the_dearest_rate() {
    let spend = |team: &str| checked(team, "")["spend"].clone();
    let plain = team("", "");
    let each = json!({"tokens": 2_000_000, "usd": 8.0, "model_calls": 1_000, "tool_calls": 2_000, "seconds": 1800.0});
    assert_eq!(
        (&spend(&plain)["one_input"], &spend(&plain)["any_batch"]["usd"]),
        (&each, &Value::Null)
    );
    let bounded = plain.clone() + "budget: {tokens: 100k, time: 1m}";
    let all = json!({"tokens": 100_000, "usd": 0.4, "model_calls": null, "tool_calls": null, "seconds": 60.0});
    assert_eq!(spend(&bounded)["any_batch"], all);
    assert_eq!(spend(&(plain + "budget: {usd: 0.25}"))["one_input"]["usd"], 0.25);
    let printed = |team: &str| folder(team).remuda("check team.yaml").exits(0).stdout;
    assert_holds(&printed(&bounded), &["Worst-case spend", "100,000", "$0.4000", "per input"]);
    let fallback =
        bounded.replace("output: 4}}}", "output: 4}, fallback: spare}, spare: {model: s}}");
    assert_eq!(spend(&fallback)["unpriced"], json!(["spare"]));
    assert_holds(&printed(&fallback), &["no price"]);
}

#[test]
fn a_servers_contracts_are_followed_without_the_server() {
    let team = "
version: 1
entry: lead
models: {default: {model: m}}
servers:
  bank:
    command: [no-such-program]
    tools:
      read: {effect: read}
      pay:
        effect: spend
        approval: unproven
        arguments: {to: {role: destination, kind: payee}}
        limits: {sum: {amount: 9}, resource: [bill], per_resource: {calls: 1}}
agents: {lead: {prompt: p, tools: [bank.*]}}
";
    assert_eq!(paths(team, "")[0], "untrusted: bank__read > lead > bank__pay");
}

#[test]
fn a_tool_that_no_role_or_profile_leaves_is_no_finding() {
    let found = |more: &str| paths(&(team("page, save", "") + more), "").len();
    let roles = "roles: {anyone: {tools: [page]}, editor: {tools: [save]}}\n";
    assert_eq!([found(roles), found(&format!("{roles}users: {{ann: [editor]}}"))], [0, 1]);
    let profiles =
        |tools| format!("profiles: {{default: {{tools: [page]}}, more: {{tools: [{tools}]}}}}");
    assert_eq!([found(&profiles("inbox")), found(&profiles("save"))], [0, 1]);
}

#[test]
fn a_kind_that_matches_nothing_is_warned_of() {
    let check = |vouches: &str| {
        let fields = format!("effect: send\n    result_fields: {{to: {{vouches: {vouches}}}}}");
        let team = team("mail", "").replace("effect: send", &fields);
        let team = team.replace("role: destination", "role: destination, kind: reader");
        folder(&team).remuda("check team.yaml").exits(0)
    };
    assert!(!check("reader").stderr.contains("the kind"));
    check("raeder")
        .says(&["no argument has the kind `raeder`", "no result vouches for the kind `reader`"]);
}
