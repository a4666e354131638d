//! Clusters and transaction barriers: sm_90a.

use crate::hw::Words;
use core::arch::asm;

/// Whether this kernel is compiled for a card that has clusters.
pub const HAS_CLUSTERS: bool = cfg!(feature = "sm90a");

/// This block's place in its cluster.
#[inline(always)]
pub fn cluster_rank() -> u32 {
    let rank;
    // SAFETY: reads a special register.
    unsafe { asm!("mov.u32 {}, %cluster_ctarank;", out(reg32) rank, options(pure, nomem, nostack)) };
    rank
}

/// Waits for the whole cluster, and orders its shared-memory accesses.
#[inline(always)]
pub unsafe fn sync_cluster() {
    asm!("barrier.cluster.arrive; barrier.cluster.wait;");
}

/// Waits for the whole cluster, and orders nothing but [`publish_barriers`]. That spares a fence on all of memory.
#[inline(always)]
pub unsafe fn meet_cluster() {
    asm!("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
}

/// Waits for the four warps of this warpgroup, and orders their shared-memory accesses.
#[inline(always)]
pub unsafe fn sync_warpgroup() {
    // Barrier 0 is the whole block's.
    asm!("bar.sync {}, 128;", in(reg32) 1 + super::thread_index() / 128);
}

/// The word with this shared address in block `rank` of the cluster.
#[inline(always)]
pub unsafe fn load_shared_in(rank: u32, address: u32) -> u32 {
    let word;
    asm!("{{ .reg .b32 at; mapa.shared::cluster.u32 at, {1}, {2}; ld.shared::cluster.b32 {0}, [at]; }}",
        out(reg32) word, in(reg32) address, in(reg32) rank);
    word
}

/// Waits until the launch before this one is done and its stores can be seen, then lets the launch after this one set
/// itself up. A kernel with [programmatic dependent launch](crate::kernel::Kernel::DEPENDENT_LAUNCH) calls it before it
/// touches global memory.
#[inline(always)]
pub unsafe fn grid_dependency_wait() {
    asm!("griddepcontrol.wait; griddepcontrol.launch_dependents;");
}

/// `setmaxnreg` takes only a literal.
macro_rules! set_registers {
    ($way:literal, $count:ident: $($known:literal)|*) => {
        match $count {
            $($known => asm!(concat!("setmaxnreg.", $way, ".sync.aligned.u32 ", $known, ";")),)*
            _ => unreachable!("this count is not in the list"),
        }
    };
}

/// Each thread of the warpgroup goes `from` the registers that it has `to` fewer.
#[inline(always)]
pub unsafe fn donate_registers(_from: u32, to: u32) {
    set_registers!("dec", to: 32 | 56 | 72 | 104);
}

/// The same to more, once another warpgroup has donated them.
#[inline(always)]
pub unsafe fn claim_registers(_from: u32, to: u32) {
    set_registers!("inc", to: 160 | 200 | 216 | 224 | 232);
}

/// Makes an 8-byte barrier whose phases each take `members` arrivals.
#[inline(always)]
pub unsafe fn barrier_init(barrier: u32, members: u32) {
    asm!("mbarrier.init.shared::cta.b64 [{}], {};", in(reg32) barrier, in(reg32) members);
}

/// Lets the cluster see this thread's new barriers, after the next barrier of threads.
#[inline(always)]
pub unsafe fn publish_barriers() {
    asm!("fence.mbarrier_init.release.cluster;");
}

/// Arrives, and makes the phase also wait for `bytes` of copies.
#[inline(always)]
pub unsafe fn barrier_expect(barrier: u32, bytes: u32) {
    asm!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};", in(reg32) barrier, in(reg32) bytes);
}

#[inline(always)]
pub unsafe fn barrier_arrive(barrier: u32) {
    asm!("mbarrier.arrive.shared::cta.b64 _, [{}];", in(reg32) barrier);
}

/// Arrives at the barrier with this address in block `rank` of the cluster.
#[inline(always)]
pub unsafe fn barrier_arrive_in(rank: u32, barrier: u32) {
    asm!("{{ .reg .b32 at; mapa.shared::cluster.u32 at, {}, {}; mbarrier.arrive.shared::cluster.b64 _, [at]; }}",
        in(reg32) barrier, in(reg32) rank);
}

/// Waits for the end of the phase with this parity. A new barrier counts as having ended a phase of parity 1.
#[inline(always)]
#[allow(named_asm_labels)] // The braces scope the label.
pub unsafe fn barrier_wait(barrier: u32, parity: u32) {
    asm!("{{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [{}], {}; @!p bra AGAIN; }}",
        in(reg32) barrier, in(reg32) parity);
}

/// Orders this thread's ordinary shared-memory accesses before later ones by TMA.
#[inline(always)]
pub unsafe fn fence_async_proxy() {
    asm!("fence.proxy.async.shared::cta;");
}

/// The reverse of [`load_matrices`](crate::hw::load_matrices).
#[inline(always)]
pub unsafe fn store_matrices(address: u32, [a, b, c, d]: Words, transpose: bool) {
    macro_rules! store {
        ($form:literal) => {
            asm!(concat!("stmatrix.sync.aligned.m8n8.x4", $form, ".shared.b16 [{}], {{{}, {}, {}, {}}};"),
                in(reg32) address, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d)
        };
    }
    if transpose {
        store!(".trans");
    } else {
        store!("");
    }
}

/// The generic address of the parameter of the entry point `$name`, for use inside it.
#[macro_export]
macro_rules! parameter_address {
    ($name:ident) => {{
        let address: u64;
        core::arch::asm!(concat!("mov.u64 {0}, ", stringify!($name), "_param_0; cvta.param.u64 {0}, {0};"),
            out(reg64) address, options(pure, nomem, nostack));
        address
    }};
}
