//! `A x + b` in twice the working precision, rounded once, for any strides.
//!
//! Near a solution the terms cancel, and an ordinary product's rounding errors are as large as the residual itself. It
//! could neither tell whether `x` passes a test, nor correct `x`.

use crate::element::{DType, Float, Real};
use crate::hw;
use crate::index::{span, FastDivmod64};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use crate::reduce::block::merge_lanes;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;
const IN_FLIGHT: usize = 4;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ResidualParams {
    pub a: u64,
    pub row_stride: i64,
    pub column_stride: i64,
    pub rows: FastDivmod64,
    pub columns: u64,
    /// Contiguous, and multiplied by `scale`, a power of two. With an address of 0, every element is 1.
    pub x: u64,
    pub scale: f64,
    /// Contiguous. It is added only if there is one piece.
    pub b: u64,
    /// `1 << lane_bits` neighbouring threads share each of the `pieces` of a row, whose columns are interleaved.
    pub lane_bits: u32,
    pub pieces: u32,
    /// With one piece, the result. With more, the two words of each piece's sum, as `[row][piece][2]`.
    pub out: u64,
}

late_bound!(ResidualParams: a, x, scale, b, out);

/// A number as the sum of two, of which `low` is within the last place of `high`.
#[derive(Clone, Copy)]
#[repr(C)]
struct DoubleWord<T> {
    high: T,
    low: T,
}

impl<T: Real> DoubleWord<T> {
    #[inline(always)]
    fn product(a: T, b: T) -> Self {
        let high = a.rounded_product(b);
        Self { high, low: a.fma(b, -high) }
    }

    /// Knuth's two-sum.
    #[inline(always)]
    fn sum(a: T, b: T) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let highs = Self::sum(self.high, other.high);
        Self::sum(highs.high, highs.low + (self.low + other.low))
    }
}

pub struct Residual<T>(PhantomData<T>);

impl<T: Float<Accumulator = T> + Real> Kernel for Residual<T> {
    type Params = ResidualParams;
    type Traits = DType;
    const TRAITS: DType = T::DTYPE;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &ResidualParams) {
        let thread = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        let lanes = 1 << p.lane_bits;
        let (lane, (piece, row)) = (thread & (lanes - 1), p.rows.divmod(thread >> p.lane_bits));
        let (is_employed, apart) = (piece < p.pieces as u64, p.pieces as u64 * lanes);
        let (a, scale) = (Global::<T>::new(p.a).offset(span(row, p.row_stride)), T::from_f64(p.scale));

        let (mut sum, mut first) = (DoubleWord { high: T::ZERO, low: T::ZERO }, piece * lanes + lane);
        while is_employed && first < p.columns {
            let (mut elements, mut factors) = ([T::ZERO; IN_FLIGHT], [T::ZERO; IN_FLIGHT]);
            for i in 0..IN_FLIGHT {
                let column = first + i as u64 * apart;
                elements[i] = a.offset(span(column, p.column_stride)).load_if(column < p.columns);
                factors[i] =
                    Global::new(p.x).offset(column as i64).load_or(p.x != 0 && column < p.columns, T::ONE);
            }
            for i in 0..IN_FLIGHT {
                sum = sum.plus(DoubleWord::product(elements[i], factors[i] * scale));
            }
            first += IN_FLIGHT as u64 * apart;
        }
        sum = merge_lanes(sum, lanes as u32, DoubleWord::plus);

        if is_employed && lane == 0 && p.pieces == 1 {
            let b = DoubleWord { high: Global::new(p.b).offset(row as i64).load(), low: T::ZERO };
            Global::new(p.out).offset(row as i64).store(sum.plus(b).high);
        } else if is_employed && lane == 0 {
            Global::new(p.out)
                .offset(2 * (row * p.pieces as u64 + piece) as i64)
                .store_vector(&[sum.high, sum.low]);
        }
    }
}
