//! Handles: text that a task holds and cannot read.
//!
//! A handle means something only in the task that was given it. Wherever that task's words leave it,
//! in a call, a message or an answer, the text takes the handle's place and brings its label. So no
//! handle crosses an edge, and none can be guessed or stolen.

use std::{borrow::Cow, collections::BTreeMap, hash::BuildHasher};

use foldhash::fast::FixedState;
use remuda_team::Team;
use remuda_types::{
    AgentId, CallResult, CallStatus, EventKind, Label, Outcome, Sealed, Status, Text, ToolId,
    wrapper::shown,
};
use serde_json::Value;

use crate::{ending::Ending, frame::Frame, worker::refused};

const START: &str = "[[handle:";
const END: &str = "]]";
/// The most that the handles of one call, message or answer may stand for.
const OPENED_BYTES: usize = 16 << 20;
/// A task keeps this much behind its handles. The oldest go first.
const KEPT_BYTES: usize = 64 << 20;

const ABOUT: &str = "\n\nSome results come as a handle, of the form [[handle:…]], which stands for text \
    that you cannot read. Copy a handle exactly into an argument, a task or your answer, and its text is put there.";
const UNKNOWN: &str = "The call names a handle that this task was not given, or no longer has. Copy a \
    handle exactly as you got it. (rule: handle)";
const WITHHELD: &str = "The call may not run with the text of its handles. The reason is left out, since \
    it could quote that text. Change the call, or go on without it.";
const TOO_LARGE: &str = "The handles stand for more than 16 MiB of text. Name fewer at a time.";

/// The handles of one task.
#[derive(Default)]
pub(crate) struct Handles {
    /// By the call whose result each stands for.
    kept: BTreeMap<u32, Sealed>,
    bytes: usize,
    /// The calls whose results are to be sealed: the name of each, and the label of the handles in it.
    veiled: BTreeMap<u32, (Text, Option<Label>)>,
}

impl Handles {
    pub(crate) fn keep(&mut self, call: u32, sealed: Sealed) {
        self.bytes += sealed.content.len();
        self.bytes -= self.kept.insert(call, sealed).map_or(0, |earlier| earlier.content.len());
        while self.bytes > KEPT_BYTES && self.kept.len() > 1 {
            self.bytes -= self.kept.pop_first().map_or(0, |(_, oldest)| oldest.content.len());
        }
    }
}

/// What the model of `agent` has to be told of handles, if it can be given any.
pub(crate) fn about_handles(team: &Team, agent: AgentId) -> &'static str {
    let by_tool = || team.policy().grants(agent).iter().any(|tool| team.tool_spec(tool).handle);
    let edges = team.graph().edges_from(agent);
    if edges.iter().any(|edge| team.spec().edges[edge.index()].handle) || by_tool() {
        ABOUT
    } else {
        ""
    }
}

/// Some words, with text in the place of each handle.
pub(crate) struct Opened {
    pub(crate) text: Text,
    pub(crate) label: Label,
    handles: Vec<u32>,
    /// Whether they also name a handle that the task does not have.
    has_unknown: bool,
}

/// Who reads the words.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    /// An agent, as its task.
    Agent,
    /// A program or a person. JSON stays JSON for them.
    Other,
}

struct Opener<'a> {
    kept: &'a BTreeMap<u32, Sealed>,
    reader: Reader,
    handles: BTreeMap<u32, Label>,
    bytes: usize,
    has_unknown: bool,
}

impl Opener<'_> {
    /// What is put in is not read again, so text cannot name further handles.
    fn text(&mut self, text: &str) -> String {
        let mut pieces = text.split(START);
        let mut opened = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let named = piece.split_once(END).and_then(|(name, rest)| {
                Some((
                    name.split_once('-')?.0.parse::<u32>().ok()?,
                    [START, name, END].concat(),
                    rest,
                ))
            });
            let known = named.as_ref().and_then(|(call, handle, rest)| {
                Some((*call, self.kept.get(call).filter(|it| *it.handle == **handle)?, *rest))
            });
            let Some((call, Sealed { source, content, label, .. }, rest)) = known else {
                self.has_unknown |= named.is_some();
                opened.extend([START, piece]);
                continue;
            };
            self.handles.insert(call, *label);
            self.bytes = self.bytes.saturating_add(content.len());
            match self.reader {
                _ if self.bytes > OPENED_BYTES => {}
                Reader::Agent => opened.extend([&*shown(source, content, *label), rest]),
                Reader::Other => opened.extend([&**content, rest]),
            }
        }
        opened
    }

    fn value(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.value(field)),
            _ => {}
        }
    }
}

impl Frame {
    /// `None` for words that name no handle, which is all that most words pay.
    pub(crate) fn opened(
        &self,
        words: &str,
        reader: Reader,
    ) -> Result<Option<Opened>, &'static str> {
        if !words.contains(START) {
            return Ok(None);
        }
        let mut own = self.handles.lock();
        let (kept, handles) = (&own.get_or_insert_default().kept, BTreeMap::new());
        let mut opener = Opener { kept, reader, handles, bytes: 0, has_unknown: false };
        let text = match serde_json::from_str(words).ok().filter(|_| reader == Reader::Other) {
            Some(mut value) => {
                opener.value(&mut value);
                value.to_string()
            }
            None => opener.text(words),
        };
        let Opener { handles, bytes, has_unknown, .. } = opener;
        let label = handles.values().copied().fold(Label::CLEAN, Label::join);
        let text = if handles.is_empty() { words.into() } else { text.into() };
        let opened = Opened { text, label, handles: handles.into_keys().collect(), has_unknown };
        if bytes > OPENED_BYTES { Err(TOO_LARGE) } else { Ok(Some(opened)) }
    }

    /// Records which handles a message's `call` names, or else the task's answer.
    pub(crate) fn note_opened(&self, call: Option<u32>, opened: &Opened) {
        if !opened.handles.is_empty() {
            self.emit(EventKind::Opened { call, handles: opened.handles.clone(), arguments: None });
        }
    }

    /// The arguments that a call to `tool` really has, and the label that its handles add.
    pub(crate) fn open_call<'a>(
        &self,
        call: u32,
        tool: ToolId,
        arguments: &'a str,
    ) -> Result<(Cow<'a, str>, Label), CallResult> {
        let team = &self.engine().team;
        let opened = self.opened(arguments, Reader::Other).map_err(refused)?;
        // To pass its name on as it is would write or send the wrong thing.
        if opened.as_ref().is_some_and(|opened| opened.has_unknown) && team.has_handles() {
            return Err(refused(UNKNOWN));
        }
        let opened = opened.filter(|opened| !opened.handles.is_empty());
        // A tool may echo its arguments.
        if opened.is_some() || team.tool_spec(tool).handle {
            self.veil(call, &team.policy().contract(tool).name, opened.as_ref().map(|it| it.label));
        }
        Ok(opened.map_or(
            (arguments.into(), Label::CLEAN),
            |Opened { text, label, handles, .. }| {
                self.emit(EventKind::Opened {
                    call: Some(call),
                    handles,
                    arguments: Some(text.clone()),
                });
                (text.to_string().into(), label)
            },
        ))
    }

    /// Has the result of `call` sealed, under the label of the handles `within` that call as well.
    pub(crate) fn veil(&self, call: u32, source: &str, within: Option<Label>) {
        self.handles.lock().get_or_insert_default().veiled.insert(call, (source.into(), within));
    }

    /// The result of `call` as the task may have it.
    pub(crate) fn sealed(&self, call: u32, result: CallResult) -> CallResult {
        let mut own = self.handles.lock();
        let veiled = own.as_mut().and_then(|own| own.veiled.remove(&call).zip(Some(own)));
        let Some(((source, within), own)) = veiled else { return result };
        let said = match result.status {
            CallStatus::Refused if within.is_some() => return refused(WITHHELD),
            CallStatus::Refused => return result,
            CallStatus::Ok => "",
            CallStatus::Error => "Error: the call failed, with this message: ",
            CallStatus::Unknown => "Error: the call may or may not have taken effect: ",
        };
        // A name from a history or an earlier run must not pass for one of this task's.
        let mark = FixedState::default().hash_one((&self.tree.run.log.run, self.origin.task));
        let handle: Text = format!("{START}{call}-{:06x}{END}", mark >> 40).into();
        let label = within.into_iter().fold(result.label, Label::join);
        let sealed = Sealed { handle: handle.clone(), source, content: result.content, label };
        own.keep(call, sealed.clone());
        self.emit(EventKind::Sealed { call, sealed });
        CallResult::new(result.status, [said, &handle].concat(), Label::CLEAN)
    }

    /// The same for a call that ends its task. A failure quotes its result, so that keeps its label.
    pub(crate) fn seal_ending(&self, call: u32, ending: &mut Ending) {
        let within = self.handles.lock().as_ref().and_then(|own| own.veiled.get(&call)?.1);
        if let Some((result, within)) = ending.result.as_mut().zip(within) {
            result.label = result.label.join(within);
        }
        ending.stand_in = ending.stand_in.take().map(|result| self.sealed(call, result));
    }

    /// What an input that was cut short has to show. Its task may go on, and has still read none of it.
    pub(crate) fn unsealed(&self, outcome: Outcome) -> Outcome {
        let partial = outcome.output.as_deref().filter(|_| outcome.status != Status::Completed);
        match partial.and_then(|output| self.opened(output, Reader::Other).ok()?) {
            Some(Opened { text, label, .. }) => {
                Outcome { output: Some(text), label: outcome.label.join(label), ..outcome }
            }
            None => outcome,
        }
    }
}
