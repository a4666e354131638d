//! Copy, transpose, cast and fill, on any strides.

use crate::element::{Bf16, Bits, DType, Element, F16};
use crate::hw::{self, Words};
use crate::index::{remaining, span, FastDivmod32, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

const THREADS: u32 = 256;
/// Loads that a thread has in flight before its first store.
const PER_THREAD: usize = 4;
/// The elements that one block of [`Duplicate`], [`Cast`] or [`Fill`] moves.
pub const BLOCK_ELEMENTS: u64 = THREADS as u64 * PER_THREAD as u64;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyParams {
    pub from: u64,
    pub to: u64,
    /// What a [`Cast`] converts to.
    pub to_dtype: DType,
    /// Offsets in `from` and in `to`.
    pub layout: Layout<2>,
}

late_bound!(CopyParams: from, to);

#[inline(always)]
fn element_index(step: usize) -> u64 {
    hw::block_index() as u64 * BLOCK_ELEMENTS + (step as u32 * THREADS + hw::thread_index()) as u64
}

/// A thread's elements, and where they go.
struct Cargo<T> {
    values: [T; PER_THREAD],
    targets: [i64; PER_THREAD],
}

impl<T: Bits> Cargo<T> {
    #[inline(always)]
    unsafe fn load(p: &CopyParams) -> Self {
        let mut cargo = Self { values: [T::zeroed(); PER_THREAD], targets: [0; PER_THREAD] };
        for step in 0..PER_THREAD {
            let [source, target] = p.layout.offsets(element_index(step));
            cargo.values[step] =
                Global::new(p.from).offset(source).load_if(element_index(step) < p.layout.len);
            cargo.targets[step] = target;
        }
        cargo
    }

    #[inline(always)]
    unsafe fn store<U: Bits>(&self, p: &CopyParams, convert: impl Fn(T) -> U) {
        for step in 0..PER_THREAD {
            if element_index(step) < p.layout.len {
                Global::new(p.to).offset(self.targets[step]).store(convert(self.values[step]));
            }
        }
    }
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
        Cargo::<T>::load(p).store(p, |value| value);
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

/// Converts from `T` to any type, as Rust's `as` does.
pub struct Cast<T>(PhantomData<T>);

impl<T: Castable> Kernel for Cast<T> {
    type Params = CopyParams;
    type Traits = DType;
    const TRAITS: DType = T::DTYPE;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &CopyParams) {
        let cargo = Cargo::<T>::load(p);
        match p.to_dtype {
            DType::F32 => cargo.store(p, T::to_f32),
            DType::F64 => cargo.store(p, T::to_f64),
            DType::F16 => cargo.store(
                p,
                #[inline(always)]
                |value| F16::narrow(value.to_odd_f32()),
            ),
            DType::Bf16 => cargo.store(
                p,
                #[inline(always)]
                |value| Bf16::narrow(value.to_odd_f32()),
            ),
            DType::I32 => cargo.store(p, T::to_i32),
            DType::U8 => cargo.store(p, T::to_u8),
            DType::U64 => cargo.store(p, T::to_u64),
        }
    }
}

pub trait Castable: Bits {
    const DTYPE: DType;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;
    fn to_i32(self) -> i32;
    fn to_u8(self) -> u8;
    fn to_u64(self) -> u64;
    /// Rounded to odd, so that rounding on to a half type gives what rounding once would.
    fn to_odd_f32(self) -> f32;
}

macro_rules! castable {
    ($($ty:ty, $dtype:ident: |$x:ident| $primitive:expr, $odd:expr;)*) => {$(
        impl Castable for $ty {
            const DTYPE: DType = DType::$dtype;
            castable!(@as $x, $primitive, to_f32 f32, to_f64 f64, to_i32 i32, to_u8 u8, to_u64 u64);

            #[inline(always)]
            fn to_odd_f32(self) -> f32 {
                let $x = self;
                $odd
            }
        }
    )*};
    (@as $x:ident, $primitive:expr, $($name:ident $to:ty),*) => {$(
        #[inline(always)]
        fn $name(self) -> $to {
            let $x = self;
            $primitive as $to
        }
    )*};
}

castable! {
    f32, F32: |x| x, x;
    f64, F64: |x| x, round_to_odd(x);
    F16, F16: |x| x.widen(), x.widen();
    Bf16, Bf16: |x| x.widen(), x.widen();
    i32, I32: |x| x, round_to_odd(x.into());
    u8, U8: |x| x, x.into();
    // Bits that an f64 cannot hold are folded into the lowest one that it can.
    u64, U64: |x| x, round_to_odd((if x >> 53 == 0 { x } else { (x | ((x & 0x7ff) + 0x7ff)) & !0x7ff }) as f64);
}

#[inline(always)]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let (back, bits) = (nearest as f64, nearest.to_bits());
    if back == value || value.is_nan() {
        return nearest;
    }
    let rounded_away = (back > value) == (value > 0.0);
    f32::from_bits((bits - rounded_away as u32) | 1)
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
