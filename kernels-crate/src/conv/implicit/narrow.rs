//! Implicit GEMM for narrow layers and small groups, on `mma.sync` with no staging in shared memory.
//!
//! A warp has a work tile of 64 windows by 32 filters. In each k-iteration, each of a quad's four lanes gathers one
//! vector of channels from every eighth window and every eighth filter. That is not the order in which `mma` counts k,
//! but both operands agree. So any whole number of vectors is a full load, where TMA would need a line of 128 bytes,
//! and the L1 cache serves the pixels that neighbouring taps share.

use super::ImplicitParams;
use crate::element::{Bits, Element, Float, Wide};
use crate::gemm::format::{Format, Tf32};
use crate::gemm::fragments::WarpTile;
use crate::gemm::gather::Gather;
use crate::gemm::pieces::PIECE;
use crate::gemm::schedule::WorkTile;
use crate::gemm::{GemmTraits, Mainloop, SIDE_A, SIDE_B};
use crate::hw::{self, MmaType, Words, WARP};
use crate::index::remaining;
use crate::kernel::Kernel;
use crate::pointer::{Global, Shared};
use crate::tile::walk::Coordinate;
use core::marker::PhantomData;

const WARPS: u32 = 4;
pub const WINDOWS: u32 = 64;
const FILTERS: u32 = 32;
/// The most that a filter's three sides may add up to. Each tap has a bit, and the last bit is never set.
pub const MOST_TAPS: i32 = 31;

/// What a lane keeps of a window.
#[derive(Clone, Copy)]
struct Window {
    /// The offset of its corner in the input.
    source: i32,
    /// A bit for each tap along x, then y, then z, which is set if that tap lies inside the input on that axis.
    inside: u32,
}

/// A lane's windows.
type Located = [Window; WINDOWS as usize / 8];

impl Window {
    /// `taps` are the filter's depth, height and width.
    #[inline(always)]
    fn new(input: &Gather, taps: &[i32; 3], number: u32) -> Self {
        let (corner, mut inside) = (input.rows.locate_or_outside(number), 0);
        for axis in 0..3 {
            // The walk along k takes the channels first, and then x, y and z.
            let (dilation, mut tap) = (input.k.steps[3 - axis][1 + axis], taps[axis] as u32);
            while tap > 0 {
                tap = hw::opaque(tap - 1);
                let pixel = corner.pixel[axis].plus((tap as i32).wrapping_mul(dilation));
                inside = inside << 1 | pixel.is_within(input.extents[axis]) as u32;
            }
        }
        Self { source: corner.source, inside }
    }

    /// The bits of one tap.
    #[inline(always)]
    fn bits(&[_, height, width]: &[i32; 3], [x, y, z]: [u32; 3]) -> u32 {
        1u32.wrapping_shl(x)
            | 1u32.wrapping_shl(width as u32 + y)
            | 1u32.wrapping_shl((width + height) as u32 + z)
    }

    /// Every eighth window from number `first`. The lanes of a quad have the same ones, so each locates two for all.
    #[inline(always)]
    unsafe fn of_quad(input: &Gather, taps: &[i32; 3], first: u32) -> Located {
        let lane = hw::thread_index() % WARP;
        let own = |i: u32| Self::new(input, taps, first + 8 * (lane % 4 * 2 + i));
        let own = [own(0), own(1)];
        let mut windows = [own[0]; WINDOWS as usize / 8];
        for i in 0..windows.len() {
            let (Self { source, inside }, owner) = (own[i % 2], lane / 4 * 4 + i as u32 / 2);
            windows[i] =
                Self { source: hw::shuffle(source as u32, owner) as i32, inside: hw::shuffle(inside, owner) };
        }
        windows
    }
}

/// The windows are operand `INPUT_SIDE`. The epilogue stores along `b`, so that side suits a channels-first output.
pub struct Narrow<F, const INPUT_SIDE: usize>(PhantomData<F>);

impl<F: Format, const INPUT_SIDE: usize> Narrow<F, INPUT_SIDE>
where
    F::Element: Float<Accumulator = f32>,
{
    const FILTER_SIDE: usize = SIDE_A + SIDE_B - INPUT_SIDE;
    const TILE: [u32; 2] = if INPUT_SIDE == SIDE_A { [WINDOWS, FILTERS] } else { [FILTERS, WINDOWS] };
    const VECTOR: u32 = F::Element::PER_VECTOR as u32;

    #[inline(always)]
    unsafe fn load(from: Global<F::Element>, is_inside: bool) -> Words {
        let words = Global::<Wide>::new(from.address()).load_if(is_inside).0;
        if F::MMA_TYPE == MmaType::Tf32 {
            Tf32::nudged(words)
        } else {
            words
        }
    }

    /// Each vector holds a lane's share of two `mma`s.
    #[inline(always)]
    unsafe fn multiply(accumulators: &mut [f32], a: &[Words], b: &[Words]) {
        let tiles = a.len() / 2 * b.len();
        for index in 0..2 * tiles {
            let (step, i, j) = (index / tiles * 2, index % tiles / b.len(), index % b.len());
            let (upper, lower, first) = (&a[2 * i], &a[2 * i + 1], 4 * (i * Self::TILE[1] as usize / 8 + j));
            let fragment = [upper[step], lower[step], upper[step + 1], lower[step + 1]];
            hw::mma(F::MMA_TYPE, &mut accumulators[first..first + 4], fragment, [b[j][step], b[j][step + 1]]);
        }
    }

    /// Multiplies the work tile's windows by its first `8 * EIGHTS` filters, of which so many exist. It loads `DEPTH`
    /// k-iterations before it multiplies any, since waiting for loads is most of a warp's time.
    #[inline(always)]
    unsafe fn mainloop<const EIGHTS: usize, const DEPTH: usize>(
        p: &ImplicitParams,
        work: &WorkTile,
        located: &Located,
        filters: u32,
        accumulators: &mut [f32],
    ) {
        let (input, gather, lane) =
            (&p.gathers[INPUT_SIDE], &p.gathers[Self::FILTER_SIDE], hw::thread_index() % WARP);
        // The filters have no padding, so an offset is all that each needs. Those past the last repeat it.
        let mut offsets = [0; EIGHTS];
        for i in 0..EIGHTS {
            let filter = [work.row, work.column][Self::FILTER_SIDE] as u32
                + (8 * i as u32 + lane / 4).min(filters - 1);
            offsets[i] = whole(gather.rows.at(([filter, 0, 0], 0)).source);
        }
        let first =
            |gather: &Gather| Global::new(hw::opaque_address(gather.group::<F::Element>(work).address()));
        let (first_pixel, first_weight) = (first(input), first(gather));

        let (mut first_k, end) = (work.k_start as u32, work.k_start as u32 + work.k_len);
        while first_k < end {
            let (mut windows, mut weights) =
                ([[[0; 4]; WINDOWS as usize / 8]; DEPTH], [[[0; 4]; EIGHTS]; DEPTH]);
            for ahead in 0..DEPTH {
                let k = first_k + ahead as u32 * Self::TRAITS.tile.k + lane % 4 * Self::VECTOR;
                let along_k @ ([_, x, y], z) = input.k.extents.coordinates(k);
                let bits = if k < end { Window::bits(&gather.extents, [x, y, z]) } else { u32::MAX };
                let (in_window, in_filter) =
                    (whole(input.k.at(along_k).source), whole(gather.k.at(along_k).source));
                for i in 0..located.len() {
                    let from = first_pixel.offset(located[i].source.wrapping_add(in_window).into());
                    windows[ahead][i] = Self::load(from, !located[i].inside & bits == 0);
                }
                for i in 0..EIGHTS {
                    let from = first_weight.offset(offsets[i].wrapping_add(in_filter).into());
                    weights[ahead][i] = Self::load(from, k < end);
                }
            }
            for ahead in 0..DEPTH {
                if INPUT_SIDE == SIDE_A {
                    Self::multiply(accumulators, &windows[ahead], &weights[ahead]);
                } else {
                    Self::multiply(accumulators, &weights[ahead], &windows[ahead]);
                }
            }
            first_k = hw::opaque(first_k + DEPTH as u32 * Self::TRAITS.tile.k);
        }
    }
}

/// Keeps the compiler from taking a sum apart, and adding its terms again for each load.
#[inline(always)]
fn whole(offset: i32) -> i32 {
    hw::opaque(offset as u32) as i32
}

impl<F: Format, const INPUT_SIDE: usize> Kernel for Narrow<F, INPUT_SIDE>
where
    F::Element: Float<Accumulator = f32>,
{
    type Params = ImplicitParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits {
        mma_type: Some(F::MMA_TYPE),
        tiles_per_block: WARPS,
        ..GemmTraits::plain(
            Mainloop::Narrow,
            F::Element::DTYPE,
            Self::TILE[0],
            Self::TILE[1],
            4 * Self::VECTOR,
        )
    };
    const THREADS: u32 = WARPS * WARP;
    const SHARED_BYTES: u32 = WARPS * PIECE * 4;

    #[inline(always)]
    unsafe fn run(p: &ImplicitParams) {
        let (warp, lane, schedule) = (hw::thread_index() / WARP, hw::thread_index() % WARP, &p.gemm.schedule);
        let place = hw::block_index() * WARPS + warp;
        if place >= schedule.work_tiles {
            return;
        }
        // A group has only a part of each cache line, so a block's warps take neighbouring groups.
        let index = schedule.outer_axis_first(place);
        let work = schedule.work_tile(index, Self::TILE);
        let (input, taps) = (&p.gathers[INPUT_SIDE], &p.gathers[Self::FILTER_SIDE].extents);
        let (corner, sizes) = ([work.row, work.column], [schedule.m, schedule.n]);
        let located =
            Window::of_quad(input, taps, input.row_number(&work, corner[INPUT_SIDE] as u32) + lane / 4);
        let filters = remaining(corner[Self::FILTER_SIDE], sizes[Self::FILTER_SIDE], FILTERS);
        let mut accumulators = [0.0; (WINDOWS * FILTERS / WARP) as usize];
        // Half the filters leave registers for twice the loads.
        if filters <= 16 {
            Self::mainloop::<2, 2>(p, &work, &located, filters, &mut accumulators);
        } else {
            Self::mainloop::<4, 1>(p, &work, &located, filters, &mut accumulators);
        }
        // Locating the work tile again, from an index that the compiler cannot see, frees its registers in the
        // mainloop.
        let work = schedule.work_tile(hw::opaque(index), Self::TILE);
        WarpTile::new(&accumulators, Self::TILE[1], &work, 0, 0)
            .store::<F::Element>(&p.gemm, Shared::base().at(warp * PIECE));
    }
}
