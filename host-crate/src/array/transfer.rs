//! Moving arrays between the host and devices.

use super::data::Owned;
use super::{Data, DataMut, DeviceArray, DeviceArrayBase, dimension};
use crate::device::host;
use crate::element::{as_bytes, as_bytes_mut};
use crate::error::Call;
use crate::layout::Tensor;
use crate::{Device, Element, Error, Result};
use ndarray::{Array, ArrayRef, Dimension, ShapeBuilder};

impl Device {
    /// Copies any `ndarray` array or view to the device. Contiguous data keeps its memory order.
    ///
    /// On a GPU the copy overlaps the work that is already queued, so a loader thread can fetch the next batch
    /// meanwhile.
    ///
    /// # Errors
    /// If memory runs out. A broadcast view needs the memory of its whole shape.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let host = array![[1, 2, 3], [4, 5, 6]];
    /// let columns = Device::auto()?.upload(&host.t())?;
    /// assert_eq!((columns.dim(), columns.strides()), ((3, 2), &[1, 3][..]));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn upload<T: Element, D: Dimension>(&self, host: &ArrayRef<T, D>) -> Result<DeviceArray<T, D>> {
        let call = Call { name: "upload", shapes: &[host.shape()] };
        call.check_size(host.shape(), size_of::<T>())?;
        let layout = layout_of(host);
        let mut tensor = Tensor::dense(0, T::DTYPE, host.shape(), layout.memory_order().into_iter());
        let storage = if same_dense_layout(&tensor, &layout) {
            self.allocate_copy(dense_bytes(host))?
        } else {
            let mut gathered = host_array::<T, D>(&tensor)?;
            gathered.assign(host);
            self.allocate_copy(dense_bytes(&gathered))?
        };
        tensor.address = storage.address();
        Ok(DeviceArray::from_parts(Owned(storage), tensor))
    }
}

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// Copies the elements to the host, in the same memory order. Waits for the queued work.
    ///
    /// # Errors
    /// If memory runs out, if a graph is being recorded, or if queued work failed.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// assert_eq!(Device::auto()?.full(2, 0.5f32)?.to_host()?, array![0.5, 0.5]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn to_host(&self) -> Result<Array<T, D>> {
        self.device().refuse_if_recording("read a result")?;
        if !self.tensor.is_dense() {
            return self.to_owned()?.to_host();
        }
        let mut host = host_array(&self.tensor)?;
        self.to_host_into(&mut host)?;
        Ok(host)
    }

    /// As [`to_host`](Self::to_host), into an array of the same shape. Reusing one is faster: fresh pages cost
    /// more than the copy.
    ///
    /// # Errors
    /// If the shapes differ, or as for `to_host`.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let mut host = array![[0, 0], [0, 0]];
    /// Device::auto()?.full(2, 7)?.to_host_into(&mut host.column_mut(1))?;
    /// assert_eq!(host, array![[0, 7], [0, 7]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn to_host_into(&self, host: &mut ArrayRef<T, D>) -> Result<()> {
        Call { name: "to_host_into", shapes: &[self.shape()] }.check_output(host.shape(), self.shape())?;
        if same_dense_layout(&self.tensor, &layout_of(host)) {
            let values = host.as_slice_memory_order_mut().unwrap_or_default();
            return self.device().read(self.operand(), as_bytes_mut(values));
        }
        host.assign(&self.to_host()?);
        Ok(())
    }

    /// A copy on `device`. Between two devices it goes by way of the host.
    ///
    /// # Errors
    /// If memory runs out. Between two devices, also as for [`to_host`](Self::to_host).
    ///
    /// ```
    /// # use warpfold::Device;
    /// let cpu = Device::cpu();
    /// let copy = Device::auto()?.full(3, 2)?.to_device(&cpu)?;
    /// assert_eq!((copy.device(), copy.sum()?), (&cpu, 6));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn to_device(&self, device: &Device) -> Result<DeviceArray<T, D>> {
        if device == self.device() { self.to_owned() } else { device.upload(&self.to_host()?) }
    }

    /// As [`to_device`](Self::to_device), into an array of the same shape on any device.
    ///
    /// # Errors
    /// If the shapes differ, or as for `to_device`.
    ///
    /// ```
    /// # use warpfold::Device;
    /// let mut copy = Device::cpu().zeros(3)?;
    /// Device::auto()?.full(3, 2)?.to_device_into(&mut copy)?;
    /// assert_eq!(copy.sum()?, 6);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn to_device_into(&self, out: &mut DeviceArrayBase<impl DataMut, T, D>) -> Result<()> {
        Call { name: "to_device_into", shapes: &[self.shape()] }.check_output(out.shape(), self.shape())?;
        if out.device() == self.device() { out.assign(self) } else { out.assign_host(&self.to_host()?) }
    }
}

impl<S: DataMut, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// Copies from the host, broadcasting to this array's shape.
    ///
    /// # Errors
    /// If `host` cannot be broadcast, or memory runs out.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let mut x = Device::auto()?.zeros((2, 2))?;
    /// x.assign_host(&array![1, 2])?;
    /// assert_eq!(x.to_host()?, array![[1, 2], [1, 2]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn assign_host<E: Dimension>(&mut self, host: &ArrayRef<T, E>) -> Result<()> {
        let layout = layout_of(host);
        if layout.broadcast(self.shape()).is_none() {
            let call = Call { name: "assign_host", shapes: &[host.shape()] };
            return Err(call.invalid(format!("the source cannot be broadcast to {:?}", self.shape())));
        }
        let device = self.device();
        let can_write_in_place = same_dense_layout(&self.tensor, &layout) && !device.is_recording()?;
        // Queued work may still use the old values. A copy into new memory need not wait for it, if there is room for
        // one.
        if !can_write_in_place || device.is_busy()? {
            match device.upload(host) {
                Err(Error::OutOfMemory { .. }) if can_write_in_place => {}
                uploaded => return self.assign(&uploaded?),
            }
        }
        device.write(dense_bytes(host), self.operand())
    }
}

/// Of a contiguous array, in the order of memory.
fn dense_bytes<T: Element, D: Dimension>(host: &ArrayRef<T, D>) -> &[u8] {
    as_bytes(host.as_slice_memory_order().unwrap_or_default())
}

fn layout_of<T: Element, D: Dimension>(host: &ArrayRef<T, D>) -> Tensor {
    Tensor { address: 0, dtype: T::DTYPE, shape: host.shape().into(), strides: host.strides().into() }
}

/// Whether one plain copy of bytes takes each element of one to its place in the other.
fn same_dense_layout(ours: &Tensor, theirs: &Tensor) -> bool {
    ours.shape == theirs.shape && ours.is_dense() && theirs.is_dense_in(ours.memory_order().into_iter())
}

/// Zeros on the host, in the memory order of `like`. Where `vec!` would abort, this gives an error.
fn host_array<T: Element, D: Dimension>(like: &Tensor) -> Result<Array<T, D>> {
    let (len, shape) = (like.len(), dimension::<D>(&like.shape));
    if len == 0 {
        return Ok(Array::default(shape));
    }
    let start = host::allocate(like.bytes(), align_of::<T>(), 0)?;
    advise_huge_pages(start, like.bytes());
    // SAFETY: the global allocator made this with a vector's layout, and zero bits are an element.
    let values = unsafe { Vec::from_raw_parts(start.cast::<T>(), len, len) };
    let dense = Tensor::dense(0, T::DTYPE, &like.shape, like.memory_order().into_iter());
    let strides: Vec<usize> = dense.strides.iter().map(|&stride| stride as usize).collect();
    Ok(Array::from_shape_vec(shape.strides(dimension(&strides)), values)
        .expect("dense strides fit their shape"))
}

/// Faulting in small pages takes longer than the download that fills them.
#[cfg(all(cuda, target_os = "linux"))]
fn advise_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.align_offset(HUGE_PAGE);
    let whole_pages = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole_pages > 0 {
        // SAFETY: the range is inside the caller's allocation, and this advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(all(cuda, target_os = "linux")))]
fn advise_huge_pages(_start: *mut u8, _bytes: usize) {}
