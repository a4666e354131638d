//! The ways in which an element type reaches the tensor cores.

use crate::element::{Bf16, Float, F16};
use crate::hw::Operand;

pub trait Format {
    /// The operands' type, as the caller and the epilogue see it.
    type Element: Float;
    /// What the tensor cores multiply.
    const OPERAND: Operand;
    /// How many of those stand for one element.
    const PLANES: u32 = 1;
    /// The bytes of k in one stage of a pipeline.
    const DEPTH_BYTES: u32 = 128;
    const DEPTH: u32 = Self::DEPTH_BYTES / Self::OPERAND.bytes();
}

/// The bytes of k in one instruction.
pub const STEP_BYTES: u32 = 32;

/// `f32` rounded to 11 significant bits.
pub struct Tf32;

/// `f32` as the exact sum of three `bf16`s, which [`Split`](super::pack::Split) makes.
pub struct SplitF32;

impl Format for F16 {
    type Element = F16;
    const OPERAND: Operand = Operand::F16;
}

impl Format for Bf16 {
    type Element = Bf16;
    const OPERAND: Operand = Operand::Bf16;
}

impl Format for f64 {
    type Element = f64;
    const OPERAND: Operand = Operand::F64;
}

impl Format for Tf32 {
    type Element = f32;
    const OPERAND: Operand = Operand::Tf32;
}

impl Format for SplitF32 {
    type Element = f32;
    const OPERAND: Operand = Operand::Bf16;
    const PLANES: u32 = 3;
    const DEPTH_BYTES: u32 = 64;
}
