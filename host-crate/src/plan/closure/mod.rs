//! Plans closures: chooses the thread tile, and lays the threads out so that neighbours touch neighbouring memory.

mod columns;
mod fold;
mod map;
mod native;
mod operands;

pub use fold::{Fold, MOST_FOLDED_AXES, reduce_or_fold};
pub use map::{Map, copy_or_cast};
