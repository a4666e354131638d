//! The kernel that gives each thread a work tile of its own.

use super::traits::{Family, KIteration};
use crate::plan::builder::Plan;
use crate::plan::calibration::{Calibration, Cycles, CyclesPerElement, Instructions, Latencies, Ratio};
use crate::plan::gemm::config::Config;
use crate::plan::gemm::kernel::Kernel;
use crate::plan::gemm::pack::CACHE_LINE_BYTES;
use crate::plan::model::THREAD_INSTRUCTIONS_PER_CYCLE;
use crate::plan::product::{A, B, EXTENTS, INNER_BATCH, K, M, N, OUT, OUTER_BATCH, Product};
use crate::plan::properties::DeviceProperties;
use warpfold_kernels::hw::WARP;

/// Where every side is longer, a block's tile always wins.
const LONGEST_SHORT_SIDE: u64 = 32;
/// A product with a longer vector is left to the kernels that compensate their sums.
const LONGEST_VECTOR: u64 = 512;
/// The k that a thread takes in one k-iteration.
const THREAD_K: u64 = 4;

pub struct Tiny;

impl Family for Tiny {
    fn suits(&self, plan: &Plan, kernel: &Kernel, product: &Product) -> bool {
        let is_long_vector = product.m.len.min(product.n.len) == 1 && product.k.len > LONGEST_VECTOR;
        (product.sizes().iter().any(|&len| len <= LONGEST_SHORT_SIDE) && !is_long_vector)
            || plan.preference.kernel == Some(kernel.point.name)
    }

    fn additions_per_iteration(&self, _kernel: &Kernel) -> u64 {
        THREAD_K
    }

    fn computing(&self, iteration: &KIteration) -> Cycles {
        let (Config { kernel, product, .. }, constants) = (iteration.config, iteration.constants());
        let tile = kernel.traits.tile;
        let fmas = f64::from(tile.m * tile.n)
            * THREAD_K as f64
            * iteration.properties.instructions_per_fma(product.dtype);
        let loading = |side: usize| {
            let each = if has_vectors(iteration.config, side) {
                constants.tiny_vector_load
            } else {
                constants.tiny_scalar_load
            };
            each * f64::from(tile.rows_of(side)) * THREAD_K as f64
        };
        issuing(kernel, fmas + loading(A) + loading(B))
    }

    /// L1 serves about one cache line in a cycle.
    fn loading(&self, iteration: &KIteration) -> Cycles {
        let (config @ Config { kernel, chunk, .. }, constants) = (iteration.config, iteration.constants());
        let lines = |side: usize| {
            let elements = iteration.rows_inside(side) * chunk.extents[K].min(THREAD_K) as f64;
            elements / if has_vectors(config, side) { THREAD_K as f64 } else { 1.0 }
                * cache_lines(config, side)
        };
        let each =
            if iteration.element_bytes() == 8.0 { constants.tiny_f64_line } else { constants.tiny_line };
        each * f64::from(kernel.point.threads / WARP) * (lines(A) + lines(B))
    }

    fn latency(&self, constants: &Calibration) -> Latencies {
        constants.tiny_latency
    }

    fn prologue(&self, constants: &Calibration) -> Latencies {
        constants.tiny_prologue
    }

    fn block_overhead(&self, iteration: &KIteration) -> Cycles {
        let (config @ Config { kernel, product, .. }, constants) = (iteration.config, iteration.constants());
        let has_vectors = product.epilogue().out.vectors && product.n.len >= kernel.traits.tile.n.into();
        let stores = iteration.rows_inside(A) * if has_vectors { 1.0 } else { iteration.rows_inside(B) };
        let storing = constants.tiny_stored_line
            * f64::from(kernel.point.threads / WARP)
            * stores
            * cache_lines(config, OUT);
        issuing(kernel, constants.tiny_setup).max(storing)
    }

    fn epilogue_extra(&self, constants: &Calibration, product: &Product) -> CyclesPerElement {
        if product.has_only_alpha() { 0.0 } else { constants.tiny_epilogue }
    }

    /// The overhead has its stores.
    fn store_waste(&self, _properties: &DeviceProperties, _kernel: &Kernel) -> Ratio {
        0.0
    }
}

fn issuing(kernel: &Kernel, each_thread: Instructions) -> Cycles {
    each_thread * f64::from(kernel.point.threads) / THREAD_INSTRUCTIONS_PER_CYCLE
}

fn has_vectors(Config { product, kernel, .. }: &Config, side: usize) -> bool {
    let (matrix, rows) = (product.input(side), u64::from(kernel.traits.tile.rows_of(side)));
    matrix.vectors
        && if matrix.k_major {
            product.k.len >= THREAD_K
        } else {
            rows > 1 && product.axes()[side].len >= rows
        }
}

/// Those that one of a warp's accesses touches in an operand.
fn cache_lines(Config { product, kernel, chunk, .. }: &Config, operand: usize) -> f64 {
    let (tile, axes, bytes) = (kernel.traits.tile, product.axes(), product.dtype_of(operand).bytes() as f64);
    // The elements from each thread to the next, and the threads, along each axis.
    let (mut steps, mut extents) = ([1; EXTENTS], chunk.extents);
    [steps[M], steps[N], steps[K], extents[K]] = [tile.m.into(), tile.n.into(), THREAD_K, tile.k.into()];
    let mut lanes_left = f64::from(WARP);
    let mut spread = [K, N, M, INNER_BATCH, OUTER_BATCH].map(|axis| {
        let threads = (extents[axis].div_ceil(steps[axis]) as f64).min(lanes_left);
        lanes_left /= threads;
        (axes[axis].strides[operand].unsigned_abs() as f64 * steps[axis] as f64 * bytes, threads)
    });
    spread.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (mut run_bytes, mut runs, line) = (bytes, 1.0, CACHE_LINE_BYTES as f64);
    for (pitch, threads) in spread {
        if pitch <= run_bytes.max(line) {
            run_bytes += pitch * (threads - 1.0);
        } else {
            runs *= threads;
        }
    }
    runs * (run_bytes / line).ceil()
}
