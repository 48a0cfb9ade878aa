//! Held calls, and the decisions on them.

use std::sync::Arc;

use remuda_journal::Waiting;
use remuda_types::{Answer, ApprovalRequest};

use super::{Bearer, Service};
use crate::{Right, refusal::Refusal};

#[derive(Clone, Debug)]
pub(crate) enum Decision {
    Approve,
    /// Approves, and accepts the call's `endorsable` values for the rest of its run.
    Endorse,
    Deny(Option<String>),
}

impl Service {
    /// The held calls of a bearer's tenant that come after a place, oldest first.
    pub(crate) async fn held(
        &self,
        bearer: &Bearer,
        after: i64,
        limit: usize,
    ) -> Result<Vec<(i64, Arc<ApprovalRequest>)>, Refusal> {
        bearer.needs(Right::Approve)?;
        let tenant = bearer.tenant.clone();
        self.stored(move |it| it.journal.waiting(it.tenancy(&tenant), Waiting::After(after), limit))
            .await
    }

    pub(crate) async fn held_call(
        &self,
        bearer: &Bearer,
        id: &str,
    ) -> Result<Arc<ApprovalRequest>, Refusal> {
        bearer.needs(Right::Approve)?;
        let (tenant, id) = (bearer.tenant.clone(), id.to_owned());
        self.stored(move |service| {
            let (journal, of) = (&service.journal, service.tenancy(&tenant));
            Ok(match journal.waiting(of, Waiting::Named(&id), 1)?.pop() {
                Some((_, request)) => Ok(request),
                None if journal.was_held(of, &id)? => Err(Refusal::conflict(
                    "this call no longer waits: it was decided, it expired, or its run was cancelled",
                )),
                None => Err(Refusal::missing("held call", &id)),
            })
        })
        .await?
    }

    /// Records a decision, and goes on with the run if that was waiting for it.
    pub(crate) async fn decide(
        &self,
        bearer: &Bearer,
        id: &str,
        decision: Decision,
    ) -> Result<Arc<ApprovalRequest>, Refusal> {
        let request = self.held_call(bearer, id).await?;
        let by = format!("server: {}", bearer.token.principal);
        let answer = match decision {
            Decision::Approve => Answer::approval(by),
            Decision::Endorse if request.endorsable.is_empty() => {
                return Err(Refusal::invalid("this call has no value to endorse"));
            }
            Decision::Endorse => Answer::endorsement(by),
            Decision::Deny(reason) => Answer::denial(by, reason.map(Into::into)),
        };
        let (service, tenant) = (self.clone(), bearer.tenant.clone());
        self.detached(async move {
            let ids = [request.id.clone()];
            let handed_in = service.stored(move |it| Ok(it.journal.answer(&ids, answer))).await?;
            handed_in.map_err(Refusal::conflict)?;
            service.take_up_answers(&tenant, &request.run).await;
            Ok(request)
        })
        .await
    }
}
