//! Attention, against the reference.

mod edges;
mod encoder;

use crate::catalog::{launched, needs_of};
use proptest::prelude::*;
use warpfold::testing::{self, Preference};
use warpfold::{Attention, Float, Precision};
use warpfold_tests::attention::Attended;
use warpfold_tests::devices::Setup;
use warpfold_tests::epilogue::Epilogue;
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{FLOAT_TYPES, FloatType, Scalar, normal};
use warpfold_tests::{config, length, with_float};

#[derive(Clone, Debug)]
pub struct Case {
    pub element: FloatType,
    pub precision: Precision,
    pub batch: usize,
    pub key_heads: usize,
    /// The heads of `q` for each of those.
    pub sharers: usize,
    pub queries: usize,
    pub keys: usize,
    /// Of the keys, and of the values.
    pub dims: [usize; 2],
    pub is_causal: bool,
    pub scale: Option<f64>,
    /// If there is a mask, the axes along which it is not broadcast.
    pub mask: Option<[bool; 4]>,
    /// Of `q`, `k`, `v`, the mask and the output.
    pub at: [Placement; 5],
    pub setup: Setup,
}

impl Case {
    /// Two heads that share their keys, with no options.
    pub fn new(element: FloatType, [queries, keys, dim]: [usize; 3], setup: Setup) -> Self {
        let (precision, is_causal, scale, mask, at) = Default::default();
        let (batch, key_heads, sharers, dims) = (1, 1, 2, [dim; 2]);
        Self {
            element,
            precision,
            batch,
            key_heads,
            sharers,
            queries,
            keys,
            dims,
            is_causal,
            scale,
            mask,
            at,
            setup,
        }
    }

    fn any(
        most_queries: usize,
        most_keys: usize,
        dims: impl Strategy<Value = [usize; 2]>,
    ) -> impl Strategy<Value = Self> {
        let precisions = [Precision::Full, Precision::Full, Precision::Tf32, Precision::Ieee];
        let types = (prop::sample::select(&FLOAT_TYPES[..]), prop::sample::select(precisions.to_vec()));
        let sizes = ([1..3usize, 1..3, 1..4], length(most_queries), length(most_keys), dims);
        let scale = prop::option::weighted(0.3, prop::sample::select(&[0.5, 0.01, -0.25, 0.0][..]));
        let options = (any::<bool>(), scale, any::<Option<[bool; 4]>>());
        let at = [(); 5].map(|()| prop_oneof![2 => Just(Placement::default()), 1 => Just(heads_within_rows()), 1 => Placement::any()]);
        (types, sizes, options, at, Setup::any()).prop_map(
            |(
                (element, precision),
                ([batch, key_heads, sharers], queries, keys, dims),
                (is_causal, scale, mask),
                at,
                setup,
            )| {
                Self {
                    element,
                    precision,
                    batch,
                    key_heads,
                    sharers,
                    queries,
                    keys,
                    dims,
                    is_causal,
                    scale,
                    mask,
                    at,
                    setup,
                }
            },
        )
    }

    /// With the type and the architecture of a kernel, held to it, and with only the heads and the mask that it can take.
    pub fn on(mut self, kernel: &'static str, splits: u32) -> Self {
        (self.element, self.precision, self.setup.architecture) = needs_of(kernel);
        self.mask = self.mask.filter(|_| !kernel.contains("tall"));
        self.dims = self.dims.map(|dim| dim.min(head_of(kernel)));
        (self.setup.preference, self.setup.scratch_limit) = (Preference::of(kernel, splits), 256 << 20);
        self
    }

    /// Gives the kernels that it launched.
    pub fn check(&self) -> Vec<&'static str> {
        launched(self.setup, || with_float!(self.element, check_as(self)))
    }
}

/// As when heads are cut from a projection.
fn heads_within_rows() -> Placement {
    Placement::ordered(&[0, 2, 1, 3])
}

pub fn kernels() -> Vec<&'static str> {
    testing::catalog().into_iter().filter(|kernel| kernel.starts_with("attend")).collect()
}

/// The largest that a kernel takes.
pub fn head_of(kernel: &str) -> usize {
    kernel.split('_').nth(2).unwrap().parse().unwrap()
}

fn check_as<T: Scalar + Float>(case: &Case) {
    let Case { batch, key_heads, queries, keys, dims: [dim, value_dim], is_causal, precision, .. } = *case;
    let (device, heads) = (case.setup.device(), key_heads * case.sharers);
    let shapes =
        [[batch, heads, queries, dim], [batch, key_heads, keys, dim], [batch, key_heads, keys, value_dim]];
    // The scores then spread over several units, so that later blocks raise the peak.
    let [q, k, v] = [0, 1, 2].map(|i| case.at[i].input::<T>(&device, &(normal(&shapes[i], i as u64) * 1.5)));
    let mask = case.mask.map(|varies| {
        let shape =
            [0, 1, 2, 3].map(|axis| if varies[axis] { [batch, heads, queries, keys][axis] } else { 1 });
        case.at[3]
            .input::<T>(&device, &normal(&shape, 3).mapv(|x| if x < -0.8 { f64::NEG_INFINITY } else { x }))
    });
    let mut out = case.at[4].blank::<T>(&device, &[batch, heads, queries, value_dim]);

    let mask_view = mask.as_ref().map(|mask| mask.view());
    let attention = Attention::new().causal(is_causal).precision(precision);
    let attention =
        mask_view.iter().fold(case.scale.into_iter().fold(attention, Attention::scale), Attention::mask);
    attention.run_into(&q.view(), &k.view(), &v.view(), &mut out.view_mut()).unwrap();

    let (scale, mask) =
        (case.scale.unwrap_or(1.0 / (dim as f64).sqrt()), mask.as_ref().map(|mask| mask.values.clone()));
    let reference = Attended { q: q.values, k: k.values, v: v.values, mask, scale, is_causal };
    reference
        .expected::<T>(Epilogue { precision, ..Epilogue::default() }.operand_rounding::<T>())
        .check::<T>(&out.read());
}

/// For the catalog's test: several work tiles and more blocks than a pipeline has stages, and then a few queries whose
/// keys are split.
pub fn reach(wanted: &[&'static str], reverse: bool) -> Vec<&'static str> {
    let setup = Setup { reverse, ..Setup::new(warpfold::Architecture::Sm80) };
    let check = |kernel: &'static str| {
        let head = head_of(kernel);
        let case = |sizes| Case::new(FloatType::F32, sizes, setup);
        match reverse {
            false => Case { is_causal: true, sharers: 1, ..case([200, 560, head]) }.on(kernel, 1),
            true => Case { mask: Some([true; 4]), ..case([3, 300, head - 8]) }.on(kernel, 2),
        }
        .check()
    };
    let attend =
        wanted.iter().filter(|kernel| kernel.starts_with("attend")).flat_map(|&kernel| check(kernel));
    let merged = ["attend_f16_64_sm80", "attend_bf16_64_sm80", "attend_tf32_64_sm80"]
        .map(|kernel| Case::new(FloatType::F32, [1, 400, 16], setup).on(kernel, 5).check());
    attend.chain(merged.concat()).collect()
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn any_shapes_and_views(case in Case::any(150, 300, [length(72), length(72)])) {
        case.check();
    }

    #[test]
    fn any_kernel_and_split(
        case in Case::any(270, 400, [length(256), length(256)]),
        kernel in prop::sample::select(kernels()),
        splits in 1..4u32,
    ) {
        let kernels = Case { batch: 1, ..case }.on(kernel, splits).check();
        assert!(kernels.contains(&kernel), "{kernels:?}");
    }

    #[test]
    fn a_few_queries_against_a_long_cache(case in Case::any(4, 3000, (1..5usize).prop_map(|pieces| [8 * pieces; 2]))) {
        case.check();
    }
}
