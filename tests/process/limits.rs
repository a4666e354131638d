//! Too few threads, and too few addresses.

use crate::{Product, SIDE, UNTOUCHED, assert_all};
use rayon::ThreadPoolBuilder;
use warpfold::ndarray::Array2;
use warpfold::{Device, Error, Memory, Result};
use warpfold_tests::process::{Limit, alone, forked};

const MIB: usize = 1 << 20;

/// Whether it succeeded. The only other outcome allowed is a lack of host memory.
#[track_caller]
fn had_room(outcome: Result<()>) -> bool {
    match outcome {
        Ok(()) => true,
        Err(Error::OutOfMemory { place: Memory::Host, requested, .. }) if requested > 0 => false,
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn it_works_with_no_threads_and_afterwards() {
    alone(|| {
        let users_pool = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let limit = Limit::no_more_threads();
        Product::on(&Device::cpu()).assert_works();
        users_pool.install(|| Product::on(&Device::cpu()).assert_works());
        drop(limit);
        Product::on(&Device::cpu()).assert_works();
    });
}

/// The limits rise from no room at all, past one worker's stacks, to room for a second worker too.
#[test]
fn under_any_limit_a_call_works_or_touches_nothing_and_later_calls_work() {
    let attempt = |bytes| {
        forked(|| {
            let mut product = Product::on(&Device::cpu());
            let limit = Limit::more_addresses(bytes);
            let outcome = product.run();
            drop(limit);
            let worked = had_room(outcome);
            assert_all(&product.out, if worked { SIDE as f32 } else { UNTOUCHED });
            product.assert_works();
            Product::on(&Device::cpu()).assert_works();
            worked
        })
    };
    alone(|| {
        let limits = (1..8).chain((8..500).step_by(7)).map(|mebibytes| mebibytes * MIB);
        let outcomes: Vec<bool> = limits.map(attempt).collect();
        assert!(outcomes.is_sorted() && !outcomes[0] && outcomes[outcomes.len() - 1], "{outcomes:?}");
    });
}

/// The two kernels differ in their threads, so some limits leave room for the first and not for the second.
#[test]
fn a_graph_runs_whole_or_not_at_all() {
    let attempt = |bytes, product_first: bool| {
        forked(|| {
            let device = Device::cpu();
            let upload = |shape, value| device.upload(&Array2::from_elem(shape, value)).unwrap();
            let (small, mut square) = (upload((4, 4), 1.0f32), upload((4, 4), UNTOUCHED));
            let mut filled = upload((SIDE, SIDE), UNTOUCHED);
            let record = || {
                if product_first {
                    small.dot_into(&small, &mut square).and_then(|()| filled.fill(1.0))
                } else {
                    filled.fill(1.0).and_then(|()| small.dot_into(&small, &mut square))
                }
            };
            let (graph, ()) = device.record(record).unwrap();
            let limit = Limit::more_addresses(bytes);
            let outcome = graph.replay();
            drop(limit);
            let worked = had_room(outcome);
            assert_all(&square, if worked { 4.0 } else { UNTOUCHED });
            assert_all(&filled, if worked { 1.0 } else { UNTOUCHED });
            graph.replay().unwrap();
            assert_all(&square, 4.0);
            worked
        })
    };
    alone(|| {
        for product_first in [false, true] {
            let outcomes: Vec<bool> = (1..40).map(|step| attempt(step * 8 * MIB, product_first)).collect();
            assert!(outcomes.contains(&true) && outcomes.contains(&false), "{outcomes:?}");
        }
    });
}
