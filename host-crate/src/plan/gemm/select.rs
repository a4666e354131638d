//! Chooses the candidate with the lowest estimate, and then settles its splits, which the bound on long sums may raise.

use super::candidates::{Cutter, candidates, splittable, suitable_kernels};
use super::config::Config;
use super::cost;
use super::kernel::Kernel;
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::product::Product;
use warpfold_kernels::gemm::Mainloop;

/// The best way to run a product, either as it is or `transposed`.
pub fn best<'a>(plan: &mut Plan, product: &'a Product, transposed: &'a Product) -> Planned<Config<'a>> {
    let mut configs = candidates(plan, product);
    if product.pixels().is_none() {
        configs.extend(candidates(plan, transposed));
    }
    let is_launchable = |config: &Config| plan.has_launches(config.most_launches());
    if configs.iter().any(is_launchable) {
        configs.retain(is_launchable);
    }
    plan.preference.narrow(&mut configs, |config| config.kernel.point.name);

    // Only an implicit GEMM can be left with no candidate. The refusal tells its convolution which way to cut itself.
    let is_long = plan.chain_bound.is_some_and(|bound| product.k.len > bound);
    let fastest =
        fastest(plan, configs).ok_or(if is_long { Refusal::LongChain } else { Refusal::TooLarge })?;
    let properties = plan.properties;
    let cycles = |splits| cost::estimate(&properties, &fastest.split(splits)).cycles;
    Ok(fastest.split(splittable(plan, &fastest).settle(plan, fastest.splits(), cycles)))
}

/// The FMA kernel to run in place of a bf16x3 one. It has the same splits, so that one reduction serves both.
pub fn fallback(plan: &Plan, product: &Product, k_per_split: u64) -> Kernel {
    let kernels = suitable_kernels(plan, product).filter(|kernel| kernel.traits.mainloop == Mainloop::Fma);
    let configs = kernels.map(|kernel| Config {
        product,
        kernel,
        chunk: Cutter::new(product, kernel).whole(),
        k_per_split,
    });
    fastest(plan, configs).expect("some FMA kernel takes any strides").kernel
}

fn fastest<'a>(plan: &Plan, configs: impl IntoIterator<Item = Config<'a>>) -> Option<Config<'a>> {
    let scored = configs.into_iter().map(|config| (cost::estimate(&plan.properties, &config).cycles, config));
    scored.min_by(|(one, _), (other, _)| one.total_cmp(other)).map(|(_, config)| config)
}
