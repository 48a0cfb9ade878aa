//! `--output`.

use std::fs;

use serde_json::{Value, json};

use super::{ECHO, Folder, assert_holds};

fn batch() -> Folder {
    let folder = Folder::with(ECHO);
    folder.write("rows.csv", "id,task\n@a,=1+1\nb,\"x, \"\"y\"\"\"\nc,-5\n");
    folder
}

#[test]
fn json_lines_hold_each_result_as_it_is() {
    let folder = batch();
    assert_eq!(folder.run("--inputs rows.csv --output out.jsonl").exits(0).stdout, "");
    let written = folder.read("out.jsonl");
    let mut rows: Vec<Value> = written.lines().map(|row| row.parse().unwrap()).collect();
    rows.sort_by_key(|row| row["id"].to_string());
    let seen: Vec<_> =
        rows.iter().map(|row| json!([row["id"], row["output"], row["simulated"]])).collect();
    assert_eq!(
        json!(seen),
        json!([["@a", "=1+1", true], ["b", "x, \"y\"", true], ["c", "-5", true]])
    );

    assert_eq!(folder.run("one --output one.jsonl").exits(0).stdout, "one");
    assert_eq!(folder.read("one.jsonl").parse::<Value>().unwrap()["output"], "one");
}

#[test]
fn csv_holds_no_formula() {
    let folder = batch();
    folder.run("--inputs rows.csv --output out.CSV").exits(0).says(&["Wrote 3 results"]);
    let written = folder.read("out.CSV");
    assert!(written.starts_with("id,status,reason,detail,output,"), "{written}");
    assert_holds(
        &written,
        &["\n'@a,completed,,,'=1+1,", ",\"x, \"\"y\"\"\",", ",,,-5,", ",false,true\n"],
    );
    let commas = |row: usize| {
        written.lines().filter(|row| !row.contains('"')).nth(row).unwrap().matches(',').count()
    };
    assert_eq!(commas(0), commas(1));
}

#[test]
fn no_file_is_destroyed_unasked() {
    let folder = batch();
    folder.write("old.jsonl", "earlier results");
    folder.write("mail.txt", "a mail");
    fs::hard_link(folder.path("rows.csv"), folder.path("link.csv")).unwrap();
    let cases = [
        ("--inputs rows.csv --output old.jsonl", "old.jsonl", "--overwrite"),
        ("--inputs none.csv --output old.jsonl --overwrite", "old.jsonl", "cannot be read"),
        ("--inputs rows.csv --output ./rows.csv --overwrite", "rows.csv", "is the inputs file"),
        ("--inputs rows.csv --output link.csv --overwrite", "rows.csv", "is the inputs file"),
        ("go --output team.yaml --overwrite", "team.yaml", "is the team file"),
        ("go --data mail.txt --output mail.txt --overwrite", "mail.txt", "is the data file"),
        ("go --output none/out.csv", "team.yaml", "cannot be written"),
    ];
    for (arguments, kept, phrase) in cases {
        let before = folder.read(kept);
        folder.run(arguments).exits(2).says(&[phrase]);
        assert_eq!(folder.read(kept), before);
    }
    folder.run("--inputs rows.csv --output old.jsonl --overwrite").exits(0);
    assert_eq!(folder.read("old.jsonl").lines().filter(|row| row.starts_with('{')).count(), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_write_stops_the_run_and_keeps_its_results_on_stdout() {
    use remuda_mock::Response;

    let (_mock, flags) = super::serve(|request| match request.task() {
        "-5" => Response::say("finished"),
        _ => Response::hang(),
    });
    let arguments = format!("--inputs rows.csv --output /dev/full {flags}");
    let ran = batch().run(&arguments).exits(1).says(&["cannot write to /dev/full"]);
    assert_holds(&ran.stdout, &["[c] completed\nfinished", "[b] cancelled"]);
    let report = batch().run(&format!("{arguments} --json")).exits(1).json();
    assert_eq!(
        json!([report["status"], report["results"][2]["output"]]),
        json!(["failed", "finished"])
    );
}

#[test]
fn a_typed_answer_has_inert_cells_from_the_agent_that_gives_it() {
    let folder = Folder::with(
        r#"
version: 1
entry: first
models:
  default:
    provider: sim
    script:
      first: [{say: '{"draft": 1}'}]
      last: [{say: '{"note": "=1+1", "tags": ["a", "b"], "none": null}'}]
agents:
  first: {prompt: p, returns: {type: object, properties: {draft: {}}}}
  last: {prompt: p, returns: {type: object, properties: {note: {}, tags: {}, none: {}, absent: {}}}}
edges: [{from: first, to: last, kind: next}]
"#,
    );
    folder.run("go --output out.csv").exits(0);
    let header = "output,output.absent,output.none,output.note,output.tags,input_tokens";
    super::assert_holds(&folder.read("out.csv"), &[header, r#"}",,,'=1+1,"[""a"",""b""]","#]);
}

#[test]
fn a_name_gives_its_format_or_is_refused() {
    let folder = batch();
    folder.run("--inputs rows.csv --output out.tsv").exits(0);
    let written = folder.read("out.tsv");
    assert_holds(&written, &["id\tstatus\treason\t", "\n'@a\tcompleted\t\t\t'=1+1\t"]);
    folder.remuda("resume last").exits(0);
    assert_eq!(folder.read("out.tsv"), written);
    folder.run("--inputs rows.csv --output out.xlsx").exits(2).says(&["workbook", ".csv"]);
    folder.remuda("resume last --output rows.csv --overwrite").exits(2).says(&["the inputs file"]);
}
