//! Protocol Buffers, written straight into a buffer. The generated types would take two allocations
//! for each attribute, and each span has about twenty.

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const DELIMITED: u32 = 2;
const FIXED32: u32 = 5;

/// The fields of one message. Each method appends the field with this `number`.
pub(super) struct Fields<'a>(pub(super) &'a mut Vec<u8>);

impl Fields<'_> {
    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    #[inline]
    fn key(&mut self, number: u32, kind: u32) {
        self.varint((number << 3 | kind).into());
    }

    #[inline]
    pub(super) fn integer(&mut self, number: u32, value: u64) {
        self.key(number, VARINT);
        self.varint(value);
    }

    #[inline]
    pub(super) fn fixed32(&mut self, number: u32, value: u32) {
        self.key(number, FIXED32);
        self.0.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    pub(super) fn fixed64(&mut self, number: u32, value: u64) {
        self.key(number, FIXED64);
        self.0.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    pub(super) fn bytes(&mut self, number: u32, value: impl AsRef<[u8]>) {
        self.key(number, DELIMITED);
        self.varint(value.as_ref().len() as u64);
        self.0.extend_from_slice(value.as_ref());
    }

    /// A field of any bytes that `write` appends, as those of an inner message are.
    #[inline]
    pub(super) fn nested(&mut self, number: u32, write: impl FnOnce(&mut Fields<'_>)) {
        self.key(number, DELIMITED);
        // Most are short enough for their length to take one byte.
        let at = self.0.len();
        self.0.push(0);
        write(self);
        match self.0.len() - at - 1 {
            length @ ..0x80 => self.0[at] = length as u8,
            length => self.widen(at, length),
        }
    }

    fn widen(&mut self, at: usize, length: usize) {
        let end = self.0.len();
        self.0[at] = length as u8 | 0x80;
        self.varint(length as u64 >> 7);
        let added = self.0.len() - end;
        self.0[at + 1..].rotate_right(added);
    }
}
