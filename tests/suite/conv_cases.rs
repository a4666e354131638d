//! What a convolution promises beside its values: memory order, plans, repeatable bits, and edge cases.

use crate::conv::{ALGORITHMS, Layer};
use ndarray::{Array, Array4, s};
use warpfold::half::bf16;
use warpfold::testing;
use warpfold::{Algorithm, Architecture, Conv, Explanation, Padding, Window};
use warpfold_tests::devices::{self, ARCHITECTURES, Setup};
use warpfold_tests::geometry::Geometry;
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::normal;

#[test]
fn the_result_keeps_the_memory_order_of_the_input() {
    let device = devices::plain();
    for channels in [1, 3] {
        let w = device.upload(&Array4::<f32>::ones((4, channels, 3, 3))).unwrap();
        let first = device.upload(&Array4::ones((2, channels, 6, 7))).unwrap();
        assert!(Conv::new().run(&first, &w).unwrap().is_standard_layout());
        let last = device.upload(&Array4::ones((2, 6, 7, channels))).unwrap();
        let y = Conv::new().run(&last.permuted_axes([0, 3, 1, 2]), &w).unwrap();
        assert!(y.permuted_axes([0, 2, 3, 1]).is_standard_layout());
        assert_eq!(y.to_host().unwrap(), Array4::from_elem((2, 4, 4, 5), 9.0 * channels as f32));
    }
}

#[test]
fn empty_axes_give_empty_results_or_the_bias() {
    let device = devices::plain();
    let zeros = |shape: [usize; 3]| device.zeros::<f32, _>(shape).unwrap();
    assert_eq!(Conv::new().run(&zeros([0, 2, 5]), &zeros([3, 2, 2])).unwrap().shape(), [0, 3, 4]);
    assert_eq!(Conv::new().run(&zeros([1, 2, 5]), &zeros([0, 2, 2])).unwrap().shape(), [1, 0, 4]);
    assert_eq!(Window::new(2).im2col(&zeros([1, 0, 5])).unwrap().shape(), [1, 0, 4]);
    let bias = device.full(3, 7.0f32).unwrap();
    for (x, w) in [([1, 0, 3], [3, 0, 2]), ([1, 2, 0], [3, 2, 2])] {
        let y = Conv::new().padding(1).bias(&bias).run(&zeros(x), &zeros(w)).unwrap();
        assert_eq!((y.min().unwrap(), y.max().unwrap()), (7.0, 7.0));
    }
}

#[test]
fn gradients_of_nothing_are_zero() {
    let device = devices::plain();
    let ones = |shape: [usize; 3]| device.full(shape, 1.0f32).unwrap();
    let dw = Conv::new().weight_grad(&ones([0, 2, 5]), &ones([0, 3, 4]), [3, 2, 2]).unwrap();
    let dx = Conv::new().input_grad(&ones([1, 0, 4]), &ones([0, 2, 2]), [1, 2, 5]).unwrap();
    assert_eq!([dw.norm_l2().unwrap(), dx.norm_l2().unwrap()], [0.0; 2]);
}

#[test]
fn same_padding_makes_a_transposed_result_a_stride_times_as_long() {
    let device = devices::plain();
    for (window, stride, padding) in
        [(3, 2, Padding::Same), (4, 2, Padding::SameLower), (2, 5, Padding::Same)]
    {
        let [x, w] =
            [[1, 2, 6], [2, 3, window]].map(|shape| device.upload(&normal(&shape, 1).round()).unwrap());
        let conv = Conv::new().stride(stride).padding(padding);
        let adjoint = conv.input_grad(&x, &w, vec![1, 3, 6 * stride]).unwrap();
        assert_eq!(conv.transposed(&x, &w).unwrap().to_host().unwrap(), adjoint.to_host().unwrap());
    }
}

/// Most cells meet no tap. They must not take a launch each.
#[test]
fn a_stride_far_longer_than_the_window() {
    let device = Setup::new(Architecture::Sm52).device();
    let (dy, w) = (device.full((1, 1, 2, 2), 1.0f32).unwrap(), device.full((1, 1, 2, 2), 3.0).unwrap());
    testing::take_launches(&device);
    let dx = Conv::new().stride(150).input_grad(&dy, &w, (1, 1, 200, 200)).unwrap();
    assert!(testing::take_launches(&device).len() < 20);
    let is_met = |cell: usize| cell % 150 < 2;
    assert_eq!(
        dx.to_host().unwrap(),
        Array::from_shape_fn(dx.raw_dim(), |(_, _, i, j)| if is_met(i) && is_met(j) { 3.0 } else { 0.0 })
    );
}

#[test]
fn strides_and_padding_too_vast_for_a_kernels_counters() {
    let device = devices::plain();
    let (x, w) = (device.full((1, 4, 2), 2.0f32).unwrap(), device.full((4, 4, 2), 1.0).unwrap());
    for algorithm in ALGORITHMS {
        let y = Conv::new().algorithm(algorithm).stride(1 << 40).padding(1 << 40).run(&x, &w).unwrap();
        assert_eq!(y.to_host().unwrap().slice(s![0, 0, ..]).to_vec(), [0.0, 16.0, 0.0]);
    }
}

/// Kernels pad channels, groups and taps. Padding that met a neighbour's infinity would make a NaN of it.
#[test]
fn an_infinity_reaches_only_the_windows_that_cover_it() {
    for kernel in testing::convolution_kernels().into_iter().filter(|kernel| kernel.contains("bf16")) {
        for [groups, channels, filters] in [[1, 3, 1], [4, 8, 1], [3, 16, 16]] {
            let layer = Layer::new(
                [1, groups, channels, filters],
                Geometry::square(7, 3, 1, 1),
                Setup::new(Architecture::Sm52),
            );
            let layer = layer.suited_to(kernel);
            let (device, [x, w, _]) = (layer.setup.device(), layer.shapes());
            let mut values = Array::ones(x);
            values[[0, groups * channels - 1, 3, 4]] = f64::INFINITY;
            let [x, w] =
                [values, Array::ones(w)].map(|host| Placement::channels_last().input::<bf16>(&device, &host));
            for (at, value) in
                layer.conv().run(&x.view(), &w.view()).unwrap().to_host().unwrap().indexed_iter()
            {
                let is_covered =
                    at[1] / filters == groups - 1 && at[2].abs_diff(3) <= 1 && at[3].abs_diff(4) <= 1;
                assert!(
                    !value.is_nan() && value.is_infinite() == is_covered,
                    "{kernel} gives {value} at {at:?}"
                );
            }
        }
    }
}

/// The stride of an axis of length 1 says nothing of alignment, and here it is odd.
#[test]
fn padding_along_an_axis_of_length_one() {
    for kernel in ["mma_bf16_64x64_implicit", "hopper_bf16_64x64"] {
        let device = Layer::new([1; 4], Geometry::square(1, 1, 1, 0), Setup::new(Architecture::Sm80))
            .suited_to(kernel)
            .setup
            .device();
        let rows = device.full((3, 67), bf16::ONE).unwrap();
        let x = rows.slice(s![.., ..64]).insert_axis(ndarray::Axis(2));
        let w = device.full((8, 3, 64), bf16::ONE).unwrap();
        // Its one cell is the whole row of 67 away from the next.
        let (x, conv) = (
            x.slice(s![..1, .., ..]).permuted_axes([2, 1, 0]),
            Conv::new().padding(1).algorithm(Algorithm::Implicit),
        );
        let y = conv.run(&x, &w.permuted_axes([0, 2, 1])).unwrap();
        assert_eq!(y.to_host().unwrap(), Array::from_elem((1, 8, 1), bf16::from_f32(64.0)));
    }
}

#[test]
fn gradients_repeat_bit_for_bit() {
    for (architecture, algorithm) in
        ARCHITECTURES.into_iter().flat_map(|a| ALGORITHMS.map(|algorithm| (a, algorithm)))
    {
        let mut layer = Layer {
            algorithm,
            ..Layer::new([3, 2, 8, 5], Geometry::square(11, 3, 2, 1), Setup::new(architecture))
        };
        layer.setup.preference.splits = Some(3);
        let runs = [false, true, false].map(|reverse| {
            let (device, conv) = (Setup { reverse, ..layer.setup }.device(), layer.conv());
            let [x, w, dy] =
                layer.shapes().map(|shape| device.upload(&normal(&shape, 2).mapv(|v| v as f32)).unwrap());
            [conv.input_grad(&dy, &w, x.raw_dim()), conv.weight_grad(&x, &dy, w.raw_dim())]
                .map(|gradient| gradient.unwrap().to_host().unwrap().mapv(f32::to_bits))
        });
        assert!(runs.iter().all(|run| *run == runs[0]), "{algorithm:?} on {architecture:?}");
    }
}

/// The plan for a channels-first layer of images, channels, side, filters and window. Its input repeats one image.
fn explain(
    architecture: Architecture,
    conv: Conv,
    [images, channels, side, filters, window]: [usize; 5],
    groups: usize,
) -> Explanation {
    let device = Setup::new(architecture).device();
    let image = device.zeros::<bf16, _>((1, channels, side, side)).unwrap();
    let w = device.zeros((filters, channels / groups, window, window)).unwrap();
    conv.groups(groups).explain(&image.broadcast((images, channels, side, side)).unwrap(), &w).unwrap()
}

fn kernels(plan: &Explanation) -> Vec<&'static str> {
    plan.launches.iter().map(|launch| launch.kernel).collect()
}

#[test]
fn each_kind_of_layer_gets_its_algorithm() {
    for architecture in ARCHITECTURES {
        let uses = |plan: &Explanation, word: &str| kernels(plan).iter().any(|kernel| kernel.contains(word));
        for sizes in [[8, 64, 16, 64, 1], [64, 16, 8, 64, 8]] {
            let plan = explain(architecture, Conv::new(), sizes, 1);
            assert!(["im2col", "implicit", "tiled", "pack"].iter().all(|word| !uses(&plan, word)), "{plan}");
        }
        let depthwise = explain(architecture, Conv::new().padding(3), [8, 32, 56, 32, 7], 32);
        assert_eq!(kernels(&depthwise), ["tiled_bf16_rows"]);
        let grouped =
            explain(architecture, Conv::new().algorithm(Algorithm::Implicit), [8, 256, 28, 256, 3], 4);
        assert_eq!(
            kernels(&grouped).iter().filter(|kernel| !kernel.starts_with("pack")).count(),
            1,
            "{grouped}"
        );
    }
}

#[test]
fn scratch_stays_within_its_limit_and_launches_grow_no_faster_than_the_batch() {
    for architecture in ARCHITECTURES {
        for (sizes, groups) in [
            ([32, 3, 224, 64, 7], 1),
            ([4, 128, 256, 128, 3], 1),
            ([32, 128, 56, 128, 31], 128),
            ([4, 3, 608, 18, 590], 1),
        ] {
            let [small, large] = [1, 10].map(|times| {
                explain(
                    architecture,
                    Conv::new(),
                    [times * sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]],
                    groups,
                )
            });
            assert!(
                large.scratch_bytes <= 256 << 20 && large.launches.len() <= 10 * small.launches.len(),
                "{large}"
            );
        }
    }
}
