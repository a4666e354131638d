//! The functions of integers that the kernel compiler has no instruction for.

/// It wraps, so its low bits are the power in any narrower type.
#[inline(always)]
pub fn pow(x: u64, mut exponent: u32) -> u64 {
    let (mut power, mut square) = (1u64, x);
    while exponent > 0 {
        power = if exponent % 2 == 1 { power.wrapping_mul(square) } else { power };
        (square, exponent) = (square.wrapping_mul(square), exponent / 2);
    }
    power
}

/// Rotates the low `width` bits. What it leaves above those is of no use.
#[inline(always)]
pub fn rotate_left(x: u64, bits: u32, width: u32) -> u64 {
    let (x, bits) = (x & u64::MAX >> (u64::BITS - width), bits % width);
    x << bits | x >> 1 >> (width - 1 - bits)
}

#[inline(always)]
#[allow(clippy::manual_clamp)] // `clamp` has an assertion, whose message would be a constant in memory.
pub fn saturated(exact: i64) -> i32 {
    exact.max(i32::MIN.into()).min(i32::MAX.into()) as i32
}
