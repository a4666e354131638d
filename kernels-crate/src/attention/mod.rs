//! Fused attention: `softmax(scale * q k^T + mask) v`, with no matrix of scores in memory.
//!
//! A work tile is some rows of one head's queries. It walks the keys a *block* at a time, and for each one does two
//! products with an online softmax between them. The scores and the outputs stay in registers.
//!
//! ```text
//!                    k^T: a block of keys                         v: their values
//!                   +--------------------+                       +---------------+
//!                   +--------------------+                       +---------------+
//!   +-----------+   +--------------------+  softmax  +---------+ +---------------+
//!   | q: rows   |   | scores             |  ------>  | weights | | outputs +=    |
//!   +-----------+   +--------------------+           +---------+ +---------------+
//! ```
//!
//! `f32` operands are split into `bf16` [terms](crate::gemm::format) on their way to shared memory, and the weights in
//! their registers. So the tensor cores see only halves, and nothing is packed beforehand.
//!
//! | File | Holds |
//! |---|---|
//! | [`params`], [`schedule`] | What the host passes in, and the work tiles |
//! | `operands` | The tiles of `q`, `k` and `v` in shared memory |
//! | `softmax`, `mask`, `output` | All that a warp does outside its products |
//! | [`hopper`], [`ampere`] | The kernels, on `wgmma` and on `mma.sync` |
//! | [`merge`] | The launch that follows if the keys were split among blocks |

pub mod ampere;
pub mod catalog;
pub mod hopper;
mod mask;
pub mod merge;
mod operands;
mod output;
pub mod params;
pub mod schedule;
mod softmax;

use crate::element::{DType, Element};
use crate::gemm::format::Format;

/// The k of one `mma` or `wgmma`.
pub const STEP: u32 = 16;

/// What the planner chooses a kernel by.
#[derive(Clone, Copy, Debug)]
pub struct AttentionTraits {
    pub dtype: DType,
    /// That stand for one element.
    pub terms: u32,
    /// The largest head size, of keys and of values. Smaller ones are padded with zeros.
    pub head: u32,
    /// Of a work tile.
    pub rows: u32,
    /// Of a block.
    pub keys: u32,
    /// Whether it has a third consumer. That leaves no registers for a mask.
    pub is_tall: bool,
}

impl AttentionTraits {
    const fn new<F: Format>(head: u32, rows: u32, keys: u32) -> Self {
        Self { dtype: F::Element::DTYPE, terms: F::TERMS, head, rows, keys, is_tall: false }
    }
}
