//! The measured rows: printed as they come, and saved to the file that the docs are generated from.

use crate::blind;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::path::Path;

const COLUMNS: [&str; 5] = ["group", "row", "time_us", "rate", "peer_us"];

/// What a row's time is divided into.
#[derive(Clone, Copy)]
pub enum Amount {
    /// The row has no rate.
    None,
    Flops(f64),
    /// To and from the GPU's memory.
    Bytes(f64),
    BusBytes(f64),
}

pub struct Measured {
    pub group: String,
    pub name: String,
    pub amount: Amount,
    /// Microseconds.
    pub ours: f64,
    pub peer: Option<f64>,
}

impl Measured {
    /// A row that has a time and no rate.
    pub fn new(group: &str, name: impl Into<String>, ours: f64, peer: Option<f64>) -> Self {
        Self { group: group.into(), name: name.into(), amount: Amount::None, ours, peer }
    }

    /// In the order of [`COLUMNS`].
    fn cells(&self) -> [String; 5] {
        let rate = match self.amount {
            Amount::Flops(flops) => format!("{:.1} TFLOP/s", flops / self.ours / 1e6),
            Amount::Bytes(bytes) => format!("{:.2} TB/s", bytes / self.ours / 1e6),
            Amount::BusBytes(bytes) => format!("{:.1} GB/s", bytes / self.ours / 1e3),
            Amount::None => String::new(),
        };
        let peer = self.peer.map(|time| format!("{time:.2}")).unwrap_or_default();
        [self.group.clone(), self.name.clone(), format!("{:.2}", self.ours), rate, peer]
    }

    pub fn ratio(&self) -> Option<f64> {
        Some(self.peer? / self.ours)
    }
}

#[derive(Default)]
pub struct Results {
    rows: Vec<Measured>,
    failures: Vec<String>,
}

impl Results {
    /// Prints the row, with a `note` beside it.
    pub fn add_with_note(&mut self, row: Measured, note: &str) {
        if self.rows.is_empty() {
            println!("| Row | Time (us) | Rate | Peer (us) | Ratio |\n|---|--:|--:|--:|--:|");
        }
        let ([group, name, ours, rate, peer], ratio) = (row.cells(), row.ratio());
        let ratio = ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
        println!("| {group} {name} | {ours} | {rate} | {peer} | {ratio} |{note}");
        self.rows.push(row);
    }

    pub fn add(&mut self, row: Measured) {
        self.add_with_note(row, "");
    }

    /// A row that could not be timed does not stop the others.
    pub fn add_failure(&mut self, message: String) {
        println!("FAILED: {message}");
        self.failures.push(message);
    }

    pub fn check(&self) -> Result<()> {
        ensure!(self.failures.is_empty(), "some rows failed:\n{}", self.failures.join("\n"));
        Ok(())
    }

    pub fn rows(&self) -> &[Measured] {
        &self.rows
    }

    pub fn print_means(&self) {
        let mut logarithms: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for row in &self.rows {
            logarithms.entry(&row.group).or_default().extend(row.ratio().map(f64::ln));
        }
        println!();
        for (group, logarithms) in logarithms.iter().filter(|(_, logarithms)| !logarithms.is_empty()) {
            let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
            println!("{group}: geometric mean {mean:.2} over {} rows", logarithms.len());
        }
    }

    /// Replaces the file's rows that were measured again, keeps the others, and appends the new ones. A blind test
    /// replaces the whole of the last one, so that the file never mixes seeds.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut rows: Vec<[String; 5]> = Vec::new();
        if path.exists() {
            let read = csv::Reader::from_path(path)?.deserialize().collect::<Result<_, _>>();
            rows = read.with_context(|| format!("{} is not a file of results", path.display()))?;
        }
        if self.rows.iter().any(|row| row.group == blind::GROUP) {
            rows.retain(|[group, ..]| group != blind::GROUP);
        }
        for cells in self.rows.iter().map(Measured::cells) {
            match rows.iter_mut().find(|old| old[..2] == cells[..2]) {
                Some(old) => *old = cells,
                None => rows.push(cells),
            }
        }
        let mut file =
            csv::Writer::from_path(path).with_context(|| format!("cannot write {}", path.display()))?;
        file.write_record(COLUMNS)?;
        rows.iter().try_for_each(|row| file.write_record(row))?;
        Ok(file.flush()?)
    }
}
