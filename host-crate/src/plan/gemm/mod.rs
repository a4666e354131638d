//! Plans matrix products: lists the legal configurations, scores them, and launches the best.

mod cost;
pub mod product;

pub use product::{Precision, Product, Scaling};

use super::{Plan, Planned, TooLarge, axes, entry, floor_power_of_two};
use product::{A, B, OUT};
use warpfold_kernels::catalog::{FINISH, FMA, GEMV};
use warpfold_kernels::gemm::epilogue::Epilogue;
use warpfold_kernels::gemm::finish::{self, FinishParams};
use warpfold_kernels::gemm::schedule::Schedule;
use warpfold_kernels::gemm::{BATCH_AXES, GemmParams, GemmTraits, Matrix, Pipeline};
use warpfold_kernels::index::Divisor64;
use warpfold_kernels::kernel::Entry;

/// A kernel counts k in 32 bits.
const LONGEST_SPLIT: u64 = 1 << 30;

/// One legal way to run a product.
#[derive(Clone, Copy)]
struct Configuration<'a> {
    /// The product as it was given, or transposed.
    product: &'a Product,
    kernel: &'static Entry<GemmParams, GemmTraits>,
    splits: u64,
    k_per_split: u64,
}

pub fn kernels() -> impl Iterator<Item = &'static Entry<GemmParams, GemmTraits>> {
    FMA.iter().chain(GEMV)
}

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
            finish(plan, &part, 0, 0)?;
        } else {
            multiply(plan, &part)?;
        }
    }
    Ok(())
}

fn multiply(plan: &mut Plan, product: &Product) -> Planned {
    let transposed = product.transposed();
    let mut legal: Vec<_> =
        [product, &transposed].into_iter().flat_map(|way| configurations(plan, way)).collect();
    let is_preferred = |option: &Configuration| plan.preference.kernel == Some(option.kernel.point.name);
    if legal.iter().any(is_preferred) {
        legal.retain(is_preferred);
    }
    let scored = legal.into_iter().map(|option| (cost::cycles(&plan.facts, &option), option));
    let (_, best) = scored.min_by(|x, y| x.0.total_cmp(&y.0)).ok_or(TooLarge)?;
    launch(plan, &best)
}

fn configurations<'a>(plan: &Plan, product: &'a Product) -> Vec<Configuration<'a>> {
    let [m, n, k] = product.sizes();
    let fits = |kernel: &&Entry<GemmParams, GemmTraits>| {
        let GemmTraits { pipeline, kind, access, .. } = kernel.traits;
        let loads = |operand| access == 1 || product.is_in_runs_of(operand, access.into());
        let shape_suits = (pipeline == Pipeline::Fma || m == 1) && loads(A) && loads(B);
        kind == product.kind && plan.facts.can_run(&kernel.point) && shape_suits
    };
    let most_splits = (plan.scratch_left() / partial_bytes(product)).max(1);
    let mut options = Vec::new();
    for kernel in kernels().filter(fits) {
        let [rows, columns, depth] = kernel.traits.tile.map(u64::from);
        let tiles = m.div_ceil(rows) * n.div_ceil(columns) * product.matrices();
        let slots = u64::from(plan.facts.multiprocessors * plan.facts.resident_blocks(&kernel.point));
        // Splits that just fill a part of a wave, or whole waves.
        let filling =
            [0, slots / 4, slots / 2, slots, 2 * slots, 3 * slots, 4 * slots].map(|jobs| jobs / tiles);
        let mut previous = 0;
        for wanted in filling {
            let wanted = plan.preference.splits.map_or(wanted, u64::from).clamp(1, most_splits);
            let k_per_split = k.div_ceil(wanted).next_multiple_of(depth).min(LONGEST_SPLIT);
            let splits = k.div_ceil(k_per_split);
            if splits != previous && splits <= most_splits && tiles.saturating_mul(splits) <= i32::MAX as u64
            {
                options.push(Configuration { product, kernel, splits, k_per_split });
            }
            previous = splits;
        }
    }
    options
}

/// The size of one split's partial sums.
fn partial_bytes(product: &Product) -> u64 {
    quads(product).saturating_mul(4 * product.kind.accumulator().bytes() as u64)
}

fn quads(product: &Product) -> u64 {
    product.n.len.div_ceil(4) * product.m.len * product.matrices()
}

fn launch(
    plan: &mut Plan,
    &Configuration { product, kernel, splits, k_per_split }: &Configuration,
) -> Planned {
    let ([rows, columns, _], batch) = (kernel.traits.tile, product.batch_axes().map(|axis| axis.len));
    let schedule =
        Schedule::new(product.sizes(), batch, [rows, columns], k_per_split as u32).ok_or(TooLarge)?;
    let params = |epilogue| GemmParams { a: product.input(A), b: product.input(B), schedule, epilogue };
    if splits == 1 {
        return plan.launch(kernel, schedule.jobs.into(), params(product.epilogue()));
    }
    plan.scope(|plan| {
        let partials = plan.reserve(splits * partial_bytes(product));
        plan.launch(kernel, schedule.jobs.into(), params(partial_epilogue(product, partials)))?;
        finish(plan, product, partials, splits)
    })
}

/// Stores bare sums, laid out as [`FinishParams::partials`] describes.
fn partial_epilogue(product: &Product, address: u64) -> Epilogue {
    let row_stride = product.n.len.next_multiple_of(4) as i64;
    let matrix = row_stride * product.m.len as i64;
    let batch_strides = [matrix, matrix * product.batch_axes()[0].len as i64];
    let out = Matrix { address, row_stride, column_stride: 1, batch_strides, vectors: true, row_major: true };
    Epilogue {
        out,
        split_stride: 4 * quads(product) as i64,
        alpha: 1.0,
        wide: true,
        plain: true,
        ..Epilogue::default()
    }
}

/// Adds up partial sums, and runs the product's epilogue on them.
fn finish(plan: &mut Plan, product: &Product, partials: u64, splits: u64) -> Planned {
    let (quads, threads) = (quads(product), u64::from(finish::THREADS));
    // Threads share an output's splits only while that adds to the threads that the device has work for.
    let spare = u64::from(plan.facts.multiprocessors) * 4 * threads / quads;
    let sharing =
        splits.div_ceil(finish::IN_FLIGHT.into()).next_power_of_two().min(floor_power_of_two(spare));
    let across = threads / sharing.min(threads / 4);
    let params = FinishParams {
        partials,
        splits: splits as u32,
        across_bits: across.ilog2(),
        quads,
        columns: product.n.len,
        row_quads: Divisor64::new(product.n.len.div_ceil(4)),
        rows: Divisor64::new(product.m.len),
        first_batch_axis: Divisor64::new(product.batch_axes()[0].len),
        epilogue: product.epilogue(),
    };
    plan.launch(entry(FINISH, product.kind), quads.div_ceil(across), params)
}
