//! Shapes, strides and slicing. A [`Tensor`] is an array with its types forgotten: an address, an element type, and a
//! length and stride for each axis.

pub mod axes;
mod slicing;

use smallvec::SmallVec;
use warpfold_emulator::Region;
use warpfold_kernels::element::DType;

/// One value for each axis.
pub type PerAxis<T> = SmallVec<[T; 6]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    /// Of the element whose indices are all 0.
    pub address: u64,
    pub dtype: DType,
    pub shape: PerAxis<usize>,
    /// In elements.
    pub strides: PerAxis<isize>,
}

/// The product of the lengths other than 0, if it is within `isize::MAX`, as `ndarray` demands of a shape.
pub fn checked_size(shape: &[usize]) -> Option<usize> {
    let size = shape.iter().try_fold(1usize, |size, &len| size.checked_mul(len.max(1)))?;
    isize::try_from(size).is_ok().then_some(size)
}

impl Tensor {
    /// A tensor with no gaps, whose axes are `order`ed from the fastest. Its shape has a [`checked_size`].
    pub fn dense(address: u64, dtype: DType, shape: &[usize], order: impl Iterator<Item = usize>) -> Self {
        let mut strides: PerAxis<isize> = shape.iter().map(|_| 0).collect();
        let mut stride = 1;
        for axis in order {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Self { address, dtype, shape: shape.into(), strides }
    }

    pub fn row_major(address: u64, dtype: DType, shape: &[usize]) -> Self {
        Self::dense(address, dtype, shape, (0..shape.len()).rev())
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The size of a dense copy.
    pub fn bytes(&self) -> usize {
        self.len().saturating_mul(self.dtype.bytes())
    }

    pub fn is_broadcast(&self) -> bool {
        self.axes().any(|(len, stride)| len > 1 && stride == 0)
    }

    /// The axes from the fastest in memory to the slowest. A broadcast view counts as row-major.
    pub fn memory_order(&self) -> PerAxis<usize> {
        let mut order: PerAxis<usize> = (0..self.shape.len()).rev().collect();
        if !self.is_broadcast() {
            order.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        }
        order
    }

    /// Whether the elements fill the bytes from `address` on, in some order of the axes.
    pub fn is_dense(&self) -> bool {
        self.is_dense_in(self.memory_order().into_iter())
    }

    pub fn is_dense_in(&self, order: impl Iterator<Item = usize>) -> bool {
        let mut expected = 1;
        let fits = |axis: usize| {
            let fits = self.strides[axis] == expected;
            expected *= self.shape[axis] as isize;
            fits
        };
        self.is_empty() || order.filter(|&axis| self.shape[axis] > 1).all(fits)
    }

    /// Each axis's length and stride.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The address `elements` on from the first element.
    pub fn address_at(&self, elements: i64) -> u64 {
        offset_address(self.address, self.dtype, elements)
    }

    /// The same shape and strides, from that address on.
    pub fn moved(&self, elements: i64) -> Self {
        Self { address: self.address_at(elements), ..self.clone() }
    }

    /// From the lowest byte of any element to the highest.
    pub fn region(&self, writable: bool) -> Region {
        if self.is_empty() {
            return Region { address: self.address, bytes: 0, writable };
        }
        let reaches = || self.axes().map(|(len, stride)| (len as i64 - 1) * stride as i64);
        let (low, high): (i64, i64) = (reaches().map(|r| r.min(0)).sum(), reaches().map(|r| r.max(0)).sum());
        Region {
            address: self.address_at(low),
            bytes: (high - low + 1) as u64 * self.dtype.bytes() as u64,
            writable,
        }
    }

    pub fn insert_axis(&mut self, axis: usize) {
        // The stride that a row-major array would have there, so that the memory order reads the same.
        let stride = self.axes().nth(axis).map_or(1, |(len, stride)| stride.saturating_mul(len as isize));
        self.shape.insert(axis, 1);
        self.strides.insert(axis, stride);
    }

    /// `len` positions of an axis, `step` apart from `start` on.
    pub fn stepped(&self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let mut view = self.moved((start as i64).wrapping_mul(self.strides[axis] as i64));
        view.shape[axis] = len;
        // With one position the step may be vast, and does not matter.
        view.strides[axis] *= if len > 1 { step } else { 1 };
        view
    }

    pub fn narrowed(&self, axis: usize, start: usize, len: usize) -> Self {
        self.stepped(axis, start, len, 1)
    }

    pub fn swapped(&self, one: usize, other: usize) -> Self {
        let mut view = self.clone();
        view.shape.swap(one, other);
        view.strides.swap(one, other);
        view
    }

    /// Cuts an axis into equal `groups`. Those become axis 1, and the place within a group stays or moves to axis 2.
    pub fn grouped(&self, axis: usize, groups: usize) -> Self {
        let mut view = self.narrowed(axis, 0, self.shape[axis] / groups);
        let between = view.strides[axis] * view.shape[axis] as isize;
        view.shape.insert(1, groups);
        view.strides.insert(1, between);
        view
    }

    /// For a convolution's six axes: the same elements as one group of all the channels, if those axes merge.
    pub fn ungrouped(&self) -> Option<Self> {
        let mut shape = self.shape.clone();
        [shape[1], shape[2]] = [1, shape[1] * shape[2]];
        self.reshape(&shape)
    }

    /// Whether it is made of aligned vectors of so many contiguous elements along an axis.
    pub fn has_vectors(&self, axis: usize, vector: usize) -> bool {
        let fits = |(i, (len, stride)): (usize, (usize, isize))| match i == axis {
            true => stride == 1 && len % vector == 0,
            false => len == 1 || stride % vector as isize == 0,
        };
        self.address.is_multiple_of((vector * self.dtype.bytes()).min(16) as u64)
            && self.axes().enumerate().all(fits)
    }

    /// Drops an axis, keeping its position 0.
    pub fn remove_axis(&mut self, axis: usize) {
        self.shape.remove(axis);
        self.strides.remove(axis);
    }

    /// This tensor repeated to `shape` by NumPy's rule, if it can be.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        checked_size(shape)?;
        let added = shape.len().checked_sub(self.shape.len())?;
        let kept = self.axes().zip(&shape[added..]).map(|((len, stride), &wanted)| match len {
            _ if len == wanted => Some(stride),
            1 => Some(0),
            _ => None,
        });
        let strides = std::iter::repeat_n(Some(0), added).chain(kept).collect::<Option<_>>()?;
        Some(Self { shape: shape.into(), strides, ..*self })
    }

    /// The same elements in row-major order under another shape of the same size, if strides can do that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let mut reshaped = Self::row_major(self.address, self.dtype, shape);
        if self.is_empty() {
            return Some(reshaped);
        }
        let mut old = self.axes().rev().filter(|&(len, _)| len > 1);
        // What is left of a run of old axes that is evenly spaced in memory.
        let (mut left, mut stride) = (1, 1);
        for (&len, new_stride) in shape.iter().zip(&mut reshaped.strides).rev() {
            while left % len != 0 {
                let (next_len, next_stride) = old.next()?;
                if left == 1 {
                    stride = next_stride;
                } else if next_stride != stride * left as isize {
                    return None;
                }
                left *= next_len;
            }
            *new_stride = stride;
            (left, stride) = (left / len, stride * len as isize);
        }
        Some(reshaped)
    }
}

pub fn offset_address(address: u64, dtype: DType, elements: i64) -> u64 {
    address.wrapping_add_signed(elements.wrapping_mul(dtype.bytes() as i64))
}
