//! Attention by ordinary products and closures, for what no fused kernel takes.
//!
//! The scores are made a *piece* at a time, so that they fit the scratch. Where a row's keys take several pieces, those
//! run in rounds, and are combined as the [online softmax](warpfold_kernels::attention) combines its blocks.

use super::problem::{Attention, COLUMNS, HEADS};
use crate::expr::Formula;
use crate::layout::Tensor;
use crate::plan::builder::{Plan, Planned, Refusal, SCRATCH_ALIGNMENT};
use crate::plan::chunking::{Chunking, Cut, Round, Verdict, halve_to_fit};
use crate::plan::copy::{ZEROS, fill};
use crate::plan::matmul::Matmul;
use crate::plan::outputs::Outputs;
use crate::plan::product::Scaling;
use crate::plan::rows::{Rows, Symbols};
use crate::plan::slots::Factor;
use warpfold_kernels::element::DType;
use warpfold_kernels::reduce::Operation;
use warpfold_kernels::rows::params::operand::{MEAN, VARIANCE, X};

/// The axes of the work. The first four are also those of each tensor, whose fifth is its columns. A *group* is the heads
/// that share their keys.
const BATCH: usize = 0;
const GROUP: usize = 1;
const MEMBER: usize = 2;
const QUERY: usize = 3;
const KEY: usize = 4;
const VALUE: usize = 5;
const COLUMN: usize = 4;
type Extents = [u64; 6];

/// Rows in scratch are multiples of this, so that the products need not pack them.
const ALIGNED: u64 = 8;
/// The arrays that a piece has in scratch, at most.
const TEMPORARIES: u64 = 9;

pub fn attend(plan: &mut Plan, attention: &Attention) -> Planned {
    let groups = attention.k.shape[HEADS];
    let whole = [
        attention.q.shape[BATCH],
        groups,
        attention.sharers(),
        attention.queries(),
        attention.keys(),
        attention.v.shape[COLUMNS],
    ];
    let whole = whole.map(|len| len as u64);
    // The products and the reduction need some scratch of their own.
    let room = plan.scratch_left().saturating_sub(TEMPORARIES * SCRATCH_ALIGNMENT) / 4 * 3;
    let chunk = halve_to_fit(whole, |chunk| match scratch_bytes(attention.q.dtype, chunk) <= room {
        true => Verdict::Fits(*chunk),
        false => Verdict::halve_or(next_cut(chunk), Refusal::NoRoom),
    })?;
    let chunking = Chunking { whole, chunk };
    plan.check_launches(chunking.count())?;
    chunking.plan_each(plan, [0; 6], &[VALUE, QUERY, MEMBER, GROUP, BATCH], |plan, corner| {
        Piece { attention, corner, extents: chunking.extents_at(&corner) }.in_rounds(plan)
    })
}

fn scratch_bytes(dtype: DType, chunk: &Extents) -> u64 {
    let [keys, values] = [KEY, VALUE].map(|axis| chunk[axis].next_multiple_of(ALIGNED));
    let (rows, wide) = (chunk[..KEY].iter().product::<u64>(), dtype.accumulator().bytes() as u64);
    let of_weights = if dtype == dtype.accumulator() { 0 } else { keys * dtype.bytes() as u64 };
    // Scores, outputs so far and of the round, and the statistics of each of those.
    let each_row = wide * (keys + 2 * values + 4) + of_weights;
    rows.saturating_mul(each_row).saturating_add(wide * (chunk[QUERY] + keys))
}

/// Whole heads cost nothing to part. After that a piece stays about square.
fn next_cut(chunk: &Extents) -> Option<Cut> {
    let of_heads = [BATCH, GROUP, MEMBER].into_iter().find(|&axis| chunk[axis] > 1);
    let within = [(VALUE, ALIGNED), (KEY, ALIGNED), (QUERY, 1)].map(|(axis, granule)| Cut { axis, granule });
    let longest =
        within.into_iter().filter(|cut| chunk[cut.axis] > cut.granule).max_by_key(|cut| chunk[cut.axis]);
    of_heads.map(|axis| Cut { axis, granule: 1 }).or(longest)
}

#[derive(Clone, Copy)]
struct Piece<'a> {
    attention: &'a Attention,
    corner: Extents,
    extents: Extents,
}

/// The state of the softmax over some keys, in the accumulator's type. `outputs` is yet to be divided by `sum`.
struct Sums {
    peak: Tensor,
    sum: Tensor,
    outputs: Tensor,
}

impl Piece<'_> {
    /// Takes all the keys that its queries see, so many at a time as it has.
    fn in_rounds(&self, plan: &mut Plan) -> Planned {
        let output = self.cut(self.of_queries(&self.attention.output), COLUMN, VALUE);
        let last_query = self.corner[QUERY] + self.extents[QUERY] - 1;
        let keys = self.attention.keys_seen_by(last_query as usize) as u64;
        if keys == 0 {
            return fill(plan, &output, ZEROS);
        }
        let rounds = Chunking { whole: [keys], chunk: [self.extents[KEY]] };
        let so_far = self.sums(plan)?;
        rounds.plan_each(plan, [0], &[0], |plan, first| {
            let mut piece = *self;
            ([piece.corner[KEY]], [piece.extents[KEY]]) = (first, rounds.extents_at(&first));
            let round = rounds.round_at(&first, &[0]);
            let own = if round.is_first { None } else { Some(self.sums(plan)?) };
            let rows = piece.weigh_values(plan, own.as_ref().unwrap_or(&so_far))?;
            combine(plan, &rows, &so_far, own.as_ref(), round, &output)
        })
    }

    /// Narrows an `axis` of an array, which runs `along` one of the work's.
    fn cut(&self, array: Tensor, axis: usize, along: usize) -> Tensor {
        array.narrowed(axis, self.corner[along] as usize, self.extents[along] as usize)
    }

    /// Its part of an array that has a row for each query.
    fn of_queries(&self, array: &Tensor) -> Tensor {
        let grouped = array.grouped(HEADS, self.attention.k.shape[HEADS]);
        [BATCH, GROUP, MEMBER, QUERY].into_iter().fold(grouped, |part, axis| self.cut(part, axis, axis))
    }

    /// Its part of `k` or `v`.
    fn of_keys(&self, array: &Tensor) -> Tensor {
        let grouped = array.grouped(HEADS, array.shape[HEADS]);
        self.cut(
            [BATCH, GROUP].into_iter().fold(grouped, |part, axis| self.cut(part, axis, axis)),
            QUERY,
            KEY,
        )
    }

    /// An array in scratch, with a row of so many `columns` for each of its queries.
    fn temporary(&self, plan: &mut Plan, dtype: DType, columns: u64) -> Planned<Tensor> {
        let pitch = if columns > 1 { columns.next_multiple_of(ALIGNED) } else { 1 };
        let shape = Vec::from_iter(self.extents[..KEY].iter().chain([&pitch]).map(|&len| len as usize));
        Ok(plan.temporary(dtype, &shape, (0..shape.len()).rev())?.narrowed(COLUMN, 0, columns as usize))
    }

    fn sums(&self, plan: &mut Plan) -> Planned<Sums> {
        let mut array = |columns| self.temporary(plan, self.attention.q.dtype.accumulator(), columns);
        Ok(Sums { peak: array(1)?, sum: array(1)?, outputs: array(self.extents[VALUE])? })
    }

    /// Finds the `sums` over its own keys, and gives the rows of its scores.
    fn weigh_values(&self, plan: &mut Plan, sums: &Sums) -> Planned<Rows> {
        let Attention { q, k, v, scale, precision, .. } = self.attention;
        let scores = self.temporary(plan, q.dtype.accumulator(), self.extents[KEY])?;
        let scaling = Scaling { alpha: Factor::Given(scale.value), ..Scaling::IDENTITY };
        let (a, b) = (self.of_queries(q), self.of_keys(k).swapped(QUERY, COLUMN));
        let outputs = Outputs { scaling, ..Outputs::bare(scores.clone()) };
        Matmul { a, b, outputs, precision: *precision }.plan(plan)?;

        let arrays = [(X, &scores), (MEAN, &sums.peak), (VARIANCE, &sums.sum)];
        let rows = Rows::new(arrays.map(|(place, array)| (place, Some(array))), &sums.peak.shape);
        self.mask(plan, &rows, &scores)?;
        let statistics = [MEAN, VARIANCE].map(|place| rows.per_row(place).expect("it was just listed"));
        rows.statistics(plan, Operation::LogSumExp, &statistics)?;
        // The weights are not yet divided by their sum, since those of a long row would then underflow in `f16`.
        let weights = match q.dtype == scores.dtype {
            true => scores.clone(),
            false => self.temporary(plan, q.dtype, self.extents[KEY])?,
        };
        rows.map(plan, |symbols| {
            vec![(weights.clone(), (symbols.of(&scores) - symbols.of(&sums.peak)).exp())]
        })?;

        let b = self.cut(self.of_keys(v), COLUMN, VALUE);
        Matmul { a: weights, b, outputs: Outputs::bare(sums.outputs.clone()), precision: *precision }
            .plan(plan)?;
        Ok(rows)
    }

    /// Adds the mask to its scores, and hides the keys that a query must not see.
    fn mask(&self, plan: &mut Plan, rows: &Rows, scores: &Tensor) -> Planned {
        let mask = self.attention.mask.as_ref().map(|mask| self.cut(self.of_queries(mask), COLUMN, KEY));
        let hidden = self.hidden_keys(plan, scores.dtype)?;
        if mask.is_none() && hidden.is_none() {
            return Ok(());
        }
        rows.map(plan, |symbols| {
            let score = mask.iter().fold(symbols.of(scores), |score, mask| score + symbols.of(mask));
            let hide = |hidden| symbols.of(hidden).if_nonzero(score.literal(f64::NEG_INFINITY), score);
            vec![(scores.clone(), hidden.as_ref().map_or(score, hide))]
        })
    }

    /// If it has any, a matrix of queries by keys that is 0 elsewhere. Each row is the one before, moved on by one, so
    /// all are views of one line.
    fn hidden_keys(&self, plan: &mut Plan, dtype: DType) -> Planned<Option<Tensor>> {
        let ([first_query, first_key], [queries, keys]) = (
            [QUERY, KEY].map(|axis| self.corner[axis] as usize),
            [QUERY, KEY].map(|axis| self.extents[axis] as usize),
        );
        if self.attention.keys_seen_by(first_query) >= first_key + keys {
            return Ok(None);
        }
        let line = plan.temporary(dtype, &[keys + queries - 1], [0])?;
        let seen = self.attention.keys_seen_by(first_query + queries - 1) - first_key;
        fill(plan, &line.narrowed(0, 0, seen), ZEROS)?;
        fill(plan, &line.narrowed(0, seen, line.len() - seen), [u32::MAX; 4])?;
        let (shape, strides) = ([queries, keys][..].into(), [-1, 1][..].into());
        Ok(Some(Tensor { shape, strides, ..line.moved(queries as i64 - 1) }))
    }
}

/// Adds a later round's `own` sums to those `so_far`, and after the last round stores the `output`.
fn combine(
    plan: &mut Plan,
    rows: &Rows,
    so_far: &Sums,
    own: Option<&Sums>,
    round: Round,
    output: &Tensor,
) -> Planned {
    // Each of the two is scaled to the higher of their peaks.
    let joined = |symbols: &Symbols, part: fn(&Sums) -> &Tensor| -> Formula {
        let Some(own) = own else { return symbols.of(part(so_far)) };
        let peak = symbols.of(&so_far.peak).max(symbols.of(&own.peak));
        let [earlier, later] =
            [so_far, own].map(|sums| symbols.of(part(sums)) * (symbols.of(&sums.peak) - peak).exp());
        earlier + later
    };
    let (sum, outputs) = (
        |symbols: &Symbols| joined(symbols, |sums| &sums.sum),
        |symbols: &Symbols| joined(symbols, |sums| &sums.outputs),
    );
    if round.is_last {
        // A sum is at least 1, unless its query sees no key. Its outputs are then 0.
        return rows
            .map(plan, |symbols| vec![(output.clone(), outputs(symbols) / sum(symbols).at_least(0.5))]);
    }
    let Some(own) = own else { return Ok(()) };
    rows.map(plan, |symbols| vec![(so_far.outputs.clone(), outputs(symbols))])?;
    rows.map(plan, |symbols| {
        let peak = symbols.of(&so_far.peak).max(symbols.of(&own.peak));
        vec![(so_far.sum.clone(), sum(symbols)), (so_far.peak.clone(), peak)]
    })
}
