//! Checks a window's options against an array's lengths, and works out how it moves.

use super::{Padding, PerAxis, Sliding};
use crate::error::Call;
use crate::plan::geometry::{AxisGeometry, Geometry};
use crate::{Error, Result};

/// The most that a padded length, a stride or a window's span may be. Kernels add a few of these in an `i64`.
const LONGEST: usize = (isize::MAX / 4) as usize;

impl Sliding {
    /// How `window` moves over an input of shape `[N, C, spatial..]`.
    pub fn over(&self, call: Call<'_>, input: &[usize], window: PerAxis) -> Result<Geometry> {
        let (axes, mut geometry) = (spatial_axes(call, input)?, [AxisGeometry::NONE; 3]);
        for index in 0..axes {
            geometry[3 - axes + index] = self.along(call, window, index, axes)?.over(input[2 + index])?;
        }
        Ok(geometry)
    }

    /// For each axis of that geometry, how many of the last window's taps lie within the padding. Only `ceil_mode`
    /// leaves any beyond it.
    pub fn last_taps(&self, call: Call<'_>, input: &[usize], window: PerAxis) -> Result<[usize; 3]> {
        let (axes, mut taps) = (spatial_axes(call, input)?, [1; 3]);
        for (index, &len) in input[2..].iter().enumerate() {
            let options = self.along(call, window, index, axes)?;
            let (along, (before, after)) = (options.over(len)?, options.padding(len)?);
            let start = along.out_pixels.saturating_sub(1) * along.stride;
            taps[3 - axes + index] = (before + len + after - start).div_ceil(along.dilation).min(along.taps);
        }
        Ok(taps)
    }

    /// The movement of a `window` whose results have the shape `result`, and the spatial lengths of its input.
    pub fn under(
        &self,
        call: Call<'_>,
        result: &[usize],
        window: PerAxis,
        extra: PerAxis,
    ) -> Result<(Geometry, Vec<usize>)> {
        let (axes, mut geometry, mut pixels) =
            (spatial_axes(call, result)?, [AxisGeometry::NONE; 3], Vec::new());
        for index in 0..axes {
            let extra = extra.get(call, "output padding", index, axes)?;
            let (axis_geometry, len) =
                self.along(call, window, index, axes)?.under(result[2 + index], extra)?;
            geometry[3 - axes + index] = axis_geometry;
            pixels.push(len);
        }
        Ok((geometry, pixels))
    }

    fn along<'a>(
        &self,
        call: Call<'a>,
        window: PerAxis,
        index: usize,
        axes: usize,
    ) -> Result<AxisOptions<'a>> {
        let mut options = AxisOptions {
            call,
            index,
            axes,
            padding: self.padding,
            ceil_mode: self.ceil_mode,
            axis_geometry: AxisGeometry::NONE,
            span: 1,
        };
        let positive = |name: &str, values: PerAxis| match values.get(call, name, index, axes)? {
            0 => Err(options.refuse(format!("the {name} is 0"))),
            value @ ..=LONGEST => Ok(value),
            value => Err(options.refuse(format!("a {name} of {value} is too large"))),
        };
        let taps = positive("window", window)?;
        let (stride, dilation) = (positive("stride", self.stride)?, positive("dilation", self.dilation)?);
        let reach = (taps - 1).checked_mul(dilation).filter(|&reach| reach < LONGEST);
        let too_large = || options.refuse(format!("a dilation of {dilation} is too large for the window"));
        options.span = reach.ok_or_else(too_large)? + 1;
        options.axis_geometry = AxisGeometry { taps, stride, dilation, ..AxisGeometry::NONE };
        Ok(options)
    }
}

fn spatial_axes(call: Call<'_>, input: &[usize]) -> Result<usize> {
    let refusal = || call.invalid("the input needs the shape [N, C, spatial..], with 1 to 3 spatial axes");
    input.len().checked_sub(2).filter(|axes| (1..=3).contains(axes)).ok_or_else(refusal)
}

/// The checked options of one spatial axis, before they meet an array.
struct AxisOptions<'a> {
    call: Call<'a>,
    index: usize,
    axes: usize,
    padding: Padding,
    ceil_mode: bool,
    /// With no output pixels or padding yet.
    axis_geometry: AxisGeometry,
    /// From a window's first pixel to its last.
    span: usize,
}

impl AxisOptions<'_> {
    fn refuse(&self, cause: String) -> Error {
        self.call.invalid(format!("{cause} on spatial axis {}", self.index))
    }

    /// The pixels before and after an input.
    fn padding(&self, input: usize) -> Result<(usize, usize)> {
        let (stride, span) = (self.axis_geometry.stride, self.span);
        let for_same = (input.saturating_sub(1) / stride * stride).saturating_add(span).saturating_sub(input);
        Ok(match self.padding {
            Padding::Same => (for_same / 2, for_same.div_ceil(2)),
            Padding::SameLower => (for_same.div_ceil(2), for_same / 2),
            Padding::Full => (span - 1, span - 1),
            Padding::Explicit { before, after } => {
                let pixels = |side: PerAxis| side.get(self.call, "padding", self.index, self.axes);
                (pixels(before)?, pixels(after)?)
            }
        })
    }

    /// The movement that has these `out_pixels`, and the length of its input, with `extra` pixels at the end.
    fn under(&self, out_pixels: usize, extra: usize) -> Result<(AxisGeometry, usize)> {
        let AxisGeometry { stride, dilation, .. } = self.axis_geometry;
        let is_same = matches!(self.padding, Padding::Same | Padding::SameLower);
        let strides = out_pixels.checked_mul(stride).filter(|&pixels| pixels <= LONGEST);
        let too_large =
            || self.refuse(format!("a length of {out_pixels} with a stride of {stride} is too large"));
        let strides = strides.ok_or_else(too_large)?;
        let (before, after) = self.padding(strides)?;
        let padded = (strides + self.span + extra.min(LONGEST)).saturating_sub(stride);
        let cause = if is_same && extra > 0 {
            "`Same` padding sets the result's length, so it takes no output padding".into()
        } else if extra >= stride.max(dilation) {
            format!("the output padding is {extra}, and must be less than the stride or the dilation")
        } else if !is_same && out_pixels == 0 {
            "the input is empty".into()
        } else if !is_same && padded <= before.saturating_add(after) {
            format!("padding of {before} and {after} leaves nothing of the result's {padded} cells")
        } else {
            let pixels = if is_same { strides } else { padded - before - after };
            return Ok((AxisGeometry { out_pixels, padding: before as isize, ..self.axis_geometry }, pixels));
        };
        Err(self.refuse(cause))
    }

    fn over(&self, input: usize) -> Result<AxisGeometry> {
        let (refuse, stride, span) = (|cause| self.refuse(cause), self.axis_geometry.stride, self.span);
        let (before, after) = self.padding(input)?;
        let padded = input.saturating_add(before).saturating_add(after);
        if padded > LONGEST {
            return Err(refuse(format!(
                "a length of {input} with padding of {before} and {after} is too large"
            )));
        }
        let whole_windows = padded.checked_sub(span).map_or(0, |room| room / stride + 1);
        // As in PyTorch, the extra window must start before the input ends.
        let start = whole_windows * stride;
        let has_extra = self.ceil_mode && start + span < padded + stride && start < before + input;
        let out_pixels = match self.padding {
            Padding::Same | Padding::SameLower => input.div_ceil(stride),
            _ if whole_windows > 0 || has_extra => whole_windows + usize::from(has_extra),
            _ => {
                return Err(refuse(format!(
                    "the window spans {span} cells, more than the padded input's {padded},"
                )));
            }
        };
        Ok(AxisGeometry { out_pixels, padding: before as isize, ..self.axis_geometry })
    }
}
