//! The cases that slide a window: convolutions, filters, pooling and im2col.

use super::draw::{ARRAY_BITS, Draw, OPERAND_BITS, bits};
use super::{PRECISIONS, WORK_BITS};
use crate::conv::ALGORITHMS;
use crate::filter::BORDERS;
use ndarray::{Ix2, Ix3};
use warpfold::testing::{Card, planning_device};
use warpfold::{Activation, Algorithm, Conv, Filter, Float, OutputOf, Padding, Precision, Result, Window};

/// A window's movement. Each list has a value for each spatial axis.
#[derive(Debug, Default)]
struct Sliding {
    cells: Vec<usize>,
    taps: Vec<usize>,
    positions: Vec<usize>,
    stride: Vec<usize>,
    dilation: Vec<usize>,
    padding: Vec<(usize, usize)>,
    /// The cells after the last window.
    unused: Vec<usize>,
}

impl Sliding {
    /// `lengths` holds the taps and the positions of each axis. Unless `may_be_blind`, each window meets the input.
    fn new(draw: &mut Draw, lengths: &[usize], may_be_blind: bool) -> Self {
        let mut sliding = Self::default();
        for &[taps, positions] in lengths.as_chunks().0 {
            let mut step =
                |usual: &[usize]| if draw.chance(0.15) { draw.length(30.0) } else { draw.one_of(usual) };
            let (stride, dilation) = (step(&[1, 1, 1, 2, 3, taps]), step(&[1, 1, 1, 2]));
            let (reach, travel) = (dilation.saturating_mul(taps - 1), stride.saturating_mul(positions - 1));
            let padded = reach.saturating_add(travel).min(1 << 60) + 1;
            let most = if may_be_blind { (padded - 1) / 2 } else { reach.min(travel) / 2 };
            let mut side = || {
                let any = draw.up_to(most);
                draw.one_of(&[0, 0, (reach / 2).min(most), any])
            };
            let padding = (side(), side());
            let unused = if draw.chance(0.3) { draw.up_to(stride - 1) } else { 0 };
            sliding.cells.push(padded - padding.0 - padding.1 + unused);
            sliding.taps.push(taps);
            sliding.positions.push(positions);
            sliding.stride.push(stride);
            sliding.dilation.push(dilation);
            sliding.padding.push(padding);
            sliding.unused.push(unused);
        }
        sliding
    }

    /// The base-2 logarithm of the most taps that can meet one cell.
    fn phase_bits(&self) -> f64 {
        let taps = |axis: usize| match self.dilation[axis] {
            1 => self.taps[axis].div_ceil(self.stride[axis]),
            _ => self.taps[axis],
        };
        bits(&(0..self.taps.len()).map(taps).collect::<Vec<_>>())
    }
}

fn shape(leading: [usize; 2], spatial: &[usize]) -> Vec<usize> {
    [&leading, spatial].concat()
}

#[derive(Clone, Copy, Debug)]
enum Pass {
    Forward,
    InputGradient,
    WeightGradient,
    Transposed,
}

pub fn convolution<T: Float, U: OutputOf<T> + Float>(draw: &mut Draw) -> Result<()> {
    let pass = draw.one_of(&[Pass::Forward, Pass::InputGradient, Pass::WeightGradient, Pass::Transposed]);
    let algorithm = draw.one_of(&ALGORITHMS);
    draw.note((std::any::type_name::<(T, U)>(), pass));
    let is_forced_through_scratch = matches!(algorithm, Algorithm::Implicit | Algorithm::Im2col);
    let most_bits = if is_forced_through_scratch { draw.bits_through_scratch() } else { WORK_BITS };
    let (groups, sliding, [x, w, y]) = loop {
        let axes = 1 + draw.up_to(2);
        let lengths = draw.lengths(4 + 2 * axes, most_bits);
        let [images, groups, channels, filters] = std::array::from_fn(|i| lengths[i]);
        let (groups, sliding) = (draw.one_of(&[1, groups]), Sliding::new(draw, &lengths[4..], true));
        let x = shape([images, groups * channels], &sliding.cells);
        let w = shape([groups * filters, channels], &sliding.taps);
        let y = shape([images, groups * filters], &sliding.positions);
        let result = match pass {
            Pass::Forward => &y,
            Pass::InputGradient | Pass::Transposed => &x,
            Pass::WeightGradient => &w,
        };
        // These passes apply a phase of the taps at each cell of `x`, even where most of them meet only padding.
        let is_transposed = matches!(pass, Pass::InputGradient | Pass::Transposed);
        let is_affordable = !is_transposed || bits(&x) + bits(&[filters]) + sliding.phase_bits() <= most_bits;
        if [&x, &w, &y].iter().all(|shape| bits(shape) <= OPERAND_BITS)
            && bits(result) <= ARRAY_BITS
            && is_affordable
        {
            break (groups, sliding, [x, w, y]);
        }
    };
    let conv =
        Conv::new().stride(&sliding.stride).dilation(&sliding.dilation).groups(groups).algorithm(algorithm);
    let conv = conv.padding(Padding::explicit(&sliding.padding)).precision(draw.one_of(&PRECISIONS));
    let conv = conv.beta(draw.one_of(&[0.0, 0.0, 1.0]));
    draw.note(conv);
    match pass {
        Pass::Forward => {
            let (input, filters, mut out) = (draw.input::<T>(&x), draw.input::<T>(&w), draw.output::<U>(&y));
            if draw.chance(0.7) {
                return conv.run_into(&input.view(), &filters.view(), &mut out);
            }
            let (bias, residual) = (draw.device.zeros::<U, _>(y[1])?, draw.input::<U>(&y));
            let (conv, residual) = (conv.activation(Activation::Relu), residual.view());
            conv.bias(&bias).residual(&residual).run_into(&input.view(), &filters.view(), &mut out)
        }
        Pass::InputGradient => conv.input_grad_into(
            &draw.input::<T>(&y).view(),
            &draw.input(&w).view(),
            &mut draw.output::<U>(&x),
        ),
        Pass::WeightGradient => conv.weight_grad_into(
            &draw.input::<T>(&x).view(),
            &draw.input(&y).view(),
            &mut draw.output::<U>(&w),
        ),
        Pass::Transposed => {
            let (input, filters, mut out) = (draw.input::<T>(&y), draw.input::<T>(&w), draw.output::<U>(&x));
            conv.output_padding(&sliding.unused).transposed_into(&input.view(), &filters.view(), &mut out)
        }
    }
}

#[test]
fn input_that_no_window_reaches_may_be_of_any_length() {
    let device = planning_device(Card::H100);
    let [x, w] = [1 << 29, 1].map(|len| device.zeros::<f32, _>((1, 1, len)).unwrap());
    let conv = Conv::new().stride(1 << 30).algorithm(Algorithm::Implicit).precision(Precision::Ieee);
    assert_eq!(conv.run(&x, &w).unwrap().dim(), (1, 1, 1));
}

pub fn filter<T: Float>(draw: &mut Draw) -> Result<()> {
    let lengths = loop {
        let lengths = draw.lengths(4, WORK_BITS);
        if bits(&lengths[..2]) <= ARRAY_BITS && bits(&lengths[2..]) <= OPERAND_BITS {
            break lengths;
        }
    };
    let (image, kernel) = (draw.input::<T>(&lengths[..2]), draw.input::<T>(&lengths[2..]));
    let mut out = draw.output::<T>(&lengths[..2]).into_dimensionality::<Ix2>()?;
    let (image, kernel) = (image.view().into_dimensionality()?, kernel.view().into_dimensionality()?);
    let filter = Filter::new().border(draw.one_of(&BORDERS));
    draw.note((std::any::type_name::<T>(), filter));
    if draw.chance(0.5) {
        filter.convolve_into(&image, &kernel, &mut out)
    } else {
        filter.correlate_into(&image, &kernel, &mut out)
    }
}

pub fn window<T: Float>(draw: &mut Draw) -> Result<()> {
    let unfolds = draw.chance(0.4);
    let (planes, sliding) = loop {
        let axes = 1 + draw.up_to(2);
        let lengths = draw.lengths(2 + 2 * axes, if unfolds { ARRAY_BITS } else { WORK_BITS });
        let (planes, sliding) = ([lengths[0], lengths[1]], Sliding::new(draw, &lengths[2..], unfolds));
        if [&sliding.cells, &sliding.positions]
            .iter()
            .all(|spatial| bits(&shape(planes, spatial)) <= ARRAY_BITS)
        {
            break (planes, sliding);
        }
    };
    let window = Window::new(&sliding.taps).stride(&sliding.stride).dilation(&sliding.dilation);
    let window = window.padding(Padding::explicit(&sliding.padding)).count_padding(draw.chance(0.5));
    draw.note((std::any::type_name::<T>(), window));
    let (image, pooled) = (shape(planes, &sliding.cells), shape(planes, &sliding.positions));
    let (x, mut dx) = (draw.input::<T>(&image), draw.output::<T>(&image));
    if unfolds {
        let [taps, positions] =
            [&sliding.taps, &sliding.positions].map(|lens| lens.iter().product::<usize>());
        let matrix = [planes[0], planes[1] * taps, positions];
        window.im2col_into(&x.view(), &mut draw.output::<T>(&matrix).into_dimensionality::<Ix3>()?)?;
        return window.col2im_into(&draw.input::<T>(&matrix).view().into_dimensionality()?, &mut dx);
    }
    let (dy, mut y) = (draw.input::<T>(&pooled), draw.output::<T>(&pooled));
    window.max_pool_into(&x.view(), &mut y)?;
    window.mean_pool_into(&x.view(), &mut y)?;
    window.max_pool_grad_into(&x.view(), &dy.view(), &mut dx)?;
    window.mean_pool_grad_into(&dy.view(), &mut dx)
}
