//! The transposed convolution, which is also the gradient of a convolution's input.
//!
//! Along an axis, the pixels that are a stride apart form a *phase*, and all meet the same few taps. Each phase is a
//! forward convolution with those taps reversed, and no stride. So no work goes on zeros, and each pixel is written
//! once.
//!
//! That takes a launch or more for each phase. [`col2im`] and [`depthwise`] take two at most, and win where the phases
//! are many or small.

use super::convolution::Convolution;
use super::forward::{self, Algorithm};
use super::{col2im, depthwise, epilogue};
use crate::layout::Tensor;
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::copy::copy;
use crate::plan::geometry::AxisGeometry;
use crate::plan::outputs::Outputs;
use std::ops::Range;
use warpfold_kernels::conv::axis::{CHANNEL, FILTER, GROUP, IMAGE, SPATIAL, X, Y, Z};

/// With more phases than this, neighbouring ones share a launch where they can.
const MANY_PHASES: usize = 1 << 10;

type Way<'a> = &'a dyn Fn(&mut Plan, &Convolution) -> Planned;

/// `adjoint` has the filters and the geometry of the forward convolution. Its input has the shape of that one's
/// output, and its outputs the shape of that one's input.
pub fn convolve(plan: &mut Plan, adjoint: &Convolution, algorithm: Algorithm) -> Planned {
    if adjoint.input.is_empty() {
        return epilogue::alone(plan, &adjoint.outputs, None);
    }
    let is_pointwise = adjoint.geometry.iter().all(|along| along.taps == 1 && along.stride == 1);
    let by_phases = |plan: &mut Plan, adjoint: &Convolution| by_phases(plan, adjoint, algorithm);
    match algorithm {
        // These are quick to plan, and their estimates cut short any plan of very many phases.
        Algorithm::Auto if !is_pointwise => {
            let ways: [Way; 3] = [&depthwise::transposed, &col2im::convolve, &by_phases];
            plan.cheapest(ways, |plan, way| way(plan, adjoint))
        }
        Algorithm::Im2col => {
            plan.attempt(|plan| col2im::convolve(plan, adjoint)).or_else(|_| by_phases(plan, adjoint))
        }
        _ => by_phases(plan, adjoint),
    }
}

fn by_phases(plan: &mut Plan, adjoint: &Convolution, algorithm: Algorithm) -> Planned {
    let conv = Convolution { filters: adjoint.filters.swapped(FILTER, CHANNEL), ..adjoint.clone() };
    // Every phase reads the whole input, so one copy of it in the other memory order may repay them all.
    let phase_count: usize = conv.geometry.iter().map(|along| along.tap_period().min(along.taps)).product();
    plan.check_time(phase_count.min(MANY_PHASES) as f64 * plan.properties.calibration.launch)?;
    let (input, has_phases, folds) = (&conv.input, phase_count > 1, phase_count > MANY_PHASES);
    let convolve = |plan: &mut Plan, conv: &Convolution| Phases { algorithm, folds }.convolve(plan, conv, 0);
    let is_channels_last = input.strides[CHANNEL].abs() < input.strides[X].abs();
    let other_order =
        if is_channels_last { [X, Y, Z, CHANNEL, GROUP, IMAGE] } else { [CHANNEL, GROUP, X, Y, Z, IMAGE] };
    let orders = [None].into_iter().chain(has_phases.then_some(Some(other_order)));
    plan.cheapest(orders, |plan, order| {
        let Some(order) = order else { return convolve(plan, &conv) };
        // The phases need room of their own.
        if input.bytes() as u64 > plan.scratch_left() / 2 {
            return Err(Refusal::NoRoom);
        }
        plan.scope(|plan| {
            let copied = plan.temporary(input.dtype, &input.shape, order)?;
            plan.charge_pass(2 * copied.bytes(), copied.len() / 3)?;
            copy(plan, input, &copied)?;
            convolve(plan, &Convolution { input: copied, ..conv.clone() })
        })
    })
}

/// How the phases are planned.
#[derive(Clone, Copy)]
struct Phases {
    algorithm: Algorithm,
    /// Whether a run of phases that are alike may be one convolution, with the phases as its filters or its groups.
    folds: bool,
}

impl Phases {
    /// The spatial axes before `spatial` are already those of a forward convolution.
    fn convolve(self, plan: &mut Plan, conv: &Convolution, spatial: usize) -> Planned {
        let Some(&along) = conv.geometry.get(spatial) else {
            return forward::convolve(plan, conv, self.algorithm);
        };
        let (axis, AxisGeometry { stride, dilation, .. }) = (SPATIAL[spatial], along);
        let (pixels, tap_period) = (conv.outputs.array.shape[axis], along.tap_period());
        let (mut tap, end, mut met) = (0, along.taps.min(tap_period), Vec::new());
        while tap < end {
            let start = along.pixel(0, tap).rem_euclid(stride as isize) as usize;
            let within_stride = (stride - start).div_ceil(dilation);
            if start >= pixels {
                tap += within_stride;
                continue;
            }
            // The next few phases have as many taps and as many output pixels as this one.
            let same_taps = (along.taps - tap - 1) % tap_period + 1;
            let same_outputs = (pixels - start - 1) % stride / dilation + 1;
            let run = within_stride.min(same_taps).min(same_outputs).min(end - tap);
            let fold = Fold::shorter(conv);
            if self.folds && run > fold.len(conv) {
                for index in 0..fold.len(conv) {
                    let folded = fold.replace(conv, index, run, axis, dilation);
                    self.convolve(plan, &phase(&folded, spatial, tap), spatial + 1)?;
                }
            } else {
                (tap..tap + run)
                    .try_for_each(|tap| self.convolve(plan, &phase(conv, spatial, tap), spatial + 1))?;
            }
            if dilation == 1 {
                met.push(start..start + run);
            } else if end < stride {
                // There may be a gap after each.
                plan.check_launches(run as u64)?;
                met.extend((0..run).map(|i| start + i * dilation).map(|phase| phase..phase + 1));
            }
            tap += run;
        }
        if end == stride {
            return Ok(());
        }
        met.sort_unstable_by_key(|phases| phases.start);
        let gap_starts = [0].into_iter().chain(met.iter().map(|phases| phases.end));
        let gaps = gap_starts.zip(met.iter().map(|phases| phases.start).chain([stride.min(pixels)]));
        gaps.filter(|(start, end)| start < end)
            .try_for_each(|(start, end)| finish_untouched(plan, &conv.outputs, axis, start..end, stride))
    }
}

/// The forward convolution, along one spatial axis, for the phase whose first tap is `tap`.
fn phase(conv: &Convolution, spatial: usize, tap: usize) -> Convolution {
    let (axis, along) = (SPATIAL[spatial], conv.geometry[spatial]);
    let (pixel, stride) = (along.pixel(0, tap), along.stride as isize);
    let (output_period, tap_period) = (along.output_period(), along.tap_period());
    let start = pixel.rem_euclid(stride) as usize;
    let taps = (along.taps - tap).div_ceil(tap_period);
    let out_pixels = (conv.outputs.array.shape[axis] - start).div_ceil(along.stride);
    let filters = conv.filters.stepped(axis, tap + (taps - 1) * tap_period, taps, -(tap_period as isize));
    let outputs = conv.outputs.map(|tensor| tensor.stepped(axis, start, out_pixels, stride));
    let mut phase = Convolution { filters, ..conv.with(outputs) };
    let padding = ((taps - 1) * output_period) as isize + pixel.div_euclid(stride);
    phase.geometry[spatial] = AxisGeometry { taps, out_pixels, stride: 1, dilation: output_period, padding };
    phase
}

/// An axis that can stand for a run of phases, since the phases all read the same input. The host then loops over what
/// it stood for before.
#[derive(Clone, Copy)]
enum Fold {
    Filters,
    Groups,
}

impl Fold {
    fn shorter(conv: &Convolution) -> Self {
        if Self::Filters.len(conv) <= Self::Groups.len(conv) { Self::Filters } else { Self::Groups }
    }

    fn len(self, conv: &Convolution) -> usize {
        conv.filters.shape[self.axes().filters]
    }

    fn axes(self) -> FoldAxes {
        match self {
            Self::Filters => FoldAxes { input: None, filters: FILTER, outputs: CHANNEL },
            Self::Groups => FoldAxes { input: Some(GROUP), filters: GROUP, outputs: GROUP },
        }
    }

    /// Keeps one `index` of this axis, and gives it instead `run` steps of one tap along a `spatial_axis`.
    fn replace(
        self,
        conv: &Convolution,
        index: usize,
        run: usize,
        spatial_axis: usize,
        dilation: usize,
    ) -> Convolution {
        let view = |tensor: &Tensor, axis: usize, pixels: usize| {
            let mut view = tensor.narrowed(axis, index, 1);
            (view.shape[axis], view.strides[axis]) = (run, tensor.strides[spatial_axis] * pixels as isize);
            view
        };
        let axes = self.axes();
        Convolution {
            input: axes.input.map_or(conv.input.clone(), |axis| view(&conv.input, axis, 0)),
            filters: view(&conv.filters, axes.filters, 1),
            outputs: conv.outputs.map(|tensor| view(tensor, axes.outputs, dilation)),
            ..*conv
        }
    }
}

/// Where a [`Fold`] is in each tensor of a convolution.
struct FoldAxes {
    input: Option<usize>,
    filters: usize,
    outputs: usize,
}

/// Runs the epilogue on a run of phases that no tap meets: in the whole strides of the axis, and then in the rest.
fn finish_untouched(
    plan: &mut Plan,
    outputs: &Outputs,
    axis: usize,
    phases: Range<usize>,
    stride: usize,
) -> Planned {
    let pixels = outputs.array.shape[axis];
    let whole = pixels / stride;
    let repeated = |tensor: &Tensor| {
        let mut run = tensor.narrowed(axis, phases.start, phases.len());
        run.shape.push(whole);
        run.strides.push(tensor.strides[axis].wrapping_mul(stride as isize));
        run
    };
    let rest = whole * stride + phases.start..(whole * stride + phases.end).min(pixels);
    let parts = [outputs.map(repeated), outputs.map(|tensor| tensor.narrowed(axis, rest.start, rest.len()))];
    parts.iter().filter(|part| !part.array.is_empty()).try_for_each(|part| epilogue::alone(plan, part, None))
}
