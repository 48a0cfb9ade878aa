//! A run as a page: each task, request and call on one time line, with the critical path marked.

mod path;
mod rows;
mod tree;

use std::{borrow::Cow, time::Duration};

use remuda_telemetry::{Span, Subject};
use remuda_types::{AgentId, RunId, Session, TaskId, Usage};

use self::{
    path::Use,
    rows::{MOST_ROWS, Rows},
    tree::Tree,
};
use crate::{
    figure::number,
    html,
    page::{Html, Tone, badge, figures, header, page, section},
};

pub(crate) const CSS: &str = include_str!("waterfall.css");
const LONGEST_TEXT: usize = 400;

/// What to draw of a run.
pub struct Waterfall<'a> {
    /// The run.
    pub run: &'a RunId,
    /// Its latest session.
    pub session: &'a Session,
    /// Whether that is still under way.
    pub is_running: bool,
    /// Only the input with this id.
    pub input: Option<&'a str>,
    /// Only this task, and those beneath it.
    pub task: Option<TaskId>,
    /// Whether to show the start of each task, reply, call and result.
    pub content: bool,
    /// Whether to say why a step failed or was held. That may quote a model or a tool.
    pub reasons: bool,
    /// Takes the secrets out of a text.
    pub mask: &'a dyn Fn(&str) -> Cow<'_, str>,
}

impl Waterfall<'_> {
    /// The page for all of the run's `spans` in the order in which they ended, unless the input or
    /// task that is asked for is not among them.
    pub fn draw(&self, spans: Vec<Span>) -> Option<String> {
        let ([head, path, rows], team) = (self.parts(spans)?, &self.session.cast.team);
        Some(page(
            &format!("{team} · {}", self.run),
            CSS,
            &[head, path, rows].into_iter().collect(),
        ))
    }

    /// The same without the heading and the totals, for a page that has its own.
    pub fn embedded(&self, spans: Vec<Span>) -> Option<Html> {
        self.parts(spans).map(|[_, path, rows]| [rows, path].into_iter().collect())
    }

    fn parts(&self, spans: Vec<Span>) -> Option<[Html; 3]> {
        let mut tree = Tree::new(spans);
        let sessions = tree.roots.len();
        self.narrow(&mut tree);
        tree.mark_critical_path();
        let roots = || tree.roots.iter().map(|root| &tree.nodes[*root]);
        let start = roots().map(|root| root.span.start).min()?;
        let length = roots()
            .map(|root| root.reach)
            .max()?
            .saturating_sub(start)
            .max(Duration::from_micros(1));
        let ending = &roots().next_back()?.span;

        let (team, shown) = (&self.session.cast.team, tree.descend());
        let status = if self.is_running { "running" } else { ending.ending.word() };
        let tone = match status {
            "completed" => Tone::Good,
            "failed" => Tone::Bad,
            _ => Tone::Warn,
        };
        let mut detail = html!("{} &nbsp;Run <code>{}</code>", badge(tone, status), self.run);
        if sessions > 1 {
            detail += html!(" · {} sessions, shown without the time between them", sessions);
        }
        if self.session.simulated {
            detail += html!(" · replies are simulated");
        }
        let mut head = header("Waterfall", team, &detail);
        if let Some(why) = ending.why.as_ref().filter(|_| self.reasons) {
            head += html!("<p class=\"note {}\">{}</p>\n", tone, self.brief(why));
        }
        head += totals(shown.iter().map(|at| &tree.nodes[*at].span), length);
        let path = path::summary(&tree, length, self);

        let keys: Html = Use::ALL
            .iter()
            .map(|kind| html!("<span class=\"key {}\">{}</span> ", kind.class(), kind.name()))
            .collect();
        let mut rows = html!("<p><span class=\"key path\">critical path</span> {}</p>\n", keys);
        let all = Rows::new(&tree, self, (start, start.saturating_add(length))).all();
        rows += html!(
            "<div class=\"scroll\"><div class=\"fall\">{}\n{}</div></div>\n",
            axis(start, length),
            all
        );
        if shown.len() > MOST_ROWS {
            rows += html!(
                "<p class=\"muted\">Of {} spans, {} are shown: the critical path, what went wrong, and what took longest. \
                 <code>--input</code> and <code>--task</code> draw one part in full.</p>\n",
                number(shown.len() as u64),
                number(MOST_ROWS as u64)
            );
        }
        Some([head, path, section("Time line", &rows)])
    }

    fn narrow(&self, tree: &mut Tree) {
        if let Some(wanted) = self.input {
            let is_wanted = |span: &Span| matches!(&span.subject, Subject::Input(facts) if facts.id.as_deref() == Some(wanted));
            tree.narrow(is_wanted);
        }
        if let Some(wanted) = self.task {
            let is_task = |span: &Span| matches!(span.subject, Subject::Task(_));
            tree.narrow(|span| {
                is_task(span) && span.origin.is_some_and(|origin| origin.task == wanted)
            });
        }
    }

    fn agent(&self, agent: AgentId) -> &str {
        self.session.cast.agents.get(agent.index()).map_or("", |name| name)
    }

    /// The start of a text that anyone may have written, without its secrets.
    fn brief(&self, text: &str) -> String {
        let text = (self.mask)(text);
        let kept = &text[..text.floor_char_boundary(LONGEST_TEXT)];
        [kept, if kept.len() < text.len() { "…" } else { "" }].concat()
    }
}

fn totals<'a>(spans: impl Iterator<Item = &'a Span>, length: Duration) -> Html {
    let (mut usage, mut tasks, mut hops, mut refused) = (Usage::default(), 0, 0, 0);
    for span in spans {
        if let Subject::Task(facts) = &span.subject {
            usage += span.usage;
            (tasks, hops) = (tasks + u64::from(span.link.is_none()), facts.hops.max(hops));
        }
        refused += u64::from(span.ending == remuda_telemetry::Ending::Refused);
    }
    let estimated = if usage.estimated { ", partly estimated" } else { "" };
    let split = format!(
        "{} in, {} out{estimated}",
        number(usage.input_tokens),
        number(usage.output_tokens)
    );
    let cost = (usage.usd.nanos > 0).then(|| ("Cost", usage.usd.to_string(), String::new()));
    let all = [
        ("Took", took(length), String::new()),
        ("Tasks", number(tasks), format!("{} deep", hops.saturating_add(1))),
        ("Model calls", number(usage.model_calls), String::new()),
        ("Tool calls", number(usage.tool_calls), format!("{} refused", number(refused))),
        ("Tokens", number(usage.tokens()), split),
    ];
    figures(all.into_iter().chain(cost))
}

/// Round times, about five of them. The lines that they stand for run down the page.
fn axis(start: Duration, length: Duration) -> Html {
    let (start, length) = (start.as_micros(), length.as_micros());
    let round = |unit: u128, powers| {
        (0..powers).flat_map(move |power| [1, 2, 5].map(|digit| unit * digit * 10u128.pow(power)))
    };
    let clock = [10, 20, 30, 60, 120, 300, 600, 1200, 1800].map(|seconds| seconds * 1_000_000);
    let steps = round(1, 7).chain(clock).chain(round(3_600_000_000, 12));
    let step = steps.into_iter().find(|step| step * 7 >= length).unwrap_or(length);
    let ticks = (start.div_ceil(step)..=(start + length) / step).map(|tick| {
        let (place, time) = (
            100.0 * (tick * step - start) as f64 / length as f64,
            Duration::from_micros((tick * step) as u64),
        );
        html!(
            "<i style=\"left:{:.2}%\">{}</i>",
            place,
            if tick == 0 { "0".into() } else { took(time) }
        )
    });
    html!("<div class=\"axis\">{}</div>", ticks.collect::<Html>())
}

fn took(time: Duration) -> String {
    crate::figure::seconds(time.as_secs_f64())
}
