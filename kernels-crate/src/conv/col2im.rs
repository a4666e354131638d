//! The adjoint of im2col. Each thread gathers the terms of one input cell, so there are no atomics.

use super::slide::Slide;
use crate::compensated::CompensatedSums;
use crate::element::{Float, Kind};
use crate::hw;
use crate::index::{span, Layout};
use crate::kernel::Kernel;
use crate::pointer::Global;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Col2imParams {
    pub matrix: u64,
    pub image: u64,
    /// For each cell: the offset of its image and channel in the matrix, its own offset, and its coordinates.
    pub cells: Layout<5>,
    pub slides: [Slide; 3],
    /// The matrix's strides along the taps and along the positions of each axis.
    pub tap_strides: [i64; 3],
    pub position_strides: [i64; 3],
}

impl Col2imParams {
    /// Along one axis: the offset in the matrix of a cell's first term, that from each to the next, and their number.
    #[inline(always)]
    fn terms(&self, axis: usize, cell: i64) -> (i64, i64, u64) {
        let (slide, tap, position) =
            (&self.slides[axis], self.tap_strides[axis], self.position_strides[axis]);
        let terms = slide.terms(cell as u64);
        let step =
            span(slide.tap_period.get(), tap).wrapping_sub(span(slide.position_period.get(), position));
        (span(terms.tap, tap) + span(terms.position, position), step, terms.count)
    }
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
        let (z, y, x) = (p.terms(0, z), p.terms(1, y), p.terms(2, x));
        let first = Global::<T>::new(p.matrix).offset(plane + z.0 + y.0 + x.0);
        let mut sum = CompensatedSums::ZERO;
        for i in 0..z.2 {
            for j in 0..y.2 {
                let row = first.offset(span(i, z.1) + span(j, y.1));
                for k in 0..x.2 {
                    sum.add([row.offset(span(k, x.1)).load().widen()]);
                }
            }
        }
        Global::new(p.image).offset(target).store(T::narrow(sum.totals()[0]));
    }
}
