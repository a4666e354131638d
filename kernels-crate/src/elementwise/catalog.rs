//! The entry points of copies and fills. [`kernel`](crate::kernel) says how to read the tables.

use super::copy::{
    CopyParams, Duplicate, Fill, FillParams, Scatter, ScatterParams, Transpose, TransposeParams,
};
use crate::element::Wide;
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
}
