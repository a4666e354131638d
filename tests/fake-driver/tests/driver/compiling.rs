//! Kernels are compiled side by side, and hold up no other thread.

use crate::fake::with_fake;
use std::thread;
use warpfold::Device;

#[test]
fn a_graphs_kernels_are_compiled_side_by_side_and_once_each() {
    with_fake(|fake| {
        let device = Device::auto().unwrap();
        let x = device.full(64, 1.0f32).unwrap();
        let before = fake.get("cuLibraryLoadData");
        fake.set("compile milliseconds", 500);
        device.record(|| x.exp()?.tanh()?.exp()?.tanh()).unwrap();
        assert_eq!(fake.get("cuLibraryLoadData") - before, 2);
        assert_eq!(fake.get("most compiling"), thread::available_parallelism().unwrap().get().min(2));
    });
}

#[test]
fn other_threads_go_on_while_one_compiles() {
    with_fake(|fake| {
        let device = Device::auto().unwrap();
        let x = device.full(64, 1.0f32).unwrap();
        x.exp().unwrap();
        fake.set("compile milliseconds", 3000);
        thread::scope(|scope| {
            let slow = scope.spawn(|| x.tanh().unwrap());
            while fake.get("compiling") == 0 && !slow.is_finished() {
                thread::yield_now();
            }
            x.exp().unwrap().to_host().unwrap();
            assert_eq!(fake.get("compiling"), 1);
        });
    });
}
