//! `--random`: a blind test, on cases that nobody has tuned for.

use crate::Row;
use crate::noise::Noise;
use crate::results::Measured;
use crate::timing::Rotation;
use crate::workloads::{Listed, Mode, Pass, Product, Reduction, Statistic, Workload};
use anyhow::Result;
use std::collections::BTreeSet;

pub const GROUP: &str = "blind";
/// The ratio that counts as keeping up with the peer.
const LEVEL: f64 = 0.9;
const WORST_SHOWN: usize = 20;

/// The best that this card is seen to do, in each microsecond.
pub struct Ceilings {
    bytes: f64,
    /// For each of [`Mode::ALL`].
    multiply_adds: Vec<f64>,
}

fn large_product(mode: Mode) -> Workload {
    Workload::Product(Product { transposes: "NT", ..Product::plain(mode, [4096; 3]) })
}

fn long_sum() -> Workload {
    Workload::Reduction(Reduction { mode: Mode::F64, statistic: Statistic::Sum, shape: [8192, 8192, 1] })
}

impl Ceilings {
    /// The random numbers that [`Self::measure`] takes.
    pub const VALUES: usize = 8192 * 8192 + 1;

    pub fn measure(noise: &Noise) -> Result<Self> {
        let time = |workload: &Workload| {
            let row = Row::from(Listed { group: GROUP, workload: workload.clone() });
            anyhow::Ok(Rotation::new(noise, &row)?.compare(None, "")?.ours)
        };
        let rate = |workload: Workload| Ok(workload.multiply_adds() as f64 / time(&workload)?);
        let multiply_adds = Mode::ALL.map(large_product).into_iter().map(rate).collect::<Result<_>>()?;
        Ok(Self { bytes: long_sum().bytes() as f64 / time(&long_sum())?, multiply_adds })
    }

    /// The least time that a workload's arithmetic or its memory traffic allows.
    pub fn time(&self, workload: &Workload) -> f64 {
        let mode = Mode::ALL.iter().position(|&mode| mode == workload.mode()).expect("that is all of them");
        (workload.multiply_adds() as f64 / self.multiply_adds[mode]).max(workload.bytes() as f64 / self.bytes)
    }
}

/// The part of the distribution that a case is counted in, besides the whole.
fn class(workload: &Workload) -> String {
    let types = match workload.mode() {
        Mode::Bf16 | Mode::F16 => "bf16 and f16",
        mode => mode.name(),
    };
    match workload {
        Workload::Product(_) => format!("products, {types}"),
        Workload::Convolution(layer) => match layer.pass {
            Pass::Forward => format!("convolutions, {types}"),
            Pass::InputGradient => format!("input gradients, {types}"),
            Pass::WeightGradient => format!("weight gradients, {types}"),
        },
        Workload::Pooling(_) => "pooling".into(),
        Workload::Reduction(_) => "reductions".into(),
    }
}

struct Score {
    ratio: f64,
    class: String,
    name: String,
}

/// Prints the score of each class and of the whole, and the worst rows.
pub fn report(workloads: &[Workload], rows: &[Measured]) {
    let score = |workload: &Workload| {
        let name = workload.name();
        let ratio = rows.iter().find(|row| row.group == GROUP && row.name == name)?.ratio()?;
        Some(Score { ratio, class: class(workload), name })
    };
    let mut ranked: Vec<Score> = workloads.iter().filter_map(score).collect();
    ranked.sort_by(|one, other| one.ratio.total_cmp(&other.ratio));
    let classes: BTreeSet<&str> = ranked.iter().map(|score| &score.class[..]).collect();
    if classes.is_empty() {
        return;
    }
    println!("\n| Cases | Count | Worst | Geometric mean | At {LEVEL} or better |\n|---|--:|--:|--:|--:|");
    for wanted in classes.into_iter().map(Some).chain([None]) {
        let members = ranked.iter().filter(|score| wanted.is_none_or(|wanted| wanted == score.class));
        let ratios: Vec<f64> = members.map(|score| score.ratio).collect();
        let (count, level) =
            (ratios.len() as f64, ratios.iter().filter(|&&ratio| ratio >= LEVEL).count() as f64);
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / count).exp();
        let (name, worst) = (wanted.unwrap_or("all"), ratios[0]);
        println!("| {name} | {count} | {worst:.2} | {mean:.2} | {:.0}% |", 100.0 * level / count);
    }
    println!("\nThe worst:");
    ranked.iter().take(WORST_SHOWN).for_each(|Score { ratio, name, .. }| println!("{ratio:.2} {name}"));
}
