//! The text of a reply while it is being written, for a person to watch.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use remuda_types::Text;

use crate::{
    Completion, Failure,
    format::{Reader, State},
    json,
};

/// What a model has written so far of the reply that it is writing now. Clones share it.
///
/// A draft is no answer: its reply may go on to make calls, fail, or be rejected.
#[derive(Clone, Default)]
pub struct Draft(Arc<Mutex<String>>, Arc<OnceLock<Box<Screen>>>);

type Screen = dyn Fn(&str) -> String + Send + Sync;

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Draft").field(&self.text()).finish()
    }
}

impl Draft {
    /// The text so far, without reasoning or calls. It is empty between replies.
    pub fn text(&self) -> String {
        let text = json::unescape(self.0.lock().clone());
        self.1.get().map(|screen| screen(&text)).unwrap_or(text)
    }

    /// From now on, shows only what `screen` leaves of the text. The first screen stays.
    pub fn screen_with(&self, screen: impl Fn(&str) -> String + Send + Sync + 'static) {
        self.1.get_or_init(|| Box::new(screen));
    }
}

/// A reader that keeps a draft up to date for as long as it lasts.
pub(crate) struct Drafting {
    reader: Box<dyn Reader>,
    shown: Shown,
}

struct Shown(Draft);

impl Drop for Shown {
    fn drop(&mut self) {
        self.0.0.lock().clear();
    }
}

impl Drafting {
    pub(crate) fn new(reader: Box<dyn Reader>, draft: Draft) -> Self {
        Self { reader, shown: Shown(draft) }
    }
}

impl Reader for Drafting {
    fn event(&mut self, name: &str, data: &str) -> Result<(), Failure> {
        self.reader.event(name, data)?;
        let mut shown = self.shown.0.0.lock();
        let new = self.reader.text().get(shown.len()..);
        shown.push_str(new.unwrap_or_default());
        Ok(())
    }

    fn whole(&mut self, json: &str) -> Result<(), Failure> {
        self.reader.whole(json)
    }

    fn state(&self) -> State {
        self.reader.state()
    }

    fn text(&self) -> &str {
        self.reader.text()
    }

    fn finish(self: Box<Self>, model: &Text) -> Completion {
        self.reader.finish(model)
    }
}
