//! What is timed by the host's clock: transfers over the bus.

use crate::peer::Peer;
use crate::results::{Amount, Measured, Results};
use anyhow::{Result, ensure};
use std::thread;
use std::time::Instant;
use warpfold::Device;
use warpfold::half::bf16;
use warpfold::ndarray::Array1;

pub const TRANSFERS: &str = "transfers";

pub struct Timed<R> {
    pub microseconds: f64,
    /// Of the last run.
    pub value: R,
}

/// The median of five runs after a first.
pub fn median<R>(mut run: impl FnMut() -> warpfold::Result<R>) -> Result<Timed<R>> {
    let (mut value, mut times) = (run()?, [0.0; 5]);
    for time in &mut times {
        drop(value);
        let start = Instant::now();
        value = run()?;
        *time = start.elapsed().as_secs_f64() * 1e6;
    }
    times.sort_by(f64::total_cmp);
    Ok(Timed { microseconds: times[2], value })
}

pub fn time_transfers(device: &Device, mut peer: Option<&mut Peer>, results: &mut Results) -> Result<()> {
    let host = Array1::from_iter(0..1 << 28);
    let upload = median(|| device.upload(&host).and_then(|array| device.synchronize().map(|()| array)))?;
    let mut fresh = median(|| upload.value.to_host())?;
    ensure!(fresh.value == host, "the array changed on its way");
    let reused = median(|| upload.value.to_host_into(&mut fresh.value))?;
    let bytes = host.len() * size_of::<i32>();
    for (name, ours, direction) in [
        ("upload of 1 GiB", upload.microseconds, "up"),
        ("to_host_into of 1 GiB", reused.microseconds, "down"),
        ("to_host of 1 GiB, into fresh pages", fresh.microseconds, "down"),
    ] {
        let bus = peer.as_mut().map(|peer| peer.bus_time(bytes, direction)).transpose()?;
        let amount = Amount::BusBytes(bytes as f64);
        results.add(Measured { amount, ..Measured::new(TRANSFERS, name, ours, bus) });
    }
    time_overlap(device, results)
}

/// A loader thread uploads the next batch while the device works through its queue.
fn time_overlap(device: &Device, results: &mut Results) -> Result<()> {
    let batch = Array1::from_iter(0..12 << 20);
    let (a, mut out) = (device.full((4096, 4096), bf16::ONE)?, device.zeros::<bf16, _>((4096, 4096))?);
    let mut time = |products: usize, uploads: bool| {
        median(|| {
            (0..products).try_for_each(|_| a.dot_into(&a, &mut out))?;
            let load = || thread::scope(|scope| scope.spawn(|| device.upload(&batch)).join());
            let uploaded = uploads.then(|| load().expect("the loader panicked")).transpose()?;
            device.synchronize().map(|()| uploaded)
        })
    };
    let (work, upload, both) = (time(25, false)?, time(0, true)?, time(25, true)?);
    ensure!(
        both.value.map(|array| array.to_host()).transpose()? == Some(batch),
        "the batch changed on its way"
    );
    results.add(Measured::new("overlap", "25 products, queued", work.microseconds, None));
    results.add(Measured::new("overlap", "An upload of 48 MiB by another thread", upload.microseconds, None));
    results.add(Measured::new("overlap", "Both", both.microseconds, None));
    Ok(())
}
