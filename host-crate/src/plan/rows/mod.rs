//! Plans softmax, the norms and scans.
//!
//! Where a row fits in shared memory, one [resident](resident) kernel reads it once. Otherwise softmax and the norms
//! take two passes: a reduction finds each row's statistics, and a closure applies them.

mod arrays;
mod grouping;
mod norm;
mod norm_grad;
mod resident;
mod scan;
mod softmax;

pub use arrays::{Rows, Symbols};
pub use norm::{NormNumbers, Normalize};
pub use norm_grad::NormalizeGrad;
pub use scan::Scan;
pub use softmax::{Softmax, SoftmaxPass};
