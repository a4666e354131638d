//! From shapes, strides and a device's properties to a list of launches.
//!
//! Planning is pure: it calls no driver and times nothing, so the same call always gets the same plan.
//! Its inputs have been validated, and outputs are not empty.

pub mod axes;
pub mod chains;
pub mod conv;
mod copy;
pub mod gemm;
mod many_axes;
pub mod map;
pub mod pool;
mod properties;
pub mod reduce;
pub mod tensor;
pub mod window;

pub use copy::{copy, fill};
pub use properties::DeviceProperties;
pub use tensor::Tensor;

use std::mem::MaybeUninit;
use warpfold_kernels::element::DType;
use warpfold_kernels::kernel::{Entry, EntryPoint};

/// Why a way to do the work was given up. Most of these only steer the planner to another way, or to smaller pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the work is too large: it needs more blocks than a grid has")]
    TooLarge,
    #[error("the windows reach further than the kernel counts")]
    TooFar,
    #[error("the work does not fit the scratch limit")]
    NoRoom,
    #[error("the partial sums of so long a sum do not fit the scratch limit")]
    LongChain,
    #[error("the work is too large: it needs over {MOST_LAUNCHES} launches")]
    TooManyLaunches,
    #[error("the algorithm cannot do this work")]
    Unsuited,
    #[error("another algorithm is faster")]
    Slower,
}

/// A longer plan would take minutes to make and gigabytes to hold.
const MOST_LAUNCHES: u64 = 1 << 18;

pub type Planned<T = ()> = Result<T, Refusal>;

/// Overrides the cost model, so that tests reach every kernel and the benchmark can compare them.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Preference {
    /// The kernel to use wherever it is legal.
    pub kernel: Option<&'static str>,
    /// The pieces to cut k into, as far as k and the scratch limit allow.
    pub splits: Option<u32>,
}

impl Preference {
    /// Keeps only the options that use the preferred kernel, if any do.
    fn narrow<T>(&self, options: &mut Vec<T>, kernel: impl Fn(&T) -> &'static str) {
        let is_preferred = |option: &T| self.kernel == Some(kernel(option));
        if options.iter().any(is_preferred) {
            options.retain(is_preferred);
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct ParamBlock(MaybeUninit<[u8; 64]>);

#[derive(Clone)]
pub struct Launch {
    pub point: &'static EntryPoint,
    pub blocks: u32,
    params: Vec<ParamBlock>,
}

impl Launch {
    /// The address of the parameter struct.
    pub fn params(&self) -> *const u8 {
        self.params.as_ptr().cast()
    }

    /// The tensor maps that the parameters begin with.
    #[cfg(cuda)]
    pub fn tensor_maps_mut(&mut self) -> &mut [warpfold_kernels::hw::TensorMap] {
        // SAFETY: that is what `tensor_maps` says of the entry point's parameters.
        unsafe { std::slice::from_raw_parts_mut(self.params.as_mut_ptr().cast(), self.point.tensor_maps) }
    }
}

/// A plan in the making.
pub struct Plan {
    pub properties: DeviceProperties,
    pub preference: Preference,
    /// Of the products and convolutions planned so far.
    pub estimate: gemm::Estimate,
    /// The estimate in cycles at which to give up, since another plan is known to be faster.
    ceiling: f64,
    /// The most additions that a [chain](chains) may have, even if that takes rounds. With none, long sums are split as
    /// far as the scratch allows.
    chain_bound: Option<u64>,
    /// The additions in the longest chain of a long sum so far.
    longest_chain: u64,
    launches: Vec<Launch>,
    /// Those of the plan that this one goes on from.
    earlier_launches: u64,
    scratch_address: u64,
    scratch_limit: u64,
    scratch_held: u64,
    scratch_peak: u64,
}

/// Of each piece of scratch.
const SCRATCH_ALIGNMENT: u64 = 256;

impl Plan {
    pub fn new(
        properties: DeviceProperties,
        preference: Preference,
        scratch_address: u64,
        scratch_limit: usize,
    ) -> Self {
        let scratch_limit = scratch_limit as u64 / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
        Self {
            properties,
            preference,
            estimate: gemm::Estimate::default(),
            ceiling: f64::INFINITY,
            chain_bound: None,
            longest_chain: 0,
            launches: Vec::new(),
            earlier_launches: 0,
            scratch_address,
            scratch_limit,
            scratch_held: 0,
            scratch_peak: 0,
        }
    }

    pub fn launch<P: Copy, T>(&mut self, entry: &'static Entry<P, T>, blocks: u64, params: P) -> Planned {
        const { assert!(align_of::<P>() <= align_of::<ParamBlock>()) };
        let blocks = grid(blocks)?;
        self.check_launches(1)?;
        let mut storage =
            vec![ParamBlock(MaybeUninit::uninit()); size_of::<P>().div_ceil(size_of::<ParamBlock>())];
        // SAFETY: the storage is large enough, and aligned.
        unsafe { storage.as_mut_ptr().cast::<P>().write(params) };
        self.launches.push(Launch { point: &entry.point, blocks, params: storage });
        Ok(())
    }

    fn launch_count(&self) -> u64 {
        self.earlier_launches + self.launches.len() as u64
    }

    /// Whether the plan can take so many more.
    fn has_launches(&self, count: u64) -> bool {
        count <= MOST_LAUNCHES - self.launch_count()
    }

    fn check_launches(&self, count: u64) -> Planned {
        if self.has_launches(count) { Ok(()) } else { Err(Refusal::TooManyLaunches) }
    }

    /// The scratch that can still be had.
    pub fn scratch_left(&self) -> u64 {
        self.scratch_limit - self.scratch_held
    }

    /// The address of scratch that is held until the enclosing [`Self::scope`] ends.
    pub fn reserve(&mut self, bytes: u64) -> u64 {
        assert!(bytes <= self.scratch_left(), "the planner overran the scratch limit");
        let address = self.scratch_address + self.scratch_held;
        self.scratch_peak = self.scratch_peak.max(self.scratch_held + bytes);
        self.scratch_held += bytes.next_multiple_of(SCRATCH_ALIGNMENT);
        address
    }

    /// A dense tensor in scratch, with its axes `order`ed from the fastest.
    pub fn temporary(
        &mut self,
        dtype: DType,
        shape: &[usize],
        order: impl IntoIterator<Item = usize>,
    ) -> Planned<Tensor> {
        let bytes = tensor::checked_size(shape).and_then(|size| size.checked_mul(dtype.bytes()));
        let bytes = bytes.filter(|&bytes| bytes as u64 <= self.scratch_left()).ok_or(Refusal::NoRoom)?;
        Ok(Tensor::dense(self.reserve(bytes as u64), dtype, shape, order.into_iter()))
    }

    pub fn charge(&mut self, estimate: gemm::Estimate) -> Planned {
        self.estimate += estimate;
        if self.estimate.cycles < self.ceiling { Ok(()) } else { Err(Refusal::Slower) }
    }

    /// Charges for a launch that moves `bytes`, and finds the addresses of so many `elements` one by one.
    pub fn charge_pass(&mut self, bytes: usize, elements: usize) -> Planned {
        self.charge(gemm::cost::of_pass(&self.properties, bytes as f64, elements as f64))
    }

    /// An empty plan that goes on from this one.
    fn fork(&self) -> Self {
        let ceiling = self.ceiling - self.estimate.cycles;
        let (launches, earlier_launches) = (Vec::new(), self.launch_count());
        Self { estimate: gemm::Estimate::default(), ceiling, launches, earlier_launches, ..*self }
    }

    fn join(&mut self, fork: Self) {
        self.estimate += fork.estimate;
        (self.scratch_peak, self.longest_chain) = (fork.scratch_peak, fork.longest_chain);
        self.launches.extend(fork.launches);
    }

    /// Plans `steps`, or if they fail leaves the plan as it was.
    pub fn attempt(&mut self, steps: impl FnOnce(&mut Self) -> Planned) -> Planned {
        let mut fork = self.fork();
        steps(&mut fork)?;
        self.join(fork);
        Ok(())
    }

    /// Plans the work in each of several ways, and keeps the first with the lowest estimate. A preferred kernel wins.
    pub fn cheapest<T>(
        &mut self,
        options: impl IntoIterator<Item = T>,
        steps: impl Fn(&mut Self, T) -> Planned,
    ) -> Planned {
        let score = |plan: &Self| {
            let is_preferred = |kernel| plan.launches.iter().any(|launch| launch.point.name == kernel);
            (!plan.preference.kernel.is_none_or(is_preferred), plan.estimate.cycles)
        };
        let mut best: Planned<Self> = Err(Refusal::Unsuited);
        for option in options {
            let mut fork = self.fork();
            if let Ok((false, cycles)) = best.as_ref().map(score) {
                fork.ceiling = cycles;
            }
            match (steps(&mut fork, option), &best) {
                (Ok(()), Ok(other)) if score(other) <= score(&fork) => {}
                (Ok(()), _) => best = Ok(fork),
                (Err(refusal), Err(Refusal::Unsuited)) => best = Err(refusal),
                (Err(_), _) => {}
            }
        }
        best.map(|fork| self.join(fork))
    }

    /// Plans each `piece` of a `whole` box along the `moving` axes, given its corner. If the first shows that the rest
    /// will take too many launches or lose to another plan, it gives up at once.
    fn each_piece<const N: usize>(
        &mut self,
        fixed: [u64; N],
        moving: &[usize],
        [whole, piece]: [[u64; N]; 2],
        mut steps: impl FnMut(&mut Self, [u64; N]) -> Planned,
    ) -> Planned {
        // Those at the far edges are smaller than the first, and may cost far less.
        let full_pieces: u64 = moving.iter().map(|&axis| whole[axis] / piece[axis]).product();
        let (cycles, launches) = (self.estimate.cycles, self.launch_count());
        for corner in axes::corners(fixed, moving, whole, piece) {
            self.scope(|plan| steps(plan, corner))?;
            if corner == fixed && full_pieces > 1 {
                self.check_launches((self.launch_count() - launches).saturating_mul(full_pieces - 1))?;
                // Alignment and padding differ from piece to piece, so only half is counted on.
                if cycles + 0.5 * full_pieces as f64 * (self.estimate.cycles - cycles) >= self.ceiling {
                    return Err(Refusal::Slower);
                }
            }
        }
        Ok(())
    }

    /// Frees what `steps` reserves for later launches to use.
    pub fn scope(&mut self, steps: impl FnOnce(&mut Self) -> Planned) -> Planned {
        let held = self.scratch_held;
        steps(self)?;
        self.scratch_held = held;
        Ok(())
    }

    pub fn scratch_bytes(&self) -> usize {
        self.scratch_peak as usize
    }

    pub fn into_launches(self) -> Vec<Launch> {
        self.launches
    }
}

/// In a grid.
const MOST_BLOCKS: u64 = i32::MAX as u64;

/// A count of blocks, if a grid can have that many.
fn grid(blocks: u64) -> Planned<u32> {
    if blocks <= MOST_BLOCKS { Ok(blocks as u32) } else { Err(Refusal::TooLarge) }
}

fn count_pieces<const N: usize>(whole: [u64; N], piece: [u64; N]) -> u64 {
    (0..N).fold(1, |count, axis| count.saturating_mul(whole[axis].div_ceil(piece[axis])))
}

/// The kernel of a table that has these traits.
pub fn entry<P, T: PartialEq>(table: &'static [Entry<P, T>], traits: T) -> &'static Entry<P, T> {
    table.iter().find(|entry| entry.traits == traits).expect("the catalog covers every element type")
}

/// The largest power of two that is at most `n`, or 1.
fn floor_power_of_two(n: u64) -> u64 {
    1 << n.max(1).ilog2()
}
