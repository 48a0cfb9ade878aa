//! Keeps what a server was given in confidence out of what it says back.

use percent_encoding::percent_decode_str;
use remuda_policy::Masker;
use remuda_team::{looks_secret, printable};

/// A shorter value would be found all over ordinary text.
const SHORTEST: usize = 6;
/// The most that is shown of what a server says about a failure.
const COMPLAINT_BYTES: usize = 2048;

/// The values that a server is started with.
#[derive(Default)]
pub(super) struct Secrets {
    /// Those that are probably credentials. A setting, such as a folder, has to survive in results.
    credentials: Vec<String>,
    values: Vec<String>,
}

impl Secrets {
    /// Notes the value of a variable, header or option.
    pub(super) fn note(&mut self, name: &str, value: &str) {
        self.values.push(value.into());
        if value.contains("://") {
            self.note_url(value);
        } else if looks_secret(name, value)
            || is_random(value) && !name.to_lowercase().ends_with("id")
        {
            self.credential(value);
        }
    }

    pub(super) fn credential(&mut self, value: &str) {
        // What follows `Bearer` or `Basic` is the secret, and may come back alone.
        let forms = [value.trim(), value.trim().rsplit(' ').next().unwrap_or_default()];
        for form in forms.into_iter().filter(|form| form.len() >= SHORTEST) {
            let quoted = serde_json::Value::from(form).to_string();
            self.credentials.extend([form.into(), quoted[1..quoted.len() - 1].into()]);
        }
        // One that starts another would otherwise be masked first, and leave the rest of that.
        self.credentials.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.credentials.dedup();
    }

    pub(super) fn note_url(&mut self, text: &str) {
        let Ok(url) = reqwest::Url::parse(text) else { return };
        let token = Some(url.username()).filter(|name| is_random(name));
        if let Some(secret) = url.password().or(token) {
            self.credential(secret);
            self.credential(&percent_decode_str(secret).decode_utf8_lossy());
        }
        for part in url.path().split('/').filter(|part| is_random(part)) {
            self.values.push(part.into());
        }
        for (name, value) in url.query_pairs().filter(|(name, value)| looks_secret(name, value)) {
            self.values.push(format!("{name}={value}"));
            self.credential(&value);
        }
    }

    /// Notes what a command is given as `--token VALUE`, `NAME=VALUE` or within a URL.
    pub(super) fn note_arguments(&mut self, words: &[String]) {
        for (before, word) in words.iter().zip(words.iter().skip(1)) {
            let option = if before.starts_with('-') { before.as_str() } else { "" };
            let pair = word.split_once(['=', ':']).filter(|(_, value)| !value.starts_with("//"));
            let (name, value) = pair.unwrap_or((option, word));
            if value.contains("://") {
                self.note_url(value);
                continue;
            }
            if looks_secret(name, value) {
                self.credential(value);
            } else if looks_secret(option, word) {
                self.credential(word);
            }
            self.values.extend(is_random(value).then(|| value.into()));
        }
    }

    /// A result or a description, exact but for the credentials.
    pub(super) fn scrub(&self, mut text: String) -> String {
        for secret in &self.credentials {
            if text.contains(secret) {
                text = text.replace(secret, "[masked]");
            }
        }
        text
    }

    /// The end of what a server or a library says about a failure, fit to store and to show.
    pub(super) fn complaint(&self, text: &str) -> String {
        let masker = Masker::new(self.values.iter().chain(&self.credentials).cloned());
        let text = masker.mask(text.trim());
        let start = text.ceil_char_boundary(text.len().saturating_sub(COMPLAINT_BYTES));
        let lines: Vec<_> =
            text[start..].lines().map(|line| printable(&line.replace('\t', " "))).collect();
        format!("{}{}", if start > 0 { "…" } else { "" }, lines.join("\n"))
    }
}

/// Whether this is one word with a long run that mixes letters and digits, as keys have.
fn is_random(value: &str) -> bool {
    let mixed = |run: &str| {
        run.len() >= 20
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(char::is_alphabetic)
    };
    !value.contains(['/', '\\', ' '])
        && value.split(|c: char| !c.is_ascii_alphanumeric()).any(mixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_masked_whole_in_each_form_that_a_server_has_it() {
        let mut secrets = Secrets::default();
        secrets.credential("sesame");
        secrets.credential("sesame-and-more");
        secrets.note("DATABASE", "postgres://me:p%40ssword@db.test/");
        secrets.note("ORIGIN", "https://a1b2c3d4e5f6g7h8i9j0k@git.test/");
        for said in ["sesame-and-more", "p%40ssword", "p@ssword", "a1b2c3d4e5f6g7h8i9j0k"] {
            assert_eq!(secrets.scrub(said.into()), "[masked]");
        }
    }
}
