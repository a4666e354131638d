//! The entry points of random numbers. [`kernel`](crate::kernel) says how to read the tables.

use super::draw::{Draw, DrawParams};
use crate::element::{Bf16, DType, F16};
use crate::kernel::catalog;

catalog! {
    DRAW: [Entry<DrawParams, DType>] for Sm52 in "random" {
        draw_f32 { threads: 256, resident_blocks: 4 } = Draw<f32, 4, 24>;
        draw_f64 { threads: 256, resident_blocks: 4 } = Draw<f64, 2, 53>;
        draw_f16 { threads: 256, resident_blocks: 4 } = Draw<F16, 4, 11>;
        draw_bf16 { threads: 256, resident_blocks: 4 } = Draw<Bf16, 4, 8>;
    }
}
