//! What is timed by the host's clock: transfers over the bus, and the CPU device.

use anyhow::{Result, ensure};
use std::time::Instant;
use warpfold::Device;
use warpfold::ndarray::{Array1, Array2};

pub const TRANSFERS: &str = "transfers";
pub const CPU_DEVICE: &str = "cpu";

/// The median seconds of five runs after a first, and the last run's value.
fn median<R>(mut run: impl FnMut() -> warpfold::Result<R>) -> Result<(f64, R)> {
    let (mut value, mut times) = (run()?, [0.0; 5]);
    for time in &mut times {
        drop(value);
        let start = Instant::now();
        value = run()?;
        *time = start.elapsed().as_secs_f64();
    }
    times.sort_by(f64::total_cmp);
    Ok((times[2], value))
}

pub fn time_transfers(device: &Device) -> Result<()> {
    let host = Array1::from_iter(0..1 << 28);
    let (up, array) = median(|| device.upload(&host).and_then(|array| device.synchronize().map(|()| array)))?;
    let (fresh, mut back) = median(|| array.to_host())?;
    ensure!(back == host, "the array changed on its way");
    let (reused, ()) = median(|| array.to_host_into(&mut back))?;
    let [up, fresh, reused] = [up, fresh, reused].map(|seconds| f64::from(1 << 30) / seconds / 1e9);
    println!("1 GiB: upload {up:.1} GB/s, to_host {fresh:.1} GB/s, to_host_into {reused:.1} GB/s");
    Ok(())
}

pub fn time_cpu_device() -> Result<()> {
    // Small integers, so that both sides are exact.
    let host = Array2::from_shape_fn((1024, 1024), |(i, j)| ((7 * i + 3 * j + i * j) % 17) as f32 - 8.0);
    let array = Device::cpu().upload(&host)?;
    let (ours, product) = median(|| array.dot(&array))?;
    let (theirs, expected) = median(|| Ok(host.dot(&host)))?;
    ensure!(product.to_host()? == expected, "the CPU device's product is wrong");
    let cores = std::thread::available_parallelism()?;
    let (times, ours, theirs) = (ours / theirs, ours * 1e3, theirs * 1e3);
    println!(
        "CPU device, {cores} cores, f32 1024 product: {ours:.0} ms, {times:.1} times ndarray's {theirs:.1} ms\n"
    );
    Ok(())
}
