//! A server that speaks streamable HTTP.

use std::{collections::HashMap, sync::Arc, time::Duration};

use reqwest::{
    Client, Url,
    header::{HeaderName, HeaderValue},
};
use rmcp::transport::{
    DynamicTransportError, StreamableHttpClientTransport,
    common::client_side_sse::ExponentialBackoff,
    streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
};

use super::{connection::Fault, launch::Launch};
use crate::endpoint::{causes, client};

/// How often a broken stream is taken up again before its call counts as lost.
const RECONNECTS: usize = 2;

pub(super) struct Endpoint {
    url: Url,
    headers: HashMap<HeaderName, HeaderValue>,
    client: Client,
}

impl Endpoint {
    pub(super) fn new(url: Url, headers: HashMap<HeaderName, HeaderValue>) -> Result<Self, String> {
        Ok(Self { client: client(&url)?, url, headers })
    }

    pub(super) fn transport(&self, launch: &Launch) -> StreamableHttpClientTransport<Client> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str());
        let mut reconnects = ExponentialBackoff::default();
        (reconnects.max_times, reconnects.base_duration) =
            (Some(RECONNECTS), Duration::from_millis(250));
        config.retry_config = Arc::new(reconnects);
        config.custom_headers = self.headers.clone();
        // One more, for the request that asks whether the server still answers.
        config.max_concurrent_requests = launch.concurrency + 1;
        config.max_sse_event_size = launch.max_message_bytes;
        config.max_json_response_size = launch.max_message_bytes;
        StreamableHttpClientTransport::with_client(self.client.clone(), config)
    }
}

/// What a failure to send means, if the transport is HTTP.
pub(super) fn fault(error: &DynamicTransportError) -> Option<Fault> {
    use StreamableHttpError as Http;
    Some(match error.error.downcast_ref::<Http<reqwest::Error>>()? {
        Http::Client(error) if error.is_connect() => {
            Fault::Unsent(format!("cannot be reached: {}", causes(error)))
        }
        Http::Client(error) => Fault::Lost(format!("broke off: {}", causes(error))),
        Http::HttpStatus(error) if error.status == 429 => {
            Fault::Unsent("has too many requests (HTTP 429)".into())
        }
        Http::SessionExpired => Fault::Unsent("has forgotten the session".into()),
        Http::AuthRequired(_) => {
            Fault::Refused("wants a credential, or another one (HTTP 401); see `token_env`".into())
        }
        Http::InsufficientScope(_) => {
            Fault::Refused("forbids this to the credential (HTTP 403)".into())
        }
        Http::ResponseBodyTooLarge { max_size } => Fault::too_large(*max_size),
        Http::UnexpectedServerResponse(said)
            if said.starts_with("HTTP 3") || said.starts_with("HTTP 4") =>
        {
            Fault::Refused(format!("answered {said}"))
        }
        other => Fault::Lost(format!("failed: {other}")),
    })
}
