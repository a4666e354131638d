//! Clusters, transaction barriers and the tensor copy engine (TMA): sm_90a.

use crate::hw::Words;
use core::arch::asm;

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

/// Waits until the launch before this one is done and its stores can be seen, then lets the launch after this
/// one set itself up. A kernel that [overlaps](crate::kernel::Kernel::OVERLAPS) calls it before it touches
/// global memory.
#[inline(always)]
pub unsafe fn follow_previous_launch() {
    asm!("griddepcontrol.wait; griddepcontrol.launch_dependents;");
}

/// The warpgroup gives up all but 40 of each thread's registers.
#[inline(always)]
pub unsafe fn donate_registers() {
    asm!("setmaxnreg.dec.sync.aligned.u32 40;");
}

/// The warpgroup takes 232 registers for each thread. Two can, once a third has donated.
#[inline(always)]
pub unsafe fn claim_registers() {
    asm!("setmaxnreg.inc.sync.aligned.u32 232;");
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

/// Fetches the [`TensorMap`](crate::hw::TensorMap) at `map` ahead of its first use.
#[inline(always)]
pub unsafe fn prefetch_map(map: u64) {
    asm!("prefetch.tensormap [{}];", in(reg64) map);
}

/// Starts to load the box at `corner`, with zeros outside the array, into the first `blocks` blocks of the cluster
/// (or with 1, into this block). In each, its bytes report to `barrier`.
#[inline(always)]
pub unsafe fn tensor_load(to: u32, map: u64, [x, y, z, w]: [u32; 4], barrier: u32, blocks: u32) {
    macro_rules! load {
        ($multicast:literal, $mask:literal $(, $operand:expr)?) => {
            asm!(concat!("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes", $multicast,
                    " [{}], [{}, {{{}, {}, {}, {}}}], [{}]", $mask, ";"),
                in(reg32) to, in(reg64) map, in(reg32) x, in(reg32) y, in(reg32) z, in(reg32) w, in(reg32) barrier,
                $(in(reg16) $operand)?)
        };
    }
    if blocks == 1 {
        load!("", "");
    } else {
        load!(".multicast::cluster", ", {}", (1u16 << blocks) - 1);
    }
}

/// Starts to store the part of a box that is inside the array, as a group of its own. The array's lines must be
/// whole 16-byte pieces: an H100 overwrites the rest of a piece that is only partly inside.
#[inline(always)]
pub unsafe fn tensor_store(from: u32, map: u64, [x, y, z, w]: [u32; 4]) {
    asm!("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [{}, {{{}, {}, {}, {}}}], [{}]; cp.async.bulk.commit_group;",
        in(reg64) map, in(reg32) x, in(reg32) y, in(reg32) z, in(reg32) w, in(reg32) from);
}

/// Waits until all of this thread's stores but the `pending` newest, at most 3, have left shared memory.
#[inline(always)]
pub unsafe fn wait_stores(pending: u32) {
    match pending {
        0 => asm!("cp.async.bulk.wait_group.read 0;"),
        1 => asm!("cp.async.bulk.wait_group.read 1;"),
        2 => asm!("cp.async.bulk.wait_group.read 2;"),
        _ => asm!("cp.async.bulk.wait_group.read 3;"),
    }
}

/// The reverse of [`load_matrices`](crate::hw::load_matrices), with no transpose.
#[inline(always)]
pub unsafe fn store_matrices(address: u32, [a, b, c, d]: Words) {
    asm!("stmatrix.sync.aligned.m8n8.x4.shared.b16 [{}], {{{}, {}, {}, {}}};",
        in(reg32) address, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d);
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
