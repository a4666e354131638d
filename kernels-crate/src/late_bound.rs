//! The fields of a kernel's parameters that are filled in at each launch, rather than when the launch is planned.
//!
//! The host plans with placeholders for the arrays' addresses and for the caller's numbers, so that one plan serves
//! any arrays of the same layout. Each parameter struct lists the fields that may hold one, with `late_bound!`. If an
//! address were left off the list, the emulator would report the first access through it.

use crate::hw::{TensorMap, Words};

pub enum Field<'a> {
    /// 0 stands for an absent array.
    Address(&'a mut u64),
    /// Such as alpha.
    Number(&'a mut f64),
    /// The bytes of one element, repeated.
    Element(&'a mut Words),
}

pub trait LateBound {
    fn for_each_field(&mut self, visit: &mut impl FnMut(Field<'_>));
}

/// Lists a struct's late-bound fields. A listed `u64` is an address, an `f64` a number, and [`Words`] an element.
#[macro_export]
macro_rules! late_bound {
    ($params:ty: $($($path:ident).+),*) => {
        impl $crate::late_bound::LateBound for $params {
            fn for_each_field(&mut self, visit: &mut impl FnMut($crate::late_bound::Field<'_>)) {
                $($crate::late_bound::LateBound::for_each_field(&mut self.$($path).+, visit);)*
            }
        }
    };
}
pub use late_bound;

impl LateBound for u64 {
    fn for_each_field(&mut self, visit: &mut impl FnMut(Field<'_>)) {
        visit(Field::Address(self));
    }
}

impl LateBound for f64 {
    fn for_each_field(&mut self, visit: &mut impl FnMut(Field<'_>)) {
        visit(Field::Number(self));
    }
}

impl LateBound for Words {
    fn for_each_field(&mut self, visit: &mut impl FnMut(Field<'_>)) {
        visit(Field::Element(self));
    }
}

impl<T: LateBound, const N: usize> LateBound for [T; N] {
    fn for_each_field(&mut self, visit: &mut impl FnMut(Field<'_>)) {
        self.iter_mut().for_each(|item| item.for_each_field(visit));
    }
}

late_bound!(TensorMap: address);
