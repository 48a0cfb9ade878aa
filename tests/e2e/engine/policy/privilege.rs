//! Roles, profiles, phases, plans, grants that expire, and asking before calling.

use remuda::{Resume, Status, Task};

use super::*;

const TOOLS: &str = "tools: {a: {effect: compute}, b: {effect: compute}, c: {effect: compute}}";

fn calls(names: &'static str) -> Calls {
    names.split(' ').map(|name| (name, json!({}))).collect()
}

/// Which of `a`, `b` and `c` ran.
fn allowed(ran: &Ran) -> String {
    verdicts(ran)
        .iter()
        .zip("abc".chars())
        .filter(|(verdict, _)| *verdict == "allow")
        .map(|(_, name)| name)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn the_principals_roles_cap_every_agent() {
    let yaml = format!(
        "{TOOLS}; roles: {{anyone: {{tools: [a]}}, staff: {{tools: [b]}}, boss: {{tools: ['*']}}}}
         users: {{'*@example.com': [staff], ann@example.com: [boss], cy: []}}
         agents: {{lead: {{prompt: p}}, worker: {{prompt: p, tools: [a, b, c]}}}}; edges: [{{from: lead, to: worker}}]"
    );
    for (user, tools) in [
        (None, "a"),
        (Some("cy"), "a"),
        (Some("eve"), "a"),
        (Some("bob@example.com"), "ab"),
        (Some("ann@example.com"), "abc"),
    ] {
        let script = |turn: &Turn| {
            if turn.agent() == "lead" { relay(turn) } else { in_turn(&calls("a b c"), turn) }
        };
        let start = |engine: &remuda::Engine| user.into_iter().fold(engine.run("go"), NewRun::user);
        let ran = stubbed(&yaml, script).replayed(start).await;
        assert_eq!(allowed(&ran), tools);
        let resumed = stubbed(&yaml, script).after(&ran.run, &ran.events[..2]);
        assert_eq!(allowed(&resumed.resume(&ran.run, Resume::default()).await), tools);
        if tools == "ab" {
            has(
                &ran.calls("worker")[2].content,
                &["has no role with this tool", "You may call: a, b. (rule: roles)"],
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_profile_is_named_or_chosen_and_untrusted_words_only_narrow_it() {
    let yaml = format!(
        "{TOOLS}; profiles: {{
           'broken': {{tools: ['*'], when: \"task == 'oops' && task > 1\"}},
           'fix': {{tools: [b, c], when: \"task.contains('fix')\"}},
           'night': {{tools: [c], when: \"user == 'cron'\"}},
           'default': {{tools: [a, b]}}}}"
    );
    for (input, user, tools) in [
        (Input::typed("go"), "ann", "ab"),
        (Input::typed("fix it"), "ann", "bc"),
        (Input::typed("go").data("fix it"), "ann", "ab"),
        (Input::new("fix it"), "ann", "b"),
        (Input::new("go"), "cron", "c"),
        (Input::new("fix it"), "cron", "c"),
        (Input::new("go").profile("fix"), "ann", "bc"),
        (Input::typed("go").profile("none"), "ann", ""),
        (Input::typed("oops"), "ann", ""),
    ] {
        let ran = acting(&yaml, &calls("a b c"))
            .replayed(|engine| engine.run(input.clone()).user(user))
            .await;
        assert_eq!(allowed(&ran), tools, "{input:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_phase_ends_for_good_when_a_later_one_begins() {
    let yaml = format!("{TOOLS}; phases: {{gather: {{tools: [a, b]}}, act: {{tools: [b, c]}}}}");
    let plan = || acting(&yaml, &calls("a b a c b a look"));
    let whole = plan().typed("go").await;
    assert_eq!(
        verdicts(&whole),
        ["allow", "allow", "allow", "allow", "allow", "deny phases.gather", "allow"]
    );
    for kept in 2..whole.events.len() {
        let rig = plan().after(&whole.run, &whole.events[..kept]);
        assert_eq!(
            verdicts(&rig.resume(&whole.run, Resume::default()).await),
            verdicts(&whole),
            "{kept}"
        );
    }
    assert_eq!(started(&plan().batch(2).await), 12);
}

#[tokio::test(start_paused = true)]
async fn a_plan_comes_first_binds_those_beneath_and_only_shrinks() {
    let yaml = format!(
        "{TOOLS}; edges: [{{from: lead, to: worker}}]
         agents: {{lead: {{prompt: p, tools: [a, b], plan: true}}, worker: {{prompt: p, tools: [a, b, c]}}}}"
    );
    let declare = |tools: Value| ("declare_plan", json!({"tools": tools}));
    let own = [
        vec![("a", json!({})), ("delegate_to_worker", task("early")), declare(json!(["d"]))],
        vec![declare(json!(["a", "c", "delegate_to_worker"]))],
        calls("a b"),
        vec![declare(json!(["b", "c"]))],
        calls("a b"),
        vec![("delegate_to_worker", task("late"))],
    ]
    .concat();
    let plan = || {
        let own = own.clone();
        stubbed(&yaml, move |turn| {
            if turn.agent() == "lead" {
                in_turn(&own, turn)
            } else {
                in_turn(&calls("a b c"), turn)
            }
        })
    };
    let whole = plan().typed("go").await;
    let out = "deny plan";
    assert_eq!(verdicts(&whole), ["deny agents.plan", "allow", out, out, out, out, out, "allow"]);
    assert_eq!(whole.undelivered("lead"), ["agents.plan"]);
    has(&whole.calls("lead")[2].content, &["There is no tool `d`", "a, b, c"]);
    for kept in 2..whole.events.len() {
        let rig = plan().after(&whole.run, &whole.events[..kept]);
        assert_eq!(
            verdicts(&rig.resume(&whole.run, Resume::default()).await),
            verdicts(&whole),
            "{kept}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_grant_has_its_uses_over_all_tasks_of_an_input() {
    let team = |lead: &str, worker: &str, edge: &str| {
        let yaml = format!(
            "tools: {{a: {{effect: compute}}, ab: {{effect: compute, approval: always}}}}; edges: [{{from: lead, to: worker, {edge}}}]
             agents: {{lead: {{prompt: p, tools: [a, ab], {lead}}}, worker: {{prompt: p, tools: [a, ab], replicas: 20, {worker}}}}}"
        );
        let script = |turn: &Turn| match (turn.agent(), turn.number()) {
            ("lead", 0) => fan("delegate_to_worker", 20),
            ("worker", 0) => Step::call(if turn.task().len() == 1 { "ab" } else { "a" }, json!({})),
            _ => Step::say("done"),
        };
        stubbed(&yaml, script).answering(Decision::Approve)
    };
    const THREE: &str = "expire: {'a*': {uses: 3}}";
    assert_eq!(started(&team("", THREE, "").batch(2).await), 6);
    assert_eq!(started(&team(THREE, "", "").typed("go").await), 20);
    assert_eq!(started(&team(THREE, "", "rights: caller").typed("go").await), 3);
}

#[tokio::test(start_paused = true)]
async fn no_resume_renews_a_grant() {
    let yaml = format!(
        "{TOOLS}; agents: {{lead: {{prompt: p, tools: ['*'], expire: {{a: {{after: 1m}}, b: {{uses: 1}}}}}}}}"
    );
    let wait = ("look", json!({"ms": 40_000}));
    let steps = [calls("a b b"), vec![wait.clone()], calls("a"), vec![wait], calls("a c")].concat();
    let whole = acting(&yaml, &steps).typed("go").await;
    let refused =
        |ran: &Ran| verdicts(ran).into_iter().filter(|it| it != "allow").collect::<Vec<_>>();
    assert_eq!(
        refused(&whole),
        ["deny agents.lead.expire.b.uses", "deny agents.lead.expire.a.after"]
    );
    for kept in 2..whole.events.len() {
        let rig = acting(&yaml, &steps).after(&whole.run, &whole.events[..kept]);
        assert_eq!(
            refused(&rig.resume(&whole.run, Resume::default()).await),
            refused(&whole),
            "{kept}"
        );
    }
}

fn asks(tool: &str, arguments: Value) -> (&'static str, Value) {
    ("check_call", json!({"tool": tool, "arguments": arguments}))
}

#[tokio::test(start_paused = true)]
async fn a_check_foretells_the_verdict_and_uses_nothing() {
    let yaml = "agents: {lead: {prompt: p, tools: [mail, look], self_check: true}}";
    let steps = vec![
        asks("mail", letter("a")),
        asks("mail", json!({"to": "eve@e.test"})),
        asks("vault", json!({})),
        ("mail", letter("a")),
        asks("mail", letter("b")),
        asks("male", json!({})),
    ];
    let ran =
        acting(yaml, &steps).tool("mail", |mail| mail.limits.calls = Some(1)).typed("go").await;
    let expected: [&[&str]; 6] = [
        &["would run"],
        &["would wait for a person", "*@example.com"],
        &["would be refused", "You may call: look, mail"],
        &["done"],
        &["would be refused", "limits.calls"],
        &["Did you mean `mail`"],
    ];
    ran.calls("lead").iter().zip(expected).for_each(|(result, words)| has(&result.content, words));
    assert_eq!(
        (ran.status, &*ran.effects, ran.calls("lead").len()),
        (Status::Completed, &["a".to_owned()][..], 6)
    );
    let without = acting("", &vec![asks("mail", letter("a"))]).typed("go").await;
    has(&without.calls("lead")[0].content, &["There is no tool `check_call`"]);
}

#[tokio::test(start_paused = true)]
async fn checks_are_no_way_to_guess_without_end() {
    let code = async |task: Task| {
        for guess in 0..99 {
            let (name, arguments) = asks("mail", json!({"to": format!("{guess}@e.test")}));
            if let Err(refusal) = task.call(name, arguments).await {
                return Ok(format!("{guess}: {refusal}"));
            }
        }
        Ok("never refused".into())
    };
    let plan = acting("agents: {lead: {prompt: p, tools: [mail], self_check: true}}", &vec![]);
    has(plan.code("lead", code).typed("go").await.answer(), &["20: ", "agents.self_check"]);
}

#[test]
fn what_would_narrow_nothing_is_an_error() {
    for (yaml, words) in [
        ("users: {ann: [boss]}", "caps nothing without `roles`"),
        ("roles: {boss: {tools: [look]}}; users: {ann: [bos]}", "did you mean `boss`"),
        ("roles: {boss: {tools: [lok]}}", "did you mean `look`"),
        ("profiles: {fix: {tools: [look]}}", "no profile is called `default`"),
        ("profiles: {default: {tools: [], when: tsk == ''}}", "did you mean `task`"),
        ("agents: {lead: {prompt: p, expire: {look: {uses: 1}}}}", "is not granted"),
        ("agents: {lead: {prompt: p, tools: [look], expire: {look: {}}}}", "never expires"),
        ("risk: {limit: 10, tighten: 11}", "from 1 to 10"),
    ] {
        has(&acting(yaml, &vec![]).try_build().err().unwrap().to_string(), &[words]);
    }
}
