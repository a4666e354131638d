//! Products, by the `matrixmultiply` crate that `ndarray` uses. A block does one work tile.

use super::entry;
use std::marker::PhantomData;
use warpfold_kernels::element::{Arithmetic, Bf16, Bits, Element, F16, Float, Real};
use warpfold_kernels::gemm::epilogue::STACK;
use warpfold_kernels::gemm::schedule::WorkTile;
use warpfold_kernels::gemm::{GemmParams, GemmTraits, Mainloop, Matrix};
use warpfold_kernels::hw;
use warpfold_kernels::index::remaining;
use warpfold_kernels::kernel::{Entry, Kernel};

/// Of a work tile, which is large enough to repay packing its operands. It is also the k that the library sums from
/// zero.
const SIDE: u32 = 256;

pub static GEMM: &[Entry<GemmParams, GemmTraits>] = &[
    entry::<Gemm<f32>>("native_gemm_f32"),
    entry::<Gemm<f64>>("native_gemm_f64"),
    entry::<Gemm<F16>>("native_gemm_f16"),
    entry::<Gemm<Bf16>>("native_gemm_bf16"),
];

/// A matrix in memory. Its strides count elements.
#[derive(Clone, Copy)]
struct Strided<T> {
    first: *mut T,
    row_stride: isize,
    column_stride: isize,
}

impl<T> Strided<T> {
    fn new(address: u64, matrix: &Matrix) -> Self {
        let (row_stride, column_stride) = (matrix.row_stride as isize, matrix.column_stride as isize);
        Self { first: address as *mut T, row_stride, column_stride }
    }

    fn row_major(elements: &mut [T], columns: u32) -> Self {
        Self { first: elements.as_mut_ptr(), row_stride: columns as isize, column_stride: 1 }
    }

    fn at(&self, row: u32, column: u32) -> *mut T {
        self.first.wrapping_offset(row as isize * self.row_stride + column as isize * self.column_stride)
    }
}

trait Multiply: Real {
    /// `out = alpha * a * b^T + beta * out`. With a `beta` of 0, `out` is not read.
    ///
    /// # Safety
    /// The matrices have these sizes, and no two elements of `out` are one.
    unsafe fn multiply(
        sizes: [u32; 3],
        alpha: Self,
        operands: [Strided<Self>; 2],
        beta: Self,
        out: Strided<Self>,
    );
}

macro_rules! multiply {
    ($($ty:ty: $gemm:path;)*) => {$(
        impl Multiply for $ty {
            unsafe fn multiply(sizes: [u32; 3], alpha: Self, [a, b]: [Strided<Self>; 2], beta: Self, out: Strided<Self>) {
                let [m, n, k] = sizes.map(|len| len as usize);
                // SAFETY: as the caller promises.
                unsafe {
                    $gemm(
                        m, k, n, alpha, a.first, a.row_stride, a.column_stride, b.first, b.column_stride, b.row_stride,
                        beta, out.first, out.row_stride, out.column_stride,
                    )
                }
            }
        }
    )*};
}

multiply! { f32: matrixmultiply::sgemm; f64: matrixmultiply::dgemm; }

struct Gemm<T>(PhantomData<T>);

impl<T: Float<Accumulator: Multiply>> Gemm<T> {
    /// Writes `alpha` times the work tile's sums, which have so many rows and columns.
    ///
    /// # Safety
    /// As for [`Kernel::run`], and `out` has room.
    unsafe fn sum(
        p: &GemmParams,
        work: &WorkTile,
        [m, n]: [u32; 2],
        alpha: T::Accumulator,
        out: Strided<T::Accumulator>,
    ) {
        let first = |matrix: &Matrix, row: u64| matrix.element::<T>(work.batch, row, work.k_start).address();
        let (a, b) = (first(&p.a, work.row), first(&p.b, work.column));
        if T::BYTES == T::Accumulator::BYTES {
            let operands = [Strided::new(a, &p.a), Strided::new(b, &p.b)];
            // SAFETY: the operands have the accumulators' type, and the work tile lies inside them.
            return unsafe { Multiply::multiply([m, n, work.k_len], alpha, operands, Arithmetic::ZERO, out) };
        }
        let mut widened = [Vec::new(), Vec::new()];
        for start in (0..work.k_len).step_by(SIDE as usize) {
            let k = (work.k_len - start).min(SIDE);
            for (wide, (from, rows)) in
                widened.iter_mut().zip([(Strided::<T>::new(a, &p.a), m), (Strided::new(b, &p.b), n)])
            {
                wide.clear();
                for row in 0..rows {
                    // SAFETY: the element is inside the work tile.
                    wide.extend(
                        (start..start + k).map(|column| unsafe { from.at(row, column).read() }.widen()),
                    );
                }
            }
            let operands = widened.each_mut().map(|wide| Strided::row_major(wide, k));
            let beta = if start == 0 { Arithmetic::ZERO } else { Arithmetic::ONE };
            // SAFETY: the copies have just been given these sizes.
            unsafe { Multiply::multiply([m, n, k], alpha, operands, beta, out) };
        }
    }
}

impl<T: Float<Accumulator: Multiply>> Kernel for Gemm<T> {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits::plain(Mainloop::Native, <T as Element>::DTYPE, SIDE, SIDE, SIDE);
    const THREADS: u32 = 1;

    unsafe fn run(p: &GemmParams) {
        let (work, epilogue) = (p.schedule.work_tile(hw::block_index(), [SIDE; 2]), &p.epilogue);
        let (m, n) = (remaining(work.row, p.schedule.m, SIDE), remaining(work.column, p.schedule.n, SIDE));
        if epilogue.plain && epilogue.stores_accumulators::<T>() {
            let out =
                Strided::new(epilogue.address::<T::Accumulator>(&work.corner()).address(), &epilogue.out);
            // SAFETY: the output has the accumulators' type, and the work tile lies inside it.
            return unsafe { Self::sum(p, &work, [m, n], Arithmetic::from_f64(epilogue.alpha), out) };
        }
        // Whole stacks of whole vec4s.
        let (rows, vec4s) = (m.next_multiple_of(STACK as u32) as usize, n.div_ceil(4) as usize);
        let mut sums = vec![[T::Accumulator::ZERO; 4]; rows * vec4s];
        let out = Strided::row_major(sums.as_flattened_mut(), 4 * vec4s as u32);
        // SAFETY: that has room.
        unsafe { Self::sum(p, &work, [m, n], Arithmetic::ONE, out) };
        for row in (0..m).step_by(STACK) {
            for vec4 in 0..vec4s {
                let mut stack: [_; STACK] = std::array::from_fn(|i| sums[(row as usize + i) * vec4s + vec4]);
                let top = work.corner().moved(row, 4 * vec4 as u32, n);
                // SAFETY: it stores only what is inside the output.
                unsafe { epilogue.store_stack::<T, 1>(&top, m - row, &mut stack) };
            }
        }
    }
}
