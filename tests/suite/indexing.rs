//! `take`, `take_along_axis`, `index_add` and `index_assign`, and the late error for an id out of range.

use ndarray::{Array1, ArrayD, Axis, array};
use proptest::prelude::*;
use warpfold::half::{bf16, f16};
use warpfold::{Architecture, Device, Error, Id, Result, Summand};
use warpfold_tests::check::{Expected, assert_refused};
use warpfold_tests::devices::Setup;
use warpfold_tests::placement::{Placed, Placement};
use warpfold_tests::scalar::{Scalar, normal};
use warpfold_tests::{config, length, rows};

#[derive(Clone, Debug)]
pub struct Case {
    pub table: Vec<usize>,
    pub axis: usize,
    pub ids: Vec<usize>,
    /// Whether a few ids are out of range.
    pub has_bad_ids: bool,
    /// Of the table, the ids and the list.
    pub at: [Placement; 3],
    pub setup: Setup,
}

pub const EVERY_TYPE: [fn(&Case); 7] = [
    check_with_sums::<f32, u64>,
    check_with_sums::<f64, i32>,
    check_with_sums::<f16, i32>,
    check_with_sums::<bf16, u64>,
    check_with_sums::<i32, i32>,
    check_with_sums::<u64, u64>,
    check_moves::<u8, i32>,
];

struct Ids<I> {
    placed: Placed<I>,
    values: ArrayD<usize>,
    first_bad: Option<i128>,
}

impl Case {
    fn values<T: Scalar>(&self, shape: &[usize], seed: u64) -> ArrayD<f64> {
        if T::ROUNDING == 0.0 { (normal(shape, seed) * 30.0).abs() } else { normal(shape, seed) }
    }

    /// The low ids are the most common, so that runs have every length.
    fn ids<I: Scalar + Id>(&self, shape: &[usize]) -> Ids<I> {
        let limit = self.table[self.axis] as f64;
        let id = |x: f64| match (x * 1e5) as i64 % 40 {
            7 if self.has_bad_ids => limit + (x * 3.0).floor(),
            -7 if self.has_bad_ids && size_of::<I>() == 4 => (x * 9.0).floor(),
            _ => ((x * x / 9.0).min(0.999) * limit).floor(),
        };
        let placed = self.at[1].input::<I>(&self.setup.device(), &normal(shape, 9).mapv(id));
        let first_bad = placed.values.iter().find(|id| !(0.0..limit).contains(id)).map(|&id| id as i128);
        Ids { values: placed.values.mapv(|id| id as i64 as usize), first_bad, placed }
    }

    /// Waits for a call, and checks what it reports.
    #[track_caller]
    fn finish<I>(&self, ids: &Ids<I>, name: &str, call: Result<()>) {
        call.unwrap();
        match self.setup.device().synchronize() {
            Err(Error::IdOutOfRange { operation, id, len, .. }) => {
                assert_eq!((operation, Some(id), len), (name, ids.first_bad, self.table[self.axis]));
            }
            outcome => {
                assert!(outcome.is_ok() && ids.first_bad.is_none(), "{outcome:?} for {:?}", ids.first_bad)
            }
        }
    }
}

fn check_moves<T: Scalar, I: Scalar + Id>(case: &Case) {
    let (Case { table: shape, axis, at, .. }, device) = (case, case.setup.device());
    let (table, ids) = (at[0].input::<T>(&device, &case.values::<T>(shape, 1)), case.ids::<I>(&case.ids));
    let taken = rows::take(&table.values, *axis, &ids.values);
    let mut out = at[2].blank::<T>(&device, taken.shape());
    case.finish(&ids, "take", table.view().take_into(Axis(*axis), &ids.placed.view(), &mut out.view_mut()));
    assert_eq!(out.read(), taken);

    let (mut target, source) = (
        at[0].output::<T>(&device, &table.values),
        at[2].input::<T>(&device, &case.values::<T>(taken.shape(), 2)),
    );
    case.finish(
        &ids,
        "index_assign",
        target.view_mut().index_assign(Axis(*axis), &ids.placed.view(), &source.view()),
    );
    assert_eq!(
        target.read(),
        rows::index_update(&table.values, *axis, &ids.values, &source.values, |_, new| new)
    );

    let mut along = shape.clone();
    along[*axis] = ids.values.len().min(50);
    let (ids, mut out) = (case.ids::<I>(&along), at[2].blank::<T>(&device, &along));
    case.finish(
        &ids,
        "take_along_axis",
        table.view().take_along_axis_into(Axis(*axis), &ids.placed.view(), &mut out.view_mut()),
    );
    assert_eq!(out.read(), rows::take_along_axis(&table.values, *axis, &ids.values));
}

fn check_with_sums<T: Scalar + Summand, I: Scalar + Id>(case: &Case) {
    check_moves::<T, I>(case);
    let (Case { table: shape, axis, at, .. }, device) = (case, case.setup.device());
    let (mut table, ids) =
        (at[0].output::<T>(&device, &case.values::<T>(shape, 1)), case.ids::<I>(&case.ids));
    let list = [&shape[..*axis], &case.ids, &shape[axis + 1..]].concat();
    let source = at[2].input::<T>(&device, &case.values::<T>(&list, 2));
    case.finish(
        &ids,
        "index_add",
        table.view_mut().index_add(Axis(*axis), &ids.placed.view(), &source.view()),
    );
    let added = |table: &ArrayD<f64>, source: &ArrayD<f64>| {
        rows::index_update(table, *axis, &ids.values, source, |old, new| old + new)
    };
    // Added one by one, thousands of equal terms would leave the reference further out than the result. The coarse
    // parts add up exactly.
    let coarse = |values: &ArrayD<f64>| values.mapv(|value| (value * 1024.0).round() / 1024.0);
    let fine = |values: &ArrayD<f64>| values - coarse(values);
    let values = added(&coarse(&table.values), &coarse(&source.values))
        + added(&fine(&table.values), &fine(&source.values));
    let magnitudes = added(&table.values.abs(), &source.values.abs());
    Expected::sums(values, magnitudes, ids.values.len(), T::SUM_ROUNDING).check::<T>(&table.read());
}

fn shapes() -> impl Strategy<Value = (Vec<usize>, usize, Vec<usize>)> {
    let few_axes = |most: usize, rank| prop::collection::vec(length(most), rank);
    let shapes = prop_oneof![
        3 => (few_axes(20, 1..4), few_axes(12, 0..3)),
        2 => (few_axes(9, 1..3), few_axes(6000, 1..2)),
        1 => (few_axes(3000, 1..2), few_axes(6000, 1..2)),
        1 => (few_axes(4, 1..2), prop::collection::vec(Just(2), 7..9)),
        1 => (prop::collection::vec(Just(2), 8..10), few_axes(9, 1..2)),
    ];
    shapes.prop_flat_map(|(table, ids)| {
        (0..table.len()).prop_map(move |axis| (table.clone(), axis, ids.clone()))
    })
}

proptest! {
    #![proptest_config(config(128))]

    #[test]
    fn any_axis_of_any_views(
        check in prop::sample::select(&EVERY_TYPE[..]),
        (table, axis, ids) in shapes(),
        has_bad_ids in prop::bool::weighted(0.3),
        at in [Placement::any(), Placement::any(), Placement::any()],
        setup in Setup::any(),
    ) {
        check(&Case { table, axis, ids, has_bad_ids, at, setup });
    }
}

/// A late error goes to whichever thread waits next, so these tests must not share a device.
fn own_device() -> Device {
    Setup::new(Architecture::Sm52).device()
}

#[test]
fn ids_with_more_axes_than_a_kernel_walks() {
    let at = [Placement::default(), crate::many_axes::reversed(9), Placement::default()];
    let setup = Setup::new(Architecture::Sm52);
    check_with_sums::<i32, i32>(&Case {
        table: vec![9],
        axis: 0,
        ids: vec![2; 9],
        has_bad_ids: true,
        at,
        setup,
    });
}

#[test]
fn many_equal_ids_are_rounded_once() -> Result<()> {
    let (device, count) = (own_device(), 40_000);
    let (mut table, id) = (device.full((3, 4), f16::ONE)?, device.full((), 1u64)?);
    table.index_add(Axis(0), &id.broadcast(count)?, &device.full((), f16::ONE)?)?;
    assert_eq!(table.column(3).to_host()?, array![1.0, 40_001.0, 1.0].mapv(f16::from_f32));
    let mut last = device.zeros(2)?;
    last.index_assign(Axis(0), &id.broadcast(count)?, &device.range(0.0, count as f64, 1.0)?)?;
    assert_eq!(last.to_host()?, array![0.0, 39_999.0]);
    Ok(())
}

#[test]
fn take_is_the_select_of_ndarray_and_take_along_axis_broadcasts() -> Result<()> {
    let (device, host) = (own_device(), array![[1, 2, 3], [4, 5, 6]]);
    let (x, ids) = (device.upload(&host)?, device.upload(&array![[2u64, 0]])?);
    assert_eq!(x.take(Axis(1), &ids.row(0))?.to_host()?, host.select(Axis(1), &[2, 0]));
    assert_eq!(x.take_along_axis(Axis(1), &ids)?.to_host()?, array![[3, 1], [6, 4]]);
    assert_eq!(
        x.slice(ndarray::s![..1, ..]).take_along_axis(Axis(1), &ids.t())?.to_host()?,
        array![[3], [1]]
    );
    assert_eq!(x.take_along_axis(Axis(1), &x.argsort_axis(Axis(1))?)?.to_host()?, host);
    Ok(())
}

#[test]
fn the_first_bad_id_is_reported_once_on_any_thread() -> Result<()> {
    let device = own_device();
    let mut x = device.upload(&array![1.0f32, 2.0])?;
    let taken = x.take(Axis(0), &device.upload(&array![1, -5, 2, -9])?)?;
    x.index_add(Axis(0), &device.upload(&array![u64::MAX, 0])?, &device.full((), 10.0)?)?;
    let read = std::thread::scope(|scope| scope.spawn(|| taken.to_host()).join().unwrap());
    assert_refused(read, &["an earlier take", "id -5", "length 2"]);
    assert_eq!((taken.to_host()?, x.to_host()?), (array![2.0, 0.0, 0.0, 0.0], array![11.0, 2.0]));

    x.index_assign(Axis(0), &device.full(1, u64::MAX)?, &taken.slice(ndarray::s![..1]))?;
    assert_refused(device.time(|| Ok(())), &["index_assign", "18446744073709551615"]);
    assert_eq!(x.sum()?, 13.0);
    Ok(())
}

#[test]
fn a_graph_reads_its_ids_again_and_reports_each_time() -> Result<()> {
    let device = own_device();
    let (table, mut ids) = (device.upload(&array![10, 20, 30])?, device.full(2, 7u64)?);
    let (graph, taken) = device.record(|| table.take(Axis(0), &ids))?;
    device.synchronize()?;
    for (new, expected, bad) in [
        ([2, 0], [30, 10], None),
        ([1, 3], [20, 0], Some("id 3")),
        ([4, 1], [0, 20], Some("id 4")),
        ([1, 1], [20, 20], None),
    ] {
        ids.assign_host(&Array1::from(new.to_vec()))?;
        graph.replay()?;
        if let Some(bad) = bad {
            assert_refused(taken.to_host(), &[bad]);
        }
        assert_eq!(taken.to_host()?.to_vec(), expected);
    }
    Ok(())
}

#[test]
fn empty_arrays_and_shapes_that_do_not_fit() -> Result<()> {
    let device = own_device();
    let (mut x, mut empty, ids) =
        (device.full((2, 3), 1.0f32)?, device.zeros::<f32, _>((0, 3))?, device.zeros::<i32, _>(2)?);
    let none = ids.slice(ndarray::s![..0]);
    assert_eq!(x.take(Axis(0), &none)?.dim(), (0, 3));
    x.index_add(Axis(0), &none, &empty)?;
    let zeros = empty.take(Axis(0), &ids)?;
    empty.index_add(Axis(0), &ids, &x)?;
    empty.index_assign(Axis(0), &ids, &x)?;
    assert_refused(zeros.sum(), &["id 0", "length 0"]);
    assert_eq!(zeros.sum()?, 0.0);

    assert_refused(
        x.index_add(Axis(1), &ids, &x.to_owned()?),
        &["index_add of [2, 3] and [2]", "the source, of shape [2, 3]", "[2, 2]"],
    );
    assert_refused(
        x.take_along_axis(Axis(0), &ids.broadcast((1, 2))?),
        &["cannot be broadcast together on axis 1"],
    );
    assert_refused(x.view().into_dyn().take_along_axis(Axis(0), &ids.view().into_dyn()), &["as many axes"]);
    assert_refused(x.take(Axis(0), &Device::cpu().zeros::<u64, _>(1)?), &["different devices"]);
    assert_eq!(x.sum()?, 6.0);
    Ok(())
}
