//! `web_search`.

use http::StatusCode;
use serde_json::Value;
use url::Url;

use super::WebTool;
use crate::Output;

const MAX_QUERY_BYTES: usize = 1000;
const MAX_RESULTS: usize = 10;
const SUMMARY_BYTES: usize = 500;

impl WebTool {
    pub(super) async fn search(&self, endpoint: &Url, query: &str) -> Result<String, Output> {
        if query.trim().is_empty() || query.len() > MAX_QUERY_BYTES {
            return Err(Output::refused(format!(
                "A query must have 1 to {MAX_QUERY_BYTES} bytes."
            )));
        }
        let mut url = endpoint.clone();
        let own = endpoint.query_pairs().filter(|(name, _)| name != "q" && name != "format");
        url.query_pairs_mut()
            .clear()
            .extend_pairs(own)
            .extend_pairs([("q", query), ("format", "json")]);
        let response = self.client.get(&url, Some(&self.credentials)).await?;
        let status = response.status();
        if !status.is_success() {
            let hint = match status {
                StatusCode::FORBIDDEN => {
                    " SearXNG does that unless `json` is among its `search.formats`."
                }
                _ if status.is_redirection() => " No redirect is followed.",
                _ => "",
            };
            return Err(Output::error(format!("The search endpoint answered {status}.{hint}")));
        }
        let answer: Value =
            serde_json::from_slice(&self.client.body(response).await?).unwrap_or_default();
        let results = answer["results"].as_array().ok_or_else(|| {
            Output::error("The search endpoint did not answer with JSON that has `results`.")
        })?;
        let linked = results.iter().filter(|result| result["url"].is_string());
        let listed: Vec<_> =
            linked.take(MAX_RESULTS).zip(1..).map(|(result, rank)| entry(rank, result)).collect();
        match answer["unresponsive_engines"].as_array() {
            _ if !listed.is_empty() => Ok(listed.join("\n\n")),
            Some(failed) if !failed.is_empty() => Err(Output::error(
                "Nothing was found, but some of the search engines did not answer.",
            )),
            _ => Ok("Nothing was found.".into()),
        }
    }
}

/// Each field is kept to a line, so that one result cannot pass for two.
fn entry(rank: usize, result: &Value) -> String {
    let line = |name: &str| {
        result[name].as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let summary = line("content");
    let summary = &summary[..summary.floor_char_boundary(SUMMARY_BYTES)];
    format!("{rank}. {}\n   {}\n   {summary}", line("title"), line("url")).trim_end().into()
}
