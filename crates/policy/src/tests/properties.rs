//! Seeded random policies and calls.

use fastrand::Rng;

use super::*;

const TOOLS: usize = 3;
const PATTERNS: [&str; 6] =
    ["*", "*@example.com", "example.com", "*.test", "a*", "https://example.com/*"];
const VALUES: [&str; 7] = [
    "a@example.com",
    "b@evil.test",
    "https://example.com/a",
    "evil.test",
    "a",
    "",
    "b@evil.test, a@example.com",
];

fn some<T: Copy>(random: &mut Rng, items: &[T], one_in: u8) -> Vec<T> {
    items.iter().copied().filter(|_| random.u8(..one_in) == 0).collect()
}

#[derive(Clone)]
struct World {
    contracts: Vec<Contract>,
    access: Access,
    denied: Grants,
    cap: Option<Grants>,
    label: Label,
    input: Option<String>,
}

impl World {
    fn new(random: &mut Rng) -> Self {
        use Effect::*;
        let contracts = (0..TOOLS).map(|_| {
            let effect = random
                .choice([Read, Fetch, Fetch, Write, Execute, Send, Send, Spend, Destroy, Admin]);
            let approval =
                random.choice([None, Some(Approval::Unproven), Some(Approval::Unproven)]).unwrap();
            contract(
                effect,
                approval,
                json!({"to": listed(&some(random, &PATTERNS, 2)), "body": {}}),
            )
        });
        Self {
            contracts: contracts.collect(),
            access: Access {
                check: None,
                granted: grants(&[0, 1, 2]),
                denied: grants(&some(random, &[0, 1, 2], 9)),
            },
            denied: grants(&some(random, &[0, 1, 2], 9)),
            cap: None,
            label: random.choice([Label::CLEAN, TYPED, Label::UNKNOWN]).unwrap(),
            input: Some(some(random, &VALUES, 2).join(" ")),
        }
    }

    fn tighten(&mut self, random: &mut Rng) {
        let tool = ToolId::at(random.usize(..TOOLS));
        let contract = &mut self.contracts[tool.index()];
        match random.u8(..9) {
            0 => self.denied = self.denied.iter().chain([tool]).collect(),
            1 => self.access.denied = self.access.denied.iter().chain([tool]).collect(),
            2 => self.cap = Some(grants(&some(random, &[0, 1, 2], 2))),
            3 => contract.arguments[random.usize(..2)]
                .1
                .deny
                .push(random.choice(PATTERNS).unwrap().into()),
            4 => contract.terms = Terms::calls(0),
            5 => contract.approval = Some(Approval::Always),
            6 => self.label.trust = Trust::Untrusted,
            7 => self.label.sensitivity = Sensitivity::Confidential,
            _ => self.input = None,
        }
    }

    /// 0 for deny, 1 for ask and 2 for allow.
    fn freedom(&self, tool: ToolId, arguments: &str) -> usize {
        let mut gate = Gate::of(Policy::new(
            self.contracts.clone(),
            vec![self.access.clone()],
            self.denied.clone(),
        ));
        let (cap, trusted_input) = (self.cap.as_ref(), self.input.as_deref());
        match gate.decide(Call { tool, label: self.label, cap, trusted_input, ..call(arguments) }) {
            Decision::Deny(_) => 0,
            Decision::Ask(_) => 1,
            Decision::Allow(_) => 2,
        }
    }
}

#[test]
fn a_denial_or_a_worse_label_never_allows_more() {
    let mut moves = [[0; 3]; 3];
    for seed in 0..500 {
        let random = &mut Rng::with_seed(seed);
        let before = World::new(random);
        let mut after = before.clone();
        after.tighten(random);
        for _ in 0..20 {
            let arguments =
                json!({"to": some(random, &VALUES, 5), "body": random.choice(VALUES)}).to_string();
            let tool = ToolId::at(random.usize(..TOOLS));
            let (was, is) = (before.freedom(tool, &arguments), after.freedom(tool, &arguments));
            assert!(is <= was, "seed {seed}: {arguments}");
            moves[was][is] += 1;
        }
    }
    assert!(
        moves[2].iter().chain(&moves[1][..2]).all(|&count| count > 20),
        "too few cases moved: {moves:?}"
    );
}

#[test]
fn any_order_of_calls_and_approvals_fills_a_limit_exactly() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let limit = random.u64(..10);
        let mut gate = Gate::new([Contract { terms: Terms::calls(limit), ..mail(listed(&["a"])) }]);
        let (mut held, mut permits) = (Vec::new(), 0);
        for _ in 0..200 {
            match gate.decide(call(random.choice([r#"{"to": "a"}"#, r#"{"to": "b"}"#]).unwrap())) {
                Decision::Allow(_) => permits += 1,
                Decision::Ask(call) => held.push(call),
                Decision::Deny(_) => {}
            }
            random.shuffle(&mut held);
            permits += held
                .pop_if(|_| random.u8(..4) == 0)
                .map_or(0, |call| u64::from(gate.approve(call).is_ok()));
        }
        assert_eq!(permits, limit, "seed {seed}");
    }
}

#[test]
fn patterns_agree_with_their_definition() {
    fn slow(pattern: &[char], text: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['*', rest @ ..] => (0..=text.len()).any(|skip| slow(rest, &text[skip..])),
            [first, rest @ ..] => text.first() == Some(first) && slow(rest, &text[1..]),
        }
    }
    let mut random = Rng::with_seed(1);
    let mut word = |from: &[char]| {
        (0..random.usize(..7)).map(|_| *random.choice(from).unwrap()).collect::<Vec<_>>()
    };
    for _ in 0..20_000 {
        let (pattern, text) = (word(&['a', 'é', '*']), word(&['a', 'é']));
        let quick = Pattern::new(&String::from_iter(&pattern)).matches(&String::from_iter(&text));
        assert_eq!(quick, slow(&pattern, &text), "{pattern:?} on {text:?}");
    }
}

#[test]
fn a_path_that_passes_is_normal_and_clear_of_denials() {
    let scope = FileScope::new(&["no".into()], &[], 3, true).unwrap();
    let (mut random, mut passed) = (Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let names = (0..random.usize(..7))
            .map(|_| random.choice(["a", "é", "", ".", "..", "NO", ".env", ".git"]).unwrap());
        let Ok(normal) = scope.check(&names.collect::<Vec<_>>().join("/")) else { continue };
        assert!(
            normal.is_empty()
                || normal
                    .split('/')
                    .enumerate()
                    .all(|(at, name)| at < 3 && ["a", "é"].contains(&name))
        );
        assert_eq!(scope.check(&normal), Ok(normal));
        passed += 1;
    }
    assert!(passed > 1000);
}
