//! Draws every ratio, for the README.

use super::{FAMILIES, Row, geometric_mean};
use anyhow::Result;
use std::fmt::Write;

const WIDTH: f64 = 860.0;
/// The plot's edges.
const LEFT: f64 = 200.0;
const RIGHT: f64 = 770.0;
const TOP: f64 = 52.0;
const STRIP_HEIGHT: f64 = 26.0;
const WIN: &str = "#1f77b4";
const LOSS: &str = "#d95f02";

/// A dot for each ratio on a logarithmic axis, and a bar for each strip's geometric mean.
pub fn draw(rows: &[Row]) -> Result<String> {
    let strips: Vec<Vec<f64>> = FAMILIES.iter().map(|family| family.ratios(rows)).collect::<Result<_>>()?;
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
    for (index, (family, ratios)) in FAMILIES.iter().zip(&strips).enumerate() {
        let middle = TOP + STRIP_HEIGHT * (index as f64 + 0.5);
        svg += &text(LEFT - 8.0, middle + 4.0, "end", family.label);
        for (nth, &ratio) in ratios.iter().enumerate() {
            // Staggered, equal ratios do not hide each other.
            let (x, y) = (x(ratio.log2()), middle + [0.0, -3.0, 3.0, -6.0, 6.0][nth % 5]);
            let colour = if ratio < 1.0 { LOSS } else { WIN };
            writeln!(svg, "<circle cx='{x:.1}' cy='{y:.1}' r='3' fill='{colour}' opacity='.65'/>")?;
        }
        let mean = geometric_mean(ratios);
        svg += &upright(x(mean.log2()), middle - 10.0, middle + 10.0, "black", 2);
        svg += &text(WIDTH - 10.0, middle + 4.0, "end", &format!("{mean:.2}"));
    }
    Ok(svg + "</svg>\n")
}
