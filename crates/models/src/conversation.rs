//! A task's history, held as the very bytes that are sent.

use std::{
    collections::HashSet,
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::Cursor,
    sync::Arc,
};

use bytes::{Buf, Bytes, buf::Chain};
use remuda_types::{Message, Reply, TaskId, Text, Tokens, ToolCall, ToolDefinition};

use crate::{
    Request,
    format::Format,
    history::{History, Span, Unread},
    json,
};

/// Tokens for what a provider's template puts around a first request, and for the tail.
const FIRST_ALLOWANCE: u64 = 256;
/// Tokens for what it puts around later messages, and for a longer tail than last time.
const LATER_ALLOWANCE: u64 = 32;

/// The fixed head of every request of one agent, serialised once.
pub struct Prompt {
    pub(crate) format: Arc<dyn Format>,
    pub(crate) model: Text,
    pub(crate) agent: String,
    pub(crate) system: String,
    pub(crate) tools: Vec<ToolDefinition>,
    pub(crate) head: Bytes,
}

/// The messages of one task. Each is serialised once, into a history that is the only copy of its
/// text and that requests share.
pub struct Conversation {
    pub(crate) prompt: Arc<Prompt>,
    history: History,
    entries: Vec<Entry>,
    /// The first entry that was not inherited.
    task_start: usize,
    /// The tokens last reported, and the length of the history that they were for.
    observed: Option<(u64, usize)>,
    /// Hashes of the ids of all calls. A collision costs only a needless new id.
    call_ids: HashSet<u64>,
    /// The simulated attempts since the last message.
    pub(crate) attempts: u32,
    /// The task that has it, which a script may ask for.
    pub(crate) owner: TaskId,
}

enum Entry {
    User(Span),
    Reply(Arc<Reply>),
    Result { call: Span, content: Span },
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
            call_ids: HashSet::new(),
            attempts: 0,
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

    /// Adds a task or a note. Straight after another, it is sent as a paragraph of that message,
    /// since some templates insist that roles alternate.
    pub fn push_user(&mut self, text: &str) {
        let joins = matches!(self.entries.last(), Some(Entry::User(_)));
        let [text] = self.history.write(|piece| [self.prompt.format.user(piece, text, joins)]);
        self.add(Entry::User(text));
    }

    /// Adds a reply of this or another model.
    pub fn push_reply(&mut self, reply: &Arc<Reply>) {
        self.call_ids.extend(reply.calls.iter().map(|call| hash(&call.id)));
        self.history.write(|piece| {
            self.prompt.format.reply(piece, reply, &self.prompt.model);
            []
        });
        self.add(Entry::Reply(reply.clone()));
    }

    /// Adds the result of a call in the last reply.
    pub fn push_result(&mut self, call_id: &str, content: &str) {
        let [call, content] =
            self.history.write(|piece| self.prompt.format.result(piece, call_id, content));
        self.add(Entry::Result { call, content });
    }

    /// Adds a message of any kind.
    pub fn push(&mut self, message: &Message) {
        match message {
            Message::User(text) => self.push_user(text),
            Message::Assistant(reply) => self.push_reply(reply),
            Message::Result { call, content, .. } => self.push_result(call, content),
        }
    }

    /// All messages as they were added, decoded anew.
    pub fn messages(&self) -> Vec<Message> {
        let decode = |entry: &Entry| match entry {
            Entry::User(text) => Message::User(self.text(text).into()),
            Entry::Reply(reply) => Message::Assistant(reply.clone()),
            Entry::Result { call, content } => Message::Result {
                call: self.text(call),
                content: self.text(content).into(),
                images: Default::default(),
            },
        };
        self.entries.iter().map(decode).collect()
    }

    /// Notes the provider's count for the request just made. Call it before adding the reply.
    pub fn observe(&mut self, tokens: Tokens) {
        self.observed = Some((tokens.input.saturating_add(tokens.output), self.history.len()));
    }

    /// The most input tokens that the next request can cost, given that a token is at least a byte.
    pub fn input_bound(&self) -> u64 {
        match self.observed {
            Some((tokens, sent)) => {
                tokens.saturating_add((self.history.len() - sent) as u64 + LATER_ALLOWANCE)
            }
            None => (self.prompt.head.len() + self.history.len()) as u64 + FIRST_ALLOWANCE,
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
        let tail = format.tail(request.reservation.output_cap(), forbid_tools);
        Box::new(head.clone().chain(self.history.read()).chain(Cursor::new(tail)))
    }

    /// Writes the same messages again under another prompt.
    pub(crate) fn rewrite(&mut self, prompt: Arc<Prompt>) {
        let messages = self.messages();
        *self = Self { task_start: self.task_start, owner: self.owner, ..Self::new(prompt) };
        messages.iter().for_each(|message| self.push(message));
    }

    /// Gives a new id to each call whose own is empty or already in use.
    pub(crate) fn identify(&mut self, calls: &mut [ToolCall]) {
        let mut serial = self.call_ids.len();
        for call in calls {
            while call.id.is_empty() || !self.call_ids.insert(hash(&call.id)) {
                serial += 1;
                // Mistral's templates accept only nine letters and digits.
                call.id = format!("c{serial:08}");
            }
        }
    }

    /// The text of the task.
    pub(crate) fn task(&self) -> String {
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
        self.turns().count()
    }

    /// The results of the task's calls, from its `first` reply on.
    pub(crate) fn results(&self, first: usize) -> Vec<String> {
        let content = |entry: &Entry| match entry {
            Entry::Result { content, .. } => Some(self.text(content)),
            _ => None,
        };
        self.turns().skip(first).flatten().filter_map(content).collect()
    }

    fn own(&self) -> &[Entry] {
        self.entries.get(self.task_start..).unwrap_or_default()
    }
}

fn hash(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
}

impl fmt::Debug for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Prompt({} on {})", self.agent, self.model)
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Conversation({:?}, {} messages)", self.prompt, self.entries.len())
    }
}
