//! Keeps long sums accurate in the kernels whose accumulators fill their registers, and so cannot be compensated.
//!
//! A *chain* is the additions into one accumulator. Its error grows with its length, and at 2^24 equal terms an `f32`
//! stops growing altogether. Split-K makes one long chain into many short ones, and the kernels that add up the partial
//! sums do so accurately. Where those do not fit the scratch, the work goes in rounds: each takes a stretch of k, and
//! adds to the sums that the last one left.

use super::builder::{Plan, Planned, Refusal};

/// A chain of up to this many additions is left as it is. On equal terms, its relative error in `f32` is about 1e-4.
pub const LONGEST: u64 = 1 << 13;
/// A longer one is cut into chains as short as this, if that is nearly free.
const SHORTEST: u64 = 1 << 9;
/// What is nearly free, as a factor of the estimate.
const NEARLY_FREE: f64 = 1.03;

/// A bound to keep every chain within, if the estimate grows by no more than a factor.
struct Aim {
    bound: u64,
    slowdown: f64,
}

/// For work whose partial sums do not fit the scratch, in the order in which they are tried. The last is there in case
/// the one before takes too many launches.
const AIMS: [Aim; 3] = [
    Aim { bound: LONGEST, slowdown: 2.0 },
    Aim { bound: 1 << 17, slowdown: f64::INFINITY },
    Aim { bound: 1 << 21, slowdown: f64::INFINITY },
];

/// Plans `work` with as many splits as fit the scratch. If that leaves a long chain, it plans it again in rounds.
pub fn keep_short(plan: &mut Plan, work: impl Fn(&mut Plan) -> Planned) -> Planned {
    let mut at_once = plan.fork();
    work(&mut at_once)?;
    let in_rounds = AIMS.iter().filter(|aim| aim.bound < at_once.longest_chain).find_map(|aim| {
        let mut bounded = plan.fork();
        bounded.chain_bound = Some(aim.bound);
        bounded.ceiling = bounded.ceiling.min(aim.slowdown * at_once.estimate.cycles);
        work(&mut bounded).ok().map(|()| bounded)
    });
    plan.join(in_rounds.unwrap_or(at_once));
    Ok(())
}

/// The sums of one launch, and the room that there is to split them.
#[derive(Clone, Copy)]
pub struct Splittable {
    /// The k-iterations in each sum. A split takes whole ones.
    pub iterations: u64,
    /// Into one accumulator. It is 0 for a kernel that compensates.
    pub additions_per_iteration: u64,
    /// In one split.
    pub work_tiles: u64,
    /// The work tiles that the device runs at once.
    pub wave: u64,
    /// As the scratch and the grid allow. At least 1.
    pub most_splits: u64,
}

impl Splittable {
    /// The splits to use, where speed alone would have `for_speed`.
    pub fn splits(&self, plan: &Plan, for_speed: u64) -> Planned<u64> {
        let bound = plan.chain_bound.unwrap_or(u64::MAX);
        if self.splits_for(bound) > self.most_splits {
            return Err(Refusal::LongChain);
        }
        let least = self.splits_for(LONGEST);
        let wanted = if least > for_speed.max(1) { self.filling_the_last_wave(least) } else { for_speed };
        Ok(plan.preference.splits.map_or(wanted, u64::from).clamp(1, self.most_splits))
    }

    /// Settles on `splits`, or for a long sum on as many more as are nearly free, given the `cycles` that each count
    /// would take. The plan takes note of the chain that is left.
    pub fn settle(&self, plan: &mut Plan, splits: u64, cycles: impl Fn(u64) -> f64) -> u64 {
        if plan.preference.splits.is_some() || self.splits_for(LONGEST) == 1 {
            return splits;
        }
        let affordable = NEARLY_FREE * cycles(splits);
        let chains = (SHORTEST.ilog2()..LONGEST.ilog2()).map(|bits| 1 << bits);
        let more = chains
            .map(|chain| self.filling_the_last_wave(self.splits_for(chain)).min(self.most_splits))
            .find(|&more| more > splits && cycles(more) <= affordable);
        let splits = more.unwrap_or(splits);
        plan.longest_chain =
            plan.longest_chain.max(self.iterations.div_ceil(splits) * self.additions_per_iteration);
        splits
    }

    /// The fewest splits whose chains are at most so long, or are one k-iteration.
    fn splits_for(&self, chain: u64) -> u64 {
        chain
            .checked_div(self.additions_per_iteration)
            .map_or(1, |each| self.iterations.div_ceil(each.max(1)))
    }

    /// The most splits that take no more waves than these do.
    fn filling_the_last_wave(&self, splits: u64) -> u64 {
        let work_tiles = self.work_tiles.saturating_mul(splits).checked_next_multiple_of(self.wave);
        work_tiles.map_or(splits, |work_tiles| work_tiles / self.work_tiles).min(self.iterations)
    }
}
