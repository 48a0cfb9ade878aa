//! The bank on many threads, under shuttle. A claim that is never answered shows as a deadlock.

use std::{
    ops::{Deref, DerefMut},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use remuda_budget::{Amount, Bill, Claim, Key, Resource};
use remuda_types::{Price, Rank, Tokens};
use shuttle::{
    Config, FailurePersistence, Runner,
    future::block_on,
    scheduler::{DfsScheduler, PctScheduler, RandomScheduler, Scheduler},
    thread,
};

use super::{Bank, Purse};

const SCHEDULES: usize = 500;
/// What every call reserves.
const CALL: u64 = 10;
const CHEAP: Bill = Bill::Reported(Tokens::new(1, 1));

/// The bank's lock in this crate's tests, which works only under shuttle.
#[derive(Default)]
pub(super) struct Mutex<T>(shuttle::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(super) fn lock(&self) -> Guard<'_, T> {
        Guard(self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner()), Switch)
    }
}

pub(super) struct Guard<'a, T>(shuttle::sync::MutexGuard<'a, T>, Switch);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// Lets another thread in as it is dropped. Shuttle itself switches only before an unlock, which
/// would hide an answer that is sent just after it.
struct Switch;

impl Drop for Switch {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            thread::sleep(Duration::ZERO);
        }
    }
}

fn explore(scheduler: impl Scheduler + 'static, test: impl Fn() + Send + Sync + 'static) {
    let mut config = Config::new();
    config.failure_persistence = FailurePersistence::Print;
    println!("{} schedules", Runner::new(scheduler, config).run(test));
}

/// A scope, with what its spenders hold and have spent by their own count.
struct Scope {
    purse: Arc<Purse>,
    limit: u64,
    used: AtomicU64,
}

impl Scope {
    fn within(outer: &Arc<Purse>, limit: u64) -> Arc<Self> {
        let amount = Amount::UNLIMITED.with(Resource::Tokens, limit);
        let purse = outer.within(Key::Whole("limit".into()), amount, Amount::default());
        Arc::new(Self { purse, limit, used: 0.into() })
    }

    fn audit(&self) {
        let books = (self.purse.spent()[Resource::Tokens], self.purse.reserved());
        assert_eq!(books, (self.used.load(Relaxed), Amount::default()), "spent and reserved");
    }
}

#[derive(Clone, Copy)]
enum Spender {
    Settles(Bill),
    /// Drops its reservation unsettled.
    Voids,
    /// Drops its claim if it has to wait, perhaps just as it is granted.
    Leaves,
}

impl Spender {
    /// Makes one call from `purse`, which draws from `scopes`.
    fn spend(self, nth: u64, purse: &Purse, scopes: &[Arc<Scope>]) {
        let (rank, tokens) = (Rank::of_input(nth), Tokens::new(CALL - 1, 1));
        let claim = Claim { rank, tokens, price: Price::default(), last_word: false, fee: None };
        let decided = purse.reserve(claim).map(Some).unwrap_or_else(|queued| match self {
            Self::Leaves => queued.decided().now_or_never(),
            _ => Some(block_on(queued.decided())),
        });
        let mut hold = match decided {
            None => return,
            Some(Ok(hold)) => hold,
            Some(Err(short)) => return assert!(short.spent + CALL > short.limit, "{short}"),
        };
        for scope in scopes {
            let used = scope.used.fetch_add(CALL, Relaxed) + CALL;
            assert!(used <= scope.limit, "{used} of {} are used", scope.limit);
        }
        drop(Switch);
        let unused = match self {
            Self::Settles(Bill::Unknown) => 0,
            Self::Settles(Bill::Reported(Tokens { input, output, .. })) => CALL - input - output,
            _ => CALL,
        };
        scopes.iter().for_each(|scope| _ = scope.used.fetch_sub(unused, Relaxed));
        if let Self::Settles(bill) = self {
            assert_eq!(hold.settle(bill).map(|usage| usage.tokens()), Some(CALL - unused));
            assert_eq!(hold.settle(bill), None);
        }
    }
}

#[test]
fn a_claim_that_meets_a_settlement_ends_once_in_every_schedule() {
    let firsts = [Spender::Settles(CHEAP), Spender::Settles(Bill::Unknown), Spender::Voids];
    for (first, second) in
        firsts.into_iter().flat_map(|first| [(first, Spender::Voids), (first, Spender::Leaves)])
    {
        explore(DfsScheduler::new(None, false), move || {
            let scopes = [Scope::within(&Purse::new(Arc::default()), 2 * CALL - 1)];
            let theirs = scopes.clone();
            let other = thread::spawn(move || second.spend(0, &theirs[0].purse, &theirs));
            first.spend(1, &scopes[0].purse, &scopes);
            other.join().unwrap();
            scopes[0].audit();
        });
    }
}

/// Tasks draw from one pool, and every other one from a quota too. Each has a scope of its own,
/// which closes as it ends and leaves its place in the ledger to the next.
fn share(pool: u64) {
    let root = Purse::new(Arc::<Bank>::default());
    let (pool, quota) = (Scope::within(&root, pool), Scope::within(&root, 2 * CALL - 1));
    let tasks = [
        [Spender::Settles(CHEAP), Spender::Leaves],
        [Spender::Leaves, Spender::Settles(Bill::Unknown)],
        [Spender::Voids, Spender::Settles(CHEAP)],
        [Spender::Settles(Bill::Refused), Spender::Settles(CHEAP)],
    ];
    let task = |(nth, calls): (u64, [Spender; 2])| {
        let (pool, quota) = (pool.clone(), nth.is_multiple_of(2).then(|| quota.clone()));
        thread::spawn(move || {
            for call in calls {
                let own = Scope::within(&pool.purse, CALL);
                let purse =
                    quota.iter().fold(own.purse.clone(), |own, quota| own.joined(&quota.purse));
                let scopes: Vec<_> = [&own, &pool].into_iter().chain(&quota).cloned().collect();
                call.spend(nth, &purse, &scopes);
                own.audit();
            }
        })
    };
    let tasks: Vec<_> = (0..).zip(tasks).map(task).collect();
    tasks.into_iter().for_each(|task| task.join().unwrap());
    pool.audit();
    quota.audit();
}

#[test]
fn nested_scopes_that_open_and_close_keep_every_limit_and_answer_every_claim() {
    for pool in [2 * CALL - 1, 3 * CALL] {
        explore(RandomScheduler::new_from_seed(1, SCHEDULES), move || share(pool));
        explore(PctScheduler::new_from_seed(1, 4, SCHEDULES), move || share(pool));
    }
}
