//! Plans copies, casts and fills.

use super::axes::{self, Axes, Axis};
use super::many_axes::{self, Access, Operand};
use super::{Plan, Planned, Refusal, Tensor, entry, grid};
use warpfold_kernels::catalog::{CAST, COPY, FILL, SCATTER, TRANSPOSE};
use warpfold_kernels::copy::{
    BLOCK_ELEMENTS, CopyParams, FillParams, SCATTER_AXES, SCATTER_THREADS, ScatterParams, TRANSPOSE_TILE,
    TransposeAxis, TransposeParams,
};
use warpfold_kernels::hw::WARP;
use warpfold_kernels::index::{FastDivmod32, MAX_AXES};

const FROM: usize = 0;
const TO: usize = 1;
/// The usual kernels move vectors and tiles, so up to this many launches of them are chosen over one that scatters.
const FEW_LAUNCHES: u64 = 4;
/// The most elements that one thread scatters.
const MOST_PER_THREAD: u64 = 32;

/// `to = from`, for tensors of one shape. It casts if their kinds differ.
pub fn copy(plan: &mut Plan, from: &Tensor, to: &Tensor) -> Planned {
    let pairs = from.axes().zip(to.axes());
    let mut all: Axes<2> =
        pairs.map(|((len, source), (_, target))| Axis::new(len, [source, target])).collect();
    let origin = axes::make_ascending(&mut all, TO);
    let all = axes::simplify(all, TO);
    let addresses = |offsets: [i64; 2]| {
        [from.address_at(origin[FROM] + offsets[FROM]), to.address_at(origin[TO] + offsets[TO])]
    };
    let params = |addresses: [u64; 2], walked: &[_]| CopyParams {
        from: addresses[FROM],
        to: addresses[TO],
        to_dtype: to.dtype,
        layout: axes::layout(walked),
    };
    if from.dtype != to.dtype {
        let [source, target] = addresses([0; 2]);
        let operands = [
            Operand::element(source, from.dtype, Access::Read),
            Operand::element(target, to.dtype, Access::Write),
        ];
        return many_axes::walk(plan, all, MAX_AXES, operands.map(Some), |plan, walked, items| {
            plan.launch(
                entry(CAST, from.dtype),
                blocks(&walked),
                params(many_axes::addresses(&items), &walked),
            )
        });
    }
    let (walked, looped) = axes::peel(all.clone(), MAX_AXES);
    if axes::size(&looped) > FEW_LAUNCHES {
        return scatter(plan, addresses([0; 2]), to.dtype.bytes(), all);
    }
    axes::positions(&looped).map(addresses).try_for_each(|addresses| {
        let mut walked = walked.clone();
        if let Some(read) = transposed_axis(&walked) {
            return transpose(plan, addresses, to.dtype.bytes(), walked, read);
        }
        let unit = widen(&mut walked, addresses, to.dtype.bytes());
        plan.launch(entry(COPY, unit), blocks(&walked), params(addresses, &walked))
    })
}

/// Sets every element of `to` to the one whose bytes are `value`.
pub fn fill(plan: &mut Plan, to: &Tensor, value: &[u8]) -> Planned {
    let pattern = std::array::from_fn(|word| {
        u32::from_le_bytes(std::array::from_fn(|i| value[(4 * word + i) % value.len()]))
    });
    let mut all: Axes<1> = to.axes().map(|(len, stride)| Axis::new(len, [stride])).collect();
    let [origin] = axes::make_ascending(&mut all, 0);
    let mut walked = axes::simplify(all, 0);
    if walked.len() > MAX_AXES {
        // A copy takes any number of axes, and can repeat one element along them all.
        return plan.scope(|plan| {
            let element = plan.temporary(to.dtype, &[], [])?;
            fill(plan, &element, value)?;
            copy(plan, &element.broadcast(&to.shape).expect("one element broadcasts to any shape"), to)
        });
    }
    let address = to.address_at(origin);
    let kernel = entry(FILL, widen(&mut walked, [address], value.len()));
    plan.launch(kernel, blocks(&walked), FillParams { to: address, pattern, layout: axes::layout(&walked) })
}

/// Copies along any number of axes, which are in the target's order.
fn scatter(plan: &mut Plan, [from, to]: [u64; 2], bytes: usize, mut spread: Axes<2>) -> Planned {
    spread.iter_mut().for_each(|axis| axis.strides = axis.at(bytes as u64));
    // A warp keeps the target's fastest axes, so that its stores are coalesced. A thread takes the fastest of the others
    // in the source, so that it uses more of each sector that it loads.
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
