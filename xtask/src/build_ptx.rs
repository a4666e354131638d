//! `build-ptx`: compiles the kernel families, and updates or checks `host-crate/ptx`.

use crate::compiler::Compiler;
use crate::{module, primitives, root};
use anyhow::{Result, ensure};
use miniz_oxide::deflate::compress_to_vec;
use regex_lite::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

/// Of all the PTX, deflated as the host crate embeds it. A published crate may take 10 MB in all.
const SIZE_LIMIT: usize = 7_000_000;

/// A Hopper kernel is assembled in these variants. Each flag is set in one and clear in another, and all have the
/// epilogues that take the most registers.
const HOPPER_VARIANTS: [u32; 3] = [0x2220_2124, 0x1131_003b, 0x4221_2221];
/// A window kernel's that take the most registers: nine slots of separate loads, with weights or with wide winners.
const WINDOW_VARIANTS: [u32; 4] = [0x2_2055, 0x2_202d, 0x2_2052, 0x2_2050];
/// A row kernel's that take the most registers: batches of parameters with either kind of load, and a residual and a
/// curve with vectors and without.
const ROW_VARIANTS: [u32; 4] = [0x17f, 0x177, 0x6ff, 0x2b3];

/// An attention kernel's, with every step: plain, with the mask that takes the most registers, and with another.
const ATTENTION_VARIANTS: [u32; 3] = [0x10_1000, 0x10_1027, 0x10_101e];

/// File contents by kernel name.
type Files = BTreeMap<String, String>;

/// A feature of the device manifest that selects some entry points.
struct Family {
    name: String,
    /// As in `sm_52` or `sm_90a`, without the prefix.
    architecture: String,
}

/// Rewrites the files that differ from a fresh build.
pub fn update(names: &[&str]) -> Result<()> {
    let (fresh, stale) = compare(names)?;
    for name in &stale {
        let path = folder().join(format!("{name}.ptx"));
        match fresh.get(name) {
            Some(ptx) => fs::write(path, ptx)?,
            None => fs::remove_file(path)?,
        }
    }
    println!("{} kernels built, {} files changed", fresh.len(), stale.len());
    Ok(())
}

/// Fails if any file differs from a fresh build.
pub fn check(names: &[&str]) -> Result<()> {
    let (fresh, stale) = compare(names)?;
    ensure!(stale.is_empty(), "the committed PTX is out of date; run `cargo xtask build-ptx`: {stale:?}");
    println!("{} kernels match their committed PTX", fresh.len());
    Ok(())
}

/// A fresh build, and the kernels whose file is different, missing or left over.
fn compare(names: &[&str]) -> Result<(Files, BTreeSet<String>)> {
    let mut files = committed()?;
    let fresh = build(names)?;
    let changed = fresh.iter().filter(|&(name, ptx)| files.get(name) != Some(ptx));
    let mut stale: BTreeSet<String> = changed.map(|(name, _)| name.clone()).collect();
    if names.is_empty() {
        stale.extend(files.keys().filter(|name| !fresh.contains_key(*name)).cloned());
        files.clear();
    }
    files.extend(fresh.clone());
    let size: usize = files.values().map(|ptx| compress_to_vec(ptx.as_bytes(), 6).len()).sum();
    ensure!(size < SIZE_LIMIT, "the PTX takes {size} bytes compressed, over the limit of {SIZE_LIMIT}");
    Ok((fresh, stale))
}

fn build(names: &[&str]) -> Result<Files> {
    let mut families = families()?;
    let known: Vec<&str> = families.iter().map(|family| family.name.as_str()).collect();
    for name in names {
        ensure!(known.contains(name), "no family is called {name}; there are {}", known.join(", "));
    }
    families.retain(|family| names.is_empty() || names.contains(&family.name.as_str()));

    let compiler = Compiler::set_up()?;
    let work = root().join("target/ptx");
    fs::create_dir_all(&work)?;
    let mut files = Files::new();
    let mut faults = Vec::new();
    for Family { name, architecture } in &families {
        println!("{name} (sm_{architecture})");
        let compiled = compiler.compile(name, architecture, &work)?;
        if name == primitives::NAME {
            let path = work.join(format!("{name}.ptx"));
            // They need only assemble, since libdevice's slow paths have local arrays. `PackPair` needs sm_80.
            let declared = primitives::with_placeholders_declared(&compiled)?;
            fs::write(&path, declared.replace(&format!(".target sm_{architecture}"), ".target sm_80"))?;
            compiler.report(&path, "80")?;
            files.insert(name.clone(), primitives::cut(&compiled)?);
            continue;
        }
        for (kernel, ptx) in module::split(&compiled)? {
            let path = work.join(format!("{kernel}.ptx"));
            let assemble = |text: String| {
                fs::write(&path, text)?;
                compiler.assemble(&path, architecture)
            };
            let registers = if ptx.contains("%give") {
                assemble(primitives::with_placeholders_declared(&ptx)?)
            } else if ptx.contains("%variant") {
                let variants = match name.as_str() {
                    "hopper" => &HOPPER_VARIANTS[..],
                    "attention_sm80" | "attention_sm90" => &ATTENTION_VARIANTS,
                    "window" => &WINDOW_VARIANTS,
                    _ => &ROW_VARIANTS,
                };
                let mut samples =
                    variants.iter().map(|variant| ptx.replace("%variant", &variant.to_string()));
                samples.try_fold(0, |most, text| Ok(most.max(assemble(text)?)))
            } else {
                assemble(ptx.clone())
            };
            match registers {
                Ok(registers) => {
                    println!("  {kernel:<32} {registers:>3} registers {:>4} kB", ptx.len() / 1000)
                }
                Err(fault) => faults.push(fault.to_string()),
            }
            files.insert(kernel, ptx);
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(files)
}

/// The features of the form `family = ["sm52"]`.
fn families() -> Result<Vec<Family>> {
    let manifest = fs::read_to_string(root().join("kernels-crate/device/Cargo.toml"))?;
    let feature = Regex::new(r#"(?m)^(\w+) = \["sm(\w+)"\]"#)?;
    let found = feature.captures_iter(&manifest).filter(|line| !line[1].starts_with("sm"));
    Ok(found.map(|line| Family { name: line[1].into(), architecture: line[2].into() }).collect())
}

fn folder() -> PathBuf {
    root().join("host-crate/ptx")
}

fn committed() -> Result<Files> {
    let mut files = Files::new();
    fs::create_dir_all(folder())?;
    for entry in fs::read_dir(folder())? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".ptx")) {
            files.insert(name.to_owned(), fs::read_to_string(&path)?);
        }
    }
    Ok(files)
}
