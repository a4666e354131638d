//! Programs that use the driver themselves, beside warpfold. Each must link, and get the driver's own error codes.

use super::sources::Source;
use super::{Setup, User, toolkit};
use crate::{output_of, run};
use anyhow::{Result, ensure};
use std::fs;
use std::path::Path;
use std::process::Command;

/// Both are newer than cust's enum.
const CODES: [&str; 2] = ["46", "913"];

const TARGETS: &str = r#"
[features]
linking = ["cudarc/dynamic-linking"]
loading = ["cudarc/dynamic-loading"]

[dependencies.cust]
version = "0.3.2"

[dependencies.cudarc]
version = "=0.19.10"
optional = true
default-features = false
features = ["std", "driver", "cuda-12080"]

[lints.rust]
unexpected_cfgs = "allow"

[[bin]]
name = "by_cudarc"
path = "src/by_cudarc.rs"

[[bin]]
name = "by_cust"
path = "src/by_cust.rs"

[[bin]]
name = "by_hand"
path = "src/by_hand.rs"

[[example]]
name = "library"
path = "src/library.rs"
crate-type = ["cdylib"]
"#;

const FILES: [(&str, &str); 5] = [
    ("by_cudarc.rs", include_str!("programs/by_cudarc.rs")),
    ("by_cust.rs", include_str!("programs/by_cust.rs")),
    ("by_hand.rs", include_str!("programs/by_hand.rs")),
    ("library.rs", include_str!("programs/library.rs")),
    ("report.rs", include_str!("programs/report.rs")),
];

#[derive(Clone, Copy, Debug)]
enum Program {
    CudarcLinking,
    CudarcLoading,
    CustSys,
    OwnDeclarations,
}

/// Where the linker can find `libcuda.so`.
#[derive(Clone, Copy, Debug)]
enum Library {
    Nowhere,
    /// In a toolkit that cudarc knows of, and cust does not.
    CudaHome,
    /// In a folder that is searched after all of Cargo's, as the system's are.
    SystemFolder,
}

#[derive(Clone, Copy, Debug)]
enum Build {
    Plain,
    WarpfoldFirst,
    GnuLinker,
    /// The whole program becomes one object file, with the forwarders in it.
    Lto,
}

/// `stand_in` is a toolkit whose library gives any code that is asked of it.
pub fn check(user: &User, source: &Source, stand_in: &Path) -> Result<()> {
    use {Build::*, Library::*, Program::*};

    user.make_crate(source, Setup::NoCuda, TARGETS)?;
    for (name, text) in FILES {
        fs::write(user.folder.join("src").join(name), text)?;
    }
    let addresses = toolkit::functions_of_cust()?.into_iter().map(|name| format!("sys::{name} as _,\n"));
    fs::write(user.folder.join("src/all_of_cust.rs"), format!("&[{}]", addresses.collect::<String>()))?;

    for (program, library, build) in [
        (CustSys, Nowhere, Plain),
        (CustSys, Nowhere, GnuLinker),
        (CustSys, Nowhere, Lto),
        (OwnDeclarations, SystemFolder, Plain),
        (OwnDeclarations, SystemFolder, GnuLinker),
        (CudarcLoading, Nowhere, Plain),
        (CudarcLinking, CudaHome, Plain),
        (CudarcLinking, CudaHome, WarpfoldFirst),
        (CudarcLinking, CudaHome, GnuLinker),
        (CudarcLinking, CudaHome, Lto),
    ] {
        println!("== {program:?}, with libcuda.so: {library:?}, built: {build:?}");
        let (name, features) = match program {
            CudarcLinking => ("by_cudarc", "linking"),
            CudarcLoading => ("by_cudarc", "loading"),
            CustSys => ("by_cust", ""),
            OwnDeclarations => ("by_hand", ""),
        };
        let mut cargo = user.cargo();
        cargo.args(["rustc", "--quiet", "--bin", name, "--features", features, "--"]);
        match library {
            Nowhere => &mut cargo,
            CudaHome => cargo.env("CUDA_HOME", stand_in),
            SystemFolder => cargo.env("LIBRARY_PATH", toolkit::stubs(stand_in)),
        };
        match build {
            Plain => &mut cargo,
            WarpfoldFirst => cargo.arg("--cfg=warpfold_first"),
            GnuLinker => cargo.arg("-Clink-arg=-fuse-ld=bfd"),
            Lto => cargo.arg("-Clto=fat"),
        };
        run(&mut cargo)?;
        check_codes(&user.target.join("debug").join(name), stand_in)?;
    }
    check_library(user)
}

fn check_codes(program: &Path, stand_in: &Path) -> Result<()> {
    for code in CODES {
        let mut command = Command::new(program);
        let seen =
            output_of(command.env("LD_LIBRARY_PATH", toolkit::stubs(stand_in)).env("DRIVER_CODE", code))?;
        ensure!(
            !seen.is_empty() && seen.lines().all(|line| line == code),
            "the driver gave {code}, and the program saw {seen:?}"
        );
    }
    Ok(())
}

/// If a library exported the forwarders, the driver's calls of its own functions could come back to them.
fn check_library(user: &User) -> Result<()> {
    println!("== A cdylib");
    run(user.cargo().args(["build", "--quiet", "--example=library"]))?;
    let library = user.target.join("debug/examples/liblibrary.so");
    let listing =
        output_of(Command::new("readelf").args(["--dynamic", "--dyn-syms", "--wide"]).arg(library))?;
    ensure!(listing.contains("has_gpu"), "the library exports nothing:\n{listing}");
    ensure!(
        !listing.contains("cuInit") && !listing.contains("libcuda"),
        "the library exports or needs the driver's functions:\n{listing}"
    );
    Ok(())
}
