//! Parts that tiled kernels of any family are built from.
//!
//! | Module | Holds |
//! |---|---|
//! | [`pipeline`] | The stages between a producer that loads and the consumers that multiply |
//! | [`cluster`] | The blocks that share their loads |
//! | [`shared`] | A swizzled tile in shared memory, as TMA and `wgmma` see it |
//! | [`register`] | A warp's tile in the layout of the tensor cores' accumulators, and its rows |
//! | [`walk`] | The coordinates of an input's windows |

pub mod cluster;
pub mod pipeline;
pub mod register;
pub mod shared;
pub mod walk;
