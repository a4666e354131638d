//! A copy of an operand in the layout that a kernel wants.
//!
//! It is usually made in scratch, on every call. But the copy of a *constant* is *prepared*: the program only lists it,
//! and the device makes it once, keeps it with the constant, and binds it to a [slot](super::slots) of its own.

use crate::layout::Tensor;

/// It says all that the copy's contents depend on, so it is also the key that a prepared one is kept under.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repack {
    pub from: Tensor,
    /// Where each of those elements goes, if the copy starts at address 0.
    pub to: Tensor,
    /// Of the whole copy, with its padding.
    pub bytes: u64,
    pub method: Method,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// Any padding is left as it was.
    Copy,
    /// All of the padding is zeros.
    CopyIntoZeros,
    /// The first axis runs along lines. Zeros fill each up to `len`, and then to a whole vector. With a `term_stride`,
    /// the elements are split into the terms of bf16x3, so far apart.
    Lines { len: u64, term_stride: Option<u64> },
}

impl Repack {
    /// [`Self::to`], in a copy that starts at `address`.
    pub fn target(&self, address: u64) -> Tensor {
        Tensor { address: address + self.to.address, ..self.to.clone() }
    }
}
