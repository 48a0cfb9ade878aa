//! What models and the policy are told about the built-in tools. Small models read this too, so it
//! is short.

use remuda_types::Effect;
use serde_json::{Value, json};

use crate::Builtin;

impl Builtin {
    pub(crate) fn effect(self) -> Effect {
        match self {
            Self::ListFiles | Self::ReadFile | Self::SearchFiles => Effect::Read,
            Self::WriteFile => Effect::Write,
        }
    }

    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::ListFiles => "List the files, one path a line.",
            Self::ReadFile => "Read a text file.",
            Self::SearchFiles => "Find the lines in files that contain some text.",
            Self::WriteFile => "Create or replace a text file.",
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
        }
    }
}

/// The schema of an object that has no properties but these.
pub(crate) fn closed(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
