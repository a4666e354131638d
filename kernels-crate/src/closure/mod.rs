//! The parts from which the host builds a kernel for a user's closure.
//!
//! A *skeleton* is a whole kernel but for one *slot*. It finds a thread's place in the arrays, and hands that to the
//! slot. A *primitive* is a small function on registers: a load, an addition, a sine. The host traces the closure, and
//! fills the slot with a list of primitives, the *body*, that loads a [thread tile](slot), computes and stores.
//!
//! ```text
//!   skeleton (map, fold)    addresses,    body: load load .. unpack unpack .. mul add sin .. pack .. store
//!   thread -> thread tile   strides --->
//!                           <--- terms    (only reductions take values back)
//! ```
//!
//! On a GPU each part is compiled to PTX on its own, and the host pastes the primitives' text into the slot. They
//! cannot be calls, since `ptxas` inlines none, and a call for each operation costs up to five sixths of the bandwidth.
//! On the CPU device the slot [interprets](interpreter) the same list, and calls the same functions.

pub mod catalog;
pub mod columns;
pub mod fold;
#[cfg(not(target_os = "cuda"))]
pub mod interpreter;
pub mod map;
pub mod primitives;
mod register;
pub mod slot;
