//! The public operations. Each validates its arguments, and then states its problem to the device.

pub mod attention;
pub mod closure;
pub mod construct;
pub mod conv;
pub mod epilogue;
pub mod explain;
pub mod filter;
mod indexing;
pub mod map;
pub mod matmul;
mod pool;
pub mod random;
pub mod reduce;
pub mod rows;
pub mod sliding;
mod sort;
pub mod window;
