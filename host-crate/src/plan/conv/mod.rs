//! Plans convolutions: tries each algorithm, and keeps the one with the lowest estimate.
//!
//! Both gradients are restated as forward convolutions, so every algorithm serves all three.

pub mod direct;
mod im2col;
mod implicit;
pub mod outputs;
mod pieces;
mod pointwise;
pub mod transposed;

use super::axes::Axis;
use super::gemm::Precision;
use super::gemm::product::{OPERANDS, ProductAxis};
use super::window::unfolded::{self, CHANNEL, GROUP, IMAGE, OUT_PIXELS, TAPS};
use super::window::{AxisGeometry, Geometry};
use super::{Plan, Planned, Tensor};
use outputs::Outputs;

/// How a convolution is computed. All give the same result, up to the order of the additions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// Whichever should be fastest. A 1 by 1 filter, or one as large as the input, is a plain product.
    #[default]
    Auto,
    /// A product whose kernel gathers the windows as it goes. It suits layers with many channels and filters.
    Implicit,
    /// Plain FMA on tiles of the input. It suits depthwise layers, few channels and large windows.
    Direct,
    /// A copy of the windows into scratch memory, and then a product.
    Im2col,
}

/// What a [`Filter`](crate::Filter) finds beyond the edges of an image `a b c d`, as SciPy's `ndimage` defines it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Border {
    /// `k k k | a b c d | k k k`, with this `k` rounded to the image's element type.
    Constant(f64),
    /// `a a a | a b c d | d d d`.
    Nearest,
    /// `c b a | a b c d | d c b`.
    #[default]
    Reflect,
    /// `d c b | a b c d | c b a`.
    Mirror,
    /// `b c d | a b c d | a b c`.
    Wrap,
}

impl Border {
    /// The padding of a layer. Only the tiled kernel has any other.
    pub(crate) const ZEROS: Self = Self::Constant(0.0);
}

/// After the nine axes of the input's windows: the filters of a group.
const FILTER: usize = unfolded::AXES;
const AXES: usize = FILTER + 1;
/// The axes of the filters and of the output, by those names.
const FILTER_AXES: [usize; 6] = [FILTER, GROUP, CHANNEL, TAPS[0], TAPS[1], TAPS[2]];
const OUTPUT_AXES: [usize; 6] = [IMAGE, GROUP, FILTER, OUT_PIXELS[0], OUT_PIXELS[1], OUT_PIXELS[2]];
/// The axes that tell windows apart, and those that are summed over, fastest first in row-major order.
const WINDOWS: [usize; 4] = [OUT_PIXELS[2], OUT_PIXELS[1], OUT_PIXELS[0], IMAGE];
const K_AXES: [usize; 4] = [TAPS[2], TAPS[1], TAPS[0], CHANNEL];

/// A length, or a output pixel, on each axis.
type Extents = [u64; AXES];

fn volume(lens: &Extents, axes: &[usize]) -> u64 {
    axes.iter().fold(1, |volume, &axis| volume.saturating_mul(lens[axis]))
}

/// One axis that does the work of several, the first of them fastest.
fn merged(axes: &[ProductAxis; AXES], names: &[usize]) -> Option<ProductAxis> {
    names.iter().try_fold(Axis::UNIT, |all, &name| all.merge(axes[name]))
}

#[derive(Clone)]
pub struct Convolution {
    /// `[image, group, channel, z, y, x]`.
    pub input: Tensor,
    /// `[filter, group, channel, z, y, x]`.
    pub filters: Tensor,
    /// `[image, group, filter, z, y, x]`.
    pub outputs: Outputs,
    pub geometry: Geometry,
    pub border: Border,
    pub precision: Precision,
}

impl Convolution {
    /// The gradient of the filters, given the input and the gradient of the result. It sums over images and
    /// output pixels, so those become the channels and the taps.
    pub fn weight_gradient(&self) -> Self {
        let swapped = |tensor: &Tensor| tensor.swapped(0, 2);
        Self {
            input: swapped(&self.input),
            filters: swapped(&self.filters),
            outputs: self.outputs.map(swapped),
            geometry: self.geometry.map(AxisGeometry::swapped),
            ..*self
        }
    }

    fn lengths(&self) -> Extents {
        let mut lens = [1; AXES];
        for (tensor, names) in [(&self.filters, FILTER_AXES), (&self.outputs.array, OUTPUT_AXES)] {
            names.iter().zip(&tensor.shape).for_each(|(&name, &len)| lens[name] = len as u64);
        }
        lens
    }

    /// The ten axes, with their strides in the outputs, and in `filters` as the product's operand `side`.
    fn axes(&self, filters: &Tensor, side: usize) -> [ProductAxis; AXES] {
        let mut axes = self.lengths().map(|len| Axis { len, strides: [0; OPERANDS] });
        OUTPUT_AXES.iter().enumerate().for_each(|(i, &name)| axes[name] = self.outputs.axis(i));
        for (&name, &stride) in FILTER_AXES.iter().zip(&filters.strides) {
            axes[name].strides[side] = stride as i64;
        }
        axes
    }

    /// The same sums, with other outputs.
    fn with(&self, outputs: Outputs) -> Self {
        Self { outputs, input: self.input.clone(), filters: self.filters.clone(), ..*self }
    }
}

pub fn convolve(plan: &mut Plan, conv: &Convolution, algorithm: Algorithm) -> Planned {
    // As in BLAS, the operands are then not read.
    if conv.outputs.scaling.alpha == 0.0 || conv.filters.is_empty() {
        return conv.outputs.finish(plan, None);
    }
    let conv = &Convolution { geometry: conv.geometry.map(AxisGeometry::simplified), ..conv.clone() };
    match algorithm {
        Algorithm::Implicit => implicit::convolve(plan, conv),
        Algorithm::Direct => direct::convolve(plan, conv),
        Algorithm::Im2col => im2col::convolve(plan, conv),
        Algorithm::Auto if pointwise::is_plain_product(conv) => pointwise::convolve(plan, conv),
        Algorithm::Auto => {
            let all = [direct::convolve, implicit::convolve, pointwise::convolve, im2col::convolve];
            plan.cheapest(all, |plan, algorithm| algorithm(plan, conv))
        }
    }
}
