//! Builds the tree from the parser's events: anchors, merge keys, duplicate keys and size limits.
//!
//! serde-saphyr's own deserializer stops at the first error and gives `1.10` as a number to a type
//! that takes anything, so only its parser is used.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use remuda_types::Text;
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, Span, Tag};

use super::tree::{Content, Entry, Node, Place, Scalar};
use crate::{
    bounds,
    problem::quoted,
    report::{At, Report},
};

/// The file's one document, which is a map, or `None` with the reason in the report.
pub(super) fn tree(text: &str, report: &mut Report) -> Option<Node> {
    let too_deep = format!("it has more than {} levels of nesting", bounds::NESTING);
    let mut builder = Builder {
        events: &mut Parser::new_from_str(text).map(|event| {
            event.map_err(|error| {
                // The scanner looks ahead, and so meets its own limit before the builder meets ours.
                let why = error.info().replace("recursion limit exceeded", &too_deep);
                (place(error.marker()), format!("invalid YAML: {why}"))
            })
        }),
        anchors: HashMap::new(),
        total: Weight::default(),
        report,
    };
    let (place, message) = match builder.document() {
        Ok(root) => return Some(root),
        Err(stop) => stop,
    };
    let line = text.lines().nth(place.line as usize - 1).unwrap_or_default();
    let added = report.error(&At::Top, message).placed(place);
    if line.starts_with("```") {
        added.hint("remove the lines of Markdown's code fence");
    } else if let Some(hint) = lookalike(text.lines().take(place.line as usize)) {
        added.hint(hint);
    } else if line.trim_start_matches(' ').starts_with('\t') {
        added.hint("indent with spaces, not tabs");
    } else if line.contains("${") || line.contains("{{") {
        added.hint(
            "within `[…]` or `{…}`, put quotes around a value that holds `${name}` or `{{name}}`",
        );
    } else if line.matches(": ").count() > 1 || line.contains('*') {
        added.hint("put quotes around text that holds `: ` or starts with `*`");
    }
    None
}

/// The last of `lines` whose indent, or the space after its key, was pasted from a web page or a word processor.
fn lookalike<'a>(lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let odd = |line: &str| {
        let value = line.split_once(':').map_or("", |(_, value)| value);
        let spaces = [line, value].map(|part| &part[..part.len() - part.trim_start().len()]);
        spaces.iter().flat_map(|spaces| spaces.chars()).find(|space| !space.is_ascii())
    };
    let (at, space) = lines.enumerate().filter_map(|(at, line)| Some((at, odd(line)?))).last()?;
    let (line, code) = (at + 1, u32::from(space));
    Some(format!("line {line} has U+{code:04X}, which only looks like a space; type a plain one"))
}

/// Why reading cannot go on, and where.
type Stop = (Place, String);

/// The size of a node once its aliases are expanded, which is known without expanding them.
#[derive(Clone, Copy, Default)]
struct Weight {
    values: usize,
    bytes: usize,
    /// The deepest level reached.
    depth: usize,
}

struct Builder<'a, 'text> {
    events: &'a mut dyn Iterator<Item = Result<(Event<'text>, Span), Stop>>,
    anchors: HashMap<usize, (Node, Weight)>,
    total: Weight,
    report: &'a mut Report,
}

impl Builder<'_, '_> {
    fn document(&mut self) -> Result<Node, Stop> {
        let (mut root, kind) = (None, self.report.kind.name);
        while let Some(node) = self.node(&At::Top, 0)? {
            match (&root, node.map()) {
                _ if node.is_null() => {}
                (None, Some(_)) => root = Some(node),
                (None, None) => {
                    return Err((
                        node.place,
                        format!("a {kind} is a map of keys, such as `version: 1`"),
                    ));
                }
                (Some(_), _) => {
                    return Err((
                        node.place,
                        format!("a {kind} is one YAML document; this is a second"),
                    ));
                }
            }
        }
        root.ok_or((Place { line: 1, column: 1 }, format!("the {kind} is empty")))
    }

    /// The next node, or `None` at the end of the list, map or file.
    fn node(&mut self, at: &At<'_>, depth: usize) -> Result<Option<Node>, Stop> {
        let (event, span) = loop {
            match self.events.next().transpose()? {
                Some((Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _)) | None => {
                    return Ok(None);
                }
                Some((event, span)) if event.is_node() => break (event, span),
                Some(_) => {}
            }
        };
        let place = place(&span.start);
        if let Some(anchor) = event.alias_id() {
            let named = self.anchors.get(&anchor).cloned();
            let (node, weight) =
                named.ok_or((place, "an alias may not stand within its own anchor".into()))?;
            self.grow(Weight { depth: depth + weight.depth, ..weight }, place)?;
            return Ok(Some(node));
        }
        if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
            let message = format!("unknown YAML tag {}", quoted(&tag.original()));
            self.report
                .error(at, message)
                .placed(place)
                .hint("put quotes around text that starts with `!`");
        }

        let before = self.total;
        self.total.depth = depth;
        let bytes = event.scalar().map_or(0, |(text, _)| text.len());
        self.grow(Weight { values: 1, bytes, depth }, place)?;
        let content = match (&event, event.scalar()) {
            (_, Some((text, style))) => {
                let plain = matches!(style, ScalarStyle::Plain { .. })
                    && event.tag().and_then(Tag::core_suffix) != Some("str");
                Content::Scalar(Scalar { text: text.into(), plain })
            }
            (Event::SequenceStart { .. }, _) => self.list(at, depth + 1)?,
            _ => self.map(at, depth + 1)?,
        };
        let node = Node { place, content };
        if let Some(anchor) = event.anchor_id() {
            let weight = Weight {
                values: self.total.values - before.values,
                bytes: self.total.bytes - before.bytes,
                depth: self.total.depth - depth,
            };
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        self.total.depth = self.total.depth.max(before.depth);
        Ok(Some(node))
    }

    fn list(&mut self, at: &At<'_>, depth: usize) -> Result<Content, Stop> {
        let mut items = Vec::new();
        while let Some(item) = self.node(&at.index(items.len()), depth)? {
            items.push(item);
        }
        Ok(Content::List(items.into()))
    }

    fn map(&mut self, at: &At<'_>, depth: usize) -> Result<Content, Stop> {
        let mut entries = IndexMap::<Text, Entry>::new();
        let mut merged = Vec::new();
        while let Some(Node { place, content }) = self.node(at, depth)? {
            let Content::Scalar(key) = content else {
                return Err((
                    place,
                    "a key must be text; put quotes around a value that starts with `{`".into(),
                ));
            };
            let at = at.key(&key.text);
            let Some(value) = self.node(&at, depth)? else { break };
            if key.plain && &*key.text == "<<" {
                merged.extend_from_slice(value.list().unwrap_or(std::slice::from_ref(&value)));
            } else if let Some(first) = entries.get(&key.text) {
                let added = self.report.error(&at, format!("duplicate key {}", quoted(&key.text)));
                added.placed(place).hint(format!("it is first given on line {}", first.place.line));
            } else {
                entries.insert(key.text, Entry { place, value });
            }
        }
        for source in merged {
            let Some(inherited) = source.map() else {
                self.report.error(at, "`<<` takes a map, or a list of maps").placed(source.place);
                continue;
            };
            for (key, entry) in inherited {
                entries.entry(key.clone()).or_insert_with(|| entry.clone());
            }
        }
        Ok(Content::Map(Arc::new(entries)))
    }

    fn grow(&mut self, by: Weight, place: Place) -> Result<(), Stop> {
        let total = &mut self.total;
        total.values += by.values;
        total.bytes += by.bytes;
        total.depth = total.depth.max(by.depth);
        let limit = if total.depth > bounds::NESTING {
            format!("{} levels of nesting", bounds::NESTING)
        } else if total.values > bounds::VALUES {
            format!("{} keys and values", bounds::VALUES)
        } else if total.bytes > bounds::TEXT_BYTES {
            format!("{} MiB of text", bounds::TEXT_BYTES >> 20)
        } else {
            return Ok(());
        };
        let kind = self.report.kind.name;
        Err((place, format!("a {kind} may have at most {limit}, with its aliases expanded")))
    }
}

fn place(marker: &Marker) -> Place {
    Place { line: marker.line().max(1) as u32, column: marker.col() as u32 + 1 }
}
