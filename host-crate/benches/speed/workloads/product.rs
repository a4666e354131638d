//! The shapes of the matrix products.

use super::{Listed, Mode, Stored, Workload};
use warpfold::ndarray::{Ix1, Ix3};
use warpfold::{Activation, DeviceArray, Float, Matmul};

/// m, n and k.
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

#[derive(Clone, Copy)]
pub struct Product {
    pub mode: Mode,
    pub batch: usize,
    /// m, n and k.
    pub sizes: [usize; 3],
    /// For `a` and for `b`: `N` is row-major, and `T` is a transposed view.
    pub transposes: &'static str,
    /// Whether it also adds a bias and applies ReLU.
    pub fused: bool,
}

pub fn all() -> Vec<Listed> {
    let mut all = Vec::new();
    let mut add = |group, product| all.push(Listed { group, workload: Workload::Product(product) });
    for mode in Mode::ALL {
        for sizes in SIZES {
            let is_large_cube = [[4096; 3], [8192; 3]].contains(&sizes);
            let layouts: &[&str] = match mode {
                _ if is_large_cube => &["NN", "NT", "TN", "TT"],
                Mode::F16 => &[],
                _ => &["NN"],
            };
            for &transposes in layouts {
                add("product", Product { transposes, ..Product::plain(mode, sizes) });
            }
        }
        if mode != Mode::F16 {
            add("product", Product { batch: 4096, ..Product::plain(mode, [32, 32, 32]) });
            add("product", Product { batch: 64, ..Product::plain(mode, [512, 512, 64]) });
        }
    }
    for sizes in [[4096; 3], [8192, 1024, 256]] {
        for mode in [Mode::F32, Mode::Bf16] {
            add("bias+ReLU", Product { transposes: "NT", fused: true, ..Product::plain(mode, sizes) });
        }
    }
    all
}

impl Product {
    pub fn plain(mode: Mode, sizes: [usize; 3]) -> Self {
        Self { mode, batch: 1, sizes, transposes: "NN", fused: false }
    }

    /// Reads `mode:[batch x]m x n x k:transposes`.
    pub fn parse(text: &str) -> Option<Self> {
        let [mode, sizes, transposes] = text.split(':').collect::<Vec<_>>()[..] else { return None };
        let transposes = ["NN", "NT", "TN", "TT"].into_iter().find(|&known| known == transposes)?;
        let sizes: Vec<usize> =
            sizes.split('x').map(|size| size.parse().ok().filter(|&size| size > 0)).collect::<Option<_>>()?;
        let (batch, sizes) = sizes.split_last_chunk().filter(|(batch, _)| batch.len() <= 1)?;
        Some(Self { batch: batch.iter().product(), transposes, ..Self::plain(Mode::named(mode)?, *sizes) })
    }

    pub fn name(&self) -> String {
        let Self { mode, batch, sizes: [m, n, k], transposes, .. } = *self;
        let stack = if batch > 1 { format!("{batch} of ") } else { String::new() };
        format!("{} {stack}{m}x{n}x{k} {transposes}", mode.name())
    }

    /// `a`, `b` and the output.
    pub fn arrays(&self) -> [Stored<3>; 3] {
        let Self { batch, sizes: [m, n, k], transposes, .. } = *self;
        let stored = |rows, columns, transposed| match transposed {
            false => Stored { shape: [batch, rows, columns], axes: [0, 1, 2] },
            true => Stored { shape: [batch, columns, rows], axes: [0, 2, 1] },
        };
        [
            stored(m, k, transposes.starts_with('T')),
            stored(k, n, transposes.ends_with('T')),
            stored(m, n, false),
        ]
    }

    /// Only a fused product reads the `bias`.
    pub fn run<T: Float>(
        &self,
        [a, b]: [&DeviceArray<T, Ix3>; 2],
        bias: &DeviceArray<T, Ix1>,
        out: &mut DeviceArray<T, Ix3>,
    ) -> warpfold::Result<()> {
        let matmul = Matmul::new().precision(self.mode.precision());
        match self.fused {
            true => matmul.activation(Activation::Relu).bias(bias).run_into(a, b, out),
            false => matmul.run_into(a, b, out),
        }
    }
}
