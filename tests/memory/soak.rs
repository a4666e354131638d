//! Many operations on many threads: the results are right, and the memory comes back.

use crate::heap::HEAP;
use ndarray::{Array2, Axis, Ix2, s};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use warpfold::half::bf16;
use warpfold::{Algorithm, Conv, Device, DeviceArray, Result};

const OPERATIONS: usize = 100_000;
const SHARING_THREADS: usize = 16;
const LONE_THREADS: usize = 4;
/// At least so many operations are in each round.
const OPERATIONS_IN_ROUND: usize = 10;

/// An array on its way to another thread, and the value of all its elements.
type Parcel = (DeviceArray<f32, Ix2>, f32);

/// Every value is a small integer, so all results are exact. `seed` tells threads and rounds apart.
fn round(device: &Device, side: usize, seed: usize, post: &SyncSender<Parcel>) -> Result<()> {
    let value = (seed % 61 + 1) as f32;
    let host = Array2::from_shape_fn((side, side), |(i, j)| ((i + 2 * j + seed) % 5) as f32);
    let (a, constant) = (device.upload(&host)?, device.full((side, side), value)?);
    let product = a.dot(&constant)?;
    assert_eq!(product.max_axis(Axis(1))?.to_host()?, host.sum_axis(Axis(1)) * value);
    assert_eq!(a.t().cast::<bf16>()?.cast::<f32>()?.add(value)?.to_host()?, &host.t() + value);

    // By im2col, so that it uses the scratch that the threads share.
    let (image, filter) = (a.view().into_shape((1, 1, side, side))?, device.full((1, 1, 2, 1), value)?);
    let convolve = || Conv::new().algorithm(Algorithm::Im2col).run(&image, &filter);
    let pairs = if seed.is_multiple_of(7) {
        let (graph, pairs) = device.record(convolve)?;
        graph.replay()?;
        pairs
    } else {
        convolve()?
    };
    let expected = (&host.slice(s![1.., ..]) + &host.slice(s![..-1, ..])) * value;
    assert_eq!(pairs.into_shape((side - 1, side))?.to_host()?, expected);
    post.send((constant, value)).unwrap();
    Ok(())
}

/// The arrays that are posted last outlive their devices' handles.
fn crowd(shared: &Device, side: usize, rounds: usize) {
    let (post, parcels) = mpsc::sync_channel::<Parcel>(64);
    let last = thread::scope(|scope| {
        for thread in 0..SHARING_THREADS + LONE_THREADS {
            let post = post.clone();
            scope.spawn(move || {
                let device = if thread < SHARING_THREADS { shared.clone() } else { Device::auto().unwrap() };
                (0..rounds).for_each(|i| round(&device, side, thread * rounds + i, &post).unwrap());
            });
        }
        drop(post);
        let mut last: Vec<Parcel> = Vec::new();
        for parcel in parcels {
            last.retain(|(array, _)| array.device() != parcel.0.device());
            last.push(parcel);
        }
        last
    });
    assert_eq!(last.len(), 1 + LONE_THREADS);
    for (array, value) in last {
        assert_eq!(array.to_host().unwrap(), Array2::from_elem((side, side), value));
    }
}

#[test]
fn memory_is_level_after_many_operations_on_many_threads() {
    let _turn = crate::take_turn();
    let device = Device::auto().unwrap();
    // On a GPU the arrays are 64 KiB, so a leak of one in each graph, which is the rarest operation, is 90 MB.
    let side = if device.is_gpu() { 128 } else { 8 };
    let measure = || {
        device.trim().unwrap();
        (device.info().unwrap().free_memory, HEAP.device_bytes(), HEAP.all_bytes())
    };
    // What is made once and kept comes first: kernels, staging buffers and the emulator's threads.
    crowd(&device, side, 7);
    let (free_before, _, heap_before) = measure();
    crowd(&device, side, OPERATIONS / OPERATIONS_IN_ROUND / (SHARING_THREADS + LONE_THREADS));
    let (free_after, cpu_bytes, heap_after) = measure();

    assert_eq!(cpu_bytes, 0);
    // An emulator's worker that had no work at first makes its list of stacks later.
    let lists = thread::available_parallelism().unwrap().get() * (16 << 10);
    assert!(heap_after <= heap_before + lists, "the heap grew from {heap_before} to {heap_after} bytes");
    if let Some((before, after)) = free_before.zip(free_after) {
        // The driver keeps a little for itself, such as room for graphs and for mapping staging buffers.
        assert!(after + (32 << 20) >= before, "free memory fell from {before} to {after} bytes");
    } else {
        let _probe = device.zeros::<u8, _>(100).unwrap();
        assert_eq!(HEAP.device_bytes(), 100, "the heap must see the CPU device's memory");
    }
}
