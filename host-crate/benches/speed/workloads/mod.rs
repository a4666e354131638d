//! The benchmark's products, convolutions, pooling and reductions, without their data. The snapshot tests plan the same
//! ones.

mod assorted;
mod dry_run;
mod layer;
mod pooling;
mod product;
pub mod random;
mod reduction;
mod sliding;

pub use layer::{Layer, Pass};
pub use pooling::Pooling;
pub use product::{Epilogue, Product};
pub use reduction::{Reduction, Statistic};
pub use sliding::{Order, Sliding};

use warpfold::ndarray::IxDyn;
use warpfold::{Device, DeviceArray, Float, Precision, from_f64};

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

    pub fn element_bytes(self) -> usize {
        for_mode!(self, size_of())
    }

    pub fn precision(self) -> Precision {
        match self {
            Self::Ieee => Precision::Ieee,
            Self::Tf32 => Precision::Tf32,
            Self::F32 | Self::F64 | Self::F16 | Self::Bf16 => Precision::Full,
        }
    }
}

/// How an operand lies in memory.
#[derive(Clone)]
pub struct Stored {
    /// Of a row-major array.
    pub shape: Vec<usize>,
    /// The permutation that makes that array the operand.
    pub axes: Vec<usize>,
}

impl Stored {
    pub fn row_major(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), axes: (0..shape.len()).collect() }
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// An array that lies so, with one value.
    pub fn full<T: Float>(&self, device: &Device, value: f64) -> warpfold::Result<Array<T>> {
        Ok(device.full(&self.shape[..], from_f64(value))?.into_permuted_axes(&self.axes[..]))
    }
}

pub type Array<T> = DeviceArray<T, IxDyn>;

#[derive(Clone)]
pub enum Workload {
    Product(Product),
    Convolution(Layer),
    Pooling(Pooling),
    Reduction(Reduction),
}

/// A workload under the name of its group.
pub struct Listed {
    pub group: &'static str,
    pub workload: Workload,
}

impl Workload {
    pub fn name(&self) -> String {
        match self {
            Self::Product(product) => product.name(),
            Self::Convolution(layer) => layer.name(),
            Self::Pooling(pooling) => pooling.name(),
            Self::Reduction(reduction) => reduction.name(),
        }
    }

    pub fn mode(&self) -> Mode {
        match self {
            Self::Product(Product { mode, .. })
            | Self::Convolution(Layer { mode, .. })
            | Self::Pooling(Pooling { mode, .. })
            | Self::Reduction(Reduction { mode, .. }) => *mode,
        }
    }

    /// Its operands, and then its result.
    pub fn arrays(&self) -> Vec<Stored> {
        match self {
            Self::Product(product) => product.arrays().to_vec(),
            Self::Convolution(layer) => layer.arrays().to_vec(),
            Self::Pooling(pooling) => pooling.arrays(),
            Self::Reduction(reduction) => reduction.arrays().to_vec(),
        }
    }

    /// The least that it can read and write.
    pub fn bytes(&self) -> usize {
        let addends = if let Self::Product(product) = self { product.added_elements() } else { 0 };
        (self.arrays().iter().map(Stored::size).sum::<usize>() + addends) * self.mode().element_bytes()
    }

    pub fn multiply_adds(&self) -> usize {
        match self {
            Self::Product(product) => product.batch * product.sizes.iter().product::<usize>(),
            Self::Convolution(layer) => layer.multiply_adds(),
            Self::Pooling(_) | Self::Reduction(_) => 0,
        }
    }

    /// Reads a filter such as `bf16:300x5000x700:NT` or `bf16:8,64,30,96,3,1,1:NHWC:dw`.
    pub fn parse(text: &str) -> Option<Self> {
        let fields: Vec<&str> = text.split(':').collect();
        let (mode, fields) = (Mode::named(fields[0])?, &fields[1..]);
        (Product::parse(mode, fields).map(Self::Product))
            .or_else(|| Layer::parse(mode, fields).map(Self::Convolution))
            .or_else(|| Pooling::parse(mode, fields).map(Self::Pooling))
    }
}

/// Reads lengths such as `24x240`.
fn parse_lengths(text: &str) -> Option<Vec<usize>> {
    text.split('x').map(|len| len.parse().ok()).collect()
}

fn show_lengths(lengths: &[usize]) -> String {
    lengths.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

pub fn all() -> Vec<Listed> {
    [product::all(), layer::all(), assorted::all()].into_iter().flatten().collect()
}
