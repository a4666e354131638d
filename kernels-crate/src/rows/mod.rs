//! Kernels in which each element's result depends on its whole row: softmax, the norms, and scans.
//!
//! A *row* is the elements along one axis, with any stride. A [thread group](group) shares a row out in
//! [slots](mod@line) of one vector each. Softmax and the norms [keep the row](resident) in shared memory between their
//! passes, so they read it once. A [scan] streams through a row of any length.

pub mod catalog;
pub mod group;
pub mod line;
pub mod norm;
pub mod params;
pub mod resident;
pub mod scan;
pub mod softmax;
pub mod turns;

/// A block may have fewer.
pub const MOST_THREADS: u32 = 1024;
/// The slots that a thread loads before it uses any.
pub const BATCH: usize = 4;
