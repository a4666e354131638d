//! Sets of bytes: those that a launch has loaded through the read-only cache, and those of a scratch that are written.

use crate::Region;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Memory that holds nothing until a launch stores there. To load any other byte of it is a fault, as it is to
/// `compute-sanitizer`'s `initcheck`, even if the value is never used.
#[derive(Clone, Debug)]
pub struct Scratch {
    pub(crate) written: Arc<Footprint>,
}

impl Scratch {
    /// None of it is written yet.
    pub fn new(region: Region) -> Self {
        Self { written: Arc::new(Footprint::new(region)) }
    }
}

/// A bit for each byte of a writable region. Most sets stay empty, and need no bits.
#[derive(Debug)]
pub(crate) struct Footprint {
    region: Region,
    vectors: OnceLock<Box<[AtomicU16]>>,
}

impl Footprint {
    pub fn new(region: Region) -> Self {
        Self { region, vectors: OnceLock::new() }
    }

    /// The memory that the bits of `region` take, once they are needed.
    pub fn bytes(region: Region) -> usize {
        Self::vectors(region).saturating_mul(size_of::<AtomicU16>())
    }

    /// A region that is not aligned has part of a vector at each end.
    fn vectors(region: Region) -> usize {
        usize::try_from(region.bytes / 16 + 2).unwrap_or(usize::MAX)
    }

    /// The 16-byte vector that an aligned access lies in, and its bytes there, if it is in this region.
    #[inline]
    fn locate(&self, address: u64, bytes: usize) -> Option<(usize, u16)> {
        let mask = (((1u32 << bytes.min(16)) - 1) << (address % 16)) as u16;
        let vector = || (address / 16 - self.region.address / 16) as usize;
        (address.wrapping_sub(self.region.address) < self.region.bytes).then(|| (vector(), mask))
    }

    #[inline]
    pub fn add(&self, address: u64, bytes: usize) {
        let Some((vector, mask)) = self.locate(address, bytes) else { return };
        let blank = || (0..Self::vectors(self.region)).map(|_| AtomicU16::new(0)).collect();
        let bits = &self.vectors.get_or_init(blank)[vector];
        if bits.load(Relaxed) & mask != mask {
            bits.fetch_or(mask, Relaxed);
        }
    }

    /// Whether an access is in this region, and has a byte that is not in the set.
    #[inline]
    pub fn lacks(&self, address: u64, bytes: usize) -> bool {
        self.locate(address, bytes).is_some_and(|(vector, mask)| {
            self.vectors.get().is_none_or(|vectors| vectors[vector].load(Relaxed) & mask != mask)
        })
    }

    #[inline]
    pub fn overlaps(&self, address: u64, bytes: usize) -> bool {
        self.vectors.get().is_some_and(|vectors| {
            self.locate(address, bytes)
                .is_some_and(|(vector, mask)| vectors[vector].load(Relaxed) & mask != 0)
        })
    }
}
