use super::{assert_errors, check, with};

#[test]
fn a_preset_gives_an_address_and_a_key_that_goes_nowhere_else() {
    let cases = [
        ("provider: openai-responses", "https://api.openai.com/v1", Some("OPENAI_API_KEY")),
        ("provider: anthropic", "https://api.anthropic.com/v1", Some("ANTHROPIC_API_KEY")),
        (
            "preset: gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            Some("GEMINI_API_KEY"),
        ),
        (
            "preset: openrouter, provider: anthropic",
            "https://openrouter.ai/api/v1",
            Some("OPENROUTER_API_KEY"),
        ),
        (
            "preset: azure, base_url: 'https://r.example'",
            "https://r.example",
            Some("AZURE_OPENAI_API_KEY"),
        ),
        ("preset: ollama", "http://127.0.0.1:11434/v1", None),
        ("preset: vllm", "http://127.0.0.1:8000/v1", None),
        ("preset: llama-cpp, provider: anthropic", "http://127.0.0.1:8080/v1", None),
        ("preset: gemini, base_url: 'https://r.example'", "https://r.example", None),
        ("provider: anthropic, base_url: 'https://r.example'", "https://r.example", None),
    ];
    for (keys, url, key) in cases {
        let team = check(&with(&format!("models: {{default: {{model: m, {keys}}}}}"))).unwrap();
        assert_eq!((team.spec().models[0].url(), team.spec().models[0].key_env()), (url, key));
    }
}

#[test]
fn what_passes_through_cannot_loosen_a_limit() {
    let table = "
extra: {max_tokens: 9} | extra.max_tokens | sets each request's output cap
extra: {Max-Output-Tokens: 9} | extra.Max-Output-Tokens | output cap
extra: {options: {num_predict: 9}} | extra.options.num_predict | output cap
extra: {n: 2} | extra.n | more than the one reply
extra: {web_search_options: {}} | extra.web_search_options | neither the gate nor the budget
extra: {tools: [{type: web_search}]} | extra.tools | neither the gate
extra: {previous_response_id: r} | extra.previous_response_id | keeps the conversation
extra: {cache_control: {ttl: 1h}} | extra.cache_control | has a key for it
headers: {Content-Length: '1'} | headers.Content-Length | Remuda's to set
headers_env: {Host: H} | headers_env.Host | Remuda's to set
headers: {X-Api-Key: a} | headers.X-Api-Key | `headers_env`
headers: {X-A: \"a\\nb\"} | headers.X-A | one line
headers_env: {X-A: sk-abc} | headers_env.X-A | name of an environment variable
proxy_env: 'http://proxy' | proxy_env | name of an environment variable
provider: openai-responses, max_output_tokens: 15 | max_output_tokens | at least 16
provider: anthropic, extra: {thinking: {budget_tokens: 4096}} | max_output_tokens | at least 4097
context_window: 8000 | context_window | twice
page_bytes: 1 | page_bytes | from 512
preset: azure | base_url | needs a `base_url`
preset: anthropic | preset | `provider: anthropic`
cache: 1h | cache | does not apply
provider: anthropic, cap_field: max_tokens | cap_field | does not apply
";
    for (keys, rest) in table.lines().filter_map(|row| row.split_once(" | ")) {
        assert_errors(&format!(
            "models: {{default: {{model: m, {keys}}}}} | models.default.{rest}"
        ));
    }
    check(&with("models: {default: {model: m, extra: {reasoning: {max_tokens: 9}, metadata: {n: a}, seed: 1}}}")).unwrap();
}

#[test]
fn the_worst_spend_counts_cache_writes_and_the_guards_models() {
    let spend = |models: &str, more: &str| {
        let text = format!("models: {{{models}}}\nbudget: {{tokens: 1M}}\n{more}");
        super::check(&super::with(&text)).unwrap().worst_spend()
    };
    let dollars = |spend: crate::Spend| spend.any_batch.usd.map(|usd| usd.nanos / 1_000_000_000);
    let cached =
        "default: {provider: anthropic, model: m, cache: 1h, price: {input: 2, output: 3}}";
    assert_eq!(dollars(spend(cached, "")), Some(4));
    let judged = |price| {
        spend(&format!("{cached}, j: {{provider: sim{price}}}"), "guards: {judge: {model: j}}")
    };
    assert_eq!(dollars(judged(", price: {input: 9, output: 9}")), Some(9));
    assert_eq!(judged("").unpriced, ["j"]);
}
