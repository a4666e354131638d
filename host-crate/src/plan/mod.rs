//! The planner: from a [`Problem`] to a [`Program`], which is a list of launches.
//!
//! Planning is pure. It calls no driver, times nothing, and sees neither addresses nor the caller's numbers: see
//! [`slots`]. So the same problem always gets the same program. Problems have been validated, and their outputs are not
//! empty.
//!
//! Each module uses only those that are listed before it.

// What a device is, and how long work takes on it.
pub mod calibration;

pub mod properties;

pub mod model;

// What a plan is made of.
pub mod slots;

pub mod repack;

pub mod program;

pub mod watchdog;

pub mod builder;

mod chunking;

// The operations that memory bounds.
pub mod copy;

mod many_axes;

pub mod reduce;

pub mod closure;

pub mod rows;

pub mod sort;

pub mod indexing;

pub mod random;

pub mod geometry;

mod planes;

pub mod window;

pub mod pool;

pub mod solver;

// What products and convolutions share.
pub mod product;

pub mod outputs;

mod chains;

mod split_k;

// Products, and what is made of them.
pub mod gemm;

pub mod matmul;

pub mod conv;

pub mod attention;

mod problem;

pub use builder::{Cluster, Plan, Planned, Preference};
pub use problem::Problem;
pub use program::Program;
pub use properties::DeviceProperties;
