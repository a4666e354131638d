//! A stand-in for `libcuda.so.1` and `nvcuda.dll`. It keeps memory and copies it, but runs no kernel.
//!
//! A call that breaks one of the documented rules aborts the process. Queued work happens as late as it may, when
//! something waits for it, so a missing wait gives wrong data.

#![allow(non_snake_case, reason = "the names are the driver's")]

/// Defines driver functions. Each body has the state as `$state`, and may fail with a `CUresult` by `?`.
macro_rules! driver {
    ($state:ident: $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> u32 {
            let mut call = |$state: &mut crate::state::State| -> Result<(), u32> {
                $state.begin(stringify!($name))?;
                $body;
                Ok(())
            };
            let call: &mut dyn FnMut(&mut crate::state::State) -> Result<(), u32> = &mut call;
            call(&mut crate::state::lock()).err().unwrap_or(0)
        }
    )*};
}

mod control;
mod devices;
mod kernels;
mod memory;
mod state;
mod streams;
