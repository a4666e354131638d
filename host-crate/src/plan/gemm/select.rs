//! Chooses the candidate with the lowest estimate, and then settles its splits, which the bound on long sums may raise.

use super::candidates::{candidates, splittable};
use super::config::Config;
use super::cost;
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::product::Product;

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

fn fastest<'a>(plan: &Plan, configs: impl IntoIterator<Item = Config<'a>>) -> Option<Config<'a>> {
    let scored = configs.into_iter().map(|config| (cost::estimate(&plan.properties, &config).cycles, config));
    scored.min_by(|(one, _), (other, _)| one.total_cmp(other)).map(|(_, config)| config)
}
