//! Reductions against `ndarray`.

use ndarray::{Array1, ArrayD, Axis, IxDyn, array};
use proptest::prelude::*;
use warpfold::{Architecture, Float, Number, Reduce, reduction};
use warpfold_tests::check::Expected;
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::placement::{Placed, Placement};
use warpfold_tests::scalar::{FLOAT_TYPES, FloatType, Scalar, normal};
use warpfold_tests::{config, length, reference, with_float};

#[derive(Clone, Debug)]
pub struct Reduction {
    /// `None` is `i32`.
    pub element: Option<FloatType>,
    /// Each axis's length, and whether it is reduced.
    pub axes: Vec<(usize, bool)>,
    pub input: Placement,
    pub output: Placement,
    /// Whether a few values are NaN or infinite.
    pub specials: bool,
    pub setup: Setup,
}

/// The position of the first NaN, or else of the first greatest value.
fn first_best(values: impl Iterator<Item = f64>) -> usize {
    let key = |value: f64| (value.is_nan(), if value.is_nan() { 0.0 } else { value });
    values.enumerate().reduce(|best, next| if key(next.1) > key(best.1) { next } else { best }).unwrap().0
}

impl Reduction {
    pub fn new(element: Option<FloatType>, axes: &[(usize, bool)], setup: Setup) -> Self {
        let (input, output) = Default::default();
        Self { element, axes: axes.into(), input, output, specials: false, setup }
    }

    fn any(axes: impl Strategy<Value = Vec<(usize, bool)>>) -> impl Strategy<Value = Self> {
        let element = prop::option::weighted(0.8, prop::sample::select(&FLOAT_TYPES[..]));
        (element, axes, Placement::any(), Placement::any(), prop::bool::weighted(0.2), Setup::any()).prop_map(
            |(element, axes, input, output, specials, setup)| Self {
                element,
                axes,
                input,
                output,
                specials,
                setup,
            },
        )
    }

    /// Checks every function that the element type has.
    pub fn check(&self) {
        match self.element {
            Some(float) => with_float!(float, check_floats(self)),
            None => self.check_integers(),
        }
    }

    fn reduced(&self) -> Vec<usize> {
        (0..self.axes.len()).filter(|&i| self.axes[i].1).collect()
    }

    fn count(&self) -> usize {
        self.reduced().iter().map(|&i| self.axes[i].0).product()
    }

    fn input<T: Scalar>(&self, shape: impl Fn(f64) -> f64) -> Placed<T> {
        let special = |x: f64| match (x * 1e6) as i64 % 400 {
            1 if self.specials => f64::NAN,
            2 | -2 if self.specials => f64::INFINITY * x,
            _ => shape(x),
        };
        let lengths: Vec<usize> = self.axes.iter().map(|axis| axis.0).collect();
        self.input.input(&self.setup.device(), &normal(&lengths, 10).mapv(special))
    }

    /// Runs a reduction, and holds it to `function`, give or take `slack`.
    #[track_caller]
    fn compare<F: reduction::Of<T, Output: Scalar>, T: Scalar>(
        &self,
        reduce: Reduce<F>,
        x: &Placed<T>,
        function: impl Fn(&[f64]) -> f64,
        slack: impl Fn(&[f64]) -> f64,
    ) {
        let axes = self.reduced();
        let expected = Expected {
            values: reference::reduce(&x.values, &axes, function),
            slack: reference::reduce(&x.values, &axes, slack),
        };
        let mut out = self.output.blank::<F::Output>(&self.setup.device(), expected.values.shape());
        reduce.axes(&axes).run_into(&x.view(), &mut out.view_mut()).unwrap();
        expected.check::<F::Output>(&out.read());
    }

    fn check_extremes<T: Scalar + Number>(&self) {
        // Few distinct values, so that there are ties.
        let x = self.input::<T>(|x: f64| (3.0 * x).round());
        let greatest = |values: &[f64]| first_best(values.iter().copied());
        let least = |values: &[f64]| first_best(values.iter().map(|value| -value));
        self.compare(Reduce::max(), &x, |values| values[greatest(values)], |_| 0.0);
        self.compare(Reduce::min(), &x, |values| values[least(values)], |_| 0.0);
        self.compare(Reduce::argmax(), &x, |values| greatest(values) as f64, |_| 0.0);
        self.compare(Reduce::argmin(), &x, |values| least(values) as f64, |_| 0.0);
    }

    fn check_integers(&self) {
        self.check_extremes::<i32>();
        // Odd, so that a product never wraps to 0, and large, so that a sum does wrap.
        let x = self.input::<i32>(|x| f64::from((x * 1e9) as i32 | 1));
        let sum = |values: &[f64]| values.iter().map(|&value| value as i64).sum::<i64>();
        let product =
            |values: &[f64]| values.iter().fold(1i32, |product, &value| product.wrapping_mul(value as i32));
        self.compare(Reduce::sum(), &x, |values| f64::from(sum(values) as i32), |_| 0.0);
        self.compare(Reduce::mean(), &x, |values| (sum(values) / values.len() as i64) as f64, |_| 0.0);
        self.compare(Reduce::product(), &x, |values| f64::from(product(values)), |_| 0.0);
    }
}

fn check_floats<T: Scalar + Float>(case: &Reduction) {
    case.check_extremes::<T>();
    let count = case.count() as f64;
    let rounding = T::SUM_ROUNDING * (8.0 + 2.0 * count.sqrt());
    let sum = |values: &[f64]| reference::sum(values.iter().copied());
    let sum_slack = |values: &[f64]| rounding * values.iter().map(|value| value.abs()).sum::<f64>();
    let squares =
        |values: &[f64], about: f64| reference::sum(values.iter().map(|value| (value - about).powi(2)));

    let x = case.input::<T>(|x| x);
    case.compare(Reduce::sum(), &x, sum, sum_slack);
    case.compare(Reduce::mean(), &x, |values| sum(values) / count, |values| sum_slack(values) / count);
    case.compare(
        Reduce::norm_l2(),
        &x,
        |values| squares(values, 0.0).sqrt(),
        |values| rounding * squares(values, 0.0).sqrt(),
    );
    let ddof = f64::from(count > 1.0);
    let variance = |values: &[f64]| squares(values, sum(values) / count) / (count - ddof);
    case.compare(Reduce::var(ddof), &x, variance, |values| rounding * squares(values, 0.0) / (count - ddof));

    // Near 1 in magnitude, so that even a repeated factor leaves the product in range.
    let factors = case.input::<T>(|x: f64| (x / count).exp().copysign(x + 1.0));
    let product = |values: &[f64]| values.iter().product::<f64>();
    case.compare(Reduce::product(), &factors, product, |values| {
        T::SUM_ROUNDING * (count + 2.0) * product(values).abs()
    });
}

fn axes(most: &'static [usize]) -> impl Strategy<Value = Vec<(usize, bool)>> {
    most.iter().map(|&most| (length(most), prop::bool::weighted(0.6))).collect::<Vec<_>>().prop_shuffle()
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn vectors(case in Reduction::any(length(70_000).prop_map(|len| vec![(len, true)]))) {
        case.check();
    }

    #[test]
    fn matrices(case in Reduction::any(prop_oneof![axes(&[200, 200]), axes(&[6000, 9])])) {
        case.check();
    }

    #[test]
    fn many_axes(case in Reduction::any(prop_oneof![axes(&[]), axes(&[70, 20, 9]), axes(&[12, 9, 5, 4, 4])])) {
        case.check();
    }
}

#[test]
fn more_scattered_axes_than_a_kernel_walks() {
    let alternating: Vec<(usize, bool)> = (0..16).map(|i| (2, i % 2 == 1)).collect();
    Reduction::new(None, &alternating, Setup::new(Architecture::Sm52)).check();
}

#[test]
fn the_array_methods_are_those_of_ndarray() {
    let host = array![[3.0f64, -1.0, 4.0], [1.0, 5.0, -9.0]];
    let x = devices::plain().upload(&host).unwrap();
    assert_eq!(
        [x.sum(), x.product(), x.mean(), x.min(), x.max()].map(Result::unwrap),
        [3.0, 540.0, 0.5, -9.0, 5.0]
    );
    assert_eq!([x.argmin(), x.argmax(), x.t().argmax()].map(Result::unwrap), [5, 4, 3]);
    assert!(
        (x.var(1.0).unwrap() - host.var(1.0)).abs() < 1e-12
            && (x.norm_l2().unwrap() - 133f64.sqrt()).abs() < 1e-12
    );
    assert_eq!(x.sum_axis(Axis(0)).unwrap().to_host().unwrap(), host.sum_axis(Axis(0)));
    assert_eq!(x.var_axis(Axis(0), 0.0).unwrap().to_host().unwrap(), host.var_axis(Axis(0), 0.0));
    let mut indices = devices::plain().zeros(2).unwrap();
    x.argmin_axis_into(Axis(1), &mut indices).unwrap();
    assert_eq!(indices.to_host().unwrap(), array![1, 2]);
}

#[test]
fn the_variance_of_one_value_is_nan_unless_it_is_finite() {
    let column = devices::plain().upload(&array![[3.0f32], [f32::NAN], [f32::INFINITY]]).unwrap();
    let variances = column.var_axis(Axis(1), 0.0).unwrap().to_host().unwrap();
    assert!(variances[0] == 0.0 && variances[1].is_nan() && variances[2].is_nan(), "{variances}");
}

#[test]
fn empty_sums_are_zero_and_empty_products_one() {
    let x = devices::plain().zeros::<f32, _>((2, 0)).unwrap();
    assert_eq!([x.sum(), x.product(), x.norm_l2()].map(Result::unwrap), [0.0, 1.0, 0.0]);
    assert_eq!(x.product_axis(Axis(1)).unwrap().to_host().unwrap(), array![1.0, 1.0]);
    assert_eq!(x.max_axis(Axis(0)).unwrap().shape(), [0]);
}

#[test]
fn a_norm_is_right_where_its_squares_would_overflow_or_underflow() {
    fn check<T: Scalar + Float>(scale: f64) {
        // The zeros and the small values put other batches in other ranges.
        let values = Array1::from_shape_fn(5000, |i| match i {
            7 => 3.0 * scale,
            4000 => -4.0 * scale,
            _ => scale * 1e-12 * (i % 2) as f64,
        });
        let norm = devices::plain().upload(&values.mapv(T::from_f64)).unwrap().norm_l2().unwrap();
        let want = ArrayD::from_elem(IxDyn(&[]), 5.0 * scale);
        let expected = Expected { slack: &want * 4.0 * T::ROUNDING + 2.0 * T::TINY, values: want };
        expected.check::<T>(&ArrayD::from_elem(IxDyn(&[]), norm.to_f64()));
    }
    [6e37, 1e20, 1e13, 1e-13, 1e-25, 1e-42].into_iter().for_each(check::<f32>);
    [3e307, 1e160, 1e-160, 1e-320].into_iter().for_each(check::<f64>);
}
