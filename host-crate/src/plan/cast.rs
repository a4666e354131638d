//! Plans conversions between element types.

use super::builder::{Plan, Planned, entry};
use super::copy::{self, FROM, TO};
use super::many_axes::{self, Access, Participant};
use crate::layout::{Tensor, axes};
use warpfold_kernels::elementwise::catalog::CAST;
use warpfold_kernels::elementwise::copy::CopyParams;
use warpfold_kernels::index::MAX_AXES;

/// For tensors of one shape.
pub fn cast(plan: &mut Plan, from: &Tensor, to: &Tensor) -> Planned {
    let copy::Paired { first, axes: all } = copy::Paired::new(from, to);
    let participants = [
        Participant::element(first[FROM], from.dtype, Access::Read),
        Participant::element(first[TO], to.dtype, Access::Write),
    ];
    many_axes::walk(plan, all, MAX_AXES, participants.map(Some), |plan, walked, items| {
        let first = many_axes::addresses(&items);
        let params = CopyParams {
            from: first[FROM],
            to: first[TO],
            to_dtype: to.dtype,
            layout: axes::layout(&walked),
        };
        plan.launch(entry(CAST, from.dtype), copy::blocks(&walked), params)
    })
}
