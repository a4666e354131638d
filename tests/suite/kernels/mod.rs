//! Every kernel in the catalog, on random data, with a test for each family.
//!
//! `kernels::repeated` holds each to the same bits every time. `kernels::once` runs each on a small shape, which is
//! what `compute-sanitizer` has time for. The values themselves are checked in `catalog`.

mod rows;
mod workloads;

use crate::catalog::{architecture_of, launched};
use warpfold::testing::{self, Card};
use warpfold_tests::devices::Setup;
use workloads::{Output, Size, Workload};

const REPEATS: usize = 20;

/// Runs a workload once, and panics unless that reached its kernel and left no NaN.
fn first_run(kernel: &str, workload: &Workload) -> Box<dyn Output> {
    let mut result = None;
    let kernels = launched(workload.setup, || result = Some((workload.run)()));
    assert!(kernels.contains(&kernel), "{kernel} was not among {kernels:?}");
    let result = result.unwrap();
    assert!(result.is_finite(), "{kernel} left a NaN or an infinity");
    result
}

fn run_once(kernel: &'static str) {
    first_run(kernel, &Workload::new(kernel, Size::Small, false));
}

/// On a GPU, blocks and warps race. The emulator has only its two orders of threads to offer.
fn repeat(kernel: &'static str) {
    let is_on_gpu = Setup::new(architecture_of(kernel)).device().is_gpu();
    let (size, repeats) = if is_on_gpu { (Size::FillsAGpu, REPEATS) } else { (Size::Small, 2) };
    let first = first_run(kernel, &Workload::new(kernel, size, false));
    let again = Workload::new(kernel, size, true);
    for turn in 1..repeats {
        assert!((again.run)().bytes() == first.bytes(), "{kernel} gave other bits on repeat {turn}");
    }
}

/// The planner's choices depend on the card, so the emulator cannot show what the tests reach on a real one.
#[test]
fn the_window_kernels_are_reached_on_real_cards() {
    for card in [Card::H100, Card::Rtx4090] {
        let device = testing::planning_device(card);
        let open = |setup: &Setup| {
            testing::prefer(&device, setup.preference);
            device.clone()
        };
        for kernel in
            testing::catalog().into_iter().filter(|kernel| matches!(family_of(kernel), "pool" | "spread"))
        {
            for size in [Size::Small, Size::FillsAGpu] {
                let workload = Workload::on(kernel, size, false, open);
                testing::take_launches(&device);
                (workload.run)();
                assert!(
                    testing::take_launches(&device).contains(&kernel),
                    "{kernel} is not reached on {card:?}"
                );
            }
        }
    }
}

/// The first family whose name the kernel's begins with, and otherwise the last.
fn family_of(kernel: &str) -> &'static str {
    FAMILIES.iter().find(|&family| kernel.starts_with(family)).unwrap_or(&FAMILIES[FAMILIES.len() - 1])
}

fn for_each_member(family: &str, check: fn(&'static str)) {
    let members: Vec<_> =
        testing::catalog().into_iter().filter(|kernel| family_of(kernel) == family).collect();
    assert!(!members.is_empty(), "no kernel is in the family {family}");
    members.into_iter().for_each(check);
}

macro_rules! families {
    ($($family:ident),*) => {
        const FAMILIES: &[&str] = &[$(stringify!($family)),*];

        mod once {$(
            #[test]
            fn $family() {
                super::for_each_member(stringify!($family), super::run_once);
            }
        )*}

        mod repeated {$(
            #[test]
            fn $family() {
                super::for_each_member(stringify!($family), super::repeat);
            }
        )*}
    };
}

families!(
    hopper_f16,
    hopper_bf16,
    hopper_tf32,
    hopper_f32,
    hopper_f64,
    mma,
    fma,
    tiny,
    narrow,
    pool,
    spread,
    taps,
    skinny,
    unstaged,
    dots,
    axpy,
    tiled,
    grouped,
    sweep,
    sum,
    product,
    max,
    argmax,
    variance,
    normalize,
    norm,
    softmax,
    logsumexp,
    cum,
    bitonic,
    digits,
    distribute,
    select,
    transfer,
    runs,
    draw,
    attend,
    merge,
    fold,
    columns,
    others
);
