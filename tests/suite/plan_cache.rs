//! A plan is made once for each problem, and bound to the addresses and numbers of each call.

use ndarray::{Array2, Axis, array, s};
use warpfold::testing::{self, CacheCounts, Card};
use warpfold::{Activation, Border, Conv, Device, Filter, Matmul, Padding, Result, Solver, Window};

/// How often `calls` found a plan, and how often it had to make one.
fn counted(device: &Device, calls: impl FnOnce() -> Result<()>) -> CacheCounts {
    let before = testing::cache_counts(device);
    calls().unwrap();
    let after = testing::cache_counts(device);
    CacheCounts { hits: after.hits - before.hits, misses: after.misses - before.misses }
}

const HIT: CacheCounts = CacheCounts { hits: 1, misses: 0 };
const MISS: CacheCounts = CacheCounts { hits: 0, misses: 1 };

#[test]
fn every_operation_finds_its_plan_again_on_fresh_arrays_with_other_numbers() {
    let (device, mut alive) = (Device::auto().unwrap(), Vec::new());
    let mut everything = |number: f64| {
        let (x, filters) = (device.full((2, 3, 6, 6), number)?, device.full((4, 3, 3, 3), number)?);
        let mut matrix = device.upload(&(Array2::eye(6) * number))?;
        let (conv, window) = (Conv::new().alpha(number), Window::new([2, 2]));
        let y = conv.run(&x, &filters)?;
        conv.input_grad(&y, &filters, x.raw_dim())?;
        conv.weight_grad(&x, &y, filters.raw_dim())?;
        window.max_pool_grad(&x, &window.max_pool(&x)?)?;
        window.col2im(&window.im2col(&x)?, x.raw_dim())?;
        x.mul(number)?.cast::<f32>()?.var_axis(Axis(3), number)?;
        Solver::new().run(&matrix, &device.full(6, number)?)?;
        let blurred = Filter::new().border(Border::Constant(number)).convolve(&matrix, &matrix)?;
        Matmul::new().alpha(number).beta(number).run_into(&blurred, &blurred.t(), &mut matrix)?;
        // So that the next round cannot get the same addresses.
        alive.push((x, filters, matrix, y, blurred));
        Ok(())
    };
    let first = counted(&device, || everything(1.0));
    assert!(first.misses >= 14, "{first:?}");
    // The solver's calls depend on its data, so the hits are not known exactly.
    let second = counted(&device, || everything(2.0));
    assert!(second.misses == 0 && second.hits >= first.misses, "{second:?}");
}

#[test]
fn whatever_can_change_a_plan_is_in_its_key() {
    let device = Device::auto().unwrap();
    let (a, mut out) = (device.full((16, 16), 1.0f32).unwrap(), device.zeros::<f32, _>((8, 8)).unwrap());
    let mut multiply = |matmul: Matmul, first_column: usize, transposes: bool| {
        let a = a.slice(s![..8, first_column..first_column + 8]);
        counted(&device, || matmul.run_into(&if transposes { a.t() } else { a.view() }, &a, &mut out))
    };
    let plain = Matmul::new();
    assert_eq!([0, 0, 4].map(|column| multiply(plain, column, false)), [MISS, HIT, HIT]);
    assert_eq!([1, 5].map(|column| multiply(plain, column, false)), [MISS, HIT], "another alignment");
    assert_eq!(multiply(plain, 0, true), MISS, "other strides");
    // With 0, an operand is not read at all.
    for options in [plain.beta(1.0), plain.alpha(0.0), plain.activation(Activation::Relu)] {
        assert_eq!([(); 2].map(|()| multiply(options, 0, false)), [MISS, HIT], "{options:?}");
    }
    device.set_scratch_limit(1 << 20).unwrap();
    assert_eq!([(); 2].map(|()| multiply(plain, 0, false)), [MISS, HIT], "another scratch limit");
    device.trim().unwrap();
    assert_eq!(multiply(plain, 0, false), MISS, "a trim forgets the plans");
}

#[test]
fn a_plan_in_steady_use_outlasts_any_number_of_others() {
    let device = testing::planning_device(Card::H100);
    let fill = |len: usize| counted(&device, || device.zeros::<f32, _>(len).map(drop));
    assert_eq!([fill(1), fill(2)], [MISS; 2]);
    for len in 3..20_000 {
        assert_eq!([fill(len), fill(1)], [MISS, HIT]);
    }
    assert_eq!([fill(19_000), fill(2)], [HIT, MISS]);
}

#[test]
fn a_remembered_plan_takes_each_calls_own_numbers() {
    let device = Device::auto().unwrap();
    let a = device.upload(&array![[1.0f64, 2.0], [3.0, 4.0]]).unwrap();
    // The last has the bits of a placeholder.
    for number in [2.0, -0.5, f64::INFINITY, f64::from_bits(0x7ffd_0000_0000_0001)] {
        let same =
            |got: f64, want: f64| assert!(got == want || (got.is_nan() && want.is_nan()), "{got}, {want}");
        let mut out = device.full((2, 2), 1.0).unwrap();
        Matmul::new().alpha(number).beta(3.0).run_into(&a, &a, &mut out).unwrap();
        same(out.sum().unwrap(), 54.0 * number + 12.0);
        same(a.mul(number).unwrap().sum().unwrap(), 10.0 * number);
        assert_eq!(device.full(1, number).unwrap().to_host().unwrap()[0].to_bits(), number.to_bits());
    }
}

#[test]
fn repeated_calls_on_the_same_arrays_follow_their_options() {
    let device = warpfold::Device::auto().unwrap();
    let (a, v) = (
        device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]]).unwrap(),
        device.upload(&array![10.0, -30.0]).unwrap(),
    );
    let (mut out, mut image) =
        (device.zeros::<f32, _>((2, 2)).unwrap(), device.zeros::<f32, _>((1, 1, 2)).unwrap());
    let (signal, tap) =
        (v.broadcast((1, 1, 2)).unwrap(), a.slice(s![..1, ..1]).into_shape((1, 1, 1)).unwrap());
    for _ in 0..2 {
        let products =
            [(Matmul::new(), 54.0), (Matmul::new().alpha(2.0), 108.0), (Matmul::new().beta(1.0), 162.0)];
        for (matmul, sum) in products {
            matmul.run_into(&a, &a, &mut out).unwrap();
            assert_eq!(out.sum().unwrap(), sum);
        }
        Matmul::new().run_into(&a.t(), &a, &mut out).unwrap();
        assert_eq!(out.sum().unwrap(), 58.0);
        for (padding, expected) in [((1, 0), [0.0, -30.0]), ((0, 1), [10.0, 0.0])] {
            Conv::new()
                .stride(2)
                .padding(Padding::explicit(&[padding]))
                .run_into(&signal, &tap, &mut image)
                .unwrap();
            assert_eq!(image.to_host().unwrap().as_slice().unwrap(), expected);
        }
        for constant in [0.0, 5.0] {
            Filter::new().border(Border::Constant(constant)).correlate_into(&a, &a, &mut out).unwrap();
            assert_eq!(out.to_host().unwrap()[(0, 0)], 4.0 + 6.0 * constant as f32);
        }
    }
}
