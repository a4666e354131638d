//! Copies the pixels under a box of windows into a matrix, with zeros for padding.

use crate::element::Bits;
use crate::hw;
use crate::index::{remaining, FastDivmod32, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::{Global, Shared};
use crate::tile::walk::Point;
use core::marker::PhantomData;

const THREADS: u32 = 128;
/// The points of `lanes` that one block covers.
pub const BLOCK_LANES: u32 = THREADS;
/// The points of `lines` that one block covers.
pub const BLOCK_LINES: u32 = 32;
const IN_FLIGHT: usize = 8;
/// A line's functions in shared memory, padded for 16-byte loads.
const POINT_WORDS: usize = 6;

/// The matrix's elements are the pairs of a point of `lanes` and a point of `lines`. Either may be the
/// output pixels and the other the taps: the planner puts the contiguous side on the lanes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Im2colParams {
    pub input: u64,
    pub matrix: u64,
    /// The functions of `lanes` and `lines` are the fields of a [`Point`], and then the offset in the matrix.
    /// These are their values at the first element.
    pub origin: [i64; 5],
    /// The input's spatial extents.
    pub extents: [i64; 3],
    pub lanes: Layout<5>,
    pub lines: Layout<5>,
    pub lane_blocks: FastDivmod32,
}

late_bound!(Im2colParams: input, matrix);

/// Moves elements of `T::BYTES`.
pub struct Im2col<T>(PhantomData<T>);

impl<T: Bits> Kernel for Im2col<T> {
    type Params = Im2colParams;
    type Traits = usize;
    const TRAITS: usize = T::BYTES;
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = BLOCK_LINES * POINT_WORDS as u32 * 8;

    #[inline(always)]
    unsafe fn run(p: &Im2colParams) {
        let (line_block, lane_block) = p.lane_blocks.divmod(hw::block_index());
        let (thread, first_line) = (hw::thread_index(), line_block as u64 * BLOCK_LINES as u64);
        let table = |line: u32| Shared::<i64>::base().at(line * POINT_WORDS as u32);
        if thread < BLOCK_LINES {
            let [source, z, y, x, target] = p.lines.offsets(first_line + thread as u64);
            table(thread).store_vector(&[source, z, y, x, target, 0]);
        }
        let lane = lane_block as u64 * BLOCK_LANES as u64 + thread as u64;
        let point = |functions: &[i64]| Point::new([functions[0], functions[1], functions[2], functions[3]]);
        let own = p.lanes.offsets(lane);
        let (mine, target) = (point(&p.origin).plus(&point(&own)), p.origin[4].wrapping_add(own[4]));
        let lines = if lane < p.lanes.len { remaining(first_line, p.lines.len, BLOCK_LINES) } else { 0 };
        hw::sync_threads();

        let mut first = 0;
        while first < lines {
            let mut moves = [(T::zeroed(), 0); IN_FLIGHT];
            for i in 0..IN_FLIGHT {
                let line = first + i as u32;
                let mut words = [0; POINT_WORDS];
                table(line).load_vector(&mut words);
                let point = mine.plus(&point(&words));
                let wanted = (line < lines) & point.is_inside(&p.extents);
                moves[i] = (
                    Global::new(p.input).offset(point.source).load_if(wanted),
                    target.wrapping_add(words[4]),
                );
            }
            for i in 0..IN_FLIGHT {
                if first + (i as u32) < lines {
                    Global::new(p.matrix).offset(moves[i].1).store(moves[i].0);
                }
            }
            first += IN_FLIGHT as u32;
        }
    }
}
