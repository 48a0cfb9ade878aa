//! A held call, as the person who decides on it sees it.

use remuda_types::{ApprovalRequest, Trust};
use serde_json::Value;

use crate::{
    figure::wait,
    html,
    page::{Html, Tone, badge, coded},
};

/// The call, whole and exact, and why it is held. `controls` go at its foot.
pub fn held_call(request: &ApprovalRequest, now_unix_ms: u64, controls: &Html) -> Html {
    let ApprovalRequest { id, arguments, target, leaving, label, alternatives, .. } = request;
    let argument = |(name, value): (&str, &Value)| {
        // A text is set apart from a value of another type that is spelt the same.
        let (class, exact) = value
            .as_str()
            .map_or_else(|| ("json", format!("{value:#}")), |text| ("text", text.into()));
        let note = if leaving.iter().any(|left| left == name) { "leaves" } else { "" };
        html!(
            "<dt><code>{}</code><small>{}</small></dt><dd><pre class=\"{}\">{}</pre></dd>",
            unhidden(name),
            note,
            class,
            unhidden(&exact)
        )
    };
    let arguments: Html = match arguments {
        Value::Object(all) => all.iter().map(|(name, value)| argument((name, value))).collect(),
        other => argument(("", other)),
    };
    let target = (!target.is_empty())
        .then(|| html!("<p><b>Target:</b> <code>{}</code></p>", unhidden(&target.join(", "))));
    let left = request.expires_unix_ms.saturating_sub(now_unix_ms);
    html!(
        "<article class=\"held\" id=\"call-{id}\"><header><h3>{}</h3><p>{} {}</p></header>\
         <p><b>Why it is held:</b> {} <code class=\"rule\">{}</code></p>{}<dl class=\"arguments\">{}</dl>\
         <details><summary>What else you can do</summary><ul>{}</ul></details>{}\
         <small class=\"muted\"><code>{id}</code> · counts as denied within {}</small></article>",
        coded(&request.action), badge(Tone::Warn, &request.risk),
        badge(if label.trust == Trust::Trusted { Tone::Plain } else { Tone::Bad }, label),
        coded(&request.why), request.rule, target.unwrap_or_default(), arguments,
        alternatives.iter().map(|other| html!("<li>{}</li>", coded(other))).collect::<Html>(),
        controls, wait(left); id = id
    )
}

/// `text` with an escape for each character that takes no room, so that nothing approved went unseen.
fn unhidden(text: &str) -> String {
    /// Letters by Unicode's word, though they draw nothing.
    const FILLERS: [char; 4] = ['\u{115f}', '\u{1160}', '\u{3164}', '\u{ffa0}'];
    let is_hidden = |c: char| c >= '\x7f' && c.escape_debug().len() > 1 || FILLERS.contains(&c);
    text.chars()
        .map(|c| if is_hidden(c) { c.escape_unicode().to_string() } else { c.into() })
        .collect()
}
