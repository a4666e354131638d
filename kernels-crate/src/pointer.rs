//! Typed addresses in global and shared memory.
//!
//! A *vector* access moves up to 16 bytes in one instruction, or a multiple of 16 in several. Its address must be
//! a multiple of the bytes in one instruction.

use crate::element::Bits;
use crate::hw::{self, Words};
use core::marker::PhantomData;

/// An address in global memory. Its arithmetic wraps: only an access has to be in bounds.
#[derive(Clone, Copy)]
pub struct Global<T>(u64, PhantomData<T>);

/// An address in the block's shared memory.
#[derive(Clone, Copy)]
pub struct Shared<T>(u32, PhantomData<T>);

#[inline(always)]
fn gather<T: Bits>(values: &mut [T], load: impl Fn(usize, usize) -> Words) {
    let each = values.len().min(T::PER_VECTOR);
    for access in 0..values.len() / each {
        let words = load(16 * access, each * T::BYTES);
        for i in 0..each {
            values[access * each + i] = T::unpack(&words, i);
        }
    }
}

#[inline(always)]
fn scatter<T: Bits>(values: &[T], store: impl Fn(usize, usize, Words)) {
    let each = values.len().min(T::PER_VECTOR);
    for access in 0..values.len() / each {
        store(16 * access, each * T::BYTES, T::packed(&values[access * each..][..each]));
    }
}

impl<T: Bits> Global<T> {
    #[inline(always)]
    pub fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub fn offset(self, elements: i64) -> Self {
        Self::new(self.0.wrapping_add(elements.wrapping_mul(T::BYTES as i64) as u64))
    }

    /// Loads from memory that this launch does not write.
    #[inline(always)]
    pub unsafe fn load(self) -> T {
        T::unpack(&hw::load_global(self.0, T::BYTES), 0)
    }

    /// [`Self::load`] if `wanted`, else zero.
    #[inline(always)]
    pub unsafe fn load_if(self, wanted: bool) -> T {
        self.load_or(wanted, T::zeroed())
    }

    /// [`Self::load`] if `wanted`, else `other`.
    #[inline(always)]
    pub unsafe fn load_or(self, wanted: bool, other: T) -> T {
        T::unpack(&hw::load_global_or(wanted, self.0, T::BYTES, T::packed(&[other])), 0)
    }

    #[inline(always)]
    pub unsafe fn load_vector(self, values: &mut [T]) {
        gather(
            values,
            #[inline(always)]
            |at, bytes| hw::load_global(self.0 + at as u64, bytes),
        );
    }

    /// [`Self::load_vector`] if `wanted`, else zeros.
    #[inline(always)]
    pub unsafe fn load_vector_if(self, wanted: bool, values: &mut [T]) {
        gather(
            values,
            #[inline(always)]
            |at, bytes| hw::load_global_or(wanted, self.0.wrapping_add(at as u64), bytes, [0; 4]),
        );
    }

    /// Loads from memory that this launch also writes.
    #[inline(always)]
    pub unsafe fn load_mutable_vector(self, values: &mut [T]) {
        gather(
            values,
            #[inline(always)]
            |at, bytes| hw::load_global_mutable(self.0 + at as u64, bytes),
        );
    }

    /// The same for one element.
    #[inline(always)]
    pub unsafe fn load_mutable(self) -> T {
        T::unpack(&hw::load_global_mutable(self.0, T::BYTES), 0)
    }

    /// [`Self::load_mutable`] if `wanted`, else `other`.
    #[inline(always)]
    pub unsafe fn load_mutable_or(self, wanted: bool, other: T) -> T {
        T::unpack(&hw::load_global_mutable_or(wanted, self.0, T::BYTES, T::packed(&[other])), 0)
    }

    #[inline(always)]
    pub unsafe fn store(self, value: T) {
        self.store_vector(&[value]);
    }

    #[inline(always)]
    pub unsafe fn store_vector(self, values: &[T]) {
        scatter(
            values,
            #[inline(always)]
            |at, bytes, words| hw::store_global(self.0 + at as u64, bytes, words),
        );
    }
}

impl<T: Bits> Shared<T> {
    /// The start of the block's shared memory.
    #[inline(always)]
    pub fn base() -> Self {
        Self(hw::shared_base(), PhantomData)
    }

    #[inline(always)]
    pub fn address(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub fn cast<U>(self) -> Shared<U> {
        Shared(self.0, PhantomData)
    }

    #[inline(always)]
    pub fn at(self, elements: u32) -> Self {
        Self(self.0 + elements * T::BYTES as u32, PhantomData)
    }

    #[inline(always)]
    pub fn before(self, elements: u32) -> Self {
        Self(self.0 - elements * T::BYTES as u32, PhantomData)
    }

    #[inline(always)]
    pub unsafe fn load(self) -> T {
        T::unpack(&hw::load_shared(self.0, T::BYTES), 0)
    }

    #[inline(always)]
    pub unsafe fn load_vector(self, values: &mut [T]) {
        gather(
            values,
            #[inline(always)]
            |at, bytes| hw::load_shared(self.0 + at as u32, bytes),
        );
    }

    #[inline(always)]
    pub unsafe fn store(self, value: T) {
        self.store_vector(&[value]);
    }

    #[inline(always)]
    pub unsafe fn store_vector(self, values: &[T]) {
        scatter(
            values,
            #[inline(always)]
            |at, bytes, words| hw::store_shared(self.0 + at as u32, bytes, words),
        );
    }

    #[inline(always)]
    pub unsafe fn store_vector_if(self, wanted: bool, values: &[T]) {
        scatter(
            values,
            #[inline(always)]
            |at, bytes, words| hw::store_shared_if(wanted, self.0 + at as u32, bytes, words),
        );
    }
}
