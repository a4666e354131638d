//! The operand types of the tensor cores, and the descriptions of memory that TMA and `wgmma` read.

/// What an `mma` or `wgmma` multiplies. Each instruction covers 32 bytes of k.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum MmaType {
    F16,
    Bf16,
    Tf32,
    F64,
}

impl MmaType {
    pub const fn bytes(self) -> u32 {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::Tf32 => 4,
            Self::F64 => 8,
        }
    }
}

/// An array, fastest axis first, that TMA moves in boxes. A tiled map has four axes, and a box lies along the first
/// two. An im2col map has channels, one to three spatial axes and images, and a box has a line for each window.
///
/// The host fills this in, and the emulator reads it as it is. For a GPU, the driver rewrites it in the
/// hardware's own format just before the launch.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub struct TensorMap {
    /// A multiple of 16, as are the strides. 0 marks a map that is not used.
    pub address: u64,
    pub extents: [u64; 5],
    /// In bytes, for the axes after the first, which is contiguous.
    pub strides: [u64; 4],
    /// A box's extents. Its lines are 64 or 128 bytes, and lie in shared memory with the [`swizzle`] of that width.
    pub tile: [u32; 2],
    pub element_bytes: u32,
    /// 1 if `f32` elements are rounded to TF32 as they load. Not a `bool`, so that any bits make a map.
    pub round_to_tf32: u32,
    /// 0 for a tiled map.
    pub spatial_axes: u32,
    /// On each spatial axis, the corners of the windows run from `lower` to the last pixel plus `upper`, by `steps`.
    pub lower: [i16; 3],
    pub upper: [i16; 3],
    pub steps: [u8; 3],
}

impl TensorMap {
    /// The most pixels from one window to the next.
    pub const LONGEST_STEP: u64 = 8;

    /// The bits for each axis of an im2col map's signed `lower` and `upper`, and of a copy's unsigned tap.
    pub const fn coordinate_bits(spatial_axes: u32) -> u32 {
        16 / spatial_axes
    }
}

/// The first element of a copy through an im2col map. Coordinates are z, y and x, of which the map has the last few.
#[derive(Clone, Copy, Debug)]
pub struct WindowStart {
    pub channel: i32,
    pub image: i32,
    /// Of the first window.
    pub corner: [i32; 3],
    /// From each window's corner.
    pub tap: [i32; 3],
}

/// Where a byte lies in shared memory that holds lines of 64 or 128 bytes. Each line's 16-byte pieces are
/// permuted, so that one piece from each of eight lines covers all the banks.
#[inline(always)]
pub const fn swizzle(address: u32, line_bytes: u32) -> u32 {
    address ^ (address >> 3 & (line_bytes - 16))
}

/// The values of `wgmma`'s transpose flag.
pub const K_MAJOR: u32 = 0;
pub const MN_MAJOR: u32 = 1;

/// A `wgmma` operand in shared memory: swizzled lines, in groups of eight that follow each other.
#[derive(Clone, Copy)]
pub struct Descriptor(pub u64);

impl Descriptor {
    /// For an MN-major operand, `chunk_bytes` is the distance from one line's worth of rows to the next.
    #[inline(always)]
    pub fn new(address: u32, line_bytes: u32, chunk_bytes: u32) -> Self {
        let mode: u64 = if line_bytes == 128 { 1 } else { 2 };
        let low = (address & 0x3ffff) >> 4 | chunk_bytes >> 4 << 16;
        Self(low as u64 | (8 * line_bytes as u64) >> 4 << 32 | mode << 62)
    }

    /// The same operand `bytes` further on. Only the low word changes.
    #[inline(always)]
    pub fn advanced(self, bytes: u32) -> Self {
        Self(self.0 & !0xffff_ffff | (self.0 as u32 + (bytes >> 4)) as u64)
    }
}
