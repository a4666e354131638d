//! Plans matrix products: lists the legal configurations, scores them, and launches the best.

pub mod cost;
pub mod gathered;
mod hopper;
mod launch;
mod options;
pub mod pack;
mod pieces;
pub mod product;

pub use cost::Estimate;
pub use options::{KernelEntry, feeds, kernels};
pub use product::{Precision, Product, Scaling};

use super::many_axes::{self, Access, Operand};
use super::{Plan, Planned, Refusal};
use launch::Fallback;
use options::Configuration;
use product::{A, B, CARRY, OUT};
use std::rc::Rc;
use warpfold_kernels::gemm::BATCH_AXES;

pub fn product(plan: &mut Plan, mut whole: Product) -> Planned {
    whole.simplify();
    // As in BLAS, the operands are then not read.
    let multiplies = whole.k.len > 0 && whole.scaling.alpha != 0.0;
    let operands = std::array::from_fn(|operand| {
        let access = match operand {
            OUT if whole.scaling.beta == 0.0 => Access::Write,
            OUT => Access::ReadAndWrite,
            _ => Access::Read,
        };
        let is_used = if matches!(operand, A | B) { multiplies } else { whole.addresses[operand] != 0 };
        is_used.then(|| Operand { item: whole.first_matrix(operand), access })
    });
    many_axes::walk(plan, std::mem::take(&mut whole.batch), BATCH_AXES, operands, |plan, batch, matrices| {
        let mut part = Product { batch, ..whole.clone() };
        for (operand, matrix) in matrices.iter().enumerate() {
            matrix.iter().for_each(|matrix| part.set_first_matrix(operand, matrix));
        }
        // Kernels store along n.
        if part.n.len == 1 || (part.m.len > 1 && part.m.strides[OUT].abs() < part.n.strides[OUT].abs()) {
            part = part.transposed();
        }
        if multiplies {
            return multiply(plan, &part);
        }
        // With no sums to scale, not even an infinite alpha has an effect.
        part.scaling.alpha = if part.addresses[CARRY] == 0 { 0.0 } else { part.scaling.alpha };
        let outputs = (part.m.len * part.n.len * part.matrices()) as usize;
        plan.charge_pass(outputs.saturating_mul(2 * part.dtype.accumulator().bytes()), outputs)?;
        launch::finish(plan, &part, 0, 0)
    })
}

/// For a product that has some k, and no more batch axes than a kernel walks.
pub fn multiply(plan: &mut Plan, product: &Product) -> Planned {
    let transposed = product.transposed();
    let mut legal = options::legal(plan, product);
    if product.pixels().is_none() {
        legal.extend(options::legal(plan, &transposed));
    }
    // Only an implicit GEMM can be left with no option. It cannot be cut here, but its convolution can.
    let is_long = plan.chain_bound.is_some_and(|bound| product.k.len > bound);
    let refusal = if is_long { Refusal::LongChain } else { Refusal::TooLarge };
    let is_launchable =
        |option: &Configuration| plan.has_launches(option.pieces.most_launches(option.product));
    if legal.iter().any(is_launchable) {
        legal.retain(is_launchable);
    }
    plan.preference.narrow(&mut legal, |option| option.kernel.point.name);
    let properties = plan.properties;
    let scored = legal.into_iter().map(|option| (cost::estimate(&properties, &option).cycles, option));
    let (_, fastest) = scored.min_by(|x, y| x.0.total_cmp(&y.0)).ok_or(refusal)?;
    let cycles = |splits| cost::estimate(&properties, &fastest.split(splits)).cycles;
    let best = fastest.split(fastest.sums(plan).settle(plan, fastest.splits(), cycles));
    plan.charge(cost::estimate(&properties, &best))?;
    let Some((gathered, side)) = &best.product.gathered else {
        return plan.scope(|plan| pieces::multiply(plan, &best));
    };
    let originals = gathered.fallback.as_ref().map(|(originals, fallback_flag)| {
        (Product { gathered: Some((Rc::clone(originals), *side)), ..best.product.clone() }, *fallback_flag)
    });
    let fallback = originals
        .as_ref()
        .map(|(product, fallback_flag)| Fallback { product, fallback_flag: *fallback_flag });
    launch::multiply(plan, best.product, &best.kernel, best.k_per_split, fallback)
}
