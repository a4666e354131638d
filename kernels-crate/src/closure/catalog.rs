//! The entry points of the skeletons. [`kernel`](crate::kernel) says how to read the tables.

use super::columns::{Columns, ColumnsParams};
use super::fold::{Fold, FoldParams, LANES};
use super::map::{Map, MapParams};
use crate::element::{Bf16, F16};
use crate::kernel::catalog;
use crate::reduce::operators::{ArgMax, Max, Norm, Product, Sum};
use crate::reduce::statistics::{LogSumExp, SumPair, Variance};
use crate::reduce::ReduceTraits;

catalog! {
    MAP: [Entry<MapParams, ()>] for Sm52 in "skeletons" {
        map { threads: 256, resident_blocks: 2 } = Map;
    }

    /// By the type of the closure's value.
    FOLD: [Entry<FoldParams, ReduceTraits>] for Sm52 in "skeletons" {
        fold_sum_f32 { threads: 256, resident_blocks: 2 } = Fold<Sum<f32>>;
        fold_sum_f64 { threads: 256, resident_blocks: 2 } = Fold<Sum<f64>>;
        fold_sum_f16 { threads: 256, resident_blocks: 2 } = Fold<Sum<F16>>;
        fold_sum_bf16 { threads: 256, resident_blocks: 2 } = Fold<Sum<Bf16>>;
        fold_sum_i32 { threads: 256, resident_blocks: 2 } = Fold<Sum<i32>>;
        fold_sum_u64 { threads: 256, resident_blocks: 2 } = Fold<Sum<u64>>;

        fold_product_f32 { threads: 256, resident_blocks: 2 } = Fold<Product<f32>>;
        fold_product_f64 { threads: 256, resident_blocks: 2 } = Fold<Product<f64>>;
        fold_product_f16 { threads: 256, resident_blocks: 2 } = Fold<Product<F16>>;
        fold_product_bf16 { threads: 256, resident_blocks: 2 } = Fold<Product<Bf16>>;
        fold_product_i32 { threads: 256, resident_blocks: 2 } = Fold<Product<i32>>;

        fold_max_f32 { threads: 256, resident_blocks: 2 } = Fold<Max<f32>>;
        fold_max_f64 { threads: 256, resident_blocks: 2 } = Fold<Max<f64>>;
        fold_max_f16 { threads: 256, resident_blocks: 2 } = Fold<Max<F16>>;
        fold_max_bf16 { threads: 256, resident_blocks: 2 } = Fold<Max<Bf16>>;
        fold_max_i32 { threads: 256, resident_blocks: 2 } = Fold<Max<i32>>;

        fold_argmax_f32 { threads: 256, resident_blocks: 2 } = Fold<ArgMax<f32>>;
        fold_argmax_f64 { threads: 256, resident_blocks: 2 } = Fold<ArgMax<f64>>;
        fold_argmax_f16 { threads: 256, resident_blocks: 2 } = Fold<ArgMax<F16>>;
        fold_argmax_bf16 { threads: 256, resident_blocks: 2 } = Fold<ArgMax<Bf16>>;
        fold_argmax_i32 { threads: 256, resident_blocks: 2 } = Fold<ArgMax<i32>>;

        fold_variance_f32 { threads: 256, resident_blocks: 2 } = Fold<Variance<f32>>;
        fold_variance_f64 { threads: 256, resident_blocks: 2 } = Fold<Variance<f64>>;
        fold_variance_f16 { threads: 256, resident_blocks: 2 } = Fold<Variance<F16>>;
        fold_variance_bf16 { threads: 256, resident_blocks: 2 } = Fold<Variance<Bf16>>;

        fold_norm_f32 { threads: 256, resident_blocks: 2 } = Fold<Norm<f32>>;
        fold_norm_f64 { threads: 256, resident_blocks: 2 } = Fold<Norm<f64>>;
        fold_norm_f16 { threads: 256, resident_blocks: 2 } = Fold<Norm<F16>>;
        fold_norm_bf16 { threads: 256, resident_blocks: 2 } = Fold<Norm<Bf16>>;

        fold_sumpair_f32 { threads: 256, resident_blocks: 2 } = Fold<SumPair<f32>, { 2 * LANES }>;
        fold_sumpair_f64 { threads: 256, resident_blocks: 2 } = Fold<SumPair<f64>, { 2 * LANES }>;
    }

    /// For any type that is held in `f32`.
    COLUMNS: [Entry<ColumnsParams, ReduceTraits>] for Sm52 in "skeletons" {
        columns_sum { threads: 256, resident_blocks: 2 } = Columns<Sum<f32>, 1>;
        columns_sumpair { threads: 256, resident_blocks: 2 } = Columns<SumPair<f32>, 2>;
        columns_variance { threads: 256, resident_blocks: 2 } = Columns<Variance<f32>, 1>;
        columns_logsumexp { threads: 256, resident_blocks: 2 } = Columns<LogSumExp<f32>, 1>;
    }
}
