//! One actor's replicas and queue, as plain state. [`crate::post`] locks it and wakes it.

use remuda_types::Rank;

use crate::{
    Envelope, Pass, Stamp,
    queue::RankQueue,
    slots::{Grant, hand_over},
};

/// What can wait for a replica.
enum Mail<M> {
    /// New work, which takes up room.
    Letter(Envelope<M>),
    /// A task that has its replies and wants to go on. It needs no room, so a full mailbox can
    /// never keep an answer from its caller; the cap on live tasks bounds these.
    Return(Grant),
}

/// Exists only for an actor that has been busy, so that an idle one stays small.
struct Backlog<M> {
    mail: RankQueue<Mail<M>>,
    senders: RankQueue<Grant>,
}

/// A replica is free only while no mail waits, and room only while no sender waits.
pub(crate) struct Mailbox<M> {
    free_replicas: u32,
    free_room: u32,
    backlog: Option<Box<Backlog<M>>>,
}

impl<M> Mailbox<M> {
    pub(crate) fn new(replicas: u32, room: u32) -> Self {
        Self { free_replicas: replicas, free_room: room, backlog: None }
    }

    #[inline]
    pub(crate) fn take_room(&mut self) -> bool {
        take(&mut self.free_room)
    }

    pub(crate) fn await_room(&mut self, rank: Rank, sender: Grant) {
        self.backlog().senders.push(rank, sender);
    }

    #[inline]
    pub(crate) fn release_room(&mut self) {
        let senders = self.backlog.as_mut().map(|backlog| &mut backlog.senders);
        let handed = senders.filter(|senders| !senders.is_empty()).is_some_and(hand_over);
        self.free_room += u32::from(!handed);
    }

    #[inline]
    pub(crate) fn take_replica(&mut self) -> bool {
        take(&mut self.free_replicas)
    }

    pub(crate) fn await_replica(&mut self, rank: Rank, task: Grant) {
        self.backlog().mail.push(rank, Mail::Return(task));
    }

    /// Frees a replica, or passes it on. A letter that gets it goes on `ready`.
    #[inline(always)]
    pub(crate) fn release_replica(&mut self, ready: &mut Vec<Envelope<M>>) {
        while let Some(mail) = self.backlog.as_mut().and_then(|backlog| backlog.mail.pop()) {
            match mail {
                Mail::Letter(Envelope { stamp, message }) => {
                    make_ready(ready, stamp, message);
                    return self.release_room();
                }
                Mail::Return(task) => {
                    if task.send(()).is_ok() {
                        return;
                    }
                }
            }
        }
        self.free_replicas += 1;
    }

    /// Delivers a message, or gives it back if it has to wait for its rate or for room.
    #[inline(always)]
    pub(crate) fn offer(
        &mut self,
        pass: Pass,
        message: M,
        ready: &mut Vec<Envelope<M>>,
    ) -> Result<(), (Pass, M)> {
        if pass.rated || !self.take_room() {
            return Err((pass, message));
        }
        self.deliver(pass.stamp, message, ready);
        Ok(())
    }

    /// Delivers a letter whose sender has taken room for it.
    #[inline(always)]
    pub(crate) fn deliver(&mut self, stamp: Stamp, message: M, ready: &mut Vec<Envelope<M>>) {
        if self.take_replica() {
            make_ready(ready, stamp, message);
            self.release_room();
        } else {
            self.backlog().mail.push(stamp.rank, Mail::Letter(Envelope { stamp, message }));
        }
    }

    #[inline]
    fn backlog(&mut self) -> &mut Backlog<M> {
        self.backlog.get_or_insert_with(|| {
            Box::new(Backlog { mail: RankQueue::default(), senders: RankQueue::default() })
        })
    }
}

/// A push that may have to grow its list builds the letter on the stack, and the copy from there stalls
/// until each field is stored. With room known to be there, it is built in its place.
#[inline(always)]
fn make_ready<M>(ready: &mut Vec<Envelope<M>>, stamp: Stamp, message: M) {
    #[cold]
    #[inline(never)]
    fn grow<M>(ready: &mut Vec<Envelope<M>>, letter: Envelope<M>) {
        ready.push(letter);
    }

    if ready.len() == ready.capacity() {
        grow(ready, Envelope { stamp, message });
    } else {
        ready.push(Envelope { stamp, message });
    }
}

#[inline]
fn take(free: &mut u32) -> bool {
    free.checked_sub(1).map(|left| *free = left).is_some()
}
