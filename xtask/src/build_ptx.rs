//! `build-ptx`: compiles the kernel families, and updates or checks `host-crate/ptx`.

use crate::assembler::{Assembler, oldest_version, with_version};
use crate::compiler::{Compiler, Release};
use crate::{module, primitives, root};
use anyhow::{Result, bail, ensure};
use miniz_oxide::deflate::compress_to_vec;
use rayon::prelude::*;
use regex_lite::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Of all the PTX, deflated as the host crate embeds it. A published crate may take 10 MB in all.
const SIZE_LIMIT: usize = 7_500_000;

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
    let (assembler, mut files, mut faults) =
        (compiler.assembler(Release::Compilers), Files::new(), Vec::new());
    for Family { name, architecture } in &families {
        println!("{name} (sm_{architecture})");
        let compiled = compiler.compile(name, architecture, &work)?;
        if name == primitives::NAME {
            // They need only assemble, since libdevice's slow paths have local arrays. `PackPair` needs sm_80.
            let as_joined = compiled.replace(&format!(".target sm_{architecture}"), ".target sm_80");
            assembler.assemble(name, &with_version(&as_joined, oldest_version("80"))?, "80")?;
            files.insert(name.clone(), primitives::cut(&compiled)?);
            continue;
        }
        let mut kernels = module::split(&compiled)?;
        let outcomes =
            kernels.par_iter_mut().map(|(kernel, ptx)| finish(&assembler, kernel, ptx, architecture, &work));
        faults.par_extend(outcomes.filter_map(|outcome| Some(outcome.err()?.to_string())));
        files.extend(kernels);
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(files)
}

/// Gives a kernel its version of PTX, and checks that it assembles cleanly. A copy stays in `work`, to be looked at.
fn finish(
    assembler: &Assembler,
    kernel: &str,
    ptx: &mut String,
    architecture: &str,
    work: &Path,
) -> Result<()> {
    let outcome = assembler.assemble_with_oldest_version(kernel, ptx, architecture);
    fs::write(work.join(format!("{kernel}.ptx")), &ptx)?;
    let usage = outcome?;
    println!("  {kernel:<32} {:>3} registers {:>4} kB", usage.registers, ptx.len() / 1000);
    usage.fault().map_or(Ok(()), |fault| bail!("{kernel} on sm_{architecture}: {fault}"))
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

pub fn committed() -> Result<Files> {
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
