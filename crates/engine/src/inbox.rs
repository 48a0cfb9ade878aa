//! A run's one queue of held calls, where answers from the library and from other processes arrive.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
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
    /// How many calls had entered before it.
    turn: u64,
    answer: oneshot::Sender<Answer>,
    /// Alive while an approver is being asked.
    attended: Weak<()>,
}

#[derive(Default)]
struct State {
    waiting: BTreeMap<String, Waiting>,
    entered: u64,
    /// The first answer to each call, whether or not it waits yet.
    answers: HashMap<String, Answer>,
    /// The calls that have waited and no longer do, although the run has no decision on them.
    left: HashSet<String>,
    /// When the journal's answers were read.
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
        match state.answers.get(id) {
            Some(handed_in) => drop(sender.send(handed_in.clone())),
            None => drop(state.waiting.insert(
                id.into(),
                Waiting {
                    turn: state.entered,
                    answer: sender,
                    attended: Arc::downgrade(&attended),
                },
            )),
        }
        state.entered += 1;
        self.entered.notify_one();
        Place { inbox: self, id, answer, attended: Some(attended), is_decided: false }
    }

    /// Answers a held call, and says whether that answer counts. The call may not wait yet: its
    /// request is stored first, and a resumed task takes a moment to get back to it.
    pub(crate) fn hand_in(&self, run: &RunCore, id: &str, answer: Answer) -> bool {
        let state = &mut *self.state.lock();
        state.read(run);
        let is_held = || {
            run.log.summary(|summary| {
                !summary.is_finished() && summary.held().any(|request| request.id == id)
            })
        };
        let is_open = !state.answers.contains_key(id)
            && (state.waiting.contains_key(id) || !state.left.contains(id) && is_held());
        if is_open {
            state.answer(id.into(), answer);
        }
        is_open
    }

    /// Every answer that has been handed in, here or through the journal.
    pub(crate) fn handed_in(&self, run: &RunCore) -> HashMap<String, Answer> {
        let state = &mut *self.state.lock();
        state.read(run);
        state.answers.clone()
    }

    /// An approver's answer, unless someone else has just been told that their denial was recorded.
    pub(crate) fn unless_denied(&self, run: &RunCore, id: &str, answer: Answer) -> Answer {
        let state = &mut *self.state.lock();
        // From here on, no answer that is handed in is said to count.
        state.waiting.remove(id);
        state.left.insert(id.into());
        let stored = stored_answers(run).into_iter().filter(|(of, _)| of == id).map(|(_, it)| it);
        let mut others = state.answers.get(id).cloned().into_iter().chain(stored);
        others.find(|other| !other.approved).unwrap_or(answer)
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
                let parked = state.waiting.extract_if(.., |_, waiting| waiting.is_unattended());
                // Ids are random, so in their order no seed would repeat a run.
                let mut parked: Vec<_> = parked.collect();
                parked.sort_by_key(|(_, waiting)| waiting.turn);
                state.left.extend(parked.into_iter().map(|(id, _)| id));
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
        stored_answers(run).into_iter().for_each(|(id, answer)| self.answer(id, answer));
        self.waiting.len() < before
    }

    fn answer(&mut self, id: String, answer: Answer) {
        if let Some(waiting) = self.waiting.remove(&id) {
            drop(waiting.answer.send(answer.clone()));
        }
        self.answers.entry(id).or_insert(answer);
    }
}

/// An answer that cannot be read now stays in the journal, so its call merely waits for longer.
fn stored_answers(run: &RunCore) -> Vec<(String, Answer)> {
    run.engine
        .journal
        .as_ref()
        .and_then(|journal| journal.answers(run.log.key()).ok())
        .unwrap_or_default()
}

/// One held call's place in the queue.
pub(crate) struct Place<'a> {
    inbox: &'a Inbox,
    id: &'a str,
    answer: oneshot::Receiver<Answer>,
    attended: Option<Arc<()>>,
    /// Whether the run has recorded a decision, so that the queue need not remember the call.
    pub(crate) is_decided: bool,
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
        let state = &mut *self.inbox.state.lock();
        state.waiting.remove(self.id);
        if self.is_decided {
            state.left.remove(self.id);
        } else {
            state.left.insert(self.id.into());
        }
    }
}
