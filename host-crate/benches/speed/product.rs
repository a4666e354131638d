//! The matrix products.

use crate::noise::{Noise, Operand, Real, bytes_of, check_sums};
use crate::results::Amount;
use crate::workloads::{Mode, Product, for_mode};
use crate::{Case, Row};
use anyhow::Result;
use warpfold::DeviceArray;
use warpfold::ndarray::{Ix1, Ix3};

const BIAS: f32 = 0.5;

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
    let Product { mode, batch, sizes: [m, n, k], transposes, fused } = product;
    let (peer_mode, fused) = (mode.peer_name(), u8::from(fused));
    Row {
        group,
        name: product.name(),
        peer: format!("product({peer_mode:?}, {batch}, {m}, {n}, {k}, {transposes:?}, {fused})"),
        amount: Amount::Flops(2.0 * (batch * m * n * k) as f64),
        values: batch * (m + n) * k,
        kernel: None,
        prepare: Box::new(move |noise| for_mode!(mode, prepare(noise, product))),
    }
}

struct Arrays<'a, T> {
    product: Product,
    a: Operand<'a, T, Ix3>,
    b: Operand<'a, T, Ix3>,
    bias: DeviceArray<T, Ix1>,
    out: DeviceArray<T, Ix3>,
}

fn prepare<T: Real>(noise: &Noise, product: Product) -> Result<Box<dyn Case + '_>> {
    let ([a, b, out], [_, n, _]) = (product.arrays(), product.sizes);
    Ok(Box::new(Arrays {
        product,
        a: noise.cut_as(0, a)?,
        b: noise.cut_as(a.size(), b)?,
        bias: noise.device().full(n, T::from_f32(BIAS))?,
        out: noise.device().full(out.shape, T::from_f32(f32::NAN))?,
    }))
}

impl<T: Real> Case for Arrays<'_, T> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.product.run([&self.a.device, &self.b.device], &self.bias, &mut self.out)
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.a.device) + bytes_of(&self.b.device) + bytes_of(&self.out)
    }

    fn check(&self) -> Result<()> {
        let (a, b, fused) = (&self.a.host, &self.b.host, self.product.fused);
        let finish = |sum: f64| if fused { (sum + f64::from(BIAS)).max(0.0) } else { sum };
        check_sums(&self.out, self.product.mode.precision(), finish, |index| {
            let (matrix, row, column) = (index[0], index[1], index[2]);
            (0..a.dim().2).map(move |k| (a[(matrix, row, k)], b[(matrix, k, column)]))
        })
    }
}
