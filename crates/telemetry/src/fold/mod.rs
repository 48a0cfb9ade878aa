//! The fold of a run's events into spans.
//!
//! No span outlasts its session. The next session's spans hang beneath the first one's root, so a run
//! is one tree however often it goes on, and a span that has ended never has to change.

mod calls;
mod task;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::HashMap;
use remuda_types::{
    Cast, Event, EventKind, InputId, Label, Origin, RunId, Session, SpanNames, SpanOf, TaskId,
    Text, TraceContext, Tracing, Usage,
};

use self::task::{Sent, Task};
use crate::{Ending, InputFacts, Note, Span, Subject, note::UNSEEN};

/// Where a fold's output goes.
pub trait Sink {
    /// Takes a span that has ended.
    fn ended(&mut self, span: Span);

    /// Is shown a note as it is added to the span `on`.
    fn noted(&mut self, _note: &Note, _on: &Span) {}
}

impl Sink for Vec<Span> {
    fn ended(&mut self, span: Span) {
        self.push(span);
    }
}

/// What the spans of one session share.
struct Stage {
    names: SpanNames,
    cast: Arc<Cast>,
    epoch: Duration,
    /// The time of the event in hand.
    now: Duration,
    keeps_prompts: bool,
}

impl Stage {
    fn open(&self, what: SpanOf, parent: Option<u64>, name: Text, subject: Subject) -> Span {
        let origin = match what {
            SpanOf::Run | SpanOf::Input(_) => None,
            SpanOf::Task(origin) | SpanOf::Request(origin, _) | SpanOf::Call(origin, _) => {
                Some(origin)
            }
        };
        Span {
            context: self.names.context(what),
            parent,
            link: None,
            epoch: self.epoch,
            start: self.now,
            end: self.now,
            name,
            origin,
            subject,
            usage: Usage::default(),
            label: Label::CLEAN,
            ending: Ending::Interrupted,
            why: None,
            asked: None,
            answer: None,
            notes: Vec::new(),
            notes_left_out: 0,
        }
    }

    fn end(&self, span: Span, sink: &mut impl Sink) {
        sink.ended(Span { end: self.now, ..span });
    }
}

/// The name at a position of the cast, which a damaged journal may lack.
fn named(names: &[Text], at: usize) -> Text {
    names.get(at).cloned().unwrap_or_else(|| "unknown".into())
}

/// An input that has been started and is not completed.
#[derive(Default)]
struct Input {
    /// The root of its trace.
    root: Option<u64>,
    /// In a batch, while it is under way.
    span: Option<Box<Span>>,
    /// What a later session would not say again of its tasks.
    sent: BTreeMap<TaskId, Sent>,
}

/// A run's spans that are under way. It holds nothing of an input that is completed.
pub struct Spans {
    run: RunId,
    tracing: Tracing,
    keeps_prompts: bool,
    input_count: u64,
    root: Option<u64>,
    /// The session that is under way, and its span.
    session: Option<(Stage, Span)>,
    inputs: HashMap<InputId, Input>,
    tasks: HashMap<TaskId, Box<Task>>,
}

impl Spans {
    /// A fold of `run`, which is to be given all of its events from the first.
    pub fn new(run: RunId, tracing: Tracing) -> Self {
        let (root, session, inputs, tasks) = Default::default();
        Self { run, tracing, keeps_prompts: false, input_count: 0, root, session, inputs, tasks }
    }

    /// Whether each request is to say what was new in it.
    #[must_use]
    pub fn keeping_prompts(self, keeps_prompts: bool) -> Self {
        Self { keeps_prompts, ..self }
    }

    /// Takes in the run's next event.
    pub fn apply(&mut self, event: &Event, sink: &mut impl Sink) {
        match &event.kind {
            EventKind::RunStarted { session, inputs, .. } => {
                self.input_count = *inputs;
                return self.begin(event, session);
            }
            EventKind::RunResumed { session, .. } => {
                self.close(sink);
                return self.begin(event, session);
            }
            _ => {}
        }
        let Some((stage, run)) = &mut self.session else { return };
        stage.now = event.at;
        match (event.origin, &event.kind) {
            (Some(origin), _) => self.apply_in_task(origin, event, sink),
            (_, EventKind::InputStarted { input, id }) => self.start_input(*input, id),
            (_, EventKind::InputFinished { input, id, outcome }) => {
                // One that a halt found waiting was never started.
                self.start_input(*input, id);
                let Some((stage, run)) = &mut self.session else { return };
                match self.inputs.get_mut(input).and_then(|input| input.span.take()) {
                    Some(mut span) => {
                        span.conclude(outcome);
                        stage.end(*span, sink);
                    }
                    None => run.conclude(outcome),
                }
                run.label = run.label.join(outcome.label);
                if outcome.status == remuda_types::Status::Completed {
                    self.inputs.remove(input);
                }
            }
            (_, EventKind::RunFinished { status, reason, detail }) => {
                run.ending = Ending::of(*status, reason.as_ref());
                run.why = detail.clone().or_else(|| reason.clone());
                self.close(sink);
            }
            _ => note(run, event, &stage.cast, sink),
        }
    }

    /// Ends all that is under way, at the time of the last event.
    pub fn close(&mut self, sink: &mut impl Sink) {
        let Some((stage, mut run)) = self.session.take() else { return };
        for task in BTreeMap::from_iter(self.tasks.drain()).into_values().rev() {
            let sent = self.inputs.get_mut(&task.origin.input).map(|input| &mut input.sent);
            task.end(&stage, sent, sink);
        }
        let open = self.inputs.iter_mut().filter_map(|(at, input)| Some((at, input.span.take()?)));
        for span in BTreeMap::from_iter(open).into_values() {
            stage.end(*span, sink);
        }
        run.end = stage.now;
        sink.ended(run);
    }

    /// Whether a session is under way, and if so how many requests it has in flight.
    pub fn in_flight(&self) -> Option<u64> {
        let asking = self.tasks.values().filter(|task| task.is_asking());
        self.session.as_ref().map(|_| asking.count() as u64)
    }

    fn begin(&mut self, event: &Event, session: &Session) {
        let stage = Stage {
            names: SpanNames::new(&self.run, self.input_count, event.seq, self.tracing.clone()),
            cast: session.cast.clone(),
            epoch: Duration::from_millis(session.unix_ms).saturating_sub(event.at),
            now: event.at,
            keeps_prompts: self.keeps_prompts,
        };
        let subject = match self.input_count {
            1 => Subject::Input(InputFacts::default()),
            inputs => Subject::Batch(inputs),
        };
        let parent = self.root.or(self.tracing.parent.as_ref().map(|parent| parent.span));
        let span = stage.open(SpanOf::Run, parent, stage.cast.team.clone(), subject);
        self.root.get_or_insert(span.context.span);
        self.session = Some((stage, span));
    }

    fn start_input(&mut self, at: InputId, id: &Text) {
        let Some((stage, run)) = &mut self.session else { return };
        let input = self.inputs.entry(at).or_default();
        if let Subject::Input(facts) = &mut run.subject {
            facts.id = Some(id.clone());
        } else if input.span.is_none() {
            let queued = stage.now.saturating_sub(run.start);
            let subject = Subject::Input(InputFacts { id: Some(id.clone()), queued });
            let span = stage.open(SpanOf::Input(at), input.root, run.name.clone(), subject);
            input.root.get_or_insert(span.context.span);
            input.span = Some(Box::new(Span { link: Some(run.context.clone()), ..span }));
        }
    }

    fn apply_in_task(&mut self, origin: Origin, event: &Event, sink: &mut impl Sink) {
        let Some((stage, run)) = &mut self.session else { return };
        let Input { span, sent, .. } = self.inputs.entry(origin.input).or_default();
        let usage = event.kind.usage();
        if let Some((usage, span)) = usage.zip(span.as_mut()) {
            span.usage += usage;
        }
        usage.into_iter().for_each(|usage| run.usage += usage);
        let input = span.as_deref_mut().unwrap_or(run);
        let (sender, message) = match &event.kind {
            EventKind::TaskSent { parent, call, edge, hops, label, text, .. } => {
                let edge = edge.and_then(|edge| stage.cast.edges.get(edge.index())).copied();
                (*parent, Sent::new(*call, edge, *hops, *label, text))
            }
            EventKind::TaskResumed { parent, .. } => {
                let lost = || Sent::new(None, None, 0, Label::UNKNOWN, &"".into());
                (*parent, sent.remove(&origin.task).unwrap_or_else(lost))
            }
            EventKind::TaskFinished { outcome } => {
                let Some(mut task) = self.tasks.remove(&origin.task) else { return };
                task.span.conclude(outcome);
                let sender = task.sender.and_then(|sender| self.tasks.get_mut(&sender));
                let (call, ending) = (task.sent.call, task.span.ending.clone());
                task.end(stage, Some(sent), sink);
                if let Some((sender, call)) = sender.zip(call) {
                    sender.end_handoff(stage, call, ending, sink);
                }
                return;
            }
            _ => {
                return match self.tasks.get_mut(&origin.task) {
                    Some(task) => task.apply(stage, event, sink),
                    None => note_as(input, Note::of(event, &stage.cast, UNSEEN), sink),
                };
            }
        };
        let cause = sender.and_then(|sender| self.tasks.get_mut(&sender));
        let cause = cause.map(|sender| sender.cause_of(stage, &message));
        if sender.is_none() {
            (input.asked, input.label) = (message.text.clone(), input.label.join(message.label));
        }
        let task = Task::new(stage, origin, sender, cause.unwrap_or(input.context.span), message);
        self.tasks.insert(origin.task, Box::new(task));
    }
}

fn note(span: &mut Span, event: &Event, cast: &Cast, sink: &mut impl Sink) {
    let note = Note::of(event, cast, span.label);
    note_as(span, note, sink);
}

fn note_as(span: &mut Span, note: Option<Note>, sink: &mut impl Sink) {
    if let Some(note) = note {
        sink.noted(&note, span);
        span.note(note);
    }
}

/// The same trace's span `id`.
fn beside(context: &TraceContext, id: u64) -> Option<TraceContext> {
    TraceContext::new(context.trace, id, context.sampled)
}
