//! A convolution whose windows do not overlap or meet padding is a product of its operands as they lie.

use super::convolution::{AXES, Convolution, FILTER, K_AXES, WINDOWS, merged};
use crate::layout::axes::{self, Axis};
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::gemm;
use crate::plan::product::{A, B, OUT, Product, ProductAxis};
use crate::plan::split_k::PartialSums;
use crate::plan::window::unfolded::GROUP;
use crate::plan::window::{SOURCE, Windows};
use warpfold_kernels::conv::axis::Z;

/// The ten axes with the input as `a` and the filters as `b`, and the address of the first window.
fn product_axes(conv: &Convolution) -> Option<([ProductAxis; AXES], u64)> {
    let suits = conv.geometry.iter().zip(&conv.input.shape[Z..]).all(|(along, &pixels)| {
        (along.taps == 1 || along.out_pixels == 1) && along.padding <= 0 && along.end() <= pixels as isize
    });
    let (windows, mut axes) = (Windows::new(&conv.input, &conv.geometry), conv.axes(&conv.filters, B));
    axes.iter_mut().zip(windows.axes).for_each(|(axis, window)| axis.strides[A] = window.strides[SOURCE]);
    suits.then(|| (axes, conv.input.address_at(windows.origin[SOURCE])))
}

/// Whether it is one product, or one for each image, so that no other algorithm is worth trying.
pub fn is_plain_product(conv: &Convolution) -> bool {
    product_axes(conv).is_some_and(|(axes, _)| {
        axes[GROUP].len == 1
            && merged(&axes, &WINDOWS[..3]).is_some()
            && axes::simplify(K_AXES.map(|name| axes[name]), A).len() <= 1
    })
}

/// The longest of the axes that are summed over is the product's k. Each position along any others is a split of
/// split-K.
pub fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    let (all, input) = product_axes(conv).ok_or(Refusal::Unsuited)?;
    let mut k_axes = axes::simplify(K_AXES.map(|name| all[name]), A);
    let longest = (0..k_axes.len()).max_by_key(|&i| k_axes[i].len);
    let k = longest.map_or(Axis::UNIT, |i| k_axes.remove(i));
    PartialSums::new(&conv.outputs, None).plan(plan, axes::size(&k_axes), |plan, outputs, mut stride| {
        let conv = conv.with(outputs);
        let (mut axes, mut product) = (conv.axes(&conv.filters, B), conv.outputs.product());
        axes.iter_mut().zip(all).for_each(|(axis, old)| axis.strides[A] = old.strides[A]);
        for axis in &mut k_axes {
            (axis.strides[OUT], stride) = (stride, stride * axis.len as i64);
        }
        (product.addresses[A], product.addresses[B]) = (input, conv.filters.address);
        let batch = WINDOWS.iter().chain(&[GROUP]).map(|&name| axes[name]).chain(k_axes).collect();
        let (dtype, precision) = (conv.input.dtype, conv.precision);
        gemm::product(plan, Product { dtype, precision, n: axes[FILTER], k, batch, ..product })
    })
}
