//! A task's history, held as the very bytes that are sent.

mod mend;
mod size;

use std::{fmt, hash::BuildHasher, io::Cursor, sync::Arc};

use bytes::{Buf, Bytes, buf::Chain};
use foldhash::{HashSet, quality::FixedState};
use remuda_types::{Images, Message, Reply, TaskId, ToolCall, ToolDefinition, wrapper::bare};

pub use self::{mend::drop_reasoning, size::USUAL_BYTES_PER_TOKEN};
use crate::{
    Draft, Prompt, Request,
    format::{Last, Outcome, Terms},
    history::{History, Span, Unread},
    json, wire,
};

/// The messages of one task. Each is serialised once, into a history that is the only copy of its
/// text and that requests share.
pub struct Conversation {
    pub(crate) prompt: Arc<Prompt>,
    history: History,
    entries: Vec<Entry>,
    /// The first entry that was not inherited.
    task_start: usize,
    /// The tokens last reported, and the bytes of text that they were for.
    observed: Option<(u64, usize)>,
    /// Hashes of the ids of all calls. A collision costs only a needless new id.
    call_ids: HashSet<u64>,
    /// The simulated attempts since the last message.
    pub(crate) attempts: u32,
    rare: Option<Box<Rare>>,
    /// The task that has it, which a script may ask for.
    pub(crate) owner: TaskId,
}

/// What most conversations never have.
#[derive(Default)]
struct Rare {
    /// By the entry of their result, in order.
    images: Vec<(usize, Images)>,
    image_bytes: usize,
    /// The images since the provider's last count.
    uncounted_images: u64,
    /// The task's replies that a compaction took out.
    replies_gone: usize,
    draft: Option<Draft>,
}

enum Entry {
    User(Span),
    Reply(Arc<Reply>),
    Result { call: Span, content: Span, failed: bool },
}

/// The body of a request. It is boxed so that a task does not keep room for it while it waits.
pub(crate) type Payload = Box<Chain<Chain<Bytes, Unread>, Cursor<String>>>;

impl Conversation {
    /// A conversation with no messages yet.
    pub fn new(prompt: Arc<Prompt>) -> Self {
        Self {
            prompt,
            history: History::new(),
            entries: Vec::new(),
            task_start: 0,
            observed: None,
            call_ids: HashSet::default(),
            attempts: 0,
            rare: None,
            owner: TaskId(0),
        }
    }

    /// The same, as the conversation of `task`.
    #[must_use]
    pub fn of(self, task: TaskId) -> Self {
        Self { owner: task, ..self }
    }

    /// Marks all messages so far as inherited. The next user message is the task, and a script
    /// counts its turns from there.
    pub fn begin_task(&mut self) {
        self.task_start = self.entries.len();
    }

    /// Adds a task or a note. Straight after another, it is sent as a part of that message where
    /// the format's templates may insist that roles alternate.
    pub fn push_user(&mut self, text: &str) {
        let last = self.last();
        let [text] = self.history.write(|piece| [self.prompt.format.user(piece, text, last)]);
        self.add(Entry::User(text));
    }

    /// Adds a reply of this or another model.
    pub fn push_reply(&mut self, reply: &Arc<Reply>) {
        self.call_ids.extend(reply.calls.iter().map(|call| mark(&call.id)));
        let last = self.last();
        self.history.write(|piece| {
            self.prompt.format.reply(piece, reply, &self.prompt.model, last);
            []
        });
        self.add(Entry::Reply(reply.clone()));
    }

    /// Adds the result of a call in the last reply.
    pub fn push_result(&mut self, call_id: &str, content: &str, images: &Images, failed: bool) {
        if !images.is_empty() && self.image_bound() == 0 {
            let content = left_out(content, images.len());
            return self.push_result(call_id, &content, &Images::default(), failed);
        }
        let (format, last) = (&self.prompt.format, self.last());
        let result = Outcome { call: call_id, content, images, failed };
        let [call, content] = self.history.write(|piece| format.result(piece, result, last));
        if !images.is_empty() {
            let rare = self.rare.get_or_insert_default();
            rare.images.push((self.entries.len(), images.clone()));
            rare.image_bytes += images.iter().map(|image| image.data.len()).sum::<usize>();
            rare.uncounted_images += images.len() as u64;
        }
        self.add(Entry::Result { call, content, failed });
        self.end_results();
    }

    /// Lets the format show the images of the last reply's results, once it has them all.
    fn end_results(&mut self) -> Option<()> {
        let images = &self.rare.as_ref()?.images;
        let (at, reply) = self.reply_before(self.entries.len())?;
        let own = images.iter().filter(|(entry, _)| *entry > at);
        let shown: Vec<_> = own
            .filter_map(|(entry, images)| Some((&*reply.calls.get(entry - at - 1)?.id, &**images)))
            .collect();
        if !shown.is_empty() && self.entries.len() - at - 1 == reply.calls.len() {
            self.history.write(|piece| {
                self.prompt.format.after_results(piece, &shown);
                []
            });
        }
        Some(())
    }

    fn reply_before(&self, entry: usize) -> Option<(usize, Arc<Reply>)> {
        self.entries.iter().enumerate().take(entry).rev().find_map(|(at, entry)| match entry {
            Entry::Reply(reply) => Some((at, reply.clone())),
            _ => None,
        })
    }

    /// Adds a message of any kind.
    pub fn push(&mut self, message: &Message) {
        match message {
            Message::User(text) => self.push_user(text),
            Message::Assistant(reply) => self.push_reply(reply),
            Message::Result { call, content, images, failed } => {
                self.push_result(call, content, images, *failed)
            }
        }
    }

    /// All messages as they were added, decoded anew.
    pub fn messages(&self) -> Vec<Message> {
        let mut images = self.rare.iter().flat_map(|rare| &rare.images).peekable();
        let mut calls = [].iter();
        let mut messages = Vec::with_capacity(self.entries.len());
        for (at, entry) in self.entries.iter().enumerate() {
            messages.push(match entry {
                Entry::User(text) => Message::User(self.text(text).into()),
                Entry::Reply(reply) => {
                    calls = reply.calls.iter();
                    Message::Assistant(reply.clone())
                }
                Entry::Result { call, content, failed } => {
                    let sent = self.text(call);
                    let made = calls.next().filter(|made| wire::portable(&made.id) == sent);
                    let images =
                        images.next_if(|(entry, _)| *entry == at).map(|(_, images)| images.clone());
                    Message::Result {
                        call: made.map_or(sent, |made| made.id.clone()),
                        content: self.text(content).into(),
                        images: images.unwrap_or_default(),
                        failed: *failed,
                    }
                }
            });
        }
        messages
    }

    /// Goes on with `messages`, which start with the task, in place of all that it holds.
    pub fn compact(&mut self, messages: &[Message]) {
        let replies = self.replies();
        self.task_start = 0;
        self.rewrite(self.prompt.clone(), messages);
        let gone = replies.saturating_sub(self.turns().count());
        self.rare.get_or_insert_default().replies_gone = gone;
    }

    /// Offers the model one more tool, unless it has one of that name. No message changes, but a
    /// provider's cache starts again.
    pub fn offer(&mut self, tool: ToolDefinition) {
        let Prompt { format, habits, model, agent, system, tools, schema, .. } = &*self.prompt;
        if tools.iter().all(|known| known.name != tool.name) {
            let (on, tools) =
                ((format.clone(), habits.clone(), model.clone()), [&tools[..], &[tool]].concat());
            let prompt = Prompt::new(on, agent, system, tools, schema.clone());
            let grown = prompt.bound().saturating_sub(self.prompt.bound());
            self.observed =
                self.observed.map(|(tokens, sent)| (tokens.saturating_add(grown), sent));
            self.prompt = prompt;
        }
    }

    /// Keeps `draft` up to date with each reply that is streamed from now on.
    pub fn show_in(&mut self, draft: Draft) {
        self.rare.get_or_insert_default().draft = Some(draft);
    }

    pub(crate) fn draft(&self) -> Option<&Draft> {
        self.rare.as_ref()?.draft.as_ref()
    }

    /// Whether it ends in a reply that the model will not go on from without a word from the user.
    pub fn needs_prompting(&self) -> bool {
        let Prompt { format, model, .. } = &*self.prompt;
        matches!(self.entries.last(), Some(Entry::Reply(reply)) if !format.resumes(reply, model))
    }

    pub(crate) fn last(&self) -> Last {
        match self.entries.last() {
            None => Last::Nothing,
            Some(Entry::User(_)) => Last::User,
            Some(Entry::Reply(_)) => Last::Reply,
            Some(Entry::Result { .. }) => Last::Result,
        }
    }

    fn add(&mut self, entry: Entry) {
        // A user's message stays open for another to join.
        if !matches!(entry, Entry::User(_)) {
            self.history.seal_if_full();
        }
        self.entries.push(entry);
        self.attempts = 0;
    }

    fn text(&self, span: &Span) -> String {
        json::unescape(self.history.get(span))
    }

    pub(crate) fn payload(&self, request: Request<'_>) -> Payload {
        let Prompt { format, head, tools, .. } = &*self.prompt;
        let forbid_tools = !request.tools && !tools.is_empty();
        let (output_cap, answer_form) =
            (request.reservation.output_cap(), self.prompt.answer_form(request.tools));
        let tail = format.tail(Terms { output_cap, forbid_tools, answer_form, last: self.last() });
        Box::new(head.clone().chain(self.history.read()).chain(Cursor::new(tail)))
    }

    /// Writes `messages` in place of its own, under `prompt`.
    pub(crate) fn rewrite(&mut self, prompt: Arc<Prompt>, messages: &[Message]) {
        let kept = |rare: Box<Rare>| {
            Rare { replies_gone: rare.replies_gone, draft: rare.draft, ..Rare::default() }.into()
        };
        (self.prompt, self.history, self.observed) = (prompt, History::new(), None);
        self.rare = self.rare.take().map(kept);
        self.entries.clear();
        messages.iter().for_each(|message| self.push(message));
    }

    /// Gives a new id to each call whose own is empty or already in use.
    pub(crate) fn identify(&mut self, calls: &mut [ToolCall]) {
        let mut serial = self.call_ids.len();
        for call in calls {
            while call.id.is_empty() || !self.call_ids.insert(mark(&call.id)) {
                serial += 1;
                // Mistral's templates accept only nine letters and digits.
                call.id = format!("c{serial:08}");
            }
        }
    }

    /// The text of the task.
    pub fn task(&self) -> String {
        let text = self.own().iter().find_map(|entry| match entry {
            Entry::User(text) => Some(self.text(text)),
            _ => None,
        });
        text.unwrap_or_default()
    }

    /// What followed each reply of the task.
    fn turns(&self) -> impl Iterator<Item = &[Entry]> {
        self.own().split(|entry| matches!(entry, Entry::Reply(_))).skip(1)
    }

    /// How many replies the task has had.
    pub(crate) fn replies(&self) -> usize {
        self.replies_gone() + self.turns().count()
    }

    fn replies_gone(&self) -> usize {
        self.rare.as_ref().map_or(0, |rare| rare.replies_gone)
    }

    /// The results of the task's calls, from its `first` reply on, without their wrappers.
    pub(crate) fn results(&self, first: usize) -> Vec<String> {
        let content = |entry: &Entry| match entry {
            Entry::Result { content, .. } => Some(bare(&self.text(content)).into()),
            _ => None,
        };
        self.turns()
            .skip(first.saturating_sub(self.replies_gone()))
            .flatten()
            .filter_map(content)
            .collect()
    }

    fn own(&self) -> &[Entry] {
        self.entries.get(self.task_start..).unwrap_or_default()
    }
}

fn mark(id: &str) -> u64 {
    FixedState::default().hash_one(id)
}

/// A result whose images the model cannot be sent.
fn left_out(content: &str, images: usize) -> String {
    format!("{content}\n[The result has {images} image(s) too, which you cannot be shown.]")
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Conversation({:?}, {} messages)", self.prompt, self.entries.len())
    }
}
