//! Cuts a product into pieces, until its packed operands and partial sums fit the scratch limit, and its work tiles a grid.

use super::hopper;
use super::launch::{self, Fallback, partial_bytes};
use super::options::{Configuration, Kernel};
use super::pack::{Packing, pack};
use super::product::{A, B, EXTENTS, Extents, K, Product};
use crate::plan::{MOST_BLOCKS, Plan, Planned, SCRATCH_ALIGNMENT, Tensor, axes, count_pieces, fill};
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::Mainloop;
use warpfold_kernels::hw::MmaType;

/// Pieces of m, n and k are multiples of this, which keeps an operand that is used in place aligned.
const LEAST_SIDE: u64 = 8;

/// How a product is cut up. Most are one piece.
#[derive(Clone, Copy)]
pub struct Pieces {
    /// Of each piece but those at the far edges.
    pub extents: Extents,
    /// For `a` and `b`: the bytes of a packed piece, or 0 if the operand is used in place.
    pub packed_bytes: [u64; 2],
    /// For `a` and `b`: whether the kernel will find k along the lines.
    pub k_major: [bool; 2],
    /// Of the sums that carry from piece to piece along k. It is 0 if k is whole, or if they carry in the output.
    sums_bytes: u64,
    pub scratch_bytes: u64,
}

/// A product, and what a kernel needs done to its operands.
pub struct Cutter<'a> {
    product: &'a Product,
    kernel: Kernel,
    /// For `a` and `b`.
    packs: [bool; 2],
    k_major: [bool; 2],
}

impl<'a> Cutter<'a> {
    pub fn new(product: &'a Product, kernel: Kernel) -> Self {
        let traits = &kernel.traits;
        // `wgmma` cannot transpose TF32, and takes only `a` from registers.
        let b_must_be_k_major = traits.mainloop == Mainloop::Hopper && traits.mma_type == Some(MmaType::Tf32);
        let matrices = [A, B].map(|side| product.input(side));
        let k_major = [matrices[A].k_major, matrices[B].k_major || b_must_be_k_major];
        let packs = [A, B].map(|side| match traits.mainloop {
            _ if product.gathered.is_some() => false,
            Mainloop::Mma => !matrices[side].vectors,
            Mainloop::Hopper => {
                traits.terms > 1
                    || k_major[side] != matrices[side].k_major
                    || !hopper::can_load(product, side)
            }
            _ => false,
        });
        Self { product, kernel, packs, k_major }
    }

    pub fn whole(&self) -> Pieces {
        self.pieces(self.product.extents(), false)
    }

    fn pieces(&self, extents: Extents, carries_in_output: bool) -> Pieces {
        let Self { product, kernel, packs, k_major } = *self;
        let packed = |side: usize| Packing::new(product, &kernel, side, k_major[side], &extents).bytes();
        let packed_bytes = [A, B].map(|side| if packs[side] { packed(side) } else { 0 });
        let carries_in_scratch = extents[K] < product.k.len && !carries_in_output;
        let sums_bytes = if carries_in_scratch { partial_bytes(product.dtype, &extents) } else { 0 };
        let scratch_bytes = match packs {
            [false, false] => sums_bytes.next_multiple_of(SCRATCH_ALIGNMENT),
            // Each of the three may be padded, and a split has its fallback flag.
            _ => packed_bytes.into_iter().fold(sums_bytes + 4 * SCRATCH_ALIGNMENT, u64::saturating_add),
        };
        Pieces { extents, packed_bytes, k_major, sums_bytes, scratch_bytes }
    }

    /// The cuts for packing that fit `room` and are worth an estimate. `a` is packed again for each piece of `b`, so
    /// those may do better to be the longer.
    pub fn cuts(&self, room: u64) -> impl Iterator<Item = Pieces> + use<> {
        let square = self.cut(room, 1);
        let is_cut = square.extents[B] < self.product.n.len;
        let both = [square].into_iter().chain(is_cut.then(|| self.cut(room, 4)));
        both.filter(move |pieces| pieces.scratch_bytes <= room)
    }

    /// The largest pieces whose packed operands fit `room`, with some left for partial sums. They are about `aspect`
    /// times as wide as they are tall.
    fn cut(&self, room: u64, aspect: u64) -> Pieces {
        let mut pieces = self.whole();
        while pieces.scratch_bytes > room - room / 32 {
            let extents @ [m, n, k, ..] = pieces.extents;
            let carries = k < self.product.k.len;
            // Cutting a batch costs nothing, and cutting k costs the most.
            let gain = |axis: usize| match axis {
                K => k / 4,
                A if self.packs[A] || carries => m.saturating_mul(aspect),
                B if self.packs[B] || carries => n,
                A | B => 0,
                _ => u64::MAX,
            };
            let Some(smaller) = halved(extents, gain) else { break };
            pieces = self.pieces(smaller, false);
        }
        pieces
    }

    /// Cuts `pieces` further, if need be, until each can be one launch in which no work tile sums more than `longest_k`.
    pub fn launchable(&self, mut pieces: Pieces, room: u64, longest_k: u64) -> Option<Pieces> {
        let output_can_carry = self.product.out_dtype == self.product.dtype.accumulator();
        loop {
            let (extents, splits) = (pieces.extents, pieces.extents[K].div_ceil(longest_k));
            let (tiles, one_split) =
                (self.kernel.tiles(&extents), partial_bytes(self.product.dtype, &extents));
            let partials = if splits > 1 { splits.saturating_mul(one_split) } else { 0 };
            if tiles.saturating_mul(splits) <= MOST_BLOCKS
                && pieces.scratch_bytes.saturating_add(partials) <= room
            {
                return Some(pieces);
            }
            if self.product.gathered.is_some() {
                return None;
            }
            // Rounds over all the outputs keep more of the device busy than pieces of the outputs do.
            let cuts_k = splits > 1 && (output_can_carry || one_split <= room / 2);
            let gain = |axis: usize| match axis {
                _ if cuts_k => u64::from(axis == K),
                K => 0,
                _ => extents[axis],
            };
            pieces = self.pieces(halved(extents, gain)?, output_can_carry);
        }
    }
}

/// With the axis halved that gains the most, unless none can be cut to any gain.
fn halved(mut extents: Extents, gain: impl Fn(usize) -> u64) -> Option<Extents> {
    let least = |axis: usize| if axis > K { 1 } else { LEAST_SIDE };
    let axis = (0..EXTENTS)
        .filter(|&axis| extents[axis] > least(axis) && gain(axis) > 0)
        .max_by_key(|&axis| gain(axis))?;
    let unit = if axis <= K && extents[axis] > 512 { 256 } else { least(axis) };
    extents[axis] = extents[axis].div_ceil(2).next_multiple_of(unit);
    Some(extents)
}

impl Pieces {
    /// A piece may pack two operands, multiply them on tensor cores and on FMA, and add up partial sums.
    pub fn most_launches(&self, product: &Product) -> u64 {
        let packs = self.packed_bytes.iter().filter(|&&bytes| bytes > 0).count() as u64;
        count_pieces(product.extents(), self.extents).saturating_mul(2 + 2 * packs)
    }
}

pub fn multiply(plan: &mut Plan, option: &Configuration) -> Planned {
    let Configuration { product, kernel, pieces, k_per_split } = option;
    let is_split = kernel.traits.terms > 1;
    let [a, b, sums, fallback_flag] =
        [pieces.packed_bytes[A], pieces.packed_bytes[B], pieces.sums_bytes, 4 * u64::from(is_split)]
            .map(|bytes| plan.reserve(bytes));
    if is_split {
        fill(plan, &Tensor::row_major(fallback_flag, DType::I32, &[]), &[0; 4])?;
    }
    let whole = product.extents();
    plan.check_launches(count_pieces(whole, pieces.extents))?;
    // Where in each operand the piece now in scratch starts, so that one is not packed twice in a row.
    let mut held = [None; 2];
    for corner in axes::corners([0; EXTENTS], &[K, A, B, K + 1, K + 2], whole, pieces.extents) {
        let mut original = product.part(&corner, &pieces.extents);
        let (is_first, is_last) = (corner[K] == 0, corner[K] + pieces.extents[K] >= whole[K]);
        if pieces.sums_bytes > 0 {
            original.gather_in(sums, is_first, is_last);
        } else {
            original.gather_in_output(is_first, is_last);
        }
        let mut piece = Product { k_major: Some(pieces.k_major), ..original.clone() };
        for (side, address) in [(A, a), (B, b)].into_iter().filter(|&(side, _)| pieces.packed_bytes[side] > 0)
        {
            let packing = Packing::new(product, kernel, side, pieces.k_major[side], &pieces.extents);
            let start: Extents =
                std::array::from_fn(|axis| if packing.strides[axis] == 0 { 0 } else { corner[axis] });
            if held[side].replace(start) != Some(start) {
                pack(plan, &original, side, &packing, address, is_split.then_some(fallback_flag))?;
            }
            piece.addresses[side] = address;
            piece
                .axes_mut()
                .zip(packing.strides)
                .for_each(|(axis, stride)| axis.strides[side] = stride as i64);
            piece.term_strides[side] = packing.term_stride;
        }
        let fallback = is_split.then_some(Fallback { product: &original, fallback_flag });
        launch::multiply(plan, &piece, kernel, *k_per_split, fallback)?;
    }
    Ok(())
}
