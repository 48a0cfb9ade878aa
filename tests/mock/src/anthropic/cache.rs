//! Anthropic's prompt cache: a prefix is written at a breakpoint, and read by a later request that
//! has the very same blocks.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{request::list, wire::hash};

#[derive(Default)]
pub(crate) struct Cache(BTreeSet<u64>);

impl Cache {
    /// How many of a request's `input` tokens are read from the cache, and how many are written to it.
    pub(crate) fn serve(&mut self, body: &Value, input: u64) -> (u64, u64) {
        let (mut prefix, mut bytes, mut known, mut read, mut marked) = (0, 0, 0, 0, 0);
        for block in blocks(body) {
            let json = unmarked(block);
            (prefix, bytes) = (hash(&(prefix, &json)), bytes + json.len() as u64);
            known = if self.0.contains(&prefix) { bytes } else { known };
            if block.get("cache_control").is_some() {
                self.0.insert(prefix);
                (read, marked) = (known, bytes);
            }
        }
        // A few tokens always follow the last block.
        let share = |part: u64| input.saturating_sub(3) * part / bytes.max(1);
        (share(read), share(marked) - share(read))
    }
}

/// All blocks of a request, in the order in which a model reads them.
pub(super) fn blocks(body: &Value) -> impl Iterator<Item = &Value> {
    let said = list(&body["messages"]).iter().flat_map(|message| list(&message["content"]));
    list(&body["tools"]).iter().chain(list(&body["system"])).chain(said)
}

pub(super) fn unmarked(block: &Value) -> String {
    let mut block = block.clone();
    block.as_object_mut().and_then(|members| members.remove("cache_control"));
    block.to_string()
}
