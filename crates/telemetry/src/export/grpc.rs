//! What gRPC adds to an HTTP/2 POST: a prefix to each message, and a status in the trailers.

use std::{io::Read, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use bytes::Bytes;
use flate2::read::GzDecoder;
use hyper::HeaderMap;
use prost::Message;

use super::transport::{LARGEST_ANSWER, MissKind};

/// A flag for compression, and a length.
const PREFIX: usize = 5;

pub(super) fn frame(message: &mut Vec<u8>, is_packed: bool) {
    let length = (message.len() as u32).to_be_bytes();
    message.splice(..0, [u8::from(is_packed)].into_iter().chain(length));
}

/// The message in an answer. Servers pack theirs if the request was packed.
pub(super) fn unframe(body: &Bytes) -> Bytes {
    let message = body.slice(PREFIX.min(body.len())..);
    if body.first() != Some(&1) {
        return message;
    }
    let mut plain = Vec::new();
    let read = GzDecoder::new(&*message).take(LARGEST_ANSWER as u64).read_to_end(&mut plain);
    read.map(|_| plain.into()).unwrap_or_default()
}

/// What OTLP makes of a status other than 0.
pub(super) fn miss(status: u64, trailers: &HeaderMap) -> MissKind {
    match (status, asked_wait(trailers)) {
        // Without a wait, 8 may stand for a message that is too large, which it always will be.
        (1 | 4 | 10 | 11 | 14 | 15, wait) | (8, wait @ Some(_)) => MissKind::Busy(wait),
        (12, _) => MissKind::Unsupported,
        _ => MissKind::Refused,
    }
}

fn asked_wait(trailers: &HeaderMap) -> Option<Duration> {
    let encoded = trailers.get("grpc-status-details-bin")?.to_str().ok()?;
    let status = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?;
    let details = Status::decode(&*status).ok()?.details;
    let info = details.iter().find(|any| any.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let Delay { seconds, nanos } = RetryInfo::decode(&*info.value).ok()?.delay.unwrap_or_default();
    Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanos.into()))
}

/// Of `google.rpc.Status` and what it holds, only the way to the wait.
#[derive(Message)]
struct Status {
    #[prost(message, repeated, tag = "3")]
    details: Vec<Any>,
}

#[derive(Message)]
struct Any {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = "1")]
    seconds: u64,
    #[prost(uint32, tag = "2")]
    nanos: u32,
}
