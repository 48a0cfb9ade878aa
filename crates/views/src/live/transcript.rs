//! A run's tasks, and what was said in one of them.

use remuda_journal::history::{Overview, Said, TaskLine};
use remuda_types::Status;

use crate::{
    figure::{counted, number},
    html,
    page::{Html, Tone, badge},
};

const LONGEST_ENTRY: usize = 20_000;
const DEEPEST: usize = 6;

/// The tasks of `run`, each a link to `link` and its number, beside the conversation of `open`.
pub fn transcripts(run: &Overview, open: &TaskLine, link: &str) -> Html {
    let item = |task: &TaskLine| {
        html!(
            "<a href=\"{}{}\" class=\"{}\" aria-current=\"{}\" style=\"--d:{}\"><b>{}</b><span>{}</span></a>",
            link,
            task.task.0,
            task.status.map_or(Tone::Plain, Tone::from),
            task.task == open.task,
            task.depth.min(DEEPEST),
            task.agent,
            task.text
        )
    };
    let more = |count: usize, what: &str| match count {
        0 => Html::default(),
        count => html!("<p class=\"muted\">{} not shown.</p>", counted(count as u64, what)),
    };
    html!(
        "<div class=\"talk\"><nav>{}{}</nav><div><p><b>{}</b> {} {} <small class=\"muted\">task {} · {} tokens</small></p>{}{}</div></div>",
        run.tasks.iter().map(item).collect::<Html>(),
        more(run.tasks_omitted, "more task"),
        open.agent,
        badge(
            open.status.map_or(Tone::Plain, Tone::from),
            open.status.map_or("unfinished", Status::as_str)
        ),
        badge(Tone::Plain, open.label),
        open.task.0,
        number(open.usage.tokens()),
        more(open.transcript_omitted, "earlier message"),
        open.transcript.iter().flatten().map(entry).collect::<Html>()
    )
}

fn entry(Said { kind, name, text, .. }: &Said) -> Html {
    let kept = &text[..text.floor_char_boundary(LONGEST_ENTRY)];
    let cut = (kept.len() < text.len())
        .then(|| format!("{} more bytes", number((text.len() - kept.len()) as u64)));
    html!(
        "<div class=\"said said-{kind}\"><small>{kind} <code>{}</code></small><pre>{}</pre><small>{}</small></div>",
        name.as_deref().unwrap_or_default(), kept, cut.unwrap_or_default(); kind = kind
    )
}
