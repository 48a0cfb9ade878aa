//! Who may call a server, and how much.

mod file;
mod spec;

use std::{fmt, num::NonZeroU32, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use remuda_team::quoted;
use remuda_types::{Limits, Rate, Text, Trust, Usd};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use url::Url;

/// A token that is shorter could be guessed.
const SHORTEST_TOKEN: usize = 16;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The SHA-256 of a token. Only this is compared, so timing tells nothing of the token.
pub(crate) type Digest = [u8; 32];

/// Something that a token may do. No right implies another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    /// Start runs, and follow up its principal's.
    Run,
    /// Read the results and steps of its principal's runs.
    Read,
    /// Cancel, pause and resume its principal's runs.
    Control,
    /// See and decide on all of its tenant's held calls.
    Approve,
    /// See what agents and tools said within the runs that it can read.
    Inspect,
    /// Apply its other rights to all of its tenant's runs.
    Oversee,
    /// Send `fields` with a task, which the gate takes on trust.
    Vouch,
    /// Read its tenant's metrics.
    Metrics,
}

impl Right {
    /// Those of a token that names none.
    pub const USUAL: [Self; 3] = [Self::Run, Self::Read, Self::Control];
    /// All of them.
    pub const ALL: [Self; 8] = [
        Self::Run,
        Self::Read,
        Self::Control,
        Self::Approve,
        Self::Inspect,
        Self::Oversee,
        Self::Vouch,
        Self::Metrics,
    ];
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What the bearer of one token is, and may do.
#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub(crate) digest: Digest,
    pub(crate) principal: Text,
    /// The trust of its tasks, if not the team's own.
    pub(crate) trust: Option<Trust>,
    pub(crate) rights: Vec<Right>,
}

/// What may be spent in each period. Periods are counted from 1970, in UTC.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(crate) limits: Limits,
    pub(crate) per: Duration,
    /// Whether somebody set `usd`, and so counts on it.
    pub(crate) needs_prices: bool,
}

#[derive(Clone)]
pub(crate) struct Webhook {
    pub(crate) url: Url,
    pub(crate) secret: Option<String>,
}

pub(crate) struct Tenant {
    pub(crate) name: Text,
    pub(crate) rate: Rate,
    pub(crate) burst: u32,
    /// Its runs under way.
    pub(crate) runs: u32,
    /// Its open requests, streams included.
    pub(crate) requests: u32,
    pub(crate) budget: Budget,
    pub(crate) webhook: Option<Webhook>,
    pub(crate) tokens: Vec<Token>,
}

impl Tenant {
    fn named(name: &str) -> Self {
        let (tokens, usd) = (Some(100_000_000), Some(Usd::new(100.0)));
        let limits = Limits { tokens, usd, ..Limits::default() };
        Self {
            name: name.into(),
            rate: Rate {
                count: NonZeroU32::MIN.saturating_add(1999),
                period: Duration::from_secs(1),
            },
            burst: 10_000,
            runs: 2048,
            requests: 4096,
            budget: Budget { limits, per: DAY, needs_prices: false },
            webhook: None,
            tokens: Vec::new(),
        }
    }
}

/// A server's tenants, their tokens and their limits.
pub struct Access {
    pub(crate) pool: Budget,
    /// All tenants' runs under way.
    pub(crate) runs: u32,
    pub(crate) body_bytes: usize,
    /// The token that reads every tenant's metrics, and nothing else.
    pub(crate) monitor: Option<Digest>,
    pub(crate) tenants: Vec<Tenant>,
    secrets: Vec<String>,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            pool: Budget { limits: Limits::default(), per: DAY, needs_prices: false },
            runs: 4096,
            body_bytes: 1 << 20,
            monitor: None,
            tenants: Vec::new(),
            secrets: Vec::new(),
        }
    }
}

impl Access {
    /// One tenant on the default limits, whose `tokens` all act for `principal`, each with its rights.
    pub fn single<'a>(
        tenant: &str,
        principal: &str,
        tokens: impl IntoIterator<Item = (&'a str, &'a [Right])>,
    ) -> Result<Self, String> {
        let (mut access, mut tenant) = (Self::default(), Tenant::named(tenant));
        for (secret, rights) in tokens {
            if !is_sendable(secret) {
                return Err("a token must be ASCII, with no space".into());
            }
            if access.secrets.iter().any(|other| other == secret) {
                return Err("two tokens are the same".into());
            }
            let (digest, principal) = (digest(secret), principal.into());
            tenant.tokens.push(Token { digest, principal, trust: None, rights: rights.into() });
            access.secrets.push(secret.into());
        }
        access.tenants.push(tenant);
        Ok(access)
    }

    /// Has every tenant's held calls announced at `url`, and signed with `secret`.
    pub fn announce_at(&mut self, url: &str, secret: Option<String>) -> Result<(), String> {
        self.secrets.extend(secret.clone());
        let webhook = Webhook { url: web_address(url)?, secret };
        self.tenants.iter_mut().for_each(|tenant| tenant.webhook = Some(webhook.clone()));
        Ok(())
    }

    /// The tokens and keys whose values are known, so that they can be masked.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// Whether any token is too short to face a network.
    pub fn is_guessable(&self) -> bool {
        let digests = || self.tenants.iter().flat_map(|tenant| &tenant.tokens).map(|it| it.digest);
        let mut short = self.secrets.iter().filter(|secret| secret.len() < SHORTEST_TOKEN);
        short.any(|secret| digests().any(|known| known == digest(secret)))
    }
}

/// A token of 192 random bits, unless the system has no randomness to give.
pub fn new_token() -> Option<String> {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).ok()?;
    Some(format!("rmd_{}", BASE64_URL_SAFE_NO_PAD.encode(bytes)))
}

pub(crate) fn digest(text: &str) -> Digest {
    let mut digest = Digest::default();
    digest.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref());
    digest
}

fn is_sendable(token: &str) -> bool {
    !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())
}

pub(crate) fn web_address(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("{} is not an http or https URL", quoted(text)))
}
