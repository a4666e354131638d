//! Attention, as the caller states it.

use crate::layout::Tensor;
use crate::plan::product::Precision;
use crate::plan::slots::Scalar;

/// The axes of each tensor. A row is a query or a key.
pub const BATCH: usize = 0;
pub const HEADS: usize = 1;
pub const ROWS: usize = 2;
pub const COLUMNS: usize = 3;

/// `output = softmax(scale * q k^T + mask) v`. `k` and `v` have the batch of `q`, and heads that divide its own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Attention {
    pub q: Tensor,
    pub k: Tensor,
    pub v: Tensor,
    /// With a row for each query, and a column for each key.
    pub mask: Option<Tensor>,
    pub output: Tensor,
    pub scale: Scale,
    pub is_causal: bool,
    pub precision: Precision,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scale {
    pub value: Scalar,
    /// Whether it is positive, and far from the ends of `f32`'s range. It can then be applied after the peak is found.
    pub is_ordinary: bool,
}

impl Attention {
    pub fn queries(&self) -> usize {
        self.q.shape[ROWS]
    }

    pub fn keys(&self) -> usize {
        self.k.shape[ROWS]
    }

    /// The heads of `q` that share one of `k` and `v`.
    pub fn sharers(&self) -> usize {
        self.q.shape[HEADS] / self.k.shape[HEADS]
    }

    /// They are the first so many.
    pub fn keys_seen_by(&self, query: usize) -> usize {
        self.keys().saturating_sub(if self.is_causal { self.queries() - 1 - query } else { 0 })
    }
}
