//! The GPU back end against the fake driver. It needs no GPU, and never touches one that is there.

#![cfg(any(
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
    all(windows, target_arch = "x86_64")
))]

mod calls;
mod compiling;
mod fake;
#[cfg(unix)]
mod loading;
mod memory;
mod neighbours;
mod opening;
#[cfg(unix)]
mod unix;
mod vast;
#[cfg(windows)]
mod windows;
