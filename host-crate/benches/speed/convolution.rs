//! The convolutions.

use crate::noise::{Noise, Operand, Real, bytes_of, check_sums};
use crate::results::Amount;
use crate::workloads::{Array, Layer, Mode, Order, Pass, Sliding, for_mode};
use crate::{Case, Row};
use anyhow::Result;
use std::convert::identity;
use warpfold::ndarray::{ArrayViewD, Dimension, IxDyn, indices};

pub fn row(group: &'static str, layer: Layer) -> Row {
    let Layer { mode, groups, sliding: Sliding { stride, dilation, ref padding, .. }, .. } = layer;
    let ([x, w, _], [first, second, _]) = (layer.shapes(), layer.arrays());
    let (peer_mode, result) = (mode.peer_name(), layer.pass.symbol());
    let orders =
        [layer.operand_order, layer.result_order].map(|order| u8::from(order == Order::ChannelsLast));
    Row {
        group,
        name: layer.name(),
        peer: format!(
            "convolution({peer_mode:?}, {result:?}, {x:?}, {w:?}, {stride}, {padding:?}, {dilation}, {groups}, *{orders:?})"
        ),
        amount: Amount::Flops(2.0 * layer.multiply_adds() as f64),
        values: first.size() + second.size(),
        kernel: None,
        prepare: Box::new(move |noise| for_mode!(mode, prepare(noise, layer.clone()))),
    }
}

struct Arrays<'a, T> {
    layer: Layer,
    /// In the order in which the pass takes them.
    operands: [Operand<'a, T, IxDyn>; 2],
    out: Array<T>,
}

fn prepare<T: Real>(noise: &Noise, layer: Layer) -> Result<Box<dyn Case + '_>> {
    let [first, second, result] = layer.arrays();
    let operands = [noise.cut_as::<T>(0, &first)?, noise.cut_as(first.size(), &second)?];
    Ok(Box::new(Arrays { layer, operands, out: result.full(noise.device(), f64::NAN)? }))
}

/// An element of an image or of a filter.
pub fn element(array: &ArrayViewD<'_, f32>, outer: usize, inner: usize, pixel: &[usize]) -> f32 {
    let mut index = [outer, inner, 0, 0, 0];
    index[2..array.ndim()].copy_from_slice(pixel);
    array[&index[..array.ndim()]]
}

impl<T: Real> Case for Arrays<'_, T> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.layer.run(self.operands.each_ref().map(|operand| &operand.device), &mut self.out)
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.out) + self.operands.iter().map(|operand| bytes_of(&operand.device)).sum::<usize>()
    }

    fn check(&self) -> Result<()> {
        let ([a, b], layer) = (self.operands.each_ref().map(|operand| &operand.host), &self.layer);
        let (sliding, channels, filters) =
            (&layer.sliding, layer.channels / layer.groups, layer.filters / layer.groups);
        // What an output's sum runs over: channels, filters or images, and taps or output pixels.
        let (count, places) = match layer.pass {
            Pass::Forward => (channels, sliding.window.clone()),
            Pass::InputGradient => (filters, sliding.window.clone()),
            Pass::WeightGradient => (layer.images, sliding.out_sides()),
        };
        check_sums(&self.out, layer.mode.precision(), identity, |index| {
            let (outer, inner, at) = (index[0], index[1], index[2..].to_vec());
            let met = indices(&places[..]).into_iter().filter_map(move |place| {
                let pixel = match layer.pass {
                    Pass::Forward => sliding.pixel(&at, place.slice()),
                    Pass::InputGradient => sliding.out_pixel(&at, place.slice()),
                    Pass::WeightGradient => sliding.pixel(place.slice(), &at),
                };
                Some((pixel?, place))
            });
            met.flat_map(move |(pixel, place)| {
                (0..count).map(move |i| {
                    let ([image, channel], [filter, member]) = match layer.pass {
                        Pass::Forward => ([outer, inner / filters * channels + i], [inner, i]),
                        Pass::InputGradient => {
                            let filter = inner / channels * filters + i;
                            ([outer, filter], [filter, inner % channels])
                        }
                        Pass::WeightGradient => ([i, outer / filters * channels + inner], [i, outer]),
                    };
                    (element(a, image, channel, &pixel), element(b, filter, member, place.slice()))
                })
            })
        })
    }
}
