//! Direct convolution with plain FMA, for layers with too few channels or filters in a group to fill a GEMM's tiles.
//!
//! Both kernels work on one [phase](AxisGeometry) at a time, so their arithmetic never sees a stride or a dilation. A
//! thread holds neighbouring outputs of a row. It loads the input pixels under them into registers, and slides
//! [`TAP_BATCH`] taps over those, so that each load serves several multiplications.

pub mod border;
pub mod grouped;
pub mod shared_tile;
pub mod tiled;

use super::axis;
use super::geometry::AxisGeometry;
use crate::element::{Bits, Float};
use crate::gemm::epilogue::Epilogue;
use crate::hw;
use crate::index::{remaining, span};
use crate::late_bound::late_bound;
use crate::pointer::Global;

/// The taps of a row that are applied to one load of pixels. Those past the window's end are skipped rather than
/// multiplied by zero, which would spread an infinite pixel.
pub const TAP_BATCH: u32 = 4;

/// A place along each [`axis`].
pub type Index = [u64; axis::COUNT];

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Array {
    pub address: u64,
    pub strides: [i64; axis::COUNT],
}

impl Array {
    #[inline(always)]
    fn at<T: Bits>(&self, index: Index) -> Global<T> {
        Global::new(self.address).offset(offset(&self.strides, index))
    }
}

#[inline(always)]
fn offset(strides: &[i64; axis::COUNT], index: Index) -> i64 {
    let mut offset = 0i64;
    for axis in 0..axis::COUNT {
        offset = offset.wrapping_add(span(index[axis], strides[axis]));
    }
    offset
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DirectParams {
    pub input: Array,
    pub filters: Array,
    pub geometry: [AxisGeometry; 3],
    pub out_strides: [i64; axis::COUNT],
    pub bias_strides: [i64; axis::COUNT],
    pub residual_strides: [i64; axis::COUNT],
    /// Its matrices cover only the axes that a kernel walks within a work tile. The strides above lead to that tile.
    pub epilogue: Epilogue,
    pub prefetch: L2Prefetch,
}

late_bound!(DirectParams: input.address, filters.address, epilogue, prefetch.start, prefetch.end);

/// The blocks of a wave all load at once, and then all compute while memory idles. So where blocks go through the input
/// in its memory order, each also prefetches into L2 the input of a block in the next wave.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct L2Prefetch {
    /// The first block's share starts here, and no share goes past the end.
    pub start: u64,
    pub end: u64,
    /// In bytes. With 0, nothing is fetched.
    pub share: u32,
}

impl L2Prefetch {
    /// What memory gives at once.
    pub const BURST: u32 = 64;

    #[inline(always)]
    unsafe fn fetch(&self, threads: u32) {
        let first = self.start + hw::block_index() as u64 * self.share as u64;
        let (len, mut at) = (remaining(first, self.end, self.share), hw::thread_index() * Self::BURST);
        while at < len {
            hw::prefetch(first + at as u64);
            at = hw::opaque(at + threads * Self::BURST);
        }
    }
}

impl DirectParams {
    /// The epilogue, with its matrices starting at an output.
    #[inline(always)]
    fn epilogue_from<T: Float>(&self, first: Index) -> Epilogue {
        let bytes = if self.epilogue.stores_accumulators::<T>() { T::Accumulator::BYTES } else { T::BYTES };
        let moved = |address: u64, strides| match address {
            0 => 0,
            _ => address.wrapping_add(span(bytes as u64, offset(strides, first)) as u64),
        };
        let mut epilogue = self.epilogue;
        epilogue.out.address = moved(epilogue.out.address, &self.out_strides);
        epilogue.bias.address = moved(epilogue.bias.address, &self.bias_strides);
        epilogue.residual.address = moved(epilogue.residual.address, &self.residual_strides);
        epilogue.carry.address = 0;
        epilogue
    }
}
