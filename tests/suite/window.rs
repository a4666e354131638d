//! im2col, pooling and their adjoints against the references.

use ndarray::{Array, ArrayD, Ix3, array};
use proptest::prelude::*;
use warpfold::{Architecture, Float, Window, testing};
use warpfold_tests::check::Expected;
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::geometry::Geometry;
use warpfold_tests::placement::Placement;
use warpfold_tests::reference::{self, Pooling, Slide, shape};
use warpfold_tests::scalar::{FLOAT_TYPES, Scalar, normal};
use warpfold_tests::{config, with_float};

/// Checks im2col on random images, and col2im on random columns.
pub fn check_window<T: Scalar + Float>(
    geometry: &Geometry,
    planes: [usize; 2],
    at: &[Placement; 2],
    setup: Setup,
) {
    let (device, slides, window) = (setup.device(), &geometry.slides, geometry.window());
    let x = at[0].input::<T>(&device, &normal(&shape(planes, slides, |slide| slide.input), 10));
    let expected = reference::im2col(&x.values, slides);
    let mut columns = at[1].blank::<T>(&device, expected.shape());
    window.im2col_into(&x.view(), &mut columns.view_mut().into_dimensionality::<Ix3>().unwrap()).unwrap();
    assert_eq!(columns.read(), expected);

    let columns = at[1].input::<T>(&device, &normal(expected.shape(), 11));
    let mut image = at[0].blank::<T>(&device, x.values.shape());
    window.col2im_into(&columns.view().into_dimensionality::<Ix3>().unwrap(), &mut image.view_mut()).unwrap();
    let [values, magnitudes] =
        [columns.values.clone(), columns.values.abs()].map(|c| reference::col2im(&c, slides));
    Expected::sums(values, magnitudes, expected.shape()[1] / planes[1], T::SUM_ROUNDING)
        .check::<T>(&image.read());
}

/// Checks each kind of pooling and its gradient. The input has few distinct values, so maxima tie.
pub fn check_pooling<T: Scalar + Float>(
    geometry: &Geometry,
    planes: [usize; 2],
    at: &[Placement; 2],
    setup: Setup,
) {
    let (device, slides) = (setup.device(), &geometry.slides);
    let x = at[0].input::<T>(
        &device,
        &normal(&shape(planes, slides, |slide| slide.input), 10).mapv(|x| (2.0 * x).round() - 1.0),
    );
    let dy = at[1].input::<T>(&device, &normal(&shape(planes, slides, Slide::outputs), 11));
    let taps = slides.iter().map(|slide| slide.window).product();
    for pooling in [Pooling::Max, Pooling::PaddedMean, Pooling::Mean] {
        let window = geometry.window().count_padding(pooling == Pooling::PaddedMean);
        let (mut y, mut dx) =
            (at[1].blank::<T>(&device, dy.values.shape()), at[0].blank::<T>(&device, x.values.shape()));
        let outcomes = if pooling == Pooling::Max {
            [
                window.max_pool_into(&x.view(), &mut y.view_mut()),
                window.max_pool_grad_into(&x.view(), &dy.view(), &mut dx.view_mut()),
            ]
        } else {
            [
                window.mean_pool_into(&x.view(), &mut y.view_mut()),
                window.mean_pool_grad_into(&dy.view(), &mut dx.view_mut()),
            ]
        };
        let Some(weights) = reference::pool_weights(&x.values, slides, pooling) else {
            outcomes
                .into_iter()
                .for_each(|outcome| warpfold_tests::check::assert_refused(outcome, &["only padding"]));
            continue;
        };
        outcomes.into_iter().for_each(Result::unwrap);
        let [values, magnitudes] =
            [x.values.clone(), x.values.abs()].map(|x| reference::pool(&x, &weights, slides));
        Expected::sums(values, magnitudes, taps, T::SUM_ROUNDING).check::<T>(&y.read());
        let [values, magnitudes] =
            [dy.values.clone(), dy.values.abs()].map(|dy| reference::pool_grad(&dy, &weights, slides));
        Expected::sums(values, magnitudes, taps, T::SUM_ROUNDING).check::<T>(&dx.read());
    }
}

proptest! {
    #![proptest_config(config(160))]

    #[test]
    fn im2col_and_col2im(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        geometry in Geometry::any(),
        planes in [1..4usize, 1..6],
        placements in [Placement::any(), Placement::any()],
        setup in Setup::any(),
    ) {
        with_float!(element, check_window(&geometry, planes, &placements, setup));
    }

    #[test]
    fn pooling(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        geometry in Geometry::any(),
        planes in (1..4usize, prop::sample::select(&[1, 3, 4, 8][..])),
        placements in prop_oneof![[Placement::any(), Placement::any()], Just([Placement::channels_last(), Placement::channels_last()])],
        (mut setup, which) in (Setup::any(), 0..3usize),
    ) {
        // One lane, several, or the planner's choice, which for so few pixels on a large card is always one.
        let name = format!("pool_{element:?}_").to_lowercase();
        setup.preference.kernel = testing::catalog().into_iter().filter(|kernel| kernel.starts_with(&name)).nth(which);
        with_float!(element, check_pooling(&geometry, planes.into(), &placements, setup));
    }
}

#[test]
fn pooling_with_little_scratch_or_one_window() {
    let setup = Setup { scratch_limit: 4 << 10, ..Setup::new(Architecture::Sm52) };
    // The maxima of several planes fit, then not even those of one, and last the window is the whole input.
    for geometry in
        [Geometry::square(20, 3, 2, 1), Geometry::square(30, 3, 1, 1), Geometry::square(9, 9, 1, 0)]
    {
        for at in [Placement::default(), Placement::channels_last()] {
            check_pooling::<f32>(&geometry, [3, 12], &[at.clone(), at], setup);
        }
    }
}

/// Large windows go one axis at a time, and over 256 taps a winner no longer fits a byte.
#[test]
fn pooling_with_large_windows() {
    let setup = Setup::new(Architecture::Sm52);
    for geometry in
        [Geometry::square(20, 13, 1, 6), Geometry::square(40, 17, 17, 3), Geometry::square(19, 19, 1, 0)]
    {
        for (element, at) in
            FLOAT_TYPES.into_iter().zip([Placement::default(), Placement::channels_last()].iter().cycle())
        {
            with_float!(element, check_pooling(&geometry, [1, 8], &[at.clone(), at.clone()], setup));
        }
    }
}

/// Once there are enough planes, a thread takes several, whose number need not divide them.
#[test]
fn pooling_of_many_planes() {
    let setup = Setup::new(Architecture::Sm52);
    let side = if setup.device().is_gpu() { 200 } else { 36 };
    for (element, planes) in FLOAT_TYPES.into_iter().zip([[2, 61], [13, 3], [3, 27], [19, 2]]) {
        for at in [Placement::default(), Placement::channels_last()] {
            with_float!(
                element,
                check_pooling(&Geometry::square(side, 3, 2, 1), planes, &[at.clone(), at], setup)
            );
        }
    }
}

#[test]
fn a_maximum_takes_nan_first_and_never_the_padding() {
    let (nan, low) = (f32::NAN, f32::NEG_INFINITY);
    let device = devices::plain();
    let x = device.upload(&array![[[low, 1.0, nan, nan, 2.0, low, low]]]).unwrap();
    let window = Window::new(2).stride(2).padding(1);
    let y = window.max_pool(&x).unwrap().to_host().unwrap();
    assert_eq!(format!("{y}"), "[[[-inf, NaN, NaN, -inf]]]");
    let dy = device.upload(&array![[[1.0, 2.0, 3.0, 4.0]]]).unwrap();
    assert_eq!(
        window.max_pool_grad(&x, &dy).unwrap().to_host().unwrap(),
        array![[[1.0, 0.0, 2.0, 3.0, 0.0, 4.0, 0.0]]]
    );
}

#[test]
fn pooling_keeps_the_memory_order_of_its_input() {
    let x = devices::plain().upload(&Array::<f32, _>::ones((2, 6, 8, 3))).unwrap();
    let (x, window) = (x.permuted_axes([0, 3, 1, 2]), Window::new(2).stride(2));
    let y = window.max_pool(&x).unwrap();
    let gradients = [window.max_pool_grad(&x, &y).unwrap(), window.mean_pool_grad(&y, x.raw_dim()).unwrap()];
    assert!(gradients.iter().chain([&y]).all(|array| array.permuted_axes([0, 2, 3, 1]).is_standard_layout()));
    assert_eq!(gradients[1].to_host().unwrap().into_dyn(), ArrayD::from_elem(x.shape(), 0.25));
}
