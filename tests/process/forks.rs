//! Calls in the child of a fork.

use crate::{Product, SIDE, assert_all};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;
use warpfold::ndarray::Array1;
use warpfold::{Device, Error};
use warpfold_tests::process::{alone, forked};

#[test]
fn old_and_new_devices_work_in_children_and_grandchildren() {
    alone(|| {
        let device = Device::cpu();
        device.set_scratch_limit(1 << 20).unwrap();
        let mut product = Product::on(&device);
        product.assert_works();
        let (graph, sums) = device.record(|| product.ones.add(&product.ones)).unwrap();
        let mut use_all = || {
            product.out.fill(0.0).unwrap();
            product.assert_works();
            graph.replay().unwrap();
            assert_all(&sums, 2.0);
            Product::on(&Device::cpu()).assert_works();
            device.scratch_limit() == 1 << 20
        };
        assert!(forked(|| use_all() && forked(&mut use_all)));
        assert!(use_all());
    });
}

/// Stops the busy threads when the test ends, also by a panic.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn a_device_that_was_busy_gives_errors_and_the_others_work() {
    alone(|| {
        let (busy, idle, stop) = (Device::cpu(), Device::cpu(), AtomicBool::new(false));
        let (mut on_busy, mut on_idle) = (Product::on(&busy), Product::on(&idle));
        let (graph, _sums) = busy.record(|| on_busy.ones.add(1.0)).unwrap();
        let mut in_child = || {
            on_idle.assert_works();
            Product::on(&Device::cpu()).assert_works();
            assert_eq!(busy.scratch_limit(), 256 << 20);
            let ran = on_busy.run();
            if ran.is_ok() {
                assert_all(&on_busy.out, SIDE as f32);
            }
            let others = [
                on_busy.out.to_host().map(drop),
                busy.upload(&Array1::<f32>::ones(3)).map(drop),
                busy.record(|| Ok(())).map(drop),
                busy.set_scratch_limit(1 << 20),
                busy.synchronize(),
                busy.trim(),
                graph.replay(),
            ];
            for error in others.iter().chain([&ran]).filter_map(|outcome| outcome.as_ref().err()) {
                assert!(matches!(error, Error::Unsupported(why) if why.contains("forked")), "{error}");
            }
            ran.is_err()
        };
        let refusals = thread::scope(|scope| {
            let _stop = StopOnDrop(&stop);
            // Between them they hold the device, wait for it, and hold and wait for the emulator's cores.
            for device in [busy.clone(), busy.clone(), Device::cpu(), Device::cpu()] {
                let (mut product, stop) = (Product::on(&device), &stop);
                scope.spawn(move || {
                    while !stop.load(Relaxed) {
                        product.assert_works();
                    }
                });
            }
            let fork_after = |pause: &u64| {
                thread::sleep(Duration::from_micros(pause * 100));
                forked(&mut in_child)
            };
            (0..30).filter(fork_after).count()
        });
        assert!(refusals > 0, "no fork came during a call");
    });
}
