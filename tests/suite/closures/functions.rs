//! The errors of the functions that are not rounded exactly, in units in the last place. With `--nocapture` the tests
//! print the figures that `docs/numerics.md` quotes.
//!
//! The true values for `f64` come from mpmath, by `fixtures/closures.py`. For `f32`, the `libm` crate's `f64` will do.

use crate::activations::last_place;
use ndarray::Array1;
use warpfold::{Expr, Float, Zip};
use warpfold_tests::devices;
use warpfold_tests::scalar::Scalar;

/// The most that NVIDIA states for any of these in libdevice, which is for `tan`, `erfc` and `pow`.
const BOUND: f64 = 5.0;

struct Function<T> {
    name: &'static str,
    traced: fn(Expr<T>, Expr<T>) -> Expr<T>,
    in_f64: fn(f64, f64) -> f64,
}

fn functions<T: Float>() -> Vec<Function<T>> {
    use libm::*;
    /// `libm`'s gives a number for some negative arguments.
    fn acosh(x: f64) -> f64 {
        if x < 1.0 { f64::NAN } else { libm::acosh(x) }
    }
    macro_rules! table {
        ($($unary:ident = $of_one:ident),*; $($binary:ident = $of_two:ident),*) => {vec![
            $(Function { name: stringify!($unary), traced: |x, _| x.$unary(), in_f64: |x, _| $of_one(x) },)*
            $(Function { name: stringify!($binary), traced: |x, y| x.$binary(y), in_f64: $of_two },)*
        ]};
    }
    table!(
        cbrt = cbrt, exp = exp, exp2 = exp2, exp_m1 = expm1, ln = log, log2 = log2, log10 = log10, ln_1p = log1p,
        sin = sin, cos = cos, tan = tan, asin = asin, acos = acos, atan = atan, sinh = sinh, cosh = cosh, tanh = tanh,
        asinh = asinh, acosh = acosh, atanh = atanh, erf = erf, erfc = erfc;
        atan2 = atan2, hypot = hypot, powf = pow
    )
}

/// The arguments, the nearest `f64` to the true value, and what that lacks in units of its last place.
struct Point {
    arguments: [f64; 2],
    nearest: f64,
    rest: f64,
}

fn check<T: Scalar + Float>(function: &Function<T>, points: &[Point]) {
    assert!(points.len() >= 100);
    let column = |i: usize| points.iter().map(|point| T::from_f64(point.arguments[i])).collect::<Array1<T>>();
    let [x, y] = [0, 1].map(|i| devices::plain().upload(&column(i)).unwrap());
    let got = Zip::from(&x).and(&y).map_collect(|&x, &y| (function.traced)(x, y)).unwrap().to_host().unwrap();
    let mut worst = 0.0f64;
    for (got, Point { arguments, nearest, rest }) in got.iter().map(|got| got.to_f64()).zip(points) {
        let rounded = T::from_f64(*nearest).to_f64();
        let is_the_same_special =
            !rounded.is_finite() && (got == rounded || (got.is_nan() && rounded.is_nan()));
        let error = if is_the_same_special {
            0.0
        } else {
            ((got - nearest) / last_place::<T>(nearest.abs()) - rest).abs()
        };
        assert!(
            error <= BOUND,
            "{} of {arguments:?} is {got:e}, which is {error} units from {nearest:e}",
            function.name
        );
        worst = worst.max(error);
    }
    println!("{} {}: {worst:.2}", std::any::type_name::<T>(), function.name);
}

#[test]
fn singles_over_the_whole_range() {
    let apart = if devices::plain().is_gpu() { 2_003 } else { 200_003 };
    let specials = [0.0, -0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let moderate = |i: u32| (i.wrapping_mul(2_654_435_761) as i32) as f32 / 2e8;
    let spread = (0..=u32::MAX)
        .step_by(apart)
        .flat_map(|bits| [[f32::from_bits(bits), moderate(bits)], [moderate(!bits), moderate(bits / 3)]]);
    let pairs: Vec<[f32; 2]> =
        spread.chain(specials.iter().flat_map(|&x| specials.map(|y| [x, y]))).collect();
    for function in functions::<f32>() {
        let point = |pair: &[f32; 2]| {
            let arguments @ [x, y] = pair.map(f64::from);
            Point { arguments, nearest: (function.in_f64)(x, y), rest: 0.0 }
        };
        check(&function, &pairs.iter().map(point).collect::<Vec<_>>());
    }
}

#[test]
fn doubles_against_mpmath() {
    for function in functions::<f64>() {
        let lines =
            include_str!("../../fixtures/closures.txt").lines().filter_map(|line| line.split_once(' '));
        let point = |(_, numbers): (&str, &str)| {
            let numbers: Vec<f64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
            Point { arguments: [numbers[0], numbers[1]], nearest: numbers[2], rest: numbers[3] / 100.0 }
        };
        check(&function, &lines.filter(|(name, _)| *name == function.name).map(point).collect::<Vec<_>>());
    }
}
