//! The driver's error codes, and our errors for them.

use super::driver::{function, is_inherited};
use crate::{Error, Result};
use cust::error::CudaResult;
use cust::sys::CUresult;
use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::fmt::Display;

pub const OUT_OF_MEMORY: u32 = 2;
pub const NOT_INITIALIZED: u32 = 3;
pub const STUB_LIBRARY: u32 = 34;
pub const NO_DEVICE: u32 = 100;
pub const LOAD_FAILED: u32 = 303;
pub const NOT_FOUND: u32 = 500;
pub const NOT_PERMITTED: u32 = 800;
pub const NOT_SUPPORTED: u32 = 801;
const UNKNOWN: u32 = 999;

thread_local! {
    /// The driver's own code for this thread's last failed call, which cust may have no name for.
    static LAST_FAILURE: Cell<u32> = const { Cell::new(0) };
}

/// Notes the code of a driver call of ours (`None` if the function is missing), and gives one that cust can hold.
/// Its `CUresult` is a closed enum from CUDA 11.4, so a newer code would be undefined behaviour.
pub fn note(code: Option<u32>) -> CUresult {
    let code = code.unwrap_or(NOT_FOUND);
    if code != 0 {
        LAST_FAILURE.set(code);
    }
    let known = matches!(code, 0..=8 | 34 | 100..=102 | 200..=202 | 205..=224 | 300..=304 | 400..=401 | 500 | 600 | 700..=705 | 708..=720 | 800..=809 | 900..=911 | 999);
    // SAFETY: these are the enum's discriminants, as is `UNKNOWN`.
    unsafe { std::mem::transmute::<u32, CUresult>(if known { code } else { UNKNOWN }) }
}

/// Turns the outcome of a call through cust into our error, with the driver's true code.
pub trait Checked<T> {
    /// `action` completes "failed to ...".
    fn to(self, action: impl Display) -> Result<T>;
}

impl Checked<()> for CUresult {
    fn to(self, action: impl Display) -> Result<()> {
        if self == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(last_failure(&action)) }
    }
}

impl<T> Checked<T> for CudaResult<T> {
    fn to(self, action: impl Display) -> Result<T> {
        self.map_err(|_| last_failure(&action))
    }
}

pub fn forked() -> Error {
    Error::Unsupported(
        "the GPU cannot be used after a fork, since the parent process had started the NVIDIA driver; \
         fork before opening a GPU, or use the CPU device"
            .into(),
    )
}

fn last_failure(action: &dyn Display) -> Error {
    if is_inherited() {
        return forked();
    }
    let code = LAST_FAILURE.get();
    let description = match advice(code) {
        Some(advice) => format!("{}; {advice}", describe(code)),
        None => describe(code),
    };
    Error::Driver { action: action.to_string(), code, description }
}

/// What a user can do about a code.
fn advice(code: u32) -> Option<String> {
    let advice = match code {
        OUT_OF_MEMORY => {
            // With no context, as when making one is what failed, there are no sizes.
            let room = cust::memory::mem_get_info()
                .map(|(free, total)| format!("{free} of {total} bytes are free, so "));
            return Some(
                room.unwrap_or_default() + "drop some arrays, or stop another program that uses the GPU",
            );
        }
        NOT_INITIALIZED => "if this process is a fork of one that used CUDA, fork before that use",
        36 | 222 | NOT_FOUND => "update the driver to one for CUDA 12.0 or newer",
        46 => "another process may have the GPU to itself, so check its compute mode in nvidia-smi",
        221 => "the driver's libnvidia-ptxjitcompiler is missing, so reinstall the driver",
        223 => "the kernels are PTX, so unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT",
        702 => {
            "a GPU that drives a display limits a kernel's time, so restart with smaller work or another GPU"
        }
        226 | 700 | 710 | 714..=719 => "every later call on this GPU will fail too, so restart the process",
        802 => "start the driver's services, such as nvidia-fabricmanager",
        803 => "the driver's library and kernel module differ, so reboot or reinstall the driver",
        804 => "this GPU cannot use CUDA's forward-compatible driver, so take `compat` off the library path",
        UNKNOWN => {
            "check that nvidia-smi works and the nvidia_uvm module is loaded, or set WARPFOLD_DEVICE=cpu"
        }
        _ => return None,
    };
    Some(advice.into())
}

fn describe(code: u32) -> String {
    let mut text = std::ptr::null();
    // SAFETY: the function's type, with the code as a plain number. It gives a static string, or null.
    unsafe {
        if let Some(get) =
            function::<unsafe extern "C" fn(u32, *mut *const c_char) -> u32>("cuGetErrorString")
        {
            get(code, &mut text);
        }
        if text.is_null() {
            "unknown error".into()
        } else {
            CStr::from_ptr(text).to_string_lossy().into_owned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_that_cust_lacks_is_hidden_from_it_and_kept_for_us() {
        let outcome = note(Some(913));
        assert_eq!(outcome, CUresult::CUDA_ERROR_UNKNOWN);
        assert!(matches!(outcome.to("launch"), Err(Error::Driver { code: 913, .. })));
        assert!(note(Some(222)).to("load").unwrap_err().to_string().contains("CUDA 12.0 or newer"));
    }
}
