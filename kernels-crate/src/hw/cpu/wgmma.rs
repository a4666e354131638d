//! The warpgroup's asynchronous matrix product.

use super::tensor_core::{dot_product, Factors};
use super::{load_shared, sync_warp, thread_index};
use crate::hw::{swizzle, Descriptor, MmaType, Words};
use core::ops::Range;
use warpfold_emulator::asynchronous::{self, hold_operand_registers, Queue};
use warpfold_emulator::sync::warp_exchange;
use warpfold_emulator::thread::trap;

#[track_caller]
pub unsafe fn wgmma_fence() {
    sync_warp();
    asynchronous::fence_accumulators();
}

/// Whether an operand has a swizzle that [`row`] knows, and starts in the first line of its pattern.
fn is_legal(Descriptor(bits): Descriptor) -> bool {
    let (start, line_bytes) = ((bits & 0x3fff) * 16, 256 >> (bits >> 62));
    [64, 128].contains(&line_bytes) && start % (8 * line_bytes) < line_bytes && bits >> 49 & 7 == 0
}

/// An operand may be read at any time from now to the wait. This gives a check for then: its first bytes show a copy
/// that has landed in between.
unsafe fn watch(mma_type: Descriptor) -> impl FnOnce() {
    if !is_legal(mma_type) {
        trap(std::format!("wgmma cannot use the descriptor {:#x}", mma_type.0));
    }
    let first_bytes = move || load_shared((mma_type.0 & 0x3fff) as u32 * 16, 16);
    let at_start = first_bytes();
    move || {
        if first_bytes() != at_start {
            trap("an operand changed while wgmma was reading it".into());
        }
    }
}

/// Decodes the descriptor as the hardware does.
#[inline(always)]
unsafe fn row(mma_type: MmaType, Descriptor(bits): Descriptor, mn_major: bool, row: u32) -> Factors {
    let field = |shift: u32| (bits >> shift & 0x3fff) as u32 * 16;
    let (start, chunk_bytes, group_bytes, line_bytes) = (field(0), field(16), field(32), 256 >> (bits >> 62));
    let line = |number: u32| start + number / 8 * group_bytes + number % 8 * line_bytes;
    let load = |address: u32, bytes: usize| load_shared(swizzle(address, line_bytes), bytes);
    let mut words = [0; 8];
    if mn_major {
        let within = row / (line_bytes / 2) * chunk_bytes + 2 * row % line_bytes;
        for k in 0..16 {
            words[k / 2] |= load(line(k as u32) + within, 2)[0] << (k % 2 * 16);
        }
    } else {
        words[..4].copy_from_slice(&load(line(row), 16));
        words[4..].copy_from_slice(&load(line(row) + 16, 16));
    }
    Factors::decode(mma_type, words)
}

#[inline(always)]
pub unsafe fn wgmma<const A_MN_MAJOR: u32, const B_MN_MAJOR: u32>(
    mma_type: MmaType,
    _accumulators: &mut [f32],
    part: Range<usize>,
    descriptors: [Descriptor; 2],
    accumulate: bool,
) {
    from_shared(mma_type, part, descriptors, [A_MN_MAJOR == 1, B_MN_MAJOR == 1], accumulate);
}

#[track_caller]
#[inline(never)]
pub unsafe fn wgmma_from_registers<const B_MN_MAJOR: u32>(
    mma_type: MmaType,
    _accumulators: &mut [f32],
    part: Range<usize>,
    a: Words,
    b: Descriptor,
    accumulate: bool,
) {
    hold_operand_registers();
    let first = thread_index() as usize % 32 / 4 * 4;
    let rows = warp_exchange(&a, |lanes| {
        [0, 1].map(|half| {
            Factors::decode(mma_type, core::array::from_fn(|k| lanes[first + k % 4][k / 4 * 2 + half]))
        })
    });
    start(mma_type, part, move || rows, (b, B_MN_MAJOR == 1), accumulate);
}

pub unsafe fn fence_operand(_word: &mut u32) {}

pub unsafe fn fence_accumulators(_accumulators: &mut [f32]) {}

#[inline(never)]
unsafe fn from_shared(
    mma_type: MmaType,
    part: Range<usize>,
    [a, b]: [Descriptor; 2],
    mn_major: [bool; 2],
    accumulate: bool,
) {
    if mma_type == MmaType::F64 || (mma_type == MmaType::Tf32 && mn_major != [false; 2]) {
        trap(std::format!("wgmma has no form for {mma_type:?} with transposes {mn_major:?}"));
    }
    let (warp, lane) = (thread_index() / 32 % 4, thread_index() % 32);
    let check = watch(a);
    let rows = move || {
        check();
        [0, 8].map(|half| row(mma_type, a, mn_major[0], 16 * warp + lane / 4 + half))
    };
    start(mma_type, part, rows, (b, mn_major[1]), accumulate);
}

/// `rows` gives this lane's two rows of `a`.
unsafe fn start(
    mma_type: MmaType,
    part: Range<usize>,
    rows: impl FnOnce() -> [Factors; 2] + 'static,
    (b, mn_major): (Descriptor, bool),
    accumulate: bool,
) {
    if ![16, 32, 48, 64, 80, 96, 128].contains(&part.len()) {
        trap(std::format!("wgmma has no form for sums {part:?}"));
    }
    let (lane, check) = (thread_index() % 32, watch(b));
    Queue::Products.start(move |accumulators| {
        check();
        let (accumulators, rows) = (&mut accumulators[part], rows());
        for (i, j) in (0..accumulators.len() / 4).flat_map(|i| [(i, 0), (i, 1)]) {
            let column = row(mma_type, b, mn_major, (8 * i + j) as u32 + lane % 4 * 2);
            for half in 0..2 {
                let sum = &mut accumulators[4 * i + 2 * half + j];
                *sum = dot_product(&rows[half], &column, if accumulate { *sum } else { 0.0 });
            }
        }
    });
}

pub unsafe fn wgmma_commit() {
    Queue::Products.commit();
}

// On the GPU a warp's products end together, so one lane can speak for all once its own wait is over.
#[track_caller]
#[inline(never)]
pub unsafe fn wgmma_wait_for_older(accumulators: &mut [f32]) {
    Queue::Products.wait(1, accumulators);
    sync_warp();
}

#[track_caller]
#[inline(never)]
pub unsafe fn wgmma_wait(accumulators: &mut [f32]) {
    Queue::Products.wait(0, accumulators);
    sync_warp();
}
