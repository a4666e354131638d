//! Packs an operand: copies it into the aligned lines that the tensor-core loaders need, and for bf16x3 splits it too.

use super::format::Bf16x3;
use crate::element::{Bf16, Bits};
use crate::hw;
use crate::index::{remaining, span, FastDivmod64, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use core::marker::PhantomData;

const THREADS: u32 = 256;
const PER_THREAD: usize = 2;
/// The 16-byte vectors of output, in each term, that one block makes.
pub const BLOCK_VECTORS: u64 = THREADS as u64 * PER_THREAD as u64;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PackParams {
    pub from: u64,
    pub to: u64,
    /// A line's length, and its stride in `from`. In `to` it is contiguous, and padded with zeros to `line_vectors`.
    pub len: u64,
    pub stride: i64,
    pub line_vectors: FastDivmod64,
    /// Neighbouring threads take the same vector of `1 << abreast_bits` lines. That coalesces the loads where `from` is
    /// contiguous across its lines, as a channels-first image is across its pixels.
    pub abreast_bits: u32,
    /// Whether the lines of `from` are contiguous and aligned too.
    pub vectors: bool,
    /// Each line's offsets in `from` and `to`.
    pub lines: Layout<2>,
    /// For [`SplitBf16x3`]: the distance from one term to the next.
    pub term_stride: i64,
}

late_bound!(PackParams: from, to);

/// The `width` elements behind one of this thread's vectors, and that vector's offset, unless it is past the end.
#[inline(always)]
unsafe fn gather<T: Bits>(p: &PackParams, step: usize, width: usize) -> ([T; 8], Option<i64>) {
    let index =
        hw::block_index() as u64 * BLOCK_VECTORS + (step as u32 * THREADS + hw::thread_index()) as u64;
    let (line_group, vector) = p.line_vectors.divmod(index >> p.abreast_bits);
    let line = line_group << p.abreast_bits | index & ((1 << p.abreast_bits) - 1);
    let ([source, target], start) = (p.lines.offsets(line), vector * width as u64);
    let len = if line < p.lines.len { remaining(start, p.len, width as u32) } else { 0 };
    let from = Global::<T>::new(p.from).offset(source.wrapping_add(span(start, p.stride)));
    let mut values = [T::zeroed(); 8];
    if p.vectors && len == width as u32 {
        from.load_vector(&mut values[..width]);
    } else {
        for i in 0..width {
            values[i] = from.offset(span(i as u64, p.stride)).load_if((i as u32) < len);
        }
    }
    (values, if line < p.lines.len { Some(target + start as i64) } else { None })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackTraits {
    pub element_bytes: usize,
    pub terms: u32,
}

/// Moves elements of `T::BYTES`.
pub struct Pack<T>(PhantomData<T>);

impl<T: Bits> Kernel for Pack<T> {
    type Params = PackParams;
    type Traits = PackTraits;
    const TRAITS: PackTraits = PackTraits { element_bytes: T::BYTES, terms: 1 };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &PackParams) {
        let vectors: [_; PER_THREAD] = [gather::<T>(p, 0, T::PER_VECTOR), gather(p, 1, T::PER_VECTOR)];
        for step in 0..PER_THREAD {
            if let (values, Some(offset)) = vectors[step] {
                Global::new(p.to).offset(offset).store_vector(&values[..T::PER_VECTOR]);
            }
        }
    }
}

/// Writes each `f32` as its three [terms](Bf16x3), each in an array of its own.
pub struct SplitBf16x3;

impl Kernel for SplitBf16x3 {
    type Params = PackParams;
    type Traits = PackTraits;
    const TRAITS: PackTraits = PackTraits { element_bytes: 4, terms: 3 };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &PackParams) {
        let vectors: [_; PER_THREAD] = [gather::<f32>(p, 0, 8), gather(p, 1, 8)];
        for step in 0..PER_THREAD {
            if let (values, Some(offset)) = vectors[step] {
                let pair = |i: usize| Bf16x3::split_losslessly([values[2 * i], values[2 * i + 1]]);
                let pairs = [pair(0), pair(1), pair(2), pair(3)];
                for term in 0..3 {
                    let to = Global::<Bf16>::new(p.to).offset(offset + term as i64 * p.term_stride);
                    let words = [pairs[0][term], pairs[1][term], pairs[2][term], pairs[3][term]];
                    Global::<u32>::new(to.address()).store_vector(&words);
                }
            }
        }
    }
}
