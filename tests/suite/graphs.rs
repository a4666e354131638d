//! Recording and replaying.

use ndarray::{Array2, Axis, array};
use warpfold::{Error, Matmul};
use warpfold_tests::check::assert_refused;
use warpfold_tests::devices;

#[test]
fn nothing_runs_until_the_graph_is_replayed() {
    let device = devices::plain();
    let (a, mut total) = (device.full((2, 3), 1.0f32).unwrap(), device.zeros::<f32, _>((2, 2)).unwrap());
    let (graph, sums) = device
        .record(|| {
            Matmul::new().beta(1.0).run_into(&a, &a.t(), &mut total)?;
            total.sum_axis(Axis(0))
        })
        .unwrap();
    assert_eq!(total.max().unwrap(), 0.0);
    assert_eq!(sums.to_host().unwrap(), array![0.0, 0.0]);
    (0..3).for_each(|_| graph.replay().unwrap());
    assert_eq!(sums.to_host().unwrap(), array![18.0, 18.0]);
}

#[test]
fn a_graph_keeps_its_arrays_and_scratch_alive() {
    let device = warpfold::Device::auto().unwrap();
    let mut out = device.zeros::<f32, _>((4, 4)).unwrap();
    let (graph, ()) = device
        .record(|| {
            let mut long = device.zeros((4, 20_000))?;
            long.assign_host(&Array2::ones((4, 20_000)))?;
            long.dot_into(&long.t(), &mut out)
        })
        .unwrap();
    device.trim().unwrap();
    let _reusing_any_freed_memory = [(); 4].map(|()| device.full((4, 20_000), f32::NAN).unwrap());
    graph.replay().unwrap();
    assert_eq!(out.to_host().unwrap(), Array2::from_elem((4, 4), 20_000.0));
}

#[test]
fn what_a_graph_cannot_hold_is_an_error_that_ends_the_recording() {
    let device = devices::plain();
    let x = device.full(3, 1.0f32).unwrap();
    let (empty, ()) = device.record(|| Ok(())).unwrap();
    assert_refused(device.record(|| x.to_host()), &["read a result while recording"]);
    assert_refused(device.record(|| x.sum()), &["read a result"]);
    assert_refused(device.record(|| device.synchronize()), &["wait"]);
    assert_refused(device.record(|| device.record(|| Ok(()))), &["record another graph"]);
    assert!(matches!(device.record(|| empty.replay()), Err(Error::Recording(_))));
    empty.replay().unwrap();
    assert_eq!(x.sum().unwrap(), 3.0);
}

#[test]
fn other_threads_carry_on_during_a_recording() {
    let device = devices::plain();
    let elsewhere = || device.full(5, 2.0f32)?.sum();
    let (_, sum) =
        device.record(|| std::thread::scope(|scope| scope.spawn(elsewhere).join().unwrap())).unwrap();
    assert_eq!(sum, 10.0);
}
