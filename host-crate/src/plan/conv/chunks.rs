//! Cuts a convolution into smaller ones, until each fits the scratch limit and its kernel's counters.

use super::convolution::{
    AXES, Border, Convolution, Extents, FILTER, FILTER_AXES, K_AXES, OUTPUT_AXES, WINDOWS, volume,
};
use super::epilogue;
use crate::layout::Tensor;
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::chunking::{Chunking, Cut, Verdict, halve_to_fit};
use crate::plan::geometry::AxisGeometry;
use crate::plan::outputs::Outputs;
use crate::plan::window::unfolded::{CHANNEL, GROUP, IMAGE, OUT_PIXELS, TAPS};
use warpfold_kernels::conv::axis::SPATIAL;

/// The axes of the output, in the order in which chunks go along them.
pub const OUTER: [usize; 6] = [WINDOWS[0], WINDOWS[1], WINDOWS[2], WINDOWS[3], FILTER, GROUP];

/// Has `convolve` plan the largest chunks that it does not refuse. Its refusal says which way to cut.
pub fn in_chunks(
    plan: &mut Plan,
    conv: &Convolution,
    convolve: &dyn Fn(&mut Plan, &Convolution) -> Planned,
) -> Planned {
    let whole = conv.lengths();
    halve_to_fit(whole, |&chunk| {
        let Err(refusal) = plan.attempt(|plan| plan_chunks(plan, conv, Chunking { whole, chunk }, convolve))
        else {
            return Verdict::Fits(());
        };
        let cut = match refusal {
            Refusal::NoRoom | Refusal::TooLarge => cut_longest(&chunk, &[&[FILTER], &K_AXES, &WINDOWS]),
            Refusal::TooFar => {
                // What is too far may be input that no window reaches.
                let trimmed = conv.part(&[0; AXES], &whole);
                if trimmed.input.shape != conv.input.shape {
                    return in_chunks(plan, &trimmed, convolve).map_or_else(Verdict::Refused, Verdict::Fits);
                }
                cut_farthest(&chunk, conv)
            }
            // Rounds over all the outputs keep more of the device busy than chunks of the outputs do.
            Refusal::LongChain if conv.outputs.can_carry() || sums_fit(plan, conv, &chunk) => {
                cut_slowest(&chunk, &K_AXES)
            }
            Refusal::LongChain => cut_longest(&chunk, &[&[FILTER], &WINDOWS]),
            Refusal::TooManyLaunches | Refusal::Unsuited | Refusal::Slower => None,
        };
        Verdict::halve_or(cut, refusal)
    })
}

/// The groups, or else the longest of a product's `sides`, which keeps it as square as can be.
pub fn cut_longest(lens: &Extents, sides: &[&[usize]]) -> Option<Cut> {
    let longest = sides.iter().max_by_key(|side| volume(lens, side))?;
    cut_slowest(lens, &[GROUP]).or_else(|| cut_slowest(lens, longest))
}

/// Cutting the slowest axis of a side leaves the faster ones whole, and so still able to merge.
fn cut_slowest(lens: &Extents, side: &[usize]) -> Option<Cut> {
    side.iter().rfind(|&&axis| lens[axis] > 1).map(|&axis| Cut { axis, granule: 1 })
}

/// The axis along which a chunk spans the most pixels, or the most memory of either operand.
fn cut_farthest(lens: &Extents, conv: &Convolution) -> Option<Cut> {
    let pace = |tensor: &Tensor, axis: usize| tensor.strides[axis].unsigned_abs() as u64;
    let mut paces = [0; AXES];
    (paces[IMAGE], paces[CHANNEL]) = (pace(&conv.input, IMAGE), pace(&conv.input, CHANNEL));
    for (i, along) in conv.geometry.iter().enumerate() {
        let pixel = pace(&conv.input, SPATIAL[i]).max(1);
        paces[OUT_PIXELS[i]] = pixel.saturating_mul(along.stride as u64);
        paces[TAPS[i]] = pixel.saturating_mul(along.dilation as u64);
    }
    for (axis, name) in FILTER_AXES.into_iter().enumerate().filter(|&(_, name)| name != GROUP) {
        paces[name] = paces[name].max(pace(&conv.filters, axis));
    }
    let farthest = (0..AXES).max_by_key(|&name| paces[name].saturating_mul(lens[name] - 1));
    cut_slowest(lens, farthest.as_slice())
}

/// Whether the sums of a chunk leave half of the scratch to the work that makes them.
fn sums_fit(plan: &Plan, conv: &Convolution, chunk: &Extents) -> bool {
    volume(chunk, &OUTER) <= plan.scratch_left() / 2 / conv.input.dtype.accumulator().bytes() as u64
}

fn plan_chunks(
    plan: &mut Plan,
    conv: &Convolution,
    chunking: Chunking<AXES>,
    convolve: &dyn Fn(&mut Plan, &Convolution) -> Planned,
) -> Planned {
    let Chunking { whole, chunk } = chunking;
    if chunk == whole {
        return plan.scope(|plan| convolve(plan, conv));
    }
    plan.check_launches(chunking.count())?;
    chunking.plan_each(plan, [0; AXES], &OUTER, |plan, corner| {
        let first = conv.part(&corner, &chunk);
        if volume(&chunk, &K_AXES) == volume(&whole, &K_AXES) {
            return convolve(plan, &first);
        }
        let rounds = |plan: &mut Plan, sums: &Outputs| {
            chunking.plan_each(plan, corner, &K_AXES, |plan, start| {
                let outputs = sums.for_round(chunking.round_at(&start, &K_AXES));
                convolve(plan, &conv.part(&start, &chunk).with(outputs))
            })
        };
        if first.outputs.can_carry() && !sums_fit(plan, conv, &chunk) {
            return rounds(plan, &first.outputs);
        }
        let array = &first.outputs.array;
        let sums =
            Outputs::bare(plan.temporary(array.dtype.accumulator(), &array.shape, array.memory_order())?);
        rounds(plan, &sums)?;
        epilogue::alone(plan, &first.outputs, Some(&sums.array))
    })
}

impl Convolution {
    /// The chunk at `corner`, as far as the convolution reaches, with only the input that it needs.
    fn part(&self, corner: &Extents, chunk: &Extents) -> Self {
        let lens =
            Chunking { whole: self.lengths(), chunk: *chunk }.extents_at(corner).map(|len| len as usize);
        let cut = |tensor: &Tensor, names: &[usize]| {
            let narrow =
                |tensor: Tensor, (axis, &name)| tensor.narrowed(axis, corner[name] as usize, lens[name]);
            names.iter().enumerate().fold(tensor.clone(), narrow)
        };
        let (mut input, mut geometry) = (cut(&self.input, &[IMAGE, GROUP, CHANNEL]), self.geometry);
        for (i, along) in geometry.iter_mut().enumerate() {
            let first = along.pixel(corner[OUT_PIXELS[i]] as usize, corner[TAPS[i]] as usize);
            *along = AxisGeometry {
                taps: lens[TAPS[i]],
                out_pixels: lens[OUT_PIXELS[i]],
                padding: -first,
                ..*along
            }
            .simplified();
            // Any other border depends on where the edges are, or on pixels far from the windows.
            if self.border != Border::ZEROS {
                continue;
            }
            let pixels = along.pixels_used(input.shape[SPATIAL[i]]);
            // With no pixels everything is padding, however far away.
            along.padding = if pixels.is_empty() { 0 } else { along.padding + pixels.start as isize };
            input = input.narrowed(SPATIAL[i], pixels.start, pixels.len());
        }
        let outputs = self.outputs.map(|tensor| cut(tensor, &OUTPUT_AXES));
        Self { input, filters: cut(&self.filters, &FILTER_AXES), outputs, geometry, ..*self }
    }
}
