use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;

use super::*;

/// Follows the offsets in the notes of cut results, and gives each page without its note.
async fn pages(rig: &Rig, tool: &str, mut arguments: Value) -> Vec<String> {
    let mut pages = Vec::new();
    loop {
        let page = rig.ok(tool, arguments.clone()).await;
        let Some((text, note)) = page.rsplit_once("\n[") else {
            return [pages, vec![page]].concat();
        };
        arguments["offset"] =
            json!(note.trim_end_matches(".]").rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        pages.push(text.into());
    }
}

#[tokio::test]
async fn a_list_is_sorted_and_leaves_out_what_would_be_refused() {
    let names = [
        "b",
        "a/z",
        "a/b/c",
        "a/b/c2/deep",
        "A",
        ".env",
        "k.pem",
        ".git/HEAD",
        "no/x",
        "a/x.log",
        "odd\nname",
    ];
    let folder = Folder::new(&[("root/large", "more than ten bytes")]);
    names.iter().for_each(|name| folder.put(&format!("root/{name}"), "hit"));
    let rig =
        folder.file_tools(json!({"deny": ["no", "*.log"], "max_depth": 3, "max_file_bytes": 10}));
    assert_eq!(rig.ok("list", json!({})).await, "A\na/b/c\na/z\nb");
    assert_eq!(rig.ok("list", json!({"path": "./a/"})).await, "a/b/c\na/z");
    assert_eq!(rig.ok("list", json!({"path": "a/z"})).await, "a/z");
    assert_eq!(rig.ok("list", json!({"offset": 9})).await, "[There are no more files.]");
    assert_eq!(
        rig.ok("search", json!({"query": "t"})).await,
        "A:1:hit\na/b/c:1:hit\na/z:1:hit\nb:1:hit"
    );
    rig.fails("read", json!({"path": "large"}), CallStatus::Refused, "max_file_bytes").await;
    rig.fails(
        "write",
        json!({"path": "b", "content": "x".repeat(11)}),
        CallStatus::Refused,
        "max_file_bytes",
    )
    .await;
}

#[tokio::test]
async fn pages_add_up_to_the_whole() {
    let text = "aé€😀\r\n".repeat(5);
    for limit in 1..14 {
        let files = [("root/one", text.as_str()), ("root/three", ""), ("root/two", "")];
        let rig = Folder::new(&files).file_tools(json!({"max_result_bytes": limit}));
        let read = pages(&rig, "read", json!({"path": "one"})).await;
        assert!(
            read.concat() == text && read.iter().all(|page| page.len() <= limit.max(4)),
            "{read:?}"
        );
        assert_eq!(pages(&rig, "list", json!({})).await.join("\n"), "one\nthree\ntwo");
    }
}

#[tokio::test]
async fn reading_gives_text_or_the_reason_why_not() {
    let folder =
        Folder::new(&[("root/d/bom", "\u{feff}é!"), ("root/empty", ""), ("root/nul", "a\0b")]);
    folder.put("root/latin", b"caf\xe9 au lait");
    let rig = folder.file_tools(json!({}));
    assert_eq!(rig.ok("read", json!({"path": "d/bom"})).await, "é!");
    assert_eq!(rig.ok("read", json!({"path": "d/bom", "offset": 4.0})).await, "!");
    assert_eq!(rig.ok("read", json!({"path": "empty"})).await, "");
    for (path, words) in [
        ("nul", "binary"),
        ("latin", "UTF-8"),
        ("d", "folder"),
        (".", "folder"),
        ("x/y", "no such"),
        ("nul/a", "not a directory"),
    ] {
        rig.fails("read", json!({"path": path}), CallStatus::Error, words).await;
    }
    rig.fails("read", json!({"path": "d/bom", "offset": 1e30}), CallStatus::Error, "past the end")
        .await;
}

#[tokio::test]
async fn a_search_gives_lines_with_their_places() {
    let long = format!("{0}needle{0}", "é".repeat(5000));
    let files = [
        ("root/a", "\u{feff}One (1)\r\ntwo\r\none\r\n"),
        ("root/d/long", &long),
        ("root/nul", "one\0"),
    ];
    let rig = Folder::new(&files).file_tools(json!({}));
    let skipped = "\n[Files not searched, being binary, not UTF-8 or unreadable: 1.]";
    assert_eq!(
        rig.ok("search", json!({"query": "one"})).await,
        format!("a:1:One (1)\na:3:one{skipped}")
    );
    assert_eq!(rig.ok("search", json!({"query": "(", "path": "a"})).await, "a:1:One (1)");
    assert_eq!(
        rig.ok("search", json!({"query": "^o.e$", "regex": true, "path": "a"})).await,
        "a:3:one"
    );
    assert_eq!(rig.ok("search", json!({"query": "one", "path": "d"})).await, "[No line matches.]");
    let excerpt = rig.ok("search", json!({"query": "needle", "path": "d"})).await;
    assert!(
        excerpt.starts_with("d/long:1:…é") && excerpt.contains("needle") && excerpt.len() < 450
    );
    for query in ["(", "", "((a{999}){999}){999}"] {
        rig.fails("search", json!({"query": query, "regex": true}), CallStatus::Error, "The query")
            .await;
    }

    let rig = rig.folder.file_tools(json!({"max_result_bytes": 12}));
    assert!(
        rig.ok("search", json!({"query": "o"}))
            .await
            .starts_with("a:1:One (1)\n[The search was cut.")
    );
}

#[tokio::test]
async fn writing_makes_folders_and_keeps_the_mode() {
    let rig = Folder::new(&[]).file_tools(json!({"root": "new/root"}));
    assert_eq!(rig.ok("list", json!({})).await, "[There are no files.]");
    assert_eq!(
        rig.ok("write", json!({"path": "a/b", "content": "é"})).await,
        "Wrote 2 bytes to a/b."
    );

    let file = rig.folder.at("new/root/a/b");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o4750)).unwrap();
    rig.ok("write", json!({"path": "a/b", "content": "second"})).await;
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o7777, 0o750);
    fs::set_permissions(&file, fs::Permissions::from_mode(0o444)).unwrap();
    rig.fails("write", json!({"path": "a/b", "content": ""}), CallStatus::Refused, "read-only")
        .await;
    rig.fails("write", json!({"path": "a", "content": ""}), CallStatus::Error, "folder").await;
    rig.fails(
        "write",
        json!({"path": "x".repeat(300), "content": ""}),
        CallStatus::Error,
        "cannot be used",
    )
    .await;
    assert_eq!(rig.folder.get("new/root/a/b"), "second");
}

#[tokio::test]
async fn a_reader_never_sees_half_a_write() {
    let rig = Folder::new(&[]).file_tools(json!({}));
    let rig = &rig;
    let reads = join_all(('a'..='z').map(|letter| async move {
        rig.ok("write", json!({"path": "d/f", "content": letter.to_string().repeat(50_000)})).await;
        rig.ok("read", json!({"path": "d/f"})).await
    }));
    assert!(reads.await.iter().all(|text| *text == text[..1].repeat(50_000)));
    assert_eq!(fs::read_dir(rig.folder.at("root/d")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_long_search_ends_at_its_timeout() {
    let folder = Folder::new(&[("root/a", &"line\n".repeat(3_000_000))]);
    let rig = folder.file_tools(json!({"timeout": "1ms"}));
    rig.fails("search", json!({"query": "absent"}), CallStatus::Error, "timed out").await;
}

#[tokio::test]
async fn a_folder_of_more_names_than_one_call_looks_at_still_shows_those() {
    let folder = Folder::new(&[]);
    (0..201).for_each(|nth| folder.put(&format!("root/{nth}"), ""));
    let listed = folder.file_tools(json!({})).ok("list", json!({})).await;
    let (names, note) = listed.rsplit_once('\n').unwrap();
    assert!(names.lines().count() == 200 && note.contains("cut after 200 names"), "{listed}");
}
