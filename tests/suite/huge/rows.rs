//! Softmax, the norms, scans, sorting, indexing and random numbers.

use super::scale::{Scale, assert_holds, assert_repeats, integers, marked_periods};
use ndarray::{ArrayD, Axis, Slice, array, s};
use warpfold::half::f16;
use warpfold::{Normalize, Random};
use warpfold_tests::rows;

/// Three rows of 1 and -1 in equal numbers, each with its own pattern. Their mean is 0 and their variance 1.
fn signs(len: usize) -> ArrayD<f64> {
    ArrayD::from_shape_fn(vec![3, len], |at| if at[1] >> at[0] & 1 == 0 { 1.0 } else { -1.0 })
}

pub fn softmax_and_norms(scale: &Scale) {
    let period = signs(128);
    let repeats = scale.repeats(period.shape());
    let x = scale.repeated::<f16>(&(&period * 100.0), 0, repeats);
    let shares = period.mapv(|sign| sign.max(0.0) / 64.0);
    scale.expect::<f16>((&shares, 0, repeats), |out| x.softmax_into(Axis(1), out));
    scale.expect::<f16>((&period, 0, repeats), |out| Normalize::new().run_into(&x, out));
    // All of it as one row, which takes two passes.
    scale.expect::<f16>((&period, 0, repeats), |out| Normalize::new().axes(&[0, 1]).run_into(&x, out));
}

/// Each period adds up to 0 along both axes, so the running sums repeat too.
pub fn scans(scale: &Scale) {
    let half = integers(&[3, 62], 1);
    let upper = ndarray::concatenate![Axis(1), half, -&half];
    let period = ndarray::concatenate![Axis(0), upper, -&upper].as_standard_layout().into_owned();
    let repeats = scale.repeats(period.shape());
    let x = scale.repeated::<f16>(&period, 0, repeats);
    for axis in [Axis(0), Axis(1)] {
        scale.expect::<f16>((&rows::cumsum(&period, axis.index()), 0, repeats), |out| {
            x.cumsum_into(axis, out)
        });
    }
    let (flat, line) =
        (x.view().into_shape(vec![x.len()]).unwrap(), period.flatten().into_owned().into_dyn());
    scale.expect::<f16>((&rows::cumsum(&line, 0), 0, repeats), |out| flat.cumsum_into(Axis(0), out));
}

pub fn sorts_of_many_rows(scale: &Scale) {
    let period = integers(&[3, 62], 1);
    let mut sorted = period.clone();
    sorted.rows_mut().into_iter().for_each(|mut row| row.as_slice_mut().unwrap().sort_by(f64::total_cmp));
    let repeats = scale.repeats(period.shape());
    let x = scale.repeated::<f16>(&period, 0, repeats);
    scale.expect::<f16>((&sorted, 0, repeats), |out| x.sort_axis_into(Axis(1), out));
    assert_repeats(
        &x.bottom_k(2, Axis(1)).unwrap().0.view(),
        &sorted.slice(s![.., ..2]).to_owned().into_dyn(),
        0,
    );
}

pub fn a_sort_of_one_row(scale: &Scale) {
    let len = scale.repeats(&[1]);
    let x = scale.marked::<f16>(&[3.0, 2.0, 4.0].map(|mark| array![mark].into_dyn()), 1.0, 0, len);
    let [first, middle, last] = marked_periods(len).map(|place| place as f64);
    assert_holds(&x.top_k(4, Axis(0)).unwrap().1.view(), &array![last, first, middle, 1.0].into_dyn());
    let sorted = x.sort_axis(Axis(0)).unwrap();
    assert_holds(&sorted.slice_axis(Axis(0), Slice::from(-3..)), &array![2.0, 3.0, 4.0].into_dyn());
    assert_repeats(&sorted.slice_axis(Axis(0), Slice::from(..-3)), &array![1.0].into_dyn(), 0);
}

/// First the list is over the limit, and then the table.
pub fn reads_and_writes_by_id(scale: &Scale) {
    let (table, ids) = (integers(&[5, 248], 1), array![4.0, 0.0, 2.0].into_dyn());
    let taken = table.select(Axis(0), &[4, 0, 2]);
    let repeats = scale.repeats(taken.shape());
    let (table, ids) = (scale.upload::<f16>(&table), scale.repeated::<i32>(&ids, 0, repeats));
    scale.expect::<f16>((&taken, 0, repeats), |out| table.take_into(Axis(0), &ids, out));

    let len = scale.repeats(&[1]);
    let (mut long, last) = (scale.full::<f16>(&[len], 1.0), len as u64 - 1);
    let ids = scale.device.upload(&array![last, 5, last]).unwrap();
    let source = scale.upload::<f16>(&array![2.0, 3.0, 4.0].into_dyn());
    long.index_assign(Axis(0), &ids, &source).unwrap();
    long.index_add(Axis(0), &ids, &source).unwrap();
    assert_holds(&long.take(Axis(0), &ids).unwrap().view(), &array![10.0, 6.0, 10.0].into_dyn());
    assert_eq!([long.argmax().unwrap(), long.greater(f16::ONE).unwrap().count_nonzero().unwrap()], [last, 2]);
}

/// The numbers past the limit are uniform, and do not repeat the first.
pub fn random_numbers(scale: &Scale) {
    let mut x = scale.full::<f32>(&[scale.elements + 4096], f64::NAN);
    Random::new(&scale.device, 1).unwrap().fill_uniform(&mut x).unwrap();
    let (head, tail) = (x.slice(s![..4096]), x.slice(s![-4096..]));
    assert!(x.min().unwrap() >= 0.0 && x.max().unwrap() < 1.0 && (tail.mean().unwrap() - 0.5).abs() < 0.02);
    assert!(head.equal(&tail).unwrap().count_nonzero().unwrap() < 4);
}
