//! Trace context on its way in and out, and sampling.

use remuda::{Agent, Effect, Task, Telemetry, Tool, TraceContext};
use serde_json::{Value, json};
use tracing::{Instrument, info_span};
use tracing_subscriber::layer::SubscriberExt;

use super::Backend;
use crate::engine::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN: &str = "00f067aa0ba902b7";

fn parent(flags: &str) -> String {
    format!("00-{TRACE}-{SPAN}-{flags}")
}

#[test]
fn only_a_well_formed_traceparent_is_read() {
    let good = parent("01");
    for (text, read) in [
        (good.clone(), Some(&good)),
        (format!(" {}\r\n", good.to_uppercase()), Some(&good)),
        (parent("03"), Some(&good)),
        (format!("07-{TRACE}-{SPAN}-01-more"), Some(&good)),
        (format!("{good}-more"), None),
        (format!("ff-{TRACE}-{SPAN}-01"), None),
        (format!("00-{}-{SPAN}-01", "0".repeat(32)), None),
        (format!("00-{TRACE}-{}-01", "0".repeat(16)), None),
        (format!("00-{TRACE}-+{}-01", &SPAN[1..]), None),
        (format!("00-{TRACE}-{SPAN}"), None),
        ("é".repeat(30), None),
    ] {
        assert_eq!(
            TraceContext::parse(&text).map(|span| span.to_string()).as_ref(),
            read,
            "{text}"
        );
    }
    for state in ["a=1\r\nx-evil: 1", &"a".repeat(513), ""] {
        assert_eq!(TraceContext::parse(&good).unwrap().with_state(state).state(), None);
    }
}

#[tokio::test]
async fn a_parent_comes_in_and_goes_out_to_the_provider_with_its_state() {
    let backend = Backend::new(&[("TRACEPARENT", &parent("01")), ("TRACESTATE", "acme=7")]);
    let rig = backend.trace(wired("", wire_relay)).build();
    let ran = rig.run("go").await;
    let spans = backend.spans();
    let [root] = spans.roots()[..] else { panic!("{}", spans.tree()) };
    assert_eq!((&*root.trace, &*root.parent), (TRACE, SPAN));
    let headers = &ran.requests("lead")[0].headers;
    assert_eq!(
        [&headers["traceparent"], &headers["tracestate"]],
        [&*spans.one("chat").traceparent(), "acme=7"]
    );

    rig.finish(rig.engine.run("go").parent(TraceContext::new(1, 2, true).unwrap())).await;
    assert_eq!(backend.spans().roots()[1].parent, "0000000000000002");
}

#[tokio::test]
async fn without_its_propagator_spans_are_exported_and_no_context_crosses() {
    for (propagators, crosses) in [("none", false), ("b3", false), ("baggage, TraceContext", true)]
    {
        let backend =
            Backend::new(&[("TRACEPARENT", &parent("01")), ("OTEL_PROPAGATORS", propagators)]);
        let ran = backend.trace(wired("", wire_relay)).run("go").await;
        let is_sent = ran.requests("lead")[0].headers.contains_key("traceparent");
        let is_taken = backend.spans().one("chat").trace == TRACE;
        assert_eq!((is_sent, is_taken), (crosses, crosses), "{propagators}");
    }
}

#[tokio::test]
async fn with_no_endpoint_nothing_goes_out() {
    let variables =
        [("TRACEPARENT", &*parent("01")), ("OTEL_TRACES_SAMPLER", "one that another program has")];
    let telemetry = Telemetry::from_variables(variables).unwrap();
    let ran = wired("", wire_relay).with(|team| team.telemetry(telemetry.clone())).run("go").await;
    assert!(!ran.requests("lead")[0].headers.contains_key("traceparent"));
    assert_eq!(telemetry.flush().await, remuda::Delivery::default());
}

#[tokio::test]
async fn what_is_exported_is_what_providers_are_told_is_sampled() {
    for (sampler, ratio, flags, kept) in [
        ("parentbased_traceidratio", "0.25", None, 8..=45),
        ("parentbased_traceidratio", "0.25", Some("01"), 8..=45),
        ("parentbased_always_on", "", Some("00"), 0..=0),
        ("always_on", "", Some("00"), 100..=100),
        ("always_off", "", Some("01"), 0..=0),
    ] {
        let parent = flags.map(parent).unwrap_or_default();
        let backend = Backend::new(&[
            ("OTEL_TRACES_SAMPLER", sampler),
            ("OTEL_TRACES_SAMPLER_ARG", ratio),
            ("TRACEPARENT", &parent),
        ]);
        let ran = backend.trace(wired("", wire_relay)).batch(100).await;
        let (spans, requests) = (backend.spans(), ran.requests("lead"));
        let told = requests.iter().map(|request| request.headers["traceparent"].to_str().unwrap());
        let mut told: Vec<_> = told.filter(|span| span.ends_with("-01")).collect();
        let mut exported: Vec<_> =
            spans.all("chat").into_iter().map(super::Span::traceparent).collect();
        told.sort_unstable();
        exported.sort_unstable();
        assert!(told == exported && kept.contains(&told.len()), "{sampler} {flags:?}: {told:?}");
        assert_eq!(spans.all("invoke_").len(), 2 * told.len());
        // Metrics count every request, sampled or not.
        assert_eq!(backend.receiver.got().metrics["gen_ai.client.inference.duration"][0].1, 100.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_programs_own_spans_go_above_the_run_and_beneath_its_tools_and_agents() {
    let backend = Backend::new(&[]);
    let _scoped = tracing::subscriber::set_default(
        tracing_subscriber::registry().with(backend.telemetry.layer()),
    );
    let query = Tool::new("Asks.", async |_: serde_json::Map<String, Value>| {
        tokio::time::sleep(SECOND).instrument(info_span!("connect")).await;
        info_span!("select").in_scope(|| drop(info_span!("row")));
        Ok::<_, String>("found")
    });
    let lead = Agent::function(async |task: Task| {
        drop(info_span!("plan"));
        tokio::time::sleep(SECOND).await;
        Ok(task.call("query", json!({})).await?.to_string())
    });
    let plan =
        scripted("name: desk", relay).with(|team| team.tool("query", query.effect(Effect::Read)));
    let rig = backend.trace(plan.agent("lead", lead.tools(["query"]))).build();
    rig.run("go").instrument(info_span!("request")).await;
    let tree = "
request
  invoke_workflow desk
    invoke_agent lead
      plan
      execute_tool query
        connect
        select
          row";
    let mut spans = backend.spans();
    // The run is on virtual time and the program's spans are not, so only the order of ending counts.
    spans.0.iter_mut().for_each(|span| span.times = (0, 0));
    assert_eq!(spans.tree(), tree);
}
