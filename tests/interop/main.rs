//! The binary against a real model on llama.cpp. `cargo xtask interop` installs and starts it.
#![expect(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a helper that fails should fail its test"
)]

mod embeddings;
mod formats;
mod mcp;
mod phoenix;
mod serve;

use std::{
    env, fs,
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

fn url() -> String {
    env::var("REMUDA_LLAMA_URL").expect("these tests run through `cargo xtask interop`")
}

/// Runs a team in `folder` on the real model, and gives its JSON result.
fn run(folder: &Path, team: &str, arguments: &[&str]) -> Value {
    let binary = env::var("REMUDA_BIN").unwrap_or(env!("CARGO_BIN_EXE_remuda-under-test").into());
    let output = Command::new(binary)
        .args(["run", team, "--json", "--model", "smol", "--base-url", &url()])
        .args(arguments)
        .env("REMUDA_STATE", folder.join("state"))
        .current_dir(folder)
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["simulated"], false, "{report}");
    report
}

/// A folder whose `team.yaml` is one agent with a tool, on a model with these `keys`.
fn solo(keys: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let team = format!(
        "version: 1\nentry: lead\nlimits: {{turns: 3}}\n\
         models: {{default: {{model: smol, max_output_tokens: 24, {keys}}}}}\n\
         tools: {{read_file: {{builtin: read_file, root: .}}}}\n\
         agents: {{lead: {{prompt: Answer in a few words., tools: [read_file]}}}}"
    );
    fs::write(folder.path().join("team.yaml"), team).unwrap();
    folder
}

/// The tokens that the server has written since it started, by its own count.
fn tokens_written() -> u64 {
    let host = url().replace("http://", "").replace("/v1", "");
    let (mut stream, mut page) = (TcpStream::connect(host).unwrap(), String::new());
    stream
        .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    stream.read_to_string(&mut page).unwrap();
    let count = page.lines().find_map(|line| line.strip_prefix("llamacpp:tokens_predicted_total "));
    count.unwrap().parse().unwrap()
}

fn tokens(report: &Value) -> [u64; 2] {
    ["input_tokens", "output_tokens"].map(|key| report["usage"][key].as_u64().unwrap())
}

/// These hold whatever the model says, so the smallest one serves.
mod any_model {
    use super::*;

    #[test]
    fn a_reply_and_its_usage_are_read_whether_or_not_it_is_streamed() {
        let inputs = ["stream: true", "stream: false"].map(|keys| {
            let before = tokens_written();
            let report = run(solo(keys).path(), "team.yaml", &["Name a colour."]);
            assert_ne!(report["status"], "failed", "{report}");
            assert_eq!(
                (&report["usage"]["estimated"], &report["overruns"]),
                (&false.into(), &0.into())
            );
            let [input, output] = tokens(&report);
            assert!(output > 0 && output == tokens_written() - before, "{report}");
            input
        });
        assert!(inputs[0] > 0 && inputs[0] == inputs[1], "{inputs:?}");
    }

    #[test]
    fn a_real_tokenizer_stays_within_a_pool_even_on_text_that_it_splits_finely() {
        let folder = solo("concurrency: 4");
        let rows = (0..12).map(|row| {
            format!("{{\"task\": \"{row} 𓀀𓀁𓀂 漢字 \\u0001\\u0002 1 2 3 4 5 6 7 8 9\"}}\n")
        });
        fs::write(folder.path().join("rows.jsonl"), rows.collect::<String>()).unwrap();
        let report =
            run(folder.path(), "team.yaml", &["--inputs", "rows.jsonl", "--tokens", "2000"]);
        assert_eq!(
            (&report["reason"], &report["overruns"]),
            (&"budget.tokens".into(), &0.into()),
            "{report}"
        );
        assert!((1000..=2000).contains(&tokens(&report).iter().sum::<u64>()), "{report}");
    }

    #[test]
    fn a_task_past_the_context_window_fails_at_once_in_the_servers_words() {
        let report = run(solo("").path(), "team.yaml", &[&"7 ".repeat(5000)]);
        assert_eq!(
            (&report["status"], &report["usage"]["model_calls"]),
            (&"failed".into(), &1.into())
        );
        assert!(report["reason"].as_str().unwrap().contains("context size"), "{report}");
    }
}

/// These need a model that can follow instructions.
mod capable_model {
    use super::*;

    #[test]
    fn a_supervisor_and_its_worker_answer_a_question_about_real_files() {
        let (folder, shipped) =
            (TempDir::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../topologies"));
        fs::create_dir_all(folder.path().join("data/logs")).unwrap();
        for file in [
            "supervisor.yaml",
            "data/logs/engine.txt",
            "data/logs/weather.txt",
            "data/logs/crew.txt",
        ] {
            fs::copy(shipped.join(file), folder.path().join(file)).unwrap();
        }
        let question = "Read engine.txt and tell me why the ferry was late.";
        let report = run(folder.path(), "supervisor.yaml", &[question]);
        assert_eq!(report["status"], "completed", "{report}");
        assert!(
            report["agents"]["reader"]["usage"]["tool_calls"].as_u64().unwrap() >= 1,
            "{report}"
        );
        // Only the file says this.
        assert!(report["output"].as_str().unwrap().contains("propeller"), "{report}");
    }
}
