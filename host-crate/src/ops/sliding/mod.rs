//! Stride, dilation and padding: the options that [`Conv`](crate::Conv) and [`Window`](crate::Window) share.

mod blind;
mod fit;
mod layout;

use crate::Result;
use crate::error::Call;

pub(super) use blind::has_blind_window;
pub(super) use layout::{as_one_group, order_like, with_three_spatial_axes};

/// One number for every spatial axis, or one for each: made from a `usize`, an array or a slice.
///
/// A list of the wrong length is an error when it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PerAxis(Values);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Values {
    All(usize),
    /// It is `Copy`, so it keeps only the length of a list of over three.
    List([usize; 3], usize),
}

impl PerAxis {
    fn list(len: usize, value: impl Fn(usize) -> usize) -> Self {
        Self(Values::List(std::array::from_fn(|axis| if axis < len { value(axis) } else { 0 }), len))
    }

    fn get(self, call: Call<'_>, name: &str, axis: usize, axes: usize) -> Result<usize> {
        match self.0 {
            Values::All(value) => Ok(value),
            Values::List(values, len) if len == axes => Ok(values[axis]),
            Values::List(_, len) => {
                Err(call.invalid(format!("the {name} has {len} values for {axes} spatial axes")))
            }
        }
    }
}

impl From<usize> for PerAxis {
    fn from(value: usize) -> Self {
        Self(Values::All(value))
    }
}

impl From<&[usize]> for PerAxis {
    fn from(values: &[usize]) -> Self {
        Self::list(values.len(), |axis| values[axis])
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
///
/// ```
/// # use warpfold::{Device, Padding, Window, ndarray::array};
/// let x = Device::auto()?.upload(&array![[[2.0f32, 4.0]]])?;
/// let means = |padding: Padding| Window::new(2).padding(padding).mean_pool(&x)?.to_host();
/// assert_eq!(means(Padding::Same)?, array![[[3.0, 2.0]]]);
/// assert_eq!(means(Padding::SameLower)?, array![[[1.0, 3.0]]]);
/// assert_eq!(means(Padding::Full)?, array![[[1.0, 3.0, 2.0]]]);
/// assert_eq!(means(Padding::explicit(&[(2, 0)]))?, array![[[0.0, 1.0, 3.0]]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Padding {
    /// Enough that there are `input / stride` outputs, rounded up. An odd pixel goes at the end.
    Same,
    /// As [`Same`](Self::Same), with an odd pixel at the start.
    SameLower,
    /// Enough that every window that touches the input counts.
    Full,
    /// From [`Padding::explicit`], or from numbers.
    #[non_exhaustive]
    Explicit {
        /// The pixels at the start of each spatial axis.
        before: PerAxis,
        /// The pixels at its end.
        after: PerAxis,
    },
}

impl Padding {
    /// The pixels `(before, after)` each spatial axis.
    pub fn explicit(pairs: &[(usize, usize)]) -> Self {
        Self::Explicit {
            before: PerAxis::list(pairs.len(), |axis| pairs[axis].0),
            after: PerAxis::list(pairs.len(), |axis| pairs[axis].1),
        }
    }
}

impl<T: Into<PerAxis>> From<T> for Padding {
    fn from(pixels: T) -> Self {
        let pixels = pixels.into();
        Self::Explicit { before: pixels, after: pixels }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sliding {
    pub stride: PerAxis,
    pub dilation: PerAxis,
    pub padding: Padding,
    /// Whether a last window that reaches past the padding counts too.
    pub ceil_mode: bool,
}

impl Default for Sliding {
    fn default() -> Self {
        Self { stride: 1.into(), dilation: 1.into(), padding: 0.into(), ceil_mode: false }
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

        /// How far apart the window's pixels are. The default is 1.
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
