//! The ways through the kernels that only some layouts take. Each test also shows that its way was the one taken.

use crate::catalog::{check_on, launched, run_on};
use crate::conv::{Layer, PASSES, Pass};
use crate::matmul::Product;
use proptest::prelude::*;
use warpfold::half::bf16;
use warpfold::testing::{self, Card, Preference};
use warpfold::{Activation, Algorithm, Architecture, Conv, Matmul};
use warpfold_tests::devices::Setup;
use warpfold_tests::epilogue::Epilogue;
use warpfold_tests::geometry::Geometry;
use warpfold_tests::placement::Placement;
use warpfold_tests::reference::Slide;
use warpfold_tests::scalar::FloatType;
use warpfold_tests::{config, length};

fn layer_epilogue() -> Epilogue {
    Epilogue {
        alpha: -0.75,
        bias: Some(Placement::default()),
        activation: Activation::Relu,
        ..Epilogue::default()
    }
}

/// An odd and an even number of k-iterations, since they alternate between two sets of registers.
#[test]
fn tf32_copies_an_operand_only_if_neither_has_k_contiguous() {
    let kernels = testing::product_kernels().into_iter().filter(|kernel| kernel.starts_with("hopper_tf32"));
    for (i, kernel) in kernels.enumerate() {
        for (transposes, copies) in [([0, 0], 0), ([1, 1], 0), ([1, 0], 1)] {
            // A copy may rightly be chosen if it saves a wave, and the emulated card holds only four of the tallest
            // tiles.
            let long = if kernel.ends_with("256x64") { 244 } else { 276 };
            let sizes = [[100, long, 92], [long, 20, 108]][i % 2];
            let mut product = Product::new(FloatType::F32, sizes, Setup::new(Architecture::Sm90));
            product.operands = transposes.map(|transposed| Placement::ordered(&[transposed, 0]));
            product.epilogue = if i % 3 == 0 { Epilogue::default() } else { layer_epilogue() };
            let kernels = check_on(kernel, 1, product);
            let copied = kernels.iter().filter(|name| name.starts_with("transpose")).count();
            assert!(copied <= copies, "{transposes:?} ran {kernels:?}");
        }
    }
}

/// Hopper's epilogue loads a bias in pairs, and only a column-major output lets TMA store an odd number of columns.
#[test]
fn a_bias_of_odd_length_is_not_read_past_its_end() {
    for kernel in testing::product_kernels().into_iter().filter(|kernel| kernel.starts_with("hopper_tf32")) {
        let mut product = Product::new(FloatType::F32, [64, 93, 40], Setup::new(Architecture::Sm90));
        product.epilogue = Epilogue { out: Placement::ordered(&[1, 0]), ..layer_epilogue() };
        check_on(kernel, 1, product);
    }
}

/// The odd sides leave phases of unequal size, whose rows and images are not evenly spaced.
#[test]
fn each_phase_of_a_stride_is_stored_straight_into_the_output() {
    let slide = |input| Slide { input, window: 3, stride: 2, dilation: 1, padding: (1, 1) };
    for (kernel, sides, pass) in [
        ("hopper_bf16_64x64", &[12, 14][..], Pass::InputGradient),
        ("hopper_f16_256x64", &[13, 9], Pass::Transposed),
        ("hopper_tf32_128x128", &[5, 7, 9], Pass::Transposed),
    ] {
        let geometry = Geometry::explicit(sides.iter().copied().map(slide).collect());
        let layer = Layer::new([3, 1, 40, 64], geometry, Setup::new(Architecture::Sm90));
        let layer = Layer { pass, epilogue: layer_epilogue(), ..layer }
            .placed(&Placement::channels_last())
            .suited_to(kernel);
        let layer = Layer { setup: Setup { preference: Preference::of(kernel, 1), ..layer.setup }, ..layer };
        let kernels = launched(layer.setup, || layer.check());
        assert!(
            kernels.contains(&kernel) && !kernels.iter().any(|name| name.starts_with("splitk")),
            "{kernels:?}"
        );
    }
}

/// Each of the four phases would otherwise pad both operands' 21 channels for itself.
#[test]
fn the_phases_of_a_stride_share_one_copy_of_each_operand() {
    for (kernel, reverse) in [("hopper_bf16_64x64", true), ("mma_tf32_64x64_implicit", false)] {
        let setup = Setup { reverse, ..Setup::new(Architecture::Sm90) };
        let layer = Layer::new([2, 1, 16, 21], Geometry::square(11, 3, 2, 1), setup);
        let layer = Layer { pass: Pass::InputGradient, ..layer }
            .placed(&Placement::channels_last())
            .suited_to(kernel);
        let kernels = launched(layer.setup, || layer.check());
        let count = |prefix: &str| kernels.iter().filter(|name| name.starts_with(prefix)).count();
        assert_eq!([count("pack"), count(kernel)], [2, 4], "{kernels:?}");
    }
}

/// No line starts on 16 bytes, and the last tile is ragged along every axis.
#[test]
fn unaligned_operands_load_by_words_with_no_copy() {
    for kernel in testing::product_kernels().into_iter().filter(|kernel| kernel.ends_with("words")) {
        let sizes = if kernel.contains("f16") { [70, 134, 202] } else { [71, 133, 101] };
        for transposes in [[0, 0], [0, 1], [1, 0], [1, 1]] {
            let mut product = Product::new(FloatType::F32, sizes, Setup::new(Architecture::Sm80));
            product.operands = transposes.map(|transposed| Placement::ordered(&[transposed, 0]));
            assert_eq!(check_on(kernel, 1, product), [kernel]);
        }
    }
}

/// On Hopper, a row of up to five taps is one batch. Six take two, and with a stride the rows' lengths differ.
#[test]
fn depthwise_rows_of_each_length() {
    let setup = Setup::new(Architecture::Sm90);
    for (window, stride) in (2..=6).map(|window| (window, 1)).chain([(5, 2), (6, 2)]) {
        for (kernel, counts) in [("grouped_bf16_sm80", [2, 12, 1, 1]), ("grouped_f32_mixing", [1, 2, 4, 4])] {
            let layer = Layer::new(counts, Geometry::square(19, window, stride, 2), setup);
            let mut layer = layer.placed(&Placement::channels_last()).suited_to(kernel);
            layer.setup.architecture = setup.architecture;
            assert!(launched(layer.setup, || layer.check()).contains(&kernel));
        }
    }
}

#[test]
fn the_launches_of_a_transposed_layer_do_not_grow_with_its_stride() {
    let device = testing::planning_device(Card::H100);
    let launches = [4, 16, 32].map(|stride| {
        let dy = device.zeros::<bf16, _>((16, 96, 224 / stride, 224 / stride)).unwrap();
        let w = device.zeros::<bf16, _>((96, 3, stride, stride)).unwrap();
        testing::take_launches(&device);
        Conv::new().stride(stride).input_grad(&dy, &w, (16, 3, 224, 224)).unwrap();
        testing::take_launches(&device).len()
    });
    assert!(launches.iter().all(|&count| count <= 4), "{launches:?}");
}

#[test]
fn an_input_gradient_reads_channels_last_filters_where_they_lie() {
    let layer = Layer::new([2, 1, 64, 128], Geometry::square(7, 3, 1, 1), Setup::new(Architecture::Sm90));
    let mut layer = Layer { pass: Pass::InputGradient, ..layer }.placed(&Placement::channels_last());
    layer.setup.preference.splits = Some(1);
    let layer = layer.suited_to("hopper_bf16_64x64");
    assert_eq!(launched(layer.setup, || layer.check()), ["hopper_bf16_64x64"]);
}

/// Any other way to TMA would pad each group's channels in a copy of the input.
#[test]
fn small_groups_share_a_line_of_the_input_where_it_lies() {
    for (kernel, groups, channels) in [("hopper_bf16_64x64", 7, 16), ("hopper_f16_256x64", 3, 32)] {
        let counts = [3, groups, channels, channels];
        let layer = Layer::new(counts, Geometry::square(10, 3, 1, 1), Setup::new(Architecture::Sm90));
        let mut layer = Layer { epilogue: layer_epilogue(), ..layer }.placed(&Placement::channels_last());
        (layer.setup.preference.splits, layer.setup.preference.is_transposed) = (Some(1), Some(false));
        let layer = layer.suited_to(kernel);
        assert_eq!(launched(layer.setup, || layer.check()), [kernel]);
    }
}

/// The whole pieces of such rows are stored by columns, and the last few rows are not.
#[test]
fn rows_of_odd_length_with_every_addend() {
    let has_pieces =
        |kernel: &&str| ["fma", "mma", "unstaged", "hopper_f64"].iter().any(|name| kernel.starts_with(name));
    for kernel in testing::product_kernels().into_iter().filter(has_pieces) {
        let mut product = Product::new(FloatType::F32, [52, 69, 8], Setup::new(Architecture::Sm52));
        (product.operands[1], product.epilogue) = (Placement::ordered(&[1, 0]), Epilogue::full());
        product.setup.preference.is_transposed = Some(false);
        check_on(kernel, 1, product);
    }
}

#[test]
fn a_tf32_weight_gradient_runs_on_wgmma_with_its_input_where_it_lies() {
    for kernel in ["hopper_tf32_64x64", "hopper_tf32_128x128"] {
        let layer = Layer::new([3, 1, 64, 40], Geometry::square(9, 3, 1, 1), Setup::new(Architecture::Sm90));
        let mut layer = Layer { pass: Pass::WeightGradient, ..layer }.placed(&Placement::channels_last());
        layer.setup.preference.splits = Some(1);
        let layer = layer.suited_to(kernel);
        let kernels = launched(layer.setup, || layer.check());
        assert!(
            matches!(kernels[..], [copy, product] if copy.starts_with("transpose") && product == kernel),
            "{kernels:?}"
        );
    }
}

#[test]
fn a_small_operand_whose_rows_straddle_cache_lines_is_copied_first() {
    let device = testing::planning_device(Card::H100);
    let packs = [4168, 4160].map(|k| {
        let (a, b) = (device.zeros::<bf16, _>((640, k)).unwrap(), device.zeros((16_384, k)).unwrap());
        let plan = Matmul::new().explain(&a, &b.t()).unwrap();
        plan.launches.iter().filter(|launch| launch.kernel.starts_with("pack")).count()
    });
    assert!(packs[0] > 0 && packs[1] == 0, "{packs:?}");
}

/// Tiles of 128 by 128, a few more than whole waves: one below another, side by side, and as a batch.
#[test]
fn a_partial_last_wave_becomes_a_product_of_its_own() {
    let setup = Setup::new(Architecture::Sm90);
    let multiprocessors = testing::properties(&setup.device()).multiprocessors as usize;
    let is_cut = |axis: usize, tiles: usize, k: usize| {
        let [down, across, matrices] = std::array::from_fn(|i| if i == axis { tiles } else { 1 });
        let product = Product::new(FloatType::F64, [128 * down - 6, 128 * across, k], setup);
        let product = Product { batch: vec![[matrices; 2]], epilogue: Epilogue::full(), ..product };
        let kernels = launched(setup, || product.check());
        kernels.iter().filter(|kernel| testing::product_kernels().contains(kernel)).count() == 2
    };
    for axis in 0..3 {
        // Which are cut depends on the card. The emulator's cuts the first of these.
        let is_any_cut = |k| (1..=3).rev().any(|waves| is_cut(axis, waves * multiprocessors + 1, k));
        assert!([512, 2048].into_iter().any(is_any_cut), "none is cut along axis {axis}");
    }
}

proptest! {
    #![proptest_config(config(48))]

    /// Rows of `b` that are aligned load as vectors, and others element by element.
    #[test]
    fn few_rows(
        kernel in prop::sample::select(&["skinny_f32", "skinny_f64"][..]),
        sizes in (1..30usize, length(400), length(300)),
        (a, aligned, epilogue) in (Placement::any(), any::<bool>(), Epilogue::any()),
    ) {
        let product = Product::new(FloatType::F32, sizes.into(), Setup::new(Architecture::Sm80));
        let operands = [a, Placement { aligned, ..Placement::default() }];
        let is_product = epilogue.alpha != 0.0;
        prop_assert_eq!(run_on(kernel, 1, Product { operands, epilogue, ..product }).contains(&kernel), is_product);
    }

    #[test]
    fn depthwise_layers_on_the_window_kernels(
        layer in Layer::any((1..4usize, prop::sample::select(&[3, 8, 13, 16][..])).prop_map(|(images, groups)| [images, groups, 1, 1])),
        which in 0..3usize,
    ) {
        let (pass, family) =
            [(Pass::Forward, "pool"), (Pass::InputGradient, "spread"), (Pass::WeightGradient, "taps")][which];
        let epilogue = Epilogue { alpha: 0.3, out: layer.epilogue.out.clone(), ..Epilogue::default() };
        let mut layer = Layer { pass, epilogue, algorithm: Algorithm::Auto, ..layer };
        let name = format!("{family}_{:?}_", layer.element).to_lowercase();
        let mut is_reached = layer.geometry.slides.iter().all(|slide| slide.window == 1);
        for kernel in testing::catalog().into_iter().filter(|kernel| kernel.starts_with(&name)).take(2) {
            layer.setup.preference.kernel = Some(kernel);
            is_reached |= launched(layer.setup, || layer.check()).contains(&kernel);
        }
        // A filter of one tap, or one that covers its whole input, is a plain product.
        prop_assert!(is_reached || layer.geometry.slides.iter().all(|slide| slide.window == 1 || slide.outputs() == 1));
    }

    /// A last tile may have fewer groups than it has room for.
    #[test]
    fn groups_of_16_or_32_channels(
        kernel in prop::sample::select(&["hopper_f16_64x64", "hopper_bf16_64x64", "hopper_f16_256x64", "hopper_bf16_256x64"][..]),
        (images, groups, channels) in (1..3usize, 2..7usize, prop::sample::select(&[16, 32][..])),
        (geometry, pass, splits) in (Geometry::any(), prop::sample::select(&PASSES[..]), 1..3u32),
        (epilogue, setup, placement) in (Epilogue::any(), Setup::any(), prop::option::of(Placement::any())),
    ) {
        let layer = Layer::new([images, groups, channels, channels], geometry, setup);
        let placement = placement.unwrap_or_else(Placement::channels_last);
        let mut layer = Layer { pass, epilogue, ..layer.placed(&placement) }.suited_to(kernel);
        layer.setup.preference.splits = Some(splits);
        layer.check();
    }

    #[test]
    fn groups_whose_channels_come_in_fours(
        kernel in prop::sample::select(&["grouped_f32_mixing", "grouped_f16_mixing", "grouped_bf16_mixing"][..]),
        (images, groups, channels, filters) in (1..3usize, 1..4usize, 1..3usize, 1..3usize),
        (geometry, pass, splits) in (Geometry::any(), prop::sample::select(&PASSES[..]), 1..3u32),
        (epilogue, setup) in (Epilogue::any(), Setup::any()),
    ) {
        let layer = Layer::new([images, groups, 4 * channels, 4 * filters], geometry, setup);
        let mut layer = Layer { pass, epilogue, ..layer }.placed(&Placement::channels_last()).suited_to(kernel);
        layer.setup.preference.splits = Some(splits);
        let kernels = launched(layer.setup, || layer.check());
        prop_assert!(pass != Pass::Forward || layer.epilogue.alpha == 0.0 || kernels.contains(&kernel), "{kernels:?}");
    }
}
