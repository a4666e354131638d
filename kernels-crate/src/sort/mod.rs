//! Stable sorting, and the selection of a row's first few elements. All work on contiguous rows.
//!
//! The kernels move an element's bits unchanged, and compare its [key](key::Order), so one kernel serves every type of
//! a size. Equal keys keep the order of their positions.

pub mod bitonic;
pub mod catalog;
pub mod key;
pub mod radix;
pub mod select;

use crate::late_bound::late_bound;
use key::Order;

/// The rows to sort, and where the results go.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rows {
    pub input: u64,
    /// From one row of the input to the next.
    pub pitch: i64,
    pub count: u64,
    pub len: u64,
    /// Dense matrices of the sorted elements and of their indices. 0 for one that is not wanted.
    pub values: u64,
    pub indices: u64,
    pub order: Order,
}

late_bound!(Rows: input, values, indices);
