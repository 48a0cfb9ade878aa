use proptest::prelude::*;

use crate::{Amount, Demand, Resource, Slices};

fn tokens(count: u64) -> Amount {
    Amount::only(Resource::Tokens, count)
}

fn limit(count: u64) -> Amount {
    Amount::UNLIMITED.with(Resource::Tokens, count)
}

#[derive(Clone, Copy, Default)]
struct Machine {
    most: u64,
    spent: u64,
    held: u64,
    wanted: u64,
}

impl Machine {
    fn sync(&mut self, record: &mut Slices, id: u64, whole: u64, is_told: bool) {
        let wanted = tokens(self.wanted);
        let demand = Demand {
            spent: tokens(self.spent),
            held: tokens(self.held),
            first: wanted,
            waiting: wanted,
        };
        let most = record.lease(id, limit(whole), demand).most[Resource::Tokens];
        self.most = if is_told { most } else { self.most.min(most) };
    }

    fn claim(&mut self, size: u64) -> bool {
        let fits = self.spent + self.held + size <= self.most;
        (self.held, self.wanted) = if fits { (self.held + size, 0) } else { (self.held, size) };
        fits
    }
}

proptest! {
    #[test]
    fn machines_together_stay_within_the_limit_whatever_is_lost(
        whole in 1..400u64,
        steps in prop::collection::vec((0..4usize, 0..7u8, 1..40u64), 0..300),
    ) {
        let (mut record, mut machines) = (Slices::default(), [Machine::default(); 4]);
        for (at, step, size) in steps {
            let machine = &mut machines[at];
            match step {
                0 | 1 => drop(machine.claim(size)),
                2 => {
                    let used = machine.held.min(size);
                    (machine.spent, machine.held) = (machine.spent + used, 0);
                }
                3 => machine.sync(&mut record, at as u64, whole, true),
                4 => machine.sync(&mut record, at as u64, whole, false),
                5 => machine.sync(&mut record.clone(), at as u64, whole, false),
                _ => record.write_off(at as u64),
            }
            prop_assert!(machines.iter().map(|it| it.spent + it.held).sum::<u64>() <= whole);
        }
    }
}

#[test]
fn one_place_goes_round_machines_that_all_want_it() {
    let (mut record, mut machines) = (Slices::default(), [Machine::default(); 3]);
    let mut served = [0; 3];
    for _ in 0..30 {
        for (at, machine) in machines.iter_mut().enumerate() {
            machine.held = 0;
            served[at] += u32::from(machine.claim(1));
            machine.claim(1);
            machine.sync(&mut record, at as u64, 1, true);
        }
    }
    assert!(served.iter().all(|&times| times >= 3), "{served:?}");
}

#[test]
fn a_lost_slice_counts_as_spent_and_a_returned_one_does_not() {
    let mut record = Slices::after(tokens(100));
    let busy = Demand { held: tokens(100), ..Demand::default() };
    let lost = record.lease(1, limit(1800), busy).most[Resource::Tokens];
    assert_eq!(lost, 200, "it asks ahead for a sixteenth of what is free");
    record.lease(2, limit(1800), busy);
    record.write_off(1);
    record.leave(2, tokens(30));
    record.leave(2, tokens(30));
    let slice = record.lease(3, limit(1800), Demand::default());
    assert_eq!((slice.elsewhere, slice.holders), (tokens(330), 1));
}
