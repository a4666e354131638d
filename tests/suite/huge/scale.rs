//! Arrays too large to download, whose right values are known everywhere.
//!
//! Most repeat a small random *period* along one axis. Its size has an odd factor, so an index that wraps at a power of
//! two finds other values, and the result repeats likewise. For a sum along that axis, one operand is constant but for
//! a few *marks*. All values are small integers, so every sum is exact.

use crate::catalog::architecture_of;
use ndarray::{ArrayD, Axis, IxDyn, Slice};
use warpfold::testing::{self, Preference};
use warpfold::{Architecture, Device, DeviceArray, DeviceOptions, DeviceView, Number, Reduce};
use warpfold_tests::check::Expected;
use warpfold_tests::devices;
use warpfold_tests::scalar::{Scalar, normal};

pub type Array<T> = DeviceArray<T, IxDyn>;

#[derive(Clone)]
pub struct Scale {
    /// Arrays have more than this.
    pub elements: usize,
    /// Of an image. It is even.
    pub side: usize,
    /// Its memory is freed with it.
    pub device: Device,
    /// Whether new arrays store their second axis fastest.
    channels_last: bool,
}

pub fn integers(shape: &[usize], seed: u64) -> ArrayD<f64> {
    normal(shape, seed).round()
}

/// `shape`, with `axis` so many times as long.
pub fn stretched(shape: &[usize], axis: usize, repeats: usize) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[axis] *= repeats;
    shape
}

/// The shape that has the repeats of a period as an axis of their own, before `axis`.
fn unrolled(period: &[usize], axis: usize, repeats: usize) -> Vec<usize> {
    [&period[..axis], &[repeats], &period[axis..]].concat()
}

fn open(architecture: Architecture) -> Device {
    let options = DeviceOptions::new().architecture(architecture);
    if devices::plain().is_gpu() { options.auto().unwrap() } else { options.cpu() }
}

impl Scale {
    pub fn new(elements: usize, side: usize) -> Self {
        Self { elements, side, device: open(Architecture::Sm90), channels_last: false }
    }

    /// With no kernels newer than these.
    pub fn limited_to(&self, architecture: Architecture) -> Self {
        self.device.trim().unwrap();
        Self { device: open(architecture), ..self.clone() }
    }

    pub fn channels_last(&self) -> Self {
        Self { channels_last: true, ..self.clone() }
    }

    /// Panics unless `check` launches `kernel`, which the planner is told to choose.
    pub fn with_kernel(&self, kernel: &'static str, check: impl FnOnce()) {
        testing::prefer(&self.device, Preference::of(kernel, None));
        testing::take_launches(&self.device);
        check();
        let has_it = self.device.architecture() >= architecture_of(kernel);
        assert!(testing::take_launches(&self.device).contains(&kernel) || !has_it, "{kernel} was not used");
        testing::prefer(&self.device, Preference::default());
    }

    /// Enough periods of this shape to go well past the limit.
    pub fn repeats(&self, period: &[usize]) -> usize {
        (self.elements + self.elements / 16) / period.iter().product::<usize>() + 2
    }

    pub fn full<T: Scalar>(&self, shape: &[usize], value: f64) -> Array<T> {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        order.sort_by_key(|&axis| self.channels_last && axis == 1);
        let stored: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
        let mut inverse: Vec<usize> = (0..shape.len()).collect();
        inverse.sort_by_key(|&place| order[place]);
        self.device.full(stored, T::from_f64(value)).unwrap().into_permuted_axes(inverse)
    }

    pub fn upload<T: Scalar>(&self, values: &ArrayD<f64>) -> Array<T> {
        let mut array = self.full(values.shape(), f64::NAN);
        array.assign_host(&values.mapv(T::from_f64)).unwrap();
        array
    }

    pub fn repeated<T: Scalar>(&self, period: &ArrayD<f64>, axis: usize, repeats: usize) -> Array<T> {
        let mut array = self.full(&stretched(period.shape(), axis, repeats), f64::NAN);
        let mut periods = array.view_mut().into_shape(unrolled(period.shape(), axis, repeats)).unwrap();
        periods.assign(&self.upload::<T>(period).insert_axis(Axis(axis))).unwrap();
        array
    }

    /// `background`, with the marks in the periods that [`marked_periods`] numbers.
    pub fn marked<T: Scalar>(
        &self,
        marks: &[ArrayD<f64>; 3],
        background: f64,
        axis: usize,
        repeats: usize,
    ) -> Array<T> {
        let len = marks[0].shape()[axis];
        let mut array = self.full(&stretched(marks[0].shape(), axis, repeats), background);
        for (mark, period) in marks.iter().zip(marked_periods(repeats)) {
            let mut place = array.slice_axis_mut(Axis(axis), Slice::from(period * len..(period + 1) * len));
            place.assign(&self.upload::<T>(mark)).unwrap();
        }
        array
    }

    /// Panics unless `call` turns an output of NaN into so many repeats of `period`.
    #[track_caller]
    pub fn expect<T: Scalar + Number>(
        &self,
        (period, axis, repeats): (&ArrayD<f64>, usize, usize),
        call: impl FnOnce(&mut Array<T>) -> warpfold::Result<()>,
    ) {
        let mut out = self.full(&stretched(period.shape(), axis, repeats), f64::NAN);
        call(&mut out).unwrap();
        assert_repeats(&out.view(), period, axis);
    }
}

/// The first, one just past half the limit, and the last.
pub fn marked_periods(repeats: usize) -> [usize; 3] {
    assert!(repeats >= 3);
    [0, repeats / 2, repeats - 1]
}

/// Three marks of one shape, and their sum.
pub fn marks(shape: &[usize]) -> ([ArrayD<f64>; 3], ArrayD<f64>) {
    let marks = [21, 22, 23].map(|seed| integers(shape, seed));
    let sum = &marks[0] + &marks[1] + &marks[2];
    (marks, sum)
}

#[track_caller]
pub fn assert_holds<T: Scalar>(array: &DeviceView<'_, T, IxDyn>, want: &ArrayD<f64>) {
    Expected::exactly(want.clone()).check::<T>(&array.to_host().unwrap().mapv(T::to_f64));
}

/// The least and the greatest over the repeats speak for every element. The last period needs no reduction to read.
#[track_caller]
pub fn assert_repeats<T: Scalar + Number>(
    array: &DeviceView<'_, T, IxDyn>,
    period: &ArrayD<f64>,
    axis: usize,
) {
    let repeats = array.shape()[axis] / period.shape()[axis];
    let periods = array.view().into_shape(unrolled(period.shape(), axis, repeats)).unwrap();
    assert_holds(&periods.index_axis(Axis(axis), repeats - 1), period);
    for extreme in [Reduce::min().axes(&[axis]).run(&periods), Reduce::max().axes(&[axis]).run(&periods)] {
        assert_holds(&extreme.unwrap().index_axis(Axis(axis), 0), period);
    }
}
