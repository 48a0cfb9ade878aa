//! Actors on the runtime alone. Each message passes the router's checks of edge, hops and label,
//! and goes into a bounded mailbox.

use std::sync::Arc;

use anyhow::{Context, Result};
use remuda_runtime::{Actors, Envelope, Router, Stamp, Turn};
use remuda_topology::{Edge, Graph, Node};
use remuda_types::{AgentId, EdgeId, EdgeKind, Label, Rank};
use remuda_workloads::{
    Job, Sample,
    actors::{Payload, Supervisor, Tally, Token, ring_messages, star_messages, weigh},
};

/// Worker `n` is agent `n`. Edge `2n` leads to it from the supervisor, and edge `2n + 1` back.
struct Star {
    supervisor: Supervisor,
    workers: u32,
    tally: Arc<Tally>,
}

enum Mail {
    Request(Payload),
    Reply(u8),
}

impl Actors for Star {
    type Message = Mail;

    fn receive(
        &mut self,
        Envelope { stamp, message }: Envelope<Mail>,
        mut turn: Turn<'_, '_, Self>,
    ) {
        match message {
            Mail::Request(payload) => {
                let back = 2 * stamp.agent().0 + 1;
                send(&mut turn, &stamp, back, Mail::Reply(payload.read()), &self.tally);
            }
            Mail::Reply(reply) => {
                let Some(payload) = self.supervisor.take(reply) else { return };
                for worker in 0..self.workers {
                    let request = Mail::Request(payload.clone());
                    send(&mut turn, &stamp, 2 * worker, request, &self.tally);
                }
            }
        }
    }
}

/// Edge `n` leads from agent `n` to the next.
struct Ring(Arc<Tally>);

impl Actors for Ring {
    type Message = Token;

    fn receive(
        &mut self,
        Envelope { stamp, message }: Envelope<Token>,
        mut turn: Turn<'_, '_, Self>,
    ) {
        if let Some(token) = message.stop(&self.0) {
            send(&mut turn, &stamp, stamp.agent().0, token, &self.0);
        }
    }
}

pub(super) async fn star(job: Job) -> Result<Sample> {
    let (workers, tally) = (job.agents(), Tally::new(1));
    let edges = (0..workers).flat_map(|worker| [(workers, worker), (worker, workers)]);
    let supervisor = Supervisor::new(job, tally.clone());
    let star = Star { supervisor, workers, tally: tally.clone() };
    let router = Router::new(graph(workers + 1, edges, 2 * job.repeats())?, star);
    tally.rate(star_messages(job), || enter(&router, workers, Mail::Reply(0), &tally)).await
}

pub(super) async fn ring(job: Job) -> Result<Sample> {
    let (agents, tally) = (job.agents(), Tally::new(job.agents()));
    let edges = (0..agents).map(|agent| (agent, (agent + 1) % agents));
    let router = Router::new(graph(agents, edges, job.repeats() - 1)?, Ring(tally.clone()));
    tally.rate(ring_messages(job), || deal_tokens(job, &router, &tally)).await
}

pub(super) async fn idle(job: Job) -> Result<Sample> {
    let tally = Tally::new(job.agents());
    let build = async || Ok(Router::new(graph(job.agents(), [], 0)?, Ring(tally.clone())));
    let (router, sample) = weigh(job, build).await?;
    deal_tokens(job, &router, &tally);
    tally.reaches(ring_messages(job)).await?;
    Ok(sample)
}

/// Each agent takes one message at a time, and has room for one from each of the others.
fn graph(
    agents: u32,
    edges: impl IntoIterator<Item = (u32, u32)>,
    max_hops: u32,
) -> Result<Arc<Graph>> {
    let node = |nth| Node { name: super::name(nth).into(), replicas: 1, mailbox: agents };
    let edge = |(from, to)| Edge::new(AgentId(from), AgentId(to), EdgeKind::Notify);
    let (nodes, edges) = ((0..agents).map(node).collect(), edges.into_iter().map(edge).collect());
    Ok(Arc::new(Graph::new(nodes, edges, max_hops).context("an edge names no agent")?))
}

fn deal_tokens(job: Job, router: &Arc<Router<Ring>>, tally: &Tally) {
    for (agent, token) in (0..).zip(Token::all(job)) {
        enter(router, agent, token, tally);
    }
}

fn enter<A: Actors>(router: &Arc<Router<A>>, agent: u32, message: A::Message, tally: &Tally) {
    let pass = router.enter(AgentId(agent), Label::UNKNOWN, Rank::default());
    if router.try_send(pass, message).is_err() {
        tally.abandon();
    }
}

#[inline(always)]
fn send<A: Actors>(
    turn: &mut Turn<'_, '_, A>,
    from: &Stamp,
    edge: u32,
    message: A::Message,
    tally: &Tally,
) {
    let Ok(pass) = turn.check(from, EdgeId(edge)) else { return tally.abandon() };
    if turn.try_send(pass, message).is_err() {
        tally.abandon();
    }
}
