//! `stranger`: follows the README from a new crate outside the checkout, in each way that a user might.

mod neighbours;
mod readme;
mod sources;
mod toolkit;

use crate::{output_of, root, run};
use anyhow::{Result, ensure};
use readme::Readme;
use sources::Source;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What the user's machine has, or what they chose.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Setup {
    NoCuda,
    Toolkit,
    NoDefaultFeatures,
}

/// With no `stub` from a real toolkit, it builds a stand-in.
pub fn check(stub: Option<&Path>) -> Result<()> {
    let (outside, kept) = (tempfile::tempdir()?, root().join("target/stranger"));
    fs::create_dir_all(&kept)?;
    let user = User {
        readme: Readme::read()?,
        folder: outside.path().join("stranger"),
        toolkit: outside.path().join("cuda"),
        target: kept.join("target"),
    };
    toolkit::install(&user.toolkit, stub)?;
    let stand_in = outside.path().join("stand-in");
    toolkit::install(&stand_in, None)?;
    let sources = [Source::git(&kept)?, Source::archives(&kept, outside.path())?];

    let mut first_answer = None;
    // A change of set-up rebuilds cust, so that is the outer loop.
    for setup in [Setup::NoCuda, Setup::Toolkit, Setup::NoDefaultFeatures] {
        for source in &sources {
            println!("== {setup:?}, from {}", source.name);
            user.build(source, setup)?;
            let answer = user.try_program(setup)?;
            let expected = first_answer.get_or_insert_with(|| answer.clone());
            ensure!(
                answer == *expected,
                "the example printed {answer:?}, and before it printed {expected:?}"
            );
        }
        if setup == Setup::NoCuda {
            // Now, while all that they share with the example is freshly built.
            neighbours::check(&user, &sources[1], &stand_in)?;
        }
    }
    // The archives were last. Their doctests include files, which must be inside them. Running the doctests would
    // build every dependency of the examples.
    run(user.cargo().args([
        "rustc",
        "--quiet",
        "--package",
        "warpfold",
        "--",
        "--cfg=doctest",
        "-Adead_code",
    ]))
}

struct User {
    readme: Readme,
    folder: PathBuf,
    toolkit: PathBuf,
    /// Shared by all the builds.
    target: PathBuf,
}

impl User {
    fn cargo(&self) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        // The checkout's own configuration gave this program the variable that the README has to supply.
        cargo.current_dir(&self.folder).env_remove("CUDA_LIBRARY_PATH").env("CARGO_TARGET_DIR", &self.target);
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        // With bitcode in every crate, a build with LTO has only the program to compile again.
        cargo.env("RUSTFLAGS", "-Cembed-bitcode=yes").env_remove("CARGO_ENCODED_RUSTFLAGS");
        cargo
    }

    /// A crate with the README's example and set-up, and with `more` in its manifest.
    fn make_crate(&self, source: &Source, setup: Setup, more: &str) -> Result<()> {
        if self.folder.exists() {
            fs::remove_dir_all(&self.folder)?;
        }
        fs::create_dir_all(self.folder.join("src"))?;
        fs::write(self.folder.join("src/main.rs"), &self.readme.example)?;
        let (Source { dependency, patches, .. }, defaults) = (source, setup != Setup::NoDefaultFeatures);
        let manifest = format!(
            "[package]\nname = \"stranger\"\nedition = \"2024\"\n\n\
             [dependencies]\nwarpfold = {{ {dependency}, default-features = {defaults} }}\n\n{patches}{more}"
        );
        fs::write(self.folder.join("Cargo.toml"), manifest)?;
        // So that the outcome does not depend on what other crates have released since.
        fs::copy(root().join("Cargo.lock"), self.folder.join("Cargo.lock"))?;

        if setup == Setup::NoCuda {
            fs::create_dir_all(self.folder.join(&self.readme.empty_folder))?;
            fs::create_dir_all(self.folder.join(".cargo"))?;
            fs::write(self.folder.join(".cargo/config.toml"), &self.readme.configuration)?;
        }
        Ok(())
    }

    fn build(&self, source: &Source, setup: Setup) -> Result<()> {
        self.make_crate(source, setup, "")?;
        let mut cargo = self.cargo();
        if setup == Setup::Toolkit {
            cargo.env("CUDA_LIBRARY_PATH", &self.toolkit);
        }
        run(cargo.args(["build", "--quiet"]))
    }

    /// Runs the example with and without the stub as its driver, and returns what it printed.
    fn try_program(&self, setup: Setup) -> Result<String> {
        let path = self.target.join("debug/stranger");
        let needs = output_of(Command::new("readelf").arg("--dynamic").arg(&path))?;
        ensure!(!needs.contains("libcuda"), "the program would not start without a driver:\n{needs}");

        let program = || {
            let mut program = Command::new(&path);
            program.env_remove("WARPFOLD_DEVICE");
            program
        };
        let answer = output_of(&mut program())?;
        ensure!(!answer.trim().is_empty(), "the example printed nothing");

        let on_stub = || {
            let mut program = program();
            program.env("LD_LIBRARY_PATH", toolkit::stubs(&self.toolkit));
            program
        };
        ensure!(
            output_of(&mut on_stub())? == answer,
            "the example's answer differs with the stub as the driver"
        );

        let refusal = on_stub().env("WARPFOLD_DEVICE", "cuda").output()?;
        let message = String::from_utf8_lossy(&refusal.stderr);
        let cause = if setup == Setup::NoDefaultFeatures { "`cuda` feature" } else { "toolkit's stub" };
        ensure!(
            !refusal.status.success() && message.contains(cause),
            "asking for a GPU should fail and mention {cause:?}, but gave {message:?}"
        );
        Ok(answer)
    }
}
