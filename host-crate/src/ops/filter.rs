//! Filters for plain images.

use crate::array::Operand;
use crate::error::Call;
use crate::plan::conv::outputs::Outputs;
use crate::plan::conv::{Convolution, direct};
use crate::plan::window::AxisGeometry;
use crate::plan::{Tensor, chains};
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Float, Precision, Result};
use ndarray::Ix2;

pub use crate::plan::conv::Border;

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
        let as_layer = |tensor: &Tensor| {
            let mut tensor = tensor.swapped(faster, 1);
            (0..4).for_each(|_| tensor.insert_axis(0));
            tensor
        };
        let (input, mut filters, mut geometry) =
            (as_layer(image.tensor), as_layer(kernel.tensor), [AxisGeometry::NONE; 3]);
        for axis in [4, 5] {
            let (taps, mut centre) = (filters.shape[axis], filters.shape[axis] / 2);
            if sense == Sense::Convolve {
                (filters, centre) = (filters.stepped(axis, taps - 1, taps, -1), taps - 1 - centre);
            }
            geometry[axis - 3] = AxisGeometry {
                taps,
                out_pixels: input.shape[axis],
                padding: centre as isize,
                ..AxisGeometry::NONE
            };
        }
        let outputs = Outputs::bare(as_layer(out.tensor));
        let conv = Convolution {
            input,
            filters,
            outputs,
            geometry,
            border: self.border,
            precision: Precision::Full,
        };
        let constant = if let Border::Constant(value) = self.border { value.to_bits() } else { 0 };
        let options = Some((std::mem::discriminant(&self.border), constant));
        out.storage.device.execute_remembered(call, options, &[image, kernel], out, &|plan| {
            chains::keep_short(plan, |plan| direct::filter(plan, &conv))
        })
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
