//! The GPU back end beside other users of the driver, after a fork, and with no threads to be had.

use crate::fake::{Fake, with_fake};
use std::thread;
use warpfold::ndarray::Array1;
use warpfold::{Device, Error};
use warpfold_tests::check::assert_refused;
use warpfold_tests::process::{Limit, forked};

/// What another crate sees of the driver's `cuInit`, when that gives `code`.
fn as_others_see(fake: &Fake, code: u32) -> u32 {
    // Nothing may assume that the result is one of cust's enum.
    let init = std::hint::black_box(cust::sys::cuInit as *const ());
    fake.set("fail cuInit", code as usize);
    // SAFETY: the function's type, with the code as a plain number.
    let seen = unsafe { std::mem::transmute::<*const (), extern "C" fn(u32) -> u32>(init)(0) };
    fake.set("fail cuInit", 0);
    seen
}

#[test]
fn others_get_the_drivers_own_codes_before_during_and_after_our_calls() {
    with_fake(|fake| {
        let check = || {
            assert_eq!([0, 46, 913].map(|code| as_others_see(fake, code)), [0, 46, 913]);
            Ok(())
        };
        check().unwrap();
        // On Hopper, no launch goes through a forwarder.
        fake.set("capability", 80);
        let device = Device::auto().unwrap();
        device.time(check).unwrap();
        device.record(check).unwrap();
        fake.set("fail cuLaunchKernel", 913);
        assert!(matches!(device.full(4, 1.0f32), Err(Error::Driver { code: 913, .. })));
        check().unwrap();
        drop(device);
        check().unwrap();
    });
}

#[test]
fn a_fork_before_the_first_use_may_open_the_gpu() {
    with_fake(|_| {
        assert_eq!(Device::cpu().full(3, 2).unwrap().sum().unwrap(), 6);
        assert!(forked(|| Device::auto().unwrap().is_gpu()));
    });
}

/// The other thread is often inside the fake, whose lock a call in the child would wait for.
#[test]
fn a_fork_after_it_gets_errors_and_never_calls_the_driver() {
    with_fake(|_| {
        let (device, host) = (Device::auto().unwrap(), Array1::from_elem(1 << 20, 1.0f32));
        let own_device = Device::auto().unwrap();
        let mut x = own_device.upload(&host).unwrap();
        let (graph, ()) = own_device.record(|| x.fill(2.0)).unwrap();
        let mut owned = Some((own_device, x, graph));
        let mut in_child = || {
            let (own_device, mut x, graph) = owned.take().unwrap();
            for device in [&device, &own_device] {
                assert_refused(device.zeros::<u8, _>(4), &["fork"]);
                assert_refused(device.upload(&host), &["fork"]);
                assert_refused(device.synchronize(), &["fork"]);
                assert_refused(device.info(), &["fork"]);
                assert_refused(device.trim(), &["fork"]);
            }
            assert_refused(x.fill(1.0), &["fork"]);
            assert_refused(x.to_host(), &["fork"]);
            assert_refused(graph.replay(), &["fork"]);
            assert_refused(Device::auto(), &["fork before opening a GPU"]);
            assert_refused(Device::list(), &["fork"]);
            drop((own_device, x, graph));
            Device::cpu().full(3, 2).unwrap().sum().unwrap() == 6
        };
        thread::scope(|scope| {
            let forks = scope.spawn(|| (0..20).all(|_| forked(&mut in_child)));
            while !forks.is_finished() {
                assert_eq!(device.upload(&host).unwrap().to_host().unwrap(), host);
            }
            assert!(forks.join().unwrap());
        });
    });
}

#[test]
fn a_transfer_needs_no_helper_threads() {
    with_fake(|_| {
        let (device, host) = (Device::auto().unwrap(), Array1::from_iter(0..5 << 20));
        let limit = Limit::no_more_threads();
        assert_eq!(device.upload(&host).unwrap().to_host().unwrap(), host);
        drop(limit);
        assert_eq!(device.upload(&host).unwrap().to_host().unwrap(), host);
    });
}
