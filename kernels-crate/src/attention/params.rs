//! What the host passes to an attention kernel.

use super::schedule::Schedule;
use super::STEP;
use crate::element::Bits;
use crate::hw::{self, TensorMap};
use crate::index::span;
use crate::kernel::variant_flags;
use crate::late_bound::late_bound;
use crate::pointer::Global;

/// The places in [`AttentionParams::inputs`] and [`HopperAttentionParams::maps`].
pub const Q: usize = 0;
pub const K: usize = 1;
pub const V: usize = 2;
pub const INPUTS: usize = 3;

/// An array of `[batch, heads, rows, columns]`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Heads {
    pub address: u64,
    pub batch_stride: i64,
    pub head_stride: i64,
    pub row_stride: i64,
    /// Only a mask may have any but 1.
    pub column_stride: i64,
    pub rows: u32,
    pub columns: u32,
}

late_bound!(Heads: address);

/// A row of such an array.
#[derive(Clone, Copy)]
pub struct Place {
    pub batch: u32,
    pub head: u32,
    pub row: u32,
}

impl Heads {
    #[inline(always)]
    pub(super) fn row<T: Bits>(&self, Place { batch, head, row }: Place) -> Global<T> {
        let of_head = span(batch.into(), self.batch_stride).wrapping_add(span(head.into(), self.head_stride));
        Global::new(self.address).offset(of_head.wrapping_add(span(row.into(), self.row_stride)))
    }
}

/// The inputs and the output are made of aligned 16-byte vectors, and their rows are multiples of eight elements.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AttentionParams {
    pub inputs: [Heads; INPUTS],
    pub mask: Heads,
    /// If the keys are split, this is `f32`, and each split has a batch of its own there.
    pub out: Heads,
    /// If they are, each row's peak and sum go here, in the same way.
    pub statistics: Heads,
    /// The scale applies either to the scores, or within their exponentials, where it costs nothing. The other is 1.
    pub score_scale: f64,
    pub exponent_scale: f64,
    pub schedule: Schedule,
    pub variant: Variant,
}

late_bound!(AttentionParams: inputs, mask, out, statistics, score_scale, exponent_scale);

impl AttentionParams {
    #[inline(always)]
    pub(super) fn variant(&self) -> Variant {
        Variant(hw::variant(self.variant.0))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct HopperAttentionParams {
    /// Of the inputs, if they are halves.
    pub maps: [TensorMap; INPUTS],
    /// Where those lie in the launch's parameter space. The entry point fills this in.
    pub maps_address: u64,
    pub attention: AttentionParams,
}

late_bound!(HopperAttentionParams: maps, attention);

/// What selects among a kernel's code. The driver compiles [one set at a time](hw::variant).
#[derive(Clone, Copy, Debug)]
pub struct Choices {
    pub is_causal: bool,
    /// Whether the scale applies to the scores. It must if there is a mask to add, or if it is not positive.
    pub scales_scores: bool,
    pub has_mask: bool,
    /// Whether all of a work tile's queries have the same row of the mask.
    pub is_mask_one_row: bool,
    /// Whether the mask's rows are made of aligned pairs.
    pub has_mask_pairs: bool,
    pub is_split: bool,
    /// The steps that cover the head size of the keys, and that of the values.
    pub key_steps: u32,
    pub value_steps: u32,
}

/// [`Choices`]: a byte of flags, and one for each count of steps.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Variant(pub u32);

impl Variant {
    /// For the host.
    pub fn new(choices: Choices) -> Self {
        Self(Self::flags(&choices) | choices.key_steps << 8 | choices.value_steps << 16)
    }

    variant_flags!(
        is_causal = 0,
        scales_scores = 1,
        has_mask = 2,
        is_mask_one_row = 3,
        has_mask_pairs = 4,
        is_split = 5
    );

    /// Whether a step through the head of input `K` or `V` is worth taking, in a kernel for heads of up to `head`. Only
    /// the upper half is ever skipped, since a smaller head would mostly have a smaller kernel.
    #[inline(always)]
    pub(super) fn needs_step(self, input: usize, step: u32, head: u32) -> bool {
        step < head / STEP / 2 || step < self.0 >> (8 * input) & 0xff
    }
}
