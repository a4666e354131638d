//! Trains one classifier on every GPU at once. Each has its own batches, and NCCL averages their gradients.
//!
//! `cargo run --release --example data_parallel` needs a GPU, and NCCL as `libnccl.so` on the library path.

use anyhow::{Result, anyhow, ensure};
use cudarc::nccl::{result as nccl, sys};
use std::sync::Arc;
use std::thread;
use warpfold::ndarray::{Array2, Axis, Ix2};
use warpfold::{Device, DeviceArray, ForeignWork, Random, Zip};

const FEATURES: usize = 64;
const CLASSES: usize = 10;
/// On each GPU.
const BATCH: usize = 4096;
const STEPS: usize = 500;
const RATE: f32 = 2.0;

fn main() -> Result<()> {
    let communicators = Communicator::for_each_gpu()?;
    // A thread for each rank, since an all-reduce may wait until all have joined it.
    let learnt = thread::scope(|scope| {
        let ranks: Vec<_> = communicators.iter().map(|own| scope.spawn(|| train(own))).collect();
        ranks.into_iter().map(|rank| rank.join().expect("a rank panicked")).collect::<Result<Vec<_>>>()
    })?;
    ensure!(learnt.iter().all(|weights| *weights == learnt[0]), "the ranks' weights have drifted apart");
    println!("all {} ranks have the same weights", learnt.len());
    Ok(())
}

/// Softmax regression, which learns to imitate a random linear teacher.
fn train(communicator: &Arc<Communicator>) -> Result<Array2<f32>> {
    let Communicator { device, rank, .. } = &**communicator;
    let teacher = Random::new(device, 0)?.normal::<f32, _>((FEATURES, CLASSES))?;
    let mut batches = Random::new(device, 1 + *rank as u64)?;
    let mut weights = teacher.zeros_like()?;

    let (step, is_right) = device.record(|| {
        let x = batches.normal::<f32, _>((BATCH, FEATURES))?;
        let labels = x.dot(&teacher)?.argmax_axis(Axis(1))?;
        let mut errors = x.dot(&weights)?.softmax(Axis(1))?;
        let guesses = errors.argmax_axis(Axis(1))?;
        Zip::indexed(&mut errors).and_broadcast(&labels.view().insert_axis(Axis(1))).for_each(
            |(_, class), error, &label| *error = (*error - class.equal(label).cast::<f32>()) / BATCH as f32,
        )?;
        let mut gradient = x.t().dot(&errors)?;
        communicator.average(&mut gradient)?;
        Zip::from(&mut weights).and(&gradient).for_each(|weight, &slope| *weight -= RATE * slope)?;
        Zip::from(&guesses).and(&labels).map_collect(|&guess, &label| guess.equal(label).cast::<f32>())
    })?;
    (0..STEPS).try_for_each(|_| step.replay())?;

    let accuracy = is_right.sum()? / BATCH as f32;
    println!("rank {rank}, on {device}: {:.1}% right after {STEPS} steps", 100.0 * accuracy);
    Ok(weights.to_host()?)
}

/// One GPU's part in NCCL's collectives. It uses the GPU's primary context, as warpfold does.
struct Communicator {
    device: Device,
    rank: usize,
    handle: sys::ncclComm_t,
}

// SAFETY: NCCL lets any thread use a communicator, if only one does at a time. Each rank's thread has its own.
unsafe impl Send for Communicator {}
// SAFETY: as above.
unsafe impl Sync for Communicator {}

impl Communicator {
    fn for_each_gpu() -> Result<Vec<Arc<Self>>> {
        let count = Device::list()?.iter().filter(|device| device.is_gpu()).count();
        // With no GPU, the first is opened all the same, for its error.
        let devices = (0..count.max(1)).map(Device::cuda).collect::<warpfold::Result<Vec<_>>>()?;
        // SAFETY: it only loads the library.
        ensure!(unsafe { sys::is_culib_present() }, "put NCCL on the library path, as libnccl.so");
        let mut handles = vec![std::ptr::null_mut(); count];
        // SAFETY: there is a handle for each GPU. With no list of GPUs, rank `i` gets GPU `i`.
        unsafe { nccl::comm_init_all(handles.as_mut_ptr(), count as i32, std::ptr::null()) }
            .map_err(|error| anyhow!("NCCL cannot start: {:?}", error.0))?;
        let ranks = devices.into_iter().zip(handles).enumerate();
        Ok(ranks.map(|(rank, (device, handle))| Arc::new(Self { device, rank, handle })).collect())
    }

    /// Replaces `values` by their mean over the ranks, in order with the device's other work. A graph records this too.
    fn average(self: &Arc<Self>, values: &mut DeviceArray<f32, Ix2>) -> warpfold::Result<()> {
        assert!(values.is_standard_layout());
        let (own, address, len) = (Arc::clone(self), values.device_ptr(), values.len());
        let all_reduce = move |stream: Option<*mut std::ffi::c_void>| {
            let (values, stream) = (address as *mut _, stream.ok_or("NCCL needs a GPU")?.cast());
            let (dtype, mean) = (sys::ncclDataType_t::ncclFloat32, sys::ncclRedOp_t::ncclAvg);
            // SAFETY: that many `f32`s lie at the address, on the communicator's GPU.
            let queued = unsafe { nccl::all_reduce(values, values, len, dtype, mean, own.handle, stream) };
            queued.map(drop).map_err(|error| format!("the all-reduce gave {:?}", error.0).into())
        };
        // SAFETY: it touches only `values`, on the stream that it is given.
        unsafe { ForeignWork::new(&self.device).writes(values).run(all_reduce) }
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: a graph that holds an all-reduce also holds this, so none is left.
        _ = unsafe { nccl::comm_destroy(self.handle) };
    }
}
