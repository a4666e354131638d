//! The ways in which an element type reaches the tensor cores.

use crate::element::{Bf16, Element, Float, F16};
use crate::hw::{math, MmaType, Words};

pub trait Format {
    /// The operands' type, as the caller and the epilogue see it.
    type Element: Float;
    /// What the tensor cores multiply.
    const MMA_TYPE: MmaType;
    /// How many of those stand for one element.
    const TERMS: u32 = 1;
    /// The products of those that stand for one product of elements.
    const PRODUCTS: u32 = Self::TERMS * (Self::TERMS + 1) / 2;
    /// The bytes of k that each term has in one stage of a pipeline.
    const BLOCK_K_BYTES: u32 = 128;
    const BLOCK_K: u32 = Self::BLOCK_K_BYTES / Self::MMA_TYPE.bytes();
}

/// The bytes of k in one `mma` or `wgmma`: one *step* of a k-iteration.
pub const STEP_BYTES: u32 = 32;

/// Tensor cores truncate to TF32, which would shrink every sum. Scaling by this first, half a unit in the last place
/// on average, removes that bias and leaves exact values as they are. True rounding takes three instructions.
const NUDGE: f32 = 1.0 + core::f32::consts::FRAC_1_SQRT_2 / 2048.0;

/// `f32` rounded to 11 significant bits.
pub struct Tf32;

/// `f32` as the exact sum of three `bf16` *terms*. The mainloop splits its operands in registers. But `wgmma` takes only
/// `a` from there, so for it [`SplitBf16x3`](super::pack::SplitBf16x3) splits `b` beforehand.
pub struct Bf16x3;

/// `f32` as the first two such terms, which keep 16 of its bits. Attention uses this where TF32 would do, since `wgmma`
/// cannot transpose TF32.
pub struct Bf16x2;

/// Which terms of `a` and of `b` to multiply. Term 0 is the largest.
#[derive(Clone, Copy)]
pub struct Terms {
    pub a: u32,
    pub b: u32,
}

impl Terms {
    /// One of the [`Format::PRODUCTS`] that matter at the format's precision. The smallest go first, so that none is
    /// truncated away beside a large sum.
    #[inline(always)]
    pub fn of<F: Format>(product: u32) -> Self {
        let [a, b] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]][(6 - F::PRODUCTS + product) as usize];
        Self { a, b }
    }
}

/// The `bf16` terms of two values, largest first, each as a pair. Those of a value that is not finite include a NaN.
#[inline(always)]
pub fn bf16_terms(mut rest: [f32; 2]) -> [u32; 3] {
    let mut terms = [0; 3];
    for term in 0..3 {
        terms[term] = math::pack_bf16(rest[0], rest[1]);
        rest = [rest[0] - f32::from_bits(terms[term] << 16), rest[1] - f32::from_bits(terms[term] & !0xffff)];
    }
    terms
}

impl Bf16x3 {
    /// Values are multiplied by this first. That lifts the last bit of a subnormal `f32` to the last bit of a `bf16`,
    /// and keeps every product that matters clear of underflow.
    pub const SCALE: f32 = 65_536.0;
    /// Undoes that in a product.
    pub const UNSCALE: f32 = 1.0 / (Self::SCALE * Self::SCALE);
    /// The first term of a value that cannot be split: one that is not finite, once it is scaled. It is a NaN, so it
    /// spoils every sum that it joins. The other two terms then hold the value's own bits.
    const MARK: u16 = 0x7fff;

    /// The terms of two values, once they are scaled.
    #[inline(always)]
    pub fn split(values: [f32; 2]) -> [u32; 3] {
        bf16_terms([values[0] * Self::SCALE, values[1] * Self::SCALE])
    }

    /// The same, in a form from which [`Self::join`] recovers any value.
    #[inline(always)]
    pub fn split_losslessly(values: [f32; 2]) -> [u32; 3] {
        let mut terms = Self::split(values);
        for i in 0..2 {
            let (bits, shift) = (values[i].to_bits(), 16 * i);
            if Bf16((terms[2] >> shift) as u16).widen().is_nan() {
                let marked = [Self::MARK.into(), bits >> 16, bits & 0xffff];
                for term in 0..3 {
                    terms[term] = terms[term] & !(0xffff << shift) | marked[term] << shift;
                }
            }
        }
        terms
    }

    #[inline(always)]
    pub fn join([first, second, third]: [Bf16; 3]) -> f32 {
        if first.0 == Self::MARK {
            f32::from_bits(u32::from(second.0) << 16 | u32::from(third.0))
        } else {
            (third.widen() + second.widen() + first.widen()) * (1.0 / Self::SCALE)
        }
    }
}

impl Tf32 {
    /// `mma.sync` truncates. This makes that as unbiased as rounding, in one instruction.
    #[inline(always)]
    pub fn nudged(mut words: Words) -> Words {
        for i in 0..4 {
            words[i] = (f32::from_bits(words[i]) * NUDGE).to_bits();
        }
        words
    }
}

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

impl Format for Bf16x2 {
    type Element = f32;
    const MMA_TYPE: MmaType = MmaType::Bf16;
    const TERMS: u32 = 2;
}

impl Format for Bf16x3 {
    type Element = f32;
    const MMA_TYPE: MmaType = MmaType::Bf16;
    const TERMS: u32 = 3;
    const BLOCK_K_BYTES: u32 = 64;
}
