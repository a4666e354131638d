//! The legal ways to run a product.

use super::gathered::Feed;
use super::launch::partial_bytes;
use super::pieces::{Cutter, Pieces};
use super::product::{A, B, Extents, K};
use super::{Precision, Product, hopper};
use crate::plan::chains::Sums;
use crate::plan::{MOST_BLOCKS, Plan};
use warpfold_kernels::catalog::{
    FMA, GEMV, HOPPER, HOPPER_F64, IMPLICIT_FMA, IMPLICIT_HOPPER_F64, IMPLICIT_MMA, LADDER, MMA, SKINNY,
};
use warpfold_kernels::conv::implicit::ImplicitParams;
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::format::STEP_BYTES;
use warpfold_kernels::gemm::hopper::HopperParams;
use warpfold_kernels::gemm::hopper::store::StoreMode;
use warpfold_kernels::gemm::{GemmParams, GemmTraits, Mainloop};
use warpfold_kernels::hw::MmaType;
use warpfold_kernels::kernel::{Entry, EntryPoint};

/// A kernel counts k in 32 bits, and TMA counts every axis so.
const LONGEST_AXIS: u64 = 1 << 30;

/// A row of any of the catalog's tables of products.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub point: &'static EntryPoint,
    pub traits: GemmTraits,
    pub entry: KernelEntry,
}

#[derive(Clone, Copy)]
pub enum KernelEntry {
    Plain(&'static Entry<GemmParams, GemmTraits>),
    Implicit(&'static Entry<ImplicitParams, GemmTraits>),
    /// It takes either kind of product.
    Hopper(&'static Entry<HopperParams, GemmTraits>),
}

pub fn kernels() -> impl Iterator<Item = Kernel> {
    fn rows<P>(
        table: impl IntoIterator<Item = &'static Entry<P, GemmTraits>>,
        entry: fn(&'static Entry<P, GemmTraits>) -> KernelEntry,
    ) -> impl Iterator<Item = Kernel>
    where
        P: 'static,
    {
        table.into_iter().map(move |row| Kernel { point: &row.point, traits: row.traits, entry: entry(row) })
    }
    rows([FMA, GEMV, SKINNY, MMA, HOPPER_F64, LADDER].into_iter().flatten(), KernelEntry::Plain)
        .chain(rows(HOPPER, KernelEntry::Hopper))
        .chain(rows(
            [IMPLICIT_MMA, IMPLICIT_HOPPER_F64, IMPLICIT_FMA].into_iter().flatten(),
            KernelEntry::Implicit,
        ))
}

/// The ways to feed an implicit GEMM on this device.
pub fn feeds(plan: &Plan, dtype: DType, precision: Precision) -> Vec<Feed> {
    let gathers = |kernel: &Kernel| !matches!(kernel.entry, KernelEntry::Plain(_));
    let able = kernels().filter(|kernel| gathers(kernel) && kernel.computes(plan, dtype, precision));
    let mut feeds: Vec<Feed> = able.map(|kernel| Feed::of(&kernel.traits)).collect();
    feeds.dedup();
    feeds
}

impl Kernel {
    /// The rows and columns of one work tile: a whole cluster's.
    pub fn cluster_tile(&self) -> [u32; 2] {
        [self.traits.tile[0] * self.point.cluster, self.traits.tile[1]]
    }

    /// The blocks' tiles in a product with these extents.
    pub fn tiles(&self, &[m, n, _, inner, outer]: &Extents) -> u64 {
        let [rows, columns] = self.cluster_tile().map(u64::from);
        m.div_ceil(rows) * n.div_ceil(columns) * inner * outer * u64::from(self.point.cluster)
    }

    /// The k of one k-iteration of its mainloop.
    fn block_k(&self) -> u64 {
        self.traits.tile[2].into()
    }

    /// The additions that a k-iteration makes to the [chain](crate::plan::chains) of each accumulator.
    fn additions_per_iteration(&self) -> u64 {
        let terms_per_addition = match (self.traits.mainloop, self.traits.mma_type) {
            // These compensate.
            (Mainloop::Dots | Mainloop::Axpy, _) => return 0,
            // Its four warps share out k.
            (Mainloop::Skinny, _) => 4,
            // Split f32 adds once for 32 terms, but its FMA fallback has the same splits and adds once for each. This
            // holds the fallback to four times the bound, and leaves a layer of a thousand channels unsplit.
            _ if self.traits.terms > 1 => 4,
            // The tensor cores round after each term of `f64`.
            (_, None | Some(MmaType::F64)) => 1,
            (_, Some(mma_type)) => STEP_BYTES / mma_type.bytes(),
        };
        self.block_k() / u64::from(terms_per_addition)
    }

    /// The most k that one work tile may sum.
    fn longest_k(&self, plan: &Plan) -> u64 {
        let iterations = plan.chain_bound.and_then(|bound| bound.checked_div(self.additions_per_iteration()));
        iterations.map_or(LONGEST_AXIS, |iterations| iterations * self.block_k())
    }

    fn computes(&self, plan: &Plan, dtype: DType, precision: Precision) -> bool {
        let is_accurate = match precision {
            Precision::Ieee => self.traits.mma_type.is_none(),
            Precision::Full => self.traits.mma_type != Some(MmaType::Tf32),
            Precision::Tf32 => true,
        };
        self.traits.dtype == dtype && is_accurate && plan.properties.can_run(self.point)
    }

    /// Whether it can do a product, once any operand that it cannot load has been packed.
    pub fn suits(&self, plan: &Plan, product: &Product) -> bool {
        let GemmTraits { mainloop, access, .. } = self.traits;
        let can_load = match (self.entry, &product.gathered) {
            (KernelEntry::Plain(_), Some(_)) | (KernelEntry::Implicit(_), None) => false,
            (_, gathered) => {
                gathered.as_ref().is_none_or(|gathered| gathered.0.feed == Feed::of(&self.traits))
            }
        };
        let shape_suits = || match mainloop {
            Mainloop::Fma => {
                access == 1 || [A, B].iter().all(|&side| product.is_in_vectors_of(side, access.into()))
            }
            Mainloop::Dots | Mainloop::Axpy => product.m.len == 1,
            Mainloop::Skinny => product.n.len == 1 || product.n.strides[B] == 1,
            Mainloop::Mma | Mainloop::Unstaged => true,
            Mainloop::Ladder => plan.preference.kernel == Some(self.point.name),
            Mainloop::Hopper => {
                product.extents().iter().all(|&len| len <= LONGEST_AXIS / 2)
                    && (product.pixels().is_none() || hopper::store_mode(product) == StoreMode::Pixels)
            }
        };
        can_load && self.computes(plan, product.dtype, product.precision) && shape_suits()
    }
}

/// One legal way to run a product.
#[derive(Clone, Copy)]
pub struct Configuration<'a> {
    /// The product as it was given, or transposed.
    pub product: &'a Product,
    pub kernel: Kernel,
    pub pieces: Pieces,
    /// The stretch of k that one work tile sums.
    pub k_per_split: u64,
}

impl Configuration<'_> {
    pub fn splits(&self) -> u64 {
        self.pieces.extents[K].div_ceil(self.k_per_split)
    }

    /// With k cut into about so many splits.
    pub fn split(&self, splits: u64) -> Self {
        let k_per_split = self.pieces.extents[K].div_ceil(splits).next_multiple_of(self.kernel.block_k());
        Self { k_per_split: k_per_split.min(LONGEST_AXIS), ..*self }
    }

    /// Those of one piece.
    pub fn sums(&self, plan: &Plan) -> Sums {
        let Self { product, kernel, pieces, .. } = self;
        // Partial sums are a matrix, which the pixels of an image are not.
        let room = if product.pixels().is_some() { 0 } else { plan.scratch_left() - pieces.scratch_bytes };
        let work_tiles = kernel.tiles(&pieces.extents);
        Sums {
            steps: pieces.extents[K].div_ceil(kernel.block_k()),
            additions_per_step: kernel.additions_per_iteration(),
            work_tiles,
            slots: (plan.properties.multiprocessors * plan.properties.resident_blocks(kernel.point)).into(),
            most_splits: (room / partial_bytes(product.dtype, &pieces.extents))
                .min(MOST_BLOCKS / work_tiles)
                .max(1),
        }
    }
}

/// Each kernel that suits a product, with up to seven counts of splits.
pub fn legal<'a>(plan: &Plan, product: &'a Product) -> Vec<Configuration<'a>> {
    let (mut options, room) = (Vec::new(), plan.scratch_left());
    let multiprocessors = u64::from(plan.properties.multiprocessors);
    for kernel in kernels().filter(|kernel| kernel.suits(plan, product)) {
        let cutter = Cutter::new(product, kernel);
        for pieces in
            cutter.cuts(room).filter_map(|pieces| cutter.launchable(pieces, room, kernel.longest_k(plan)))
        {
            let unsplit = Configuration { product, kernel, pieces, k_per_split: pieces.extents[K] };
            let sums @ Sums { slots, .. } = unsplit.sums(plan);
            // Splits that just fill a part of the device, or whole waves.
            let mut filling =
                [0, multiprocessors / 2, multiprocessors, 2 * multiprocessors, slots, 2 * slots, 3 * slots];
            filling.sort_unstable();
            let mut previous = 0;
            for splits in filling
                .into_iter()
                .filter_map(|work_tiles| sums.splits(plan, work_tiles / sums.work_tiles).ok())
            {
                let option = unsplit.split(splits);
                if std::mem::replace(&mut previous, option.splits()) != option.splits() {
                    options.push(option);
                }
            }
        }
    }
    options
}
