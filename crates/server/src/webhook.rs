//! Tells a tenant's webhook of each held call, at least once.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use remuda_journal::Waiting;
use remuda_types::{ApprovalRequest, unix_ms};
use reqwest::{Client, header::CONTENT_TYPE};
use ring::hmac;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    Service, SetupError,
    access::Webhook,
    service::{Tenant, hex},
};

const LOOK: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 16;

pub(crate) struct Herald {
    service: Service,
    tenant: Arc<Tenant>,
    webhook: Webhook,
    client: Client,
}

impl Herald {
    pub(crate) fn all(service: &Service) -> Result<Vec<Self>, SetupError> {
        let hooked =
            service.tenants.values().filter_map(|it| Some((it.clone(), it.webhook.clone()?)));
        hooked
            .map(|(tenant, webhook)| {
                let client = remuda_tools::endpoint::client(&webhook.url)
                    .map_err(|why| SetupError(format!("the webhook of `{}` {why}", tenant.name)))?;
                Ok(Self { service: service.clone(), tenant, webhook, client })
            })
            .collect()
    }

    /// The journal is its queue, so a restart loses nothing and a dead receiver fills no memory.
    pub(crate) async fn serve(self) {
        let mut pause = LOOK;
        while self.service.closed.run_until_cancelled(sleep(pause)).await.is_some() {
            pause = match self.announce_some().await {
                Ok(AT_ONCE) => Duration::ZERO,
                Ok(_) => LOOK,
                Err(why) => {
                    let tenant = &self.tenant.name;
                    self.service
                        .warn(format_args!("the webhook of `{tenant}` will be tried again: {why}"));
                    (2 * pause).clamp(2 * LOOK, LONGEST_PAUSE)
                }
            };
        }
    }

    async fn announce_some(&self) -> Result<usize, String> {
        let tenant = self.tenant.clone();
        let news = self.service.stored(move |it| {
            it.journal.waiting(it.tenancy(&tenant), Waiting::Unannounced, AT_ONCE)
        });
        let news = news.await.map_err(|refusal| refusal.message)?;
        let told = join_all(news.iter().map(|(_, request)| self.announce(request))).await;
        told.into_iter().collect::<Result<(), _>>().map(|()| news.len())
    }

    /// The arguments stay out: they may be private, and a receiver with the right can ask for them.
    async fn announce(&self, request: &ApprovalRequest) -> Result<(), String> {
        let ApprovalRequest { id, run, agent, tool, rule, expires_unix_ms, .. } = request;
        let team = self.service.team();
        let body = json!({
            "type": "approval_requested", "team": team, "tenant": self.tenant.name, "id": id, "run": run,
            "agent": agent, "tool": tool, "rule": rule, "expires_unix_ms": expires_unix_ms,
            "text": format!("{team}: a call by {agent} to {tool} waits for approval ({id})"),
        })
        .to_string();
        let mut post = self.client.post(self.webhook.url.clone()).timeout(PATIENCE);
        if let Some(secret) = &self.webhook.secret {
            let (key, time) =
                (hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), unix_ms() / 1000);
            let signature = hex(hmac::sign(&key, format!("{time}.{body}").as_bytes()).as_ref());
            post = post.header("remuda-signature", format!("t={time},v1={signature}"));
        }
        let sent = post.header(CONTENT_TYPE, "application/json").body(body).send().await;
        // The URL of a webhook is often its only secret.
        let status = sent.map_err(|error| remuda_tools::endpoint::causes(&error))?.status();
        if !status.is_success() {
            return Err(format!("it answered {status}"));
        }
        let id = id.clone();
        self.service.stored(move |it| it.journal.note_announced(&id)).await.map_err(|it| it.message)
    }
}
