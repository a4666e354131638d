//! The driver, its GPUs and their primary context.

use crate::state::{CONTEXTS, Handle};

const NAME: &[u8] = b"Fake GPU\0";
const PRIMARY_CONTEXT: Handle = 1;

driver! { state:
    fn cuInit(flags: u32) {
        assert_eq!(flags, 0);
    }
    fn cuDriverGetVersion(version: &mut i32) {
        *version = state.number("version") as i32;
    }
    fn cuDeviceGetCount(count: &mut i32) {
        *count = state.number("gpus") as i32;
    }
    fn cuDeviceGet(device: &mut i32, ordinal: i32) {
        assert!((ordinal as usize) < state.number("gpus"));
        *device = ordinal;
    }
    fn cuDeviceGetName(name: &mut [u8; NAME.len()], room: i32, _device: i32) {
        assert!(room as usize >= NAME.len());
        name.copy_from_slice(NAME);
    }
    fn cuDeviceTotalMem_v2(bytes: &mut usize, _device: i32) {
        *bytes = state.number("memory");
    }
    fn cuDeviceGetAttribute(value: &mut i32, attribute: u32, _device: i32) {
        // By `CUdevice_attribute`.
        *value = match attribute {
            1 => 1024,                            // threads in a block
            5 => i32::MAX as usize,               // blocks along x
            6 | 7 => 65_535,                      // along y and z
            8 => 48 << 10,                        // shared memory of a block
            10 => 32,                             // threads in a warp
            13 | 36 => 1_500_000,                 // clocks, in kHz
            16 => 40,                             // multiprocessors
            17 => state.number("watchdog"),
            18 => state.number("integrated"),
            37 => 1024,                           // bits of the memory's bus
            38 => 4 << 20,                        // L2
            39 => 1024,                           // threads in a multiprocessor
            75 => state.number("capability") / 10,
            76 => state.number("capability") % 10,
            81 => state.number("shared") + 1024,  // of a multiprocessor
            87 => 32,                             // f32's rate over f64's
            97 => state.number("shared"),         // of a block that asks
            106 => 16,                            // blocks in a multiprocessor
            111 => if state.number("capability") >= 80 { 1024 } else { 0 }, // reserved shared memory
            115 => state.number("pools"),
            other => panic!("the fake driver has no attribute {other}"),
        } as i32;
    }

    fn cuDevicePrimaryCtxRetain(context: &mut Handle, _device: i32) {
        state.retained_contexts += 1;
        *context = PRIMARY_CONTEXT;
    }
    fn cuDevicePrimaryCtxRelease_v2(_device: i32) {
        state.retained_contexts = state.retained_contexts.checked_sub(1).expect("a retained context");
    }
    fn cuCtxGetCurrent(context: &mut Handle) {
        *context = CONTEXTS.with_borrow(|stack| stack.last().copied().unwrap_or(0));
    }
    fn cuCtxSetCurrent(context: Handle) {
        CONTEXTS.with_borrow_mut(|stack| {
            stack.pop();
            stack.extend((context != 0).then_some(context));
        });
    }
    fn cuCtxPushCurrent_v2(context: Handle) {
        CONTEXTS.with_borrow_mut(|stack| stack.push(context));
    }
    fn cuCtxPopCurrent_v2(context: &mut Handle) {
        *context = CONTEXTS.with_borrow_mut(Vec::pop).expect("a current context");
    }
}
