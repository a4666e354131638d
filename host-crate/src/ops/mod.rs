//! The public operations. Each validates its arguments, and then hands the device a function that plans it.

pub mod conv;
mod copy;
pub mod epilogue;
pub mod explain;
pub mod filter;
pub mod map;
pub mod matmul;
mod pool;
pub mod reduce;
pub mod sliding;
pub mod window;
