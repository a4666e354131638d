//! The seams at which the host joins pieces of PTX into a closure's kernel.
//!
//! Each function moves one value through a placeholder register that nothing declares. The host replaces a piece's
//! placeholders in the order in which they stand, which is the order of these calls.

use core::arch::asm;

/// The next value that the host hands to this piece.
#[inline(always)]
pub unsafe fn take_u32() -> u32 {
    let value;
    asm!("mov.b32 {}, %take32;", out(reg32) value);
    value
}

#[inline(always)]
pub unsafe fn take_u64() -> u64 {
    let value;
    asm!("mov.b64 {}, %take64;", out(reg64) value);
    value
}

/// Hands the next value on.
#[inline(always)]
pub unsafe fn give_u32(value: u32) {
    asm!("mov.b32 %give32, {};", in(reg32) value);
}

#[inline(always)]
pub unsafe fn give_u64(value: u64) {
    asm!("mov.b64 %give64, {};", in(reg64) value);
}

/// One of the closure's numbers. The host adds them to the kernel's parameters, and says which.
#[inline(always)]
pub unsafe fn take_number() -> u64 {
    let value;
    asm!("ld.param.b64 {}, [%number];", out(reg64) value);
    value
}
