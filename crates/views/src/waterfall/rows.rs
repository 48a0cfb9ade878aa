//! The rows. Each is a `details` element, so the page folds with no script, and a browser lays out
//! only what is open.

use std::{collections::BinaryHeap, time::Duration};

use remuda_telemetry::{Ending, Note, Span, Subject};

use super::{
    Waterfall,
    path::{Use, stretches},
    took,
    tree::{Node, Tree},
};
use crate::{
    figure::number,
    html,
    page::{Html, Tone, badge},
};

/// The most spans on a page.
pub(super) const MOST_ROWS: usize = 20_000;
/// A run of up to this many spans is shown open, and a longer list of children is folded into groups.
const FEW: usize = 60;
const GROUP: usize = 100;
/// So many children that went wrong stay out of the groups.
const MOST_EXCEPTIONS: usize = 10;
/// Browsers stop nesting at 512 elements, and rows that are deeper than this follow each other.
const DEEPEST: usize = 100;
const MOST_INDENTS: usize = 12;
/// The most stretches of its children in a task's own bar.
const MOST_STRETCHES: usize = 48;

pub(super) struct Rows<'a> {
    tree: &'a Tree,
    view: &'a Waterfall<'a>,
    window: (Duration, Duration),
    is_shown: Vec<bool>,
    is_small: bool,
}

/// What is left to write, last first.
enum Step<'a> {
    Row(usize, usize),
    Group(&'a [usize], usize),
    Close,
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        tree: &'a Tree,
        view: &'a Waterfall<'a>,
        window: (Duration, Duration),
    ) -> Self {
        // The critical path first, then trouble, then what took longest.
        let rank = |at: &usize| {
            let Node { is_critical, has_trouble, reach, span, .. } = &tree.nodes[*at];
            (*is_critical, *has_trouble, reach.saturating_sub(span.start), *at)
        };
        let mut next: BinaryHeap<_> = tree.roots.iter().map(rank).collect();
        let mut is_shown = vec![false; tree.nodes.len()];
        for _ in 0..MOST_ROWS {
            let Some((.., at)) = next.pop() else { break };
            is_shown[at] = true;
            next.extend(tree.nodes[at].children.iter().map(rank));
        }
        let is_small = tree.roots.iter().map(|root| tree.nodes[*root].size).sum::<usize>() <= FEW;
        Self { tree, view, window, is_shown, is_small }
    }

    pub(super) fn all(&self) -> Html {
        let mut page = Html::default();
        let mut steps: Vec<_> =
            self.tree.roots.iter().rev().map(|root| Step::Row(*root, 0)).collect();
        while let Some(step) = steps.pop() {
            match step {
                Step::Close => page += html!("</details>"),
                Step::Row(at, _) if !self.is_shown[at] => {}
                Step::Row(at, depth) => {
                    let node = &self.tree.nodes[at];
                    page += self.row(node, depth);
                    let children = self.grouped(&node.children, depth + 1).into_iter().rev();
                    if depth < DEEPEST {
                        steps.extend([Step::Close].into_iter().chain(children));
                    } else {
                        steps.extend(children.chain([Step::Close]));
                    }
                }
                Step::Group(members, depth) => {
                    page += self.group(members, depth);
                    steps.push(Step::Close);
                    steps.extend(members.iter().rev().map(|at| Step::Row(*at, depth + 1)));
                }
            }
        }
        page
    }

    fn grouped(&self, children: &'a [usize], depth: usize) -> Vec<Step<'a>> {
        let row = |at: &usize| Step::Row(*at, depth);
        if children.len() <= FEW / 2 {
            return children.iter().map(row).collect();
        }
        let nodes = &self.tree.nodes;
        let is_exception = |at: &&usize| nodes[**at].is_critical || nodes[**at].has_trouble;
        let mut exceptions: Vec<_> = children.iter().filter(is_exception).collect();
        exceptions.sort_by_key(|at| {
            (!nodes[**at].is_critical, std::cmp::Reverse(nodes[**at].span.duration()))
        });
        exceptions.truncate(MOST_EXCEPTIONS);
        let (mut steps, size) = (Vec::new(), GROUP.max(children.len().div_ceil(FEW / 2)));
        let runs = children.chunk_by(|a, b| !exceptions.contains(&a) && !exceptions.contains(&b));
        for plain in runs.flat_map(|run| run.chunks(size)) {
            if plain.len() <= 3 {
                steps.extend(plain.iter().map(row));
            } else {
                steps.push(Step::Group(plain, depth));
            }
        }
        steps
    }

    fn bar(&self, class: &str, from: Duration, to: Duration) -> Html {
        let (start, end) = self.window;
        let place = |time: Duration| {
            100.0 * (time.clamp(start, end) - start).as_secs_f64() / (end - start).as_secs_f64()
        };
        let (left, width) = (place(from), place(to) - place(from));
        html!(
            "<i class=\"{}\" style=\"left:{:.2}%;width:{:.2}%\"></i>",
            class,
            left,
            width.max(0.0)
        )
    }

    fn line(&self, class: &str, depth: usize, name: Html, bars: Html, time: Duration) -> Html {
        let indent = depth.min(MOST_INDENTS);
        html!(
            "<summary class=\"{}\" style=\"--d:{}\"><span>{}</span><span>{}</span><span>{}</span></summary>",
            class,
            indent,
            name,
            bars,
            took(time)
        )
    }

    fn group(&self, members: &[usize], depth: usize) -> Html {
        let nodes = || members.iter().map(|at| &self.tree.nodes[*at]);
        let from = nodes().map(|node| node.span.start).min().unwrap_or_default();
        let to = nodes().map(|node| node.reach).max().unwrap_or_default();
        let count = number(members.len() as u64);
        let mut name = match nodes().next().map(|node| &node.span) {
            Some(first) if first.origin.is_none() => html!("{} inputs", count),
            Some(first) if nodes().all(|node| node.span.name == first.name) => {
                html!("{} × {}", count, first.name)
            }
            _ => html!("{} steps", count),
        };
        let class = if nodes().any(|node| node.is_critical) {
            "group branch critical"
        } else {
            "group branch"
        };
        let troubled = nodes().filter(|node| node.has_trouble).count();
        if troubled > 0 {
            name += html!(" {}", badge(Tone::Warn, format_args!("{troubled} to look at")));
        }
        let left_out = members.iter().filter(|at| !self.is_shown[**at]).count();
        if left_out > 0 {
            name += html!(" <small>{} left out</small>", number(left_out as u64));
        }
        html!(
            "<details>{}\n",
            self.line(class, depth, name, self.bar("band", from, to), to.saturating_sub(from))
        )
    }

    fn row(&self, node: &Node, depth: usize) -> Html {
        let (span, is_branch) = (&node.span, !node.children.is_empty());
        let ground = match span.subject {
            Subject::Request(_) => Use::Model.class(),
            Subject::Call(_) => Use::Tool.class(),
            _ => "band",
        };
        let mut bars = self.bar(ground, span.start, span.end);
        let children = node.children.iter().map(|child| &self.tree.nodes[*child].span);
        let steps = children
            .filter(|child| matches!(child.subject, Subject::Request(_) | Subject::Call(_)));
        let least = (self.window.1 - self.window.0) / 2000;
        let long = [span]
            .into_iter()
            .chain(steps)
            .flat_map(stretches)
            .filter(|(_, from, to)| *to - *from > least);
        long.take(MOST_STRETCHES)
            .for_each(|(kind, from, to)| bars += self.bar(kind.class(), from, to));
        span.notes
            .iter()
            .take(MOST_STRETCHES)
            .for_each(|note| bars += self.bar("mark", note.at, note.at));
        let class = [(node.is_critical, "critical"), (is_branch, "branch")];
        let class = class.map(|(has, class)| if has { class } else { "" }).join(" ");
        let is_long = node.reach.saturating_sub(span.start) >= (self.window.1 - self.window.0) / 50;
        let is_open =
            is_branch && (self.is_small || node.is_critical && is_long && depth < MOST_INDENTS);
        let line = self.line(class.trim(), depth, self.name(span), bars, span.duration());
        html!(
            "<details{}>{}{}\n",
            if is_open { " open" } else { "" },
            line,
            self.facts(span, depth)
        )
    }

    fn name(&self, span: &Span) -> Html {
        let tokens = Some(span.usage.tokens()).filter(|tokens| *tokens > 0);
        let tokens = tokens.map(|tokens| format!("{} tokens", number(tokens))).unwrap_or_default();
        let (kind, name, detail) = match &span.subject {
            Subject::Batch(inputs) => {
                ("", html!("<b>{}</b>", span.name), format!("{} inputs", number(*inputs)))
            }
            Subject::Input(facts) if span.link.is_some() => (
                "input ",
                html!("<b>{}</b>", self.view.brief(facts.id.as_deref().unwrap_or_default())),
                tokens,
            ),
            Subject::Input(_) => ("", html!("<b>{}</b>", span.name), tokens),
            Subject::Task(facts) => {
                let edge = facts.edge.map(|edge| format!(" · {}", edge.kind)).unwrap_or_default();
                let task = span.origin.map_or(0, |origin| origin.task.0);
                ("", html!("<b>{}</b>", span.name), format!("#{task}{edge}"))
            }
            Subject::Request(_) => ("model ", html!("{}", span.name), tokens),
            Subject::Call(_) => ("tool ", html!("{}", span.name), String::new()),
        };
        let is_resumed =
            if span.origin.is_some() { span.link.is_some() } else { span.parent.is_some() };
        let detail = if is_resumed { format!("{detail} · resumed") } else { detail };
        let (tone, word) = match &span.ending {
            Ending::Completed => {
                let outcome = span
                    .notes
                    .iter()
                    .rev()
                    .find_map(|note| note.approval.as_ref().and(note.outcome.as_deref()));
                (Tone::Good, outcome)
            }
            Ending::Interrupted if self.view.is_running => (Tone::Plain, Some("under way")),
            ending @ (Ending::Failed(_) | Ending::Refused | Ending::Unknown) => {
                (Tone::Bad, Some(ending.word()))
            }
            ending => (Tone::Warn, Some(ending.word())),
        };
        let badge = word.map(|word| html!(" {}", badge(tone, word))).unwrap_or_default();
        html!(
            "<em>{}</em>{}{} <small>{}</small>",
            kind,
            name,
            badge,
            detail.trim_start_matches(" · ")
        )
    }

    /// What opening a row shows, besides its children.
    fn facts(&self, span: &Span, depth: usize) -> Html {
        let mut facts = Html::default();
        let mut add =
            |name: &str, value: &str| facts += html!("<dt>{}</dt><dd>{}</dd>", name, value);
        match &span.subject {
            Subject::Request(request) => {
                let (usage, reserved) = (span.usage, request.reserved.0);
                let estimated = if usage.estimated { ", estimated" } else { "" };
                let (input, output) = (number(usage.input_tokens), number(usage.output_tokens));
                let reserved = number(reserved.input.saturating_add(reserved.output));
                let cost =
                    if usage.usd.nanos > 0 { format!("; {}", usage.usd) } else { String::new() };
                add(
                    "tokens",
                    &format!("{input} in, {output} out{estimated}; {reserved} reserved{cost}"),
                );
            }
            Subject::Call(call) => {
                call.decision
                    .iter()
                    .for_each(|(verdict, rule)| add("gate", &format!("{verdict}, by {rule}")));
                add("label", &span.label.to_string());
            }
            _ => {}
        }
        let said = match &span.subject {
            Subject::Request(request) => request.reply.as_ref().map(|reply| reply.text.as_str()),
            _ => span.answer.as_deref().filter(|_| span.answer != span.why),
        };
        let content = [("asked", span.asked.as_deref()), ("answer", said)]
            .into_iter()
            .filter(|_| self.view.content);
        // An input or a session ends for the reason that one of its tasks gives.
        let why = span.why.as_deref().filter(|_| self.view.reasons && span.origin.is_some());
        for (name, text) in content.chain([("why", why)]) {
            text.into_iter()
                .filter(|text| !text.is_empty())
                .for_each(|text| add(name, &self.view.brief(text)));
        }
        for Note { kind, rule, outcome, why, .. } in span.notes.iter().take(MOST_EXCEPTIONS) {
            let parts = outcome.iter().chain(rule).chain(why.iter().filter(|_| self.view.reasons));
            let parts = parts.map(|part| self.view.brief(part));
            add(&kind.name().replace(['.', '_'], " "), &parts.collect::<Vec<_>>().join(" · "));
        }
        if facts == Html::default() {
            facts
        } else {
            html!("<dl style=\"--d:{}\">{}</dl>", depth.min(MOST_INDENTS), facts)
        }
    }
}
