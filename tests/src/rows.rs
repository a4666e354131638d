//! References in `f64` for softmax, the norms, scans, sorting and indexing.

use crate::epilogue::{activate, slope};
use crate::reference;
use ndarray::{Array1, ArrayD, Axis, Dimension, IxDyn, Zip};
use std::cmp::Ordering;
use warpfold::Activation;

/// Sums along some axes, which remain with length 1.
pub fn sums(x: &ArrayD<f64>, axes: &[usize]) -> ArrayD<f64> {
    reference::reduce(x, axes, |values| reference::sum(values.iter().copied()))
}

pub fn means(x: &ArrayD<f64>, axes: &[usize]) -> ArrayD<f64> {
    sums(x, axes) / axes.iter().map(|&axis| x.shape()[axis]).product::<usize>() as f64
}

/// Sums the axes along which an array of `shape` is broadcast.
pub fn sums_to(x: &ArrayD<f64>, shape: &[usize]) -> ArrayD<f64> {
    let added = x.ndim() - shape.len();
    let axes: Vec<usize> = (0..x.ndim()).filter(|&axis| axis < added || shape[axis - added] == 1).collect();
    sums(x, &axes).to_shape(shape).unwrap().into_owned()
}

/// The axis remains, with length 1.
pub fn log_sum_exp(x: &ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    reference::reduce(x, &[axis], |values| {
        let peak = values.iter().copied().fold(f64::MIN, f64::max);
        peak + reference::sum(values.iter().map(|value| (value - peak).exp())).ln()
    })
}

/// A row that is all minus infinity stays so.
pub fn log_softmax(x: &ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    let shifted = x - reference::reduce(x, &[axis], |values| values.iter().copied().fold(f64::MIN, f64::max));
    &shifted - log_sum_exp(&shifted, axis).mapv(|total| total.max(0.0))
}

pub fn softmax_grad(y: &ArrayD<f64>, dy: &ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    y * (dy - sums(&(y * dy), &[axis]))
}

pub fn log_softmax_grad(y: &ArrayD<f64>, dy: &ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    dy - y.exp() * sums(dy, &[axis])
}

/// A norm with all its arrays. One that is absent is a 1 or a 0 with no axes.
#[derive(Clone)]
pub struct Norm {
    pub axes: Vec<usize>,
    pub is_rms: bool,
    pub epsilon: f64,
    pub activation: Activation,
    pub x: ArrayD<f64>,
    pub scale: ArrayD<f64>,
    pub bias: ArrayD<f64>,
    pub residual: ArrayD<f64>,
}

impl Norm {
    pub fn mean(&self) -> ArrayD<f64> {
        means(&self.x, &self.axes) * f64::from(!self.is_rms)
    }

    pub fn variance(&self) -> ArrayD<f64> {
        means(&(&self.x - self.mean()).pow2(), &self.axes)
    }

    pub fn deviation(&self) -> ArrayD<f64> {
        (self.variance() + self.epsilon).sqrt()
    }

    pub fn standardised(&self) -> ArrayD<f64> {
        (&self.x - self.mean()) / self.deviation()
    }

    /// What the activation is applied to.
    pub fn affine(&self) -> ArrayD<f64> {
        self.standardised() * &self.scale + &self.bias + &self.residual
    }

    pub fn result(&self) -> ArrayD<f64> {
        self.affine().mapv(|z| activate(self.activation, z))
    }

    /// Of the input, the scale, the bias and the residual.
    pub fn gradients(&self, dy: &ArrayD<f64>) -> [ArrayD<f64>; 4] {
        let (dz, standardised) =
            (self.affine().mapv(|z| slope(self.activation, z)) * dy, self.standardised());
        let g = &dz * &self.scale;
        let centred = &g - means(&g, &self.axes) * f64::from(!self.is_rms);
        let dx = (centred - &standardised * means(&(&g * &standardised), &self.axes)) / self.deviation();
        let d_scale = sums_to(&(&dz * standardised), self.scale.shape());
        [dx, d_scale, sums_to(&dz, self.bias.shape()), sums_to(&dz, self.residual.shape())]
    }
}

pub fn cumsum(x: &ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    let mut totals = x.clone();
    for (mut row, terms) in totals.lanes_mut(Axis(axis)).into_iter().zip(x.lanes(Axis(axis))) {
        row.assign(&Array1::from_iter(reference::running_sums(terms.iter().copied())));
    }
    totals
}

pub fn cumprod(x: &ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    let mut totals = x.clone();
    totals.accumulate_axis_inplace(Axis(axis), |&before, value| *value *= before);
    totals
}

/// The stable order along an axis, in which NaN is the greatest.
pub fn argsort(x: &ArrayD<f64>, axis: usize, is_descending: bool) -> ArrayD<usize> {
    let ascending = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
    let direction = if is_descending { Ordering::reverse } else { std::convert::identity };
    let mut order = ArrayD::zeros(x.shape());
    Zip::from(order.lanes_mut(Axis(axis))).and(x.lanes(Axis(axis))).for_each(|mut order, row| {
        let mut indices: Vec<usize> = (0..row.len()).collect();
        indices.sort_by(|&a, &b| direction(ascending(row[a], row[b])));
        order.assign(&ndarray::aview1(&indices));
    });
    order
}

/// The ids have the array's shape on the other axes. One that is out of range gives 0.
pub fn take_along_axis(x: &ArrayD<f64>, axis: usize, ids: &ArrayD<usize>) -> ArrayD<f64> {
    ArrayD::from_shape_fn(ids.shape(), |mut index| {
        index[axis] = ids[&index];
        x.get(index).copied().unwrap_or(0.0)
    })
}

/// The index in a table of each element of what `take` gives, in row-major order.
pub fn taken_indices(table: &[usize], axis: usize, ids: &ArrayD<usize>) -> ArrayD<IxDyn> {
    let shape = [&table[..axis], ids.shape(), &table[axis + 1..]].concat();
    ArrayD::from_shape_fn(shape, |index| {
        let (before, rest) = index.slice().split_at(axis);
        let (position, after) = rest.split_at(ids.ndim());
        IxDyn(&[before, &[ids[position]], after].concat())
    })
}

pub fn take(x: &ArrayD<f64>, axis: usize, ids: &ArrayD<usize>) -> ArrayD<f64> {
    taken_indices(x.shape(), axis, ids).map(|index| x.get(index).copied().unwrap_or(0.0))
}

/// `update` gives an element's new value from its old one and the source's.
pub fn index_update(
    x: &ArrayD<f64>,
    axis: usize,
    ids: &ArrayD<usize>,
    source: &ArrayD<f64>,
    update: impl Fn(f64, f64) -> f64,
) -> ArrayD<f64> {
    let mut updated = x.clone();
    for (index, &value) in taken_indices(x.shape(), axis, ids).iter().zip(source) {
        if let Some(element) = updated.get_mut(index) {
            *element = update(*element, value);
        }
    }
    updated
}
