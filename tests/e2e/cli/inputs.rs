//! `--inputs`, as people save them.

use remuda_mock::Response;
use serde_json::{Value, json};

use super::{ECHO, Folder, assert_holds, each, serve};

/// The ids and answers that a file gives.
#[track_caller]
fn read(name: &str, content: impl AsRef<[u8]>) -> Value {
    let folder = Folder::with(ECHO);
    folder.write(name, content);
    let report = folder.run(&format!("--inputs {name} --json")).exits(0).json();
    json!([each(&report, "id"), each(&report, "output")])
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
}

#[test]
fn every_way_of_saving_gives_the_same_inputs() {
    let wanted = json!([["1.10", "20"], ["café, \"x\"", "two\nlines"]]);
    let csv = "id,task\n1.10,\"café, \"\"x\"\"\"\n20,\"two\nlines\"\n";
    let with =
        |separator: &str| csv.replace(",\"", &format!("{separator}\"")).replacen(',', separator, 1);
    let tables = [
        csv.to_owned(),
        csv.trim_end().into(),
        format!("\u{feff}{csv}"),
        csv.replace('\n', "\r\n"),
        csv.replace('\n', "\r"),
        with(";"),
        with("\t"),
        with("|"),
        format!("sep=:\r\n{}", with(":")),
        format!("\n,\n{}\n , \n\n", csv.replace("\n20", "\n\n,\n20")),
        format!("Tickets for \"May,\nExported by Ada, Tuesday\n\n{csv}"),
        format!("Task,\n{csv}"),
        format!("Sorted by:,task\n{csv}"),
        with("|").replace("task\n", "task\n:--|---\n"),
        csv.replace("id,task", " ID , Task "),
        csv.replace("id,task", "\"id\",\"task\",,"),
        csv.replace("\n20", " \nid,task\n20"),
        "note,task,id\nx,\"café, \"\"x\"\"\",1.10,,\n,\"two\nlines\", 20".into(),
    ];
    for table in tables {
        assert_eq!(read("rows.csv", &table), wanted, "{table:?}");
    }
    let (first, second) =
        (r#"{"id": 1.10, "task": "café, \"x\""}"#, r#"{"ID": "20", "Task": "two\nlines"}"#);
    let others = [
        ("rows.tsv", with("\t").into_bytes()),
        ("rows.txt", utf16(&with("\t"), u16::to_le_bytes)),
        ("ROWS.CSV", utf16(csv, u16::to_be_bytes)),
        ("rows.jsonl", format!("{first}\n{second}\n").into()),
        ("rows.jsonl", format!("\u{feff}\r\n{first}\r\n\r\n{second}").into()),
        ("rows.jsonl", utf16(&format!("{first}\n{second}"), u16::to_le_bytes)),
        ("rows.json", format!("[\n{first},\n{second}\n]").into()),
        ("rows", format!("{first}\n{}", second.replace(", ", ",\n")).into()),
    ];
    for (name, content) in others {
        assert_eq!(read(name, content), wanted, "{name}");
    }
    assert_eq!(read("rows.csv", "task\na;b\ntask\n"), json!([["1", "2"], ["a;b", "task"]]));
    assert_eq!(read("rows.csv", "Filter:,Task\n\nNote,Task\nx,a\n")[1], json!(["a"]));
    for rows in ["task,type\n\na,Task\nb,Bug\n", "type,task,part\nTask,a,Data\nBug,b,Web\n"] {
        assert_eq!(read("rows.csv", rows)[1], json!(["a", "b"]));
    }
    assert_eq!(read("rows.tsv", "id\ttask\n1\t\"a\n\tb\"\n")[1], json!(["a\n\tb"]));
    assert_eq!(read("rows.md", "| id | task |\n|---|---|\n| 7 | a |\n"), json!([["7"], ["a"]]));
    assert_eq!(read("rows.csv", "id,task\n007,a\n,b\n")[0], json!(["007", "2"]));
}

#[test]
fn a_bad_file_names_its_line_and_spends_nothing() {
    let cases: [(&str, &[u8], Option<u64>, &str); 25] = [
        ("a.csv", b"```csv\ntask\na\n```", Some(1), "code fence"),
        ("a.xlsx", b"PK\x03\x04\x14\0", None, "is a workbook"),
        ("a.csv", b"", None, "is empty"),
        ("a.csv", b"id,task\n\n", None, "is empty"),
        ("a.json", b"[]", None, "is empty"),
        ("a.csv", b"id,question\n1,a\n", None, "no `task` column"),
        ("a.csv", b"key,title,type\n1,a,Task\n2,b,Bug\n", None, "no `task` column"),
        ("a.csv", b"Week 19;;\n\nNo;Subject;Body\n1;a;b\n", None, "be `No`, `Subject`, `Body`"),
        ("a.json", b"{\"tickets\": []}", Some(1), "other names are `tickets`"),
        ("a.tsv", b"id\ttask\n1\t\"Broken\n2\tit is 15\"\n", Some(2), "several rows"),
        ("a.csv", b"task,Task\na,b\n", Some(1), "given twice"),
        (
            "a.csv",
            b"id,task\r\n1,\"a\r\nb\"\r\n\r\n1,c\r\n",
            Some(5),
            "duplicate id `1`, which line 2",
        ),
        ("a.csv", b"id,task\n2,a\n,b\n", Some(3), "duplicate id `2`"),
        ("a.csv", b"sep=;\nid;task\n1;a\n2\n", Some(4), "`task` is missing"),
        ("a.csv", b"id,task\n1,a\n2,\"b\n3,c\n", Some(3), "quote is not closed"),
        ("a.csv", b"id,task\n1,\"a\n2,\"b\"\n", Some(2), "quote is not closed"),
        ("a.csv", b"id,task,\n1,a\n2,b, c\n", Some(3), "3 cells, but the header has 2"),
        ("a.csv", b"id,task\n1,a\n2,caf\xe9\n", Some(3), "not UTF-8"),
        ("a.csv", b"t\0a\0s\0k\0", Some(1), "holds a NUL"),
        ("a.csv", b"\xff\xfet\0\0\xd8", None, "not UTF-16LE"),
        (
            "a.jsonl",
            b"{\"task\": \"a\"}\n\n{\"task\": \"b\"\n{\"task\": \"c\"}",
            Some(3),
            "not valid JSON",
        ),
        (
            "a.jsonl",
            b"{\"task\": \"a\"}\n{\"task\": \"b\", \"task\": \"c\"}",
            Some(2),
            "given twice",
        ),
        ("a.jsonl", b"{\"task\": \"a\"}\n{\"task\": 5}", Some(2), "must be a string"),
        ("a.jsonl", b"{\"task\": \"a\", \"id\": [1]}", Some(1), "string or a number"),
        ("a.json", b"[{\"task\": \"a\"},\n\"b\"]", Some(2), "must be a JSON object"),
    ];
    let (mock, flags) = serve(|_| Response::say("ok"));
    let folder = Folder::with(ECHO);
    for (name, content, line, phrase) in cases {
        folder.write(name, content);
        let ran = folder.run(&format!("--inputs {name} --output out.csv --json {flags}"));
        let problem = &ran.exits(2).says(&[name, phrase]).json()["problems"][0];
        assert_eq!(problem["line"].as_u64(), line, "{problem}");
    }
    assert_eq!((mock.calls(), folder.path("out.csv").exists()), (0, false));
}

#[test]
fn a_file_past_the_size_limit_is_refused() {
    let folder = Folder::with(ECHO);
    std::fs::File::create(folder.path("big.csv")).unwrap().set_len((256 << 20) + 1).unwrap();
    folder.run("--inputs big.csv").exits(2).says(&["limit of 256 MiB"]);
    // Blank lines count towards the row after them, which must not be taken for the end of the file.
    for (name, content) in [
        ("wide.csv", format!("task\na\nb{}\nc", " ".repeat(16 << 20))),
        ("blank.csv", format!("task\na\n{}c", "\n".repeat(17 << 20))),
        ("wide.jsonl", format!("{{\"task\": \"{}\"}}", "a".repeat(16 << 20))),
    ] {
        folder.write(name, content);
        folder.run(&format!("--inputs {name}")).exits(2).says(&["row is over the limit of 16 MiB"]);
    }
}

#[test]
fn fields_come_from_the_columns_that_are_named() {
    let folder = Folder::with(ECHO);
    folder.write(
        "a.csv",
        "Week 19\nN\u{b0}\u{a0};OBJET E\u{301};Body;id\n7;Hi;there;x\n8;Alone;;x\n",
    );
    folder.write(
        "a.jsonl",
        r#"{"n°": 7, "Objet é": "Hi", "body": "there"} {"n°": 8, "objet é": "Alone", "body": null}"#,
    );
    for file in ["a.csv", "a.jsonl"] {
        let run = |columns: &str| folder.run(&format!("--inputs {file} --json {columns}"));
        let both = run("--column id=n° --column 'task=Objet é' --column Task=Body").exits(0).json();
        assert_eq!(each(&both, "id"), ["7", "8"]);
        assert_eq!(each(&both, "output"), ["Objet é: Hi\nBody: there", "Objet é: Alone"]);
        let one = run("--column id=n° --column 'task=objet é'").exits(0).says(&["--column adds"]);
        assert_eq!(each(&one.json(), "output"), ["Hi", "Alone"]);

        run("").exits(2).says(&["--column task=NAME"]);
        let misspelt = run("--column id=n° --column 'task=objet é' --column data=Bdy");
        misspelt.exits(2).says(&["no `Bdy` column", "ody`"]);
        run("--column Body=task").exits(2).says(&["no field `body`", "task, id, data"]);
        run("--column id=a --column id=b").exits(2).says(&["one column only"]);
    }
}

#[test]
fn the_model_sees_task_and_data_but_no_other_field() {
    let rows = r#"{"task": "a", "data": {"n": 12345678901234567890123}, "customer": "Ada"}
        {"task": "b", "data": "plain", "customer": "Bo"}"#;
    let ran = Folder::with(ECHO).piped("run team.yaml --inputs - --json", rows).exits(0);
    assert_eq!(ran.stderr.matches("`customer`").count(), 1, "{ran:?}");
    assert!(!ran.stdout.contains("Ada"));
    let report = ran.json();
    let outputs = each(&report, "output");
    assert_holds(outputs[0].as_str().unwrap(), &[r#"{"n": 12345678901234567890123}"#]);
    assert_holds(outputs[1].as_str().unwrap(), &[">\nplain\n<"]);
    assert_holds(read("a.csv", "task,data\na,cell")[1][0].as_str().unwrap(), &[">\ncell\n<"]);
}

#[test]
fn a_large_batch_needs_a_limit_is_untrusted_and_makes_no_flood() {
    let folder = Folder::with(ECHO);
    folder.write("rows.csv", format!("task\n{}", "go\n".repeat(500)));
    folder.run("--inputs rows.csv").exits(2).says(&["500 inputs", "--tokens"]);
    let ran = folder.run("--inputs rows.csv --tokens 10M --json").exits(0).says(&["500 completed"]);
    assert!(ran.stderr.lines().count() < 20, "{}", ran.stderr);
    assert!(each(&ran.json(), "label").iter().all(|label| label["trust"] == "untrusted"));
}

#[test]
fn a_batch_prints_each_result_and_counts_while_it_waits() {
    let (_mock, flags) = serve(|request| match request.task() {
        "bad" => Response::status(400, "no").after(std::time::Duration::from_millis(2500)),
        task => Response::say(task),
    });
    let folder = Folder::with(ECHO);
    folder.write("rows.csv", "id,task\na,bad\nb,good\n");
    let ran = folder.run(&format!("--inputs rows.csv {flags}")).exits(1);
    assert!(ran.stdout.starts_with("[b] completed\ngood\n\n[a] failed: "), "{ran:?}");
    ran.says(&["inputs: 1 of 2 done", "2 inputs: 1 completed, 1 failed"]);
}

#[test]
fn a_batch_whose_reader_has_gone_is_cancelled() {
    let (_mock, flags) = serve(|request| match request.task() {
        "quick" => Response::say("done"),
        _ => Response::hang(),
    });
    let folder = Folder::with(ECHO);
    folder.write("rows.csv", "task\nquick\nslow\n");
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let mut run = folder.command(&format!("run team.yaml --inputs rows.csv --time 20s {flags}"));
    super::Ran::of(run.stdout(closed)).exits(130).says(&["1 completed, 1 cancelled"]);
}
