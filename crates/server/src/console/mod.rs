//! The console. The server writes all of its markup, through the escaping of `remuda-views`; the script
//! only fetches pages with the token, lays them over the old ones, and posts to the API.

mod pages;
mod run;

use axum::{
    http::header,
    response::{Html, IntoResponse},
};
use remuda_types::Status;
use remuda_views::page::Tone;

pub(crate) use self::{
    pages::{home, inbox, side},
    run::run,
};
use crate::service::Standing;

pub(crate) async fn shell() -> Html<&'static str> {
    Html(include_str!("shell.html"))
}

pub(crate) async fn style() -> impl IntoResponse {
    let sheets = remuda_views::live::STYLES.concat() + include_str!("style.css");
    ([(header::CONTENT_TYPE, "text/css; charset=utf-8")], sheets)
}

pub(crate) async fn script() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], include_str!("script.js"))
}

fn markup(page: &remuda_views::page::Html) -> Html<String> {
    Html(page.as_markup().into())
}

/// The class that colours a run.
fn class(standing: Standing) -> String {
    match standing {
        Standing::Running => "c0 running".into(),
        Standing::Paused | Standing::Ended(Status::Cancelled) => Tone::Plain.to_string(),
        Standing::Interrupted => Tone::Warn.to_string(),
        Standing::Ended(status) => Tone::from(status).to_string(),
    }
}
