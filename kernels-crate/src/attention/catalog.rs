//! The entry points of attention. [`kernel`](crate::kernel) says how to read the tables.

use super::ampere::Ampere;
use super::hopper::Hopper;
use super::merge::{Merge, MergeParams};
use super::params::{AttentionParams, HopperAttentionParams};
use super::AttentionTraits;
use crate::element::{Bf16, DType, F16};
use crate::gemm::format::{Bf16x2, Bf16x3};
use crate::kernel::catalog;

catalog! {
    /// By format, head size, consumers, keys in a block, stages of queries, and stages of keys and of values.
    HOPPER: [Entry<HopperAttentionParams, AttentionTraits>] for Sm90 in "attention_sm90" {
        attend_f16_32_sm90 { threads: 384, resident_blocks: 1 } = Hopper<F16, 32, 2, 128, 2, 4>;
        attend_f16_64_sm90 { threads: 384, resident_blocks: 1 } = Hopper<F16, 64, 2, 128, 2, 4>;
        attend_f16_64_tall_sm90 { threads: 512, resident_blocks: 1 } = Hopper<F16, 64, 3, 128, 2, 4>;
        attend_f16_128_sm90 { threads: 384, resident_blocks: 1 } = Hopper<F16, 128, 2, 128, 2, 2>;
        attend_f16_256_sm90 { threads: 384, resident_blocks: 1 } = Hopper<F16, 256, 2, 64, 1, 2>;
        attend_bf16_32_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16, 32, 2, 128, 2, 4>;
        attend_bf16_64_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16, 64, 2, 128, 2, 4>;
        attend_bf16_64_tall_sm90 { threads: 512, resident_blocks: 1 } = Hopper<Bf16, 64, 3, 128, 2, 4>;
        attend_bf16_128_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16, 128, 2, 128, 2, 2>;
        attend_bf16_256_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16, 256, 2, 64, 1, 2>;
        attend_tf32_32_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16x2, 32, 2, 128, 2, 2>;
        attend_tf32_64_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16x2, 64, 2, 128, 2, 2>;
        attend_tf32_128_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16x2, 128, 2, 64, 1, 2>;
        attend_f32_32_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16x3, 32, 2, 128, 2, 2>;
        attend_f32_64_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16x3, 64, 2, 128, 2, 1>;
        attend_f32_128_sm90 { threads: 384, resident_blocks: 1 } = Hopper<Bf16x3, 128, 2, 64, 1, 1>;
    }

    /// By format, head size, keys in a block, and each warp's tiles of 16 rows.
    AMPERE: [Entry<AttentionParams, AttentionTraits>] for Sm80 in "attention_sm80" {
        attend_f16_32_sm80 { threads: 128, resident_blocks: 3 } = Ampere<F16, 32, 64, 2>;
        attend_f16_64_sm80 { threads: 128, resident_blocks: 2 } = Ampere<F16, 64, 64, 2>;
        attend_f16_128_sm80 { threads: 128, resident_blocks: 2 } = Ampere<F16, 128, 48, 2>;
        attend_f16_256_sm80 { threads: 128, resident_blocks: 2 } = Ampere<F16, 256, 64, 1>;
        attend_bf16_32_sm80 { threads: 128, resident_blocks: 3 } = Ampere<Bf16, 32, 64, 2>;
        attend_bf16_64_sm80 { threads: 128, resident_blocks: 2 } = Ampere<Bf16, 64, 64, 2>;
        attend_bf16_128_sm80 { threads: 128, resident_blocks: 2 } = Ampere<Bf16, 128, 48, 2>;
        attend_bf16_256_sm80 { threads: 128, resident_blocks: 2 } = Ampere<Bf16, 256, 64, 1>;
        attend_tf32_64_sm80 { threads: 128, resident_blocks: 2 } = Ampere<Bf16x2, 64, 64, 2>;
        attend_tf32_128_sm80 { threads: 128, resident_blocks: 2 } = Ampere<Bf16x2, 128, 32, 1>;
    }

    MERGE: [Entry<MergeParams, DType>] for Sm80 in "attention_sm80" {
        merge_f16_sm80 { threads: 128, resident_blocks: 8 } = Merge<F16>;
        merge_bf16_sm80 { threads: 128, resident_blocks: 8 } = Merge<Bf16>;
        merge_f32_sm80 { threads: 128, resident_blocks: 8 } = Merge<f32>;
    }
}
