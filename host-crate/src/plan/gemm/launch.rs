//! Launches a product whose operands the kernel can load, with a second launch if k is split.

use super::options::{Configuration, Kernel, KernelEntry, kernels};
use super::pieces::Cutter;
use super::product::{A, B, Extents};
use super::{Product, cost, hopper};
use crate::plan::{Plan, Planned, Refusal, entry, floor_power_of_two};
use warpfold_kernels::catalog::{SPLIT_K, SPLIT_K_SM90};
use warpfold_kernels::conv::implicit::ImplicitParams;
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::epilogue::Epilogue;
use warpfold_kernels::gemm::schedule::Schedule;
use warpfold_kernels::gemm::split_k::{self, SplitKParams};
use warpfold_kernels::gemm::{GemmParams, Mainloop, Matrix};
use warpfold_kernels::index::FastDivmod64;

/// What runs in place of a split product, if splitting sets the fallback flag.
pub struct Fallback<'a> {
    /// With its operands as they were.
    pub product: &'a Product,
    pub fallback_flag: u64,
}

/// The size of one split's partial sums.
pub fn partial_bytes(dtype: DType, &[m, n, _, inner, outer]: &Extents) -> u64 {
    (n.next_multiple_of(4) * m * inner * outer).saturating_mul(dtype.accumulator().bytes() as u64)
}

pub fn multiply(
    plan: &mut Plan,
    product: &Product,
    kernel: &Kernel,
    k_per_split: u64,
    fallback: Option<Fallback>,
) -> Planned {
    let splits = product.k.len.div_ceil(k_per_split);
    plan.scope(|plan| {
        let each = partial_bytes(product.dtype, &product.extents());
        let partials = (splits > 1).then(|| plan.reserve(splits * each));
        let epilogue = partials.map_or(product.epilogue(), |address| partial_epilogue(product, address));
        let fallback_flag = fallback.as_ref().map_or(0, |fallback| fallback.fallback_flag);
        let run = |plan: &mut Plan, product: &Product, kernel: &Kernel| {
            let batch = product.batch_axes().map(|axis| axis.len);
            let schedule = Schedule::new(product.sizes(), batch, kernel.cluster_tile(), k_per_split as u32)
                .ok_or(Refusal::TooLarge)?;
            let params =
                GemmParams { a: product.input(A), b: product.input(B), schedule, epilogue, fallback_flag };
            match kernel.entry {
                KernelEntry::Plain(entry) => plan.launch(entry, schedule.work_tiles.into(), params),
                KernelEntry::Implicit(entry) => {
                    let (gathered, side) = product.gathered.as_ref().expect("only such products suit it");
                    let gathers = [gathered.gathers[*side], gathered.gathers[1 - side]];
                    plan.launch(entry, schedule.work_tiles.into(), ImplicitParams { gemm: params, gathers })
                }
                KernelEntry::Hopper(entry) => hopper::launch(plan, entry, product, params),
            }
        };
        run(plan, product, kernel)?;
        if let Some(Fallback { product, .. }) = fallback {
            run(plan, product, &fastest_fma(plan, product, k_per_split))?;
        }
        partials.map_or(Ok(()), |address| finish(plan, product, address, splits))
    })
}

fn fastest_fma(plan: &Plan, product: &Product, k_per_split: u64) -> Kernel {
    let cycles = |&kernel: &Kernel| {
        let option =
            Configuration { product, kernel, pieces: Cutter::new(product, kernel).whole(), k_per_split };
        cost::estimate(&plan.properties, &option).cycles
    };
    let legal =
        kernels().filter(|kernel| kernel.traits.mainloop == Mainloop::Fma && kernel.suits(plan, product));
    legal.min_by(|x, y| cycles(x).total_cmp(&cycles(y))).expect("some FMA kernel takes any strides")
}

/// The groups of four sums in one split.
fn vec4s(product: &Product) -> u64 {
    product.n.len.div_ceil(4) * product.m.len * product.matrices()
}

/// Stores bare sums, laid out as [`SplitKParams::partials`] describes.
fn partial_epilogue(product: &Product, address: u64) -> Epilogue {
    let row_stride = product.n.len.next_multiple_of(4) as i64;
    let matrix = row_stride * product.m.len as i64;
    let batch_strides = [matrix, matrix * product.batch_axes()[0].len as i64];
    let out = Matrix { address, row_stride, column_stride: 1, batch_strides, vectors: true, k_major: true };
    Epilogue {
        out,
        split_stride: 4 * vec4s(product) as i64,
        alpha: 1.0,
        wide: true,
        plain: true,
        ..Epilogue::default()
    }
}

/// Adds up partial sums, and runs the product's epilogue on them.
pub fn finish(plan: &mut Plan, product: &Product, partials: u64, splits: u64) -> Planned {
    let (vec4s, threads) = (vec4s(product), u64::from(split_k::THREADS));
    // Threads share an output's splits only while that adds to the threads that the device has work for.
    let spare = u64::from(plan.properties.multiprocessors) * 4 * threads / vec4s;
    let sharing =
        splits.div_ceil(split_k::IN_FLIGHT.into()).next_power_of_two().min(floor_power_of_two(spare));
    let across = threads / sharing.min(threads / 4);
    let params = SplitKParams {
        partials,
        splits: splits as u32,
        across_bits: across.ilog2(),
        vec4s,
        columns: product.n.len,
        row_vec4s: FastDivmod64::new(product.n.len.div_ceil(4)),
        rows: FastDivmod64::new(product.m.len),
        first_batch_axis: FastDivmod64::new(product.batch_axes()[0].len),
        epilogue: product.epilogue(),
    };
    let overlapping =
        SPLIT_K_SM90.iter().find(|row| row.traits == product.dtype && plan.properties.can_run(&row.point));
    plan.launch(overlapping.unwrap_or(entry(SPLIT_K, product.dtype)), vec4s.div_ceil(across), params)
}
