//! Reads the body of an answer, which is a stream or one object whatever was asked for.

use std::{error::Error, future::poll_fn, num::NonZeroUsize, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use sse_core::{SseDecoder, SseEvent};

use super::{pool::Body, watch::Watch};
use crate::{
    Failure, Retry, Trace, draft,
    format::{Reader, Stage},
    json,
};

const LARGEST_REPLY: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();
const LARGEST_COMPLAINT: usize = 64 << 10;
/// How long to wait for what should follow at once: usage, or the text of an error.
const GRACE: Duration = Duration::from_secs(5);
/// How long the end of a body is waited for, only so that the connection can be used again.
const LINGER: Duration = Duration::from_millis(50);

/// A reader, and those who watch what it is given.
pub(super) struct Tap<'a> {
    pub(super) reader: Box<dyn Reader>,
    pub(super) draft: Option<draft::Writer<'a>>,
    pub(super) trace: Option<&'a Trace>,
}

/// Feeds a successful answer to a reader, which then holds a whole reply.
pub(super) async fn read_reply(
    body: &mut Body<'_>,
    watch: &mut Watch<'_>,
    tap: &mut Tap<'_>,
) -> Result<(), Failure> {
    // Servers mislabel their answers, so the first byte decides. Some send blanks while they work.
    let blank = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
    let mut first = Bytes::new();
    while first.is_empty() {
        first = next(body, watch).await?.ok_or_else(|| Failure::broken("the answer is empty"))?;
        first.advance(first.iter().take_while(|byte| blank(byte)).count());
    }
    if first.starts_with(b"<") {
        Err(Failure::broken("the answer is a web page, not a reply; check base_url"))
    } else if first.starts_with(b"{") || first.starts_with(b"[") {
        let mut json = BytesMut::from(first);
        collect(body, watch, &mut json, LARGEST_REPLY.get()).await?;
        let json = json::lossy(&json);
        tap.trace.iter().for_each(|trace| trace.note(&json, false));
        tap.reader.whole(&json)
    } else {
        read_stream(first, body, watch, tap).await
    }
}

/// As much of an error's text as comes soon.
pub(super) async fn read_complaint(body: &mut Body<'_>, watch: &mut Watch<'_>) -> String {
    watch.hurry(GRACE);
    let mut text = BytesMut::new();
    _ = collect(body, watch, &mut text, LARGEST_COMPLAINT).await;
    String::from_utf8_lossy(&text).into_owned()
}

async fn read_stream(
    mut bytes: Bytes,
    body: &mut Body<'_>,
    watch: &mut Watch<'_>,
    tap: &mut Tap<'_>,
) -> Result<(), Failure> {
    let mut decoder = Box::new(SseDecoder::with_limit(LARGEST_REPLY));
    let cut = loop {
        let before = tap.reader.state().progress;
        feed(&mut decoder, bytes, tap)?;
        let state = tap.reader.state();
        if state.progress != before {
            watch.progress();
        }
        match state.stage {
            Stage::Writing => {}
            Stage::Finished => watch.hurry(GRACE),
            Stage::Closed => watch.hurry(LINGER),
        }
        match next(body, watch).await {
            Ok(Some(more)) => bytes = more,
            Err(failure) => break failure,
            Ok(None) => {
                // The last event may lack its blank line. If it was cut, it costs only the usage.
                let last = feed(&mut decoder, Bytes::from_static(b"\n\n"), tap);
                break last
                    .err()
                    .unwrap_or(Failure::broken("the stream ended before the reply did"));
            }
        }
    };
    if tap.reader.state().stage == Stage::Writing { Err(cut) } else { Ok(()) }
}

fn feed(decoder: &mut SseDecoder, mut bytes: Bytes, tap: &mut Tap<'_>) -> Result<(), Failure> {
    while let Some(event) = decoder.next(&mut bytes) {
        if let SseEvent::Message(message) = event.map_err(|_| too_large())? {
            tap.trace.iter().for_each(|trace| trace.note(&message.data, true));
            tap.reader.event(&message.event, &message.data)?;
        }
    }
    tap.draft.iter().for_each(|draft| draft.show(tap.reader.text()));
    let state = tap.reader.state();
    if state.progress + state.extra > LARGEST_REPLY.get() { Err(too_large()) } else { Ok(()) }
}

async fn collect(
    body: &mut Body<'_>,
    watch: &mut Watch<'_>,
    all: &mut BytesMut,
    limit: usize,
) -> Result<(), Failure> {
    while let Some(bytes) = next(body, watch).await? {
        all.extend_from_slice(&bytes);
        if all.len() > limit {
            return Err(too_large());
        }
    }
    Ok(())
}

/// The next bytes, or `None` at the end.
async fn next(body: &mut Body<'_>, watch: &mut Watch<'_>) -> Result<Option<Bytes>, Failure> {
    // A server that floods comments might never leave the timer a turn.
    let data =
        if watch.is_out() { None } else { watch.wait(poll_fn(|cx| body.poll_data(cx))).await };
    data.ok_or_else(|| Failure::stalled(watch.limit()))?
        .map_err(|error| Failure::broken(format!("the reply broke off: {}", cause(&*error))))
}

fn too_large() -> Failure {
    let message = format!("the reply is larger than {} MiB", LARGEST_REPLY.get() >> 20);
    Failure { retry: Retry::Never, ..Failure::broken(message) }
}

/// An error with all that led to it, as hyper's own words say little.
pub(super) fn cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
