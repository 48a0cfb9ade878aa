//! An input, or a whole run, whose risk has reached its limit and that waits for a person.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use remuda_policy::{Fact, Pause, Ruling};
use remuda_types::{ApprovalRequest, InputId, Outcome, PAUSED_INPUT, PAUSED_RUN};
use serde_json::json;

use crate::worker::Worker;

/// Its holder asks the person for all who wait. It keeps how they end, once they cannot go on.
type Line = Arc<tokio::sync::Mutex<Option<Outcome>>>;

/// The tasks that wait at each pause.
#[derive(Default)]
pub(crate) struct Lines(Mutex<BTreeMap<Pause, Line>>);

impl Lines {
    pub(crate) fn close(&self, input: InputId) {
        self.0.lock().remove(&Pause::Input(input));
    }
}

impl Worker {
    /// Ends when nothing pauses the task. It holds no replica meanwhile.
    pub(crate) async fn unpaused(&self) -> Result<(), Outcome> {
        match self.paused() {
            Some(_) => Box::pin(self.wait_out_pause()).await,
            None => Ok(()),
        }
    }

    async fn wait_out_pause(&self) -> Result<(), Outcome> {
        let tree = &self.frame.tree;
        let waited = async {
            let _held = tree.held();
            while let Some(pause) = self.paused() {
                let line = tree.run.warden.lines.0.lock().entry(pause).or_default().clone();
                let mut ending = line.lock().await;
                if ending.is_none() && self.paused() == Some(pause) {
                    *ending = self.ask_to_go_on(pause).await.err();
                }
                ending.clone().map_or(Ok(()), Err)?;
            }
            Ok(())
        };
        self.away(waited).await.inspect_err(|ending| tree.falls_short(ending))
    }

    async fn ask_to_go_on(&self, pause: Pause) -> Result<(), Outcome> {
        let tree = &self.frame.tree;
        let (call, input) = match pause {
            Pause::Input(input) => (PAUSED_INPUT, Some(input)),
            Pause::Run => (PAUSED_RUN, None),
        };
        let grounds = tree.run.warden.warrants.lock().grounds(self.team().policy(), pause);
        let earlier = tree.run.log.summary(|summary| summary.pause(input).cloned());
        let shared = tree.run.policy.lock().risky().map(|(_, nth)| nth).filter(|_| input.is_none());
        let request = || {
            let request = self.brief_pause(pause, &grounds);
            // Each input of a cluster asks for itself, under one id, so that one answer serves them all.
            let id = shared.map(|nth| format!("pause-{}-{nth}", request.run));
            ApprovalRequest { id: id.unwrap_or(request.id), ..request }
        };
        let answer = self.ask_about(call, earlier, request).await?;
        if answer.approved {
            shared.into_iter().for_each(|nth| tree.run.policy.lock().tell(Fact::Calmed(nth)));
            return Ok(());
        }
        let stop = Outcome::stopped(grounds.rule, format!("nobody let it go on. {}", grounds.why));
        match pause {
            Pause::Input(_) => tree.stop(stop.clone()),
            Pause::Run => tree.run.halt.throw(stop.clone()),
        }
        Err(stop)
    }

    fn brief_pause(&self, pause: Pause, grounds: &Ruling) -> ApprovalRequest {
        let (what, restart, arguments) = match pause {
            Pause::Input(_) => {
                let mut about =
                    self.frame.tree.strayed.lock().take().map_or_else(|| json!({}), |it| *it);
                about["input"] = json!(self.frame.tree.name);
                ("input", "its score", about)
            }
            Pause::Run => ("run", "its count of such inputs", json!({})),
        };
        let run = &self.frame.tree.run.log.run;
        ApprovalRequest {
            tool: format!("(paused {what})"),
            arguments,
            action: format!("letting the {what} go on, with {restart} back at 0"),
            risk: "its agents may be misled; each of their calls still passes the gate".into(),
            alternatives: vec![
                format!("Deny it: the {what} stops, and keeps what it has finished."),
                format!("See what was refused, and why, with `remuda explain {run}`."),
            ],
            ..self.request(grounds, self.label())
        }
    }
}
