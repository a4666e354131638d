//! A row that stays on chip while its thread group makes several passes over it.
//!
//! Each thread copies its slots to a *stash* in shared memory, and reads back only those, so the stash needs no
//! barrier. Registers would hold as much, but cannot be indexed, and would need a kernel for each length of row.
//!
//! On Hopper a long row is spread over a cluster. Its blocks are then small enough that a multiprocessor holds several,
//! and one's loads overlap another's arithmetic.

use super::group::Grouping;
use super::line::{skew, widen, Extent, Line, Slot};
use super::BATCH;
use crate::activation::Activation;
use crate::element::{Arithmetic, Bits, DType, Float, Real, Wide};
use crate::hw;
use crate::index::Layout;
use crate::late_bound::late_bound;
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

/// The places of the arrays in [`RowParams`].
pub mod operand {
    /// The result, or the input's gradient.
    pub const OUT: usize = 0;
    /// The input. For softmax's gradient it is softmax's result.
    pub const X: usize = 1;
    /// The result's gradient.
    pub const DY: usize = 2;
    pub const SCALE: usize = 3;
    pub const BIAS: usize = 4;
    pub const RESIDUAL: usize = 5;
    /// These two have one element for each row, in the accumulator's type.
    pub const MEAN: usize = 6;
    pub const VARIANCE: usize = 7;
    pub const COUNT: usize = 8;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFunction {
    Softmax,
    SoftmaxGrad,
    Normalize,
    NormalizeGrad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTraits {
    pub function: RowFunction,
    pub dtype: DType,
}

/// The largest state that a thread group merges is two accumulators.
pub const fn state_bytes(dtype: DType) -> u32 {
    2 * dtype.accumulator().bytes() as u32
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RowParams {
    /// 0 for an array that is absent.
    pub addresses: [u64; operand::COUNT],
    /// Along a row.
    pub strides: [i64; operand::COUNT],
    /// For each row, its offset in each array.
    pub rows: Layout<{ operand::COUNT }>,
    pub len: u32,
    pub grouping: Grouping,
    /// A row's threads may be in several blocks, which are a cluster. This is the base-2 logarithm of their number.
    pub cluster_bits: u32,
    /// The most that any thread has.
    pub slots_per_thread: u32,
    /// Whether every slot of the scale and of the bias is a whole aligned vector.
    pub has_parameter_vectors: bool,
    /// The planner can make that so, with a copy of each for every position that a row can start at. The copies are
    /// this far apart, and have zeros around them.
    pub copy_pitch: u32,
    /// For softmax: whether it is the logarithm.
    pub is_logarithm: bool,
    /// For a norm: whether it subtracts the mean, as all but RMS norm do.
    pub is_centred: bool,
    pub activation: Activation,
    pub epsilon: f64,
}

late_bound!(RowParams: addresses, epsilon);

impl RowParams {
    /// As a constant, in a kernel for a card that has no clusters.
    #[inline(always)]
    fn cluster_bits(&self) -> u32 {
        if hw::HAS_CLUSTERS {
            self.cluster_bits
        } else {
            0
        }
    }

    /// This thread's place among all those on its row.
    #[inline(always)]
    fn rank(&self) -> u32 {
        hw::block_index() % (1 << self.cluster_bits()) * self.grouping.size() + self.grouping.rank()
    }

    /// The threads on a row.
    #[inline(always)]
    fn size(&self) -> u32 {
        self.grouping.size() << self.cluster_bits()
    }

    #[inline(always)]
    unsafe fn merge<S: Copy>(&self, state: S, empty: S, merge: impl Fn(S, S) -> S + Copy) -> S {
        let of_block = self.grouping.merge(state, empty, merge);
        match self.cluster_bits() {
            0 => of_block,
            bits => self.grouping.merge_blocks(of_block, 1 << bits, empty, merge),
        }
    }
}

/// A thread's share of its group's row.
pub struct Row<'a, T, const N: usize> {
    p: &'a RowParams,
    offsets: [i64; operand::COUNT],
    /// Empty for a group past the last row, which still takes part in every merge.
    extent: Extent,
    element: PhantomData<T>,
}

/// One of a thread's slots, and its place in a stash.
#[derive(Clone, Copy)]
pub struct Turn<const N: usize> {
    pub slot: Slot<N>,
    place: u32,
}

/// A thread's slots of one array.
#[derive(Clone, Copy)]
pub struct Stash<T>(Shared<Wide>, PhantomData<T>);

impl<T: Float> Stash<T> {
    #[inline(always)]
    pub unsafe fn read<const N: usize>(&self, turn: Turn<N>) -> [T::Accumulator; N] {
        widen::<T, N>(self.0.at(turn.place).load().0)
    }
}

impl<'a, T: Float, const N: usize> Row<'a, T, N> {
    /// Finds this thread's row, and stashes that of each of some arrays, with `padding` in the rest of its slots.
    #[inline(always)]
    pub unsafe fn load<const M: usize>(
        p: &'a RowParams,
        operands: [usize; M],
        padding: T,
    ) -> (Self, [Stash<T>; M]) {
        let cluster = hw::block_index() >> p.cluster_bits();
        let index = cluster as u64 * p.grouping.rows_per_block() as u64 + p.grouping.row() as u64;
        let (row, mut stashes) = (Self::locate(p, index), [Stash(Shared::base(), PhantomData); M]);
        for number in 0..M {
            stashes[number] = row.stash(number as u32, operands[number], padding);
        }
        // Located again, so that the other arrays' offsets take no registers from the loads.
        (Self::locate(p, hw::opaque_address(index)), stashes)
    }

    #[inline(always)]
    fn locate(p: &'a RowParams, index: u64) -> Self {
        let mut row = Self {
            p,
            offsets: p.rows.offsets(index),
            extent: Extent { start: 0, end: 0 },
            element: PhantomData,
        };
        if index < p.rows.len {
            let start = skew(row.first::<T>(operand::OUT), p.strides[operand::OUT]);
            row.extent = Extent { start, end: start + p.len };
        }
        row
    }

    #[inline(always)]
    pub fn has(&self, operand: usize) -> bool {
        self.p.addresses[operand] != 0
    }

    #[inline(always)]
    pub fn first<U: Bits>(&self, operand: usize) -> Global<U> {
        Global::new(self.p.addresses[operand]).offset(self.offsets[operand])
    }

    /// An array's first element in the row, or `absent` if there is no such array.
    #[inline(always)]
    pub unsafe fn first_or<U: Bits>(&self, operand: usize, absent: U) -> U {
        self.first(operand).load_mutable_or(self.has(operand) & (self.extent.end > 0), absent)
    }

    /// Has one member store a value for the whole row, if there is such an array.
    #[inline(always)]
    pub unsafe fn report(&self, operand: usize, value: T::Accumulator) {
        if self.has(operand) & (self.extent.end > 0) & (self.p.rank() == 0) {
            self.first(operand).store(value);
        }
    }

    #[inline(always)]
    pub fn line(&self, operand: usize) -> Line<T, N> {
        Line::new(self.first(operand), self.p.strides[operand], self.extent.start)
    }

    /// A slot of the scale or the bias, or of both. Each comes with the value that it has if it is absent.
    #[inline(always)]
    pub unsafe fn parameters<const M: usize>(
        &self,
        slot: Slot<N>,
        operands: [(usize, T::Accumulator); M],
    ) -> [[T::Accumulator; N]; M] {
        let neutral = |m: usize| T::narrow(operands[m].1);
        let mut vectors = [[0; 4]; M];
        for m in 0..M {
            let (operand, position) = (operands[m].0, self.extent.start * self.p.copy_pitch + slot.first);
            let from = Global::<Wide>::new(self.first::<T>(operand).offset(position.into()).address());
            let is_wanted = self.has(operand) & self.p.has_parameter_vectors;
            vectors[m] = from.load_mutable_or(is_wanted, Wide(T::packed(&[neutral(m); N]))).0;
        }
        if !self.p.has_parameter_vectors {
            for m in 0..M {
                if self.has(operands[m].0) {
                    vectors[m] = self.line(operands[m].0).load(slot, neutral(m));
                }
            }
        }
        let mut values = [[T::Accumulator::ZERO; N]; M];
        for m in 0..M {
            values[m] = widen::<T, N>(vectors[m]);
        }
        values
    }

    /// Starts to bring this thread's slots of an array into L2.
    #[inline(always)]
    pub unsafe fn prefetch(&self, operand: usize) {
        self.for_each(|turn| self.line(operand).prefetch(turn.slot));
    }

    #[inline(always)]
    fn first_turn(&self) -> Turn<N> {
        Turn { slot: Slot { first: self.p.rank() * N as u32, row: self.extent }, place: 0 }
    }

    #[inline(always)]
    fn later(&self, Turn { slot, place }: Turn<N>, turns: u32) -> Turn<N> {
        let first = slot.first + turns * self.p.size() * N as u32;
        Turn { slot: Slot { first, ..slot }, place: place + turns * self.p.grouping.block_threads() }
    }

    #[inline(always)]
    unsafe fn stash(&self, number: u32, operand: usize, padding: T) -> Stash<T> {
        let (grouping, line) = (&self.p.grouping, self.line(operand));
        let earlier = grouping.exchange_bytes(state_bytes(T::DTYPE)) / 16
            + number * self.p.slots_per_thread * grouping.block_threads();
        let (mine, mut turn) = (Shared::<Wide>::base().at(earlier + hw::thread_index()), self.first_turn());
        while turn.slot.first < self.extent.end {
            let vectors = line.load_batch::<BATCH>(turn.slot, self.p.size() * N as u32, padding);
            for k in 0..BATCH {
                mine.at(turn.place).store_vector_if(turn.slot.first < self.extent.end, &[Wide(vectors[k])]);
                turn = self.later(turn, 1);
            }
        }
        Stash(mine, PhantomData)
    }

    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(Turn<N>)) {
        let mut turn = self.first_turn();
        while turn.slot.first < self.extent.end {
            visit(turn);
            turn = self.later(turn, 1);
        }
    }

    /// The greatest of the values that `values` gives for each slot of the row. It ignores NaN.
    #[inline(always)]
    pub unsafe fn max(&self, values: impl Fn(Turn<N>) -> [T::Accumulator; N]) -> T::Accumulator {
        let mut greatest = T::Accumulator::LOWEST;
        self.for_each(
            #[inline(always)]
            |turn| greatest = greatest.greater_of(tree(values(turn), Real::greater_of)),
        );
        self.p.merge(greatest, T::Accumulator::LOWEST, Real::greater_of)
    }

    /// `M` sums over the row, of the terms that `terms` gives for each slot.
    #[inline(always)]
    pub unsafe fn sums<const M: usize>(
        &self,
        terms: impl Fn(Turn<N>) -> [[T::Accumulator; N]; M],
    ) -> [T::Accumulator; M] {
        let zeros = [T::Accumulator::ZERO; M];
        let mut sums = zeros;
        self.for_each(
            #[inline(always)]
            |turn| {
                let terms = terms(turn);
                sums = each(|m| sums[m] + tree(terms[m], Arithmetic::plus));
            },
        );
        self.p.merge(
            sums,
            zeros,
            #[inline(always)]
            |a, b| each(|m| a[m] + b[m]),
        )
    }

    /// Stores what `results` gives for each slot of the row.
    #[inline(always)]
    pub unsafe fn write(&self, results: impl Fn(Turn<N>) -> [T::Accumulator; N]) {
        let out = self.line(operand::OUT);
        self.for_each(
            #[inline(always)]
            |turn| out.store(turn.slot, results(turn)),
        );
    }
}

/// An array of a function's values at each index.
#[inline(always)]
pub fn each<A: Arithmetic, const N: usize>(function: impl Fn(usize) -> A) -> [A; N] {
    let mut values = [A::ZERO; N];
    for i in 0..N {
        values[i] = function(i);
    }
    values
}

/// Merges pairwise, so that few steps wait for one another. `N` is a power of two.
#[inline(always)]
fn tree<A: Copy, const N: usize>(mut values: [A; N], merge: impl Fn(A, A) -> A) -> A {
    for i in 0..N - 1 {
        // Each result takes the place of a value that has been used, and is itself used later.
        values[i] = merge(values[2 * i % N], values[(2 * i + 1) % N]);
    }
    values[N - 2]
}
