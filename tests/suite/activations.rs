//! Every activation and its gradient, alone and fused, in units in the last place over the whole range.
//!
//! The true values for `f64` come from mpmath, by `fixtures/functions.py`. For the narrower types, formulas in `f64`
//! are precise enough. With `--nocapture` the tests print the errors that `docs/numerics.md` quotes.

use ndarray::{Array1, Axis};
use rayon::prelude::*;
use std::f64::consts::{FRAC_1_SQRT_2, TAU};
use warpfold::half::{bf16, f16};
use warpfold::testing::{self, Preference};
use warpfold::{Activation, Algorithm, Architecture, Conv, Device, Float, Matmul};
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::scalar::Scalar;

const CURVES: [Activation; 4] = [Activation::Gelu, Activation::Silu, Activation::Sigmoid, Activation::Tanh];

/// In units in the last place. A half is rounded once, from a far more precise `f32`.
fn bound<T: Scalar>() -> f64 {
    if size_of::<T>() == 2 { 0.51 } else { 4.5 }
}

/// A true value: the nearest `f64`, and what that lacks in units of its last place.
#[derive(Clone, Copy)]
struct Truth {
    nearest: f64,
    rest: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Value,
    Slope,
}

fn by_formula(activation: Activation, part: Part, x: f64) -> Truth {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let below = || libm::erfc(-x * FRAC_1_SQRT_2) / 2.0;
    let nearest = match (activation, part) {
        (Activation::Gelu, Part::Value) => x * below(),
        (Activation::Gelu, Part::Slope) => below() + x * (-x * x / 2.0).exp() / TAU.sqrt(),
        (Activation::Silu, Part::Value) => x * sigmoid(x),
        (Activation::Silu, Part::Slope) => sigmoid(x) * (1.0 + x * sigmoid(-x)),
        (Activation::Sigmoid, Part::Value) => sigmoid(x),
        (Activation::Sigmoid, Part::Slope) => sigmoid(x) * sigmoid(-x),
        (Activation::Tanh, Part::Value) => x.tanh(),
        (Activation::Tanh, Part::Slope) => x.cosh().powi(-2),
        other => panic!("no reference for {other:?}"),
    };
    Truth { nearest, rest: 0.0 }
}

/// The spacing of `T`s at a magnitude.
pub fn last_place<T: Scalar>(magnitude: f64) -> f64 {
    (f64::from_bits(magnitude.to_bits() & 0x7ff << 52) * (2.0 * T::ROUNDING)).max(T::TINY)
}

fn error<T: Scalar>(activation: Activation, part: Part, x: f64, got: f64, truth: Truth) -> f64 {
    // These two slopes cross zero, where no formula keeps a relative error.
    let crosses = part == Part::Slope && matches!(activation, Activation::Gelu | Activation::Silu);
    let floor = if crosses && (-2.5..0.0).contains(&x) { 0.25 } else { 0.0 };
    let unit = last_place::<T>(truth.nearest.abs().max(floor));
    let error = (got - truth.nearest) / unit - truth.rest * (last_place::<f64>(truth.nearest) / unit);
    if error.is_nan() { f64::INFINITY } else { error.abs() }
}

/// The largest error in `got`, which must be within the bound. `truth` takes a position in `xs`.
fn worst<T: Scalar>(
    (activation, part): (Activation, Part),
    xs: &Array1<T>,
    got: &[T],
    truth: impl Fn(usize) -> Truth + Sync,
) -> f64 {
    assert_eq!(xs.len(), got.len());
    let at = |i: usize| (error::<T>(activation, part, xs[i].to_f64(), got[i].to_f64(), truth(i)), i);
    let (error, i) = (0..xs.len()).into_par_iter().map(at).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    assert!(
        error <= bound::<T>(),
        "{activation:?}'s {part:?} at {:?} is {:?}, which is {error} units from {:e}",
        xs[i],
        got[i],
        truth(i).nearest
    );
    error
}

fn alone<T: Scalar + Float>((activation, part): (Activation, Part), xs: &Array1<T>) -> Vec<T> {
    let x = devices::plain().upload(xs).unwrap();
    let result = match part {
        Part::Value => x.activate(activation),
        Part::Slope => x.activation_grad(activation, &x.device().full(x.len(), T::from_f64(1.0)).unwrap()),
    };
    result.unwrap().to_host().unwrap().to_vec()
}

/// The activation in the epilogue of a product. The values arrive as the bias, and so exactly.
fn after_product<T: Scalar + Float>(device: &Device, activation: Activation, xs: &Array1<T>) -> Vec<T> {
    let bias = device.upload(xs).unwrap();
    let (a, b) = (device.zeros::<T, _>((8, 16)).unwrap(), device.zeros((16, xs.len())).unwrap());
    let product = Matmul::new().activation(activation).bias(&bias).run(&a, &b).unwrap();
    product.index_axis(Axis(0), 7).to_host().unwrap().to_vec()
}

/// The same, and then in the epilogue of each convolution.
fn fused<T: Scalar + Float>(device: &Device, activation: Activation, xs: &Array1<T>) -> Vec<Vec<T>> {
    let bias = device.upload(xs).unwrap();
    let (images, filters) =
        (device.zeros::<T, _>((1, 1, 3)).unwrap(), device.zeros((xs.len(), 1, 3)).unwrap());
    let layers = [Algorithm::Implicit, Algorithm::Direct].map(|algorithm| {
        let layer = Conv::new().algorithm(algorithm).activation(activation).bias(&bias);
        layer.run(&images, &filters).unwrap().to_host().unwrap().into_iter().collect()
    });
    [after_product(device, activation, xs)].into_iter().chain(layers).collect()
}

fn functions() -> impl Iterator<Item = (Activation, Part)> {
    CURVES.into_iter().flat_map(|activation| [(activation, Part::Value), (activation, Part::Slope)])
}

/// Checks each function on some batches of finite numbers, and prints its largest error.
fn check_by_formula<T: Scalar + Float>(batches: impl Iterator<Item = Array1<T>>) {
    let mut errors = vec![0.0f64; functions().count()];
    for xs in batches {
        for (function @ (activation, part), error) in functions().zip(&mut errors) {
            let truth = |i: usize| by_formula(activation, part, xs[i].to_f64());
            *error = error.max(worst(function, &xs, &alone(function, &xs), truth));
        }
    }
    for (function, error) in functions().zip(errors) {
        println!("{} {function:?}: {error:.2}", std::any::type_name::<T>());
    }
}

/// Every so many of the finite `f32`s among some bit patterns.
fn singles(bits: std::ops::RangeInclusive<u32>, apart: usize) -> Array1<f32> {
    bits.step_by(apart).map(f32::from_bits).filter(|x| x.is_finite()).collect()
}

#[test]
fn every_half_is_rounded_once() {
    let all = || 0..=u16::MAX;
    check_by_formula([all().map(f16::from_bits).filter(|x| x.is_finite()).collect()].into_iter());
    check_by_formula([all().map(bf16::from_bits).filter(|x| x.is_finite()).collect()].into_iter());
}

#[test]
fn singles_over_the_whole_range() {
    check_by_formula([singles(0..=u32::MAX, 20_011), Array1::linspace(-110.0, 20.0, 100_001)].into_iter());
}

#[test]
#[ignore = "needs a GPU"]
fn every_seventh_single() {
    assert!(devices::plain().is_gpu(), "the emulator would take hours");
    check_by_formula((0..64).map(|batch| singles(batch << 26..=(batch << 26) + ((1 << 26) - 1), 7)));
}

#[test]
fn doubles_against_mpmath() {
    let rows: Vec<Vec<f64>> = include_str!("../fixtures/functions.txt")
        .lines()
        .map(|line| line.split(' ').map(|number| number.parse().unwrap()).collect())
        .collect();
    let xs: Array1<f64> = rows.iter().map(|row| row[0]).collect();
    for (column, function @ (activation, part)) in functions().enumerate() {
        let truth =
            |i: usize| Truth { nearest: rows[i][1 + 2 * column], rest: rows[i][2 + 2 * column] / 100.0 };
        println!("f64 {function:?}: {:.2}", worst(function, &xs, &alone(function, &xs), truth));
        for device in devices::each_architecture().filter(|_| part == Part::Value) {
            fused(&device, activation, &xs).iter().for_each(|got| _ = worst(function, &xs, got, truth));
        }
    }
}

#[test]
fn fused_activations_are_as_accurate() {
    fn check<T: Scalar + Float>(device: &Device) {
        let xs = Array1::linspace(-10.5, 4.5, 121).mapv(|root: f64| T::from_f64(root * root.abs()));
        for activation in CURVES {
            let truth = |i: usize| by_formula(activation, Part::Value, xs[i].to_f64());
            fused(device, activation, &xs)
                .iter()
                .for_each(|got| _ = worst((activation, Part::Value), &xs, got, truth));
        }
    }
    for device in devices::each_architecture() {
        [check::<f32>, check::<f16>, check::<bf16>].iter().for_each(|check| check(&device));
    }
}

/// Hopper's epilogue has shorter formulas for a half result.
#[test]
fn hopper_rounds_every_half_once() {
    fn check<T: Scalar + Float>(kernel: &'static str, from_bits: fn(u16) -> T) {
        let device =
            Setup { preference: Preference::of(kernel, 1), ..Setup::new(Architecture::Sm90) }.device();
        let xs: Array1<T> = (0..=u16::MAX).map(from_bits).filter(|x| x.to_f64().is_finite()).collect();
        let extremes: Array1<T> =
            [f64::NEG_INFINITY, f64::INFINITY, f64::NAN].into_iter().map(T::from_f64).collect();
        for activation in CURVES {
            let run = |xs| {
                testing::take_launches(&device);
                let got = after_product(&device, activation, xs);
                assert_eq!(testing::take_launches(&device).last(), Some(&kernel));
                got
            };
            let truth = |i: usize| by_formula(activation, Part::Value, xs[i].to_f64());
            let error = worst((activation, Part::Value), &xs, &run(&xs), truth);
            println!("{kernel} {activation:?}: {error:.3}");
            let (got, limits) = (run(&extremes), alone((activation, Part::Value), &extremes));
            assert!(got[..2] == limits[..2] && got[2].to_f64().is_nan(), "{activation:?} gives {got:?}");
        }
    }
    check("hopper_f16_64x128", f16::from_bits);
    check("hopper_bf16_64x128", bf16::from_bits);
}

#[test]
fn infinities_give_the_limits_and_nan_passes() {
    fn check<T: Scalar + Float>() {
        let (infinity, nan) = (f64::INFINITY, f64::NAN);
        let xs: Array1<T> = [-infinity, infinity, nan].into_iter().map(T::from_f64).collect();
        let limits = [
            (Activation::Relu, [0.0, infinity], [0.0, 1.0]),
            (Activation::Gelu, [0.0, infinity], [0.0, 1.0]),
            (Activation::Silu, [0.0, infinity], [0.0, 1.0]),
            (Activation::Sigmoid, [0.0, 1.0], [0.0, 0.0]),
            (Activation::Tanh, [-1.0, 1.0], [0.0, 0.0]),
        ];
        for (activation, values, slopes) in limits {
            let expect = |limits: [f64; 2], got: Vec<T>| {
                let got: Vec<f64> = got.into_iter().map(T::to_f64).collect();
                assert!(
                    got[..2] == limits && got[2].is_nan(),
                    "{activation:?} gives {got:?}, not {limits:?}"
                );
            };
            expect(values, alone((activation, Part::Value), &xs));
            expect(slopes, alone((activation, Part::Slope), &xs));
            for device in devices::each_architecture() {
                fused(&device, activation, &xs).into_iter().for_each(|got| expect(values, got));
            }
        }
    }
    [check::<f32>, check::<f64>, check::<f16>, check::<bf16>].iter().for_each(|check| check());
}

/// As when a loss has been scaled up: the slope alone would be subnormal, or zero.
#[test]
fn a_large_gradient_brings_a_tail_back_into_range() {
    let (device, dy) = (devices::plain(), 2f32.powi(126));
    let xs = Array1::linspace(-205.0f32, -3.0, 2021);
    let (x, weights) = (device.upload(&xs).unwrap(), device.full(xs.len(), dy).unwrap());
    for activation in CURVES {
        let got = x.activation_grad(activation, &weights).unwrap().to_host().unwrap().to_vec();
        let truth = |i: usize| {
            let slope = by_formula(activation, Part::Slope, xs[i].into());
            Truth { nearest: slope.nearest * f64::from(dy), ..slope }
        };
        worst((activation, Part::Slope), &xs, &got, truth);
    }
}
