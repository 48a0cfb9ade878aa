//! Sandboxed code, searches, and the addresses of a fetch.

use std::sync::Arc;

use Sensitivity::{Private, Public, Secret};

use super::*;

fn reaching(effect: Effect, reach: Reach) -> Contract {
    Contract { reach, ..contract(Some(effect), None, json!({})) }
}

fn scope(hosts: &[&str], addresses: &[&str]) -> WebScope {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    WebScope::new(
        &hosts,
        &[],
        addresses.iter().map(|text| WebScope::range(text).unwrap()).collect(),
    )
}

#[test]
fn code_runs_only_in_a_sandbox_and_with_the_network_only_where_nothing_can_leak() {
    let (misled, asked) =
        (|sensitivity| label(Trust::Untrusted, sensitivity), "ask tools.t.clearance");
    for (reach, label, expected) in [
        (Reach::Declared, TYPED, "deny effect.execute"),
        (Reach::Sandbox { network: None }, misled(Secret), "allow"),
        (Reach::Sandbox { network: Some(Public) }, TYPED, "allow"),
        // The task holds nothing private, but the sandbox's folders do.
        (Reach::Sandbox { network: Some(Public) }, misled(Public), asked),
        (Reach::Sandbox { network: Some(Private) }, misled(Private), "allow"),
        (Reach::Sandbox { network: Some(Private) }, misled(Secret), asked),
    ] {
        check(&reaching(Effect::Execute, reach), label, None, json!({}), expected);
    }
}

#[test]
fn a_query_is_outbound_content() {
    let misled = |sensitivity| label(Trust::Untrusted, sensitivity);
    for (clearance, label, query, expected) in [
        (Public, TYPED, "anything", "allow"),
        (Public, misled(Public), "anything", "allow"),
        (Public, misled(Private), "anything", "ask tools.t.clearance"),
        (Public, misled(Private), "green tea", "allow"),
        (Public, misled(Private), "green tea 1234", "ask tools.t.clearance"),
        (Private, misled(Private), "anything", "allow"),
        (Private, misled(Secret), "anything", "ask tools.t.clearance"),
    ] {
        let search = reaching(Effect::Fetch, Reach::Endpoint(clearance));
        check(&search, label, Some("Look up green tea."), json!({"note": query}), expected);
    }
}

#[test]
fn a_search_carries_nothing_out_in_a_name_or_a_destination() {
    let search = |rules| Contract {
        reach: Reach::Endpoint(Public),
        ..contract(Some(Effect::Fetch), None, rules)
    };
    let (input, asked) = (Some("Look up green tea."), "ask tools.t.clearance");
    check(&search(json!({})), Label::UNKNOWN, input, json!({"the bid is 4m": "tea"}), asked);
    let aimed = search(json!({"query": listed(&["news"])}));
    check(&aimed, Label::UNKNOWN, input, json!({"query": "the bid is 4m"}), asked);
    check(&aimed, Label::UNKNOWN, input, json!({"query": "green tea"}), "allow");
    check(&aimed, TYPED, input, json!({"query": "news"}), "allow");
    check(&aimed, TYPED, input, json!({"query": "sport"}), "ask tools.t.arguments.query.allow");
}

#[test]
fn listed_words_spell_nothing_out_in_a_fetch() {
    let rules = json!({"url": listed(&["https://a.test/feed"]), "tags": {"allow": ["a", "b"]}});
    let tool = contract(Some(Effect::Fetch), None, rules);
    let asked = "ask tools.t.arguments.url.clearance";
    for (tags, expected) in [
        (json!("a"), "allow"),
        (json!(["b", "a"]), "allow"),
        (json!(["a", "b", "b", "a", "b"]), asked),
        (json!([[[], [[]]]]), asked),
        (json!({"a": {"b": {"b": "a"}}}), asked),
    ] {
        let arguments = json!({"url": "https://a.test/feed", "tags": tags});
        check(&tool, Label::UNKNOWN, None, arguments, expected);
    }
}

#[test]
fn the_built_in_fetch_is_judged_by_its_url_alone() {
    let tool = Contract {
        reach: Reach::Web(Arc::new(scope(&["*"], &[]))),
        ..contract(Some(Effect::Fetch), None, json!({"url": listed(&["*"])}))
    };
    for (url, expected) in [
        ("https://a.test/page", "allow"),
        ("https://a.test/page?q=1", "ask tools.t.clearance"),
        ("http://10.0.0.1/", "deny tools.t.hosts"),
    ] {
        let arguments = json!({"url": url, "note": 500});
        check(&tool, Label::UNKNOWN, Some("Read https://a.test/page"), arguments, expected);
    }
}

#[test]
fn only_public_addresses_pass_unlisted() {
    let scope = scope(&["*", "a.test"], &[]);
    let private = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 168.63.129.16 169.254.1.1 \
        172.16.0.1 172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.19.0.1 224.0.0.1 240.0.0.1 255.255.255.255 \
        :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:db8::1 \
        2002:a00:1:: fc00::1 fd12::1 fe80::1 fec0::1 ff02::1";
    let public = "1.2.3.4 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.169.0.0 223.255.255.255 \
        2001:200::1 2600::1 64:ff9b::1.2.3.4";
    for (addresses, admitted) in [(private, false), (public, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(scope.admits("a.test", address.parse().unwrap()), admitted, "{address}");
        }
    }
    for host in [
        "2130706433",
        "0x7f000001",
        "0177.0.0.1",
        "127.1",
        "1.2.3.4",
        "[::1]",
        "localhost.",
        "a.test@b",
    ] {
        assert!(!scope.covers(&format!("http://{host}/")), "{host}");
    }
}

#[test]
fn a_private_address_is_listed_for_the_hosts_that_are_named() {
    let listed = scope(
        &["*", "localhost:80", "http://192.168.0.1", "*.Corp.test"],
        &["10.0.0.0/8", "fd00::1"],
    );
    for (host, address, admitted) in [
        ("localhost", "127.0.0.1", true),
        ("localhost", "::1", true),
        ("localhost", "192.168.0.1", false),
        ("192.168.0.1", "192.168.0.1", true),
        ("wiki.corp.test", "10.1.2.3", true),
        ("wiki.corp.test", "fd00::1", true),
        ("wiki.corp.test", "127.0.0.1", false),
        ("stranger.test", "127.0.0.1", false),
        ("stranger.test", "192.168.0.1", false),
        ("stranger.test", "10.1.2.3", false),
    ] {
        assert_eq!(listed.admits(host, address.parse().unwrap()), admitted, "{host} at {address}");
    }
    assert!(scope(&["*", "1.2.3.4"], &[]).is_public());
    assert!(
        ![listed, scope(&["localhost"], &[]), scope(&["10.0.0.1:80"], &[])]
            .iter()
            .any(WebScope::is_public)
    );
}
