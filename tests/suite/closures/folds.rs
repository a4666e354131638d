//! `map_reduce`, against the reduction of the host's values.

use super::layouts::{digits, shapes};
use ndarray::{Axis, array};
use proptest::prelude::*;
use warpfold::half::{bf16, f16};
use warpfold::reduction::Of;
use warpfold::{Float, Number, Reduce, Result, Zip};
use warpfold_tests::check::Expected;
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::placement::{Placed, Placement};
use warpfold_tests::scalar::Scalar;
use warpfold_tests::{config, reference};

/// Reductions of `a - b`, where both are digits.
#[derive(Debug)]
pub struct Fold {
    pub shape: Vec<usize>,
    pub axes: Vec<usize>,
    pub at: [Placement; 3],
    pub setup: Setup,
}

struct Differences<'a, T> {
    fold: &'a Fold,
    a: Placed<T>,
    b: Placed<u8>,
}

impl<T: Scalar> Differences<'_, T> {
    /// The closure squashes each difference to 1 or -1 if it is to be a `factor`.
    #[track_caller]
    fn compare<F: Of<T, Output: Scalar>>(
        &self,
        reduce: Reduce<F>,
        factor: bool,
        function: impl Fn(&[f64]) -> f64,
    ) {
        let Fold { axes, at, setup, .. } = self.fold;
        let terms =
            (&self.a.values - &self.b.values).mapv(|term| if factor { 1f64.copysign(term) } else { term });
        let values = reference::reduce(&terms, axes, function);
        let mut out = at[2].blank::<F::Output>(&setup.device(), values.shape());
        let zip = Zip::from(self.a.view()).and(self.b.view());
        zip.map_reduce_into(reduce.axes(axes), &mut out.view_mut(), |a, b| {
            let term = a - b.cast::<T>();
            if factor {
                term.less(T::default()).select::<T>(T::from_f64(-1.0), T::from_f64(1.0))
            } else {
                term
            }
        })
        .unwrap();
        let slack = values.mapv(|value| 32.0 * <F::Output>::SUM_ROUNDING * value.abs());
        Expected { values, slack }.check::<F::Output>(&out.read());
    }
}

fn sum(values: &[f64]) -> f64 {
    values.iter().sum()
}

/// The first position of the greatest value, times a `sign`.
fn best(values: &[f64], sign: f64) -> usize {
    (0..values.len()).rev().max_by(|&i, &j| (sign * values[i]).total_cmp(&(sign * values[j]))).unwrap()
}

impl Fold {
    fn differences<T: Scalar>(&self) -> Differences<'_, T> {
        let (device, digits) = (self.setup.device(), |seed| digits(&self.shape, seed));
        Differences {
            fold: self,
            a: self.at[0].input(&device, &digits(1)),
            b: self.at[1].input(&device, &digits(2)),
        }
    }

    pub fn check_numbers<T: Scalar + Number>(&self) {
        let terms = self.differences::<T>();
        terms.compare(Reduce::sum(), false, sum);
        terms.compare(Reduce::product(), true, |values| values.iter().product());
        terms.compare(Reduce::max(), false, |values| values[best(values, 1.0)]);
        terms.compare(Reduce::min(), false, |values| values[best(values, -1.0)]);
        terms.compare(Reduce::argmax(), false, |values| best(values, 1.0) as f64);
        terms.compare(Reduce::argmin(), false, |values| best(values, -1.0) as f64);
        let count = self.differences::<u8>().b;
        assert_eq!(
            count.view().count_nonzero().unwrap(),
            count.values.iter().filter(|&&x| x != 0.0).count() as u64
        );
    }

    pub fn check_floats<T: Scalar + Float>(&self) {
        self.check_numbers::<T>();
        let (terms, mean) = (self.differences::<T>(), |values: &[f64]| sum(values) / values.len() as f64);
        let squares =
            |values: &[f64], about: f64| reference::sum(values.iter().map(|value| (value - about).powi(2)));
        terms.compare(Reduce::mean(), false, mean);
        terms.compare(Reduce::norm_l2(), false, |values| squares(values, 0.0).sqrt());
        terms.compare(Reduce::var(0.0), false, |values| squares(values, mean(values)) / values.len() as f64);
    }
}

pub const EVERY_TYPE: [fn(&Fold); 5] = [
    Fold::check_floats::<f32>,
    Fold::check_floats::<f64>,
    Fold::check_floats::<f16>,
    Fold::check_floats::<bf16>,
    Fold::check_numbers::<i32>,
];

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn any_axes_of_any_views(
        shape in shapes(), reduced: u16, at in [Placement::any(), Placement::any(), Placement::any()], alike: bool,
        element in 0..5usize, setup in Setup::any(),
    ) {
        let axes = (0..shape.len()).filter(|axis| reduced >> axis & 1 == 0).collect();
        let at = if alike { [at[0].clone(), at[0].clone(), at[2].clone()] } else { at };
        EVERY_TYPE[element](&Fold { shape, axes, at, setup });
    }
}

#[test]
fn an_index_and_a_broadcast_can_be_reduced() -> Result<()> {
    let device = devices::plain();
    let (x, row) = (
        device.upload(&array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]])?,
        device.upload(&array![1.0f32, 0.0, 1.0])?,
    );
    let distances =
        Zip::from(&x).and_broadcast(&row).map_reduce(Reduce::sum().axes(&[1]), |&a, &b| (a - b).powi(2))?;
    assert_eq!(distances.to_host()?, array![[8.0], [59.0]]);
    let mut reversed = x.slice(ndarray::s![.., ..;-1]);
    reversed.swap_axes(0, 1);
    let moment =
        Zip::indexed(reversed).map_reduce(Reduce::sum(), |(i, j), x| (10 * i + j).cast::<f32>() * x)?;
    assert_eq!(moment.to_host()?, array![[185.0]]);
    Ok(())
}

#[test]
fn no_terms_give_the_identity_or_an_error() -> Result<()> {
    let empty = devices::plain().zeros::<f32, _>((2, 0))?;
    let along = |reduce: Reduce, axis| Zip::from(&empty).map_reduce(reduce.axes(&[axis]), |x| x + 1.0);
    assert_eq!(along(Reduce::product(), 1)?.to_host()?, array![[1.0], [1.0]]);
    assert_eq!(along(Reduce::max(), 0)?.dim(), (1, 0));
    assert!(along(Reduce::max(), 1).unwrap_err().to_string().contains("are empty"));
    Ok(())
}

#[test]
fn a_long_sum_of_halves_neither_stalls_nor_overflows() -> Result<()> {
    let one = devices::plain().full(1, f16::from_f32(0.1))?;
    let (tenths, each) = (one.broadcast((2, 1 << 20))?, f16::from_f32(0.1).to_f32());
    let sums = Reduce::sum().axes(&[1]).run_widened(&tenths)?.index_axis_move(Axis(1), 0).to_host()?;
    assert!(sums.iter().all(|sum| (sum / (each * 1048576.0) - 1.0).abs() < 5e-7), "{sums}");
    Ok(())
}
