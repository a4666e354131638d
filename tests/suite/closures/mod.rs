//! Closures: `mapv`, `Zip` and `Expr`.

pub mod folds;
mod functions;
mod layouts;
mod limits;
mod same_text;
mod trees;

pub use layouts::digits;
