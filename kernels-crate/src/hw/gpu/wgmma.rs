//! The warpgroup's asynchronous matrix product: sm_90a.

use crate::hw::{Descriptor, MmaType, Words};
use core::arch::asm;
use core::ops::Range;

/// Calls a macro with the columns that so many accumulators cover, and the indices of those accumulators after the
/// first.
macro_rules! for_columns {
    ($accumulators:ident, $issue:ident) => {
        match $accumulators.len() {
            8 => $issue!("16", 1 2 3 4 5 6 7),
            16 => $issue!("32", 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15),
            32 => $issue!("64",
                1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
                25 26 27 28 29 30 31),
            48 => $issue!("96",
                1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
                25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47),
            64 => $issue!("128",
                1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
                25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48
                49 50 51 52 53 54 55 56 57 58 59 60 61 62 63),
            80 => $issue!("160",
                1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
                25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48
                49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 69 70 71 72
                73 74 75 76 77 78 79),
            96 => $issue!("192",
                1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
                25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48
                49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 69 70 71 72
                73 74 75 76 77 78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95),
            _ => $issue!("256",
                1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
                25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48
                49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 69 70 71 72
                73 74 75 76 77 78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95 96
                97 98 99 100 101 102 103 104 105 106 107 108 109 110 111 112 113 114 115 116 117 118 119 120
                121 122 123 124 125 126 127),
        }
    };
}

/// Orders earlier accesses to the accumulators before the `wgmma`s that follow.
#[inline(always)]
pub unsafe fn wgmma_fence() {
    asm!("wgmma.fence.sync.aligned;");
}

/// Starts to add `a * b^T` to 64 rows of accumulators, or to overwrite them. The `part` of `accumulators` has 8, 16, 32,
/// 48, 64, 80, 96 or 128, for twice as many columns. Warp `w` has rows `16 w` on, and every four accumulators lie as in
/// [`mma`](crate::hw::mma).
///
/// An operand is K-major, or MN-major if its constant is 1. TF32 can only be K-major.
#[inline(always)]
pub unsafe fn wgmma<const A_MN_MAJOR: u32, const B_MN_MAJOR: u32>(
    mma_type: MmaType,
    accumulators: &mut [f32],
    part: Range<usize>,
    [a, b]: [Descriptor; 2],
    accumulate: bool,
) {
    let accumulators = &mut accumulators[part];
    macro_rules! issue {
        ($columns:literal, $k:literal, $ty:literal, $transposes:literal, $($i:tt)*) => {
            asm!(concat!("{{ .reg .pred p; setp.ne.b32 p, {keep}, 0; wgmma.mma_async.sync.aligned.m64n", $columns, $k,
                    ".f32.", $ty, ".", $ty, " {{{0}", $(", {", stringify!($i), "}",)* "}}, {a}, {b}, p, 1, 1", $transposes),
                inout(reg32) accumulators[0], $(inout(reg32) accumulators[$i],)*
                a = in(reg64) a.0, b = in(reg64) b.0, keep = in(reg32) accumulate as u32, ta = const A_MN_MAJOR, tb = const B_MN_MAJOR)
        };
    }
    macro_rules! for_operand {
        ($columns:literal, $($i:tt)*) => {
            match mma_type {
                MmaType::F16 => issue!($columns, "k16", "f16", ", {ta}, {tb}; }}", $($i)*),
                MmaType::Bf16 => issue!($columns, "k16", "bf16", ", {ta}, {tb}; }}", $($i)*),
                MmaType::Tf32 => issue!($columns, "k8", "tf32", "; }} // {ta} {tb}", $($i)*),
                MmaType::F64 => unreachable!("wgmma has no f64"),
            }
        };
    }
    for_columns!(accumulators, for_operand);
}

/// As [`wgmma`], with each warp's rows of `a` in its registers, as for [`mma`](crate::hw::mma). Those
/// must be [fenced](fence_operand) before [`wgmma_fence`], and the same call must not come round again until its group
/// has been waited for: it would overwrite them, and ptxas does not check that.
#[inline(always)]
pub unsafe fn wgmma_from_registers<const B_MN_MAJOR: u32>(
    mma_type: MmaType,
    accumulators: &mut [f32],
    part: Range<usize>,
    a: Words,
    b: Descriptor,
    accumulate: bool,
) {
    let accumulators = &mut accumulators[part];
    macro_rules! issue {
        ($columns:literal, $k:literal, $ty:literal, $transpose:literal, $($i:tt)*) => {
            asm!(concat!("{{ .reg .pred p; setp.ne.b32 p, {keep}, 0; wgmma.mma_async.sync.aligned.m64n", $columns, $k,
                    ".f32.", $ty, ".", $ty, " {{{0}", $(", {", stringify!($i), "}",)* "}}, {{{w}, {x}, {y}, {z}}}, {b}, p, 1, 1",
                    $transpose),
                inout(reg32) accumulators[0], $(inout(reg32) accumulators[$i],)*
                w = in(reg32) a[0], x = in(reg32) a[1], y = in(reg32) a[2], z = in(reg32) a[3],
                b = in(reg64) b.0, keep = in(reg32) accumulate as u32, tb = const B_MN_MAJOR)
        };
    }
    macro_rules! for_operand {
        ($columns:literal, $($i:tt)*) => {
            match mma_type {
                MmaType::F16 => issue!($columns, "k16", "f16", ", {tb}; }}", $($i)*),
                MmaType::Bf16 => issue!($columns, "k16", "bf16", ", {tb}; }}", $($i)*),
                MmaType::Tf32 => issue!($columns, "k8", "tf32", "; }} // {tb}", $($i)*),
                MmaType::F64 => unreachable!("wgmma has no f64"),
            }
        };
    }
    for_columns!(accumulators, for_operand);
}

/// Keeps the compiler from moving the work on a register, or a use of it, past this point.
#[inline(always)]
pub unsafe fn fence_operand(word: &mut u32) {
    asm!("// {}", inout(reg32) * word);
}

/// Closes the warpgroup's group of `wgmma`s.
#[inline(always)]
pub unsafe fn wgmma_commit() {
    asm!("wgmma.commit_group.sync.aligned;");
}

/// Waits for every group but the newest. Accumulators that only those groups use can be read, once they
/// are [fenced](fence_accumulators).
#[inline(always)]
pub unsafe fn wgmma_wait_for_older(_accumulators: &mut [f32]) {
    asm!("wgmma.wait_group.sync.aligned 1;");
}

/// Waits for every group.
#[inline(always)]
pub unsafe fn wgmma_wait(accumulators: &mut [f32]) {
    asm!("wgmma.wait_group.sync.aligned 0;");
    fence_accumulators(accumulators);
}

/// As [`fence_operand`]. The compiler believes that a `wgmma`'s accumulators are ready at once, and could move a use of
/// one up to there.
#[inline(always)]
pub unsafe fn fence_accumulators(accumulators: &mut [f32]) {
    for i in 0..accumulators.len() {
        asm!("// {}", inout(reg32) accumulators[i]);
    }
}
