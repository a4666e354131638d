//! Softmax, its logarithm, `log_sum_exp`, and their gradients.

use super::{assert_is_gradient, shape_and_axis};
use ndarray::{ArrayD, Axis, array};
use proptest::prelude::*;
use warpfold::testing;
use warpfold::{Float, Result};
use warpfold_tests::check::{Expected, assert_refused};
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{FLOAT_TYPES, Scalar, normal};
use warpfold_tests::{config, rows, with_float};

/// `at` places the input, `dy` and the output.
pub fn check<T: Scalar + Float>(shape: &[usize], axis: usize, at: &[Placement; 3], setup: Setup) {
    let device = setup.device();
    // Large enough to overflow a plain exponential. Some are masked out.
    let values = normal(shape, 1)
        .mapv(|x| if (x * 1e4) as i64 % 11 == 0 { f64::NEG_INFINITY } else { 100.0 + 3.0 * x });
    let (x, dy) = (at[0].input::<T>(&device, &values), at[1].input::<T>(&device, &normal(shape, 2)));
    let mut out = at[2].blank::<T>(&device, shape);
    // An exponent's rounding error is multiplied by its size, which is under 32.
    let rounding = 48.0 * T::SUM_ROUNDING;
    let relative = |values: ArrayD<f64>| Expected { slack: values.abs() * rounding, values };
    let within =
        |values: ArrayD<f64>, magnitudes: ArrayD<f64>| Expected { values, slack: magnitudes * rounding };

    let logarithms = rows::log_softmax(&x.values, axis);
    x.view().softmax_into(Axis(axis), &mut out.view_mut()).unwrap();
    relative(logarithms.exp()).check::<T>(&out.read());
    let y = at[0].input::<T>(&device, &out.read());
    x.view().log_softmax_into(Axis(axis), &mut out.view_mut()).unwrap();
    within(logarithms.clone(), ArrayD::ones(shape)).check::<T>(&out.read());
    let log_y = at[0].input::<T>(&device, &out.read());

    y.view().softmax_grad_into(Axis(axis), &dy.view(), &mut out.view_mut()).unwrap();
    let magnitudes = &y.values * (dy.values.abs() + rows::sums(&(&y.values * dy.values.abs()), &[axis]));
    within(rows::softmax_grad(&y.values, &dy.values, axis), magnitudes).check::<T>(&out.read());
    log_y.view().log_softmax_grad_into(Axis(axis), &dy.view(), &mut out.view_mut()).unwrap();
    let magnitudes = dy.values.abs() + log_y.values.exp() * rows::sums(&dy.values.abs(), &[axis]);
    within(rows::log_softmax_grad(&log_y.values, &dy.values, axis), magnitudes).check::<T>(&out.read());

    let totals = rows::log_sum_exp(&x.values, axis).remove_axis(Axis(axis));
    let (mut reduced, weights) =
        (at[2].blank::<T>(&device, totals.shape()), at[1].input::<T>(&device, &normal(totals.shape(), 3)));
    x.view().log_sum_exp_into(Axis(axis), &mut reduced.view_mut()).unwrap();
    Expected { slack: ArrayD::from_elem(totals.shape(), 4.0 * rounding), values: totals }
        .check::<T>(&reduced.read());
    x.view().log_sum_exp_grad_into(Axis(axis), &weights.view(), &mut out.view_mut()).unwrap();
    relative(logarithms.exp() * weights.values.insert_axis(Axis(axis))).check::<T>(&out.read());
}

proptest! {
    #![proptest_config(config(96))]

    #[test]
    fn any_axis_of_any_view(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        (shape, axis) in shape_and_axis(),
        at in [Placement::any(), Placement::any(), Placement::any()],
        setup in Setup::any(),
    ) {
        with_float!(element, check(&shape, axis, &at, setup));
    }
}

#[test]
fn the_gradients_agree_with_finite_differences() -> Result<()> {
    let (x, dy, axis) = (normal(&[3, 7], 1), normal(&[3, 7], 2), Axis(1));
    let up = |host: &ArrayD<f64>| devices::plain().upload(host).unwrap();
    let dx = up(&x).softmax(axis)?.softmax_grad(axis, &up(&dy))?.to_host()?;
    assert_is_gradient(&dx, &x, &dy, |x| up(&x).softmax(axis).unwrap().to_host().unwrap());
    let dx = up(&x).log_softmax(axis)?.log_softmax_grad(axis, &up(&dy))?.to_host()?;
    assert_is_gradient(&dx, &x, &dy, |x| up(&x).log_softmax(axis).unwrap().to_host().unwrap());
    let dy = normal(&[3], 3);
    let dx = up(&x).log_sum_exp_grad(axis, &up(&dy))?.to_host()?;
    assert_is_gradient(&dx, &x, &dy, |x| up(&x).log_sum_exp(axis).unwrap().to_host().unwrap());
    Ok(())
}

/// Each row is padded with minus infinity, to a length that fits on chip and to one that does not.
#[test]
fn extreme_values() -> Result<()> {
    let (low, nan, high) = (f32::NEG_INFINITY, f32::NAN, f32::INFINITY);
    let starts = array![
        [f32::MAX, f32::MAX],
        [f32::MIN, f32::MAX],
        [f32::MIN, low],
        [low, low],
        [1.0, nan],
        [high, 1.0]
    ];
    for len in [2, 70_000] {
        let mut x = devices::plain().full((6, len), low)?;
        x.slice_mut(ndarray::s![.., ..2]).assign_host(&starts)?;
        let text = |result: Result<warpfold::DeviceArray<f32, _>>| {
            Ok(format!("{:.2}", result?.slice(ndarray::s![.., ..2]).flatten()?))
        };
        let softmax: Result<String> = text(x.softmax(Axis(1)));
        assert_eq!(softmax?, "[0.50, 0.50, 0.00, 1.00, 1.00, 0.00, 0.00, 0.00, NaN, NaN, NaN, 0.00]");
        assert_eq!(
            text(x.log_softmax(Axis(1)))?,
            "[-0.69, -0.69, -inf, 0.00, 0.00, -inf, -inf, -inf, NaN, NaN, NaN, -inf]"
        );
        let totals = x.log_sum_exp(Axis(1))?.to_host()?.to_vec();
        assert!(
            totals[..4] == [f32::MAX, f32::MAX, f32::MIN, low] && totals[4].is_nan() && totals[5] == high,
            "{totals:?}"
        );
    }
    Ok(())
}

#[test]
fn a_row_that_fits_on_chip_takes_one_launch() -> Result<()> {
    let device = testing::planning_device(testing::Card::H100);
    for (shape, axis) in [([2048, 50_257], 1), ([100_000, 3], 1), ([1000, 4096], 0)] {
        let x = device.zeros::<f32, _>(shape)?;
        testing::take_launches(&device);
        x.softmax(Axis(axis))?;
        let launches = testing::take_launches(&device);
        assert!(launches.len() == 1 && launches[0].starts_with("softmax_f32"), "{launches:?}");
    }
    Ok(())
}

#[test]
fn empty_axes_and_shapes_that_do_not_fit() -> Result<()> {
    let (empty, x) = (devices::plain().zeros::<f32, _>((2, 0))?, devices::plain().zeros::<f32, _>((2, 3))?);
    assert_eq!(empty.softmax(Axis(1))?.dim(), (2, 0));
    assert_eq!(empty.log_sum_exp(Axis(1))?.to_host()?, array![f32::NEG_INFINITY, f32::NEG_INFINITY]);
    assert_refused(x.softmax_grad(Axis(1), &x.t()), &["softmax_grad of [2, 3] and [3, 2]", "dy has shape"]);
    assert_refused(x.log_sum_exp_grad(Axis(1), &x.row(0)), &["dy has shape [3]", "[2]"]);
    assert_refused(x.softmax_into(Axis(0), &mut x.t().to_owned()?), &["the output has shape [3, 2]"]);
    Ok(())
}
