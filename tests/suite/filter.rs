//! `Filter` against the reference.

use crate::catalog::launched;
use ndarray::{Array2, Ix2};
use proptest::prelude::*;
use warpfold::{Architecture, Border, Filter, Float};
use warpfold_tests::check::Expected;
use warpfold_tests::devices::Setup;
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{FLOAT_TYPES, Scalar, normal};
use warpfold_tests::{config, length, reference, with_float};

pub const BORDERS: [Border; 6] = [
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

/// A tile of so narrow an image is tall, and the halo beside each of its rows would overflow shared memory.
#[test]
fn narrow_images() {
    let setup = Setup::new(Architecture::Sm52);
    let [image, kernel] = [(700, 16), (3, 3)].map(|shape| setup.device().full(shape, 1.0f64).unwrap());
    let filtered = Filter::new().convolve(&image, &kernel).unwrap();
    assert_eq!(filtered.to_host().unwrap(), Array2::from_elem((700, 16), 9.0));
    for (element, width) in
        FLOAT_TYPES.into_iter().flat_map(|element| [2, 12, 20].map(|width| (element, width)))
    {
        for border in [Border::Constant(0.0), Border::Wrap] {
            with_float!(element, check([[768, width], [5, 4]], border, true, &Default::default(), setup));
        }
    }
}

/// The partial sums do not fit, so the kernel goes in rounds, each of which needs the whole image for its border.
#[test]
fn a_kernel_that_goes_in_pieces() {
    let setup = Setup { scratch_limit: 4 << 10, ..Setup::new(Architecture::Sm52) };
    for (border, element) in BORDERS.into_iter().zip(FLOAT_TYPES.into_iter().cycle()) {
        let shapes = [[9, 61], [1, 18_001]];
        let kernels =
            launched(setup, || with_float!(element, check(shapes, border, true, &Default::default(), setup)));
        assert!(kernels.iter().filter(|kernel| kernel.starts_with("tiled")).count() > 1, "{kernels:?}");
    }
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
