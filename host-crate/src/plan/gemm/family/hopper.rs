//! The mainloop on TMA and `wgmma`.

use super::traits::{Family, KIteration};
use crate::plan::builder::Plan;
use crate::plan::calibration::{Calibration, Cycles, Latencies};
use crate::plan::gemm::config::{Config, LONGEST_AXIS, Load};
use crate::plan::gemm::kernel::Kernel;
use crate::plan::gemm::tma;
use crate::plan::product::{A, B, Product};
use warpfold_kernels::gemm::format::STEP_BYTES;
use warpfold_kernels::gemm::hopper::loader::SLAB_ROWS;
use warpfold_kernels::gemm::hopper::params::StoreMode;
use warpfold_kernels::hw::MmaType;

/// For the bound on long sums, bf16x3 counts as one rounding in this many k. It really rounds once in 32, but its FMA
/// fallback shares its splits and rounds at every k. This holds the fallback to four times the usual bound, and leaves
/// a layer of a thousand channels unsplit.
const BF16X3_K_PER_ADDITION: u64 = 4;

pub struct Hopper;

impl Family for Hopper {
    fn suits(&self, _plan: &Plan, _kernel: &Kernel, product: &Product) -> bool {
        product.extents().iter().all(|&len| len <= LONGEST_AXIS / 2)
            && (product.pixels().is_none() || tma::store_mode(product) == StoreMode::Pixels)
    }

    fn load(&self, kernel: &Kernel, product: &Product, side: usize) -> Load {
        // `wgmma` reads only K-major TF32 from shared memory. `a` can go through registers instead, and `b` cannot.
        let is_k_major = product.input(side).k_major;
        let k_major = is_k_major || (side == B && kernel.traits.mma_type == Some(MmaType::Tf32));
        Load {
            is_packed: kernel.is_bf16x3() || k_major != is_k_major || !tma::can_load(product, side),
            k_major,
        }
    }

    fn additions_per_iteration(&self, kernel: &Kernel) -> u64 {
        let k_per_wgmma = u64::from(STEP_BYTES / kernel.term_bytes());
        kernel.block_k() / if kernel.is_bf16x3() { BF16X3_K_PER_ADDITION } else { k_per_wgmma }
    }

    fn computing(&self, iteration: &KIteration) -> Cycles {
        let constants = iteration.constants();
        let overhead = match iteration.config.kernel.traits.stages {
            2 => constants.wgmma_two_stage_overhead,
            _ if goes_through_registers(iteration.config) => constants.wgmma_register_overhead,
            _ => constants.wgmma_overhead,
        };
        overhead * iteration.at_peak + iteration.operand_bytes() / constants.wgmma_load_rate
    }

    fn loading(&self, iteration: &KIteration) -> Cycles {
        let kernel = &iteration.config.kernel;
        let [a, b] = [A, B].map(|side| Copies::new(iteration.config, side));
        // The blocks of a cluster share the loading of `b`.
        iteration.reading(a.rows + b.rows / f64::from(kernel.point.cluster))
            + iteration.constants().tma_zero_fill
                * f64::from(kernel.traits.terms)
                * (a.zero_rows + b.zero_rows)
    }

    fn alone(&self, iteration: &KIteration, busy: Cycles) -> Cycles {
        let constants = iteration.constants();
        let through_registers = goes_through_registers(iteration.config);
        busy.max(if through_registers { constants.wgmma_register_chain } else { constants.wgmma_chain })
    }

    fn prologue(&self, constants: &Calibration) -> Latencies {
        constants.persistent_prologue
    }

    fn has_fast_epilogue(&self, product: &Product) -> bool {
        tma::store_mode(product) != StoreMode::General
    }
}

/// Whether `a` is MN-major TF32, which the consumers must load into registers themselves.
fn goes_through_registers(config: &Config) -> bool {
    config.kernel.traits.mma_type == Some(MmaType::Tf32) && !config.chunk.loads[A].k_major
}

/// What TMA does for one operand's tile in a k-iteration.
struct Copies {
    /// The rows that it reads. A slab that lies wholly past the operand's end is loaded too, with other rows.
    rows: f64,
    /// The rows that it fills with zeros. These count only if the operand has one tile, so that every block meets them.
    zero_rows: f64,
}

impl Copies {
    fn new(Config { kernel, chunk, .. }: &Config, side: usize) -> Self {
        let (len, slab_rows) = (chunk.extents[side], u64::from(SLAB_ROWS));
        let box_rows = if chunk.loads[side].k_major { len.min(slab_rows) } else { slab_rows };
        let is_short = len < u64::from(kernel.cluster_tile()[side]);
        Self {
            rows: (u64::from(kernel.traits.tile.rows_of(side)) / slab_rows * len.min(slab_rows)) as f64,
            zero_rows: if is_short { (len.next_multiple_of(box_rows) - len) as f64 } else { 0.0 },
        }
    }
}
