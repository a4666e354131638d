//! The shapes of the convolutions.

use super::{Listed, Mode, Stored, Workload};
use warpfold::ndarray::Ix4;
use warpfold::{Conv, DeviceArray, Float};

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
pub enum Order {
    NCHW,
    NHWC,
}

/// Which of the input, the filters and the result is computed from the other two.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    InputGradient,
    WeightGradient,
    Forward,
}

impl Pass {
    /// Of what it computes.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::InputGradient => "dx",
            Self::WeightGradient => "dw",
            Self::Forward => "y",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Layer {
    pub mode: Mode,
    pub pass: Pass,
    pub sizes: Sizes,
    pub groups: usize,
    pub operand_order: Order,
    pub result_order: Order,
}

pub fn all() -> Vec<Listed> {
    let mut all = Vec::new();
    let mut add = |group, pass, layers: &[Sizes], modes: &[Mode], orders: &[[Order; 2]]| {
        for &mode in modes {
            for &[operand_order, result_order] in orders {
                for &sizes @ [_, channels, ..] in layers {
                    let groups = if group == "depthwise" { channels } else { 1 };
                    let layer = Layer { mode, pass, sizes, groups, operand_order, result_order };
                    all.push(Listed { group, workload: Workload::Convolution(layer) });
                }
            }
        }
    };
    let (first, last, modes) = ([Order::NCHW; 2], [Order::NHWC; 2], [Mode::F32, Mode::Tf32, Mode::Bf16]);
    add("dense", Pass::Forward, &DENSE, &modes, &[first, last]);
    add("depthwise", Pass::Forward, &DEPTHWISE, &[Mode::F32, Mode::Bf16], &[first, last]);
    add("image", Pass::Forward, &IMAGE, &[Mode::F32], &[first]);
    add("giant", Pass::Forward, &[GIANT], &[Mode::F32], &[first, last, [Order::NHWC, Order::NCHW]]);
    add("gradient", Pass::InputGradient, &DENSE, &modes, &[first, last]);
    add("gradient", Pass::WeightGradient, &DENSE, &modes, &[first, last]);
    all
}

impl Layer {
    /// Reads `mode:sizes:order`. The sizes may end with the groups, and `:dx` or `:dw` asks for a gradient.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split(':');
        let mode = Mode::named(fields.next()?)?;
        let numbers: Vec<usize> =
            fields.next()?.split(',').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let name = fields.next()?;
        let order = [Order::NCHW, Order::NHWC].into_iter().find(|order| format!("{order:?}") == name)?;
        let pass = match fields.next() {
            None => Pass::Forward,
            Some("dx") => Pass::InputGradient,
            Some("dw") => Pass::WeightGradient,
            Some(_) => return None,
        };
        let (sizes, groups) = (*numbers.first_chunk()?, numbers.get(7).copied().unwrap_or(1));
        Some(Self { mode, pass, sizes, groups, operand_order: order, result_order: order })
    }

    pub fn name(&self) -> String {
        let sizes = self.sizes.map(|size| size.to_string()).join(",");
        let mut name = format!("{} {sizes} {:?}", self.mode.name(), self.operand_order);
        if self.groups > 1 {
            name += &format!(" in {} groups", self.groups);
        }
        if self.result_order != self.operand_order {
            name += &format!(" to {:?}", self.result_order);
        }
        if self.pass != Pass::Forward {
            name += &format!(" {}", self.pass.symbol());
        }
        name
    }

    /// Of the forward pass's input, filters and output.
    pub fn shapes(&self) -> [[usize; 4]; 3] {
        let [images, channels, side, filters, window, stride, padding] = self.sizes;
        let out = (side + 2 * padding - window) / stride + 1;
        [
            [images, channels, side, side],
            [filters, channels / self.groups, window, window],
            [images, filters, out, out],
        ]
    }

    /// The two operands in the order in which the pass takes them, and its result.
    pub fn arrays(&self) -> [Stored<4>; 3] {
        let stored = |shape @ [n, c, h, w]: [usize; 4], order| match order {
            Order::NCHW => Stored { shape, axes: [0, 1, 2, 3] },
            Order::NHWC => Stored { shape: [n, h, w, c], axes: [0, 3, 1, 2] },
        };
        let [x, w, y] = self.shapes();
        let [first, second, result] = match self.pass {
            Pass::Forward => [x, w, y],
            Pass::InputGradient => [y, w, x],
            Pass::WeightGradient => [x, y, w],
        };
        [
            stored(first, self.operand_order),
            stored(second, self.operand_order),
            stored(result, self.result_order),
        ]
    }

    pub fn run<T: Float>(
        &self,
        [a, b]: [&DeviceArray<T, Ix4>; 2],
        out: &mut DeviceArray<T, Ix4>,
    ) -> warpfold::Result<()> {
        let [.., stride, padding] = self.sizes;
        let conv = Conv::new().stride(stride).padding(padding).groups(self.groups);
        let conv = conv.precision(self.mode.precision());
        match self.pass {
            Pass::Forward => conv.run_into(a, b, out),
            Pass::InputGradient => conv.input_grad_into(a, b, out),
            Pass::WeightGradient => conv.weight_grad_into(a, b, out),
        }
    }
}
