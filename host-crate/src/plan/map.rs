//! Plans element-wise functions.

use super::builder::{Plan, Planned, entry};
use super::many_axes::{self, Access, Items, Participant};
use super::slots::Scalar;
use crate::layout::Tensor;
use crate::layout::axes::{self, Axes, Axis};
use smallvec::SmallVec;
use warpfold_kernels::activation::Activation;
use warpfold_kernels::element::DType;
use warpfold_kernels::elementwise::catalog::MAP;
use warpfold_kernels::elementwise::map::{Function, MapParams, MapTraits, Source, THREADS};
use warpfold_kernels::index::MAX_AXES;

const MOST_INPUTS: usize = 3;
/// An [`Axis`] has its strides in the inputs, and then in the output.
const OUT: usize = MOST_INPUTS;
const ARRAYS: usize = MOST_INPUTS + 1;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Input {
    /// With the output's shape.
    Array(Tensor),
    Scalar(Scalar),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Map {
    pub function: Function,
    pub activation: Activation,
    /// Of the operands that are not masks.
    pub dtype: DType,
    pub inputs: SmallVec<[Input; MOST_INPUTS]>,
    pub out: Tensor,
}

impl Map {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let tensors: [Option<&Tensor>; ARRAYS] = std::array::from_fn(|i| match self.inputs.get(i) {
            Some(Input::Array(tensor)) => Some(tensor),
            Some(Input::Scalar(_)) | None => (i == OUT).then_some(&self.out),
        });
        let strides = |axis: usize| tensors.map(|tensor| tensor.map_or(0, |tensor| tensor.strides[axis]));
        let mut all: Axes<ARRAYS> =
            self.out.shape.iter().enumerate().map(|(axis, &len)| Axis::new(len, strides(axis))).collect();
        let origin = axes::make_ascending(&mut all, OUT);
        let participants = std::array::from_fn(|i| {
            let access = if i == OUT { Access::Write } else { Access::Read };
            tensors[i].map(|tensor| Participant::element(tensor.address_at(origin[i]), tensor.dtype, access))
        });
        many_axes::walk(plan, axes::simplify(all, OUT), MAX_AXES, participants, |plan, walked, firsts| {
            self.plan_lines(plan, &walked, &firsts)
        })
    }

    /// Whole vectors go first, and what is left of each line goes element by element.
    fn plan_lines(&self, plan: &mut Plan, walked: &[Axis<ARRAYS>], firsts: &Items<ARRAYS>) -> Planned {
        let vector = 16 / self.dtype.bytes() as u64;
        let (line, others) = walked.split_first().unwrap_or((&Axis::UNIT, &[]));
        let is_aligned = |(i, first): (usize, &Option<Tensor>)| match (first, line.strides[i]) {
            (Some(first), 1) => {
                first.address.is_multiple_of(vector * first.dtype.bytes() as u64)
                    && others.iter().all(|axis| axis.strides[i] % vector as i64 == 0)
            }
            (_, stride) => stride == 0,
        };
        let vectors = if firsts.iter().enumerate().all(is_aligned) { line.len / vector } else { 0 };
        let mut launch = |start: u64, part: Axis<ARRAYS>, vector: u64| {
            if part.len == 0 {
                return Ok(());
            }
            let address =
                |i: usize| firsts[i].as_ref().map_or(0, |first| first.address_at(line.at(start)[i]));
            let sources = std::array::from_fn(|i| Source {
                address: address(i),
                scalar: if let Some(Input::Scalar(scalar)) = self.inputs.get(i) {
                    scalar.element()
                } else {
                    [0; 4]
                },
                repeats: part.strides[i] == 0,
            });
            let (function, activation, vectors) =
                (self.function, self.activation, axes::layout(&[&[part], others].concat()));
            let params = MapParams { function, activation, sources, out: address(OUT), vectors };
            let kernel = entry(MAP, MapTraits { dtype: self.dtype, vector: vector as usize });
            plan.launch(kernel, vectors.len.div_ceil(THREADS.into()), params)
        };
        launch(0, Axis { len: vectors, strides: line.at(vector) }, vector)?;
        launch(vectors * vector, Axis { len: line.len - vectors * vector, ..*line }, 1)
    }
}
