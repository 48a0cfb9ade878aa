//! A run's one queue of held calls, where answers from the library and from other processes arrive.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use remuda_types::Answer;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, sleep},
};

use crate::drive::RunCore;

/// How often the journal is asked for answers while a call is held.
const POLL: Duration = Duration::from_millis(200);
/// A run counts as idle when nothing works at two looks this far apart.
const GLANCE: Duration = Duration::from_millis(10);

struct Waiting {
    answer: oneshot::Sender<Answer>,
    /// Alive while an approver is being asked.
    attended: Weak<()>,
}

#[derive(Default)]
struct State {
    waiting: BTreeMap<String, Waiting>,
    /// Answers in the journal for calls that do not wait yet, and when those were read.
    handed_in: HashMap<String, Answer>,
    read_at: Option<Instant>,
}

pub(crate) struct Inbox {
    state: Mutex<State>,
    entered: Notify,
    patient: bool,
}

impl Inbox {
    pub(crate) fn new(patient: bool) -> Self {
        Self { state: Mutex::default(), entered: Notify::new(), patient }
    }

    pub(crate) fn enter<'a>(&'a self, run: &RunCore, id: &'a str) -> Place<'a> {
        let ((sender, answer), attended) = (oneshot::channel(), Arc::new(()));
        let state = &mut *self.state.lock();
        if state.read_at.is_none() {
            state.read(run);
        }
        match state.handed_in.remove(id) {
            Some(handed_in) => drop(sender.send(handed_in)),
            None => drop(state.waiting.insert(
                id.into(),
                Waiting { answer: sender, attended: Arc::downgrade(&attended) },
            )),
        }
        self.entered.notify_one();
        Place { inbox: self, id, answer, attended: Some(attended) }
    }

    /// Answers a call, and says whether it was waiting.
    pub(crate) fn hand_in(&self, id: &str, answer: Answer) -> bool {
        self.state
            .lock()
            .waiting
            .remove(id)
            .is_some_and(|waiting| waiting.answer.send(answer).is_ok())
    }

    /// An approver's answer, unless someone else has just been told that their denial was recorded.
    pub(crate) fn unless_denied(&self, run: &RunCore, id: &str, answer: Answer) -> Answer {
        stored_answers(run)
            .into_iter()
            .find(|(of, other)| of == id && !other.approved)
            .map_or(answer, |(_, denial)| denial)
    }

    /// Passes on the journal's answers, and lets go of the calls that nobody attends once nothing else
    /// in the run can go on. It never ends.
    pub(crate) async fn serve<T>(&self, run: &RunCore) -> T {
        let mut was_idle = false;
        loop {
            if self.state.lock().waiting.is_empty() {
                was_idle = false;
                self.entered.notified().await;
            }
            let may_park =
                !self.patient && self.state.lock().waiting.values().any(Waiting::is_unattended);
            sleep(if may_park && !run.clock.is_busy() { GLANCE } else { POLL }).await;
            let idle = may_park && !run.clock.is_busy();
            let park = std::mem::replace(&mut was_idle, idle) && idle;
            let state = &mut *self.state.lock();
            let due = park || state.read_at.is_none_or(|at| at.elapsed() >= POLL);
            if due && state.read(run) {
                was_idle = false;
            } else if park {
                state.waiting.retain(|_, waiting| !waiting.is_unattended());
            }
        }
    }
}

impl Waiting {
    fn is_unattended(&self) -> bool {
        self.attended.strong_count() == 0
    }
}

impl State {
    /// Reads the journal's answers, and says whether any call was waiting for one.
    fn read(&mut self, run: &RunCore) -> bool {
        let before = self.waiting.len();
        self.read_at = Some(Instant::now());
        for (id, answer) in stored_answers(run) {
            match self.waiting.remove(&id) {
                Some(waiting) => drop(waiting.answer.send(answer)),
                None => drop(self.handed_in.insert(id, answer)),
            }
        }
        self.waiting.len() < before
    }
}

/// An answer that cannot be read now stays in the journal, so its call merely waits for longer.
fn stored_answers(run: &RunCore) -> Vec<(String, Answer)> {
    run.engine
        .journal
        .as_ref()
        .and_then(|journal| journal.answers(&run.log.run).ok())
        .unwrap_or_default()
}

/// One held call's place in the queue.
pub(crate) struct Place<'a> {
    inbox: &'a Inbox,
    id: &'a str,
    answer: oneshot::Receiver<Answer>,
    attended: Option<Arc<()>>,
}

impl Place<'_> {
    /// The call keeps its place, however idle the run is, for as long as this lives.
    pub(crate) fn attend(&mut self) -> Option<Arc<()>> {
        self.attended.take()
    }

    /// Its answer, or `None` if the run is to end without one.
    pub(crate) async fn answer(&mut self) -> Option<Answer> {
        (&mut self.answer).await.ok()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.inbox.state.lock().waiting.remove(self.id);
    }
}
