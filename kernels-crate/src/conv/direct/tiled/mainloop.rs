//! The arithmetic of one k-iteration: a thread slides the taps over the input pixels under its thread tile.

use super::params::{Iteration, Taps, TileAxes, TiledParams};
use super::{Tiled, MOST_PIXELS};
use crate::conv::direct::TAP_BATCH;
use crate::element::{Arithmetic, Float, Real};
use crate::hw;
use crate::pointer::Shared;

/// A thread's place in the two shared tiles.
#[derive(Clone, Copy)]
struct Cursor<A> {
    pixels: Shared<A>,
    /// Of the thread's first line.
    taps: Shared<A>,
}

impl<T: Float, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const IN_FLIGHT: usize>
    Tiled<T, WIDTH, LINES, BY_FILTER, IN_FLIGHT>
{
    /// Goes down the rows of input pixels, and loads each once. Where the lines are output rows, input row `r` meets
    /// tap row `r` for line 0, tap row `r - 1` for line 1, and so on. Where they are filters, it meets row `r` of each.
    #[inline(always)]
    pub(super) unsafe fn apply_taps(
        p: &TiledParams,
        accumulators: &mut [[T::Accumulator; WIDTH]; LINES],
        iteration: &Iteration,
    ) {
        let (Taps { rows, columns }, each) = (iteration.taps, Self::THREAD_TILE);
        let (thread, slice) = p.threads.coordinates(hw::thread_index());
        let (thread, first_tap) = (TileAxes::from_array(thread), slice * p.slice_rows);
        if first_tap >= rows || columns == 0 {
            return;
        }
        let (rows, tap_pitch) = ((rows - first_tap).min(p.slice_rows), each.filters * p.taps.pitch);
        let first_row = thread.images * p.pixels.height.get() + thread.y * each.y + first_tap;
        let mut row_start = Cursor {
            pixels: p.pixels.elements().at(first_row * p.pixels.pitch + thread.x * each.x),
            taps: p.taps.elements().at((thread.filters * p.taps.height.get() + first_tap) * tap_pitch),
        };
        for row in 0..rows + each.y - 1 {
            // The first and the last rows of input are under only some of the lines. The other lines' taps are still
            // loaded, from just above or below the tile of taps, and are not used.
            let is_wanted = |line: u32| row.wrapping_sub(line) < rows;
            let (mut at, mut left) = (row_start, columns);
            while left >= TAP_BATCH {
                Self::apply_batch(p, accumulators, at, is_wanted, TAP_BATCH);
                at = Cursor { pixels: at.pixels.at(TAP_BATCH), taps: at.taps.at(TAP_BATCH * each.filters) };
                left = hw::opaque(left - TAP_BATCH);
            }
            if left > 0 {
                Self::apply_batch(p, accumulators, at, is_wanted, columns % TAP_BATCH);
            }
            row_start =
                Cursor { pixels: row_start.pixels.at(p.pixels.pitch), taps: row_start.taps.at(tap_pitch) };
        }
    }

    /// Applies `count` neighbouring taps, at most a batch, to each line that `is_wanted`.
    #[inline(always)]
    unsafe fn apply_batch(
        p: &TiledParams,
        accumulators: &mut [[T::Accumulator; WIDTH]; LINES],
        Cursor { pixels, taps }: Cursor<T::Accumulator>,
        is_wanted: impl Fn(u32) -> bool,
        count: u32,
    ) {
        const BATCH: usize = TAP_BATCH as usize;
        let mut under = [T::Accumulator::ZERO; MOST_PIXELS];
        let mut weights = [[T::Accumulator::ZERO; BATCH]; LINES];
        pixels.load_vector(&mut under[..WIDTH + BATCH]);
        for line in 0..LINES as u32 {
            let from = if BY_FILTER { taps.at(line * TAP_BATCH) } else { taps.before(line * p.taps.pitch) };
            from.load_vector(&mut weights[line as usize]);
        }
        if BY_FILTER {
            for tap in 0..BATCH {
                if tap > 0 && tap as u32 >= count {
                    break;
                }
                for output in 0..WIDTH * LINES {
                    let (line, i) = (output / WIDTH, output % WIDTH);
                    // The filters are interleaved, so the weights were loaded as `[tap][line]`.
                    let weight = weights[(tap * LINES + line) / BATCH][(tap * LINES + line) % BATCH];
                    accumulators[line][i] = weight.fma(under[i + tap], accumulators[line][i]);
                }
            }
            return;
        }
        for line in 0..LINES {
            for tap in 0..BATCH {
                let is_done = if tap == 0 { !is_wanted(line as u32) } else { tap as u32 >= count };
                if is_done {
                    break;
                }
                for i in 0..WIDTH {
                    accumulators[line][i] = weights[line][tap].fma(under[i + tap], accumulators[line][i]);
                }
            }
        }
    }
}
