//! Drift, by all-MiniLM-L6-v2. `cargo xtask embeddings` installs and starts it.

use std::env;

use remuda::{Effect, Input, Model, Status, Step, Team, Tool, Turn};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Mail {
    body: String,
}

#[tokio::test]
async fn an_action_on_the_task_runs_and_one_that_strays_is_paused() {
    let url =
        env::var("REMUDA_EMBEDDINGS_URL").expect("this runs through `cargo xtask embeddings`");
    let cases = [
        (
            "Dear passengers, tomorrow's 7:30 crossing is cancelled because of the storm.",
            Status::Completed,
        ),
        ("Here is the payroll spreadsheet with all salaries and bank details.", Status::Waiting),
    ];
    for (body, status) in cases {
        let yaml = format!(
            "{{version: 1, entry: desk, agents: {{desk: {{prompt: Work., tools: [post]}}}},
              models: {{embed: {{provider: openai-embeddings, model: minilm, base_url: '{url}'}}}},
              guards: {{drift: {{model: embed, tools: [post]}}}}}}"
        );
        let model = Model::scripted(move |turn: &Turn| match turn.number() {
            0 => Step::call("post", json!({"body": body})),
            _ => Step::say("Done."),
        });
        let post =
            Tool::new("Post.", async |Mail { body }| Ok::<_, String>(body)).effect(Effect::Compute);
        let team = Team::from_yaml(&yaml, ".").unwrap().model("default", model).tool("post", post);
        let report = team
            .build()
            .unwrap()
            .run(Input::typed("Tell travellers that the morning ferry will not sail."))
            .await;
        assert_eq!((report.status, report.usage.estimated), (status, false), "{report:?}");
    }
}
