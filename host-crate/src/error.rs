//! Everything that can go wrong.

use crate::layout::{PerAxis, Tensor, checked_size};
use std::fmt;

/// The result of a warpfold call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names the operation, the shapes and the cause.
///
/// A call that is refused for its arguments leaves its output untouched. Texts are for people, and their wording may
/// change: match on the variants and the other fields.
///
/// ```
/// # use warpfold::{Device, Error};
/// let a = Device::auto()?.zeros::<f32, _>((2, 3))?;
/// let error = a.dot(&a).unwrap_err();
/// assert!(matches!(error, Error::Invalid { .. }));
/// assert_eq!(error.to_string(), "dot of [2, 3] and [2, 3]: the inner lengths, 3 and 2, differ");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The shapes or options of a call do not fit together.
    #[error("{operation}: {cause}")]
    #[non_exhaustive]
    Invalid {
        /// The operation, with its operands' shapes.
        operation: String,
        /// What is wrong.
        cause: String,
    },
    /// The arrays of one call are on different devices.
    #[error("{operation}: the arrays are on different devices; move one with `to_device`")]
    #[non_exhaustive]
    DeviceMismatch {
        /// The operation, with its operands' shapes.
        operation: String,
    },
    /// An allocation failed. The device and its arrays are still usable.
    #[error("out of {place} memory: cannot allocate {requested} bytes{}", describe_room(*.requested, .free.zip(*.total)))]
    #[non_exhaustive]
    OutOfMemory {
        /// Whose memory ran out.
        place: Memory,
        /// The size of the allocation, in bytes.
        requested: usize,
        /// The bytes that were free, if that is known. They may exceed a small request, since a GPU's memory is taken in
        /// blocks of megabytes.
        free: Option<usize>,
        /// The bytes that the memory has in all, if that is known.
        total: Option<usize>,
    },
    /// There is no NVIDIA driver, or it has no GPU. [`Device::auto`](crate::Device::auto) then uses the CPU.
    #[error("no GPU: {0}")]
    NoGpu(String),
    /// The device that was asked for cannot be used, or a setting is not understood.
    #[error("{0}")]
    Unsupported(String),
    /// A call to the NVIDIA driver failed.
    #[error("the NVIDIA driver failed to {action}: {description} (error {code})")]
    #[non_exhaustive]
    Driver {
        /// What the call was for.
        action: String,
        /// The driver's `CUresult`.
        code: u32,
        /// What the code means.
        description: String,
    },
    /// A [`Solver`](crate::Solver) gave up.
    #[error("{operation}: {cause}; after {iterations} steps the relative residual is {residual:.3e}")]
    #[non_exhaustive]
    NotConverged {
        /// The operation, with its operands' shapes.
        operation: String,
        /// Why it gave up.
        failure: crate::Failure,
        /// The same in words, with any detail.
        cause: String,
        /// The steps that led to `last`.
        iterations: usize,
        /// `|A x - b| / |b|` at `last`.
        residual: f64,
        /// The last finite iterate that was checked. An `f32` one is widened, exactly.
        last: Box<ndarray::Array1<f64>>,
    },
    /// An earlier call, such as [`take`](crate::DeviceArrayBase::take), met an id that was out of range. That id read
    /// as zero, or wrote nothing, and the rest of the call was done. The next call that waits for the device gives this
    /// error in place of its own result, once, and can then be made again.
    #[error("an earlier {operation} met the id {id}, which is out of range for an axis of length {len}")]
    #[non_exhaustive]
    IdOutOfRange {
        /// The method's name.
        operation: &'static str,
        /// The first such id of the first such call.
        id: i128,
        /// The length of the axis that it was meant to index.
        len: usize,
    },
    /// Something that cannot be part of a graph was done inside [`Device::record`](crate::Device::record).
    #[error("cannot {0} while recording a graph")]
    Recording(&'static str),
    /// The CPU device caught a kernel at fault. This is a bug in warpfold.
    #[error("{0}")]
    Kernel(String),
    /// The caller's [`ForeignWork`](crate::ForeignWork) failed, with this message.
    #[error("foreign work failed: {0}")]
    Foreign(String),
}

/// A kind of memory: see [`Error::OutOfMemory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Memory {
    /// A GPU's own.
    Gpu,
    /// The host's, which the CPU device uses too.
    Host,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gpu => "GPU",
            Self::Host => "host",
        })
    }
}

impl Error {
    /// `room` is the free and the total bytes.
    pub(crate) fn out_of_memory(place: Memory, requested: usize, room: Option<(usize, usize)>) -> Self {
        let (free, total) = room.unzip();
        Self::OutOfMemory { place, requested, free, total }
    }
}

fn describe_room(requested: usize, room: Option<(usize, usize)>) -> String {
    let Some((free, total)) = room else { return String::new() };
    let why = if free >= requested { ", since memory is taken in larger blocks" } else { "" };
    format!(", with {free} of {total} free{why}")
}

/// A call in progress, as error messages name it: `dot of [2, 3] and [4, 5]`.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub name: &'static str,
    pub shapes: &'a [&'a [usize]],
}

impl Call<'_> {
    pub fn describe(&self) -> String {
        let shapes: Vec<String> = self.shapes.iter().map(|shape| format!("{shape:?}")).collect();
        format!("{} of {}", self.name, shapes.join(" and "))
    }

    pub fn invalid(&self, cause: impl Into<String>) -> Error {
        Error::Invalid { operation: self.describe(), cause: cause.into() }
    }

    /// Refuses a new array whose bytes could not be counted in an `isize`.
    pub fn check_size(&self, shape: &[usize], element_bytes: usize) -> Result<()> {
        let bytes = checked_size(shape).and_then(|size| size.checked_mul(element_bytes));
        if bytes.is_some_and(|bytes| isize::try_from(bytes).is_ok()) {
            return Ok(());
        }
        Err(self.invalid(format!("an array of shape {shape:?} is too large to address")))
    }

    /// A tensor repeated to `shape`. The error calls it `role`.
    pub fn broadcast(&self, role: &str, tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let refuse =
            || self.invalid(format!("{role}, of shape {:?}, cannot be broadcast to {shape:?}", tensor.shape));
        tensor.broadcast(shape).ok_or_else(refuse)
    }

    /// A shape with length 1 on some of its axes.
    pub fn reduced_shape(&self, shape: &[usize], axes: &[usize]) -> Result<PerAxis<usize>> {
        let mut reduced = PerAxis::from(shape);
        for (i, &axis) in axes.iter().enumerate() {
            if axis >= shape.len() || axes[..i].contains(&axis) {
                let fault = if axis >= shape.len() { "out of range" } else { "listed twice" };
                return Err(self.invalid(format!("axis {axis} is {fault} in {axes:?}")));
            }
            reduced[axis] = 1;
        }
        Ok(reduced)
    }

    /// No device holds more. A broadcast view can have more, and nothing could stop a kernel that set out to read them.
    pub fn check_elements(&self, len: usize) -> Result<()> {
        if len <= 1 << 40 {
            return Ok(());
        }
        Err(self.invalid(format!("an operand of {len} elements is too large; the most is 2^40")))
    }

    /// For the gradient of a result.
    pub fn check_gradient(&self, given: &[usize], result: &[usize]) -> Result<()> {
        if given == result {
            return Ok(());
        }
        Err(self.invalid(format!("dy has shape {given:?}, but the result has shape {result:?}")))
    }

    pub fn check_output(&self, given: &[usize], needed: &[usize]) -> Result<()> {
        if given == needed {
            return Ok(());
        }
        Err(self.invalid(format!("the output has shape {given:?}, but the result has shape {needed:?}")))
    }
}
