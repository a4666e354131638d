//! Sliding windows over one to three spatial axes. Fewer axes are three with leading extents of 1.

pub mod col2im;
pub mod direct;
pub mod geometry;
pub mod im2col;
pub mod implicit;
pub mod pool;
pub mod window;
