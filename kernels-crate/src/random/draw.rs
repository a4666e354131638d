//! Fills contiguous memory with uniform or normal numbers.
//!
//! The counter's low half numbers the *draws* of one call, and its high half the calls. A draw makes four numbers from
//! one word each, or two `f64`s from two words each.

use super::philox::philox;
use crate::element::{Arithmetic, Bits, DType, Float, Real};
use crate::hw::{self, Words};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use core::marker::PhantomData;

const THREADS: u32 = 256;
/// Several, to spread the cost of a thread's set-up.
const DRAWS_PER_THREAD: u32 = 8;
pub const DRAWS_PER_BLOCK: u64 = (THREADS * DRAWS_PER_THREAD) as u64;

pub const fn numbers_per_draw(dtype: DType) -> u64 {
    16 / dtype.accumulator().bytes() as u64
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DrawParams {
    /// Two `u64`s: the seed, and the calls so far.
    pub state: u64,
    pub output: u64,
    /// The part of the call's numbers that goes there.
    pub start: u64,
    pub end: u64,
    pub is_normal: bool,
}

late_bound!(DrawParams: state, output);

/// The cosine and sine of an angle that goes from -pi to pi as `turn` goes from 0 to 1. Taylor's series converge fast
/// for a quarter of that angle, which is then doubled twice.
#[inline(always)]
fn direction<A: Real>(turn: A) -> [A; 2] {
    let angle = (turn - A::from_f64(0.5)) * A::from_f64(core::f64::consts::FRAC_PI_2);
    let (mut cosine, mut sine, terms) = (A::ZERO, A::ZERO, if A::BYTES == 8 { 9 } else { 5 });
    // By Horner's rule, from the last term's `1 / n!`.
    let mut coefficient = (1..2 * terms).fold(1.0, |inverse, n| inverse / n as f64);
    for n in (0..terms).rev().map(|term| 2 * term) {
        sine = sine.fma(-angle * angle, A::from_f64(coefficient));
        coefficient *= (n + 1) as f64;
        cosine = cosine.fma(-angle * angle, A::from_f64(coefficient));
        coefficient *= n as f64;
    }
    sine = sine * angle;
    for _ in 0..2 {
        (cosine, sine) = ((cosine - sine) * (cosine + sine), (cosine + cosine) * sine);
    }
    [cosine, sine]
}

/// A draw makes `N` numbers of a type that has so many significant `BITS`.
pub struct Draw<T, const N: usize, const BITS: u32>(PhantomData<T>);

impl<T: Float, const N: usize, const BITS: u32> Draw<T, N, BITS> {
    /// The random bits that a number has.
    const SOURCE_BITS: u32 = 128 / N as u32;

    /// The leading `bits` of a number's source, as a fraction of 1.
    #[inline(always)]
    fn fraction(words: &Words, i: usize, bits: u32) -> T::Accumulator {
        let whole = match Self::SOURCE_BITS {
            64 => T::Accumulator::from_count(u64::unpack(words, i) >> (64 - bits)),
            _ => T::Accumulator::from_count(words[i] >> (32 - bits)),
        };
        whole * T::Accumulator::power_of_two(-(bits as i32))
    }

    /// They take no more bits than the type holds, so none is rounded up to 1.
    #[inline(always)]
    fn uniform(words: &Words) -> [T; N] {
        let mut numbers = [T::zeroed(); N];
        for i in 0..N {
            numbers[i] = T::narrow(Self::fraction(words, i, BITS));
        }
        numbers
    }

    /// By the Box-Muller transform: two uniform numbers give a point's distance and direction.
    #[inline(always)]
    fn normal(words: &Words) -> [T; N] {
        let (mut numbers, two) = ([T::zeroed(); N], T::Accumulator::from_f64(2.0));
        // It keeps the arguments of the logarithm and the root above 0.
        let half_step = T::Accumulator::power_of_two(-1 - Self::SOURCE_BITS as i32);
        for pair in 0..N / 2 {
            let square = -two * (Self::fraction(words, 2 * pair, Self::SOURCE_BITS) + half_step).ln();
            let radius = square * square.greater_of(half_step).rsqrt();
            let [x, y] = direction(Self::fraction(words, 2 * pair + 1, Self::SOURCE_BITS));
            [numbers[2 * pair], numbers[2 * pair + 1]] = T::narrow_pair(radius * x, radius * y);
        }
        numbers
    }
}

impl<T: Float, const N: usize, const BITS: u32> Kernel for Draw<T, N, BITS> {
    type Params = DrawParams;
    type Traits = DType;
    const TRAITS: DType = T::DTYPE;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &DrawParams) {
        let [key_low, key_high, call_low, call_high] = hw::load_global(p.state, 16);
        // Where number 0 would go.
        let origin = Global::<T>::new(p.output).offset(-(p.start as i64));
        let is_aligned = origin.address() % (N * T::BYTES) as u64 == 0;
        let mut draw =
            p.start / N as u64 + hw::block_index() as u64 * DRAWS_PER_BLOCK + hw::thread_index() as u64;
        for _ in 0..hw::opaque(DRAWS_PER_THREAD) {
            let first = draw * N as u64;
            if first >= p.end {
                return;
            }
            let words = philox([draw as u32, (draw >> 32) as u32, call_low, call_high], [key_low, key_high]);
            let numbers = if p.is_normal { Self::normal(&words) } else { Self::uniform(&words) };
            if is_aligned & (first >= p.start) & (first + N as u64 <= p.end) {
                origin.offset(first as i64).store_vector(&numbers);
            } else {
                for i in 0..N as u64 {
                    if (first + i >= p.start) & (first + i < p.end) {
                        origin.offset((first + i) as i64).store(numbers[i as usize]);
                    }
                }
            }
            draw += THREADS as u64;
        }
    }
}
