//! Sums that one thread adds up must neither stall nor drift. Equal terms are the worst case, since every addition then
//! rounds the same way.

use ndarray::{Array1, ArrayD, Axis, Dimension, IxDyn, array};
use warpfold::half::bf16;
use warpfold::testing::Preference;
use warpfold::{Architecture, Device, DeviceArray, DeviceView, Matmul, Reduce, Result, Window};
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::scalar::normal;

const TERMS: usize = 1 << 25;
const TERM: f32 = 0.1;

/// With so little scratch, no sum can be shared among many blocks.
fn cramped(preference: Preference) -> Device {
    Setup { scratch_limit: 4 << 10, preference, ..Setup::new(Architecture::Sm52) }.device()
}

fn spread<'a>(term: &'a DeviceArray<f32, IxDyn>, shape: &[usize]) -> DeviceView<'a, f32, IxDyn> {
    term.broadcast(shape).unwrap()
}

#[track_caller]
fn assert_all_near<D: Dimension>(result: Result<DeviceArray<f32, D>>, expected: f64) {
    let result = result.unwrap().to_host().unwrap();
    assert!(!result.is_empty());
    for got in result {
        assert!(
            (f64::from(got) / expected - 1.0).abs() < 4.0 * f64::from(f32::EPSILON),
            "{got} is not {expected}"
        );
    }
}

#[test]
fn mean_pooling() {
    let term = devices::plain().full(vec![1], TERM).unwrap();
    let image = spread(&term, &[1, 1, 1024, 2048]).to_owned().unwrap();
    assert_all_near(Window::new(1024).stride(1024).mean_pool(&image), TERM.into());
    // One cell more than the window, or it would be a reduction.
    assert_all_near(Window::new(TERMS).stride(2).mean_pool(&spread(&term, &[1, 1, TERMS + 1])), TERM.into());
    let column = spread(&term, &[1, 1, TERMS / 8 + 1, 1]);
    assert_all_near(Window::new([TERMS / 8, 1]).stride(2).mean_pool(&column), TERM.into());
    let halves = spread(&term, &[1, 1, 1 << 20]).cast::<bf16>().unwrap();
    let means = Window::new(1 << 19).stride(1 << 19).mean_pool(&halves).unwrap();
    assert_eq!(means.to_host().unwrap(), ArrayD::from_elem(vec![1, 1, 2], bf16::from_f32(TERM)));
}

/// A lone cell in so much padding that every window covers it.
#[test]
fn gradients_of_pooling_and_col2im() {
    let term = devices::plain().full(vec![1], TERM).unwrap();
    let (height, width) = (1 << 12, TERMS >> 12);
    let window = Window::new([height, width]).stride(1).padding([height - 1, width - 1]);
    assert_all_near(window.mean_pool_grad(&spread(&term, &[1, 1, height, width]), vec![1; 4]), TERM.into());

    let (fewer, cell) = (1 << 20, spread(&term, &[1, 1, 1]));
    let (window, total) = (Window::new(fewer).stride(1).padding(fewer - 1), f64::from(TERM) * fewer as f64);
    assert_all_near(window.max_pool_grad(&cell, &spread(&term, &[1, 1, fewer])), total);
    let columns = term.broadcast((1, fewer, fewer)).unwrap();
    assert_all_near(window.col2im(&columns, cell.raw_dim()), total);
}

#[test]
fn matrices_by_vectors() {
    for kernel in ["dots_f32_4", "dots_f32_32", "axpy_f32_4", "axpy_f32_32"] {
        let device = cramped(Preference::of(kernel, 1));
        let (terms, one) = (device.full(TERMS, TERM).unwrap(), device.full(1, 1.0).unwrap());
        let ones = one.broadcast(TERMS).unwrap();
        assert!(Matmul::new().explain(&terms, &ones).unwrap().launches[0].kernel == kernel);
        assert_all_near(Matmul::new().run(&terms, &ones), f64::from(TERM) * TERMS as f64);
    }
    // Contiguous operands take the kernels' other loop.
    let terms = devices::plain().full((TERMS / 4, 4), TERM).unwrap();
    let (ones, total) = (terms.device().full(TERMS / 4, 1.0).unwrap(), f64::from(TERM) * (TERMS / 4) as f64);
    assert_all_near(ones.dot(&terms), total);
    assert_all_near(terms.into_shape((4, TERMS / 4)).unwrap().dot(&ones), total);
}

#[test]
fn many_partial_sums() {
    let (splits, k) = (1 << 13, 1 << 17);
    let preference = Preference::of("fma_f32_32x32", splits);
    let device = Setup { preference, ..Setup::new(Architecture::Sm52) }.device();
    let (a, b) = (device.full((4, k), TERM).unwrap(), device.full((k, 4), 1.0).unwrap());
    assert_all_near(a.dot(&b), f64::from(TERM) * k as f64);
}

/// There is no room for partial results, so each column is left to a few threads.
#[test]
fn reductions() {
    let (device, rows) = (cramped(Preference::default()), 1 << 17);
    let pair = device.upload(&array![TERM, 3.0 * TERM]).unwrap();
    let columns =
        pair.insert_axis(Axis(1)).broadcast((rows / 2, 2, 300)).unwrap().to_standard_layout().unwrap();
    let (columns, [low, high]) =
        (columns.into_shape((rows, 300)).unwrap(), [TERM, 3.0 * TERM].map(f64::from));
    assert_all_near(columns.mean_axis(Axis(0)), (low + high) / 2.0);
    assert_all_near(columns.var_axis(Axis(0), 0.0), ((high - low) / 2.0).powi(2));
    assert_all_near(columns.norm_l2_axis(Axis(0)), ((low * low + high * high) * rows as f64 / 2.0).sqrt());
    let term = device.full(vec![1], TERM).unwrap();
    assert_all_near(Reduce::mean().run(&spread(&term, &[TERMS])), TERM.into());
}

#[test]
fn an_infinite_term_gives_an_infinite_sum() {
    let mut terms = Array1::from_elem(100_000, TERM);
    terms[5] = f32::INFINITY;
    let terms = cramped(Preference::default()).upload(&terms).unwrap();
    let means =
        Window::new(50_001).stride(50_000).mean_pool(&terms.broadcast((1, 1, 100_000)).unwrap()).unwrap();
    assert_eq!(
        [terms.sum(), terms.dot(&terms), terms.norm_l2(), means.max()].map(Result::unwrap),
        [f32::INFINITY; 4]
    );
}

/// The values are a few units in the last place apart, so their mean falls between two of them.
#[test]
fn a_variance_is_not_thrown_by_the_rounding_of_its_mean() {
    let device = devices::plain();
    assert_eq!(device.upload(&array![1e7f32, 1e7 + 1.0]).unwrap().var(0.0).unwrap(), 0.25);
    assert_eq!(device.upload(&array![6e15f64, 6e15 + 1.0]).unwrap().var(0.0).unwrap(), 0.25);
    for len in [3, 7, 17, 100, 1000, 100_001] {
        let offsets = normal(&[len, 3], len as u64).mapv(|x| (2.0 * x).round());
        let x = device.upload(&offsets.mapv(|offset| (1e7 + offset) as f32)).unwrap();
        for (column, expected) in offsets.var_axis(Axis(0), 0.0).into_iter().enumerate() {
            let alone = x.index_axis(Axis(1), column).to_owned().unwrap().var(0.0).unwrap();
            for got in [alone, x.var_axis(Axis(0), 0.0).unwrap().to_host().unwrap()[column]] {
                assert!((f64::from(got) - expected).abs() <= 1e-6 * expected, "{got} is not {expected}");
            }
        }
    }
}
