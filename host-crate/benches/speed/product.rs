//! The matrix products.

use crate::noise::{Mode, Noise, Operand, Real, check_sums, for_mode};
use crate::{Amount, Case, Row};
use anyhow::Result;
use warpfold::ndarray::Ix3;
use warpfold::{DeviceArray, Matmul, Precision};

#[derive(Clone, Copy)]
struct Shape {
    batch: usize,
    sizes: [usize; 3],
    /// For `a` and for `b`: `N` is row-major, and `T` is a transposed view.
    transposes: &'static str,
}

const SIZES: [[usize; 3]; 10] = [
    [512, 512, 512],
    [1024, 1024, 1024],
    [4096, 4096, 4096],
    [8192, 8192, 8192],
    [4097, 4095, 4099],
    [18, 361, 1044300],
    [16, 4096, 4096],
    [8192, 1, 8192],
    [65536, 64, 64],
    [64, 64, 65536],
];

pub fn rows() -> Vec<Row> {
    let plain = |batch, sizes| Shape { batch, sizes, transposes: "NN" };
    let cubes = |side| ["NT", "TN", "TT"].map(|transposes| Shape { batch: 1, sizes: [side; 3], transposes });
    let mut rows = Vec::new();
    for mode in [Mode::F32, Mode::Ieee, Mode::Tf32, Mode::Bf16, Mode::F16, Mode::F64] {
        let mut shapes: Vec<Shape> = SIZES.map(|sizes| plain(1, sizes)).into();
        shapes.splice(4..4, cubes(8192));
        shapes.splice(3..3, cubes(4096));
        shapes.extend([plain(4096, [32, 32, 32]), plain(64, [512, 512, 64])]);
        if mode == Mode::F16 {
            shapes.retain(|shape| [[4096; 3], [8192; 3]].contains(&shape.sizes));
        }
        rows.extend(shapes.into_iter().map(|shape| row(mode, shape)));
    }
    rows
}

fn row(mode: Mode, shape: Shape) -> Row {
    let Shape { batch, sizes: [m, n, k], transposes } = shape;
    let stack = if batch > 1 { format!("{batch} of ") } else { String::new() };
    Row {
        group: "product",
        name: format!("{} {stack}{m}x{n}x{k} {transposes}", mode.name()),
        peer: format!("product({:?}, {batch}, {m}, {n}, {k}, {transposes:?})", mode.peer_name()),
        amount: Amount::Flops(2.0 * (batch * m * n * k) as f64),
        values: batch * (m + n) * k,
        prepare: Box::new(move |noise| for_mode!(mode, prepare(noise, shape, mode.precision()))),
    }
}

struct Product<'a, T> {
    a: Operand<'a, T, Ix3>,
    b: Operand<'a, T, Ix3>,
    out: DeviceArray<T, Ix3>,
    precision: Precision,
}

fn prepare<T: Real>(noise: &Noise, shape: Shape, precision: Precision) -> Result<Box<dyn Case + '_>> {
    let Shape { batch, sizes: [m, n, k], transposes } = shape;
    let operand = |start, rows, columns, transposed| match transposed {
        false => noise.cut::<T, _>(start, (batch, rows, columns)),
        true => Ok(noise.cut(start, (batch, columns, rows))?.permuted([0, 2, 1])),
    };
    let (a, b) = (
        operand(0, m, k, transposes.starts_with('T'))?,
        operand(batch * m * k, k, n, transposes.ends_with('T'))?,
    );
    Ok(Box::new(Product { a, b, out: noise.device().full((batch, m, n), T::from_f32(f32::NAN))?, precision }))
}

impl<T: Real> Case for Product<'_, T> {
    fn run(&mut self) -> warpfold::Result<()> {
        Matmul::new().precision(self.precision).run_into(&self.a.device, &self.b.device, &mut self.out)
    }

    fn check(&self) -> Result<()> {
        let (a, b) = (&self.a.host, &self.b.host);
        check_sums(&self.out, self.precision, |index| {
            let (matrix, row, column) = (index[0], index[1], index[2]);
            (0..a.dim().2).map(move |k| (a[(matrix, row, k)], b[(matrix, k, column)]))
        })
    }
}
