//! Plans matrix products: lists the legal configurations, scores them, and launches the best.

mod cost;
mod hopper;
mod launch;
mod options;
mod pack;
pub mod product;

pub use cost::Estimate;
pub use options::kernels;
pub use product::{Precision, Product, Scaling};

use super::{Plan, Planned, TooLarge, axes};
use options::Configuration;
use product::OUT;
use warpfold_kernels::gemm::BATCH_AXES;

pub fn product(plan: &mut Plan, mut whole: Product) -> Planned {
    whole.simplify();
    let (batch, positions) = axes::peel(std::mem::take(&mut whole.batch), BATCH_AXES);
    for position in positions {
        let mut part = Product { batch: batch.clone(), ..whole };
        part.advance(position);
        // Kernels store along n.
        if part.n.len == 1 || (part.m.len > 1 && part.m.strides[OUT].abs() < part.n.strides[OUT].abs()) {
            part = part.transposed();
        }
        if part.k.len == 0 || part.scaling.alpha == 0.0 {
            // As in BLAS, the operands are not read, and neither is alpha.
            part.scaling.alpha = 0.0;
            launch::finish(plan, &part, 0, 0)?;
        } else {
            multiply(plan, &part)?;
        }
    }
    Ok(())
}

fn multiply(plan: &mut Plan, product: &Product) -> Planned {
    let transposed = product.transposed();
    let mut legal = options::legal(plan, product);
    legal.extend(options::legal(plan, &transposed));
    let is_preferred = |option: &Configuration| plan.preference.kernel == Some(option.kernel.point.name);
    if legal.iter().any(is_preferred) {
        legal.retain(is_preferred);
    }
    let scored = legal.into_iter().map(|option| (cost::estimate(&plan.facts, &option), option));
    let (estimate, best) = scored.min_by(|x, y| x.0.cycles.total_cmp(&y.0.cycles)).ok_or(TooLarge)?;
    plan.estimate += estimate;
    plan.scope(|plan| pack::multiply_in_pieces(plan, &best))
}
