//! URLs as destinations.
//!
//! URL parsers disagree at the edges, and the tool's is not known. So only a URL that they all read
//! alike can be on an `allow` list, and nothing here repairs one that is not.

use percent_encoding::percent_decode_str;

use crate::pattern::matches;

/// The parts of a URL, or of a pattern for URLs. Each is empty where it is left out.
pub(crate) struct Url<'a> {
    scheme: &'a str,
    host: &'a str,
    port: &'a str,
    /// The path, query and fragment.
    rest: &'a str,
}

impl<'a> Url<'a> {
    pub(crate) fn split(text: &'a str) -> Self {
        let (scheme, text) = text
            .split_once("://")
            .filter(|(scheme, _)| !scheme.contains(['/', '?', '#']))
            .unwrap_or(("", text));
        let (authority, rest) = text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()));
        let (host, port) = authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.contains('@'))
            .unwrap_or((authority, ""));
        Self { scheme, host, port, rest }
    }

    /// A plain web URL: no user name, escape in the host, backslash, space, second URL or `..`.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let url = Self::split(text);
        let name = |label: &str| {
            label.starts_with(|c: char| c.is_ascii_alphanumeric())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let starts_another = |part: &str| {
            part.contains("://") || part.get(..4).is_some_and(|it| it.eq_ignore_ascii_case("www."))
        };
        let path = percent_decode_str(url.path()).decode_utf8_lossy();
        let plain =
            ["", "http", "https"].iter().any(|scheme| url.scheme.eq_ignore_ascii_case(scheme))
                && url.host.split('.').all(name)
                && url.port.bytes().all(|byte| byte.is_ascii_digit())
                && !url.rest.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\')
                && !url.rest.split([',', ';']).skip(1).any(starts_another)
                && !path.split(['/', '\\', ';']).any(|step| matches!(step, "." | ".."));
        plain.then_some(url)
    }

    /// Whether an `allow` pattern covers it. A pattern that is only a host covers all of that host.
    pub(crate) fn is_in(&self, pattern: &str) -> bool {
        let pattern = Url::split(pattern);
        let host = self.host.to_ascii_lowercase();
        let any_scheme = pattern.scheme.is_empty();
        matches(&pattern.host.to_ascii_lowercase(), &host)
            && (pattern.host != "*" || is_public(&host))
            && (any_scheme
                || matches(&pattern.scheme.to_ascii_lowercase(), &self.scheme.to_ascii_lowercase()))
            && ((any_scheme && pattern.port.is_empty()) || matches(pattern.port, self.port))
            && self.has_rest(pattern.rest)
    }

    /// Whether a `deny` pattern covers it, under any scheme, port, user name or query. Both are in
    /// lower case.
    pub(crate) fn is_near(&self, pattern: &str) -> bool {
        let pattern = Url::split(pattern);
        let host = self.host.rsplit('@').next().unwrap_or(self.host).trim_end_matches('.');
        let mut path = String::new();
        for step in self.path().split(['/', '\\']) {
            match step {
                "" | "." => {}
                ".." => path.truncate(path.rfind('/').unwrap_or(0)),
                _ => path.extend(["/", step]),
            }
        }
        matches(pattern.host, host)
            && (pattern.port.is_empty()
                || self.port.is_empty()
                || matches(pattern.port, self.port.trim_start_matches('0')))
            && (self.has_rest(pattern.rest)
                || matches(pattern.rest, &path)
                || matches(pattern.rest, &(path + "/")))
    }

    pub(crate) fn host(&self) -> &'a str {
        self.host
    }

    /// Whether, as a pattern, it fixes the scheme, the host and the port.
    pub(crate) fn is_one_origin(&self) -> bool {
        !self.scheme.is_empty() && ![self.scheme, self.host, self.port].concat().contains('*')
    }

    fn path(&self) -> &'a str {
        self.rest.split(['?', '#']).next().unwrap_or("")
    }

    fn has_rest(&self, pattern: &str) -> bool {
        pattern.is_empty() || matches(pattern, if self.rest.is_empty() { "/" } else { self.rest })
    }
}

/// By its name alone. A last label that starts with a digit is one of the many spellings of an IP address.
fn is_public(host: &str) -> bool {
    host.rsplit_once('.').is_some_and(|(_, last)| {
        last.starts_with(|c: char| c.is_ascii_alphabetic())
            && !matches!(
                last,
                "localhost"
                    | "localdomain"
                    | "local"
                    | "internal"
                    | "lan"
                    | "home"
                    | "corp"
                    | "arpa"
                    | "svc"
            )
    })
}
