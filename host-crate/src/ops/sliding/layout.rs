//! The axes of an array `[N, C, spatial..]`, and their order in memory.

use crate::layout::{PerAxis, Tensor};

/// A tensor `[N, C, spatial..]` with leading spatial axes of length 1 added, to make three.
pub fn with_three_spatial_axes(tensor: &Tensor) -> Tensor {
    let mut tensor = tensor.clone();
    while tensor.shape.len() < 5 {
        tensor.insert_axis(2);
    }
    tensor
}

/// A tensor `[N, C, spatial..]` with a convolution's six axes, and all its channels in one group.
pub fn as_one_group(tensor: &Tensor) -> Tensor {
    with_three_spatial_axes(tensor).grouped(1, 1)
}

/// Channels-last if the input's channels are no further apart than its pixels, and otherwise row-major.
pub fn order_like(input: &Tensor) -> PerAxis<usize> {
    let between_channels = input.strides[1].unsigned_abs();
    let between_pixels =
        input.axes().skip(2).filter(|&(len, _)| len > 1).map(|(_, stride)| stride.unsigned_abs()).min();
    let spatial = (2..input.shape.len()).rev();
    if between_channels != 0 && between_pixels.is_some_and(|pixels| between_channels <= pixels) {
        [1].into_iter().chain(spatial).chain([0]).collect()
    } else {
        spatial.chain([1, 0]).collect()
    }
}
