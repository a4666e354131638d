//! The shapes of the matrix products.

use super::{Array, Listed, Mode, Stored, Workload, parse_lengths, show_lengths};
use warpfold::{Activation, Float, Matmul};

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
    pub epilogue: Epilogue,
    /// Whether the first element of `a` is [`Self::TINY`], as some trained weights are.
    pub has_tiny_value: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Epilogue {
    pub has_bias: bool,
    /// Of [`Self::BETA`].
    pub has_beta: bool,
    pub has_residual: bool,
    pub activation: Activation,
}

impl Epilogue {
    pub const BETA: f64 = 0.5;
    const ACTIVATIONS: [Activation; 5] =
        [Activation::Relu, Activation::Gelu, Activation::Silu, Activation::Sigmoid, Activation::Tanh];

    /// Reads steps such as `bias+gelu`.
    pub fn parse(text: &str) -> Option<Self> {
        let has = |step: &str| text.split('+').any(|given| given == step);
        let activation =
            Self::ACTIVATIONS.into_iter().find(|known| has(&format!("{known:?}").to_lowercase()));
        let (has_bias, has_beta, has_residual) = (has("bias"), has("beta"), has("residual"));
        Some(Self { has_bias, has_beta, has_residual, activation: activation.unwrap_or_default() })
            .filter(|epilogue| epilogue.steps().len() == text.split('+').count())
    }

    pub fn steps(&self) -> Vec<String> {
        let activation = format!("{:?}", self.activation).to_lowercase();
        let all = [
            (self.has_beta, "beta"),
            (self.has_bias, "bias"),
            (self.has_residual, "residual"),
            (self.activation != Activation::Identity, &activation),
        ];
        all.into_iter().filter(|(is_there, _)| *is_there).map(|(_, step)| step.into()).collect()
    }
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
            let epilogue = Epilogue { has_bias: true, activation: Activation::Relu, ..Epilogue::default() };
            add("bias+ReLU", Product { transposes: "NT", epilogue, ..Product::plain(mode, sizes) });
        }
    }
    all
}

impl Product {
    pub const TINY: f32 = 1e-20;

    pub fn plain(mode: Mode, sizes: [usize; 3]) -> Self {
        Self { mode, batch: 1, sizes, transposes: "NN", epilogue: Epilogue::default(), has_tiny_value: false }
    }

    /// Reads `[batch x]m x n x k:transposes`, which may be followed by an epilogue such as `:bias+gelu`, or by `:tiny`.
    pub fn parse(mode: Mode, fields: &[&str]) -> Option<Self> {
        let (&[sizes, transposes], more) = fields.split_first_chunk()?;
        let transposes = ["NN", "NT", "TN", "TT"].into_iter().find(|&known| known == transposes)?;
        let sizes = parse_lengths(sizes).filter(|sizes| !sizes.contains(&0))?;
        let (batch, sizes) = sizes.split_last_chunk().filter(|(batch, _)| batch.len() <= 1)?;
        let plain = Self { batch: batch.iter().product(), transposes, ..Self::plain(mode, *sizes) };
        match more {
            [] => Some(plain),
            ["tiny"] => Some(Self { has_tiny_value: true, ..plain }),
            [steps] => Some(Self { epilogue: Epilogue::parse(steps)?, ..plain }),
            _ => None,
        }
    }

    pub fn name(&self) -> String {
        let stack = if self.batch > 1 { format!("{} of ", self.batch) } else { String::new() };
        let mut name =
            format!("{} {stack}{} {}", self.mode.name(), show_lengths(&self.sizes), self.transposes);
        if self.epilogue != Epilogue::default() {
            name += &format!(" {}", self.epilogue.steps().join("+"));
        }
        if self.has_tiny_value {
            name += &format!(" with one value of {:e}", Self::TINY);
        }
        name
    }

    /// `a`, `b` and the output.
    pub fn arrays(&self) -> [Stored; 3] {
        let Self { batch, sizes: [m, n, k], transposes, .. } = *self;
        let stored = |rows, columns, transposed| match transposed {
            false => Stored::row_major(&[batch, rows, columns]),
            true => Stored { shape: vec![batch, columns, rows], axes: vec![0, 2, 1] },
        };
        [
            stored(m, k, transposes.starts_with('T')),
            stored(k, n, transposes.ends_with('T')),
            stored(m, n, false),
        ]
    }

    /// Those of the old output and the residual.
    pub fn added_elements(&self) -> usize {
        let arrays = usize::from(self.epilogue.has_beta) + usize::from(self.epilogue.has_residual);
        arrays * self.batch * self.sizes[0] * self.sizes[1]
    }

    /// The bias and the residual, where there are those.
    pub fn addends(&self) -> [Option<Stored>; 2] {
        let [_, _, out] = self.arrays();
        [
            self.epilogue.has_bias.then(|| Stored::row_major(&[self.sizes[1]])),
            self.epilogue.has_residual.then_some(out),
        ]
    }

    pub fn run<T: Float>(
        &self,
        [a, b]: [&Array<T>; 2],
        [bias, residual]: &[Option<Array<T>>; 2],
        out: &mut Array<T>,
    ) -> warpfold::Result<()> {
        let Epilogue { has_beta, activation, .. } = self.epilogue;
        let matmul = Matmul::new().precision(self.mode.precision()).activation(activation);
        let matmul = matmul.beta(if has_beta { Epilogue::BETA } else { 0.0 });
        match (bias, residual) {
            (None, None) => matmul.run_into(a, b, out),
            (Some(bias), None) => matmul.bias(bias).run_into(a, b, out),
            (None, Some(residual)) => matmul.residual(residual).run_into(a, b, out),
            (Some(bias), Some(residual)) => matmul.bias(bias).residual(residual).run_into(a, b, out),
        }
    }
}
