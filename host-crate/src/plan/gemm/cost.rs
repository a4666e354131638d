//! Estimates how long a configuration takes, in cycles of a multiprocessor's clock.

use super::product::B;
use super::{Configuration, partial_bytes};
use crate::plan::Facts;
use warpfold_kernels::element::Kind;
use warpfold_kernels::gemm::Pipeline;

const LATENCY: f64 = 900.0;
const LAUNCH: f64 = 4000.0;

pub fn cycles(facts: &Facts, option: &Configuration) -> f64 {
    let Configuration { product, kernel, splits, k_per_split } = *option;
    let [rows, columns, depth] = kernel.traits.tile.map(f64::from);
    let [m, n, k] = product.sizes().map(|size| size as f64);
    let matrices = product.matrices() as f64;
    let jobs = (m / rows).ceil() * (n / columns).ceil() * matrices * splits as f64;
    let turns = (k_per_split as f64 / depth).ceil();
    let element = product.kind.bytes() as f64;
    let b = product.input(B);
    let slowdown = if product.kind == Kind::F64 { f64::from(facts.f64_slowdown) } else { 1.0 };
    let loading = |vectors: bool| if vectors { 0.03 } else { 0.08 };
    let turn = match kernel.traits.pipeline {
        Pipeline::Fma => {
            depth
                * (rows * columns / 128.0 * slowdown * 1.15
                    + rows * loading(kernel.traits.access > 1)
                    + columns * loading(kernel.traits.access > 1))
                + 30.0
        }
        pipeline => {
            let along_k = pipeline == Pipeline::Dots;
            depth * columns * element / if b.row_major == along_k { 64.0 } else { 8.0 }
        }
    };
    let plain = splits > 1 || product.epilogue().plain;
    let store = rows * columns * if plain { 0.1 } else { 0.4 } + 200.0;
    let resident = f64::from(facts.resident_blocks(&kernel.point));
    let per_multiprocessor = (jobs / f64::from(facts.multiprocessors)).ceil();
    let wave =
        |blocks: f64| turns * (blocks * turn).max(LATENCY.max(turn * 1.2)) + blocks * store + 2.0 * LATENCY;
    let (waves, rest) = ((per_multiprocessor / resident).floor(), per_multiprocessor % resident);
    let arithmetic = waves * wave(resident) + if rest > 0.0 { wave(rest) } else { 0.0 };
    let memory = matrices * (m * k + n * k + m * n) * element / facts.bytes_per_cycle;
    let finishing = if splits > 1 {
        LAUNCH + (splits * partial_bytes(product)) as f64 / facts.bytes_per_cycle
    } else {
        0.0
    };
    arithmetic.max(memory) + 0.1 * arithmetic.min(memory) + finishing
}
