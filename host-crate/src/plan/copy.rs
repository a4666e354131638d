//! Plans copies, casts and fills.

use super::axes::{self, Axes, Axis};
use super::{Plan, Planned, Tensor, entry, grid};
use warpfold_kernels::catalog::{CAST, COPY, FILL, TRANSPOSE};
use warpfold_kernels::copy::{
    BLOCK_ELEMENTS, CopyParams, FillParams, TRANSPOSE_TILE, TransposeAxis, TransposeParams,
};
use warpfold_kernels::index::{Divisor32, MAX_AXES};

const FROM: usize = 0;
const TO: usize = 1;

/// `to = from`, for tensors of one shape. It casts if their kinds differ.
pub fn copy(plan: &mut Plan, from: &Tensor, to: &Tensor) -> Planned {
    let pairs = from.axes().zip(to.axes());
    let mut all: Axes<2> =
        pairs.map(|((len, source), (_, target))| Axis::new(len, [source, target])).collect();
    let origin = axes::make_ascending(&mut all, TO);
    let (walked, positions) = axes::peel(axes::simplify(all, TO), MAX_AXES);
    for position in positions {
        let [source, target] = axes::add(origin, position);
        let addresses = [from.address_at(source), to.address_at(target)];
        let mut walked = walked.clone();
        let params = |walked: &[_]| CopyParams {
            from: addresses[FROM],
            to: addresses[TO],
            to_kind: to.kind,
            layout: axes::layout(walked),
        };
        if from.kind != to.kind {
            plan.launch(entry(CAST, from.kind), blocks(&walked), params(&walked))?;
        } else if let Some(read) = transposed_axis(&walked) {
            transpose(plan, addresses, to.kind.bytes(), walked, read)?;
        } else {
            let unit = widen(&mut walked, addresses, to.kind.bytes());
            plan.launch(entry(COPY, unit), blocks(&walked), params(&walked))?;
        }
    }
    Ok(())
}

/// Sets every element of `to` to the one whose bytes are `value`.
pub fn fill(plan: &mut Plan, to: &Tensor, value: &[u8]) -> Planned {
    let pattern = std::array::from_fn(|word| {
        u32::from_le_bytes(std::array::from_fn(|i| value[(4 * word + i) % value.len()]))
    });
    let mut all: Axes<1> = to.axes().map(|(len, stride)| Axis::new(len, [stride])).collect();
    let [origin] = axes::make_ascending(&mut all, 0);
    let (walked, positions) = axes::peel(axes::simplify(all, 0), MAX_AXES);
    for [position] in positions {
        let (address, mut walked) = (to.address_at(origin + position), walked.clone());
        let kernel = entry(FILL, widen(&mut walked, [address], value.len()));
        plan.launch(
            kernel,
            blocks(&walked),
            FillParams { to: address, pattern, layout: axes::layout(&walked) },
        )?;
    }
    Ok(())
}

fn blocks<const N: usize>(axes: &[Axis<N>]) -> u64 {
    axes::size(axes).div_ceil(BLOCK_ELEMENTS)
}

/// Restates `axes` in the widest unit that can be moved at once, and returns that unit's bytes.
fn widen<const N: usize>(axes: &mut [Axis<N>], addresses: [u64; N], mut bytes: usize) -> usize {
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

/// The source's fastest axis, if it is not the target's and the two span enough of a tile to repay one.
fn transposed_axis(axes: &[Axis<2>]) -> Option<usize> {
    let read = (0..axes.len()).min_by_key(|&i| axes[i].strides[FROM].unsigned_abs().wrapping_sub(1))?;
    let side = |i: usize| axes[i].len.min(TRANSPOSE_TILE.into());
    let repays = 4 * side(0) * side(read) >= u64::from(TRANSPOSE_TILE).pow(2);
    (read != 0 && axes[0].strides[FROM] != 0 && repays).then_some(read)
}

fn transpose(
    plan: &mut Plan,
    [from, to]: [u64; 2],
    bytes: usize,
    mut batch: Axes<2>,
    read: usize,
) -> Planned {
    let describe = |Axis { len, strides: [from_stride, to_stride] }| {
        let tiles = Divisor32::new(grid(len.div_ceil(TRANSPOSE_TILE.into()))?);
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
