//! Each wire format, as llama.cpp serves it.

use super::*;

const FORMATS: [&str; 3] = ["openai-chat", "openai-responses", "anthropic"];

const TEAM: &str = "
version: 1
entry: lead
limits: {turns: 4, stall: 10m}
models: {default: {provider: sim, max_output_tokens: 96}}
tools: {read_file: {builtin: read_file, root: logs}}
agents:
  lead:
    prompt: You cannot read files. First call delegate_to_reader, with the task \"Read engine.txt\". Then answer the question in one sentence.
  reader:
    description: Reads one file.
    prompt: Call read_file on engine.txt. Then say what it says.
    tools: [read_file]
edges: [{from: lead, to: reader}]
";

mod any_model {
    use super::*;

    #[test]
    fn every_format_has_the_servers_own_count_and_finds_its_cache() {
        let ways = FORMATS.into_iter().flat_map(|format| [(format, true), (format, false)]);
        for (format, stream) in ways {
            let folder = solo(&format!("provider: {format}, stream: {stream}"));
            let [first, second] = [(); 2].map(|()| {
                let before = tokens_written();
                let report = run(folder.path(), "team.yaml", &["Name a colour."]);
                assert_ne!(report["status"], "failed", "{report}");
                assert_eq!(
                    (&report["usage"]["estimated"], &report["overruns"]),
                    (&false.into(), &0.into())
                );
                assert_eq!(tokens(&report)[1], tokens_written() - before, "{format}: {report}");
                report
            });
            assert!(
                tokens(&first)[0] > 0 && tokens(&first)[0] == tokens(&second)[0],
                "{first}\n{second}"
            );
            assert!(second["usage"]["cache_read_tokens"].as_u64() > Some(0), "{format}: {second}");
        }
    }

    #[test]
    fn a_schema_holds_even_a_model_that_would_not_follow_it() {
        let folder = TempDir::new().unwrap();
        let schema =
            "{type: object, properties: {colour: {enum: [red, blue]}}, required: [colour]}";
        let team = format!(
            "{{version: 1, entry: a, models: {{default: {{model: smol, max_output_tokens: 64}}}}, agents: {{a: {{prompt: Write a poem., returns: {schema}}}}}}}"
        );
        fs::write(folder.path().join("team.yaml"), team).unwrap();
        let report = run(folder.path(), "team.yaml", &["Write about the sea."]);
        assert_eq!(
            (&report["status"], &report["usage"]["model_calls"]),
            (&"completed".into(), &1.into()),
            "{report}"
        );
    }
}

mod capable_model {
    use super::*;

    #[test]
    fn every_format_completes_a_run_that_delegates_and_calls_a_tool() {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("logs")).unwrap();
        fs::write(folder.path().join("logs/engine.txt"), "A rope fouled the propeller.").unwrap();
        fs::write(folder.path().join("team.yaml"), TEAM).unwrap();
        for format in FORMATS {
            let report = run(
                folder.path(),
                "team.yaml",
                &["Read engine.txt and tell me why the ferry was late.", "--provider", format],
            );
            assert_eq!(
                (&report["status"], &report["overruns"]),
                (&"completed".into(), &0.into()),
                "{format}: {report}"
            );
            assert!(
                report["agents"]["reader"]["usage"]["tool_calls"].as_u64() >= Some(1),
                "{format}: {report}"
            );
            // Only the file says this.
            assert!(report["output"].as_str().unwrap().contains("propeller"), "{format}: {report}");
        }
    }
}
