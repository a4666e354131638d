//! The GPU back end beside other users of the driver.

use crate::fake::{Fake, with_fake};
use warpfold::{Device, Error};

/// What another crate sees of the driver's `cuInit`, when that gives `code`.
fn as_others_see(fake: &Fake, code: u32) -> u32 {
    // Nothing may assume that the result is one of cust's enum.
    let init = std::hint::black_box(cust::sys::cuInit as *const ());
    fake.set("fail cuInit", code as usize);
    // SAFETY: the function's type, with the code as a plain number.
    let seen = unsafe { std::mem::transmute::<*const (), extern "C" fn(u32) -> u32>(init)(0) };
    fake.set("fail cuInit", 0);
    seen
}

#[test]
fn others_get_the_drivers_own_codes_before_during_and_after_our_calls() {
    with_fake(|fake| {
        let check = || {
            assert_eq!([0, 46, 913].map(|code| as_others_see(fake, code)), [0, 46, 913]);
            Ok(())
        };
        check().unwrap();
        // On Hopper, no launch goes through a forwarder.
        fake.set("capability", 80);
        let device = Device::auto().unwrap();
        device.time(check).unwrap();
        device.record(check).unwrap();
        fake.set("fail cuLaunchKernel", 913);
        assert!(matches!(device.full(4, 1.0f32), Err(Error::Driver { code: 913, .. })));
        check().unwrap();
        drop(device);
        check().unwrap();
    });
}
