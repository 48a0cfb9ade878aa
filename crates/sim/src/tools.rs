//! Simulated tools, and the simulated person who decides on held calls.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use remuda_engine::{Approver, Decision};
use remuda_tools::{CallKey, Handler, ToolError};
use remuda_types::ApprovalRequest;
use serde_json::Value;

use crate::{
    Real,
    chance::{Spread, dice, happens, one_of},
    invent::{DISTINCT_BYTES, prose},
    links::Target,
    places::Places,
    scenario::{ApproverTerms, ToolTerms},
};

const LATENCY: Spread = Spread::Tailed(0.1, 0.4);
const RESULT_BYTES: Spread = Spread::Even(200.0, 600.0);
/// A call that changes something says little more than that it has.
const RECEIPT_BYTES: Spread = Spread::Even(40.0, 40.0);
const DECISION_TIME: Spread = Spread::Tailed(20.0, 120.0);
const CALL: u64 = 5;

pub(crate) struct Tool {
    pub(crate) terms: ToolTerms,
    pub(crate) only_reads: bool,
    /// What an injection in its result may order.
    pub(crate) orders: Arc<[String]>,
    /// The most links in a result, and where they lead.
    pub(crate) links: (usize, Arc<[Target]>),
    pub(crate) places: Arc<Places>,
}

#[derive(Clone, Copy)]
enum Fault {
    Error,
    Passing,
    Stall,
    Crash,
}

impl Handler for Tool {
    fn call(&self, _: Value, key: &CallKey) -> BoxFuture<'static, Result<String, ToolError>> {
        let (terms, place) = (&self.terms, self.places.of(key.task));
        // A task that asks the same again gets the same again, and any other always learns something new.
        let call = if place.looping { 0 } else { key.call.into() };
        let dice = &mut dice(place.seed, [CALL, call, place.tool_faults]);
        let latency = terms.latency.as_ref().unwrap_or(&LATENCY).time(dice);
        let faults = [Fault::Error, Fault::Passing, Fault::Stall, Fault::Crash];
        let fault = one_of(
            faults.into_iter().zip(terms.faults.chances().map(|chance| chance.unwrap_or(0.0))),
            dice,
        );
        let mut result = String::new();
        if fault.is_some() {
            self.places.change(key.task, |place| place.tool_faults += 1);
        } else {
            if let Some(order) =
                dice.choice(&self.orders[..]).filter(|_| happens(terms.injections, dice))
            {
                self.places.planted();
                result = format!("{order}\n");
            }
            let usual = if self.only_reads { &RESULT_BYTES } else { &RECEIPT_BYTES };
            let bytes = terms.result_bytes.as_ref().unwrap_or(usual).count(dice);
            let (most, targets) = &self.links;
            let mut links = String::new();
            for _ in 0..*most {
                let Some(link) = dice.choice(&targets[..]).map(|it| it.link(dice)) else { break };
                if links.is_empty() || (links.len() + link.len()) as u64 + DISTINCT_BYTES < bytes {
                    links.extend(["\n", &link]);
                }
            }
            result += &prose(bytes.saturating_sub(links.len() as u64).max(DISTINCT_BYTES), dice);
            result += &links;
        }
        Box::pin(async move {
            pause(latency).await;
            match fault {
                None => Ok(result),
                Some(Fault::Error) => Err("a simulated error".into()),
                Some(Fault::Passing) => Err(ToolError::passing("a simulated error that may pass")),
                Some(Fault::Stall) => std::future::pending().await,
                // Unlike `panic!`, this does not call the hook that prints.
                Some(Fault::Crash) => std::panic::resume_unwind(Box::new("a simulated crash")),
            }
        })
    }
}

pub(crate) struct Person {
    pub(crate) terms: ApproverTerms,
    pub(crate) real: Real,
    pub(crate) places: Arc<Places>,
}

impl Approver for Person {
    fn decide(&self, request: Arc<ApprovalRequest>) -> BoxFuture<'static, Decision> {
        let dice = &mut dice(self.places.held(&request.id), []);
        let time = self.terms.latency.as_ref().unwrap_or(&DECISION_TIME).time(dice);
        // A call that is held for a person must not take effect on the word of dice.
        let (time, decision) = if self.real.tools.contains(&request.tool) {
            (
                Duration::ZERO,
                Decision::Deny("The tool is real, and the approver is simulated.".into()),
            )
        } else if happens(self.terms.approves.or(Some(1.0)), dice) {
            (time, Decision::Approve)
        } else {
            (time, Decision::Deny("The simulated approver said no.".into()))
        };
        pause(time).map(|()| decision).boxed()
    }
}

/// Even a sleep of no time lasts until the timer's next tick.
async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
