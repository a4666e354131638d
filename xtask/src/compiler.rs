//! The rust-cuda compiler and `ptxas`, set up on demand from the recipe in `xtask/toolchain`.

use crate::{root, run};
use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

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

    /// Assembles a file, and returns what `ptxas` says of it.
    pub fn report(&self, file: &Path, architecture: &str) -> Result<String> {
        let output = Command::new(self.folder.join("cuda/bin/ptxas"))
            .args(["-v", "-o", "/dev/null", &format!("-arch=sm_{architecture}")])
            .arg(file)
            .output()
            .context("cannot start ptxas")?;
        let report = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{} does not assemble for sm_{architecture}:\n{report}",
            file.display()
        );
        Ok(report.into_owned())
    }

    /// Assembles one kernel, and returns its register count. Local memory is an error.
    pub fn assemble(&self, file: &Path, architecture: &str) -> Result<u32> {
        let report = self.report(file, architecture)?;
        let clean = report.contains(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads")
            // ptxas says this, and carries on, when it has to serialise `wgmma` or drop `setmaxnreg`.
            && !report.contains("Potential Performance Loss");
        ensure!(clean, "{} does not assemble cleanly for sm_{architecture}:\n{report}", file.display());
        let registers = Regex::new(r"Used (\d+) registers")?.captures(&report);
        Ok(registers.context("ptxas gave no register count")?[1].parse()?)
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
