//! Estimates how long a configuration takes, in cycles of a multiprocessor's clock.
//!
//! The rates come from the device. The constants were fitted on Hopper, with the benchmark's `--sweep`.

use super::hopper;
use super::launch::partial_bytes;
use super::options::{Configuration, Kernel, KernelEntry};
use super::product::{A, B, K, OUT};
use crate::plan::DeviceProperties;
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::Mainloop;
use warpfold_kernels::gemm::hopper::loader::CHUNK_ROWS;
use warpfold_kernels::gemm::hopper::store::StoreMode;
use warpfold_kernels::gemm::skinny::ROW_GROUP;
use warpfold_kernels::hw::MmaType;
use warpfold_kernels::kernel::Architecture;

/// From the end of one launch to the first useful work of the next.
const LAUNCH: f64 = 2500.0;
/// From a load's issue to its data, under load, from L2 and from the device's memory.
pub const L2_LATENCY: f64 = 680.0;
const MEMORY_LATENCY: f64 = 1100.0;
/// The bytes that L2 can give a multiprocessor in a cycle, and take from one.
pub const L2_READ: f64 = 56.0;
pub const L2_WRITE: f64 = 24.0;
/// The least that a warpgroup takes over a stage, as each `wgmma` waits for the sums of the last.
const WGMMA_CHAIN: f64 = 290.0;
/// The same, if it must first load `a` into its registers.
const TRANSPOSING_CHAIN: f64 = 330.0;
/// What TMA spends on each line of a box that lies outside its array.
const ZERO_FILL: f64 = 4.5;
const CACHE_LINE: f64 = 128.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub cycles: f64,
    /// The least that the arithmetic could take on the chosen units.
    pub arithmetic: f64,
    /// The least that moving each operand once could take.
    pub memory: f64,
}

impl std::ops::AddAssign for Estimate {
    fn add_assign(&mut self, other: Self) {
        self.cycles += other.cycles;
        self.arithmetic += other.arithmetic;
        self.memory += other.memory;
    }
}

/// The plain multiply-adds that a multiprocessor can do in a cycle.
fn fma_rate(properties: &DeviceProperties, dtype: DType) -> f64 {
    let lanes = if matches!(properties.capability, (6, 0) | (7, _) | (8, 0)) { 64.0 } else { 128.0 };
    if dtype == DType::F64 { lanes / f64::from(properties.f64_slowdown) } else { lanes }
}

/// What one of those costs, beside an instruction of which 128 go in a cycle.
pub fn fma_slots(properties: &DeviceProperties, dtype: DType) -> f64 {
    128.0 / fma_rate(properties, dtype)
}

/// A launch that would take `working` cycles if memory kept up, and that moves `bytes`.
fn overlapped(properties: &DeviceProperties, working: f64, bytes: f64) -> f64 {
    let moving = streaming(properties, bytes);
    LAUNCH + working.max(moving) + 0.15 * working.min(moving)
}

/// A launch that only moves `bytes`, and finds the addresses of so many `elements` one by one.
pub fn of_pass(properties: &DeviceProperties, bytes: f64, elements: f64) -> Estimate {
    let working = 0.4 * elements / f64::from(properties.multiprocessors);
    Estimate { cycles: L2_LATENCY + overlapped(properties, working, bytes), ..Estimate::default() }
}

pub fn of_fma_kernel(
    properties: &DeviceProperties,
    dtype: DType,
    working: f64,
    products: f64,
    bytes: f64,
) -> Estimate {
    let arithmetic = products / fma_rate(properties, dtype) / f64::from(properties.multiprocessors);
    Estimate {
        cycles: overlapped(properties, working, bytes),
        arithmetic,
        memory: bytes / properties.bytes_per_cycle,
    }
}

/// The multiply-adds of the caller's elements that a multiprocessor can do in a cycle.
fn peak_rate(properties: &DeviceProperties, kernel: &Kernel) -> f64 {
    let plain = fma_rate(properties, kernel.traits.dtype);
    let is_data_centre = matches!(properties.capability, (8, 0) | (9 | 10, _));
    match kernel.traits.mma_type {
        None => plain,
        Some(MmaType::F64)
            if properties.capability == (8, 0) || kernel.point.architecture == Architecture::Sm90 =>
        {
            2.0 * plain
        }
        Some(MmaType::F64) => plain,
        Some(mma_type) => {
            let halves = match kernel.traits.mainloop {
                Mainloop::Hopper => 2048.0,
                _ if is_data_centre => 1024.0,
                _ => 256.0,
            };
            // Three terms make six products.
            halves * 2.0 / f64::from(mma_type.bytes()) / if kernel.traits.terms > 1 { 6.0 } else { 1.0 }
        }
    }
}

pub fn stays_in_l2(properties: &DeviceProperties, bytes: f64) -> bool {
    bytes < 0.7 * f64::from(properties.l2_bytes)
}

/// The cycles that `bytes` take to or from memory.
fn streaming(properties: &DeviceProperties, bytes: f64) -> f64 {
    bytes / properties.bytes_per_cycle / if stays_in_l2(properties, bytes) { 1.6 } else { 0.9 }
}

pub(super) fn estimate(properties: &DeviceProperties, option: &Configuration) -> Estimate {
    let Configuration { product, kernel, pieces, k_per_split } = option;
    let (whole, [m, n, k, inner, outer]) = (product.extents(), pieces.extents);
    let counts: [f64; 5] = std::array::from_fn(|axis| whole[axis].div_ceil(pieces.extents[axis]) as f64);
    let launches = counts.iter().product::<f64>();
    let bytes = |side: usize, extents: [u64; 5], element: usize| {
        if let Some((gathered, windows)) = product.gathered.as_ref().filter(|_| side != OUT) {
            return gathered.bytes[usize::from(side != *windows)] as f64;
        }
        let moves = product.axes().map(|axis| axis.strides[side] != 0);
        (0..5).filter(|&axis| moves[axis]).fold(element as f64, |bytes, axis| bytes * extents[axis] as f64)
    };
    let all_bytes =
        |extents| (0..3).map(|side| bytes(side, extents, product.dtype_of(side).bytes())).sum::<f64>();

    let splits = k.div_ceil(*k_per_split);
    let latency =
        if stays_in_l2(properties, all_bytes(pieces.extents)) { L2_LATENCY } else { MEMORY_LATENCY };
    let mut each =
        overlapped(properties, one_launch(properties, option, splits, latency), all_bytes(pieces.extents));
    if splits > 1 {
        let partials = (splits * partial_bytes(product.dtype, &pieces.extents)) as f64;
        each += LAUNCH + 2.0 * L2_LATENCY + 1.5 * streaming(properties, partials);
        // The second launch stores along n, whichever way the output lies.
        if n > 1 && product.n.strides[OUT].abs() > 1 {
            each += 3.5 * (m * n * inner * outer) as f64 / f64::from(properties.multiprocessors);
        }
    }
    // A warp has no loads in flight as it starts and as it stores, so work tiles of a few k-iterations leave the device's memory idle.
    let is_brief = *k_per_split <= 8 * u64::from(kernel.traits.tile[2]);
    if kernel.traits.mainloop == Mainloop::Unstaged && is_brief && latency == MEMORY_LATENCY {
        each *= 1.08;
    }
    // Sharing loads saves a little power, and the blocks must meet at both ends.
    if kernel.point.cluster > 1 {
        each = 0.985 * each + 1500.0;
    }
    // A split product also clears its fallback flag, and launches a fallback that finds nothing to do.
    if kernel.traits.terms > 1 {
        each += 2.0 * LAUNCH;
    }
    let mut cycles = launches * each;
    for side in [A, B].into_iter().filter(|&side| pieces.packed_bytes[side] > 0) {
        // A packed piece is reused while only the other operand's rows move on.
        let is_reused = counts[K] == 1.0 && (side == B || counts[A] == 1.0);
        let traffic = bytes(side, pieces.extents, product.dtype.bytes()) + pieces.packed_bytes[side] as f64;
        cycles += launches / if is_reused { counts[1 - side] } else { 1.0 }
            * (LAUNCH + latency + 1.1 * streaming(properties, traffic));
    }
    let volume: f64 = whole.iter().map(|&len| len as f64).product();
    let arithmetic = volume / peak_rate(properties, kernel) / f64::from(properties.multiprocessors);
    Estimate { cycles, arithmetic, memory: all_bytes(whole) / properties.bytes_per_cycle }
}

/// Whether a Hopper kernel would feed `a` to the tensor cores by way of registers.
fn is_transposing(option: &Configuration) -> bool {
    option.kernel.traits.mma_type == Some(MmaType::Tf32) && !option.pieces.k_major[A]
}

/// One k-iteration of the mainloop, when other blocks hide its waits. Smaller tiles spend more on their operands.
fn iteration(properties: &DeviceProperties, option: &Configuration) -> f64 {
    let Configuration { product, kernel, pieces, .. } = option;
    let traits = &kernel.traits;
    let [rows, columns, block_k] = traits.tile.map(f64::from);
    let real = [A, B].map(|side| f64::from(traits.tile[side]).min(pieces.extents[side] as f64));
    let element = traits
        .mma_type
        .map_or(traits.dtype.bytes() as f64, |mma_type| f64::from(mma_type.bytes() * traits.terms));
    let (ideal, edge) =
        (rows * columns * block_k / peak_rate(properties, kernel), block_k * (rows + columns));
    // Each thread of a gather locates a k in both operands, and then tests each of its loads.
    let locating = 0.6 * f64::from(kernel.point.threads);
    let is_gather = matches!(kernel.entry, KernelEntry::Implicit(_));
    let busy = match traits.mainloop {
        Mainloop::Fma if is_gather => 1.15 * ideal + edge * 0.18 + locating,
        Mainloop::Mma if is_gather => ideal + edge * element / 100.0 + locating,
        Mainloop::Fma => 1.15 * ideal + edge * if traits.access > 1 { 0.095 } else { 0.125 },
        Mainloop::Skinny => {
            let used = (real[A] as u32).next_multiple_of(ROW_GROUP);
            1.35 * ideal * f64::from(used) / rows + 0.05 * block_k * columns
        }
        Mainloop::Ladder => 8.0 * ideal,
        Mainloop::Mma => ideal + edge * element / 128.0,
        // The cache serves one line in a cycle. A load of eight rows by four k spans a line for each of either, unless
        // they lie so close that they share one.
        Mainloop::Unstaged => {
            let lines = |side: usize| {
                let (across, per_line) = if pieces.k_major[side] { (side, 4.0) } else { (K, 8.0) };
                let pitch = product.axes()[across].strides[side].unsigned_abs() as f64 * element;
                block_k * real[side] / per_line * (pitch / CACHE_LINE).min(1.0)
            };
            (1.1 * (lines(A) + lines(B))).max(ideal + edge / 16.0)
        }
        // With two stages, a split product waits for its loads.
        Mainloop::Hopper if traits.stages == 2 => 1.2 * ideal + edge * element / 400.0,
        Mainloop::Hopper if is_transposing(option) => 1.1 * ideal + edge * element / 400.0,
        Mainloop::Hopper => 1.05 * ideal + edge * element / 400.0,
        Mainloop::Dots | Mainloop::Axpy => {
            let is_coalesced = product.input(B).k_major == (traits.mainloop == Mainloop::Dots);
            block_k * real[B] * element / if is_coalesced { L2_READ } else { 8.0 }
        }
    };
    // The rows that are loaded, and the lines that are filled with zeros. TMA loads every chunk, even past the edge.
    let [a, b] = [A, B].map(|side| {
        let (len, chunk) = (pieces.extents[side], u64::from(CHUNK_ROWS));
        if traits.mainloop != Mainloop::Hopper {
            return (real[side], 0.0);
        }
        let box_rows = if pieces.k_major[side] { len.min(chunk) } else { chunk };
        let outside = if len < u64::from(kernel.cluster_tile()[side]) {
            len.next_multiple_of(box_rows) - len
        } else {
            0
        };
        ((u64::from(traits.tile[side]) / chunk * len.min(chunk)) as f64, outside as f64)
    });
    let loading = block_k * element * (a.0 + b.0 / f64::from(kernel.point.cluster)) / L2_READ;
    busy.max(loading + ZERO_FILL * f64::from(traits.terms) * (a.1 + b.1))
}

/// The epilogue of one work tile.
fn store(
    properties: &DeviceProperties,
    Configuration { product, kernel, pieces, .. }: &Configuration,
    splits: u64,
) -> f64 {
    let is_direct = if kernel.traits.mainloop == Mainloop::Hopper {
        hopper::store_mode(product) != StoreMode::General
    } else {
        product.epilogue().plain
    };
    let (dtype, general) = match splits {
        1 if !is_direct && product.n.strides[OUT].abs() > 1 => (product.out_dtype, 0.75),
        1 if !is_direct || pieces.extents[K] < product.k.len => (product.out_dtype, 0.25),
        1 => (product.out_dtype, 0.0),
        _ => (product.dtype.accumulator(), 0.0),
    };
    let outputs: u64 =
        [A, B].map(|side| pieces.extents[side].min(kernel.traits.tile[side].into())).iter().product();
    // Fragments leave the registers in pieces of 8 or 16 bytes, which waste part of each sector.
    let waste = match kernel.traits.mainloop {
        // No other block's mainloop hides any of that.
        Mainloop::Mma if properties.resident_blocks(kernel.point) == 1 => 1.7,
        Mainloop::Mma | Mainloop::Unstaged => 1.5,
        _ => 1.0,
    };
    outputs as f64 * (waste * dtype.bytes() as f64 / L2_WRITE + general)
}

/// The time of the busiest multiprocessor, if memory keeps up.
fn one_launch(properties: &DeviceProperties, option: &Configuration, splits: u64, latency: f64) -> f64 {
    let Configuration { kernel, pieces, k_per_split, .. } = option;
    let (iteration, store) = (iteration(properties, option), store(properties, option, splits));
    let (alone, start) = match kernel.traits.mainloop {
        // A persistent block loads its next work tile's tiles while it stores.
        Mainloop::Hopper if is_transposing(option) => (iteration.max(TRANSPOSING_CHAIN), 0.5 * latency),
        Mainloop::Hopper => (iteration.max(WGMMA_CHAIN), 0.5 * latency),
        // With under two warps for each scheduler, they cannot hide each other's stalls.
        _ => (iteration * (256.0 / f64::from(kernel.point.threads)).clamp(1.0, 2.0).powf(0.4), 2.0 * latency),
    };
    let alone = alone.max(latency / f64::from(kernel.traits.stages - 1));
    let iterations = k_per_split.div_ceil(kernel.traits.tile[2].into()) as f64;
    let wave = |blocks: f64| {
        if blocks > 0.0 { iterations * alone.max(blocks * iteration) + blocks * store + start } else { 0.0 }
    };

    let queue = (kernel.tiles(&pieces.extents) * splits).div_ceil(properties.multiprocessors.into()) as f64;
    let resident = f64::from(properties.resident_blocks(kernel.point));
    (queue / resident).floor() * wave(resident) + wave(queue % resident)
}
