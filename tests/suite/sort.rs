//! Sorting, `top_k` and `bottom_k`, against a stable sort on the host.

use crate::rows::shape_and_axis;
use ndarray::{Array1, Axis, Slice, array};
use proptest::prelude::*;
use warpfold::Result;
use warpfold::half::{bf16, f16};
use warpfold_tests::check::{Expected, assert_refused};
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{Scalar, normal};
use warpfold_tests::{config, length, rows};

#[derive(Clone, Debug)]
pub struct Case {
    pub shape: Vec<usize>,
    pub axis: usize,
    /// At most the axis's length is used.
    pub k: usize,
    /// Whether there are few distinct values, among them the special ones.
    pub has_ties: bool,
    /// Of the input, the values and the indices.
    pub at: [Placement; 3],
    pub setup: Setup,
}

pub const EVERY_TYPE: [fn(&Case); 7] =
    [check::<f32>, check::<f64>, check::<f16>, check::<bf16>, check::<i32>, check::<u8>, check::<u64>];

fn check<T: Scalar>(&Case { ref shape, axis, k, has_ties, ref at, setup }: &Case) {
    let specials = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1.0, -1.0];
    // Wide enough that every digit of an integer's key varies.
    let spread = if T::ROUNDING == 0.0 { 2f64.powi(8 * size_of::<T>() as i32 - 2) } else { 100.0 };
    let value =
        |x: f64| if has_ties { specials[(x.abs() * 1e4) as usize % specials.len()] } else { x * spread };
    let (device, k) = (setup.device(), k.min(shape[axis]));
    let x = at[0].input::<T>(&device, &normal(shape, 1).mapv(value));

    let check_first = |len: usize, is_descending: bool, run: &dyn Fn(&mut _, &mut _) -> Result<()>| {
        let order = rows::argsort(&x.values, axis, is_descending)
            .slice_axis(Axis(axis), Slice::from(..len))
            .to_owned();
        let (mut values, mut indices) =
            (at[1].blank::<T>(&device, order.shape()), at[2].blank::<u64>(&device, order.shape()));
        run(&mut values, &mut indices).unwrap();
        Expected::exactly(order.mapv(|index| index as f64)).check::<u64>(&indices.read());
        let bits = |values: ndarray::ArrayD<f64>| values.mapv(f64::to_bits);
        assert_eq!(bits(values.read()), bits(rows::take_along_axis(&x.values, axis, &order)));
    };
    type Out<T> = warpfold_tests::placement::Placed<T>;
    check_first(shape[axis], false, &|values: &mut Out<T>, indices: &mut Out<u64>| {
        x.view().sort_axis_into(Axis(axis), &mut values.view_mut())?;
        x.view().argsort_axis_into(Axis(axis), &mut indices.view_mut())
    });
    check_first(k, true, &|values, indices| {
        x.view().top_k_into(k, Axis(axis), &mut values.view_mut(), &mut indices.view_mut())
    });
    check_first(k, false, &|values, indices| {
        x.view().bottom_k_into(k, Axis(axis), &mut values.view_mut(), &mut indices.view_mut())
    });
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn any_axis_of_any_view(
        check in prop::sample::select(&EVERY_TYPE[..]),
        (shape, axis) in shape_and_axis(),
        (k, has_ties) in (prop_oneof![length(40), length(400)], any::<bool>()),
        at in [Placement::any(), Placement::any(), Placement::any()],
        setup in Setup::any(),
    ) {
        check(&Case { shape, axis, k, has_ties, at, setup });
    }
}

#[test]
fn rows_that_are_already_in_order_or_constant() -> Result<()> {
    for len in [100, 9000] {
        let (rising, same) =
            (devices::plain().range(0.0f32, len as f32, 1.0)?, devices::plain().full(len, u64::MAX)?);
        let (first, last) =
            (Array1::from_iter(0..20), Array1::from_iter((len as u64 - 20..len as u64).rev()));
        assert_eq!(
            [rising.bottom_k(20, Axis(0))?.1.to_host()?, rising.top_k(20, Axis(0))?.1.to_host()?],
            [first.clone(), last]
        );
        assert_eq!(
            [same.bottom_k(20, Axis(0))?.1.to_host()?, same.top_k(20, Axis(0))?.1.to_host()?],
            [first.clone(), first]
        );
        assert_eq!(same.argsort_axis(Axis(0))?.to_host()?, Array1::from_iter(0..len as u64));
    }
    Ok(())
}

#[test]
fn the_extremes_of_the_integers() -> Result<()> {
    let x = devices::plain().upload(&array![i32::MAX, -1, i32::MIN, 0])?;
    assert_eq!(x.sort_axis(Axis(0))?.to_host()?, array![i32::MIN, -1, 0, i32::MAX]);
    assert_eq!(x.cast::<u64>()?.argsort_axis(Axis(0))?.to_host()?, array![3, 0, 2, 1]);
    Ok(())
}

#[test]
fn none_is_allowed_and_too_many_are_refused() -> Result<()> {
    let x = devices::plain().zeros::<f32, _>((2, 3))?;
    assert_eq!(x.top_k(0, Axis(1))?.0.dim(), (2, 0));
    assert_eq!(x.slice(ndarray::s![.., ..0]).sort_axis(Axis(1))?.dim(), (2, 0));
    assert_refused(x.top_k(4, Axis(1)), &["top_k of [2, 3]", "k is 4", "only 3"]);
    assert_refused(
        x.bottom_k_into(2, Axis(1), &mut x.zeros_like()?, &mut x.device().zeros((2, 2))?),
        &["the output has shape [2, 3]"],
    );
    Ok(())
}
