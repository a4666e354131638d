//! Compresses the committed PTX for embedding, and lets `cust` link with no CUDA installed.

#[path = "build/linking.rs"]
mod linking;

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=ptx");
    println!("cargo::rustc-check-cfg=cfg(cuda)");
    // The same condition as on the dependencies in Cargo.toml.
    let (system, processor) = (env::var("CARGO_CFG_TARGET_OS")?, env::var("CARGO_CFG_TARGET_ARCH")?);
    let supported =
        matches!((&*system, &*processor), ("linux", "x86_64" | "aarch64") | ("windows", "x86_64"));
    if !supported || env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return Ok(());
    }
    println!("cargo::rustc-cfg=cuda");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("Cargo did not set OUT_DIR")?);
    if system == "windows" { linking::answer_cuda_lib(&out) } else { linking::answer_lcuda(&out) }?;

    let mut files =
        fs::read_dir("ptx")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let mut table = String::from("&[\n");
    for path in files {
        let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".ptx")) else {
            continue;
        };
        fs::write(out.join(name), miniz_oxide::deflate::compress_to_vec(&fs::read(&path)?, 6))?;
        writeln!(table, r#"("{name}", include_bytes!(concat!(env!("OUT_DIR"), "/{name}"))),"#)?;
    }
    Ok(fs::write(out.join("ptx.rs"), table + "]")?)
}
