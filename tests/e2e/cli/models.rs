//! The flags that move a team to another model, and where its key goes.

use remuda_mock::{Mock, Response};

use super::{Folder, Ran};

#[test]
fn a_key_goes_only_where_it_was_sent_and_a_price_stays_with_its_model() {
    let priced = "model: own, price: {input: 1, output: 1}";
    // The model's keys, the flags, and then the model, key and dollars that are wanted.
    let cases = [
        ("model: own", "", "own", None, 0.0),
        ("model: own, api_key_env: FILE_KEY", "--model new", "new", Some("Bearer file"), 0.0),
        (
            "model: own, api_key_env: FILE_KEY",
            "--api-key-env FLAG_KEY",
            "own",
            Some("Bearer flag"),
            0.0,
        ),
        (
            "provider: sim, latency: 1h, price: {input: 1, output: 1}",
            "--model new",
            "new",
            None,
            0.0,
        ),
        (priced, "--model own", "own", None, 0.003),
        (priced, "--model new", "new", None, 0.0),
        (priced, "--model new --price 2,4", "new", None, 0.01),
    ];
    for (keys, flags, model, key, usd) in cases {
        let mock = Mock::start(|_| Response::say("ok").usage(1000, 2000));
        let folder = Folder::with(&format!(
            "{{version: 1, entry: a, agents: {{a: {{prompt: Hi.}}}}, models: {{default: {{{keys}}}}}}}"
        ));
        let mut run =
            folder.command(&format!("run team.yaml go --json --base-url {} {flags}", mock.url()));
        run.envs([("OPENAI_API_KEY", "implicit"), ("FILE_KEY", "file"), ("FLAG_KEY", "flag")]);
        let report = Ran::of(&mut run).exits(0).json();
        let request = &mock.requests()[0];
        let sent = request.headers.get("authorization").map(|value| value.to_str().unwrap());
        assert_eq!((request.body["model"].as_str(), sent), (Some(model), key), "{keys} {flags}");
        assert_eq!(report["usage"]["usd"], usd, "{keys} {flags}");
        assert_eq!(report["simulated"], false);
    }
}

/// Runs so many rows at once under `ulimit`, and gives the most requests that were in flight.
#[cfg(unix)]
fn in_flight_under(ulimit: &str, rows: usize, latency_ms: u64) -> usize {
    let latency = std::time::Duration::from_millis(latency_ms);
    let (mock, flags) = super::serve(move |_| Response::say("ok").after(latency));
    let team = format!(
        "version: 1
budget: {{model_calls: {rows}}}
limits: {{live_inputs: {rows}}}
models: {{default: {{provider: sim, concurrency: {rows}, retries: 0}}}}
agents: {{lead: {{prompt: Answer., replicas: {rows}}}}}
entry: lead"
    );
    let folder = Folder::with(&team);
    folder.write("rows.csv", format!("task\n{}", "go\n".repeat(rows)));
    let run = folder.command(&format!("run team.yaml --inputs rows.csv {flags}"));
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", &format!("ulimit {ulimit} && exec \"$0\" \"$@\"")])
        .arg(run.get_program())
        .args(run.get_args());
    Ran::of(shell.current_dir(folder.path("")).env("REMUDA_STATE", folder.path("state"))).exits(0);
    mock.peak_in_flight()
}

#[cfg(unix)]
#[test]
fn more_requests_are_in_flight_than_the_soft_limit_on_files_allows() {
    let most = in_flight_under("-Sn 32", 64, 1_000);
    assert!(most > 32, "{most}");
}

#[cfg(unix)]
#[test]
fn requests_wait_for_a_socket_under_a_hard_limit_on_files() {
    let most = in_flight_under("-n 128", 500, 50);
    assert!((2..=64).contains(&most), "{most}");
}

#[test]
fn an_address_with_nothing_at_it_gets_a_hint() {
    let (_mock, flags) = super::serve(|_| Response::status(404, "no"));
    Folder::with(super::ECHO).run(&format!("go {flags}")).exits(1).says(&["404", "ends in /v1"]);
}
