//! `ndarray`'s slicing and permuting rules, applied to a tensor. They panic where `ndarray`'s do.

use super::Tensor;
use ndarray::{Slice, SliceInfoElem};

impl Tensor {
    #[track_caller]
    pub fn slice(&mut self, elements: &[SliceInfoElem]) {
        let sliced = elements.iter().filter(|element| !element.is_new_axis()).count();
        assert!(sliced == self.shape.len(), "a slice of {sliced} axes does not fit shape {:?}", self.shape);
        let mut axis = 0;
        for element in elements {
            match *element {
                SliceInfoElem::Slice { start, end, step } => {
                    self.slice_axis(axis, Slice { start, end, step })
                }
                SliceInfoElem::NewAxis => self.insert_axis(axis),
                SliceInfoElem::Index(index) => {
                    self.index_axis(axis, self.position(axis, index));
                    continue;
                }
            }
            axis += 1;
        }
    }

    /// A position counted from the end if it is negative. It may be one past the last.
    #[track_caller]
    fn position(&self, axis: usize, index: isize) -> usize {
        let len = self.shape[axis];
        let position = if index < 0 { len.checked_add_signed(index) } else { Some(index as usize) };
        let Some(position) = position.filter(|&position| position <= len) else {
            panic!("index {index} is out of range for an axis of length {len}");
        };
        position
    }

    /// A negative step takes the same range, from its end.
    #[track_caller]
    pub fn slice_axis(&mut self, axis: usize, Slice { start, end, step }: Slice) {
        assert!(step != 0, "a slice's step must not be 0");
        let start = self.position(axis, start);
        let end = end.map_or(self.shape[axis], |end| self.position(axis, end)).max(start);
        let len = (end - start).div_ceil(step.unsigned_abs());
        if len > 0 {
            let first = if step > 0 { start } else { end - 1 };
            self.address = self.address_at(first as i64 * self.strides[axis] as i64);
        }
        if len > 1 {
            self.strides[axis] *= step;
        }
        self.shape[axis] = len;
    }

    #[track_caller]
    pub fn index_axis(&mut self, axis: usize, index: usize) {
        let len = self.shape[axis];
        assert!(index < len, "index {index} is out of range for an axis of length {len}");
        self.address = self.address_at(index as i64 * self.strides[axis] as i64);
        self.remove_axis(axis);
    }

    #[track_caller]
    pub(crate) fn permute(&mut self, axes: &[usize]) {
        let rank = self.shape.len();
        let is_permutation = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
        assert!(is_permutation, "{axes:?} does not list each axis of shape {:?} once", self.shape);
        self.shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        self.strides = axes.iter().map(|&axis| self.strides[axis]).collect();
    }
}
