//! The adjoint of im2col. Each thread gathers the terms of one input cell, so there are no atomics.

use crate::element::{Float, Kind, Number};
use crate::hw;
use crate::index::{span, Divisor64, Layout};
use crate::kernel::Kernel;
use crate::pointer::Global;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;

/// A window's movement along one spatial axis.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slide {
    pub taps: u64,
    /// The last position times the stride.
    pub reach: u64,
    pub padding: u64,
    pub stride: Divisor64,
    pub dilation: Divisor64,
    /// The taps that touch any one cell are this far apart: `stride / gcd(stride, dilation)`.
    pub tap_period: Divisor64,
    /// The matrix's strides along taps and along positions.
    pub tap_stride: i64,
    pub position_stride: i64,
    /// The offset in the matrix from one term of a cell to the next.
    pub term_stride: i64,
}

impl Slide {
    /// The offset in the matrix of the first term that falls on `cell`, and the number of terms.
    #[inline(always)]
    fn terms(&self, cell: u64) -> (i64, u64) {
        let (padded, dilation) = (cell + self.padding, self.dilation.get());
        let mut tap = self.dilation.divide(padded.saturating_sub(self.reach) + dilation - 1).0;
        let last = self.dilation.divide(padded).0.min(self.taps - 1);
        let give_up = last.min(tap + self.tap_period.get() - 1);
        while tap <= give_up {
            let (position, misfit) = self.stride.divide(padded - tap * dilation);
            if misfit == 0 {
                let offset = span(tap, self.tap_stride) + span(position, self.position_stride);
                return (offset, self.tap_period.divide(last - tap).0 + 1);
            }
            tap += 1;
        }
        (0, 0)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Col2imParams {
    pub matrix: u64,
    pub image: u64,
    /// For each cell: the offset of its image and channel in the matrix, its own offset, and its coordinates.
    pub cells: Layout<5>,
    pub slides: [Slide; 3],
}

pub struct Col2im<T>(PhantomData<T>);

impl<T: Float> Kernel for Col2im<T> {
    type Params = Col2imParams;
    type Traits = Kind;
    const TRAITS: Kind = T::KIND;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &Col2imParams) {
        let cell = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        if cell >= p.cells.len {
            return;
        }
        let [plane, target, z, y, x] = p.cells.offsets(cell);
        let [depth, height, width] = &p.slides;
        let (z, y, x) = (depth.terms(z as u64), height.terms(y as u64), width.terms(x as u64));
        let first = Global::<T>::new(p.matrix).offset(plane + z.0 + y.0 + x.0);
        let mut sum = T::Sum::ZERO;
        for i in 0..z.1 {
            for j in 0..y.1 {
                let row = first.offset(span(i, depth.term_stride) + span(j, height.term_stride));
                for k in 0..x.1 {
                    sum = sum + row.offset(span(k, width.term_stride)).load().widen();
                }
            }
        }
        Global::new(p.image).offset(target).store(T::narrow(sum));
    }
}
