//! The operations in plain `ndarray` and `f64`. `suite/fixtures.rs` checks these against PyTorch.

use ndarray::{Array3, ArrayD, ArrayViewD, Axis, Dimension, Ix2, Slice, indices};

/// `[batch.., m, k]` by `[batch.., k, n]`, broadcasting the batch axes.
pub fn matmul(a: ArrayViewD<f64>, b: ArrayViewD<f64>) -> ArrayD<f64> {
    if a.ndim() == 2 {
        return a
            .into_dimensionality::<Ix2>()
            .unwrap()
            .dot(&b.into_dimensionality::<Ix2>().unwrap())
            .into_dyn();
    }
    let (left, right) = (a.len_of(Axis(0)), b.len_of(Axis(0)));
    let products = (0..left.max(right))
        .map(|i| matmul(a.index_axis(Axis(0), i % left), b.index_axis(Axis(0), i % right)));
    let products: Vec<_> = products.collect();
    ndarray::stack(Axis(0), &products.iter().map(|product| product.view()).collect::<Vec<_>>()).unwrap()
}

/// A window's movement along one spatial axis.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub input: usize,
    pub window: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: (usize, usize),
}

impl Slide {
    pub fn span(&self) -> usize {
        (self.window - 1) * self.dilation + 1
    }

    pub fn outputs(&self) -> usize {
        (self.input + self.padding.0 + self.padding.1 - self.span()) / self.stride + 1
    }

    /// The input cell under a tap of the window at a position, unless that is padding.
    fn cell(&self, position: usize, tap: usize) -> Option<usize> {
        (position * self.stride + tap * self.dilation)
            .checked_sub(self.padding.0)
            .filter(|&cell| cell < self.input)
    }
}

/// `leading`, and then one length for each slide.
pub fn shape(leading: [usize; 2], slides: &[Slide], length: impl Fn(&Slide) -> usize) -> Vec<usize> {
    leading.into_iter().chain(slides.iter().map(length)).collect()
}

/// Calls `visit` with the row-major numbers of a tap, a position and the input cell that they meet at.
fn for_each_cell(slides: &[Slide], mut visit: impl FnMut(usize, usize, usize)) {
    let all = |length: fn(&Slide) -> usize| {
        indices(slides.iter().map(length).collect::<Vec<_>>()).into_iter().enumerate()
    };
    for (row, tap) in all(|slide| slide.window) {
        for (column, position) in all(Slide::outputs) {
            let mut axes = slides.iter().zip(position.slice()).zip(tap.slice());
            if let Some(cell) =
                axes.try_fold(0, |cell, ((slide, &p), &t)| Some(cell * slide.input + slide.cell(p, t)?))
            {
                visit(row, column, cell);
            }
        }
    }
}

fn volume(slides: &[Slide], length: impl Fn(&Slide) -> usize) -> usize {
    slides.iter().map(length).product()
}

pub fn im2col(x: &ArrayD<f64>, slides: &[Slide]) -> ArrayD<f64> {
    let (images, channels, taps) = (x.shape()[0], x.shape()[1], volume(slides, |slide| slide.window));
    let planes = x.to_shape((images * channels, volume(slides, |slide| slide.input))).unwrap();
    let positions = volume(slides, Slide::outputs);
    let mut columns = Array3::zeros((images * channels, taps, positions));
    for_each_cell(slides, |tap, position, cell| {
        (0..images * channels).for_each(|plane| columns[(plane, tap, position)] = planes[(plane, cell)]);
    });
    columns.into_shape_with_order(vec![images, channels * taps, positions]).unwrap()
}

pub fn col2im(columns: &ArrayD<f64>, slides: &[Slide]) -> ArrayD<f64> {
    let taps = volume(slides, |slide| slide.window);
    let (images, channels) = (columns.shape()[0], columns.shape()[1] / taps);
    let columns = columns.to_shape((images * channels, taps, columns.shape()[2])).unwrap();
    let mut planes = ndarray::Array2::<f64>::zeros((images * channels, volume(slides, |slide| slide.input)));
    for_each_cell(slides, |tap, position, cell| {
        (0..images * channels).for_each(|plane| planes[(plane, cell)] += columns[(plane, tap, position)]);
    });
    planes.into_shape_with_order(shape([images, channels], slides, |slide| slide.input)).unwrap()
}

pub fn conv(x: &ArrayD<f64>, filters: &ArrayD<f64>, slides: &[Slide], groups: usize) -> ArrayD<f64> {
    let (images, count) = (x.shape()[0], filters.shape()[0]);
    let (channels, per_group) = (x.shape()[1] / groups, count / groups);
    let mut out = ArrayD::zeros(vec![images, count, volume(slides, Slide::outputs)]);
    for group in 0..groups {
        let part = |len: usize| Slice::from(group * len..(group + 1) * len);
        let columns = im2col(&x.slice_axis(Axis(1), part(channels)).to_owned(), slides);
        let rows = filters.slice_axis(Axis(0), part(per_group));
        let rows = rows.to_shape(vec![1, per_group, columns.shape()[1]]).unwrap();
        out.slice_axis_mut(Axis(1), part(per_group)).assign(&matmul(rows.view(), columns.view()));
    }
    out.into_shape_with_order(shape([images, count], slides, Slide::outputs)).unwrap()
}

/// Neumaier's compensated sum. A plain one would be less accurate than the `f64` results that it judges.
pub fn sum(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, lost) = values.fold((0.0f64, 0.0), |(sum, lost), value| {
        let (large, small) = if sum.abs() >= value.abs() { (sum, value) } else { (value, sum) };
        (large + small, lost + (large - (large + small) + small))
    });
    if sum.is_finite() { sum + lost } else { sum }
}

/// Calls `function` on the elements behind each output, in row-major order. The reduced axes keep length 1.
pub fn reduce(x: &ArrayD<f64>, axes: &[usize], function: impl Fn(&[f64]) -> f64) -> ArrayD<f64> {
    let shape: Vec<usize> = (0..x.ndim()).map(|i| if axes.contains(&i) { 1 } else { x.shape()[i] }).collect();
    ArrayD::from_shape_fn(shape, |index| {
        let part = |axis: usize| {
            if axes.contains(&axis) { Slice::from(..) } else { Slice::from(index[axis]..=index[axis]) }
        };
        function(&x.slice_each_axis(|axis| part(axis.axis.0)).iter().copied().collect::<Vec<_>>())
    })
}
