//! The reference page of the team file, made from the schema so that no key is left out of it.

use serde_json::Value;

use crate::{bounds, schema};

/// The reference of the team file, in Markdown.
pub(super) fn reference() -> String {
    let root = schema::plain();
    let mut page =
        Page { root: &root, sections: Vec::new(), tables: Vec::new(), words: Vec::new() };
    page.section("Top level", &root);
    let limits = [
        ("The file", format!("{} MiB", bounds::FILE_BYTES >> 20)),
        ("Levels of nesting, with aliases expanded", bounds::NESTING.to_string()),
        ("Keys and values, with aliases expanded", grouped(bounds::VALUES)),
        (
            "Text, with aliases expanded; and text that variables add",
            format!("{} MiB each", bounds::TEXT_BYTES >> 20),
        ),
        ("Agents", grouped(bounds::AGENTS)),
        ("Edges", grouped(bounds::EDGES)),
        ("Tools", grouped(bounds::TOOLS)),
        ("Models", grouped(bounds::MODELS)),
        ("MCP servers", grouped(bounds::SERVERS)),
        ("Different tool patterns with `*`", grouped(bounds::PATTERNS)),
        ("Characters in the name of a team, agent or model", grouped(bounds::NAME_CHARS)),
        ("`max_result_bytes` and `max_file_bytes`", format!("{} GiB", bounds::TOOL_BYTES >> 30)),
        ("Problems in one report", grouped(bounds::PROBLEMS)),
    ];
    include_str!("reference.md")
        .replace("@keys", &page.tables.join("\n\n"))
        .replace("@words", &page.words.join("\n\n"))
        .replace("@limits", &limits.map(|(what, most)| format!("| {what} | {most} |")).join("\n"))
}

struct Page<'a> {
    root: &'a Value,
    /// The definitions that have been described.
    sections: Vec<&'a str>,
    tables: Vec<String>,
    words: Vec<String>,
}

impl<'a> Page<'a> {
    /// Adds the table of a map's keys, followed by those of the maps within it.
    fn section(&mut self, title: &str, schema: &'a Value) {
        let slot = self.tables.len();
        self.tables.push(String::new());
        let required = |key: &str| {
            schema["required"].as_array().is_some_and(|keys| keys.contains(&key.into()))
        };
        let mut keys: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
        keys.sort_by_key(|(key, _)| (!required(key), *key));
        let mut table =
            format!("### {title}\n\n{}\n\n| key | value | meaning |\n|---|---|---|", about(schema));
        for (key, value) in keys {
            let shape = self.shape(value);
            let note = if required(key) { " Required." } else { "" };
            table += &format!("\n| `{key}` | {shape} | {}{note} |", about(value));
        }
        self.tables[slot] = table;
    }

    /// A few words for the type of a value. Describes its definition, if that is new.
    fn shape(&mut self, schema: &'a Value) -> String {
        if let Some(name) = schema["$ref"].as_str().and_then(|link| link.strip_prefix("#/$defs/")) {
            return self.definition(name);
        }
        let values = &schema["additionalProperties"];
        match (schema["title"].as_str(), schema["type"].as_str()) {
            (Some(unit), _) => unit.into(),
            (_, Some("array")) => format!("list of {}", self.shape(&schema["items"])),
            (_, Some("object")) if values.is_object() => format!("names to {}", self.shape(values)),
            (_, Some("string")) => "text".into(),
            (_, Some("integer")) => "count".into(),
            (_, Some("number")) => "number".into(),
            (_, Some("boolean")) => "boolean".into(),
            _ => "JSON".into(),
        }
    }

    fn definition(&mut self, name: &'a str) -> String {
        let schema = &self.root["$defs"][name];
        let title = name.trim_end_matches("Spec").chars().enumerate().fold(
            String::new(),
            |title, (at, c)| {
                if at > 0 && c.is_uppercase() {
                    format!("{title} {}", c.to_lowercase())
                } else {
                    format!("{title}{c}")
                }
            },
        );
        if !self.sections.contains(&name) {
            self.sections.push(name);
            let words: String = schema::words(schema)
                .map(|(word, meaning)| format!("\n| `{word}` | {} |", meaning.replace('\n', " ")))
                .collect();
            if words.is_empty() {
                self.section(&title, schema);
            } else {
                self.words.push(format!(
                    "### {title}\n\n{}\n\n| word | meaning |\n|---|---|{words}",
                    about(schema)
                ));
            }
        }
        let title = title.to_lowercase();
        format!("[{title}](#{})", title.replace(' ', "-"))
    }
}

fn about(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}

fn grouped(number: usize) -> String {
    match number {
        0..1_000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1_000), number % 1_000),
    }
}
