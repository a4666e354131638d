//! The tensor copy engine: sm_90a.

use crate::hw::WindowStart;
use core::arch::asm;

/// Fetches the [`TensorMap`](crate::hw::TensorMap) at `map` ahead of its first use.
#[inline(always)]
pub unsafe fn prefetch_map(map: u64) {
    asm!("prefetch.tensormap [{}];", in(reg64) map);
}

/// Starts to load the box at `corner`, with zeros outside the array, into this block, or into those of the cluster whose
/// bits are in the `multicast` mask. In each, its bytes report to `barrier`.
#[inline(always)]
pub unsafe fn tensor_load(to: u32, map: u64, [x, y, z, w]: [u32; 4], barrier: u32, multicast: Option<u32>) {
    macro_rules! load {
        ($multicast:literal, $mask:literal $(, $blocks:expr)?) => {
            asm!(concat!("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes", $multicast,
                    " [{}], [{}, {{{}, {}, {}, {}}}], [{}]", $mask, ";"),
                in(reg32) to, in(reg64) map, in(reg32) x, in(reg32) y, in(reg32) z, in(reg32) w, in(reg32) barrier,
                $(in(reg16) $blocks)?)
        };
    }
    match multicast {
        None => load!("", ""),
        Some(mask) => load!(".multicast::cluster", ", {}", mask as u16),
    }
}

/// As [`tensor_load`], through an im2col map. The windows run on from row to row, and from image to image.
#[inline(always)]
pub unsafe fn window_load(
    to: u32,
    map: u64,
    spatial_axes: u32,
    start: WindowStart,
    barrier: u32,
    multicast: Option<u32>,
) {
    let WindowStart { channel, image, corner, tap } = start;
    macro_rules! load {
        ($rank:literal, $list:literal, $($axis:literal)+; $multicast:literal, $mask:literal $(, $blocks:expr)?) => {
            asm!(concat!("cp.async.bulk.tensor.", $rank, ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes",
                    $multicast, " [{}], [{}, {{{}, ", $list, ", {}}}], [{}], {{", $list, "}}", $mask, ";"),
                in(reg32) to, in(reg64) map, in(reg32) channel, $(in(reg32) corner[$axis],)+ in(reg32) image,
                in(reg32) barrier, $(in(reg16) tap[$axis] as u16,)+ $(in(reg16) $blocks)?)
        };
    }
    macro_rules! for_rank {
        ($($multicast:tt)*) => {
            match spatial_axes {
                2 => load!("4d", "{}, {}", 2 1; $($multicast)*),
                1 => load!("3d", "{}", 2; $($multicast)*),
                _ => load!("5d", "{}, {}, {}", 2 1 0; $($multicast)*),
            }
        };
    }
    match multicast {
        None => for_rank!("", ""),
        Some(mask) => for_rank!(".multicast::cluster", ", {}", mask as u16),
    }
}

/// Starts to store the part of a box that is inside the array, as a group of its own. The array's lines must be
/// whole 16-byte pieces: an H100 overwrites the rest of a piece that is only partly inside.
#[inline(always)]
pub unsafe fn tensor_store(from: u32, map: u64, [x, y, z, w]: [u32; 4]) {
    asm!("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [{}, {{{}, {}, {}, {}}}], [{}]; cp.async.bulk.commit_group;",
        in(reg64) map, in(reg32) x, in(reg32) y, in(reg32) z, in(reg32) w, in(reg32) from);
}

/// As [`tensor_store`], through an im2col map with three spatial axes and windows of one pixel. So the box's lines run
/// on from row to row of the array. `start` is the channel, x, y, z and image of the first.
#[inline(always)]
pub unsafe fn pixel_store(from: u32, map: u64, [channel, x, y, z, image]: [u32; 5]) {
    asm!("cp.async.bulk.tensor.5d.global.shared::cta.im2col_no_offs.bulk_group [{}, {{{}, {}, {}, {}, {}}}], [{}];",
        "cp.async.bulk.commit_group;",
        in(reg64) map, in(reg32) channel, in(reg32) x, in(reg32) y, in(reg32) z, in(reg32) image, in(reg32) from);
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
