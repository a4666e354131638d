//! The epilogue: `activation(alpha * accumulator + beta * out + bias + residual)`, with any options and any strides.
//!
//! It is one rolled loop over a warp's [boxes](super::boxes), whose steps all work on the box in registers:
//!
//! ```text
//!   alpha  ->  the boxed addend  ->  a bias  ->  other addends  ->  the activation  ->  buffer  ->  output
//! ```
//!
//! The boxed addend comes in *batches* of as many boxes as there are buffers. The first batch loads during the
//! mainloop, and so does a bias.

use super::addends::{Addends, Bias};
use super::boxes::{box_columns, Buffers, OutputBox, Team};
use super::config::{Config, SUBTILE_ROWS};
use super::params::HopperParams;
use super::variant::BoxedAddend;
use crate::activation::{at_least, Activation};
use crate::element::Float;
use crate::gemm::epilogue::Vec4;
use crate::gemm::schedule::WorkTile;
use crate::hw::{self, WARP};
use crate::pointer::Shared;
use crate::tile::register::{RegisterTile, ROWS};
use core::marker::PhantomData;

/// The most values that a lane has of one box.
const MOST_RESULTS: usize = 32;

/// One warp's part of a work tile, for an output of type `U`. It has 16 rows of each of its consumer's sub-tiles.
pub(super) struct WarpEpilogue<'a, C, U> {
    p: &'a HopperParams,
    corner: Vec4,
    /// The boxes of each sub-tile that reach the output.
    across: u32,
    /// Those of all the sub-tiles.
    boxes: u32,
    types: PhantomData<(C, U)>,
}

impl<'a, C: Config, U: Float<Accumulator = f32>> WarpEpilogue<'a, C, U> {
    const COLUMNS: u32 = box_columns(C::BLOCK_N, U::BYTES as u32);
    const RESULTS: usize = (ROWS * Self::COLUMNS / WARP) as usize;

    /// The warp's first row is `first_row` of the work tile.
    #[inline(always)]
    pub fn new(p: &'a HopperParams, work: &WorkTile, first_row: u32) -> Self {
        let (m, n) = (p.gemm.schedule.m as u32, p.gemm.schedule.n as u32);
        let row = work.row as u32 + first_row;
        let across =
            (n.saturating_sub(work.column as u32).min(C::BLOCK_N) + Self::COLUMNS - 1) / Self::COLUMNS;
        let rows = m.saturating_sub(Team::new(p, U::BYTES).first_row(row));
        let down = ((rows + SUBTILE_ROWS - 1) / SUBTILE_ROWS).min(C::SUBTILES);
        Self {
            p,
            corner: Vec4 { row: row.into(), ..work.corner() },
            across,
            boxes: down * across,
            types: PhantomData,
        }
    }

    /// The sub-tile of box `number`, and its place across that.
    #[inline(always)]
    fn place(&self, number: u32) -> [u32; 2] {
        if C::SUBTILES > 1 && number >= self.across {
            [1, number - self.across]
        } else {
            [0, number]
        }
    }

    #[inline(always)]
    fn corner_of(&self, number: u32) -> Vec4 {
        let [subtile, across] = self.place(number);
        let (row, column) = (
            self.corner.row as u32 + subtile * SUBTILE_ROWS,
            self.corner.column as u32 + across * Self::COLUMNS,
        );
        Vec4 { row: row.into(), column: column.into(), ..self.corner }
    }

    #[inline(always)]
    fn output_box(&self, number: u32, buffer: Shared<u8>) -> OutputBox<'a, U> {
        OutputBox::new(self.p, self.corner_of(number), Self::COLUMNS, buffer)
    }

    #[inline(always)]
    fn has_boxed_addend(&self) -> bool {
        !self.p.variant().boxes(BoxedAddend::None)
    }

    /// Starts to fetch the addends, before the mainloop.
    #[inline(always)]
    pub unsafe fn prefetch(&self, buffers: &mut Buffers<C>) -> Bias {
        if self.has_boxed_addend() && self.boxes > 0 {
            self.start_batch(0, buffers);
        }
        Bias::load::<U>(self.p, &self.corner, C::SUBTILES, C::BLOCK_N / Self::COLUMNS, Self::COLUMNS)
    }

    /// Starts to load the boxed addend into every buffer, from box `first` on.
    #[inline(always)]
    unsafe fn start_batch(&self, first: u32, buffers: &Buffers<C>) {
        buffers.wait_until_stored();
        let team = Team::new(self.p, U::BYTES);
        if team.is_led_by_this_thread() {
            let (count, barrier) = ((self.boxes - first).min(C::BUFFERS), buffers.barrier());
            hw::barrier_expect(barrier, count * team.rows() * Self::COLUMNS * U::BYTES as u32);
            let mut i = 0;
            while i < count {
                self.output_box(first + i, buffers.ahead(i)).start_loading_addend(barrier);
                i = hw::opaque(i + 1);
            }
        }
        hw::sync_warp();
    }

    #[inline(always)]
    pub unsafe fn run(&self, accumulators: &[f32], bias: &Bias, buffers: &mut Buffers<C>) {
        let mut number = 0;
        while number < self.boxes {
            let mut results = [0.0; MOST_RESULTS];
            let results = &mut RegisterTile(&mut results[..Self::RESULTS]);
            self.scale(accumulators, number, results);
            let output = self.output_box(number, buffers.ahead(0));
            if self.has_boxed_addend() {
                if number % C::BUFFERS == 0 {
                    if number > 0 {
                        self.start_batch(number, buffers);
                    }
                    buffers.wait_for_addends();
                }
                self.add_boxed(&output, results);
            }
            bias.add::<U>(self.p, self.place(number), results);
            if self.p.variant().has_other_addends() {
                Addends::new(self.p, &self.corner_of(number)).apply::<U>(results);
            }
            self.activate(results);

            buffers.wait_until_next_is_free();
            if output.is_column_major() {
                results.store(&output.tile(false));
            } else {
                results.store(&output.tile(true));
            }
            output.store();
            buffers.advance();
            number = hw::opaque(number + 1);
        }
    }

    /// Registers cannot be indexed at run time, so each box has a branch of its own here.
    #[inline(always)]
    unsafe fn scale(&self, accumulators: &[f32], number: u32, results: &mut RegisterTile) {
        let ([subtile, across], alpha) = (self.place(number), self.p.gemm.epilogue.alpha as f32);
        let wanted = subtile * (C::BLOCK_N / Self::COLUMNS) + across;
        for each in 0..accumulators.len() / Self::RESULTS {
            if each == 0 || each as u32 == wanted {
                // Keeps this a branch with its own products. The compiler would otherwise select or copy each value.
                let mut bits = alpha.to_bits();
                hw::fence_operand(&mut bits);
                results.map(|i, _| accumulators[each * Self::RESULTS + i] * f32::from_bits(bits));
            }
        }
    }

    #[inline(always)]
    unsafe fn add_boxed(&self, output: &OutputBox<U>, results: &mut RegisterTile) {
        let scale =
            if self.p.variant().boxes(BoxedAddend::Output) { self.p.gemm.epilogue.beta as f32 } else { 1.0 };
        if output.is_column_major() {
            results.add_scaled(scale, &output.tile(false));
        } else {
            results.add_scaled(scale, &output.tile(true));
        }
    }

    #[inline(always)]
    fn activate(&self, results: &mut RegisterTile) {
        match self.p.variant().activation() {
            Activation::Identity => {}
            Activation::Relu => results.map(|_, result| at_least(0.0, result)),
            curve => Self::apply(curve, results.0),
        }
    }

    /// A rolled loop takes half of the results at a time. Given them all, ptxas interleaves so many that it spills.
    #[inline(always)]
    fn apply(curve: Activation, results: &mut [f32]) {
        let (front, back) = results.split_at_mut(Self::RESULTS / 2);
        for _ in 0..hw::opaque(2) {
            if U::BYTES == 2 {
                curve.apply_half_curve(front);
            } else {
                curve.apply_curve(front);
            }
            for i in 0..front.len() {
                (front[i], back[i]) = (back[i], front[i]);
            }
        }
    }
}
