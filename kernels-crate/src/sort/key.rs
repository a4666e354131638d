//! Maps an element's bits to an unsigned key that has the wanted order.

use crate::element::{Bits, DType};
use core::ops::{BitAnd, BitXor, Shr};

/// A key: the size of a register, or of two.
pub trait Key:
    Bits + Ord + BitAnd<Output = Self> + BitXor<Output = Self> + Shr<u32, Output = Self> + Into<u64>
{
    const MAX: Self;

    fn truncate(bits: u64) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
}

/// The bits of an element.
pub trait Word: Bits {
    type Key: Key;

    fn widen(self) -> Self::Key;
}

macro_rules! keys {
    ($($key:ident: $($word:ty),+;)*) => {$(
        impl Key for $key {
            const MAX: Self = $key::MAX;

            #[inline(always)]
            fn truncate(bits: u64) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }

        $(impl Word for $word {
            type Key = $key;

            #[inline(always)]
            fn widen(self) -> $key {
                self.into()
            }
        })+
    )*};
}

keys! { u32: u8, u16, u32; u64: u64; }

/// A float's key is its magnitude, added to or taken from the middle of the range. So 0 and -0 are equal. Every NaN has
/// the one key after infinity's. An integer is all magnitude, and a signed one wraps round from the middle.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Order {
    /// The bit that makes a float negative, and how many magnitudes are numbers with it. Both are 0 for an integer.
    sign: u64,
    negatives: u64,
    /// The greatest magnitude that has a key of its own.
    ceiling: u64,
    middle: u64,
    /// The bits to flip, to reverse the order.
    reversal: u64,
}

impl Order {
    /// For the host. A key has no more bits than its element.
    pub fn new(dtype: DType, is_descending: bool) -> Self {
        let all = u64::MAX >> (64 - 8 * dtype.bytes());
        let (top, reversal) = (all / 2 + 1, if is_descending { all } else { 0 });
        let integer = |middle: u64| Self { sign: 0, negatives: 0, ceiling: all, middle, reversal };
        let float = |infinity: u64| Self {
            sign: top,
            negatives: infinity + 1,
            ceiling: infinity + 1,
            middle: top,
            reversal,
        };
        match dtype {
            DType::F16 => float(0x7c00),
            DType::Bf16 => float(0x7f80),
            DType::F32 => float(f32::INFINITY.to_bits().into()),
            DType::F64 => float(f64::INFINITY.to_bits()),
            DType::I32 => integer(top),
            DType::U8 | DType::U64 => integer(0),
        }
    }

    #[inline(always)]
    pub fn key<W: Word>(&self, element: W) -> W::Key {
        let (bits, field) = (element.widen(), W::Key::truncate);
        let magnitude = (bits & field(!self.sign)).min(field(self.ceiling));
        let is_negative = bits.minus(field(self.sign)) < field(self.negatives);
        let (below, above) = (field(self.middle).minus(magnitude), field(self.middle).plus(magnitude));
        (if is_negative { below } else { above }) ^ field(self.reversal)
    }
}

/// An element's place in the order: by its key, and then by its position.
#[repr(C, packed(4))]
pub struct Rank<K: Copy> {
    pub position: u32,
    pub key: K,
}

// Rust 1.63 cannot derive these for a packed generic struct.
impl<K: Copy> Copy for Rank<K> {}
impl<K: Copy> Clone for Rank<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: Key> Rank<K> {
    /// After every element's.
    pub const LAST: Self = Self { position: u32::MAX, key: K::MAX };

    #[inline(always)]
    pub fn precedes(self, other: Self) -> bool {
        let (key, other_key) = (self.key, other.key);
        (key < other_key) | ((key == other_key) & (self.position < other.position))
    }

    #[inline(always)]
    pub fn earlier(self, other: Self) -> Self {
        let stays = self.precedes(other);
        Self {
            position: if stays { self.position } else { other.position },
            key: if stays { self.key } else { other.key },
        }
    }
}
