//! The adjoint of im2col. Each thread gathers the terms of one input pixel, so there are no atomics.

use super::geometry::AxisGeometry;
use crate::compensated::CompensatedSums;
use crate::element::{DType, Float};
use crate::hw;
use crate::index::{span, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Col2imParams {
    pub matrix: u64,
    pub image: u64,
    /// For each pixel: the offset of its image and channel in the matrix, its own offset, and its coordinates.
    pub pixels: Layout<5>,
    pub geometry: [AxisGeometry; 3],
    /// The matrix's strides along the taps and along the output pixels of each axis.
    pub tap_strides: [i64; 3],
    pub output_strides: [i64; 3],
}

late_bound!(Col2imParams: matrix, image);

/// The elements of the matrix that add to one pixel, along one axis.
struct Addends {
    /// Offsets in the matrix: of the first, and from each to the next.
    first: i64,
    step: i64,
    count: u64,
}

impl Col2imParams {
    #[inline(always)]
    fn terms(&self, axis: usize, pixel: i64) -> Addends {
        let (along, tap, out_pixel) =
            (&self.geometry[axis], self.tap_strides[axis], self.output_strides[axis]);
        let terms = along.terms(pixel as u64);
        let step = span(along.tap_period.get(), tap).wrapping_sub(span(along.output_period.get(), out_pixel));
        Addends { first: span(terms.tap, tap) + span(terms.out_pixel, out_pixel), step, count: terms.count }
    }
}

pub struct Col2im<T>(PhantomData<T>);

impl<T: Float> Kernel for Col2im<T> {
    type Params = Col2imParams;
    type Traits = DType;
    const TRAITS: DType = T::DTYPE;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &Col2imParams) {
        let pixel = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        if pixel >= p.pixels.len {
            return;
        }
        let [plane, target, z, y, x] = p.pixels.offsets(pixel);
        let (z, y, x) = (p.terms(0, z), p.terms(1, y), p.terms(2, x));
        let first = Global::<T>::new(p.matrix).offset(plane + z.first + y.first + x.first);
        let mut sum = CompensatedSums::ZERO;
        for i in 0..z.count {
            for j in 0..y.count {
                let row = first.offset(span(i, z.step) + span(j, y.step));
                for k in 0..x.count {
                    sum.add([row.offset(span(k, x.step)).load().widen()]);
                }
            }
        }
        Global::new(p.image).offset(target).store(T::narrow(sum.totals()[0]));
    }
}
