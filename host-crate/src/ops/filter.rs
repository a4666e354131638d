//! Filters for plain images.

use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::layout::Tensor;
use crate::plan::Problem;
use crate::plan::conv::{self, Convolution};
use crate::plan::geometry::{AxisGeometry, HEIGHT, WIDTH};
use crate::plan::outputs::Outputs;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Float, Precision, Result};
use ndarray::Ix2;
use warpfold_kernels::conv::axis::{X, Y};
use warpfold_kernels::conv::direct::border::Extension;

/// What a [`Filter`] finds beyond the edges of an image `a b c d`, as SciPy's `ndimage` defines it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Border {
    /// `k k k | a b c d | k k k`, with this `k` rounded to the image's element type.
    Constant(f64),
    /// `a a a | a b c d | d d d`.
    Nearest,
    /// `c b a | a b c d | d c b`.
    #[default]
    Reflect,
    /// `d c b | a b c d | c b a`.
    Mirror,
    /// `b c d | a b c d | a b c`.
    Wrap,
}

impl Border {
    fn for_plan(self, submission: &mut Submission<'_>) -> conv::Border {
        let extension = match self {
            Self::Constant(value) => {
                return conv::Border { constant: submission.factor(value), ..conv::Border::ZEROS };
            }
            Self::Nearest => Extension::Nearest,
            Self::Reflect => Extension::Reflect,
            Self::Mirror => Extension::Mirror,
            Self::Wrap => Extension::Wrap,
        };
        conv::Border { extension, ..conv::Border::ZEROS }
    }
}

/// Filters a 2-D array with a 2-D kernel, as SciPy's `ndimage.convolve` and `ndimage.correlate` do.
///
/// The result has the image's shape. The kernel's centre is at half its length, rounded down, and it may be larger
/// than the image.
///
/// ```
/// # use warpfold::{Border, Device, Filter, ndarray::array};
/// let device = Device::auto()?;
/// let image = device.upload(&array![[1.0f32, 2.0, 4.0], [0.0, 0.0, 1.0]])?;
/// let slope = device.upload(&array![[-1.0, 0.0, 1.0]])?;
/// let edges = Filter::new().border(Border::Nearest).correlate(&image, &slope)?;
/// assert_eq!(edges.to_host()?, array![[1.0, 3.0, 2.0], [0.0, 1.0, 1.0]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Filter {
    border: Border,
}

impl Filter {
    /// With a [reflected](Border::Reflect) border, as in SciPy.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses what lies beyond the image's edges.
    pub fn border(self, border: Border) -> Self {
        Self { border }
    }

    /// The convolution, which flips the kernel.
    ///
    /// ```
    /// # use warpfold::{Device, Filter, ndarray::array};
    /// let device = Device::auto()?;
    /// let spike = device.upload(&array![[0.0f32, 0.0, 1.0, 0.0, 0.0]])?;
    /// let spread = Filter::new().convolve(&spike, &device.upload(&array![[1.0, 2.0, 3.0]])?)?;
    /// assert_eq!(spread.to_host()?, array![[0.0, 1.0, 2.0, 3.0, 0.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the kernel is empty, if the arrays are on different devices, or if memory runs out.
    pub fn convolve<T: Float>(
        &self,
        image: &DeviceArrayBase<impl Data, T, Ix2>,
        kernel: &DeviceArrayBase<impl Data, T, Ix2>,
    ) -> Result<DeviceArray<T, Ix2>> {
        self.run(Sense::Convolve, [image.operand(), kernel.operand()])
    }

    /// As [`convolve`](Self::convolve), into an array of the image's shape.
    pub fn convolve_into<T: Float>(
        &self,
        image: &DeviceArrayBase<impl Data, T, Ix2>,
        kernel: &DeviceArrayBase<impl Data, T, Ix2>,
        out: &mut DeviceArrayBase<impl DataMut, T, Ix2>,
    ) -> Result<()> {
        self.run_into(Sense::Convolve, [image.operand(), kernel.operand()], out.operand())
    }

    /// The cross-correlation, which takes the kernel as it is.
    ///
    /// ```
    /// # use warpfold::{Device, Filter, ndarray::array};
    /// let device = Device::auto()?;
    /// let spike = device.upload(&array![[0.0f32, 0.0, 1.0, 0.0, 0.0]])?;
    /// let spread = Filter::new().correlate(&spike, &device.upload(&array![[1.0, 2.0, 3.0]])?)?;
    /// assert_eq!(spread.to_host()?, array![[0.0, 3.0, 2.0, 1.0, 0.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`convolve`](Self::convolve).
    pub fn correlate<T: Float>(
        &self,
        image: &DeviceArrayBase<impl Data, T, Ix2>,
        kernel: &DeviceArrayBase<impl Data, T, Ix2>,
    ) -> Result<DeviceArray<T, Ix2>> {
        self.run(Sense::Correlate, [image.operand(), kernel.operand()])
    }

    /// As [`correlate`](Self::correlate), into an array of the image's shape.
    pub fn correlate_into<T: Float>(
        &self,
        image: &DeviceArrayBase<impl Data, T, Ix2>,
        kernel: &DeviceArrayBase<impl Data, T, Ix2>,
        out: &mut DeviceArrayBase<impl DataMut, T, Ix2>,
    ) -> Result<()> {
        self.run_into(Sense::Correlate, [image.operand(), kernel.operand()], out.operand())
    }

    fn run<T: Float>(&self, sense: Sense, [image, kernel]: [Operand<'_>; 2]) -> Result<DeviceArray<T, Ix2>> {
        let call = Call { name: sense.name(), shapes: &[&image.tensor.shape, &kernel.tensor.shape] };
        let out = DeviceArray::unwritten(
            &image.storage.device,
            call,
            &image.tensor.shape,
            image.tensor.memory_order(),
        )?;
        self.run_into(sense, [image, kernel], out.operand())?;
        Ok(out)
    }

    fn run_into(&self, sense: Sense, [image, kernel]: [Operand<'_>; 2], out: Operand<'_>) -> Result<()> {
        let call = Call { name: sense.name(), shapes: &[&image.tensor.shape, &kernel.tensor.shape] };
        if kernel.tensor.is_empty() {
            return Err(call.invalid("the kernel is empty"));
        }
        call.check_output(&out.tensor.shape, &image.tensor.shape)?;
        // The kernel's threads run along x, so that should be the image's faster axis.
        let faster = if image.tensor.shape.contains(&1) {
            usize::from(image.tensor.shape[1] > 1)
        } else {
            image.tensor.memory_order()[0]
        };
        let as_layer = |tensor: Tensor| {
            let mut tensor = tensor.swapped(faster, 1);
            (0..Y).for_each(|_| tensor.insert_axis(0));
            tensor
        };
        let mut submission = Submission::new(&out.storage.device, call);
        let (input, mut filters) = (as_layer(submission.reads(image)), as_layer(submission.reads(kernel)));
        let mut geometry = [AxisGeometry::NONE; 3];
        for (axis, spatial_axis) in [(Y, HEIGHT), (X, WIDTH)] {
            let (taps, mut centre) = (filters.shape[axis], filters.shape[axis] / 2);
            if sense == Sense::Convolve {
                (filters, centre) = (filters.stepped(axis, taps - 1, taps, -1), taps - 1 - centre);
            }
            geometry[spatial_axis] = AxisGeometry {
                taps,
                out_pixels: input.shape[axis],
                padding: centre as isize,
                ..AxisGeometry::NONE
            };
        }
        let outputs = Outputs::bare(as_layer(submission.writes(out)));
        let border = self.border.for_plan(&mut submission);
        let conv = Convolution { input, filters, outputs, geometry, border, precision: Precision::Full };
        // SAFETY: views of the submission's tensors, and the geometry is made from their shapes.
        unsafe { submission.run(Problem::Filter(conv)) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Sense {
    Convolve,
    Correlate,
}

impl Sense {
    fn name(self) -> &'static str {
        match self {
            Self::Convolve => "convolve",
            Self::Correlate => "correlate",
        }
    }
}
