//! The FMA kernel's loaders, which stage a tile in registers on its way from global to shared memory. That widens the
//! half types, and transposes a K-major operand.

use super::epilogue::widen;
use super::schedule::WorkTile;
use super::{GemmTraits, Matrix};
use crate::element::Float;
use crate::hw;
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

/// Feeds the FMA mainloop. A tile in shared memory is MN-major: one line of [`pitch`] elements for each k.
///
/// Neither method may branch: ptxas schedules the mainloop well only while it is one basic block.
pub trait StagedLoader<A> {
    /// Starts to load the next tile, of which only the first `k_left` lines may be inside the operand.
    /// The lines after those are zero. Rows past the operand's last may hold anything.
    unsafe fn fetch(&mut self, k_left: i32);
    /// Stores the tile last fetched.
    unsafe fn stash(&self, tile: Shared<A>);
}

/// Four more than the rows, so that a transposing store spreads over all the banks.
pub const fn pitch(rows: u32) -> u32 {
    rows + 4
}

/// How a kernel's threads share out a tile. Each loads vectors along the operand's faster axis. Its vectors all
/// start at one k and are evenly spaced down the rows, whichever axis that is, so one kernel serves every transpose.
pub struct Stagger {
    pub vector: u32,
    pub vectors: usize,
    pub rows_apart: u32,
    k: u32,
}

impl Stagger {
    pub const fn new<G: Kernel<Traits = GemmTraits>>(side: usize) -> Self {
        let (rows, k) = (G::TRAITS.tile.rows_of(side), G::TRAITS.tile.k);
        // Tiles too small to give each thread a vector are loaded by elements.
        let vector = if rows * k < G::THREADS * G::TRAITS.vector { 1 } else { G::TRAITS.vector };
        let rows_apart = G::THREADS * vector / k;
        Self { vector, vectors: (rows / rows_apart) as usize, rows_apart, k }
    }

    /// The row and the k at which this thread's first vector starts.
    #[inline(always)]
    pub fn first(self, k_major: bool) -> (u32, u32) {
        let thread = hw::thread_index();
        if k_major {
            (thread / (self.k / self.vector), thread % (self.k / self.vector) * self.vector)
        } else {
            (thread % (self.rows_apart / self.vector) * self.vector, thread / (self.rows_apart / self.vector))
        }
    }
}

/// The most elements that a thread carries for one tile.
const MOST_ELEMENTS: usize = 16;

/// Loads a strided matrix as one `SIDE` of kernel `G`.
pub struct MatrixLoader<T, G, const SIDE: usize> {
    values: [T; MOST_ELEMENTS],
    from: Global<T>,
    /// Where the first vector starts in the tile, and the operand's rows from there on.
    k: i32,
    slot: u32,
    rows_left: u32,
    k_major: [bool; 4],
    vector_step: i64,
    tile_step: i64,
    kernel: PhantomData<G>,
}

impl<T: Float, G: Kernel<Traits = GemmTraits>, const SIDE: usize> MatrixLoader<T, G, SIDE> {
    const ROWS: u32 = G::TRAITS.tile.rows_of(SIDE);
    const K: u32 = G::TRAITS.tile.k;
    const STAGGER: Stagger = Stagger::new::<G>(SIDE);
    const VECTOR: usize = Self::STAGGER.vector as usize;
    const ROWS_APART: u32 = Self::STAGGER.rows_apart;
    const VECTORS: usize = Self::STAGGER.vectors;

    /// Loads tiles from `first_row` on, of a matrix with `rows` rows.
    #[inline(always)]
    pub fn new(matrix: &Matrix, work: &WorkTile, first_row: u64, rows: u64) -> Self {
        let (thread, k_major) = (hw::thread_index(), matrix.k_major);
        let (row, k) = Self::STAGGER.first(k_major);
        Self {
            values: [T::zeroed(); MOST_ELEMENTS],
            from: matrix.element(work.batch, first_row + row as u64, work.k_start + k as u64),
            k: k as i32,
            slot: k * pitch(Self::ROWS) + row,
            rows_left: remaining(first_row + row as u64, rows, Self::ROWS),
            // ptxas would branch on a flag that it knew to be the same in every thread.
            k_major: [hw::opaque(if k_major { 0 } else { 2048 } + thread) < 1024; 4],
            vector_step: span(Self::ROWS_APART as u64, matrix.row_stride),
            tile_step: span(Self::K as u64, matrix.column_stride),
            kernel: PhantomData,
        }
    }
}

impl<T: Float, G: Kernel<Traits = GemmTraits>, const SIDE: usize> StagedLoader<T::Accumulator>
    for MatrixLoader<T, G, SIDE>
{
    #[inline(always)]
    unsafe fn fetch(&mut self, k_left: i32) {
        let rows = if self.k < k_left { self.rows_left } else { 0 };
        let mut from = self.from;
        for i in 0..Self::VECTORS {
            let vector = &mut self.values[i * Self::VECTOR..(i + 1) * Self::VECTOR];
            from.load_vector_if(i as u32 * Self::ROWS_APART < rows, vector);
            from = from.offset(self.vector_step);
        }
        self.from = self.from.offset(self.tile_step);
    }

    #[inline(always)]
    unsafe fn stash(&self, tile: Shared<T::Accumulator>) {
        for i in 0..Self::VECTORS {
            let (to, vector) =
                (tile.at(self.slot + i as u32 * Self::ROWS_APART), &self.values[i * Self::VECTOR..]);
            if Self::VECTOR == 1 {
                to.store(vector[0].widen());
                continue;
            }
            let vector = widen([vector[0], vector[1], vector[2], vector[3]]);
            for j in 0..4 {
                to.at(j as u32 * pitch(Self::ROWS)).store_vector_if(self.k_major[j], &vector[j..j + 1]);
            }
            to.store_vector_if(!self.k_major[0], &vector);
        }
    }
}
