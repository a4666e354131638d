//! Constants, whose packed copies are made once.

use ndarray::{ArrayD, Axis, IxDyn, Slice};
use proptest::prelude::*;
use warpfold::half::bf16;
use warpfold::testing::{self, Card, Preference};
use warpfold::{Architecture, Conv, Device, DeviceArray, DeviceView, Float, Matmul, Result};
use warpfold_tests::check::{Expected, assert_refused};
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{FLOAT_TYPES, Scalar, normal};
use warpfold_tests::{config, length, with_float};

type View<'a, T> = DeviceView<'a, T, IxDyn>;

/// Small integers, whose sums are exact in any order.
fn integers(shape: &[usize], seed: u64) -> ArrayD<f64> {
    normal(shape, seed).mapv(f64::round)
}

fn upload<T: Scalar>(device: &Device, values: &ArrayD<f64>) -> DeviceArray<T, IxDyn> {
    device.upload(&values.mapv(T::from_f64)).unwrap()
}

/// Checks that a call gives the same on two views of a constant as on those of an ordinary array, twice over.
fn check_views<T: Scalar + Float>(
    weights: &View<T>,
    call: impl Fn(&View<T>) -> Result<DeviceArray<T, IxDyn>>,
) {
    let constant = weights.to_constant().unwrap();
    for step in [1, -1, 1, -1] {
        let [plain, kept] = [weights.view(), constant.view()]
            .map(|all| call(&all.slice_axis(Axis(0), Slice::new(0, None, step))).unwrap().to_host().unwrap());
        Expected::exactly(plain.mapv(T::to_f64)).check::<T>(&kept.mapv(T::to_f64));
    }
}

fn check_products<T: Scalar + Float>([batch, m, n, k]: [usize; 4], at: &Placement, setup: Setup) {
    let device = setup.device();
    let (x, weights) = (
        upload::<T>(&device, &integers(&[batch, m, k], 1)),
        at.input::<T>(&device, &integers(&[batch, k, n], 2)),
    );
    let swap = &[0, 2, 1][..];
    check_views(&weights.view(), |weights| Matmul::new().run(&x, weights));
    check_views(&weights.view(), |weights| {
        Matmul::new().run(&weights.permuted_axes(swap), &x.permuted_axes(swap))
    });
}

fn check_layers<T: Scalar + Float>(
    [groups, channels, filters, stride]: [usize; 4],
    at: &[Placement; 2],
    setup: Setup,
) {
    let (device, shape) = (setup.device(), [2, groups * channels, 9, 10]);
    let x = at[0].input::<T>(&device, &integers(&shape, 1));
    let w = at[1].input::<T>(&device, &integers(&[groups * filters, channels, 3, 3], 2));
    let conv = Conv::new().groups(groups).stride(stride).padding(1);
    let dy = upload::<T>(&device, &integers(conv.run(&x.view(), &w.view()).unwrap().shape(), 3));
    check_views(&w.view(), |w| conv.run(&x.view(), w));
    check_views(&w.view(), |w| conv.input_grad(&dy, w, &shape[..]));
}

/// Often held to a kernel that packs its operands.
fn setups(kernels: Vec<&'static str>) -> impl Strategy<Value = Setup> {
    let packing = Vec::from_iter(kernels.into_iter().filter(|kernel| !kernel.contains("fma")));
    (Setup::any(), prop::option::weighted(0.7, prop::sample::select(packing))).prop_map(|(setup, kernel)| {
        Setup {
            architecture: if kernel.is_some() { Architecture::Sm90 } else { setup.architecture },
            preference: Preference { kernel, ..Preference::default() },
            ..setup
        }
    })
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn products(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        (batch, m, n, k) in (1..3usize, length(100), length(150), length(100)),
        at in Placement::any(),
        setup in setups(testing::product_kernels()),
    ) {
        let element = setup.preference.kernel.map_or(element, |kernel| crate::catalog::needs_of(kernel).0);
        with_float!(element, check_products([batch, m, n, k], &at, setup));
    }

    #[test]
    fn convolutions(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        (groups, channels, filters, stride) in (prop::sample::select(&[1, 1, 4usize][..]), length(20), length(20), 1..3usize),
        at in [prop_oneof![Just(Placement::channels_last()), Placement::any()].boxed(), Placement::any().boxed()],
        setup in setups(testing::convolution_kernels()),
    ) {
        let element = setup.preference.kernel.map_or(element, |kernel| crate::catalog::needs_of(kernel).0);
        with_float!(element, check_layers([groups, channels, filters, stride], &at, setup));
    }
}

#[test]
fn a_call_on_a_constant_packs_nothing() -> Result<()> {
    let device = testing::planning_device(Card::H100);
    let (x, weights) = (device.zeros::<f32, _>((8192, 384))?, device.zeros((1536, 384))?);
    let plans =
        [Matmul::new().explain(&x, &weights.t())?, Matmul::new().explain(&x, &weights.to_constant()?.t())?];
    let [packs, kept] =
        plans.each_ref().map(|plan| plan.launches.iter().any(|launch| launch.kernel.starts_with("pack")));
    assert!(packs && !kept, "{plans:?}");

    let images = device.zeros::<bf16, _>((32, 28, 28, 128))?.into_permuted_axes([0, 3, 1, 2]);
    let filters = device.zeros((128, 128, 3, 3))?;
    let plans =
        [Conv::new().explain(&images, &filters)?, Conv::new().explain(&images, &filters.to_constant()?)?];
    assert_eq!(plans.map(|plan| plan.launches.len()), [2, 1]);
    Ok(())
}

fn splitting_device() -> Device {
    Setup { preference: Preference::of("hopper_f32_64x64", 1), ..Setup::new(Architecture::Sm90) }.device()
}

#[test]
fn a_graph_keeps_the_copy_that_was_made_while_it_was_recorded() -> Result<()> {
    let device = splitting_device();
    let (mut x, weights) = (device.full((64, 64), 1.0f32)?, device.full((64, 64), 2.0)?.to_constant()?);
    let (graph, y) = device.record(|| x.dot(&weights))?;
    // The copy is there before any replay.
    assert_eq!(x.dot(&weights)?.max()?, 128.0);
    drop(weights);
    let _reuses_the_memory = device.full((96, 64), f32::NAN)?;
    x.fill(3.0)?;
    graph.replay()?;
    assert_eq!((y.min()?, y.max()?), (384.0, 384.0));
    Ok(())
}

#[test]
fn a_constant_is_a_copy_and_cannot_be_made_in_a_recording() -> Result<()> {
    let mut x = devices::plain().full(3, 1.0f32)?;
    let constant = x.to_constant()?;
    x.fill(2.0)?;
    assert_eq!(constant.clone().sum()?, 3.0);
    assert_refused(devices::plain().record(|| x.to_constant()).map(drop), &["make a constant", "recording"]);
    Ok(())
}

#[test]
fn threads_share_a_constant_from_its_first_use() -> Result<()> {
    let device = splitting_device();
    let weights = device.full((64, 64), 2.0f32)?.to_constant()?;
    let total = |value: f32| device.full((8, 64), value)?.dot(&weights)?.sum();
    std::thread::scope(|scope| {
        let threads = [1.0, 2.0, 3.0, 4.0].map(|value| (value, scope.spawn(move || total(value))));
        for (value, thread) in threads {
            assert_eq!(thread.join().unwrap()?, value * 128.0 * 512.0);
        }
        Ok(())
    })
}
