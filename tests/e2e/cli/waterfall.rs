//! `remuda show --html`.

use super::{Folder, HELD, assert_holds};

/// `slow` and `quick` work side by side, and `late` is told just before the end and outlasts it.
const RACE: &str = r#"
version: 1
name: "<script>race"
entry: lead
budget: {tokens: 99000000}
models:
  default:
    provider: sim
    script:
      lead:
        - calls: [{tool: delegate_to_slow, arguments: {task: "{{task}}"}}, {tool: delegate_to_quick, arguments: {task: b}}]
        - calls: [{tool: notify_late, arguments: {task: c}}, {tool: "<img src=x>", arguments: {}}]
        - say: done
      quick: [{say: done}]
  lazy: {provider: sim, latency: 600ms}
agents: {lead: {prompt: p}, slow: {prompt: p, model: lazy}, quick: {prompt: p}, late: {prompt: p, model: lazy}}
edges: [{from: lead, to: slow}, {from: lead, to: quick}, {from: lead, to: late, kind: notify}]
"#;

impl Folder {
    fn waterfall(&self, flags: &str) -> String {
        self.remuda(&format!("show last --html run.html {flags}")).exits(0);
        let page = self.read("run.html");
        assert_eq!(page.matches("<details").count(), page.matches("</details>").count());
        page
    }
}

/// The names of the tasks, inputs and sessions whose rows have this class.
fn rows<'a>(page: &'a str, class: &str) -> Vec<&'a str> {
    let rows = page
        .split("<summary class=\"")
        .skip(1)
        .filter(|row| row.split('"').next().unwrap().contains(class));
    rows.filter_map(|row| {
        Some(row.split_once("</summary>")?.0.split_once("<b>")?.1.split_once('<')?.0)
    })
    .collect()
}

#[test]
fn the_critical_path_goes_through_what_the_run_waited_for() {
    let folder = Folder::with(RACE);
    folder.run("a").exits(0);
    let page = folder.waterfall("");
    assert_eq!(rows(&page, "critical")[1..], ["lead", "slow", "late"]);
    assert_eq!(rows(&page, "").len(), 5);
    assert_eq!(rows(&folder.waterfall("--task 0"), "critical"), ["lead", "slow", "late"]);
    // Now `late` ends first, and nobody has waited for it.
    let early = RACE.replace(
        "- say: done",
        "- calls: [{tool: delegate_to_slow, arguments: {task: d}}]\n        - say: done",
    );
    folder.write("team.yaml", early.replace("late: {prompt: p, model: lazy}", "late: {prompt: p}"));
    folder.run("a").exits(0);
    assert_eq!(rows(&folder.waterfall(""), "critical")[1..], ["lead", "slow", "slow"]);
    folder.remuda("show last --html run.html --task 99").exits(2).says(&["no task 99"]);
    folder
        .remuda("show last --html nowhere/run.html")
        .exits(2)
        .says(&["cannot be written", "nowhere"]);
    folder.write("mine.html", "<p>Mine</p>");
    folder.remuda("show last --html mine.html").exits(2).says(&["not an earlier report"]);
    folder.remuda("show last --html team.yaml").exits(2).says(&["must end in .html"]);
    assert_eq!(folder.read("mine.html"), "<p>Mine</p>");
}

#[test]
fn text_stays_text_and_content_comes_only_when_asked_for_and_masked() {
    let folder = Folder::with(RACE);
    folder.run("'</dd><svg onload=x> zebra sk-abcdefghijklmnopqrstuvwx'").exits(0);
    let (plain, full) = (folder.waterfall(""), folder.waterfall("--transcripts"));
    assert!(!plain.contains("zebra"));
    assert_holds(
        &full,
        &["&#60;svg onload=x&#62; zebra [masked]", "&#60;script&#62;race", "&#60;img src=x&#62;"],
    );
    for markup in ["<script", "<svg", "<img", "<link", "url(", "sk-abc"] {
        assert!(!full.contains(markup), "{markup}");
    }
}

#[test]
fn each_session_has_its_rows() {
    let folder = Folder::with(HELD);
    let held = folder.run("a --json").exits(4).json();
    assert_holds(&folder.waterfall(""), &[">waiting<", "approval requested"]);
    folder.remuda(&format!("approve {}", held["approvals"][0]["id"])).exits(0);
    folder.remuda("resume last").exits(0);
    let page = folder.waterfall("");
    assert_holds(&page, &["2 sessions", ">completed<", ">approved<", "#0 · resumed"]);
    assert_eq!(rows(&page, "critical").iter().filter(|name| **name == "lead").count(), 2);
}

#[test]
fn a_large_run_opens_on_a_few_rows_and_has_them_all() {
    let folder = Folder::with(&RACE.replace("600ms", "1ms"));
    folder.write("inputs.csv", format!("task\n{}", "a\n".repeat(400)));
    folder.run("--inputs inputs.csv --json").exits(0);
    let page = folder.waterfall("");
    assert_eq!(rows(&page, "").len(), 1 + 400 * 5);
    let (mut open, mut visible) = (vec![true], 0);
    for tag in page.split('<') {
        let is_visible = open[open.len() - 1];
        if tag.starts_with("details") {
            open.push(is_visible && tag.starts_with("details open"));
            visible += usize::from(is_visible);
        } else if tag.starts_with("/details") {
            open.pop();
        }
    }
    assert!(visible < 200 && page.len() < 4 << 20, "{visible} rows, {} bytes", page.len());
    assert_eq!(rows(&folder.waterfall("--input 17"), "")[..2], ["17", "lead"]);
}
