//! Answers the `-lcuda` that cust puts on the command line of every link, on machines with and without that library.
//!
//! warpfold needs nothing from it, since `forwarders.rs` defines all that cust declares. But the rest of a program may
//! call newer functions, so a real `libcuda.so` must not be hidden. Cargo has the linker search our folder before any
//! other, so on Linux the `libcuda.a` that we put there is a linker script that sends the search on.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

const EMPTY_ARCHIVE: &str = "!<arch>\n";
/// Names the file in full, so that the search passes over `libcuda.a`.
const SEARCH_ON: &str = "INPUT(-l:libcuda.so)\n";

pub fn answer_lcuda(out: &Path) -> io::Result<()> {
    let last_resort = out.join("last-resort");
    fs::create_dir_all(&last_resort)?;
    let empty_library = last_resort.join("libcuda.so");
    let mut file = File::create(&empty_library)?;
    file.write_all(EMPTY_ARCHIVE.as_bytes())?;
    // The script holds this path, so it must be written again if the target folder moves. The old date keeps Cargo from
    // taking our own write for a change.
    file.set_modified(SystemTime::UNIX_EPOCH)?;
    println!("cargo::rerun-if-changed={}", empty_library.display());
    // `mold -run` sets this, and changes the linker without Cargo's knowledge.
    println!("cargo::rerun-if-env-changed=MOLD_PATH");
    // This decides which folders cust has the linker search.
    println!("cargo::rerun-if-env-changed=CUDA_LIBRARY_PATH");
    println!("cargo::rustc-link-search=native={}", out.display());

    // lld and GNU ld search a script's folder after all others, so the first script serves on any machine. gold and
    // mold do not take `SEARCH_DIR`. They get the real library if it is in sight now, and otherwise an empty one.
    let answer = out.join("libcuda.a");
    for script in [&format!("SEARCH_DIR(\"{}\")\n{SEARCH_ON}", last_resort.display()), SEARCH_ON] {
        fs::write(&answer, script)?;
        if links(out)? {
            return Ok(());
        }
    }
    fs::write(answer, EMPTY_ARCHIVE)
}

/// Windows's linkers take no scripts. So we give them a `cuda.lib` with nothing in it, unless the toolkit has one.
pub fn answer_cuda_lib(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=CUDA_PATH");
    if find_cuda_helper::find_cuda_lib_dirs().iter().any(|folder| folder.join("cuda.lib").is_file()) {
        return Ok(());
    }
    println!("cargo::rustc-link-search=native={}", out.display());
    fs::write(out.join("cuda.lib"), EMPTY_ARCHIVE)
}

/// Whether an empty program links with `-lcuda`, by the user's linker and flags, and with cust's folders.
fn links(out: &Path) -> io::Result<bool> {
    let setting = |name| env::var(name).map_err(|error| io::Error::other(format!("{name}: {error}")));
    let source = out.join("probe.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(setting("RUSTC")?);
    rustc.arg(&source).args(["--cap-lints=allow", "-lcuda", "--target", &setting("TARGET")?]);
    rustc.arg("--out-dir").arg(out.join("probe"));
    for folder in [out.into()].into_iter().chain(find_cuda_helper::find_cuda_lib_dirs()) {
        rustc.arg(OsString::from_iter(["-Lnative=".into(), folder.into_os_string()]));
    }
    rustc.args(setting("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(setting("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    Ok(rustc.output()?.status.success())
}
