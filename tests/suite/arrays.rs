//! Views, transfers, copies, casts and fills against `ndarray`.

use ndarray::{Array1, Array2, Array3, ArrayD, Axis, NewAxis, Slice, array, s};
use proptest::prelude::*;
use warpfold::half::{bf16, f16};
use warpfold::{Architecture, Device, Element};
use warpfold_tests::check::Expected;
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{Scalar, normal};
use warpfold_tests::{config, length};

/// Values that every element type holds exactly.
fn small_integers(shape: &[usize]) -> ArrayD<f64> {
    normal(shape, 10).mapv(|x| (40.0 * x.abs()).round().min(250.0))
}

/// Moves an array of `T` by every route there is.
pub fn check_moves<T: Scalar>(shape: &[usize], [from, to]: &[Placement; 2], setup: Setup) {
    let device = setup.device();
    let source = from.input::<T>(&device, &small_integers(shape));
    let host = source.view().to_host().unwrap();
    assert_eq!(host.mapv(T::to_f64), source.values);

    let mut target = to.blank::<T>(&device, shape);
    target.view_mut().assign(&source.view()).unwrap();
    assert_eq!(target.read(), source.values);
    target.view_mut().fill(T::from_f64(7.0)).unwrap();
    assert_eq!(target.read(), ArrayD::from_elem(shape, 7.0));
    target.view_mut().assign_host(&host).unwrap();
    assert_eq!(target.read(), source.values);

    let mut cast = to.blank::<f32>(&device, shape);
    source.view().cast_into(&mut cast.view_mut()).unwrap();
    assert_eq!(cast.read(), source.values);
    assert_eq!(cast.view().cast::<T>().unwrap().to_host().unwrap(), host);
}

pub type CheckMoves = fn(&[usize], &[Placement; 2], Setup);
pub const EVERY_TYPE: [CheckMoves; 7] = [
    check_moves::<f32>,
    check_moves::<f64>,
    check_moves::<f16>,
    check_moves::<bf16>,
    check_moves::<i32>,
    check_moves::<u8>,
    check_moves::<u64>,
];

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let small = prop::collection::vec(0..6usize, 0..6);
    prop_oneof![
        small,
        vec![length(5000)],
        vec![length(150), length(150)],
        vec![length(70), length(4), length(70)]
    ]
}

fn slice() -> impl Strategy<Value = Slice> {
    (-6..=6isize, prop::option::of(-6..=6isize), prop::sample::select(&[1, 2, 5, -1, -2, -7][..]))
        .prop_map(|(start, end, step)| Slice::new(start, end, step))
}

proptest! {
    #![proptest_config(config(160))]

    #[test]
    fn moves(element in 0..7usize, shape in shapes(), at in [Placement::any(), Placement::any()], setup in Setup::any()) {
        EVERY_TYPE[element](&shape, &at, setup);
    }

    #[test]
    fn slices(slices in [slice(), slice()], index in -6..6isize) {
        let host = Array3::from_shape_fn((6, 6, 7), |(i, j, k)| (100 * i + 10 * j + k) as i32);
        let info = s![slices[0], index, NewAxis, slices[1]];
        let array = devices::plain().upload(&host).unwrap();
        prop_assert_eq!(array.slice(info).to_host().unwrap(), host.slice(info));
        prop_assert_eq!(devices::plain().upload(&host.slice(info)).unwrap().to_host().unwrap(), host.slice(info));
    }

    #[test]
    fn reshapes(factors in prop::collection::vec((1..4usize, any::<[bool; 2]>()), 1..6), at in Placement::any()) {
        // Two ways to group the same factors into axes.
        let [old, new] = [0, 1].map(|way| {
            let groups = factors.chunk_by(|_, next| next.1[way]);
            groups.map(|group| group.iter().map(|factor| factor.0).product()).collect::<Vec<usize>>()
        });
        let placed = at.input::<f32>(devices::plain(), &small_integers(&old));
        let reshaped = placed.view().to_shape(&new[..]).unwrap().to_host().unwrap();
        prop_assert_eq!(reshaped.mapv(f64::from), placed.values.to_shape(&new[..]).unwrap());
    }
}

#[test]
fn more_scattered_axes_than_a_kernel_walks() {
    let reversed = Placement::ordered(&[9, 8, 7, 6, 5, 4, 3, 2, 1]);
    check_moves::<f32>(
        &[2, 3, 2, 2, 2, 3, 2, 2, 2],
        &[Placement::default(), reversed],
        Setup::new(Architecture::Sm52),
    );
}

#[test]
fn views_follow_ndarray() {
    let host = Array3::from_shape_fn((2, 3, 4), |(i, j, k)| (100 * i + 10 * j + k) as i32);
    let mut a = devices::plain().upload(&host).unwrap();
    assert_eq!((a.dim(), a.strides(), a.len(), a.len_of(Axis(1))), (host.dim(), host.strides(), 24, 3));
    assert_eq!(a.permuted_axes([2, 0, 1]).to_host().unwrap(), host.view().permuted_axes([2, 0, 1]));
    let chained = a.t().index_axis(Axis(0), 3).insert_axis(Axis(1)).broadcast((2, 3, 5, 2)).unwrap();
    let expected = host.t().index_axis_move(Axis(0), 3).insert_axis(Axis(1));
    assert_eq!(chained.to_host().unwrap(), expected.broadcast((2, 3, 5, 2)).unwrap());

    let row = a.device().upload(&array![7, 8]).unwrap();
    a.index_axis_mut(Axis(0), 1).slice_mut(s![.., 2..]).assign(&row).unwrap();
    let mut expected = host;
    expected.slice_mut(s![1, .., 2..]).assign(&array![7, 8]);
    assert_eq!(a.to_host().unwrap(), expected);
}

#[test]
fn to_shape_copies_only_when_it_must() {
    let device = Setup::new(Architecture::Sm52).device();
    let a = device.zeros::<f32, _>((4, 6, 8)).unwrap();
    warpfold::testing::take_launches(&device);
    assert_eq!(a.slice(s![.., .., ..;-2]).to_shape((8, 3, 2, 2)).unwrap().strides(), [24, 8, -4, -2]);
    assert!(warpfold::testing::take_launches(&device).is_empty());
    assert!(a.t().to_shape((48, 4)).unwrap().is_standard_layout());
    assert_eq!(warpfold::testing::take_launches(&device).len(), 1);
}

#[test]
#[should_panic(expected = "index 4 is out of range for an axis of length 3")]
fn a_slice_out_of_range_panics_as_in_ndarray() {
    let _ = Device::cpu().zeros::<f32, _>(3).unwrap().slice(s![..4]);
}

#[test]
fn transfers_of_many_chunks_arrive_whole_and_keep_their_order() {
    let host = Array2::from_shape_fn((3001, 2003), |(i, j)| (i * 2003 + j) as i32).reversed_axes();
    let array = devices::plain().upload(&host).unwrap();
    let back = array.to_device(&Device::cpu()).unwrap().to_host().unwrap();
    assert!(back == host && back.strides() == host.strides());
    let mut other_order = Array2::zeros(host.dim());
    array.to_host_into(&mut other_order).unwrap();
    assert!(other_order == host);
}

fn cast<T: Element, U: Element>(values: &[T]) -> Vec<U> {
    devices::plain()
        .upload(&Array1::from(values.to_vec()))
        .unwrap()
        .cast()
        .unwrap()
        .to_host()
        .unwrap()
        .to_vec()
}

#[test]
fn casts_are_those_of_as() {
    macro_rules! check {
        ($values:expr => $($to:ty),*) => {$(
            let [got, want] = [cast::<_, $to>(&$values), $values.map(|x| x as $to).to_vec()].map(|v| format!("{v:?}"));
            assert_eq!(got, want, "{:?} as {}", $values, stringify!($to));
        )*};
    }
    let doubles = [
        0.0,
        -0.0,
        0.99,
        -0.99,
        -1.5,
        255.5,
        256.0,
        3e9,
        -3e9,
        1.9e19,
        1e300,
        1e-42,
        f64::NAN,
        f64::NEG_INFINITY,
    ];
    check!(doubles => f32, i32, u8, u64);
    check!(doubles.map(|x| x as f32) => f64, i32, u8, u64);
    check!([0, -1, 255, 256, 16_777_217, i32::MIN, i32::MAX] => f32, f64, u8, u64);
    check!([0, 300, 1 << 31, (1 << 53) + 1, u64::MAX] => f32, f64, i32, u8);
    check!([0u8, 200, 255] => f32, f64, i32, u64);

    let singles = doubles.map(|x| x as f32);
    let (halves, brains) = (singles.map(f16::from_f32), singles.map(bf16::from_f32));
    let same = |got: Vec<f64>, want: [f64; 14]| {
        Expected::exactly(Array1::from(want.to_vec()).into_dyn()).check::<u64>(&Array1::from(got).into_dyn());
    };
    same(cast(&cast::<f32, f16>(&singles)), halves.map(f64::from));
    same(cast(&cast::<f32, bf16>(&singles)), brains.map(f64::from));
    assert_eq!(cast::<f16, i32>(&halves), halves.map(|x| x.to_f32() as i32));
    assert_eq!(cast::<bf16, u8>(&brains), brains.map(|x| x.to_f32() as u8));
}

/// Each value is a hair past a tie, which rounding to `f32` first would lose.
#[test]
fn casts_to_halves_round_once() {
    let hair = 2f64.powi(-40);
    assert_eq!(cast::<f64, f16>(&[2049.0 + hair, -2051.0 + hair]), [2050.0, -2050.0].map(f16::from_f32));
    assert_eq!(cast::<f64, bf16>(&[257.0 + hair, 257.0]), [258.0, 256.0].map(bf16::from_f32));
    assert_eq!(cast::<i32, bf16>(&[(257 << 22) + 1]), [bf16::from_f32(258.0 * 2f32.powi(22))]);
    assert_eq!(cast::<u64, bf16>(&[(257 << 55) + 1]), [bf16::from_f32(258.0 * 2f32.powi(55))]);
}

/// Three channels are too few for the transposing copy, so these go through a closure's kernel.
#[test]
fn a_change_of_order_keeps_the_bits_of_every_nan() -> warpfold::Result<()> {
    let bits = ndarray::Array2::from_shape_fn((100, 3), |(i, j)| 0x7c01 + (i + (j << 15)) as u16);
    for device in warpfold_tests::devices::each_architecture() {
        let mut planes = device.zeros((3, 100))?;
        planes.assign(&device.upload(&bits.mapv(warpfold::half::f16::from_bits))?.t())?;
        assert_eq!(planes.to_host()?.mapv(|value| value.to_bits()), bits.t());
    }
    Ok(())
}
