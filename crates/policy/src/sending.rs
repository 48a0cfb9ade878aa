//! The proof that content may go where a call sends it.

use remuda_types::{Endorsement, Sensitivity};

use crate::{
    Role, Ruling,
    arguments::any_text,
    destination::Destination,
    effect::{Case, MAX_PROOFS, Standing},
    memory::{Need, Owners},
    vouch::{links, stands_whole},
};

/// The kind of a link in content.
pub const LINK: &str = "link";

impl Case<'_> {
    pub(crate) fn send(&self) -> Standing {
        if self.destinations.is_empty() {
            return Err(
                self.by_effect("was given no destination, so a person must approve the call.")
            );
        }
        let mut needs = Vec::new();
        self.destinations.iter().for_each(|to| self.destination(to, &mut needs));
        self.content(&mut needs).map(|()| needs)
    }

    /// Adds what is missing for it to be vouched for and cleared.
    fn destination(&self, to: &Destination<'_>, needs: &mut Vec<Need>) {
        let (carried, rule) = (self.call.label.sensitivity, to.rule);
        let cleared = carried <= rule.clearance.unwrap_or(Sensitivity::Private);
        // The list of a filled destination only narrows: it does not make a customer a colleague.
        let (listed, filled) = (to.is_listed() && rule.from.is_none(), to.is_filled());
        let named = rule.from.is_none() && to.is_named(self.call.trusted_input);
        if listed && cleared || named && rule.named_clearance.is_some_and(|most| carried <= most) {
            return;
        }
        if !listed && !named && !filled {
            needs.push(self.unvouched(to));
        }
        if carried == Sensitivity::Public {
            return;
        }
        let only_of = match rule.filler() {
            Some(filler) => (filled && cleared).then(|| Owners::of_filler(filler)),
            None => (named && carried == Sensitivity::Private && rule.named_clearance.is_none())
                .then_some(Owners::NOBODY),
        };
        let whose = if filled && cleared { " that may be someone else's" } else { "" };
        let why = format!(
            "This task holds {carried} data{whose}, for which `{}` is not cleared, so a person must approve the call.",
            to.argument
        );
        let ruling = self.by_argument(to.argument, "clearance", why);
        needs.push(Need { only_of, ..Need::new(self.claim(to, carried), ruling) });
    }

    /// All that is not a destination is sent, whether or not the contract calls it content.
    fn content(&self, needs: &mut Vec<Need>) -> Result<(), Ruling> {
        let mut proofs = 0..MAX_PROOFS;
        for (name, value) in self.others() {
            let rule = self.contract.rule(name);
            if !self.contract.declares(name) {
                let why = "The call has an argument that the tool does not declare, so a person must approve it. \
                           Without that argument it may need no approval.";
                return Err(Ruling::new(self.contract.key("parameters"), why));
            }
            if rule.is_some_and(|rule| rule.is_closed()) {
                continue;
            }
            // An argument with no role may be a `cc` that the contract overlooked.
            let addresses = rule.is_none_or(|rule| rule.role != Some(Role::Content));
            if !addresses && rule.is_some_and(|rule| !rule.domains.is_empty()) {
                continue;
            }
            let ruling = || {
                let what = if addresses { "a link or an address" } else { "a link" };
                let why = format!(
                    "`{name}` holds {what} that the user did not give, so a person must approve the call. Without it \
                     the call may need no approval."
                );
                self.by_argument(name, "role", why)
            };
            let mut is_too_many = |link: &str| {
                if proofs.next().is_none() {
                    return true;
                }
                if !stands_whole(link, self.call.trusted_input) {
                    let (kind, clearance) = (LINK.into(), Sensitivity::Public);
                    let claim = Endorsement { kind, value: link.into(), clearance };
                    // To pass as a link, an address would be a destination that nobody cleared.
                    let is_address = addresses && link.contains('@');
                    needs.push(Need::new((!is_address).then_some(claim), ruling()));
                }
                false
            };
            if any_text(value, &mut |text| links(text, addresses).any(&mut is_too_many)) {
                return Err(ruling());
            }
        }
        Ok(())
    }
}
