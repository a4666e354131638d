//! Chooses a fused kernel, and how its work tiles cut up the queries and the keys.

use super::problem::{Attention, BATCH, COLUMNS, HEADS};
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::calibration::{Cycles, Slowdown};
use crate::plan::model::{BlockCost, Estimate};
use crate::plan::product::Precision;
use crate::plan::properties::DeviceProperties;
use warpfold_kernels::attention::AttentionTraits;
use warpfold_kernels::attention::catalog::{AMPERE, HOPPER};
use warpfold_kernels::attention::params::{AttentionParams, HopperAttentionParams};
use warpfold_kernels::gemm::format::{Bf16x2, Format};
use warpfold_kernels::kernel::{Entry, EntryPoint};

/// A kernel counts rows, keys and work tiles in 32 bits, with room for a sign and for a tile past the end.
pub const MOST_COUNTED: u64 = 1 << 29;
/// A block of keys' time, over that of its products at the tensor cores' peak rate.
const SOFTMAX_OVERHEAD: Slowdown = 1.4;
/// The same in a kernel with a third consumer.
const TALL_SOFTMAX_OVERHEAD: Slowdown = 1.25;

#[derive(Clone, Copy)]
pub enum Kernel {
    Hopper(&'static Entry<HopperAttentionParams, AttentionTraits>),
    Ampere(&'static Entry<AttentionParams, AttentionTraits>),
}

impl Kernel {
    pub fn point(self) -> &'static EntryPoint {
        match self {
            Self::Hopper(entry) => &entry.point,
            Self::Ampere(entry) => &entry.point,
        }
    }

    pub fn traits(self) -> AttentionTraits {
        match self {
            Self::Hopper(entry) => entry.traits,
            Self::Ampere(entry) => entry.traits,
        }
    }

    /// Of those that are accurate enough, the newest with the fewest terms and the smallest head.
    pub fn candidates(plan: &Plan, attention: &Attention) -> Vec<Self> {
        let head = attention.k.shape[COLUMNS].max(attention.v.shape[COLUMNS]);
        let suits = |kernel: &Self| {
            let traits = kernel.traits();
            let is_accurate = match attention.precision {
                Precision::Ieee => false,
                Precision::Full => traits.terms != Bf16x2::TERMS,
                Precision::Tf32 => true,
            };
            traits.dtype == attention.q.dtype
                && is_accurate
                && !(traits.is_tall && attention.mask.is_some())
                && head <= traits.head as usize
                && plan.properties.can_run(kernel.point())
        };
        let all = HOPPER.iter().map(Self::Hopper).chain(AMPERE.iter().map(Self::Ampere));
        let mut kernels = Vec::from_iter(all.filter(suits));
        plan.preference.narrow(&mut kernels, |kernel| kernel.point().name);
        let rank =
            |kernel: &Self| (matches!(kernel, Self::Ampere(_)), kernel.traits().terms, kernel.traits().head);
        let best = kernels.iter().map(rank).min();
        kernels.retain(|kernel| Some(rank(kernel)) == best);
        kernels
    }
}

/// The [work tiles](warpfold_kernels::attention::schedule) of one launch.
#[derive(Clone, Copy)]
pub struct Tiling<'a> {
    pub attention: &'a Attention,
    pub kernel: Kernel,
    /// The heads that count as one.
    pub stack: u64,
    /// Of keys.
    pub blocks_per_split: u64,
}

impl<'a> Tiling<'a> {
    /// With the keys split as far as that is faster, and the partial outputs fit the scratch.
    pub fn choose(plan: &Plan, attention: &'a Attention, kernel: Kernel, stack: u64) -> Planned<Self> {
        let blocks = (attention.keys() as u64).div_ceil(kernel.traits().keys.into());
        let whole = Self { attention, kernel, stack, blocks_per_split: blocks };
        let counts = [whole.rows(), attention.keys() as u64, whole.work_tiles()];
        if counts.into_iter().any(|count| count > MOST_COUNTED) {
            return Err(Refusal::TooLarge);
        }
        let split = |splits: u64| Self { blocks_per_split: blocks.div_ceil(splits.max(1)), ..whole };
        let wave = plan.properties.wave(kernel.point());
        let wanted = match plan.preference.splits {
            Some(splits) => vec![splits.into()],
            None => Vec::from_iter((1..=4).map(|waves| waves * wave / whole.work_tiles())),
        };
        let fits = |tiling: &Self| {
            tiling.partial_bytes() <= plan.scratch_left() / 2 && attention.output.len() as u64 <= MOST_COUNTED
        };
        let cycles = |tiling: &Self| tiling.estimate(&plan.properties).cycles;
        let unsplit = plan.preference.splits.is_none().then_some(whole);
        let options = unsplit.into_iter().chain(wanted.into_iter().map(split).filter(fits));
        Ok(options.min_by(|one, other| cycles(one).total_cmp(&cycles(other))).unwrap_or(whole))
    }

    /// Or stacks.
    pub fn heads(&self) -> u64 {
        self.attention.q.shape[HEADS] as u64 / self.stack
    }

    /// Of each of those.
    pub fn rows(&self) -> u64 {
        self.stack * self.attention.queries() as u64
    }

    pub fn row_tiles(&self) -> u64 {
        self.rows().div_ceil(self.kernel.traits().rows.into())
    }

    pub fn keys_per_split(&self) -> u64 {
        self.blocks_per_split * u64::from(self.kernel.traits().keys)
    }

    pub fn splits(&self) -> u64 {
        (self.attention.keys() as u64).div_ceil(self.keys_per_split())
    }

    pub fn work_tiles(&self) -> u64 {
        self.row_tiles() * self.splits() * self.heads() * self.attention.q.shape[BATCH] as u64
    }

    /// Each split's outputs, and the two statistics of each of their rows.
    fn partial_bytes(&self) -> u64 {
        let output = &self.attention.output;
        let values = output.len() + 2 * output.len() / output.shape[COLUMNS];
        (self.splits() * size_of::<f32>() as u64).saturating_mul(values as u64)
    }

    pub fn estimate(&self, properties: &DeviceProperties) -> Estimate {
        let (attention, point) = (self.attention, self.kernel.point());
        let AttentionTraits { terms, head, rows, keys, is_tall, .. } = self.kernel.traits();
        let rate = properties.half_tensor_rate(point.architecture) / f64::from(terms * (terms + 1) / 2);
        let seen = (attention.keys_seen_by(0) + attention.keys()) as f64 / 2.0;
        // A work tile goes as far as its last query sees.
        let walked = if attention.is_causal { seen + f64::from(rows) / 2.0 } else { seen };
        let blocks = self.blocks_per_split as f64 * (walked / attention.keys() as f64).min(1.0);
        let overhead = if is_tall { TALL_SOFTMAX_OVERHEAD } else { SOFTMAX_OVERHEAD };
        let each = BlockCost {
            throughput: overhead * blocks * f64::from(2 * rows * keys * head) / rate,
            latency: blocks * properties.calibration.l2_latency,
            prologue: 2.0 * properties.calibration.memory_latency,
            ..BlockCost::default()
        };
        let arrays = [&attention.q, &attention.k, &attention.v, &attention.output];
        let bytes: f64 = arrays.iter().map(|array| array.bytes() as f64).sum();
        let merging: Cycles =
            if self.splits() > 1 { properties.pass(2.0 * self.partial_bytes() as f64, 0.0) } else { 0.0 };
        let multiply_adds = (attention.q.len() + attention.output.len()) as f64 * seen;
        Estimate {
            cycles: properties.launch(properties.waves(point, self.work_tiles(), each), bytes) + merging,
            arithmetic: multiply_adds / rate / f64::from(properties.multiprocessors),
            memory: bytes / properties.bytes_per_cycle,
        }
    }
}
