//! Held calls, put to the person at the terminal one at a time.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use remuda::{ApprovalRequest, Approver, Decision};
use remuda_team::printable;
use tokio::sync::{mpsc, oneshot};

use super::keyboard;
use crate::{
    out,
    text::{self, paint},
};

pub(super) struct Question {
    request: Arc<ApprovalRequest>,
    reply: oneshot::Sender<Decision>,
}

/// The terminal's end of the approver.
pub(crate) struct Questions {
    queue: mpsc::Receiver<Question>,
    /// Whether the last question was withdrawn, so that its answer may still be on the way.
    withdrawn: bool,
}

/// An approver if there is a person to ask, and the questions that it will have.
pub(crate) fn approver() -> (Option<impl Approver>, Questions) {
    let (sender, queue) = mpsc::channel(1);
    let approver = move |request| {
        let (sender, (reply, decision)) = (sender.clone(), oneshot::channel());
        async move {
            sender.send(Question { request, reply }).await.ok();
            decision.await.unwrap_or(Decision::Later)
        }
    };
    let attended = cfg!(unix) && io::stdin().is_terminal() && io::stderr().is_terminal();
    (attended.then_some(approver), Questions { queue, withdrawn: false })
}

impl Questions {
    pub(super) async fn next(&mut self) -> Option<Question> {
        self.queue.recv().await
    }

    pub(super) async fn ask(&mut self, Question { request, mut reply }: Question) {
        if reply.is_closed() {
            return;
        }
        let decision = tokio::select! {
            biased;
            () = reply.closed() => None,
            decision = decide(&request, self.withdrawn) => Some(decision),
        };
        self.withdrawn = decision.is_none();
        out::note(match &decision {
            None => "\nThis call was cancelled or ran out of time, and did not run.\n",
            Some(Decision::Later) => "\nNo answer, so the call stays held.\n",
            Some(Decision::Approve) => "Approved.\n",
            Some(Decision::Deny(_)) => "Denied.\n",
        });
        decision.map(|decision| reply.send(decision));
    }
}

async fn decide(request: &ApprovalRequest, after_withdrawal: bool) -> Decision {
    // This takes the `y` that was meant for the call before.
    if after_withdrawal && keyboard::ask("Press Enter to see the next held call. ").await.is_none()
    {
        return Decision::Later;
    }
    out::note(describe(request));
    // Long arguments scroll the tool's name away, so the question repeats it.
    let question =
        format!("Run {}? (n REASON tells the agent why) [y/N] ", printable(&request.tool));
    while let Some(line) = keyboard::ask(&question).await {
        let line = line.trim();
        let (word, reason) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
        match (word.to_lowercase().as_str(), reason.trim()) {
            ("y" | "yes", "") => return Decision::Approve,
            ("" | "n" | "no", reason) => return Decision::Deny(reason.into()),
            _ => out::note("Answer y alone, or n with an optional reason."),
        }
    }
    Decision::Later
}

fn describe(request: &ApprovalRequest) -> String {
    let ApprovalRequest { agent, tool, arguments, effect, label, rule, why, .. } = request;
    let fields = [
        ("agent", printable(agent)),
        ("tool", printable(tool)),
        ("effect", effect.map_or("not declared", |effect| effect.as_str()).into()),
        ("label", label.to_string()),
        ("rule", printable(rule)),
        ("why", printable(why)),
        (
            "arguments",
            text::visible_json(&format!("{arguments:#}")).replace('\n', "\n             "),
        ),
    ];
    let rows =
        fields.map(|(name, value)| format!("  {}  {value}", paint(format!("{name:9}")).dim()));
    format!("\n{}\n{}", paint("A call needs your approval").yellow().bold(), rows.join("\n"))
}
