//! `assemble`: holds the committed PTX to the cards and drivers that it is not built for.

use crate::build_ptx;
use crate::compiler::{Compiler, Release};
use anyhow::{Result, ensure};
use rayon::prelude::*;
use regex_lite::Regex;

/// One card of each generation whose registers or instructions differ: GTX 10, and RTX 20 to 50.
const CARDS: [u32; 5] = [61, 75, 86, 89, 120];
/// The newest PTX that [`Release::Oldest`] reads. On such a driver, Hopper does without its own kernels.
const OLDEST_DRIVERS_PTX: &str = "8.0";

/// Assembles each kernel whose name starts with one of the `prefixes`, or with none every kernel.
pub fn check(prefixes: &[&str]) -> Result<()> {
    let compiler = Compiler::set_up()?;
    let header = Regex::new(r"\.version (\S+)\n\.target sm_(\w+)")?;
    let mut files = build_ptx::committed()?;
    files.retain(|name, _| prefixes.is_empty() || prefixes.iter().any(|prefix| name.starts_with(prefix)));
    // The file of primitives has no header, and is not a kernel.
    let kernels: Vec<_> =
        files.iter().filter_map(|(name, ptx)| Some((name, ptx, header.captures(ptx)?.extract().1))).collect();
    ensure!(!kernels.is_empty(), "no kernel's name starts with {}", prefixes.join(" or "));

    let faults = kernels.par_iter().with_max_len(1).flat_map_iter(|&(name, ptx, [version, target])| {
        let mut faults = Vec::new();
        if target != "90a" || version <= OLDEST_DRIVERS_PTX {
            let outcome = compiler.assembler(Release::Oldest).assemble(name, ptx, target);
            faults.extend(outcome.err().map(|error| format!("with CUDA 12.0, {error}")));
        }
        // `sm_90a` is no number, and runs on no other card.
        for card in CARDS.into_iter().filter(|&card| target.parse().is_ok_and(|oldest: u32| oldest <= card)) {
            faults.extend(match compiler.assembler(Release::Newest).assemble(name, ptx, &card.to_string()) {
                Ok(usage) => usage.fault().map(|fault| format!("{name} on sm_{card}: {fault}")),
                Err(error) => Some(error.to_string()),
            });
        }
        faults
    });
    let count = faults.inspect(|fault| println!("{fault}")).count();
    ensure!(count == 0, "{count} faults in {} kernels", kernels.len());
    println!("{} kernels assemble with CUDA 12.0, and with no spills for sm_{CARDS:?}", kernels.len());
    Ok(())
}
