//! What a caller's message asks for.

use a2a::{A2AError, Message, PartContent};
use serde::Deserialize;

use crate::service::Decision;

const HOW_TO_DECIDE: &str = "a task takes only decisions on its held calls: `approve ID`, `deny ID REASON`, or a \
    data part such as {\"approve\": ID}. To follow it up, send its `contextId` with no `taskId`";

/// A message's text, which is the task, and its other parts, which are data. No link is fetched.
pub(super) fn work(message: &Message) -> Result<(String, Option<String>), A2AError> {
    let (mut task, mut data) = (Vec::new(), Vec::new());
    for part in &message.parts {
        match &part.content {
            PartContent::Text(text) if part.filename.is_none() => task.push(text.clone()),
            PartContent::Text(text) => data.push(text.clone()),
            PartContent::Data(value) => data.push(value.to_string()),
            PartContent::Raw(bytes) => {
                data.push(
                    String::from_utf8(bytes.clone())
                        .map_err(|_| A2AError::content_type_not_supported())?,
                );
            }
            PartContent::Url(_) => return Err(A2AError::content_type_not_supported()),
        }
    }
    Ok((task.join("\n\n"), (!data.is_empty()).then(|| data.join("\n\n"))))
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Given {
    Approve { approve: String },
    Deny { deny: String, reason: Option<String> },
}

/// The decisions in a message to a task. Each names its call, so none can land on one that its sender
/// has not seen.
pub(super) fn decisions(message: &Message) -> Result<Vec<(String, Decision)>, A2AError> {
    let given = |content: &PartContent| match content {
        PartContent::Data(value) => Given::deserialize(value).ok(),
        PartContent::Text(text) => {
            let (verb, rest) = text.trim().split_once(' ')?;
            let (id, reason) = rest
                .trim()
                .split_once(' ')
                .map_or((rest.trim(), None), |(id, why)| (id, Some(why)));
            match (&*verb.to_lowercase(), reason) {
                ("approve", None) => Some(Given::Approve { approve: id.into() }),
                ("deny", reason) => {
                    Some(Given::Deny { deny: id.into(), reason: reason.map(Into::into) })
                }
                _ => None,
            }
        }
        _ => None,
    };
    let decision = |given| match given {
        Given::Approve { approve } => (approve, Decision::Approve),
        Given::Deny { deny, reason } => (deny, Decision::Deny(reason)),
    };
    let all: Option<Vec<_>> =
        message.parts.iter().map(|part| given(&part.content).map(decision)).collect();
    all.filter(|all| !all.is_empty()).ok_or_else(|| A2AError::invalid_params(HOW_TO_DECIDE))
}
