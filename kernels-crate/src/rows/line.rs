//! Loads and stores a row in 16-byte vectors, however it is aligned.
//!
//! Positions are counted from the aligned address at or before the row's start in the *output*, and a *slot* is the `N`
//! positions of one vector. So only a row's first and last slots can be partial, and those go element by element.
//!
//! ```text
//!   slot       0         1         2         3
//!   position   0 1 2 3   4 5 6 7   8 9 . .   . . . .
//!   row          a b c   d e f g   h i j k   l m         start = 1, end = 14
//! ```
//!
//! A strided row has the same slots, and all of them go element by element.

use crate::element::{Arithmetic, Bits, Element, Wide};
use crate::hw::{self, Words};
use crate::index::span;
use crate::pointer::Global;

/// The positions that a row has.
#[derive(Clone, Copy)]
pub struct Extent {
    pub start: u32,
    pub end: u32,
}

/// `N` positions, of which some may be outside the row.
#[derive(Clone, Copy)]
pub struct Slot<const N: usize> {
    pub first: u32,
    pub row: Extent,
}

impl<const N: usize> Slot<N> {
    /// One that is known to be inside its row, so that the compiler drops the tests of its positions.
    #[inline(always)]
    pub fn whole(first: u32) -> Self {
        Self::whole_or_empty(first, true)
    }

    #[inline(always)]
    pub fn whole_or_empty(first: u32, is_whole: bool) -> Self {
        Self { first, row: Extent { start: first, end: if is_whole { first + N as u32 } else { first } } }
    }

    #[inline(always)]
    pub fn has(&self, i: usize) -> bool {
        hw::opaque(self.first.wrapping_sub(self.row.start)).wrapping_add(i as u32)
            < self.row.end - self.row.start
    }

    /// Zeros the values that are outside the row.
    #[inline(always)]
    pub fn only_inside<A: Arithmetic>(&self, mut values: [A; N]) -> [A; N] {
        if !self.is_whole() {
            for i in 0..N {
                values[i] = if self.has(i) { values[i] } else { A::ZERO };
            }
        }
        values
    }

    #[inline(always)]
    fn is_past_the_end(&self) -> bool {
        self.first >= self.row.end
    }

    #[inline(always)]
    fn is_whole(&self) -> bool {
        (self.first >= self.row.start) & (self.first + N as u32 <= self.row.end)
    }
}

/// The position of the first element of a row that starts at this address.
#[inline(always)]
pub fn skew<T: Bits>(first: Global<T>, stride: i64) -> u32 {
    if stride == 1 {
        first.address() as u32 % 16 / T::BYTES as u32
    } else {
        0
    }
}

/// One array's row. `N` of its elements are 16 bytes. The output may be one of the inputs.
#[derive(Clone, Copy)]
pub struct Line<T, const N: usize> {
    /// At position 0.
    origin: Global<T>,
    stride: i64,
}

impl<T: Element, const N: usize> Line<T, N> {
    #[inline(always)]
    pub fn new(first: Global<T>, stride: i64, start: u32) -> Self {
        Self { origin: first.offset(span(start as u64, stride).wrapping_neg()), stride }
    }

    /// The same row, with its positions counted from further on.
    #[inline(always)]
    pub fn advanced(self, positions: u64) -> Self {
        Self { origin: self.origin.offset(span(positions, self.stride)), ..self }
    }

    #[inline(always)]
    fn is_aligned(&self) -> bool {
        (self.stride == 1) & (self.origin.address() % 16 == 0)
    }

    #[inline(always)]
    fn element(&self, position: u32) -> Global<T> {
        Global::new(hw::opaque_address(self.advanced(hw::opaque(position) as u64).origin.address()))
    }

    #[inline(always)]
    fn after(&self, element: Global<T>) -> Global<T> {
        Global::new(hw::opaque_address(element.offset(self.stride).address()))
    }

    /// A slot's address, in a contiguous row.
    #[inline(always)]
    pub fn vector(&self, slot: Slot<N>) -> u64 {
        self.origin.offset(slot.first as i64).address()
    }

    /// Loads a slot element by element, with `padding` outside the row.
    #[inline(always)]
    pub unsafe fn load_elements(&self, slot: Slot<N>, padding: T) -> [T; N] {
        let (mut values, mut from) = ([padding; N], self.element(slot.first));
        for i in 0..N {
            values[i] = from.load_mutable_or(slot.has(i), padding);
            from = self.after(from);
        }
        values
    }

    /// Loads `K` slots, which are in order, with `padding` outside the row. The loads are in flight together.
    #[inline(always)]
    pub unsafe fn load_batch<const K: usize>(
        &self,
        slot: impl Fn(usize) -> Slot<N>,
        padding: T,
    ) -> [Words; K] {
        let mut vectors = [T::packed(&[padding; N]); K];
        if self.is_aligned() {
            for k in 0..K {
                let from = Global::<Wide>::new(self.vector(slot(k)));
                vectors[k] = from.load_mutable_or(slot(k).is_whole(), Wide(vectors[k])).0;
            }
            for k in 0..K {
                if !slot(k).is_whole() & !slot(k).is_past_the_end() {
                    vectors[k] = T::packed(&self.load_elements(slot(k), padding));
                }
            }
        } else {
            // Each element takes a register until it is packed. The branch keeps only 16 in flight.
            for part in 0..(K * N + 15) / 16 {
                if !slot(part * 16 / N).is_past_the_end() {
                    for k in part * 16 / N..K.min((part + 1) * 16 / N) {
                        vectors[k] = T::packed(&self.load_elements(slot(k), padding));
                    }
                }
            }
        }
        vectors
    }

    #[inline(always)]
    pub unsafe fn load(&self, slot: Slot<N>, padding: T) -> Words {
        self.load_batch::<1>(|_| slot, padding)[0]
    }

    /// Starts to bring the first element of a slot, and its neighbours, into L2.
    #[inline(always)]
    pub unsafe fn prefetch(&self, slot: Slot<N>) {
        if slot.has(0) {
            hw::prefetch(self.element(slot.first).address());
        }
    }

    /// Rounds and stores the values that are inside the row. This must be the array whose alignment placed the slots.
    #[inline(always)]
    pub unsafe fn store(&self, slot: Slot<N>, values: [T::Acc; N]) {
        let mut rounded = [T::zeroed(); N];
        for pair in 0..N / 2 {
            [rounded[2 * pair], rounded[2 * pair + 1]] =
                T::narrow_pair(values[2 * pair], values[2 * pair + 1]);
        }
        if (self.stride == 1) & slot.is_whole() {
            return Global::new(self.vector(slot)).store_vector(&rounded);
        }
        let mut to = self.element(slot.first);
        for i in 0..N {
            if slot.has(i) {
                to.store(rounded[i]);
            }
            to = self.after(to);
        }
    }
}

#[inline(always)]
pub fn widen<T: Element, const N: usize>(vector: Words) -> [T::Acc; N] {
    let mut values = [T::Acc::ZERO; N];
    for i in 0..N {
        values[i] = T::unpack(&vector, i).widen();
    }
    values
}
