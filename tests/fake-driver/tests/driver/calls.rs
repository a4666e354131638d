//! The back end keeps the driver's rules: on every kind of card, on many threads, and when a call fails.

use crate::fake::with_fake;
use std::thread;
use warpfold::half::{bf16, f16};
use warpfold::ndarray::{Array1, Axis};
use warpfold::{
    Algorithm, Architecture, Conv, Device, Filter, Float, Matmul, Precision, Result, Window, testing,
};

/// Large enough for the planner to choose its largest kernels. Nothing runs, so it costs nothing.
fn layers<T: Float>(device: &Device) -> Result<()> {
    let a = device.zeros::<T, _>((2048, 2048))?;
    let x = device.zeros::<T, _>((8, 56, 56, 64))?.into_permuted_axes([0, 3, 1, 2]);
    let (w, depthwise) = (device.zeros::<T, _>((128, 64, 3, 3))?, device.zeros::<T, _>((64, 1, 7, 7))?);
    for precision in [Precision::Full, Precision::Tf32, Precision::Ieee] {
        Matmul::new().precision(precision).run(&a, &a.t())?;
        for algorithm in [Algorithm::Implicit, Algorithm::Direct, Algorithm::Im2col] {
            let conv = Conv::new().precision(precision).algorithm(algorithm).padding(1);
            conv.weight_grad(&x, &conv.run(&x, &w)?, w.raw_dim())?;
        }
    }
    Conv::new().groups(64).run(&x, &depthwise)?;
    Window::new(3).max_pool(&x)?;
    Filter::new().correlate(&a, &device.zeros((31, 31))?)?;
    a.dot(&a.index_axis(Axis(0), 0)).map(drop)
}

#[test]
fn each_card_gets_kernels_that_it_can_run() {
    use Architecture::{Sm52, Sm75, Sm80, Sm90};
    with_fake(|fake| {
        let cards = [
            (52, 48, Sm52),
            (61, 48, Sm52),
            (75, 64, Sm75),
            (80, 163, Sm80),
            (89, 99, Sm80),
            (90, 227, Sm90),
            (100, 227, Sm80),
            (120, 99, Sm80),
        ];
        for (capability, shared_kib, architecture) in cards {
            fake.set("capability", capability);
            fake.set("shared", shared_kib << 10);
            fake.set("pools", (capability > 52).into());
            let device = Device::auto().unwrap();
            assert_eq!(device.architecture(), architecture);
            for run in [layers::<f32>, layers::<f64>, layers::<f16>, layers::<bf16>] {
                run(&device).unwrap();
            }
        }
        assert!(["cuTensorMapEncodeTiled", "cuTensorMapEncodeIm2col"].iter().all(|name| fake.get(name) > 0));
    });
}

/// The fake refuses PTX that is newer than itself.
#[test]
fn the_oldest_driver_runs_every_card_and_hopper_without_its_own_kernels() {
    with_fake(|fake| {
        fake.set("version", 12_000);
        for (capability, architecture) in
            [(61, Architecture::Sm52), (75, Architecture::Sm75), (90, Architecture::Sm80)]
        {
            fake.set("capability", capability);
            let device = Device::auto().unwrap();
            assert_eq!(device.architecture(), architecture);
            [layers::<f32>, layers::<f16>].iter().for_each(|run| run(&device).unwrap());
        }
    });
}

#[test]
fn the_planner_has_the_cards_own_facts() {
    with_fake(|fake| {
        let properties = || testing::properties(&Device::auto().unwrap());
        fake.set("capability", 75);
        let turing = properties();
        assert_eq!(
            (turing.reserved_shared, turing.blocks_per_multiprocessor, turing.watchdog),
            (0, 16, None)
        );
        fake.set("capability", 87);
        fake.set("integrated", 1);
        let orin = properties();
        // 128 bytes at 6.4 GT/s, by a clock of 1.5 GHz.
        assert_eq!((orin.reserved_shared, orin.bytes_per_cycle.round()), (1024, 546.0));
    });
}

#[test]
fn a_watchdog_gets_the_same_blocks_in_more_launches() {
    with_fake(|fake| {
        fake.set("capability", 86);
        let [plain, watched] = [0, 1].map(|watchdog| {
            fake.set("watchdog", watchdog);
            let x = Device::auto().unwrap().zeros::<f64, _>((6000, 12_000)).unwrap();
            ["cuLaunchKernel", "blocks"].iter().for_each(|count| fake.set(count, 0));
            x.dot(&x.t()).unwrap();
            ["cuLaunchKernel", "blocks"].map(|count| fake.get(count))
        });
        assert!(watched[0] > plain[0] && watched[1] == plain[1], "{watched:?} against {plain:?}");
    });
}

/// Makes every kind of driver call.
fn a_bit_of_everything() -> Result<()> {
    let device = Device::cuda(0)?;
    let host = Array1::from_iter(0..1000);
    assert_eq!(device.upload(&host)?.to_host()?, host);
    let a = device.zeros::<bf16, _>((1024, 1024))?;
    let (graph, _product) = device.record(|| a.dot(&a))?;
    device.time(|| graph.replay())?;
    device.info()?;
    device.trim()
}

#[test]
fn any_call_may_fail_and_nothing_leaks() {
    with_fake(|fake| {
        a_bit_of_everything().unwrap();
        let (calls, mut errors) = (fake.get("fallible calls"), 0);
        // Out of memory, and a code that cust has no name for.
        for (code, call) in [2, 913].into_iter().flat_map(|code| (1..=calls).map(move |call| (code, call))) {
            fake.set("fallible calls", 0);
            fake.set("failure", code);
            fake.set("failing call", call);
            if let Err(error) = a_bit_of_everything() {
                let message = error.to_string();
                assert!(
                    message.contains(&format!("(error {code})")) || message.starts_with("out of"),
                    "{message}"
                );
                errors += 1;
            }
            fake.assert_clean();
        }
        // The others are tried again, or come during a drop.
        assert!(errors > calls, "only {errors} of twice {calls} failures were reported");
    });
}

#[test]
fn timed_work_runs_in_the_callers_context() {
    with_fake(|fake| {
        let check = || {
            assert_eq!(fake.get("contexts"), 0);
            Ok(())
        };
        assert_eq!(Device::auto().unwrap().time(check).unwrap().as_millis(), 1);
    });
}

#[test]
fn transfers_on_many_threads_keep_their_data_and_share_their_buffers() {
    with_fake(|fake| {
        let device = Device::auto().unwrap();
        let round_trips = |thread: u64| {
            // Three chunks and a bit.
            let hosts = [0, 1].map(|i| Array1::from_iter((0..1_600_000).map(|n| n << 8 | thread << 1 | i)));
            let arrays = hosts.each_ref().map(|host| device.upload(host).unwrap());
            assert!(arrays.iter().zip(&hosts).all(|(array, host)| array.to_host().unwrap() == host));
            arrays
        };
        let arrays = thread::scope(|scope| {
            let threads: Vec<_> = (0..16).map(|thread| scope.spawn(move || round_trips(thread))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        });
        // One for each caller, and for each helper.
        let helpers = thread::available_parallelism().unwrap().get().clamp(2, 12) - 1;
        assert!(fake.get("cuMemAllocHost_v2") <= 16 + helpers);
        drop(device);
        thread::spawn(move || drop(arrays)).join().unwrap();
    });
}
