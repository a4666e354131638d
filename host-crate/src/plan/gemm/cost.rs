//! Estimates how long a [`Config`] takes, by the common [model](crate::plan::model).
//!
//! ```text
//! product      = chunks x (main launch + reduction of split-K) + packing
//! main launch  = the gap between launches + its waves of blocks, overlapped with the streaming of its operands
//! block        = prologue + k-iterations x (computing, overlapped with loading) + epilogue
//! ```
//!
//! The kernel's [family](super::family) supplies the last line's terms. Clusters add a little to a chunk.

use super::config::Config;
use super::family::KIteration;
use super::kernel::Kernel;
use crate::plan::calibration::{Cycles, Slowdown};
use crate::plan::model::{BlockCost, Estimate, overlapped};
use crate::plan::product::{A, B, EXTENTS, Extents, K, M, N, OUT, Product};
use crate::plan::properties::DeviceProperties;
use crate::plan::split_k;
use warpfold_kernels::activation::Activation;
use warpfold_kernels::gemm::Mainloop;
use warpfold_kernels::gemm::format::{Bf16x3, Format};
use warpfold_kernels::gemm::pieces::{PIECE_COLUMNS, PIECE_ROWS};
use warpfold_kernels::hw::MmaType;
use warpfold_kernels::kernel::Architecture;

/// Of the native product over the emulated FMA kernel. It is an estimate, and was not measured.
const NATIVE_SPEEDUP: f64 = 12.0;

/// On a multiprocessor: four warps for each scheduler.
const THREADS_TO_HIDE_EPILOGUE: f64 = 512.0;

pub fn estimate(properties: &DeviceProperties, config: &Config) -> Estimate {
    let Config { product, kernel, chunk, .. } = config;
    let (constants, whole) = (properties.calibration, product.extents());
    let bytes = total_bytes(product, &chunk.extents);
    let is_in_l2 = properties.starts_in_l2(bytes);
    let latency = if is_in_l2 { constants.l2_latency } else { constants.memory_latency };

    let blocks =
        (kernel.tiles(&chunk.extents) * config.splits()).div_ceil(kernel.traits.tiles_per_block.into());
    let mut block = block(properties, config, latency);
    // In ping-pong, only a block's last epilogue has no mainloop to hide behind.
    let last_epilogue = if kernel.traits.is_ping_pong { std::mem::take(&mut block.epilogue) } else { 0.0 };
    block.throughput = overlapped(block.throughput, last_epilogue, constants.ping_pong_overlap_loss);
    let working = kernel.usable(properties).waves(kernel.point, blocks, block)
        + constants.ping_pong_tail * last_epilogue;
    // What was just packed is still in L2.
    let packed = [A, B].into_iter().filter(|&side| chunk.loads[side].needs_scratch());
    let packed_bytes: f64 = packed.map(|side| operand_bytes(product, side, &chunk.extents)).sum();
    let saving = if properties.stays_in_l2(packed_bytes) { constants.packed_saving } else { 0.0 };
    let mut each = properties.launch(working, bytes - saving * packed_bytes)
        + split_k::cycles(properties, product, &chunk.extents, config.splits());
    if kernel.cluster.blocks() > 1 {
        // Tiles so small that two share a multiprocessor do not bring the card to its power limit.
        let saving = if kernel.point.resident_blocks == 1 { constants.multicast_saving } else { 1.0 };
        each = saving * each + constants.cluster_sync * f64::from(kernel.cluster.blocks().ilog2());
    }

    let packing: Cycles = [A, B].map(|side| packing(properties, config, side)).iter().sum();
    let multiply_adds: f64 = whole.iter().map(|&len| len as f64).product();
    Estimate {
        cycles: config.chunking().count() as f64 * each + packing,
        arithmetic: multiply_adds / peak_rate(properties, kernel) / f64::from(properties.multiprocessors),
        memory: total_bytes(product, &whole) / properties.bytes_per_cycle,
    }
}

/// What no way to run a product on a kernel can beat. It is far quicker to find than an estimate.
pub fn lower_bound(properties: &DeviceProperties, kernel: &Kernel, product: &Product) -> Cycles {
    let (extents, tile) = (product.extents(), kernel.traits.tile);
    // Other families skip the parts of a tile that are outside the product.
    let outputs = match kernel.traits.mainloop {
        Mainloop::Hopper | Mainloop::Mma | Mainloop::Fma => {
            kernel.tiles(&extents) as f64 * f64::from(tile.m * tile.n)
        }
        _ => product.m.len as f64 * product.n.len as f64 * product.matrices() as f64,
    };
    let rate = peak_rate(properties, kernel) * f64::from(kernel.usable(properties).multiprocessors);
    properties.launch(outputs * extents[K] as f64 / rate, total_bytes(product, &extents))
        * properties.calibration.multicast_saving
}

/// One block, or one work tile of a persistent one, whose loads have this `latency`.
fn block(properties: &DeviceProperties, config: &Config, latency: Cycles) -> BlockCost {
    let (kernel, family) = (&config.kernel, config.kernel.family());
    let tile = kernel.traits.tile;
    let at_peak = f64::from(tile.m * tile.n * tile.k) / peak_rate(properties, kernel);
    let iteration = KIteration { properties, config, at_peak };
    let (constants, overlaps) = (properties.calibration, family.overlaps(properties.calibration));
    let busy = overlapped(family.computing(&iteration), family.loading(&iteration), overlaps.loading_loss);
    // All the stages but one are loading at any time, so no more than those arrive within one latency.
    let waiting = family.latency(constants) * latency / f64::from(kernel.traits.stages - 1);
    let alone = overlapped(family.alone(&iteration, busy), waiting, constants.pipeline_overlap_loss);
    let sharing = if kernel.point.resident_blocks > 1 { overlaps.shared_epilogue } else { 1.0 };
    let iterations = config.k_per_split.div_ceil(kernel.block_k()) as f64;
    let outputs =
        f64::from(kernel.traits.tiles_per_block) * iteration.rows_inside(A) * iteration.rows_inside(B);
    BlockCost {
        throughput: iterations * busy + family.block_overhead(&iteration),
        l2: iterations * family.l2_requests(&iteration),
        latency: iterations * alone,
        overlap_loss: overlaps.wave_loss,
        prologue: family.prologue(constants) * latency,
        epilogue: sharing * outputs * epilogue(properties, config),
    }
}

/// The epilogue of one output.
fn epilogue(properties: &DeviceProperties, config: &Config) -> Cycles {
    let (Config { product, kernel, chunk, .. }, constants) = (config, properties.calibration);
    let stores_partial_sums = config.splits() > 1;
    let curve = match product.scaling.activation {
        Activation::Identity | Activation::Relu => 0.0,
        _ if kernel.traits.mainloop == Mainloop::Hopper && product.out_dtype.bytes() == 2 => {
            constants.half_curve
        }
        _ => constants.curve,
    };
    let carrying = if chunk.extents[K] < product.k.len { constants.general_epilogue } else { 0.0 };
    let extra = if stores_partial_sums {
        0.0
    } else {
        let each = curve + kernel.family().epilogue_extra(constants, product).max(carrying);
        each * slowdown_by_pieces(properties, config)
    };
    let stored = if stores_partial_sums { product.dtype.accumulator() } else { product.out_dtype };
    kernel.family().store_waste(properties, kernel) * stored.bytes() as f64 / constants.l2_write_rate + extra
}

/// Of the general epilogue, in the kernels that take it a [piece](warpfold_kernels::gemm::pieces) at a time. A ragged
/// piece takes as long as a whole one, and a warp has nothing but other warps to hide its waits.
fn slowdown_by_pieces(properties: &DeviceProperties, Config { kernel, chunk, .. }: &Config) -> Slowdown {
    if !matches!(
        kernel.traits.mainloop,
        Mainloop::Fma | Mainloop::Mma | Mainloop::Unstaged | Mainloop::Narrow
    ) {
        return 1.0;
    }
    let waste = |side: usize, piece: u32| {
        let inside = chunk.extents[side].min(kernel.traits.tile.rows_of(side).into());
        inside.next_multiple_of(piece.into()) as f64 / inside as f64
    };
    let threads = f64::from(properties.resident_blocks(kernel.point) * kernel.point.threads);
    let shortfall = (THREADS_TO_HIDE_EPILOGUE / threads).max(1.0);
    waste(A, PIECE_ROWS)
        * waste(B, PIECE_COLUMNS)
        * shortfall.powf(properties.calibration.epilogue_warps_exponent)
}

/// All the launches that pack one operand.
fn packing(properties: &DeviceProperties, config: &Config, side: usize) -> Cycles {
    let (Config { product, chunk, .. }, constants, chunking) =
        (config, properties.calibration, config.chunking());
    if !chunk.loads[side].needs_scratch() {
        return 0.0;
    }
    // Chunks run along k, then m, then n. A packed chunk serves again for as long as only the other operand's rows
    // move.
    let is_reused = chunking.count_along(K) == 1 && (side == B || chunking.count_along(M) == 1);
    let uses = if is_reused { chunking.count_along(if side == A { N } else { M }) } else { 1 };
    let traffic = operand_bytes(product, side, &chunk.extents) + chunk.packed_bytes[side] as f64;
    let terms = config.kernel.terms(side);
    let elements = chunk.packed_bytes[side] as f64 / f64::from(terms * config.kernel.term_bytes(side));
    let each_element = if terms > 1 {
        constants.pack_splitting
    } else if chunk.loads[side].k_major != product.is_k_major(side) {
        constants.pack_transposing
    } else {
        constants.pack_element
    };
    let each = constants.launch
        + constants.pack_waiting
        + constants.pack_traffic * properties.streaming(traffic)
        + each_element * elements / f64::from(properties.multiprocessors);
    chunking.count() as f64 / uses as f64 * each
}

/// The multiply-adds of the caller's elements that a multiprocessor can do in a cycle, on the units that a kernel uses.
fn peak_rate(properties: &DeviceProperties, kernel: &Kernel) -> f64 {
    let fma_rate = properties.fma_rate(kernel.traits.dtype);
    let is_for_hopper = kernel.point.architecture == Architecture::Sm90;
    match kernel.traits.mma_type {
        None if kernel.is_native() => NATIVE_SPEEDUP * fma_rate,
        None => fma_rate,
        // Only an A100's and an H100's tensor cores are faster at `f64` than FMA is, and the H100's only by its own
        // shape.
        Some(MmaType::F64) if properties.capability == (8, 0) || is_for_hopper => 2.0 * fma_rate,
        Some(MmaType::F64) => fma_rate,
        Some(narrow @ (MmaType::F16 | MmaType::Bf16 | MmaType::Tf32)) => {
            let f16_rate = properties.half_tensor_rate(kernel.point.architecture);
            let products = if kernel.is_bf16x3() { Bf16x3::PRODUCTS.into() } else { 1.0 };
            f16_rate * f64::from(MmaType::F16.bytes()) / f64::from(narrow.bytes()) / products
        }
    }
}

/// The memory behind one operand of the part of a product that has these extents.
fn operand_bytes(product: &Product, operand: usize, extents: &Extents) -> f64 {
    if let Some(implicit) = product.implicit.as_ref().filter(|_| operand != OUT) {
        let gathered = &implicit.operands;
        return if operand == implicit.input_side { gathered.input_bytes } else { gathered.filter_bytes }
            as f64;
    }
    let axes = product.axes();
    let moving = (0..EXTENTS).filter(|&axis| axes[axis].strides[operand] != 0);
    moving.fold(product.dtype_of(operand).bytes() as f64, |bytes, axis| bytes * extents[axis] as f64)
}

fn total_bytes(product: &Product, extents: &Extents) -> f64 {
    let [a, b, out] = [A, B, OUT].map(|operand| operand_bytes(product, operand, extents));
    a + b + out * f64::from(1 + product.whole_addends())
}
