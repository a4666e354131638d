//! The plans for the benchmark's shapes on real cards, so that no change of plan goes unseen.
//!
//! After a change that is meant, `UPDATE_EXPECT=1 cargo test --workspace snapshots` rewrites the files.

#[allow(dead_code, unused_imports, reason = "the benchmark uses the rest")]
#[path = "../../host-crate/benches/speed/workloads/mod.rs"]
mod workloads;

use expect_test::expect_file;
use warpfold::testing::{self, Card, LoggedLaunch};
use workloads::Listed;

/// Of the shapes, the other cards get one in so many. It is prime, so that the sample meets every type and layout.
const SAMPLED: usize = 5;

/// A line for one shape in `step`: its launches with their grids (as clusters, if they have any), and the estimate.
fn plans(card: Card, step: usize) -> String {
    let device = testing::planning_device(card);
    let line = |Listed { group, workload }: Listed| {
        let estimate = workload
            .dry_run(&device)
            .unwrap()
            .map_or(String::new(), |cycles| format!("{cycles:.2e} cycles in "));
        let describe = |LoggedLaunch { kernel, blocks, cluster, .. }| match cluster {
            1 => format!("{kernel}[{blocks}]"),
            _ => format!("{kernel}[{}x{cluster}]", blocks / cluster),
        };
        let launches: Vec<String> = testing::take_launch_log(&device).into_iter().map(describe).collect();
        format!("{group} {}: {estimate}{}\n", workload.name(), launches.join(" "))
    };
    workloads::all().into_iter().step_by(step).map(line).collect()
}

/// The snapshot is compiled in, so that the test also runs from a bundle. Only a mismatch needs the file.
macro_rules! check {
    ($path:literal, $plans:expr) => {
        let plans = $plans;
        if plans != include_str!($path) {
            expect_file![$path].assert_eq(&plans);
        }
    };
}

#[test]
fn h100() {
    check!("../snapshots/h100.txt", plans(Card::H100, 1));
}

#[test]
fn a100() {
    check!("../snapshots/a100.txt", plans(Card::A100, SAMPLED));
}

#[test]
fn rtx_4090() {
    check!("../snapshots/rtx4090.txt", plans(Card::Rtx4090, SAMPLED));
}

#[test]
fn t4() {
    check!("../snapshots/t4.txt", plans(Card::T4, SAMPLED));
}
