//! What lies beyond the edge of an input.

use crate::index::FastDivmod64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Extension {
    /// `k k | a b c | k k`.
    Constant,
    /// `a a | a b c | c c`.
    Nearest,
    /// `b a | a b c | c b`.
    Reflect,
    /// `c b | a b c | b a`.
    Mirror,
    /// `b c | a b c | a b`.
    Wrap,
}

/// The border of one axis.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Border {
    extension: Extension,
    pixels: u64,
    period: FastDivmod64,
    /// On the way back within a period, a pixel and its source add up to this.
    fold: u64,
}

impl Border {
    /// For the host. Only a constant border can have no `pixels`.
    pub fn new(extension: Extension, pixels: u64) -> Self {
        let (period, fold) = match extension {
            Extension::Reflect => (2 * pixels, 2 * pixels - 1),
            Extension::Mirror => (2 * pixels - 2, 2 * pixels - 2),
            _ => (pixels, 0),
        };
        Self { extension, pixels, period: FastDivmod64::new(period.max(1)), fold }
    }

    /// The pixel of the input that stands at `pixel`, unless the constant does.
    #[inline(always)]
    pub fn source(&self, pixel: i64) -> Option<u64> {
        if (pixel as u64) < self.pixels {
            return Some(pixel as u64);
        }
        match self.extension {
            Extension::Constant => None,
            Extension::Nearest => Some(if pixel < 0 { 0 } else { self.pixels - 1 }),
            _ => {
                let within = self.period.divmod(if pixel < 0 { !pixel } else { pixel } as u64).1;
                let within = if pixel < 0 { self.period.get() - 1 - within } else { within };
                Some(if within < self.pixels { within } else { self.fold - within })
            }
        }
    }
}
