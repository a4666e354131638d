//! Cuts a product into work tiles: one tile of one output matrix, over one split of k.
//!
//! *Split-K* gives several blocks the same outputs and different stretches of k, where there are too few tiles to fill
//! the device. Each stores partial sums, and [`split_k`](super::split_k) adds them up.

use super::epilogue::Vec4;
use super::BATCH_AXES;
use crate::index::FastDivmod32;

/// Work tiles are numbered down a *raster group* of tile rows, and then across it, before the next group. With this
/// many rows, the tiles in flight at once form a square rather than a long row, and share more of their operands in L2.
pub const SQUARE_RASTER: u32 = 16;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Schedule {
    pub m: u64,
    pub n: u64,
    pub k: u64,
    /// Below 2^31, and a multiple of the tile's k.
    pub k_per_split: u32,
    pub work_tiles: u32,
    tiles: FastDivmod32,
    splits: FastDivmod32,
    first_batch_axis: FastDivmod32,
    group_tiles: FastDivmod32,
    /// The base-2 logarithm of a raster group's rows.
    raster_bits: u32,
    full_groups: u32,
    last_group_rows: FastDivmod32,
}

#[derive(Clone, Copy)]
pub struct WorkTile {
    pub batch: [u64; BATCH_AXES],
    pub split: u32,
    /// The tile's corner.
    pub row: u64,
    pub column: u64,
    pub k_start: u64,
    pub k_len: u32,
}

impl WorkTile {
    /// The tile's first four outputs.
    #[inline(always)]
    pub fn corner(&self) -> Vec4 {
        Vec4 {
            batch: self.batch,
            split: self.split,
            row: self.row,
            column: self.column,
            len: 4,
            is_upright: false,
        }
    }

    /// Number `index` of so many `slices` of its k, each of which starts on a multiple of `unit`. It may be empty.
    #[inline(always)]
    pub fn slice(&self, index: u32, slices: u32, unit: u32) -> Self {
        let each = (self.k_len + slices * unit - 1) / (slices * unit) * unit;
        Self {
            k_start: self.k_start + (index * each) as u64,
            k_len: self.k_len.saturating_sub(index * each).min(each),
            ..*self
        }
    }
}

impl Schedule {
    /// For the host. `None` if there would be more work tiles than a grid has blocks. The `raster` is a power of two.
    pub fn new(
        [m, n, k]: [u64; 3],
        batch: [u64; BATCH_AXES],
        tile: [u32; 2],
        k_per_split: u32,
        raster: u32,
    ) -> Option<Self> {
        let count = |len: u64, each: u32| (len + each as u64 - 1) / each as u64;
        let (rows, columns, splits) = (count(m, tile[0]), count(n, tile[1]), count(k, k_per_split));
        let factors = [columns, splits, batch[0], batch[1]];
        let work_tiles = i32::try_from(factors.into_iter().try_fold(rows, u64::checked_mul)?).ok()? as u32;
        let (rows, columns) = (rows as u32, columns as u32);
        Some(Self {
            m,
            n,
            k,
            k_per_split,
            work_tiles,
            tiles: FastDivmod32::new(rows * columns),
            splits: FastDivmod32::new(splits as u32),
            first_batch_axis: FastDivmod32::new(batch[0] as u32),
            group_tiles: FastDivmod32::new(raster.min(rows) * columns),
            raster_bits: raster.trailing_zeros(),
            full_groups: rows / raster,
            last_group_rows: FastDivmod32::new((rows % raster).max(1)),
        })
    }

    pub fn splits(&self) -> u32 {
        self.splits.get()
    }

    /// The number of the work tile that comes at this `place`, if they are taken along the outer batch axis first.
    #[inline(always)]
    pub fn outer_axis_first(&self, place: u32) -> u32 {
        let each = self.tiles.get() * self.splits.get() * self.first_batch_axis.get();
        if each == self.work_tiles {
            return place;
        }
        let outer = (self.work_tiles / each.max(1)).max(1);
        place % outer * each + place / outer
    }

    /// Work tile number `index`, for the `tile` that the schedule was made with.
    #[inline(always)]
    pub fn work_tile(&self, index: u32, tile: [u32; 2]) -> WorkTile {
        let (rest, tile_index) = self.tiles.divmod(index);
        let (matrix, split) = self.splits.divmod(rest);
        let (outer, inner) = self.first_batch_axis.divmod(matrix);
        let (group, within) = self.group_tiles.divmod(tile_index);
        let (column, row) = if group < self.full_groups {
            (within >> self.raster_bits, within & ((1 << self.raster_bits) - 1))
        } else {
            self.last_group_rows.divmod(within)
        };
        let k_start = split as u64 * self.k_per_split as u64;
        WorkTile {
            batch: [inner as u64, outer as u64],
            split,
            row: ((group << self.raster_bits) + row) as u64 * tile[0] as u64,
            column: column as u64 * tile[1] as u64,
            k_start,
            k_len: (self.k - k_start).min(self.k_per_split as u64) as u32,
        }
    }
}
