//! Recording and replaying.

use ndarray::{Array2, Axis, array, s};
use warpfold::{Border, Conv, Error, Filter, Matmul, Padding};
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

/// Plans are remembered by their operands' addresses, so a call that differs in anything else must not find one.
#[test]
fn repeated_calls_on_the_same_arrays_follow_their_options() {
    let device = warpfold::Device::auto().unwrap();
    let (a, v) = (
        device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]]).unwrap(),
        device.upload(&array![10.0, -30.0]).unwrap(),
    );
    let (mut out, mut image) =
        (device.zeros::<f32, _>((2, 2)).unwrap(), device.zeros::<f32, _>((1, 1, 2)).unwrap());
    let (signal, tap) =
        (v.broadcast((1, 1, 2)).unwrap(), a.slice(s![..1, ..1]).into_shape((1, 1, 1)).unwrap());
    for _ in 0..2 {
        let products =
            [(Matmul::new(), 54.0), (Matmul::new().alpha(2.0), 108.0), (Matmul::new().beta(1.0), 162.0)];
        for (matmul, sum) in products {
            matmul.run_into(&a, &a, &mut out).unwrap();
            assert_eq!(out.sum().unwrap(), sum);
        }
        Matmul::new().run_into(&a.t(), &a, &mut out).unwrap();
        assert_eq!(out.sum().unwrap(), 58.0);
        for (padding, expected) in [((1, 0), [0.0, -30.0]), ((0, 1), [10.0, 0.0])] {
            Conv::new()
                .stride(2)
                .padding(Padding::explicit(&[padding]))
                .run_into(&signal, &tap, &mut image)
                .unwrap();
            assert_eq!(image.to_host().unwrap().as_slice().unwrap(), expected);
        }
        for constant in [0.0, 5.0] {
            Filter::new().border(Border::Constant(constant)).correlate_into(&a, &a, &mut out).unwrap();
            assert_eq!(out.to_host().unwrap()[(0, 0)], 4.0 + 6.0 * constant as f32);
        }
    }
}
