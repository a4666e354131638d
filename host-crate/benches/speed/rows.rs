//! Softmax, layer norm and batch norm, and their gradients.

use crate::noise::{Noise, Real, bytes_of};
use crate::results::Amount;
use crate::{Case, Row};
use anyhow::{Context, Result, ensure};
use warpfold::half::bf16;
use warpfold::ndarray::{ArrayD, Axis, IxDyn};
use warpfold::{DeviceArray, Normalize, Statistics, Widen, from_f64};

const MATRICES: [[usize; 2]; 4] = [[393_216, 197], [65_536, 768], [16_384, 4096], [2048, 50_257]];
const IMAGES: [[usize; 4]; 3] = [[128, 64, 32, 32], [32, 256, 56, 56], [256, 512, 7, 7]];
const EPSILON: f64 = 1e-5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Function {
    Softmax,
    LayerNorm,
    BatchNorm { channels_last: bool },
}

struct Work<T: Widen> {
    function: Function,
    x: DeviceArray<T, IxDyn>,
    /// The scale and the bias.
    parameters: [DeviceArray<T, IxDyn>; 2],
    y: DeviceArray<T, IxDyn>,
    statistics: Statistics<T::Wide, IxDyn>,
    /// If the gradients are what is timed.
    backward: Option<Backward<T>>,
}

struct Backward<T> {
    dy: DeviceArray<T, IxDyn>,
    dx: DeviceArray<T, IxDyn>,
    parameters: [DeviceArray<T, IxDyn>; 2],
}

impl Function {
    /// Each position along this axis is normalised alone.
    fn kept_axis(self) -> Axis {
        Axis(matches!(self, Self::BatchNorm { .. }).into())
    }

    fn norm<T: Widen>(self, [scale, bias]: &[DeviceArray<T, IxDyn>; 2]) -> Normalize<'_, T> {
        let axes: &[usize] = if self.kept_axis() == Axis(0) { &[1] } else { &[0, 2, 3] };
        Normalize::new().axes(axes).epsilon(EPSILON).scale(scale).bias(bias)
    }
}

fn prepare<T: Real + Widen>(
    noise: &Noise,
    function: Function,
    shape: &[usize],
    is_gradient: bool,
) -> Result<Work<T>> {
    let array = |start: usize| match function {
        Function::BatchNorm { channels_last: true } => {
            let stored = noise.cut::<T, _>(start, &[0, 2, 3, 1].map(|axis| shape[axis])[..])?;
            anyhow::Ok(stored.device.into_permuted_axes(&[0, 3, 1, 2][..]))
        }
        _ => Ok(noise.cut(start, shape)?.device),
    };
    let parameter =
        |start: usize| anyhow::Ok(noise.cut::<T, _>(start, &[shape[1], 1, 1][..shape.len() - 1])?.device);
    let blank = |like: &DeviceArray<T, IxDyn>| like.mul(from_f64::<T>(f64::NAN));
    let (x, parameters) = (array(0)?, [parameter(2)?, parameter(3)?]);
    let (y, statistics) = function.norm(&parameters).run_with_statistics(&x)?;
    let mut work = Work { function, y: blank(&y)?, x, parameters, statistics, backward: None };
    if is_gradient {
        work.run()?;
        let parameters = [blank(&work.parameters[0])?, blank(&work.parameters[1])?];
        work.backward = Some(Backward { dy: array(1)?, dx: blank(&y)?, parameters });
    }
    Ok(work)
}

impl<T: Real + Widen> Work<T> {
    /// The last of the rows that are normalised alone.
    fn last(&self, array: &DeviceArray<T, IxDyn>) -> Result<ArrayD<f64>> {
        let (array, axis) = (array.broadcast(self.x.shape())?, self.function.kept_axis());
        Ok(array.index_axis(axis, array.len_of(axis) - 1).to_host()?.mapv(T::to_f64))
    }

    fn expected(&self) -> Result<ArrayD<f64>> {
        let (x, dy) = (
            self.last(&self.x)?,
            self.backward.as_ref().map(|backward| self.last(&backward.dy)).transpose()?,
        );
        if self.function == Function::Softmax {
            let y = x.exp() / x.exp().sum();
            return Ok(dy.map_or(y.clone(), |dy| &y * (&dy - (&y * &dy).sum())));
        }
        let mean = |values: &ArrayD<f64>| values.sum() / values.len() as f64;
        let (deviation, scale) = ((x.var(0.0) + EPSILON).sqrt(), self.last(&self.parameters[0])?);
        let standardised = (&x - mean(&x)) / deviation;
        Ok(match dy.map(|dy| dy * &scale) {
            Some(g) => (&g - mean(&g) - &standardised * mean(&(&g * &standardised))) / deviation,
            None => standardised * scale + self.last(&self.parameters[1])?,
        })
    }
}

impl<T: Real + Widen> Case for Work<T> {
    fn run(&mut self) -> warpfold::Result<()> {
        let norm = self.function.norm(&self.parameters);
        match (self.function, &mut self.backward) {
            (Function::Softmax, None) => self.x.softmax_into(Axis(1), &mut self.y),
            (Function::Softmax, Some(Backward { dy, dx, .. })) => self.y.softmax_grad_into(Axis(1), dy, dx),
            (_, None) => norm.run_with_statistics_into(&self.x, &mut self.y, &mut self.statistics),
            (_, Some(Backward { dy, dx, parameters: [scale, bias] })) => {
                norm.grad(&self.x, &self.statistics, dy).scale_into(scale).bias_into(bias).run_into(dx)
            }
        }
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.x) * if self.backward.is_some() { 3 } else { 2 }
    }

    fn check(&self) -> Result<()> {
        let out = self.backward.as_ref().map_or(&self.y, |backward| &backward.dx);
        let parameters = self
            .backward
            .iter()
            .filter(|_| self.function != Function::Softmax)
            .flat_map(|grads| &grads.parameters);
        for array in parameters.chain([out]) {
            ensure!(!array.is_any_nan()?, "some of the output was not written");
        }
        let largest =
            |values: ArrayD<f64>| values.abs().into_iter().reduce(f64::max).context("a row is empty");
        let expected = self.expected()?;
        let error = largest(self.last(out)? - &expected)? / largest(expected)?;
        ensure!(
            error <= (4.0 * T::ROUNDING).max(2e-6),
            "the last row is out by {error} of its largest value"
        );
        Ok(())
    }
}

fn row<T: Real + Widen>(function: Function, shape: &[usize], is_gradient: bool) -> Row {
    let (mode, values, shape) =
        (if size_of::<T>() == 2 { "bf16" } else { "f32" }, shape.iter().product::<usize>(), shape.to_vec());
    let (name, order) = match function {
        Function::Softmax => ("softmax", ""),
        Function::LayerNorm => ("layer norm", ""),
        Function::BatchNorm { channels_last } => {
            ("batch norm", if channels_last { " NHWC" } else { " NCHW" })
        }
    };
    let size: Vec<String> = shape.iter().map(usize::to_string).collect();
    Row {
        group: if order.is_empty() { "rows" } else { "batch norm" },
        name: format!(
            "{mode} {name}{} {}{order}",
            if is_gradient { " gradient" } else { "" },
            size.join("x")
        ),
        peer: format!(
            "{}({mode:?}, {shape:?}, {}, {:?})",
            name.replace(' ', "_"),
            u8::from(is_gradient),
            order.trim()
        ),
        amount: Amount::Bytes(((2 + usize::from(is_gradient)) * values * size_of::<T>()) as f64),
        values: values + 1,
        kernel: None,
        prepare: Box::new(move |noise| Ok(Box::new(prepare::<T>(noise, function, &shape, is_gradient)?))),
    }
}

pub fn rows() -> Vec<Row> {
    let matrices =
        [Function::Softmax, Function::LayerNorm].map(|function| (function, MATRICES.map(Vec::from).to_vec()));
    let images = [false, true]
        .map(|channels_last| (Function::BatchNorm { channels_last }, IMAGES.map(Vec::from).to_vec()));
    let mut rows = Vec::new();
    for (function, shapes) in matrices.into_iter().chain(images) {
        for is_gradient in [false, true] {
            rows.extend(shapes.iter().map(|shape| row::<f32>(function, shape, is_gradient)));
            rows.extend(shapes.iter().map(|shape| row::<bf16>(function, shape, is_gradient)));
        }
    }
    rows
}
