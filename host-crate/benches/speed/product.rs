//! The matrix products.

use crate::noise::{Mode, Noise, Operand, Real, check_sums, for_mode};
use crate::{Amount, Case, Row};
use anyhow::Result;
use warpfold::ndarray::{Ix1, Ix3};
use warpfold::testing::{self, Preference};
use warpfold::{Activation, DeviceArray, Matmul, Precision};

#[derive(Clone, Copy)]
struct Shape {
    batch: usize,
    sizes: [usize; 3],
    /// For `a` and for `b`: `N` is row-major, and `T` is a transposed view.
    transposes: &'static str,
    /// Whether it also adds a bias and applies ReLU.
    fused: bool,
}

const BIAS: f32 = 0.5;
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

/// One product by ever better kernels, which `docs/kernels.md` explains.
const LADDER: [(&str, Mode, Option<&str>); 6] = [
    ("1: one thread for each output", Mode::Ieee, Some("ladder_f32_each_output")),
    ("2: shared tiles", Mode::Ieee, Some("ladder_f32_shared_tiles")),
    ("3: register tiles", Mode::Ieee, None),
    ("4: tensor cores, three bf16 for each f32", Mode::F32, None),
    ("5: tensor cores, TF32", Mode::Tf32, None),
    ("6: tensor cores, bf16", Mode::Bf16, None),
];

pub fn rows() -> Vec<Row> {
    let plain = |batch, sizes| Shape { batch, sizes, transposes: "NN", fused: false };
    let cubes = |side| {
        ["NT", "TN", "TT"].map(|transposes| Shape { batch: 1, sizes: [side; 3], transposes, fused: false })
    };
    let mut rows = Vec::new();
    for mode in Mode::ALL {
        let mut shapes: Vec<Shape> = SIZES.map(|sizes| plain(1, sizes)).into();
        shapes.splice(4..4, cubes(8192));
        shapes.splice(3..3, cubes(4096));
        shapes.extend([plain(4096, [32, 32, 32]), plain(64, [512, 512, 64])]);
        if mode == Mode::F16 {
            shapes.retain(|shape| [[4096; 3], [8192; 3]].contains(&shape.sizes));
        }
        rows.extend(shapes.into_iter().map(|shape| row(mode, shape)));
    }
    for sizes in [[4096; 3], [8192, 1024, 256]] {
        let layer = Shape { batch: 1, sizes, transposes: "NT", fused: true };
        rows.extend([Mode::F32, Mode::Bf16].map(|mode| Row { group: "bias+ReLU", ..row(mode, layer) }));
    }
    rows.extend(LADDER.map(|(rung, mode, kernel)| {
        let Row { prepare, .. } = row(mode, plain(1, [4096; 3]));
        let forced =
            move |noise: &Noise| testing::prefer(noise.device(), Preference { kernel, splits: None });
        Row {
            group: "ladder",
            name: rung.into(),
            prepare: Box::new(move |noise| {
                forced(noise);
                prepare(noise)
            }),
            ..row(mode, plain(1, [4096; 3]))
        }
    }));
    rows
}

/// The row for `mode:[batch x]m x n x k:transposes`, if the text has that form.
pub fn custom_row(text: &str) -> Option<Row> {
    let [mode, sizes, transposes] = text.split(':').collect::<Vec<_>>()[..] else { return None };
    let mode = Mode::named(mode)?;
    let transposes = ["NN", "NT", "TN", "TT"].into_iter().find(|&known| known == transposes)?;
    let sizes: Vec<usize> =
        sizes.split('x').map(|size| size.parse().ok().filter(|&size| size > 0)).collect::<Option<_>>()?;
    let (batch, sizes) = sizes.split_last_chunk().filter(|(batch, _)| batch.len() <= 1)?;
    Some(Row {
        group: "custom",
        ..row(mode, Shape { batch: batch.iter().product(), sizes: *sizes, transposes, fused: false })
    })
}

fn row(mode: Mode, shape: Shape) -> Row {
    let Shape { batch, sizes: [m, n, k], transposes, fused } = shape;
    let stack = if batch > 1 { format!("{batch} of ") } else { String::new() };
    Row {
        group: "product",
        name: format!("{} {stack}{m}x{n}x{k} {transposes}", mode.name()),
        peer: format!(
            "product({:?}, {batch}, {m}, {n}, {k}, {transposes:?}, {})",
            mode.peer_name(),
            u8::from(fused)
        ),
        amount: Amount::Flops(2.0 * (batch * m * n * k) as f64),
        values: batch * (m + n) * k,
        prepare: Box::new(move |noise| for_mode!(mode, prepare(noise, shape, mode.precision()))),
    }
}

struct Product<'a, T> {
    a: Operand<'a, T, Ix3>,
    b: Operand<'a, T, Ix3>,
    bias: Option<DeviceArray<T, Ix1>>,
    out: DeviceArray<T, Ix3>,
    precision: Precision,
}

fn prepare<T: Real>(noise: &Noise, shape: Shape, precision: Precision) -> Result<Box<dyn Case + '_>> {
    let Shape { batch, sizes: [m, n, k], transposes, fused } = shape;
    let operand = |start, rows, columns, transposed| match transposed {
        false => noise.cut::<T, _>(start, (batch, rows, columns)),
        true => Ok(noise.cut(start, (batch, columns, rows))?.permuted([0, 2, 1])),
    };
    let (a, b) = (
        operand(0, m, k, transposes.starts_with('T'))?,
        operand(batch * m * k, k, n, transposes.ends_with('T'))?,
    );
    let bias = fused.then(|| noise.device().full(n, T::from_f32(BIAS))).transpose()?;
    let out = noise.device().full((batch, m, n), T::from_f32(f32::NAN))?;
    Ok(Box::new(Product { a, b, bias, out, precision }))
}

impl<T: Real> Case for Product<'_, T> {
    fn run(&mut self) -> warpfold::Result<()> {
        let (matmul, a, b) = (Matmul::new().precision(self.precision), &self.a.device, &self.b.device);
        match &self.bias {
            Some(bias) => matmul.activation(Activation::Relu).bias(bias).run_into(a, b, &mut self.out),
            None => matmul.run_into(a, b, &mut self.out),
        }
    }

    fn check(&self) -> Result<()> {
        let (a, b, fused) = (&self.a.host, &self.b.host, self.bias.is_some());
        let finish = |sum: f64| if fused { (sum + f64::from(BIAS)).max(0.0) } else { sum };
        check_sums(&self.out, self.precision, finish, |index| {
            let (matrix, row, column) = (index[0], index[1], index[2]);
            (0..a.dim().2).map(move |k| (a[(matrix, row, k)], b[(matrix, k, column)]))
        })
    }
}
