//! `chart`: draws every ratio in `docs/benchmarks.md`, for the README.

use crate::root;
use anyhow::{Context, Result, ensure};
use std::fmt::Write;
use std::fs;

const SOURCE: &str = "docs/benchmarks.md";
const CHART: &str = "docs/ratios.svg";

/// A line of the chart: its label, the heading that its rows stand under, and how their names begin.
const STRIPS: [(&str, &str, &str); 16] = [
    ("f32 products", "Products", "f32"),
    ("f32 products, FMA only", "Products", "Ieee"),
    ("TF32 products", "Products", "tf32"),
    ("bf16 products", "Products", "bf16"),
    ("f16 products", "Products", "f16"),
    ("f64 products", "Products", "f64"),
    ("Products with bias and ReLU", "With a bias and ReLU", ""),
    ("sm_80 kernels, on Hopper", "The sm_80 kernels", ""),
    ("Dense convolutions", "Convolutions", "dense"),
    ("Depthwise and large filters", "Convolutions", ""),
    ("Gradients", "Gradients", ""),
    ("Memory-bound operations", "Memory-bound operations", ""),
    ("Assorted shapes", "Assorted shapes", ""),
    ("Random shapes", "Random shapes", ""),
    ("ResNet-18", "ResNet-18", ""),
    ("Solver steps and small calls", "Loops", ""),
];

const WIDTH: f64 = 860.0;
/// The plot's edges.
const LEFT: f64 = 200.0;
const RIGHT: f64 = 770.0;
const TOP: f64 = 52.0;
const STRIP_HEIGHT: f64 = 26.0;
const WIN: &str = "#1f77b4";
const LOSS: &str = "#d95f02";

pub fn update() -> Result<()> {
    Ok(fs::write(root().join(CHART), draw(&ratios(&fs::read_to_string(root().join(SOURCE))?)?)?)?)
}

/// The ratios of each strip. A row that fits none is an error, so that none is left out unseen.
fn ratios(page: &str) -> Result<Vec<Vec<f64>>> {
    let (mut strips, mut heading, mut has_ratios) = (vec![Vec::new(); STRIPS.len()], "", false);
    for line in page.lines() {
        let Some(row) = line.strip_prefix("| ").and_then(|row| row.strip_suffix(" |")) else {
            if line.starts_with("##") {
                heading = line.trim_start_matches(['#', ' ']);
            }
            has_ratios &= line.starts_with('|');
            continue;
        };
        let last = row.rsplit("| ").next().unwrap_or(row);
        if has_ratios {
            let strip =
                STRIPS.iter().position(|&(_, under, start)| under == heading && row.starts_with(start));
            let strip =
                strip.with_context(|| format!("the chart has no line for `{row}` under {heading}"))?;
            strips[strip].push(last.parse().with_context(|| format!("`{row}` ends in no ratio"))?);
        }
        has_ratios |= last == "Ratio";
    }
    Ok(strips)
}

/// A dot for each ratio on a logarithmic axis, and a bar for each strip's geometric mean.
fn draw(strips: &[Vec<f64>]) -> Result<String> {
    let powers = || strips.iter().flatten().map(|ratio| ratio.log2());
    let (low, high) = (powers().fold(-1.0, f64::min) - 0.2, powers().fold(1.0, f64::max) + 0.2);
    let x = |power: f64| LEFT + (RIGHT - LEFT) * (power - low) / (high - low);
    let bottom = TOP + STRIP_HEIGHT * strips.len() as f64;
    let text = |x: f64, y: f64, anchor: &str, words: &str| {
        format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{words}</text>\n")
    };
    let upright = |x: f64, from: f64, to: f64, colour: &str, width: u32| {
        format!("<path d='M{x:.1} {from:.1}V{to:.1}' stroke='{colour}' stroke-width='{width}'/>\n")
    };

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n",
        bottom + 28.0
    );
    let title =
        "The peer's time over warpfold's, on an H100. Each dot is a benchmark row, and orange is a loss.";
    svg += &text(WIDTH / 2.0, 20.0, "middle", title);
    svg += &text(WIDTH - 10.0, TOP - 6.0, "end", "Geometric mean");
    for power in low.ceil() as i32..=high as i32 {
        svg += &upright(x(power.into()), TOP, bottom, if power == 0 { "#555" } else { "#ddd" }, 1);
        svg += &text(x(power.into()), bottom + 17.0, "middle", &format!("{}x", 2f64.powi(power)));
    }
    for (index, ((label, ..), ratios)) in STRIPS.iter().zip(strips).enumerate() {
        ensure!(!ratios.is_empty(), "{SOURCE} has no rows for {label}");
        let middle = TOP + STRIP_HEIGHT * (index as f64 + 0.5);
        svg += &text(LEFT - 8.0, middle + 4.0, "end", label);
        for (nth, &ratio) in ratios.iter().enumerate() {
            // Staggered, equal ratios do not hide each other.
            let (x, y) = (x(ratio.log2()), middle + [0.0, -3.0, 3.0, -6.0, 6.0][nth % 5]);
            let colour = if ratio < 1.0 { LOSS } else { WIN };
            writeln!(svg, "<circle cx='{x:.1}' cy='{y:.1}' r='3' fill='{colour}' opacity='.65'/>")?;
        }
        let mean = ratios.iter().map(|ratio| ratio.log2()).sum::<f64>() / ratios.len() as f64;
        svg += &upright(x(mean), middle - 10.0, middle + 10.0, "black", 2);
        svg += &text(WIDTH - 10.0, middle + 4.0, "end", &format!("{:.2}", mean.exp2()));
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str =
        "| Row | Time | Ratio |\n|---|--:|--:|\n| bf16 a | 3.0 | 0.50 |\n| f16 b | 1.0 | 2.00 |\n";

    #[test]
    fn the_chart_shows_todays_figures() {
        let [page, chart] = [SOURCE, CHART].map(|path| fs::read_to_string(root().join(path)).unwrap());
        assert!(draw(&ratios(&page).unwrap()).unwrap() == chart, "run `cargo xtask chart`");
    }

    #[test]
    fn only_ratios_are_read() {
        let strips =
            ratios(&format!("## Products\n\n{TABLE}\n| Row | GB/s |\n|---|--:|\n| f32 c | 9.0 |\n")).unwrap();
        assert_eq!(strips[..5], [vec![], vec![], vec![], vec![0.5], vec![2.0]]);
    }

    #[test]
    fn a_row_with_no_line_is_refused() {
        let error = ratios(&format!("## Novelties\n\n{TABLE}")).unwrap_err().to_string();
        assert!(error.contains("bf16 a") && error.contains("Novelties"), "{error}");
    }
}
