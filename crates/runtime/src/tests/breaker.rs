use std::time::Duration;

use remuda_types::{BreakerState, Share};

use super::SECOND;
use crate::{Admitted, Breaker, BreakerRules, Open};

const FAULT: Option<&str> = Some("a stall");
const START: Duration = Duration::ZERO;

/// Trips on three failures in a row or on half of eight, and then rests for a second.
fn rules() -> BreakerRules {
    BreakerRules { failures: 3, rate: Share::percent(50.0), window: 8, cooldown: SECOND }
}

/// A breaker that has seen these calls, with `x` for a failure.
fn after(calls: &str) -> Breaker {
    let mut breaker = Breaker::new(rules());
    for call in calls.chars() {
        assert_eq!(breaker.admit(START), Ok(Admitted::Call), "it tripped early in {calls}");
        let change = breaker.record(START, Admitted::Call, FAULT.filter(|_| call == 'x'));
        assert_eq!(change, breaker.open().map(|open| (BreakerState::Open, open.why.clone())));
    }
    breaker
}

fn state(change: Option<crate::Change>) -> Option<BreakerState> {
    change.map(|(state, _)| state)
}

#[test]
fn it_trips_on_a_streak_or_on_the_rate_of_a_full_window_and_says_which() {
    for (calls, why) in [
        ("xxx", Some("3 in a row failed (a stall)")),
        ("xx.xx.x", None),
        ("x.x.x..x", Some("4 of the last 8 failed (a stall)")),
        ("x.x.x...x.x.x", None),
        ("x.x.x...x.x.xx", Some("4 of the last 8 failed (a stall)")),
    ] {
        assert_eq!(after(calls).open().map(|open| &*open.why), why, "{calls}");
    }
}

#[test]
fn one_probe_goes_after_the_cool_down_and_its_success_clears_the_record() {
    let mut breaker = after("xxx");
    assert!(matches!(breaker.admit(SECOND / 2), Err(Open { probe_at: Some(SECOND), .. })));
    assert_eq!(breaker.admit(SECOND), Ok(Admitted::Probe));
    assert!(matches!(breaker.admit(9 * SECOND), Err(Open { probe_at: None, .. })));
    assert_eq!(state(breaker.record(SECOND, Admitted::Probe, None)), Some(BreakerState::Closed));
    let changes = [(); 3].map(|()| state(breaker.record(SECOND, Admitted::Call, FAULT)));
    assert_eq!(changes, [None, None, Some(BreakerState::Open)]);
}

#[test]
fn each_failed_probe_doubles_the_cool_down_up_to_sixteen_times() {
    let (mut breaker, mut now) = (after("xxx"), SECOND);
    for (probes, seconds) in (1..).zip([2, 4, 8, 16, 16]) {
        assert_eq!(breaker.admit(now), Ok(Admitted::Probe));
        assert_eq!(state(breaker.record(now, Admitted::Probe, FAULT)), Some(BreakerState::Open));
        let open = breaker.admit(now).unwrap_err();
        now += seconds * SECOND;
        assert_eq!((open.probe_at, open.failed_probes), (Some(now), probes));
    }
}

#[test]
fn an_abandoned_probe_makes_way_for_another_and_an_abandoned_call_does_not() {
    let mut breaker = after("xxx");
    assert_eq!(breaker.admit(SECOND), Ok(Admitted::Probe));
    breaker.abandon(SECOND, Admitted::Call);
    assert!(breaker.admit(SECOND).is_err());
    breaker.abandon(SECOND, Admitted::Probe);
    assert_eq!(breaker.admit(SECOND), Ok(Admitted::Probe));
    assert_eq!(breaker.open().unwrap().failed_probes, 0);
}

#[test]
fn a_late_success_disproves_only_a_streak_that_no_probe_has_tested() {
    let late = |mut breaker: Breaker, fault| state(breaker.record(SECOND, Admitted::Call, fault));
    assert_eq!(late(after("xxx"), None), Some(BreakerState::Closed));
    assert_eq!(late(after("xxx"), FAULT), None);
    assert_eq!(late(after("x.x.x..x"), None), None);
    for probe_failed in [false, true] {
        let mut breaker = after("xxx");
        let probe = breaker.admit(SECOND).unwrap();
        if probe_failed {
            breaker.record(SECOND, probe, FAULT);
        }
        assert_eq!(late(breaker, None), None);
    }
}

#[test]
fn the_longest_cool_down_does_not_overflow() {
    let mut breaker =
        Breaker::new(BreakerRules { failures: 1, cooldown: Duration::MAX, ..rules() });
    for admitted in [Admitted::Call, Admitted::Probe] {
        breaker.record(SECOND, admitted, FAULT);
        assert_eq!(breaker.open().unwrap().probe_at, Some(Duration::MAX));
    }
}
