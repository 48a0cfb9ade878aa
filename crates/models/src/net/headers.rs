//! The headers of a model's every request, and the secrets among them.

use hyper::{
    HeaderMap,
    header::{CONTENT_TYPE, HeaderName, HeaderValue, USER_AGENT},
};
use remuda_team::{ModelSpec, Preset, Provider};
use secrecy::{ExposeSecret, SecretString};

const AGENT: &str = concat!("remuda/", env!("CARGO_PKG_VERSION"));
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// The team's own come last, and so replace the usual ones.
pub(super) fn headers(spec: &ModelSpec) -> Result<(HeaderMap, Vec<SecretString>), String> {
    let mut headers = HeaderMap::from_iter([
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (USER_AGENT, HeaderValue::from_static(AGENT)),
    ]);
    if spec.provider == Provider::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
    }
    let mut set = |name: &str, value: &str, is_secret| {
        let wrong = || format!("the header {name:?} cannot be sent");
        let mut value = HeaderValue::try_from(value).map_err(|_| wrong())?;
        value.set_sensitive(is_secret);
        headers.insert(HeaderName::try_from(name).map_err(|_| wrong())?, value);
        Ok::<_, String>(())
    };
    let mut secrets = Vec::new();
    if let Some(variable) = spec.key_env() {
        let (key, (name, scheme)) = (read_secret(variable, "a key")?, key_header(spec));
        set(name, &[scheme, key.expose_secret()].concat(), true)?;
        secrets.push(key);
    }
    spec.headers.iter().try_for_each(|(name, value)| set(name, value, false))?;
    for (name, variable) in &spec.headers_env {
        let value = read_secret(variable, &format!("the header {name}"))?;
        set(name, value.expose_secret(), true)?;
        // A server may echo a token without its scheme.
        let token = value.expose_secret().split_once(' ').map(|(_, token)| token.trim().into());
        secrets.extend([value].into_iter().chain(token));
    }
    Ok((headers, secrets))
}

/// The header that carries the key, and what stands before the key in it.
fn key_header(spec: &ModelSpec) -> (&'static str, &'static str) {
    match (spec.provider, spec.vendor()) {
        (Provider::Anthropic, None | Some(Preset::Anthropic | Preset::Azure)) => ("x-api-key", ""),
        _ if spec.preset == Some(Preset::Azure) => ("api-key", ""),
        _ => ("authorization", "Bearer "),
    }
}

pub(super) fn read_secret(variable: &str, what: &str) -> Result<SecretString, String> {
    let value = std::env::var_os(variable);
    let problem = match value.as_ref().map(|value| value.to_str().map(str::trim)) {
        None => "is not set",
        Some(Some("")) => "is empty",
        Some(Some(key)) if key.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
            return Ok(key.into());
        }
        Some(_) => "holds characters that no key has",
    };
    Err(format!("it needs {what}, but the environment variable {variable} {problem}"))
}
