//! The products and convolutions of the benchmark, without their data. The snapshot tests plan the same ones.

mod assorted;
mod dry_run;
mod layer;
mod product;

pub use layer::{Layer, Pass};
pub use product::Product;

use warpfold::Precision;

/// An element type and a precision, as rows name them.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    F32,
    Ieee,
    Tf32,
    F64,
    F16,
    Bf16,
}

impl Mode {
    pub const ALL: [Self; 6] = [Self::F32, Self::Ieee, Self::Tf32, Self::Bf16, Self::F16, Self::F64];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Ieee => "Ieee",
            Self::Tf32 => "tf32",
            Self::F64 => "f64",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
        }
    }

    /// `Ieee` and `Full` are both held against the peer's strict f32.
    pub fn peer_name(self) -> &'static str {
        if self == Self::Ieee { "f32" } else { self.name() }
    }

    pub fn precision(self) -> Precision {
        match self {
            Self::Ieee => Precision::Ieee,
            Self::Tf32 => Precision::Tf32,
            Self::F32 | Self::F64 | Self::F16 | Self::Bf16 => Precision::Full,
        }
    }
}

/// Calls a generic function with the mode's element type.
macro_rules! for_mode {
    ($mode:expr, $function:ident($($argument:expr),*)) => {
        match $mode {
            Mode::F32 | Mode::Ieee | Mode::Tf32 => $function::<f32>($($argument),*),
            Mode::F64 => $function::<f64>($($argument),*),
            Mode::F16 => $function::<warpfold::half::f16>($($argument),*),
            Mode::Bf16 => $function::<warpfold::half::bf16>($($argument),*),
        }
    };
}
pub(crate) use for_mode;

/// How an operand lies in memory.
#[derive(Clone, Copy)]
pub struct Stored<const N: usize> {
    /// Of a row-major array.
    pub shape: [usize; N],
    /// The permutation that makes that array the operand.
    pub axes: [usize; N],
}

impl<const N: usize> Stored<N> {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

#[derive(Clone, Copy)]
pub enum Workload {
    Product(Product),
    Convolution(Layer),
}

/// A workload under the name of its group.
pub struct Listed {
    pub group: &'static str,
    pub workload: Workload,
}

impl Workload {
    pub fn name(self) -> String {
        match self {
            Self::Product(product) => product.name(),
            Self::Convolution(layer) => layer.name(),
        }
    }

    /// Reads a filter such as `bf16:300x5000x700:NT` or `bf16:8,64,30,96,3,1,1:NHWC:dw`.
    pub fn parse(text: &str) -> Option<Self> {
        Product::parse(text).map(Self::Product).or_else(|| Layer::parse(text).map(Self::Convolution))
    }
}

pub fn all() -> Vec<Listed> {
    [product::all(), layer::all(), assorted::all()].into_iter().flatten().collect()
}
