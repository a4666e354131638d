//! The entry points of the row kernels. [`kernel`](crate::kernel) says how to read the tables.

use super::norm::{Normalize, NormalizeGrad};
use super::params::{RowParams, RowTraits};
use super::scan::{Scan, ScanParams, ScanTraits};
use super::softmax::{Softmax, SoftmaxGrad};
use crate::element::{Bf16, F16};
use crate::kernel::catalog;

catalog! {
    ROWS: [Entry<RowParams, RowTraits>] for Sm52 in "rows" {
        softmax_f32 { threads: 1024, resident_blocks: 1 } = Softmax<f32, 4>;
        softmax_f64 { threads: 1024, resident_blocks: 1 } = Softmax<f64, 2>;
        softmax_f16 { threads: 1024, resident_blocks: 1 } = Softmax<F16, 8>;
        softmax_bf16 { threads: 1024, resident_blocks: 1 } = Softmax<Bf16, 8>;
        softmax_f32_grad { threads: 1024, resident_blocks: 1 } = SoftmaxGrad<f32, 4>;
        softmax_f64_grad { threads: 1024, resident_blocks: 1 } = SoftmaxGrad<f64, 2>;
        softmax_f16_grad { threads: 1024, resident_blocks: 1 } = SoftmaxGrad<F16, 8>;
        softmax_bf16_grad { threads: 1024, resident_blocks: 1 } = SoftmaxGrad<Bf16, 8>;
        normalize_f32 { threads: 1024, resident_blocks: 1 } = Normalize<f32, 4>;
        normalize_f64 { threads: 1024, resident_blocks: 1 } = Normalize<f64, 2>;
        normalize_f16 { threads: 1024, resident_blocks: 1 } = Normalize<F16, 8>;
        normalize_bf16 { threads: 1024, resident_blocks: 1 } = Normalize<Bf16, 8>;
        normalize_f32_grad { threads: 1024, resident_blocks: 1 } = NormalizeGrad<f32, 4>;
        normalize_f64_grad { threads: 1024, resident_blocks: 1 } = NormalizeGrad<f64, 2>;
        normalize_f16_grad { threads: 1024, resident_blocks: 1 } = NormalizeGrad<F16, 8>;
        normalize_bf16_grad { threads: 1024, resident_blocks: 1 } = NormalizeGrad<Bf16, 8>;
    }

    /// Before sm_80, rounding to `bf16` takes five instructions.
    ROWS_SM80: [Entry<RowParams, RowTraits>] for Sm80 in "rows_sm80" {
        softmax_bf16_sm80 { threads: 1024, resident_blocks: 1 } = Softmax<Bf16, 8>;
        softmax_bf16_grad_sm80 { threads: 1024, resident_blocks: 1 } = SoftmaxGrad<Bf16, 8>;
        normalize_bf16_sm80 { threads: 1024, resident_blocks: 1 } = Normalize<Bf16, 8>;
        normalize_bf16_grad_sm80 { threads: 1024, resident_blocks: 1 } = NormalizeGrad<Bf16, 8>;
    }

    /// These can spread a row over a cluster. In `f64` that would take more registers than a thread has.
    ROWS_SM90: [Entry<RowParams, RowTraits>] for Sm90 in "rows_sm90" {
        softmax_f32_sm90 { threads: 1024, resident_blocks: 1 } = Softmax<f32, 4>;
        softmax_f16_sm90 { threads: 1024, resident_blocks: 1 } = Softmax<F16, 8>;
        softmax_bf16_sm90 { threads: 1024, resident_blocks: 1 } = Softmax<Bf16, 8>;
        softmax_f32_grad_sm90 { threads: 1024, resident_blocks: 1 } = SoftmaxGrad<f32, 4>;
        softmax_f16_grad_sm90 { threads: 1024, resident_blocks: 1 } = SoftmaxGrad<F16, 8>;
        softmax_bf16_grad_sm90 { threads: 1024, resident_blocks: 1 } = SoftmaxGrad<Bf16, 8>;
        normalize_f32_sm90 { threads: 1024, resident_blocks: 1 } = Normalize<f32, 4>;
        normalize_f16_sm90 { threads: 1024, resident_blocks: 1 } = Normalize<F16, 8>;
        normalize_bf16_sm90 { threads: 1024, resident_blocks: 1 } = Normalize<Bf16, 8>;
        normalize_f32_grad_sm90 { threads: 1024, resident_blocks: 1 } = NormalizeGrad<f32, 4>;
        normalize_f16_grad_sm90 { threads: 1024, resident_blocks: 1 } = NormalizeGrad<F16, 8>;
        normalize_bf16_grad_sm90 { threads: 1024, resident_blocks: 1 } = NormalizeGrad<Bf16, 8>;
    }

    SCAN: [Entry<ScanParams, ScanTraits>] for Sm52 in "scan" {
        cumsum_f32 { threads: 512, resident_blocks: 2 } = Scan<f32, 4, false>;
        cumsum_f64 { threads: 512, resident_blocks: 1 } = Scan<f64, 2, false>;
        cumsum_f16 { threads: 512, resident_blocks: 1 } = Scan<F16, 8, false>;
        cumsum_bf16 { threads: 512, resident_blocks: 1 } = Scan<Bf16, 8, false>;
        cumsum_i32 { threads: 512, resident_blocks: 1 } = Scan<i32, 4, false>;
        cumsum_u64 { threads: 512, resident_blocks: 1 } = Scan<u64, 2, false>;
        cumprod_f32 { threads: 512, resident_blocks: 2 } = Scan<f32, 4, true>;
        cumprod_f64 { threads: 512, resident_blocks: 1 } = Scan<f64, 2, true>;
        cumprod_f16 { threads: 512, resident_blocks: 1 } = Scan<F16, 8, true>;
        cumprod_bf16 { threads: 512, resident_blocks: 1 } = Scan<Bf16, 8, true>;
        cumprod_i32 { threads: 512, resident_blocks: 1 } = Scan<i32, 4, true>;
        cumprod_u64 { threads: 512, resident_blocks: 1 } = Scan<u64, 2, true>;
    }
}
