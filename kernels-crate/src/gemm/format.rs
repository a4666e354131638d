//! The ways in which an element type reaches the tensor cores.

use crate::element::{Bf16, Float, F16};
use crate::hw::MmaType;

pub trait Format {
    /// The operands' type, as the caller and the epilogue see it.
    type Element: Float;
    /// What the tensor cores multiply.
    const MMA_TYPE: MmaType;
    /// How many of those stand for one element.
    const TERMS: u32 = 1;
    /// The bytes of k in one stage of a pipeline.
    const BLOCK_K_BYTES: u32 = 128;
    const BLOCK_K: u32 = Self::BLOCK_K_BYTES / Self::MMA_TYPE.bytes();
}

/// The bytes of k in one `mma` or `wgmma`: one *step* of a k-iteration.
pub const STEP_BYTES: u32 = 32;

/// `f32` rounded to 11 significant bits.
pub struct Tf32;

/// `f32` as the exact sum of three `bf16` *terms*, which [`SplitBf16x3`](super::pack::SplitBf16x3) makes.
pub struct Bf16x3;

impl Format for F16 {
    type Element = F16;
    const MMA_TYPE: MmaType = MmaType::F16;
}

impl Format for Bf16 {
    type Element = Bf16;
    const MMA_TYPE: MmaType = MmaType::Bf16;
}

impl Format for f64 {
    type Element = f64;
    const MMA_TYPE: MmaType = MmaType::F64;
}

impl Format for Tf32 {
    type Element = f32;
    const MMA_TYPE: MmaType = MmaType::Tf32;
}

impl Format for Bf16x3 {
    type Element = f32;
    const MMA_TYPE: MmaType = MmaType::Bf16;
    const TERMS: u32 = 3;
    const BLOCK_K_BYTES: u32 = 64;
}
