//! Arithmetic that `core` lacks, and the conversions of the half types.

use crate::element::Real;
use crate::hw::Blocks;
use core::arch::asm;
use cuda_std::intrinsics;

macro_rules! libdevice {
    ($($name:ident($($x:ident),+) -> $ty:ty;)*) => {$(
        #[inline(always)]
        pub fn $name($($x: $ty),+) -> $ty {
            // SAFETY: a pure function, defined for every argument.
            unsafe { intrinsics::$name($($x),+) }
        }
    )*};
}

libdevice! {
    fmaf(a, b, c) -> f32; sqrtf(x) -> f32; expf(x) -> f32; logf(x) -> f32; fabsf(x) -> f32; tanhf(x) -> f32;
    fma(a, b, c) -> f64; sqrt(x) -> f64; exp(x) -> f64; log(x) -> f64; fabs(x) -> f64; tanh(x) -> f64;
    fmaxf(a, b) -> f32; rsqrtf(x) -> f32;
    fmax(a, b) -> f64; rsqrt(x) -> f64;
}

// Only closures use these.
libdevice! {
    acosf(x) -> f32; acoshf(x) -> f32; asinf(x) -> f32; asinhf(x) -> f32; atanf(x) -> f32; atanhf(x) -> f32;
    cbrtf(x) -> f32; ceilf(x) -> f32; cosf(x) -> f32; coshf(x) -> f32; erff(x) -> f32; erfcf(x) -> f32;
    exp2f(x) -> f32; expm1f(x) -> f32; floorf(x) -> f32; log10f(x) -> f32; log1pf(x) -> f32; log2f(x) -> f32;
    rintf(x) -> f32; roundf(x) -> f32; sinf(x) -> f32; sinhf(x) -> f32; tanf(x) -> f32; truncf(x) -> f32;
    atan2f(a, b) -> f32; copysignf(a, b) -> f32; fminf(a, b) -> f32; fmodf(a, b) -> f32;
    hypotf(a, b) -> f32; powf(a, b) -> f32;

    acos(x) -> f64; acosh(x) -> f64; asin(x) -> f64; asinh(x) -> f64; atan(x) -> f64; atanh(x) -> f64;
    cbrt(x) -> f64; ceil(x) -> f64; cos(x) -> f64; cosh(x) -> f64; erf(x) -> f64; erfc(x) -> f64;
    exp2(x) -> f64; expm1(x) -> f64; floor(x) -> f64; log10(x) -> f64; log1p(x) -> f64; log2(x) -> f64;
    rint(x) -> f64; round(x) -> f64; sin(x) -> f64; sinh(x) -> f64; tan(x) -> f64; trunc(x) -> f64;
    atan2(a, b) -> f64; copysign(a, b) -> f64; fmin(a, b) -> f64; fmod(a, b) -> f64;
    hypot(a, b) -> f64; pow(a, b) -> f64;
}

/// The value of a template that only computes.
macro_rules! compute {
    ($template:literal, $class:ident $(, $input:expr)+) => {{
        let result;
        // SAFETY: touches nothing but its own registers.
        unsafe { asm!($template, out($class) result, $(in($class) $input,)+ options(pure, nomem, nostack)) };
        result
    }};
}

/// A sum or a product with an explicit rounding, which `ptxas` never fuses into an FMA.
macro_rules! unfused {
    ($($name:ident: $ty:ty = $template:literal in $class:ident;)*) => {$(
        #[inline(always)]
        pub fn $name(a: $ty, b: $ty) -> $ty {
            <$ty>::from_bits(compute!($template, $class, a.to_bits(), b.to_bits()))
        }
    )*};
}

unfused! {
    add_f32: f32 = "add.rn.f32 {}, {}, {};" in reg32;
    mul_f32: f32 = "mul.rn.f32 {}, {}, {};" in reg32;
    add_f64: f64 = "add.rn.f64 {}, {}, {};" in reg64;
    mul_f64: f64 = "mul.rn.f64 {}, {}, {};" in reg64;
}

/// `2^x` to about 22 bits, in one instruction. A subnormal result becomes 0.
#[inline(always)]
pub fn rough_exp2(x: f32) -> f32 {
    f32::from_bits(compute!("ex2.approx.ftz.f32 {}, {};", reg32, x.to_bits()))
}

/// `1 / x` to about 23 bits, in one instruction, where both are normal.
#[inline(always)]
pub fn rough_reciprocal(x: f32) -> f32 {
    f32::from_bits(compute!("rcp.approx.ftz.f32 {}, {};", reg32, x.to_bits()))
}

/// The high half of `n * multiplier`, plus `n`, shifted right. Rust's own shift would mask its count first, and
/// the masked counts would each keep a register.
#[inline(always)]
pub fn scale_u32(n: u32, multiplier: u32, shift: u32) -> u32 {
    compute!("mad.hi.u32 {0}, {1}, {2}, {1}; shr.u32 {0}, {0}, {3};", reg32, n, multiplier, shift)
}

/// As [`scale_u32`].
#[inline(always)]
pub fn scale_u64(n: u64, multiplier: u64, shift: u32) -> u64 {
    let scaled;
    // SAFETY: touches nothing but its own registers.
    unsafe {
        asm!("mad.hi.u64 {0}, {1}, {2}, {1}; shr.u64 {0}, {0}, {3};", out(reg64) scaled, in(reg64) n,
            in(reg64) multiplier, in(reg32) shift, options(pure, nomem, nostack));
    }
    scaled
}

#[inline(always)]
pub fn f16_to_f32(bits: u16) -> f32 {
    compute!("{{ .reg .b16 l, h; mov.b32 {{l, h}}, {1}; cvt.f32.f16 {0}, l; }}", reg32, bits as u32)
}

/// Two values rounded to nearest even, `low` in the low half.
#[inline(always)]
pub fn pack_f16(low: f32, high: f32) -> u32 {
    #[cfg(feature = "sm80")]
    return pack_f16_sm80(low, high);
    #[cfg(not(feature = "sm80"))]
    compute!(
        "{{ .reg .b16 l, h; cvt.rn.f16.f32 l, {1}; cvt.rn.f16.f32 h, {2}; mov.b32 {0}, {{l, h}}; }}",
        reg32,
        low,
        high
    )
}

/// Two values rounded to nearest even, `low` in the low half.
#[inline(always)]
pub fn pack_bf16(low: f32, high: f32) -> u32 {
    #[cfg(feature = "sm80")]
    return pack_bf16_sm80(low, high);
    #[cfg(not(feature = "sm80"))]
    {
        let round = |x: f32| -> u32 {
            compute!(
                "{{ .reg .pred p; bfe.u32 {0}, {1}, 16, 1; add.u32 {0}, {0}, {1}; add.u32 {0}, {0}, 0x7fff; \
                    setp.nan.f32 p, {1}, {1}; selp.b32 {0}, 0x7fff0000, {0}, p; }}",
                reg32,
                x.to_bits()
            )
        };
        let (low, high) = (round(low), round(high));
        compute!("prmt.b32 {}, {}, {}, 0x7632;", reg32, low, high)
    }
}

/// [`pack_f16`] in one instruction, for a kernel that runs only from sm_80 on.
#[inline(always)]
pub fn pack_f16_sm80(low: f32, high: f32) -> u32 {
    compute!("cvt.rn.f16x2.f32 {}, {}, {};", reg32, high, low)
}

/// The same for [`pack_bf16`].
#[inline(always)]
pub fn pack_bf16_sm80(low: f32, high: f32) -> u32 {
    compute!("cvt.rn.bf16x2.f32 {}, {}, {};", reg32, high, low)
}

/// `accumulators += column * row`, one FMA for each sum.
#[inline(always)]
pub fn fma_outer<A: Real, const M: usize, const N: usize>(
    accumulators: &mut Blocks<A, M, N>,
    column: &[[A; 4]; M],
    row: &[[A; 4]; N],
) {
    // Down one column and up the next, so that each FMA shares an operand with the one before. A register bank
    // cannot feed three fresh operands in one cycle.
    for j in 0..4 * N {
        for step in 0..4 * M {
            let i = if j % 2 == 0 { step } else { 4 * M - 1 - step };
            let sum = &mut accumulators[i / 4][i % 4][j / 4][j % 4];
            *sum = column[i / 4][i % 4].fma(row[j / 4][j % 4], *sum);
        }
    }
}
