//! A held call as a person sees it, at the prompt and in `approvals`. Nothing is cut or masked.

use remuda::ApprovalRequest;
use remuda_team::printable;

use crate::text;

const NAME_WIDTH: usize = 12;

pub(crate) fn describe(request: &ApprovalRequest) -> String {
    let ApprovalRequest {
        id,
        run,
        agent,
        tool,
        arguments,
        effect,
        action,
        target,
        leaving,
        label,
        risk,
        rule,
        why,
        alternatives,
        endorsable,
        expires_unix_ms,
    } = request;
    let list = |items: &[String], none: &str| match items {
        [] => none.into(),
        _ => items.iter().map(|item| printable(item)).collect::<Vec<_>>().join("\n"),
    };
    let endorsable: Vec<_> = endorsable.iter().map(ToString::to_string).collect();
    let fields = [
        ("id", printable(id)),
        ("run", printable(&run.0)),
        ("agent", printable(agent)),
        ("tool", printable(tool)),
        ("effect", effect.map_or("not declared", |effect| effect.as_str()).into()),
        ("action", printable(action)),
        ("target", list(target, "not declared")),
        ("arguments", text::visible_json(&format!("{arguments:#}"))),
        ("sends out", list(leaving, "nothing")),
        ("label", label.to_string()),
        ("risk", printable(risk)),
        ("rule", printable(rule)),
        ("why", printable(why)),
        ("alternatives", list(alternatives, "none")),
        ("endorsable", list(&endorsable, "nothing")),
        ("expires", text::date(*expires_unix_ms)),
    ];
    let indent = format!("\n  {:NAME_WIDTH$}  ", "");
    let row = |(name, value): (_, String)| {
        format!("  {name:NAME_WIDTH$}  {}", value.replace('\n', &indent))
    };
    fields.map(row).join("\n")
}
