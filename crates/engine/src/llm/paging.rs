//! A result that is too large to show at once. The model gets its start, and reads on with a call
//! that the engine answers itself: no tool runs again.

use std::collections::VecDeque;

use remuda_models::USUAL_BYTES_PER_TOKEN;
use remuda_types::{CallResult, CallStatus, EventKind, Label, Text, ToolCall};
use serde::Deserialize;

use super::Llm;
use crate::{supervise::Doer, words, worker::refused};

const PAGE_BYTES: usize = 64 << 10;
/// A tool that pages its own results adds a line to a full page, which is no cause to cut it again.
pub(super) const SLACK_BYTES: usize = 512;
/// A task keeps this much of its results to read on in. The oldest go first.
const KEPT_BYTES: usize = 32 << 20;

/// The results of one task that were cut.
#[derive(Default)]
pub(super) struct Pages {
    wholes: VecDeque<Whole>,
    bytes: usize,
    /// What a compaction found there to be room for.
    pub(super) room: Option<usize>,
}

struct Whole {
    call: u32,
    text: Text,
    label: Label,
}

#[derive(Deserialize)]
struct Place {
    result: u32,
    from: usize,
}

impl Pages {
    pub(super) fn keep(&mut self, call: u32, text: &Text, label: Label) {
        while let Some(oldest) = self.wholes.pop_front_if(|_| self.bytes + text.len() > KEPT_BYTES)
        {
            self.bytes -= oldest.text.len();
        }
        self.bytes += text.len();
        self.wholes.push_back(Whole { call, text: text.clone(), label });
    }

    fn get(&self, call: u32) -> Option<&Whole> {
        self.wholes.iter().rev().find(|whole| whole.call == call)
    }
}

impl Llm<'_> {
    pub(super) fn page_bytes(&self) -> usize {
        let spec = &self.lane.spec;
        let by_window = spec
            .context_window
            .map(|window| (u64::from(window) / 4 * USUAL_BYTES_PER_TOKEN) as usize);
        let set = spec.page_bytes.map(|bytes| bytes as usize);
        let page = set.unwrap_or(by_window.map_or(PAGE_BYTES, |bytes| bytes.min(PAGE_BYTES)));
        self.state.pages().and_then(|pages| pages.room).map_or(page, |room| room.min(page))
    }

    /// All of the result of `call`, if it was cut.
    pub(super) fn whole(&self, call: u32) -> Option<&Text> {
        Some(&self.state.pages()?.get(call)?.text)
    }

    /// The first so many `bytes` of the result of `call`, with how to get the rest.
    pub(super) fn first_page(
        &mut self,
        call: u32,
        content: &Text,
        label: Label,
        bytes: usize,
    ) -> Text {
        if self.whole(call).is_none() {
            self.record(EventKind::Paged { call, whole: content.clone(), label });
        }
        self.page(call, self.whole(call).unwrap_or(content), 0, bytes).into()
    }

    fn page(&self, call: u32, whole: &str, from: usize, bytes: usize) -> String {
        let from = whole.floor_char_boundary(from);
        let mut to = whole.ceil_char_boundary(from.saturating_add(bytes));
        if to < whole.len() {
            // A page ends with a line, unless that would waste much of it.
            let line_end = whole[from..to].rfind('\n').filter(|end| *end >= bytes / 4 * 3);
            to = line_end.map_or(to, |end| from + end + 1);
        }
        words::page(&words::own_name(self.worker.team(), words::PAGER), call, whole, from..to)
    }

    pub(super) fn is_for_more(&self, call: &ToolCall) -> bool {
        call.name.starts_with(words::PAGER)
            && call.name == words::own_name(self.worker.team(), words::PAGER)
    }

    /// Answers a call for more of a result.
    pub(super) fn read_more(&self, call: &ToolCall) -> CallResult {
        let Ok(Place { result, from }) = serde_json::from_str(&call.arguments) else {
            return refused(
                r#"The arguments must be two whole numbers, as in {"result": 0, "from": 4096}."#,
            );
        };
        match self.state.pages().and_then(|pages| pages.get(result)) {
            None => refused(format_args!("Result {result} was not cut, or is no longer kept.")),
            Some(Whole { text, .. }) if from >= text.len() => {
                refused(format_args!("Result {result} ends at byte {}.", text.len()))
            }
            Some(Whole { text, label, .. }) => {
                let bytes = self.affordable_bytes(self.page_bytes());
                CallResult::new(CallStatus::Ok, self.page(result, text, from, bytes), *label)
            }
        }
    }
}
