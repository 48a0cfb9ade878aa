use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};
use remuda_types::{Rate, Share};

use crate::{Answered, Blocked, Started, Throttle, window::Window};

const ZERO: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);

fn each_second(count: u32) -> Rate {
    Rate { count: count.try_into().unwrap(), period: SECOND }
}

fn unlimited() -> Throttle {
    Throttle::new(None, None, Share::percent(10.0))
}

/// Starts as many as may leave, up to `most`.
fn rush(throttle: &mut Throttle, now: Duration, most: usize) -> Vec<Started> {
    (0..most).map_while(|_| throttle.try_start(now, 0).ok()).collect()
}

#[test]
fn a_window_frees_what_is_corrected_or_old_and_lets_a_giant_through_alone() {
    let mut window = Window::new(each_second(100));
    let entry = window.take(ZERO, 90);
    assert_eq!(window.blocked_until(SECOND / 2, 11), Some(SECOND));
    window.correct(entry, 40);
    assert_eq!(window.blocked_until(SECOND / 2, 60), None);
    assert_eq!(window.blocked_until(SECOND / 2, u64::MAX), Some(SECOND));
    assert_eq!(window.blocked_until(SECOND, u64::MAX), None);

    window.take(SECOND, 100);
    window.correct(entry, 0);
    assert_eq!(window.blocked_until(SECOND, 1), Some(2 * SECOND), "an old entry frees nothing");
}

#[test]
fn requests_that_are_turned_away_together_share_one_cool_down_which_ends_in_no_stampede() {
    let mut throttle = unlimited();
    let mut flying = rush(&mut throttle, ZERO, 10);
    let turn_away =
        |(started, wait)| throttle.end(ZERO, started, 0, Answered::Limited(wait * SECOND));
    let began: Vec<_> =
        flying.drain(3..).zip([1, 3, 2].into_iter().cycle()).map(turn_away).collect();
    assert_eq!(began, [true, false, false, false, false, false, false]);
    for started in flying {
        throttle.end(SECOND, started, 0, Answered::Served);
    }
    assert_eq!(throttle.try_start(2 * SECOND, 0).err(), Some(Blocked::Until(3 * SECOND)));

    for room in [3, 6, 12] {
        let flying = rush(&mut throttle, 3 * SECOND, 99);
        assert_eq!(
            (flying.len(), throttle.try_start(3 * SECOND, 0).err()),
            (room, Some(Blocked::Busy))
        );
        for started in flying {
            throttle.end(3 * SECOND, started, 0, Answered::Served);
        }
    }
    assert_eq!(throttle.served(), 24);
}

#[test]
fn retries_are_earned_by_first_attempts_and_cannot_be_hoarded() {
    let mut throttle = unlimited();
    for (first_attempts, retries) in [(0, 20), (9, 0), (1, 1), (100, 10), (1_000_000, 2_000)] {
        (0..first_attempts).for_each(|_| throttle.earn_retry());
        assert_eq!((0..).take_while(|_| throttle.spend_retry()).count(), retries);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 128,
        ..ProptestConfig::default()
    })]

    /// A plain list of all that left is the second model. Each step lets time pass, perhaps ends a
    /// request, and asks to start one.
    #[test]
    fn no_period_passes_a_rate_and_nothing_waits_without_cause(
        requests in 1..8u32,
        steps in prop::collection::vec((0..300u64, 1..=100u64, any::<prop::sample::Index>(), 0..8u64), 1..150),
    ) {
        let share = Share::percent(100.0);
        let mut throttle = Throttle::new(Some(each_second(requests)), Some(each_second(200)), share);
        let (mut now, mut cool_until) = (ZERO, ZERO);
        let mut left: Vec<(Duration, u64)> = Vec::new();
        let mut flying: Vec<(usize, Started)> = Vec::new();
        for (millis, tokens, pick, fate) in steps {
            now += Duration::from_millis(millis);
            if fate > 1 && !flying.is_empty() {
                let (at, started) = flying.swap_remove(pick.index(flying.len()));
                let answered = match fate {
                    2 => Answered::Limited(SECOND / 2),
                    3 => Answered::Otherwise,
                    _ => Answered::Served,
                };
                cool_until = if fate == 2 { now + SECOND / 2 } else { cool_until };
                left[at].1 = left[at].1 * fate / 7;
                throttle.end(now, started, left[at].1, answered);
            }
            let recent = || left.iter().filter(|(at, _)| now < *at + SECOND);
            let fits = now >= cool_until
                && recent().count() < requests as usize
                && recent().map(|(_, tokens)| tokens).sum::<u64>() + tokens <= 200;
            match throttle.try_start(now, tokens) {
                Ok(started) => {
                    prop_assert!(fits);
                    flying.push((left.len(), started));
                    left.push((now, tokens));
                }
                Err(Blocked::Until(at)) => prop_assert!(!fits && at > now && at <= now + SECOND),
                Err(Blocked::Busy) => prop_assert!(!flying.is_empty() && cool_until > ZERO),
            }
        }
    }
}
