//! A reduction of a closure's values, by the GPU kernels' own operators.
//!
//! A [sheet](super::sheet)'s rows belong to different outputs, and its columns are terms. A *strip* is all the sheets
//! that add to the same outputs, and a block takes a run of strips.

use super::entry;
use super::sheet::{COORDINATES, Evaluator, Sheets};
use std::marker::PhantomData;
use std::ops::Range;
use warpfold_kernels::closure::slot::OPERANDS;
use warpfold_kernels::element::{Arithmetic, Bf16, Bits, DType, Element, F16};
use warpfold_kernels::hw;
use warpfold_kernels::index::Layout;
use warpfold_kernels::kernel::{Entry, Kernel};
use warpfold_kernels::late_bound::late_bound;
use warpfold_kernels::reduce::grid::{store_result, traits};
use warpfold_kernels::reduce::operators::{ArgMax, Batch, Max, Norm, Operator, Product, Sum};
use warpfold_kernels::reduce::statistics::{LogSumExp, SumPair, Variance};
use warpfold_kernels::reduce::{BATCH, Finalize, Operation, Pass, ReduceTraits};

/// A longer run of sheets is reduced in halves, so that rounding errors grow only with the logarithm of its length.
const LONGEST_RUN: u64 = 64;

macro_rules! table {
    ($($operator:ident: $($ty:ty),+;)*) => {
        &[$($(entry::<Fold<$operator<$ty>>>(concat!("native_", stringify!($operator), "_", stringify!($ty))),)+)*]
    };
}

static FOLD: &[Entry<FoldParams, ReduceTraits>] = table! {
    Sum: f32, f64, F16, Bf16, i32, u64;
    Product: f32, f64, F16, Bf16, i32;
    Max: f32, f64, F16, Bf16, i32;
    ArgMax: f32, f64, F16, Bf16, i32;
    Variance: f32, f64, F16, Bf16;
    Norm: f32, f64, F16, Bf16;
    LogSumExp: f32, f64, F16, Bf16;
    SumPair: f32, f64;
};

pub fn kernel(operation: Operation, dtype: DType) -> &'static Entry<FoldParams, ReduceTraits> {
    let found = FOLD.iter().find(|entry| (entry.traits.operation, entry.traits.dtype) == (operation, dtype));
    found.expect("the table has all that the GPU's catalogs have")
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct FoldParams {
    pub sheets: Sheets,
    /// The other kept axes. Their own coordinate is an offset in the output.
    pub planes: Layout<COORDINATES>,
    /// The other reduced axes. Theirs is an `argmax`'s index.
    pub lines: Layout<COORDINATES>,
    /// What one column adds to that index.
    pub index_step: u64,
    pub output: u64,
    /// As for [`ReduceParams`](warpfold_kernels::reduce::ReduceParams).
    pub second_output: u64,
    /// From one row's output to the next.
    pub output_stride: i64,
    pub finalize: Finalize,
    pub strips_per_block: u64,
}

late_bound!(FoldParams: sheets, output, second_output, finalize.divisor);

impl FoldParams {
    pub fn strip_count(&self) -> u64 {
        self.sheets.counts().rows * self.planes.len
    }

    pub fn sheets_per_strip(&self) -> u64 {
        self.sheets.counts().columns * self.lines.len
    }
}

struct Strip {
    plane: [i64; COORDINATES],
    down: u64,
}

struct Fold<O>(PhantomData<O>);

impl<O: Operator> Fold<O> {
    /// The values that the body gives for each element.
    const TERMS: usize = if matches!(O::OPERATION, Operation::SumPair) { 2 } else { 1 };

    /// Each row's summary of a run of a strip's sheets.
    unsafe fn reduce(
        p: &FoldParams,
        evaluator: &mut Evaluator,
        strip: &Strip,
        sheets: Range<u64>,
    ) -> Vec<O::State> {
        if sheets.end - sheets.start > LONGEST_RUN {
            let middle = sheets.start.midpoint(sheets.end);
            // SAFETY: parts of the same run.
            let [first, second] = [sheets.start..middle, middle..sheets.end]
                .map(|half| unsafe { Self::reduce(p, evaluator, strip, half) });
            return first.into_iter().zip(second).map(|(first, second)| O::merge(first, second)).collect();
        }
        let (mut states, per_line) =
            (vec![O::EMPTY; p.sheets.whole.rows as usize], p.sheets.counts().columns);
        let (mut lost, mut spares) = (states.clone(), [None; 2]);
        for sheet in sheets {
            let (line, across) = (p.lines.offsets(sheet / per_line), sheet % per_line);
            let offsets: [i64; OPERANDS] = std::array::from_fn(|i| strip.plane[i].wrapping_add(line[i]));
            // SAFETY: the sheet is inside the arrays, and nothing is stored.
            unsafe { evaluator.run(&offsets, across, strip.down) };
            let ([first, second], columns) = (&mut spares, evaluator.shape.columns as usize);
            let terms = [evaluator.result(0, first), evaluator.result(Self::TERMS - 1, second)];
            for row in 0..evaluator.shape.rows as usize {
                for start in (0..columns).step_by(BATCH / Self::TERMS) {
                    let len = (columns - start).min(BATCH / Self::TERMS);
                    let batch = Self::batch(terms.map(|lanes| &lanes[row * columns + start..][..len]));
                    let column = across * p.sheets.whole.columns + start as u64;
                    let index_of = |i: u32| line[OPERANDS] as u64 + (column + u64::from(i)) * p.index_step;
                    states[row] =
                        O::extend(states[row], O::summarise(&batch, index_of, &p.finalize), &mut lost[row]);
                }
            }
        }
        states
    }

    #[inline(always)]
    fn batch(terms: [&[u64]; 2]) -> Batch<<O::Input as Element>::Acc, BATCH> {
        let count = terms[0].len() * Self::TERMS;
        let value = |i: usize| {
            let bits = terms[i % Self::TERMS][i / Self::TERMS];
            Bits::unpack(&[bits as u32, (bits >> 32) as u32, 0, 0], 0)
        };
        // A full batch needs no test of each value, and so is quicker.
        let values = match count {
            BATCH => std::array::from_fn(value),
            _ => std::array::from_fn(|i| if i < count { value(i) } else { Arithmetic::ZERO }),
        };
        Batch { values, count: count as u32 }
    }
}

impl<O: Operator> Kernel for Fold<O> {
    type Params = FoldParams;
    type Traits = ReduceTraits;
    const TRAITS: ReduceTraits = traits::<O>(Pass::Long);
    const THREADS: u32 = 1;

    unsafe fn run(p: &FoldParams) {
        let (first, per_plane) = (u64::from(hw::block_index()) * p.strips_per_block, p.sheets.counts().rows);
        // SAFETY: the launch is running, and each strip's outputs are one block's.
        unsafe {
            let mut evaluator = Evaluator::new(&p.sheets);
            for strip in first..p.strip_count().min(first + p.strips_per_block) {
                let strip = Strip { plane: p.planes.offsets(strip / per_plane), down: strip % per_plane };
                let states = Self::reduce(p, &mut evaluator, &strip, 0..p.sheets_per_strip());
                for (row, state) in (strip.down * p.sheets.whole.rows..p.sheets.extents.rows).zip(states) {
                    let offset = strip.plane[OPERANDS] + row as i64 * p.output_stride;
                    store_result::<O>([p.output, p.second_output], &p.finalize, offset, state);
                }
            }
        }
    }
}
