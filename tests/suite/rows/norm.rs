//! `Normalize` and its gradients.

use super::assert_is_gradient;
use ndarray::{Array2, ArrayD, IxDyn, arr0, array};
use proptest::prelude::*;
use warpfold::half::f16;
use warpfold::{Activation, Device, DeviceView, Normalize, Result, Statistics, Widen};
use warpfold_tests::check::{Expected, assert_refused};
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::epilogue::ACTIVATIONS;
use warpfold_tests::placement::{Placed, Placement};
use warpfold_tests::rows::{self, Norm};
use warpfold_tests::scalar::{FLOAT_TYPES, Scalar, normal};
use warpfold_tests::{config, length, with_float};

#[derive(Clone, Debug)]
pub struct Case {
    pub shape: Vec<usize>,
    pub axes: Vec<usize>,
    pub is_rms: bool,
    pub activation: Activation,
    /// The shapes of the scale, the bias and the residual.
    pub parameters: [Option<Vec<usize>>; 3],
    /// Of the input, the parameters, `dy` and the outputs.
    pub at: [Placement; 4],
    pub setup: Setup,
}

impl Case {
    pub fn layer(shape: [usize; 2], setup: Setup) -> Self {
        let (parameters, activation) =
            ([Some(vec![shape[1]]), Some(vec![shape[1]]), Some(shape.into())], Activation::Silu);
        Self {
            shape: shape.into(),
            axes: vec![1],
            is_rms: false,
            activation,
            parameters,
            at: Default::default(),
            setup,
        }
    }

    /// The usual kinds, and any others.
    fn any() -> impl Strategy<Value = Self> {
        let lengths = |most: &'static [usize]| most.iter().map(|&most| length(most)).collect::<Vec<_>>();
        let usual = |shape: BoxedStrategy<Vec<usize>>, axes: &'static [usize], varies: &'static [bool]| {
            shape.prop_map(move |shape| {
                (shape, axes.to_vec(), [varies.to_vec(), varies.to_vec(), vec![true; varies.len()]])
            })
        };
        let mask = |len| prop::collection::vec(any::<bool>(), len);
        let unusual = (prop::collection::vec(length(6), 0..6), mask(6), [mask(6), mask(6), mask(6)])
            .prop_map(|(shape, normalised, varies)| {
                ((shape.clone()), (0..shape.len()).filter(|&axis| normalised[axis]).collect(), varies)
            });
        let kinds = prop_oneof![
            usual(lengths(&[40, 300]).boxed(), &[1], &[false, true]),
            usual(lengths(&[4, 16_000]).boxed(), &[1], &[false, true]),
            usual(lengths(&[9, 40, 9, 9]).boxed(), &[0, 2, 3], &[false, true, false, false]),
            usual(lengths(&[150, 9, 5, 5]).boxed(), &[0, 2, 3], &[false, true, false, false]),
            usual(lengths(&[3000, 20]).boxed(), &[0], &[false, true]),
            usual(lengths(&[3, 9, 70]).boxed(), &[2], &[false, true, false]),
            usual(lengths(&[3, 4, 8, 40]).boxed(), &[2, 3], &[false, true, true, false]),
            unusual,
        ];
        let options = (prop::bool::weighted(0.25), prop::option::of(prop::sample::select(&ACTIVATIONS[..])));
        let present = [0.8, 0.8, 0.4].map(prop::bool::weighted);
        (kinds, options, present, [(); 4].map(|()| Placement::any()), Setup::any()).prop_map(
            |((shape, axes, varies), (is_rms, activation), present, at, setup)| {
                let parameter = |i: usize| {
                    let lengths =
                        shape.iter().zip(&varies[i]).map(|(&len, &varies)| if varies { len } else { 1 });
                    present[i].then(|| lengths.skip_while(|&len| len == 1).collect())
                };
                let (parameters, activation) =
                    (std::array::from_fn(parameter), activation.unwrap_or_default());
                Self { shape, axes, is_rms, activation, parameters, at, setup }
            },
        )
    }
}

pub fn on_device<'a, T: Widen>(
    reference: &Norm,
    arrays: &'a [Option<DeviceView<'a, T, IxDyn>>; 3],
) -> Normalize<'a, T> {
    let norm = if reference.is_rms { Normalize::rms() } else { Normalize::new() };
    let norm = arrays[0].iter().fold(norm.activation(reference.activation), Normalize::scale);
    let norm = arrays[1].iter().fold(norm.axes(&reference.axes), Normalize::bias);
    arrays[2].iter().fold(norm, Normalize::residual).epsilon(reference.epsilon)
}

pub fn check<T: Scalar + Widen<Wide: Scalar>>(case: &Case) {
    let (Case { shape, axes, at, .. }, device) = (case, case.setup.device());
    let x = at[0].input::<T>(&device, &(normal(shape, 1) * 2.0 + 1.0));
    let parameters: [Option<Placed<T>>; 3] = std::array::from_fn(|i| {
        Some(at[1].input(&device, &normal(case.parameters[i].as_ref()?, 2 + i as u64)))
    });
    let values = |i: usize, absent: f64| {
        parameters[i].as_ref().map_or(arr0(absent).into_dyn(), |placed| placed.values.clone())
    };
    let reference = Norm {
        axes: axes.clone(),
        is_rms: case.is_rms,
        epsilon: 0.125,
        activation: case.activation,
        x: x.values.clone(),
        scale: values(0, 1.0),
        bias: values(1, 0.0),
        residual: values(2, 0.0),
    };
    let views = parameters.each_ref().map(|placed| placed.as_ref().map(Placed::view));
    let (norm, x, rounding) = (on_device(&reference, &views), x.view(), 32.0 * T::SUM_ROUNDING);

    // The standardised input is only as precise as the input and its mean are large.
    let spread = (reference.x.abs() + rows::means(&reference.x.abs(), axes)) / reference.deviation();
    let z_slack =
        (&spread * reference.scale.abs() + reference.bias.abs() + reference.residual.abs() + 1.0) * rounding;
    let expected = Expected { values: reference.result(), slack: z_slack.clone() };
    let mut out = at[3].blank::<T>(&device, shape);
    norm.run_into(&x, &mut out.view_mut()).unwrap();
    expected.check::<T>(&out.read());

    let (y, statistics) = norm.run_with_statistics(&x).unwrap();
    expected.check::<T>(&y.to_host().unwrap().mapv(T::to_f64));
    let squares = rows::means(&reference.x.pow2(), axes);
    for (got, values, size) in [
        (&statistics.mean, reference.mean(), squares.sqrt()),
        (&statistics.variance, reference.variance(), squares),
    ] {
        Expected { values, slack: size * rounding }
            .check::<T::Wide>(&got.to_host().unwrap().mapv(Scalar::to_f64));
    }
    expected.check::<T>(&norm.apply(&x, &statistics).unwrap().to_host().unwrap().mapv(T::to_f64));

    // ReLU's slope jumps, so no gradient flows where rounding could change its side.
    let is_at_kink = |z: f64, slack: f64| case.activation == Activation::Relu && z.abs() <= slack;
    let mut dy = normal(shape, 5);
    ndarray::Zip::from(&mut dy)
        .and(&reference.affine())
        .and(&z_slack)
        .for_each(|dy, &z, &slack| *dy *= f64::from(!is_at_kink(z, slack)));
    let dy = Placement { broadcast: None, ..at[2].clone() }.input::<T>(&device, &dy);
    let mut grads = case.parameters.each_ref().map(|shape| Some(at[3].blank::<T>(&device, shape.as_ref()?)));
    let ([mut d_scale, mut d_bias, mut d_residual], dy_view) =
        (grads.each_mut().map(|grad| grad.as_mut().map(Placed::view_mut)), dy.view());
    let grad =
        d_scale.iter_mut().fold(norm.grad(&x, &statistics, &dy_view), |grad, out| grad.scale_into(out));
    let grad = d_bias.iter_mut().fold(grad, |grad, out| grad.bias_into(out));
    d_residual
        .iter_mut()
        .fold(grad, |grad, out| grad.residual_into(out))
        .run_into(&mut out.view_mut())
        .unwrap();

    // Behind an activation, `dz` may be stored in the arrays' type. The reference's slope is a central difference.
    let stored = if case.activation == Activation::Identity { 0.0 } else { T::ROUNDING + 1e-10 };
    let dz_slack = dy.values.abs() * (z_slack + 1.2 * stored) + T::TINY;
    let g_slack = &dz_slack * reference.scale.abs();
    let dx_slack =
        (&g_slack + rows::means(&g_slack, axes) + &spread * rows::means(&(&g_slack * &spread), axes))
            / reference.deviation();
    let [dx, parameter_grads @ ..] = reference.gradients(&dy.values);
    Expected { values: dx, slack: dx_slack }.check::<T>(&out.read());
    for ((grad, values), terms) in
        grads.iter().zip(parameter_grads).zip([&dz_slack * &spread, dz_slack.clone(), dz_slack])
    {
        if let Some(grad) = grad {
            Expected { slack: rows::sums_to(&terms, values.shape()), values }.check::<T>(&grad.read());
        }
    }
}

proptest! {
    #![proptest_config(config(192))]

    #[test]
    fn any_axes_and_options(element in prop::sample::select(&FLOAT_TYPES[..]), case in Case::any()) {
        with_float!(element, check(&case));
    }
}

#[test]
fn many_rows_of_odd_length_load_shifted_copies_of_their_parameters() {
    let setup = Setup::new(warpfold::Architecture::Sm80);
    let mut case = Case { activation: Activation::Identity, ..Case::layer([2101, 1001], setup) };
    case.parameters[2] = None;
    let launches = crate::catalog::launched(setup, || check::<f16>(&case));
    assert_eq!(launches[..3], ["fill_16", "map", "normalize_f16"]);
}

#[test]
fn many_scattered_axes() {
    let (shape, setup) = (vec![2; 10], Setup::new(warpfold::Architecture::Sm52));
    let (parameters, at) = ([Some(shape.clone()), None, None], Default::default());
    let mut case = Case { shape, axes: vec![1, 4, 8], parameters, at, ..Case::layer([1, 1], setup) };
    case.at[0] = crate::many_axes::reversed(10);
    check::<f32>(&case);
}

#[test]
fn the_gradients_agree_with_finite_differences() -> Result<()> {
    let up = |host: &ArrayD<f64>| devices::plain().upload(host).unwrap();
    for (axes, is_rms, parameter) in [
        (&[2][..], false, &[5][..]),
        (&[2], true, &[5]),
        (&[0, 2], false, &[4, 1]),
        (&[1, 2], false, &[4, 1]),
    ] {
        let (arrays, dy) = (
            [&[3, 4, 5], parameter, parameter, &[3, 4, 5]].map(|shape| normal(shape, shape.len() as u64)),
            normal(&[3, 4, 5], 9),
        );
        let norm = || {
            if is_rms { Normalize::rms() } else { Normalize::new() }.axes(axes).activation(Activation::Gelu)
        };
        let ([x, scale, bias, residual], on_device) = (arrays.each_ref().map(up), up(&dy));
        let [mut d_scale, mut d_bias, mut d_residual] =
            [&scale, &bias, &residual].map(|array| array.zeros_like().unwrap());
        let full = norm().scale(&scale).bias(&bias).residual(&residual);
        let (_, statistics) = full.run_with_statistics(&x)?;
        let grad = full.grad(&x, &statistics, &on_device);
        let dx = grad.residual_into(&mut d_residual).bias_into(&mut d_bias).scale_into(&mut d_scale).run()?;
        for (varied, gradient) in [dx, d_scale, d_bias, d_residual].iter().enumerate() {
            assert_is_gradient(&gradient.to_host()?, &arrays[varied], &dy, |moved| {
                let [x, scale, bias, residual] =
                    std::array::from_fn(|i| up(if i == varied { &moved } else { &arrays[i] }));
                let fresh = if is_rms { Normalize::rms() } else { Normalize::new() }
                    .axes(axes)
                    .activation(Activation::Gelu);
                fresh.scale(&scale).bias(&bias).residual(&residual).run(&x).unwrap().to_host().unwrap()
            });
        }
    }
    Ok(())
}

/// With a row that fits on chip, and with one that does not.
#[test]
fn halves_whose_squares_overflow_and_constant_rows_with_a_tiny_epsilon() -> Result<()> {
    for len in [4, 140_000] {
        let sign = |i: usize| if i.is_multiple_of(2) { 1.0 } else { -1.0 };
        let x = Array2::from_shape_fn((3, len), |(row, i)| f16::from_f32([300.0 * sign(i), 0.0, 0.1][row]));
        let x = devices::plain().upload(&x)?;
        let expected =
            |last: f32| Array2::from_shape_fn((3, len), |(row, i)| f16::from_f32([sign(i), 0.0, last][row]));
        assert_eq!(Normalize::new().epsilon(1e-12).run(&x)?.to_host()?, expected(0.0));
        assert_eq!(Normalize::rms().epsilon(1e-12).run(&x)?.to_host()?, expected(1.0));
        assert_eq!(Normalize::new().epsilon(1e-300).run(&x)?.to_host()?, expected(0.0));
    }
    Ok(())
}

#[test]
fn a_large_mean_cancels_nothing() -> Result<()> {
    for len in [64, 70_000] {
        let x = Array2::from_shape_fn((1, len), |(_, i)| 1e6f32 + (i % 2) as f32 * 2.0);
        let (y, statistics) =
            Normalize::new().epsilon(0.0).run_with_statistics(&devices::plain().upload(&x)?)?;
        assert_eq!(statistics.mean.sum()?, 1_000_001.0);
        assert!(
            (statistics.variance.sum()? - 1.0).abs() < 1e-5
                && y.mapv(|y| (y.abs() - 1.0).abs())?.max()? < 1e-5
        );
    }
    Ok(())
}

#[test]
fn statistics_may_lie_in_different_orders() -> Result<()> {
    let (device, host) = (devices::plain(), normal(&[3, 2, 4, 5], 1));
    let (x, kept) = (device.upload(&host)?, [1, 2, 4, 1]);
    let mut statistics = Statistics {
        mean: device.zeros(&kept[..])?,
        variance: device.zeros(&[1, 4, 2, 1][..])?.reversed_axes(),
    };
    Normalize::new().axes(&[0, 3]).run_with_statistics_into(&x, &mut x.zeros_like()?, &mut statistics)?;
    let variances = rows::means(&(&host - rows::means(&host, &[0, 3])).pow2(), &[0, 3]);
    assert!((statistics.variance.to_host()? - variances).abs().sum() < 1e-12);
    Ok(())
}

#[test]
fn empty_inputs() -> Result<()> {
    let (x, scale) = (devices::plain().zeros::<f32, _>((0, 3))?, devices::plain().full(3, 1.0)?);
    let (norm, mut d_scale) = (Normalize::new().scale(&scale), scale.to_owned()?);
    let (y, statistics) = norm.run_with_statistics(&x)?;
    assert_eq!(norm.grad(&x, &statistics, &y).scale_into(&mut d_scale).run()?.dim(), (0, 3));
    assert_eq!(d_scale.to_host()?, array![0.0, 0.0, 0.0]);
    assert_eq!(norm.clone().axes(&[0]).run(&x)?.dim(), (0, 3));
    assert_refused(norm.axes(&[0]).run_with_statistics(&x), &["empty", "no statistics"]);
    Ok(())
}

#[test]
fn bad_arguments_are_named() -> Result<()> {
    let (x, two) = (devices::plain().full((2, 3), 1.0f32)?, devices::plain().full(2, 1.0f32)?);
    assert_refused(Normalize::new().axes(&[2]).run(&x), &["normalize of [2, 3]", "axis 2 is out of range"]);
    assert_refused(Normalize::new().axes(&[1, 1]).run(&x), &["listed twice"]);
    assert_refused(Normalize::new().epsilon(-1.0).run(&x), &["epsilon is -1"]);
    assert_refused(Normalize::new().epsilon(f64::NAN).run(&x), &["epsilon is NaN"]);
    assert_refused(Normalize::new().scale(&two).run(&x), &["the scale, of shape [2], cannot be broadcast"]);
    assert_refused(Normalize::new().bias(&Device::cpu().zeros(3)?).run(&x), &["different devices"]);

    let (norm, mut grad) = (Normalize::new().bias(&x), two.to_owned()?);
    let (_, statistics) = norm.run_with_statistics(&x)?;
    assert_refused(norm.clone().axes(&[0]).apply(&x, &statistics), &["shape [2, 1], and needs shape [1, 3]"]);
    assert_refused(norm.grad(&x, &statistics, &x.t()).run(), &["dy has shape [3, 2]"]);
    assert_refused(norm.grad(&x, &statistics, &x).scale_into(&mut grad).run(), &["has no scale"]);
    assert_refused(
        norm.grad(&x, &statistics, &x).bias_into(&mut grad).run(),
        &["the bias has shape [2, 3]", "[2]"],
    );
    assert_eq!(grad.sum()?, 2.0);
    Ok(())
}
