//! Credentials and TLS.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use nkeys::KeyPair;

use super::*;

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_password_or_a_token_is_used_and_never_shown() {
    let cases =
        [("user: ann, password: \"p@ss,w0rd\"", "ann:p%40ss%2Cw0rd"), ("token: \"w0rd\"", "w0rd")];
    for (rule, credentials) in cases {
        let site = Site::on(Nats::start(1, &format!("authorization {{ {rule} }}")));
        let url = |credentials: &str| site.nats.url().replace("//", &format!("//{credentials}@"));
        let run = |credentials| {
            site.home.remuda(&format!("run team.yaml 'save it' --nats {}", url(credentials)))
        };
        let node = Member::start(site.machine("a"), "", &[("REMUDA_NATS", &url(credentials))]);
        let said = [
            run(credentials).exits(4).stderr,
            run("x:bad-w0rd").exits(2).says(&["authorization"]).stderr,
            node.said(),
        ];
        assert!(
            said.iter().all(|said| said.contains("nats://127.0.0.1") && !said.contains("w0rd")),
            "{said:?}"
        );
    }
}

/// What `issuer` says of `subject`, as a token of NATS.
fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let body =
        json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), body];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

/// The `.creds` file of a new user of `account`.
fn credentials(account: &KeyPair) -> String {
    let user = KeyPair::new_user();
    let token = jwt(account, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    block("NATS USER JWT", token) + &block("USER NKEY SEED", user.seed().unwrap())
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_credentials_file_lets_its_user_in_and_no_tool_reads_it() {
    let (operator, [system, own, bare, unknown]) =
        (KeyPair::new_operator(), [(); 4].map(|()| KeyPair::new_account()));
    let accounts = [(&system, 0), (&own, -1), (&bare, 0)].map(|(account, room)| {
        let limits = json!({
            "conn": -1, "subs": -1, "data": -1, "payload": -1, "imports": -1, "exports": -1,
            "disk_storage": room, "mem_storage": room, "streams": room, "consumer": room,
        });
        let token = jwt(&operator, account, json!({"type": "account", "limits": limits}));
        format!("{}: {token:?}", account.public_key())
    });
    let lines = format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {{{}}}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        system.public_key(),
        accounts.join(", ")
    );
    let site =
        Site::on(Nats::start(1, &lines)).with("TOOLS", "look: {builtin: read_file, root: .}");
    let machine = site.machine("a");
    machine.write("login.txt", credentials(&own));
    let flag = format!("--nats {}", site.nats.url());
    let _node = Member::start(machine, &flag, &[("REMUDA_NATS_CREDS", "login.txt")]);

    site.home.write("own.creds", format!("\u{feff}{}", credentials(&own).replace('\n', "\r\n")));
    let look = |path: &str, file: &str| {
        site.remuda(&format!(
            "run team.yaml 'call look {}' --nats-creds {file}",
            json!({"path": path})
        ))
    };
    assert_eq!(look("name", "own.creds").exits(0).stdout, "a");
    let refusal = look("login.txt", "own.creds").exits(0).stdout;
    assert!(refusal.contains("no tool may reach") && !refusal.contains("NKEY"), "{refusal}");
    site.home.write("own.txt", credentials(&own));
    look("name", "own.txt").exits(2).says(&["own.txt", "could reach this file"]);

    site.remuda("runs").exits(2).says(&["authorization"]);
    site.remuda("runs --nats-creds none.creds").exits(2).says(&["none.creds"]);
    let cases = [
        (credentials(&unknown), "authorization"),
        (credentials(&bare), "not enabled for account"),
        (credentials(&own).replace("\nSU", "\nXX"), "other.creds"),
    ];
    for (file, cause) in cases {
        site.home.write("other.creds", &file);
        let said = site.remuda("runs --nats-creds other.creds").exits(2).says(&[cause]).stderr;
        assert!(!said.contains("failed for"), "it is not tried again: {said}");
        assert!(file.lines().all(|line| line.is_empty() || !said.contains(line)), "{said}");
    }
}

#[test]
fn a_url_that_cannot_be_read_is_not_shown() {
    for password in ["SEC,RET", "123,SECRET", "123/SECRET", "SEC/RET"] {
        let ran = Folder::empty()
            .remuda(&format!("runs --nats nats://u:{password}@127.0.0.1:1"))
            .exits(2);
        assert!(
            ran.stderr.contains("percent-encoded") && !ran.stderr.contains(&password[..3]),
            "{ran:?}"
        );
    }
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn both_sides_of_tls_are_checked() {
    let keys = Folder::empty();
    for name in ["127.0.0.1", "client"] {
        let made = rcgen::generate_simple_self_signed([name.into()]).unwrap();
        keys.write(&format!("{name}.pem"), made.cert.pem());
        keys.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let [server, server_key, client, client_key] =
        ["127.0.0.1.pem", "127.0.0.1.key", "client.pem", "client.key"]
            .map(|name| keys.path(name).display().to_string());
    let tls = format!(
        "tls {{ cert_file: \"{server}\", key_file: \"{server_key}\", ca_file: \"{client}\", verify: true }}"
    );
    let (site, own) =
        (Site::on(Nats::start(1, &tls)), format!("--nats-cert {client} --nats-key {client_key}"));
    let _node = site.node("a", &format!("--nats-ca {server} {own}"));
    site.remuda(&format!("run team.yaml hi --nats-ca {server} {own}")).exits(0);
    site.remuda(&format!("runs --nats-ca {client} {own}")).exits(2).says(&["certificate"]);
    site.remuda(&format!("runs --nats-ca {server}")).exits(2).says(&["cannot use NATS"]);
    // A server that offers no TLS is not talked to in the clear.
    Site::new().remuda(&format!("runs --nats-ca {server}")).exits(2).says(&["cannot use NATS"]);
}

#[test]
#[ignore = "needs nats-server: cargo xtask cluster"]
fn a_nodes_key_is_masked_for_a_client_that_lacks_it() {
    let site = Site::new().with("MODEL", ", api_key_env: DESK_KEY");
    let key = "only the nodes have this";
    let _node = Member::start(
        site.machine("a"),
        &format!("--nats {}", site.nats.url()),
        &[("DESK_KEY", key)],
    );
    site.remuda(&format!("run team.yaml 'repeat {key}' --quiet")).exits(0);
    let shown = site.remuda("show last").exits(0).stdout;
    assert!(shown.contains("repeat") && !shown.contains(key), "{shown}");
}
