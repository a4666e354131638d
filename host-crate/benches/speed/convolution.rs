//! The convolutions.

use crate::noise::{Mode, Noise, Operand, Real, check_sums, for_mode};
use crate::{Amount, Case, Row};
use anyhow::Result;
use std::convert::identity;
use warpfold::ndarray::{Ix4, indices};
use warpfold::{Conv, DeviceArray, Precision};

/// Images, channels, the side of an image, filters, the side of the window, stride and padding.
type Sizes = [usize; 7];

const DENSE: [Sizes; 6] = [
    [32, 3, 224, 64, 7, 2, 3],
    [32, 64, 56, 64, 3, 1, 1],
    [32, 256, 14, 256, 3, 1, 1],
    [32, 256, 56, 64, 1, 1, 0],
    [1, 512, 7, 512, 3, 1, 1],
    [4, 128, 256, 128, 3, 1, 1],
];
const DEPTHWISE: [Sizes; 3] =
    [[32, 144, 56, 144, 3, 1, 1], [32, 96, 56, 96, 7, 1, 3], [32, 128, 56, 128, 31, 1, 15]];
const IMAGE: [Sizes; 2] = [[1, 1, 4096, 1, 5, 1, 2], [1, 1, 4096, 1, 17, 1, 8]];
const GIANT: Sizes = [4, 3, 608, 18, 590, 1, 0];

#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(clippy::upper_case_acronyms, reason = "the rows and the peer use these names")]
enum Order {
    NCHW,
    NHWC,
}

#[derive(Clone, Copy)]
struct Layer {
    sizes: Sizes,
    groups: usize,
    /// Of the input and the filters, and of the output.
    orders: [Order; 2],
}

impl Layer {
    /// Of the input, the filters and the output.
    fn shapes(&self) -> [[usize; 4]; 3] {
        let [images, channels, side, filters, window, stride, padding] = self.sizes;
        let out = (side + 2 * padding - window) / stride + 1;
        [
            [images, channels, side, side],
            [filters, channels / self.groups, window, window],
            [images, filters, out, out],
        ]
    }
}

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    let mut add = |group, layers: &[Sizes], modes: &[Mode], orders: &[[Order; 2]]| {
        for &mode in modes {
            for &orders in orders {
                let layer = |sizes: Sizes| Layer {
                    sizes,
                    groups: if group == "depthwise" { sizes[1] } else { 1 },
                    orders,
                };
                rows.extend(layers.iter().map(|&sizes| row(group, mode, layer(sizes))));
            }
        }
    };
    let (first, last) = ([Order::NCHW; 2], [Order::NHWC; 2]);
    add("dense", &DENSE, &[Mode::F32, Mode::Tf32, Mode::Bf16], &[first, last]);
    add("depthwise", &DEPTHWISE, &[Mode::F32, Mode::Bf16], &[first, last]);
    add("image", &IMAGE, &[Mode::F32], &[first]);
    add("giant", &[GIANT], &[Mode::F32], &[first, last, [Order::NHWC, Order::NCHW]]);
    rows
}

fn row(group: &'static str, mode: Mode, layer: Layer) -> Row {
    let Layer { sizes: sizes @ [.., stride, padding], groups, orders: [from, to] } = layer;
    let [x, w, y] = layer.shapes();
    let size = |shape: &[usize]| shape.iter().product::<usize>();
    let orders = if from == to { format!("{from:?}") } else { format!("{from:?} to {to:?}") };
    let peer = mode.peer_name();
    Row {
        group,
        name: format!("{} {} {orders}", mode.name(), sizes.map(|size| size.to_string()).join(",")),
        peer: format!(
            "convolution({peer:?}, {x:?}, {w:?}, {stride}, {padding}, {groups}, '{from:?}', '{to:?}')"
        ),
        amount: Amount::Flops(2.0 * (size(&y) * size(&w[1..])) as f64),
        values: size(&x) + size(&w),
        prepare: Box::new(move |noise| for_mode!(mode, prepare(noise, layer, mode.precision()))),
    }
}

struct Convolution<'a, T> {
    x: Operand<'a, T, Ix4>,
    w: Operand<'a, T, Ix4>,
    out: DeviceArray<T, Ix4>,
    layer: Layer,
    precision: Precision,
}

/// The shape in memory, and the permutation that makes it `shape`.
fn stored(shape @ [n, c, h, w]: [usize; 4], order: Order) -> ([usize; 4], [usize; 4]) {
    if order == Order::NHWC { ([n, h, w, c], [0, 3, 1, 2]) } else { (shape, [0, 1, 2, 3]) }
}

fn prepare<T: Real>(noise: &Noise, layer: Layer, precision: Precision) -> Result<Box<dyn Case + '_>> {
    let ([x, w, y], [from, to]) = (layer.shapes(), layer.orders);
    let operand =
        |start, (shape, axes)| noise.cut::<T, _>(start, shape).map(|operand| operand.permuted(axes));
    let (shape, axes) = stored(y, to);
    let out = noise.device().full(shape, T::from_f32(f32::NAN))?.into_permuted_axes(axes);
    let (w, x) = (operand(x.iter().product(), stored(w, from))?, operand(0, stored(x, from))?);
    Ok(Box::new(Convolution { x, w, out, layer, precision }))
}

impl<T: Real> Case for Convolution<'_, T> {
    fn run(&mut self) -> warpfold::Result<()> {
        let [.., stride, padding] = self.layer.sizes;
        let conv =
            Conv::new().stride(stride).padding(padding).groups(self.layer.groups).precision(self.precision);
        conv.run_into(&self.x.device, &self.w.device, &mut self.out)
    }

    fn check(&self) -> Result<()> {
        let (x, w, [.., stride, padding]) = (&self.x.host, &self.w.host, self.layer.sizes);
        let (filters, channels, height, width) = w.dim();
        check_sums(&self.out, self.precision, identity, |index| {
            let (image, filter, p, q) = (index[0], index[1], index[2], index[3]);
            let first_channel = filter / (filters / self.layer.groups) * channels;
            indices((channels, height, width)).into_iter().filter_map(move |(c, r, s)| {
                let (row, column) =
                    ((p * stride + r).checked_sub(padding)?, (q * stride + s).checked_sub(padding)?);
                Some((*x.get((image, first_channel + c, row, column))?, w[(filter, c, r, s)]))
            })
        })
    }
}
