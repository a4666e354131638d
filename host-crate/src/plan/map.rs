//! Plans element-wise functions.

use super::axes::{self, Axes, Axis};
use super::many_axes::{self, Access, Operand};
use super::{Plan, Planned, Tensor, entry};
use warpfold_kernels::activation::Activation;
use warpfold_kernels::catalog::MAP;
use warpfold_kernels::element::DType;
use warpfold_kernels::hw::Words;
use warpfold_kernels::index::MAX_AXES;
use warpfold_kernels::map::{Function, MapParams, Source, THREADS};

const OUT: usize = 3;

#[derive(Clone)]
pub enum Input {
    /// With the output's shape.
    Array(Tensor),
    Scalar(Words),
}

/// `dtype` is the type of the operands that are not masks.
pub fn map(
    plan: &mut Plan,
    (function, activation): (Function, Activation),
    dtype: DType,
    inputs: &[Input],
    out: &Tensor,
) -> Planned {
    let tensors: [Option<&Tensor>; 4] = std::array::from_fn(|i| match inputs.get(i) {
        Some(Input::Array(tensor)) => Some(tensor),
        _ => Some(out).filter(|_| i == OUT),
    });
    let strides = |axis: usize| tensors.map(|tensor| tensor.map_or(0, |tensor| tensor.strides[axis]));
    let mut all: Axes<4> =
        out.shape.iter().enumerate().map(|(axis, &len)| Axis::new(len, strides(axis))).collect();
    let origin = axes::make_ascending(&mut all, OUT);
    let operands = std::array::from_fn(|i| {
        let access = if i == OUT { Access::Write } else { Access::Read };
        tensors[i].map(|tensor| Operand::element(tensor.address_at(origin[i]), tensor.dtype, access))
    });
    many_axes::walk(plan, axes::simplify(all, OUT), MAX_AXES, operands, |plan, walked, firsts| {
        let launch = |plan: &mut Plan, offsets: [i64; 4], axes: &[Axis<4>], vector: usize| {
            let address = |i: usize| firsts[i].as_ref().map_or(0, |first| first.address_at(offsets[i]));
            let sources = std::array::from_fn(|i| Source {
                address: address(i),
                scalar: if let Some(Input::Scalar(words)) = inputs.get(i) { *words } else { [0; 4] },
                repeats: axes.first().is_some_and(|axis| axis.strides[i] == 0),
            });
            let params =
                MapParams { function, activation, sources, out: address(OUT), vectors: axes::layout(axes) };
            plan.launch(entry(MAP, (dtype, vector)), params.vectors.len.div_ceil(THREADS.into()), params)
        };
        let vector = 16 / dtype.bytes() as u64;
        let (line, others) = walked.split_first().unwrap_or((&Axis::UNIT, &[]));
        let is_aligned = |(i, first): (usize, &Option<Tensor>)| match (first, line.strides[i]) {
            (Some(first), 1) => {
                first.address.is_multiple_of(vector * first.dtype.bytes() as u64)
                    && others.iter().all(|axis| axis.strides[i] % vector as i64 == 0)
            }
            (_, stride) => stride == 0,
        };
        // Whole vectors go first, and what is left of each line goes element by element.
        let vectors = if firsts.iter().enumerate().all(is_aligned) { line.len / vector } else { 0 };
        let parts = [
            (0, Axis { len: vectors, strides: line.at(vector) }, vector),
            (vectors * vector, Axis { len: line.len - vectors * vector, ..*line }, 1),
        ];
        for (start, part, vector) in parts.into_iter().filter(|part| part.1.len > 0) {
            launch(plan, line.at(start), &[&[part], others].concat(), vector as usize)?;
        }
        Ok(())
    })
}
