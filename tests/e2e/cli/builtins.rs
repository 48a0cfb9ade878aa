//! The shell, the web tools and the file-changing tools, each key of theirs taking effect in a run.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    sync::Arc,
    thread,
};

use serde_json::{Value, json};

use super::{Folder, assert_holds, undo::undo};

/// One agent with these tools, which makes each of these calls in a turn of its own, and answers with
/// the last result.
fn team(tools: &str, calls: &[(&str, Value)]) -> Folder {
    let steps = calls
        .iter()
        .map(|(tool, arguments)| json!({"calls": [{"tool": tool, "arguments": arguments}]}));
    let steps: Value = steps.chain([json!({"say": "{{result}}"})]).collect();
    Folder::with(&format!(
        "version: 1\nentry: lead\nmodels: {{default: {{provider: sim, script: {{lead: {steps} }}}}}}\n\
         agents: {{lead: {{prompt: Work., tools: ['*']}}}}\ntools: {{{tools}}}"
    ))
}

const FILES: &str = "edit: {builtin: edit_file, root: out}, move: {builtin: move_file, root: out}, \
    delete: {builtin: delete_file, root: out, approval: unproven}";

fn changed() -> Folder {
    let tools = FILES.replace("root: out", "root: out, result: {trust: trusted}");
    let folder = team(
        &tools,
        &[
            ("edit", json!({"path": "a", "old": "two", "new": "2"})),
            ("move", json!({"path": "a", "to": "new/a"})),
            ("delete", json!({"path": "b"})),
        ],
    );
    folder.write("out/a", "one\ntwo\n");
    folder.write("out/b", b"\xff");
    fs::set_permissions(folder.path("out/b"), fs::Permissions::from_mode(0o700)).unwrap();
    folder.run("go").exits(0);
    assert_eq!(folder.read("out/new/a"), "one\n2\n");
    assert!(!folder.path("out/a").exists() && !folder.path("out/b").exists());
    folder
}

#[test]
fn an_edit_a_move_and_a_delete_are_undone() {
    let folder = changed();
    assert_eq!(undo(&folder, "--dry-run", 0), json!(["would_undo", "would_undo", "would_undo"]));
    assert_eq!(undo(&folder, "", 0), json!(["undone", "undone", "undone"]));
    assert_eq!(folder.read("out/a"), "one\ntwo\n");
    assert_eq!(fs::read(folder.path("out/b")).unwrap(), b"\xff");
    assert_eq!(folder.path("out/b").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(!folder.path("out/new/a").exists());
}

#[test]
fn undoing_them_keeps_later_changes() {
    for (path, later, statuses, at, expected) in [
        ("new/a", "one\n2\nmine\n", ["undone", "undone", "undone"], "a", "one\ntwo\nmine\n"),
        ("new/a", "one\n2\n2\n", ["undone", "undone", "refused"], "a", "one\n2\n2\n"),
        ("a", "mine", ["undone", "refused", "refused"], "a", "mine"),
        ("b", "mine", ["refused", "undone", "undone"], "b", "mine"),
    ] {
        let folder = changed();
        folder.write(&format!("out/{path}"), later);
        assert_eq!(undo(&folder, "", statuses.contains(&"refused").into()), json!(statuses));
        assert_eq!(folder.read(&format!("out/{at}")), expected);
    }
}

#[test]
fn a_move_stays_in_scope_and_a_delete_is_held_once_the_task_is_untrusted() {
    for to in ["../a", ".git/hooks/a", ".env"] {
        let folder = team(FILES, &[("move", json!({"path": "a", "to": to}))]);
        folder.write("out/a", "A");
        assert_holds(&folder.run("go").exits(0).stdout, &["tools.move.root"]);
    }
    let folder =
        team(FILES, &[("move", json!({"path": "a", "to": "b"})), ("delete", json!({"path": "b"}))]);
    folder.write("out/a", "A");
    folder.run("go").exits(4);
    assert_eq!(folder.read("out/b"), "A");
}

/// Answers a request with `head` and its own, inside a search result.
fn echo(stream: impl Read + Write, mut head: String) {
    let mut stream = BufReader::new(stream);
    while stream.read_line(&mut head).is_ok_and(|bytes| bytes > 2) {}
    let body = json!({"results": [{"url": "https://a.test/", "content": head}]}).to_string();
    write!(
        stream.get_mut(),
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .ok();
}

/// A server that echoes each request. With a `certificate`, over TLS.
fn mirror(certificate: Option<&rcgen::CertifiedKey<rcgen::KeyPair>>) -> u16 {
    let tls = certificate.map(|identity| {
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        #[expect(deprecated, reason = "the client has ring, and no more")]
        let crypto = rustls::crypto::ring::default_provider();
        let tls = rustls::ServerConfig::builder_with_provider(crypto.into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key).unwrap())
    });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            match tls.clone().map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                Some(secure) => echo(rustls::StreamOwned::new(secure, socket), String::new()),
                None => echo(socket, String::new()),
            }
        }
    });
    port
}

#[test]
fn the_keys_of_a_fetch_take_effect() {
    let home = format!("http://localhost:{}", mirror(None));
    for (keys, words) in [
        ("hosts: [localhost]".into(), "GET /page"),
        ("hosts: ['*']".into(), "tools.t.hosts"),
        ("hosts: ['local*']".into(), "private address"),
        ("hosts: ['local*'], addresses: [127.0.0.1]".into(), "GET /page"),
        ("hosts: [localhost], max_page_bytes: 10".into(), "max_page_bytes"),
        (
            format!("hosts: ['{home}'], headers_env: {{X-From: CARGO_PKG_NAME}}"),
            "x-from: remuda-tests",
        ),
    ] {
        let folder = team(
            &format!("t: {{builtin: http_fetch, {keys}}}"),
            &[("t", json!({"url": format!("{home}/page")}))],
        );
        assert_holds(&folder.run("go").exits(0).stdout, &[words]);
        let shown = folder.remuda("show last --json").exits(0).stdout;
        assert!(
            shown.contains("x-from") == keys.contains("X-From") && !shown.contains("remuda-tests"),
            "{shown}"
        );
    }
    let unset = format!(
        "t: {{builtin: http_fetch, hosts: ['{home}'], headers_env: {{X-Key: REMUDA_UNSET}}}}"
    );
    team(&unset, &[])
        .run("go")
        .exits(2)
        .says(&["tools.t.headers_env.X-Key", "REMUDA_UNSET is not set"]);
}

#[test]
fn a_fetch_checks_the_certificate() {
    let identity = |name: &str| rcgen::generate_simple_self_signed([name.into()]).unwrap();
    let (own, other) = (identity("localhost"), identity("other.test"));
    // With no scheme, a URL is taken for a secure one.
    let url = format!("localhost:{}/page", mirror(Some(&own)));
    let folder =
        team("t: {builtin: http_fetch, hosts: [localhost]}", &[("t", json!({"url": url}))]);
    for (trusted, words) in [(own, "GET /page"), (other, "certificate")] {
        let der =
            base64::Engine::encode(&base64::engine::general_purpose::STANDARD, trusted.cert.der());
        folder.write(
            "roots",
            format!("-----BEGIN CERTIFICATE-----\n{der}\n-----END CERTIFICATE-----\n"),
        );
        let mut run = folder.command("run team.yaml go");
        assert_holds(&super::Ran::of(run.env("SSL_CERT_FILE", "roots")).exits(0).stdout, &[words]);
    }
}

#[test]
fn the_web_tools_go_through_the_environments_proxy_except_to_loopback() {
    // It opens each tunnel to itself, and answers with what it was asked.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://me:swordfish@{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let (mut stream, mut head) = (BufReader::new(socket), String::new());
            while stream.read_line(&mut head).is_ok_and(|bytes| bytes > 2) {}
            let status = if head.contains("closed.") { "403 Forbidden" } else { "200 OK" };
            write!(stream.get_mut(), "HTTP/1.1 {status}\r\n\r\n").ok();
            echo(stream.into_inner(), head);
        }
    });
    let fetch = "builtin: http_fetch, hosts: ['*.invalid', localhost], addresses: [0.0.0.0/0]";
    let search = "builtin: web_search, endpoint: 'http://search.invalid:8888/'";
    let local = format!("http://localhost:{}/page", mirror(None));
    for (keys, arguments, phrases) in [
        (
            fetch,
            json!({"url": "http://wiki.invalid/page"}),
            &["CONNECT wiki.invalid:80 ", "Authorization: Basic", "GET /page"][..],
        ),
        (fetch, json!({"url": "closed.invalid"}), &["proxy gave no way to closed.invalid:443"]),
        (fetch, json!({"url": local}), &[r#""content":"GET /page"#]),
        (search, json!({"query": "tea"}), &["CONNECT search.invalid:8888 ", "GET /?q=tea"]),
    ] {
        let folder = team(&format!("t: {{{keys}}}"), &[("t", arguments)]);
        let proxies = ["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &proxy));
        let ran = super::Ran::of(folder.command("run team.yaml go").envs(proxies)).exits(0);
        assert_holds(&ran.stdout, phrases);
    }
}

#[test]
fn a_second_search_waits_unless_the_task_is_public_or_the_endpoint_cleared() {
    let endpoint =
        format!("builtin: web_search, endpoint: 'http://127.0.0.1:{}/search'", mirror(None));
    let calls = [("t", json!({"query": "first"})), ("t", json!({"query": "second"}))];
    team(&format!("t: {{{endpoint}}}"), &calls).run("go").exits(4).says(&["tools.t.clearance"]);
    // What a search finds is public, so it leaves a public task so.
    for tools in [format!("t: {{{endpoint}, clearance: private}}"), format!("t: {{{endpoint}}}")] {
        let folder = team(&tools, &calls);
        if !tools.contains("clearance") {
            folder.write("team.yaml", folder.read("team.yaml") + "\ninput: {sensitivity: public}");
        }
        assert_holds(&folder.run("go").exits(0).stdout, &["/search?q=second&format=json"]);
    }
}

#[cfg(target_os = "linux")]
mod shell {
    use super::{
        super::{Ran, eventually},
        *,
    };

    fn shell(sandbox: &str, commands: &[&str]) -> Folder {
        let calls: Vec<_> =
            commands.iter().map(|command| ("sh", json!({"command": command}))).collect();
        let folder = team(&format!("sh: {{builtin: shell, sandbox: {{{sandbox}}}}}"), &calls);
        folder.write("docs/a", "text of a");
        folder.write("docs/.env", "text of .env");
        folder
    }

    #[test]
    fn the_keys_of_a_sandbox_take_effect() {
        let connect = format!(
            "python3 -c \"import socket; socket.create_connection(('127.0.0.1', {})); print('in')\"",
            mirror(None)
        );
        for (sandbox, command, words) in [
            ("write: [docs]", "echo new > a; cat a", "new"),
            (
                "write: [.]",
                "ls -A state | wc -l; cat team.yaml",
                "0\ncat: team.yaml: Permission denied",
            ),
            ("read: [docs]", "cat a; touch b", "text of atouch: cannot touch"),
            ("read: [docs]", "cat .env", "Permission denied"),
            ("read: [docs], allow_secrets: [.env]", "cat .env", "text of .env"),
            ("write: [out], toolchain: ['~/docs']", "cat ~/docs/a", "text of a"),
            ("", &connect, "refused"),
            ("network: true", &connect, "in\n"),
            ("allow: [cat]", "ls", "not found"),
            ("deny: [ls]", "ls", "Permission denied"),
            ("memory: 32 MiB", "ulimit -d", "32768"),
            ("processes: 9", "grep processes /proc/self/limits", " 10 "),
            ("wrapper: [env, WRAPPED=yes]", "echo $WRAPPED", "yes"),
        ] {
            let folder = shell(sandbox, &[command]);
            let mut run = folder.command("run team.yaml go");
            run.env("HOME", folder.0.path()).env("LC_ALL", "C");
            assert_holds(&Ran::of(&mut run).exits(0).stdout, &[words]);
        }
    }

    #[test]
    fn with_the_network_a_misled_shell_waits_and_no_call_can_be_undone() {
        let folder = shell("write: [out]", &["touch a", "false"]);
        folder.run("go").exits(0);
        assert_eq!(undo(&folder, "", 0), json!(["cannot", "cannot"]));
        assert_holds(
            &folder.remuda("explain last 0.0").stdout,
            &["Allowed by the rule", "tools.sh.sandbox"],
        );
        shell("network: true", &["echo", "true"]).run("go").exits(4).says(&["tools.sh.clearance"]);
    }

    #[test]
    fn nothing_runs_where_no_sandbox_can_be_made() {
        let folder = shell("write: [out]", &["touch ran"]);
        let run =
            || Ran::of(folder.command("run team.yaml go").env("PATH", folder.path("bin"))).exits(2);
        run().says(&["tools.sh.sandbox", "`bwrap` is not on PATH", "wrapper"]);
        folder.write("bin/bwrap", "#!/bin/sh\necho no namespaces here >&2; exit 1");
        fs::set_permissions(folder.path("bin/bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
        run().says(&["no namespaces here"]);
        assert!(!folder.path("out/ran").exists());
    }

    #[test]
    fn a_daemon_dies_with_remuda() {
        let folder = shell("write: [out]", &["(setsid flock lock sleep 60 &); sleep 60"]);
        let is_locked =
            || fs::File::open(folder.path("out/lock")).is_ok_and(|file| file.try_lock().is_err());
        let mut remuda = folder.command("run team.yaml go").spawn().unwrap();
        eventually(is_locked);
        remuda.kill().unwrap();
        remuda.wait().unwrap();
        eventually(|| !is_locked());
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_program_that_embeds_remuda_has_the_same_tools() {
    use remuda::{Agent, Input, Model, Step, Team, Tool, Turn, spec::SandboxSpec};

    let url = format!("http://127.0.0.1:{}/page", mirror(None));
    let script = move |turn: &Turn| match turn.number() {
        0 => Step::call("get", json!({"url": url})).and_call("sh", json!({"command": "echo $$"})),
        _ => Step::say(turn.results().join("|")),
    };
    let team = Team::new("embedded")
        .model("default", Model::scripted(script))
        .tool("get", Tool::fetch(["127.0.0.1"]))
        .tool("sh", Tool::shell(SandboxSpec::default()))
        .agent("lead", Agent::llm("Work.").tools(["*"]));
    let report = team.build().unwrap().run(Input::typed("go")).await;
    assert_holds(report.output.as_deref().unwrap(), &["GET /page", "|2\n"]);
}
