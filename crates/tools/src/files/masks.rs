//! A model reads masks where a file has secrets, and may write them back.

use std::borrow::Cow;

use remuda_policy::guard::has_mask;

use super::{FileTool, Job};
use crate::Output;

const FOREIGN: &str = "The text holds the mask of a secret that this file does not have, and a mask is never \
    written in a secret's place. Leave it out. To keep a file under another name, move it.";

impl FileTool {
    /// `text` with the secrets of `file` in the place of their masks, unless that lacks one.
    pub(super) fn unmask<'a>(&self, text: &'a str, file: &str) -> Option<Cow<'a, str>> {
        if has_mask(text) {
            self.secrets.unmask(text, file).map(Cow::from)
        } else {
            Some(text.into())
        }
    }
}

impl Job<'_> {
    /// `text` with the file's own secrets in the place of their masks. No secret gets into another file so.
    pub(super) fn unmasked<'a>(&self, path: &str, text: &'a str) -> Result<Cow<'a, str>, Output> {
        if !has_mask(text) {
            return Ok(text.into());
        }
        let bytes = self.contents(path).map(|(bytes, _)| bytes).unwrap_or_default();
        let unmasked = self.tool.unmask(text, &String::from_utf8_lossy(&bytes));
        unmasked.ok_or_else(|| Output::refused(FOREIGN))
    }
}
