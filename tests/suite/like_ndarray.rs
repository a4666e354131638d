//! The rest of what a program for `ndarray` uses, against `ndarray` itself.

use ndarray::{Array, Array1, Array2, Array3, ArrayD, Axis, Dimension, ShapeBuilder, array, s};
use std::cmp::Ordering;
use warpfold::half::{bf16, f16};
use warpfold::{
    Activation, Conv, Data, DeviceArrayBase, Element, Matmul, Result, Window, concatenate, stack,
};
use warpfold_tests::devices::plain;

#[track_caller]
fn host<T: Element, D: Dimension>(array: DeviceArrayBase<impl Data, T, D>) -> Array<T, D> {
    array.to_host().unwrap()
}

fn counting() -> Array3<i32> {
    Array::from_iter(-7..17).into_shape_with_order((2, 3, 4)).unwrap()
}

#[test]
fn operators_and_integers() -> Result<()> {
    let (a, b) = (counting(), array![3, -2, 5, 1]);
    let (x, y) = (plain().upload(&a)?, plain().upload(&b)?);
    macro_rules! each {
        ($($operator:tt)*) => {$(
            assert_eq!(host((&x $operator &y)?), &a $operator &b);
            assert_eq!(host((&x.t() $operator 3)?), &a.t() $operator 3);
            assert_eq!(host((20 $operator &y)?), 20 $operator &b);
        )*};
    }
    each!(+ - * / % & | ^);
    assert_eq!(host((-&x)?), -&a);
    assert_eq!(host(x.div(0)?), Array3::<i32>::zeros((2, 3, 4)));
    assert_eq!(
        host(x.greater(&y)?.select(&x.abs()?, 9)?),
        ndarray::Zip::from(&a).and_broadcast(&b).map_collect(|a, b| if a > b { a.abs() } else { 9 })
    );
    assert_eq!(host((2.0 * &x.cast::<f32>()?)?), a.mapv(|v| 2.0 * v as f32));
    Ok(())
}

#[test]
fn maths_methods() -> Result<()> {
    let a = Array1::linspace(0.05f64, 0.95, 7);
    let x = plain().upload(&a)?;
    macro_rules! each {
        ($($name:ident($($argument:expr),*))*) => {$(
            let error = (host(x.$name($($argument),*)?) - a.$name($($argument),*)).abs().sum();
            assert!(error < 1e-13, "{} is out by {error}", stringify!($name));
        )*};
    }
    each!(floor() ceil() round() trunc() fract() signum() recip() exp2() exp_m1() log2() log10() ln_1p() cbrt() sin() cos());
    each!(tan() asin() acos() atan() sinh() cosh() tanh() asinh() atanh() to_degrees() to_radians() pow2() powi(-3));
    each!(powf(1.5) log(3.0) abs_sub(0.5) hypot(2.0) clamp(0.2, 0.6));
    assert!((x.std(1.0)? - a.std(1.0)).abs() < 1e-15);
    let wide = plain().upload(&array![[-600.0, 600.0]].mapv(f16::from_f32))?;
    assert_eq!(host(wide.std_axis(Axis(1), 0.0)?), array![f16::from_f32(600.0)]);

    let odd = plain().upload(&array![f32::NAN, f32::INFINITY, 1.0])?;
    assert_eq!([host(odd.is_nan()?), host(odd.is_infinite()?)], [array![1, 0, 0], array![0, 1, 0]]);
    assert_eq!([odd.is_any_nan()?, odd.is_all_nan()?, x.is_any_infinite()?], [true, false, false]);
    let none = plain().zeros::<u8, _>(0)?;
    assert_eq!((none.any()?, none.all()?, none.count_nonzero()?), (false, true, 0));
    Ok(())
}

#[test]
fn display() -> Result<()> {
    let a = array![[1.25f32, 2.0], [3.0, 4.5]];
    let x = plain().upload(&a)?;
    assert_eq!(format!("{:6.1}", x.t()), format!("{:6.1}", a.t()));
    assert_eq!(plain().record(|| Ok(x.to_string()))?.1.chars().next(), Some('<'));
    Ok(())
}

#[test]
fn constructors() -> Result<()> {
    let device = plain();
    for [start, end, step] in [[0.0f32, 0.3, 0.1], [1.0, 0.0, -0.15], [2.0, 2.0, 1.0]] {
        assert_eq!(host(device.range(start, end, step)?), Array::range(start, end, step));
    }
    assert_eq!(host(device.range(250u8, 255, 2)?), array![250, 252, 254]);
    assert!(device.range(2.0, 1.0, 1.0)?.is_empty() && device.range(2, -5, 3)?.is_empty());
    assert!(device.range(0, 1, 0).is_err() && device.range(0.0, f64::NAN, 1.0).is_err());
    assert!(device.range(0.0, 1e30, 1.0).unwrap_err().to_string().contains("too large"));
    for len in [0, 1, 9] {
        assert_eq!(host(device.linspace(-1.0f32, 3.0, len)?), Array::linspace(-1.0, 3.0, len));
    }
    assert_eq!(host(device.eye::<bf16>(3)?), Array2::<f32>::eye(3).mapv(bf16::from_f32));
    let columns = device.full((2, 3, 4).f(), 1u8)?;
    assert_eq!([columns.strides(), columns.zeros_like()?.strides()], [[1, 2, 6]; 2]);
    assert_eq!(host(columns.zeros_like()?), Array3::<u8>::zeros((2, 3, 4)));
    Ok(())
}

#[test]
fn joining() -> Result<()> {
    let (a, x) = (counting(), plain().upload(&counting())?);
    for axis in (0..3).map(Axis) {
        let parts = [(..1).into(), (0..0).into(), ndarray::Slice::new(0, None, -1)];
        let expected = ndarray::concatenate(axis, &parts.map(|part| a.slice_axis(axis, part))).unwrap();
        assert_eq!(host(concatenate(axis, &parts.map(|part| x.slice_axis(axis, part)))?), expected);
    }
    assert_eq!(host(stack(Axis(3), &[x.view(), x.view()])?), ndarray::stack![Axis(3), a, a]);
    let refusals = [
        (concatenate(Axis(0), &[x.view(), x.t()]).unwrap_err(), "may differ only on axis 0"),
        (concatenate(Axis(3), &[x.view()]).unwrap_err(), "axis 3 is out of range"),
        (concatenate(Axis(0), &[x.view()][..0]).unwrap_err(), "no arrays"),
        (stack(Axis(0), &[x.view(), x.t()]).unwrap_err(), "the shapes differ"),
        (stack(Axis(4), &[x.view()]).unwrap_err(), "axis 4 is out of range"),
    ];
    refusals.iter().for_each(|(error, words)| assert!(error.to_string().contains(words), "{error}"));
    Ok(())
}

#[test]
fn views() -> Result<()> {
    let (mut a, mut x) = (counting(), plain().upload(&counting())?);
    assert_eq!(host(x.diag()), a.diag());
    assert_eq!(host(x.t().flatten()?.into_owned()?), a.t().flatten());
    assert!(x.outer_iter().map(host).eq(a.outer_iter()));
    assert!(x.axis_chunks_iter(Axis(2), 3).rev().map(host).eq(a.axis_chunks_iter(Axis(2), 3).rev()));
    let (matrix, expected) = (x.index_axis(Axis(0), 1), a.index_axis(Axis(0), 1));
    assert_eq!((matrix.nrows(), matrix.ncols()), (3, 4));
    assert_eq!([host(matrix.row(2)), host(matrix.column(1))], [expected.row(2), expected.column(1)]);
    let (top, bottom) = matrix.split_at(Axis(0), 3);
    assert_eq!((host(top.into_owned()?), bottom.dim()), (expected.to_owned(), (0, 4)));

    macro_rules! edit {
        ($array:ident, $($try:tt)?) => {
            $array.swap_axes(0, 2);
            let (mut even, odd) = $array.multi_slice_mut((s![..;2, .., ..], s![1..;2, .., ..]));
            even.assign(&odd)$($try)?;
            let (first, mut second) = $array.view_mut().split_at(Axis(2), 1);
            second.scaled_add(3, &first)$($try)?;
            $array.diag_mut().fill(50)$($try)?;
            for (i, mut plane) in $array.outer_iter_mut().enumerate() {
                plane.row_mut(1).fill(i as i32)$($try)?;
            }
            $array.axis_chunks_iter_mut(Axis(1), 2).next_back().unwrap().mapv_inplace(|v| -v)$($try)?;
        };
    }
    edit!(a,);
    edit!(x, ?);
    assert_eq!(host(x), a);
    Ok(())
}

#[test]
#[should_panic(expected = "intersect")]
fn mutable_slices_may_not_overlap() {
    plain().zeros::<u8, _>(4).unwrap().multi_slice_mut((s![..3], s![2..]));
}

#[test]
fn products_of_unequal_ranks() -> Result<()> {
    let upload = |shape: &[usize]| plain().upload(&crate::closures::digits(shape, shape.len() as u64));
    let cases: [[&[usize]; 5]; 4] = [
        [&[2, 3, 4], &[4, 5], &[2, 3, 4], &[1, 4, 5], &[2, 3, 5]],
        [&[3, 3, 4], &[2, 1, 4, 5], &[1, 3, 3, 4], &[2, 1, 4, 5], &[2, 3, 3, 5]],
        [&[4], &[2, 4, 5], &[1, 1, 4], &[2, 4, 5], &[2, 5]],
        [&[2, 6, 3, 4], &[4], &[2, 6, 3, 4], &[1, 1, 4, 1], &[2, 6, 3]],
    ];
    for [left, right, padded_left, padded_right, result] in cases {
        let (a, b, bias) = (upload(left)?, upload(right)?, upload(&result[result.len() - 1..])?);
        let equal =
            Matmul::new().run(&a.to_shape(padded_left)?, &b.to_shape(padded_right)?)?.into_shape(result)?;
        let expected: ArrayD<f64> = 2.0 * host(equal) + bias.to_host()?;
        assert_eq!(host(Matmul::new().bias(&bias).alpha(2.0).run_broadcast(&a, &b)?), expected);
        assert!(Matmul::new().run(&a, &b).unwrap_err().to_string().contains("`run_broadcast`"));
    }
    Ok(())
}

#[test]
fn setters_work_in_any_order() -> Result<()> {
    let (x, w, bias) = (
        plain().full((1, 1, 3), 1.0f32)?,
        plain().full((2, 1, 3), 1.0)?,
        plain().upload(&array![1.0, -9.0])?,
    );
    let conv = Conv::new().bias(&bias).padding(1).activation(Activation::Relu).stride(2);
    assert_eq!(host(conv.run(&x, &w)?), array![[[3.0, 3.0], [0.0, 0.0]]]);
    Ok(())
}

/// Worked by hand from PyTorch's rule.
#[test]
fn pooling_with_ceil_mode() -> Result<()> {
    let x = plain().upload(&array![[[1.0f64, 2.0, 3.0, 4.0, 5.0, 6.0]]])?;
    let window = Window::new(3).stride(2).padding(1).ceil_mode(true);
    assert_eq!(host(window.max_pool(&x)?), array![[[2.0, 4.0, 6.0, 6.0]]]);
    assert_eq!(host(window.mean_pool(&x)?), array![[[1.0, 3.0, 5.0, 3.0]]]);
    assert_eq!(host(window.count_padding(false).mean_pool(&x)?), array![[[1.5, 3.0, 5.0, 6.0]]]);
    let dy = plain().full((1, 1, 4), 6.0)?;
    assert_eq!(host(window.mean_pool_grad(&dy, (1, 1, 6))?), array![[[2.0, 4.0, 2.0, 4.0, 2.0, 5.0]]]);
    assert_eq!(host(window.max_pool_grad(&x, &dy)?), array![[[0.0, 6.0, 0.0, 6.0, 0.0, 12.0]]]);
    // No window may start in the padding after the input, and one may be longer than the input.
    assert_eq!(
        Window::new(2).stride(2).padding(1).ceil_mode(true).max_pool(&x.slice(s![.., .., 1..]))?.dim().2,
        3
    );
    assert_eq!(host(Window::new(7).stride(2).ceil_mode(true).mean_pool(&x)?), array![[[3.5]]]);
    assert_eq!(Window::new(2).stride(2).ceil_mode(true).max_pool(&x)?.dim().2, 3);
    Ok(())
}

#[test]
fn generic_code_makes_compares_and_reads_numbers() {
    // Just over a tie, in bits that an `f32` lacks.
    assert_eq!(warpfold::to_f64(warpfold::from_f64::<bf16>(1.0 + 1.0 / 256.0 + 1e-12)), 1.0 + 1.0 / 128.0);
    assert_eq!(warpfold::from_f64::<f16>(-1e300), f16::NEG_INFINITY);
    assert_eq!(warpfold::compare(u64::MAX - 1, u64::MAX), Some(Ordering::Less));
    assert_eq!(warpfold::compare(f16::NAN, f16::ONE), None);
}
