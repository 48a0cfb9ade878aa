//! Anthropic's count, whose input leaves the cache out and whose every report is a running total.

use remuda_types::Tokens;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Usage {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    pub(super) output_tokens: Option<u64>,
    output_tokens_details: Option<Details>,
}

#[derive(Clone, Copy, Deserialize)]
struct Details {
    thinking_tokens: Option<u64>,
}

impl Usage {
    /// Takes the figures that a later report has. Its count of output is the only one that holds.
    pub(super) fn update(&mut self, report: Option<&RawValue>) {
        let Some(Ok(new)) = report.map(|json| serde_json::from_str::<Self>(json.get())) else {
            return;
        };
        *self = Self {
            // Some servers put a zero where they have no figure.
            input_tokens: later(self.input_tokens, new.input_tokens),
            cache_read_input_tokens: later(
                self.cache_read_input_tokens,
                new.cache_read_input_tokens,
            ),
            cache_creation_input_tokens: later(
                self.cache_creation_input_tokens,
                new.cache_creation_input_tokens,
            ),
            ..new
        };
    }

    /// The count, if it is complete. No request has an input of zero.
    pub(super) fn tokens(&self) -> Option<Tokens> {
        let cache_read = self.cache_read_input_tokens.unwrap_or_default();
        let cache_write = self.cache_creation_input_tokens.unwrap_or_default();
        let input = self.input_tokens?.saturating_add(cache_read).saturating_add(cache_write);
        let reasoning = self
            .output_tokens_details
            .and_then(|details| details.thinking_tokens)
            .unwrap_or_default();
        (input > 0).then_some(Tokens {
            input,
            output: self.output_tokens?,
            cache_read,
            cache_write,
            reasoning,
        })
    }
}

fn later(old: Option<u64>, new: Option<u64>) -> Option<u64> {
    new.filter(|&count| count > 0).or(old).or(new)
}
