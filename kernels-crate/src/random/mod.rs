//! Random numbers from a counter-based generator. Each is a function of the seed, the call and its place in the array,
//! so it does not depend on how the work is shared among threads.

pub mod catalog;
pub mod draw;
pub mod philox;
