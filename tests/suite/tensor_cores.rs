//! How tensor cores add, which the emulator must do as the card does.

use crate::catalog::needs_of;
use ndarray::{Array2, Ix2};
use warpfold::half::{bf16, f16};
use warpfold::testing::{self, Preference};
use warpfold::{Architecture, Device, DeviceOptions, Float, Matmul, OutputOf};
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::scalar::{FloatType, Scalar, normal};

/// One for each instruction.
const KERNELS: [&str; 8] = [
    "mma_f16_64x64",
    "mma_bf16_64x64",
    "mma_tf32_64x64",
    "unstaged_bf16_32x32",
    "hopper_f16_64x64",
    "hopper_bf16_64x64",
    "hopper_tf32_64x64",
    "hopper_f32_64x128",
];

/// The accumulators of one kernel, after one pass over k.
fn product(device: &Device, kernel: &'static str, a: &Array2<f64>, b: &Array2<f64>) -> Array2<f32> {
    fn typed<T: Scalar + Float>(device: &Device, matmul: Matmul, operands: [&Array2<f64>; 2]) -> Array2<f32>
    where
        f32: OutputOf<T>,
    {
        let [a, b] = operands.map(|operand| device.upload(&operand.mapv(T::from_f64)).unwrap());
        let mut out = device.zeros::<f32, _>((a.dim().0, b.dim().1)).unwrap();
        matmul.run_into(&a, &b, &mut out).unwrap();
        out.to_host().unwrap()
    }
    let (element, precision, _) = needs_of(kernel);
    let multiply = match element {
        FloatType::F16 => typed::<f16>,
        FloatType::Bf16 => typed::<bf16>,
        _ => typed::<f32>,
    };
    testing::prefer(device, Preference::of(kernel, 1));
    testing::take_launches(device);
    let product = multiply(device, Matmul::new().precision(precision), [a, b]);
    assert!(testing::take_launches(device).contains(&kernel));
    product
}

#[test]
fn a_small_term_vanishes_beside_large_ones_that_cancel() {
    let device = Setup::new(Architecture::Sm90).device();
    let sum = |kernel, terms: [f64; 3]| {
        let a = Array2::from_shape_fn((8, 8), |(_, k)| terms.get(k).copied().unwrap_or(0.0));
        product(&device, kernel, &a, &Array2::ones((8, 8)))[(0, 0)]
    };
    assert_eq!(sum("hopper_f32_64x128", [1e9, -1e9, 1.0]), 0.0);
    assert_eq!(sum("fma_f32_32x32", [1e9, -1e9, 1.0]), 1.0);
    // A term keeps the 25 bits below the largest one's first, and is cut toward zero.
    let large = 2f64.powi(15);
    for kernel in KERNELS {
        for (small, kept) in [(1.0, 1.0), (0.5, 0.0), (-1.75, -1.0)] {
            let got = sum(kernel, [large, -large, small / 1024.0]) * 1024.0;
            // The `mma.sync` kernel for TF32 scales by half a unit.
            assert!((got - kept).abs() < 1e-3, "{kernel} makes {got} of {small}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_emulator_gives_a_hoppers_bits() {
    let gpu = Setup::new(Architecture::Sm90).device();
    assert!(
        gpu.is_gpu() && devices::plain().architecture() == Architecture::Sm90,
        "this test needs a Hopper GPU"
    );
    let cpu = DeviceOptions::new().architecture(Architecture::Sm90).cpu();
    let mut differences = Vec::new();
    for kernel in KERNELS {
        let is_f16 = kernel.contains("_f16");
        // Powers of two: ordinary values, a wide range, subnormal operands, and subnormal products.
        let tiny = if is_f16 { [-16, 0] } else { [-128, 100] };
        for (spread, centres) in
            [(0, [0, 0]), (10, [0, 0]), (4, tiny), (4, [if is_f16 { -14 } else { -68 }; 2])]
        {
            let [a, b] = [0, 1].map(|side| {
                let scale = |x: f64| {
                    2f64.powi((x.to_bits() % (2 * spread + 1)) as i32 - spread as i32 + centres[side])
                };
                // Some zeros, which must not count toward the largest exponent.
                let value = |x: f64| if x.abs() < 0.2 { 0.0 } else { x * scale(x) };
                normal(&[64, 64], side as u64).mapv(value).into_dimensionality::<Ix2>().unwrap()
            });
            let [real, emulated] = [&gpu, &cpu].map(|device| product(device, kernel, &a, &b));
            let differing: Vec<_> =
                real.iter().zip(&emulated).filter(|(real, emulated)| real != emulated).collect();
            if let Some(first) = differing.first() {
                differences
                    .push(format!("{kernel}, {spread} about {centres:?}: {}, as {first:?}", differing.len()));
            }
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
