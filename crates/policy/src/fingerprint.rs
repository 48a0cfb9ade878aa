//! Finding a secret in text without holding the secret.

use std::{
    hash::{BuildHasher, RandomState},
    ops::Range,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// What a [`Masker`](crate::Masker) needs to recognise one secret. It does not give the secret back,
/// but like any hash it lets a guess be checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    salt: u32,
    bytes: usize,
    /// Part of a rolling hash, which spares nearly all places the SHA-256.
    rolling: u16,
    sha256: String,
}

impl Fingerprint {
    pub(crate) fn new(secret: &str) -> Self {
        let salt = RandomState::new().hash_one(()) as u32;
        let mut print = Self { salt, bytes: secret.len(), rolling: 0, sha256: String::new() };
        print.rolling = short(secret.bytes().fold(0, |hash, byte| print.roll(hash, byte)));
        print.sha256 = print.digest(secret);
        print
    }

    pub(crate) fn is_of(&self, text: &str) -> bool {
        text.len() == self.bytes && self.digest(text) == self.sha256
    }

    /// Each place of the secret in `text`, in one pass and without overlaps.
    pub(crate) fn find(&self, text: &str) -> Vec<Range<usize>> {
        let (bytes, mut found) = (text.as_bytes(), Vec::new());
        if self.bytes > bytes.len() {
            return found;
        }
        let oldest = (0..self.bytes).fold(1, |weight, _| self.roll(weight, 0));
        let (mut hash, mut done) = (0_u64, 0);
        for (at, &byte) in bytes.iter().enumerate() {
            let leaving = at.checked_sub(self.bytes).map_or(0, |old| u64::from(bytes[old]));
            hash = self.roll(hash.wrapping_sub(leaving.wrapping_mul(oldest)), byte);
            let Some(start) = (at + 1).checked_sub(self.bytes) else { continue };
            if short(hash) == self.rolling
                && start >= done
                && text.get(start..=at).is_some_and(|part| self.is_of(part))
            {
                done = at + 1;
                found.push(start..done);
            }
        }
        found
    }

    fn roll(&self, hash: u64, byte: u8) -> u64 {
        let base = (u64::from(self.salt) << 1 | 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        hash.wrapping_add(byte.into()).wrapping_mul(base)
    }

    fn digest(&self, text: &str) -> String {
        let salted = Sha256::new().chain_update(self.salt.to_le_bytes());
        format!("{:x}", salted.chain_update(text).finalize())
    }
}

/// The high bits, which depend on every byte.
fn short(hash: u64) -> u16 {
    (hash >> 48) as u16
}
