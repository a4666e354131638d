//! What each `Precision` promises, and above all that split `f32` is as good as FMA.

use ndarray::{Array2, s};
use warpfold::testing::{self, Preference};
use warpfold::{Architecture, Device, Matmul, Precision};
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::scalar::normal;

/// One that splits `b` beforehand, and one that splits both operands in registers.
const SPLIT_KERNELS: [&str; 2] = ["hopper_f32_128x128", "mma_f32_128x128"];
const FMA_KERNEL: &str = "fma_f32_128x64";

fn splitting(kernel: &'static str, scratch_limit: usize) -> Device {
    let preference = Preference::of(kernel, None);
    Setup { preference, scratch_limit, ..Setup::new(crate::catalog::architecture_of(kernel)) }.device()
}

fn matrix(rows: usize, columns: usize, seed: u64) -> Array2<f32> {
    normal(&[rows, columns], seed).mapv(|x| x as f32).into_dimensionality().unwrap()
}

/// Spread over 2^-20 to 2^20, by the value's own low bits.
fn wide_range(x: f32) -> f32 {
    x * 2f32.powi((x.to_bits() % 41) as i32 - 20)
}

/// The product on tensor cores, and on FMA.
fn both_ways(
    kernel: &'static str,
    scratch_limit: usize,
    a: &Array2<f32>,
    b: &Array2<f32>,
) -> [Array2<f32>; 2] {
    let device = &splitting(kernel, scratch_limit);
    let (a, b) = (device.upload(a).unwrap(), device.upload(b).unwrap());
    [Precision::Full, Precision::Ieee].map(|precision| {
        testing::take_launches(device);
        let product = Matmul::new().precision(precision).run(&a, &b).unwrap().to_host().unwrap();
        assert_eq!(testing::take_launches(device).contains(&kernel), precision == Precision::Full);
        product
    })
}

fn assert_no_worse_than_fma(side: usize, k: usize) {
    let (a, b) = (matrix(side, k, 1), matrix(k, side, 2));
    let unchanged: fn(f32) -> f32 = |x| x;
    let shapes = [("normal", unchanged), ("positive", f32::abs), ("wide-range", wide_range)];
    for (split_kernel, (name, shape)) in
        SPLIT_KERNELS.into_iter().flat_map(|kernel| shapes.map(|shape| (kernel, shape)))
    {
        let (a, b) = (a.mapv(shape), b.mapv(shape));
        let (left, right) = (a.mapv(f64::from), b.mapv(f64::from));
        let (exact, scale) = (left.dot(&right), left.abs().dot(&right.abs()));
        let device = splitting(split_kernel, 1 << 30);
        let (a, b) = (device.upload(&a).unwrap(), device.upload(&b).unwrap());
        let error =
            |got: Array2<f32>| ((got.mapv(f64::from) - &exact) / &scale).pow2().mean().unwrap().sqrt();
        // One pass over k on both sides: how k is shared out changes the error more than the arithmetic does.
        let [split, fma] = [split_kernel, FMA_KERNEL].map(|kernel| {
            testing::prefer(&device, Preference::of(kernel, 1));
            testing::take_launches(&device);
            let product = a.dot(&b).unwrap().to_host().unwrap();
            let launches = testing::take_launches(&device);
            assert!(launches.contains(&kernel), "{kernel} was not among {launches:?}");
            assert_eq!(launches.contains(&split_kernel), kernel == split_kernel);
            error(product)
        });
        assert!(
            split <= fma,
            "on {name} data with k = {k}, {split_kernel} is out by {split:e} and FMA by {fma:e}"
        );
    }
}

#[test]
fn splitting_is_no_less_accurate_than_fma() {
    [256, 2048].into_iter().for_each(|k| assert_no_worse_than_fma(24, k));
}

#[test]
#[ignore = "needs a GPU"]
fn splitting_is_no_less_accurate_than_fma_over_a_million_terms() {
    assert_eq!(devices::plain().architecture(), Architecture::Sm90, "this test needs a Hopper GPU");
    assert_no_worse_than_fma(16, 1 << 20);
}

#[test]
fn a_product_with_the_identity_keeps_every_bit() {
    let mut a = matrix(100, 72, 1).mapv(wide_range);
    // Each rounds up into the next power of two, so its first term has a larger exponent than it has itself.
    a.slice_mut(s![0, ..3]).assign(&ndarray::array![1.0f32.next_down(), -(4.0f32.next_down()), 255.9]);
    a.slice_mut(s![1, ..4]).assign(&ndarray::array![
        1.234_567_8e-20,
        -7.654_321e-38,
        f32::from_bits(0x12_3457),
        f32::from_bits(1)
    ]);
    let bits = |matrix: &Array2<f32>| matrix.mapv(f32::to_bits);
    for kernel in SPLIT_KERNELS {
        assert_eq!(bits(&both_ways(kernel, 1 << 20, &a, &Array2::eye(72))[0]), bits(&a));
        assert_eq!(bits(&both_ways(kernel, 1 << 20, &Array2::eye(100), &a)[0]), bits(&a));
    }
}

#[test]
fn values_that_cannot_be_split_come_out_as_from_fma() {
    let awkward =
        [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, -3e38, 1e-40, f32::MIN_POSITIVE, 1e-30];
    // The small limit cuts the product into pieces, and the awkward value lies in a late one.
    for (value, scratch_limit) in awkward.into_iter().flat_map(|value| [(value, 1 << 20), (value, 8 << 10)]) {
        // Small integers, so that the order of summing does not matter.
        let (mut a, b) = (matrix(24, 40, 1).mapv(f32::round), matrix(40, 16, 2).mapv(f32::round));
        a.row_mut(20).fill(0.0);
        a[(20, 37)] = value;
        for (a, b) in [(a.clone(), b.clone()), (b.reversed_axes(), a.reversed_axes())] {
            for [split, fma] in SPLIT_KERNELS.map(|kernel| both_ways(kernel, scratch_limit, &a, &b)) {
                assert!(
                    split.iter().zip(&fma).all(|(x, y)| x == y || (x.is_nan() && y.is_nan())),
                    "{value:e}"
                );
            }
        }
    }
}

/// Gaussian kernels and gradients hold values down to the subnormal ones, and the largest must not overflow on the way.
#[test]
fn splitting_is_accurate_at_every_scale() {
    let (a, b) = (matrix(40, 100, 1), matrix(100, 24, 2));
    for [a_exponent, b_exponent] in
        [[-66, 0], [-125, 0], [-135, 90], [-60, -60], [-70, -70], [60, 60], [120, -120], [125, -135]]
    {
        let scaled =
            |matrix: &Array2<f32>, exponent| matrix.mapv(|x| (f64::from(x) * 2f64.powi(exponent)) as f32);
        let (a, b) = (scaled(&a, a_exponent), scaled(&b, b_exponent));
        for (a, b) in [(a.clone(), b.clone()), (b.reversed_axes(), a.reversed_axes())] {
            let (left, right) = (a.mapv(f64::from), b.mapv(f64::from));
            // Each of the four k-iterations may also round a subnormal sum.
            let bound = left.abs().dot(&right.abs()) * f64::from(f32::EPSILON) + 2.0 * 2f64.powi(-149);
            for kernel in SPLIT_KERNELS {
                let error = (both_ways(kernel, 1 << 20, &a, &b)[0].mapv(f64::from) - left.dot(&right)).abs();
                assert!(
                    error.iter().zip(&bound).all(|(error, bound)| error <= bound),
                    "2^{a_exponent} by 2^{b_exponent} on {kernel}"
                );
            }
        }
    }
}

/// Truncating the operands would make every sum of positive terms about 0.07% too small.
#[test]
fn tf32_has_no_bias() {
    let (a, b) = (matrix(64, 512, 1).abs(), matrix(512, 64, 2).abs());
    let exact = a.mapv(f64::from).dot(&b.mapv(f64::from));
    for (architecture, kernel) in
        [(Architecture::Sm80, "mma_tf32_64x64"), (Architecture::Sm90, "hopper_tf32_64x64")]
    {
        let preference = Preference::of(kernel, None);
        let device = Setup { preference, ..Setup::new(architecture) }.device();
        let (tf32, a, b) = (
            Matmul::new().precision(Precision::Tf32),
            device.upload(&a).unwrap(),
            device.upload(&b).unwrap(),
        );
        assert!(tf32.explain(&a, &b).unwrap().launches.iter().any(|launch| launch.kernel == kernel));
        let bias =
            (tf32.run(&a, &b).unwrap().to_host().unwrap().mapv(f64::from) / &exact).mean().unwrap() - 1.0;
        assert!(bias.abs() < 5e-5, "{kernel} has a bias of {bias:e}");
    }
}
