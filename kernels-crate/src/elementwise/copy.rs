//! Copy, transpose and fill, on any strides.

use crate::element::Bits;
use crate::hw::{self, Words};
use crate::index::{remaining, span, FastDivmod32, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

const THREADS: u32 = 256;
/// Loads that a thread has in flight before its first store.
const PER_THREAD: usize = 4;
/// The elements that one block of [`Duplicate`] or [`Fill`] moves.
pub const BLOCK_ELEMENTS: u64 = THREADS as u64 * PER_THREAD as u64;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyParams {
    pub from: u64,
    pub to: u64,
    /// Offsets in `from` and in `to`.
    pub layout: Layout<2>,
}

late_bound!(CopyParams: from, to);

#[inline(always)]
fn element_index(step: usize) -> u64 {
    hw::block_index() as u64 * BLOCK_ELEMENTS + (step as u32 * THREADS + hw::thread_index()) as u64
}

/// Copies units of `T::BYTES`. The planner uses the widest unit that strides and alignment allow.
pub struct Duplicate<T>(PhantomData<T>);

impl<T: Bits> Kernel for Duplicate<T> {
    type Params = CopyParams;
    type Traits = usize;
    const TRAITS: usize = T::BYTES;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &CopyParams) {
        let (mut values, mut targets) = ([T::zeroed(); PER_THREAD], [0; PER_THREAD]);
        for step in 0..PER_THREAD {
            let [source, target] = p.layout.offsets(element_index(step));
            values[step] = Global::new(p.from).offset(source).load_if(element_index(step) < p.layout.len);
            targets[step] = target;
        }
        for step in 0..PER_THREAD {
            if element_index(step) < p.layout.len {
                Global::new(p.to).offset(targets[step]).store(values[step]);
            }
        }
    }
}

/// The most axes that [`Scatter`] spreads its threads over. The largest operand, of 2^40 elements, has no more.
pub const SCATTER_AXES: usize = 40;
pub const SCATTER_THREADS: u32 = THREADS;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ScatterParams {
    pub from: u64,
    pub to: u64,
    pub element_bytes: u32,
    /// For each thread, the offsets in bytes of its first element in `from` and in `to`.
    pub threads: Layout<2, { SCATTER_AXES - 1 }>,
    /// For each of a thread's elements, its offsets from the first.
    pub steps: Layout<2>,
}

late_bound!(ScatterParams: from, to);

/// Copies along more axes than [`Duplicate`] walks. A thread takes several elements, to spread the cost of a division
/// for each axis. One kernel serves every size of element, since that code is most of it.
pub struct Scatter;

impl Kernel for Scatter {
    type Params = ScatterParams;
    type Traits = ();
    const TRAITS: () = ();
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &ScatterParams) {
        let thread = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        if thread >= p.threads.len {
            return;
        }
        let (first, mut step) = (p.threads.offsets(thread), 0);
        while step < p.steps.len as u32 {
            let [source, target] = p.steps.offsets(step as u64);
            let from = p.from.wrapping_add((first[0] + source) as u64);
            let to = p.to.wrapping_add((first[1] + target) as u64);
            match p.element_bytes {
                1 => Global::<u8>::new(to).store(Global::new(from).load()),
                2 => Global::<u16>::new(to).store(Global::new(from).load()),
                4 => Global::<u32>::new(to).store(Global::new(from).load()),
                _ => Global::<u64>::new(to).store(Global::new(from).load()),
            }
            step = hw::opaque(step + 1);
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct FillParams {
    pub to: u64,
    /// The value, repeated.
    pub pattern: Words,
    pub layout: Layout<1>,
}

late_bound!(FillParams: to, pattern);

/// Stores one value everywhere, in units of `T::BYTES`.
pub struct Fill<T>(PhantomData<T>);

impl<T: Bits> Kernel for Fill<T> {
    type Params = FillParams;
    type Traits = usize;
    const TRAITS: usize = T::BYTES;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &FillParams) {
        for step in 0..PER_THREAD {
            if element_index(step) < p.layout.len {
                let [offset] = p.layout.offsets(element_index(step));
                Global::new(p.to).offset(offset).store(T::unpack(&p.pattern, 0));
            }
        }
    }
}

/// The side of a [`Transpose`] block's square.
pub const TRANSPOSE_TILE: u32 = 64;

/// One of the two axes of a [`Transpose`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TransposeAxis {
    pub extent: u64,
    pub tiles: FastDivmod32,
    pub from_stride: i64,
    pub to_stride: i64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TransposeParams {
    pub from: u64,
    pub to: u64,
    /// The fastest axis of `from`.
    pub read: TransposeAxis,
    /// The fastest axis of `to`.
    pub write: TransposeAxis,
    /// The other axes.
    pub batch: Layout<2>,
}

late_bound!(TransposeParams: from, to);

/// Copies between two memory orders by way of shared memory, so that both sides are coalesced.
pub struct Transpose<T>(PhantomData<T>);

impl<T: Bits> Transpose<T> {
    /// One bank more than a row, so that a column's elements lie in different banks.
    const PITCH: u32 = TRANSPOSE_TILE + if T::BYTES < 4 { 4 / T::BYTES as u32 } else { 1 };
    const LINES_PER_STEP: u32 = THREADS / TRANSPOSE_TILE;
}

impl<T: Bits> Kernel for Transpose<T> {
    type Params = TransposeParams;
    type Traits = usize;
    const TRAITS: usize = T::BYTES;
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = TRANSPOSE_TILE * Self::PITCH * T::BYTES as u32;

    #[inline(always)]
    unsafe fn run(p: &TransposeParams) {
        const STEPS: usize = (TRANSPOSE_TILE * TRANSPOSE_TILE / THREADS) as usize;
        let (rest, write_tile) = p.write.tiles.divmod(hw::block_index());
        let (batch, read_tile) = p.read.tiles.divmod(rest);
        let [source, target] = p.batch.offsets(batch as u64);
        let (r0, w0) = (read_tile as u64 * TRANSPOSE_TILE as u64, write_tile as u64 * TRANSPOSE_TILE as u64);
        let reads = remaining(r0, p.read.extent, TRANSPOSE_TILE);
        let writes = remaining(w0, p.write.extent, TRANSPOSE_TILE);
        let (line, lane) = (hw::thread_index() / TRANSPOSE_TILE, hw::thread_index() % TRANSPOSE_TILE);
        let line_at = |step: usize| line + step as u32 * Self::LINES_PER_STEP;
        let tile = Shared::<T>::base();

        let from = Global::<T>::new(p.from).offset(source + span(r0 + lane as u64, p.read.from_stride));
        let mut values = [T::zeroed(); STEPS];
        for step in 0..STEPS {
            let at = from.offset(span(w0 + line_at(step) as u64, p.write.from_stride));
            values[step] = at.load_if(lane < reads && line_at(step) < writes);
        }
        for step in 0..STEPS {
            tile.at(line_at(step) * Self::PITCH + lane).store(values[step]);
        }
        hw::sync_threads();
        let to = Global::<T>::new(p.to).offset(target + span(w0 + lane as u64, p.write.to_stride));
        for step in 0..STEPS {
            let value = tile.at(lane * Self::PITCH + line_at(step)).load();
            if lane < writes && line_at(step) < reads {
                to.offset(span(r0 + line_at(step) as u64, p.read.to_stride)).store(value);
            }
        }
    }
}
