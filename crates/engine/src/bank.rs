//! The ledger, made to wait: scopes that close themselves, and reservations that always end.

#[cfg(test)]
mod tests;

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

#[cfg(not(test))]
use parking_lot::Mutex;
use remuda_budget::{
    Account, Amount, Bill, Claim, Decided, Demand, Key, Ledger, Reservation, Reserved, Resource,
    ScopeId, Shortfall, Slice, Ticket,
};
use remuda_types::{Text, Usage};
use tokio::sync::{Notify, oneshot};

#[cfg(test)]
use self::tests::Mutex;

type Books = Ledger<oneshot::Sender<Decided>>;

/// An engine's one ledger.
#[derive(Default)]
pub(crate) struct Bank {
    books: Mutex<Books>,
    /// In a cluster: something waits for a larger slice, and a slice has been resized.
    lacking: Notify,
    leased: Notify,
}

impl Bank {
    /// Changes the books, and answers the waiting claims that the change decided.
    fn change<T>(&self, change: impl FnOnce(&mut Books) -> T) -> T {
        let mut books = self.books.lock();
        let changed = change(&mut books);
        for (waiter, decided) in books.decided() {
            // A waiter withdraws under this lock before it goes, so it is still there.
            let _ = waiter.send(decided);
        }
        if books.lacked_slice() {
            self.lacking.notify_waiters();
        }
        changed
    }
}

/// An account. It keeps the scopes that it draws from open.
pub(crate) struct Purse {
    bank: Arc<Bank>,
    account: Account,
    own: Option<ScopeId>,
    /// How many nodes spend from its own scope: 0 if that is not shared.
    holders: AtomicU32,
    _outer: [Option<Arc<Purse>>; 2],
}

impl Purse {
    pub(crate) fn new(bank: Arc<Bank>) -> Arc<Self> {
        let (account, holders) = Default::default();
        Arc::new(Self { bank, account, own: None, holders, _outer: [None, None] })
    }

    /// A purse that also draws from a new scope, unless that scope would limit nothing.
    pub(crate) fn within(self: &Arc<Self>, key: Key, limit: Amount, kept: Amount) -> Arc<Self> {
        if limit == Amount::UNLIMITED {
            return self.clone();
        }
        self.open(key, limit, kept)
    }

    /// A purse whose own scope only counts.
    pub(crate) fn metered(self: &Arc<Self>) -> Arc<Self> {
        self.open(Key::Whole(Text::default()), Amount::UNLIMITED, Amount::default())
    }

    pub(crate) fn open(self: &Arc<Self>, key: Key, limit: Amount, kept: Amount) -> Arc<Self> {
        let scope = self.bank.change(|books| books.open(key, limit, kept));
        let account = self.account.with(scope);
        Arc::new(Self {
            bank: self.bank.clone(),
            account,
            own: Some(scope),
            holders: AtomicU32::new(0),
            _outer: [Some(self.clone()), None],
        })
    }

    /// A new scope in the same ledger, for purses from different branches to [join](Self::joined).
    pub(crate) fn apart(&self, key: Key, limit: Amount) -> Arc<Self> {
        Self::new(self.bank.clone()).within(key, limit, Amount::default())
    }

    pub(crate) fn joined(self: &Arc<Self>, other: &Arc<Self>) -> Arc<Self> {
        let Some(scope) = other.own else { return self.clone() };
        let outer = [Some(self.clone()), Some(other.clone())];
        Arc::new(Self {
            bank: self.bank.clone(),
            account: self.account.with(scope),
            own: None,
            holders: AtomicU32::new(0),
            _outer: outer,
        })
    }

    pub(crate) fn running_low(&self, call: Amount) -> Option<(String, Resource, u64)> {
        self.bank.books.lock().running_low(&self.account, call)
    }

    /// Charges its own scope with what an earlier session spent from it.
    pub(crate) fn carry_over(&self, spent: Amount) {
        if let Some(scope) = self.own.filter(|_| spent != Amount::default()) {
            self.bank.change(|books| books.carry_over(scope, spent));
        }
    }

    pub(crate) fn renew(&self) {
        self.own.into_iter().for_each(|scope| self.bank.change(|books| books.renew(scope)));
    }

    pub(crate) fn room(&self) -> Amount {
        self.bank.books.lock().room(&self.account)
    }

    /// What its own scope has set aside for calls in flight.
    pub(crate) fn reserved(&self) -> Amount {
        self.own.map(|scope| self.bank.books.lock().reserved(scope)).unwrap_or_default()
    }

    /// What its own scope has been charged.
    pub(crate) fn spent(&self) -> Amount {
        self.own.map(|scope| self.bank.books.lock().spent(scope)).unwrap_or_default()
    }

    /// It waits only in a cluster, for a slice that covers it.
    pub(crate) async fn charge(&self, amount: Amount) -> Result<(), Shortfall> {
        let is_paid = move || self.bank.change(|books| books.charge(&self.account, amount));
        if is_paid()? {
            return Ok(());
        }
        Box::pin(async move {
            loop {
                let leased = self.bank.leased.notified();
                if is_paid()? {
                    return Ok(());
                }
                leased.await;
            }
        })
        .await
    }

    /// Lowers its own scope's slice to what `resize` makes of its demand.
    pub(crate) fn revise(&self, resize: &mut dyn FnMut(Demand) -> Amount) {
        if let Some(scope) = self.own {
            self.holders.fetch_max(1, Relaxed);
            let books = &mut *self.bank.books.lock();
            books.narrow(scope, resize(books.demand(scope)));
        }
    }

    pub(crate) fn grant(&self, Slice { most, elsewhere, holders, .. }: Slice) {
        if let Some(scope) = self.own {
            self.holders.store(holders.try_into().unwrap_or(u32::MAX), Relaxed);
            self.bank.change(|books| books.lease(scope, most, elsewhere));
            self.bank.leased.notify_waiters();
        }
    }

    pub(crate) fn lacking(&self) -> &Notify {
        &self.bank.lacking
    }

    /// This node's even part of what is left, if other nodes may spend from its own scope.
    pub(crate) fn even_room(&self) -> Option<Amount> {
        let holders = std::num::NonZeroU64::new(self.holders.load(Relaxed).into())?;
        Some(self.room().map(|room| room / holders))
    }

    pub(crate) fn reserve(&self, claim: Claim) -> Result<Result<Hold<'_>, Shortfall>, Queued<'_>> {
        let mut answer = None;
        let reply_to = || {
            let (waiter, decided) = oneshot::channel();
            answer = Some(decided);
            waiter
        };
        match self.bank.change(|books| books.reserve(&self.account, claim, reply_to)) {
            Reserved::Now(decided) => Ok(self.hold(decided)),
            Reserved::Queued(ticket) => Err(Queued { purse: self, ticket, answer }),
        }
    }

    fn hold(&self, decided: Decided) -> Result<Hold<'_>, Shortfall> {
        decided.map(|reservation| Hold { purse: self, reservation: Some(reservation) })
    }
}

impl Drop for Purse {
    fn drop(&mut self) {
        if let Some(scope) = self.own {
            self.bank.change(|books| books.close(scope));
        }
    }
}

/// A claim that waits. Dropping it withdraws the claim, or voids what it was just granted.
pub(crate) struct Queued<'a> {
    purse: &'a Purse,
    ticket: Ticket,
    answer: Option<oneshot::Receiver<Decided>>,
}

impl<'a> Queued<'a> {
    pub(crate) async fn decided(mut self) -> Result<Hold<'a>, Shortfall> {
        if let Some(answer) = &mut self.answer
            && let Ok(decided) = answer.await
        {
            self.answer = None;
            return self.purse.hold(decided);
        }
        // The ledger answers every claim that is not withdrawn.
        std::future::pending().await
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        if let Some(mut answer) = self.answer.take() {
            self.purse.bank.change(|books| books.withdraw(self.ticket));
            drop(answer.try_recv().map(|decided| self.purse.hold(decided)));
        }
    }
}

/// A reservation that is voided if it is dropped unsettled.
pub(crate) struct Hold<'a> {
    purse: &'a Purse,
    reservation: Option<Reservation>,
}

impl Hold<'_> {
    /// The reservation, until it is settled.
    pub(crate) fn reservation(&self) -> Option<&Reservation> {
        self.reservation.as_ref()
    }

    /// Settles it, unless that was done before.
    pub(crate) fn settle(&mut self, bill: Bill) -> Option<Usage> {
        let reservation = self.reservation.take()?;
        Some(self.purse.bank.change(|books| books.settle(reservation, bill)))
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.settle(Bill::Unsent);
    }
}
