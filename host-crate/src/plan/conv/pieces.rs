//! Cuts a convolution into smaller ones, until each fits the scratch limit and its kernel's counters.

use super::outputs::Outputs;
use super::{AXES, Border, Convolution, Extents, FILTER, FILTER_AXES, K_AXES, OUTPUT_AXES, WINDOWS, volume};
use crate::plan::window::AxisGeometry;
use crate::plan::window::unfolded::{CHANNEL, GROUP, IMAGE, OUT_PIXELS, TAPS};
use crate::plan::{Plan, Planned, Refusal, Tensor, count_pieces};

/// The axes of the output, in the order in which pieces go along them.
pub(super) const OUTER: [usize; 6] = [WINDOWS[0], WINDOWS[1], WINDOWS[2], WINDOWS[3], FILTER, GROUP];

pub(super) fn in_pieces(
    plan: &mut Plan,
    conv: &Convolution,
    convolve: impl Fn(&mut Plan, &Convolution) -> Planned,
) -> Planned {
    let mut piece = conv.lengths();
    loop {
        let Err(refusal) = plan.attempt(|plan| each_piece(plan, conv, piece, &convolve)) else {
            return Ok(());
        };
        let is_smaller = match refusal {
            Refusal::NoRoom | Refusal::TooLarge => halve(&mut piece, [&[FILTER], &K_AXES, &WINDOWS]),
            Refusal::TooFar => {
                // What is too far may be input that no window reaches.
                let trimmed = conv.part(&[0; AXES], &conv.lengths());
                if trimmed.input.shape != conv.input.shape {
                    return in_pieces(plan, &trimmed, convolve);
                }
                halve_farthest(&mut piece, conv)
            }
            // Rounds over all the outputs keep more of the device busy than pieces of the outputs do.
            Refusal::LongChain if conv.outputs.can_carry() || sums_fit(plan, conv, &piece) => {
                halve_slowest(&mut piece, &K_AXES)
            }
            Refusal::LongChain => halve(&mut piece, [&[FILTER], &[], &WINDOWS]),
            Refusal::TooManyLaunches | Refusal::Unsuited | Refusal::Slower => false,
        };
        if !is_smaller {
            return Err(refusal);
        }
    }
}

/// Halves the groups, or else the longest of a product's sides, which keeps it as square as can be. Cutting the
/// slowest axis of a side leaves the faster ones whole, and so still mergeable. False if all have length 1.
pub(super) fn halve(lens: &mut Extents, sides: [&[usize]; 3]) -> bool {
    let longest = sides.into_iter().max_by_key(|side| volume(lens, side)).unwrap_or_default();
    halve_slowest(lens, &[GROUP]) || halve_slowest(lens, longest)
}

fn halve_slowest(lens: &mut Extents, side: &[usize]) -> bool {
    let axis = side.iter().rfind(|&&axis| lens[axis] > 1);
    axis.inspect(|&&axis| lens[axis] = lens[axis].div_ceil(2)).is_some()
}

/// Halves the axis along which a piece spans the most pixels, or the most memory of either operand.
fn halve_farthest(lens: &mut Extents, conv: &Convolution) -> bool {
    let pace = |tensor: &Tensor, axis: usize| tensor.strides[axis].unsigned_abs() as u64;
    let mut paces = [0; AXES];
    (paces[IMAGE], paces[CHANNEL]) = (pace(&conv.input, IMAGE), pace(&conv.input, CHANNEL));
    for (i, axis_geometry) in conv.geometry.iter().enumerate() {
        let pixel = pace(&conv.input, 3 + i).max(1);
        paces[OUT_PIXELS[i]] = pixel.saturating_mul(axis_geometry.stride as u64);
        paces[TAPS[i]] = pixel.saturating_mul(axis_geometry.dilation as u64);
    }
    for (axis, name) in FILTER_AXES.into_iter().enumerate().filter(|&(_, name)| name != GROUP) {
        paces[name] = paces[name].max(pace(&conv.filters, axis));
    }
    let farthest = (0..AXES).max_by_key(|&name| paces[name].saturating_mul(lens[name] - 1));
    halve_slowest(lens, farthest.as_slice())
}

/// Whether the sums of a piece leave half of the scratch to the work that makes them.
fn sums_fit(plan: &Plan, conv: &Convolution, piece: &Extents) -> bool {
    volume(piece, &OUTER) <= plan.scratch_left() / 2 / conv.input.dtype.accumulator().bytes() as u64
}

fn each_piece(
    plan: &mut Plan,
    conv: &Convolution,
    piece: Extents,
    convolve: &impl Fn(&mut Plan, &Convolution) -> Planned,
) -> Planned {
    let whole = conv.lengths();
    if piece == whole {
        return plan.scope(|plan| convolve(plan, conv));
    }
    plan.check_launches(count_pieces(whole, piece))?;
    plan.each_piece([0; AXES], &OUTER, [whole, piece], |plan, corner| {
        let first = conv.part(&corner, &piece);
        if volume(&piece, &K_AXES) == volume(&whole, &K_AXES) {
            return convolve(plan, &first);
        }
        // The depth goes in rounds, each of which adds to the sums that the last one left.
        let rounds = |plan: &mut Plan, sums: &Outputs| {
            plan.each_piece(corner, &K_AXES, [whole, piece], |plan, start| {
                let is_last = K_AXES.iter().all(|&axis| start[axis] + piece[axis] >= whole[axis]);
                convolve(plan, &conv.part(&start, &piece).with(sums.for_round(start == corner, is_last)))
            })
        };
        if first.outputs.can_carry() && !sums_fit(plan, conv, &piece) {
            return rounds(plan, &first.outputs);
        }
        let array = &first.outputs.array;
        let sums = Outputs::bare(first.outputs.reserve_sums(plan, &array.shape, array.memory_order())?);
        rounds(plan, &sums)?;
        first.outputs.finish(plan, Some(&sums.array))
    })
}

impl Convolution {
    /// The box at `corner`, as far as the convolution reaches, with only the input that it needs.
    fn part(&self, corner: &Extents, piece: &Extents) -> Self {
        let whole = self.lengths();
        let len = |name: usize| piece[name].min(whole[name] - corner[name]) as usize;
        let cut = |tensor: &Tensor, names: &[usize]| {
            let narrow =
                |tensor: Tensor, (axis, &name)| tensor.narrowed(axis, corner[name] as usize, len(name));
            names.iter().enumerate().fold(tensor.clone(), narrow)
        };
        let (mut input, mut geometry) = (cut(&self.input, &[IMAGE, GROUP, CHANNEL]), self.geometry);
        for (i, axis_geometry) in geometry.iter_mut().enumerate() {
            let first = axis_geometry.pixel(corner[OUT_PIXELS[i]] as usize, corner[TAPS[i]] as usize);
            *axis_geometry = AxisGeometry {
                taps: len(TAPS[i]),
                out_pixels: len(OUT_PIXELS[i]),
                padding: -first,
                ..*axis_geometry
            }
            .simplified();
            // Any other border depends on where the edges are, or on pixels far from the windows.
            if self.border != Border::ZEROS {
                continue;
            }
            let pixels = axis_geometry.pixels_used(input.shape[3 + i]);
            // With no pixels everything is padding, however far away.
            axis_geometry.padding =
                if pixels.is_empty() { 0 } else { axis_geometry.padding + pixels.start as isize };
            input = input.narrowed(3 + i, pixels.start, pixels.len());
        }
        let outputs = self.outputs.map(|tensor| cut(tensor, &OUTPUT_AXES));
        Self { input, filters: cut(&self.filters, &FILTER_AXES), outputs, geometry, ..*self }
    }
}
