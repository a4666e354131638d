//! The distribution that `--random` draws from. `docs/benchmarks.md` describes it.
//!
//! Scores can be compared only while this stays as it is.

use super::{Epilogue, Layer, Mode, Order, Pass, Pooling, Product, Reduction, Sliding, Statistic, Workload};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::ops::RangeInclusive;

const MOST_ELEMENTS: usize = 1 << 26;
const FEWEST_BYTES: usize = 1 << 17;
const MOST_MULTIPLY_ADDS: usize = 1 << 36;

/// A longer list begins with the cases of a shorter one.
pub fn draw(seed: u64, count: usize) -> Vec<Workload> {
    let mut dice = Dice(Xoshiro256PlusPlus::seed_from_u64(seed));
    (0..count).map(|_| dice.workload()).collect()
}

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    /// Each choice has its chance in a hundred.
    fn one_of<T: Copy>(&mut self, choices: &[(u32, T)]) -> T {
        let (roll, mut total) = (self.0.random_range(0..100), 0);
        let chosen = choices.iter().find(|(chance, _)| {
            total += chance;
            roll < total
        });
        chosen.expect("the chances add up to 100").1
    }

    fn chance(&mut self, in_a_hundred: u32) -> bool {
        self.0.random_range(0..100) < in_a_hundred
    }

    fn log_uniform(&mut self, range: RangeInclusive<usize>) -> usize {
        let (low, high) = (*range.start() as f64, *range.end() as f64 + 1.0);
        (low * (high / low).powf(self.0.random())) as usize
    }

    /// Four in five of those over 8 are multiples of 8.
    fn size(&mut self, range: RangeInclusive<usize>) -> usize {
        let size = self.log_uniform(range);
        if self.chance(80) && size > 8 { (size + 4) / 8 * 8 } else { size }
    }

    /// The kind and the type are drawn once, so that refusing sizes leaves their shares as they are.
    fn workload(&mut self) -> Workload {
        type Kind = fn(&mut Dice, Mode) -> Option<Workload>;
        let kinds: [(u32, Kind); 4] =
            [(50, Self::product), (40, Self::convolution), (6, Self::pooling), (4, Self::reduction)];
        let kind = self.one_of(&kinds);
        let mode = self.one_of(&[
            (30, Mode::Bf16),
            (10, Mode::F16),
            (30, Mode::F32),
            (18, Mode::Tf32),
            (12, Mode::F64),
        ]);
        let is_in_range = |workload: &Workload| {
            workload.arrays().iter().all(|array| array.size() <= MOST_ELEMENTS)
                && workload.bytes() >= FEWEST_BYTES
                && workload.multiply_adds() <= MOST_MULTIPLY_ADDS
        };
        std::iter::repeat_with(|| kind(self, mode))
            .flatten()
            .find(is_in_range)
            .expect("there is no last draw")
    }

    fn product(&mut self, mode: Mode) -> Option<Workload> {
        let (batch, small, longest) =
            if self.chance(80) { (1, 10, 16_384) } else { (self.log_uniform(2..=65_536), 40, 1024) };
        let sizes =
            [(); 3].map(|()| if self.chance(small) { self.size(1..=63) } else { self.size(64..=longest) });
        let transposes = self.one_of(&[(35, "NN"), (35, "NT"), (20, "TN"), (10, "TT")]);
        let epilogues =
            [(10, "bias"), (6, "bias+relu"), (6, "bias+gelu"), (4, "beta"), (4, "bias+residual"), (70, "")];
        let epilogue = Epilogue::parse(self.one_of(&epilogues)).unwrap_or_default();
        Some(Workload::Product(Product { batch, transposes, epilogue, ..Product::plain(mode, sizes) }))
    }

    /// Square or cubic but for one in five.
    fn sides(&mut self) -> Vec<usize> {
        let (rank, shortest, longest) =
            self.one_of(&[(12, (1, 64, 32_768)), (76, (2, 7, 256)), (12, (3, 8, 64))]);
        let sides: Vec<usize> = (0..rank).map(|_| self.log_uniform(shortest..=longest)).collect();
        if self.chance(80) { vec![sides[0]; rank] } else { sides }
    }

    fn order(&mut self) -> Order {
        self.one_of(&[(50, Order::ChannelsFirst), (50, Order::ChannelsLast)])
    }

    fn convolution(&mut self, mode: Mode) -> Option<Workload> {
        let pass = self.one_of(&[(50, Pass::Forward), (25, Pass::InputGradient), (25, Pass::WeightGradient)]);
        let (sides, order, images) = (self.sides(), self.order(), self.log_uniform(1..=128));
        let (wide, filters) = (self.size(8..=1024), self.size(8..=1024));
        let (narrow, members) =
            (self.log_uniform(1..=4), self.one_of(&[(25, 4), (25, 8), (25, 16), (25, 32)]));
        let groups = wide.div_ceil(members);
        let [channels, filters, groups] = self.one_of(&[
            (65, [wide, filters, 1]),
            (10, [narrow, filters, 1]),
            (15, [wide; 3]),
            (10, [groups * members, groups * members, groups]),
        ]);
        let taps = self.one_of(&[(20, 1), (4, 2), (52, 3), (4, 4), (12, 5), (8, 7)]);
        let stride = self.one_of(&[(70, 1), (25, 2), (5, taps)]);
        let dilation = if self.chance(12) && stride == 1 && taps > 1 { self.log_uniform(2..=4) } else { 1 };
        let padding = if self.chance(80) && stride < taps { (taps - 1) * dilation / 2 } else { 0 };
        let [window, padding] = [taps, padding].map(|len| vec![len; sides.len()]);
        let sliding = Some(Sliding { sides, window, padding, stride, dilation }).filter(Sliding::fits)?;
        let (operand_order, result_order) = (order, order);
        let layer =
            Layer { mode, pass, images, channels, filters, groups, sliding, operand_order, result_order };
        Some(Workload::Convolution(layer))
    }

    fn pooling(&mut self, mode: Mode) -> Option<Workload> {
        let (is_max, is_gradient, order) = (self.chance(60), self.chance(40), self.order());
        let (sides, images, channels) = (self.sides(), self.log_uniform(1..=128), self.size(8..=1024));
        let [taps, stride, padding] = self.one_of(&[
            (35, [2, 2, 0]),
            (30, [3, 2, 1]),
            (15, [3, 1, 1]),
            (10, [5, 1, 2]),
            (10, [0, 1, 0]),
        ]);
        let window = if taps == 0 { sides.clone() } else { vec![taps; sides.len()] };
        let sliding = Sliding { padding: vec![padding; sides.len()], sides, window, stride, dilation: 1 };
        Some(Workload::Pooling(Pooling {
            mode: untruncated(mode),
            is_max,
            is_gradient,
            images,
            channels,
            sliding,
            order,
        }))
    }

    fn reduction(&mut self, mode: Mode) -> Option<Workload> {
        let statistic = self.one_of(&[
            (40, Statistic::Sum),
            (20, Statistic::Mean),
            (20, Statistic::Max),
            (20, Statistic::Var),
        ]);
        let [outer, inner] = [(); 2].map(|()| if self.chance(40) { 1 } else { self.size(2..=65_536) });
        let shape = [outer, self.size(2..=1 << 20), inner];
        Some(Workload::Reduction(Reduction { mode: untruncated(mode), statistic, shape }))
    }
}

/// For work that multiplies nothing.
fn untruncated(mode: Mode) -> Mode {
    if mode == Mode::Tf32 { Mode::F32 } else { mode }
}
