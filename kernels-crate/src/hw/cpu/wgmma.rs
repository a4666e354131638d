//! The warpgroup's asynchronous matrix product.

#![expect(clippy::incompatible_msrv, reason = "the device compiler never sees this folder")]

use super::tensor_core::{decode, dot_product, Factors};
use super::{load_shared, sync_warp, thread_index};
use crate::hw::{swizzle, Descriptor, MmaType, Words};
use core::cell::OnceCell;
use core::ops::Range;
use std::rc::Rc;
use std::vec::Vec;
use warpfold_emulator::asynchronous::{self, hold_operand_registers, Queue};
use warpfold_emulator::sync::{common_to_warp, warp_exchange};
use warpfold_emulator::thread::trap;

#[track_caller]
pub unsafe fn wgmma_fence() {
    sync_warp();
    asynchronous::fence_accumulators();
}

/// Whether an operand has a swizzle that [`Rows::decode`] knows, and starts in the first line of its pattern.
fn is_legal(Descriptor(bits): Descriptor) -> bool {
    let (start, line_bytes) = ((bits & 0x3fff) * 16, 256 >> (bits >> 62));
    [64, 128].contains(&line_bytes) && start % (8 * line_bytes) < line_bytes && bits >> 49 & 7 == 0
}

/// The rows of an operand in shared memory that one warp multiplies. They come in whole groups of eight.
#[derive(Clone, PartialEq)]
struct Rows {
    mma_type: MmaType,
    descriptor: u64,
    mn_major: bool,
    range: Range<u32>,
}

/// The first lane that needs the rows decodes them for all.
struct WarpOperand {
    rows: Rows,
    decoded: OnceCell<Vec<Factors>>,
}

/// An operand may be read at any time from its instruction to the wait. Its first bytes show a copy that has landed in
/// between.
struct LaneOperand {
    common: Rc<WarpOperand>,
    first_bytes: Words,
}

impl LaneOperand {
    unsafe fn new(rows: Rows) -> Self {
        if !is_legal(Descriptor(rows.descriptor)) {
            trap(std::format!("wgmma cannot use the descriptor {:#x}", rows.descriptor));
        }
        let common =
            common_to_warp(&|| Rc::new(WarpOperand { rows: rows.clone(), decoded: OnceCell::new() }));
        match common.downcast::<WarpOperand>() {
            Ok(common) if common.rows == rows => Self { common, first_bytes: rows.first_bytes() },
            _ => trap("the lanes of a warp give wgmma different operands".into()),
        }
    }

    unsafe fn read(&self) -> &[Factors] {
        let WarpOperand { rows, decoded } = &*self.common;
        if rows.first_bytes() != self.first_bytes {
            trap("an operand changed while wgmma was reading it".into());
        }
        decoded.get_or_init(|| rows.decode())
    }
}

impl Rows {
    #[inline(always)]
    fn field(&self, shift: u32) -> u32 {
        (self.descriptor >> shift & 0x3fff) as u32 * 16
    }

    #[inline(always)]
    unsafe fn first_bytes(&self) -> Words {
        load_shared(self.field(0), 16)
    }

    /// Follows the descriptor as the hardware does.
    #[inline(never)]
    unsafe fn decode(&self) -> Vec<Factors> {
        let (start, chunk_bytes, group_bytes) = (self.field(0), self.field(16), self.field(32));
        let line_bytes = 256 >> (self.descriptor >> 62);
        let line = |number: u32| start + number / 8 * group_bytes + number % 8 * line_bytes;
        let load = |address: u32| load_shared(swizzle(address, line_bytes), 16);
        let mut decoded = Vec::with_capacity(self.range.len());
        for first in self.range.clone().step_by(8) {
            let mut group = [[0; 8]; 8];
            if self.mn_major {
                let within = first / (line_bytes / 2) * chunk_bytes + 2 * first % line_bytes;
                for pair in 0..8 {
                    let k = 2 * pair as u32;
                    let (even, odd) = (load(line(k) + within), load(line(k + 1) + within));
                    for word in 0..4 {
                        group[2 * word][pair] = even[word] & 0xffff | odd[word] << 16;
                        group[2 * word + 1][pair] = even[word] >> 16 | odd[word] & 0xffff_0000;
                    }
                }
            } else {
                for (row, words) in (first..).zip(&mut group) {
                    words[..4].copy_from_slice(&load(line(row)));
                    words[4..].copy_from_slice(&load(line(row) + 16));
                }
            }
            decoded.extend(group.iter().map(|&words| decode(self.mma_type, words)));
        }
        decoded
    }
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
        let mut rows = [[0; 8]; 2];
        for (k, lane) in lanes[first..first + 4].iter().enumerate() {
            [rows[0][k], rows[1][k], rows[0][k + 4], rows[1][k + 4]] = [lane[0], lane[1], lane[2], lane[3]];
        }
        [decode(mma_type, rows[0]), decode(mma_type, rows[1])]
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
    let range = 16 * warp..16 * (warp + 1);
    let a = LaneOperand::new(Rows { mma_type, descriptor: a.0, mn_major: mn_major[0], range });
    let rows = move || {
        let of_warp = a.read();
        [of_warp[lane as usize / 4], of_warp[lane as usize / 4 + 8]]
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
    if ![8, 16, 32, 48, 64, 80, 96, 128].contains(&part.len()) {
        trap(std::format!("wgmma has no form for sums {part:?}"));
    }
    let b = LaneOperand::new(Rows { mma_type, descriptor: b.0, mn_major, range: 0..2 * part.len() as u32 });
    let first = thread_index() as usize % 4 * 2;
    Queue::Products.start(move |accumulators| {
        let (accumulators, columns, rows) = (&mut accumulators[part], b.read(), rows());
        if !accumulate {
            accumulators.fill(0.0);
        }
        for (sums, columns) in accumulators.chunks_exact_mut(4).zip(columns.chunks_exact(8)) {
            for i in 0..4 {
                sums[i] = dot_product(&rows[i / 2], &columns[first + i % 2], sums[i]);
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
