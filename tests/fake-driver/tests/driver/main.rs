//! The GPU back end against the fake driver. It needs no GPU, and never touches one that is there.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod calls;
mod fake;
mod loading;
mod memory;
mod opening;
mod process;
mod vast;
