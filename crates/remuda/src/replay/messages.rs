//! Messages and answers, over the other team's edges.

use std::collections::HashMap;

use remuda_journal::history::{CallRecord, TaskRecord};
use remuda_policy::Ruling;
use remuda_team::Team;
use remuda_topology::Refusal;
use remuda_types::{
    AgentId, CallResult, CallStatus, CastEdge, EdgeId, EdgeKind, Event, Label, Outcome, Rights,
    Status, Trust, Verdict,
};

use super::{Judgement, Labels, Replayed, Replayer, ruling};

const EDGES: &str = "edges";
const HOPS: &str = "limits.max_hops";
const CLEARANCE: &str = "edges.clearance";
const RETURNS: &str = "edges.returns";

/// The other team's edges, by their ends and by the names that calls give them.
pub(super) struct Edges<'a> {
    by_ends: HashMap<(AgentId, AgentId, EdgeKind), EdgeId>,
    by_call: HashMap<(AgentId, &'a str), EdgeId>,
}

impl<'a> Edges<'a> {
    pub(super) fn of(team: &'a Team) -> Self {
        let (mut by_ends, mut by_call) = (HashMap::new(), HashMap::new());
        for (id, edge) in team.graph().edges() {
            by_ends.entry((edge.from, edge.to, edge.kind)).or_insert(id);
            by_call.extend(team.edge(id).call_name.as_deref().map(|name| ((edge.from, name), id)));
        }
        Self { by_ends, by_call }
    }
}

impl Replayer<'_> {
    fn agent(&self, agent: AgentId) -> Option<AgentId> {
        self.team.agent_named(&self.history.agent(agent))
    }

    /// The other team's edge that stands for the run's edge `id`.
    fn edge(&self, id: EdgeId, old: CastEdge) -> Option<EdgeId> {
        let ends = (self.agent(old.from)?, self.agent(old.to)?, old.kind);
        // Several `next` edges may join two agents, and then only their places tell them apart.
        let graph = self.team.graph();
        let in_place = id.index() < graph.edges().len() && {
            let edge = graph.edge(id);
            (edge.from, edge.to, edge.kind) == ends
        };
        if in_place { Some(id) } else { self.edges.by_ends.get(&ends).copied() }
    }

    pub(super) fn enter(&mut self, task: &TaskRecord) -> Option<()> {
        let input = self.history.input(task.origin.input)?;
        let earlier = input.earlier.as_ref().map_or(Label::CLEAN, |earlier| earlier.label);
        self.gate.may_read(task.origin.input, earlier.sensitivity);
        let own = if self.is_same { input.label } else { self.team.spec().input.or(input.label) };
        let now = own.join(earlier).capped(if input.data.is_some() {
            Trust::Untrusted
        } else {
            Trust::Trusted
        });
        let entered =
            self.arrival(task, Labels { was: task.label, now }, own.trust == Trust::Trusted);
        self.tasks.entry(task.origin.task).or_insert(entered);
        Some(())
    }

    fn arrival(&self, task: &TaskRecord, labels: Labels, vouches: bool) -> Replayed {
        let (agent, answer) = (self.agent(task.origin.agent), Labels::CLEAN);
        Replayed {
            agent,
            edge: None,
            hops: 0,
            cap: None,
            vouches,
            labels,
            replied_with: labels,
            answer,
            handles: HashMap::new(),
        }
    }

    /// Whether `sender` may send what has this label over `edge`.
    fn cross(&self, sender: &Replayed, edge: Option<EdgeId>, label: Label) -> Judgement {
        let crossing = sender.agent.zip(edge).ok_or(Refusal::NoEdge);
        self.judged(
            crossing
                .and_then(|(agent, edge)| self.team.graph().cross(agent, sender.hops, edge, label))
                .map(drop),
            label,
        )
    }

    fn judged(&self, crossed: Result<(), Refusal>, label: Label) -> Judgement {
        let denial = match crossed {
            Ok(()) => return Judgement::allow(EDGES, label),
            Err(Refusal::NoEdge) => ruling(EDGES, "The team has no such edge."),
            Err(Refusal::Hops) => ruling(
                HOPS,
                format!("The hop limit of {} is reached.", self.team.graph().max_hops()),
            ),
            Err(Refusal::Clearance { has, cleared }) => {
                ruling(CLEARANCE, format!("It is {has}, and the edge is cleared for {cleared}."))
            }
        };
        Judgement::of(Verdict::Deny, denial, label)
    }

    pub(super) fn send(&mut self, task: &TaskRecord) -> Option<()> {
        let (parent, old) =
            (self.history.task(task.parent?)?, self.history.edge(task.edge?, task.seq)?);
        let (sender, edge) = (self.tasks.get(&parent.origin.task)?, self.edge(task.edge?, old));
        let call = task.call.and_then(|call| parent.call(call));
        let sent = sent_with(sender, call, old.kind);
        let terms = edge.map(|edge| self.team.graph().edge(edge));
        let ceiling = terms.map_or(old.trust, |terms| terms.trust);
        let labels = Labels { was: sent.was.capped(old.trust), now: sent.now.capped(ceiling) }
            .given(task.label);
        let cap = terms.filter(|terms| terms.rights == Rights::Caller).map(|terms| {
            let own = self.team.policy().grants(terms.from);
            sender.cap.as_ref().map_or_else(|| own.clone(), |cap| cap.intersect(own))
        });
        let now =
            self.cross(sender, edge, Label { sensitivity: labels.now.sensitivity, ..sent.now });
        let arrived = Replayed {
            edge,
            hops: sender.hops.saturating_add(1),
            cap,
            ..self.arrival(task, labels, sender.vouches)
        };
        self.tasks.insert(task.origin.task, arrived);
        self.report.replayed += 1;
        self.compare(
            parent,
            call,
            &self.history.edge_name(old),
            Judgement::allow(EDGES, sent.was),
            now,
        );
        Some(())
    }

    /// Decides again on a message that the graph refused. Other refusals came of the run's load.
    pub(super) fn undelivered(
        &mut self,
        task: &TaskRecord,
        event: &Event,
        edge: Option<EdgeId>,
        denial: Ruling,
    ) -> Option<()> {
        [EDGES, HOPS, CLEARANCE].contains(&&*denial.rule).then_some(())?;
        let (sender, call) = (self.tasks.get(&task.origin.task)?, self.history.refused_call(event));
        let (what, edge, sent) = match edge {
            Some(id) => {
                let old =
                    self.history.edge(id, event.seq).filter(|old| old.from == task.origin.agent)?;
                (self.history.edge_name(old), self.edge(id, old), sent_with(sender, call, old.kind))
            }
            None => {
                let name = &call?.name;
                (
                    name.clone(),
                    self.edges.by_call.get(&(sender.agent?, name)).copied(),
                    sender.labels_of(call),
                )
            }
        };
        let now = self.cross(sender, edge, sent.now);
        // With the same labels and rights, only what Rust code declared can have been in the way.
        let declared = self.is_same && &*denial.rule == CLEARANCE;
        self.report.replayed += 1;
        (!declared).then(|| {
            self.compare(task, call, &what, Judgement::of(Verdict::Deny, denial, sent.was), now)
        })
    }

    pub(super) fn finish_task(
        &mut self,
        task: &TaskRecord,
        seq: u64,
        outcome: &Outcome,
    ) -> Option<()> {
        let replayed = self.tasks.get_mut(&task.origin.task)?;
        // The outcome of a task that never started has none of what it was sent.
        let started = outcome.label.join(task.label) == outcome.label;
        replayed.answer =
            if started { replayed.labels } else { Labels::CLEAN }.given(outcome.label);
        self.history.answers_unasked(task).then_some(())?;
        self.come_back(task, seq, outcome, task.sender_failed.as_deref())
    }

    /// Takes in the result of the call that sent `task`.
    pub(super) fn answered(
        &mut self,
        task: &TaskRecord,
        seq: u64,
        result: &CallResult,
    ) -> Option<()> {
        let kind = self.history.edge(task.edge?, seq)?.kind;
        let outcome = task
            .outcome
            .as_ref()
            .filter(|_| kind != EdgeKind::Notify && !self.history.answers_unasked(task))?;
        self.come_back(
            task,
            seq,
            outcome,
            (result.status == CallStatus::Error).then_some(&result.content),
        )
    }

    /// Brings an outcome back to its sender, who was told of this `failure` if of any.
    fn come_back(
        &mut self,
        task: &TaskRecord,
        seq: u64,
        outcome: &Outcome,
        failure: Option<&str>,
    ) -> Option<()> {
        let (old, replayed) =
            (self.history.edge(task.edge?, seq)?, self.tasks.get(&task.origin.task)?);
        let (answer, edge) = (replayed.answer, replayed.edge);
        let terms = edge.map(|edge| self.team.graph().edge(edge));
        let mut now = self
            .judged(terms.map_or(Ok(()), |terms| terms.reply(answer.now).map(drop)), answer.now);
        let output = outcome.output.as_deref().filter(|_| outcome.status == Status::Completed);
        let schema = edge
            .and_then(|edge| self.team.edge(edge).returns.as_ref())
            .filter(|_| now.verdict == Verdict::Allow);
        if schema
            .is_some_and(|schema| output.is_none_or(|output| schema.check_text(output).is_err()))
        {
            now = Judgement::of(
                Verdict::Deny,
                ruling(RETURNS, "It does not match the edge's `returns`."),
                answer.now,
            );
        }
        // A withheld answer has no event of its own: the words that its sender was told name the cause.
        let withheld = [("the edge's clearance", CLEARANCE), ("the edge's `returns`", RETURNS)]
            .into_iter()
            .find_map(|(words, rule)| {
                Some(ruling(rule, failure.filter(|failure| failure.contains(words))?))
            });
        let was_read =
            if output.is_some() { withheld.is_none() } else { now.verdict == Verdict::Allow };
        if was_read {
            let ceiling = terms.map_or(old.reply_trust, |terms| terms.reply_trust);
            let carried = self.carried.entry(task.origin.input).or_default();
            let shed = edge.zip(output).and_then(|(edge, output)| {
                self.team.shed(edge, (task.origin.task, output, answer.now), carried)
            });
            let trust = if task.shed { Trust::Trusted } else { answer.was.trust };
            let labels = Labels {
                was: Label { trust, ..answer.was }.capped(old.reply_trust),
                now: shed.map_or(answer.now.capped(ceiling), |shed| shed.label),
            };
            let seals = edge.is_some_and(|edge| self.team.spec().edges[edge.index()].handle);
            let call = task.call.and_then(|call| self.history.task(task.parent?)?.call(call));
            self.give(task.parent?, call, labels, seals);
        }
        output?;
        let was = withheld.map_or(Judgement::allow(EDGES, answer.was), |why| {
            Judgement::of(Verdict::Deny, why, answer.was)
        });
        self.report.replayed += 1;
        self.compare(task, None, &format!("answer over {}", self.history.edge_name(old)), was, now);
        Some(())
    }
}

/// A handoff may carry the turn's results, so it has the label that those left.
fn sent_with(sender: &Replayed, call: Option<&CallRecord>, kind: EdgeKind) -> Labels {
    sender.labels_of(call.filter(|_| kind != EdgeKind::Handoff)).join(sender.named_in(call))
}
