//! Whether a task may send a message, and on what terms the new task works.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use remuda_budget::{Amount, Resource, Shortfall};
use remuda_policy::Ruling;
use remuda_runtime::{Open, Pass, Stamp, Wait};
use remuda_topology::Refusal;
use remuda_types::{AgentId, CallResult, EdgeId, EdgeKind, EventKind, Outcome, Rights, Text};

use crate::{
    flow::Reader,
    frame::{Order, Place, Terms},
    fuse::Trial,
    traffic::{Jam, Notice},
    worker::{Worker, refused},
};

pub(crate) const HOPS: &str = "limits.max_hops";
pub(crate) const REPEATS: &str = "limits.repeats";

/// A path in a message shows no more agents than this.
const LONGEST_PATH: usize = 40;

/// A message that was turned away: the key that names the rule, and why it applies.
pub(crate) struct Blocked {
    pub(crate) key: Text,
    why: Text,
}

impl Blocked {
    fn new(key: impl Into<Text>, why: String) -> Self {
        Self { key: key.into(), why: why.into() }
    }

    pub(crate) fn result(&self) -> CallResult {
        refused(format_args!("{} (rule: {})", self.why, self.key))
    }

    pub(crate) fn outcome(&self) -> Outcome {
        Outcome::stopped(self.key.clone(), self.why.clone())
    }
}

impl From<Shortfall> for Blocked {
    fn from(shortfall: Shortfall) -> Self {
        Self::new(shortfall.key(), format!("{shortfall}."))
    }
}

/// A message that every rule has let through.
pub(crate) struct Sending<'a> {
    pub(crate) edge: EdgeId,
    pub(crate) pass: Pass,
    pub(crate) order: Order,
    pub(crate) terms: Terms,
    /// The wait that it adds among agents with state.
    pub(crate) wait: Option<Wait<'a>>,
}

impl Worker {
    /// Decides whether a message with the stamp `from` may cross `edge`, and records why if not.
    pub(crate) async fn permit(
        &self,
        from: &Stamp,
        edge: EdgeId,
        mut order: Order,
    ) -> Result<Sending<'_>, Blocked> {
        let decided = async {
            let to = self.team().graph().edge(edge).to;
            // A task that an earlier session sent for this call goes on. It is not sent a second time.
            let earlier = || self.unfinished(|unfinished| unfinished.tasks.remove(&order.call));
            if let Some(past) = order.past.take().or_else(|| earlier().map(Box::new)) {
                let pass = self.engine().router.check_again(from, edge, past.label);
                return self.again(
                    pass.map_err(|refusal| self.off_graph(refusal, to))?,
                    edge,
                    Order { one_of_several: order.one_of_several, ..Order::again(past) },
                );
            }
            if order.call.is_some() && self.owes_plan() {
                let Ruling { rule, why } = Ruling::no_plan();
                return Err(Blocked { key: rule, why });
            }
            let mut from = *from;
            // What goes over a `next` edge is an answer, whose handles have been opened.
            let opened =
                order.call.map_or(Ok(None), |_| self.frame.opened(&order.text, Reader::Agent));
            if let Some(opened) = opened.map_err(|why| Blocked::new("handle", why.into()))? {
                self.frame.note_opened(order.call, &opened);
                from.read(opened.label);
                order.text = opened.text;
            }
            self.observe_message(order.call, to, &mut from, &mut order.text);
            let pass = self
                .engine()
                .router
                .check(&from, edge)
                .map_err(|refusal| self.off_graph(refusal, to))?;
            let order = Order { trial: self.in_service(edge).await?, ..order };
            let moved =
                Amount::only(Resource::Messages, 1).with(Resource::Bytes, order.text.len() as u64);
            let sending = self.decide(pass, edge, order)?;
            self.purse.charge(moved).await?;
            Ok(sending)
        };
        decided.await.inspect_err(|Blocked { key, why }| {
            self.frame.emit(EventKind::Undelivered {
                edge: Some(edge),
                rule: key.clone(),
                why: why.clone(),
            });
        })
    }

    /// Records and refuses a message for which the sender has no edge.
    pub(crate) fn no_such_edge(&self, why: String) -> CallResult {
        let result = refused(&why);
        self.frame.emit(EventKind::Undelivered {
            edge: None,
            rule: "edges".into(),
            why: why.into(),
        });
        result
    }

    fn decide(&self, pass: Pass, edge: EdgeId, mut order: Order) -> Result<Sending<'_>, Blocked> {
        order.circling = self.circles(fingerprint(edge, &order), pass.stamp().agent())?;
        order.one_of_several |= self.count(edge, &order.text)?;
        self.sending(pass, edge, order)
    }

    /// The same for a message that was counted and charged when it was first sent.
    fn again(&self, pass: Pass, edge: EdgeId, mut order: Order) -> Result<Sending<'_>, Blocked> {
        order.one_of_several |= self.frame.tree.traffic.lock().begin(self.frame.origin.task);
        self.sending(pass, edge, order)
    }

    /// Gives a message that counts as a live task its terms.
    fn sending(&self, pass: Pass, edge: EdgeId, order: Order) -> Result<Sending<'_>, Blocked> {
        let place = Some(Place(self.frame.tree.clone(), self.frame.origin.task)).into();
        let &remuda_topology::Edge { to, kind, .. } = self.team().graph().edge(edge);
        let wait = if kind == EdgeKind::Notify { None } else { self.wait_for(to)? };
        let spent = order.past.as_ref().map(|past| past.spent).unwrap_or_default();
        let terms = Terms {
            fingerprint: Some(fingerprint(edge, &order)),
            place,
            ..self.terms(edge, order.one_of_several, spent)
        };
        Ok(Sending { edge, pass, order, terms, wait })
    }

    /// Stops the input if this message has gone round too often, and says whether it is half way there.
    fn circles(&self, fingerprint: u64, to: AgentId) -> Result<bool, Blocked> {
        let same = self
            .frame
            .lineage()
            .enumerate()
            .filter(|(_, frame)| frame.terms.fingerprint == Some(fingerprint));
        let mut laps = same.map(|(above, _)| above).peekable();
        let (lap, times, most) =
            (laps.peek().copied().unwrap_or(0), laps.count(), self.limits().repeats as usize);
        if times >= most {
            let circle = self.frame.path((lap + 1).min(LONGEST_PATH), to);
            return Err(self.stop_input(
                REPEATS,
                format!("The same task has gone round {times} times: {circle}."),
            ));
        }
        Ok(times >= most / 2)
    }

    /// Counts a message against its input's limits, and says whether this task has others under way.
    fn count(&self, edge: EdgeId, text: &Text) -> Result<bool, Blocked> {
        let (tree, limits, spec) =
            (&self.frame.tree, self.limits(), &self.team().spec().edges[edge.index()]);
        let dedupe =
            Some(spec.dedupe()).filter(|dedupe| spec.kind == EdgeKind::Notify && !dedupe.is_zero());
        let notice =
            dedupe.map(|dedupe| Notice { edge, text, now: tree.run.clock.elapsed(), dedupe });
        let counted = tree.traffic.lock().send(limits, self.frame.origin, notice);
        counted.map_err(|jam| match jam {
            Jam::Duplicate => Blocked::new("edges.dedupe", format!("The same message was just sent to {}.", spec.to)),
            Jam::LiveTasks => {
                let why = format!("This input already has {} tasks under way, which is the limit.", limits.live_tasks);
                Blocked::new("limits.live_tasks", why)
            }
            Jam::FanOut => {
                Blocked::new("limits.fan_out", format!("This task already has {} others under way, which is the limit.", limits.fan_out))
            }
            Jam::Messages => {
                let why = format!("`{}` has sent {} messages for one input: the agents are amplifying each other.", self.name(), limits.messages);
                self.stop_input("limits.messages", why)
            }
        })
    }

    /// A runaway that spans tasks would only go on in another, so the whole input ends.
    fn stop_input(&self, key: &str, why: String) -> Blocked {
        let blocked = Blocked::new(key, why);
        self.frame.tree.stop(blocked.outcome());
        blocked
    }

    /// The agent with state that cannot go on until this task has its answer.
    fn holder(&self) -> Option<AgentId> {
        if self.holds_state() { Some(self.agent()) } else { self.frame.terms.holder }
    }

    pub(crate) fn wait_for(&self, target: AgentId) -> Result<Option<Wait<'_>>, Blocked> {
        let engine = self.engine();
        let holder = engine.role(target).memory().and_then(|_| self.holder());
        holder.map(|holder| engine.waits.begin(holder, target)).transpose().map_err(|cycle| {
            let cycle: Vec<_> = cycle.into_iter().map(|agent| engine.name(agent)).collect();
            Blocked::new(
                "deadlock",
                format!("These agents would wait for each other for ever: {}.", cycle.join(" -> ")),
            )
        })
    }

    fn terms(&self, id: EdgeId, one_of_several: bool, spent: Amount) -> Terms {
        let (team, tree, mine) = (self.team(), &self.frame.tree, &self.frame.terms);
        let edge = team.graph().edge(id);
        let cap = (edge.rights == Rights::Caller).then(|| {
            let own = team.policy().grants(self.agent());
            mine.cap.as_ref().map_or_else(|| own.clone(), |cap| cap.intersect(own))
        });
        let deadline = match edge.kind {
            EdgeKind::Delegate => self.deadline.for_delegate(),
            _ => self.deadline,
        };
        let branches = one_of_several && matches!(edge.kind, EdgeKind::Delegate | EdgeKind::Notify);
        let funds = if branches {
            mine.funds.clone().shared(self.engine(), Some(self.frame.origin.task), spent)
        } else {
            mine.funds.clone()
        };
        let meter = funds.meter.clone().filter(|_| branches);
        let holder = self.holder().filter(|_| edge.kind != EdgeKind::Notify);
        Terms {
            cap,
            meter,
            holder,
            ..Terms::new(funds.for_task(tree, edge.to, Some(id), spent), deadline)
        }
    }

    fn off_graph(&self, refusal: Refusal, to: AgentId) -> Blocked {
        let name = self.engine().name(to);
        match refusal {
            Refusal::NoEdge => {
                Blocked::new("edges", format!("There is no edge from {} to {name}.", self.name()))
            }
            Refusal::Hops => {
                let (most, path) =
                    (self.team().graph().max_hops(), self.frame.path(LONGEST_PATH, to));
                Blocked::new(HOPS, format!("The hop limit of {most} is reached: {path}."))
            }
            Refusal::Clearance { has, cleared } => {
                let why = format!(
                    "This task has read {has} data, and the edge to {name} is cleared for {cleared}."
                );
                Blocked::new("edges.clearance", why)
            }
        }
    }

    /// Gets a message past its receiver's breaker. An open agent leaves the routing, but where there
    /// is no other to turn to, a refusal would only make for a worse answer, so the message waits.
    async fn in_service(&self, edge: EdgeId) -> Result<Trial, Blocked> {
        let (engine, graph) = (self.engine(), self.team().graph());
        let &remuda_topology::Edge { to, kind, .. } = graph.edge(edge);
        let Some(fuse) = &engine.kit(to).fuse else { return Ok(Trial::default()) };
        let open = match Trial::begin(Some(fuse)) {
            Ok(trial) => return Ok(trial),
            Err(open) => open,
        };
        // The probe cannot succeed without the work that it causes.
        if self.frame.lineage().any(|frame| frame.is_probe && frame.origin.agent == to) {
            return Ok(Trial::default());
        }
        let refusal = |open: Open, instead: &str| {
            Blocked::new(
                fuse.key.clone(),
                format!("{} is out of service for now: {}.{instead}", engine.name(to), open.why),
            )
        };
        let is_up = |agent| {
            agent != to && engine.kit(agent).fuse.as_ref().is_none_or(|fuse| fuse.open().is_none())
        };
        let others = self
            .kit()
            .callable
            .iter()
            .map(|&edge| graph.edge(edge))
            .filter(|edge| edge.kind == kind && is_up(edge.to));
        let others = others
            .take(LONGEST_PATH)
            .map(|edge| engine.name(edge.to))
            .collect::<Vec<_>>()
            .join(", ");
        if !others.is_empty() {
            return Err(refusal(open, &format!(" In service: {others}.")));
        }
        // This probe may wait for the state that this task holds up, or for the probe above it.
        let may_hold_up =
            self.holder().is_some() || self.frame.lineage().any(|frame| frame.is_probe);
        Box::pin(self.away(fuse.pass(&self.frame, may_hold_up)))
            .await
            .map_err(|open| refusal(open, ""))
    }
}

fn fingerprint(edge: EdgeId, order: &Order) -> u64 {
    FixedState::default().hash_one((edge, &*order.text))
}
