//! Runs through the library, as a receiver of OTLP sees them.

mod content;
mod context;
mod delivery;
mod metrics;
pub(crate) mod receiver;
mod sessions;
mod settings;
mod spans;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use remuda::{Event, EventKind, Telemetry};
use serde_json::Value;

use self::receiver::Receiver;
use crate::engine::support::{Plan, Ran};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Span {
    pub(crate) trace: String,
    pub(crate) id: String,
    pub(crate) parent: String,
    pub(crate) links: Vec<String>,
    pub(crate) name: String,
    pub(crate) times: (u64, u64),
    pub(crate) error: Option<String>,
    pub(crate) attributes: Value,
    pub(crate) events: Vec<(String, Value)>,
}

impl Span {
    /// Requires these attributes, of which a null is one that it must lack.
    #[track_caller]
    pub(crate) fn has(&self, attributes: Value) {
        for (key, value) in attributes.as_object().unwrap() {
            assert_eq!(&self.attributes[key], value, "{key} of {self:#?}");
        }
    }

    pub(crate) fn traceparent(&self) -> String {
        format!("00-{}-{}-01", self.trace, self.id)
    }

    /// Each event's name, with its outcome or else its rule.
    pub(crate) fn happened(&self) -> Vec<String> {
        let told = |(name, with): &(String, Value)| {
            let detail = with["remuda.outcome"].as_str().or(with["remuda.rule"].as_str());
            format!("{name} {}", detail.unwrap_or_default())
        };
        self.events.iter().map(told).collect()
    }
}

#[derive(Debug)]
pub(crate) struct Spans(pub(crate) Vec<Span>);

impl Spans {
    /// Those whose names start so, in the order in which they ended.
    pub(crate) fn all(&self, name: &str) -> Vec<&Span> {
        self.0.iter().filter(|span| span.name.starts_with(name)).collect()
    }

    #[track_caller]
    pub(crate) fn one(&self, name: &str) -> &Span {
        let [only] = self.all(name)[..] else { panic!("not one {name} in:\n{}", self.tree()) };
        only
    }

    pub(crate) fn roots(&self) -> Vec<&Span> {
        let ids: BTreeSet<_> = self.0.iter().map(|span| (&span.trace, &span.id)).collect();
        self.0.iter().filter(|span| !ids.contains(&(&span.trace, &span.parent))).collect()
    }

    /// One line for each span, indented beneath its parent.
    pub(crate) fn tree(&self) -> String {
        let mut next: Vec<_> = self.roots().into_iter().rev().map(|root| (root, 0)).collect();
        let mut lines = String::new();
        while let Some((span, depth)) = next.pop() {
            lines += &format!("\n{}{}", "  ".repeat(depth), span.name);
            let mut children: Vec<_> =
                self.0.iter().filter(|child| child.parent == span.id).collect();
            children.sort_by_key(|child| child.times.0);
            next.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
        }
        lines
    }

    /// What must hold of all spans of a run with these `events`, which was started in no other span.
    #[track_caller]
    pub(crate) fn check(&self, events: &[Arc<Event>]) {
        let ids: BTreeSet<_> = self.0.iter().map(|span| &span.id).collect();
        assert_eq!(ids.len(), self.0.len(), "a span came twice");
        let mut roots = BTreeMap::new();
        for root in self.roots() {
            assert_eq!(root.parent, "", "an orphan: {root:#?}");
            assert_eq!(roots.insert(&root.trace, root), None, "a trace has two roots");
        }
        for span in &self.0 {
            assert!(
                span.links.iter().all(|link| ids.contains(link)) && span.times.0 <= span.times.1,
                "{span:#?}"
            );
        }
        let count =
            |is: fn(&EventKind) -> bool| events.iter().filter(|event| is(&event.kind)).count();
        let tasks = count(|kind| {
            matches!(kind, EventKind::TaskSent { .. } | EventKind::TaskResumed { .. })
        });
        assert_eq!(self.all("invoke_agent").len(), tasks);
        assert_eq!(
            self.all("chat").len(),
            count(|kind| matches!(kind, EventKind::ModelRequested { .. }))
        );
        let results = count(|kind| matches!(kind, EventKind::CallFinished { .. }));
        let calls = self.all("execute_tool");
        // A call that has no result in a session has a span there all the same.
        let is_whole = self
            .all("invoke_agent")
            .iter()
            .all(|task| task.attributes["remuda.status"] == "completed");
        assert!(
            calls.len() == results || !is_whole && calls.len() > results,
            "{} for {results}",
            calls.len()
        );
        let sum = |name, key| {
            self.all(name).iter().filter_map(|span| span.attributes[key].as_u64()).sum::<u64>()
        };
        let spent = || events.iter().filter_map(|event| event.kind.usage());
        let reported = || spent().filter(|usage| !usage.estimated);
        assert_eq!(
            sum("", "gen_ai.usage.input_tokens"),
            reported().map(|usage| usage.input_tokens).sum::<u64>()
        );
        assert_eq!(
            sum("", "gen_ai.usage.output_tokens"),
            reported().map(|usage| usage.output_tokens).sum::<u64>()
        );
        assert_eq!(
            sum("chat", "remuda.budget.settled.tokens"),
            spent().map(|usage| usage.tokens()).sum::<u64>()
        );
        for name in ["execute_tool", "invoke_agent", "invoke_workflow"] {
            assert_eq!(
                sum(name, "remuda.usage.tool_calls"),
                spent().map(|usage| usage.tool_calls).sum::<u64>(),
                "{name}"
            );
        }
    }
}

/// A receiver, and what sends to it.
struct Backend {
    // First, so that it is flushed while the receiver is still there.
    telemetry: Telemetry,
    receiver: Receiver,
}

impl Backend {
    fn new(variables: &[(&str, &str)]) -> Self {
        Self::on(Receiver::http(), variables)
    }

    fn on(receiver: Receiver, variables: &[(&str, &str)]) -> Self {
        Self { telemetry: receiver.telemetry(variables), receiver }
    }

    fn trace(&self, plan: Plan) -> Plan {
        plan.with(|team| team.telemetry(self.telemetry.clone()))
    }

    /// All spans so far, of which none may have been lost.
    #[track_caller]
    fn spans(&self) -> Spans {
        let delivery = self.telemetry.flush_within(6 * Telemetry::LONGEST_FLUSH);
        let spans = self.receiver.spans();
        assert_eq!(
            (delivery.lost, delivery.queued, delivery.delivered),
            (0, 0, spans.0.len() as u64),
            "{delivery:?}"
        );
        spans
    }

    /// Runs one input, and checks its spans.
    async fn run(&self, plan: Plan, input: &str) -> (Ran, Spans) {
        let ran = self.trace(plan).run(input).await;
        let spans = self.spans();
        spans.check(&ran.events);
        (ran, spans)
    }
}
