//! Sliding windows as matrices.

use super::sliding::{PerAxis, Sliding, as_one_group, sliding_options};
use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::layout::checked_size;
use crate::plan::Problem;
use crate::plan::geometry::Geometry;
use crate::plan::window::Unfolding;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Float, Result};
use ndarray::{Dimension, IntoDimension, Ix3};

/// A window that slides over the 1 to 3 spatial axes of an input `[N, C, spatial..]`, for pooling and im2col.
///
/// ```
/// # use warpfold::{Device, Window};
/// let x = Device::auto()?.zeros::<f32, _>((2, 3, 8, 8))?;
/// let window = Window::new([3, 3]).stride(2).padding(1);
/// assert_eq!(window.max_pool(&x)?.dim(), (2, 3, 4, 4));
/// assert_eq!(window.im2col(&x)?.dim(), (2, 3 * 9, 4 * 4));
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Window {
    pub(super) size: PerAxis,
    pub(super) sliding: Sliding,
    pub(super) counts_padding: bool,
}

impl Window {
    /// A window of this many pixels on each spatial axis. Its stride is 1, for pooling too, where PyTorch's is the
    /// size.
    pub fn new(size: impl Into<PerAxis>) -> Self {
        Self { size: size.into(), sliding: Sliding::default(), counts_padding: true }
    }

    sliding_options!();

    /// Each window as a column: the result is `[N, C * pixels, out_pixels]`, in the order of PyTorch's `unfold`.
    ///
    /// ```
    /// # use warpfold::{Device, Window, ndarray::array};
    /// let x = Device::auto()?.upload(&array![[[1.0f32, 2.0, 3.0, 4.0]]])?;
    /// assert_eq!(Window::new(2).im2col(&x)?.to_host()?, array![[[1.0, 2.0, 3.0], [2.0, 3.0, 4.0]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an option is 0, too large or has the wrong number of axes, if the window is larger than the padded
    /// input, or if memory runs out.
    pub fn im2col<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<T, Ix3>> {
        let call = Call { name: "im2col", shapes: &[x.shape()] };
        let mut columns = DeviceArray::unwritten_rows(x.device(), call, &self.fit(call, x.shape())?.1)?;
        self.im2col_into(x, &mut columns)?;
        Ok(columns)
    }

    /// As [`im2col`](Self::im2col), into an array of the result's shape.
    pub fn im2col_into<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        columns: &mut DeviceArrayBase<impl DataMut, T, Ix3>,
    ) -> Result<()> {
        self.unfold(x.operand(), columns.operand())
    }

    /// The adjoint of [`im2col`](Self::im2col): a row-major array of `shape`, each of whose pixels is the sum of
    /// the elements of `columns` that `im2col` would take from it.
    ///
    /// ```
    /// # use warpfold::{Device, Window, ndarray::array};
    /// let columns = Device::auto()?.upload(&array![[[1.0f32, 2.0, 3.0], [10.0, 20.0, 30.0]]])?;
    /// assert_eq!(Window::new(2).col2im(&columns, (1, 1, 4))?.to_host()?, array![[[1.0, 12.0, 23.0, 30.0]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `im2col` on an input of `shape`, or if `columns` does not have the shape that it would give.
    pub fn col2im<T: Float, E: IntoDimension>(
        &self,
        columns: &DeviceArrayBase<impl Data, T, Ix3>,
        shape: E,
    ) -> Result<DeviceArray<T, E::Dim>> {
        let shape = shape.into_dimension();
        let call = Call { name: "col2im", shapes: &[columns.shape(), shape.slice()] };
        self.fit_columns(call, columns.shape(), shape.slice())?;
        let mut x = DeviceArray::unwritten_rows(columns.device(), call, shape.slice())?;
        self.col2im_into(columns, &mut x)?;
        Ok(x)
    }

    /// As [`col2im`](Self::col2im), overwriting `x`.
    pub fn col2im_into<T: Float, D: Dimension>(
        &self,
        columns: &DeviceArrayBase<impl Data, T, Ix3>,
        x: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.fold(columns.operand(), x.operand())
    }

    /// The window's movement over an input, and the shape of its im2col matrix.
    fn fit(&self, call: Call<'_>, input: &[usize]) -> Result<(Geometry, [usize; 3])> {
        let geometry = self.sliding.over(call, input, self.size)?;
        let factors = [[input[0], input[1], 1], geometry.map(|s| s.taps), geometry.map(|s| s.out_pixels)];
        if checked_size(factors.as_flattened()).is_none() {
            return Err(call.invalid("with this window and padding, the matrix is too large to address"));
        }
        let [_, taps, out_pixels] = factors.map(|lens| lens.iter().product());
        Ok((geometry, [input[0], input[1] * taps, out_pixels]))
    }

    fn fit_columns(&self, call: Call<'_>, columns: &[usize], image: &[usize]) -> Result<Geometry> {
        let (geometry, needed) = self.fit(call, image)?;
        if columns != needed {
            return Err(
                call.invalid(format!("an image of shape {image:?} needs columns of shape {needed:?}"))
            );
        }
        Ok(geometry)
    }

    fn unfold(&self, x: Operand<'_>, columns: Operand<'_>) -> Result<()> {
        let call = Call { name: "im2col", shapes: &[&x.tensor.shape] };
        let (geometry, shape) = self.fit(call, &x.tensor.shape)?;
        call.check_output(&columns.tensor.shape, &shape)?;
        let mut submission = Submission::new(&columns.storage.device, call);
        let (images, matrix) = (as_one_group(&submission.reads(x)), submission.writes(columns));
        // SAFETY: views of the submission's tensors, whose shapes `fit` has matched with the geometry.
        unsafe { submission.run(Problem::Im2col(Unfolding { images, matrix, geometry })) }
    }

    fn fold(&self, columns: Operand<'_>, x: Operand<'_>) -> Result<()> {
        let call = Call { name: "col2im", shapes: &[&columns.tensor.shape, &x.tensor.shape] };
        let geometry = self.fit_columns(call, &columns.tensor.shape, &x.tensor.shape)?;
        let mut submission = Submission::new(&x.storage.device, call);
        let (matrix, images) = (submission.reads(columns), as_one_group(&submission.writes(x)));
        // SAFETY: as in `unfold`.
        unsafe { submission.run(Problem::Col2im(Unfolding { images, matrix, geometry })) }
    }
}
