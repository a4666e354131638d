//! `cumsum` and `cumprod`.

use super::shape_and_axis;
use ndarray::{Array1, Axis, array, s};
use proptest::prelude::*;
use warpfold::half::{bf16, f16};
use warpfold::{Result, Summand};
use warpfold_tests::check::{Expected, assert_refused};
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{Scalar, normal};
use warpfold_tests::{config, rows};

pub type Check = fn(&[usize], usize, &[Placement; 2], Setup);
pub const EVERY_TYPE: [Check; 6] =
    [check::<f32>, check::<f64>, check::<f16>, check::<bf16>, check::<i32>, check::<u64>];

fn check<T: Scalar + Summand>(shape: &[usize], axis: usize, at: &[Placement; 2], setup: Setup) {
    let (device, len, is_integer) = (setup.device(), shape[axis] as f64, T::ROUNDING == 0.0);
    let mut out = at[1].blank::<T>(&device, shape);

    let x = at[0].input::<T>(&device, &(normal(shape, 1) * if is_integer { 100.0 } else { 0.25 }));
    x.view().cumsum_into(Axis(axis), &mut out.view_mut()).unwrap();
    let [sums, magnitudes] = [&x.values, &x.values.abs()].map(|terms| rows::cumsum(terms, axis));
    Expected { values: sums, slack: magnitudes * 16.0 * T::SUM_ROUNDING }.check::<T>(&out.read());

    // Near 1 in magnitude, so that even a repeated factor leaves the product in range.
    let factor = |(position, x): (usize, f64)| match is_integer {
        true => {
            if position % 1000 < 2 && position < 10_000 {
                2.0
            } else {
                1.0
            }
        }
        false => (x / len).exp().copysign(x + 1.0),
    };
    let mut factors = normal(shape, 2);
    factors.indexed_iter_mut().for_each(|(index, x)| *x = factor((index[axis], *x)));
    let x = Placement { broadcast: None, ..at[0].clone() }.input::<T>(&device, &factors);
    x.view().cumprod_into(Axis(axis), &mut out.view_mut()).unwrap();
    let values = rows::cumprod(&x.values, axis);
    Expected { slack: values.abs() * 2.0 * len * T::SUM_ROUNDING, values }.check::<T>(&out.read());
}

proptest! {
    #![proptest_config(config(128))]

    #[test]
    fn any_axis_of_any_view(
        check in prop::sample::select(&EVERY_TYPE[..]),
        (shape, axis) in shape_and_axis(),
        at in [Placement::any(), Placement::any()],
        setup in Setup::any(),
    ) {
        check(&shape, axis, &at, setup);
    }
}

#[test]
fn few_long_rows_are_cut_into_pieces() {
    for (shape, axis) in [([1, 300_001], 1), ([20_001, 3], 0)] {
        let setup = Setup::new(warpfold::Architecture::Sm52);
        let launches =
            crate::catalog::launched(setup, || check::<i32>(&shape, axis, &Default::default(), setup));
        assert!(launches.contains(&"cumsum_u64"), "{launches:?}");
    }
}

#[test]
fn integers_wrap_and_halves_are_summed_in_singles() -> Result<()> {
    let device = devices::plain();
    assert_eq!(device.full(3, i32::MAX)?.cumsum(Axis(0))?.to_host()?, array![i32::MAX, -2, i32::MAX - 2]);
    assert_eq!(device.full(2, u64::MAX)?.cumprod(Axis(0))?.to_host()?, array![u64::MAX, 1]);
    let counts = device.full(5000, bf16::ONE)?.cumsum(Axis(0))?.to_host()?;
    assert_eq!(counts, Array1::from_shape_fn(5000, |i| bf16::from_f32(i as f32 + 1.0)));
    Ok(())
}

#[test]
fn nan_and_infinity_reach_only_what_follows_them() -> Result<()> {
    let mut x = devices::plain().full(200_000, 1.0f32)?;
    x.slice_mut(s![100_001]).fill(f32::INFINITY)?;
    x.slice_mut(s![150_002]).fill(f32::NAN)?;
    let sums = x.cumsum(Axis(0))?.to_host()?;
    assert_eq!([sums[100_000], sums[100_001], sums[150_001]], [100_001.0, f32::INFINITY, f32::INFINITY]);
    assert!(sums.slice(s![150_002..]).iter().all(|sum| sum.is_nan()));
    Ok(())
}

#[test]
fn empty_axes_and_an_output_that_does_not_fit() -> Result<()> {
    let x = devices::plain().zeros::<f32, _>((2, 0))?;
    assert_eq!([x.cumsum(Axis(0))?.dim(), x.cumprod(Axis(1))?.dim()], [(2, 0); 2]);
    assert_refused(x.cumsum_into(Axis(0), &mut x.t().to_owned()?), &["cumsum of [2, 0]", "[0, 2]"]);
    Ok(())
}
