//! The shapes of the convolutions.

use super::{Array, Listed, Mode, Order, Sliding, Stored, Workload};
use warpfold::{Conv, Float};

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

#[derive(Clone)]
pub struct Layer {
    pub mode: Mode,
    pub pass: Pass,
    pub images: usize,
    pub channels: usize,
    pub filters: usize,
    pub groups: usize,
    pub sliding: Sliding,
    pub operand_order: Order,
    pub result_order: Order,
}

pub fn all() -> Vec<Listed> {
    let mut all = Vec::new();
    let mut add = |group, pass, layers: &[Sizes], modes: &[Mode], orders: &[[Order; 2]]| {
        for &mode in modes {
            for &[operand_order, result_order] in orders {
                for &[images, channels, side, filters, window, stride, padding] in layers {
                    let groups = if group == "depthwise" { channels } else { 1 };
                    let [sides, window, padding] = [side, window, padding].map(|len| vec![len; 2]);
                    let sliding = Sliding { sides, window, padding, stride, dilation: 1 };
                    let layer = Layer {
                        mode,
                        pass,
                        images,
                        channels,
                        filters,
                        groups,
                        sliding,
                        operand_order,
                        result_order,
                    };
                    all.push(Listed { group, workload: Workload::Convolution(layer) });
                }
            }
        }
    };
    let (first, last, modes) =
        ([Order::ChannelsFirst; 2], [Order::ChannelsLast; 2], [Mode::F32, Mode::Tf32, Mode::Bf16]);
    add("dense", Pass::Forward, &DENSE, &modes, &[first, last]);
    add("depthwise", Pass::Forward, &DEPTHWISE, &[Mode::F32, Mode::Bf16], &[first, last]);
    add("image", Pass::Forward, &IMAGE, &[Mode::F32], &[first]);
    add(
        "giant",
        Pass::Forward,
        &[GIANT],
        &[Mode::F32],
        &[first, last, [Order::ChannelsLast, Order::ChannelsFirst]],
    );
    add("gradient", Pass::InputGradient, &DENSE, &modes, &[first, last]);
    add("gradient", Pass::WeightGradient, &DENSE, &modes, &[first, last]);
    all
}

impl Layer {
    /// Reads `sizes:order`. The sizes may end with the groups and then the dilation, and `:dx` or `:dw` asks for a
    /// gradient.
    pub fn parse(mode: Mode, fields: &[&str]) -> Option<Self> {
        let (&[sizes, order], pass) = fields.split_first_chunk()?;
        let pass = match pass {
            [] => Pass::Forward,
            ["dx"] => Pass::InputGradient,
            ["dw"] => Pass::WeightGradient,
            _ => return None,
        };
        let ((order, rank), sizes) = (Order::named(order)?, sizes.split(',').collect::<Vec<_>>());
        let (&[images, channels, sides, filters, window, stride, padding], more) =
            sizes.split_first_chunk()?;
        let [groups, dilation] = [0, 1].map(|place| more.get(place).copied().unwrap_or("1"));
        let sliding = Sliding::parse(rank, [sides, window, stride, padding, dilation])?;
        let [Some(images), Some(channels), Some(filters), Some(groups)] =
            [images, channels, filters, groups].map(|count| count.parse().ok().filter(|&count| count > 0))
        else {
            return None;
        };
        Some(Self {
            mode,
            pass,
            images,
            channels,
            filters,
            groups,
            sliding,
            operand_order: order,
            result_order: order,
        })
    }

    pub fn name(&self) -> String {
        let Self { images, channels, filters, sliding: Sliding { stride, dilation, .. }, .. } = *self;
        let ([sides, window, padding], rank) = (self.sliding.show(), self.sliding.rank());
        let (mode, order) = (self.mode.name(), self.operand_order.name(rank));
        let mut name =
            format!("{mode} {images},{channels},{sides},{filters},{window},{stride},{padding} {order}");
        if self.groups > 1 {
            name += &format!(" in {} groups", self.groups);
        }
        if dilation > 1 {
            name += &format!(" dilated by {dilation}");
        }
        if self.result_order != self.operand_order {
            name += &format!(" to {}", self.result_order.name(rank));
        }
        if self.pass != Pass::Forward {
            name += &format!(" {}", self.pass.symbol());
        }
        name
    }

    /// Of the forward pass's input, filters and output.
    pub fn shapes(&self) -> [Vec<usize>; 3] {
        let Self { images, channels, filters, groups, ref sliding, .. } = *self;
        [
            [&[images, channels], &sliding.sides[..]].concat(),
            [&[filters, channels / groups], &sliding.window[..]].concat(),
            [&[images, filters], &sliding.out_sides()[..]].concat(),
        ]
    }

    pub fn multiply_adds(&self) -> usize {
        let [_, w, y] = self.shapes();
        y.iter().chain(&w[1..]).product()
    }

    /// The two operands in the order in which the pass takes them, and its result.
    pub fn arrays(&self) -> [Stored; 3] {
        let [x, w, y] = self.shapes();
        let [first, second, result] = match self.pass {
            Pass::Forward => [x, w, y],
            Pass::InputGradient => [y, w, x],
            Pass::WeightGradient => [x, y, w],
        };
        [
            self.operand_order.store(&first),
            self.operand_order.store(&second),
            self.result_order.store(&result),
        ]
    }

    pub fn run<T: Float>(&self, [a, b]: [&Array<T>; 2], out: &mut Array<T>) -> warpfold::Result<()> {
        let Sliding { stride, dilation, ref padding, .. } = self.sliding;
        let conv = Conv::new().stride(stride).dilation(dilation).padding(&padding[..]).groups(self.groups);
        let conv = conv.precision(self.mode.precision());
        match self.pass {
            Pass::Forward => conv.run_into(a, b, out),
            Pass::InputGradient => conv.input_grad_into(a, b, out),
            Pass::WeightGradient => conv.weight_grad_into(a, b, out),
        }
    }
}
