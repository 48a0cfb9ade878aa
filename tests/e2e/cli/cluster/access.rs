//! Credentials and TLS.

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
