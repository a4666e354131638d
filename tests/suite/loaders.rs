//! Uploads that overlap the queued work must still take effect in the order of the calls.

use ndarray::{Array1, Array2};
use std::sync::mpsc;
use std::thread;
use warpfold::{Device, Result};

/// Keeps a GPU busy for about a millisecond.
fn queue_work(device: &Device) -> Result<()> {
    let side = if device.is_gpu() { 3000 } else { 8 };
    let a = device.full((side, side), 1.0f32)?;
    a.dot(&a).map(drop)
}

#[test]
fn each_batch_from_a_loader_thread_arrives_whole() {
    let device = Device::auto().unwrap();
    // On a GPU, a batch takes several staging buffers, and all of them take several of the loader's windows.
    let len = if device.is_gpu() { 5 << 20 } else { 100 };
    let (post, batches) = mpsc::sync_channel(2);
    let extremes: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            let post = post;
            (0..40)
                .for_each(|i| post.send(device.upload(&Array1::from_elem(len, i as f32)).unwrap()).unwrap());
        });
        // Each batch is freed while its work is still queued, so its memory is on offer to the loader.
        let consume = |batch: warpfold::DeviceArray<f32, _>| {
            queue_work(&device)?;
            Ok([batch.min_axis(ndarray::Axis(0))?, batch.max_axis(ndarray::Axis(0))?])
        };
        batches.into_iter().map(consume).collect::<Result<_>>().unwrap()
    });
    assert_eq!(extremes.len(), 40);
    for (i, pair) in extremes.iter().enumerate() {
        assert_eq!(pair.each_ref().map(|extreme| extreme.sum().unwrap()), [i as f32; 2]);
    }
}

#[test]
fn an_assignment_from_the_host_waits_for_the_work_that_reads_the_old_values() {
    let device = Device::auto().unwrap();
    let (mut x, mut copies) = (device.zeros::<f32, _>((30, 20)).unwrap(), Vec::new());
    for i in 0..6 {
        x.assign_host(&Array2::from_elem((30, 20), i as f32)).unwrap();
        queue_work(&device).unwrap();
        copies.push(x.to_owned().unwrap());
    }
    for (i, copy) in copies.iter().enumerate() {
        assert_eq!(copy.to_host().unwrap(), Array2::from_elem((30, 20), i as f32));
    }
}
