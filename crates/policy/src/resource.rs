//! The key of a resource. The tool's own idea of sameness is not known, so this errs towards taking two
//! names for one, which can only reach a limit sooner.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Contract, arguments::any_text, guard::folded};

/// A hash, so that a long name costs no more to remember than a short one.
pub(crate) type Key = [u8; 32];

/// The resources that a call names. One that names none is taken to change a single, nameless one.
pub(crate) fn keys(contract: &Contract, arguments: &Value) -> Vec<Key> {
    let mut keys = Vec::new();
    for name in contract.resource_arguments() {
        any_text(&arguments[name], &mut |text| {
            // A comma may part several names, or be in the query of one.
            let has_list =
                text.split_once('?').is_some_and(|(_, query)| query.contains([',', ';']));
            let names = text.split([',', ';', '\n']).chain(has_list.then_some(text));
            let each = names.flat_map(spellings);
            keys.extend(each.map(|name| Key::from(Sha256::digest(name))));
            false
        });
    }
    if keys.is_empty() {
        keys.push(Key::default());
    }
    keys
}

impl Contract {
    pub(crate) fn resource_arguments(&self) -> Vec<&str> {
        let destinations = self.arguments.iter().filter(|(_, rule)| rule.is_destination());
        match (&*self.terms.resource, &self.scope) {
            ([], Some(_)) => vec!["path", "to"],
            ([], None) => destinations.map(|(name, _)| name.as_str()).collect(),
            (named, _) => named.iter().map(String::as_str).collect(),
        }
    }
}

/// A call is counted under each. One spelling cannot make `2024-01-05` both `20240105` and `2024-1-5`,
/// so a name with several numbers has a second, which keeps them apart.
fn spellings(name: &str) -> Vec<String> {
    let (mut joined, mut parted) = (String::new(), String::new());
    let ends_number = |key: &str| key.ends_with(|last: char| last.is_ascii_digit());
    for c in located(name).chars() {
        if c.is_alphanumeric() {
            joined.extend((c != '0' || ends_number(&joined)).then_some(c));
            if c.is_ascii_digit() && parted.strip_suffix('0').is_some_and(|it| !ends_number(it)) {
                parted.pop();
            }
            parted.push(c);
        } else if ends_number(&parted) {
            parted.push('-');
        }
    }
    let mut both = vec![joined, parted.trim_end_matches('-').into()];
    both.dedup();
    both.retain(|name| !name.is_empty());
    both
}

/// Without what only says how to reach it.
fn located(name: &str) -> String {
    let name = folded(&percent_decode_str(name).decode_utf8_lossy());
    let name = name.trim();
    let name = match (name.split_once("://"), name.rsplit_once('@')) {
        (Some((_, url)), _) => url_path(url),
        (None, Some((mailbox, domain))) => {
            let mailbox = mailbox.rsplit(['<', ':']).next().unwrap_or_default();
            let domain = domain.split('>').next().unwrap_or_default();
            format!("{}@{domain}", mailbox.split('+').next().unwrap_or_default())
        }
        // Beyond 2^53, a float would take neighbouring ids for one.
        (None, None) => match name.parse::<f64>() {
            Ok(number) if number.abs() < 9e15 => number.to_string(),
            _ => name.into(),
        },
    };
    let name = match name.split_once('?') {
        Some((place, query)) => {
            let pairs = Vec::from_iter(query.split('&').collect::<BTreeSet<_>>());
            format!("{place}?{}", pairs.join("&"))
        }
        None => name,
    };
    let mut steps = Vec::new();
    for step in name.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}

/// Without the user name, `www.`, port and fragment.
fn url_path(url: &str) -> String {
    let url = url.split('#').next().unwrap_or_default();
    let (authority, rest) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
    let host = authority.rsplit('@').next().and_then(|it| it.split(':').next()).unwrap_or_default();
    format!("{}{rest}", host.trim_start_matches("www."))
}
