//! Lists the devices, with their limits and two measurements.

use std::time::Instant;
use warpfold::{Device, Result};

fn main() -> Result<()> {
    for device in Device::list()? {
        let info = device.info()?;
        let ((major, minor), [x, y, z]) = (info.compute_capability, info.max_grid);
        println!("{}", info.name);
        println!("  compute capability  {major}.{minor}, on {} kernels", device.architecture());
        println!(
            "  multiprocessors     {}, of {} threads each",
            info.multiprocessors, info.max_threads_per_multiprocessor
        );
        match info.total_memory.zip(info.free_memory) {
            Some((total, free)) => println!("  memory              {} MiB, {} free", total >> 20, free >> 20),
            None => println!("  memory              the host's"),
        }
        println!("  L2 cache            {} KiB", info.l2_cache >> 10);
        let (block, multiprocessor) =
            (info.shared_memory_per_block >> 10, info.shared_memory_per_multiprocessor >> 10);
        println!("  shared memory       {block} KiB a block, {multiprocessor} KiB a multiprocessor");
        println!("  warp size           {}", info.warp_size);
        println!("  largest launch      {x} x {y} x {z} blocks of {} threads", info.max_threads_per_block);
        // Far more than L2 holds, and far less than is free.
        let bytes = info.free_memory.map_or(8 << 20, |free| (free / 8).min(1 << 30));
        println!("  copy bandwidth      {:.1} GB/s", bandwidth(&device, bytes)? / 1e9);
        println!("  launch overhead     {:.1} us\n", launch_overhead(&device)? * 1e6);
    }
    Ok(())
}

/// The bytes read and written in a second.
fn bandwidth(device: &Device, bytes: usize) -> Result<f64> {
    const COPIES: usize = 5;
    let (from, mut to) = (device.zeros::<f32, _>(bytes / 16 * 4)?, device.zeros(bytes / 16 * 4)?);
    to.assign(&from)?;
    let time = device.time(|| (0..COPIES).try_for_each(|_| to.assign(&from)))?;
    Ok((2 * COPIES * bytes) as f64 / time.as_secs_f64())
}

/// The seconds for each of many calls that do next to nothing.
fn launch_overhead(device: &Device) -> Result<f64> {
    const CALLS: u32 = 1000;
    let mut one = device.zeros::<f32, _>(1)?;
    device.synchronize()?;
    let start = Instant::now();
    (0..CALLS).try_for_each(|_| one.fill(1.0))?;
    device.synchronize()?;
    Ok((start.elapsed() / CALLS).as_secs_f64())
}
