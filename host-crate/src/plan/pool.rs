//! Plans pooling and its gradients. Every tensor has a convolution's six axes, and one group.

use super::builder::{Plan, Planned, entry};
use super::chunking::Chunking;
use super::geometry::{self, Geometry};
use super::reduce::{Divisor, Reduction};
use crate::layout::Tensor;
use crate::layout::axes::{self, Axis};
use warpfold_kernels::conv::axis::{CHANNEL, IMAGE, SPATIAL, Z};
use warpfold_kernels::conv::catalog::POOL;
use warpfold_kernels::conv::pool::{ImageArray, PoolParams, PoolTraits, Pooling, THREADS};
use warpfold_kernels::element::DType;
use warpfold_kernels::reduce::Operation;

/// The channels that a thread takes, where they are contiguous.
const VECTOR: usize = 4;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pool {
    pub pooling: Pooling,
    pub geometry: Geometry,
    /// As [`PoolParams::last_taps`].
    pub last_taps: [usize; 3],
    pub input: Tensor,
    pub pooled: Tensor,
}

impl Pool {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let Self { pooling, geometry, last_taps, ref input, ref pooled } = *self;
        let is_global = geometry.iter().zip(&input.shape[Z..]).all(|(along, &pixels)| {
            along.out_pixels == 1
                && along.padding == 0
                && along.taps == pixels
                && along.end() == pixels as isize
        });
        if !is_global {
            let arrays = Arrays { input: Some(input), pooled: Some(pooled), ..Arrays::default() };
            return arrays.launch(plan, pooling, &geometry, last_taps, &input.shape);
        }
        // A reduction shares each output among many threads.
        let (operation, count) = match pooling {
            Pooling::Max => (Operation::Max, 1),
            Pooling::Mean | Pooling::PaddedMean => (Operation::Sum, plane_len(input)),
        };
        let (input, output) = (input.clone(), pooled.clone());
        Reduction {
            operation,
            divisor: Divisor::Count(count),
            negate: false,
            input,
            output,
            second_output: None,
        }
        .plan(plan)
    }
}

/// The gradient of pooling's input.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Unpool {
    pub pooling: Pooling,
    pub geometry: Geometry,
    /// As [`PoolParams::last_taps`].
    pub last_taps: [usize; 3],
    /// Only the gradient of a maximum needs it.
    pub input: Option<Tensor>,
    /// The gradient of the pooled array.
    pub slopes: Tensor,
    pub gradient: Tensor,
}

impl Unpool {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let Self { pooling, geometry, last_taps, input, slopes, gradient } = self;
        let Some((input, chunking)) = input.as_ref().zip(self.planes_at_once(plan)) else {
            let arrays = Arrays {
                input: input.as_ref(),
                pooled: Some(slopes),
                winners: None,
                gradient: Some(gradient),
            };
            return arrays.launch(plan, *pooling, geometry, *last_taps, &gradient.shape);
        };
        // Finding each window's maximum once saves searching it again for every pixel.
        chunking.plan_each(plan, [0; PLANE_AXES], &[CHANNEL, IMAGE], |plan, corner| {
            let extents = chunking.extents_at(&corner);
            let [input, slopes, gradient] = [input, slopes, gradient].map(|tensor| {
                let narrow = |view: Tensor, axis: usize| {
                    view.narrowed(axis, corner[axis] as usize, extents[axis] as usize)
                };
                [IMAGE, CHANNEL].into_iter().fold(tensor.clone(), narrow)
            });
            let winners = plan.temporary(DType::U64, &slopes.shape, input.memory_order())?;
            let finding = Arrays { input: Some(&input), winners: Some(&winners), ..Arrays::default() };
            finding.launch(plan, *pooling, geometry, *last_taps, &input.shape)?;
            let spreading =
                Arrays { input: None, pooled: Some(&slopes), gradient: Some(&gradient), ..finding };
            spreading.launch(plan, *pooling, geometry, *last_taps, &input.shape)
        })
    }

    /// Chunks of the images and channels whose winners fit the scratch, unless those would be too many.
    fn planes_at_once(&self, plan: &Plan) -> Option<Chunking<PLANE_AXES>> {
        let planes = plan.scratch_left() / DType::U64.bytes() as u64 / plane_len(&self.slopes);
        let whole: [u64; PLANE_AXES] = std::array::from_fn(|axis| self.slopes.shape[axis] as u64);
        let mut chunk = whole;
        chunk[CHANNEL] =
            if planes >= whole[CHANNEL] { whole[CHANNEL] } else { 1 << planes.checked_ilog2()? };
        chunk[IMAGE] = planes / chunk[CHANNEL];
        Some(Chunking { whole, chunk }).filter(|chunking| plan.has_launches(2 * chunking.count()))
    }
}

/// Those before the spatial ones.
const PLANE_AXES: usize = Z;

fn plane_len(tensor: &Tensor) -> u64 {
    tensor.shape[Z..].iter().product::<usize>() as u64
}

/// The arrays of [`PoolParams`]. The last that is there is the output.
#[derive(Clone, Copy, Default)]
struct Arrays<'a> {
    input: Option<&'a Tensor>,
    pooled: Option<&'a Tensor>,
    winners: Option<&'a Tensor>,
    gradient: Option<&'a Tensor>,
}

impl Arrays<'_> {
    /// `shape` is the input's.
    fn launch(
        self,
        plan: &mut Plan,
        pooling: Pooling,
        geometry: &Geometry,
        last_taps: [usize; 3],
        shape: &[usize],
    ) -> Planned {
        let arrays = [self.input, self.pooled, self.winners, self.gradient];
        let present = || arrays.iter().flatten();
        let (first, output) =
            present().next().zip(present().next_back()).expect("there is an input and an output");
        let vector = if present().all(|tensor| tensor.has_vectors(CHANNEL, VECTOR)) { VECTOR } else { 1 };
        // Each axis steps through the planes of the four arrays, or through the pixel's z, y and x.
        let describe = |axis: usize| {
            let step = if axis == CHANNEL { vector } else { 1 };
            let [input, pooled, winners, gradient] = arrays.map(|array| {
                array.filter(|_| axis < PLANE_AXES).map_or(0, |tensor| tensor.strides[axis] * step as isize)
            });
            let [z, y, x] = SPATIAL.map(|spatial| isize::from(axis == spatial));
            Axis::new(output.shape[axis] / step, [input, pooled, winners, gradient, z, y, x])
        };
        let walked: Vec<_> =
            output.memory_order().into_iter().map(describe).filter(|axis| axis.len > 1).collect();
        let [input, pooled, winners, gradient] = arrays.map(|array| {
            array.map_or(ImageArray::default(), |tensor| ImageArray {
                address: tensor.address,
                strides: SPATIAL.map(|axis| tensor.strides[axis] as i64),
            })
        });
        let (geometry, outputs) = (geometry::for_kernel(geometry, shape), axes::layout(&walked));
        let kernel =
            entry(POOL, PoolTraits { dtype: first.dtype, is_gradient: self.gradient.is_some(), vector });
        let last_taps = last_taps.map(|taps| taps as u64);
        let params = PoolParams { pooling, geometry, last_taps, input, pooled, winners, gradient, outputs };
        plan.launch(kernel, outputs.len.div_ceil(THREADS.into()), params)
    }
}
