//! Reads and writes at places that an array of *ids* names.
//!
//! Nothing here depends on the order in which threads run. Of several writes to one place, the one with the highest
//! position [claims](ids::Task::Claim) it, by an atomic maximum. Additions to one place are [sorted together](add), and
//! summed in a fixed order.

pub mod add;
pub mod catalog;
pub mod ids;
pub mod transfer;
