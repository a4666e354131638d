//! Plans copies and fills.

use super::builder::{Plan, Planned, Refusal, entry, grid};
use crate::layout::axes::{self, Axes, Axis};
use crate::layout::{Tensor, offset_address};
use warpfold_kernels::elementwise::catalog::{COPY, FILL, SCATTER, TRANSPOSE};
use warpfold_kernels::elementwise::copy::{
    BLOCK_ELEMENTS, CopyParams, FillParams, SCATTER_AXES, SCATTER_THREADS, ScatterParams, TRANSPOSE_TILE,
    TransposeAxis, TransposeParams,
};
use warpfold_kernels::hw::{WARP, Words};
use warpfold_kernels::index::{FastDivmod32, MAX_AXES};

/// The two arrays, as positions in an [`Axis`]'s strides.
pub const FROM: usize = 0;
pub const TO: usize = 1;
/// A pattern for [`fill`].
pub const ZEROS: Words = [0; 4];
/// The usual kernels move vectors and tiles, so up to this many launches of them are chosen over one that scatters.
const FEW_LAUNCHES: u64 = 4;
/// The most elements that one thread scatters.
const MOST_PER_THREAD: u64 = 32;

/// Two tensors of one shape, as the fewest axes that go through both. They run upwards through the target.
pub struct Paired {
    /// The addresses at which the axes start.
    pub first: [u64; 2],
    pub axes: Axes<2>,
}

impl Paired {
    pub fn new(from: &Tensor, to: &Tensor) -> Self {
        let pairs = from.axes().zip(to.axes());
        let mut all: Axes<2> =
            pairs.map(|((len, source), (_, target))| Axis::new(len, [source, target])).collect();
        let origin = axes::make_ascending(&mut all, TO);
        Self {
            first: [from.address_at(origin[FROM]), to.address_at(origin[TO])],
            axes: axes::simplify(all, TO),
        }
    }
}

/// `to = from`, for tensors of one shape and type.
pub fn copy(plan: &mut Plan, from: &Tensor, to: &Tensor) -> Planned {
    let (Paired { first, axes: all }, bytes) = (Paired::new(from, to), to.dtype.bytes());
    let (walked, looped) = axes::peel(all.clone(), MAX_AXES);
    if axes::size(&looped) > FEW_LAUNCHES {
        return scatter(plan, first, bytes, all);
    }
    axes::positions(&looped).try_for_each(|offsets| {
        let addresses = [FROM, TO].map(|side| offset_address(first[side], to.dtype, offsets[side]));
        let mut walked = walked.clone();
        if let Some(read) = transposed_axis(&walked) {
            return transpose(plan, addresses, bytes, walked, read);
        }
        let unit = widen(&mut walked, addresses, bytes);
        let params = CopyParams { from: addresses[FROM], to: addresses[TO], layout: axes::layout(&walked) };
        plan.launch(entry(COPY, unit), blocks(&walked), params)
    })
}

/// Sets every element of `to` to the one that `pattern` repeats.
pub fn fill(plan: &mut Plan, to: &Tensor, pattern: Words) -> Planned {
    let mut all: Axes<1> = to.axes().map(|(len, stride)| Axis::new(len, [stride])).collect();
    let [origin] = axes::make_ascending(&mut all, 0);
    let mut walked = axes::simplify(all, 0);
    if walked.len() > MAX_AXES {
        // A copy takes any number of axes, and can repeat one element along them all.
        return plan.scope(|plan| {
            let element = plan.temporary(to.dtype, &[], [])?;
            fill(plan, &element, pattern)?;
            copy(plan, &element.broadcast(&to.shape).expect("one element broadcasts to any shape"), to)
        });
    }
    let address = to.address_at(origin);
    let kernel = entry(FILL, widen(&mut walked, [address], to.dtype.bytes()));
    plan.launch(kernel, blocks(&walked), FillParams { to: address, pattern, layout: axes::layout(&walked) })
}

/// Copies along any number of axes, which are in the target's order.
fn scatter(plan: &mut Plan, [from, to]: [u64; 2], bytes: usize, mut spread: Axes<2>) -> Planned {
    spread.iter_mut().for_each(|axis| axis.strides = axis.at(bytes as u64));
    // A warp keeps the target's fastest axes, so that its stores are coalesced. A thread takes the fastest of the
    // others in the source, so that it uses more of each sector that it loads.
    let kept = (0..spread.len()).find(|&i| axes::size(&spread[..i]) >= WARP.into()).unwrap_or(spread.len());
    let mut steps = Axes::new();
    while let Some(fastest) = (kept..spread.len())
        .filter(|&i| axes::size(&steps) * spread[i].len <= MOST_PER_THREAD)
        .min_by_key(|&i| spread[i].strides[FROM].unsigned_abs())
    {
        steps.push(spread.remove(fastest));
    }
    if spread.len() > SCATTER_AXES {
        return Err(Refusal::TooLarge);
    }
    let (threads, steps) = (axes::layout(&spread), axes::layout(&steps));
    let params = ScatterParams { from, to, element_bytes: bytes as u32, threads, steps };
    plan.launch(entry(SCATTER, ()), threads.len.div_ceil(SCATTER_THREADS.into()), params)
}

fn blocks<const N: usize>(axes: &[Axis<N>]) -> u64 {
    axes::size(axes).div_ceil(BLOCK_ELEMENTS)
}

/// Restates `axes` in the widest unit that can be moved at once, and returns that unit's bytes.
pub fn widen<const N: usize>(axes: &mut [Axis<N>], addresses: [u64; N], mut bytes: usize) -> usize {
    let Some((fastest, others)) = axes.split_first_mut() else { return bytes };
    while bytes < 16
        && fastest.strides == [1; N]
        && fastest.len % 2 == 0
        && addresses.iter().all(|address| address % (2 * bytes as u64) == 0)
        && others.iter().flat_map(|axis| axis.strides).all(|stride| stride % 2 == 0)
    {
        bytes *= 2;
        fastest.len /= 2;
        others.iter_mut().for_each(|axis| axis.strides = axis.strides.map(|stride| stride / 2));
    }
    bytes
}

/// The source's fastest axis, if it is not the target's.
fn other_fastest_axis(axes: &[Axis<2>]) -> Option<usize> {
    let read = (0..axes.len()).min_by_key(|&i| axes[i].strides[FROM].unsigned_abs().wrapping_sub(1))?;
    (read != 0 && axes[0].strides[FROM] != 0).then_some(read)
}

/// That axis, if it and the target's span enough of a tile to repay one.
fn transposed_axis(axes: &[Axis<2>]) -> Option<usize> {
    let side = |i: usize| axes[i].len.min(TRANSPOSE_TILE.into());
    other_fastest_axis(axes).filter(|&read| 4 * side(0) * side(read) >= u64::from(TRANSPOSE_TILE).pow(2))
}

/// Whether a copy changes the memory order along an axis too short for a tile, such as an image's three channels. A
/// closure's kernel does that faster, since it transposes in registers.
pub fn is_thin_transpose(from: &Tensor, to: &Tensor) -> bool {
    let Paired { axes, .. } = Paired::new(from, to);
    axes.len() <= MAX_AXES && other_fastest_axis(&axes).is_some() && transposed_axis(&axes).is_none()
}

fn transpose(
    plan: &mut Plan,
    [from, to]: [u64; 2],
    bytes: usize,
    mut batch: Axes<2>,
    read: usize,
) -> Planned {
    let describe = |Axis { len, strides: [from_stride, to_stride] }| {
        let tiles = FastDivmod32::new(grid(len.div_ceil(TRANSPOSE_TILE.into()))?);
        Ok(TransposeAxis { extent: len, tiles, from_stride, to_stride })
    };
    let (read, write) = (describe(batch.remove(read))?, describe(batch.remove(0))?);
    let blocks = u64::from(read.tiles.get()) * u64::from(write.tiles.get()) * axes::size(&batch);
    plan.launch(
        entry(TRANSPOSE, bytes),
        blocks,
        TransposeParams { from, to, read, write, batch: axes::layout(&batch) },
    )
}
