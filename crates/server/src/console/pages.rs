//! The side bar, the first page and the inbox.

use axum::{Extension, extract::State, response};
use remuda_journal::RunFilter;
use remuda_types::{ApprovalRequest, unix_ms};
use remuda_views::{
    figure::{counted, dollars, number, short, wait},
    html,
    live::{Scene, Traffic, held_call, meters},
    page::{Html, Tone, badge, figures, section},
};

use super::{class, markup};
use crate::{
    Right, Service,
    refusal::Refusal,
    service::{Bearer, Found},
};

const MOST_RUNS: usize = 40;
const MOST_CALLS: usize = 50;

type Page = Result<response::Html<String>, Refusal>;

/// How many calls wait for `bearer`, in words. There are none for one who cannot approve.
async fn count_held(service: &Service, bearer: &Bearer) -> Result<Option<String>, Refusal> {
    if !bearer.may(Right::Approve) {
        return Ok(None);
    }
    Ok(match service.held(bearer, 0, MOST_CALLS + 1).await?.len() {
        0 => None,
        count @ ..=MOST_CALLS => Some(count.to_string()),
        _ => Some(format!("{MOST_CALLS}+")),
    })
}

pub(super) fn ago(then_unix_ms: u64) -> String {
    match unix_ms().saturating_sub(then_unix_ms) / 60_000 {
        0 => "just now".into(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

pub(crate) async fn side(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
) -> Page {
    let runs = match bearer.may(Right::Read) {
        true => service.reach(&bearer, RunFilter::default(), MOST_RUNS).await?,
        false => Vec::new(),
    };
    let item = |found: &Found| {
        let (row, standing) = (&found.stored.row, found.standing());
        html!(
            "<a id=\"run-{run}\" href=\"#/runs/{run}\" class=\"run {}\"><span>{}</span><small>{} · {}</small></a>",
            class(standing), row.task, standing.as_str(), ago(row.started_unix_ms); run = row.run
        )
    };
    let held =
        count_held(&service, &bearer).await?.map(|count| html!("<b id=\"held\">{}</b>", count));
    let inbox = bearer
        .may(Right::Approve)
        .then(|| html!("<a href=\"#/approvals\">Approvals {}</a>", held.unwrap_or_default()));
    Ok(markup(&html!(
        "<header><p class=\"kind\">Remuda</p><h2 id=\"team\">{}</h2></header><nav><a href=\"#/\">Overview</a>{}</nav>\
         <div class=\"runs\">{}</div><footer><span>{} · {}</span><button class=\"small\" data-leave>Sign out</button></footer>",
        service.team(),
        inbox.unwrap_or_default(),
        runs.iter().map(item).collect::<Html>(),
        bearer.token.principal,
        bearer.tenant.name
    )))
}

/// A box to type a task in, which is posted to `path`.
pub(super) fn composer(path: &str, hint: &str, verb: &str) -> Html {
    html!(
        "<form class=\"composer\" id=\"composer\"><textarea name=\"task\" rows=\"2\" required placeholder=\"{hint}\" aria-label=\"{hint}\"></textarea>\
         <button class=\"primary\" data-post=\"{}\" data-open>{}</button></form>",
        path, verb; hint = hint
    )
}

pub(crate) async fn home(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
) -> Page {
    let (team, purse) = (service.engine.team(), &bearer.tenant.purse);
    let under_way = if bearer.may(Right::Read) { service.under_way(&bearer) } else { Vec::new() };
    let mut traffic = Traffic::default();
    under_way.iter().for_each(|live| traffic += live.board(|board| board.traffic()));
    let breakers = service.engine.tripped_breakers();
    let scene = Scene {
        team,
        cast: &service.cast,
        traffic: &traffic,
        breakers: &breakers,
        can_stop: false,
    };

    let simulated = service.engine.is_simulated().then(|| badge(Tone::Warn, "simulated model"));
    let mut page = html!(
        "<header><h1>{}</h1><p class=\"muted\">{} {}</p></header>",
        service.team(),
        team.spec().description.as_deref().unwrap_or_default(),
        simulated.unwrap_or_default()
    );
    if bearer.may(Right::Run) {
        page += composer("/v1/runs", "Give the team a task", "Start");
    }
    let (spent, held) = (service.spent(&bearer).await?, count_held(&service, &bearer).await?);
    let held = bearer
        .may(Right::Approve)
        .then(|| ("Held calls", held.unwrap_or("0".into()), "for a person".into()));
    let cost =
        (spent.usd.nanos > 0).then(|| ("Cost", dollars(spent.usd.dollars()), "this period".into()));
    let runs = ("Runs", number(under_way.len() as u64), "under way".into());
    let calls = ("Model calls", number(spent.model_calls), counted(spent.tool_calls, "tool call"));
    let tokens = ("Tokens", short(spent.tokens() as f64), "this period".into());
    page += figures([runs].into_iter().chain(held).chain([calls, tokens]).chain(cost));

    let left = purse.renews_unix_ms().saturating_sub(unix_ms());
    let budget = html!(
        "{}<small class=\"muted\">For all runs of <b>{}</b>. It is renewed within {}.</small>",
        meters(&purse.budget.limits, &spent),
        bearer.tenant.name,
        wait(left)
    );
    page += html!(
        "<div class=\"stage\">{}{}</div>",
        section("The team, over all runs under way", &scene.graph()),
        section("Budget", &budget)
    );
    Ok(markup(&page))
}

/// A held call, with the buttons to decide on it if `bearer` may.
pub(super) fn call_card(bearer: &Bearer, request: &ApprovalRequest, aside: &Html) -> Html {
    let values: Vec<_> = request.endorsable.iter().map(ToString::to_string).collect();
    let endorse = (!values.is_empty()).then(|| {
        html!("<label><input type=\"checkbox\" name=\"endorse\"> Accept for the rest of the run: <code>{}</code></label>", values.join("; "))
    });
    let controls = match bearer.may(Right::Approve) {
        true => html!(
            "<div class=\"decide\"><form><button class=\"primary\" data-post=\"/v1/approvals/{id}/approve\">Approve</button>{}</form>\
             <form><input name=\"reason\" placeholder=\"A reason, for the agent\" aria-label=\"A reason, for the agent\">\
             <button data-post=\"/v1/approvals/{id}/deny\">Deny</button></form></div>",
            endorse.unwrap_or_default(); id = request.id
        ),
        false => html!("<p class=\"muted\">This token lacks the right <code>approve</code>.</p>"),
    };
    held_call(request, unix_ms(), &html!("{}{}", controls, aside))
}

pub(crate) async fn inbox(
    State(service): State<Service>,
    Extension(bearer): Extension<Bearer>,
) -> Page {
    let held = service.held(&bearer, 0, MOST_CALLS).await?;
    let card = |(_, request): &(_, std::sync::Arc<ApprovalRequest>)| {
        let link =
            html!("<p><a href=\"#/runs/{run}\">Open the run {run}</a></p>"; run = request.run);
        call_card(&bearer, request, &if bearer.may(Right::Read) { link } else { Html::default() })
    };
    let empty = held.is_empty().then(|| html!("<section class=\"empty\"><h2>Nothing waits for you</h2><p class=\"muted\">A call that the gate holds appears here.</p></section>"));
    Ok(markup(&html!(
        "<header><h1>Approvals</h1><p class=\"muted\">Oldest first. An approval lets exactly the call that is shown run, once.</p></header>{}{}",
        held.iter().map(card).collect::<Html>(),
        empty.unwrap_or_default()
    )))
}
