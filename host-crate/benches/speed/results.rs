//! The measured rows: printed as they come, and saved to the file that the docs are generated from.

use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::path::Path;

const COLUMNS: [&str; 5] = ["group", "row", "time_us", "rate", "peer_us"];

/// What a row's time is divided into.
#[derive(Clone, Copy)]
pub enum Amount {
    Flops(f64),
    /// To and from the GPU's memory.
    Bytes(f64),
    BusBytes(f64),
}

pub struct Measured {
    pub group: String,
    pub name: String,
    pub amount: Option<Amount>,
    /// Microseconds.
    pub ours: f64,
    pub peer: Option<f64>,
}

impl Measured {
    /// A row that has a time and no rate.
    pub fn new(group: &str, name: impl Into<String>, ours: f64, peer: Option<f64>) -> Self {
        Self { group: group.into(), name: name.into(), amount: None, ours, peer }
    }

    /// In the order of [`COLUMNS`].
    fn cells(&self) -> [String; 5] {
        let rate = match self.amount {
            Some(Amount::Flops(flops)) => format!("{:.1} TFLOP/s", flops / self.ours / 1e6),
            Some(Amount::Bytes(bytes)) => format!("{:.2} TB/s", bytes / self.ours / 1e6),
            Some(Amount::BusBytes(bytes)) => format!("{:.1} GB/s", bytes / self.ours / 1e3),
            None => String::new(),
        };
        let peer = self.peer.map(|time| format!("{time:.2}")).unwrap_or_default();
        [self.group.clone(), self.name.clone(), format!("{:.2}", self.ours), rate, peer]
    }

    fn ratio(&self) -> Option<f64> {
        Some(self.peer? / self.ours)
    }
}

#[derive(Default)]
pub struct Results(Vec<Measured>);

impl Results {
    /// Prints the row, with a `note` beside it.
    pub fn add_with_note(&mut self, row: Measured, note: &str) {
        if self.0.is_empty() {
            println!("| Row | Time (us) | Rate | Peer (us) | Ratio |\n|---|--:|--:|--:|--:|");
        }
        let ([group, name, ours, rate, peer], ratio) = (row.cells(), row.ratio());
        let ratio = ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
        println!("| {group} {name} | {ours} | {rate} | {peer} | {ratio} |{note}");
        self.0.push(row);
    }

    pub fn add(&mut self, row: Measured) {
        self.add_with_note(row, "");
    }

    pub fn print_means(&self) {
        let mut logarithms: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for row in &self.0 {
            logarithms.entry(&row.group).or_default().extend(row.ratio().map(f64::ln));
        }
        println!();
        for (group, logarithms) in logarithms.iter().filter(|(_, logarithms)| !logarithms.is_empty()) {
            let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
            println!("{group}: geometric mean {mean:.2} over {} rows", logarithms.len());
        }
    }

    /// Replaces the file's rows that were measured again, keeps the others, and appends the new ones.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut rows: Vec<[String; 5]> = Vec::new();
        if path.exists() {
            let read = csv::Reader::from_path(path)?.deserialize().collect::<Result<_, _>>();
            rows = read.with_context(|| format!("{} is not a file of results", path.display()))?;
        }
        for cells in self.0.iter().map(Measured::cells) {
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
