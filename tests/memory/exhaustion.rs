//! A device whose memory is really full.

use crate::heap::HEAP;
use std::fmt::Debug;
use warpfold::{Algorithm, Conv, Device, DeviceArray, Error, Memory, Result, ndarray::Ix1};

const CPU_MEMORY: usize = 4 << 20;
/// A GPU's pool grows by 32 MiB at a time, and the driver keeps a little for itself.
const UNUSABLE_ON_A_GPU: usize = 40 << 20;

/// Takes memory until there is no room for `least` bytes.
pub fn hoard(device: &Device, least: usize) -> Vec<DeviceArray<u8, Ix1>> {
    let (mut arrays, mut bytes) = (Vec::new(), device.info().unwrap().free_memory.unwrap_or(CPU_MEMORY) / 2);
    loop {
        // Whole vectors, so that no new kernel has to be loaded.
        match device.zeros(bytes.next_multiple_of(16)) {
            Ok(array) => arrays.push(array),
            Err(Error::OutOfMemory { .. }) if bytes <= least => return arrays,
            Err(Error::OutOfMemory { .. }) => bytes = (bytes / 2).max(least),
            Err(other) => panic!("{other}"),
        }
    }
}

/// Returns the bytes that were asked for.
#[track_caller]
pub fn assert_out_of_memory<T: Debug>(device: &Device, outcome: Result<T>) -> usize {
    let error = outcome.expect_err("there is no room");
    let Error::OutOfMemory { place, requested, free, total, .. } = error else { panic!("{error}") };
    assert_eq!(place, if device.is_gpu() { Memory::Gpu } else { Memory::Host });
    assert_eq!(total, device.info().unwrap().total_memory);
    let unusable = if device.is_gpu() { UNUSABLE_ON_A_GPU } else { 0 };
    assert!(free.is_none_or(|free| free < requested + unusable), "{error}");
    let seems_to_fit = free.is_some_and(|free| free >= requested);
    assert_eq!(error.to_string().contains("larger blocks"), seems_to_fit, "{error}");
    assert!(error.to_string().contains(&format!("{requested} bytes")), "{error}");
    requested
}

#[test]
fn a_full_device_gives_the_sizes_and_goes_on_working() {
    let (_turn, _limit) = (crate::take_turn(), HEAP.limit_device(CPU_MEMORY));
    let device = Device::auto().unwrap();
    // A GPU's pool grows in steps of tens of megabytes.
    let side = if device.is_gpu() { 800 } else { 32 };
    let x = device.full((1, 8, side + 2, side + 2), 1.0f32).unwrap();
    let (w, mut y) =
        (device.full((1, 8, 3, 3), 1.0).unwrap(), device.zeros::<f32, _>((1, 1, side, side)).unwrap());
    let (conv, matrix_bytes) = (Conv::new().algorithm(Algorithm::Im2col), 72 * side * side * 4);
    let is_all =
        |y: &DeviceArray<f32, _>, value: f32| y.to_host().unwrap().iter().all(|&element| element == value);
    // This also loads the kernels, which takes memory too.
    conv.run_into(&x, &w, &mut y).unwrap();
    assert!(is_all(&y, 72.0));
    y.fill(5.0).unwrap();

    // The device gives up its scratch before it refuses an array.
    let hoard = hoard(&device, matrix_bytes / 8);
    assert_eq!(assert_out_of_memory(&device, device.zeros::<u8, _>(matrix_bytes)), matrix_bytes);
    assert!(assert_out_of_memory(&device, conv.run_into(&x, &w, &mut y)) >= matrix_bytes);
    assert_out_of_memory(&device, device.record(|| device.zeros::<u8, _>(matrix_bytes)));
    assert_out_of_memory(&device, device.record(|| conv.run_into(&x, &w, &mut y)));
    assert!(is_all(&y, 5.0));
    y.fill(6.0).unwrap();
    assert!(is_all(&y, 6.0));

    drop(hoard);
    let (graph, ()) = device.record(|| conv.run_into(&x, &w, &mut y)).unwrap();
    graph.replay().unwrap();
    assert!(is_all(&y, 72.0));
}
