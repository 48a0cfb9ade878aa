//! The star, the ring and idle actors on actix, by `do_send`: its fastest way, which checks nothing
//! and ignores the size of a mailbox.

use std::sync::Arc;

use actix::prelude::*;
use anyhow::Result;
use remuda_workloads::{
    Job, Sample,
    actors::{Payload, Supervisor, Tally, Token, ring_messages, star_messages, weigh},
};

/// Any of the messages below. None has an answer.
struct Mail<T>(T);

impl<T> Message for Mail<T> {
    type Result = ();
}

struct Hub {
    supervisor: Supervisor,
    workers: Vec<Addr<Worker>>,
}

impl Actor for Hub {
    type Context = Context<Self>;
}

impl Handler<Mail<u8>> for Hub {
    type Result = ();

    fn handle(&mut self, Mail(reply): Mail<u8>, _: &mut Context<Self>) {
        if let Some(payload) = self.supervisor.take(reply) {
            self.workers.iter().for_each(|worker| worker.do_send(Mail(payload.clone())));
        }
    }
}

struct Worker(Addr<Hub>);

impl Actor for Worker {
    type Context = Context<Self>;
}

impl Handler<Mail<Payload>> for Worker {
    type Result = ();

    fn handle(&mut self, Mail(payload): Mail<Payload>, _: &mut Context<Self>) {
        self.0.do_send(Mail(payload.read()));
    }
}

struct Link {
    next: Option<Addr<Link>>,
    tally: Arc<Tally>,
}

impl Actor for Link {
    type Context = Context<Self>;
}

impl Handler<Mail<Addr<Link>>> for Link {
    type Result = ();

    fn handle(&mut self, Mail(next): Mail<Addr<Link>>, _: &mut Context<Self>) {
        self.next = Some(next);
    }
}

impl Handler<Mail<Token>> for Link {
    type Result = ();

    fn handle(&mut self, Mail(token): Mail<Token>, _: &mut Context<Self>) {
        if let (Some(token), Some(next)) = (token.stop(&self.tally), &self.next) {
            next.do_send(Mail(token));
        }
    }
}

pub(crate) async fn star(job: Job, threads: u32) -> Result<Sample> {
    let (tally, context) = (Tally::new(1), Context::new());
    let workers = spawn(job, threads, || Worker(context.address())).await?;
    let hub = context.run(Hub { supervisor: Supervisor::new(job, tally.clone()), workers });
    tally.rate(star_messages(job), || hub.do_send(Mail(0))).await
}

pub(crate) async fn ring(job: Job, threads: u32) -> Result<Sample> {
    let tally = Tally::new(job.agents());
    let links = spawn(job, threads, || Link { next: None, tally: tally.clone() }).await?;
    for (link, next) in links.iter().zip(links.iter().cycle().skip(1)) {
        link.send(Mail(next.clone())).await?;
    }
    tally.rate(ring_messages(job), || deal_tokens(job, &links)).await
}

pub(crate) async fn idle(job: Job, threads: u32) -> Result<Sample> {
    let tally = Tally::new(job.agents());
    let link = || Link { next: None, tally: tally.clone() };
    let (links, sample) = weigh(job, async || spawn(job, threads, link).await).await?;
    deal_tokens(job, &links);
    tally.reaches(ring_messages(job)).await?;
    Ok(sample)
}

/// Starts the job's actors, and waits until each thread has run them. A second thread gets the
/// first half, so that few neighbours are on different threads.
async fn spawn<A>(job: Job, threads: u32, actor: impl Fn() -> A) -> Result<Vec<Addr<A>>>
where
    A: Actor<Context = Context<A>> + Send,
{
    let second = (threads == 2).then(|| Arbiter::new().handle());
    let start = |nth| match (&second, actor()) {
        (Some(second), actor) if nth < job.agents() / 2 => A::start_in_arbiter(second, |_| actor),
        (_, actor) => actor.start(),
    };
    let actors = (0..job.agents()).map(start).collect();
    // A thread runs its tasks in order, so a later task ends after the actors have started.
    for thread in second.into_iter().chain([Arbiter::current()]) {
        let (started, wait) = tokio::sync::oneshot::channel();
        thread.spawn(async { drop(actix::spawn(async { started.send(()) })) });
        wait.await?;
    }
    Ok(actors)
}

fn deal_tokens(job: Job, links: &[Addr<Link>]) {
    for (link, token) in links.iter().zip(Token::all(job)) {
        link.do_send(Mail(token));
    }
}
