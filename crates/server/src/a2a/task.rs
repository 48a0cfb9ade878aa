//! A run in A2A's terms.

use a2a::{
    Artifact, Message, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent,
};
use chrono::DateTime;
use remuda_journal::Report;
use remuda_types::Status;
use serde_json::json;

use crate::{
    service::{Found, Standing},
    steps,
};

pub(super) fn state(standing: Standing) -> TaskState {
    match standing {
        Standing::Running | Standing::Paused | Standing::Interrupted => TaskState::Working,
        Standing::Ended(Status::Waiting) => TaskState::InputRequired,
        Standing::Ended(Status::Completed) => TaskState::Completed,
        Standing::Ended(Status::Failed | Status::Stopped) => TaskState::Failed,
        Standing::Ended(Status::Cancelled) => TaskState::Canceled,
    }
}

fn said(task: &str, context: &str, parts: Vec<Part>) -> Message {
    Message {
        task_id: Some(task.into()),
        context_id: Some(context.into()),
        ..Message::new(Role::Agent, parts)
    }
}

pub(super) fn task(found: &Found, report: &Report) -> Task {
    let (standing, id, context) = (found.standing(), &*found.id().0, &*found.stored.thread);
    let mut parts = vec![Part::text(steps::ending(standing, report))];
    if standing == Standing::Ended(Status::Waiting) {
        parts.push(Part::data(json!({"approvals": report.approvals})));
    }
    let is_plain = matches!(standing, Standing::Running | Standing::Ended(Status::Completed));
    let answer = |text: &remuda_types::Text| Artifact {
        artifact_id: "answer".into(),
        name: Some(
            if report.status == Status::Completed { "answer" } else { "partial answer" }.into(),
        ),
        description: None,
        parts: vec![Part::text(&**text)],
        metadata: None,
        extensions: None,
    };
    let label = report.results.first().map(|only| only.label);
    let own = json!({
        "status": standing, "reason": report.reason, "label": label, "usage": report.usage, "simulated": report.simulated,
    });
    Task {
        id: id.into(),
        context_id: context.into(),
        status: TaskStatus {
            state: state(standing),
            message: (!is_plain).then(|| said(id, context, parts)),
            timestamp: DateTime::from_timestamp_millis(found.stored.row.updated_unix_ms as i64),
        },
        artifacts: report
            .output
            .as_ref()
            .filter(|_| standing.is_final())
            .map(|text| vec![answer(text)]),
        history: None,
        metadata: Some([("remuda".into(), own)].into()),
    }
}

/// That a task is at work, in these `words`.
pub(super) fn progress(task: &Task, words: String) -> StreamResponse {
    let message = Some(said(&task.id, &task.context_id, vec![Part::text(words)]));
    let status = TaskStatus { state: TaskState::Working, message, timestamp: None };
    let (task_id, context_id) = (task.id.clone(), task.context_id.clone());
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id,
        context_id,
        status,
        metadata: None,
    })
}

/// The last events of a stream: the task's answer, and then where it stands.
pub(super) fn closing(
    Task { id, context_id, status, artifacts, metadata, .. }: Task,
) -> Vec<StreamResponse> {
    let answer = |artifact| {
        let (task_id, context_id, last_chunk) = (id.clone(), context_id.clone(), Some(true));
        TaskArtifactUpdateEvent {
            task_id,
            context_id,
            artifact,
            append: None,
            last_chunk,
            metadata: None,
        }
    };
    let mut events: Vec<_> =
        artifacts.into_iter().flatten().map(answer).map(StreamResponse::ArtifactUpdate).collect();
    events.push(StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id: id,
        context_id,
        status,
        metadata,
    }));
    events
}
