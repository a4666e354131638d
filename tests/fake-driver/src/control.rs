//! The tests' way in: named numbers to set and to read.
//!
//! | Name | Meaning |
//! |---|---|
//! | `version`, `gpus`, `capability`, `memory`, `pools`, `shared` | The driver and its GPUs. A capability is as in `86` |
//! | `watchdog`, `integrated` | 1 if the GPU has a display's watchdog, or shares the host's memory |
//! | `compile milliseconds`, `most compiling` | How long a module takes to load, and the most that have been loading at once |
//! | `fail FUNCTION` | The code that every call of it gives |
//! | `failing call`, `failure` | Which of the `fallible calls` fails, and with what code |
//! | `blocks` | Those of all the launches so far |
//! | `FUNCTION` | Its calls so far |
//! | `live`, `contexts` | What has been made and not destroyed, and the depth of this thread's stack |

use crate::state::{CONTEXTS, Step, lock};
use std::ffi::{CStr, c_char};

/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn fake_set(name: *const c_char, value: usize) {
    // SAFETY: the caller vouches for the string.
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
    lock().numbers.insert(name.into(), value);
}

/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn fake_get(name: *const c_char) -> usize {
    let state = lock();
    // SAFETY: the caller vouches for the string.
    match unsafe { CStr::from_ptr(name) }.to_str().unwrap() {
        "live" => {
            let freed = state.queued.iter().filter(|step| matches!(step, Step::Free(_))).count();
            state.objects.len() + state.retained_contexts + state.blocks.len() - freed
        }
        "contexts" => CONTEXTS.with_borrow(Vec::len),
        name => state.number(name),
    }
}
