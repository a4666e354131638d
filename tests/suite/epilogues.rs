//! Each way that an addend reaches Hopper's epilogue, with each way that the results leave it.

use crate::catalog::check_on;
use crate::matmul::Product;
use warpfold::Architecture;
use warpfold::testing::Cluster;
use warpfold_tests::devices::Setup;
use warpfold_tests::epilogue::{ACTIVATIONS, Epilogue};
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::FloatType;

/// TMA brings one addend that lies as the output does. A second one, or one that lies otherwise, comes by loads.
fn addends([out, other]: [&Placement; 2]) -> [Epilogue; 5] {
    let plain = Epilogue { out: out.clone(), ..Epilogue::default() };
    let (alike, unlike) = (Some(out.clone()), Some(other.clone()));
    [
        Epilogue { bias: Some(Placement::default()), ..plain.clone() },
        Epilogue { beta: -0.5, ..plain.clone() },
        Epilogue { bias: Some(Placement::default()), residual: alike.clone(), ..plain.clone() },
        Epilogue { alpha: 0.3, beta: 1.0, residual: alike, ..plain.clone() },
        Epilogue { residual: unlike, ..plain },
    ]
}

/// Every block has several work tiles, so its buffers and barriers go round more than once.
fn check_every_way(kernel: &'static str) {
    let mut setup = Setup::new(Architecture::Sm90);
    let rows = if setup.device().is_gpu() { 20_040 } else { 648 };
    let mut activations = ACTIVATIONS.into_iter().cycle();
    let mut clusters = Cluster::ALL.into_iter().cycle();
    let (by_rows, by_columns) = (&Placement::default(), &Placement::ordered(&[1, 0]));
    // TMA cannot store rows of an odd length.
    for (orders, columns, is_transposed) in [
        ([by_rows, by_columns], 328, false),
        ([by_columns, by_rows], 328, false),
        ([by_rows, by_columns], 328, true),
        ([by_rows, by_columns], 331, false),
    ] {
        setup.preference.is_transposed = Some(is_transposed);
        for (i, epilogue) in addends(orders).into_iter().enumerate() {
            setup.preference.cluster = clusters.next();
            let activation = activations.next().unwrap();
            let epilogue = Epilogue { activation, wide: i == 3, ..epilogue };
            check_on(
                kernel,
                1,
                Product { epilogue, ..Product::new(FloatType::F32, [rows, columns, 72], setup) },
            );
        }
    }
}

#[test]
fn with_more_boxes_than_buffers() {
    check_every_way("hopper_bf16_128x256");
}

#[test]
fn with_boxes_of_half_a_line() {
    check_every_way("hopper_f16_128x160");
}

#[test]
fn in_ping_pong() {
    check_every_way("hopper_bf16_128x128_pingpong");
}

#[test]
fn into_f32() {
    check_every_way("hopper_tf32_256x64");
}
