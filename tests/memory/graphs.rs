//! The memory that a graph holds.

use crate::heap::HEAP;
use warpfold::{Algorithm, Conv, Device};

/// The bytes that the device's arrays and graphs hold.
fn held(device: &Device) -> usize {
    device.trim().unwrap();
    let info = device.info().unwrap();
    info.total_memory.zip(info.free_memory).map_or(HEAP.device_bytes(), |(total, free)| total - free)
}

#[test]
fn a_chain_of_fifty_results_holds_four_buffers() {
    let _turn = crate::take_turn();
    let device = Device::auto().unwrap();
    // A GPU's pool grows in steps of 32 MiB, and its driver keeps a little for each graph and kernel.
    let (bytes, slack) = if device.is_gpu() { (256 << 20, 64 << 20) } else { (4096, 0) };
    let before = held(&device);
    let _limit = HEAP.limit_device(4 * bytes);
    let mut y = device.zeros::<f32, _>(bytes / 4).unwrap();
    let (graph, ()) = device.record(|| (0..50).try_for_each(|_| y.add(1.0).map(|sum| y = sum))).unwrap();
    let grown = held(&device) - before;
    assert!((3 * bytes..=4 * bytes + slack).contains(&grown), "{grown} bytes, in buffers of {bytes}");
    for _ in 0..2 {
        graph.replay().unwrap();
        assert!(y.to_host().unwrap().iter().all(|&value| value == 50.0));
    }
}

#[test]
fn a_graph_has_one_scratch_however_its_operations_grow() {
    let _turn = crate::take_turn();
    let (device, conv) = (Device::cpu(), Conv::new().algorithm(Algorithm::Im2col));
    let filter = device.full((1, 1, 5), 1.0f32).unwrap();
    let mut layers: Vec<_> = (1..=8)
        .map(|i| {
            (device.full((1, 1, 100 * i + 4), 1.0).unwrap(), device.zeros::<f32, _>((1, 1, 100 * i)).unwrap())
        })
        .collect();
    let largest = conv.explain(&layers[7].0, &filter).unwrap().scratch_bytes;
    assert!(largest > 0);
    let before = held(&device);
    let run_all = || layers.iter_mut().try_for_each(|(x, y)| conv.run_into(x, &filter, y));
    let (graph, ()) = device.record(run_all).unwrap();
    assert_eq!(held(&device) - before, largest);
    graph.replay().unwrap();
    assert!(layers.iter().all(|(_, y)| y.to_host().unwrap().iter().all(|&sum| sum == 5.0)));
}
