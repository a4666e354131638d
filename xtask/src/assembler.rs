//! Runs `ptxas` on a kernel, in the forms that the driver will see.

use crate::primitives;
use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

/// A Hopper kernel is assembled in these variants. Each flag is set in one and clear in another, and all have the
/// epilogues that take the most registers.
const HOPPER_VARIANTS: [u32; 3] = [0x2220_2124, 0x1131_003b, 0x4221_2221];
/// Those with halves in tiles of 64 columns also have these, for a block diagonal of two groups and of four.
const DIAGONAL_VARIANTS: [u32; 2] = [0x1220_2164, 0x1120_2184];
/// A window kernel's that take the most registers: nine slots of separate loads, with weights or with wide winners.
const WINDOW_VARIANTS: [u32; 4] = [0x2_2055, 0x2_202d, 0x2_2052, 0x2_2050];
/// A row kernel's that take the most registers: batches of parameters with either kind of load, and a residual and a
/// curve with vectors and without.
const ROW_VARIANTS: [u32; 4] = [0x17f, 0x177, 0x6ff, 0x2b3];
/// An attention kernel's, with every step: plain, with the mask that takes the most registers, and with another.
const ATTENTION_VARIANTS: [u32; 3] = [0x10_1000, 0x10_1027, 0x10_101e];
/// A grouped convolution's: rows in batches, the commonest whole row, and the longest that every card gets.
const GROUPED_VARIANTS: [u32; 3] = [0, 3, 4];

pub struct Assembler {
    pub program: PathBuf,
}

/// The worst over a kernel's forms.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub registers: u32,
    /// Each thread's stack frame.
    pub local_bytes: u32,
    pub has_spills: bool,
    /// `ptxas` had to serialise `wgmma`, or to drop `setmaxnreg`.
    pub is_degraded: bool,
}

impl Usage {
    /// Why the kernel will be slow, if it will.
    pub fn fault(&self) -> Option<String> {
        match self.local_bytes {
            0 if self.has_spills => Some(format!("spills, with {} registers", self.registers)),
            0 => self.is_degraded.then(|| "ptxas warns of a performance loss".into()),
            bytes => Some(format!("{bytes} bytes of local memory, with {} registers", self.registers)),
        }
    }
}

impl Assembler {
    /// For an `architecture` such as `52` or `90a`. The error holds all that `ptxas` said.
    pub fn assemble(&self, kernel: &str, ptx: &str, architecture: &str) -> Result<Usage> {
        let counts = Regex::new(r"(?s)(\d+) bytes stack frame.*Used (\d+) registers")?;
        let mut worst = Usage::default();
        for form in forms(kernel, ptx)? {
            let mut file = tempfile::Builder::new().suffix(".ptx").tempfile()?;
            file.write_all(form.as_bytes())?;
            let output = Command::new(&self.program)
                .args(["-v", "-o", "/dev/null", &format!("-arch=sm_{architecture}")])
                .arg(file.path())
                .output()
                .context("cannot start ptxas")?;
            let report = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "{kernel} does not assemble for sm_{architecture}:\n{report}");
            let (_, [local_bytes, registers]) =
                counts.captures(&report).context("ptxas gave no counts")?.extract();
            worst.registers = worst.registers.max(registers.parse()?);
            worst.local_bytes = worst.local_bytes.max(local_bytes.parse()?);
            worst.has_spills |= !report.contains(" 0 bytes spill stores, 0 bytes spill loads");
            worst.is_degraded |= report.contains("Potential Performance Loss");
        }
        Ok(worst)
    }

    /// Gives a kernel the oldest version of PTX that has all it uses, since a driver refuses any that is newer than
    /// itself. It starts from [`oldest_version`], and `ptxas` names what each missing feature needs.
    pub fn assemble_with_oldest_version(
        &self,
        kernel: &str,
        ptx: &mut String,
        architecture: &str,
    ) -> Result<Usage> {
        *ptx = with_version(ptx, oldest_version(architecture))?;
        self.assemble(kernel, ptx, architecture).or_else(|error| {
            let (report, needs) = (error.to_string(), Regex::new(r"requires PTX ISA \.version (\d\.\d)")?);
            let needed = needs.captures_iter(&report).map(|found| found.extract::<1>().1[0]).max();
            *ptx = with_version(ptx, needed.ok_or(error)?)?;
            self.assemble(kernel, ptx, architecture)
        })
    }
}

/// The first with `sm_90a`, or else with `sm_80`, which a closure may make any skeleton's target.
pub fn oldest_version(architecture: &str) -> &'static str {
    if architecture == "90a" { "8.0" } else { "7.0" }
}

pub fn with_version(ptx: &str, version: &str) -> Result<String> {
    Ok(Regex::new(r"\.version \d\.\d")?.replace(ptx, format!(".version {version}")).into_owned())
}

/// With the placeholders that the host fills in.
fn forms(kernel: &str, ptx: &str) -> Result<Vec<String>> {
    if ptx.contains("%give") {
        return Ok(vec![primitives::with_placeholders_declared(ptx)?]);
    }
    let has_diagonal = kernel.contains("f16") && kernel.ends_with("x64");
    let variants = match kernel.split('_').next() {
        _ if !ptx.contains("%variant") => return Ok(vec![ptx.into()]),
        Some("hopper") if has_diagonal => &[&HOPPER_VARIANTS[..], &DIAGONAL_VARIANTS].concat(),
        Some("hopper") => &HOPPER_VARIANTS[..],
        Some("attend") => &ATTENTION_VARIANTS,
        Some("grouped") => &GROUPED_VARIANTS,
        Some("pool" | "spread" | "taps") => &WINDOW_VARIANTS,
        _ => &ROW_VARIANTS,
    };
    Ok(variants.iter().map(|variant| ptx.replace("%variant", &variant.to_string())).collect())
}
