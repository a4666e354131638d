//! Work that has more axes than its kernel walks.
//!
//! The host can loop over the other axes, with a launch for each position along them. Where those launches would be
//! many and small, the operands are *staged* instead: copied to dense scratch a chunk at a time, where the axes merge
//! into one. Only a copy has a kernel for any number of axes.

use super::builder::{Plan, Planned, Refusal, SCRATCH_ALIGNMENT};
use super::copy::copy;
use crate::layout::axes::{self, Axes, Axis};
use crate::layout::{PerAxis, Tensor};
use warpfold_kernels::element::DType;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    ReadAndWrite,
}

/// One of the arrays that the axes run through.
pub struct Participant {
    /// What it has at the first position along the axes: an element, a matrix, or all the terms of a reduction.
    pub item: Tensor,
    pub access: Access,
}

impl Participant {
    pub fn element(address: u64, dtype: DType, access: Access) -> Self {
        Self { item: Tensor::row_major(address, dtype, &[]), access }
    }

    /// The item without the repeats that broadcasting makes.
    fn distinct(&self) -> Tensor {
        let shape = self.item.axes().map(|(len, stride)| if stride == 0 { 1 } else { len }).collect();
        Tensor { shape, ..self.item.clone() }
    }
}

/// The operands' items at the first position of a part of the work. A staged one has other strides than it had.
pub type Items<const N: usize> = [Option<Tensor>; N];

/// Has `work` do all the positions along some simplified `axes`, in parts that have at `most` so many axes.
pub fn walk<const N: usize>(
    plan: &mut Plan,
    axes: Axes<N>,
    most: usize,
    operands: [Option<Participant>; N],
    work: impl Fn(&mut Plan, Axes<N>, Items<N>) -> Planned,
) -> Planned {
    if axes.len() <= most {
        return work(plan, axes, operands.map(|operand| operand.map(|operand| operand.item)));
    }
    let (walked, looped) = axes::peel(axes.clone(), most);
    let looping = axes::size(&looped) as f64 * plan.properties.pass(0.0, 0.0);
    let by_loop = |plan: &mut Plan| {
        plan.check_launches(axes::size(&looped))?;
        axes::positions(&looped).try_for_each(|offsets| {
            let item = |i: usize| operands[i].as_ref().map(|operand| operand.item.moved(offsets[i]));
            work(plan, walked.clone(), std::array::from_fn(item))
        })
    };
    let Some(staging) = Staging::new(plan, axes, &operands) else { return by_loop(plan) };
    if staging.cycles(plan) < looping {
        return staging.run(plan, &work);
    }
    // Each position may take several launches, so only planning them shows whether they are too many.
    match plan.attempt(by_loop) {
        Err(Refusal::TooManyLaunches) => staging.run(plan, &work),
        outcome => outcome,
    }
}

/// A cut of the axes into chunks whose operands fit the scratch.
struct Staging<'a, const N: usize> {
    operands: &'a [Option<Participant>; N],
    /// The axes that a chunk has all of.
    whole: Axes<N>,
    /// The next axis, and how much of it a chunk has.
    cut: Axis<N>,
    step: u64,
    /// The axes along which a chunk has one position.
    looped: Axes<N>,
}

impl<'a, const N: usize> Staging<'a, N> {
    /// `None` if not even one position fits.
    fn new(plan: &Plan, axes: Axes<N>, operands: &'a [Option<Participant>; N]) -> Option<Self> {
        let bytes = operands
            .each_ref()
            .map(|operand| operand.as_ref().map_or(0, |operand| operand.distinct().bytes() as u64));
        // In the order of the largest operand, there is the best chance that it can stay where it is.
        let mut whole = axes::simplify(axes, (0..N).max_by_key(|&i| bytes[i])?);
        // The work may want scratch of its own, and each operand is padded.
        let padding = operands.iter().flatten().count() as u64 * SCRATCH_ALIGNMENT;
        let room = (plan.scratch_left() / 4 * 3).saturating_sub(padding);
        let positions = Some(room / bytes.iter().sum::<u64>()).filter(|&positions| positions > 0)?;
        let cut_at = (0..whole.len()).rfind(|&i| axes::size(&whole[..i]) <= positions)?;
        let (looped, cut) = (whole.drain(cut_at + 1..).collect(), whole.pop()?);
        let step = (positions / axes::size(&whole)).min(cut.len);
        Some(Self { operands, whole, cut, step, looped })
    }

    fn chunks(&self) -> u64 {
        self.cut.len.div_ceil(self.step) * axes::size(&self.looped)
    }

    /// The axes of the chunk that is at `start` along the cut axis.
    fn chunk_axes(&self, start: u64) -> Axes<N> {
        let part = Axis { len: self.step.min(self.cut.len - start), ..self.cut };
        self.whole.iter().copied().chain([part]).collect()
    }

    /// What the copies and the launches add to the work.
    fn cycles(&self, plan: &Plan) -> f64 {
        let axes = self.chunk_axes(0);
        let copies = (0..N).filter(|&i| even_stride(&axes, i).is_none()).filter_map(|i| {
            let operand = self.operands[i].as_ref()?;
            let elements = operand.distinct().len() as f64 * axes::size(&axes) as f64;
            let each = plan.properties.pass(2.0 * elements * operand.item.dtype.bytes() as f64, elements);
            Some(each * if operand.access == Access::ReadAndWrite { 2.0 } else { 1.0 })
        });
        self.chunks() as f64 * (copies.sum::<f64>() + plan.properties.pass(0.0, 0.0))
    }

    fn run(&self, plan: &mut Plan, work: impl Fn(&mut Plan, Axes<N>, Items<N>) -> Planned) -> Planned {
        plan.check_launches(self.chunks())?;
        for position in axes::positions(&self.looped) {
            for start in (0..self.cut.len).step_by(self.step as usize) {
                let offsets = axes::add(position, self.cut.at(start));
                plan.scope(|plan| self.run_chunk(plan, &self.chunk_axes(start), offsets, &work))?;
            }
        }
        Ok(())
    }

    fn run_chunk(
        &self,
        plan: &mut Plan,
        axes: &[Axis<N>],
        offsets: [i64; N],
        work: impl Fn(&mut Plan, Axes<N>, Items<N>) -> Planned,
    ) -> Planned {
        let mut merged = Axis { len: axes::size(axes), ..Axis::UNIT };
        let (mut items, mut results): (Items<N>, _) = ([const { None }; N], Vec::new());
        for (i, operand) in self.operands.iter().enumerate() {
            let Some(operand) = operand else { continue };
            if let Some(stride) = even_stride(axes, i) {
                (merged.strides[i], items[i]) = (stride, Some(operand.item.moved(offsets[i])));
                continue;
            }
            // In scratch the items are dense, and follow one another.
            let mut home = operand.distinct().moved(offsets[i]);
            let (item_len, item_axes) = (home.len(), home.shape.len());
            let order: PerAxis<usize> =
                home.memory_order().into_iter().chain(item_axes..item_axes + axes.len()).collect();
            home.shape.extend(axes.iter().map(|axis| axis.len as usize));
            home.strides.extend(axes.iter().map(|axis| axis.strides[i] as isize));
            let staged = plan.temporary(home.dtype, &home.shape, order)?;
            if operand.access != Access::Write {
                charged_copy(plan, &home, &staged)?;
            }
            let strides = operand.item.strides.iter().zip(&staged.strides);
            let strides = strides.map(|(&old, &new)| if old == 0 { 0 } else { new }).collect();
            merged.strides[i] = item_len as i64;
            items[i] = Some(Tensor { address: staged.address, strides, ..operand.item.clone() });
            if operand.access != Access::Read {
                results.push((staged, home));
            }
        }
        work(plan, [merged].into_iter().collect(), items)?;
        results.iter().try_for_each(|(staged, home)| charged_copy(plan, staged, home))
    }
}

/// An operand's stride along one axis that does the work of all these, if there is such. It then needs no staging.
fn even_stride<const N: usize>(axes: &[Axis<N>], operand: usize) -> Option<i64> {
    let mut own = axes.iter().map(|axis| Axis { len: axis.len, strides: [axis.strides[operand]] });
    own.try_fold(Axis::UNIT, Axis::merge).map(|all| all.strides[0])
}

fn charged_copy(plan: &mut Plan, from: &Tensor, to: &Tensor) -> Planned {
    plan.charge_pass(2 * to.bytes(), to.len())?;
    copy(plan, from, to)
}
