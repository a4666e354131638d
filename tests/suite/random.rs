//! `Random`: the generator's published answers, the distributions, and what a number may depend on.

use ndarray::{Array1, ArrayD, ShapeBuilder};
use proptest::prelude::*;
use warpfold::{Device, Float, Random, Result, testing};
use warpfold_tests::check::assert_refused;
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{FLOAT_TYPES, Scalar};
use warpfold_tests::{config, length, with_float};

/// From the file `kat_vectors` of Random123, by D. E. Shaw Research: a counter, a key, and the result.
const KNOWN_ANSWERS: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
    ([u32::MAX; 4], [u32::MAX; 2], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
    (
        [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
        [0xa409_3822, 0x299f_31d0],
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
    ),
];

#[test]
fn the_generator_gives_the_published_answers() -> Result<()> {
    for (counter, key, answer) in KNOWN_ANSWERS {
        assert_eq!(testing::philox(counter, key), answer);
    }
    let first = Random::new(devices::plain(), 0)?.uniform::<f32, _>(4)?.to_host()?;
    assert_eq!(first.to_vec(), KNOWN_ANSWERS[0].2.map(|word| (word >> 8) as f32 / 16_777_216.0));
    Ok(())
}

/// The random bits behind each of a call's numbers, as fractions of 1 that are rounded down to so many bits.
fn fractions<T: Scalar>(seed: u64, call: u32, count: usize, bits: u32) -> Vec<f64> {
    let words: Vec<u32> = (0..count as u32)
        .flat_map(|draw| testing::philox([draw, 0, call, 0], [seed as u32, (seed >> 32) as u32]))
        .collect();
    let source = |i: usize| match size_of::<T>() {
        8 => u64::from(words[2 * i + 1]) << 32 | u64::from(words[2 * i]),
        _ => u64::from(words[i]) << 32,
    };
    (0..count).map(|i| (source(i) >> (64 - bits)) as f64 / 2f64.powi(bits as i32)).collect()
}

pub fn check<T: Scalar + Float>(seed: u64, shape: &[usize], at: &Placement, setup: Setup) {
    let (device, count) = (setup.device(), shape.iter().product());
    let (mut random, mut out) = (Random::new(&device, seed).unwrap(), at.blank::<T>(&device, shape));
    random.fill_uniform(&mut out.view_mut()).unwrap();
    let uniform = fractions::<T>(seed, 0, count, -T::ROUNDING.log2() as u32);
    assert_eq!(out.read(), ArrayD::from_shape_vec(shape, uniform).unwrap());

    random.fill_normal(&mut out.view_mut()).unwrap();
    let bits = if size_of::<T>() == 8 { 64 } else { 32 };
    let source = fractions::<T>(seed, 1, count + 1, bits);
    for (i, got) in out.read().into_iter().enumerate() {
        let radius = (-2.0 * (source[i & !1] + 0.5f64.powi(bits as i32 + 1)).ln()).sqrt();
        let angle = (source[i | 1] - 0.5) * std::f64::consts::TAU;
        let expected = radius * if i % 2 == 0 { angle.cos() } else { angle.sin() };
        let bound =
            32.0 * T::SUM_ROUNDING * (radius + radius.recip()) + T::ROUNDING * expected.abs() + T::TINY;
        assert!((got - expected).abs() <= bound, "number {i} is {got}, and should be {expected}");
    }
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn a_number_depends_only_on_the_seed_the_call_and_its_place(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        seed: u64,
        shape in prop_oneof![prop::collection::vec(length(130), 0..3), prop::collection::vec(1..4usize, 3..10)],
        at in Placement::any(),
        setup in Setup::any(),
    ) {
        with_float!(element, check(seed, &shape, &at, setup));
    }
}

/// Kolmogorov and Smirnov's statistic, which a true sample keeps under 1.95 in all but one case in a thousand.
fn distance(sample: Array1<f64>, share_below: impl Fn(f64) -> f64) -> f64 {
    let (count, mut sorted) = (sample.len() as f64, sample.to_vec());
    sorted.sort_by(f64::total_cmp);
    let gap = |(rank, &x): (usize, &f64)| ((rank as f64 + 0.5) / count - share_below(x)).abs();
    sorted.iter().enumerate().map(gap).fold(0.0, f64::max) * count.sqrt()
}

#[test]
fn the_distributions_are_right() -> Result<()> {
    let (mut random, count) = (Random::new(devices::plain(), 5)?, 200_000);
    let normal = |x: f64| libm::erfc(-x / 2f64.sqrt()) / 2.0;
    assert!(distance(random.uniform::<f32, _>(count)?.cast()?.to_host()?, |x| x) < 1.95);
    assert!(distance(random.uniform::<f64, _>(count)?.to_host()?, |x| x) < 1.95);
    assert!(distance(random.normal::<f32, _>(count)?.cast()?.to_host()?, normal) < 1.95);
    assert!(distance(random.normal::<f64, _>(count)?.to_host()?, normal) < 1.95);
    Ok(())
}

#[test]
fn replays_draw_what_calls_would_on_any_device() -> Result<()> {
    let (mut recorded, mut direct) = (Random::new(devices::plain(), 3)?, Random::new(&Device::cpu(), 3)?);
    let (graph, drawn) = devices::plain().record(|| recorded.uniform::<f32, _>((5, 7).f()))?;
    let mut before = drawn.to_host()?;
    for _ in 0..3 {
        graph.replay()?;
        let now = drawn.to_host()?;
        assert!(now != before && now == direct.uniform::<f32, _>((5, 7))?.to_host()?);
        before = now;
    }
    Ok(())
}

#[test]
fn an_empty_array_counts_as_a_call_and_a_refused_one_does_not() -> Result<()> {
    let mut random = Random::new(devices::plain(), 3)?;
    assert_refused(
        random.fill_normal(&mut Device::cpu().zeros::<f32, _>(2)?),
        &["normal of [2]", "different devices"],
    );
    assert!(random.normal::<f32, _>(0)?.is_empty());
    assert_eq!(random.uniform::<f64, _>(3)?.to_host()?.to_vec(), fractions::<f64>(3, 1, 3, 53));
    Ok(())
}
