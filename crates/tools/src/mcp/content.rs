//! A server's result, as a model gets it.

use remuda_types::Image;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use super::secrets::Secrets;
use crate::Output;

pub(super) fn output(result: CallToolResult, secrets: &Secrets) -> Output {
    let (mut parts, mut images) = (Vec::new(), Vec::new());
    let structured = result.structured_content.map(|value| value.to_string());
    // The text usually repeats the structured result, and is then the form that is meant for a model.
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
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
    parts.extend(structured.filter(|_| !has_text));
    let text = secrets.scrub(parts.join("\n"));
    let output = if result.is_error == Some(true) { Output::error(text) } else { Output::ok(text) };
    Output { images: images.into(), ..output }
}
