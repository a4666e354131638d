use cust::sys;
use std::hint::black_box;
use std::mem::transmute;

include!("report.rs");

/// The address of every function that cust declares, so that each has to link.
const ALL: &[*const ()] = include!("all_of_cust.rs");

fn main() {
    black_box(ALL);
    // cust's enum cannot hold the newer codes, so the functions are given types that return a number.
    type Plain = extern "C" fn(usize, u32) -> u32;
    type WithFloats = extern "C" fn(usize, f32, f32) -> u32;
    type WithStruct = extern "C" fn(usize, sys::CUipcMemHandle, u32) -> u32;
    let handle = sys::CUipcMemHandle { reserved: std::array::from_fn(|i| i as _) };
    // SAFETY: those are their types to the calling convention, and the stand-in driver follows no pointer.
    report(|| unsafe {
        vec![
            transmute::<_, Plain>(black_box(sys::cuStreamCreate as *const ()))(0, 0),
            transmute::<_, WithFloats>(black_box(sys::cuTexRefSetMipmapLevelClamp as *const ()))(1, 2.0, 3.0),
            transmute::<_, WithStruct>(black_box(sys::cuIpcOpenMemHandle_v2 as *const ()))(1, handle, 2),
        ]
    });
}
