//! `cargo xtask`: builds and checks the kernels' PTX, packs binaries for a GPU machine, generates the docs' figures, and tries the
//! crates as a user would.

mod assembler;
mod build_ptx;
mod bundle;
mod compiler;
mod figures;
mod module;
mod other_cards;
mod primitives;
mod stranger;

use anyhow::{Context, Result, bail, ensure};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

const USAGE: &str = "usage:
  cargo xtask build-ptx [--check] [FAMILY...]  compile the kernels (all families, or those named)
  cargo xtask assemble [KERNEL...]             assemble the PTX for other cards and an old driver, and report spills
  cargo xtask bundle [NAME...]                 pack tests, examples and benchmarks (all, or those named)
  cargo xtask chart                            regenerate the docs' tables and chart from docs/results.csv
  cargo xtask stranger [STUB]                  follow the README from a new crate (STUB: a toolkit's libcuda.so)";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match dispatch(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(arguments: &[String]) -> Result<()> {
    let Some((command, rest)) = arguments.split_first() else { bail!("{USAGE}") };
    let (flags, names): (Vec<&str>, Vec<&str>) =
        rest.iter().map(String::as_str).partition(|word| word.starts_with('-'));
    match (command.as_str(), flags.as_slice()) {
        ("build-ptx", []) => build_ptx::update(&names),
        ("build-ptx", ["--check"]) => build_ptx::check(&names),
        ("assemble", []) => other_cards::check(&names),
        ("bundle", []) => bundle::pack(&names),
        ("chart", []) if names.is_empty() => figures::update(),
        ("stranger", []) if names.len() <= 1 => stranger::check(names.first().map(Path::new)),
        _ => bail!("{USAGE}"),
    }
}

/// The checkout's top folder.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Runs a command to its end, with its output on the terminal.
fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

/// Runs a command to its end, and returns its standard output.
fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {program}"))?;
    ensure!(output.status.success(), "{program} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
