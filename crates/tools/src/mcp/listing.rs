//! A server's tools, as a team may know them.

use std::collections::BTreeMap;

use remuda_types::{Hints, ServerTool};
use rmcp::{
    Peer, RoleClient,
    model::{PaginatedRequestParams, Tool},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{connection::Fault, secrets::Secrets};

const MOST_PAGES: usize = 1_024;
const MOST_TOOLS: usize = 2_048;
/// Of all definitions together.
const MOST_BYTES: usize = 16 << 20;
const NAME_BYTES: usize = 256;
const DESCRIPTION_BYTES: usize = 8 << 10;

/// Every page of the list. A tool whose name no team could write is left out.
pub(super) async fn list(
    peer: &Peer<RoleClient>,
    secrets: &Secrets,
) -> Result<Vec<ServerTool>, Fault> {
    let past = |limit: String| Err(Fault::Refused(format!("lists its tools in more than {limit}")));
    let (mut tools, mut cursor, mut bytes) = (BTreeMap::<String, _>::new(), None::<String>, 0);
    for _ in 0..MOST_PAGES {
        let is_blank = cursor.as_deref() == Some("");
        let page =
            peer.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor))).await?;
        // An empty cursor is a valid one, but some servers mean none by it, and start over when sent it.
        let starts_over = is_blank
            && !page.tools.is_empty()
            && page.tools.iter().all(|tool| tools.contains_key(&*tool.name));
        for tool in page.tools.into_iter().filter(|tool| is_name(&tool.name)) {
            let whole = canonical(&tool);
            bytes += whole.len();
            let tool = definition(tool, &whole, secrets);
            // Nobody can tell which of two definitions a call would reach.
            if let Some(other) = tools.insert(tool.name.clone(), tool)
                && tools.get(&other.name) != Some(&other)
            {
                return Err(Fault::Refused(format!(
                    "lists two different tools named `{}`",
                    other.name
                )));
            }
            if tools.len() > MOST_TOOLS || bytes > MOST_BYTES {
                return past(format!("{MOST_TOOLS} entries or {} MiB", MOST_BYTES >> 20));
            }
        }
        cursor = page.next_cursor;
        if cursor.is_none() || starts_over {
            return Ok(tools.into_values().collect());
        }
    }
    past(format!("{MOST_PAGES} pages"))
}

fn is_name(name: &str) -> bool {
    (1..=NAME_BYTES).contains(&name.len())
        && !name.contains(|c: char| c == '*' || c.is_control() || is_hidden(c))
}

/// What a pin covers, in a form that the order of a server's keys does not change.
fn canonical(tool: &Tool) -> String {
    let Tool { name, description, input_schema, output_schema, annotations, .. } = tool;
    let hints =
        annotations.as_ref().map(|_| hints(tool)).filter(|hints| *hints != Hints::default());
    let mut whole = json!([name, description, input_schema, output_schema, hints]);
    whole.sort_all_objects();
    whole.to_string()
}

fn hints(tool: &Tool) -> Hints {
    tool.annotations.as_ref().map_or_else(Hints::default, |said| Hints {
        read_only: said.read_only_hint,
        destructive: said.destructive_hint,
        idempotent: said.idempotent_hint,
        open_world: said.open_world_hint,
    })
}

fn definition(tool: Tool, whole: &str, secrets: &Secrets) -> ServerTool {
    let mut description = legible(tool.description.as_deref().unwrap_or_default(), secrets);
    if description.len() > DESCRIPTION_BYTES {
        description.replace_range(description.floor_char_boundary(DESCRIPTION_BYTES).., "…");
    }
    let mut parameters = Value::Object((*tool.input_schema).clone());
    let mut left = vec![&mut parameters];
    while let Some(value) = left.pop() {
        match value {
            Value::String(text) => *text = secrets.scrub(std::mem::take(text)),
            Value::Array(items) => left.extend(items),
            Value::Object(fields) => {
                if let Some(Value::String(text)) = fields.get_mut("description") {
                    *text = legible(text, secrets);
                }
                left.extend(fields.values_mut());
            }
            _ => {}
        }
    }
    let pin = format!("sha256:{:.32x}", Sha256::digest(whole));
    ServerTool { hints: hints(&tool), name: tool.name.into(), description, parameters, pin }
}

/// Text without what a model would read and a person who reviews it would not see.
fn legible(text: &str, secrets: &Secrets) -> String {
    let shows = |&c: &char| matches!(c, '\n' | '\t') || !c.is_control() && !is_hidden(c);
    secrets.scrub(text.chars().filter(shows).collect())
}

/// Zero-width spaces, marks of direction, and the tags and selectors that can spell hidden text.
fn is_hidden(c: char) -> bool {
    matches!(
        c,
        '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}'
    )
}
