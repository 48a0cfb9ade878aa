//! A server's result, as a model gets it.

use remuda_types::Image;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use super::secrets::Secrets;
use crate::Output;

pub(super) fn output(result: CallToolResult, secrets: &Secrets) -> Output {
    let (mut parts, mut images) = (Vec::new(), Vec::new());
    for block in result.content {
        let mut picture = |media_type: String, data: String| {
            images.push(Image { media_type: media_type.into(), data: data.into() });
        };
        match block {
            ContentBlock::Text(text) => parts.push(text.text),
            ContentBlock::Image(image) => picture(image.mime_type, image.data),
            ContentBlock::ResourceLink(link) => {
                parts.push(format!("[Link: {}] {}", link.name, link.uri))
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    parts.push(format!("[Resource: {uri}]\n{text}"));
                }
                ResourceContents::BlobResourceContents { mime_type: Some(kind), blob, .. }
                    if kind.starts_with("image/") =>
                {
                    picture(kind, blob);
                }
                ResourceContents::BlobResourceContents { uri, .. } => {
                    parts.push(format!("[Resource: {uri}, which is not text and is left out]"));
                }
                _ => parts.push("[A resource of an unknown kind is left out]".into()),
            },
            _ => parts.push("[Content that is neither text nor an image is left out]".into()),
        }
    }
    // The content usually repeats the structured result, and is then the form that is meant for a
    // model. If it is too short for that, it is only a caption.
    let shown =
        images.iter().map(|image| image.data.len() + image.media_type.len() + "image".len());
    let said: usize = parts.iter().map(String::len).chain(shown).sum();
    let structured =
        result.structured_content.filter(|value| said == 0 || said < least_bytes(value));
    parts.extend(structured.map(|value| value.to_string()));
    let text = secrets.scrub(parts.join("\n"));
    let output = if result.is_error == Some(true) { Output::error(text) } else { Output::ok(text) };
    Output { images: images.into(), ..output }
}

/// The fewest bytes that all values within `value` can be written in.
fn least_bytes(value: &Value) -> usize {
    match value {
        Value::Null => 0,
        Value::Bool(_) | Value::Number(_) => 1,
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(least_bytes).sum(),
        Value::Object(members) => members.values().map(least_bytes).sum(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_structured_result_is_shown_unless_the_content_repeats_it() {
        let text = |text: &str| json!({"type": "text", "text": text});
        let image = json!({"type": "image", "mimeType": "image/png", "data": "AAAA"});
        for (block, structured, expected) in [
            (text("Sencha"), json!({"result": "Sencha"}), "Sencha"),
            (text(r#"{"n": 1}"#), json!({"n": 1}), r#"{"n": 1}"#),
            (text("Found."), json!(["Sencha", "Assam"]), "Found.\n[\"Sencha\",\"Assam\"]"),
            (text(""), json!({"n": 1}), "\n{\"n\":1}"),
            (image.clone(), json!({"content": [image]}), ""),
        ] {
            let result = json!({"content": [block], "structuredContent": structured});
            let result = serde_json::from_value(result).unwrap();
            assert_eq!(output(result, &Secrets::default()).content, expected);
        }
    }
}
