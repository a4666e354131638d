//! What a block of the tiled direct kernel costs.

use super::tiling::{Tiling, VECTOR};
use crate::layout::Tensor;
use crate::plan::calibration::{BytesPerCycle, Cycles, Instructions, Loads};
use crate::plan::geometry::WIDTH;
use crate::plan::model::{BlockCost, SECTOR_BYTES, THREAD_INSTRUCTIONS_PER_CYCLE, overlapped};
use crate::plan::properties::DeviceProperties;
use warpfold_kernels::conv::axis::{CHANNEL, X};
use warpfold_kernels::conv::direct::TAP_BATCH;
use warpfold_kernels::conv::direct::shared_tile::SharedTile;
use warpfold_kernels::conv::direct::tiled::{THREADS, TiledTraits};
use warpfold_kernels::hw::WARP;

/// For a block that runs so many k-`iterations`.
pub fn block(properties: &DeviceProperties, tiling: &Tiling, iterations: u64) -> BlockCost {
    let (constants, conv, width) = (properties.calibration, tiling.conv, tiling.conv.geometry[WIDTH]);
    let layout = tiling.shared_layout();
    let [pixel_loads, tap_loads] =
        [layout.pixels, layout.taps].map(|tile: SharedTile| tile.rows * tile.columns.get());
    let pixels = f64::from(pixel_loads * if tiling.row_vectors().is_some() { VECTOR } else { 1 });

    // One k-iteration: the instructions that it issues, the bytes that it loads, and what a lone block waits for.
    let arithmetic = thread_arithmetic(properties, tiling);
    let busy_threads = (tiling.slices().count * tiling.slice_threads()).next_multiple_of(WARP);
    let instructions = constants.tiled_issue_overhead * arithmetic * f64::from(busy_threads)
        + constants.tiled_pixel_store * pixels
        + constants.tiled_load * f64::from(pixel_loads + tap_loads);
    let issuing = instructions / THREAD_INSTRUCTIONS_PER_CYCLE + constants.tiled_tables;
    let pixel_step = width.output_period().saturating_mul(width.stride);
    let loading = pixels * bytes_per_element(&conv.input, pixel_step) / input_rate(properties, &conv.input)
        + f64::from(tap_loads) * bytes_per_element(&conv.filters, width.tap_period())
            / constants.l2_read_rate;
    let trips = |loads: u32, in_flight: Loads| (f64::from(loads) / (in_flight * f64::from(THREADS))).ceil();
    let round_trips = trips(pixel_loads, constants.tiled_pixels_in_flight)
        + trips(tap_loads, constants.tiled_taps_in_flight);
    let waiting = constants.tiled_dependent_issue * arithmetic
        + constants.tiled_iteration_latency
        + constants.l2_latency * round_trips;

    let iterations = iterations as f64;
    // The epilogue overlaps other blocks' mainloops, so it counts as throughput.
    BlockCost {
        throughput: iterations * overlapped(issuing, loading, constants.tiled_load_overlap_loss)
            + storing(properties, tiling),
        latency: iterations * waiting + constants.tiled_block_latency,
        overlap_loss: constants.tiled_wave_overlap_loss,
        ..BlockCost::default()
    }
}

/// What one thread issues in a k-iteration: its FMAs, and for each row of input pixels its loads from shared memory.
fn thread_arithmetic(properties: &DeviceProperties, tiling: &Tiling) -> Instructions {
    let (TiledTraits { dtype, width, lines, .. }, tap_rows) = (tiling.kernel.traits, tiling.slices().rows);
    let fmas = tap_rows * tiling.taps.columns * width * lines;
    let pixel_rows = tap_rows + tiling.kernel.traits.thread_tile().y - 1;
    // For each batch of taps, about a load for each of the thread's pixels, and two for each line's taps.
    let row_loads = tiling.taps.columns.div_ceil(TAP_BATCH) * (width + 2 * lines);
    f64::from(fmas) * properties.instructions_per_fma(dtype)
        + f64::from(pixel_rows) * (properties.calibration.tiled_row_setup + f64::from(row_loads))
}

/// Adding up the slices' accumulators, and the epilogue.
fn storing(properties: &DeviceProperties, tiling: &Tiling) -> Cycles {
    let (constants, conv, TiledTraits { width, lines, .. }) =
        (properties.calibration, tiling.conv, tiling.kernel.traits);
    let issuing =
        (f64::from(tiling.slices().count) + constants.tiled_epilogue) / THREAD_INSTRUCTIONS_PER_CYCLE;
    let writing = bytes_per_element(&conv.outputs.array, conv.geometry[WIDTH].output_period())
        / constants.l2_write_rate;
    constants.tiled_epilogue_setup + f64::from(tiling.slice_threads() * width * lines) * issuing.max(writing)
}

/// The bytes that L2 moves for each element, when every `step`th along x is wanted.
fn bytes_per_element(tensor: &Tensor, step: usize) -> f64 {
    let apart = (tensor.strides[X].unsigned_abs() as f64 * step as f64).max(1.0);
    (apart * tensor.dtype.bytes() as f64).min(SECTOR_BYTES as f64)
}

/// Where a sector holds several channels, each k-iteration takes one of them. By the next, the sector may have left L2.
fn input_rate(properties: &DeviceProperties, input: &Tensor) -> BytesPerCycle {
    let is_channels_last = input.shape[CHANNEL] > 1 && input.strides[CHANNEL].abs() < input.strides[X].abs();
    if is_channels_last && !properties.stays_in_l2(input.bytes() as f64) {
        properties.calibration.tiled_evicted_streaming * properties.bytes_per_cycle
            / f64::from(properties.multiprocessors)
    } else {
        properties.calibration.l2_read_rate
    }
}
