//! Sliding windows over one to three spatial axes. Fewer axes are three with leading extents of 1.

pub mod col2im;
pub mod im2col;
pub mod window;
