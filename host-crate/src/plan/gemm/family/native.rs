//! The fast CPU device's product. Its estimates only have to rank it against emulated kernels, in a convolution.

use super::traits::{Family, KIteration};
use crate::plan::builder::Plan;
use crate::plan::calibration::Cycles;
use crate::plan::gemm::kernel::Kernel;
use crate::plan::product::{A, B, Product};

pub struct Native;

impl Family for Native {
    fn suits(&self, _plan: &Plan, _kernel: &Kernel, _product: &Product) -> bool {
        true
    }

    /// A k-iteration is summed from zero.
    fn additions_per_iteration(&self, _kernel: &Kernel) -> u64 {
        1
    }

    /// It does only what is inside the product.
    fn computing(&self, iteration: &KIteration) -> Cycles {
        let (tile, k) = (iteration.config.kernel.traits.tile, iteration.config.k_per_split as f64);
        let inside = iteration.rows_inside(A) * iteration.rows_inside(B) * iteration.block_k().min(k);
        iteration.at_peak * inside / f64::from(tile.m * tile.n * tile.k)
    }

    fn loading(&self, _iteration: &KIteration) -> Cycles {
        0.0
    }
}
