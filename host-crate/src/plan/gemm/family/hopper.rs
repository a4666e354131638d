//! The mainloop on TMA and `wgmma`.

use super::traits::{Family, KIteration, Overlaps};
use crate::plan::builder::Plan;
use crate::plan::calibration::{Calibration, Cycles, CyclesPerElement, Latencies, Ratio};
use crate::plan::gemm::config::{Config, LONGEST_AXIS, Load};
use crate::plan::gemm::kernel::Kernel;
use crate::plan::gemm::pack::{CACHE_LINE_BYTES, Packing};
use crate::plan::gemm::tma::{self, Copies};
use crate::plan::model::SECTOR_BYTES;
use crate::plan::product::{A, B, INNER_BATCH, K, OUTER_BATCH, Product, line_alignment};
use crate::plan::properties::DeviceProperties;
use warpfold_kernels::gemm::format::STEP_BYTES;
use warpfold_kernels::gemm::hopper::config::{SUBTILE_ROWS, WARPGROUP, has_block_diagonal};
use warpfold_kernels::gemm::hopper::variant::StoreMode;
use warpfold_kernels::hw::MmaType;

/// With fewer k-iterations for each multiprocessor, no copy of an operand repays its launch.
const LEAST_TO_REALIGN: u64 = 16;

/// An operand with no more rows than this is packed K-major, if it has to be packed.
const FEW_ROWS: u64 = 32;

pub struct Hopper;

impl Family for Hopper {
    fn suits(&self, plan: &Plan, kernel: &Kernel, product: &Product) -> bool {
        let has_work_for_each_block = [A, B].into_iter().all(|side| {
            let tiles = product.axes()[side].len.div_ceil(kernel.traits.tile.rows_of(side).into());
            tiles >= kernel.blocks_sharing(A + B - side).into()
        });
        // A producer that has given its registers to the consumers would spill, if it both located windows and took
        // turns with three others.
        let is_light = product.implicit.is_none()
            || kernel.cluster.rows.max(kernel.cluster.columns) <= 2
            || !kernel.point.threads.is_multiple_of(WARPGROUP);
        let is_mn_major_im2col = product.gathers(B) && !product.is_k_major(B);
        // Each column of tiles has channels of its own there, so no two can share them.
        let takes_diagonal = has_block_diagonal(kernel.traits.tile.n, kernel.traits.tile.k)
            && product.gathers(A)
            && kernel.blocks_sharing(A) == 1;
        product.extents().iter().all(|&len| len <= LONGEST_AXIS / 2)
            && (product.groups_in_line() == 1 || takes_diagonal)
            && plan.preference.cluster.map_or(has_work_for_each_block && is_light, |cluster| cluster == kernel.cluster)
            // The filters of a convolution are split beforehand, and only `b` can be.
            && !(kernel.is_bf16x3() && product.gathers(B))
            // In a weight gradient, a tile must start on a line of channels, so that no copy runs into the next tap.
            && (!is_mn_major_im2col || kernel.traits.tile.n.is_multiple_of(SUBTILE_ROWS))
            && !(is_mn_major_im2col && kernel.traits.mma_type == Some(MmaType::Tf32))
    }

    fn load(&self, kernel: &Kernel, product: &Product, side: usize) -> Load {
        let (is_k_major, rows) = (product.is_k_major(side), product.axes()[side].len);
        let needs_packing = kernel.terms(side) > 1 || !tma::can_load(product, side);
        // `wgmma` reads only K-major TF32 from shared memory. `a` can go through registers instead, and `b` cannot.
        let must_transpose = side == B && kernel.traits.mma_type == Some(MmaType::Tf32);
        // Each line costs TMA the same, and an MN-major tile has one for each k however few its rows.
        let may_as_well =
            needs_packing && product.implicit.is_none() && rows <= FEW_ROWS && product.k.len > rows;
        let k_major = is_k_major || must_transpose || may_as_well;
        Load::new(needs_packing || k_major != is_k_major, k_major)
    }

    /// Its lines straddle cache lines, and each is loaded for several tiles.
    fn may_realign(
        &self,
        properties: &DeviceProperties,
        kernel: &Kernel,
        product: &Product,
        side: usize,
    ) -> bool {
        let slow = product.axes()[if product.is_k_major(side) { side } else { K }];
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
        let each_row = if kernel.is_bf16x3() { constants.bf16x3_split } else { 0.0 } + constants.wgmma_row;
        overhead * iteration.at_peak
            + each_row * f64::from(kernel.traits.tile.m)
            + iteration.operand_bytes() / constants.wgmma_load_rate
    }

    fn loading(&self, iteration: &KIteration) -> Cycles {
        let delivery = |side: usize| match iteration.config.kernel.blocks_sharing(side) {
            1 => 1.0,
            _ => iteration.constants().multicast_delivery,
        };
        delivery(A) * copying(iteration, A) + delivery(B) * copying(iteration, B)
    }

    fn l2_requests(&self, iteration: &KIteration) -> Cycles {
        requesting(iteration, A) + requesting(iteration, B)
    }

    fn overlaps(&self, constants: &Calibration) -> Overlaps {
        Overlaps {
            loading_loss: constants.tma_overlap_loss,
            wave_loss: constants.hopper_wave_loss,
            shared_epilogue: constants.hopper_shared_epilogue,
        }
    }

    fn latency(&self, constants: &Calibration) -> Latencies {
        constants.tma_latency
    }

    fn store_waste(&self, properties: &DeviceProperties, _kernel: &Kernel) -> Ratio {
        properties.calibration.tma_store
    }

    fn block_overhead(&self, iteration: &KIteration) -> Cycles {
        iteration.constants().hopper_setup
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
        let unboxed = tma::unboxed_addends(product);
        let storing = match tma::store_mode(product) {
            StoreMode::General => constants.store_without_tma,
            StoreMode::Columns => constants.store_columns,
            StoreMode::Rows | StoreMode::Pixels => 0.0,
        };
        f64::from(product.whole_addends() - unboxed) * constants.boxed_addend
            + f64::from(unboxed) * constants.unboxed_addend
            + storing
    }
}

/// For the bound on long sums, a k-iteration of bf16x3 counts as this many roundings. It really has one, but each is of
/// 32 terms, and so is larger.
const BF16X3_ADDITIONS: u64 = 4;

/// Whether `a` is MN-major TF32, which the consumers must load into registers themselves.
fn goes_through_registers(config: &Config) -> bool {
    config.kernel.traits.mma_type == Some(MmaType::Tf32) && !config.chunk.loads[A].k_major
}

/// The lines of one operand that a block asks for in a k-iteration.
struct Lines {
    count: f64,
    /// Whether each is only half a cache line.
    are_short: bool,
    /// The share of them that straddle two cache lines. TMA asks L2 for one at a time, however little of it is wanted.
    straddling: f64,
    /// Whether they may start within a sector.
    split_sectors: bool,
    /// How many of them share a cache line, if the operand is dense.
    in_cache_line: f64,
}

impl Lines {
    fn of(config @ Config { product, kernel, chunk, .. }: &Config, side: usize) -> Self {
        let (k_major, bytes) = (chunk.loads[side].k_major, u64::from(kernel.term_bytes(side)));
        let Copies { count, line_len, lines } = Copies::of(kernel, product, side, k_major);
        let (line_bytes, alignment) = (u64::from(line_len) * bytes, alignment(config, side));
        let groups = if product.gathers(side) { 1 } else { product.groups_in_line().into() };
        let wanted_bytes = (line_bytes / groups).min(chunk.extents[if k_major { K } else { side }] * bytes);
        Self {
            count: f64::from(count * lines * kernel.terms(side)) / f64::from(kernel.blocks_sharing(side)),
            are_short: line_bytes < CACHE_LINE_BYTES,
            straddling: wanted_bytes.saturating_sub(alignment) as f64 / CACHE_LINE_BYTES as f64,
            split_sectors: alignment < SECTOR_BYTES as u64,
            in_cache_line: CACHE_LINE_BYTES as f64 / wanted_bytes as f64,
        }
    }
}

/// The time for which a block's copies of one operand occupy TMA in a k-iteration.
fn copying(iteration: &KIteration, side: usize) -> Cycles {
    let (Config { product, kernel, chunk, .. }, constants) = (iteration.config, iteration.constants());
    let Lines { count, are_short, straddling, .. } = Lines::of(iteration.config, side);
    let each = if are_short { constants.tma_short_line } else { constants.tma_line };
    let gathering = if product.gathers(side) { constants.im2col_line } else { 1.0 };
    let reading = count * each * gathering * (1.0 + constants.tma_straddle * straddling);

    // These count only if the operand has one tile, so that every block meets them.
    let (k_major, rows) = (chunk.loads[side].k_major, chunk.extents[side]);
    let Copies { line_len, lines, .. } = Copies::of(kernel, product, side, k_major);
    let box_rows = u64::from(if k_major { lines } else { line_len });
    let zero_rows =
        if rows < kernel.cluster_tile()[side].into() { rows.next_multiple_of(box_rows) - rows } else { 0 };
    let zero_fill = if k_major { constants.tma_zero_fill } else { constants.tma_zero_fill_across };
    reading + f64::from(kernel.terms(side)) * zero_fill * zero_rows as f64
}

/// The same for L2, if every multiprocessor has such a block.
fn requesting(iteration: &KIteration, side: usize) -> Cycles {
    let (lines, constants) = (Lines::of(iteration.config, side), iteration.constants());
    let each = if lines.are_short { constants.l2_short_line } else { constants.l2_line };
    let splitting = if lines.split_sectors { constants.l2_split_sector } else { 0.0 };
    lines.count
        * (each * (1.0 + constants.l2_straddle * lines.straddling + splitting)
            + queueing(iteration, side, &lines))
}

/// What a line's time in L2 grows by where the operand has few tiles. Every block then wants the same lines at once, and
/// those lie in only a few of L2's slices. Multicast is the remedy.
fn queueing(iteration: &KIteration, side: usize, lines: &Lines) -> CyclesPerElement {
    let (config @ Config { product, kernel, chunk, .. }, constants) =
        (iteration.config, iteration.constants());
    let moves = |&axis: &usize| product.gathers(side) || product.axes()[axis].strides[side] != 0;
    let matrices: u64 =
        [INNER_BATCH, OUTER_BATCH].into_iter().filter(moves).map(|axis| chunk.extents[axis]).product();
    let tiles = chunk.extents[side].div_ceil(kernel.traits.tile.rows_of(side).into()) as f64
        * matrices as f64
        * config.splits() as f64;
    let iterations = config.k_per_split.div_ceil(kernel.block_k()) as f64;
    constants.l2_hot_line
        * (1.0 + constants.l2_hot_neighbour * (lines.in_cache_line - 1.0))
        * (1.0 + constants.l2_hot_short_k / iterations)
        / tiles.powf(constants.l2_hot_exponent)
}

/// As [`line_alignment`], for an operand as the kernel finds it.
fn alignment(Config { product, kernel, chunk, .. }: &Config, side: usize) -> u64 {
    let Load { is_packed, k_major, .. } = chunk.loads[side];
    let (slow, bytes) = (if k_major { side } else { K }, kernel.term_bytes(side).into());
    // An MN-major tile's lines start where the last tile's rows ended.
    let tile_rows = kernel.traits.tile.rows_of(side);
    let is_cut = !k_major && chunk.extents[side] > tile_rows.into();
    let of_tiles = line_alignment([if is_cut { tile_rows.into() } else { 0 }], bytes);
    let of_lines = match (&product.implicit, is_packed) {
        (Some(implicit), _) if side == implicit.input_side => implicit.operands.input_alignment,
        (Some(implicit), _) => implicit.operands.filter_alignment,
        (None, true) => line_alignment(
            [Packing::new(product, kernel, side, k_major, &chunk.extents).strides[slow] as i64],
            bytes,
        ),
        (None, false) => line_alignment([product.axes()[slow].strides[side]], bytes),
    };
    of_lines.min(of_tiles)
}
