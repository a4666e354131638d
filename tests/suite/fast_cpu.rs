//! What is particular to the fast CPU device. The property tests also draw it, as one of their set-ups.

use crate::catalog::launched;
use crate::closures::folds::{self, Fold};
use crate::matmul::Product;
use crate::reduce::Reduction;
use ndarray::{Array2, Axis};
use warpfold::{Conv, Device, Result, testing};
use warpfold_tests::devices::Setup;
use warpfold_tests::epilogue::Epilogue;
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::FLOAT_TYPES;

#[track_caller]
fn assert_native(kernels: Vec<&str>) {
    assert!(!kernels.is_empty() && kernels.iter().all(|kernel| kernel.starts_with("native")), "{kernels:?}");
}

/// The property tests' shapes are mostly within one work tile.
#[test]
fn products_of_several_work_tiles() {
    for element in FLOAT_TYPES {
        for (epilogue, transposed) in [(Epilogue::default(), 0), (Epilogue::full(), 1)] {
            let mut product =
                Product { epilogue, ..Product::new(element, [261, 300, 530], Setup::fast_cpu()) };
            product.operands = [transposed, 0].map(|transposed| Placement::ordered(&[transposed, 0]));
            product.setup.preference.splits = Some(1);
            let kernels = launched(product.setup, || product.check());
            assert!(kernels.iter().any(|kernel| kernel.starts_with("native_gemm")), "{kernels:?}");
        }
    }
}

/// Several blocks, strips that are reduced in halves, and sheets that an edge cuts short in both directions.
#[test]
fn reductions_of_many_sheets() {
    for element in FLOAT_TYPES.map(Some).into_iter().chain([None]) {
        for axes in [[(1100, false), (7, true)], [(2, false), (20_600, true)], [(1501, true), (203, false)]] {
            Reduction::new(element, &axes, Setup::fast_cpu()).check();
        }
    }
    for check in folds::EVERY_TYPE {
        check(&Fold {
            shape: vec![2, 20_600],
            axes: vec![1],
            at: Default::default(),
            setup: Setup::fast_cpu(),
        });
    }
}

#[test]
fn a_closure_of_several_blocks() -> Result<()> {
    let host = Array2::from_shape_fn((777, 777), |(i, j)| (1000 * i + j) as f32);
    let x = Device::fast_cpu().upload(&host)?;
    assert_eq!(x.sub(&x.t())?.to_host()?, &host - &host.t());
    assert_eq!(x.mapv(|v| v * 2.0)?.to_host()?, &host * 2.0);
    Ok(())
}

#[test]
fn a_long_sum_keeps_its_accuracy() -> Result<()> {
    let tenth = Device::fast_cpu().full(1, 0.1f32)?;
    let sum = tenth.broadcast(1 << 26)?.sum()?;
    assert!((sum / (0.1 * (1 << 26) as f32) - 1.0).abs() < 4.0 * f32::EPSILON, "{sum}");
    Ok(())
}

#[test]
fn the_common_operations_are_native_there_and_not_on_the_emulator() -> Result<()> {
    let kernels = |device: Device| {
        let (x, filters) = (device.full((2, 32, 8, 8), 1.0f32)?, device.full((32, 32, 1, 1), 1.0f32)?);
        testing::take_launches(&device);
        Conv::new().run(&x, &filters)?.exp()?.softmax(Axis(3))?.sum_axis(Axis(0))?.t().to_owned()?;
        Result::Ok(testing::take_launches(&device))
    };
    assert_native(kernels(Device::fast_cpu())?);
    assert!(kernels(Device::cpu())?.iter().all(|kernel| !kernel.starts_with("native")));
    Ok(())
}
