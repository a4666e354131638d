//! Plans pooling and its gradients.

use super::axes::{self, Axis};
use super::window::Geometry;
use super::{Plan, Planned, Tensor, count_pieces, entry, reduce};
use warpfold_kernels::catalog::POOL;
use warpfold_kernels::conv::pool::{ImageArray, PoolParams, PoolTraits, Pooling, THREADS};
use warpfold_kernels::element::DType;
use warpfold_kernels::reduce::{Finalize, Operation};

const CHANNEL: usize = 1;
/// The channels that a thread takes, where they are contiguous.
const VECTOR: usize = 4;

/// The arrays of [`PoolParams`], in its order. Each is `[image, channel, z, y, x]`.
type Arrays<'a> = [Option<&'a Tensor>; 4];

pub fn pool(
    plan: &mut Plan,
    pooling: Pooling,
    geometry: &Geometry,
    input: &Tensor,
    pooled: &Tensor,
) -> Planned {
    let is_global = geometry.iter().zip(&input.shape[2..]).all(|(axis_geometry, &pixels)| {
        (axis_geometry.out_pixels, axis_geometry.padding, axis_geometry.taps, axis_geometry.end())
            == (1, 0, pixels, pixels as isize)
    });
    if is_global {
        // A reduction shares each output among many threads.
        let size = input.shape[2..].iter().product::<usize>() as f64;
        let (operation, divisor) =
            if pooling == Pooling::Max { (Operation::Max, 1.0) } else { (Operation::Sum, size) };
        return reduce::reduce(plan, operation, Finalize { divisor, negate: false }, input, pooled);
    }
    launch(plan, pooling, geometry, &input.shape, [Some(input), Some(pooled), None, None])
}

/// Only the gradient of a maximum needs the `input`.
pub fn unpool(
    plan: &mut Plan,
    pooling: Pooling,
    geometry: &Geometry,
    (input, slopes): (Option<&Tensor>, &Tensor),
    gradient: &Tensor,
) -> Planned {
    let searching = |plan: &mut Plan| {
        launch(plan, pooling, geometry, &gradient.shape, [input, Some(slopes), None, Some(gradient)])
    };
    // Finding each window's maximum once saves searching it again for every pixel, if there is room for enough planes.
    let planes = plan.scratch_left() as usize / (8 * slopes.shape[2..].iter().product::<usize>());
    let Some(input) = input.filter(|_| planes > 0) else { return searching(plan) };
    let whole = [0, 1].map(|axis| input.shape[axis] as u64);
    let channels = if planes >= input.shape[CHANNEL] { whole[CHANNEL] } else { 1 << planes.ilog2() };
    let piece = [planes as u64 / channels, channels];
    if !plan.has_launches(2 * count_pieces(whole, piece)) {
        return searching(plan);
    }
    for corner in axes::corners([0; 2], &[1, 0], whole, piece) {
        let [input, slopes, gradient] = [input, slopes, gradient].map(|tensor| {
            let len = |axis: usize| piece[axis].min(whole[axis] - corner[axis]) as usize;
            tensor.narrowed(0, corner[0] as usize, len(0)).narrowed(1, corner[1] as usize, len(1))
        });
        plan.scope(|plan| {
            let winners = plan.temporary(DType::U64, &slopes.shape, input.memory_order())?;
            launch(plan, pooling, geometry, &input.shape, [Some(&input), None, Some(&winners), None])?;
            launch(
                plan,
                pooling,
                geometry,
                &input.shape,
                [None, Some(&slopes), Some(&winners), Some(&gradient)],
            )
        })?;
    }
    Ok(())
}

/// The last of the `arrays` is the output. `shape` is the input's.
fn launch(
    plan: &mut Plan,
    pooling: Pooling,
    geometry: &Geometry,
    shape: &[usize],
    arrays: Arrays<'_>,
) -> Planned {
    let present = || arrays.iter().flatten();
    let (first, output) =
        present().next().zip(present().next_back()).expect("there is an input and an output");
    let vector = if present().all(|tensor| tensor.has_vectors(CHANNEL, VECTOR)) { VECTOR } else { 1 };
    let axis = |i: usize| {
        let (mut strides, step) = ([0; 7], if i == CHANNEL { vector } else { 1 });
        match i.checked_sub(2) {
            Some(spatial) => strides[4 + spatial] = 1,
            None => (0..4)
                .for_each(|j| strides[j] = arrays[j].map_or(0, |tensor| tensor.strides[i] * step as isize)),
        }
        Axis::new(output.shape[i] / step, strides)
    };
    let axes: Vec<_> = output.memory_order().into_iter().map(axis).filter(|axis| axis.len > 1).collect();
    let [input, pooled, winners, gradient] = arrays.map(|array| {
        array.map_or(ImageArray::default(), |tensor| ImageArray {
            address: tensor.address,
            strides: [2, 3, 4].map(|axis| tensor.strides[axis] as i64),
        })
    });
    let (geometry, outputs) =
        (std::array::from_fn(|i| geometry[i].for_kernel(shape[2 + i])), axes::layout(&axes));
    let kernel = entry(POOL, PoolTraits { dtype: first.dtype, is_gradient: arrays[3].is_some(), vector });
    let params = PoolParams { pooling, geometry, input, pooled, winners, gradient, outputs };
    plan.launch(kernel, outputs.len.div_ceil(THREADS.into()), params)
}
