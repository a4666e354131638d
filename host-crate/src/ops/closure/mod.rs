//! Users' own functions, as closures on symbolic values.

mod call;
mod expr;
mod producer;
mod zip;

pub(super) use call::{Application, Reducing, Term};
pub use expr::{Count, Expr, IntoExpr};
pub use producer::{IndexDim, Indices, Producer, ReadOnly};
pub use zip::Zip;
