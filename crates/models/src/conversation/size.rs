//! How large a conversation is: at most, for the budget, and probably, for the context window.

use remuda_types::Tokens;

use super::Conversation;
use crate::images::{MOST_BYTES_IN_CONVERSATION, MOST_IN_CONVERSATION};

/// Tokens for what a template puts around later messages, and for a longer tail than last time.
pub(super) const LATER_ALLOWANCE: u64 = 32;
/// Prose has about four, and code and JSON about three.
pub const USUAL_BYTES_PER_TOKEN: u64 = 3;
const USUAL_IMAGE_TOKENS: u64 = 1_600;

impl Conversation {
    /// Notes the provider's count for the request just made. Call it before adding the reply.
    pub fn observe(&mut self, tokens: Tokens) {
        self.observed = Some((tokens.input.saturating_add(tokens.output), self.text_bytes()));
        if let Some(rare) = &mut self.rare {
            rare.uncounted_images = 0;
        }
    }

    /// The most input tokens that the next request can cost, given that a token is at least a byte.
    pub fn input_bound(&self) -> u64 {
        let (counted, new_bytes) = match self.observed {
            Some((tokens, sent)) => {
                (tokens.saturating_add(LATER_ALLOWANCE), self.text_bytes().saturating_sub(sent))
            }
            None => (self.prompt.bound(), self.text_bytes()),
        };
        counted.saturating_add(new_bytes as u64 + self.uncounted_images() * self.image_bound())
    }

    /// A guess at the input tokens of the next request. No limit may depend on it.
    pub fn likely_input(&self) -> u64 {
        let (counted, new_bytes) = match self.observed {
            Some((tokens, sent)) => (tokens, self.text_bytes().saturating_sub(sent)),
            None => (0, self.prompt.head.len() + self.text_bytes()),
        };
        let images = self.uncounted_images() * self.image_bound().min(USUAL_IMAGE_TOKENS);
        counted.saturating_add(new_bytes as u64 / USUAL_BYTES_PER_TOKEN + images)
    }

    /// The tokens that one more image adds to the bound. With 0, the model takes none.
    pub fn image_bound(&self) -> u64 {
        self.prompt.habits.image_tokens
    }

    /// Whether it holds more images than a provider takes in one request.
    pub fn has_too_many_images(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| {
            rare.images.iter().map(|(_, images)| images.len()).sum::<usize>() > MOST_IN_CONVERSATION
                || rare.image_bytes > MOST_BYTES_IN_CONVERSATION
        })
    }

    fn uncounted_images(&self) -> u64 {
        self.rare.as_ref().map_or(0, |rare| rare.uncounted_images)
    }

    /// The bytes of the history that are billed as text.
    fn text_bytes(&self) -> usize {
        let apart = self.rare.as_ref().filter(|_| !self.prompt.habits.counts_image_bytes);
        self.history.len().saturating_sub(apart.map_or(0, |rare| rare.image_bytes))
    }
}
