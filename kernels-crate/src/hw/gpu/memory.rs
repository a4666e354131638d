//! Loads and stores of 1, 2, 4, 8 or 16 `bytes`, at an address that is a multiple of that.
//! `bytes` is always a constant, so each call is one instruction.

use crate::hw::Words;
use core::arch::asm;

// `cuda_std::shared::dynamic_shared_mem` declares 16 bytes, which ptxas turns into a static array.
extern "C" {
    #[nvvm_internal(addrspace(3))]
    static DYNAMIC_SHARED: [u8; 0];
}

/// The address of the block's shared memory, within the shared window. `build-ptx` aligns it for the widest swizzle.
#[inline(always)]
pub fn shared_base() -> u32 {
    let address: u64;
    // SAFETY: only converts an address.
    unsafe {
        asm!("cvta.to.shared.u64 {}, {};", out(reg64) address, in(reg64) DYNAMIC_SHARED.as_ptr(),
            options(pure, nomem, nostack));
    }
    address as u32
}

/// The read-only cache is outside the memory model, so a launch that overlaps the one before must not use it.
#[cfg(feature = "sm90a")]
macro_rules! read_only {
    () => {
        "ld.global"
    };
}
#[cfg(not(feature = "sm90a"))]
macro_rules! read_only {
    () => {
        "ld.global.nc"
    };
}

macro_rules! load {
    ($op:expr, $class:ident, $address:ident, $bytes:ident) => {{
        let a: u32;
        let [mut b, mut c, mut d] = [0u32; 3];
        match $bytes {
            1 => asm!(concat!($op, ".u8 {}, [{}];"), out(reg32) a, in($class) $address),
            2 => asm!(concat!($op, ".u16 {}, [{}];"), out(reg32) a, in($class) $address),
            4 => asm!(concat!($op, ".b32 {}, [{}];"), out(reg32) a, in($class) $address),
            8 => asm!(concat!($op, ".v2.b32 {{{}, {}}}, [{}];"), out(reg32) a, out(reg32) b, in($class) $address),
            _ => asm!(concat!($op, ".v4.b32 {{{}, {}, {}, {}}}, [{}];"),
                out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in($class) $address),
        }
        [a, b, c, d]
    }};
}

macro_rules! store {
    ($op:literal, $class:ident, $address:ident, $bytes:ident, $words:ident) => {{
        let [a, b, c, d] = $words;
        match $bytes {
            1 => asm!(concat!($op, ".u8 [{}], {};"), in($class) $address, in(reg32) a),
            2 => asm!(concat!($op, ".u16 [{}], {};"), in($class) $address, in(reg32) a),
            4 => asm!(concat!($op, ".b32 [{}], {};"), in($class) $address, in(reg32) a),
            8 => asm!(concat!($op, ".v2.b32 [{}], {{{}, {}}};"), in($class) $address, in(reg32) a, in(reg32) b),
            _ => asm!(concat!($op, ".v4.b32 [{}], {{{}, {}, {}, {}}};"),
                in($class) $address, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d),
        }
    }};
}

/// Loads from memory that this launch does not write.
#[inline(always)]
pub unsafe fn load_global(address: u64, bytes: usize) -> Words {
    load!(read_only!(), reg64, address, bytes)
}

macro_rules! load_or {
    (@ $op:expr, $rest:literal, $wanted:ident, $address:ident, $($word:ident),+) => {
        asm!(concat!("{{ .reg .pred p; setp.ne.b32 p, {w}, 0; @p ", $op, $rest, ", [{at}]; }}"),
            $(inout(reg32) $word,)+ w = in(reg32) $wanted as u32, at = in(reg64) $address)
    };
    ($op:expr, $wanted:ident, $address:ident, $bytes:ident, $other:ident) => {{
        let [mut a, mut b, mut c, mut d] = $other;
        match $bytes {
            1 => load_or!(@ $op, ".u8 {}", $wanted, $address, a),
            2 => load_or!(@ $op, ".u16 {}", $wanted, $address, a),
            4 => load_or!(@ $op, ".b32 {}", $wanted, $address, a),
            8 => load_or!(@ $op, ".v2.b32 {{{}, {}}}", $wanted, $address, a, b),
            _ => load_or!(@ $op, ".v4.b32 {{{}, {}, {}, {}}}", $wanted, $address, a, b, c, d),
        }
        [a, b, c, d]
    }};
}

/// [`load_global`] if `wanted`, else `other`, without a branch.
#[inline(always)]
pub unsafe fn load_global_or(wanted: bool, address: u64, bytes: usize, other: Words) -> Words {
    load_or!(read_only!(), wanted, address, bytes, other)
}

/// The same for [`load_global_mutable`].
#[inline(always)]
pub unsafe fn load_global_mutable_or(wanted: bool, address: u64, bytes: usize, other: Words) -> Words {
    load_or!("ld.global", wanted, address, bytes, other)
}

/// Starts to bring the bytes around an address into L2.
#[inline(always)]
pub unsafe fn prefetch(address: u64) {
    asm!("prefetch.global.L2 [{}];", in(reg64) address);
}

/// Loads from memory that this launch may also write.
#[inline(always)]
pub unsafe fn load_global_mutable(address: u64, bytes: usize) -> Words {
    load!("ld.global", reg64, address, bytes)
}

#[inline(always)]
pub unsafe fn store_global(address: u64, bytes: usize, words: Words) {
    store!("st.global", reg64, address, bytes, words)
}

#[inline(always)]
pub unsafe fn load_shared(address: u32, bytes: usize) -> Words {
    load!("ld.shared", reg32, address, bytes)
}

#[inline(always)]
pub unsafe fn store_shared(address: u32, bytes: usize, words: Words) {
    store!("st.shared", reg32, address, bytes, words)
}

/// [`store_shared`] of 4, 8 or 16 bytes if `wanted`, without a branch.
#[inline(always)]
pub unsafe fn store_shared_if(wanted: bool, address: u32, bytes: usize, [a, b, c, d]: Words) {
    macro_rules! predicated {
        ($width:literal, $mma_type:literal, $($word:ident),+) => {
            asm!(concat!("{{ .reg .pred p; setp.ne.b32 p, {w}, 0; @p st.shared", $width, " [{at}], ", $mma_type, "; }}"),
                $(in(reg32) $word,)+ w = in(reg32) wanted as u32, at = in(reg32) address)
        };
    }
    match bytes {
        4 => predicated!(".b32", "{}", a),
        8 => predicated!(".v2.b32", "{{{}, {}}}", a, b),
        _ => predicated!(".v4.b32", "{{{}, {}, {}, {}}}", a, b, c, d),
    }
}

/// Adds 1 to a `u32` in shared memory, atomically.
#[inline(always)]
pub unsafe fn count_in_shared(address: u32) {
    asm!("red.shared.add.u32 [{}], 1;", in(reg32) address);
}

/// Raises a `u64` in global memory to at least `value`, atomically. It looks first, so that the many threads whose
/// values cannot win do not queue for one address.
#[inline(always)]
pub unsafe fn raise_global(address: u64, value: u64) {
    asm!("{{ .reg .b64 old; .reg .pred p; ld.volatile.global.b64 old, [{0}]; setp.lt.u64 p, old, {1}; \
          @p red.global.max.u64 [{0}], {1}; }}",
        in(reg64) address, in(reg64) value);
}

/// Stores 0 to a `u64` in global memory. Several threads may do so at once.
#[inline(always)]
pub unsafe fn clear_global(address: u64) {
    asm!("st.volatile.global.b64 [{}], 0;", in(reg64) address);
}
