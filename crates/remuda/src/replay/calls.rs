//! Tool calls, through the other team's gate.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use remuda_journal::history::{CallId, CallRecord, Decided, History, TaskRecord};
use remuda_policy::{
    Call, Decision, Held, Proposal, Recalled, Ruling, RunState, guard::MEMORY_CHANGE,
};
use remuda_types::{CallResult, CallStatus, InputId, Label, Sensitivity, Verdict};

use super::{Judgement, Labels, Replayer, ruling};

/// A call that has no result yet.
#[derive(Default)]
struct Open {
    /// Why a person is being asked, which outlasts a session.
    asked: Option<Ruling>,
    held: Option<Held>,
    permitted: bool,
    /// The latest pair of verdicts, so that a resume does not report it again.
    compared: Option<(Judgement, Judgement)>,
}

#[derive(Default)]
pub(super) struct Gate {
    state: RunState,
    /// What a resume starts from: a permit that was never used does not count there.
    lasting: RunState,
    open: HashMap<CallId, Open>,
    /// The permitted calls that have started and have no result.
    under_way: BTreeSet<CallId>,
    /// Those of them that started in this session, in a task that has not ended.
    running: BTreeSet<CallId>,
    asked: BTreeMap<InputId, u32>,
    pub(super) seen: super::memory::Seen,
}

impl Gate {
    pub(super) fn may_read(&mut self, input: InputId, sensitivity: Sensitivity) {
        self.state.may_read(input, sensitivity);
    }

    /// Records what a resume would know as well.
    pub(super) fn note(&mut self, change: impl Fn(&mut RunState)) {
        [&mut self.state, &mut self.lasting].into_iter().for_each(change);
    }
}

impl Replayer<'_> {
    fn examine(
        &self,
        task: &TaskRecord,
        call: &CallRecord,
        label: Label,
    ) -> Result<Proposal, Ruling> {
        let policy = self.team.policy();
        let replayed = self.tasks.get(&task.origin.task).and_then(|task| Some((task, task.agent?)));
        let (replayed, agent) =
            replayed.ok_or_else(|| ruling("agents", "The team has no such agent."))?;
        let tool = policy.tool_named(&call.name).ok_or_else(no_such_tool)?;
        let input = self.history.input(task.origin.input).filter(|_| replayed.vouches);
        let (arguments, cap, trusted_input) =
            (&*call.arguments, replayed.cap.as_ref(), input.map(|input| &*input.task));
        let facts = self.history.facts(task.origin.input);
        let proposed = Call { agent, tool, arguments, label, cap, trusted_input, facts };
        self.admit(task, call)?;
        let proposal =
            if call.check { policy.examine_check(proposed) } else { policy.examine(proposed) }?;
        // What a memory held at the time is known only by this.
        let sharp = call.decisions.first().filter(|first| &*first.rule == MEMORY_CHANGE);
        let sharp = sharp.map(|it| ruling(MEMORY_CHANGE, it.why.as_deref().unwrap_or_default()));
        Ok(sharp
            .into_iter()
            .chain(self.warrants.tightened(policy, facts.input, tool))
            .fold(proposal, Proposal::hold))
    }

    pub(super) fn decide(&mut self, task: &TaskRecord, call: &CallRecord, seq: u64) -> Option<()> {
        let at = call.decisions.iter().rposition(|decided| decided.seq == seq)?;
        let Decided { verdict, rule, why, label, answer, .. } = call.decisions[at].clone();
        let was = Judgement { verdict, rule, why, label };
        self.report.replayed += u64::from(at == 0);
        self.decide_at(seq, &was);
        let follows_a_hold =
            at.checked_sub(1).is_some_and(|before| call.decisions[before].verdict == Verdict::Ask);
        if let Some(answer) = answer.filter(|_| follows_a_hold) {
            return self.act_on(task, call, answer.approved, was);
        }
        let labels = self.tasks.get(&task.origin.task)?.labels_of(Some(call));
        let label = labels.given(was.label).now;
        if was.label.sensitivity > labels.was.sensitivity {
            self.gate.may_read(task.origin.input, was.label.sensitivity);
        }
        let examined = self.examine(task, call, label);
        // Whether a tool was out of service is no matter of policy.
        if examined.is_ok() && *was.rule == format!("tools.{}.breaker", call.name) {
            return None;
        }
        let decision =
            examined.map_or_else(Decision::Deny, |proposal| self.rule(task, call, proposal));
        let now = self.record(call, decision, label);
        let open = self.gate.open.get_mut(&call.id)?;
        let known = open.compared.replace((was.clone(), now.clone()));
        if !known.is_some_and(|known| known.0.agrees(&was) && known.1.agrees(&now)) {
            self.compare(task, Some(call), &call.name, was, now);
        }
        Some(())
    }

    fn rule(&mut self, task: &TaskRecord, call: &CallRecord, proposal: Proposal) -> Decision {
        let (policy, in_doubt) =
            (self.team.policy(), self.gate.under_way.contains(&call.id) && self.is_once_only(call));
        // An idempotent call that is made again after a resume has used its share of the limits already.
        let proposal = proposal.repeated(self.gate.under_way.contains(&call.id) && !in_doubt);
        let asked = self.gate.open.get(&call.id).and_then(|open| open.asked.clone());
        if asked.is_some() || in_doubt {
            return policy.hold(&self.gate.state, proposal, asked);
        }
        let decision = policy.decide(&mut self.gate.state, proposal);
        if let Decision::Allow(permit) = &decision {
            policy.recall_rule(
                &mut self.gate.lasting,
                task.origin.input,
                permit.tool(),
                permit.rule(),
            );
        }
        let times = self.gate.asked.entry(task.origin.input).or_default();
        match decision {
            Decision::Ask(_) if *times >= self.team.spec().approvals.per_input => {
                Decision::Deny(ruling(
                    "approvals.per_input",
                    "A person has been asked as often as this input may ask.",
                ))
            }
            decision => {
                *times += u32::from(matches!(decision, Decision::Ask(_)));
                decision
            }
        }
    }

    fn record(&mut self, call: &CallRecord, decision: Decision, label: Label) -> Judgement {
        let open = self.gate.open.entry(call.id).or_default();
        open.permitted = matches!(decision, Decision::Allow(_));
        let judgement = match decision {
            Decision::Allow(permit) => Judgement::allow(permit.rule().clone(), label),
            Decision::Deny(ruling) => Judgement::of(Verdict::Deny, ruling, label),
            Decision::Ask(held) => {
                let ruling = held.ruling().clone();
                (open.asked, open.held) = (Some(ruling.clone()), Some(held));
                Judgement::of(Verdict::Ask, ruling, label)
            }
        };
        self.attest(call, judgement.clone());
        judgement
    }

    /// Gives a person's answer to the other team's gate, if that held the call too.
    fn act_on(
        &mut self,
        task: &TaskRecord,
        call: &CallRecord,
        approved: bool,
        was: Judgement,
    ) -> Option<()> {
        let open = self.gate.open.get_mut(&call.id)?;
        let (held, label) = (open.held.take()?, open.compared.as_ref()?.1.label);
        if !approved {
            return self.attest(call, was);
        }
        let policy = self.team.policy();
        let decision =
            self.admit(task, call).and_then(|()| policy.approved(&mut self.gate.state, held));
        let now = self.record(call, decision.map_or_else(Decision::Deny, Decision::Allow), label);
        self.compare(task, Some(call), &call.name, was, now);
        Some(())
    }

    /// An approval ends doubts as soon as it is stored, even if its session ends before it is acted on.
    pub(super) fn approve(&mut self, call: &CallRecord) -> Option<()> {
        self.gate.open.get(&call.id)?.held.as_ref()?;
        if self.is_once_only(call) && self.gate.under_way.remove(&call.id) {
            self.recall_lasting(call, Recalled::Ran);
        }
        self.recall_lasting(call, Recalled::Approved);
        Some(())
    }

    pub(super) fn start(&mut self, call: &CallRecord) -> Option<()> {
        self.gate.open.get(&call.id).filter(|open| open.permitted)?;
        self.gate.under_way.insert(call.id);
        self.gate.running.insert(call.id);
        self.is_once_only(call).then(|| self.withdraw(call))?
    }

    pub(super) fn withdraw(&mut self, call: &CallRecord) -> Option<()> {
        self.gate.open.get_mut(&call.id).map(|open| open.asked = None)
    }

    pub(super) fn finish_call(
        &mut self,
        task: &TaskRecord,
        call: &CallRecord,
        seq: u64,
        result: &CallResult,
    ) -> Option<()> {
        // Else it is a stand-in for a write-up, and the call stays open.
        call.result.as_ref().filter(|lasting| *lasting == result)?;
        if let Some(answerer) = call.sent.and_then(|sent| self.history.task(sent)) {
            return self.answered(answerer, seq, result);
        }
        let tool = self.team.policy().tool_named(&call.name);
        if tool.is_some()
            && call.tool.is_none()
            && self.history.cast(seq).tools.iter().all(|(name, _)| *name != call.name)
        {
            self.try_new_tool(task, call);
        }
        let permitted = self.gate.open.remove(&call.id).is_some_and(|open| open.permitted);
        let (started, ran_now) =
            (self.gate.under_way.remove(&call.id), self.gate.running.remove(&call.id));
        let was_allowed = call.decisions.last().is_some_and(|last| last.verdict == Verdict::Allow);
        if started || permitted && !was_allowed {
            self.recall_lasting(call, Recalled::Ran);
        }
        if started && result.status == CallStatus::Unknown && self.is_once_only(call) {
            self.recall_lasting(call, Recalled::Unknown);
            if ran_now {
                self.doubt(call);
            }
        }
        // Remuda's own words about a call are clean under any contract.
        let is_ours = result.status == CallStatus::Refused
            || call.sealed.is_none()
                && result.label == Label::CLEAN
                && (self.is_same || result.status == CallStatus::Unknown);
        let now = tool
            .filter(|_| was_allowed && !is_ours)
            .map_or(result.label, |tool| self.receive(task, call, tool, result));
        let (was, within) = (
            call.sealed.as_ref().map_or(result.label, |sealed| sealed.label),
            self.tasks.get(&task.origin.task)?.named_in(Some(call)).now,
        );
        let now =
            if is_ours { now } else { now.join(call.inherited).join(call.raised()).join(within) };
        let seals =
            !call.handles.is_empty() || tool.is_some_and(|tool| self.team.tool_spec(tool).handle);
        self.give(task.origin.task, Some(call), Labels { was, now }, seals)
    }

    /// Decides on a call to a tool that only the other team has.
    fn try_new_tool(&mut self, task: &TaskRecord, call: &CallRecord) -> Option<()> {
        let labels = self.tasks.get(&task.origin.task)?.labels_of(Some(call));
        let decision = self
            .examine(task, call, labels.now)
            .map_or_else(Decision::Deny, |proposal| self.rule(task, call, proposal));
        let now = self.record(call, decision, labels.now);
        self.report.replayed += 1;
        self.compare(
            task,
            Some(call),
            &call.name,
            Judgement::of(Verdict::Deny, no_such_tool(), labels.was),
            now,
        );
        Some(())
    }

    /// A task that ends leaves each side effect that it had under way in doubt.
    pub(super) fn abandon(&mut self, task: &TaskRecord) {
        let [first, last] = [0, u32::MAX].map(|call| CallId { task: task.origin.task, call });
        let calls: Vec<_> = self
            .gate
            .running
            .extract_if(first..=last, |_| true)
            .filter_map(|id| task.call(id.call))
            .collect();
        calls.into_iter().for_each(|call| self.doubt(call));
    }

    pub(super) fn resume(&mut self) {
        self.gate.state = self.gate.lasting.clone();
        self.gate.running.clear();
        let history = self.history;
        for call in self.gate.under_way.clone().into_iter().filter_map(|id| history.call(id)) {
            self.recall(call, Recalled::Ran);
            self.doubt(call);
        }
    }

    fn doubt(&mut self, call: &CallRecord) {
        if self.is_once_only(call) {
            self.recall(call, Recalled::Unknown);
        }
    }

    fn is_once_only(&self, call: &CallRecord) -> bool {
        let policy = self.team.policy();
        policy.tool_named(&call.name).is_some_and(|tool| !policy.contract(tool).idempotent)
    }

    fn recall(&mut self, call: &CallRecord, fact: Recalled) {
        tell(self.team.policy(), &mut self.gate.state, self.history, call, fact);
    }

    fn recall_lasting(&mut self, call: &CallRecord, fact: Recalled) {
        tell(self.team.policy(), &mut self.gate.lasting, self.history, call, fact);
    }
}

fn tell(
    policy: &remuda_policy::Policy,
    state: &mut RunState,
    history: &History,
    call: &CallRecord,
    fact: Recalled,
) {
    if let Some((tool, task)) = policy.tool_named(&call.name).zip(history.task(call.id.task)) {
        policy.recall(state, history.facts(task.origin.input), tool, &call.arguments, fact);
    }
}

fn no_such_tool() -> Ruling {
    ruling("tools", "The team has no such tool.")
}
