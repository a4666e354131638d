//! The mainloop on TMA and `wgmma`.

use super::traits::{Family, KIteration};
use crate::plan::builder::Plan;
use crate::plan::calibration::{Calibration, Cycles, CyclesPerElement, Latencies};
use crate::plan::gemm::config::{Config, LONGEST_AXIS, Load};
use crate::plan::gemm::kernel::Kernel;
use crate::plan::gemm::pack::{CACHE_LINE_BYTES, Packing};
use crate::plan::gemm::tma::{self, Copies};
use crate::plan::product::{A, B, K, Product, line_alignment};
use crate::plan::properties::DeviceProperties;
use warpfold_kernels::gemm::format::STEP_BYTES;
use warpfold_kernels::gemm::hopper::config::SUBTILE_ROWS;
use warpfold_kernels::gemm::hopper::variant::StoreMode;
use warpfold_kernels::hw::MmaType;

/// With fewer k-iterations for each multiprocessor, no copy of an operand repays its launch.
const LEAST_TO_REALIGN: u64 = 16;

pub struct Hopper;

impl Family for Hopper {
    fn suits(&self, plan: &Plan, kernel: &Kernel, product: &Product) -> bool {
        let has_work_for_each_block = [A, B].into_iter().all(|side| {
            kernel.blocks_sharing(A + B - side) == 1
                || product.axes()[side].len > kernel.traits.tile.rows_of(side).into()
        });
        let is_mn_major_im2col = product.gathers(B) && !product.input(B).k_major;
        product.extents().iter().all(|&len| len <= LONGEST_AXIS / 2)
            && plan.preference.cluster.map_or(has_work_for_each_block, |cluster| cluster == kernel.cluster)
            // The filters of a convolution are split beforehand, and only `b` can be.
            && !(kernel.is_bf16x3() && product.gathers(B))
            // In a weight gradient, a tile must start on a line of channels, so that no copy runs into the next tap.
            && (!is_mn_major_im2col || kernel.traits.tile.n.is_multiple_of(SUBTILE_ROWS))
            && !(is_mn_major_im2col && kernel.traits.mma_type == Some(MmaType::Tf32))
            && product.pixels().is_none_or(|pixels| tma::can_store_pixels(product, pixels))
    }

    fn load(&self, kernel: &Kernel, product: &Product, side: usize) -> Load {
        // `wgmma` reads only K-major TF32 from shared memory. `a` can go through registers instead, and `b` cannot.
        let is_k_major = product.input(side).k_major;
        let k_major = is_k_major || (side == B && kernel.traits.mma_type == Some(MmaType::Tf32));
        Load {
            is_packed: kernel.terms(side) > 1 || k_major != is_k_major || !tma::can_load(product, side),
            k_major,
        }
    }

    /// Its lines straddle cache lines, and each is loaded for several tiles.
    fn may_realign(
        &self,
        properties: &DeviceProperties,
        kernel: &Kernel,
        product: &Product,
        side: usize,
    ) -> bool {
        let slow = product.axes()[if product.input(side).k_major { side } else { K }];
        line_alignment([slow.strides[side]], kernel.term_bytes(side).into()) < CACHE_LINE_BYTES
            && product.axes()[A + B - side].len > 2 * u64::from(kernel.cluster_tile()[A + B - side])
            && kernel.tiles(&product.extents()).saturating_mul(product.k.len / kernel.block_k())
                > LEAST_TO_REALIGN * u64::from(properties.multiprocessors)
    }

    /// bf16x3 rounds its total once in a k-iteration.
    fn additions_per_iteration(&self, kernel: &Kernel) -> u64 {
        if kernel.is_bf16x3() {
            BF16X3_ADDITIONS
        } else {
            kernel.block_k() / u64::from(STEP_BYTES / kernel.term_bytes(B))
        }
    }

    fn computing(&self, iteration: &KIteration) -> Cycles {
        let (constants, kernel) = (iteration.constants(), &iteration.config.kernel);
        let overhead = match goes_through_registers(iteration.config) {
            _ if kernel.is_bf16x3() => constants.bf16x3_overhead,
            // Ping-pong has no other consumer to fill the waits.
            true if kernel.traits.is_ping_pong => constants.wgmma_register_overhead + 1.0,
            true => constants.wgmma_register_overhead,
            false => constants.wgmma_overhead,
        };
        let splitting =
            if kernel.is_bf16x3() { constants.bf16x3_split * f64::from(kernel.traits.tile.m) } else { 0.0 };
        overhead * iteration.at_peak + splitting + iteration.operand_bytes() / constants.wgmma_load_rate
    }

    fn loading(&self, iteration: &KIteration) -> Cycles {
        let delivery = |side: usize| match iteration.config.kernel.blocks_sharing(side) {
            1 => 1.0,
            _ => iteration.constants().multicast_delivery,
        };
        delivery(A) * copying(iteration, A) + delivery(B) * copying(iteration, B)
    }

    fn alone(&self, iteration: &KIteration, busy: Cycles) -> Cycles {
        let (constants, Config { kernel, product, .. }) = (iteration.constants(), iteration.config);
        let chain = if kernel.is_bf16x3() {
            // A consumer's own work and its `wgmma`s do not overlap.
            let consumers = if kernel.point.resident_blocks > 1 { 1.0 } else { 2.0 };
            constants.bf16x3_chain + constants.bf16x3_chain_growth * iteration.at_peak / consumers
        } else if goes_through_registers(iteration.config) {
            constants.wgmma_register_chain
        } else {
            constants.wgmma_chain
        };
        busy.max(chain).max(if product.implicit.is_some() { constants.im2col_chain } else { 0.0 })
    }

    fn prologue(&self, constants: &Calibration) -> Latencies {
        constants.persistent_prologue
    }

    fn epilogue_extra(&self, constants: &Calibration, product: &Product) -> CyclesPerElement {
        let (unboxed, is_general) =
            (tma::unboxed_addends(product), tma::store_mode(product) == StoreMode::General);
        f64::from(product.whole_addends() - unboxed) * constants.boxed_addend
            + f64::from(unboxed) * constants.unboxed_addend
            + if is_general { constants.store_without_tma } else { 0.0 }
    }
}

/// For the bound on long sums, a k-iteration of bf16x3 counts as this many roundings. It really has one, but each is of
/// 32 terms, and so is larger.
const BF16X3_ADDITIONS: u64 = 4;

/// Whether `a` is MN-major TF32, which the consumers must load into registers themselves.
fn goes_through_registers(config: &Config) -> bool {
    config.kernel.traits.mma_type == Some(MmaType::Tf32) && !config.chunk.loads[A].k_major
}

/// The time for which a block's copies of one operand occupy TMA in a k-iteration.
///
/// TMA asks L2 for one cache line at a time, however little of it is wanted. So a line of a box that straddles two
/// costs twice as much.
fn copying(iteration: &KIteration, side: usize) -> Cycles {
    let (Config { product, kernel, chunk, .. }, constants) = (iteration.config, iteration.constants());
    let (k_major, rows) = (chunk.loads[side].k_major, chunk.extents[side]);
    let Copies { count, line_len, lines } = Copies::of(kernel, product, side, k_major);
    let line_bytes = u64::from(line_len * kernel.term_bytes(side));
    let wanted_bytes =
        line_bytes.min(chunk.extents[if k_major { K } else { side }] * u64::from(kernel.term_bytes(side)));
    let alignment = alignment(iteration.config, side);
    let straddling = wanted_bytes.saturating_sub(alignment) as f64 / CACHE_LINE_BYTES as f64;
    let each = if line_bytes < CACHE_LINE_BYTES { constants.tma_short_line } else { constants.tma_line };
    let gathering = if product.gathers(side) { constants.im2col_line } else { 1.0 };
    let reading = f64::from(count * lines) * each * gathering * (1.0 + constants.tma_straddle * straddling);

    // These count only if the operand has one tile, so that every block meets them.
    let box_rows = u64::from(if k_major { lines } else { line_len });
    let zero_rows =
        if rows < kernel.cluster_tile()[side].into() { rows.next_multiple_of(box_rows) - rows } else { 0 };
    let zero_fill = if k_major { constants.tma_zero_fill } else { constants.tma_zero_fill_across };
    f64::from(kernel.terms(side))
        * (reading / f64::from(kernel.blocks_sharing(side)) + zero_fill * zero_rows as f64)
}

/// As [`line_alignment`], for an operand as the kernel finds it.
fn alignment(Config { product, kernel, chunk, .. }: &Config, side: usize) -> u64 {
    let Load { is_packed, k_major } = chunk.loads[side];
    let (slow, bytes) = (if k_major { side } else { K }, kernel.term_bytes(side).into());
    match (&product.implicit, is_packed) {
        (Some(implicit), _) if side == implicit.input_side => implicit.operands.input_alignment,
        (Some(implicit), _) => implicit.operands.filter_alignment,
        (None, true) => line_alignment(
            [Packing::new(product, kernel, side, k_major, &chunk.extents).strides[slow] as i64],
            bytes,
        ),
        (None, false) => line_alignment([product.axes()[slow].strides[side]], bytes),
    }
}
