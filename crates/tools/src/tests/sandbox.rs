//! The shell, and commands in a sandbox. Whatever they are to be kept from is set up here.

use std::{
    io::ErrorKind,
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::{PermissionsExt, symlink},
            net::{SocketAddr, UnixDatagram, UnixListener},
        },
    },
    time::Duration,
};

use CallStatus::Error;

use super::*;

/// A shell that writes `work` and reads `docs`, unless `sandbox` says otherwise.
fn shell(files: &[(&str, &str)], sandbox: Value, keys: Value) -> Rig {
    let sandbox = with(json!({"write": ["work"], "read": ["docs"]}), &sandbox);
    let folder = Folder::new(files);
    folder.put("docs/guide", "guide");
    folder.tools(json!({"sh": with(json!({"builtin": "shell", "sandbox": sandbox}), &keys)}))
}

fn plain() -> Rig {
    shell(&[("outside", "private"), ("root/state/journal", "private")], json!({}), json!({}))
}

impl Rig {
    async fn sh(&self, command: &str) -> String {
        self.ok("sh", json!({"command": command})).await
    }

    async fn sh_fails(&self, command: &str, words: &str) {
        let output = self.run("sh", json!({"command": command})).await;
        assert!(output.status == Error && output.content.contains(words), "{command}: {output:?}");
    }

    /// Whether any process still holds the lock that a command took on `work/lock`.
    fn is_locked(&self) -> bool {
        fs::File::open(self.folder.at("work/lock")).is_ok_and(|file| file.try_lock().is_err())
    }
}

async fn eventually(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.unwrap();
}

#[tokio::test]
async fn ordinary_work_works() {
    let rig = plain();
    rig.folder.put("work/test_it.py", "import multiprocessing, tempfile, unittest, asyncio\nclass T(unittest.TestCase):\n  def test(self):\n    asyncio.run(asyncio.sleep(0))\n    with tempfile.TemporaryFile(), multiprocessing.get_context('fork').Pool(2) as pool: self.assertEqual(pool.map(abs, [-1]), [1])");
    for (command, words) in [
        ("printf 'b\\na\\nb\\n' | sort | uniq -c | awk '{print $1 $2}'", "1a\n2b\n"),
        ("cat ../docs/guide > $(mktemp) && echo a >> ~/.cache-file && cat /tmp/tmp.*", "guide"),
        ("python3 -m unittest", "OK"),
        ("echo 'int main(){return 42;}' > a.c && cc a.c -o a && ./a || echo $?", "42"),
        ("git init -q && git add a.c", "(no output)"),
        (
            "git config user.name A && git config user.email a@b.test && git commit -qm First && git log",
            "First",
        ),
        ("echo out; echo err >&2; echo more > /dev/stdout; cat", "out\nerr\nmore\n"),
        (
            "python3 -c 'import socket; s = socket.create_server((\"127.0.0.1\", 0)); socket.create_connection(s.getsockname()); print(1)'",
            "1",
        ),
    ] {
        let said = rig.sh(command).await;
        assert!(said.contains(words), "{command}: {said}");
    }
    rig.sh_fails("echo so far; exit 3", "exit code 3.\nso far").await;
    rig.sh_fails("if", "yntax error").await;
    rig.sh_fails("cat /tmp/tmp.*", "No such file").await;
}

#[tokio::test]
async fn calls_at_once_keep_apart() {
    let rig = plain();
    let call = async |n: u32| {
        let said = rig.sh(&format!("echo {n} >> /tmp/own; sleep 0.0{}; cat /tmp/own", n % 4)).await;
        assert_eq!(said, format!("{n}\n"));
    };
    futures_util::future::join_all((0..50).map(call)).await;
}

#[tokio::test]
async fn nothing_outside_is_read_or_changed() {
    let rig = plain();
    symlink(rig.folder.at("outside"), rig.folder.at("work/link")).unwrap();
    for path in ["../outside", "link", "../team.yaml", "../root/state/journal"] {
        rig.sh_fails(&format!("cat {path}"), "No such file").await;
    }
    let before = rig.folder.at("docs/guide").metadata().unwrap().permissions();
    for command in [
        "echo x > ../outside",
        "echo x > link",
        "echo x > ../docs/guide",
        "rm ../docs/guide",
        "mkdir ../new",
        "chmod 777 ../docs/guide",
    ] {
        rig.sh_fails(command, "Read-only").await;
    }
    rig.sh_fails("ln ../docs/guide mine", "cross-device").await;
    rig.sh_fails("touch mine && chmod u+s mine", "not implemented").await;
    assert_eq!([rig.folder.get("outside"), rig.folder.get("docs/guide")], ["private", "guide"]);
    assert_eq!(rig.folder.at("docs/guide").metadata().unwrap().permissions(), before);
    assert_eq!(rig.sh("grep CapEff /proc/self/status").await, "CapEff:\t0000000000000000\n");
}

#[tokio::test]
async fn the_teams_files_and_secrets_are_holes_in_a_granted_folder() {
    let files = [
        ("root/state/journal", "private"),
        ("app/.env", "private"),
        ("app/test.pem", "sample"),
        (".git/config", "settings"),
        (".git/hooks/sample", ""),
    ];
    let rig = shell(
        &files,
        json!({"write": ["app/inner/deep", "."], "allow_secrets": ["test.pem"]}),
        json!({}),
    );
    let team = rig.folder.get("team.yaml");
    for command in [
        "cat team.yaml",
        "cat app/.env",
        "cat root/state/journal",
        "echo x > team.yaml",
        "rm team.yaml",
        "touch root/state/new",
        "mv root elsewhere",
        "mv app elsewhere",
        "mv app/inner elsewhere",
        "mv .git elsewhere",
        "echo x >> .git/config",
        "touch .git/hooks/pre-commit",
        "touch docs/new",
    ] {
        rig.sh_fails(&format!("cd ../../.. && echo here && {command}"), ".\nhere\n").await;
    }
    assert_eq!(
        rig.sh("cd ../../.. && touch new root/new app/new .git/index && cat app/test.pem").await,
        "sample"
    );
    assert_eq!([rig.folder.get("team.yaml"), rig.folder.get("app/.env")], [&team, "private"]);
}

#[tokio::test]
async fn a_folder_that_has_become_a_link_is_not_followed() {
    let rig = plain();
    fs::remove_dir_all(rig.folder.at("docs")).unwrap();
    symlink(rig.folder.at("root"), rig.folder.at("docs")).unwrap();
    rig.sh_fails("ls ../docs", "replaced by a link").await;

    symlink(rig.folder.at("root"), rig.folder.at("work/notes")).unwrap();
    let tools = json!({
        "sh": {"builtin": "shell", "sandbox": {"write": ["work"]}},
        "read": {"builtin": "read_file", "root": "work/notes"},
    });
    assert!(rig.folder.draft(tools).check().unwrap_err().to_string().contains("leads out of"));
}

#[tokio::test]
async fn no_connection_leaves_unless_the_network_is_granted() {
    let (rig, granted) = (plain(), shell(&[], json!({"network": true}), json!({})));
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let stream = UnixListener::bind(rig.folder.at("docs/stream")).unwrap();
    let datagram = UnixDatagram::bind(rig.folder.at("docs/datagram")).unwrap();
    let name = rig.folder.at("abstract").display().to_string();
    let nameless =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let python = |code: String| format!("python3 -c \"from socket import *; {code}\"");
    let connect =
        python(format!("create_connection(('127.0.0.1', {}))", tcp.local_addr().unwrap().port()));
    let port = udp.local_addr().unwrap().port();
    let send = python(format!("socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))"));
    let to_nameless = python(format!("socket(AF_UNIX).connect(chr(0) + '{name}')"));

    rig.sh_fails(&connect, "refused").await;
    rig.sh(&send).await;
    for command in [
        &python("socket(AF_UNIX).connect('../docs/stream')".into()),
        &python("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '../docs/datagram')".into()),
        &to_nameless,
    ] {
        rig.sh_fails(command, "not implemented").await;
    }
    granted.sh_fails(&to_nameless, "not implemented").await;
    let arrived = [
        tcp.set_nonblocking(true).and_then(|()| tcp.accept().map(drop)),
        udp.set_nonblocking(true).and_then(|()| udp.recv(&mut [0]).map(drop)),
        stream.set_nonblocking(true).and_then(|()| stream.accept().map(drop)),
        nameless.set_nonblocking(true).and_then(|()| nameless.accept().map(drop)),
        datagram.set_nonblocking(true).and_then(|()| datagram.recv(&mut [0]).map(drop)),
    ];
    assert_eq!(arrived.map(|result| result.unwrap_err().kind()), [ErrorKind::WouldBlock; 5]);

    granted.sh(&format!("{connect} && {send}")).await;
    assert!(tcp.accept().is_ok() && udp.recv(&mut [0]).is_ok());
}

#[tokio::test]
async fn other_processes_and_the_environment_are_out_of_reach() {
    let rig = shell(&[], json!({}), json!({"env": ["CARGO_PKG_VERSION"]}));
    let mut outsider =
        tokio::process::Command::new("sleep").arg("60").kill_on_drop(true).spawn().unwrap();
    let id = outsider.id().unwrap();
    rig.sh_fails(&format!("kill {id}"), "No such process").await;
    rig.sh_fails(&format!("cat /proc/{id}/environ"), "No such file").await;
    assert!(outsider.try_wait().unwrap().is_none());
    let seen = rig.sh("env; cat /proc/[0-9]*/environ; true").await;
    assert!(seen.contains("CARGO_PKG_VERSION=") && !seen.contains("CARGO_PKG_NAME"), "{seen}");
    let open = rig.sh("readlink /proc/$$/fd/*; true").await;
    assert!(open.lines().all(|file| file == "/dev/null" || file.starts_with("pipe:")), "{open}");
}

/// A daemon in a session of its own, whose parent is gone, and which holds a lock while it lives.
const DAEMON: &str = "(setsid flock lock sh -c 'touch ready; sleep 60' >/dev/null 2>&1 &); \
                      until [ -e ready ]; do sleep 0.01; done; rm ready";

#[tokio::test]
async fn every_process_ends_with_the_call() {
    let rig = plain();
    rig.sh(DAEMON).await;
    assert!(!rig.is_locked());

    let cancelled = format!("{DAEMON}; sleep 60");
    tokio::select! {
        said = rig.sh(&cancelled) => panic!("{said}"),
        () = eventually(|| rig.is_locked()) => {}
    }
    eventually(|| !rig.is_locked()).await;

    let rig = shell(&[], json!({}), json!({"timeout": "3s"}));
    rig.sh_fails(
        &format!("{DAEMON}; echo up; sleep 60"),
        "timed out after 3s, and was stopped.\nup",
    )
    .await;
    assert!(!rig.is_locked());
}

#[tokio::test]
async fn memory_processes_and_output_have_limits() {
    let rig =
        shell(&[], json!({"memory": "64 MiB", "processes": 8}), json!({"max_result_bytes": 100}));
    let take =
        |mib| format!("python3 -c 'import time; b = b\"x\" * ({mib} << 20); time.sleep(20)'");
    rig.sh_fails(&take(100), "MemoryError").await;
    rig.sh_fails(&format!("{0} & {0} & {0}", take(30)), "more than 64 MiB").await;
    let stored = "head -c 40M /dev/zero | tee /tmp/a > /dev/shm/a; sleep 20";
    rig.sh_fails(stored, "more than 64 MiB").await;
    // What forked processes share counts once.
    rig.sh("python3 -c 'import os, time; b = b\"x\" * (30 << 20); os.fork(); os.fork(); time.sleep(.3)'").await;

    let sleepers = |count, time| format!("for n in $(seq {count}); do sleep {time} & done; wait");
    rig.sh(&sleepers(7, 0.2)).await;
    // The kernel refuses the ninth, except to root.
    let words = if rustix::process::getuid().is_root() { "more than 8 processes" } else { "fork" };
    rig.sh_fails(&sleepers(12, 5.0), words).await;

    let said = rig.sh("seq 10000").await;
    assert!(said.starts_with("1\n2\n") && said.ends_with("9999\n10000\n"), "{said}");
    assert!(said.contains("[48794 bytes were left out") && said.len() < 250, "{said}");
    rig.sh_fails("yes", "no more was read").await;
}

#[tokio::test]
async fn no_spelling_runs_a_program_that_the_lists_keep_out() {
    for lists in
        [json!({"deny": ["rm", "python*"]}), json!({"allow": ["cat", "xargs", "cp", "awk"]})]
    {
        let rig = shell(&[("work/kept", "kept")], lists, json!({}));
        for command in [
            "rm kept",
            "true; rm kept",
            "a=$(rm kept)",
            "/bin/../bin/rm kept",
            "PATH=/bin env r''m kept",
            "echo kept | xargs rm",
            "cp /bin/rm mine && ./mine kept",
            "python3 -c 'import os; os.remove(\"kept\")'",
        ] {
            rig.sh_fails(command, "exit code").await;
        }
        assert_eq!(rig.sh("cat kept | awk '{print}'").await, "kept\n");
    }
}

#[tokio::test]
async fn a_command_runs_in_the_same_sandbox() {
    let folder = Folder::new(&[("tool.sh", "cat; greet; cat outside"), ("outside", "private")]);
    folder.put("bin/greet", "#!/bin/sh\necho hello");
    fs::set_permissions(folder.at("bin/greet"), fs::Permissions::from_mode(0o755)).unwrap();
    let tool =
        |sandbox| json!({"t": {"command": ["bin/greet"], "effect": "execute", "sandbox": sandbox}});
    let refusal = |sandbox| {
        let team = folder.draft(tool(sandbox)).check().unwrap();
        Toolbox::new(&team, HashMap::new(), &[]).unwrap_err().to_string()
    };
    assert!(refusal(json!({})).contains("not found in the sandbox"));
    assert!(refusal(json!({"read": ["/"]})).contains("whole machine"));
    assert!(refusal(json!({"read": ["team.yaml"]})).contains("team's own files"));

    let mut tools = tool(json!({"toolchain": ["bin"]}));
    tools["s"] =
        json!({"command": ["sh", "tool.sh"], "effect": "read", "sandbox": {"read": ["tool.sh"]}});
    let rig = folder.tools(tools);
    assert_eq!(rig.ok("t", json!({})).await, "hello\n");
    rig.fails("s", json!({}), Error, "{}\n").await;
    rig.fails("s", json!({}), Error, "outside: No such file").await;
}

#[tokio::test]
async fn a_wrapper_gets_the_command_and_is_asked_to_stop() {
    let wrapper = "trap 'echo asked > stopped; exit' TERM; echo wrapped; \"$@\" & wait $!";
    let sandbox = json!({"wrapper": ["sh", "wrap.sh"]});
    let rig = Folder::new(&[("wrap.sh", wrapper)])
        .tools(json!({"sh": {"builtin": "shell", "sandbox": sandbox, "timeout": "2s"}}));
    assert_eq!(rig.sh("echo 'a  b'").await, "wrapped\na  b\n");
    rig.fails("sh", json!({"command": "sleep 60"}), CallStatus::Unknown, "timed out").await;
    assert_eq!(rig.folder.get("stopped"), "asked\n");

    rig.folder.put("work/lock", "");
    tokio::select! {
        said = rig.sh("trap '' TERM; flock work/lock sleep 60") => panic!("{said}"),
        () = eventually(|| rig.is_locked()) => {}
    }
    eventually(|| !rig.is_locked()).await;
}
