//! The console's markup. `tests/interop` has it in a browser.

use super::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn markup_from_a_task_a_model_and_a_tool_is_text_on_every_page() {
    let desk = Desk::new();
    desk.folder.write("page.txt", MARKUP);
    let server = desk.serve();
    let boss = server.client("BOSS");
    let tasks = [
        format!("save {MARKUP}"),
        format!("fail {MARKUP}"),
        r#"call look {"path": "page.txt"}"#.into(),
    ];
    let runs = tasks.map(|task| text(&boss.finish(&task)["run"]));
    let tabs = ["waterfall", "agents", "transcripts"];
    let pages = runs.iter().flat_map(|run| tabs.map(|tab| format!("runs/{run}?tab={tab}")));
    for page in pages.chain(["side".into(), "approvals".into()]) {
        let body = boss.get(&format!("/console/{page}")).is(200).body;
        assert!(body.contains("&#60;img src=x") && !body.contains("<img"), "{page}: {body}");
    }
    let shell = server.stranger().get("/");
    assert_holds(
        &shell.headers["content-security-policy"],
        &["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"],
    );
}

#[test]
fn a_character_that_takes_no_room_is_shown_to_whoever_approves() {
    let desk = Desk::new().edit("team.yaml", "approval: unproven", "approval: always").edit(
        "team.yaml",
        "required: [to]",
        "additionalProperties: true",
    );
    let server = desk.serve();
    server.client("ANN").hold("pay\u{200b}\u{e0041}\u{202e}\u{3164}");
    server.client("ANN").finish("call post {\"to\": \"a@example.com\", \"cc\u{200b}\": 1}");
    assert_holds(
        &server.client("BOSS").get("/console/approvals").body,
        &[r"pay\u{200b}\u{e0041}\u{202e}\u{3164}", r"<code>cc\u{200b}</code>"],
    );
}

#[test]
fn a_thousand_replicas_or_a_thousand_agents_are_one_box() {
    let workers: String = (0..1000).map(|n| format!("  worker{n}: {{prompt: worker}}\n")).collect();
    let edges: String = (0..1000).map(|n| format!(", {{from: worker, to: worker{n}}}")).collect();
    let desk = Desk::new()
        .edit("team.yaml", "  worker: {prompt: worker}\n", &format!("  other: {{prompt: other, replicas: 1000}}\n  worker: {{prompt: worker}}\n{workers}"))
        .edit("team.yaml", "to: worker}", &format!("to: worker}}, {{from: lead, to: other}}{edges}"));
    let page = desk.serve().client("ANN").get("/console/home").body;
    assert_eq!(page.matches("class=\"node ").count(), 3);
    assert_holds(&page, &["1,000 replicas", "worker*", "1,001 agents"]);
}

#[test]
fn the_graph_shows_work_taint_and_an_open_breaker() {
    let desk = Desk::new().edit(
        "team.yaml",
        "{prompt: worker}",
        "{prompt: worker, breaker: {failures: 1, cooldown: 1h}}",
    );
    let server = desk.serve();
    let ann = server.client("ANN");
    let run = ann.start("ask hang");
    eventually(|| desk.mock.calls() == 2);
    let page = ann.get(&format!("/console/runs/{run}")).body;
    assert_holds(
        &page,
        &[
            "1 working",
            "1 waiting",
            "flowing",
            " untrusted</tspan>",
            "data-stop=\"worker\"",
            "Tokens",
        ],
    );
    assert!(!server.client("EVE").get("/console/home").body.contains("1 working"));
    ann.finish("ask fail now");
    assert_holds(&ann.get("/console/home").body, &["breaker open"]);
}

#[test]
fn only_a_token_that_may_inspect_reads_a_tools_error_in_the_waterfall() {
    let desk =
        Desk::new().edit("team.yaml", "cat >> effects;", "echo the inner words >&2; exit 1;");
    let server = desk.serve();
    let run = text(&server.client("ANN").finish("post")["run"]);
    let waterfall = |name| {
        let page = server.client(name).get(&format!("/console/runs/{run}?tab=waterfall")).body;
        page.split_once("Time line").unwrap().1.to_owned()
    };
    assert_holds(&waterfall("BOSS"), &["the inner words"]);
    let plain = waterfall("ANN");
    assert!(plain.contains("post") && !plain.contains("inner words"), "{plain}");
}
