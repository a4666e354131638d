//! Closures on arrays of mixed types that lie in memory in any way.

use ndarray::{ArrayD, Dimension};
use proptest::prelude::*;
use warpfold::half::{bf16, f16};
use warpfold::{Expr, Zip};
use warpfold_tests::devices::Setup;
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{Scalar, normal};
use warpfold_tests::{config, length};

pub fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let of = |most: usize, axes: usize| prop::collection::vec(length(most), axes);
    prop_oneof![1 => of(1, 0), 2 => of(9000, 1), 6 => of(150, 2), 4 => of(24, 3), 2 => of(5, 6), 1 => of(3, 9)]
}

/// From 0 to 9, which every type holds exactly.
pub fn digits(shape: &[usize], seed: u64) -> ArrayD<f64> {
    normal(shape, seed).mapv(|x| ((x.to_bits() >> 8) % 10) as f64)
}

/// Two inputs, an array that is updated, and a result. With more `padding` the closure is longer, and its tile smaller.
fn check<A: Scalar, B: Scalar, C: Scalar>(
    shape: &[usize],
    at: &[Placement; 4],
    padding: usize,
    setup: Setup,
) {
    let device = setup.device();
    let (a, b) = (at[0].input::<A>(&device, &digits(shape, 1)), at[1].input::<B>(&device, &digits(shape, 2)));
    let (mut c, mut out) = (at[2].output::<C>(&device, &digits(shape, 3)), at[3].blank::<A>(&device, shape));
    let zip = Zip::from(a.view()).and(b.view()).and(c.view_mut());
    zip.map_assign_into(&mut out.view_mut(), |a, b, c| {
        let old = c.cast::<i32>();
        *c = (10 * a.cast::<i32>() + b.cast::<i32>()).cast();
        (0..padding).fold(old, |value, _| !!value).cast::<A>() + a
    })
    .unwrap();
    assert_eq!(c.read(), 10.0 * &a.values + &b.values);
    assert_eq!(out.read(), &c.values + &a.values);
}

fn placements() -> impl Strategy<Value = [Placement; 4]> {
    let each = || [(); 4].map(|()| Placement::any());
    // Arrays that lie alike, or alike but for one, are those that get vectors.
    let alike = (Placement::any(), Placement::any(), 0..6usize).prop_map(|(most, odd, place)| {
        std::array::from_fn(|i| if i == place { odd.clone() } else { most.clone() })
    });
    prop_oneof![each(), alike]
}

proptest! {
    #![proptest_config(config(160))]

    #[test]
    fn any_views_of_any_types(
        shape in shapes(), at in placements(), types in 0..6usize, padding in prop_oneof![4 => Just(0), 1 => 0..200usize],
        setup in Setup::any(),
    ) {
        let checks = [
            check::<f32, f32, f32>, check::<bf16, f16, bf16>, check::<u8, u8, u8>, check::<f64, u64, f64>,
            check::<u8, f32, f16>, check::<i32, bf16, u64>,
        ];
        checks[types](&shape, &at, padding, setup);
    }

    #[test]
    fn the_index_is_the_logical_one(
        shape in shapes().prop_filter("an index has six axes", |shape| shape.len() <= 6), at in placements(),
        setup in Setup::any(),
    ) {
        let device = setup.device();
        let (x, mut out) = (at[0].input::<f32>(&device, &digits(&shape, 1)), at[1].blank::<f32>(&device, &shape));
        Zip::indexed(x.view()).and(out.view_mut()).for_each(|index, x, out| {
            *out = index.iter().fold(Expr::constant(0), |code: Expr<u64>, i| 7 * code + i).cast::<f32>() + x;
        }).unwrap();
        let code = |index: ndarray::IxDyn| index.slice().iter().fold(0, |code, i| 7 * code + i) as f64;
        assert_eq!(out.read(), ArrayD::from_shape_fn(shape, code) + &x.values);
    }
}
