//! Metrics in Prometheus's text format. Every label is a tenant's name or a word of Remuda's, so no
//! caller can add a series.

use std::{
    collections::BTreeMap,
    fmt::{Display, Write},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use remuda_journal::JournalError;
use remuda_types::{Event, EventKind, Limits, Usage, Verdict};

use crate::{
    Service,
    service::{Purse, Standing, Tenant},
};

const BUCKETS: [f64; 9] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, f64::INFINITY];

/// What one tenant's runs have done since the server started.
#[derive(Default)]
pub(crate) struct Counts(Mutex<Tally>);

#[derive(Clone, Default)]
struct Tally {
    started: u64,
    ended: BTreeMap<Standing, u64>,
    usage: Usage,
    held: u64,
    denied: u64,
}

impl Counts {
    pub(crate) fn apply(&self, event: &Event) {
        match &event.kind {
            EventKind::RunStarted { .. } => self.0.lock().started += 1,
            EventKind::ApprovalRequested { .. } => self.0.lock().held += 1,
            EventKind::CallDecided { verdict: Verdict::Deny, .. } => self.0.lock().denied += 1,
            other => other.usage().into_iter().for_each(|usage| self.0.lock().usage += usage),
        }
    }

    pub(crate) fn ended(&self, standing: Standing) {
        *self.0.lock().ended.entry(standing).or_default() += 1;
    }
}

/// The requests that have been answered, by tenant, route and status. A stranger's tenant is empty.
#[derive(Default)]
pub(crate) struct Requests(Mutex<BTreeMap<(remuda_types::Text, &'static str, u16), Histogram>>);

#[derive(Clone, Default)]
struct Histogram {
    within: [u64; BUCKETS.len()],
    seconds: f64,
}

impl Requests {
    pub(crate) fn note(
        &self,
        tenant: Option<&Tenant>,
        route: &'static str,
        status: u16,
        took: Duration,
    ) {
        let key = (tenant.map(|tenant| tenant.name.clone()).unwrap_or_default(), route, status);
        let (mut all, seconds) = (self.0.lock(), took.as_secs_f64());
        let histogram = all.entry(key).or_default();
        histogram.seconds += seconds;
        let buckets = histogram.within.iter_mut().zip(BUCKETS);
        buckets.filter(|(_, bound)| seconds <= *bound).for_each(|(count, _)| *count += 1);
    }
}

/// Each family's heading and lines. The format wants the lines of one family together.
#[derive(Default)]
struct Page(indexmap::IndexMap<&'static str, String>);

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut String {
        let heading = || format!("# HELP remuda_{name} {help}\n# TYPE remuda_{name} {kind}\n");
        self.0.entry(name).or_insert_with(heading)
    }

    fn put(&mut self, name: &'static str, help: &str, labels: &str, value: impl Display) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.family(name, kind, help), "remuda_{name}{{{labels}}} {value}");
    }

    fn budget(&mut self, labels: &str, purse: &Purse, spent: Usage) {
        let Limits { tokens, usd, model_calls, tool_calls } = purse.budget.limits;
        let count = |count: u64| count as f64;
        let rows = [
            ("tokens", tokens.map(count), count(spent.tokens())),
            ("usd", usd.map(|usd| usd.dollars()), spent.usd.dollars()),
            ("model_calls", model_calls.map(count), count(spent.model_calls)),
            ("tool_calls", tool_calls.map(count), count(spent.tool_calls)),
        ];
        for (resource, limit, spent) in rows {
            let labels = format!("{labels},resource=\"{resource}\"");
            self.put("budget_spent", "What has been spent in this period.", &labels, spent);
            if let Some(limit) = limit {
                self.put("budget_limit", "What may be spent in each period.", &labels, limit);
            }
        }
    }

    fn tenant(&mut self, tenant: &Tenant, spent: Usage) {
        let own = format!("tenant=\"{}\"", tenant.name);
        let Tally { started, ended, usage, held, denied } = tenant.counts.0.lock().clone();
        self.put("runs_started_total", "Runs that were accepted.", &own, started);
        for (standing, count) in ended {
            let labels = format!("{own},status=\"{}\"", standing.as_str());
            self.put(
                "sessions_ended_total",
                "Times that a run ended or came to rest.",
                &labels,
                count,
            );
        }
        self.put("runs_under_way", "Runs that are working.", &own, tenant.runs.taken());
        self.put(
            "requests_open",
            "Open requests, streams included.",
            &own,
            tenant.requests.taken(),
        );
        for (kind, count) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
            self.put("tokens_total", "Tokens charged.", &format!("{own},kind=\"{kind}\""), count);
        }
        self.put("cost_usd_total", "US dollars charged.", &own, usage.usd.dollars());
        self.put("model_calls_total", "Requests to models.", &own, usage.model_calls);
        self.put("tool_calls_total", "Tool calls that ran.", &own, usage.tool_calls);
        self.put("calls_held_total", "Calls that were held for a person.", &own, held);
        self.put("calls_denied_total", "Calls that the gate denied.", &own, denied);
        self.budget(&format!("scope=\"tenant\",{own}"), &tenant.purse, spent);
    }

    fn requests(&mut self, labels: &str, Histogram { within, seconds }: &Histogram) {
        let lines = self.family("request_seconds", "histogram", "The time until a response began.");
        for (bound, count) in BUCKETS.iter().zip(within) {
            let bound = bound.to_string().replace("inf", "+Inf");
            let _ =
                writeln!(lines, "remuda_request_seconds_bucket{{{labels},le=\"{bound}\"}} {count}");
        }
        let _ = writeln!(lines, "remuda_request_seconds_sum{{{labels}}} {seconds}");
        let _ = writeln!(
            lines,
            "remuda_request_seconds_count{{{labels}}} {}",
            within[BUCKETS.len() - 1]
        );
    }
}

impl Service {
    /// The metrics of one tenant, or else of the whole server.
    pub(crate) fn metrics(&self, only: Option<&Arc<Tenant>>) -> Result<String, JournalError> {
        let mut page = Page::default();
        let is_shown = |name: &str| only.is_none_or(|only| &*only.name == name);
        for tenant in self.tenants.values().filter(|tenant| is_shown(&tenant.name)) {
            page.tenant(tenant, tenant.purse.spent(&self.journal, self.tenancy(tenant))?);
        }
        if let (None, Some(pool)) = (only, &self.pool) {
            let spent = pool.spent(&self.journal, self.whole())?;
            page.budget("scope=\"pool\"", pool, spent);
        }
        for ((tenant, route, status), histogram) in self.requests.0.lock().iter() {
            if is_shown(tenant) {
                page.requests(
                    &format!("tenant=\"{tenant}\",route=\"{route}\",status=\"{status}\""),
                    histogram,
                );
            }
        }
        Ok(page.0.into_values().collect())
    }
}
