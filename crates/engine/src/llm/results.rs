//! Fitting a result to the model that reads it, and to what the next request can cost.

use std::fmt::Write;

use remuda_budget::Resource;
use remuda_models::checked_image;
use remuda_types::{CallResult, Image};

use super::{Llm, paging::SLACK_BYTES};

/// For the budget's sake, a result is not cut to less than this.
const SHORTEST_CUT: usize = 4096;
/// A turn's images stay within these, so that a compaction can always make room for them.
const IMAGES_PER_TURN: usize = 8;
const IMAGE_BYTES_PER_TURN: usize = 16 << 20;

impl Llm<'_> {
    /// `result` as the model gets it: its first page, with the images that can be sent.
    pub(super) fn fitted(&mut self, call: u32, mut result: CallResult) -> CallResult {
        let mut bytes = self.page_bytes();
        if result.content.len() > SHORTEST_CUT && self.is_a_read(call) {
            bytes = self.affordable_bytes(bytes.min(result.content.len()));
        }
        if result.content.len() > bytes + SLACK_BYTES {
            result.content = self.first_page(call, &result.content, result.label, bytes);
        }
        if result.images.is_empty() { result } else { self.with_sendable_images(result) }
    }

    fn is_a_read(&self, call: u32) -> bool {
        let tool = self
            .state
            .open_call(call)
            .and_then(|made| self.worker.team().policy().tool_named(&made.name));
        tool.is_some_and(|tool| self.worker.only_reads(tool))
    }

    /// Fewer than `bytes`, where the next request could not be reserved with all of them. A request
    /// reserves a token for each new byte, so a large result would end a run that has spent little.
    pub(super) fn affordable_bytes(&self, bytes: usize) -> usize {
        let needed = self.claim(self.state.pending_bound()).amount();
        let room = usize::try_from((self.worker.purse.room() - needed)[Resource::Tokens])
            .unwrap_or(usize::MAX);
        // Half, to leave some for the other results of this reply.
        if bytes <= room || room < SHORTEST_CUT { bytes } else { (room / 2).max(SHORTEST_CUT) }
    }

    fn with_sendable_images(&self, result: CallResult) -> CallResult {
        let (mut content, mut kept) = (result.content.to_string(), Vec::new());
        let mut left_out: Vec<(&str, usize)> = Vec::new();
        for image in result.images.iter() {
            match self.has_room_for(image, &kept, content.len()).and_then(|()| checked_image(image))
            {
                Ok(image) => kept.push(image),
                Err(why) => match left_out.iter_mut().find(|(known, _)| *known == why) {
                    Some((_, count)) => *count += 1,
                    None => left_out.push((why, 1)),
                },
            }
        }
        for (why, count) in left_out {
            _ = write!(content, "\n[{count} image(s) left out: {why}.]");
        }
        CallResult { content: content.into(), images: kept.into(), ..result }
    }

    /// Whether `image` can go with the others of this turn, of which `kept` and so many `bytes` of
    /// text are of its own result.
    fn has_room_for(
        &self,
        image: &Image,
        kept: &[Image],
        bytes: usize,
    ) -> Result<(), &'static str> {
        let each = self.state.conversation.image_bound();
        let all = || self.state.pending_images().chain(kept).chain([image]);
        let more = bytes as u64 + each * (kept.len() as u64 + 1);
        let needed = self.claim(self.state.pending_bound() + more).amount();
        if each == 0 {
            Err("this model takes no images")
        } else if all().count() > IMAGES_PER_TURN
            || all().map(|image| image.data.len()).sum::<usize>() > IMAGE_BYTES_PER_TURN
        {
            Err("one turn can show no more")
        } else if needed.exceeds(self.worker.purse.room()).is_some() {
            Err("too little budget is left")
        } else {
            Ok(())
        }
    }
}
