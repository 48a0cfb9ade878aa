//! The `usage` objects of OpenAI's two formats, which differ only in their names.

use remuda_types::Tokens;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub(crate) struct Usage<'a> {
    prompt_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    input_tokens: Option<f64>,
    output_tokens: Option<f64>,
    total_tokens: Option<f64>,
    /// DeepSeek's name for a cache read.
    prompt_cache_hit_tokens: Option<f64>,
    #[serde(borrow)]
    prompt_tokens_details: Option<&'a RawValue>,
    #[serde(borrow)]
    completion_tokens_details: Option<&'a RawValue>,
    #[serde(borrow)]
    input_tokens_details: Option<&'a RawValue>,
    #[serde(borrow)]
    output_tokens_details: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

/// The count in a `usage` object, if it is complete. No request has an input of zero.
pub(crate) fn count(usage: &RawValue) -> Option<Tokens> {
    serde_json::from_str::<Usage<'_>>(usage.get()).ok()?.tokens()
}

impl Usage<'_> {
    pub(crate) fn tokens(&self) -> Option<Tokens> {
        let chat = self.prompt_tokens.zip(self.completion_tokens);
        let (input, written) = chat.or(self.input_tokens.zip(self.output_tokens))?;
        // Some servers count reasoning only in the total.
        let output = written.max(self.total_tokens.unwrap_or_default() - input);
        let details = |json: Option<&RawValue>| -> Details {
            json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
        };
        let of_input = details(self.prompt_tokens_details.or(self.input_tokens_details));
        let of_output = details(self.completion_tokens_details.or(self.output_tokens_details));
        let hits = self.prompt_cache_hit_tokens.unwrap_or_default() as u64;
        (input >= 1.0 && written >= 0.0).then(|| Tokens {
            cache_read: of_input.cached_tokens.unwrap_or(hits),
            cache_write: of_input.cache_write_tokens.unwrap_or_default(),
            reasoning: of_output.reasoning_tokens.unwrap_or((output - written) as u64),
            ..Tokens::new(input as u64, output as u64)
        })
    }
}
