//! What people and clients say to a run, and the fold of that.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use remuda_engine::{Commission, Order, Resume};
use remuda_types::{Answer, InputId, Origin, Outcome, Text};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Word {
    /// The first word starts the run, and any other of this kind resumes it.
    Terms(Arc<Terms>),
    Order(Order),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) commission: Arc<Commission>,
    /// That of the team file which its nodes must have.
    pub(crate) version: Text,
    /// The inputs that had ended and are to go on, unless these are the run's first terms.
    pub(crate) reopened: Option<Vec<InputId>>,
    pub(crate) how: Resume,
    /// Set if they are only to end with this.
    pub(crate) ending: Option<Outcome>,
}

/// All that has been said to one run. Each number is a word's place in the stream.
#[derive(Default)]
pub(crate) struct Said {
    pub(crate) last: u64,
    pub(crate) terms: Option<(u64, Arc<Terms>)>,
    /// The cause of a stop, until the run is resumed.
    pub(crate) stop: Option<Outcome>,
    pub(crate) reopened: HashMap<InputId, u64>,
    /// The first for each call stands.
    pub(crate) answers: BTreeMap<String, (u64, Answer)>,
    pub(crate) cancelled: Vec<Origin>,
}

impl Said {
    pub(crate) fn apply(&mut self, seq: u64, word: Word) {
        self.last = seq;
        match word {
            Word::Terms(terms) => {
                self.reopened.extend(terms.reopened.iter().flatten().map(|&input| (input, seq)));
                self.stop.clone_from(&terms.ending);
                self.cancelled.clear();
                self.terms = Some((seq, terms));
            }
            Word::Order(Order::Stop(cause)) => drop(self.stop.get_or_insert(cause)),
            Word::Order(Order::Answer(id, answer)) => {
                _ = self.answers.entry(id).or_insert((seq, answer))
            }
            Word::Order(Order::CancelTask(task)) => self.cancelled.push(task),
        }
    }

    pub(crate) fn answers(&self) -> Vec<(String, Answer)> {
        self.answers.iter().map(|(id, (_, answer))| (id.clone(), answer.clone())).collect()
    }
}
