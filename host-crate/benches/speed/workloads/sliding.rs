//! What convolutions and pooling share: images in a memory order, and a window that slides over them.

use super::{Stored, parse_lengths, show_lengths};

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    ChannelsFirst,
    ChannelsLast,
}

impl Order {
    pub const ALL: [Self; 2] = [Self::ChannelsFirst, Self::ChannelsLast];

    /// Such as `NCHW` or `NWC`, for so many spatial axes.
    pub fn name(self, rank: usize) -> String {
        let spatial = &"DHW"[3 - rank..];
        if self == Self::ChannelsFirst { format!("NC{spatial}") } else { format!("N{spatial}C") }
    }

    /// The order and the spatial axes that a name stands for.
    pub fn named(name: &str) -> Option<(Self, usize)> {
        let rank = name.len().checked_sub(2).filter(|rank| (1..=3).contains(rank))?;
        Some((Self::ALL.into_iter().find(|order| order.name(rank) == name)?, rank))
    }

    pub fn store(self, shape: &[usize]) -> Stored {
        let mut stored = Stored::row_major(shape);
        if self == Self::ChannelsLast {
            stored.shape[1..].rotate_left(1);
            stored.axes[1..].rotate_right(1);
        }
        stored
    }
}

/// Each list has a length for each spatial axis.
#[derive(Clone)]
pub struct Sliding {
    pub sides: Vec<usize>,
    pub window: Vec<usize>,
    pub padding: Vec<usize>,
    pub stride: usize,
    pub dilation: usize,
}

impl Sliding {
    /// One length stands for the same on every axis. `None` if the window does not fit.
    pub fn parse(rank: usize, [sides, window, stride, padding, dilation]: [&str; 5]) -> Option<Self> {
        let per_axis = |text| {
            let lengths = parse_lengths(text)?;
            Some(if lengths.len() == 1 { lengths.repeat(rank) } else { lengths })
                .filter(|all| all.len() == rank)
        };
        let (sides, window, padding) = (per_axis(sides)?, per_axis(window)?, per_axis(padding)?);
        Some(Self { sides, window, padding, stride: stride.parse().ok()?, dilation: dilation.parse().ok()? })
            .filter(Self::fits)
    }

    /// Its sides, window and padding, as [`Self::parse`] reads them.
    pub fn show(&self) -> [String; 3] {
        [&self.sides, &self.window, &self.padding].map(|lengths| {
            let is_even = lengths.iter().all(|len| *len == lengths[0]);
            show_lengths(if is_even { &lengths[..1] } else { lengths })
        })
    }

    pub fn rank(&self) -> usize {
        self.sides.len()
    }

    /// The pixels that a window can move along an axis.
    fn travel(&self, axis: usize) -> Option<usize> {
        let span = self.window[axis].checked_sub(1)? * self.dilation + 1;
        (self.sides[axis] + 2 * self.padding[axis]).checked_sub(span)
    }

    pub fn fits(&self) -> bool {
        self.stride > 0 && (0..self.rank()).all(|axis| self.travel(axis).is_some())
    }

    pub fn out_sides(&self) -> Vec<usize> {
        (0..self.rank()).map(|axis| self.travel(axis).expect("the window fits") / self.stride + 1).collect()
    }

    /// The input pixel under a tap of the window at an output pixel, unless that is padding.
    pub fn pixel(&self, out_pixel: &[usize], tap: &[usize]) -> Option<Vec<usize>> {
        let along = |axis: usize| {
            let padded = out_pixel[axis] * self.stride + tap[axis] * self.dilation;
            padded.checked_sub(self.padding[axis]).filter(|&pixel| pixel < self.sides[axis])
        };
        (0..self.rank()).map(along).collect()
    }

    /// The output pixel whose window has a tap on an input pixel, if there is one.
    pub fn out_pixel(&self, pixel: &[usize], tap: &[usize]) -> Option<Vec<usize>> {
        let along = |axis: usize| {
            let travel = (pixel[axis] + self.padding[axis]).checked_sub(tap[axis] * self.dilation)?;
            (travel % self.stride == 0 && Some(travel) <= self.travel(axis)).then(|| travel / self.stride)
        };
        (0..self.rank()).map(along).collect()
    }
}
