//! `Filter` against the reference.

use ndarray::Ix2;
use proptest::prelude::*;
use warpfold::{Border, Filter, Float};
use warpfold_tests::check::Expected;
use warpfold_tests::devices::Setup;
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{FLOAT_TYPES, Scalar, normal};
use warpfold_tests::{config, length, reference, with_float};

const BORDERS: [Border; 6] = [
    Border::Constant(0.0),
    Border::Constant(1.5),
    Border::Nearest,
    Border::Reflect,
    Border::Mirror,
    Border::Wrap,
];

fn check<T: Scalar + Float>(
    shapes: [[usize; 2]; 2],
    border: Border,
    flips: bool,
    at: &[Placement; 3],
    setup: Setup,
) {
    let (device, filter) = (setup.device(), Filter::new().border(border));
    let [image, kernel] = [0, 1].map(|i| at[i].input::<T>(&device, &normal(&shapes[i], i as u64)));
    let mut out = at[2].blank::<T>(&device, &shapes[0]);
    let [x, w] = [&image, &kernel].map(|operand| operand.view().into_dimensionality::<Ix2>().unwrap());
    let mut y = out.view_mut().into_dimensionality().unwrap();
    if flips { filter.convolve_into(&x, &w, &mut y) } else { filter.correlate_into(&x, &w, &mut y) }.unwrap();
    let values = reference::filter(&image.values, &kernel.values, border, flips);
    let magnitudes = reference::filter(&image.values.abs(), &kernel.values.abs(), border, flips);
    Expected::sums(values, magnitudes, kernel.values.len(), T::SUM_ROUNDING).check::<T>(&out.read());
}

proptest! {
    #![proptest_config(config(160))]

    #[test]
    fn filters(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        shapes in [[length(70), length(130)], [length(13), length(13)]],
        border in prop::sample::select(&BORDERS[..]),
        flips in any::<bool>(),
        placements in [Placement::any(), Placement::any(), Placement::any()],
        setup in Setup::any(),
    ) {
        with_float!(element, check(shapes, border, flips, &placements, setup));
    }
}
