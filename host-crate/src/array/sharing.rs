//! Sharing memory with other crates.

use super::data::Owned;
use super::{Data, DeviceArray, DeviceArrayBase};
use crate::error::Call;
use crate::layout::Tensor;
use crate::{Device, Element, Result};
use ndarray::{Dimension, IntoDimension};

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// The address of the element whose indices are all 0: a `CUdeviceptr`, or a host address on the CPU device.
    /// [`strides`](Self::strides) locates the others.
    ///
    /// It is valid while the array lives. Use it on the device's [stream](Device::stream), or synchronise first.
    pub fn device_ptr(&self) -> u64 {
        self.tensor.address
    }
}

impl Device {
    /// A row-major array in memory that someone else owns, such as a buffer from `cust`. Dropping it frees nothing.
    /// For another layout, borrow the whole buffer and take a view.
    ///
    /// ```
    /// # use warpfold::{Device};
    /// let mut values = [1.0f32, 2.0, 3.0];
    /// // SAFETY: `values` is in the host's memory, and nothing else uses it until the array is dropped.
    /// let mut array = unsafe { Device::cpu().borrow_buffer::<f32, _>(values.as_mut_ptr() as u64, 3)? };
    /// array.mul_assign(2.0)?;
    /// drop(array);
    /// assert_eq!(values, [2.0, 4.0, 6.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Safety
    /// - `address` starts enough initialised elements for `shape`: in this GPU's primary context, or in the host's
    ///   memory for the CPU device. They are writable, unless the array is never an output.
    /// - They stay allocated until the array and any graph that uses it are dropped, and their queued work is done.
    /// - Meanwhile, no other array overlaps them while either is written, and other work on them is ordered against
    ///   the device's [stream](Self::stream).
    /// - On a GPU, the whole of the aligned 16 bytes around each element can be read, as in any allocation by CUDA.
    ///
    /// # Errors
    /// If `address` is 0 or misaligned for `T`, or the shape is too large.
    pub unsafe fn borrow_buffer<T: Element, E: IntoDimension>(
        &self,
        address: u64,
        shape: E,
    ) -> Result<DeviceArray<T, E::Dim>> {
        let shape = shape.into_dimension();
        let call = Call { name: "borrow_buffer", shapes: &[shape.slice()] };
        call.check_size(shape.slice(), size_of::<T>())?;
        if address == 0 || !address.is_multiple_of(size_of::<T>() as u64) {
            return Err(call.invalid(format!(
                "{address:#x} is not the address of an element of {} bytes",
                size_of::<T>()
            )));
        }
        let storage = self.borrow_memory(address);
        Ok(DeviceArray::from_parts(Owned(storage), Tensor::row_major(address, T::DTYPE, shape.slice())))
    }
}
