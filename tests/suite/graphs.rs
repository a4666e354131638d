//! Recording and replaying.

use ndarray::{Array1, Array2, Axis, array, s};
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

#[test]
fn temporaries_share_memory_only_when_nothing_reads_them_any_more() {
    let device = devices::plain();
    let mut x = device.zeros::<f32, _>(300).unwrap();
    // Each step makes arrays of another size, reads one through a reversed view, and reads one that is many steps old.
    let network = || {
        let mut skips = vec![x.add(1.0)?];
        for step in 1..20 {
            let wide = skips[step - 1].broadcast((step % 4 + 1, 300))?.mul(2.0)?;
            skips.push(wide.slice(s![.., ..;-1]).max_axis(Axis(0))?.sub(&skips[step / 2])?);
            drop(wide);
        }
        let last = skips.pop().unwrap();
        skips.into_iter().try_fold(last, |total, skip| total.add(&skip))
    };
    let ramp = Array1::from_shape_fn(300, |i| (i % 7) as f32);
    let on_zeros = network().unwrap().to_host().unwrap();
    let (graph, result) = device.record(network).unwrap();
    for _ in 0..2 {
        graph.replay().unwrap();
        assert_eq!(result.to_host().unwrap(), on_zeros);
    }

    x.assign_host(&ramp).unwrap();
    graph.replay().unwrap();
    let mut skips = vec![&ramp + 1.0];
    for step in 1..20 {
        skips.push(&skips[step - 1].slice(s![..;-1]) * 2.0 - &skips[step / 2]);
    }
    let last = skips.pop().unwrap();
    assert_eq!(result.to_host().unwrap(), skips.iter().fold(last, |total, skip| total + skip));
}

#[test]
fn inputs_and_uploads_survive_every_replay_though_they_are_dropped_in_the_recording() {
    let device = devices::plain();
    let (input, counter) = (device.full(100, 1.0f32).unwrap(), device.zeros::<f32, _>(100).unwrap());
    let (graph, result) = device
        .record(move || {
            let (mut counter, mut uploaded) = (counter, device.upload(&Array1::from_elem(100, 10.0))?);
            counter.add_assign(&input)?;
            uploaded.add_assign(10.0)?;
            let mut y = counter.add(&uploaded)?;
            drop((input, counter, uploaded));
            for _ in 0..5 {
                y = y.add(100.0)?;
            }
            Ok(y)
        })
        .unwrap();
    for expected in [521.0, 532.0, 543.0] {
        graph.replay().unwrap();
        assert_eq!(result.to_host().unwrap(), Array1::from_elem(100, expected));
    }
}

#[test]
fn a_rebound_variable_does_not_carry_over_and_a_write_in_place_does() {
    let device = devices::plain();
    let [mut rebound, mut in_place] = [(); 2].map(|()| device.zeros::<f32, _>(1).unwrap());
    let step = || {
        rebound = rebound.add(1.0)?;
        in_place.add_assign(1.0)
    };
    let (graph, ()) = device.record(step).unwrap();
    (0..3).for_each(|_| graph.replay().unwrap());
    assert_eq!([rebound.sum().unwrap(), in_place.sum().unwrap()], [1.0, 3.0]);
}

#[test]
fn a_result_that_another_graph_holds_is_no_temporary() {
    let device = devices::plain();
    let record_elsewhere = |shared: &_| {
        let shared: &warpfold::DeviceArray<f32, _> = shared;
        std::thread::scope(|scope| scope.spawn(|| device.record(|| shared.mul(2.0))).join().unwrap())
    };
    let (first, (second, doubled)) = device.record(|| record_elsewhere(&device.full(4, 3.0f32)?)).unwrap();
    first.replay().unwrap();
    second.replay().unwrap();
    assert_eq!(doubled.sum().unwrap(), 24.0);
}
