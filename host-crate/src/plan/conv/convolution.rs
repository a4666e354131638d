//! A convolution, as a nest of ten loops.
//!
//! Its three arrays each have [six axes](axis). The loops are over the [nine axes](unfolded) of the input's windows,
//! and over the filters. As a product, its m is the [`WINDOWS`], its n the [`FILTER`] and its k the [`K_AXES`], and it
//! has a matrix for each group.

use crate::layout::Tensor;
use crate::layout::axes::Axis;
use crate::plan::geometry::{AxisGeometry, Geometry};
use crate::plan::outputs::Outputs;
use crate::plan::product::{OPERANDS, Precision, ProductAxis};
use crate::plan::slots::Factor;
use crate::plan::window::unfolded::{self, CHANNEL, GROUP, IMAGE, OUT_PIXELS, TAPS};
use warpfold_kernels::conv::axis;
use warpfold_kernels::conv::direct::border::Extension;

/// The loop over the filters of a group.
pub const FILTER: usize = unfolded::AXES;
pub const AXES: usize = FILTER + 1;
/// The loop that runs along each axis of the filters, and of the output.
pub const FILTER_AXES: [usize; axis::COUNT] = [FILTER, GROUP, CHANNEL, TAPS[0], TAPS[1], TAPS[2]];
pub const OUTPUT_AXES: [usize; axis::COUNT] =
    [IMAGE, GROUP, FILTER, OUT_PIXELS[0], OUT_PIXELS[1], OUT_PIXELS[2]];
/// The loops that tell windows apart, and those that are summed over. Both are fastest first, in row-major order.
pub const WINDOWS: [usize; 4] = [OUT_PIXELS[2], OUT_PIXELS[1], OUT_PIXELS[0], IMAGE];
pub const K_AXES: [usize; 4] = [TAPS[2], TAPS[1], TAPS[0], CHANNEL];

/// A length, or a position, along each loop.
pub type Extents = [u64; AXES];

pub fn volume(lens: &Extents, axes: &[usize]) -> u64 {
    axes.iter().fold(1, |volume, &axis| volume.saturating_mul(lens[axis]))
}

/// One axis that does the work of several, the first of them fastest.
pub fn merged(axes: &[ProductAxis; AXES], names: &[usize]) -> Option<ProductAxis> {
    names.iter().try_fold(Axis::UNIT, |all, &name| all.merge(axes[name]))
}

/// What lies beyond the input's edges.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Border {
    pub extension: Extension,
    /// For [`Extension::Constant`].
    pub constant: Factor,
}

impl Border {
    /// The padding of a layer. Only the tiled direct kernel has any other.
    pub const ZEROS: Self = Self { extension: Extension::Constant, constant: Factor::Zero };
}

#[derive(Clone, PartialEq, Eq, Hash)]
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
    pub(super) fn weight_gradient(&self) -> Self {
        let swapped = |tensor: &Tensor| tensor.swapped(axis::IMAGE, axis::CHANNEL);
        Self {
            input: swapped(&self.input),
            filters: swapped(&self.filters),
            outputs: self.outputs.map(swapped),
            geometry: self.geometry.map(AxisGeometry::swapped),
            ..*self
        }
    }

    pub(super) fn lengths(&self) -> Extents {
        let mut lens = [1; AXES];
        for (tensor, names) in [(&self.filters, FILTER_AXES), (&self.outputs.array, OUTPUT_AXES)] {
            names.iter().zip(&tensor.shape).for_each(|(&name, &len)| lens[name] = len as u64);
        }
        lens
    }

    /// The ten axes, with their strides in the outputs, and in `filters` as the product's operand `side`.
    pub(super) fn axes(&self, filters: &Tensor, side: usize) -> [ProductAxis; AXES] {
        let mut axes = self.lengths().map(|len| Axis { len, strides: [0; OPERANDS] });
        OUTPUT_AXES.iter().enumerate().for_each(|(i, &name)| axes[name] = self.outputs.axis(i));
        for (&name, &stride) in FILTER_AXES.iter().zip(&filters.strides) {
            axes[name].strides[side] = stride as i64;
        }
        axes
    }

    /// The same sums, with other outputs.
    pub(super) fn with(&self, outputs: Outputs) -> Self {
        Self { outputs, input: self.input.clone(), filters: self.filters.clone(), ..*self }
    }
}
