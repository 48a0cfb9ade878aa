//! The serialised messages of a task, in pieces that are never copied again once they are full.

use std::{io::IoSlice, ops::Range, sync::Arc};

use bytes::Buf;

/// One buffer that doubles would hold twice its text, and leave as much again behind as it grew.
const FULL_PIECE_BYTES: usize = 4096;

/// Text that only grows. Clones share it.
#[derive(Clone)]
pub(crate) struct History {
    /// Never empty. The last is the one that is written to.
    pieces: Arc<Vec<String>>,
    /// The bytes in all but the last.
    sealed: usize,
}

/// Where some text is in a history.
pub(crate) struct Span {
    piece: usize,
    range: Range<usize>,
}

impl History {
    pub(crate) fn new() -> Self {
        Self { pieces: Arc::new(vec![String::new()]), sealed: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.sealed + self.pieces.last().map_or(0, String::len)
    }

    /// Lets `write` add to the last piece, and gives the places of the ranges that it names.
    pub(crate) fn write<const N: usize>(
        &mut self,
        write: impl FnOnce(&mut String) -> [Range<usize>; N],
    ) -> [Span; N] {
        // This copies only if a connection still holds the last request.
        let pieces = Arc::make_mut(&mut self.pieces);
        let piece = pieces.len() - 1;
        write(&mut pieces[piece]).map(|range| Span { piece, range })
    }

    /// Starts a new piece if the last is full. What is written so far can then no longer be changed.
    pub(crate) fn seal_if_full(&mut self) {
        let pieces = Arc::make_mut(&mut self.pieces);
        if let Some(last) = pieces.last_mut().filter(|last| last.len() >= FULL_PIECE_BYTES) {
            self.sealed += last.len();
            if last.capacity() - last.len() > last.len() / 8 {
                // An allocator may keep the spare room of a buffer that is only shrunk.
                *last = last.as_str().into();
            }
            pieces.push(String::new());
        }
    }

    pub(crate) fn get(&self, Span { piece, range }: &Span) -> &str {
        self.pieces.get(*piece).and_then(|piece| piece.get(range.clone())).unwrap_or_default()
    }

    pub(crate) fn read(&self) -> Unread {
        Unread { pieces: self.pieces.clone(), piece: 0, offset: 0, remaining: self.len() }
    }
}

/// The part of a history that has yet to be sent.
pub(crate) struct Unread {
    pieces: Arc<Vec<String>>,
    piece: usize,
    offset: usize,
    remaining: usize,
}

impl Buf for Unread {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.get(self.piece).map_or(&[], |piece| &piece.as_bytes()[self.offset..])
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        let later = self.pieces.iter().skip(self.piece + 1).map(String::as_bytes);
        let chunks = [self.chunk()].into_iter().chain(later).filter(|chunk| !chunk.is_empty());
        slots.iter_mut().zip(chunks).map(|(slot, chunk)| *slot = IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, bytes: usize) {
        self.remaining = self.remaining.saturating_sub(bytes);
        self.offset += bytes;
        while let Some(read) = self.pieces.get(self.piece).filter(|p| p.len() <= self.offset) {
            self.offset -= read.len();
            self.piece += 1;
        }
    }
}
