//! Arrays on a device, and views of them.

mod copy;
mod data;
mod foreign;
mod parts;
mod sharing;
mod transfer;
mod views;

pub(crate) use copy::{copy, fill};
pub use data::{Data, DataMut};
pub use foreign::ForeignWork;
pub use parts::{MultiSlice, Views};

use crate::device::Operand;
use crate::error::Call;
use crate::layout::Tensor;
use crate::{Device, Element, Result};
use data::{Borrowed, BorrowedMut, Constant, MaybeOwned, Owned};
use ndarray::{Array, Axis, Dimension, Ix1, Shape};
use std::fmt;
use std::marker::PhantomData;

/// An array of `T` on a [`Device`], or a view of one, with `ndarray`'s dimension type `D`.
///
/// `S` says who owns the elements. Use the aliases [`DeviceArray`], [`DeviceView`] and [`DeviceViewMut`], or
/// `S: Data` to accept any of them.
///
/// ```
/// use warpfold::ndarray::{Ix2, array};
/// use warpfold::{Data, Device, DeviceArray, DeviceArrayBase, Float, Result};
///
/// fn gram<T: Float>(a: &DeviceArrayBase<impl Data, T, Ix2>) -> Result<DeviceArray<T, Ix2>> {
///     a.t().dot(a)
/// }
///
/// let a = Device::auto()?.upload(&array![[1.0f32, 2.0]])?;
/// assert_eq!(gram(&a)?.to_host()?, array![[1.0, 2.0], [2.0, 4.0]]);
/// assert_eq!(gram(&a.t())?.to_host()?, array![[5.0]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// # Errors
/// Besides what it lists, a call fails if its arrays are on different devices, or if the driver does. An `_into` form
/// fails as its operation does, and also if its output has another shape than the result. One that reads a result
/// fails inside [`Device::record`].
#[derive(Clone)]
pub struct DeviceArrayBase<S, T, D> {
    data: S,
    tensor: Tensor,
    types: PhantomData<(T, D)>,
}

/// An array that owns its elements. Copy one with [`to_owned`](DeviceArrayBase::to_owned), which can fail.
pub type DeviceArray<T, D> = DeviceArrayBase<Owned, T, D>;
/// An array that never changes, such as a trained network's weights: see [`to_constant`](DeviceArrayBase::to_constant).
/// A clone shares its elements.
pub type DeviceConstant<T, D> = DeviceArrayBase<Constant, T, D>;
/// A read-only view, with any strides. It cannot be an output, so nothing writes to a broadcast element twice:
///
/// ```compile_fail,E0599
/// let mut a = warpfold::Device::cpu().zeros::<f32, _>(2).unwrap();
/// a.view_mut().broadcast((3, 2)).unwrap().fill(1.0).unwrap();
/// ```
pub type DeviceView<'a, T, D> = DeviceArrayBase<Borrowed<'a>, T, D>;
/// A view that operations can write to. No other view has its elements, so an output never overlaps an input:
///
/// ```compile_fail,E0502
/// let mut a = warpfold::Device::cpu().zeros::<f32, _>((2, 2)).unwrap();
/// a.t().exp_into(&mut a.view_mut()).unwrap();
/// ```
pub type DeviceViewMut<'a, T, D> = DeviceArrayBase<BorrowedMut<'a>, T, D>;
/// A read-only view, or a copy where no view would do.
pub type DeviceCow<'a, T, D> = DeviceArrayBase<MaybeOwned<'a>, T, D>;

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    fn from_parts(data: S, tensor: Tensor) -> Self {
        debug_assert!(tensor.dtype == T::DTYPE && D::NDIM.is_none_or(|rank| rank == tensor.shape.len()));
        Self { data, tensor, types: PhantomData }
    }

    pub(crate) fn operand(&self) -> Operand<'_> {
        Operand { storage: self.data.storage(), tensor: &self.tensor }
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        &self.data.storage().device
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.tensor.shape
    }

    /// The distance between neighbours on each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        &self.tensor.strides
    }

    /// The shape as a `D`, to pass to a constructor.
    pub fn raw_dim(&self) -> D {
        dimension(self.shape())
    }

    /// The shape as a pattern, such as `(rows, columns)`.
    pub fn dim(&self) -> D::Pattern {
        self.raw_dim().into_pattern()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.tensor.len()
    }

    /// The length of one axis. Panics if there is no such axis.
    #[track_caller]
    pub fn len_of(&self, axis: Axis) -> usize {
        self.shape()[self.checked(axis)]
    }

    /// Whether some axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.tensor.is_empty()
    }

    /// Whether the elements are contiguous and in row-major order.
    pub fn is_standard_layout(&self) -> bool {
        self.tensor.is_dense_in((0..self.ndim()).rev())
    }

    #[track_caller]
    pub(crate) fn checked(&self, Axis(axis): Axis) -> usize {
        assert!(axis < self.ndim(), "axis {axis} is out of range for shape {:?}", self.shape());
        axis
    }
}

impl<S: Data> DeviceArrayBase<S, u64, Ix1> {
    /// The low bytes of the first word, as an array of one `T`. No element type is wider.
    pub(crate) fn reinterpret_first<T: Element>(self) -> DeviceArrayBase<S, T, Ix1> {
        assert!(!self.is_empty());
        DeviceArrayBase::from_parts(self.data, Tensor::row_major(self.tensor.address, T::DTYPE, &[1]))
    }
}

impl<T: Element, D: Dimension> DeviceArray<T, D> {
    /// An array whose axes lie in memory in `order`, fastest first. It must be filled before a user gets it.
    pub(crate) fn unwritten(
        device: &Device,
        call: Call<'_>,
        shape: &[usize],
        order: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        call.check_size(shape, size_of::<T>())?;
        let mut tensor = Tensor::dense(0, T::DTYPE, shape, order.into_iter());
        let storage = device.allocate(tensor.bytes())?;
        tensor.address = storage.address();
        Ok(Self::from_parts(Owned(storage), tensor))
    }

    /// [`Self::unwritten`], with the shape and the memory order of the input of the call `name`.
    pub(crate) fn unwritten_like(
        name: &'static str,
        Operand { storage, tensor }: Operand<'_>,
    ) -> Result<Self> {
        Self::unwritten(
            &storage.device,
            Call { name, shapes: &[&tensor.shape] },
            &tensor.shape,
            tensor.memory_order(),
        )
    }

    /// [`Self::unwritten`], in row-major order unless the shape is made by `ndarray`'s `.f()`.
    pub(crate) fn unwritten_shaped(device: &Device, name: &'static str, shape: Shape<D>) -> Result<Self> {
        let lengths = shape.raw_dim().clone();
        let call = Call { name, shapes: &[lengths.slice()] };
        call.check_size(lengths.slice(), size_of::<T>())?;
        // A `Shape` shows its order only by an array's strides. This one's elements take no memory.
        match Array::<(), D>::uninit(shape).is_standard_layout() {
            true => Self::unwritten_rows(device, call, lengths.slice()),
            false => Self::unwritten(device, call, lengths.slice(), 0..lengths.ndim()),
        }
    }

    /// [`Self::unwritten`], in row-major order.
    pub(crate) fn unwritten_rows(device: &Device, call: Call<'_>, shape: &[usize]) -> Result<Self> {
        Self::unwritten(device, call, shape, (0..shape.len()).rev())
    }
}

fn dimension<D: Dimension>(lengths: &[usize]) -> D {
    let mut dimension = D::zeros(lengths.len());
    dimension.slice_mut().copy_from_slice(lengths);
    dimension
}

macro_rules! show_elements {
    ($($format:ident),*) => {$(
        /// Waits for the elements, and shows them as `ndarray` does. If they cannot be read, it shows the error in angle
        /// brackets.
        impl<S: Data, T: Element + fmt::$format, D: Dimension> fmt::$format for DeviceArrayBase<S, T, D> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.to_host() {
                    Ok(elements) => fmt::$format::fmt(&elements, f),
                    Err(error) => write!(f, "<{error}>"),
                }
            }
        }
    )*};
}

show_elements!(Display, LowerExp, UpperExp);

/// Shows the layout only: reading the elements would wait for the device.
impl<S: Data, T: Element, D: Dimension> fmt::Debug for DeviceArrayBase<S, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("DeviceArray");
        fields.field("element", &T::DTYPE).field("shape", &self.shape()).field("strides", &self.strides());
        fields.field("device", self.device()).finish()
    }
}
