//! A thread's place in the grid, and its meetings with other threads.

use core::arch::asm;
use cuda_std::thread;

#[inline(always)]
pub fn thread_index() -> u32 {
    thread::thread_idx_x()
}

#[inline(always)]
pub fn block_index() -> u32 {
    thread::block_idx_x()
}

#[inline(always)]
pub fn grid_size() -> u32 {
    thread::grid_dim_x()
}

/// Waits for the whole block, and orders its shared-memory accesses.
#[inline(always)]
pub unsafe fn sync_threads() {
    thread::sync_threads();
}

/// Waits for the whole warp, and orders its shared-memory accesses.
#[inline(always)]
pub unsafe fn sync_warp() {
    asm!("bar.warp.sync -1;");
}

/// `value`, which is the same in all 32 lanes, in a form that tells ptxas so.
#[inline(always)]
pub unsafe fn uniform(value: u32) -> u32 {
    let first;
    asm!("shfl.sync.idx.b32 {}, {}, 0, 31, -1;", out(reg32) first, in(reg32) value);
    first
}

/// The `word` of the lane whose index is ours xor `mask`. All 32 lanes must call it.
#[inline(always)]
pub unsafe fn shuffle_xor(word: u32, mask: u32) -> u32 {
    let theirs;
    asm!("shfl.sync.bfly.b32 {}, {}, {}, 31, -1;", out(reg32) theirs, in(reg32) word, in(reg32) mask);
    theirs
}

/// The `word` of a lane. All 32 lanes must call it.
#[inline(always)]
pub unsafe fn shuffle(word: u32, lane: u32) -> u32 {
    let theirs;
    asm!("shfl.sync.idx.b32 {}, {}, {}, 31, -1;", out(reg32) theirs, in(reg32) word, in(reg32) lane);
    theirs
}

/// A bit for each lane that has the same `byte` as this one. All 32 lanes must call it. It is eight ballots, since
/// `match.any` needs sm_70 and takes a turn for each distinct value.
#[inline(always)]
pub unsafe fn lanes_matching(byte: u32) -> u32 {
    let mut matching = u32::MAX;
    for bit in 0..8 {
        let alike: u32;
        asm!("{{ .reg .pred p; setp.ne.b32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, -1; @!p not.b32 {0}, {0}; }}",
            out(reg32) alike, in(reg32) byte & 1 << bit);
        matching &= alike;
    }
    matching
}

/// A bit for each lane that votes yes. All 32 lanes must call it.
#[inline(always)]
pub unsafe fn ballot(vote: bool) -> u32 {
    let votes;
    asm!("{{ .reg .pred p; setp.ne.b32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, -1; }}",
        out(reg32) votes, in(reg32) vote as u32);
    votes
}

/// `value`, hidden from the optimiser: a loop up to it is not unrolled.
#[inline(always)]
pub fn opaque(value: u32) -> u32 {
    let hidden;
    // SAFETY: a move between registers.
    unsafe { asm!("mov.b32 {}, {};", out(reg32) hidden, in(reg32) value, options(pure, nomem, nostack)) };
    hidden
}

/// The same for an address. A chain of steps through these stays a chain, where the optimiser would work out every
/// step's offset ahead of the loop, and keep each in two registers.
#[inline(always)]
pub fn opaque_address(address: u64) -> u64 {
    let hidden;
    // SAFETY: a move between registers.
    unsafe { asm!("mov.b64 {}, {};", out(reg64) hidden, in(reg64) address, options(pure, nomem, nostack)) };
    hidden
}

/// The launch's *variant*, which its parameters hold too. The host writes it into the PTX in place of `%variant`, so
/// the driver compiles only the branches that this launch takes.
#[inline(always)]
pub fn variant(_in_params: u32) -> u32 {
    let variant;
    // SAFETY: a move between registers.
    unsafe { asm!("mov.b32 {}, %variant;", out(reg32) variant, options(pure, nomem, nostack)) };
    variant
}
