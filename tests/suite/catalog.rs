//! Proves that the tests reach every kernel: runs a checked case for each, and compares the log with the catalog.

use crate::arrays::EVERY_TYPE;
use crate::closures::folds::{self, Fold};
use crate::conv::{Layer, Pass};
use crate::map::check_functions;
use crate::matmul::Product;
use crate::random::check as check_random;
use crate::reduce::Reduction;
use crate::rows::norm::{self, check as check_norm};
use crate::rows::scan;
use crate::rows::softmax::check as check_softmax;
use crate::window::{check_pooling, check_window};
use crate::{indexing, sort};
use warpfold::half::bf16;
use warpfold::testing::{self, Cluster, Preference};
use warpfold::{Activation, Algorithm, Architecture, Precision};
use warpfold_tests::devices::Setup;
use warpfold_tests::epilogue::Epilogue;
use warpfold_tests::geometry::Geometry;
use warpfold_tests::placement::Placement;
use warpfold_tests::reference::Slide;
use warpfold_tests::scalar::{FLOAT_TYPES, FloatType};
use warpfold_tests::with_float;

/// The oldest architecture that uses a kernel.
pub fn architecture_of(kernel: &str) -> Architecture {
    match kernel.split('_').next() {
        _ if kernel == "pack_bf16x3" || kernel.ends_with("sm90") => Architecture::Sm90,
        Some("hopper") => Architecture::Sm90,
        _ if kernel.contains("sm75") => Architecture::Sm75,
        Some("mma" | "narrow" | "pack" | "skinny" | "unstaged") => Architecture::Sm80,
        _ if kernel.ends_with("sm80") => Architecture::Sm80,
        _ => Architecture::Sm52,
    }
}

/// The element type, precision and architecture that a kernel's name calls for.
pub fn needs_of(kernel: &str) -> (FloatType, Precision, Architecture) {
    let (element, precision) = match kernel.split('_').nth(1).unwrap() {
        "f32" => (FloatType::F32, Precision::Full),
        "tf32" => (FloatType::F32, Precision::Tf32),
        "f64" => (FloatType::F64, Precision::Full),
        "f16" => (FloatType::F16, Precision::Full),
        "bf16" => (FloatType::Bf16, Precision::Full),
        _ => panic!("{kernel} has no known element type"),
    };
    (element, precision, architecture_of(kernel))
}

/// The product with those, and with a shape that the kernel takes.
pub fn suited_to(kernel: &str, mut product: Product) -> Product {
    (product.element, product.epilogue.precision, product.setup.architecture) = needs_of(kernel);
    if kernel.starts_with("dots") || kernel.starts_with("axpy") {
        product.sizes = [1, product.sizes[1], 8 * product.sizes[2]];
    }
    product
}

/// The kernels that `checks` launches.
pub fn launched(setup: Setup, checks: impl FnOnce()) -> Vec<&'static str> {
    testing::take_launches(&setup.device());
    checks();
    testing::take_launches(&setup.device())
}

/// Checks a product that is suited to one kernel and held to it, and gives what it launched.
pub fn run_on(kernel: &'static str, splits: u32, product: Product) -> Vec<&'static str> {
    let mut product = suited_to(kernel, product);
    product.setup.preference =
        Preference { kernel: Some(kernel), splits: Some(splits), ..product.setup.preference };
    launched(product.setup, || product.check())
}

/// As [`run_on`], and panics unless the planner gave the product to that kernel.
#[track_caller]
pub fn check_on(kernel: &'static str, splits: u32, product: Product) -> Vec<&'static str> {
    let kernels = run_on(kernel, splits, product.clone());
    assert!(kernels.contains(&kernel), "{kernel} was not among {kernels:?} for {product:?}");
    kernels
}

/// There are seven of them, so that a kernel meets other shapes than its neighbour in the catalog does.
fn shapes_of_cluster(reverse: bool) -> impl Iterator<Item = Cluster> {
    Cluster::ALL.into_iter().skip(reverse.into()).take(7).cycle()
}

fn product_kernels(wanted: &[&'static str], reverse: bool) -> Vec<&'static str> {
    let (mut reached, mut clusters) = (Vec::new(), shapes_of_cluster(reverse));
    for &kernel in wanted {
        // Each order of the operands, with whole tiles, ragged ones, and more turns than a pipeline has stages.
        let epilogues = [Epilogue::default(), Epilogue::full()];
        let variants =
            if reverse { [([0, 1], 1, 2), ([1, 0], 0, 1)] } else { [([0, 0], 0, 2), ([1, 1], 1, 1)] };
        for (mut transposes, epilogue, splits) in variants {
            // These take only a row-major `b`.
            if kernel.starts_with("skinny") {
                transposes[1] = 0;
            }
            let setup = Setup { reverse, ..Setup::new(Architecture::Sm52) };
            let mut product = Product::new(FloatType::F32, [136, 264, 328], setup);
            product.operands = transposes.map(|transposed| Placement::ordered(&[transposed, 0]));
            product.epilogue = epilogues[epilogue].clone();
            product.setup.preference.cluster = clusters.next();
            reached.extend(check_on(kernel, splits, product));
        }
    }
    reached
}

fn convolution_kernels(wanted: &[&'static str], reverse: bool) -> Vec<&'static str> {
    let (mut reached, (first, last)) = (Vec::new(), (Placement::default(), Placement::channels_last()));
    let layer_epilogue = Epilogue { beta: 0.0, activation: Activation::Relu, ..Epilogue::full() };
    let mut clusters = shapes_of_cluster(reverse);
    for &kernel in wanted {
        let is_grouped = kernel.starts_with("grouped");
        // Several tiles and stages, in place and packed, with the channels along k and across it, folded and not.
        let variants = if reverse {
            [(Pass::Forward, &first, [2, 1, 3, 72], 1), (Pass::WeightGradient, &last, [2, 1, 64, 24], 2)]
        } else {
            [(Pass::Forward, &last, [2, 1, 64, 24], 1), (Pass::WeightGradient, &first, [3, 1, 3, 20], 1)]
        };
        for (pass, order, counts, splits) in variants {
            let (pass, order, counts) = match kernel.ends_with("mixing") {
                true => (Pass::Forward, &last, [2, 3, 8, 4]),
                false if is_grouped => (pass, &last, [2, 12, 1, 1]),
                false if kernel.starts_with("narrow") => (Pass::Forward, order, counts),
                false => (pass, order, counts),
            };
            let setup = Setup { reverse, ..Setup::new(Architecture::Sm52) };
            let layer = Layer::new(counts, Geometry::square(12, 3, 1, 1), setup);
            let mut layer =
                Layer { pass, epilogue: layer_epilogue.clone(), ..layer }.placed(order).suited_to(kernel);
            layer.setup.preference.splits = Some(splits);
            layer.setup.preference.cluster = clusters.next();
            // Only a failed test shows this.
            println!("{layer:?}");
            let kernels = launched(layer.setup, || layer.check());
            assert!(kernels.contains(&kernel), "{kernel} was not used for {layer:?}");
            reached.extend(kernels);
        }
    }
    reached
}

/// The packing of a product's operands, and the reduction of its splits.
fn helping_kernels(_wanted: &[&'static str], reverse: bool) -> Vec<&'static str> {
    let helped = ["mma_f16_64x64", "mma_bf16_64x64", "mma_tf32_64x64", "mma_f64_32x64", "hopper_f32_64x64"];
    let setup = Setup { reverse, ..Setup::new(Architecture::Sm80) };
    helped.map(|kernel| check_on(kernel, 2, Product::new(FloatType::F32, [70, 67, 133], setup))).concat()
}

/// Each is asked for by name, since the planner's own choice of lanes depends on the size of the card.
fn window_kernels(wanted: &[&'static str], reverse: bool) -> Vec<&'static str> {
    let slide = Slide { input: 15, window: 3, stride: 2, dilation: 1, padding: (1, 2) };
    let (geometry, setup) =
        (Geometry::explicit(vec![slide; 2]), Setup { reverse, ..Setup::new(Architecture::Sm52) });
    let check = |kernel: &'static str, at: &Placement| {
        let (element, mut setup) = (needs_of(kernel).0, setup);
        setup.preference.kernel = Some(kernel);
        let layer =
            |pass, counts| Layer { element, pass, ..Layer::new(counts, geometry.clone(), setup) }.placed(at);
        if kernel.starts_with("taps") {
            [8, 3].into_iter().for_each(|groups| layer(Pass::WeightGradient, [2, groups, 1, 1]).check());
        } else if !kernel.ends_with("from_f32") {
            with_float!(element, check_pooling(&geometry, [2, 8], &[at.clone(), at.clone()], setup));
        }
        if kernel.starts_with("spread") {
            // Its col2im adds up shares that, for halves, are still `f32`.
            Layer { algorithm: Algorithm::Im2col, ..layer(Pass::InputGradient, [1, 1, 8, 3]) }.check();
        }
    };
    launched(setup, || {
        for &kernel in wanted {
            [Placement::default(), Placement::channels_last()].iter().for_each(|at| check(kernel, at));
        }
    })
}

fn other_kernels(_wanted: &[&'static str], reverse: bool) -> Vec<&'static str> {
    let setup = Setup { reverse, ..Setup::new(Architecture::Sm52) };
    launched(setup, || {
        crate::solver::check_long_rows(&setup.device());
        for check_moves in EVERY_TYPE {
            check_moves(&[1033], &Default::default(), setup);
            check_moves(&[70, 80], &[Placement::default(), Placement::ordered(&[1, 0])], setup);
            check_moves(&[2; 9], &[Placement::default(), crate::many_axes::reversed(9)], setup);
        }
        for element in FLOAT_TYPES {
            with_float!(
                element,
                check_functions(
                    &[2, 2, 43],
                    5,
                    &[(); 3].map(|()| Placement { aligned: true, ..Default::default() }),
                    setup
                )
            );
        }
        for element in FLOAT_TYPES {
            with_float!(
                element,
                check_window(&Geometry::square(15, 3, 2, 1), [2, 5], &Default::default(), setup)
            );
        }
        for element in FLOAT_TYPES.map(Some).into_iter().chain([None]) {
            for axes in [[(1100, false), (7, true)], [(2, false), (20_600, true)], [(900, true), (20, false)]]
            {
                Reduction::new(element, &axes, setup).check();
            }
        }
        for check in folds::EVERY_TYPE {
            check(&Fold { shape: vec![2, 20_600], axes: vec![1], at: Default::default(), setup });
        }
    })
}

fn row_kernels(_wanted: &[&'static str], reverse: bool) -> Vec<&'static str> {
    let on = |architecture| Setup { reverse, ..Setup::new(architecture) };
    let (setup, newer) = (on(Architecture::Sm52), on(Architecture::Sm80));
    let older = launched(setup, || {
        // Thread groups within a warp and of several, and rows that do not fit on chip.
        for (element, shape) in FLOAT_TYPES
            .into_iter()
            .flat_map(|element| [[700, 7], [3, 1001], [2, 30_001]].map(|shape| (element, shape)))
        {
            with_float!(element, check_softmax(&shape, 1, &Default::default(), setup));
            with_float!(element, check_norm(&norm::Case::layer(shape, setup)));
            with_float!(element, check_random(1, &shape, &Default::default(), setup));
        }
        for columns in [8, 9] {
            check_softmax::<f32>(&[9000, columns], 0, &Default::default(), setup);
            check_norm::<bf16>(&norm::Case { axes: vec![0], ..norm::Case::layer([9000, columns], setup) });
        }
        for check in scan::EVERY_TYPE {
            check(&[3, 9001], 1, &Default::default(), setup);
        }
        for (check, len) in sort::EVERY_TYPE.into_iter().flat_map(|check| [(check, 300), (check, 5000)]) {
            check(&sort::Case {
                shape: vec![2, len],
                axis: 1,
                k: 40,
                has_ties: reverse,
                at: Default::default(),
                setup,
            });
        }
        for (check, width) in indexing::EVERY_TYPE.into_iter().flat_map(|check| [(check, 3), (check, 8)]) {
            let (table, ids) = (vec![5, width], vec![1100]);
            check(&indexing::Case { table, axis: 0, ids, has_bad_ids: true, at: Default::default(), setup });
        }
    });
    let halves = launched(newer, || {
        check_softmax::<bf16>(&[3, 1001], 1, &Default::default(), newer);
        check_norm::<bf16>(&norm::Case::layer([3, 1001], newer));
    });
    let hopper = on(Architecture::Sm90);
    let in_clusters = launched(hopper, || {
        for element in [FloatType::F32, FloatType::F16, FloatType::Bf16] {
            with_float!(element, check_softmax(&[2, 40_001], 1, &Default::default(), hopper));
            with_float!(element, check_norm(&norm::Case::layer([2, 40_001], hopper)));
        }
    });
    [older, halves, in_clusters].concat()
}

/// Parts of the catalog that are checked side by side. Every kernel is in one, and a Hopper GEMM is in two.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// Of the type with this name.
    Products(&'static str),
    Convolutions(&'static str),
    Helpers,
    Windows,
    Rows,
    Attention,
    Others,
}

impl Part {
    const TYPES: [&str; 5] = ["f16", "bf16", "tf32", "f32", "f64"];

    fn of(kernel: &'static str) -> Vec<Self> {
        let begins = |families: &[&str]| families.iter().any(|family| kernel.starts_with(family));
        let element = Self::TYPES.into_iter().find(|&name| kernel.split('_').nth(1) == Some(name));
        let parts = [
            element.filter(|_| testing::product_kernels().contains(&kernel)).map(Self::Products),
            element.filter(|_| testing::convolution_kernels().contains(&kernel)).map(Self::Convolutions),
            begins(&["pack", "splitk"]).then_some(Self::Helpers),
            begins(&["attend", "merge"]).then_some(Self::Attention),
            begins(&["pool", "spread", "taps"]).then_some(Self::Windows),
            begins(&[
                "softmax",
                "logsumexp",
                "normalize",
                "columns",
                "fold_logsumexp",
                "fold_sumpair",
                "sumpair",
                "cum",
            ])
            .then_some(Self::Rows),
            begins(&[
                "bitonic",
                "digits",
                "distribute",
                "select",
                "transfer",
                "runs",
                "survey",
                "report",
                "draw",
            ])
            .then_some(Self::Rows),
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        if parts.is_empty() { vec![Self::Others] } else { parts }
    }

    fn check(self, reverse: bool) {
        let wanted =
            Vec::from_iter(testing::catalog().into_iter().filter(|kernel| Self::of(kernel).contains(&self)));
        assert!(!wanted.is_empty(), "this part has no kernels");
        let cases = match self {
            Self::Products(_) => product_kernels,
            Self::Convolutions(_) => convolution_kernels,
            Self::Helpers => helping_kernels,
            Self::Windows => window_kernels,
            Self::Rows => row_kernels,
            Self::Attention => crate::attention::reach,
            Self::Others => other_kernels,
        };
        let reached = cases(&wanted, reverse);
        let missed = Vec::from_iter(wanted.iter().filter(|kernel| !reached.contains(kernel)));
        assert!(missed.is_empty(), "no checked case reaches {missed:?}");
    }
}

macro_rules! parts {
    ($($test:ident: $part:expr,)*) => {
        #[test]
        fn every_part_has_a_test() {
            use Part::*;
            assert!(testing::catalog().into_iter().flat_map(Part::of).all(|part| [$($part),*].contains(&part)));
        }

        mod is_reached_and_right {$(
            #[test]
            fn $test() {
                use super::Part::*;
                $part.check(false);
            }
        )*}

        mod is_right_with_threads_in_reverse_order {$(
            #[test]
            fn $test() {
                use super::Part::*;
                $part.check(true);
            }
        )*}
    };
}

parts! {
    f16_products: Products("f16"),
    bf16_products: Products("bf16"),
    tf32_products: Products("tf32"),
    f32_products: Products("f32"),
    f64_products: Products("f64"),
    f16_convolutions: Convolutions("f16"),
    bf16_convolutions: Convolutions("bf16"),
    tf32_convolutions: Convolutions("tf32"),
    f32_convolutions: Convolutions("f32"),
    f64_convolutions: Convolutions("f64"),
    helpers: Helpers,
    windows: Windows,
    rows: Rows,
    attention: Attention,
    others: Others,
}
