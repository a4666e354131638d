//! Kinds of fault that users have met in other GPU libraries.

use crate::matmul::Product;
use ndarray::{Array, Array1, Array2, ArrayRef, Axis, Dimension, IntoDimension, array, s};
use warpfold::half::{bf16, f16};
use warpfold::{Conv, Data, DeviceArray, DeviceArrayBase, Element, Float, Matmul, Padding};
use warpfold_tests::devices::{self, ARCHITECTURES, Setup};
use warpfold_tests::placement::{AxisPlacement, Placement};
use warpfold_tests::scalar::{FLOAT_TYPES, Scalar, normal};
use warpfold_tests::with_float;

fn upload<T: Element, D: Dimension>(host: &ArrayRef<T, D>) -> DeviceArray<T, D> {
    devices::plain().upload(host).unwrap()
}

fn full<E: IntoDimension>(shape: E, value: f32) -> DeviceArray<f32, E::Dim> {
    devices::plain().full(shape, value).unwrap()
}

#[track_caller]
fn assert_all<T: Scalar, D: Dimension>(array: &DeviceArrayBase<impl Data, T, D>, value: f64) {
    let wrong = array.to_host().unwrap().into_iter().find(|x| x.to_f64() != value);
    assert!(!array.is_empty() && wrong.is_none(), "found {wrong:?}, not {value}");
}

#[test]
fn a_signal_longer_than_a_grid_axis() {
    let mut y = full((1, 1, 176_000), f32::NAN);
    Conv::new().run_into(&full((1, 1, 176_002), 1.0), &full((1, 1, 3), 1.0), &mut y).unwrap();
    assert_all(&y, 3.0);
}

#[test]
fn a_batch_longer_than_a_grid_axis() {
    let mut c = full((65_536, 16, 16), f32::NAN);
    Matmul::new().run_into(&full((65_536, 16, 8), 1.0), &full((65_536, 8, 16), 1.0), &mut c).unwrap();
    assert_all(&c, 8.0);
}

#[test]
fn an_empty_inner_axis() {
    let (a, b) = (full((3, 0), 1.0), full((0, 3), 1.0));
    for (beta, before, after) in [(0.0, f32::NAN, 0.0), (1.0, 5.0, 5.0)] {
        let mut c = full((3, 3), before);
        Matmul::new().alpha(f64::INFINITY).beta(beta).run_into(&a, &b, &mut c).unwrap();
        assert_all(&c, after);
    }
}

#[test]
fn operands_scaled_by_zero_are_not_read() {
    let (one, mut c) = (full((1, 1), 1.0), full((1, 1), f32::NAN));
    Matmul::new().beta(0.0).run_into(&one, &one, &mut c).unwrap();
    assert_all(&c, 1.0);
    Matmul::new().alpha(0.0).beta(1.0).run_into(&full((1, 1), f32::NAN), &one, &mut c).unwrap();
    assert_all(&c, 1.0);
    let mut y = full((1, 1, 2), 4.0);
    Conv::new()
        .alpha(0.0)
        .beta(1.0)
        .run_into(&full((1, 1, 3), f32::NAN), &full((1, 1, 2), 1.0), &mut y)
        .unwrap();
    assert_all(&y, 4.0);
}

#[test]
fn the_tail_of_a_pipeline() {
    fn check<T: Scalar + Float>(device: &warpfold::Device, k: usize) {
        let ones = device.full((72, k), T::from_f64(1.0)).unwrap();
        assert_all(&ones.dot(&ones.t()).unwrap(), k as f64);
    }
    for device in devices::each_architecture() {
        for (element, k) in FLOAT_TYPES.into_iter().flat_map(|element| [72, 104, 440].map(|k| (element, k))) {
            with_float!(element, check(&device, k));
        }
    }
}

/// Checks a product whose operands and output all have their last two axes placed so.
fn check_placed(sizes: [usize; 3], axes: [AxisPlacement; 2]) {
    let placement = Placement { axes: axes.into(), ..Placement::default() };
    for architecture in ARCHITECTURES {
        for element in FLOAT_TYPES {
            let mut product = Product::new(element, sizes, Setup::new(architecture));
            (product.operands, product.epilogue.out) =
                ([placement.clone(), placement.clone()], placement.clone());
            product.check();
        }
    }
}

const PLAIN: AxisPlacement = AxisPlacement { rank: 0, step: 1, before: 0, after: 0 };

#[test]
fn views_that_vector_loads_would_misalign() {
    check_placed([40, 64, 64], [PLAIN, AxisPlacement { after: 1953 - 64, ..PLAIN }]);
    for before in 1..=3 {
        check_placed([40, 64, 64], [PLAIN, AxisPlacement { before, after: 8 - before, ..PLAIN }]);
    }
}

#[test]
fn negative_strides() {
    let reversed = AxisPlacement { step: -1, ..PLAIN };
    for axes in [[reversed, PLAIN], [PLAIN, reversed], [reversed, reversed]] {
        check_placed([40, 48, 64], axes);
    }
}

#[test]
fn a_row_strided_view_by_a_transpose() {
    let values = |shape: [usize; 2]| {
        normal(&shape, 1).mapv(|x| (4.0 * x).round() as f32).into_shape_with_order(shape).unwrap()
    };
    let (mut wide, b) = (Array2::from_elem((64, 1792), f32::NAN), values([48, 256]));
    wide.slice_mut(s![.., 256..512]).assign(&values([64, 256]));
    let got = upload(&wide).slice(s![.., 256..512]).dot(&upload(&b).t()).unwrap();
    assert_eq!(got.to_host().unwrap(), values([64, 256]).dot(&b.t()));
}

#[test]
fn strides_of_zero() {
    let (two, three) = (full((), 2.0), full((), 3.0));
    assert_all(&two.broadcast((1, 2)).unwrap().dot(&three.broadcast((2, 2)).unwrap()).unwrap(), 12.0);
    let y = Conv::new().run(&full((1, 1, 3), 1.0), &full((), 1.0).broadcast((1, 1, 2)).unwrap()).unwrap();
    assert_eq!(y.to_host().unwrap(), array![[[2.0, 2.0]]]);
}

#[test]
fn nan_wins_max_and_min() {
    for (values, position) in [(array![f32::NAN, 1.0], 0), (array![1.0, f32::NAN], 1)] {
        let x = upload(&values);
        assert!(x.max().unwrap().is_nan() && x.min().unwrap().is_nan());
        assert_eq!((x.argmax().unwrap(), x.argmin().unwrap()), (position, position));
    }
}

#[test]
fn identity_values_do_not_leak() {
    for len in [3, 100, 50_000] {
        assert_eq!(full(len, f32::NEG_INFINITY).argmax().unwrap(), 0);
        assert_eq!(full(len, f32::INFINITY).argmin().unwrap(), 0);
    }
    assert_eq!(upload(&array![-2, -3, -1]).argmax().unwrap(), 2);
    assert_eq!(upload(&array![i32::MIN, i32::MAX]).min().unwrap(), i32::MIN);
}

#[test]
fn ties_go_to_the_first() {
    let mut ones = Array2::<f32>::ones((3, 4));
    ones[(1, 0)] = 0.0;
    assert_eq!(upload(&ones).argmax_axis(Axis(1)).unwrap().to_host().unwrap(), array![0, 1, 0]);
}

#[test]
fn halves_accumulate_in_f32() {
    let large = Array1::from_shape_fn(8, |i| f16::from_f32(if i < 4 { 32_000.0 } else { -32_000.0 }));
    assert_eq!(upload(&large).sum().unwrap(), f16::ZERO);
    assert_eq!(devices::plain().full(4096, f16::ONE).unwrap().sum().unwrap(), f16::from_f32(4096.0));
    assert_eq!(devices::plain().full(65_520, f16::ONE).unwrap().mean().unwrap(), f16::ONE);
    let ones = devices::plain().full(4096, bf16::ONE).unwrap();
    assert_eq!(ones.dot(&ones).unwrap(), bf16::from_f32(4096.0));
}

#[test]
fn a_large_mean_does_not_cancel_the_variance() {
    let values = normal(&[100_000], 1).mapv(|x| (1e4 + x) as f32);
    let (got, want) = (f64::from(upload(&values).var(0.0).unwrap()), values.mapv(f64::from).var(0.0));
    assert!((got / want - 1.0).abs() < 0.01, "{got} against {want}");
}

#[test]
fn same_padding_with_an_even_window() {
    let x = upload(&Array::range(1.0f32, 17.0, 1.0).into_shape_with_order((1, 1, 4, 4)).unwrap());
    for (padding, row) in
        [(Padding::Same, array![14.0, 18.0, 22.0, 12.0]), (Padding::SameLower, array![1.0, 3.0, 5.0, 7.0])]
    {
        let y = Conv::new().padding(padding).run(&x, &full((1, 1, 2, 2), 1.0)).unwrap();
        assert_eq!((y.dim(), y.slice(s![0, 0, 0, ..]).to_host().unwrap()), ((1, 1, 4, 4), row));
    }
}

#[test]
fn each_group_sees_its_own_channels() {
    let x = upload(&array![0.0f32, 0.0, 0.0, 1.0]).into_shape((1, 4, 1, 1)).unwrap();
    let y = Conv::new().groups(2).run(&x, &full((16, 2, 1, 1), 1.0)).unwrap();
    assert_all(&y.slice(s![.., ..8, .., ..]), 0.0);
    assert_all(&y.slice(s![.., 8.., .., ..]), 1.0);
}
