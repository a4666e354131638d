//! The functions that a closure's body is made of.
//!
//! Each is written once, as a Rust function of a few registers, and is compiled for each of its types. A half is held
//! in an `f32`, so only those that pack and unpack have the half types.

mod cast;
mod float;
mod integer;
mod memory;
mod table;

use crate::element::DType;
pub use table::Function;
#[cfg(not(target_os = "cuda"))]
pub use table::PRIMITIVES;

/// A function, for one type.
#[cfg(not(target_os = "cuda"))]
#[derive(Debug)]
pub struct Primitive {
    /// Of its piece of PTX.
    pub name: &'static str,
    pub function: Function,
    /// Of its first input, or for `Select` of its choices.
    pub dtype: DType,
    /// About how many instructions it has.
    pub cost: u32,
    /// The registers that it takes, and those that it gives.
    pub inputs: usize,
    pub outputs: usize,
    /// Runs it on each lane of a step.
    pub(super) run: unsafe fn(&mut super::interpreter::Cursor),
}

#[cfg(not(target_os = "cuda"))]
mod identity {
    use super::Primitive;
    use core::hash::{Hash, Hasher};

    impl PartialEq for Primitive {
        fn eq(&self, other: &Self) -> bool {
            (self.function, self.dtype) == (other.function, other.dtype)
        }
    }

    impl Eq for Primitive {}

    impl Hash for Primitive {
        fn hash<H: Hasher>(&self, state: &mut H) {
            (self.function, self.dtype).hash(state);
        }
    }
}

#[rustfmt::skip]
macro_rules! dtype {
    (f32) => { DType::F32 }; (f64) => { DType::F64 }; (F16) => { DType::F16 }; (Bf16) => { DType::Bf16 };
    (i32) => { DType::I32 }; (u8) => { DType::U8 }; (u64) => { DType::U64 };
}
use dtype;

/// Each row names a function and its cost, and then has one or more definitions, each for a list of types `T`. On the
/// host that makes a table. In a device build it makes an entry point for each type, which `build-ptx` cuts out.
macro_rules! primitives {
    ($($(#[$doc:meta])* $function:ident costs $cost:literal $(, for [$($ty:ident)+] $definition:tt)+;)*) => {
        /// What a primitive computes. One with no description is Rust's operator or method of that name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($(#[$doc])* $function),*
        }

        #[cfg(not(target_os = "cuda"))]
        pub static PRIMITIVES: &[super::Primitive] = &[$($($(primitives!(@row $function $cost $ty $definition),)+)+)*];

        #[cfg(all(target_os = "cuda", feature = "primitives"))]
        const _: () = {$($($(primitives!(@entry $function $ty $definition);)+)+)*};
    };
    (@apply $ty:ident ($($input:ident: $input_ty:ty),* => $output:ty = $value:expr)) => {
        #[allow(dead_code)]
        type T = $ty;

        #[inline(always)]
        unsafe fn apply(ports: &mut impl Ports) {
            $(let $input = <$input_ty as Registers>::take(ports);)*
            <$output as Registers>::give($value, ports);
        }
    };
    (@row $function:ident $cost:literal $ty:ident ($($input:ident: $input_ty:ty),* => $output:ty = $value:expr)) => {{
        primitives!(@apply $ty ($($input: $input_ty),* => $output = $value));
        super::Primitive {
            name: concat!(stringify!($function), "_", stringify!($ty)),
            function: Function::$function,
            dtype: dtype!($ty),
            cost: $cost,
            inputs: 0 $(+ <$input_ty as Registers>::COUNT)*,
            outputs: <$output as Registers>::COUNT,
            run: |cursor| cursor.each_lane(|lane| unsafe { apply(lane) }),
        }
    }};
    (@entry $function:ident $ty:ident $definition:tt) => {
        const _: () = {
            primitives!(@apply $ty $definition);

            #[export_name = concat!(stringify!($function), "_", stringify!($ty))]
            #[nvvm_internal(kernel())]
            pub unsafe extern "C" fn entry() {
                apply(&mut crate::closure::register::Placeholders);
            }
        };
    };
}
use primitives;

/// Gives a number to both the registers of its name, since the host does not know which a body will take.
#[cfg(all(target_os = "cuda", feature = "primitives"))]
#[cuda_std::kernel]
pub unsafe fn number() {
    let bits = crate::hw::take_number();
    crate::hw::give_u64(bits);
    crate::hw::give_u32(bits as u32);
}
