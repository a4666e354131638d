//! Choosing a device, and sharing one between threads.

use rayon::prelude::*;
use std::process::Command;
use warpfold::{Device, DeviceArray, Graph};
use warpfold_tests::check::assert_refused;
use warpfold_tests::devices;

/// What `Device::auto()` gives with this setting, in a process of its own, since the environment is shared.
fn auto_with(setting: &str) -> String {
    let mut this_program = Command::new(std::env::current_exe().unwrap());
    this_program.args(["--exact", "devices::the_setting_chooses_the_device", "--nocapture"]);
    let output =
        this_program.env("WARPFOLD_DEVICE", setting).env("WARPFOLD_TEST_CHILD", "1").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    text.split_once("auto gives ").expect("the child's report").1.lines().next().unwrap().into()
}

#[test]
fn the_setting_chooses_the_device() {
    if std::env::var_os("WARPFOLD_TEST_CHILD").is_some() {
        return println!(
            "auto gives {}",
            Device::auto().map_or_else(|error| error.to_string(), |device| device.to_string())
        );
    }
    let list = Device::list().unwrap();
    assert_eq!(auto_with("cpu"), list.last().unwrap().name());
    assert_eq!(auto_with(""), list[0].name());
    assert!(auto_with("cuda").starts_with(if list[0].is_gpu() { list[0].name() } else { "no GPU: " }));
    assert!(auto_with("cuda:99").starts_with("no GPU: "));
    for bad in ["gpu", "cuda:", "cuda:-1"] {
        assert_eq!(
            auto_with(bad),
            format!("WARPFOLD_DEVICE is {bad:?}; set it to cpu, cuda or cuda:N, or unset it")
        );
    }
}

#[test]
fn a_gpu_that_is_not_there_is_an_error() {
    assert_refused(Device::cuda(99), &["no GPU"]);
}

#[test]
fn handles_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Device, DeviceArray<f32, ndarray::Ix2>, Graph, warpfold::Error)>();
    // Each job splits k, so all of them use the device's one scratch buffer.
    (1..=12).into_par_iter().for_each(|job| {
        let x = devices::plain().full((3, 9000), job as f32).unwrap();
        assert_eq!(x.dot(&x.t()).unwrap().min().unwrap(), (9000 * job * job) as f32);
    });
}

#[test]
fn an_array_outlives_its_device_handle_on_another_thread() {
    let array = Device::auto().unwrap().full(100, 2).unwrap();
    assert_eq!(std::thread::spawn(move || array.sum().unwrap()).join().unwrap(), 200);
}

#[test]
fn timing_runs_the_work_and_passes_on_its_error() {
    let device = devices::plain();
    let mut x = device.zeros::<i32, _>(10).unwrap();
    device.time(|| x.fill(3)).unwrap();
    assert_eq!(x.sum().unwrap(), 30);
    assert_refused(device.time(|| x.broadcast(3).map(drop)), &["broadcast"]);
}

#[test]
fn info_describes_a_card_that_can_run_the_kernels() {
    let device = warpfold_tests::devices::plain();
    let info = device.info().unwrap();
    assert_eq!((&*info.name, info.warp_size, info.max_threads_per_block), (device.name(), 32, 1024));
    assert!(
        info.compute_capability >= (5, 2) && info.multiprocessors > 0 && info.max_grid[0] == i32::MAX as u32
    );
    assert!((48 << 10..=info.shared_memory_per_multiprocessor).contains(&info.shared_memory_per_block));
    assert!(info.free_memory <= info.total_memory && info.total_memory.is_some() == device.is_gpu());
}
