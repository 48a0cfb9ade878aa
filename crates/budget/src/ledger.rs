//! Scopes, their balances, and the claims that wait on them.

use std::collections::{BTreeMap, BTreeSet};

use remuda_types::{Rank, Usage};
use slab::Slab;

use crate::{Account, Amount, Bill, Claim, Demand, Key, Reservation, Resource, ScopeId, Shortfall};

/// A scope is low when this fraction of it is left, or less,
const LOW_DIVISOR: u64 = 5;
/// and that would not cover this many more calls.
const LOW_CALLS: u64 = 5;

/// Names a claim that waits. Tickets sort in the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(Rank, u64);

/// The end of a claim.
pub type Decided = Result<Reservation, Shortfall>;

/// The first answer to a claim.
#[derive(Debug)]
pub enum Reserved {
    /// It is decided.
    Now(Decided),
    /// Only other reservations, or older claims, are in its way.
    Queued(Ticket),
}

struct Scope {
    set_by: Key,
    limit: Amount,
    kept: Amount,
    spent: Amount,
    reserved: Amount,
    /// Never left non-empty with nothing reserved or to be leased, so something always comes to serve it.
    queue: BTreeSet<Ticket>,
    /// Set if other machines spend from it too.
    lease: Option<Box<Lease>>,
}

#[derive(Default)]
struct Lease {
    /// The most that may be spent and reserved here.
    most: Amount,
    /// The part of the scope's `spent` that is the others'.
    elsewhere: Amount,
    /// The charges that did not fit, and will be made again.
    first_unpaid: Amount,
    unpaid: Amount,
}

impl Scope {
    fn kept_from(&self, last_word: bool) -> Amount {
        if last_word { Amount::default() } else { self.kept }
    }

    /// What would be left if every reservation were voided.
    fn room(&self, last_word: bool) -> Amount {
        self.limit - self.spent - self.kept_from(last_word)
    }

    /// Whether `amount` needs a larger slice.
    fn lacks(&self, amount: Amount) -> bool {
        let left = |it: &Lease| it.most - (self.spent - it.elsewhere) - self.reserved;
        self.lease.as_deref().is_some_and(|lease| amount.exceeds(left(lease)).is_some())
    }
}

struct Waiter<W> {
    account: Account,
    claim: Claim,
    queued_on: ScopeId,
    reply_to: W,
}

/// All scopes of an engine. `W` is whatever the caller needs to answer a claim that waited.
pub struct Ledger<W> {
    scopes: Slab<Scope>,
    waiters: BTreeMap<Ticket, Waiter<W>>,
    tickets: u64,
    decided: Vec<(W, Decided)>,
    lacks_slice: bool,
}

impl<W> Default for Ledger<W> {
    fn default() -> Self {
        let (scopes, waiters, decided) = Default::default();
        Self { scopes, waiters, tickets: 0, decided, lacks_slice: false }
    }
}

impl<W> Ledger<W> {
    /// Opens a scope with a `limit`, and `kept` of it kept for a write-up.
    pub fn open(&mut self, set_by: Key, limit: Amount, kept: Amount) -> ScopeId {
        let (spent, reserved, queue, lease) = Default::default();
        ScopeId(self.scopes.insert(Scope { set_by, limit, kept, spent, reserved, queue, lease }))
    }

    /// Forgets a scope that no account in use still draws from.
    pub fn close(&mut self, scope: ScopeId) {
        self.scopes.try_remove(scope.0);
    }

    /// Charges one scope with what was spent from it before it was opened, whether or not that fits.
    pub fn carry_over(&mut self, scope: ScopeId, spent: Amount) {
        let scope = &mut self.scopes[scope.0];
        scope.spent = scope.spent + spent;
    }

    /// Forgets what a scope has been charged, as at the start of a new period.
    pub fn renew(&mut self, scope: ScopeId) {
        self.scopes[scope.0].spent = Amount::default();
        self.serve(scope);
    }

    /// Has a scope that other machines share spend only within the `most` of a [`Slice`](crate::Slice),
    /// and count what is spent `elsewhere`.
    pub fn lease(&mut self, id: ScopeId, most: Amount, elsewhere: Amount) {
        let scope = &mut self.scopes[id.0];
        let lease = scope.lease.get_or_insert_default();
        scope.spent = scope.spent - lease.elsewhere + elsewhere;
        **lease = Lease { most, elsewhere, ..Lease::default() };
        self.serve(id);
    }

    /// Lowers a scope's slice to `most`, where that is less.
    pub fn narrow(&mut self, scope: ScopeId, most: Amount) {
        let lease = self.scopes[scope.0].lease.get_or_insert_default();
        lease.most = lease.most.zip(most, u64::min);
    }

    /// What this machine needs of a scope that others share.
    pub fn demand(&self, scope: ScopeId) -> Demand {
        let Scope { spent, reserved, queue, lease, limit, .. } = &self.scopes[scope.0];
        let Some(lease) = lease else { return Demand::default() };
        // A claim's cap is lowered to what the scope has left.
        let mut claims = queue.iter().filter_map(|ticket| self.waiters.get(ticket)).map(|waiter| {
            waiter.claim.within(self.scopes[scope.0].room(waiter.claim.last_word)).amount()
        });
        let first = claims.next().unwrap_or_default();
        Demand {
            spent: *spent - lease.elsewhere,
            held: *reserved,
            first: (first + lease.first_unpaid).zip(*limit - *spent, u64::min),
            waiting: claims.fold(first + lease.unpaid, |all, claim| all + claim),
        }
    }

    /// Whether anything has had to wait for a larger slice since this was last asked.
    pub fn lacked_slice(&mut self) -> bool {
        std::mem::take(&mut self.lacks_slice)
    }

    /// What a scope has been charged.
    pub fn spent(&self, scope: ScopeId) -> Amount {
        self.scopes[scope.0].spent
    }

    /// What a scope has set aside for calls in flight.
    pub fn reserved(&self, scope: ScopeId) -> Amount {
        self.scopes[scope.0].reserved
    }

    /// What an account could still spend if every reservation were voided.
    pub fn room(&self, account: &Account) -> Amount {
        let rooms = account.0.iter().map(|id| self.scopes[id.0].room(false));
        rooms.fold(Amount::UNLIMITED, |least, room| least.zip(room, u64::min))
    }

    /// A resource of which little would be left after one more `call`, with the key that limits
    /// it and how much is left now.
    pub fn running_low(&self, account: &Account, call: Amount) -> Option<(String, Resource, u64)> {
        account.0.iter().map(|id| &self.scopes[id.0]).find_map(|scope| {
            let left = scope.room(false);
            let low = |&resource: &Resource| {
                let (left, call) = (left[resource], call[resource]);
                left.saturating_sub(scope.reserved[resource]) < call.saturating_mul(LOW_CALLS)
                    && scope.spent[resource] > 0
                    && left.saturating_sub(call) <= scope.limit[resource] / LOW_DIVISOR
            };
            Resource::ALL
                .into_iter()
                .find(low)
                .map(|resource| (scope.set_by.of(resource), resource, left[resource]))
        })
    }

    /// Reserves for a model call. `reply_to` is made only if the claim has to wait, and comes back
    /// through [`Self::decided`].
    pub fn reserve(
        &mut self,
        account: &Account,
        claim: Claim,
        reply_to: impl FnOnce() -> W,
    ) -> Reserved {
        self.tickets += 1;
        let ticket = Ticket(claim.rank, self.tickets);
        match self.decide(account, claim, ticket) {
            Ok(decided) => Reserved::Now(decided),
            Err(queued_on) => {
                self.enqueue(
                    ticket,
                    Waiter { account: account.clone(), claim, queued_on, reply_to: reply_to() },
                );
                Reserved::Queued(ticket)
            }
        }
    }

    /// Takes back a claim, if it still waits.
    pub fn withdraw(&mut self, ticket: Ticket) {
        if let Some(waiter) = self.waiters.remove(&ticket) {
            self.scopes[waiter.queued_on.0].queue.remove(&ticket);
            self.serve(waiter.queued_on);
        }
    }

    /// Ends a reservation, and says what was charged for it.
    pub fn settle(&mut self, reservation: Reservation, bill: Bill) -> Usage {
        let (held, usage) = (reservation.claim.amount(), reservation.charge(bill));
        for id in &reservation.account.0 {
            let scope = &mut self.scopes[id.0];
            scope.reserved = scope.reserved - held;
            scope.spent = scope.spent + usage.into();
        }
        if !self.waiters.is_empty() {
            reservation.account.0.iter().for_each(|&scope| self.serve(scope));
        }
        usage
    }

    /// Charges an amount that is known beforehand, such as one tool call, to every scope or none.
    /// It is for resources that model calls do not reserve, and so never waits. It gives false, and
    /// charges nothing, if it has to be made again after the next [`Self::lease`].
    pub fn charge(&mut self, account: &Account, amount: Amount) -> Result<bool, Shortfall> {
        self.cover(account, amount, true)?;
        if let Some(id) = account.0.iter().find(|id| self.scopes[id.0].lacks(amount)) {
            let lease = self.scopes[id.0].lease.get_or_insert_default();
            lease.first_unpaid = lease.first_unpaid.zip(amount, u64::max);
            (lease.unpaid, self.lacks_slice) = (lease.unpaid + amount, true);
            return Ok(false);
        }
        for id in &account.0 {
            let scope = &mut self.scopes[id.0];
            scope.spent = scope.spent + amount;
        }
        Ok(true)
    }

    /// The waiting claims that were decided since this was last asked.
    pub fn decided(&mut self) -> impl Iterator<Item = (W, Decided)> {
        self.decided.drain(..)
    }

    fn enqueue(&mut self, ticket: Ticket, waiter: Waiter<W>) {
        self.scopes[waiter.queued_on.0].queue.insert(ticket);
        self.waiters.insert(ticket, waiter);
    }

    /// Decides a scope's waiting claims in order, up to the first that still has to wait on it.
    fn serve(&mut self, scope: ScopeId) {
        while let Some(ticket) = self.scopes[scope.0].queue.pop_first() {
            let Some(waiter) = self.waiters.remove(&ticket) else { continue };
            match self.decide(&waiter.account, waiter.claim, ticket) {
                Ok(decided) => self.decided.push((waiter.reply_to, decided)),
                Err(queued_on) => {
                    self.enqueue(ticket, Waiter { queued_on, ..waiter });
                    if queued_on == scope {
                        return;
                    }
                }
            }
        }
    }

    /// Grants or refuses a claim, or names the scope that it has to wait on.
    fn decide(
        &mut self,
        account: &Account,
        claim: Claim,
        ticket: Ticket,
    ) -> Result<Decided, ScopeId> {
        let lowered_by = self.cover(account, claim.amount(), claim.last_word).err().map(Box::new);
        let rooms = account.0.iter().map(|id| self.scopes[id.0].room(claim.last_word));
        let claim = if lowered_by.is_some() { rooms.fold(claim, Claim::within) } else { claim };
        let amount = claim.amount();
        if lowered_by.is_some()
            && let Err(shortfall) = self.cover(account, amount, claim.last_word)
        {
            return Ok(Err(shortfall));
        }
        // Innermost first: a claim that waits on its own quota must not hold up the whole pool.
        for &id in account.0.iter().rev() {
            let scope = &self.scopes[id.0];
            let older_waits = scope.queue.first().is_some_and(|&first| first < ticket);
            if older_waits || amount.exceeds(scope.room(claim.last_word) - scope.reserved).is_some()
            {
                return Err(id);
            }
            if scope.lacks(amount) {
                self.lacks_slice = true;
                return Err(id);
            }
        }
        for id in &account.0 {
            let scope = &mut self.scopes[id.0];
            scope.reserved = scope.reserved + amount;
        }
        Ok(Ok(Reservation { account: account.clone(), claim, lowered_by }))
    }

    fn cover(&self, account: &Account, amount: Amount, last_word: bool) -> Result<(), Shortfall> {
        for &id in &account.0 {
            let scope = &self.scopes[id.0];
            if let Some(resource) = amount.exceeds(scope.room(last_word)) {
                return Err(Shortfall {
                    scope: id,
                    set_by: scope.set_by.clone(),
                    resource,
                    limit: scope.limit[resource],
                    spent: scope.spent[resource],
                    kept: scope.kept_from(last_word)[resource],
                    needed: amount[resource],
                });
            }
        }
        Ok(())
    }
}
