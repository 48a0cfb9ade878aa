//! Reading an access file, and all that can be wrong with one.

use std::{collections::HashSet, path::Path};

use remuda_team::{Problems, document::Document, quoted, steers};

use super::{
    Access, Budget, Digest, Right, SHORTEST_TOKEN, Tenant, Token, Webhook, digest,
    spec::{AccessSpec, BudgetSpec, KIND, TenantSpec},
};

const LARGEST_BODY: u64 = 10 << 20;

struct Reader<'a> {
    document: Document,
    variable: &'a dyn Fn(&str) -> Option<String>,
    secrets: Vec<String>,
    seen: HashSet<Digest>,
}

impl Access {
    /// Reads an access file. `variable` gives the values of the environment variables that it names.
    pub fn load(path: &Path, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, Problems> {
        let (spec, document) = Document::load::<AccessSpec>(path, KIND)?;
        let mut reader = Reader { document, variable, secrets: Vec::new(), seen: HashSet::new() };
        let access = reader.access(spec);
        reader.document.finish().map(|()| Self { secrets: reader.secrets, ..access })
    }
}

impl Reader<'_> {
    fn error(&mut self, at: &[&str], key: &str, message: impl Into<String>) {
        self.document.error(&[at, &[key]].concat(), message.into());
    }

    fn access(&mut self, spec: AccessSpec) -> Access {
        let usual = Access::default();
        if spec.version != Some(1) {
            self.error(&[], "version", "the file must say `version: 1`");
        }
        if spec.tenants.is_empty() {
            self.error(&[], "tenants", "the file must have a tenant under `tenants`");
        }
        if spec.limits.body.is_some_and(|body| !(1..=LARGEST_BODY).contains(&body)) {
            self.error(&["limits"], "body", "`body` must be from 1 byte to 10 MiB");
        }
        let monitor = spec.monitor.and_then(|it| self.secret(&["monitor"], it.env, it.sha256));
        Access {
            pool: budget(&spec.pool, usual.pool),
            runs: self.positive(&["limits"], "runs", spec.limits.runs, usual.runs),
            body_bytes: spec.limits.body.map_or(usual.body_bytes, |body| body as usize),
            monitor,
            tenants: spec.tenants.into_iter().map(|(name, it)| self.tenant(&name, it)).collect(),
            secrets: Vec::new(),
        }
    }

    fn positive(&mut self, at: &[&str], key: &str, value: Option<u32>, usual: u32) -> u32 {
        if value == Some(0) {
            self.error(at, key, format!("`{key}` must be at least 1"));
        }
        value.unwrap_or(usual)
    }

    fn tenant(&mut self, name: &str, spec: TenantSpec) -> Tenant {
        let (at, usual) = (&["tenants", name][..], Tenant::named(name));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_plain) {
            let rule = "use 1 to 64 letters, digits, `-`, `_` and `.`";
            self.error(
                &["tenants"],
                name,
                format!("{} cannot name a tenant: {rule}", quoted(name)),
            );
        }
        if spec.tokens.is_empty() {
            self.error(at, "tokens", format!("the tenant {} has no `tokens`", quoted(name)));
        }
        let mut tokens = Vec::new();
        for (index, token) in spec.tokens.into_iter().enumerate() {
            let index = format!("[{index}]");
            let at = &["tenants", name, "tokens", &index][..];
            let principal = token.principal.unwrap_or_default();
            if principal.trim().is_empty() || principal.contains(steers) {
                self.error(
                    at,
                    "principal",
                    "a token needs a `principal`: one line that names its user",
                );
            }
            let rights = token.rights.unwrap_or(Right::USUAL.into());
            let (principal, trust) = (principal.into(), token.trust);
            let digest = self.secret(at, token.env, token.sha256);
            tokens.extend(digest.map(|digest| Token { digest, principal, trust, rights }));
        }
        let webhook = spec.webhook.and_then(|webhook| {
            let at = &["tenants", name, "webhook"][..];
            let secret = webhook.secret_env.and_then(|name| self.read(at, "secret_env", &name));
            if webhook.url.is_none() {
                self.error(at, "url", "a webhook needs a `url`");
            }
            Some(Webhook { url: webhook.url?, secret })
        });
        let burst = spec.rate.map_or(usual.burst, |rate| rate.count.get());
        Tenant {
            rate: spec.rate.unwrap_or(usual.rate),
            burst: self.positive(at, "burst", spec.burst, burst),
            runs: self.positive(at, "runs", spec.runs, usual.runs),
            requests: self.positive(at, "requests", spec.requests, usual.requests),
            budget: budget(&spec.budget, usual.budget),
            webhook,
            tokens,
            ..usual
        }
    }

    fn read(&mut self, at: &[&str], key: &str, name: &str) -> Option<String> {
        let value = (self.variable)(name).map(|value| value.trim().to_owned());
        let value = value.filter(|value| !value.is_empty());
        if value.is_none() {
            // Somebody may have written the secret itself here, so the message leaves it out.
            self.error(at, key, format!("the environment variable that `{key}` names is not set"));
        }
        self.secrets.extend(value.clone());
        value
    }

    fn secret(&mut self, at: &[&str], env: Option<String>, hash: Option<String>) -> Option<Digest> {
        let (key, found) = match (env, hash) {
            (Some(name), None) => {
                let value = self.read(at, "env", &name)?;
                let is_fit = value.len() >= SHORTEST_TOKEN && super::is_sendable(&value);
                let why = format!(
                    "the token in {} must be at least {SHORTEST_TOKEN} characters of ASCII, with no space",
                    quoted(&name)
                );
                ("env", is_fit.then(|| digest(&value)).ok_or(why))
            }
            (None, Some(hash)) => {
                let why = "`sha256` must be 64 hexadecimal digits";
                ("sha256", from_hex(hash.trim()).ok_or(why.into()))
            }
            _ => ("env", Err("give a token either by `env` or by `sha256`".into())),
        };
        let unique = |digest| match self.seen.insert(digest) {
            true => Ok(digest),
            false => Err("another entry has the same token".into()),
        };
        found.and_then(unique).map_err(|why: String| self.error(at, key, why)).ok()
    }
}

fn budget(spec: &BudgetSpec, usual: Budget) -> Budget {
    let BudgetSpec { tokens, usd, model_calls, tool_calls, per } = *spec;
    let limits = remuda_types::Limits {
        tokens: tokens.or(usual.limits.tokens),
        usd: usd.or(usual.limits.usd),
        model_calls,
        tool_calls,
    };
    Budget { limits, per: per.unwrap_or(usual.per), needs_prices: usd.is_some() }
}

fn from_hex(text: &str) -> Option<Digest> {
    let digits: Vec<_> = text.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let (pairs, []) = digits.as_chunks() else { return None };
    pairs.iter().map(|[high, low]| (high * 16 + low) as u8).collect::<Vec<_>>().try_into().ok()
}
