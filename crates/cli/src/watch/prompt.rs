//! Held calls, put to the person at the terminal one at a time.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use remuda::{Answer, ApprovalRequest, Approver, Decision, EventKind, Journal, SqliteJournal};
use remuda_team::printable;
use tokio::sync::{mpsc, oneshot};

use super::keyboard;
use crate::{held, out, text::paint};

pub(super) struct Question {
    request: Arc<ApprovalRequest>,
    reply: oneshot::Sender<Decision>,
}

/// The terminal's end of the approver.
pub(crate) struct Questions {
    queue: mpsc::Receiver<Question>,
    /// Whether the last question was withdrawn, so that its answer may still be on the way.
    withdrawn: bool,
    journal: Option<SqliteJournal>,
}

/// An approver if there is a person to ask, and the questions that it will have.
pub(crate) fn approver(journal: Option<SqliteJournal>) -> (Option<impl Approver>, Questions) {
    let (sender, queue) = mpsc::channel(1);
    let approver = move |request| {
        let (sender, (reply, decision)) = (sender.clone(), oneshot::channel());
        async move {
            sender.send(Question { request, reply }).await.ok();
            decision.await.unwrap_or(Decision::Later)
        }
    };
    let attended = cfg!(unix) && io::stdin().is_terminal() && io::stderr().is_terminal();
    (attended.then_some(approver), Questions { queue, withdrawn: false, journal })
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
        match (&decision, self.elsewhere(&request, self.withdrawn)) {
            (None | Some(Decision::Later), Some(answer))
            | (
                Some(Decision::Approve | Decision::Endorse),
                Some(answer @ Answer { approved: false, .. }),
            ) => {
                let verb = if answer.approved { "approved" } else { "denied" };
                let by = printable(&answer.by);
                out::note(format_args!("\nThis call was {verb} elsewhere, by {by}.\n"));
            }
            (None, _) => {
                out::note("\nThis call was cancelled or ran out of time, and did not run.\n")
            }
            (Some(Decision::Later), _) => out::note("\nNo answer, so the call stays held.\n"),
            (Some(Decision::Approve), _) => out::note("Approved.\n"),
            (Some(Decision::Endorse), _) => out::note("Approved, and its values are endorsed.\n"),
            (Some(Decision::Deny(_)), _) => out::note("Denied.\n"),
        }
        decision.map(|decision| reply.send(decision));
    }

    /// What another process has answered. An answer that the run has `used` may be in its events only.
    fn elsewhere(&self, request: &ApprovalRequest, used: bool) -> Option<Answer> {
        let journal = self.journal.as_ref()?;
        let mut answers = journal.answers(&request.run).ok()?.into_iter();
        let mut found = answers.find(|(id, _)| *id == request.id).map(|(_, answer)| answer);
        if found.is_none() && used {
            let scanned = journal.scan(&request.run, &mut |event| {
                if let EventKind::ApprovalDecided { id, answer, .. } = event.kind
                    && id == request.id
                {
                    found = Some(answer);
                }
            });
            scanned.ok()?;
        }
        found.filter(|answer| &*answer.by != "expiry")
    }
}

async fn decide(request: &ApprovalRequest, after_withdrawal: bool) -> Decision {
    // This takes the `y` that was meant for the call before.
    if after_withdrawal && keyboard::ask("Press Enter to see the next held call. ").await.is_none()
    {
        return Decision::Later;
    }
    let title = paint("A call needs your approval").yellow().bold();
    out::note(format_args!("\n{title}\n{}", held::describe(request)));
    // Long arguments scroll the tool's name away, so the question repeats it.
    let may_endorse = !request.endorsable.is_empty();
    let more = if may_endorse { "e also endorses its values for this run; " } else { "" };
    let question =
        format!("Run {}? ({more}n REASON tells the agent why) [y/N] ", printable(&request.tool));
    while let Some(line) = keyboard::ask(&question).await {
        let line = line.trim();
        let (word, reason) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
        match (word.to_lowercase().as_str(), reason.trim()) {
            ("y" | "yes", "") => return Decision::Approve,
            ("e" | "endorse", "") if may_endorse => return Decision::Endorse,
            ("" | "n" | "no", reason) => return Decision::Deny(reason.into()),
            _ => out::note("Answer y alone, or n with an optional reason."),
        }
    }
    Decision::Later
}
