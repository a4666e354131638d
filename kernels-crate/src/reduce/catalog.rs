//! The entry points of the reductions. [`kernel`](crate::kernel) says how to read the tables.

use super::grid::{Combine, Long, Short};
use super::operators::{ArgMax, Max, Norm, Product, Sum};
use super::statistics::{LogSumExp, SumPair, Variance};
use super::{ReduceParams, ReduceTraits};
use crate::element::{Bf16, F16};
use crate::kernel::catalog;

catalog! {
    REDUCE: [Entry<ReduceParams, ReduceTraits>] for Sm52 in "reduce" {
        sum_f32_long { threads: 256, resident_blocks: 4 } = Long<Sum<f32>>;
        sum_f32_short { threads: 256, resident_blocks: 4 } = Short<Sum<f32>>;
        sum_f32_combine { threads: 256, resident_blocks: 2 } = Combine<Sum<f32>>;
        sum_f64_long { threads: 256, resident_blocks: 2 } = Long<Sum<f64>>;
        sum_f64_short { threads: 256, resident_blocks: 2 } = Short<Sum<f64>>;
        sum_f64_combine { threads: 256, resident_blocks: 2 } = Combine<Sum<f64>>;
        sum_f16_long { threads: 256, resident_blocks: 4 } = Long<Sum<F16>>;
        sum_f16_short { threads: 256, resident_blocks: 4 } = Short<Sum<F16>>;
        sum_f16_combine { threads: 256, resident_blocks: 2 } = Combine<Sum<F16>>;
        sum_bf16_long { threads: 256, resident_blocks: 4 } = Long<Sum<Bf16>>;
        sum_bf16_short { threads: 256, resident_blocks: 4 } = Short<Sum<Bf16>>;
        sum_bf16_combine { threads: 256, resident_blocks: 2 } = Combine<Sum<Bf16>>;
        sum_i32_long { threads: 256, resident_blocks: 2 } = Long<Sum<i32>>;
        sum_i32_short { threads: 256, resident_blocks: 2 } = Short<Sum<i32>>;
        sum_i32_combine { threads: 256, resident_blocks: 2 } = Combine<Sum<i32>>;
        sum_u64_combine { threads: 256, resident_blocks: 2 } = Combine<Sum<u64>>;

        product_f32_long { threads: 256, resident_blocks: 4 } = Long<Product<f32>>;
        product_f32_short { threads: 256, resident_blocks: 4 } = Short<Product<f32>>;
        product_f32_combine { threads: 256, resident_blocks: 2 } = Combine<Product<f32>>;
        product_f64_long { threads: 256, resident_blocks: 2 } = Long<Product<f64>>;
        product_f64_short { threads: 256, resident_blocks: 2 } = Short<Product<f64>>;
        product_f64_combine { threads: 256, resident_blocks: 2 } = Combine<Product<f64>>;
        product_f16_long { threads: 256, resident_blocks: 4 } = Long<Product<F16>>;
        product_f16_short { threads: 256, resident_blocks: 4 } = Short<Product<F16>>;
        product_f16_combine { threads: 256, resident_blocks: 2 } = Combine<Product<F16>>;
        product_bf16_long { threads: 256, resident_blocks: 4 } = Long<Product<Bf16>>;
        product_bf16_short { threads: 256, resident_blocks: 4 } = Short<Product<Bf16>>;
        product_bf16_combine { threads: 256, resident_blocks: 2 } = Combine<Product<Bf16>>;
        product_i32_long { threads: 256, resident_blocks: 2 } = Long<Product<i32>>;
        product_i32_short { threads: 256, resident_blocks: 2 } = Short<Product<i32>>;
        product_i32_combine { threads: 256, resident_blocks: 2 } = Combine<Product<i32>>;

        max_f32_long { threads: 256, resident_blocks: 4 } = Long<Max<f32>>;
        max_f32_short { threads: 256, resident_blocks: 4 } = Short<Max<f32>>;
        max_f32_combine { threads: 256, resident_blocks: 2 } = Combine<Max<f32>>;
        max_f64_long { threads: 256, resident_blocks: 2 } = Long<Max<f64>>;
        max_f64_short { threads: 256, resident_blocks: 2 } = Short<Max<f64>>;
        max_f64_combine { threads: 256, resident_blocks: 2 } = Combine<Max<f64>>;
        max_f16_long { threads: 256, resident_blocks: 4 } = Long<Max<F16>>;
        max_f16_short { threads: 256, resident_blocks: 4 } = Short<Max<F16>>;
        max_f16_combine { threads: 256, resident_blocks: 2 } = Combine<Max<F16>>;
        max_bf16_long { threads: 256, resident_blocks: 4 } = Long<Max<Bf16>>;
        max_bf16_short { threads: 256, resident_blocks: 4 } = Short<Max<Bf16>>;
        max_bf16_combine { threads: 256, resident_blocks: 2 } = Combine<Max<Bf16>>;
        max_i32_long { threads: 256, resident_blocks: 2 } = Long<Max<i32>>;
        max_i32_short { threads: 256, resident_blocks: 2 } = Short<Max<i32>>;
        max_i32_combine { threads: 256, resident_blocks: 2 } = Combine<Max<i32>>;

        argmax_f32_long { threads: 256, resident_blocks: 4 } = Long<ArgMax<f32>>;
        argmax_f32_short { threads: 256, resident_blocks: 4 } = Short<ArgMax<f32>>;
        argmax_f32_combine { threads: 256, resident_blocks: 2 } = Combine<ArgMax<f32>>;
        argmax_f64_long { threads: 256, resident_blocks: 2 } = Long<ArgMax<f64>>;
        argmax_f64_short { threads: 256, resident_blocks: 2 } = Short<ArgMax<f64>>;
        argmax_f64_combine { threads: 256, resident_blocks: 2 } = Combine<ArgMax<f64>>;
        argmax_f16_long { threads: 256, resident_blocks: 4 } = Long<ArgMax<F16>>;
        argmax_f16_short { threads: 256, resident_blocks: 4 } = Short<ArgMax<F16>>;
        argmax_f16_combine { threads: 256, resident_blocks: 2 } = Combine<ArgMax<F16>>;
        argmax_bf16_long { threads: 256, resident_blocks: 4 } = Long<ArgMax<Bf16>>;
        argmax_bf16_short { threads: 256, resident_blocks: 4 } = Short<ArgMax<Bf16>>;
        argmax_bf16_combine { threads: 256, resident_blocks: 2 } = Combine<ArgMax<Bf16>>;
        argmax_i32_long { threads: 256, resident_blocks: 2 } = Long<ArgMax<i32>>;
        argmax_i32_short { threads: 256, resident_blocks: 2 } = Short<ArgMax<i32>>;
        argmax_i32_combine { threads: 256, resident_blocks: 2 } = Combine<ArgMax<i32>>;

        variance_f32_long { threads: 256, resident_blocks: 3 } = Long<Variance<f32>>;
        variance_f32_short { threads: 256, resident_blocks: 3 } = Short<Variance<f32>>;
        variance_f32_combine { threads: 256, resident_blocks: 2 } = Combine<Variance<f32>>;
        variance_f64_long { threads: 256, resident_blocks: 2 } = Long<Variance<f64>>;
        variance_f64_short { threads: 256, resident_blocks: 2 } = Short<Variance<f64>>;
        variance_f64_combine { threads: 256, resident_blocks: 2 } = Combine<Variance<f64>>;
        variance_f16_long { threads: 256, resident_blocks: 3 } = Long<Variance<F16>>;
        variance_f16_short { threads: 256, resident_blocks: 3 } = Short<Variance<F16>>;
        variance_f16_combine { threads: 256, resident_blocks: 2 } = Combine<Variance<F16>>;
        variance_bf16_long { threads: 256, resident_blocks: 3 } = Long<Variance<Bf16>>;
        variance_bf16_short { threads: 256, resident_blocks: 3 } = Short<Variance<Bf16>>;
        variance_bf16_combine { threads: 256, resident_blocks: 2 } = Combine<Variance<Bf16>>;

        norm_f32_long { threads: 256, resident_blocks: 3 } = Long<Norm<f32>>;
        norm_f32_short { threads: 256, resident_blocks: 4 } = Short<Norm<f32>>;
        norm_f32_combine { threads: 256, resident_blocks: 2 } = Combine<Norm<f32>>;
        norm_f64_long { threads: 256, resident_blocks: 2 } = Long<Norm<f64>>;
        norm_f64_short { threads: 256, resident_blocks: 2 } = Short<Norm<f64>>;
        norm_f64_combine { threads: 256, resident_blocks: 2 } = Combine<Norm<f64>>;
        norm_f16_long { threads: 256, resident_blocks: 4 } = Long<Norm<F16>>;
        norm_f16_short { threads: 256, resident_blocks: 4 } = Short<Norm<F16>>;
        norm_f16_combine { threads: 256, resident_blocks: 2 } = Combine<Norm<F16>>;
        norm_bf16_long { threads: 256, resident_blocks: 4 } = Long<Norm<Bf16>>;
        norm_bf16_short { threads: 256, resident_blocks: 4 } = Short<Norm<Bf16>>;
        norm_bf16_combine { threads: 256, resident_blocks: 2 } = Combine<Norm<Bf16>>;

        logsumexp_f32_long { threads: 256, resident_blocks: 3 } = Long<LogSumExp<f32>>;
        logsumexp_f32_short { threads: 256, resident_blocks: 4 } = Short<LogSumExp<f32>>;
        logsumexp_f32_combine { threads: 256, resident_blocks: 2 } = Combine<LogSumExp<f32>>;
        logsumexp_f64_long { threads: 256, resident_blocks: 1 } = Long<LogSumExp<f64>>;
        logsumexp_f64_short { threads: 256, resident_blocks: 2 } = Short<LogSumExp<f64>>;
        logsumexp_f64_combine { threads: 256, resident_blocks: 2 } = Combine<LogSumExp<f64>>;
        logsumexp_f16_long { threads: 256, resident_blocks: 4 } = Long<LogSumExp<F16>>;
        logsumexp_f16_short { threads: 256, resident_blocks: 4 } = Short<LogSumExp<F16>>;
        logsumexp_f16_combine { threads: 256, resident_blocks: 2 } = Combine<LogSumExp<F16>>;
        logsumexp_bf16_long { threads: 256, resident_blocks: 4 } = Long<LogSumExp<Bf16>>;
        logsumexp_bf16_short { threads: 256, resident_blocks: 4 } = Short<LogSumExp<Bf16>>;
        logsumexp_bf16_combine { threads: 256, resident_blocks: 2 } = Combine<LogSumExp<Bf16>>;

        sumpair_f32_combine { threads: 256, resident_blocks: 2 } = Combine<SumPair<f32>>;
        sumpair_f64_combine { threads: 256, resident_blocks: 2 } = Combine<SumPair<f64>>;
    }
}
