//! Random lengths, and random views with no memory behind them.

use ndarray::{Axis, IxDyn, Slice};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use std::fmt::{Debug, Write};
use warpfold::testing::{self, Card};
use warpfold::{Architecture, Device, DeviceArray, DeviceView, Element};

/// The base-2 logarithms of the elements in the largest operand, and in the largest array that a card could hold.
pub const OPERAND_BITS: f64 = 40.0;
pub const ARRAY_BITS: f64 = 35.0;

const CARDS: [Card; 9] = [
    Card::H100,
    Card::A100,
    Card::Rtx4090,
    Card::T4,
    Card::Gtx980,
    Card::Native,
    Card::Emulated(Architecture::Sm52),
    Card::Emulated(Architecture::Sm80),
    Card::Emulated(Architecture::Sm90),
];
const SCRATCH_LIMITS: [usize; 8] =
    [4 << 10, 5000, 100_000, 3 << 20, 256 << 20, 256 << 20, 256 << 20, 8 << 30];

/// The base-2 logarithm of a shape's size.
pub fn bits(shape: &[usize]) -> f64 {
    shape.iter().map(|&len| (len as f64).log2()).sum()
}

/// The source of one case.
pub struct Draw {
    random: SmallRng,
    pub device: Device,
    /// What was drawn, for a failure's message.
    pub story: String,
}

/// An input, which may repeat its elements.
pub struct Input<T> {
    stored: DeviceArray<T, IxDyn>,
    shape: Vec<usize>,
}

impl<T: Element> Input<T> {
    pub fn view(&self) -> DeviceView<'_, T, IxDyn> {
        self.stored.broadcast(&self.shape[..]).unwrap()
    }
}

impl Draw {
    pub fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let (card, limit) =
            (*CARDS.choose(&mut random).unwrap(), *SCRATCH_LIMITS.choose(&mut random).unwrap());
        let device = testing::planning_device(card);
        device.set_scratch_limit(limit).unwrap();
        Self { random, device, story: format!("{card:?} with {limit} bytes of scratch") }
    }

    pub fn note(&mut self, value: impl Debug) {
        write!(self.story, "\n{value:?}").unwrap();
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn up_to(&mut self, most: usize) -> usize {
        self.random.random_range(0..=most)
    }

    /// The size of work that goes through the scratch in at most a few hundred pieces. Far more would only be slow to
    /// plan, until it met the limit on launches.
    pub fn bits_through_scratch(&self) -> f64 {
        (self.device.scratch_limit() as f64).log2() + 2.0
    }

    /// A length of about 2^`bits`, and no more. It is often a power of two, or whole vectors.
    fn length_near(&mut self, bits: f64) -> usize {
        let len = bits.exp2() as usize;
        match self.up_to(3) {
            0 => 1 << len.ilog2(),
            1 if len >= 8 => len / 8 * 8,
            _ => len,
        }
    }

    /// Log-uniform, from 1 to 2^`most_bits`.
    pub fn length(&mut self, most_bits: f64) -> usize {
        let bits = self.random.random_range(0.0..=most_bits);
        self.length_near(bits)
    }

    /// Lengths whose product is log-uniform up to 2^`most_bits`. It is shared out unevenly, so many shapes are thin.
    pub fn lengths(&mut self, count: usize, most_bits: f64) -> Vec<usize> {
        let (total, unevenness) = (self.random.random_range(0.0..=most_bits), self.one_of(&[1, 2, 6]));
        let shares: Vec<f64> =
            (0..count).map(|_| self.random.random_range(0.01..1.0f64).powi(unevenness)).collect();
        let sum: f64 = shares.iter().sum();
        shares.iter().map(|share| self.length_near(total * share / sum)).collect()
    }

    /// Up to 40 short axes, or a few of any length.
    pub fn shape(&mut self, most_bits: f64, most_bits_of_many: f64) -> Vec<usize> {
        if self.chance(0.5) {
            let rank = self.up_to(6);
            return self.lengths(rank, most_bits);
        }
        let (longest, rank) = (self.one_of(&[2, 2, 3, 4, 9, 100]), 3 + self.up_to(37));
        let mut shape = vec![1; rank];
        for axis in 0..rank {
            let len = self.random.random_range(2..=longest);
            if bits(&shape) + bits(&[len]) <= most_bits.min(most_bits_of_many) {
                shape[axis] = len;
            }
        }
        shape.shuffle(&mut self.random);
        shape
    }

    /// With its axes in any order, and any of them stepped, reversed or cut from a longer one.
    pub fn output<T: Element>(&mut self, shape: &[usize]) -> DeviceArray<T, IxDyn> {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        match self.up_to(4) {
            0 => order.reverse(),
            1 if shape.len() > 2 => order[1..].rotate_left(1),
            2 => order.shuffle(&mut self.random),
            _ => {}
        }
        let (mut whole, mut slices, awkwardness) =
            (shape.to_vec(), Vec::new(), self.one_of(&[0.0, 0.0, 0.2, 0.9]));
        for axis in 0..shape.len() {
            let (step, margin) = (self.one_of(&[1isize, 1, -1, 2, -3, 64]), self.one_of(&[0, 1, 8]));
            let longer = margin + shape[axis] * step.unsigned_abs();
            if self.chance(awkwardness) && bits(&whole) + bits(&[longer]) - bits(&[shape[axis]]) <= ARRAY_BITS
            {
                whole[axis] = longer;
                slices.push((Axis(axis), Slice::new(margin as isize, None, step)));
            }
        }
        let stored: Vec<usize> = order.iter().map(|&axis| whole[axis]).collect();
        let inverse: Vec<usize> =
            (0..shape.len()).map(|axis| order.iter().position(|&at| at == axis).unwrap()).collect();
        let array = self.device.zeros::<T, _>(stored).unwrap().into_permuted_axes(inverse);
        let array = slices.into_iter().fold(array, |array, (axis, slice)| array.slice_axis_move(axis, slice));
        self.note((array.shape(), array.strides()));
        array
    }

    /// As an output, and with some axes broadcast: at least those that no card would have the memory for.
    pub fn input<T: Element>(&mut self, shape: &[usize]) -> Input<T> {
        let repeats = self.one_of(&[0.0, 0.0, 0.0, 0.4]);
        let mut stored: Vec<usize> =
            shape.iter().map(|&len| if self.chance(repeats) { 1 } else { len }).collect();
        while bits(&stored) > ARRAY_BITS {
            stored[self.up_to(shape.len() - 1)] = 1;
        }
        self.note(("broadcast to", shape));
        Input { stored: self.output(&stored), shape: shape.to_vec() }
    }
}
