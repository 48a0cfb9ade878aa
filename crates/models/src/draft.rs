//! The text of a reply while it is being written, for a person to watch.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use crate::json;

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

    pub(crate) fn writer(&self) -> Writer<'_> {
        Writer(self)
    }
}

/// Keeps a draft up to date with one reply, and empties it when it is dropped.
pub(crate) struct Writer<'a>(&'a Draft);

impl Writer<'_> {
    /// Takes all of the reply's text so far, still escaped.
    pub(crate) fn show(&self, text: &str) {
        let mut shown = self.0.0.lock();
        let new = text.get(shown.len()..);
        shown.push_str(new.unwrap_or_default());
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.0.0.lock().clear();
    }
}
