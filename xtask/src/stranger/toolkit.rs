//! As much of a CUDA toolkit as matters to us: a `libcuda.so` that has every driver function, and fails in each.

use crate::{output_of, root, run};
use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn stubs(toolkit: &Path) -> PathBuf {
    toolkit.join("lib64/stubs")
}

/// With no `real_stub` it builds a stand-in, whose functions give the code in `DRIVER_CODE` if that is set.
pub fn install(toolkit: &Path, real_stub: Option<&Path>) -> Result<()> {
    fs::create_dir_all(stubs(toolkit))?;
    let library = stubs(toolkit).join("libcuda.so");
    match real_stub {
        Some(stub) => {
            _ = fs::copy(stub, &library).with_context(|| format!("cannot read {}", stub.display()))?
        }
        None => build_stand_in(&library)?,
    }
    // Container images often add this name, by which a running program finds the stub.
    Ok(fs::hard_link(&library, library.with_extension("so.1"))?)
}

/// The driver functions that cust declares, read from its source so that one that we forgot is among them.
pub fn functions_of_cust() -> Result<Vec<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args([
        "metadata",
        "--locked",
        "--format-version=1",
        "--filter-platform=host-tuple",
    ]);
    let metadata: Value = serde_json::from_str(&output_of(&mut cargo)?)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"] == "cust_raw");
    let manifest =
        package.and_then(|package| package["manifest_path"].as_str()).context("cannot find cust_raw")?;
    let bindings = fs::read_to_string(Path::new(manifest).with_file_name("src/cuda.rs"))?;
    let functions: Vec<String> = Regex::new(r"pub fn (cu\w+)\(")?
        .captures_iter(&bindings)
        .map(|function| function[1].into())
        .collect();
    ensure!(functions.iter().any(|name| name == "cuInit"), "cannot find the driver's functions in cust_raw");
    Ok(functions)
}

fn build_stand_in(library: &Path) -> Result<()> {
    const START: &str = include_str!("programs/driver.c");
    let others = functions_of_cust()?.into_iter().filter(|name| !START.contains(&format!(" {name}(")));
    let definitions: String = others.map(|name| format!("int {name}(void) {{ return code(); }}\n")).collect();
    let source = library.with_extension("c");
    fs::write(&source, format!("{START}{definitions}"))?;
    run(Command::new("cc")
        .args(["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o"])
        .arg(library)
        .arg(source))
}
