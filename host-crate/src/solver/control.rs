//! The numbers of a cycle that stay on the device, and the launch that decides by them.

use crate::device::Submission;
use crate::error::Call;
use crate::plan::{Problem, solver};
use crate::{Device, DeviceArray, DeviceView, Real, Result};
use ndarray::{ArrayView1, Ix1, s};
use warpfold_kernels::solver::control::{ControlParams, Cycle, Decision, Goal, Measures};

const CYCLE_WORDS: usize = size_of::<Cycle>() / size_of::<u64>();
/// The words that follow the cycle's.
const COEFFICIENT: usize = CYCLE_WORDS;
const IS_BEST: usize = COEFFICIENT + 1;

/// What the kernel decides by, as in [`Measures`]. Each is an array of one element.
pub struct Gauges<T: Real> {
    pub slope: DeviceArray<T, Ix1>,
    pub image: DeviceArray<T, Ix1>,
    pub residual: DeviceArray<T, Ix1>,
    /// `None` without a dead zone, where it is the residual.
    pub felt: Option<DeviceArray<T, Ix1>>,
    pub gradient: DeviceArray<T, Ix1>,
    pub correction: DeviceArray<T, Ix1>,
}

pub struct Control<T: Real> {
    pub gauges: Gauges<T>,
    /// All that the kernel writes: the [`Cycle`], and then a word each for the coefficient and the mask.
    words: DeviceArray<u64, Ix1>,
}

impl<T: Real> Control<T> {
    pub fn new(device: &Device, has_dead_zone: bool) -> Result<Self> {
        let gauge = || device.zeros(1);
        let gauges = Gauges {
            slope: gauge()?,
            image: gauge()?,
            residual: gauge()?,
            felt: has_dead_zone.then(gauge).transpose()?,
            gradient: gauge()?,
            correction: gauge()?,
        };
        Ok(Self { gauges, words: device.zeros(IS_BEST + 1)? })
    }

    pub fn start(&mut self, goal: Goal) -> Result<()> {
        // SAFETY: a `Cycle` has no padding.
        let words: [u64; CYCLE_WORDS] = unsafe { std::mem::transmute(Cycle::new(goal)) };
        self.words.slice_mut(s![..CYCLE_WORDS]).assign_host(&ArrayView1::from(&words))
    }

    /// Waits for the steps that have been queued.
    pub fn read(&self) -> Result<Cycle> {
        let words = self.words.to_host()?;
        // SAFETY: these words were zero, which is the default `Cycle`. Since then only whole cycles have been written.
        Ok(unsafe { std::mem::transmute::<[u64; CYCLE_WORDS], Cycle>(std::array::from_fn(|i| words[i])) })
    }

    /// The number that the last decision gave.
    pub fn coefficient(&self) -> DeviceView<'_, T, Ix1> {
        self.words.slice(s![COEFFICIENT..=COEFFICIENT]).reinterpret_first()
    }

    /// Whether the last decision found the best iterate so far.
    pub fn is_best(&self) -> DeviceView<'_, u8, Ix1> {
        self.words.slice(s![IS_BEST..]).reinterpret_first()
    }

    pub fn decide(&mut self, decision: Decision) -> Result<()> {
        let Gauges { slope, image, residual, felt, gradient, correction } = &self.gauges;
        let felt = felt.as_ref().unwrap_or(residual);
        let mut submission = Submission::new(self.words.device(), Call { name: "solve", shapes: &[] });
        let [slope, image, residual, felt, gradient, correction] =
            [slope, image, residual, felt, gradient, correction]
                .map(|gauge| submission.reads(gauge.operand()).address);
        let words = submission.writes(self.words.operand());
        let params = ControlParams {
            decision,
            measures: Measures { slope, image, residual, felt, gradient, correction },
            cycle: words.address,
            coefficient: words.address_at(COEFFICIENT as i64),
            is_best: words.address_at(IS_BEST as i64),
        };
        // SAFETY: each gauge has one `T`, and the words have room for all that the kernel writes.
        unsafe { submission.run(Problem::Control(solver::Control { dtype: T::DTYPE, params })) }
    }
}
