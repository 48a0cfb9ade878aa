//! Other providers from the command line: their flags, their secrets, and the images that reach them.

use remuda_mock::{Mock, Request, Response};
use serde_json::{Value, json};

use super::{Folder, Ran, assert_holds, serve};

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";

fn solo(keys: &str) -> Folder {
    Folder::with(&format!(
        "{{version: 1, entry: a, agents: {{a: {{prompt: Hi.}}}}, models: {{default: {{{keys}}}}}}}"
    ))
}

#[test]
fn flags_change_the_format_and_a_key_does_not_follow_to_another_service() {
    let cases = [
        ("provider: anthropic, model: own, api_key_env: KEY", "", "/v1/messages", true),
        ("provider: sim", "--provider openai-responses", "/v1/responses", false),
        (
            "model: own, api_key_env: KEY, cap_field: max_tokens",
            "--provider openai-responses",
            "/v1/responses",
            true,
        ),
        ("model: own, api_key_env: KEY", "--provider anthropic", "/v1/messages", false),
        ("model: own, headers_env: {X-A: KEY}", "--preset anthropic", "/v1/messages", false),
        (
            "provider: anthropic, model: own, cache: 1h, api_key_env: KEY",
            "--preset vllm",
            "/v1/chat/completions",
            false,
        ),
    ];
    for (keys, more, target, has_key) in cases {
        let ((mock, flags), folder) = (serve(|_| Response::say("ok")), solo(keys));
        let mut run = folder.command(&format!("run team.yaml go {flags} {more}"));
        assert_eq!(Ran::of(run.env("KEY", "open sesame")).exits(0).stdout, "ok");
        let request = &mock.requests()[0];
        assert_eq!(
            (
                &*request.target,
                request.headers.values().any(|value| value.as_bytes().ends_with(b"sesame"))
            ),
            (target, has_key),
            "{keys} {more}"
        );
    }
}

#[test]
fn a_models_own_proxy_and_headers_are_used_and_never_stored_or_shown() {
    let proxy =
        Mock::start(|request| Response::status(403, format!("{:?}", request.headers["x-tenant"])));
    let folder = solo(
        "model: m, base_url: 'http://model.invalid/v1', proxy_env: VIA, headers_env: {X-Tenant: TENANT}",
    );
    let via = proxy.url().replace("//", "//me:swordfish@").replace("/v1", "");
    let run = |via: &str| {
        Ran::of(folder.command("run team.yaml go").envs([("VIA", via), ("TENANT", "open sesame")]))
    };
    let ran = run(&via).exits(1).says(&["[key]"]);
    let request = &proxy.requests()[0];
    assert_eq!(
        (&*request.target, request.headers.contains_key("proxy-authorization")),
        ("http://model.invalid/v1/chat/completions", true)
    );
    let stored = std::fs::read_dir(folder.path("state"))
        .unwrap()
        .filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    let all = ran.stderr + &String::from_utf8_lossy(&stored.flatten().collect::<Vec<_>>());
    assert!(all.contains("TENANT") && !all.contains("sesame") && !all.contains("swordfish"));
    run("ht tp://").exits(2).says(&["VIA does not hold a proxy's URL"]);
}

/// Runs an agent that is given these `images` in each of so many turns, and gives its last request.
fn shown(keys: &str, flags: &str, images: Value, turns: usize) -> (Request, Vec<Request>) {
    let none = json!([]);
    let (mock, served) = serve(move |request| match request.last_results().len() {
        _ if request.tools().is_empty() => Response::say("Pictures."),
        done if done == turns => Response::say("ok"),
        done => Response::calls((0..=done).map(|nth| {
            ("camera__shoot", json!({"images": if nth == 0 { &images } else { &none }}))
        })),
    });
    let folder = Folder::with(&format!(
        "version: 1\nentry: a\nmodels: {{default: {{model: m, {keys}}}}}\nagents: {{a: {{prompt: Look., tools: [camera.shoot]}}}}
servers: {{camera: {{command: [python3, camera.py], tools: {{shoot: {{effect: read}}}}}}}}"
    ));
    folder.write("camera.py", include_str!("camera.py"));
    let report = folder.run(&format!("go --json {served} {flags}")).exits(0).json();
    assert_eq!((mock.rejections(), &report["overruns"]), (Vec::new(), &json!(0)));
    (mock.requests().pop().unwrap(), mock.requests())
}

#[test]
fn images_reach_every_format_under_their_true_type() {
    for format in ["openai-chat", "openai-responses", "anthropic"] {
        let (last, _) = shown(
            &format!("provider: {format}"),
            "",
            json!([PNG, "bm90IGFuIGltYWdlIGF0IGFsbA=="]),
            2,
        );
        assert_eq!(last.images(), [PNG; 2], "{format}");
        assert_holds(last.results()[0], &["Taken.", "1 image(s) left out: it is not a PNG"]);
    }
}

#[test]
fn the_model_is_told_of_images_that_there_is_no_room_for() {
    let cases = [
        ("image_tokens: 0", "", 0, "10 image(s) left out: this model takes no images"),
        ("image_tokens: 2000", "", 8, "2 image(s) left out: one turn can show no more"),
        ("image_tokens: 2000", "--tokens 12000", 3, "7 image(s) left out: too little budget"),
    ];
    for (keys, flags, kept, words) in cases {
        let (last, _) = shown(keys, flags, json!(vec![PNG; 10]), 1);
        assert_eq!(last.images().len(), kept, "{keys} {flags}");
        assert_holds(last.results()[0], &[words]);
    }
}

#[test]
fn old_images_give_way_to_new_ones() {
    let (_, requests) = shown("provider: anthropic", "", json!(vec![PNG; 8]), 5);
    let counts: Vec<_> = requests
        .iter()
        .filter(|request| request.prompt() == "Look.")
        .map(|request| request.images().len())
        .collect();
    assert_eq!(counts, [0, 8, 16, 8, 16, 8]);
}
