//! Moves elements between the words of a load or a store and the registers that a closure works on.

use crate::closure::register::Registers;
use crate::element::{Bf16, Bits, Element, F16};
use crate::hw::{self, Words};

/// An element type, and the type that a closure holds it in.
pub trait Stored: Bits {
    type Held: Registers;

    fn hold(self) -> Self::Held;
    fn round(held: Self::Held) -> Self;
}

macro_rules! stored {
    ($($($ty:ty),+ => $held:ty: $hold:path, $round:path;)*) => {$($(
        impl Stored for $ty {
            type Held = $held;

            #[inline(always)]
            fn hold(self) -> $held {
                $hold(self)
            }

            #[inline(always)]
            fn round(held: $held) -> Self {
                $round(held)
            }
        }
    )+)*};
}

stored! {
    f32, f64, i32, u8, u64 => Self: core::convert::identity, core::convert::identity;
    F16, Bf16 => f32: Element::widen, Element::narrow;
}

#[inline(always)]
pub fn advance(address: u64, stride: u64, steps: u32) -> u64 {
    address.wrapping_add(stride.wrapping_mul(steps.into()))
}

#[inline(always)]
pub unsafe fn store(address: u64, bytes: usize, words: Words) -> [u32; 0] {
    hw::store_global(address, bytes, words);
    []
}

#[inline(always)]
pub fn unpack<T: Stored>([low, high]: [u32; 2], shift: u32) -> T::Held {
    T::unpack(&[low.wrapping_shr(shift), high, 0, 0], 0).hold()
}

#[inline(always)]
pub fn pack<T: Stored>(value: T::Held, word: u32, shift: u32) -> [u32; 2] {
    let [low, high, ..] = T::packed(&[T::round(value)]);
    [word | low.wrapping_shl(shift), high]
}
