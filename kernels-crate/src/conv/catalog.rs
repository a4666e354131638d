//! The entry points of convolutions, pooling and im2col. [`kernel`](crate::kernel) says how to read the tables.

use super::direct::grouped::{grouped, GroupedParams, GroupedTraits};
use super::direct::tiled::params::TiledParams;
use super::direct::tiled::{tiled, TiledTraits};
use super::im2col::{Im2col, Im2colParams};
use super::implicit::narrow::Narrow;
use super::implicit::{Implicit, ImplicitParams};
use super::window::pool::Pool;
use super::window::spread::Spread;
use super::window::taps::{Taps, TapsParams, TapsTraits};
use super::window::{WindowParams, WindowTraits};
use crate::element::{Bf16, F16};
use crate::gemm::fma::fma;
use crate::gemm::format::{Bf16x3, Tf32};
use crate::gemm::mma::mma;
use crate::gemm::{GemmTraits, SIDE_A, SIDE_B};
use crate::kernel::catalog;

catalog! {
    TILED: [Entry<TiledParams, TiledTraits>] for Sm52 in "direct" {
        tiled_f32_rows { threads: 128, resident_blocks: 4 } =
            tiled! { element: f32, width: 20, lines: 3, by_filter: false, in_flight: 9 };
        tiled_f32_3_filters { threads: 128, resident_blocks: 4 } =
            tiled! { element: f32, width: 12, lines: 3, by_filter: true, in_flight: 6 };
        tiled_f32_6_filters { threads: 128, resident_blocks: 2 } =
            tiled! { element: f32, width: 20, lines: 6, by_filter: true, in_flight: 4 };
        tiled_f64_rows { threads: 128, resident_blocks: 3 } =
            tiled! { element: f64, width: 12, lines: 3, by_filter: false, in_flight: 4 };
        tiled_f16_rows { threads: 128, resident_blocks: 4 } =
            tiled! { element: F16, width: 20, lines: 3, by_filter: false, in_flight: 9 };
        tiled_bf16_rows { threads: 128, resident_blocks: 4 } =
            tiled! { element: Bf16, width: 20, lines: 3, by_filter: false, in_flight: 9 };
    }

    GROUPED: [Entry<GroupedParams, GroupedTraits>] for Sm52 in "direct" {
        grouped_f32 { threads: 256, resident_blocks: 2 } =
            grouped! { element: f32, width: 8, threads: 256, mixes: false };
        grouped_f64 { threads: 256, resident_blocks: 1 } =
            grouped! { element: f64, width: 4, threads: 256, mixes: false };
        grouped_f16 { threads: 320, resident_blocks: 2 } =
            grouped! { element: F16, width: 8, threads: 320, mixes: false };
        grouped_bf16 { threads: 320, resident_blocks: 2 } =
            grouped! { element: Bf16, width: 8, threads: 320, mixes: false };
        grouped_f32_mixing { threads: 128, resident_blocks: 3 } =
            grouped! { element: f32, width: 8, threads: 128, mixes: true };
        grouped_f16_mixing { threads: 128, resident_blocks: 4 } =
            grouped! { element: F16, width: 8, threads: 128, mixes: true };
        grouped_bf16_mixing { threads: 128, resident_blocks: 4 } =
            grouped! { element: Bf16, width: 8, threads: 128, mixes: true };
    }

    /// Older cards have no instruction that rounds to bf16.
    GROUPED_SM80: [Entry<GroupedParams, GroupedTraits>] for Sm80 in "direct_sm80" {
        grouped_bf16_sm80 { threads: 320, resident_blocks: 2 } =
            grouped! { element: Bf16, width: 8, threads: 320, mixes: false };
    }

    IMPLICIT_FMA: [Entry<ImplicitParams, GemmTraits>] for Sm52 in "implicit_fma" {
        fma_f32_128x128_implicit { threads: 256, resident_blocks: 1 } =
            Implicit<fma! { element: f32, thread_m: 8, thread_n: 8, warps_m: 4, warps_n: 2, block_k: 8, vector: 1 }>;
        fma_f32_128x64_implicit { threads: 128, resident_blocks: 2 } =
            Implicit<fma! { element: f32, thread_m: 8, thread_n: 8, warps_m: 4, warps_n: 1, block_k: 8, vector: 1 }>;
        fma_f32_32x64_implicit { threads: 128, resident_blocks: 4 } =
            Implicit<fma! { element: f32, thread_m: 4, thread_n: 4, warps_m: 2, warps_n: 2, block_k: 8, vector: 1 }>;
        fma_f64_64x64_implicit { threads: 128, resident_blocks: 2 } =
            Implicit<fma! { element: f64, thread_m: 8, thread_n: 4, warps_m: 2, warps_n: 2, block_k: 8, vector: 1 }>;
        fma_f16_64x64_implicit { threads: 128, resident_blocks: 3 } =
            Implicit<fma! { element: F16, thread_m: 8, thread_n: 4, warps_m: 2, warps_n: 2, block_k: 8, vector: 1 }>;
        fma_bf16_64x64_implicit { threads: 128, resident_blocks: 3 } =
            Implicit<fma! { element: Bf16, thread_m: 8, thread_n: 4, warps_m: 2, warps_n: 2, block_k: 8, vector: 1 }>;
    }

    IMPLICIT_MMA_SM75: [Entry<ImplicitParams, GemmTraits>] for Sm75 in "mma_sm75" {
        mma_f16_128x128_sm75_implicit { threads: 256, resident_blocks: 1 } =
            Implicit<mma! { format: F16, warp_m: 64, warp_n: 32, warps_m: 2, warps_n: 4, stages: 2 }>;
        mma_f16_64x64_sm75_implicit { threads: 128, resident_blocks: 2 } =
            Implicit<mma! { format: F16, warp_m: 32, warp_n: 32, warps_m: 2, warps_n: 2, stages: 2 }>;
    }

    IMPLICIT_MMA: [Entry<ImplicitParams, GemmTraits>] for Sm80 in "implicit_mma" {
        mma_f16_128x128_implicit { threads: 256, resident_blocks: 1 } =
            Implicit<mma! { format: F16, warp_m: 64, warp_n: 32, warps_m: 2, warps_n: 4, stages: 3 }>;
        mma_f16_64x64_implicit { threads: 128, resident_blocks: 3 } =
            Implicit<mma! { format: F16, warp_m: 32, warp_n: 32, warps_m: 2, warps_n: 2, stages: 3 }>;
        mma_bf16_128x128_implicit { threads: 256, resident_blocks: 1 } =
            Implicit<mma! { format: Bf16, warp_m: 64, warp_n: 32, warps_m: 2, warps_n: 4, stages: 3 }>;
        mma_bf16_64x64_implicit { threads: 128, resident_blocks: 3 } =
            Implicit<mma! { format: Bf16, warp_m: 32, warp_n: 32, warps_m: 2, warps_n: 2, stages: 3 }>;
        mma_tf32_128x128_implicit { threads: 256, resident_blocks: 1 } =
            Implicit<mma! { format: Tf32, warp_m: 64, warp_n: 32, warps_m: 2, warps_n: 4, stages: 3 }>;
        mma_tf32_64x64_implicit { threads: 128, resident_blocks: 3 } =
            Implicit<mma! { format: Tf32, warp_m: 32, warp_n: 32, warps_m: 2, warps_n: 2, stages: 3 }>;
        mma_f32_128x128_implicit { threads: 256, resident_blocks: 1 } =
            Implicit<mma! { format: Bf16x3, warp_m: 64, warp_n: 32, warps_m: 2, warps_n: 4, stages: 3 }>;
        mma_f32_64x64_implicit { threads: 128, resident_blocks: 2 } =
            Implicit<mma! { format: Bf16x3, warp_m: 32, warp_n: 32, warps_m: 2, warps_n: 2, stages: 3 }>;
        mma_f64_64x64_implicit { threads: 128, resident_blocks: 2 } =
            Implicit<mma! { format: f64, warp_m: 32, warp_n: 32, warps_m: 2, warps_n: 2, stages: 3 }>;
    }

    NARROW: [Entry<ImplicitParams, GemmTraits>] for Sm80 in "narrow" {
        narrow_f16_64x32 { threads: 128, resident_blocks: 3 } = Narrow<F16, SIDE_A>;
        narrow_f16_32x64 { threads: 128, resident_blocks: 3 } = Narrow<F16, SIDE_B>;
        narrow_bf16_64x32 { threads: 128, resident_blocks: 3 } = Narrow<Bf16, SIDE_A>;
        narrow_bf16_32x64 { threads: 128, resident_blocks: 3 } = Narrow<Bf16, SIDE_B>;
        narrow_tf32_64x32 { threads: 128, resident_blocks: 3 } = Narrow<Tf32, SIDE_A>;
        narrow_tf32_32x64 { threads: 128, resident_blocks: 3 } = Narrow<Tf32, SIDE_B>;
    }

    IMPLICIT_HOPPER_F64: [Entry<ImplicitParams, GemmTraits>] for Sm90 in "hopper_f64" {
        hopper_f64_64x64_implicit { threads: 128, resident_blocks: 2 } =
            Implicit<mma! { format: f64, warp_m: 32, warp_n: 32, warps_m: 2, warps_n: 2, stages: 4 }>;
    }

    /// By the bytes of an element.
    IM2COL: [Entry<Im2colParams, usize>] for Sm52 in "window" {
        im2col_2 { threads: 128, resident_blocks: 6 } = Im2col<u16>;
        im2col_4 { threads: 128, resident_blocks: 6 } = Im2col<u32>;
        im2col_8 { threads: 128, resident_blocks: 6 } = Im2col<u64>;
    }

    /// The number is the lanes. Most variants need far fewer registers than these bounds allow.
    WINDOW: [Entry<WindowParams, WindowTraits>] for Sm52 in "window" {
        pool_f32_1 { threads: 128, resident_blocks: 4 } = Pool<f32, 1>;
        pool_f32_4 { threads: 128, resident_blocks: 3 } = Pool<f32, 4>;
        pool_f64_1 { threads: 128, resident_blocks: 4 } = Pool<f64, 1>;
        pool_f64_2 { threads: 128, resident_blocks: 3 } = Pool<f64, 2>;
        pool_f16_1 { threads: 128, resident_blocks: 4 } = Pool<F16, 1>;
        pool_f16_8 { threads: 128, resident_blocks: 2 } = Pool<F16, 8>;
        pool_bf16_1 { threads: 128, resident_blocks: 4 } = Pool<Bf16, 1>;
        pool_bf16_8 { threads: 128, resident_blocks: 2 } = Pool<Bf16, 8>;
        spread_f32_1 { threads: 128, resident_blocks: 4 } = Spread<f32, f32, 1>;
        spread_f32_4 { threads: 128, resident_blocks: 3 } = Spread<f32, f32, 4>;
        spread_f64_1 { threads: 128, resident_blocks: 4 } = Spread<f64, f64, 1>;
        spread_f64_2 { threads: 128, resident_blocks: 3 } = Spread<f64, f64, 2>;
        spread_f16_1 { threads: 128, resident_blocks: 4 } = Spread<F16, F16, 1>;
        spread_f16_8 { threads: 128, resident_blocks: 2 } = Spread<F16, F16, 8>;
        spread_bf16_1 { threads: 128, resident_blocks: 4 } = Spread<Bf16, Bf16, 1>;
        spread_bf16_8 { threads: 128, resident_blocks: 2 } = Spread<Bf16, Bf16, 8>;
        spread_f16_1_from_f32 { threads: 128, resident_blocks: 4 } = Spread<f32, F16, 1>;
        spread_f16_4_from_f32 { threads: 128, resident_blocks: 4 } = Spread<f32, F16, 4>;
        spread_bf16_1_from_f32 { threads: 128, resident_blocks: 4 } = Spread<f32, Bf16, 1>;
        spread_bf16_4_from_f32 { threads: 128, resident_blocks: 4 } = Spread<f32, Bf16, 4>;
    }

    /// The number is the lanes.
    TAPS: [Entry<TapsParams, TapsTraits>] for Sm52 in "window" {
        taps_f32_1 { threads: 256, resident_blocks: 3 } = Taps<f32, 1>;
        taps_f32_4 { threads: 256, resident_blocks: 2 } = Taps<f32, 4>;
        taps_f64_1 { threads: 256, resident_blocks: 3 } = Taps<f64, 1>;
        taps_f64_2 { threads: 256, resident_blocks: 2 } = Taps<f64, 2>;
        taps_f16_1 { threads: 256, resident_blocks: 3 } = Taps<F16, 1>;
        taps_f16_4 { threads: 256, resident_blocks: 2 } = Taps<F16, 4>;
        taps_bf16_1 { threads: 256, resident_blocks: 3 } = Taps<Bf16, 1>;
        taps_bf16_4 { threads: 256, resident_blocks: 2 } = Taps<Bf16, 4>;
    }
}
