//! The entry points of the solver. [`kernel`](crate::kernel) says how to read the tables.

use super::control::{Control, ControlParams};
use super::residual::{Residual, ResidualParams};
use super::sweep::{Sweep, SweepParams};
use crate::element::DType;
use crate::kernel::catalog;

catalog! {
    /// The number is the elements in 16 bytes.
    SWEEP: [Entry<SweepParams, DType>] for Sm52 in "solver" {
        sweep_f32 { threads: 512, resident_blocks: 1 } = Sweep<f32, 4>;
        sweep_f64 { threads: 512, resident_blocks: 1 } = Sweep<f64, 2>;
    }

    RESIDUAL: [Entry<ResidualParams, DType>] for Sm52 in "solver" {
        residual_f32 { threads: 256, resident_blocks: 4 } = Residual<f32>;
        residual_f64 { threads: 256, resident_blocks: 3 } = Residual<f64>;
    }

    CONTROL: [Entry<ControlParams, DType>] for Sm52 in "solver" {
        control_f32 { threads: 1, resident_blocks: 1 } = Control<f32>;
        control_f64 { threads: 1, resident_blocks: 1 } = Control<f64>;
    }
}
