//! Starting a run, once.

use std::{collections::BTreeMap, sync::Arc};

use axum::http::StatusCode;
use remuda_engine::Input;
use remuda_journal::RunFilter;
use remuda_types::{Caller, RunId, Text, TraceContext};
use remuda_views::live::Board;
use serde_json::json;

use super::{Bearer, Purse, Service, Tenant, hex, live::Launch, tenant::Place};
use crate::{Right, access::digest, refusal::Refusal};

const LONGEST_KEY: usize = 255;

/// What a caller asks for.
#[derive(Default)]
pub(crate) struct Ask {
    pub(crate) task: String,
    pub(crate) data: Option<String>,
    pub(crate) fields: BTreeMap<String, String>,
    /// The run whose conversation it goes on with.
    pub(crate) follows: Option<String>,
    /// Or else the conversation that it belongs to. It follows its principal's latest run there.
    pub(crate) thread: Option<Text>,
    /// Its idempotency key.
    pub(crate) key: Option<Text>,
    pub(crate) parent: Option<TraceContext>,
}

pub(crate) struct Started {
    pub(crate) run: RunId,
    /// False if an earlier request with the same key started it.
    pub(crate) is_new: bool,
}

impl Ask {
    fn check(&self) -> Result<(), Refusal> {
        if self.task.trim().is_empty() {
            return Err(Refusal::invalid("the task is empty"));
        }
        for (what, text) in [("an idempotency key", &self.key), ("a context's id", &self.thread)] {
            if text.as_ref().is_some_and(|text| !(1..=LONGEST_KEY).contains(&text.len())) {
                return Err(Refusal::invalid(format!("{what} must be 1 to {LONGEST_KEY} bytes")));
            }
        }
        Ok(())
    }

    fn digest(&self) -> Text {
        let earlier = self.thread.as_deref().or(self.follows.as_deref());
        hex(&digest(&json!([self.task, self.data, self.fields, earlier]).to_string())).into()
    }
}

impl Service {
    /// Starts a run, and returns once it is on disk.
    pub(crate) async fn start(&self, bearer: &Bearer, ask: Ask) -> Result<Started, Refusal> {
        bearer.needs(Right::Run)?;
        if !ask.fields.is_empty() {
            bearer.needs(Right::Vouch)?;
        }
        ask.check()?;
        let (service, bearer) = (self.clone(), bearer.clone());
        self.detached(async move {
            let Some(key) = ask.key.clone() else { return service.begin(&bearer, ask).await };
            let principal = Some(bearer.token.principal.clone());
            let _turn = service.turn((&bearer.tenant.name, &principal, &key)).await;
            let filter = RunFilter { principal, key: Some(key), ..RunFilter::default() };
            match service.rows(&bearer.tenant, filter, 1).await?.pop() {
                None => service.begin(&bearer, ask).await,
                Some(same) if same.stored.digest == Some(ask.digest()) => {
                    Ok(Started { run: same.stored.row.run, is_new: false })
                }
                Some(_) => Err(Refusal::new(
                    StatusCode::UNPROCESSABLE_ENTITY,
                    "key_reused",
                    "this idempotency key was used for a different request",
                )),
            }
        })
        .await
    }

    async fn begin(&self, bearer: &Bearer, ask: Ask) -> Result<Started, Refusal> {
        let (Bearer { tenant, token }, key) =
            (bearer, ask.key.clone().map(|key| (key, ask.digest())));
        let Ask { task, data, fields, follows, mut thread, parent, .. } = ask;
        let mut input = data.into_iter().fold(Input::new(task), Input::data);
        input = fields.into_iter().fold(input, |input, (name, value)| input.field(&name, value));
        input = token.trust.into_iter().fold(input, Input::trust);
        let principal = Some(token.principal.clone());
        let earlier = match (follows, &thread) {
            (Some(run), _) => Some(self.find(bearer, &run).await?),
            (None, Some(_)) => {
                let filter =
                    RunFilter { principal, thread: thread.clone(), ..RunFilter::default() };
                self.rows(tenant, filter, 1).await?.pop()
            }
            (None, None) => None,
        };
        if let Some(earlier) = earlier {
            if !earlier.standing().is_final() {
                let (run, standing) = (earlier.id(), earlier.standing().as_str());
                return Err(Refusal::conflict(format!(
                    "the run {run} is {standing}, and cannot be followed up yet"
                )));
            }
            let found = earlier.stored;
            if found.row.principal.as_ref() != Some(&token.principal) {
                return Err(Refusal::forbidden("only a run's own principal can follow it up"));
            }
            let read =
                move |service: &Self| Ok(remuda_journal::earlier(&service.journal, &found.row.run));
            let mut earlier = self.stored(read).await?.map_err(Refusal::conflict)?;
            earlier.fields.take_if(|_| !bearer.may(Right::Vouch));
            input = input.following(earlier);
            thread = Some(found.thread);
        }
        let places = self.admit(tenant).await?;
        let caller = Caller { tenant: tenant.name.clone(), key, thread };
        let new = self.engine.run(input).user(token.principal.clone()).caller(caller);
        let live = self.launch(Launch {
            new: parent.into_iter().fold(new, |new, span| new.parent(span)),
            tenant: tenant.clone(),
            principal: Some(token.principal.clone()),
            board: Board::default(),
            places,
        });
        let run = live.run.id().clone();
        live.run.stored().await.map_err(|error| {
            live.run.cancel();
            self.broken(error)
        })?;
        Ok(Started { run, is_new: true })
    }

    /// Makes room for work that a caller asks for, or says why there is none.
    pub(super) async fn admit(&self, tenant: &Arc<Tenant>) -> Result<[Place; 2], Refusal> {
        self.is_open()?;
        if tenant.purse.is_due() || self.pool.as_ref().is_some_and(Purse::is_due) {
            self.stored(Self::renew).await?;
        }
        tenant.purse.covers_a_run("tenant")?;
        self.pool.iter().try_for_each(|pool| pool.covers_a_run("pool"))?;
        Ok([
            tenant.runs.take("runs", "the limit on the tenant's runs under way")?,
            self.runs.take("runs", "the limit on the server's runs under way")?,
        ])
    }
}
