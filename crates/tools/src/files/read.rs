//! `read_file`.

use std::io::{Read, Seek, SeekFrom};

use super::{Job, open::split_file};
use crate::Output;

impl Job<'_> {
    pub(super) fn read(&self, path: &str, offset: u64) -> Result<String, Output> {
        let (folder, name) = split_file(path)?;
        let (mut file, length) = self.file(&*self.folder(folder, false)?, name)?;
        if offset > length {
            return Err(Output::error(format!(
                "The offset is past the end of the file, which has {length} bytes."
            )));
        }
        // A page holds a whole character at least, so that paging always gets on.
        let page = self.tool.bounds.max_result_bytes.max(4);
        let most = (page as u64).saturating_add(8);
        // With room to spare, one read takes it all and a second finds the end.
        let mut bytes = Vec::with_capacity(most.min(length - offset) as usize + 1);
        if offset > 0 {
            file.seek(SeekFrom::Start(offset))?;
        }
        file.take(most).read_to_end(&mut bytes)?;

        // Either edge of the page may fall within a character.
        let within = |at: &usize| bytes.get(*at).is_some_and(|byte| byte & 0xC0 == 0x80);
        let start = if offset == 0 { 0 } else { (0..3).take_while(within).count() };
        let end = bytes.len().min(start.saturating_add(page));
        let end =
            end - (end.saturating_sub(2)..=end).rev().take_while(within).count().min(end - start);
        let content = text(&bytes[start..end], offset == 0)?;
        if end == bytes.len() {
            return Ok(content.into());
        }
        let next = offset + end as u64;
        Ok(format!(
            "{content}\n[The file was cut at byte {next} of {length}. For the rest, call again with offset {next}.]"
        ))
    }
}

/// The text in a file's bytes, without the byte order mark that may stand at its start.
pub(super) fn text(bytes: &[u8], at_start: bool) -> Result<&str, Output> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| {
        Output::error("The file is binary, or text in an encoding other than UTF-8.")
    })?;
    Ok(text.strip_prefix('\u{feff}').filter(|_| at_start).unwrap_or(text))
}
