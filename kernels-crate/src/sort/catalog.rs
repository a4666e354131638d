//! The entry points of sorting, each by the bytes of an element. [`kernel`](crate::kernel) says how to read the tables.

use super::bitonic::{Bitonic, BitonicParams};
use super::radix::{CountDigits, Distribute, RadixParams};
use super::select::{Select, SelectParams};
use crate::kernel::catalog;

catalog! {
    BITONIC: [Entry<BitonicParams, usize>] for Sm52 in "sort" {
        bitonic_1 { threads: 256, resident_blocks: 4 } = Bitonic<u8>;
        bitonic_2 { threads: 256, resident_blocks: 4 } = Bitonic<u16>;
        bitonic_4 { threads: 256, resident_blocks: 4 } = Bitonic<u32>;
        bitonic_8 { threads: 256, resident_blocks: 4 } = Bitonic<u64>;
    }

    COUNT_DIGITS: [Entry<RadixParams, usize>] for Sm52 in "sort" {
        digits_1 { threads: 256, resident_blocks: 4 } = CountDigits<u8>;
        digits_2 { threads: 256, resident_blocks: 4 } = CountDigits<u16>;
        digits_4 { threads: 256, resident_blocks: 4 } = CountDigits<u32>;
        digits_8 { threads: 256, resident_blocks: 4 } = CountDigits<u64>;
    }

    DISTRIBUTE: [Entry<RadixParams, usize>] for Sm52 in "sort" {
        distribute_1 { threads: 256, resident_blocks: 3 } = Distribute<u8>;
        distribute_2 { threads: 256, resident_blocks: 3 } = Distribute<u16>;
        distribute_4 { threads: 256, resident_blocks: 3 } = Distribute<u32>;
        distribute_8 { threads: 256, resident_blocks: 2 } = Distribute<u64>;
    }

    SELECT: [Entry<SelectParams, usize>] for Sm52 in "sort" {
        select_1 { threads: 128, resident_blocks: 8 } = Select<u8>;
        select_2 { threads: 128, resident_blocks: 8 } = Select<u16>;
        select_4 { threads: 128, resident_blocks: 8 } = Select<u32>;
        select_8 { threads: 128, resident_blocks: 5 } = Select<u64>;
    }
}
