//! The ledger: spend is reserved before a call, and settled or voided after it.
//!
//! A reservation takes from every scope of its [`Account`] at once, so no mix of concurrent calls
//! can pass a limit. The ledger does no IO and never blocks: a claim that has to wait is queued
//! with a value of the caller's choice, which comes back when the claim is decided.

mod amount;
mod claim;
mod ledger;
mod pace;
mod slices;
#[cfg(test)]
mod tests;
mod throttle;
mod window;

pub use amount::{Amount, Resource};
pub use claim::{Account, Bill, Claim, Key, Reservation, ScopeId, Shortfall};
pub use ledger::{Decided, Ledger, Reserved, Ticket};
pub use pace::{Guess, Pace};
pub use slices::{Demand, Slice, Slices};
pub use throttle::{Answered, Blocked, Started, Throttle};
pub use window::Window;
