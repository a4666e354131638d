//! The GPU back end after a fork, and with no threads to be had.

use crate::fake::with_fake;
use std::thread;
use warpfold::Device;
use warpfold::ndarray::Array1;
use warpfold_tests::check::assert_refused;
use warpfold_tests::process::{Limit, forked};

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
fn transfers_and_compiling_need_no_helper_threads() {
    with_fake(|_| {
        let (device, host) = (Device::auto().unwrap(), Array1::from_iter(0..5 << 20));
        let limit = Limit::no_more_threads();
        assert_eq!(device.upload(&host).unwrap().to_host().unwrap(), host);
        device.record(|| device.full(4, 1.0f32)?.exp()?.tanh()).unwrap();
        drop(limit);
        assert_eq!(device.upload(&host).unwrap().to_host().unwrap(), host);
    });
}
