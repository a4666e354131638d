//! Clusters, transaction barriers and the tensor copy engine (TMA).

use super::{load_global, load_shared, store_global, store_shared, sync_warp, thread_index};
use crate::hw::{swizzle, TensorMap, Words};
use warpfold_emulator::asynchronous::{self, Queue};
use warpfold_emulator::thread::trap;
use warpfold_emulator::{memory, sync};

pub use asynchronous::{barrier_init, barrier_wait};
pub use sync::sync_cluster;
pub use warpfold_emulator::thread::cluster_rank;

// Launches run one at a time, registers are not scarce, and memory has one view.
pub unsafe fn follow_previous_launch() {}
pub unsafe fn donate_registers() {}
pub unsafe fn claim_registers() {}
pub unsafe fn publish_barriers() {}
pub unsafe fn fence_async_proxy() {}
pub unsafe fn prefetch_map(_map: u64) {}

pub unsafe fn barrier_expect(barrier: u32, bytes: u32) {
    asynchronous::barrier_arrive(cluster_rank(), barrier, bytes);
}

pub unsafe fn barrier_arrive(barrier: u32) {
    barrier_arrive_in(cluster_rank(), barrier);
}

pub unsafe fn barrier_arrive_in(rank: u32, barrier: u32) {
    asynchronous::barrier_arrive(rank, barrier, 0);
}

fn round_to_tf32(bits: u32) -> u32 {
    if f32::from_bits(bits).is_nan() {
        0x7fff_e000
    } else {
        (bits + 0x1000) & !0x1fff
    }
}

/// Reads a map, and holds it and a box's shared address to the limits of the driver and the hardware.
unsafe fn checked_map(map: u64, shared: u32) -> TensorMap {
    let map = *(map as *const TensorMap);
    let line_bytes = map.tile[0] * map.element_bytes;
    let legal = map.address != 0
        && map.address % 16 == 0
        && map.extents.iter().all(|extent| (1..=1 << 32).contains(extent))
        && map.strides.iter().all(|&stride| stride % 16 == 0 && stride < 1 << 40)
        && [64, 128].contains(&line_bytes)
        && (1..=256).contains(&map.tile[1])
        && shared % (8 * line_bytes) == 0;
    if !legal {
        trap(std::format!("TMA cannot use {map:?} at shared address {shared:#x}"));
    }
    map
}

/// Calls `visit` with each element's shared address, and its global one if it is inside the array.
fn for_each_element(map: &TensorMap, shared: u32, corner: [u32; 4], mut visit: impl FnMut(u32, Option<u64>)) {
    let [width, lines] = map.tile;
    for (line, x) in (0..lines).flat_map(|line| (0..width).map(move |x| (line, x))) {
        // Coordinates are signed.
        let at = [corner[0].wrapping_add(x), corner[1].wrapping_add(line), corner[2], corner[3]]
            .map(|c| c as i32 as u64);
        let strides = [map.element_bytes.into(), map.strides[0], map.strides[1], map.strides[2]];
        let is_inside = (0..4).all(|axis| at[axis] < map.extents[axis]);
        let global =
            is_inside.then(|| map.address + (0..4).map(|axis| at[axis] * strides[axis]).sum::<u64>());
        visit(swizzle(shared + (line * width + x) * map.element_bytes, width * map.element_bytes), global);
    }
}

#[inline(never)]
pub unsafe fn tensor_load(to: u32, map: u64, corner: [u32; 4], barrier: u32, blocks: u32) {
    let map = checked_map(map, to);
    let (element, bytes) = (map.element_bytes as usize, map.tile[0] * map.tile[1] * map.element_bytes);
    for rank in if blocks == 1 { cluster_rank()..cluster_rank() + 1 } else { 0..blocks } {
        // The copy may land at any time, so the old contents are gone at once.
        (to..to + bytes)
            .step_by(16)
            .for_each(|piece| memory::cluster_shared(rank, piece, 16).write_bytes(0xff, 16));
        asynchronous::barrier_copy(rank, barrier, bytes, move || {
            for_each_element(&map, to, corner, |shared, global| {
                let word = global.map_or(0, |address| load_global(address, element)[0]);
                store_shared(
                    shared,
                    element,
                    [if map.round_to_tf32 == 1 { round_to_tf32(word) } else { word }, 0, 0, 0],
                );
            });
        });
    }
}

#[inline(never)]
pub unsafe fn tensor_store(from: u32, map: u64, corner: [u32; 4]) {
    let map = checked_map(map, from);
    let element = map.element_bytes as usize;
    if map.extents[0] * element as u64 % 16 != 0 {
        trap(std::format!("TMA would store past the end of each line of {map:?}"));
    }
    Queue::Stores.start(move |_| {
        for_each_element(&map, from, corner, |shared, global| {
            global
                .into_iter()
                .for_each(|address| store_global(address, element, load_shared(shared, element)));
        });
    });
    Queue::Stores.commit();
}

#[inline(never)]
pub unsafe fn wait_stores(pending: u32) {
    Queue::Stores.wait(pending.min(3) as usize, &mut []);
}

#[track_caller]
#[inline(never)]
pub unsafe fn store_matrices(address: u32, words: Words) {
    let (matrix, row) = (thread_index() as usize % 32 / 8, thread_index() as usize % 8);
    let line =
        sync::warp_exchange(&words, |lanes| core::array::from_fn(|pair| lanes[4 * row + pair][matrix]));
    store_shared(address, 16, line);
    sync_warp();
}
