//! Where an answer in HTTP/1 ends, and which of its bytes are its body, as RFC 9112 has it.

use std::mem::MaybeUninit;

use bytes::{Buf, BytesMut};
use httparse::{Header, ParserConfig, Status};
use hyper::{HeaderMap, Response, StatusCode, header::HeaderName};

use super::connect::Error;

const MOST_HEADERS: usize = 128;

/// What is to come of a body.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rest {
    Bytes(u64),
    UntilClosed,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
}

pub(super) struct Head {
    /// It has its headers only if it is no success or asks for a wait, since nothing else reads them.
    pub(super) answer: Response<()>,
    pub(super) rest: Rest,
    /// Whether another request may follow on its connection.
    pub(super) keeps_open: bool,
}

/// Takes the head of the answer from `unread` if that has all of it, and any interim ones before it.
pub(super) fn head(unread: &mut BytesMut) -> Result<Option<Head>, Error> {
    while !unread.is_empty() {
        let mut room = [MaybeUninit::uninit(); MOST_HEADERS];
        let mut parsed = httparse::Response::new(&mut []);
        let config = ParserConfig::default();
        let read = config.parse_response_with_uninit_headers(&mut parsed, unread, &mut room)?;
        let Status::Complete(bytes) = read else { break };
        let status = StatusCode::from_u16(parsed.code.unwrap_or_default())?;
        let is_last = !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS;
        let head = is_last.then(|| framed(status, parsed.version == Some(1), parsed.headers));
        unread.advance(bytes);
        if head.is_some() {
            return head.transpose();
        }
    }
    Ok(None)
}

fn framed(status: StatusCode, is_1_1: bool, headers: &[Header<'_>]) -> Result<Head, Error> {
    let (mut length, mut is_chunked, mut closes, mut keeps) = (None, None, false, is_1_1);
    let mut asks_to_wait = false;
    for Header { name, value } in headers {
        let items = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        if name.eq_ignore_ascii_case("content-length") {
            for item in items {
                let digits = str::from_utf8(item).ok().filter(|item| !item.starts_with('+'));
                let bytes = digits.and_then(|digits| digits.parse().ok());
                let bytes = bytes.filter(|&bytes| length.is_none_or(|known| known == bytes));
                length = Some(bytes.ok_or("its content-length is not one number")?);
            }
        } else if name.eq_ignore_ascii_case("transfer-encoding") {
            let last = items.rev().find(|coding| !coding.is_empty());
            is_chunked = last.map(|it| it.eq_ignore_ascii_case(b"chunked")).or(is_chunked);
        } else if name.eq_ignore_ascii_case("connection") {
            for item in items {
                closes |= item.eq_ignore_ascii_case(b"close");
                keeps |= item.eq_ignore_ascii_case(b"keep-alive");
            }
        } else {
            asks_to_wait |= name.get(..11).is_some_and(|it| it.eq_ignore_ascii_case("retry-after"));
        }
    }
    let rest = match (status.as_u16(), is_chunked, length) {
        (101 | 204 | 304, ..) => Rest::Bytes(0),
        (_, Some(true), _) if is_1_1 => Rest::ChunkSize,
        (_, None, Some(bytes)) => Rest::Bytes(bytes),
        _ => Rest::UntilClosed,
    };
    // With two ways to find its end, the next answer could be this one's tail.
    closes |= is_chunked.is_some() && length.is_some();
    closes |= rest == Rest::UntilClosed || status.is_informational();
    let mut answer = Response::new(());
    *answer.status_mut() = status;
    if asks_to_wait || !status.is_success() {
        let field = |header: &Header<'_>| {
            Some((HeaderName::try_from(header.name).ok()?, header.value.try_into().ok()?))
        };
        *answer.headers_mut() = HeaderMap::from_iter(headers.iter().filter_map(field));
    }
    Ok(Head { answer, rest, keeps_open: keeps && !closes })
}

impl Rest {
    pub(super) const NOTHING: Self = Self::Bytes(0);

    /// Takes all of the body that `unread` has, without its framing.
    pub(super) fn take(&mut self, unread: &mut BytesMut) -> Result<BytesMut, Error> {
        let mut data = BytesMut::new();
        loop {
            let here = |left: u64| left.min(unread.len() as u64) as usize;
            let (used, next) = match *self {
                Self::UntilClosed => return Ok(std::mem::take(unread)),
                Self::Bytes(left) => {
                    let bytes = here(left);
                    *self = Self::Bytes(left - bytes as u64);
                    let is_all = bytes == unread.len();
                    return Ok(if is_all {
                        std::mem::take(unread)
                    } else {
                        unread.split_to(bytes)
                    });
                }
                _ if unread.is_empty() => return Ok(data),
                Self::ChunkSize => match httparse::parse_chunk_size(unread) {
                    Ok(Status::Partial) => return Ok(data),
                    Ok(Status::Complete((used, size))) if unread[0].is_ascii_hexdigit() => {
                        (used, if size == 0 { Self::Trailers } else { Self::Chunk(size) })
                    }
                    // What came before a fault counts, however the bytes arrived.
                    _ if !data.is_empty() => return Ok(data),
                    _ => return Err("a chunk has no size".into()),
                },
                Self::Chunk(left) => {
                    data.reserve(if data.is_empty() { unread.len() } else { 0 });
                    data.extend_from_slice(&unread[..here(left)]);
                    let after = left - here(left) as u64;
                    (here(left), if after == 0 { Self::ChunkEnd } else { Self::Chunk(after) })
                }
                Self::ChunkEnd => match unread[..] {
                    [b'\r'] => return Ok(data),
                    [b'\r', b'\n', ..] => (2, Self::ChunkSize),
                    _ if !data.is_empty() => return Ok(data),
                    _ => return Err("a chunk is longer than its size".into()),
                },
                Self::Trailers => match unread.array_windows().position(|end| end == b"\r\n") {
                    None => return Ok(data),
                    Some(0) => {
                        unread.advance(2);
                        *self = Self::NOTHING;
                        return Ok(data);
                    }
                    Some(line) => (line + 2, Self::Trailers),
                },
            };
            unread.advance(used);
            *self = next;
        }
    }
}
