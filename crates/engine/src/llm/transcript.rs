//! Messages as sizes and as plain text, for a compaction. Nothing here calls a model.

use std::fmt::Write;

use remuda_types::Message;

/// About what an image takes of a context window, in bytes of text.
const IMAGE_BYTES: usize = 4800;
/// About what a format puts around a message.
const FRAME_BYTES: usize = 32;
/// Less than this of an entry is not worth reading, so the oldest are left out instead.
const SHORTEST_ENTRY: usize = 128;

/// About how many bytes of a context window `messages` take.
pub(super) fn size(messages: &[Message]) -> usize {
    let one = |message: &Message| match message {
        Message::User(text) => text.len(),
        Message::Assistant(reply) => {
            let calls =
                reply.calls.iter().map(|call| call.name.len() + call.arguments.len() + FRAME_BYTES);
            reply.text.len() + calls.sum::<usize>()
        }
        Message::Result { content, images, .. } => content.len() + images.len() * IMAGE_BYTES,
    };
    messages.iter().map(|message| one(message) + FRAME_BYTES).sum()
}

/// Where the latest whole turns start that take no more than `room`. Only the last may have images.
pub(super) fn latest_turns(messages: &[Message], room: usize) -> usize {
    let has_images =
        |message: &Message| matches!(message, Message::Result { images, .. } if !images.is_empty());
    let (mut start, mut used) = (messages.len(), 0);
    while let Some(earlier) = turn_before(messages, start) {
        let turn = &messages[earlier..start];
        used += size(turn);
        if used > room || start < messages.len() && turn.iter().any(has_images) {
            break;
        }
        start = earlier;
    }
    start
}

/// Where the last reply before `end` is.
pub(super) fn turn_before(messages: &[Message], end: usize) -> Option<usize> {
    messages[..end].iter().rposition(|message| matches!(message, Message::Assistant(_)))
}

/// The most that each of these `sizes` may be for all to fit in `room`. Short ones stay whole.
pub(super) fn even_cut(sizes: impl Iterator<Item = usize>, mut room: usize) -> usize {
    let mut sizes: Vec<_> = sizes.collect();
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

/// `messages` as text of about `room` bytes at most, in which the longest are cut first.
pub(super) fn render(messages: &[Message], room: usize) -> String {
    let mut entries = Vec::new();
    for message in messages {
        match message {
            Message::User(text) => entries.push(format!("You were told: {text}")),
            Message::Assistant(reply) => {
                entries
                    .extend((!reply.text.is_empty()).then(|| format!("You said: {}", reply.text)));
                entries.extend(
                    reply
                        .calls
                        .iter()
                        .map(|call| format!("You called {} {}", call.name, call.arguments)),
                );
            }
            Message::Result { content, .. } => entries.push(format!("Result: {content}")),
        }
    }
    // The first may be an earlier summary, so what is left out is what follows it.
    let skipped = entries.len().saturating_sub((room / SHORTEST_ENTRY).max(4));
    if skipped > 1 {
        entries.splice(1..=skipped, [format!("[{skipped} steps are left out.]")]);
    }
    let most = even_cut(entries.iter().map(String::len), room).max(SHORTEST_ENTRY);
    entries.iter().fold(String::new(), |mut text, entry| {
        _ = writeln!(text, "{}", ends(entry, most));
        text
    })
}

/// The start and the end of `text`, in about so many `bytes`. An outcome often stands last.
pub(super) fn ends(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let (start, end) =
        (text.floor_char_boundary(bytes / 4 * 3), text.ceil_char_boundary(text.len() - bytes / 4));
    format!("{} […] {}", &text[..start], &text[end..])
}
