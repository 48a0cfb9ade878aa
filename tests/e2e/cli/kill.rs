//! SIGKILL at seeded points of a run with every kind of edge, side effects and approvals.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use remuda::{Answer, ApprovalRequest, Event, EventKind, Journal, SqliteJournal};
use remuda_mock::{Mock, Request, Response};
use serde_json::{Value, json};

use super::{Folder, Ran, storage::through_shell};

/// How many runs are killed, some of them more than once.
const KILLED_RUNS: u64 = 200;
const UNKNOWN: &str = "outcome.unknown";

/// Each tool says on descriptor 3 when it is about to have its effect, and when it has had it.
const TEAM: &str = r#"
version: 1
entry: lead
models: {default: {provider: openai-chat, model: m, base_url: 'URL', max_output_tokens: 64}}
budget: {model_calls: CALLS, tokens: TOKENS}
tools:
  post: {TOOL, approval: unproven}
  stamp: {TOOL, approval: unproven, idempotent: true}
  pay: {TOOL, approval: always}
agents:
  lead: {prompt: lead, tools: [pay]}
  left: {prompt: left, tools: [post, pay]}
  right: {prompt: right, tools: [post, stamp]}
  auditor: {prompt: auditor, tools: [post]}
  closer: {prompt: closer, tools: [post]}
  editor: {prompt: editor}
edges:
  - {from: lead, to: left}
  - {from: lead, to: right}
  - {from: lead, to: auditor, kind: notify}
  - {from: lead, to: closer, kind: handoff}
  - {from: closer, to: editor, kind: next}
"#;
const TOOL: &str = r#"description: Acts., effect: send, result: {trust: trusted},
    command: [sh, -c, 'read -r call; [ "$call" ] || exit 1; echo step >&3;
      echo "$REMUDA_IDEMPOTENCY_KEY $call" >> effects; echo step >&3; echo done'],
    parameters: {type: object, properties: {to: {type: string}}, required: [to]},
    arguments: {to: {role: destination, allow: ['*@example.com']}}"#;

/// The calls of each agent's turns. Whoever has none left answers.
const PLAN: [(&str, &[&[&str]]); 6] = [
    (
        "lead",
        &[
            &["delegate_to_left", "pay", "delegate_to_right", "notify_auditor"],
            &["handoff_to_closer"],
        ],
    ),
    ("left", &[&["post"], &["pay"]]),
    ("right", &[&["post", "stamp"]]),
    ("auditor", &[&["post"]]),
    ("closer", &[&["post"]]),
    ("editor", &[]),
];
const REQUESTS: u64 = 12;
const EFFECTS: u64 = 7;

fn reply(request: &Request) -> Response {
    let (agent, turns) = PLAN.iter().find(|(agent, _)| *agent == request.prompt()).unwrap();
    let Some(calls) = turns.get(request.turn()) else { return Response::say(*agent) };
    Response::calls(calls.iter().map(|name| match name.contains('_') {
        true => (*name, json!({"task": "Do your part."})),
        false => (*name, json!({"to": format!("{name}.{agent}@example.com")})),
    }))
}

enum Signal {
    Kill,
    Gone,
}

/// Counts the steps of a run, which are its requests and both sides of its effects.
#[derive(Default)]
struct Trigger {
    steps_left: u64,
    /// Whether a request that is the last step goes unanswered.
    on_arrival: bool,
    signals: Option<mpsc::Sender<Signal>>,
}

impl Trigger {
    /// Says whether this step is to hang.
    fn step(&mut self) -> bool {
        let fires = self.steps_left == 1;
        self.steps_left = self.steps_left.saturating_sub(1);
        fires && self.signals.as_ref().unwrap().send(Signal::Kill).is_ok() && self.on_arrival
    }
}

struct Trial {
    seed: u64,
    random: fastrand::Rng,
    folder: Folder,
    mock: Mock,
    trigger: Arc<Mutex<Trigger>>,
    /// Model calls and tokens.
    pool: (u64, u64),
    answered: BTreeSet<String>,
    seen: BTreeSet<&'static str>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let trigger = Arc::new(Mutex::new(Trigger::default()));
        let mock = Mock::start({
            let trigger = trigger.clone();
            move |request| {
                if trigger.lock().unwrap().step() { Response::hang() } else { reply(request) }
            }
        });
        let (random, folder) = (fastrand::Rng::with_seed(seed), Folder::empty());
        folder.write("effects", "");
        let (answered, seen) = Default::default();
        let mut trial = Self { seed, random, folder, mock, trigger, pool: (0, 0), answered, seen };
        trial.fund(match seed % 8 {
            0 => (REQUESTS, 1_000_000),
            1 => (1000, 2500 + seed * 5),
            _ => (1000, 1_000_000),
        });
        trial.aim(REQUESTS + 2 * EFFECTS);
        trial
    }

    fn fund(&mut self, pool: (u64, u64)) {
        self.pool = pool;
        let team = TEAM.replace("TOOL", TOOL).replace("URL", &self.mock.url());
        let team =
            team.replace("CALLS", &pool.0.to_string()).replace("TOKENS", &pool.1.to_string());
        self.folder.write("team.yaml", team);
    }

    fn aim(&mut self, within_steps: u64) {
        let trigger = &mut *self.trigger.lock().unwrap();
        trigger.steps_left = self.random.u64(1..=within_steps);
        trigger.on_arrival = self.random.u8(..3) == 0;
    }

    /// Runs the command until it ends or is killed, and its tools until they end.
    #[expect(clippy::disallowed_methods, reason = "the process to kill keeps real time")]
    fn session(&mut self, arguments: &str) -> Ran {
        let (sender, signals) = mpsc::channel();
        self.trigger.lock().unwrap().signals = Some(sender.clone());
        let mut child = through_shell(&self.folder, "exec 3>&2", arguments).spawn().unwrap();
        let (stderr, trigger) = (child.stderr.take().unwrap(), self.trigger.clone());
        let said = thread::spawn(move || {
            let lines = BufReader::new(stderr).lines().map(Result::unwrap);
            let steps =
                |line: &String| _ = line.ends_with("step") && trigger.lock().unwrap().step();
            let said: Vec<_> = lines.inspect(steps).collect();
            sender.send(Signal::Gone).ok();
            said.join("\n")
        });
        let signal = signals.recv_timeout(Duration::from_secs(120));
        if !matches!(signal, Ok(Signal::Gone)) {
            let most_micros = 1 << self.random.u32(4..14);
            thread::sleep(Duration::from_micros(self.random.u64(..most_micros)));
            child.kill().unwrap();
        }
        let ran = Ran { stderr: said.join().unwrap(), ..child.wait_with_output().unwrap().into() };
        assert!(signal.is_ok(), "seed {} hung: {ran:#?}", self.seed);
        ran
    }

    /// The idempotency key of each time that the call for `to` took effect.
    fn effects(&self, to: &str) -> Vec<String> {
        let effects = self.folder.read("effects");
        let lines = effects.lines().filter(|line| line.contains(to));
        lines.map(|line| line.split(' ').next().unwrap().into()).collect()
    }

    /// Approves what is held, unless a look at the file shows that it has happened.
    fn decide(&mut self, journal: &SqliteJournal) {
        for request in journal.held(None).unwrap() {
            let (seed, id) = (self.seed, &request.id);
            assert!(self.answered.insert(id.clone()), "seed {seed}: asked again: {request:?}");
            let approved = &*request.rule != UNKNOWN || self.effects(to(&request)).is_empty();
            if &*request.rule == UNKNOWN {
                self.seen.insert(if approved { "had not happened" } else { "had happened" });
            }
            // Mostly through the library, which saves a process.
            if seed.is_multiple_of(5) {
                let verb = if approved { "approve" } else { "deny" };
                self.folder.remuda(&format!("{verb} {id}")).exits(0);
            } else {
                let answer = Answer { approved, ..Answer::approval("test") };
                journal.answer(std::slice::from_ref(id), answer).unwrap();
            }
        }
    }

    /// Takes the run to its end, and says what it met on the way.
    fn run(mut self) -> BTreeSet<&'static str> {
        let (seed, mut command) = (self.seed, "run team.yaml Go. --json".to_owned());
        let mut events = Vec::new();
        for _ in 0..20 {
            let (asked, replied) = (self.mock.calls(), replies(&events));
            let ran = self.session(&command);
            for request in &self.mock.requests()[asked..] {
                let (agent, turn) = (request.prompt(), request.turn());
                let known = replied.get(agent).copied().unwrap_or(0);
                // A write-up starts a conversation of its own.
                let writes_up = turn == 0 && request.task().contains("The budget is nearly spent");
                assert!(
                    turn >= known || writes_up,
                    "seed {seed}: turn {turn} of {agent} was requested again"
                );
            }
            let spent = (self.mock.calls() as u64, self.mock.tokens());
            assert!(spent.0 <= self.pool.0 && spent.1 <= self.pool.1, "seed {seed}: {spent:?}");
            assert_eq!(self.mock.rejections(), [""; 0], "seed {seed}");

            let journal = SqliteJournal::existing(self.folder.path("state")).unwrap();
            let journal = journal.unwrap_or_else(|| panic!("seed {seed}: {ran:#?}"));
            let run = journal.find("last").unwrap();
            let stored = journal.read(&run, 0, usize::MAX).unwrap();
            assert!(stored.starts_with(&events), "seed {seed}: events were lost");
            (events, command) = (stored, format!("resume {run} --json"));
            if ran.code.is_some() {
                let usage = &ran.json()["usage"];
                let count = |key: &str| usage[key].as_u64().unwrap();
                let tokens = count("input_tokens") + count("output_tokens");
                assert!(
                    spent.0 <= count("model_calls") && spent.1 <= tokens,
                    "seed {seed}: {usage}"
                );
            }
            match ran.code {
                Some(0) => return self.check(&ran.json(), &events),
                Some(3) => {
                    self.seen.insert(if seed % 8 == 0 { "out of calls" } else { "out of tokens" });
                    assert!(seed % 8 < 2, "seed {seed}: {ran:#?}");
                    self.fund((1000, 1_000_000));
                }
                Some(4) => {}
                Some(_) => panic!("seed {seed}: {ran:#?}"),
                None if !self.seen.insert("killed") => drop(self.seen.insert("killed again")),
                None if self.random.u8(..3) == 0 => self.aim(6),
                None => {}
            }
            self.decide(&journal);
        }
        panic!("seed {seed}: the run never ends");
    }

    fn check(self, report: &Value, events: &[Arc<Event>]) -> BTreeSet<&'static str> {
        let (seed, replied) = (self.seed, replies(events));
        assert_eq!(report["output"], "editor", "seed {seed}");
        assert_eq!(replied.values().sum::<usize>() as u64, REQUESTS, "seed {seed}: {replied:?}");
        let mut keys = BTreeSet::new();
        for (agent, turns) in PLAN {
            for tool in turns.concat().into_iter().filter(|name| !name.contains('_')) {
                let target = format!("{tool}.{agent}@example.com");
                let effects = self.effects(&target);
                let once = effects.len() == 1 || tool == "stamp" && !effects.is_empty();
                assert!(once, "seed {seed}: {target} happened {} times", effects.len());
                keys.extend(effects);
                let asked = events.iter().filter(|event| {
                    matches!(&event.kind, EventKind::ApprovalRequested { request, .. }
                        if to(request) == target && (&*request.rule != UNKNOWN || tool == "stamp"))
                });
                assert_eq!(asked.count(), usize::from(tool == "pay"), "seed {seed}: {target}");
            }
        }
        assert_eq!(keys.len() as u64, EFFECTS, "seed {seed}: a call keeps its own key");
        self.seen
    }
}

fn to(request: &ApprovalRequest) -> &str {
    request.arguments["to"].as_str().unwrap()
}

/// How many replies the journal has for each agent. A write-up is not part of the conversation.
fn replies(events: &[Arc<Event>]) -> BTreeMap<String, usize> {
    let (mut replies, mut names, mut writing_up) = (BTreeMap::new(), &[][..], BTreeSet::new());
    for event in events {
        match (&event.kind, event.origin) {
            (EventKind::RunStarted { session, .. }, _) => names = &session.cast.agents,
            (EventKind::RunResumed { .. }, _) => writing_up.clear(),
            (EventKind::WritingUp, Some(origin)) => drop(writing_up.insert(origin.task)),
            (EventKind::ModelReplied { .. }, Some(origin))
                if !writing_up.contains(&origin.task) =>
            {
                *replies.entry(names[origin.agent.index()].to_string()).or_default() += 1;
            }
            _ => {}
        }
    }
    replies
}

#[test]
fn a_run_killed_at_any_point_resumes_and_nothing_is_lost_or_repeated() {
    let (seeds, seen) = (AtomicU64::new(0), Mutex::new(BTreeMap::<_, u64>::new()));
    // A kill can come just after the process has ended, and such a seed does not count.
    let enough = || seen.lock().unwrap().get("killed").is_some_and(|runs| *runs >= KILLED_RUNS);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !enough() {
                    let seed = seeds.fetch_add(1, Relaxed);
                    assert!(seed < 2 * KILLED_RUNS, "most kills come too late");
                    for met in Trial::new(seed).run() {
                        *seen.lock().unwrap().entry(met).or_default() += 1;
                    }
                }
            });
        }
    });
    let seen = seen.into_inner().unwrap();
    println!("{seeds:?} seeds: {seen:?}");
    for met in ["killed again", "had happened", "out of calls", "out of tokens"] {
        assert!(seen.contains_key(met), "no run {met}: {seen:?}");
    }
}
