//! The memory behind an array, and an array as the device sees it.

use super::Device;
use super::allocation::Allocation;
use super::constant::Copies;
use crate::layout::Tensor;
use std::sync::Arc;

/// The memory is counted, so that a recorded graph can outlive the array.
#[derive(Clone)]
pub struct Storage {
    pub(crate) device: Device,
    pub(super) memory: Arc<Allocation>,
    /// If it is a constant's.
    pub(super) copies: Option<Arc<Copies>>,
}

impl Storage {
    pub(crate) fn address(&self) -> u64 {
        self.memory.address()
    }
}

/// An array with its types forgotten. The tensor lies within the storage.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub storage: &'a Storage,
    pub tensor: &'a Tensor,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// And perhaps read.
    Write,
}

/// An array's part in an operation.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    pub array: Operand<'a>,
    pub access: Access,
}
