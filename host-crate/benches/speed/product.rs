//! The matrix products.

use crate::noise::{Noise, Operand, Real, bytes_of, check_sums};
use crate::results::Amount;
use crate::workloads::{Array, Epilogue, Mode, Product, for_mode};
use crate::{Case, Row};
use anyhow::Result;
use std::f64::consts::FRAC_1_SQRT_2;
use warpfold::Activation;
use warpfold::ndarray::{IxDyn, s};

/// Every element of a bias, a residual, or an output that beta reads.
const ADDEND: f64 = 0.5;

/// One product by ever better kernels, which `docs/kernels.md` explains.
const LADDER: [(&str, Mode, Option<&str>); 6] = [
    ("1: one thread for each output", Mode::Ieee, Some("ladder_f32_each_output")),
    ("2: shared tiles", Mode::Ieee, Some("ladder_f32_shared_tiles")),
    ("3: register tiles", Mode::Ieee, None),
    ("4: tensor cores, three bf16 for each f32", Mode::F32, None),
    ("5: tensor cores, TF32", Mode::Tf32, None),
    ("6: tensor cores, bf16", Mode::Bf16, None),
];

pub fn ladder() -> [Row; 6] {
    LADDER.map(|(rung, mode, kernel)| Row {
        name: rung.into(),
        kernel,
        ..row("ladder", Product::plain(mode, [4096; 3]))
    })
}

pub fn row(group: &'static str, product: Product) -> Row {
    let Product { mode, batch, sizes: [m, n, k], transposes, epilogue, .. } = product;
    let (peer_mode, steps) = (mode.peer_name(), epilogue.steps());
    Row {
        group,
        name: product.name(),
        peer: format!("product({peer_mode:?}, {batch}, {m}, {n}, {k}, {transposes:?}, {steps:?})"),
        amount: Amount::Flops(2.0 * (batch * m * n * k) as f64),
        values: batch * (m + n) * k,
        kernel: None,
        prepare: Box::new(move |noise| for_mode!(mode, prepare(noise, product))),
    }
}

struct Arrays<'a, T> {
    product: Product,
    a: Operand<'a, T, IxDyn>,
    b: Operand<'a, T, IxDyn>,
    addends: [Option<Array<T>>; 2],
    out: Array<T>,
}

fn prepare<T: Real>(noise: &Noise, product: Product) -> Result<Box<dyn Case + '_>> {
    let ([a, b, out], device) = (product.arrays(), noise.device());
    let [bias, residual] =
        product.addends().map(|addend| addend.map(|addend| addend.full(device, ADDEND)).transpose());
    let out = out.full(device, if product.epilogue.has_beta { ADDEND } else { f64::NAN })?;
    let (mut a, b) = (noise.cut_as(0, &a)?, noise.cut_as(a.size(), &b)?);
    if product.has_tiny_value {
        a.device.slice_mut(s![0, 0, 0]).fill(T::from_f32(Product::TINY))?;
    }
    Ok(Box::new(Arrays { product, a, b, addends: [bias?, residual?], out }))
}

fn finish(Epilogue { has_bias, has_beta, has_residual, activation }: Epilogue, sum: f64) -> f64 {
    let x =
        sum + ADDEND * (f64::from(has_bias) + f64::from(has_residual) + f64::from(has_beta) * Epilogue::BETA);
    match activation {
        Activation::Relu => x.max(0.0),
        Activation::Gelu => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Activation::Tanh => x.tanh(),
        _ => x,
    }
}

impl<T: Real> Case for Arrays<'_, T> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.product.run([&self.a.device, &self.b.device], &self.addends, &mut self.out)
    }

    fn bytes(&self) -> usize {
        [&self.a.device, &self.b.device, &self.out]
            .into_iter()
            .chain(self.addends.iter().flatten())
            .map(bytes_of)
            .sum()
    }

    fn check(&self) -> Result<()> {
        let (a, b, Product { mode, epilogue, has_tiny_value, sizes, .. }) =
            (&self.a.host, &self.b.host, self.product);
        let from_a = |at: [usize; 3]| if has_tiny_value && at == [0; 3] { Product::TINY } else { a[at] };
        check_sums(
            &self.out,
            mode.precision(),
            |sum| finish(epilogue, sum),
            |index| {
                let (matrix, row, column) = (index[0], index[1], index[2]);
                (0..sizes[2]).map(move |k| (from_a([matrix, row, k]), b[[matrix, k, column]]))
            },
        )
    }
}
