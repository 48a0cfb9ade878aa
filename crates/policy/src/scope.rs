//! Which paths a file tool may be asked for, judged by their text alone.
//!
//! What a path leads to on disk is for the tool to enforce, when it opens it.

use globset::{GlobBuilder, GlobSet};

use crate::{brief, secrets::holds_secrets};

const MAX_PATH_BYTES: usize = 4096;

/// The paths beneath a root that a file tool serves.
#[derive(Debug)]
pub struct FileScope {
    deny: GlobSet,
    allow_secrets: GlobSet,
    max_depth: u32,
    writes: bool,
}

impl FileScope {
    /// Compiles a scope. Patterns are read as in `.gitignore`, but in any letter case and without `!`.
    pub fn new(
        deny: &[String],
        allow_secrets: &[String],
        max_depth: u32,
        writes: bool,
    ) -> Result<Self, String> {
        Ok(Self { deny: compile(deny)?, allow_secrets: compile(allow_secrets)?, max_depth, writes })
    }

    /// Whether a path in normal form and lower case looks like that of a secret, and is not allowed.
    pub fn hides(&self, path: &str) -> bool {
        holds_secrets(path) && !covers(&self.allow_secrets, path)
    }

    /// The path without `.`, `..` or empty names, which is empty for the root itself; or a sentence
    /// that says why it is refused.
    pub fn check(&self, path: &str) -> Result<String, String> {
        let path = normalise(path)?;
        if !path.is_empty() && path.split('/').count() > self.max_depth as usize {
            return Err(format!(
                "The path is more than {} names deep. Use a shallower one.",
                self.max_depth
            ));
        }
        let lower = path.to_lowercase();
        let refusal = if covers(&self.deny, &lower) {
            "The path is denied to this tool. Use other files."
        } else if self.writes
            && lower.split('/').any(|name| name.trim_end_matches(['.', ' ']) == ".git")
        {
            "Nothing may be written in `.git`. Use another folder."
        } else if self.hides(&lower) {
            "The path is of a kind that holds secrets, which this tool refuses. Use other files."
        } else {
            return Ok(path);
        };
        Err(refusal.into())
    }
}

fn normalise(path: &str) -> Result<String, &'static str> {
    if path.len() > MAX_PATH_BYTES {
        return Err("The path is longer than 4096 bytes. Use a shorter one.");
    }
    if path.contains(char::is_control) {
        return Err("The path holds a control character. Leave it out.");
    }
    if matches!(path.as_bytes(), [b'/', ..] | [b'A'..=b'Z' | b'a'..=b'z', b':', b'/' | b'\\', ..]) {
        return Err(
            "The path is absolute. Give one that is relative to the tool's folder, such as `notes/a.txt`.",
        );
    }
    if path.contains('\\') {
        return Err("The path holds a backslash. Separate folders with `/`.");
    }
    let mut clean = String::with_capacity(path.len());
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." if clean.is_empty() => {
                return Err("The path leaves the tool's folder. Give one that is inside it.");
            }
            ".." => clean.truncate(clean.rfind('/').unwrap_or(0)),
            _ => clean.extend([if clean.is_empty() { "" } else { "/" }, name]),
        }
    }
    Ok(clean)
}

/// Whether a pattern matches the path or a folder above it.
fn covers(patterns: &GlobSet, path: &str) -> bool {
    let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
    !patterns.is_empty() && !path.is_empty() && ends.any(|end| patterns.is_match(&path[..end]))
}

fn compile(patterns: &[String]) -> Result<GlobSet, String> {
    let mut set = GlobSet::builder();
    for written in patterns {
        let fault = |why: &dyn std::fmt::Display| format!("the pattern `{}` {why}", brief(written));
        let lower = written.trim().to_lowercase();
        let pattern = lower.trim_end_matches('/');
        if pattern.starts_with('!') {
            return Err(fault(&"starts with `!`, but patterns cannot be negated"));
        }
        // Paths are matched in their normal form, so a pattern in any other would never match.
        let normal = normalise(pattern.trim_start_matches('/')).unwrap_or_default();
        if normal.is_empty() {
            return Err(fault(
                &"matches no path: write it relative to the root, with `/` between folders",
            ));
        }
        let anchored = if pattern.contains('/') { normal } else { format!("**/{normal}") };
        let glob = GlobBuilder::new(&anchored).literal_separator(true).build();
        set.add(glob.map_err(|error| fault(&format_args!("is not valid: {}", error.kind())))?);
    }
    set.build().map_err(brief)
}
