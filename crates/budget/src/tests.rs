mod slices;
mod throttle;

use proptest::{prelude::*, test_runner::RngSeed};
use remuda_types::{Limits, Price, Rank, Tokens, Usd};

use crate::*;

fn tokens(limit: u64) -> Amount {
    Limits { tokens: Some(limit), ..Limits::default() }.into()
}

fn pool(limit: Amount, kept: u64) -> (Ledger<u64>, Account, ScopeId) {
    let mut ledger = Ledger::default();
    let scope =
        ledger.open(Key::Section("budget".into()), limit, Amount::only(Resource::Tokens, kept));
    (ledger, Account::default().with(scope), scope)
}

fn claim(nth_input: u64, input: u64, output: u64) -> Claim {
    let (rank, tokens) = (Rank::of_input(nth_input), Tokens::new(input, output));
    Claim { rank, tokens, price: Price::default(), last_word: false, fee: None }
}

fn now(ledger: &mut Ledger<u64>, account: &Account, claim: Claim) -> Decided {
    match ledger.reserve(account, claim, || 0) {
        Reserved::Now(decided) => decided,
        Reserved::Queued(_) => panic!("{claim:?} had to wait"),
    }
}

fn queued(ledger: &mut Ledger<u64>, account: &Account, claim: Claim, name: u64) -> Ticket {
    match ledger.reserve(account, claim, || name) {
        Reserved::Queued(ticket) => ticket,
        Reserved::Now(decided) => panic!("{claim:?} did not wait: {decided:?}"),
    }
}

fn granted(ledger: &mut Ledger<u64>) -> Vec<u64> {
    ledger.decided().filter(|(_, decided)| decided.is_ok()).map(|(name, _)| name).collect()
}

#[test]
fn each_bill_is_charged_by_its_own_rule() {
    let reported = Bill::Reported(Tokens::new(900, 1));
    let cases = [
        (Bill::Unsent, 0, 0, false),
        (Bill::Refused, 0, 1, false),
        (reported, 901, 1, false),
        (Bill::Unknown, 300, 1, true),
    ];
    for (bill, charged, calls, estimated) in cases {
        let (mut ledger, account, scope) = pool(tokens(1000), 0);
        let reservation = now(&mut ledger, &account, claim(0, 100, 200)).unwrap();
        let usage = ledger.settle(reservation, bill);
        assert_eq!(
            (usage.tokens(), usage.model_calls, usage.estimated),
            (charged, calls, estimated)
        );
        assert_eq!(
            (ledger.spent(scope), ledger.reserved(scope)),
            (usage.into(), Amount::default())
        );
    }
}

#[test]
fn the_cap_is_lowered_to_a_useful_minimum_and_then_the_call_is_refused() {
    let (mut ledger, account, _) = pool(tokens(1000), 0);
    let lowered = now(&mut ledger, &account, claim(0, 700, 4096)).unwrap();
    assert_eq!(lowered.output_cap(), 300);
    ledger.settle(lowered, Bill::Reported(Tokens::new(700, 100)));
    let shortfall = now(&mut ledger, &account, claim(0, 100, 4096)).unwrap_err();
    assert_eq!(
        shortfall.to_string(),
        "budget.tokens is 1000, of which 800 is spent; the next call could need 228"
    );
}

#[test]
fn money_lowers_the_cap_and_rounds_against_the_spender() {
    let limit = Limits { usd: Some(Usd::new(0.01)), ..Limits::default() };
    let (mut ledger, account, _) = pool(limit.into(), 0);
    let price = Price::new(Usd::new(1.0), Usd::new(10.0));
    let reservation = now(&mut ledger, &account, Claim { price, ..claim(0, 2000, 4096) }).unwrap();
    assert_eq!(reservation.output_cap(), 800);
    assert_eq!(ledger.settle(reservation, Bill::Unknown).usd, Usd::new(0.01));

    let (mut ledger, account, _) = pool(limit.into(), 0);
    let price = Price::new(Usd { nanos: 1 }, Usd::default());
    let reservation = now(&mut ledger, &account, Claim { price, ..claim(0, 1, 1) }).unwrap();
    assert_eq!(ledger.settle(reservation, Bill::Unknown).usd.nanos, 1);
}

#[test]
fn the_oldest_input_is_served_first_and_cannot_be_overtaken() {
    let (mut ledger, account, _) = pool(tokens(1000), 0);
    let first = now(&mut ledger, &account, claim(9, 400, 200)).unwrap();
    queued(&mut ledger, &account, claim(5, 400, 200), 5);
    let oldest = queued(&mut ledger, &account, claim(1, 700, 200), 1);
    queued(&mut ledger, &account, claim(2, 400, 200), 2);
    // It would fit, but older claims wait.
    queued(&mut ledger, &account, claim(3, 10, 10), 3);
    ledger.withdraw(oldest);
    assert_eq!(granted(&mut ledger), [0; 0]);
    ledger.settle(first, Bill::Refused);
    assert_eq!(granted(&mut ledger), [2, 3]);
}

#[test]
fn a_claim_that_waits_on_its_own_scope_holds_up_nobody_else() {
    let (mut ledger, shared, _) = pool(tokens(10_000), 0);
    let own =
        shared.with(ledger.open(Key::Section("quota".into()), tokens(500), Amount::default()));
    let _held = now(&mut ledger, &own, claim(0, 200, 200)).unwrap();
    queued(&mut ledger, &own, claim(0, 200, 200), 0);
    assert!(now(&mut ledger, &shared, claim(1, 200, 200)).is_ok());
}

#[test]
fn only_a_last_word_may_use_what_is_kept_back() {
    let (mut ledger, account, _) = pool(tokens(1000), 300);
    assert_eq!(now(&mut ledger, &account, claim(0, 700, 200)).unwrap_err().kept, 300);
    assert!(now(&mut ledger, &account, Claim { last_word: true, ..claim(0, 700, 200) }).is_ok());
}

#[test]
fn a_charge_takes_from_every_scope_or_from_none() {
    let calls = |limit| Limits { tool_calls: Some(limit), ..Limits::default() }.into();
    let (mut ledger, outer, scope) = pool(calls(5), 0);
    let inner = outer.with(ledger.open(Key::Section("quota".into()), calls(1), Amount::default()));
    let one = Amount::only(Resource::ToolCalls, 1);
    assert_eq!(ledger.charge(&inner, one), Ok(true));
    assert_eq!(ledger.charge(&inner, one).unwrap_err().key(), "quota.tool_calls");
    assert_eq!(ledger.spent(scope), one);
}

#[test]
fn the_pace_starts_as_many_inputs_as_are_likely_to_finish() {
    let cost = |quantity| Amount::only(Resource::Tokens, quantity);
    let start_all = |pace: &mut Pace| {
        (0..)
            .take_while(|_| {
                pace.try_start(Guess { first_call: cost(50), calls: 4 }, Amount::UNLIMITED)
            })
            .count()
    };
    let mut pace = Pace::new(tokens(10_000));
    assert_eq!(start_all(&mut pace), 50);
    pace.end(cost(100), true);
    assert_eq!(start_all(&mut pace), 50);
    assert_eq!(start_all(&mut Pace::new(tokens(1000))), 20);
    // With nothing under way an input always starts, and the ledger has the last say.
    assert_eq!(start_all(&mut Pace::new(tokens(0))), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_claims_passes_a_limit_or_strands_a_waiter(
        limits in prop::collection::vec(0..6000_u64, 4),
        steps in prop::collection::vec((0..4_u8, 0..16_usize, 0..600_u64, 1..600_u64), 1..120),
    ) {
        let mut ledger = Ledger::<u64>::default();
        let scopes: Vec<_> = limits.iter().map(|&limit| ledger.open(Key::Section("s".into()), tokens(limit), Amount::default())).collect();
        let (mut held, mut waiting) = (Vec::new(), Vec::new());
        let collect = |ledger: &mut Ledger<u64>, held: &mut Vec<_>, waiting: &mut Vec<(u64, Ticket)>| {
            for (name, decided) in ledger.decided() {
                waiting.retain(|&(waiter, _)| waiter != name);
                held.extend(decided);
            }
        };
        for (name, (action, pick, input, output)) in (0..).zip(steps) {
            match action {
                0 if !held.is_empty() => {
                    let reservation: Reservation = held.swap_remove(pick % held.len());
                    let most = reservation.tokens();
                    let used = Tokens::new(most.input.min(input), most.output.min(output));
                    ledger.settle(reservation, Bill::Reported(used));
                }
                1 if !waiting.is_empty() => {
                    let (_, ticket) = waiting.swap_remove(pick % waiting.len());
                    ledger.withdraw(ticket);
                }
                _ => {
                    let chosen = scopes.iter().enumerate().filter(|(at, _)| pick >> at & 1 == 1);
                    let account = chosen.fold(Account::default(), |account, (_, &scope)| account.with(scope));
                    match ledger.reserve(&account, claim(input % 5, input, output), || name) {
                        Reserved::Now(decided) => held.extend(decided),
                        Reserved::Queued(ticket) => waiting.push((name, ticket)),
                    }
                }
            }
            collect(&mut ledger, &mut held, &mut waiting);
            for (&scope, &limit) in scopes.iter().zip(&limits) {
                prop_assert!((ledger.spent(scope) + ledger.reserved(scope))[Resource::Tokens] <= limit);
            }
        }
        while let Some(reservation) = held.pop() {
            ledger.settle(reservation, Bill::Unknown);
            collect(&mut ledger, &mut held, &mut waiting);
        }
        prop_assert_eq!(waiting, []);
    }
}
