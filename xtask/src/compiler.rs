//! The rust-cuda compiler and `ptxas`, set up on demand from the recipe in `xtask/toolchain`.

use crate::assembler::Assembler;
use crate::{root, run};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// Of CUDA.
#[derive(Clone, Copy)]
pub enum Release {
    /// That of the oldest driver that warpfold accepts.
    Oldest,
    /// The one that the kernels are compiled with.
    Compilers,
    /// One that knows the newest cards.
    Newest,
}

pub struct Compiler {
    folder: PathBuf,
}

impl Compiler {
    /// Runs those steps of the recipe that are missing or have changed.
    pub fn set_up() -> Result<Self> {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = env::var_os("WARPFOLD_TOOLCHAIN")
            .map(PathBuf::from)
            .or_else(|| Some(cache?.join("warpfold/toolchain")))
            .context("no home folder: set WARPFOLD_TOOLCHAIN to a folder for the kernel compiler")?;
        run(isolated("bash").arg(root().join("xtask/toolchain/bootstrap.sh")).arg(&folder))
            .context("cannot set up the kernel compiler; docs/compiler.md lists what it needs")?;
        Ok(Self { folder: folder.canonicalize()? })
    }

    /// Compiles one family of kernels, and returns the PTX module.
    pub fn compile(&self, family: &str, architecture: &str, work: &Path) -> Result<String> {
        let module = work.join(format!("{family}.module.ptx"));
        run(isolated(self.folder.join("ptx-builder"))
            .arg(root().join("kernels-crate/device"))
            .arg(architecture)
            .arg(&module)
            .args(["--quiet", "--locked", "--features", family, "--target-dir"])
            .arg(work.join(architecture))
            // `cuda_builder` prints directives for a build script.
            .stdout(Stdio::null()))?;
        Ok(fs::read_to_string(module)?)
    }

    pub fn assembler(&self, release: Release) -> Assembler {
        let package = match release {
            Release::Oldest => "cuda-12.0",
            Release::Compilers => "cuda",
            Release::Newest => "cuda-12.9",
        };
        Assembler { program: self.folder.join(package).join("bin/ptxas") }
    }
}

/// A command that does not inherit the build settings of the Cargo that runs `xtask`.
fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    let build_setting =
        ["CARGO_BUILD_", "CARGO_PROFILE_", "CARGO_TARGET_", "CARGO_ENCODED_", "RUSTC", "RUSTFLAGS"];
    for (name, _) in env::vars_os() {
        if build_setting.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env_remove("CARGO_INCREMENTAL").env_remove("CARGO");
    command
}
