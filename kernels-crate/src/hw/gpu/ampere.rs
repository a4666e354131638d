//! Asynchronous copies, `ldmatrix` and `mma.sync`: sm_80 and later. sm_75 has the last two, for `f16`.

use crate::element::{Bits, Real};
use crate::hw::{MmaType, Words};
use core::arch::asm;

/// Whether this kernel is compiled for a card that has [`copy_async`].
pub const HAS_ASYNC_COPIES: bool = cfg!(feature = "sm80");

/// Starts to fill 16 bytes of shared memory: the first `bytes` from `from`, and the rest with zeros. Unless
/// `bytes` is 0, the hardware may read all 16, so the host rounds allocations up.
#[inline(always)]
pub unsafe fn copy_async(to: u32, from: u64, bytes: u32) {
    asm!("cp.async.cg.shared.global.L2::128B [{}], [{}], 16, {};", in(reg32) to, in(reg64) from, in(reg32) bytes);
}

/// As [`copy_async`], for one element of 4 or 8 `bytes`: the one at `from` if it is `wanted`, else zero.
#[inline(always)]
pub unsafe fn copy_element_async(to: u32, from: u64, bytes: usize, wanted: bool) {
    macro_rules! copy {
        ($bytes:literal) => {
            asm!(concat!("{{ .reg .pred p; setp.eq.b32 p, {}, 0; cp.async.ca.shared.global.L2::256B [{}], [{}], ", $bytes, ", p; }}"),
                in(reg32) wanted as u32, in(reg32) to, in(reg64) from)
        };
    }
    if bytes == 4 {
        copy!(4);
    } else {
        copy!(8);
    }
}

/// Closes this thread's group of copies.
#[inline(always)]
pub unsafe fn commit_copies() {
    asm!("cp.async.commit_group;");
}

/// Waits for all of this thread's groups of copies but the `pending` newest: at most 3.
#[inline(always)]
pub unsafe fn wait_copies(pending: u32) {
    match pending {
        0 => asm!("cp.async.wait_group 0;"),
        1 => asm!("cp.async.wait_group 1;"),
        2 => asm!("cp.async.wait_group 2;"),
        _ => asm!("cp.async.wait_group 3;"),
    }
}

/// Loads four matrices of 8 by 8 halves. Lane `8 i + r` gives the address of row `r` of matrix `i`. Lane `4 r + c`
/// gets elements `2 c` and `2 c + 1` of row `r` of each, or of its transpose.
#[inline(always)]
pub unsafe fn load_matrices(address: u32, transpose: bool) -> Words {
    let (a, b, c, d);
    macro_rules! load {
        ($form:literal) => {
            asm!(concat!("ldmatrix.sync.aligned.m8n8.x4", $form, ".shared.b16 {{{}, {}, {}, {}}}, [{}];"),
                out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg32) address)
        };
    }
    if transpose {
        load!(".trans");
    } else {
        load!("");
    }
    [a, b, c, d]
}

/// The warp adds a 16 by 8 product to its accumulators, which are `f64` for that operand and `f32` otherwise.
///
/// Lane `4 g + t` has the accumulators at columns `2 t` and `2 t + 1` of rows `g` and `g + 8`. Its words of `a` and `b`
/// are word `t` of each 16 bytes of k, or its `t`th `f64`, in those rows of `a` and in row `g` of `b`.
#[inline(always)]
pub unsafe fn mma<A: Real>(mma_type: MmaType, accumulators: &mut [A], a: Words, b: [u32; 2]) {
    macro_rules! narrow {
        ($shape:literal, $ty:literal) => {{
            let d = &mut *accumulators.as_mut_ptr().cast::<[f32; 4]>();
            asm!(concat!("mma.sync.aligned.", $shape, ".row.col.f32.", $ty, ".", $ty, ".f32 ",
                    "{{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};"),
                inout(reg32) d[0], inout(reg32) d[1], inout(reg32) d[2], inout(reg32) d[3],
                in(reg32) a[0], in(reg32) a[1], in(reg32) a[2], in(reg32) a[3], in(reg32) b[0], in(reg32) b[1]);
        }};
    }
    match mma_type {
        MmaType::F16 if !cfg!(feature = "sm80") => mma_turing(&mut *accumulators.as_mut_ptr().cast(), a, b),
        MmaType::F16 => narrow!("m16n8k16", "f16"),
        MmaType::Bf16 => narrow!("m16n8k16", "bf16"),
        MmaType::Tf32 => narrow!("m16n8k8", "tf32"),
        MmaType::F64 => {
            let a = [f64::unpack(&a, 0), f64::unpack(&a, 1)];
            mma_f64(&mut *accumulators.as_mut_ptr().cast(), a, f64::unpack(&[b[0], b[1], 0, 0], 0));
        }
    }
}

/// Turing's instruction covers half as much of k.
#[inline(always)]
unsafe fn mma_turing(d: &mut [f32; 4], a: Words, b: [u32; 2]) {
    for half in 0..2 {
        asm!("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};",
            inout(reg32) d[0], inout(reg32) d[1], inout(reg32) d[2], inout(reg32) d[3],
            in(reg32) a[2 * half], in(reg32) a[2 * half + 1], in(reg32) b[half]);
    }
}

/// Hopper reaches its full rate only with this shape, which older cards lack.
#[cfg(feature = "sm90a")]
#[inline(always)]
unsafe fn mma_f64(d: &mut [f64; 4], a: [f64; 2], b: f64) {
    asm!("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};",
        inout(reg64) d[0], inout(reg64) d[1], inout(reg64) d[2], inout(reg64) d[3],
        in(reg64) a[0], in(reg64) a[1], in(reg64) b);
}

#[cfg(not(feature = "sm90a"))]
#[inline(always)]
unsafe fn mma_f64(d: &mut [f64; 4], a: [f64; 2], b: f64) {
    for half in 0..2 {
        asm!("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {{{0}, {1}}}, {{{2}}}, {{{3}}}, {{{0}, {1}}};",
            inout(reg64) d[2 * half], inout(reg64) d[2 * half + 1], in(reg64) a[half], in(reg64) b);
    }
}
