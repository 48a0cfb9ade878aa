//! What models and the policy are told about the built-in tools. Small models read this too, so it
//! is short.

use remuda_types::Effect;
use serde_json::{Value, json};

use crate::Builtin;

impl Builtin {
    /// Whether it is a file tool that changes files.
    pub fn changes_files(self) -> bool {
        matches!(self.effect(), Effect::Write | Effect::Destroy) && self != Self::Remember
    }

    pub(crate) fn has_root(self) -> bool {
        self.changes_files() || self.effect() == Effect::Read && self != Self::Recall
    }

    pub(crate) fn is_idempotent(self) -> bool {
        self.effect().is_harmless() || matches!(self, Self::WriteFile | Self::Remember)
    }

    pub(crate) fn effect(self) -> Effect {
        match self {
            Self::ListFiles | Self::ReadFile | Self::SearchFiles | Self::Recall => Effect::Read,
            Self::WriteFile | Self::EditFile | Self::MoveFile | Self::Remember => Effect::Write,
            Self::DeleteFile => Effect::Destroy,
            Self::HttpFetch | Self::WebSearch => Effect::Fetch,
            Self::Shell => Effect::Execute,
        }
    }

    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::ListFiles => "List the files, one path a line.",
            Self::ReadFile => "Read a text file.",
            Self::SearchFiles => "Find the lines in files that contain some text.",
            Self::WriteFile => "Create or replace a text file.",
            Self::EditFile => "Replace one passage of a text file.",
            Self::MoveFile => "Move or rename a file.",
            Self::DeleteFile => "Delete a file.",
            Self::HttpFetch => "Fetch a web page as text.",
            Self::WebSearch => "Search the web.",
            Self::Remember => "Keep a fact for later, under a key. It replaces what that key held.",
            Self::Recall => "Look up facts that were kept earlier.",
            Self::Shell => {
                "Run a POSIX shell command in a sandbox. Each call starts afresh, and only files in the working folder last."
            }
        }
    }

    pub(crate) fn parameters(self) -> Value {
        let text = |about: &str| json!({"type": "string", "description": about});
        let offset = |about: &str| json!({"type": "integer", "minimum": 0, "description": about});
        let file = || text("The file's relative path.");
        let folder = || text("A relative folder. Leave out for all files.");
        match self {
            Self::ListFiles => {
                closed(json!({"path": folder(), "offset": offset("Files to skip.")}), &[])
            }
            Self::ReadFile => {
                closed(json!({"path": file(), "offset": offset("Bytes to skip.")}), &["path"])
            }
            Self::SearchFiles => {
                let regex = json!({"type": "boolean", "description": "Whether query is a regular expression."});
                closed(
                    json!({"query": text("The text to find."), "path": folder(), "regex": regex}),
                    &["query"],
                )
            }
            Self::WriteFile => closed(
                json!({"path": file(), "content": text("The whole text.")}),
                &["path", "content"],
            ),
            Self::EditFile => {
                let (old, new) = (
                    text("The exact text to replace. It must occur once."),
                    text("The text to put in its place."),
                );
                let all = json!({"type": "boolean", "description": "Whether to replace every occurrence."});
                closed(
                    json!({"path": file(), "old": old, "new": new, "all": all}),
                    &["path", "old", "new"],
                )
            }
            Self::MoveFile => closed(
                json!({"path": file(), "to": text("Its new relative path.")}),
                &["path", "to"],
            ),
            Self::DeleteFile => closed(json!({"path": file()}), &["path"]),
            Self::HttpFetch => closed(
                json!({"url": text("The whole URL."), "offset": offset("Bytes of text to skip.")}),
                &["url"],
            ),
            Self::WebSearch => closed(json!({"query": text("What to search for.")}), &["query"]),
            Self::Remember => {
                let within = |most: u32, about: &str| json!({"type": "string", "maxLength": most, "description": about});
                let (key, value) = (within(128, "A short name for it."), within(4096, "The fact."));
                closed(json!({"key": key, "value": value}), &["key", "value"])
            }
            Self::Recall => closed(
                json!({"query": text("A key, or words to look for. Leave out for the newest.")}),
                &[],
            ),
            Self::Shell => closed(json!({"command": text("The command line.")}), &["command"]),
        }
    }
}

/// The schema of an object that has no properties but these.
pub(crate) fn closed(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
