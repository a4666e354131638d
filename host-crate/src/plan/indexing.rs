//! Plans reads and writes by id. `warpfold_kernels::indexing` has the terms.

use super::builder::{Plan, Planned, entry};
use super::{copy, sort};
use crate::layout::Tensor;
use crate::layout::axes::{self, Axes, Axis};
use warpfold_kernels::element::DType;
use warpfold_kernels::index::{FastDivmod64, MAX_AXES};
use warpfold_kernels::indexing::add::{self, RunParams, RunTraits};
use warpfold_kernels::indexing::catalog::{ADD_RUNS, REPORT, SURVEY, TRANSFER};
use warpfold_kernels::indexing::ids::{Claims, Ids, ReportParams, SURVEY_THREADS, SurveyParams, Task};
use warpfold_kernels::indexing::transfer::{BLOCK_ELEMENTS, IDS, LIST, POSITION, TABLE, TransferParams};
use warpfold_kernels::sort::Rows;
use warpfold_kernels::sort::key::Order;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Take,
    TakeAlongAxis,
    Add,
    Assign,
}

impl Action {
    const ALL: [Self; 4] = [Self::Take, Self::TakeAlongAxis, Self::Add, Self::Assign];

    pub fn name(self) -> &'static str {
        match self {
            Self::Take => "take",
            Self::TakeAlongAxis => "take_along_axis",
            Self::Add => "index_add",
            Self::Assign => "index_assign",
        }
    }
}

/// What a report says of the call that made it.
#[derive(Clone, Copy)]
pub struct Tag {
    pub action: Action,
    pub is_signed: bool,
}

impl Tag {
    fn bits(self) -> u64 {
        (self.action as u64 + 1) << 1 | u64::from(self.is_signed)
    }

    /// `None` if there is no report.
    pub fn from_bits(bits: u64) -> Option<Self> {
        let action = *Action::ALL.get((bits as usize >> 1).checked_sub(1)?)?;
        Some(Self { action, is_signed: bits & 1 == 1 })
    }
}

/// The three tensors have one shape, which is not empty. For a write, the table is broadcast along the ids' axes, and
/// the ids along the others.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Indexing {
    pub action: Action,
    pub list: Tensor,
    /// Where each element would be for an id of 0.
    pub table: Tensor,
    pub ids: Tensor,
    /// The length and the stride of the axis that the ids index.
    pub limit: usize,
    pub table_stride: isize,
    /// Which axes number the ids. For a write, they are all those that are not the table's.
    pub id_axes: std::ops::Range<usize>,
    /// The address of the device's record of a bad id.
    pub record: u64,
}

impl Indexing {
    /// From the last, with the strides that a [`TransferParams::layout`] has.
    fn axes(&self) -> Axes<4> {
        let mut position = 1;
        let axis = |axis: usize| {
            let (len, mut strides) = (self.list.shape[axis], [0; 4]);
            [strides[LIST], strides[TABLE], strides[IDS]] =
                [&self.list, &self.table, &self.ids].map(|tensor| tensor.strides[axis]);
            if self.id_axes.contains(&axis) {
                (strides[POSITION], position) = (position, position * len as isize);
            }
            Axis::new(len, strides)
        };
        (0..self.list.shape.len()).rev().map(axis).collect()
    }

    /// The ids' own axes in the order of their positions, with the strides of some of the arrays.
    fn positions<const N: usize>(&self, arrays: [usize; N]) -> Axes<N> {
        let mut merged = Axes::<N>::new();
        for axis in self.axes().iter().filter(|axis| axis.len > 1 && axis.strides[POSITION] != 0) {
            let axis = Axis { len: axis.len, strides: arrays.map(|array| axis.strides[array]) };
            match merged.last().and_then(|last| last.merge(axis)) {
                Some(both) => *merged.last_mut().expect("it was just merged") = both,
                None => merged.push(axis),
            }
        }
        merged
    }

    /// The axes of one item, with their strides in the list and in the table.
    fn columns(&self) -> Axes<2> {
        let columns = self.axes().into_iter().filter(|axis| axis.strides[POSITION] == 0);
        axes::simplify(
            columns.map(|axis| Axis { len: axis.len, strides: [axis.strides[LIST], axis.strides[TABLE]] }),
            0,
        )
    }

    fn kernel_ids(&self) -> Ids {
        Ids {
            address: self.ids.address,
            dtype: self.ids.dtype,
            limit: self.limit as u64,
            record: self.record,
        }
    }

    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let positions = self.positions([IDS]);
        if positions.len() > MAX_AXES || self.action == Action::Add && self.positions([LIST]).len() > MAX_AXES
        {
            return self.in_slices(plan);
        }
        let (ids, positions) = (self.kernel_ids(), axes::layout(&positions));
        let no_claims = Claims { address: 0, start: 0, end: ids.limit };
        let survey = SurveyParams { ids, positions, task: Task::Clear, claims: no_claims, keys: 0 };
        match self.action {
            Action::Add => self.add(plan, survey)?,
            Action::Assign if positions.len > 1 && self.limit > 0 => self.assign(plan, survey)?,
            Action::Take | Action::TakeAlongAxis | Action::Assign => self.transfer(plan, no_claims)?,
        }
        let tag = Tag { action: self.action, is_signed: ids.dtype == DType::I32 }.bits();
        plan.launch(entry(REPORT, ()), 1, ReportParams { ids, positions, tag })
    }

    /// Ids with more axes than the kernels walk go a slice at a time, in order.
    fn in_slices(&self, plan: &mut Plan) -> Planned {
        let axis = self.id_axes.clone().find(|&axis| self.list.shape[axis] > 1).expect("there are many axes");
        (0..self.list.shape[axis]).try_for_each(|index| {
            let [list, table, ids] =
                [&self.list, &self.table, &self.ids].map(|tensor| tensor.narrowed(axis, index, 1));
            plan.scope(|plan| Self { list, table, ids, ..self.clone() }.plan(plan))
        })
    }

    fn transfer(&self, plan: &mut Plan, claims: Claims) -> Planned {
        let (walked, looped) = axes::peel(axes::simplify(self.axes(), LIST), MAX_AXES);
        plan.check_launches(axes::size(&looped))?;
        axes::positions(&looped).try_for_each(|offsets| {
            let (list, table) = (self.list.address_at(offsets[LIST]), self.table.address_at(offsets[TABLE]));
            let (mut walked, mut table_stride) = (walked.clone(), self.table_stride as i64);
            let unit = widen(&mut walked, &mut table_stride, [list, table], self.list.dtype.bytes());
            let params = TransferParams {
                list,
                table,
                ids: Ids { address: self.ids.address_at(offsets[IDS]), ..self.kernel_ids() },
                table_stride,
                layout: axes::layout(&walked),
                first_position: offsets[POSITION] as u64,
                is_assignment: self.action == Action::Assign,
                claims,
            };
            plan.launch(entry(TRANSFER, unit), axes::size(&walked).div_ceil(BLOCK_ELEMENTS), params)
        })
    }

    /// If the scratch cannot hold a claim for each of the table's items, they go a range at a time.
    fn assign(&self, plan: &mut Plan, survey: SurveyParams) -> Planned {
        let (limit, step) = (survey.ids.limit, (plan.scratch_left() / 8).min(survey.ids.limit));
        plan.check_launches(3 * limit.div_ceil(step))?;
        let address = plan.reserve(8 * step);
        for start in (0..limit).step_by(step as usize) {
            let claims = Claims { address, start, end: limit.min(start + step) };
            launch_survey(plan, SurveyParams { task: Task::Clear, claims, ..survey })?;
            launch_survey(plan, SurveyParams { task: Task::Claim, claims, ..survey })?;
            self.transfer(plan, claims)?;
        }
        Ok(())
    }

    fn add(&self, plan: &mut Plan, survey: SurveyParams) -> Planned {
        plan.lift_scratch_limit();
        let (count, limit, dtype) = (survey.positions.len, survey.ids.limit, self.list.dtype);
        let [unsorted, keys, order] = [(); 3].map(|()| plan.reserve(8 * count));
        launch_survey(plan, SurveyParams { task: Task::MakeKeys, keys: unsorted, ..survey })?;
        let ascending = Order::new(DType::U64, false);
        let rows = Rows {
            input: unsorted,
            pitch: 0,
            count: 1,
            len: count,
            values: keys,
            indices: order,
            order: ascending,
        };
        sort::sort(plan, rows, DType::U64, u64::BITS - limit.leading_zeros())?;

        let ((mut columns, looped), positions) =
            (axes::peel(self.columns(), MAX_AXES), self.positions([LIST]));
        let fits = |kernel: &&RunTraits| kernel.dtype == dtype && self.has_vectors(kernel.width);
        let width =
            ADD_RUNS.iter().map(|kernel| &kernel.traits).filter(fits).map(|kernel| kernel.width).max();
        let width = width.expect("the catalog covers every type that can be added");
        if let Some(fastest) = columns.first_mut() {
            *fastest = Axis { len: fastest.len / width as u64, strides: fastest.at(width as u64) };
        }
        let (kernel, column_count) = (entry(ADD_RUNS, RunTraits { dtype, width }), axes::size(&columns));
        let levels = (1..).take_while(|&level| add::entries(count, level) > 1);
        let entry_bytes = column_count * (width * dtype.total().bytes()) as u64;
        let stored = plan.reserve(levels.clone().map(|level| add::entries(count, level) * entry_bytes).sum());
        for [in_list, in_table] in axes::positions(&looped) {
            for level in levels.clone().chain([0]) {
                let params = RunParams {
                    list: self.list.address_at(in_list),
                    table: self.table.address_at(in_table),
                    table_stride: self.table_stride as i64,
                    keys,
                    order,
                    limit,
                    positions: axes::layout(&positions),
                    columns: axes::layout(&columns),
                    column_count: FastDivmod64::new(column_count),
                    levels: stored,
                    level,
                };
                let threads = add::entries(count, level) * column_count;
                plan.launch(kernel, threads.div_ceil(add::THREADS.into()), params)?;
            }
        }
        Ok(())
    }

    /// Whether every item is made of aligned vectors of so many elements, in both the list and the table.
    fn has_vectors(&self, width: usize) -> bool {
        let columns = self.columns();
        let is_whole = |elements: i64| elements % width as i64 == 0;
        let bytes = (width * self.list.dtype.bytes()).min(16) as u64;
        width == 1
            || columns.len() <= MAX_AXES
                && columns
                    .first()
                    .is_some_and(|fastest| fastest.strides == [1, 1] && is_whole(fastest.len as i64))
                && columns[1..].iter().flat_map(|axis| axis.strides).all(is_whole)
                && self.positions([LIST]).iter().all(|axis| is_whole(axis.strides[0]))
                && is_whole(self.table_stride as i64)
                && [&self.list, &self.table].iter().all(|tensor| tensor.address.is_multiple_of(bytes))
    }
}

fn launch_survey(plan: &mut Plan, params: SurveyParams) -> Planned {
    plan.launch(entry(SURVEY, ()), params.positions.len.div_ceil(SURVEY_THREADS.into()), params)
}

/// Restates the list's and the table's strides in the widest unit that has one id, and returns that unit's bytes.
fn widen(axes: &mut [Axis<4>], table_stride: &mut i64, addresses: [u64; 2], bytes: usize) -> usize {
    if axes.first().is_none_or(|fastest| fastest.strides[POSITION] != 0) {
        return bytes;
    }
    // The ids move the table along one more axis.
    let by_id = Axis { len: 1, strides: [0, *table_stride] };
    let pair = |axis: &Axis<4>| Axis { len: axis.len, strides: [axis.strides[LIST], axis.strides[TABLE]] };
    let mut pairs: Axes<2> = axes.iter().map(pair).chain([by_id]).collect();
    let unit = copy::widen(&mut pairs, addresses, bytes);
    for (axis, pair) in axes.iter_mut().zip(&pairs) {
        (axis.len, [axis.strides[LIST], axis.strides[TABLE]]) = (pair.len, pair.strides);
    }
    *table_stride = pairs[axes.len()].strides[1];
    unit
}
