//! The sizes, words and domains that an argument is held to, whoever approves.

use serde_json::Value;

use crate::{
    ArgumentRule, Role,
    arguments::{any_text, text_bytes},
    brief,
    guard::Phrases,
    url::Url,
    vouch::links,
};

/// The key of the first constraint that `value` breaks, and what the model is told.
pub(crate) fn broken(
    name: &str,
    rule: &ArgumentRule,
    value: &Value,
) -> Option<(&'static str, String)> {
    if let Some(most) = rule.max_bytes.filter(|&most| text_bytes(value) > most) {
        return Some(("max_bytes", format!("`{name}` may hold {most} bytes. Make it shorter.")));
    }
    if let Some(most) = rule.max_items.filter(|&most| items(rule, value) > most) {
        return Some(("max_items", format!("`{name}` may hold {most} items. Give fewer.")));
    }
    if !rule.forbid.is_empty() {
        let forbidden = Phrases::new(&rule.forbid);
        if any_text(value, &mut |text| forbidden.is_in(text)) {
            let why = format!("`{name}` holds a word that is forbidden here. Write it without.");
            return Some(("forbid", why));
        }
    }
    let mut strays = |text: &str| match rule.role {
        Some(Role::Destination) => !text.is_empty() && !is_within(&rule.domains, text),
        role => {
            links(text, role != Some(Role::Content)).any(|link| !is_within(&rule.domains, link))
        }
    };
    (!rule.domains.is_empty() && any_text(value, &mut strays)).then(|| {
        let domains = brief(rule.domains.join(", "));
        let why = format!(
            "`{name}` may point only to these domains: {domains}. Leave other links and addresses out."
        );
        ("domains", why)
    })
}

/// A tool may split one string into several destinations.
pub(crate) fn items(rule: &ArgumentRule, value: &Value) -> u64 {
    match value {
        Value::Null => 0,
        Value::Array(all) if rule.is_destination() => all.iter().map(|it| items(rule, it)).sum(),
        Value::Array(all) => all.len() as u64,
        Value::Object(all) => all.len() as u64,
        Value::String(text) if rule.is_destination() => {
            text.split([',', ';', '\n']).count().max(text.matches('@').count()) as u64
        }
        _ => 1,
    }
}

/// Whether `text` is one plain address or URL, in one of these domains or beneath it.
fn is_within(domains: &[String], text: &str) -> bool {
    let is_name = |name: &str| {
        !name.starts_with('-')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-".contains(&byte))
    };
    let ends_url = |c: char| ",;'".contains(c) || !c.is_ascii() && !c.is_alphanumeric();
    let host = match text.split_once('@') {
        Some((name, host)) if is_name(name) => Some(host).filter(|host| is_name(host)),
        // A second link may follow at once, as in Markdown or HTML.
        _ if text.matches("//").count() > 1 || text.contains(|c| "<>\"([]|`*".contains(c)) => None,
        // A tool, or a reader's software, may end the URL at one of these.
        _ if text
            .split(ends_url)
            .skip(1)
            .flat_map(|rest| links(rest, true))
            .any(|next| !is_within(domains, next)) =>
        {
            None
        }
        _ => Url::parse(text).map(|url| url.host()),
    };
    host.map(str::to_ascii_lowercase).is_some_and(|host| {
        domains.iter().any(|domain| {
            let above = host.strip_suffix(&domain.to_ascii_lowercase());
            above.is_some_and(|above| above.is_empty() || above.ends_with('.'))
        })
    })
}
