//! The entry points of copies, casts, fills and element-wise functions. [`kernel`](crate::kernel) says how to read the
//! tables.

use super::copy::{
    Cast, CopyParams, Duplicate, Fill, FillParams, Scatter, ScatterParams, Transpose, TransposeParams,
};
use super::map::{Map, MapParams, MapTraits};
use crate::element::{Bf16, DType, Wide, F16};
use crate::kernel::catalog;

catalog! {
    /// By the bytes of an element.
    COPY: [Entry<CopyParams, usize>] for Sm52 in "copy" {
        copy_1 { threads: 256, resident_blocks: 4 } = Duplicate<u8>;
        copy_2 { threads: 256, resident_blocks: 4 } = Duplicate<u16>;
        copy_4 { threads: 256, resident_blocks: 4 } = Duplicate<u32>;
        copy_8 { threads: 256, resident_blocks: 4 } = Duplicate<u64>;
        copy_16 { threads: 256, resident_blocks: 4 } = Duplicate<Wide>;
    }

    SCATTER: [Entry<ScatterParams, ()>] for Sm52 in "copy" {
        scatter { threads: 256, resident_blocks: 4 } = Scatter;
    }

    /// By the bytes of an element.
    FILL: [Entry<FillParams, usize>] for Sm52 in "copy" {
        fill_1 { threads: 256, resident_blocks: 4 } = Fill<u8>;
        fill_2 { threads: 256, resident_blocks: 4 } = Fill<u16>;
        fill_4 { threads: 256, resident_blocks: 4 } = Fill<u32>;
        fill_8 { threads: 256, resident_blocks: 4 } = Fill<u64>;
        fill_16 { threads: 256, resident_blocks: 4 } = Fill<Wide>;
    }

    /// By the bytes of an element.
    TRANSPOSE: [Entry<TransposeParams, usize>] for Sm52 in "copy" {
        transpose_1 { threads: 256, resident_blocks: 3 } = Transpose<u8>;
        transpose_2 { threads: 256, resident_blocks: 3 } = Transpose<u16>;
        transpose_4 { threads: 256, resident_blocks: 3 } = Transpose<u32>;
        transpose_8 { threads: 256, resident_blocks: 3 } = Transpose<u64>;
    }

    /// By the source's type.
    CAST: [Entry<CopyParams, DType>] for Sm52 in "copy" {
        cast_f32 { threads: 256, resident_blocks: 4 } = Cast<f32>;
        cast_f64 { threads: 256, resident_blocks: 4 } = Cast<f64>;
        cast_f16 { threads: 256, resident_blocks: 4 } = Cast<F16>;
        cast_bf16 { threads: 256, resident_blocks: 4 } = Cast<Bf16>;
        cast_i32 { threads: 256, resident_blocks: 4 } = Cast<i32>;
        cast_u8 { threads: 256, resident_blocks: 4 } = Cast<u8>;
        cast_u64 { threads: 256, resident_blocks: 4 } = Cast<u64>;
    }

    /// The number is the elements that one thread takes.
    MAP: [Entry<MapParams, MapTraits>] for Sm52 in "map" {
        map_f32_1 { threads: 256, resident_blocks: 6 } = Map<f32, 1>;
        map_f32_4 { threads: 256, resident_blocks: 6 } = Map<f32, 4>;
        map_f64_1 { threads: 256, resident_blocks: 4 } = Map<f64, 1>;
        map_f64_2 { threads: 256, resident_blocks: 4 } = Map<f64, 2>;
        map_f16_1 { threads: 256, resident_blocks: 4 } = Map<F16, 1>;
        map_f16_8 { threads: 256, resident_blocks: 4 } = Map<F16, 8>;
        map_bf16_1 { threads: 256, resident_blocks: 4 } = Map<Bf16, 1>;
        map_bf16_8 { threads: 256, resident_blocks: 4 } = Map<Bf16, 8>;
    }
}
