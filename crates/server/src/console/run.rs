//! The page of one run.

use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use remuda_journal::{History, JournalError, Report, history::Showing};
use remuda_telemetry::Spans;
use remuda_types::{RunId, Status, TaskId, Tracing, unix_ms};
use remuda_views::{
    Waterfall,
    figure::{counted, dollars, seconds, short},
    html,
    live::{Board, Scene, burn_down, meters, transcripts},
    page::{Html, Tone, coded, section},
};
use serde::Deserialize;

use super::{
    class, markup,
    pages::{ago, call_card, composer},
};
use crate::{
    Right, Service,
    http::{
        guard::text,
        request::{Path, Query},
    },
    refusal::Refusal,
    service::{Bearer, Found, Standing},
};

/// A longer run opens on its table of agents, since a waterfall reads all of its events each time.
const FEW_EVENTS: u64 = 2000;
const MOST_TASKS: usize = 300;
const MOST_CALLS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tab {
    Waterfall,
    Agents,
    Transcripts,
}

#[derive(Deserialize)]
pub(crate) struct Part {
    tab: Option<Tab>,
    task: Option<u64>,
}

pub(crate) async fn run(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
    Path(run): Path<String>,
    Query(part): Query<Part>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let found = service.read(&bearer, &run).await?;
    let (standing, events) = (found.standing(), found.stored.events);
    let version = format!("\"{events}-{}-{}\"", standing.as_str(), unix_ms() / 60_000);
    if found.live.is_none() && text(&headers, "if-none-match") == Some(&version) {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }
    let report = service.report(&found).await?;
    let mut page = heading(&bearer, &found, &report);
    page += outcome(&bearer, &found, &report);

    let (is_live, may_control) = (found.live.is_some(), bearer.may(Right::Control));
    let shared = is_live.then(|| service.engine.tripped_breakers());
    let gather = |board: &Board| {
        let totals = board.summary().totals();
        let budget = html!("{}{}", burn_down(board), meters(&totals.limits, &totals.usage));
        (board.summary().session().cast.clone(), board.traffic(), board.tripped_breakers(), budget)
    };
    let (cast, traffic, last_known, budget) = service.board(&found, gather).await?;
    let (team, breakers) = (service.engine.team(), &shared.unwrap_or(last_known));
    let scene =
        Scene { team, cast: &cast, traffic: &traffic, breakers, can_stop: is_live && may_control };
    page += html!(
        "<div class=\"stage\">{}{}</div>",
        section("The team", &scene.graph()),
        section("Budget", &budget)
    );

    let tab = part.tab.unwrap_or(if events > FEW_EVENTS { Tab::Agents } else { Tab::Waterfall });
    let (id, may_inspect) = (found.id().clone(), bearer.may(Right::Inspect));
    page += tabs(&id, tab, may_inspect);
    let body = match tab {
        Tab::Agents => html!("<section>{}</section>", scene.table()),
        Tab::Waterfall => {
            service.stored(move |it| waterfall(it, &id, is_live, may_inspect)).await?
        }
        Tab::Transcripts => {
            bearer.needs(Right::Inspect)?;
            service.stored(move |it| talk(it, &id, TaskId(part.task.unwrap_or(0)))).await?
        }
    };
    page += html!("<div id=\"tab-{}\" class=\"tab\">{}</div>", tab as u8, body);
    Ok(([(header::ETAG, version)], markup(&page)).into_response())
}

fn heading(bearer: &Bearer, found: &Found, report: &Report) -> Html {
    let (row, standing) = (&found.stored.row, found.standing());
    let orders: &[_] = match standing {
        _ if !bearer.may(Right::Control) => &[],
        Standing::Running | Standing::Ended(Status::Waiting) => {
            &[("pause", "Pause"), ("cancel", "Stop run")]
        }
        Standing::Paused | Standing::Interrupted => &[("resume", "Resume"), ("cancel", "Stop run")],
        Standing::Ended(Status::Completed) => &[],
        Standing::Ended(_) => &[("resume", "Resume")],
    };
    let button = |(order, word): &(&str, &str)| html!("<button id=\"{order}\" data-post=\"/v1/runs/{}/{order}\">{}</button>", row.run, word; order = order);
    let usage = &report.usage;
    let facts = [
        Some(seconds(report.elapsed.as_secs_f64())),
        Some(format!("{} tokens", short(usage.tokens() as f64))),
        (usage.usd.nanos > 0).then(|| dollars(usage.usd.dollars())),
        Some(counted(report.agents.values().map(|agent| agent.tasks).sum(), "task")),
        report.simulated.then(|| "simulated model".into()),
        Some(format!(
            "started {} by {}",
            ago(row.started_unix_ms),
            row.principal.as_deref().unwrap_or_default()
        )),
    ];
    html!(
        "<header class=\"title\"><div><h1>{}</h1><p class=\"muted\"><span id=\"status\" class=\"badge {}\">{}</span> {} · <code>{}</code></p></div>\
         <div class=\"orders\">{}</div></header>",
        row.task,
        class(standing),
        standing.as_str(),
        facts.into_iter().flatten().collect::<Vec<_>>().join(" · "),
        row.run,
        orders.iter().map(button).collect::<Html>()
    )
}

/// Why the run ended or waits, and its answer.
fn outcome(bearer: &Bearer, found: &Found, report: &Report) -> Html {
    let (standing, mut all) = (found.standing(), Html::default());
    if let Some(why) = report.detail.as_ref().or(report.reason.as_ref()) {
        all += html!("<p class=\"note {}\">{}</p>", Tone::from(report.status), coded(why));
    }
    for alert in report.alerts.iter().rev().take(3) {
        all += html!(
            "<p class=\"note warn\"><code>{}</code> {}</p>",
            alert.rule,
            coded(&alert.message)
        );
    }
    if standing != Standing::Ended(Status::Cancelled) {
        let cards = report.approvals.iter().take(MOST_CALLS);
        all += cards.map(|request| call_card(bearer, request, &Html::default())).collect();
    }
    if let Some(answer) = report.output.as_ref().filter(|_| standing.is_final()) {
        let is_own = found.stored.row.principal.as_ref() == Some(&bearer.token.principal);
        let follow_up = (is_own && bearer.may(Right::Run))
            .then(|| composer(&format!("/v1/runs/{}/follow-up", found.id()), "Follow up", "Send"));
        let title = if report.status == Status::Completed { "Answer" } else { "What was finished" };
        all += section(
            title,
            &html!("<pre id=\"answer\">{}</pre>{}", answer, follow_up.unwrap_or_default()),
        );
    }
    html!("<div id=\"outcome\" class=\"tab\">{}</div>", all)
}

fn tabs(run: &RunId, open: Tab, may_inspect: bool) -> Html {
    let all =
        [(Tab::Waterfall, "Waterfall"), (Tab::Agents, "Agents"), (Tab::Transcripts, "Transcripts")];
    let link = |(tab, name): (Tab, &str)| {
        html!(
            "<a href=\"#/runs/{}?tab={}\" aria-current=\"{}\">{}</a>",
            run,
            name.to_lowercase(),
            tab == open,
            name
        )
    };
    let shown = all.into_iter().filter(|(tab, _)| may_inspect || *tab != Tab::Transcripts);
    html!("<nav class=\"tabs\">{}</nav>", shown.map(link).collect::<Html>())
}

fn waterfall(
    service: &Service,
    run: &RunId,
    is_running: bool,
    may_inspect: bool,
) -> Result<Html, JournalError> {
    let (mut fold, mut spans) = (Spans::new(run.clone(), Tracing::default()), Vec::new());
    service.walk(run, |event| fold.apply(event, &mut spans))?;
    fold.close(&mut spans);
    let (session, masker) = (&*service.journal.session(run)?, &service.options.masker);
    let waterfall = Waterfall {
        run,
        session,
        is_running,
        input: None,
        task: None,
        content: false,
        reasons: may_inspect,
        mask: &|text| masker.mask(text),
    };
    Ok(waterfall.embedded(spans).unwrap_or_default())
}

fn talk(service: &Service, run: &RunId, task: TaskId) -> Result<Html, JournalError> {
    let (history, masker) = (History::read(&service.journal, run)?, &service.options.masker);
    let all = Showing { input: None, task: None, transcripts: false, limit: MOST_TASKS };
    let one = history.show(Showing { task: Some(task), ..all }, masker).ok();
    let body = match one.as_ref().and_then(|one| one.tasks.first()) {
        Some(open) => transcripts(
            &history.show(all, masker)?,
            open,
            &format!("#/runs/{run}?tab=transcripts&task="),
        ),
        None => html!("<p class=\"muted\">The run has no task {}.</p>", task.0),
    };
    Ok(html!("<section>{}</section>", body))
}
