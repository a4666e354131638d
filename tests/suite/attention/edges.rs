//! Attention's special cases, errors and plans.

use super::{Case, kernels};
use crate::fixtures::{array, cases};
use ndarray::{Array, Array2, ArrayD, Axis, Ix4, array, s};
use warpfold::half::{bf16, f16};
use warpfold::testing::{self, Card};
use warpfold::{Architecture, Attention, Bound, DeviceArray, Float, Result};
use warpfold_tests::attention::Attended;
use warpfold_tests::check::assert_refused;
use warpfold_tests::devices::{self, Setup, each_architecture};
use warpfold_tests::scalar::{FLOAT_TYPES, FloatType, Scalar, normal};
use warpfold_tests::with_float;

#[test]
fn the_reference_and_warpfold_agree_with_pytorch() -> Result<()> {
    for case in cases("attention") {
        let ([q, k, v, y], is_causal) =
            (["q", "k", "v", "y"].map(|name| array(&case[name])), case["is_causal"] == true);
        let (mask, scale) = (case.get("mask").map(array), case["scale"].as_f64());
        let up = |host: &ArrayD<f64>| devices::plain().upload(host).unwrap();
        let (our_mask, attention) = (mask.as_ref().map(up), Attention::new().causal(is_causal));
        let attention =
            our_mask.iter().fold(scale.into_iter().fold(attention, Attention::scale), Attention::mask);
        let ours = attention.run(&up(&q), &up(&k), &up(&v))?.to_host()?;
        let scale = scale.unwrap_or(1.0 / (q.shape()[3] as f64).sqrt());
        for result in [ours, Attended { q, k, v, mask, scale, is_causal }.result()] {
            assert!(result.shape() == y.shape() && (&result - &y).abs().sum() < 1e-12, "{result}");
        }
    }
    Ok(())
}

#[test]
fn a_query_that_sees_no_key_gives_zeros() {
    fn check<T: Scalar + Float>() {
        for device in each_architecture() {
            let ones = |rows: usize| device.full((rows, 8), T::from_f64(1.0)).unwrap();
            let firsts = |attention: Attention<T>, keys: usize| {
                let out = attention.run(&ones(4), &ones(keys), &ones(keys)).unwrap();
                out.to_host().unwrap().column(0).mapv(T::to_f64).to_vec()
            };
            let mask =
                device.upload(&array![[0.0], [f64::NEG_INFINITY], [0.0], [0.0]].mapv(T::from_f64)).unwrap();
            assert_eq!(firsts(Attention::new().causal(true), 2), [0.0, 0.0, 1.0, 1.0]);
            assert_eq!(firsts(Attention::new().mask(&mask), 2), [1.0, 0.0, 1.0, 1.0]);
            assert_eq!(firsts(Attention::new(), 0), [0.0; 4]);
        }
    }
    FLOAT_TYPES.into_iter().for_each(|element| with_float!(element, check()));
}

/// The scores are far beyond `f16`'s range, and the mask is the least finite number, as many models have it.
#[test]
fn vast_scores_pick_one_key() {
    fn check<T: Scalar + Float>(least: f64) {
        for device in each_architecture() {
            let up = |host: Array2<f64>| device.upload(&host.mapv(T::from_f64)).unwrap();
            let q = up(Array::from_shape_fn((2, 8), |(query, _)| [2048.0, -2048.0][query]));
            let k = up(Array::from_shape_fn((200, 8), |(key, _)| key as f64 - 100.0));
            let mask = up(Array::from_shape_fn((1, 200), |(_, key)| if key == 199 { least } else { 0.0 }));
            let picked = |attention: Attention<T>| {
                attention.run(&q, &k, &k).unwrap().to_host().unwrap().column(7).mapv(T::to_f64)
            };
            assert_eq!(picked(Attention::new()), array![99.0, -100.0]);
            assert_eq!(picked(Attention::new().mask(&mask)), array![98.0, -100.0]);
        }
    }
    check::<f32>(f32::MIN.into());
    check::<f64>(f64::MIN);
    check::<f16>(f16::MIN.into());
    check::<bf16>(bf16::MIN.into());
}

#[test]
fn a_nan_reaches_only_its_own_query() -> Result<()> {
    for device in each_architecture() {
        let (mut q, k) = (device.zeros::<f32, _>((3, 16))?, device.full((70, 16), 1.0)?);
        q.slice_mut(s![1, 5]).fill(f32::NAN)?;
        let out = Attention::new().run(&q, &k, &k)?.to_host()?;
        assert_eq!(format!("{:.3}", out.column(0)), "[1.000, NaN, 1.000]");
    }
    Ok(())
}

#[test]
fn empty_axes() -> Result<()> {
    for device in each_architecture() {
        let full = |shape: [usize; 4]| device.full(shape, 3.0f32);
        for (q, k, v) in [
            ([0, 2, 3, 8], [0, 2, 5, 8], 8),
            ([1, 2, 0, 8], [1, 2, 5, 8], 8),
            ([1, 2, 3, 8], [1, 2, 5, 8], 0),
            ([1, 0, 3, 8], [1, 0, 5, 8], 8),
        ] {
            let out = Attention::new().run(&full(q)?, &full(k)?, &full([k[0], k[1], k[2], v])?)?;
            assert_eq!(out.shape(), [q[0], q[1], q[2], v]);
        }
        // With no head size every score is 0.
        let out = Attention::new().run(&full([1, 1, 2, 0])?, &full([1, 1, 4, 0])?, &full([1, 1, 4, 1])?)?;
        assert_eq!(out.sum()?, 6.0);
    }
    Ok(())
}

#[test]
fn pieces_fit_the_least_scratch() {
    for (element, is_causal) in [(FloatType::F64, true), (FloatType::F16, false)] {
        let setup = Setup { scratch_limit: 4 << 10, ..Setup::new(Architecture::Sm52) };
        Case {
            is_causal,
            mask: Some([false, true, true, true]),
            dims: [5, 19],
            ..Case::new(element, [21, 37, 0], setup)
        }
        .check();
    }
}

/// More pairs of work tiles than the device has blocks, with a middle one that has no partner.
#[test]
fn causal_work_tiles_are_each_done_once() {
    let setup = Setup::new(Architecture::Sm90);
    let key_heads = testing::properties(&setup.device()).multiprocessors as usize / 2 + 1;
    let case =
        Case { is_causal: true, key_heads, sharers: 1, ..Case::new(FloatType::Bf16, [300, 300, 8], setup) };
    assert_eq!(case.check(), ["attend_bf16_32_sm90"]);
}

#[test]
fn heads_of_a_packed_projection_need_no_copy_before_or_after() -> Result<()> {
    let device = Setup::new(Architecture::Sm90).device();
    let packed = device.upload(&normal(&[2, 20, 3, 4, 16], 1).mapv(bf16::from_f64))?;
    let [q, k, v] = [0, 1, 2].map(|i| packed.index_axis(Axis(2), i).permuted_axes(&[0, 2, 1, 3][..]));
    let plan = Attention::new().explain(&q, &k, &v)?;
    assert_eq!((plan.launches.len(), plan.scratch_bytes), (1, 0), "{plan}");
    let out = Attention::new().run(&q, &k, &v)?;
    assert!(out.permuted_axes(&[0, 2, 1, 3][..]).is_standard_layout());
    Ok(())
}

#[test]
fn one_query_fills_a_large_card() -> Result<()> {
    for card in [Card::H100, Card::A100] {
        let device = testing::planning_device(card);
        let (q, cache) = (device.zeros::<f16, _>((1, 32, 1, 128))?, device.zeros((1, 8, 32_768, 128))?);
        let plan = Attention::new().causal(true).explain(&q, &cache, &cache)?;
        let [attend, merge] = &plan.launches[..] else { panic!("{plan}") };
        assert!(kernels().contains(&attend.kernel) && merge.kernel.starts_with("merge"), "{plan}");
        assert!(attend.blocks >= 96 && plan.bound == Bound::Memory, "{plan}");
    }
    Ok(())
}

#[test]
fn a_graph_replays_it_on_new_keys() -> Result<()> {
    for device in each_architecture() {
        let (q, mut cache) = (device.full((2, 8), f16::ONE)?, device.full((300, 8), f16::ONE)?);
        let (graph, out) = device.record(|| Attention::new().run(&q, &cache, &cache))?;
        cache.fill(f16::from_f32(0.5))?;
        graph.replay()?;
        assert_eq!(out.to_host()?, Array2::from_elem((2, 8), f16::from_f32(0.5)));
    }
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_are_named() -> Result<()> {
    let zeros = |shape: [usize; 4]| -> DeviceArray<f32, Ix4> { devices::plain().zeros(shape).unwrap() };
    let (q, k) = (zeros([2, 6, 5, 8]), zeros([2, 3, 7, 8]));
    let run = |k: [usize; 4], v: [usize; 4]| Attention::new().run(&q, &zeros(k), &zeros(v));
    assert_refused(
        run([2, 3, 7, 4], [2, 3, 7, 8]),
        &["attention of [2, 6, 5, 8] and [2, 3, 7, 4]", "head sizes", "8 and 4"],
    );
    assert_refused(run([2, 3, 7, 8], [2, 3, 9, 8]), &["lengths of k and v", "7 and 9"]);
    assert_refused(run([2, 3, 7, 8], [2, 6, 7, 8]), &["heads of k and v", "3 and 6"]);
    assert_refused(run([2, 4, 7, 8], [2, 4, 7, 8]), &["4 heads of k do not divide the 6"]);
    assert_refused(run([2, 0, 7, 8], [2, 0, 7, 8]), &["0 heads of k"]);
    assert_refused(run([3, 3, 7, 8], [1, 3, 7, 8]), &["batches of q and k", "2 and 3"]);
    assert_refused(Attention::new().mask(&q).run(&q, &k, &k), &["the mask", "[2, 6, 5, 7]"]);
    assert_refused(Attention::new().scale(f64::NAN).run(&q, &k, &k), &["the scale is NaN"]);
    assert_refused(
        Attention::new().run_into(&q, &k, &k, &mut zeros([2, 6, 7, 8])),
        &["[2, 6, 7, 8]", "[2, 6, 5, 8]"],
    );
    let line = devices::plain().zeros::<f32, _>(8)?;
    assert_refused(Attention::new().run(&line, &line, &line), &["[batch, heads, length, dim]"]);
    assert_eq!(run([1, 3, 7, 8], [2, 3, 7, 1])?.shape(), [2, 6, 5, 1]);
    Ok(())
}
