//! Arrays of over 2^31 elements. The emulator would take hours, so these run only when asked for, on a GPU with
//! 12 GB: `WARPFOLD_DEVICE=cuda cargo test --workspace -- --include-ignored`.

use ndarray::s;
use warpfold::half::f16;
use warpfold::{Conv, Device};

fn gpu() -> Device {
    let device = Device::auto().unwrap();
    assert!(device.is_gpu(), "this test needs a GPU");
    device
}

#[test]
#[ignore = "needs a GPU"]
fn a_convolution_of_over_two_billion_elements() {
    let device = gpu();
    let (x, w) = (
        device.full((1, 129, 4096, 4096), f16::ONE).unwrap(),
        device.full((3, 129, 1, 1), f16::ONE).unwrap(),
    );
    let mut y = device.full((1, 3, 4096, 4096), f16::NAN).unwrap();
    Conv::new().run_into(&x, &w, &mut y).unwrap();
    assert_eq!([y.min().unwrap(), y.max().unwrap()], [f16::from_f32(129.0); 2]);
}

#[test]
#[ignore = "needs a GPU"]
fn reductions_past_two_billion_elements() {
    let mut x = gpu().zeros::<f16, _>((1 << 31) + 100).unwrap();
    x.slice_mut(s![-100..]).fill(f16::ONE).unwrap();
    assert_eq!((x.sum().unwrap(), x.argmax().unwrap()), (f16::from_f32(100.0), 1 << 31));
    assert_eq!(x.dot(&x).unwrap(), f16::from_f32(100.0));
}

/// The implicit and the grouped kernels count in 32 bits, so the planner has to cut these up.
#[test]
#[ignore = "needs a GPU"]
fn windows_over_two_billion_elements_by_each_algorithm() {
    let device = gpu();
    let x = device.full((1, 4096, 4096, 132), f16::ONE).unwrap().into_permuted_axes([0, 3, 1, 2]);
    for algorithm in crate::conv::ALGORITHMS {
        for (groups, filters, sum) in [(1, 3, 1188.0), (132, 132, 9.0)] {
            let w = device.full((filters, 132 / groups, 3, 3), f16::ONE).unwrap();
            let y = Conv::new().algorithm(algorithm).groups(groups).stride(2).run(&x, &w).unwrap();
            assert_eq!([y.min().unwrap(), y.max().unwrap()], [f16::from_f32(sum); 2], "{algorithm:?}");
        }
    }
}
