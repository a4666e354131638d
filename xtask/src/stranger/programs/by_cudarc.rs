// The order of these decides the order of the crates on the linker's command line.
#[cfg(warpfold_first)]
extern crate warpfold;

extern crate cudarc;

use cudarc::driver::{CudaContext, sys};
use std::ptr::null_mut;

include!("report.rs");

fn main() {
    // SAFETY: the stand-in driver looks at none of these arguments.
    report(|| unsafe {
        vec![
            CudaContext::new(0).unwrap_err().0 as u32,
            sys::cuStreamCreate(null_mut(), 0) as u32,
            // Newer than cust.
            sys::cuCtxGetId(null_mut(), null_mut()) as u32,
        ]
    });
}
