//! The convolutions.

use crate::noise::{Noise, Operand, Real, bytes_of, check_sums};
use crate::results::Amount;
use crate::workloads::{Layer, Mode, Pass, for_mode};
use crate::{Case, Row};
use anyhow::Result;
use std::convert::identity;
use warpfold::DeviceArray;
use warpfold::ndarray::{Ix4, indices};

pub fn row(group: &'static str, layer: Layer) -> Row {
    let Layer { mode, sizes: [.., stride, padding], groups, operand_order: from, result_order: to, .. } =
        layer;
    let ([x, w, y], [first, second, _]) = (layer.shapes(), layer.arrays());
    let (peer_mode, result) = (mode.peer_name(), layer.pass.symbol());
    Row {
        group,
        name: layer.name(),
        peer: format!(
            "convolution({peer_mode:?}, {result:?}, {x:?}, {w:?}, {stride}, {padding}, {groups}, '{from:?}', '{to:?}')"
        ),
        amount: Amount::Flops(2.0 * y.iter().chain(&w[1..]).product::<usize>() as f64),
        values: first.size() + second.size(),
        kernel: None,
        prepare: Box::new(move |noise| for_mode!(mode, prepare(noise, layer))),
    }
}

struct Arrays<'a, T> {
    layer: Layer,
    /// In the order in which the pass takes them.
    operands: [Operand<'a, T, Ix4>; 2],
    out: DeviceArray<T, Ix4>,
}

fn prepare<T: Real>(noise: &Noise, layer: Layer) -> Result<Box<dyn Case + '_>> {
    let [first, second, result] = layer.arrays();
    let out = noise.device().full(result.shape, T::from_f32(f32::NAN))?.into_permuted_axes(result.axes);
    Ok(Box::new(Arrays {
        layer,
        operands: [noise.cut_as(0, first)?, noise.cut_as(first.size(), second)?],
        out,
    }))
}

impl<T: Real> Case for Arrays<'_, T> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.layer.run(self.operands.each_ref().map(|operand| &operand.device), &mut self.out)
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.out) + self.operands.iter().map(|operand| bytes_of(&operand.device)).sum::<usize>()
    }

    fn check(&self) -> Result<()> {
        let ([a, b], [.., stride, padding]) =
            (self.operands.each_ref().map(|operand| &operand.host), self.layer.sizes);
        let ([_, [filters, channels, window, _], [images, _, side, _]], pass) =
            (self.layer.shapes(), self.layer.pass);
        let filters = filters / self.layer.groups;
        let pixel = move |position: usize, tap: usize| (position * stride + tap).checked_sub(padding);
        let position = move |pixel: usize, tap: usize| {
            (pixel + padding).checked_sub(tap).filter(|reach| reach % stride == 0).map(|reach| reach / stride)
        };
        let terms =
            [(filters, window, window), (images, side, side), (channels, window, window)][pass as usize];
        check_sums(&self.out, self.layer.mode.precision(), identity, |index| {
            let (outer, inner, y, x) = (index[0], index[1], index[2], index[3]);
            indices(terms).into_iter().filter_map(move |(i, j, k)| match pass {
                Pass::Forward => Some((
                    *a.get((outer, inner / filters * channels + i, pixel(y, j)?, pixel(x, k)?))?,
                    b[(inner, i, j, k)],
                )),
                Pass::InputGradient => {
                    let filter = inner / channels * filters + i;
                    Some((
                        *a.get((outer, filter, position(y, j)?, position(x, k)?))?,
                        b[(filter, inner % channels, j, k)],
                    ))
                }
                Pass::WeightGradient => Some((
                    *a.get((i, outer / filters * channels + inner, pixel(j, y)?, pixel(k, x)?))?,
                    b[(i, outer, j, k)],
                )),
            })
        })
    }
}
