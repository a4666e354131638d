//! An element-wise closure. A block takes a run of [sheets](super::sheet).

use super::entry;
use super::sheet::{COORDINATES, Evaluator, Shape, Sheets};
use warpfold_kernels::hw;
use warpfold_kernels::index::Layout;
use warpfold_kernels::kernel::{Entry, Kernel};
use warpfold_kernels::late_bound::late_bound;

pub static MAP: &[Entry<MapParams, ()>] = &[entry::<Map>("native_map")];

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MapParams {
    pub sheets: Sheets,
    pub planes: Layout<COORDINATES>,
    pub sheets_per_block: u64,
}

late_bound!(MapParams: sheets);

impl MapParams {
    pub fn sheet_count(&self) -> u64 {
        let Shape { columns, rows } = self.sheets.counts();
        columns * rows * self.planes.len
    }
}

struct Map;

impl Kernel for Map {
    type Params = MapParams;
    type Traits = ();
    const TRAITS: () = ();
    const THREADS: u32 = 1;

    unsafe fn run(p: &MapParams) {
        let (first, Shape { columns, rows }) =
            (u64::from(hw::block_index()) * p.sheets_per_block, p.sheets.counts());
        // SAFETY: the launch is running, and each sheet is one block's.
        unsafe {
            let mut evaluator = Evaluator::new(&p.sheets);
            for sheet in first..p.sheet_count().min(first + p.sheets_per_block) {
                evaluator.run(
                    &p.planes.offsets(sheet / columns / rows),
                    sheet % columns,
                    sheet / columns % rows,
                );
            }
        }
    }
}
