//! The tensor copy engine.

use super::memory::land_in_shared;
use super::{cluster_rank, load_global_mutable, load_shared, store_global};
use crate::hw::{swizzle, TensorMap, WindowStart};
use std::vec::Vec;
use warpfold_emulator::asynchronous::{self, Queue};
use warpfold_emulator::thread::trap;
use warpfold_emulator::{fences, memory};

/// The signed coordinates at which each line of a box starts.
type Lines = Vec<[i32; 5]>;

pub unsafe fn prefetch_map(_map: u64) {}

fn round_to_tf32(bits: u32) -> u32 {
    if f32::from_bits(bits).is_nan() {
        0x7fff_e000
    } else {
        (bits + 0x1000) & !0x1fff
    }
}

/// Reads a map, and holds it and a box's shared address to the limits of the driver and the hardware.
unsafe fn checked_map(map: u64, spatial_axes: u32, shared: u32) -> TensorMap {
    if map % 64 != 0 {
        trap(std::format!("a tensor map lies at {map:#x}, which is not a multiple of 64"));
    }
    let map = *(map as *const TensorMap);
    let line_bytes = map.tile[0] * map.element_bytes;
    let legal = map.address != 0
        && map.address % 16 == 0
        && map.spatial_axes == spatial_axes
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

fn tiled_lines(map: &TensorMap, [x, y, z, w]: [u32; 4]) -> Lines {
    if x.wrapping_mul(map.element_bytes) % 16 != 0 {
        trap(std::format!("a box of {map:?} cannot start at element {x} of a line"));
    }
    (0..map.tile[1]).map(|line| [x, y.wrapping_add(line), z, w, 0].map(|at| at as i32)).collect()
}

fn window_lines(map: &TensorMap, start: WindowStart) -> Lines {
    let (axes, reach) = (map.spatial_axes as usize, 1 << TensorMap::coordinate_bits(map.spatial_axes));
    let corners = |axis: usize| {
        i32::from(map.lower[axis])..=map.extents[1 + axis] as i32 - 1 + i32::from(map.upper[axis])
    };
    let ([z, y, x], mut image) = (start.corner, start.image);
    let (mut corner, tap) = ([x, y, z], [2, 1, 0].map(|axis| start.tap[axis]));
    let is_legal = |axis: usize| {
        [map.lower[axis], map.upper[axis]]
            .iter()
            .all(|&bound| (-reach / 2..reach / 2).contains(&bound.into()))
            && (1..=TensorMap::LONGEST_STEP).contains(&map.steps[axis].into())
            && corners(axis).contains(&corner[axis])
            && (0..reach).contains(&tap[axis])
    };
    if !(0..axes).all(is_legal) || start.channel * map.element_bytes as i32 % 16 != 0 {
        trap(std::format!("TMA cannot walk {map:?} from {start:?}"));
    }
    let mut next_line = || {
        let mut at = [start.channel, 0, 0, 0, 0];
        (0..axes).for_each(|axis| at[1 + axis] = corner[axis] + tap[axis]);
        at[1 + axes] = image;
        let mut wraps = |axis: usize| {
            corner[axis] += i32::from(map.steps[axis]);
            let wraps = !corners(axis).contains(&corner[axis]);
            corner[axis] = if wraps { map.lower[axis].into() } else { corner[axis] };
            wraps
        };
        image += i32::from((0..axes).all(&mut wraps));
        at
    };
    (0..map.tile[1]).map(|_| next_line()).collect()
}

/// Calls `visit` with each element's shared address, and its global one if it is inside the array.
fn for_each_element(map: &TensorMap, shared: u32, lines: &Lines, mut visit: impl FnMut(u32, Option<u64>)) {
    let (width, bytes) = (map.tile[0], map.element_bytes);
    for (line, at) in (0..).zip(lines) {
        let at = at.map(|coordinate| coordinate as u64);
        let is_inside = (1..5).all(|axis| at[axis] < map.extents[axis]);
        let start =
            is_inside.then(|| map.address + (1..5).map(|axis| at[axis] * map.strides[axis - 1]).sum::<u64>());
        for x in 0..width {
            let along = at[0].wrapping_add(x.into());
            let global =
                start.filter(|_| along < map.extents[0]).map(|start| start + along * u64::from(bytes));
            visit(swizzle(shared + (line * width + x) * bytes, width * bytes), global);
        }
    }
}

unsafe fn load(to: u32, map: TensorMap, lines: Lines, barrier: u32, multicast: Option<u32>) {
    let (element, bytes) = (map.element_bytes as usize, map.tile[0] * map.tile[1] * map.element_bytes);
    let mask = multicast.unwrap_or(1 << cluster_rank());
    for rank in (0..u16::BITS).filter(|rank| mask >> rank & 1 == 1) {
        // The copy may land at any time, so the old contents are gone at once.
        (to..to + bytes)
            .step_by(16)
            .for_each(|piece| memory::cluster_shared(rank, piece, 16).write_bytes(0xff, 16));
        let lines = lines.clone();
        asynchronous::barrier_copy(rank, barrier, bytes, move || {
            for_each_element(&map, to, &lines, |shared, global| {
                let word = global.map_or(0, |address| load_global_mutable(address, element)[0]);
                let word = if map.round_to_tf32 == 1 { round_to_tf32(word) } else { word };
                land_in_shared(shared, element, [word, 0, 0, 0]);
            });
        });
    }
}

#[inline(never)]
pub unsafe fn tensor_load(to: u32, map: u64, corner: [u32; 4], barrier: u32, multicast: Option<u32>) {
    let map = checked_map(map, 0, to);
    load(to, map, tiled_lines(&map, corner), barrier, multicast);
}

#[inline(never)]
pub unsafe fn window_load(
    to: u32,
    map: u64,
    spatial_axes: u32,
    start: WindowStart,
    barrier: u32,
    multicast: Option<u32>,
) {
    let map = checked_map(map, spatial_axes, to);
    load(to, map, window_lines(&map, start), barrier, multicast);
}

#[inline(never)]
pub unsafe fn tensor_store(from: u32, map: u64, corner: [u32; 4]) {
    let map = checked_map(map, 0, from);
    store(from, map, tiled_lines(&map, corner));
}

#[inline(never)]
pub unsafe fn pixel_store(from: u32, map: u64, start: [u32; 5]) {
    let (map, [channel, x, y, z, image]) = (checked_map(map, 3, from), start.map(|at| at as i32));
    store(from, map, window_lines(&map, WindowStart { channel, image, corner: [z, y, x], tap: [0; 3] }));
}

unsafe fn store(from: u32, map: TensorMap, lines: Lines) {
    let element = map.element_bytes as usize;
    if map.extents[0] * element as u64 % 16 != 0 {
        trap(std::format!("TMA would store past the end of each line of {map:?}"));
    }
    if lines[0].iter().any(|&at| at < 0) {
        trap(std::format!("TMA cannot store at {:?}", lines[0]));
    }
    // The box may be read at any time from now to the wait, so it must be the same at both ends.
    let addresses = from..from + map.tile[0] * map.tile[1] * map.element_bytes;
    fences::expect_fenced(addresses.clone());
    let contents = move || addresses.clone().step_by(16).map(|at| load_shared(at, 16)).collect::<Vec<_>>();
    let at_start = contents();
    Queue::Stores.start(move |_| {
        if contents() != at_start {
            trap(std::format!("the box at {from:#x} changed while TMA was storing it"));
        }
        for_each_element(&map, from, &lines, |shared, global| {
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
