//! A row that stays on chip while its thread group makes several passes over it.
//!
//! Each thread copies [its slots](super::turns) to a *stash* in shared memory, and reads back only those, so the stash
//! needs no barrier. Registers would hold as much, but cannot be indexed, and would need a kernel for each length of
//! row.
//!
//! On Hopper a long row is spread over a cluster. Its blocks are then small enough that a multiprocessor holds several,
//! and one's loads overlap another's arithmetic.

use super::line::{skew, widen, Extent, Line, Slot};
use super::params::operand::{self, OUT, SCALE};
use super::params::{state_bytes, RowParams, Variant};
use super::turns::{Turn, Turns};
use super::BATCH;
use crate::element::{Arithmetic, Bits, Float, Real, Wide};
use crate::hw::{self, Words};
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

/// A thread's share of its group's row.
pub struct Row<'a, T, const N: usize> {
    p: &'a RowParams,
    pub variant: Variant,
    offsets: [i64; operand::COUNT],
    /// Empty for a group past the last row, which still takes part in every merge.
    extent: Extent,
    element: PhantomData<T>,
}

/// A block's slots of one array.
#[derive(Clone, Copy)]
pub struct Stash<T>(Shared<Wide>, PhantomData<T>);

impl<T: Float> Stash<T> {
    #[inline(always)]
    pub unsafe fn read<const N: usize>(&self, turn: Turn<N>) -> [T::Accumulator; N] {
        widen::<T, N>(self.0.at(turn.place).load().0)
    }
}

impl<'a, T: Float, const N: usize> Row<'a, T, N> {
    /// This thread's row.
    #[inline(always)]
    pub fn locate(p: &'a RowParams) -> Self {
        Self::at(p, p.row_index())
    }

    #[inline(always)]
    fn at(p: &'a RowParams, index: u64) -> Self {
        let mut row = Self {
            p,
            variant: p.variant(),
            offsets: p.rows.offsets(index),
            extent: Extent { start: 0, end: 0 },
            element: PhantomData,
        };
        if index < p.rows.len {
            let start = if row.variant.has_edges() { skew(row.first::<T>(OUT), p.strides[OUT]) } else { 0 };
            row.extent = Extent { start, end: start + p.len };
        }
        row
    }

    #[inline(always)]
    fn first<U: Bits>(&self, operand: usize) -> Global<U> {
        Global::new(self.p.addresses[operand]).offset(self.offsets[operand])
    }

    /// Whether there is such an array, and this thread has a row in it.
    #[inline(always)]
    fn has(&self, operand: usize) -> bool {
        (self.p.addresses[operand] != 0) & (self.extent.end > 0)
    }

    /// An array's first element in the row, or `absent` if there is no such array.
    #[inline(always)]
    pub unsafe fn first_or<U: Bits>(&self, operand: usize, absent: U) -> U {
        self.first(operand).load_mutable_or(self.has(operand), absent)
    }

    /// Has one member store a value for the whole row, if there is such an array.
    #[inline(always)]
    pub unsafe fn report(&self, operand: usize, value: T::Accumulator) {
        if self.has(operand) & (self.p.rank() == 0) {
            self.first(operand).store(value);
        }
    }

    #[inline(always)]
    pub fn line(&self, operand: usize) -> Line<T, N> {
        Line::new(self.first(operand), self.p.strides[operand], self.extent.start)
    }

    /// The same for the output or a stashed array, whose stride the variant may make a constant.
    #[inline(always)]
    fn main_line(&self, operand: usize) -> Line<T, N> {
        let stride = if self.variant.has_vectors() { 1 } else { self.p.strides[operand] };
        Line::new(self.first(operand), stride, self.extent.start)
    }

    #[inline(always)]
    fn turns(&self) -> Turns<'a, N> {
        Turns { p: self.p, extent: self.extent }
    }

    /// Stashes the row of each of some arrays, with `padding` in the rest of its edges.
    #[inline(always)]
    pub unsafe fn stash<const M: usize>(self, operands: [usize; M], padding: T) -> (Self, [Stash<T>; M]) {
        let (p, is_async) = (self.p, hw::HAS_ASYNC_COPIES && self.variant.copies_async());
        let start = Shared::<Wide>::base().at(p.grouping.exchange_bytes(state_bytes(T::DTYPE)) / 16);
        let mut stashes = [Stash(start, PhantomData); M];
        for m in 0..M {
            let (stash, line) = (start.at(m as u32 * p.stash_slots), self.main_line(operands[m]));
            stashes[m].0 = stash;
            if is_async {
                self.turns().for_each_whole(|turn| {
                    hw::copy_async(stash.at(turn.place).address(), line.vector(turn.slot), 16)
                });
            } else {
                self.stash_by_registers(stash, line);
            }
        }
        // Located again, so that the other arrays' offsets take no registers from the loads.
        let row = if is_async { self } else { Self::at(p, hw::opaque_address(p.row_index())) };
        row.turns().finish(
            true,
            #[inline(always)]
            |turn| {
                let mut edges = [[T::zeroed(); N]; M];
                for m in 0..M {
                    edges[m] = row.main_line(operands[m]).load_elements(turn.slot, padding);
                }
                for m in 0..M {
                    stashes[m].0.at(turn.place).store(Wide(T::packed(&edges[m])));
                }
            },
        );
        if is_async {
            hw::commit_copies();
            hw::wait_copies(0);
        }
        (row, stashes)
    }

    #[inline(always)]
    unsafe fn stash_by_registers(&self, stash: Shared<Wide>, line: Line<T, N>) {
        let mut turn = self.turns().first();
        while self.turns().reaches(turn) {
            let slot = |k: usize| {
                let later = self.turns().later(turn, k as u32);
                Slot::whole_or_empty(later.slot.first, self.turns().reaches(later))
            };
            let vectors = line.load_batch::<BATCH>(slot, T::zeroed());
            for k in 0..BATCH {
                stash.at(turn.place).store_vector_if(self.turns().reaches(turn), &[Wide(vectors[k])]);
                turn = self.turns().later(turn, 1);
            }
        }
    }

    /// Starts to bring this thread's whole slots of an array into L2.
    #[inline(always)]
    pub unsafe fn prefetch(&self, operand: usize) {
        self.turns().for_each_whole(|turn| self.line(operand).prefetch(turn.slot));
    }

    /// A slot of the scale, which is 1 if it is absent, or of the bias, which is then 0.
    #[inline(always)]
    unsafe fn parameter(&self, operand: usize, slot: Slot<N>) -> Words {
        let (is_there, neutral) = match operand {
            SCALE => (self.variant.has_scale(), T::narrow(T::Accumulator::ONE)),
            _ => (self.variant.has_bias(), T::zeroed()),
        };
        let mut vector = T::packed(&[neutral; N]);
        if is_there & self.variant.has_parameter_vectors() {
            let position = self.extent.start * self.p.copy_pitch + slot.first;
            let from = Global::<Wide>::new(self.first::<T>(operand).offset(position.into()).address());
            vector = from.load_mutable().0;
        } else if is_there {
            vector = self.line(operand).load(slot, neutral);
        }
        vector
    }

    #[inline(always)]
    unsafe fn parameters<const M: usize>(&self, operands: [usize; M], slot: Slot<N>) -> [Words; M] {
        each_of(
            [0; 4],
            #[inline(always)]
            |m| self.parameter(operands[m], slot),
        )
    }

    #[inline(always)]
    fn widened<const M: usize>(vectors: [Words; M]) -> [[T::Accumulator; N]; M] {
        each_of(
            [T::Accumulator::ZERO; N],
            #[inline(always)]
            |m| widen::<T, N>(vectors[m]),
        )
    }

    /// Visits all of this thread's slots, each with the same slot of some `parameters`.
    #[inline(always)]
    unsafe fn for_each<const M: usize>(
        &self,
        parameters: [usize; M],
        mut visit: impl FnMut(Turn<N>, [[T::Accumulator; N]; M]),
    ) {
        let is_batched = self.variant.batches_parameters();
        if M == 0 {
            self.turns().for_each_whole(
                #[inline(always)]
                |turn| visit(turn, Self::widened([[0; 4]; M])),
            );
        } else if is_batched {
            self.for_each_batch(parameters, &mut visit);
        }
        self.turns().finish(
            (M == 0) | is_batched,
            #[inline(always)]
            |turn| visit(turn, Self::widened(self.parameters(parameters, turn.slot))),
        );
    }

    /// The same for the whole slots. A long row's parameters do not stay in L1, so it loads several slots of them
    /// before it waits for L2.
    #[inline(always)]
    unsafe fn for_each_batch<const M: usize>(
        &self,
        parameters: [usize; M],
        visit: &mut impl FnMut(Turn<N>, [[T::Accumulator; N]; M]),
    ) {
        let mut turn = self.turns().first();
        while self.turns().reaches(turn) {
            let last = self.turns().interior().end - N as u32;
            let batch: [_; BATCH] = each_of(
                [[0; 4]; M],
                #[inline(always)]
                |k| {
                    self.parameters(
                        parameters,
                        Slot::whole(self.turns().later(turn, k as u32).slot.first.min(last)),
                    )
                },
            );
            for k in 0..BATCH {
                if self.turns().reaches(turn) {
                    visit(turn, Self::widened(batch[k]));
                }
                turn = self.turns().later(turn, 1);
            }
        }
    }

    /// The greatest of the values that `values` gives for each slot of the row. It ignores NaN.
    #[inline(always)]
    pub unsafe fn max(&self, values: impl Fn(Turn<N>) -> [T::Accumulator; N]) -> T::Accumulator {
        let mut greatest = T::Accumulator::LOWEST;
        self.for_each(
            [],
            #[inline(always)]
            |turn, []| greatest = greatest.greater_of(tree(values(turn), Real::greater_of)),
        );
        self.p.merge(greatest, T::Accumulator::LOWEST, Real::greater_of)
    }

    /// `S` sums over the row, of the terms that `terms` gives for each slot and its `parameters`.
    #[inline(always)]
    pub unsafe fn sums<const M: usize, const S: usize>(
        &self,
        parameters: [usize; M],
        terms: impl Fn(Turn<N>, [[T::Accumulator; N]; M]) -> [[T::Accumulator; N]; S],
    ) -> [T::Accumulator; S] {
        let zeros = [T::Accumulator::ZERO; S];
        let mut sums = zeros;
        self.for_each(
            parameters,
            #[inline(always)]
            |turn, parameters| {
                let terms = terms(turn, parameters);
                sums = each(|s| sums[s] + tree(terms[s], Arithmetic::plus));
            },
        );
        self.p.merge(
            sums,
            zeros,
            #[inline(always)]
            |a, b| each(|s| a[s] + b[s]),
        )
    }

    /// Stores what `results` gives for each slot of the row and its `parameters`.
    #[inline(always)]
    pub unsafe fn write<const M: usize>(
        &self,
        parameters: [usize; M],
        results: impl Fn(Turn<N>, [[T::Accumulator; N]; M]) -> [T::Accumulator; N],
    ) {
        let out = self.main_line(OUT);
        self.for_each(
            parameters,
            #[inline(always)]
            |turn, parameters| out.store(turn.slot, results(turn, parameters)),
        );
    }
}

/// An array of a function's values at each index.
#[inline(always)]
pub fn each<A: Arithmetic, const N: usize>(function: impl Fn(usize) -> A) -> [A; N] {
    each_of(A::ZERO, function)
}

/// The same for any type, given some value of it.
#[inline(always)]
fn each_of<A: Copy, const N: usize>(any: A, function: impl Fn(usize) -> A) -> [A; N] {
    let mut values = [any; N];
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
