//! The running thread's place in its grid.

use crate::Cause;
use crate::cluster::Thread;

/// Its index in its block.
#[inline]
pub fn index() -> u32 {
    Thread::with(|thread| thread.index)
}

/// Its block's index in the grid.
#[inline]
pub fn block_index() -> u32 {
    Thread::with(|thread| thread.cluster.first_block + thread.rank)
}

/// The blocks in the grid.
#[inline]
pub fn grid_size() -> u32 {
    Thread::with(|thread| thread.cluster.grid)
}

/// Its block's index in its cluster.
#[inline]
pub fn cluster_rank() -> u32 {
    Thread::with(|thread| thread.rank)
}

/// Ends the launch with a [`Cause::Trap`].
#[cold]
pub fn trap(why: String) -> ! {
    Thread::with(|thread| thread.fail(Cause::Trap(why)))
}
