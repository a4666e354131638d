//! Arrays with far more axes than a kernel walks, none of which merge: the values are right, and the launches few.

use crate::arrays::EVERY_TYPE;
use crate::catalog::launched;
use crate::map::check_functions;
use crate::matmul::Product;
use crate::reduce::Reduction;
use ndarray::{ArrayD, IxDyn};
use proptest::prelude::*;
use warpfold::testing::{self, Card};
use warpfold::{Architecture, Device, DeviceArray, Matmul, Reduce, Result};
use warpfold_tests::devices::Setup;
use warpfold_tests::epilogue::Epilogue;
use warpfold_tests::placement::{AxisPlacement, Placement};
use warpfold_tests::scalar::FLOAT_TYPES;
use warpfold_tests::{config, with_float};

/// As `t()` of a row-major array.
pub fn reversed(axes: u8) -> Placement {
    Placement::ordered(&(0..axes).rev().collect::<Vec<_>>())
}

/// Each element of the copy is the number of its place in the original, whose digits are those of its own in reverse.
fn check_transposed_copy(axes: usize, len: usize) {
    let (setup, size) = (Setup::new(Architecture::Sm52), len.pow(axes as u32));
    let numbers = ArrayD::from_shape_vec(vec![len; axes], (0..size as i32).collect()).unwrap();
    let (x, mut copy) =
        (setup.device().upload(&numbers).unwrap(), setup.device().zeros(vec![len; axes]).unwrap());
    assert_eq!(launched(setup, || copy.assign(&x.t()).unwrap()).len(), 1);
    let mirrored =
        |place: usize| (0..axes).fold((0, place), |(sum, rest), _| (sum * len + rest % len, rest / len)).0;
    let host = copy.to_host().unwrap();
    assert!(
        host.as_slice().unwrap().iter().enumerate().all(|(place, &value)| value as usize == mirrored(place))
    );
}

#[test]
fn a_transposed_copy_of_25_axes_of_length_2() {
    check_transposed_copy(25, 2);
}

#[test]
fn a_transposed_copy_of_12_axes_of_length_4() {
    check_transposed_copy(12, 4);
}

#[test]
fn every_operation_takes_a_few_launches() {
    for card in [Card::H100, Card::Emulated(Architecture::Sm52)] {
        let device = testing::planning_device(card);
        let zeros = |shape: &[usize]| device.zeros::<f32, _>(shape).unwrap();
        for shape in [vec![2; 24], vec![4; 12]] {
            let (x, mut out, rank) = (zeros(&shape), zeros(&shape), shape.len());
            let alternate: Vec<usize> =
                (0..rank).map(|axis| if axis % 2 == 0 { shape[axis] } else { 1 }).collect();
            assert_few(&device, || x.t().cast_into(&mut device.zeros::<u8, _>(&shape[..])?));
            assert_few(&device, || x.t().mul_add_into(&x, &zeros(&alternate), &mut out));
            assert_few(&device, || Reduce::sum().axes(&[0]).run(&x.t()).map(drop));
            assert_few(&device, || Reduce::argmax().run(&x.t()).map(drop));
            assert_few(&device, || {
                Reduce::var(0.0).axes(&(0..rank).step_by(2).collect::<Vec<_>>()).run(&x).map(drop)
            });
            assert_few(&device, || Matmul::new().run_into(&x.t(), &x, &mut out));
            let mut gapped = with_gaps(zeros(&[3; 20]));
            assert_few(&device, || gapped.fill(1.0));
            assert_few(&device, || gapped.to_host().map(drop));
        }
    }
}

fn with_gaps(array: DeviceArray<f32, IxDyn>) -> DeviceArray<f32, IxDyn> {
    (0..array.ndim()).fold(array, |array, axis| array.slice_axis_move(ndarray::Axis(axis), (..2).into()))
}

#[track_caller]
fn assert_few(device: &Device, call: impl FnOnce() -> Result<()>) {
    testing::take_launches(device);
    call().unwrap();
    let kernels = testing::take_launches(device);
    assert!((1..=8).contains(&kernels.len()), "{kernels:?}");
}

/// Any order of the axes, with some reversed, and a few with gaps.
fn scrambled() -> impl Strategy<Value = Placement> {
    let step = prop::sample::select(&[1, 1, 1, -1][..]);
    let axis = (any::<u8>(), step, prop::bool::weighted(0.2)).prop_map(|(rank, step, gap)| AxisPlacement {
        rank,
        step,
        before: gap.into(),
        after: 0,
    });
    let any_order = (prop::collection::vec(axis, 14), prop::option::weighted(0.3, 0..14usize))
        .prop_map(|(axes, broadcast)| Placement { axes, broadcast, ..Placement::default() });
    prop_oneof![1 => Just(Placement::default()), 4 => any_order]
}

fn shape(axes: std::ops::Range<usize>) -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop::sample::select(&[2, 2, 2, 2, 3][..]), axes)
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn moves(
        check_moves in prop::sample::select(&EVERY_TYPE[..]),
        shape in shape(7..13),
        placements in [scrambled(), scrambled()],
        setup in Setup::any(),
    ) {
        check_moves(&shape, &placements, setup);
    }

    #[test]
    fn a_fill_with_a_gap_on_every_axis(check_moves in prop::sample::select(&EVERY_TYPE[..]), shape in shape(7..10)) {
        check_moves(&shape, &[Placement::default(), Placement::surrounded(&[1; 7])], Setup::new(Architecture::Sm52));
    }

    #[test]
    fn element_wise_functions(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        shape in shape(8..12),
        thin in 0..12usize,
        placements in [scrambled(), scrambled(), scrambled()],
        setup in Setup::any(),
    ) {
        with_float!(element, check_functions(&shape, thin, &placements, setup));
    }

    #[test]
    fn reductions(
        element in prop::option::weighted(0.8, prop::sample::select(&FLOAT_TYPES[..])),
        shape in shape(11..14),
        reduced in prop_oneof![0..4usize, 8..11usize],
        [input, output] in [scrambled(), scrambled()],
        setup in Setup::any(),
    ) {
        // 17 is prime to each count of axes, so this picks `reduced` scattered ones.
        let axes: Vec<_> = shape.iter().enumerate().map(|(i, &len)| (len, i * 17 % shape.len() < reduced)).collect();
        Reduction { input, output, ..Reduction::new(element, &axes, setup) }.check();
    }

    #[test]
    fn products(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        sizes in [1..6usize, 1..6usize, 0..6usize],
        batch in prop::collection::vec(prop::sample::select(&[[2, 2], [2, 2], [3, 3], [1, 2], [2, 1]][..]), 5..9),
        [a, b, out] in [scrambled(), scrambled(), scrambled()],
        epilogue in Epilogue::any(),
        setup in Setup::any(),
    ) {
        let epilogue = Epilogue { out, ..epilogue };
        Product { batch, operands: [a, b], epilogue, ..Product::new(element, sizes, setup) }.check();
    }
}
