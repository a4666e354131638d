//! The planner's choices, as `explain` shows them.

use crate::catalog::suited_to;
use crate::matmul::Product;
use warpfold::half::bf16;
use warpfold::{Architecture, Bound, Explanation, Float, Matmul, Precision, testing};
use warpfold_tests::check::assert_refused;
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::epilogue::Epilogue;
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::FloatType;

fn explain<T: Float>(setup: Setup, precision: Precision, [m, n, k]: [usize; 3]) -> Explanation {
    let device = setup.device();
    let (a, b) = (device.zeros::<T, _>((m, k)).unwrap(), device.zeros((k, n)).unwrap());
    Matmul::new().precision(precision).explain(&a, &b).unwrap()
}

fn uses(plan: &Explanation, prefix: &str) -> bool {
    plan.launches.iter().any(|launch| launch.kernel.starts_with(prefix))
}

#[test]
fn a_large_product_gets_the_best_units_that_its_precision_allows() {
    let [old, turing, ampere, hopper] = devices::ARCHITECTURES.map(Setup::new);
    let sizes = [1024; 3];
    assert!(uses(&explain::<bf16>(old, Precision::Full, sizes), "fma_bf16"));
    assert!(uses(&explain::<bf16>(turing, Precision::Full, sizes), "fma_bf16"));
    assert!(uses(&explain::<warpfold::half::f16>(turing, Precision::Full, sizes), "mma_f16"));
    assert!(uses(&explain::<bf16>(ampere, Precision::Full, sizes), "mma_bf16"));
    assert!(uses(&explain::<bf16>(hopper, Precision::Full, sizes), "hopper_bf16"));
    assert!(uses(&explain::<f32>(ampere, Precision::Tf32, sizes), "mma_tf32"));
    assert!(uses(&explain::<f32>(hopper, Precision::Tf32, sizes), "hopper_tf32"));
    assert!(uses(&explain::<f32>(hopper, Precision::Full, sizes), "hopper_f32"));
    assert!(uses(&explain::<f64>(hopper, Precision::Full, sizes), "hopper_f64"));
    for plan in
        [explain::<f32>(ampere, Precision::Ieee, sizes), explain::<f64>(hopper, Precision::Ieee, sizes)]
    {
        let is_plain = |kernel: &str| kernel.starts_with("fma") || kernel.starts_with("splitk");
        assert!(uses(&plan, "fma") && plan.launches.iter().all(|launch| is_plain(launch.kernel)), "{plan}");
    }
}

#[test]
fn f32_is_split_only_on_cards_where_that_beats_fma() {
    for (card, kernel) in [(testing::Card::A100, "mma_f32"), (testing::Card::Rtx4090, "fma_f32")] {
        let a = testing::planning_device(card).zeros::<f32, _>((4096, 4096)).unwrap();
        assert!(uses(&Matmul::new().explain(&a, &a).unwrap(), kernel), "{card:?}");
    }
}

#[test]
fn the_explanation_is_what_runs() {
    for device in devices::ARCHITECTURES.map(|architecture| Setup::new(architecture).device()) {
        let a = device.zeros::<bf16, _>((33, 5001)).unwrap();
        testing::take_launches(&device);
        let plan = Matmul::new().explain(&a, &a.t()).unwrap();
        assert!(testing::take_launches(&device).is_empty());
        a.dot(&a.t()).unwrap();
        assert_eq!(
            testing::take_launches(&device),
            plan.launches.iter().map(|launch| launch.kernel).collect::<Vec<_>>()
        );
        assert!(plan.scratch_bytes > 0, "so long a k should be split: {plan}");
        assert!(
            plan.launches.iter().all(|launch| launch.blocks > 0 && (0.01..=1.0).contains(&launch.occupancy))
        );
        assert!(plan.to_string().contains(plan.launches[0].kernel));
        assert_refused(Matmul::new().explain(&a, &a), &["inner lengths"]);
    }
}

#[test]
fn the_bound_follows_the_arithmetic_for_each_byte() {
    let setup = Setup::new(Architecture::Sm52);
    assert_eq!(explain::<f32>(setup, Precision::Full, [1024; 3]).bound, Bound::Arithmetic);
    assert_eq!(explain::<f32>(setup, Precision::Full, [2048, 2, 2048]).bound, Bound::Memory);
    assert!(explain::<f32>(setup, Precision::Full, [0, 5, 5]).launches.is_empty());
}

#[test]
fn scratch_stays_within_the_limit() {
    for scratch_limit in [4 << 10, 100_000, 3 << 20] {
        for setup in
            devices::ARCHITECTURES.map(|architecture| Setup { scratch_limit, ..Setup::new(architecture) })
        {
            for sizes in [[1025, 1023, 1027], [18, 361, 10_001]] {
                assert!(explain::<f32>(setup, Precision::Full, sizes).scratch_bytes <= scratch_limit);
                assert!(explain::<bf16>(setup, Precision::Full, sizes).scratch_bytes <= scratch_limit);
            }
        }
    }
}

/// The limit is so low that every axis is cut, k and the batch included.
#[test]
fn operands_are_packed_piece_by_piece() {
    let aligned = Placement { aligned: true, ..Placement::default() };
    for kernel in
        ["mma_bf16_64x64", "mma_f64_32x64", "hopper_f16_64x64", "hopper_tf32_64x64", "hopper_f32_128x128"]
    {
        for (sizes, a) in [([33, 41, 201], Placement::default()), ([41, 33, 203], aligned.clone())] {
            let setup = Setup { scratch_limit: 12 << 10, ..Setup::new(Architecture::Sm80) };
            let mut product = Product {
                epilogue: Epilogue::full(),
                batch: vec![[2, 1]],
                ..Product::new(FloatType::F32, sizes, setup)
            };
            product.operands[0] = a;
            product = suited_to(kernel, product);
            product.setup.preference.kernel = Some(kernel);
            testing::take_launches(&product.setup.device());
            product.check();
            assert!(
                testing::take_launches(&product.setup.device())
                    .iter()
                    .filter(|&&name| name == kernel)
                    .count()
                    > 1
            );
        }
    }
}
