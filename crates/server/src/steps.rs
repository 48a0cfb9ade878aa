//! A run in a few sentences, for callers that are agents themselves. None quotes a model or a tool.

use futures_util::{Stream, TryStreamExt, future::ready};
use remuda_journal::Report;
use remuda_types::{Cast, Event, EventKind, RunId, Status};

use crate::{Service, refusal::Refusal, service::Standing};

/// The newest step of each handful of events from number `from` on, with its number.
pub(crate) fn of(
    service: &Service,
    run: &RunId,
    from: u64,
) -> impl Stream<Item = Result<(u64, String), Refusal>> + Send + use<> {
    let (pages, service) = (service.events(run, from), service.clone());
    pages.try_filter_map(move |page| {
        ready(Ok(page
            .iter()
            .rev()
            .find_map(|event| Some((event.seq, step(&service.cast, event)?)))))
    })
}

fn step(cast: &Cast, event: &Event) -> Option<String> {
    let agent = cast.agents.get(event.origin?.agent.index())?;
    Some(match &event.kind {
        EventKind::TaskStarted { .. } | EventKind::ModelRequested { .. } => {
            format!("{agent} is working")
        }
        EventKind::ToolStarted { tool, .. } => {
            format!("{agent} is using {}", cast.tools.get(tool.index())?.0)
        }
        _ => return None,
    })
}

/// Why a run has no whole answer.
pub(crate) fn ending(standing: Standing, report: &Report) -> String {
    let word = standing.as_str();
    match (standing, report.detail.as_ref().or(report.reason.as_ref())) {
        (Standing::Ended(Status::Waiting), _) => {
            let calls =
                report.approvals.iter().map(|call| format!("{} ({})", call.action, call.id));
            format!(
                "The run waits for a person to decide on: {}.",
                calls.collect::<Vec<_>>().join("; ")
            )
        }
        (Standing::Ended(_), Some(why)) => format!("The run ended as {word}: {why}"),
        (Standing::Ended(_), None) => format!("The run ended as {word}."),
        _ => format!("The run is {word}."),
    }
}
