//! A2A's methods, for the bearer of one request.

use std::cmp::Reverse;

use a2a::*;
use a2a_server::{RequestHandler, ServiceParams};
use async_trait::async_trait;
use axum::http::StatusCode;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use remuda_journal::RunFilter;
use remuda_types::{RunId, Text, TraceContext};

use super::{message, task};
use crate::{
    Right, Service,
    http::request::cut,
    refusal::Refusal,
    service::{Ask, Bearer, Found, Order, Standing},
    steps,
};

const LARGEST_PAGE: i32 = 100;
const USUAL_PAGE: i32 = 50;
/// A list counts, and looks for matches among, no more runs than this.
const MOST_LISTED: usize = 10_000;

type Updates = BoxStream<'static, Result<StreamResponse, A2AError>>;

pub(super) struct Agent {
    pub(super) service: Service,
    pub(super) bearer: Bearer,
    pub(super) parent: Option<TraceContext>,
    /// A refusal that A2A has no error for.
    pub(super) refusal: Mutex<Option<Refusal>>,
}

impl Agent {
    fn refuse(&self, refusal: Refusal) -> A2AError {
        let code = match refusal.status {
            StatusCode::NOT_FOUND => error_code::TASK_NOT_FOUND,
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => {
                error_code::INVALID_PARAMS
            }
            StatusCode::CONFLICT => error_code::UNSUPPORTED_OPERATION,
            _ => {
                *self.refusal.lock() = Some(refusal.clone());
                error_code::INTERNAL_ERROR
            }
        };
        A2AError::new(code, refusal.message)
    }

    async fn find(&self, id: &str) -> Result<Found, A2AError> {
        self.service.read(&self.bearer, id).await.map_err(|it| self.refuse(it))
    }

    async fn task(&self, found: &Found) -> Result<Task, A2AError> {
        Ok(task::task(found, &self.service.report(found).await.map_err(|it| self.refuse(it))?))
    }

    /// Acts on a message. Gives its run, and how many events that had before.
    async fn take(
        &self,
        SendMessageRequest { message, configuration, .. }: SendMessageRequest,
    ) -> Result<(RunId, u64), A2AError> {
        if configuration.is_some_and(|it| it.task_push_notification_config.is_some()) {
            return Err(A2AError::push_notification_not_supported());
        }
        self.bearer.needs(Right::Read).map_err(|it| self.refuse(it))?;
        let given = |id: &Option<String>| id.as_deref().filter(|id| !id.is_empty()).map(Text::from);
        match (given(&message.task_id), given(&message.context_id)) {
            (Some(id), context) => self.decide(self.find(&id).await?, context, &message).await,
            (None, thread) => {
                let (task, data) = message::work(&message)?;
                let key = (!message.message_id.is_empty())
                    .then(|| format!("a2a:{}", message.message_id).into());
                let ask =
                    Ask { task, data, thread, key, parent: self.parent.clone(), ..Ask::default() };
                let started =
                    self.service.start(&self.bearer, ask).await.map_err(|it| self.refuse(it))?;
                Ok((started.run, 0))
            }
        }
    }

    async fn decide(
        &self,
        found: Found,
        context: Option<Text>,
        message: &Message,
    ) -> Result<(RunId, u64), A2AError> {
        if context.is_some_and(|context| context != found.stored.thread) {
            return Err(A2AError::invalid_params("the task belongs to another context"));
        }
        if found.standing().is_final() {
            return Err(A2AError::unsupported_operation(
                "the task has ended: send its `contextId` with no `taskId` to follow it up",
            ));
        }
        let decisions = message::decisions(message)?;
        self.bearer.needs(Right::Approve).map_err(|it| self.refuse(it))?;
        let held = self.service.report(&found).await.map_err(|it| self.refuse(it))?.approvals;
        if !decisions.iter().all(|(id, _)| held.iter().any(|call| call.id == *id)) {
            return Err(A2AError::invalid_params("the task holds no call with that id"));
        }
        for (id, decision) in decisions {
            self.service.decide(&self.bearer, &id, decision).await.map_err(|it| self.refuse(it))?;
        }
        Ok((found.id().clone(), found.stored.events))
    }

    /// The task as it is, its steps from event `from` on, and how it comes to rest.
    async fn follow(&self, found: Found, from: u64) -> Result<Updates, A2AError> {
        let first = self.task(&found).await?;
        let opening = stream::iter([Ok(StreamResponse::Task(first.clone()))]);
        if matches!(found.standing(), Standing::Ended(_)) {
            return Ok(opening.boxed());
        }
        let (service, bearer) = (self.service.clone(), self.bearer.clone());
        // With an event to give, the stream ends at the run's next rest, even if that has just come.
        let from = if found.live.is_some() { from.saturating_sub(1) } else { found.stored.events };
        let steps = steps::of(&service, found.id(), from)
            .map_ok(move |(_, words)| task::progress(&first, words));
        let closing = async move {
            let found = service.read(&bearer, &found.id().0).await?;
            let events = task::closing(task::task(&found, &service.report(&found).await?));
            Ok::<_, Refusal>(stream::iter(events).map(Ok))
        };
        let rest = steps.chain(stream::once(closing).try_flatten());
        Ok(opening.chain(rest.map_err(|refusal| A2AError::internal(refusal.message))).boxed())
    }
}

/// A2A lists tasks by their last change, not by their start.
fn recency(found: &Found) -> (u64, i64) {
    (found.stored.row.updated_unix_ms, found.stored.place)
}

fn token(last: &Found) -> String {
    let (time, place) = recency(last);
    format!("{time}-{place}")
}

fn read_token(token: &str) -> Result<(u64, i64), A2AError> {
    let read =
        token.split_once('-').and_then(|(time, place)| time.parse().ok().zip(place.parse().ok()));
    read.ok_or_else(|| A2AError::invalid_params("`pageToken` is not one that this agent gave"))
}

#[async_trait]
impl RequestHandler for Agent {
    async fn send_message(
        &self,
        _: &ServiceParams,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse, A2AError> {
        let waits =
            request.configuration.as_ref().and_then(|it| it.return_immediately) != Some(true);
        let (run, _) = self.take(request).await?;
        if waits {
            self.service.rest(&run).await;
        }
        self.task(&self.find(&run.0).await?).await.map(SendMessageResponse::Task)
    }

    async fn send_streaming_message(
        &self,
        _: &ServiceParams,
        request: SendMessageRequest,
    ) -> Result<Updates, A2AError> {
        let (run, from) = self.take(request).await?;
        self.follow(self.find(&run.0).await?, from).await
    }

    async fn get_task(&self, _: &ServiceParams, request: GetTaskRequest) -> Result<Task, A2AError> {
        self.task(&self.find(&request.id).await?).await
    }

    async fn list_tasks(
        &self,
        _: &ServiceParams,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse, A2AError> {
        self.bearer.needs(Right::Read).map_err(|it| self.refuse(it))?;
        let page_size = Some(request.page_size.unwrap_or(USUAL_PAGE))
            .filter(|size| (1..=LARGEST_PAGE).contains(size));
        let page_size = page_size.ok_or_else(|| {
            A2AError::invalid_params(format!("`pageSize` must be from 1 to {LARGEST_PAGE}"))
        })?;
        let before = request.page_token.as_deref().filter(|token| !token.is_empty());
        let before = before.map(read_token).transpose()?;
        let thread = request.context_id.filter(|id| !id.is_empty()).map(Text::from);
        let runs = self
            .service
            .reach(&self.bearer, RunFilter { thread, ..RunFilter::default() }, MOST_LISTED)
            .await;
        let mut runs = runs.map_err(|it| self.refuse(it))?;
        let wanted = request.status.filter(|state| *state != TaskState::Unspecified);
        let since = request.status_timestamp_after.map_or(0, |time| time.timestamp_millis());
        runs.retain(|found| {
            wanted.as_ref().is_none_or(|wanted| *wanted == task::state(found.standing()))
                && found.stored.row.updated_unix_ms as i64 >= since
        });
        let total_size = runs.len() as i32;
        runs.retain(|found| before.is_none_or(|before| recency(found) < before));
        runs.sort_by_key(|found| Reverse(recency(found)));
        let next = cut(&mut runs, page_size as usize, token);
        let mut tasks = Vec::new();
        for found in &runs {
            let task = self.task(found).await?;
            tasks.push(Task {
                artifacts: task.artifacts.filter(|_| request.include_artifacts == Some(true)),
                ..task
            });
        }
        Ok(ListTasksResponse {
            tasks,
            next_page_token: next.unwrap_or_default(),
            page_size,
            total_size,
        })
    }

    async fn cancel_task(
        &self,
        _: &ServiceParams,
        request: CancelTaskRequest,
    ) -> Result<Task, A2AError> {
        self.find(&request.id).await?;
        match self.service.steer(&self.bearer, &request.id, Order::Cancel).await {
            Ok(found) => self.task(&found).await,
            Err(refusal) if refusal.status == StatusCode::CONFLICT => {
                Err(A2AError::task_not_cancelable(&request.id))
            }
            Err(refusal) => Err(self.refuse(refusal)),
        }
    }

    async fn subscribe_to_task(
        &self,
        _: &ServiceParams,
        request: SubscribeToTaskRequest,
    ) -> Result<Updates, A2AError> {
        let found = self.find(&request.id).await?;
        if found.standing().is_final() {
            return Err(A2AError::unsupported_operation("the task has ended"));
        }
        let from = found.stored.events;
        self.follow(found, from).await
    }

    async fn create_push_config(
        &self,
        _: &ServiceParams,
        _: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn get_push_config(
        &self,
        _: &ServiceParams,
        _: GetTaskPushNotificationConfigRequest,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn list_push_configs(
        &self,
        _: &ServiceParams,
        _: ListTaskPushNotificationConfigsRequest,
    ) -> Result<ListTaskPushNotificationConfigsResponse, A2AError> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn delete_push_config(
        &self,
        _: &ServiceParams,
        _: DeleteTaskPushNotificationConfigRequest,
    ) -> Result<(), A2AError> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn get_extended_agent_card(
        &self,
        _: &ServiceParams,
        _: GetExtendedAgentCardRequest,
    ) -> Result<AgentCard, A2AError> {
        Err(A2AError::unsupported_operation("this agent has no extended card"))
    }
}
