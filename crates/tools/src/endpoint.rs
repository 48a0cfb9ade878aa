//! The HTTP client for an address that the operator gave: an MCP server, a remote agent or a webhook.

use std::{error::Error, time::Duration};

use reqwest::{
    Client, StatusCode, Url,
    redirect::{Attempt, Policy},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_REDIRECTS: usize = 3;

/// A client for `url` that follows no redirect away from it. An error goes on from the address's name.
pub fn client(url: &Url) -> Result<Client, String> {
    let tls =
        crate::net::tls(url.scheme() == "https").map_err(|why| format!("needs TLS. {why}"))?;
    let client = Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("remuda/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A call on a connection that the server has just closed would have an unknown outcome.
        .pool_max_idle_per_host(0)
        .redirect(Policy::custom(within_origin));
    let is_local = url.host_str().is_some_and(crate::net::is_loopback);
    let client = if is_local { client.no_proxy() } else { client };
    client.build().map_err(|error| causes(&error))
}

/// Headers hold credentials, so they go to no other origin. Other statuses would lose the message.
fn within_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let keeps_body =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let hops = attempt.previous();
    let stays = hops.first().is_some_and(|first| first.origin() == attempt.url().origin());
    if keeps_body && stays && hops.len() <= MOST_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// What lies beneath a client's error, whose own words quote the URL.
pub fn causes(error: &reqwest::Error) -> String {
    let last = std::iter::successors(error.source(), |&error| error.source()).last();
    last.map_or_else(|| "the request failed".into(), ToString::to_string)
}
