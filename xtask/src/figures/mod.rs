//! `chart`: generates the docs' tables and the README's chart from the benchmark's results.

mod chart;
mod tables;

use crate::root;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::PathBuf;

/// Written by the benchmark's `--save`.
const RESULTS: &str = "docs/results.csv";
const CHART: &str = "docs/ratios.svg";
const PAGES: [&str; 3] = ["README.md", "docs/benchmarks.md", "docs/kernels.md"];

/// A line of the results. Times are microseconds.
struct Row {
    group: String,
    name: String,
    time: f64,
    rate: String,
    peer_time: Option<f64>,
}

impl Row {
    fn ratio(&self) -> Option<f64> {
        Some(self.peer_time? / self.time)
    }
}

/// The rows that share a line of the chart and of the summary.
struct Family {
    label: &'static str,
    groups: &'static [&'static str],
    /// How their names begin.
    prefix: &'static str,
}

const fn family(label: &'static str, groups: &'static [&'static str], prefix: &'static str) -> Family {
    Family { label, groups, prefix }
}

/// The group of the cases that `--random` draws. They are too many to list, so the docs show only the worst.
const BLIND: &str = "blind";

const FAMILIES: [Family; 29] = [
    family("Blind test", &[BLIND], ""),
    family("f32 products", &["product"], "f32"),
    family("f32 products, FMA only", &["product"], "Ieee"),
    family("TF32 products", &["product"], "tf32"),
    family("bf16 products", &["product"], "bf16"),
    family("f16 products", &["product"], "f16"),
    family("f64 products", &["product"], "f64"),
    family("Products with bias and ReLU", &["bias+ReLU"], ""),
    family("Other epilogues", &["epilogue"], ""),
    family("sm_80 kernels, on Hopper", &["sm_80 product"], ""),
    family("Dense convolutions", &["dense"], ""),
    family("Depthwise and large filters", &["depthwise", "image", "giant"], ""),
    family("Gradients", &["gradient"], ""),
    family("Pooling", &["pooling"], ""),
    family("Attention, bf16", &["attention"], "bf16"),
    family("Attention, f32", &["attention"], "f32"),
    family("Attention, TF32", &["attention"], "tf32"),
    family("Memory-bound operations", &["memory"], ""),
    family("Closures", &["closure"], ""),
    family("Softmax and layer norm", &["rows"], ""),
    family("Batch norm", &["batch norm"], ""),
    family("Indexing, scans and sorting", &["ordering"], ""),
    family("Awkward shapes", &["awkward"], ""),
    family("Assorted shapes", &["assorted"], ""),
    family("Random shapes", &["random"], ""),
    family("ResNet-18", &["ResNet-18"], ""),
    family("MiniLM", &["MiniLM"], ""),
    family("K-means and training", &["programs"], ""),
    family("Solver steps and small calls", &["loops"], ""),
];
/// These have tables only, since they do not hold our best against PyTorch.
const UNCHARTED: [&str; 9] = [
    "cold start",
    "sm_52 product",
    "sm_75 product",
    "ladder",
    "flash",
    "sm_80 flash",
    "transfers",
    "overlap",
    "cpu",
];

impl Family {
    fn has(&self, row: &Row) -> bool {
        self.groups.contains(&row.group.as_str()) && row.name.starts_with(self.prefix)
    }

    fn ratios(&self, rows: &[Row]) -> Result<Vec<f64>> {
        let ratio =
            |row: &Row| row.ratio().with_context(|| format!("`{}` has no time for the peer", row.name));
        let ratios: Vec<f64> = rows.iter().filter(|row| self.has(row)).map(ratio).collect::<Result<_>>()?;
        ensure!(!ratios.is_empty(), "{RESULTS} has no rows for {}", self.label);
        Ok(ratios)
    }
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// A row that fits no family is an error, so that none is left out unseen.
fn read(text: &str) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for record in csv::Reader::from_reader(text.as_bytes()).deserialize() {
        let (group, name, time, rate, peer_time) = record?;
        let row = Row { group, name, time, rate, peer_time };
        let is_known =
            UNCHARTED.contains(&row.group.as_str()) || FAMILIES.iter().any(|family| family.has(&row));
        ensure!(is_known, "the chart has no line for `{} {}`", row.group, row.name);
        rows.push(row);
    }
    Ok(rows)
}

struct Generated {
    path: PathBuf,
    text: String,
}

fn generate() -> Result<Vec<Generated>> {
    let rows = read(&fs::read_to_string(root().join(RESULTS))?).context(RESULTS)?;
    let mut files = vec![Generated { path: root().join(CHART), text: chart::draw(&rows)? }];
    for path in PAGES.map(|page| root().join(page)) {
        files.push(Generated { text: tables::refill(&fs::read_to_string(&path)?, &rows)?, path });
    }
    Ok(files)
}

pub fn update() -> Result<()> {
    Ok(generate()?.into_iter().try_for_each(|file| fs::write(file.path, file.text))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "group,row,time_us,rate,peer_us\n";

    #[test]
    fn the_docs_show_todays_figures() {
        for Generated { path, text } in generate().unwrap() {
            assert!(fs::read_to_string(&path).unwrap() == text, "{path:?} is stale: run `cargo xtask chart`");
        }
    }

    #[test]
    fn every_row_is_in_some_table() {
        let rows = read(&fs::read_to_string(root().join(RESULTS)).unwrap()).unwrap();
        let pages: String = generate().unwrap().into_iter().map(|file| file.text).collect();
        for Row { name, time, .. } in rows.into_iter().filter(|row| row.group != BLIND) {
            assert!(pages.contains(&format!("{name} | {time:.1} |")), "{name} is in no table");
        }
    }

    #[test]
    fn a_table_is_replaced_and_the_text_around_it_is_kept() {
        let rows = read(&format!("{HEADER}memory,\"a, b\",2.0,1 TB/s,3.0\nrandom,c,1.0,,1.0\n")).unwrap();
        let page =
            tables::refill("Above\n<!-- rows: memory -->\n| old |\n| older |\n\nBelow\n", &rows).unwrap();
        assert!(page.starts_with("Above\n<!-- rows: memory -->\n| Row |"), "{page}");
        assert!(page.ends_with("--:|\n| a, b | 2.0 | 1 TB/s | 3.0 | 1.50 |\n\nBelow\n"), "{page}");
    }

    #[test]
    fn the_worst_blind_rows_come_in_order() {
        let lines = (0..20).map(|row| format!("blind,case {row},1.0,,{}\n", 20 - row));
        let rows = read(&format!("{HEADER}{}memory,a,1.0,,0.5\n", String::from_iter(lines))).unwrap();
        let page = tables::refill("<!-- worst -->\n", &rows).unwrap();
        assert!(page.contains("--:|\n| case 19 | 1.0 | 1.0 | 1.00 |\n| case 18 |"), "{page}");
        assert!(page.ends_with("| case 10 | 1.0 | 10.0 | 10.00 |\n"), "{page}");
    }

    #[test]
    fn a_row_with_no_line_is_refused() {
        let error = read(&format!("{HEADER}novelty,bf16 a,1.0,,2.0\n")).err().unwrap().to_string();
        assert!(error.contains("novelty bf16 a"), "{error}");
    }
}
