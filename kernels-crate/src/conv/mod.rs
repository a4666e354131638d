//! Convolution, pooling and im2col, over one to three spatial axes. Fewer axes are three with leading extents of 1.
//!
//! An *output pixel* is one placement of the filter, or window. A *tap* is one element of the filter, and an *input
//! pixel* is what lies under a tap. [`geometry`] relates the three.

pub mod catalog;
pub mod direct;
pub mod geometry;
pub mod im2col;
pub mod implicit;
pub mod window;

/// The six axes of a convolution's arrays.
///
/// | | 0 | 1 | 2 | 3, 4, 5 |
/// |---|---|---|---|---|
/// | Input | `IMAGE` | `GROUP` | `CHANNEL` | `Z`, `Y`, `X` |
/// | Filters | `FILTER` | `GROUP` | `CHANNEL` | `Z`, `Y`, `X` |
/// | Output | `IMAGE` | `GROUP` | `CHANNEL`, one for each filter | `Z`, `Y`, `X` |
///
/// Channels and filters are counted within their group.
pub mod axis {
    pub const IMAGE: usize = 0;
    pub const FILTER: usize = 0;
    pub const GROUP: usize = 1;
    pub const CHANNEL: usize = 2;
    pub const Z: usize = 3;
    pub const Y: usize = 4;
    pub const X: usize = 5;
    pub const SPATIAL: [usize; 3] = [Z, Y, X];
    pub const COUNT: usize = 6;
}
