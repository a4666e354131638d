//! Turns the chosen [`Config`] into launches. For each chunk, those are the packing of its operands, the kernel, for
//! bf16x3 its fallback, and for split-K the reduction.

use super::config::Config;
use super::kernel::{Kernel, KernelEntry};
use super::pack::{self, Packing};
use super::{select, tma};
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::product::gathered::Implicit;
use crate::plan::product::{A, B, EXTENTS, Extents, INNER_BATCH, K, M, N, OUTER_BATCH, Product};
use crate::plan::split_k;
use std::rc::Rc;
use warpfold_kernels::conv::implicit::ImplicitParams;
use warpfold_kernels::gemm::GemmParams;
use warpfold_kernels::gemm::epilogue::Epilogue;
use warpfold_kernels::gemm::schedule::Schedule;

/// What runs in place of a bf16x3 product, if splitting its operands sets the flag.
struct Fallback {
    /// With its operands as they were.
    product: Product,
    flag: u64,
}

pub fn emit(plan: &mut Plan, config: &Config) -> Planned {
    let Some(Implicit { operands, input_side }) = &config.product.implicit else {
        return plan.scope(|plan| each_chunk(plan, config));
    };
    let fallback = operands.fallback.as_ref().map(|fallback| {
        let originals = Implicit { operands: Rc::clone(&fallback.originals), input_side: *input_side };
        Fallback {
            product: Product { implicit: Some(originals), ..config.product.clone() },
            flag: fallback.flag,
        }
    });
    multiply(plan, config, config.product, fallback)
}

fn each_chunk(plan: &mut Plan, config: &Config) -> Planned {
    let (Config { product, kernel, chunk, .. }, chunking) = (config, config.chunking());
    let packed_at = chunk.packed_bytes.map(|bytes| plan.reserve(bytes));
    let carry_at = plan.reserve(chunk.carry_bytes);
    let flag = kernel.is_bf16x3().then(|| pack::clear_fallback_flag(plan)).transpose()?;
    plan.check_launches(chunking.count())?;
    // Where in each operand the chunk that is now in scratch starts, so that none is packed twice in a row.
    let mut packed_corners = [None; 2];
    for corner in chunking.corners([0; EXTENTS], &[K, M, N, INNER_BATCH, OUTER_BATCH]) {
        let mut original = product.part(&corner, &chunking.extents_at(&corner));
        match chunking.round_at(&corner, &[K]) {
            round if chunk.carry_bytes > 0 => original.carry_in_scratch(carry_at, round),
            round => original.carry_in_output(round),
        }
        let mut part = Product { k_major: Some(chunk.loads.map(|load| load.k_major)), ..original.clone() };
        for side in [A, B].into_iter().filter(|&side| chunk.loads[side].is_packed) {
            let packing = Packing::new(product, kernel, side, chunk.loads[side].k_major, &chunk.extents);
            let start: Extents =
                std::array::from_fn(|axis| if packing.strides[axis] == 0 { 0 } else { corner[axis] });
            if packed_corners[side].replace(start) != Some(start) {
                packing.pack(plan, &original, packed_at[side], flag)?;
            }
            packing.redirect(&mut part, packed_at[side]);
        }
        multiply(plan, config, &part, flag.map(|flag| Fallback { product: original, flag }))?;
    }
    Ok(())
}

/// For one chunk, whose operands the kernel can load.
fn multiply(plan: &mut Plan, config: &Config, product: &Product, fallback: Option<Fallback>) -> Planned {
    let (k_per_split, splits) = (config.k_per_split, product.k.len.div_ceil(config.k_per_split));
    plan.scope(|plan| {
        let set_bytes = split_k::set_bytes(product.dtype, &product.extents());
        let partials = (splits > 1).then(|| plan.reserve(splits * set_bytes));
        let epilogue =
            partials.map_or(product.epilogue(), |address| split_k::partial_epilogue(product, address));
        let flag = fallback.as_ref().map_or(0, |fallback| fallback.flag);
        launch(plan, &config.kernel, product, k_per_split, epilogue, flag)?;
        if let Some(Fallback { product, .. }) = &fallback {
            launch(
                plan,
                &select::fallback(plan, product, k_per_split),
                product,
                k_per_split,
                epilogue,
                flag,
            )?;
        }
        partials.map_or(Ok(()), |address| split_k::reduce(plan, product, address, splits))
    })
}

fn launch(
    plan: &mut Plan,
    kernel: &Kernel,
    product: &Product,
    k_per_split: u64,
    epilogue: Epilogue,
    fallback_flag: u64,
) -> Planned {
    let batch = product.batch_axes().map(|axis| axis.len);
    let schedule = Schedule::new(product.sizes(), batch, kernel.cluster_tile(), k_per_split as u32)
        .ok_or(Refusal::TooLarge)?;
    let gemm = GemmParams { a: product.input(A), b: product.input(B), schedule, epilogue, fallback_flag };
    match kernel.entry {
        KernelEntry::Plain(entry) => plan.launch(entry, schedule.work_tiles.into(), gemm),
        KernelEntry::Implicit(entry) => {
            let Implicit { operands, input_side } =
                product.implicit.as_ref().expect("only such products suit it");
            let gathers =
                [A, B].map(|side| if side == *input_side { operands.input } else { operands.filters });
            plan.launch(entry, schedule.work_tiles.into(), ImplicitParams { gemm, gathers })
        }
        KernelEntry::Hopper(entry) => {
            // The kernel is persistent, so its grid is at most one wave.
            let cluster = u64::from(kernel.point.cluster);
            let clusters =
                (plan.properties.wave(kernel.point) / cluster).clamp(1, schedule.work_tiles.into());
            plan.launch(entry, clusters * cluster, tma::params(kernel, product, gemm))
        }
    }
}
