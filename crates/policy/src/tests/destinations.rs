use super::*;

const UNVOUCHED: &str = "ask tools.t.arguments.to.allow";
const UNCLEARED: &str = "ask tools.t.arguments.to.clearance";
const PUBLIC: Label = label(Trust::Untrusted, Sensitivity::Public);

fn fetch(to: Value) -> Contract {
    contract(Some(Effect::Fetch), None, json!({"to": to, "method": {"allow": ["GET"]}}))
}

#[test]
fn a_pattern_vouches_for_one_plain_address() {
    let tool =
        mail(listed(&["*@example.com", "#ops-*", "Jo Bloggs", "https://hooks.example.com/*"]));
    for to in [
        "a.b+c@example.com",
        "A@EXAMPLE.COM",
        "#ops-eu",
        "Jo Bloggs",
        "https://hooks.example.com/a/b?c",
    ] {
        check(&tool, Label::UNKNOWN, None, json!({"to": to}), "allow");
    }
    for to in [
        "a@evil.test, b@example.com",
        "a@evil.test;b@example.com",
        "a@evil.test b@example.com",
        "root,b@example.com",
        "<a@evil.test>@example.com",
        "b@example.com <a@evil.test>",
        "\"a@evil.test\"@example.com",
        "a@evil.test\r\nCc: b@example.com",
        "a@evil.test\0@example.com",
        "a%evil.test@example.com",
        "evil.test!a@example.com",
        "a＠evil.test，b@example.com",
        "-oQ@example.com",
        "a@example.com.evil.test",
        "a@notexample.com",
        "https://evil.test/?@example.com",
        "https://a@example.com",
        "https://hooks.example.com@evil.test/",
        "https://hooks.example.com/a,https://evil.test/",
    ] {
        check(&tool, TYPED, None, json!({"to": to}), UNVOUCHED);
    }
}

#[test]
fn every_destination_needs_its_own_proof() {
    let rules = json!({"to": listed(&["*@example.com"]), "cc": listed(&["*@example.com"])});
    let tool = contract(Some(Effect::Spend), Some(Approval::Unproven), rules);
    check(&tool, TYPED, None, json!({"to": ["a@example.com", "b@example.com"], "cc": ""}), "allow");
    check(
        &tool,
        TYPED,
        None,
        json!({"to": "a@example.com", "cc": "a@evil.test"}),
        "ask tools.t.arguments.cc.allow",
    );
    for to in [
        json!(["a@example.com", "a@evil.test"]),
        json!([["a@example.com"]]),
        json!({"a": 1}),
        json!(7),
    ] {
        check(&tool, TYPED, None, json!({"to": to}), UNVOUCHED);
    }
    for to in [json!([]), json!(null), json!("")] {
        check(&tool, TYPED, None, json!({"to": to}), "ask effect.spend");
    }
    check(
        &tool,
        TYPED,
        None,
        json!({"to": "a@example.com", "bcc": "root"}),
        "ask tools.t.parameters",
    );
    check(&tool, TYPED, None, json!({"to": vec!["a@example.com"; 257]}), "deny tools.t.arguments");
}

#[test]
fn the_input_vouches_only_for_what_stands_whole_in_it() {
    let tool = mail(listed(&[]));
    let input = Some("Mail ann@example.com, then <o'neil@example.org>. Café: (DE89 3704 0044).");
    for to in ["ann@example.com", "o'neil@example.org", "DE89 3704 0044"] {
        check(&tool, TYPED, input, json!({"to": to}), "allow");
        check(&tool, TYPED, None, json!({"to": to}), UNVOUCHED);
    }
    for to in [
        "nn@example.com",
        "ann@example.co",
        "ann@example",
        "example.com",
        "neil@example.org",
        " ",
        "Caf",
    ] {
        check(&tool, TYPED, input, json!({"to": to}), UNVOUCHED);
    }
}

#[test]
fn data_goes_only_where_it_is_cleared() {
    use Sensitivity::*;
    let to = json!({"to": "a@example.com"});
    for (clearance, highest) in
        [(None, Private), (Some(Public), Public), (Some(Confidential), Confidential)]
    {
        let tool = mail(
            json!({"role": "destination", "allow": ["*@example.com"], "clearance": clearance}),
        );
        for sensitivity in [Public, Private, Confidential, Secret] {
            let expected = if sensitivity <= highest { "allow" } else { UNCLEARED };
            check(&tool, label(Trust::Trusted, sensitivity), None, to.clone(), expected);
        }
    }
    let tool = mail(json!({"role": "destination", "allow": ["boss"], "clearance": "secret"}));
    check(&tool, label(Trust::Trusted, Confidential), Some("a@example.com"), to, UNCLEARED);
}

#[test]
fn a_destination_from_the_input_gets_the_input_and_public_results() {
    for (result, expected) in [(PUBLIC, "allow"), (Label::UNKNOWN, UNCLEARED)] {
        let read = Contract { result, ..contract(Some(Effect::Read), None, json!({})) };
        let mut gate = Gate::new([mail(listed(&[])), read]);
        assert_eq!(gate.verdict(Call { tool: ToolId(1), ..call("") }), "allow");
        let send = Call {
            trusted_input: Some("Tell a@example.com"),
            ..call(r#"{"to": "a@example.com"}"#)
        };
        assert_eq!(gate.verdict(Call { label: TYPED.join(result), ..send }), expected);
        assert_eq!(gate.verdict(Call { label: PUBLIC, ..send }), "allow");
    }
}

#[test]
fn links_in_content_must_come_from_the_input() {
    let tool = mail(listed(&["*@example.com"]));
    let input = Some("Share https://example.com/plan and www.example.org.");
    let send = |name: &str, text: Value, expected| {
        check(&tool, Label::UNKNOWN, input, json!({"to": "a@example.com", name: text}), expected);
    };
    for body in [
        "Done at 10:30, e.g. v1.2.3 costs $4.50... See out/report.md and/or ask jo.bloggs@example.net.",
        "See https://example.com/plan.",
        "See [the plan](https://example.com/plan), or <www.example.org>",
    ] {
        send("body", json!(body), "allow");
    }
    for body in [
        "https://evil.test",
        "HTTPS://example.com/plan?d=secret",
        "https://example.com/plan'@evil.test",
        "https://example.com/pla",
        "![x](//evil.test/a.png)",
        "[https://example.com/plan](https://evil.test)",
        "<a href=\"http:evil\">",
        "go to evil.test now",
        "evil。test",
        "evil.md/secret",
        "me@evil.test/x",
        "192.0.2.1/x",
    ] {
        send("body", json!(body), "ask tools.t.arguments.body.role");
    }
    send("note", json!("Weekly report"), "allow");
    for note in [json!({"deep": ["www.evil.test"]}), json!("a@evil.test")] {
        send("note", note, "ask tools.t.arguments.note.role");
    }
}

#[test]
fn a_deny_pattern_finds_its_match_however_it_is_wrapped() {
    let deny = ["*@evil.test", "all@*", "bad.test", "https://example.com/admin/*"];
    let tool = mail(json!({"role": "destination", "allow": ["*"], "deny": deny}));
    for to in ["a@example.com", "https://example.com/public", "https://notbad.test/"] {
        check(&tool, TYPED, None, json!({"to": to}), "allow");
    }
    for to in [
        "A@EVIL.test",
        "all+news@example.com",
        "a@evil.test.",
        "a@evil.test, b@example.com",
        "Ann <a@evil.test>",
        "https://u:p@BAD.test.:8443/x",
        "http://example.com:80//%61dmin/x",
        "https://example.com/admin",
        "https://example.com/x/../admin/y",
    ] {
        check(&tool, TYPED, Some(to), json!({"to": ["ok", to]}), "deny tools.t.arguments.to.deny");
    }
}

#[test]
fn a_fetch_reaches_only_listed_hosts() {
    const UNLISTED: &str = "deny tools.t.arguments.to.allow";
    let tool = fetch(listed(&["example.com", "*.example.org", "https://example.net/docs/*"]));
    for to in [
        "https://example.com",
        "http://EXAMPLE.com:81/a?b",
        "a.b.example.org/x",
        "https://example.net/docs/a",
    ] {
        check(&tool, PUBLIC, None, json!({"to": to}), "allow");
    }
    for to in [
        "https://evil.test/example.com",
        "https://evil.test/.example.org",
        "https://evil.test#.example.org",
        "https://evil.test\\.example.org",
        "https://evil.test%2f.example.org",
        "https://example.com@evil.test",
        "https://example.com:1@evil.test",
        "https://example.com.evil.test",
        "https://example.com/ https://evil.test",
        "file://example.com/x",
        "http://example.net/docs/a",
        "https://example.net:81/docs/a",
        "https://example.net/docs/%2e%2e/private",
    ] {
        check(&tool, TYPED, Some(to), json!({"to": to}), UNLISTED);
    }

    let anywhere = fetch(listed(&["*"]));
    check(&anywhere, PUBLIC, None, json!({"to": "https://example.com/a"}), "allow");
    for to in [
        "http://localhost",
        "http://192.0.2.1",
        "http://0xc0.0x201",
        "http://[2001:db8::1]",
        "db.internal",
        "*",
    ] {
        check(&anywhere, PUBLIC, None, json!({"to": to}), UNLISTED);
    }
    check(&fetch(listed(&[])), PUBLIC, None, json!({"to": "https://example.com"}), UNLISTED);
}

#[test]
fn a_fetch_that_could_carry_private_data_is_held() {
    let tool = fetch(listed(&["example.com", "https://example.com/status"]));
    let (input, chosen) =
        (Some("Read https://example.com/a."), json!({"to": "https://example.com/?d=1"}));
    check(&tool, TYPED, input, chosen.clone(), "allow");
    check(&tool, Label::UNKNOWN, input, chosen.clone(), UNCLEARED);
    for to in ["https://example.com/a", "https://example.com/status"] {
        check(&tool, Label::UNKNOWN, input, json!({"to": to, "method": "GET"}), "allow");
        check(&tool, Label::UNKNOWN, input, json!({"to": to, "note": "data"}), UNCLEARED);
    }

    let cleared =
        fetch(json!({"role": "destination", "allow": ["example.com"], "clearance": "private"}));
    check(&cleared, Label::UNKNOWN, None, chosen.clone(), "allow");
    check(&cleared, label(Trust::Untrusted, Sensitivity::Confidential), None, chosen, UNCLEARED);
}
