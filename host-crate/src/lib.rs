//! Matrix products, convolutions and reductions for [`ndarray`], on NVIDIA GPUs, with every kernel written
//! in Rust. At run time it needs the driver and nothing else. With no GPU, the same program runs on the CPU.
//!
//! ```
//! use warpfold::{Device, ndarray::array};
//!
//! let device = Device::auto()?;
//! let a = device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]])?;
//! let gram = a.t().dot(&a)?;
//! assert_eq!(gram.to_host()?, array![[10.0, 14.0], [14.0, 20.0]]);
//! assert_eq!(gram.sum()?, 58.0);
//! # Ok::<(), warpfold::Error>(())
//! ```
//!
//! A [`Device`] holds [`DeviceArray`]s, whose views are free. [`Matmul`], [`Conv`], [`Window`], [`Filter`], [`Reduce`],
//! [`Normalize`] and [`Attention`] take any view as input, and any mutable view as output. Work is queued in order, and reading a
//! result waits for it. [`mapv`](DeviceArrayBase::mapv) and [`Zip`] run your own closures, each as one kernel. Arrays
//! also have [element-wise](Argument) methods, [softmax](DeviceArrayBase::softmax), [indexing](DeviceArrayBase::take),
//! [scans](DeviceArrayBase::cumsum) and [sorting](DeviceArrayBase::sort_axis). [`Random`] fills them, [`Solver`] solves
//! linear systems, and [`Device::record`] turns a sequence of calls into a [`Graph`].

mod array;
mod device;
mod element;
mod error;
mod expr;
mod layout;
mod native;
mod ops;
mod plan;
mod solver;
#[doc(hidden)]
pub mod testing;

pub use array::{
    Data, DataMut, DeviceArray, DeviceArrayBase, DeviceConstant, DeviceCow, DeviceView, DeviceViewMut,
    ForeignWork, MultiSlice, Views,
};
pub use device::{Architecture, Device, DeviceInfo, DeviceOptions, Graph};
pub use element::{
    Element, Float, Id, Integer, Number, OutputOf, Real, Summand, Widen, compare, from_f64, to_f64,
};
pub use error::{Error, Memory, Result};
pub use ops::attention::Attention;
pub use ops::closure::{Count, Expr, IndexDim, Indices, IntoExpr, Producer, ReadOnly, Zip};
pub use ops::construct::{concatenate, concatenate_into, stack, stack_into};
pub use ops::conv::{Algorithm, Conv};
pub use ops::epilogue::{Activation, Fused, Precision};
pub use ops::explain::{Bound, Explanation, KernelLaunch};
pub use ops::filter::{Border, Filter};
pub use ops::map::Argument;
pub use ops::matmul::{BroadcastDim, DotDim, Matmul, ProductDim};
pub use ops::random::Random;
pub use ops::reduce::{Reduce, reduction};
pub use ops::rows::{Normalize, NormalizeGrad, Statistics};
pub use ops::sliding::{Padding, PerAxis};
pub use ops::window::Window;
pub use solver::{Failure, Fit, Method, Progress, Solution, Solver};
pub use {half, ndarray};

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
