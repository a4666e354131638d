//! Plans pooling and its gradients. Every tensor has a convolution's six axes, and one group.

use super::builder::{Plan, Planned};
use super::chunking::Chunking;
use super::geometry::{AxisGeometry, Geometry};
use super::planes::{Gathering, Lanes, window_size, winner_type};
use super::reduce::{Divisor, Reduction};
use crate::layout::Tensor;
use warpfold_kernels::conv::axis::{CHANNEL, IMAGE, SPATIAL, Z};
use warpfold_kernels::conv::window::Pooling;
use warpfold_kernels::conv::window::planes::Planes;
use warpfold_kernels::element::DType;
use warpfold_kernels::reduce::Operation;

/// A window is taken one axis at a time if that divides its terms by more than this, which repays the array in between.
const LEAST_SAVING: usize = 3;
/// For the gradient of a maximum, each pixel searches its one window again if that has no more taps than this.
const MOST_SEARCHED: u64 = 4;
/// The axes before the spatial ones.
const PLANE_AXES: usize = Z;

/// What pooling and its gradient have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pooler {
    pub pooling: Pooling,
    pub geometry: Geometry,
    /// On each axis, the taps that a padded mean counts in the last window, which may reach past the padding.
    pub last_taps: [usize; 3],
}

/// A large window as two smaller ones: along its fastest axis, and then along the others. In that order, a maximum is
/// still the first in row-major order.
struct Separated {
    first: Pooler,
    second: Pooler,
    between: Tensor,
}

impl Pooler {
    fn is_global(&self, input: &Tensor) -> bool {
        self.geometry.iter().zip(&input.shape[Z..]).all(|(along, &pixels)| {
            along.out_pixels == 1
                && along.padding == 0
                && along.taps == pixels
                && along.end() == pixels as isize
        })
    }

    /// Whether a pixel may lie under several windows.
    fn overlaps(&self) -> bool {
        self.geometry.iter().any(|along| along.out_pixels > 1 && along.taps > along.tap_period())
    }

    fn gathering<'a>(&'a self, plan: &Plan, source: &'a Tensor, target: &'a Tensor) -> Gathering<'a> {
        Gathering {
            pooling: self.pooling,
            last_taps: self.last_taps,
            ..Gathering::new(plan, &self.geometry, source, target)
        }
    }

    /// If that pays, and the array in between leaves most of the scratch.
    fn separate(&self, plan: &mut Plan, input: &Tensor) -> Option<Separated> {
        let fastest = (0..3).rfind(|&i| self.geometry[i].taps > 1)?;
        let product = |each: fn(&AxisGeometry) -> usize| {
            self.geometry[..fastest].iter().map(each).fold(1, usize::saturating_mul)
        };
        let (along, other_taps) = (self.geometry[fastest], product(|along| along.taps));
        let terms = along.taps.saturating_mul(product(|along| along.stride)).saturating_add(other_taps);
        let mut shape = input.shape.clone();
        shape[SPATIAL[fastest]] = along.out_pixels;
        let bytes = shape.iter().fold(input.dtype.bytes(), |bytes, &len| bytes.saturating_mul(len));
        if along.taps.saturating_mul(other_taps) <= terms.saturating_mul(LEAST_SAVING)
            || !(1..=plan.scratch_left() / 4).contains(&(bytes as u64))
        {
            return None;
        }
        let (mut first, mut second) = (*self, *self);
        for (i, axis) in SPATIAL.into_iter().enumerate() {
            let idle = if i == fastest { &mut second } else { &mut first };
            (idle.geometry[i], idle.last_taps[i]) =
                (AxisGeometry { out_pixels: shape[axis], ..AxisGeometry::NONE }, 1);
        }
        Some(Separated {
            first,
            second,
            between: plan.temporary(input.dtype, &shape, input.memory_order()).ok()?,
        })
    }

    fn pool(&self, plan: &mut Plan, input: &Tensor, pooled: &Tensor) -> Planned {
        // A reduction shares each output among many threads.
        if self.is_global(input) {
            return match self.pooling {
                Pooling::Max => reduce(plan, Operation::Max, 1, input, pooled),
                _ => reduce(plan, Operation::Sum, plane_len(input), input, pooled),
            };
        }
        // A half type's mean would be rounded twice.
        let is_exact = self.pooling == Pooling::Max || input.dtype == input.dtype.accumulator();
        match is_exact.then(|| self.separate(plan, input)).flatten() {
            Some(Separated { first, second, between }) => {
                first.pool(plan, input, &between)?;
                second.pool(plan, &between, pooled)
            }
            None => self.gathering(plan, input, pooled).launch(plan),
        }
    }

    fn unpool(&self, plan: &mut Plan, input: Option<&Tensor>, slopes: &Tensor, gradient: &Tensor) -> Planned {
        let is_exact = gradient.dtype == gradient.dtype.accumulator();
        if let Some(Separated { first, second, between }) =
            (is_exact && self.overlaps()).then(|| self.separate(plan, gradient)).flatten()
        {
            plan.scope(|plan| {
                let pooled_once = |input| {
                    let pooled = plan.temporary(between.dtype, &between.shape, between.memory_order())?;
                    first.pool(plan, input, &pooled).map(|()| pooled)
                };
                let pooled = input.map(pooled_once).transpose()?;
                second.unpool(plan, pooled.as_ref(), slopes, &between)
            })?;
            return first.unpool(plan, input, &between, gradient);
        }
        let spreading = Gathering { is_spread: true, ..self.gathering(plan, slopes, gradient) };
        let Some(input) = input else { return spreading.launch(plan) };
        let is_quick_to_search = !self.overlaps() && window_size(&self.geometry) <= MOST_SEARCHED;
        let Some(chunking) = self.planes_at_once(plan, input, slopes).filter(|_| !is_quick_to_search) else {
            return Gathering { other: spreading.lanes.planes(input), ..spreading }.launch(plan);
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
            let spreading = Gathering { is_spread: true, ..self.gathering(plan, &slopes, &gradient) };
            let winners = self.find_winners(plan, spreading.lanes, &input, &slopes)?;
            Gathering { winners, ..spreading }.launch(plan)
        })
    }

    fn find_winners(
        &self,
        plan: &mut Plan,
        lanes: Lanes,
        input: &Tensor,
        pooled: &Tensor,
    ) -> Planned<Planes> {
        if self.is_global(input) {
            let winners = plan.temporary(DType::U64, &pooled.shape, pooled.memory_order())?;
            reduce(plan, Operation::ArgMax, 1, input, &winners)?;
            return Ok(Planes { vectors: false, ..lanes.planes(&winners) });
        }
        let winners = lanes.reserve_winners(plan, pooled, &self.geometry)?;
        Gathering { lanes, winners, ..self.gathering(plan, input, pooled) }.launch(plan)?;
        Ok(winners)
    }

    /// Chunks of the images and channels whose winners fit the scratch, unless those would be too many.
    fn planes_at_once(&self, plan: &Plan, input: &Tensor, pooled: &Tensor) -> Option<Chunking<PLANE_AXES>> {
        let winner = if self.is_global(input) { DType::U64 } else { winner_type(&self.geometry) };
        // Overlapping groups can almost double the winners.
        let planes = plan.scratch_left() / 2 / winner.bytes() as u64 / plane_len(pooled);
        let whole: [u64; PLANE_AXES] = std::array::from_fn(|axis| pooled.shape[axis] as u64);
        let mut chunk = whole;
        chunk[CHANNEL] =
            if planes >= whole[CHANNEL] { whole[CHANNEL] } else { 1 << planes.checked_ilog2()? };
        chunk[IMAGE] = planes / chunk[CHANNEL];
        Some(Chunking { whole, chunk }).filter(|chunking| plan.has_launches(3 * chunking.count()))
    }
}

fn reduce(plan: &mut Plan, operation: Operation, divisor: u64, input: &Tensor, output: &Tensor) -> Planned {
    let (divisor, input, output) = (Divisor::Count(divisor), input.clone(), output.clone());
    super::closure::reduce_or_fold(
        plan,
        &Reduction { operation, divisor, negate: false, input, output, second_output: None },
    )
}

fn plane_len(tensor: &Tensor) -> u64 {
    tensor.shape[Z..].iter().product::<usize>() as u64
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pool {
    pub pooler: Pooler,
    pub input: Tensor,
    pub pooled: Tensor,
}

impl Pool {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        self.pooler.pool(plan, &self.input, &self.pooled)
    }
}

/// The gradient of pooling's input.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Unpool {
    pub pooler: Pooler,
    /// Only the gradient of a maximum has it.
    pub input: Option<Tensor>,
    /// The gradient of the pooled array.
    pub slopes: Tensor,
    pub gradient: Tensor,
}

impl Unpool {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        self.pooler.unpool(plan, self.input.as_ref(), &self.slopes, &self.gradient)
    }
}
