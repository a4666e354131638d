//! Stride, dilation and padding: the options that [`Conv`](crate::Conv) and [`Window`](crate::Window) share.

use crate::Result;
use crate::error::Call;
use crate::plan::Tensor;
use crate::plan::window::{Slide, Slides};

/// The most that a padded length, a stride or a window's span may be. Kernels add a few of these in an `i64`.
const LONGEST: usize = (isize::MAX / 4) as usize;

/// One value for all spatial axes, or a list. It is `Copy`, so it keeps only the length of a list of over three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Values<T> {
    All(T),
    List([T; 3], usize),
}

impl<T: Copy + Default> Values<T> {
    fn list(values: &[T]) -> Self {
        Self::List(std::array::from_fn(|i| values.get(i).copied().unwrap_or_default()), values.len())
    }

    fn get(&self, call: Call<'_>, name: &str, axis: usize, axes: usize) -> Result<T> {
        match *self {
            Self::All(value) => Ok(value),
            Self::List(values, len) if len == axes => Ok(values[axis]),
            Self::List(_, len) => {
                Err(call.invalid(format!("the {name} has {len} values for {axes} spatial axes")))
            }
        }
    }
}

/// One number for every spatial axis, or one for each: made from a `usize`, an array or a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerAxis(Values<usize>);

impl From<usize> for PerAxis {
    fn from(value: usize) -> Self {
        Self(Values::All(value))
    }
}

impl From<&[usize]> for PerAxis {
    fn from(values: &[usize]) -> Self {
        Self(Values::list(values))
    }
}

impl<const N: usize> From<[usize; N]> for PerAxis {
    fn from(values: [usize; N]) -> Self {
        values[..].into()
    }
}

impl<const N: usize> From<&[usize; N]> for PerAxis {
    fn from(values: &[usize; N]) -> Self {
        values[..].into()
    }
}

impl From<&Vec<usize>> for PerAxis {
    fn from(values: &Vec<usize>) -> Self {
        values[..].into()
    }
}

/// The zeros around an input. Anything that makes a [`PerAxis`] makes a padding that is the same on both sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// Enough that there are `input / stride` outputs, rounded up. An odd cell goes at the end.
    Same,
    /// As [`Same`](Self::Same), with an odd cell at the start.
    SameLower,
    /// Enough that every window that touches the input counts.
    Full,
    /// From [`Padding::explicit`], or from numbers.
    Explicit(ExplicitPadding),
}

/// The cells before and after each spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExplicitPadding(Values<(usize, usize)>);

impl Padding {
    /// The cells `(before, after)` each spatial axis.
    pub fn explicit(pairs: &[(usize, usize)]) -> Self {
        Self::Explicit(ExplicitPadding(Values::list(pairs)))
    }
}

impl<T: Into<PerAxis>> From<T> for Padding {
    fn from(cells: T) -> Self {
        Self::Explicit(ExplicitPadding(match cells.into().0 {
            Values::All(cells) => Values::All((cells, cells)),
            Values::List(cells, len) => Values::List(cells.map(|cells| (cells, cells)), len),
        }))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sliding {
    pub stride: PerAxis,
    pub dilation: PerAxis,
    pub padding: Padding,
}

impl Default for Sliding {
    fn default() -> Self {
        Self { stride: 1.into(), dilation: 1.into(), padding: 0.into() }
    }
}

/// The builder methods of an operation that has the field `sliding`.
macro_rules! sliding_options {
    () => {
        /// How far the window moves between outputs. The default is 1.
        pub fn stride(mut self, stride: impl Into<$crate::PerAxis>) -> Self {
            self.sliding.stride = stride.into();
            self
        }

        /// How far apart the window's cells are. The default is 1.
        pub fn dilation(mut self, dilation: impl Into<$crate::PerAxis>) -> Self {
            self.sliding.dilation = dilation.into();
            self
        }

        /// The zeros around the input. The default is none.
        pub fn padding(mut self, padding: impl Into<$crate::Padding>) -> Self {
            self.sliding.padding = padding.into();
            self
        }
    };
}
pub(super) use sliding_options;

impl Sliding {
    /// How `window` moves over an input of shape `[N, C, spatial..]`.
    pub fn over(&self, call: Call<'_>, input: &[usize], window: PerAxis) -> Result<Slides> {
        let axes = input.len().saturating_sub(2);
        if !(1..=3).contains(&axes) {
            return Err(call.invalid("the input needs the shape [N, C, spatial..], with 1 to 3 spatial axes"));
        }
        let mut slides = [Slide::NONE; 3];
        for axis in 0..axes {
            slides[3 - axes + axis] = self.along(call, input[2 + axis], window, axis, axes)?;
        }
        Ok(slides)
    }

    fn along(
        &self,
        call: Call<'_>,
        input: usize,
        window: PerAxis,
        axis: usize,
        axes: usize,
    ) -> Result<Slide> {
        let refuse = |cause: String| call.invalid(format!("{cause} on spatial axis {axis}"));
        let positive = |name: &str, values: PerAxis| match values.0.get(call, name, axis, axes)? {
            0 => Err(refuse(format!("the {name} is 0"))),
            value @ ..=LONGEST => Ok(value),
            value => Err(refuse(format!("a {name} of {value} is too large"))),
        };
        let taps = positive("window", window)?;
        let (stride, dilation) = (positive("stride", self.stride)?, positive("dilation", self.dilation)?);
        let reach = (taps - 1).checked_mul(dilation).filter(|&reach| reach < LONGEST);
        let span =
            reach.ok_or_else(|| refuse(format!("a dilation of {dilation} is too large for the window")))? + 1;

        let for_same = (input.saturating_sub(1) / stride * stride + span).saturating_sub(input);
        let (before, after) = match self.padding {
            Padding::Same => (for_same / 2, for_same.div_ceil(2)),
            Padding::SameLower => (for_same.div_ceil(2), for_same / 2),
            Padding::Full => (span - 1, span - 1),
            Padding::Explicit(ExplicitPadding(cells)) => cells.get(call, "padding", axis, axes)?,
        };
        let padded = input.saturating_add(before).saturating_add(after);
        if padded > LONGEST {
            return Err(refuse(format!(
                "a length of {input} with padding of {before} and {after} is too large"
            )));
        }
        let positions = match self.padding {
            Padding::Same | Padding::SameLower => input.div_ceil(stride),
            _ if span <= padded => (padded - span) / stride + 1,
            _ => {
                return Err(refuse(format!(
                    "the window spans {span} cells, more than the padded input's {padded},"
                )));
            }
        };
        Ok(Slide { taps, positions, stride, dilation, padding: before })
    }
}

/// A tensor `[N, C, spatial..]` with leading spatial axes of length 1 added, to make three.
pub(super) fn with_three_spatial_axes(tensor: &Tensor) -> Tensor {
    let mut tensor = tensor.clone();
    while tensor.shape.len() < 5 {
        tensor.insert_axis(2);
    }
    tensor
}
