//! The arrays of a softmax or a norm, as rows, and the passes that can be made over them.

use crate::expr::{Formula, Value};
use crate::layout::axes::{self, Axes, Axis};
use crate::layout::{PerAxis, Tensor};
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::closure::{Fold, MOST_FOLDED_AXES, Map, reduce_or_fold};
use crate::plan::reduce::{Divisor, Reduction};
use std::cell::RefCell;
use warpfold_kernels::element::DType;
use warpfold_kernels::reduce::Operation;
use warpfold_kernels::rows::params::operand::{self, OUT, X};

/// Besides the [kernels' operands](operand): the parameters' gradients.
pub const D_SCALE: usize = operand::COUNT;
pub const D_BIAS: usize = operand::COUNT + 1;
pub const ARRAYS: usize = operand::COUNT + 2;

/// The axes of several arrays of one shape, merged as far as they can be, and in the order of `X`'s memory.
#[derive(Clone)]
pub struct Rows {
    /// Each array's first element.
    pub firsts: [Option<Tensor>; ARRAYS],
    /// Those that run along a row.
    pub along: Axes<ARRAYS>,
    /// Those that go from row to row.
    pub across: Axes<ARRAYS>,
}

impl Rows {
    /// `arrays` gives each one's place, and each can be broadcast to `X`'s shape. A row runs along the axes that have
    /// length 1 in `kept`.
    pub fn new<'a>(arrays: impl IntoIterator<Item = (usize, Option<&'a Tensor>)>, kept: &[usize]) -> Self {
        let mut all = [None; ARRAYS];
        arrays.into_iter().for_each(|(place, tensor)| all[place] = tensor);
        let shape = &all[X].expect("there is an input").shape;
        let all = all.map(|tensor| Some(tensor?.broadcast(shape).expect("the call has been checked")));
        let axes = |is_along: bool| {
            let chosen = (0..shape.len()).rev().filter(|&axis| (kept[axis] == 1) == is_along);
            let strides =
                |axis: usize| all.each_ref().map(|tensor| tensor.as_ref().map_or(0, |t| t.strides[axis]));
            axes::simplify(chosen.map(|axis| Axis::new(shape[axis], strides(axis))), X)
        };
        let (along, across) = (axes(true), axes(false));
        let first = |tensor: Tensor| Tensor::row_major(tensor.address, tensor.dtype, &[]);
        Self { firsts: all.map(|tensor| tensor.map(first)), along, across }
    }

    pub fn dtype(&self) -> DType {
        self.firsts[X].as_ref().expect("there is an input").dtype
    }

    pub fn has(&self, place: usize) -> bool {
        self.firsts[place].is_some()
    }

    pub fn count(&self) -> u64 {
        axes::size(&self.across)
    }

    /// The elements of a row.
    pub fn len(&self) -> u64 {
        axes::size(&self.along)
    }

    /// Whether an array has one value for each row, or is absent.
    pub fn is_constant_along_rows(&self, place: usize) -> bool {
        self.along.iter().all(|axis| axis.strides[place] == 0)
    }

    /// An array, if it is there, with the axes across the rows and then those along them.
    pub fn array(&self, place: usize) -> Option<Tensor> {
        let axes = self.across.iter().rev().chain(self.along.iter().rev());
        let (shape, strides) = axes.map(|axis| (axis.len as usize, axis.strides[place] as isize)).unzip();
        Some(Tensor { shape, strides, ..*self.firsts[place].as_ref()? })
    }

    pub fn output(&self) -> Tensor {
        self.array(OUT).expect("there is an output")
    }

    /// The shape of an array that has one element for each row.
    fn kept_shape(&self) -> PerAxis<usize> {
        let across = self.across.iter().rev().map(|axis| axis.len as usize);
        across.chain(self.along.iter().map(|_| 1)).collect()
    }

    /// An array that is constant along the rows, in that shape.
    pub fn per_row(&self, place: usize) -> Option<Tensor> {
        Some(Tensor { shape: self.kept_shape(), ..self.array(place)? })
    }

    /// Whether a reduction can walk the axes as they lie. If not, its terms are stored first, where the axes merge.
    fn has_few_axes(&self) -> bool {
        self.along.len() + self.across.len() <= MOST_FOLDED_AXES
    }

    /// Two arrays that are constant along the rows, if a reduction can write its two results straight to them.
    pub fn pair(&self, places: [usize; 2]) -> Option<[Tensor; 2]> {
        let [first, second] = [self.per_row(places[0])?, self.per_row(places[1])?];
        (self.has_few_axes() && first.strides == second.strides && first.dtype == self.dtype().accumulator())
            .then_some([first, second])
    }

    /// Has `work` do the rows in parts that fit the scratch, and gives each part two accumulators for each row there.
    /// They have the same strides.
    pub fn in_parts(
        &self,
        plan: &mut Plan,
        work: &impl Fn(&mut Plan, &Self, [Tensor; 2]) -> Planned,
    ) -> Planned {
        let (dtype, shape) = (self.dtype().accumulator(), self.kept_shape());
        let per_row = 2 * if self.has_few_axes() { 1 } else { 1 + self.len() };
        // The other half is left for the reduction's partial results.
        if per_row * self.count() * dtype.bytes() as u64 > plan.scratch_left() / 2 {
            match self.across.len().checked_sub(1) {
                Some(slowest) => {
                    return self.halves(slowest).iter().try_for_each(|half| half.in_parts(plan, work));
                }
                None => plan.lift_scratch_limit(),
            }
        }
        plan.scope(|plan| {
            let mut statistic = || plan.temporary(dtype, &shape, (0..shape.len()).rev());
            let statistics = [statistic()?, statistic()?];
            work(plan, self, statistics)
        })
    }

    fn halves(&self, cut: usize) -> [Self; 2] {
        let axis = self.across[cut];
        [0..axis.len / 2, axis.len / 2..axis.len].map(|part| {
            let (mut across, offsets) = (self.across.clone(), axis.at(part.start));
            across[cut].len = part.end - part.start;
            across.retain(|axis| axis.len > 1);
            let firsts =
                std::array::from_fn(|i| self.firsts[i].as_ref().map(|first| first.moved(offsets[i])));
            Self { firsts, along: self.along.clone(), across }
        })
    }

    /// Finds an operation's two statistics for each row of `X`.
    pub fn statistics(
        &self,
        plan: &mut Plan,
        operation: Operation,
        [first, second]: &[Tensor; 2],
    ) -> Planned {
        let fold = self.fold(plan, operation, &[first, second], self.len(), |symbols| [symbols.get(X)])?;
        match fold.plan_columns(plan) {
            Err(Refusal::Unsuited) => {
                let Fold { mut arrays, divisor, negate, output, second_output, .. } = fold;
                reduce_or_fold(
                    plan,
                    &Reduction { operation, divisor, negate, input: arrays.remove(0), output, second_output },
                )
            }
            planned => planned,
        }
    }

    /// Plans a closure that gives values to store, each with its array. Those have one shape.
    pub fn map(
        &self,
        plan: &mut Plan,
        closure: impl FnOnce(&Symbols<'_>) -> Vec<(Tensor, Formula)>,
    ) -> Planned {
        let (symbols, mut shape) = (Symbols::new(self), PerAxis::new());
        let trace = Formula::trace(|recording| {
            for (array, value) in closure(&symbols) {
                shape.clone_from(&array.shape);
                recording.store(symbols.add(array), value.value());
            }
        });
        Map { trace, arrays: symbols.into_arrays(&shape) }.plan(plan)
    }

    /// Plans the sums along each row of a closure's one or two terms, into `sums`. Only a single sum is divided.
    pub fn sum<const N: usize>(
        &self,
        plan: &mut Plan,
        sums: [&Tensor; N],
        divisor: u64,
        closure: impl Fn(&Symbols<'_>) -> [Formula; N],
    ) -> Planned {
        let operation = if N == 1 { Operation::Sum } else { Operation::SumPair };
        self.fold(plan, operation, &sums, divisor, closure)?.plan(plan)
    }

    fn fold<const N: usize>(
        &self,
        plan: &mut Plan,
        operation: Operation,
        outputs: &[&Tensor],
        divisor: u64,
        closure: impl Fn(&Symbols<'_>) -> [Formula; N],
    ) -> Planned<Fold> {
        let (dtype, shape) = (self.dtype().accumulator(), self.array(X).expect("there is an input").shape);
        let mut stored = Vec::new();
        if !self.has_few_axes() {
            for _ in 0..N {
                stored.push(plan.temporary(dtype, &shape, (0..shape.len()).rev())?);
            }
            self.map(plan, |symbols| stored.iter().cloned().zip(closure(symbols)).collect())?;
        }
        let symbols = Symbols::new(self);
        let trace = Formula::trace(|recording| {
            let terms = if stored.is_empty() {
                closure(&symbols)
            } else {
                std::array::from_fn(|i| symbols.of(&stored[i]))
            };
            terms.into_iter().for_each(|term| recording.reduce(term.value()));
        });
        Ok(Fold {
            trace,
            arrays: symbols.into_arrays(&shape),
            operation,
            dtype,
            divisor: Divisor::Count(divisor),
            negate: false,
            output: outputs[0].clone(),
            second_output: outputs.get(1).map(|second| second.address),
        })
    }
}

/// Gives a closure the elements of arrays, and notes which it asks for.
pub struct Symbols<'a> {
    rows: &'a Rows,
    arrays: RefCell<Vec<Tensor>>,
}

impl<'a> Symbols<'a> {
    fn new(rows: &'a Rows) -> Self {
        Self { rows, arrays: RefCell::default() }
    }

    /// An array's place among the closure's operands.
    fn add(&self, array: Tensor) -> usize {
        let mut arrays = self.arrays.borrow_mut();
        arrays.iter().position(|known| *known == array).unwrap_or_else(|| {
            arrays.push(array);
            arrays.len() - 1
        })
    }

    fn into_arrays(self, shape: &[usize]) -> Vec<Tensor> {
        let spread = |array: &Tensor| array.broadcast(shape).expect("each has the rows' axes");
        self.arrays.into_inner().iter().map(spread).collect()
    }

    pub fn of(&self, array: &Tensor) -> Formula {
        Formula::new(Value::operand(self.add(array.clone())), self.rows.dtype())
    }

    /// Of the array in a place, if there is one.
    pub fn optional(&self, place: usize) -> Option<Formula> {
        Some(self.of(&self.rows.array(place)?))
    }

    pub fn get(&self, place: usize) -> Formula {
        self.optional(place).expect("the operation has this array")
    }

    pub fn next_number(&self) -> Formula {
        Formula::next_number(self.rows.dtype())
    }
}
