//! Closures as they are written for `ndarray`, run through both.

#![allow(clippy::reversed_empty_ranges, reason = "in a slice, -1 counts from the end")]

use ndarray::{Array1, Array2, array, s};
use warpfold::half::{bf16, f16};
use warpfold::{Expr, Result, Zip};
use warpfold_tests::devices;
use warpfold_tests::scalar::normal;

fn matrix(seed: u64) -> Array2<f32> {
    normal(&[9, 12], seed).mapv(|x| x as f32).into_dimensionality().unwrap()
}

#[test]
#[allow(clippy::op_ref, reason = "such closures must compile too")]
fn maps_give_the_same_bits() -> Result<()> {
    let (host, rate) = (matrix(1), 0.3f32);
    let (x, by_reference) = (devices::plain().upload(&host)?, &rate);
    macro_rules! both {
        ($($method:ident($closure:expr);)*) => {$(assert_eq!(x.$method($closure)?.to_host()?, host.$method($closure));)*};
    }
    both! {
        mapv(|v| (v * v + 1.0).sqrt() / (2.0 - v));
        mapv(|v| (0.01 * v).max(v) - rate * v.abs());
        mapv(|v| v.mul_add(rate, 1.0) * by_reference + by_reference * v);
        mapv(|v| [0.5, -1.5, 2.0].iter().fold(v, |sum, term| sum * v + term));
        mapv(|mut v| { v *= 3.0; v -= rate; v % 1.0 });
        map(|v| v * v - 2.0 * v + &(-v));
    }
    Ok(())
}

#[test]
fn an_adam_step_gives_the_same_bits() -> Result<()> {
    let [mut w, mut m, mut v, g] = [matrix(1), matrix(2), matrix(3).abs(), matrix(4)];
    let [mut dw, mut dm, mut dv, dg] = [&w, &m, &v, &g].map(|host| devices::plain().upload(host).unwrap());
    for step in 1..4 {
        let (rate, first, second) = (1e-3f32, 1.0 - 0.9f32.powi(step), 1.0 - 0.999f32.powi(step));
        macro_rules! adam {
            ($zip:ty, $w:ident, $m:ident, $v:ident, $g:ident) => {
                <$zip>::from(&mut $w).and(&mut $m).and($v.view_mut()).and($g.view()).for_each(
                    |w, m, v, &g| {
                        *m = 0.9 * *m + (1.0 - 0.9) * g;
                        *v = 0.999 * *v + 0.001 * g * g;
                        *w -= rate * (*m / first) / ((*v / second).sqrt() + 1e-8);
                    },
                )
            };
        }
        adam!(ndarray::Zip<_, _>, w, m, v, g);
        adam!(Zip<_, _>, dw, dm, dv, dg)?;
    }
    assert_eq!([dw.to_host()?, dm.to_host()?, dv.to_host()?], [w, m, v]);
    Ok(())
}

#[test]
fn a_stencil_of_slices_gives_the_same_bits() -> Result<()> {
    let (host, mut next) = (matrix(5), Array2::zeros((9, 12)));
    let (grid, mut on_device) = (devices::plain().upload(&host)?, devices::plain().upload(&next)?);
    macro_rules! step {
        ($zip:ty, $from:ident, $to:ident) => {
            <$zip>::from($to.slice_mut(s![1..-1, 1..-1]))
                .and($from.slice(s![1..-1, 1..-1]))
                .and($from.slice(s![..-2, 1..-1]))
                .and($from.slice(s![1..-1, 2..]))
                .for_each(|next, here, up, right| *next = here + 0.1 * (up + right - 2.0 * here))
        };
    }
    step!(ndarray::Zip<_, _>, host, next);
    step!(Zip<_, _>, grid, on_device)?;
    assert_eq!(on_device.to_host()?, next);
    Ok(())
}

#[test]
fn a_half_is_rounded_only_when_it_is_stored() -> Result<()> {
    let device = devices::plain();
    let mut x = device.upload(&array![bf16::ONE, bf16::from_f32(3.0)])?;
    x.mapv_inplace(|v| ((v + 1024.0) - 1024.0) * 0.999 - v)?;
    assert_eq!(x.to_host()?, array![1.0f32, 3.0].mapv(|v| bf16::from_f32(v * 0.999 - v)));
    let large = device.full(3, f16::MAX)?.mapv(|v| (2.0 * v * v).sqrt() / f16::from_f32(2.0))?;
    assert_eq!(large.to_host()?, Array1::from_elem(3, f16::from_f32(65504.0 / 2f32.sqrt())));
    Ok(())
}

#[test]
fn what_the_manual_says_to_write_instead() -> Result<()> {
    let mut x = devices::plain().upload(&array![4.0f32, 9.0])?;
    assert_eq!(x.mapv(Expr::sqrt)?.to_host()?, array![2.0, 3.0]);
    assert_eq!(x.mapv(|v| Expr::constant(2.0).powf(v).round() + v)?.to_host()?, array![20.0, 521.0]);
    let mask = x.mapv(|v| !v.greater(5.0))?;
    assert_eq!(
        [mask.mapv(|m| m.equal(0))?.to_host()?, mask.mapv(|m| !m)?.to_host()?],
        [array![0, 1], array![254, 255]]
    );
    Zip::from(&mut x).for_each(|a| *a = Expr::constant(0.5))?;
    assert_eq!(x.to_host()?, array![0.5, 0.5]);
    Ok(())
}
