//! What stands in the way of opening a GPU, and when the CPU is used instead.

use crate::fake::with_fake;
use warpfold::{Device, DeviceOptions, Error};
use warpfold_tests::check::assert_refused;

#[track_caller]
pub fn assert_falls_back(advice: &[&str]) {
    assert!(matches!(Device::cuda(0), Err(Error::NoGpu(_))));
    assert_refused(Device::cuda(0), advice);
    assert!(!Device::auto().unwrap().is_gpu());
    assert_eq!(Device::list().unwrap().len(), 1);
}

#[test]
fn a_stub_or_no_gpu_means_the_cpu() {
    with_fake(|fake| {
        assert!(Device::auto().unwrap().is_gpu());
        fake.set("gpus", 0);
        assert_falls_back(&["finds none", "CUDA_VISIBLE_DEVICES"]);
        fake.set("fail cuInit", 100);
        assert_falls_back(&["finds none", "nvidia-smi"]);
        fake.set("fail cuInit", 34);
        assert_falls_back(&["toolkit's stub", "install the driver"]);
    });
}

#[test]
fn an_old_driver_is_an_error() {
    with_fake(|fake| {
        for (version, name) in [(11_080, "CUDA 11.8"), (10_020, "CUDA 10.2")] {
            fake.set("version", version);
            assert_refused(Device::auto(), &[name, "update it to one for CUDA 12.0"]);
            assert_refused(Device::list(), &[name]);
        }
        fake.set("version", 13_000);
        assert!(Device::auto().unwrap().is_gpu());
    });
}

#[test]
fn an_old_card_is_an_error_and_is_not_listed() {
    with_fake(|fake| {
        for (capability, name) in [(37, "capability 3.7"), (50, "capability 5.0")] {
            fake.set("capability", capability);
            assert_refused(Device::auto(), &["Fake GPU", name, "needs 5.2", "WARPFOLD_DEVICE"]);
            assert_eq!(Device::list().unwrap().len(), 1);
        }
    });
}

#[test]
fn a_broken_driver_is_an_error_with_advice() {
    with_fake(|fake| {
        let failures = [
            ("cuInit", 802, "nvidia-fabricmanager"),
            ("cuInit", 803, "reboot or reinstall"),
            ("cuInit", 804, "take `compat` off"),
            ("cuInit", 999, "nvidia_uvm"),
            ("cuDevicePrimaryCtxRetain", 2, "stop another program"),
            ("cuDevicePrimaryCtxRetain", 46, "compute mode"),
            ("cuLibraryLoadData", 221, "reinstall the driver"),
            ("cuLibraryLoadData", 222, "CUDA 12.0 or newer"),
            ("cuLibraryLoadData", 223, "CUDA_DISABLE_PTX_JIT"),
            ("cuEventSynchronize", 700, "restart the process"),
        ];
        for (function, code, advice) in failures {
            fake.set(&format!("fail {function}"), code);
            let outcome = Device::auto().and_then(|device| device.full(4, 1.0f32)?.to_host());
            assert_refused(outcome, &[advice, &format!("(error {code})")]);
            fake.set(&format!("fail {function}"), 0);
        }
    });
}

#[test]
fn a_setting_never_falls_back() {
    with_fake(|fake| {
        let auto_with = |setting| {
            // SAFETY: this process runs one test, and it has started no thread.
            unsafe { std::env::set_var("WARPFOLD_DEVICE", setting) };
            DeviceOptions::new().auto()
        };
        assert!(!auto_with("cpu").unwrap().is_gpu());
        assert_refused(auto_with("gpu"), &["\"gpu\"", "set it to cpu, cuda or cuda:N"]);
        assert_eq!(fake.get("cuInit"), 0);
        fake.set("gpus", 2);
        assert!(auto_with("cuda:1").unwrap().is_gpu());
        assert_refused(auto_with("cuda:2"), &["no GPU number 2", "has 2, so choose a number below"]);
        fake.set("fail cuInit", 34);
        assert_refused(auto_with("cuda"), &["stub"]);
    });
}

#[test]
fn nothing_is_loaded_or_locked_before_it_is_needed() {
    with_fake(|fake| {
        let work = || {
            ["cuLibraryLoadData", "cuMemAllocHost_v2", "cuMemAllocFromPoolAsync"].map(|name| fake.get(name))
        };
        let device = Device::auto().unwrap();
        assert_eq!(work(), [0, 0, 0]);
        (0..3).for_each(|_| drop(device.full(4, 1.0f32).unwrap().to_host().unwrap()));
        assert_eq!(work(), [1, 1, 1]);
    });
}

#[test]
fn a_closure_is_compiled_once_whatever_its_numbers_and_few_are_kept() {
    with_fake(|fake| {
        let device = Device::auto().unwrap();
        let mut arrays = [64, 4096, 100_000].map(|len| device.full(len, 1.0f32).unwrap());
        let before = fake.get("cuLibraryLoadData");
        for (step, x) in (1..).zip(&mut arrays) {
            x.mapv_inplace(|v| v.powi(step) * step as f32).unwrap();
        }
        assert_eq!(fake.get("cuLibraryLoadData"), before + 1);
        for code in 0..600 {
            let negating = |v| {
                (0..10).fold(v, |v: warpfold::Expr<f32>, bit| if code >> bit & 1 == 1 { -v } else { v.abs() })
            };
            arrays[0].mapv_inplace(negating).unwrap();
        }
        assert_eq!([fake.get("cuLibraryLoadData") - before, fake.get("cuLibraryUnload")], [601, 128]);
    });
}
