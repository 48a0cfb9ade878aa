//! Matching destinations. An `allow` pattern is read narrowly and a `deny` pattern widely, because the
//! tool may split or decode the text in ways that the policy cannot know.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{
    ArgumentRule, arguments::any_text, constraint::items, pattern::matches, url::Url,
    vouch::stands_whole,
};

/// One value of an argument whose role is `destination`.
pub(crate) struct Destination<'a> {
    pub(crate) argument: &'a str,
    pub(crate) rule: &'a ArgumentRule,
    pub(crate) value: &'a Value,
}

impl Destination<'_> {
    /// Whether the `allow` list covers it, as an address or as a URL.
    pub(crate) fn is_listed(&self) -> bool {
        self.listed_by(|pattern, text| {
            covers_address(pattern, text)
                || (text.contains("://") && parts(text).eq([text]) && covers_url(pattern, text))
        })
    }

    /// Whether the `allow` list covers it as something to fetch, where `*` is any public host.
    pub(crate) fn is_listed_host(&self) -> bool {
        self.is_spelt_out() || self.listed_by(covers_url)
    }

    /// Whether the `allow` list spells it out, so that the model chose no part of it.
    pub(crate) fn is_spelt_out(&self) -> bool {
        self.listed_by(|pattern, text| pattern == text && !pattern.contains('*'))
    }

    /// Whether the system filled it with one destination, and one on its list if it has a list.
    pub(crate) fn is_filled(&self) -> bool {
        self.rule.from.is_some()
            && items(self.rule, self.value) == 1
            && (self.rule.allow.is_empty() || self.is_listed() || self.listed_by(covers_url))
    }

    /// Whether the trusted input names it.
    pub(crate) fn is_named(&self, input: Option<&str>) -> bool {
        self.value.as_str().is_some_and(|text| stands_whole(text, input))
    }

    /// What a later call must differ in to count as going elsewhere.
    pub(crate) fn identities(&self) -> Vec<String> {
        let mut identities = Vec::new();
        any_text(self.value, &mut |text| {
            identities.extend(parts(text).map(str::to_lowercase));
            false
        });
        identities
    }

    fn listed_by(&self, covers: impl Fn(&str, &str) -> bool) -> bool {
        self.value
            .as_str()
            .is_some_and(|text| self.rule.allow.iter().any(|pattern| covers(pattern, text)))
    }
}

pub(crate) fn covers_url(pattern: &str, text: &str) -> bool {
    Url::parse(text).is_some_and(|url| url.is_in(pattern))
}

/// Here `*` covers only the characters of a plain name, so it cannot swallow a second address, a
/// display name or a header. That is so when the text has the pattern's other characters and no more.
fn covers_address(pattern: &str, text: &str) -> bool {
    let special = |c: &char| !c.is_ascii_alphanumeric() && !"._+-".contains(*c);
    // A program that the tool hands this to could take it for an option.
    let option = text.starts_with('-') && !pattern.starts_with('-');
    pattern == "*"
        || (!option
            && !pattern.contains("://")
            && text
                .chars()
                .filter(special)
                .eq(pattern.chars().filter(|&c| c != '*').filter(special))
            && matches(&pattern.to_ascii_lowercase(), &text.to_ascii_lowercase()))
}

/// Whether a `deny` pattern matches any address or URL within `text`. Both are in lower case.
pub(crate) fn touches(pattern: &str, text: &str) -> bool {
    let decoded = percent_decode_str(text).decode_utf8_lossy().to_lowercase();
    parts(text).chain(parts(&decoded)).any(|part| {
        let address = part.strip_prefix("mailto:").unwrap_or(part).trim_matches(['.', '\'']);
        // Most servers deliver `all+tag@` to `all@`.
        let untagged = address
            .split_once('@')
            .and_then(|(name, host)| Some(format!("{}@{host}", name.split_once('+')?.0)));
        matches(pattern, address)
            || untagged.is_some_and(|it| matches(pattern, &it))
            || Url::split(part).is_near(pattern)
    })
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c.is_control() || ",;<>()\"".contains(c))
        .filter(|part| !part.is_empty())
}
