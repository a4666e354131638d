//! Plans an operation, gives it scratch memory, and queues or records it.

use super::Device;
use super::backend::{ALIGNMENT, Work};
use super::cache::{Key, PlanCache, Ready};
use super::graph::Recording;
use super::memory::Allocation;
use crate::array::Operand;
use crate::error::Call;
use crate::plan::{Plan, Planned, Preference};
use crate::{Error, Explanation, Result};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use warpfold_emulator::Region;

pub const LEAST_SCRATCH: usize = 4 << 10;
/// More than any device could spare. Work that is refused with this much is not refused for want of scratch.
const AMPLE_SCRATCH: usize = 64 << 30;
/// No device holds more. A broadcast view can have more, and nothing could stop a kernel that set out to read them.
const MOST_ELEMENTS: usize = 1 << 40;
/// About a day.
const MOST_CYCLES: f64 = 1.5e14;

/// A launch as tests see it.
pub struct LoggedLaunch {
    /// The kernel's name.
    pub kernel: &'static str,
    /// In its grid.
    pub blocks: u32,
}

/// Locked while an operation is queued, so that its launches stay together. That is what lets all
/// operations share one scratch buffer.
#[derive(Default)]
pub struct Queue {
    pub(super) scratch: Option<Arc<Allocation>>,
    pub(super) recordings: HashMap<ThreadId, Recording>,
    pub launch_log: Option<Vec<LoggedLaunch>>,
    pub last_estimate: f64,
    pub preference: Preference,
    plans: PlanCache,
}

impl Queue {
    /// Drops all that is kept only for speed.
    pub(super) fn trim(&mut self) {
        (self.scratch, self.plans) = Default::default();
    }

    /// Where the scratch is, and its size.
    fn room(&self) -> (u64, usize) {
        self.scratch.as_ref().map_or((ALIGNMENT as u64, 0), |scratch| (scratch.address(), scratch.bytes()))
    }

    pub(super) fn recording(&mut self) -> Option<&mut Recording> {
        if self.recordings.is_empty() { None } else { self.recordings.get_mut(&thread::current().id()) }
    }
}

fn check_sizes(call: Call<'_>, inputs: &[Operand<'_>]) -> Result<()> {
    match inputs.iter().map(|input| input.tensor.len()).find(|&len| len > MOST_ELEMENTS) {
        Some(len) => {
            Err(call.invalid(format!("an operand of {len} elements is too large; the most is 2^40")))
        }
        None => Ok(()),
    }
}

impl Device {
    /// Runs an operation. `build` must touch nothing but `inputs`, `output` and the plan's scratch.
    pub(crate) fn execute(
        &self,
        call: Call<'_>,
        inputs: &[Operand<'_>],
        output: Operand<'_>,
        build: &dyn Fn(&mut Plan) -> Planned,
    ) -> Result<()> {
        self.execute_remembered(call, None::<()>, inputs, output, build)
    }

    /// As [`Self::execute`]. If there are `options`, they and the operands determine the plan, which is remembered.
    pub(crate) fn execute_remembered(
        &self,
        call: Call<'_>,
        options: Option<impl Hash>,
        inputs: &[Operand<'_>],
        output: Operand<'_>,
        build: &dyn Fn(&mut Plan) -> Planned,
    ) -> Result<()> {
        let operands = || inputs.iter().chain([&output]);
        self.check_owns(call, operands())?;
        if output.tensor.is_empty() {
            return Ok(());
        }
        check_sizes(call, inputs)?;
        let mut queue = self.queue()?;
        let key = options.map(|options| {
            Key::of(&(call.name, options, queue.preference, self.scratch_limit(), inputs, output))
        });
        let Ready { work, scratch, estimate } =
            match key.as_ref().and_then(|key| queue.plans.get(key, queue.room())) {
                Some(ready) => ready.clone(),
                None => {
                    let mut regions: Vec<Region> =
                        inputs.iter().map(|input| input.tensor.region(false)).collect();
                    regions.push(output.tensor.region(true));
                    let ready = self.plan(&mut queue, call, regions, build)?;
                    key.into_iter().for_each(|key| queue.plans.insert(key, ready.clone()));
                    ready
                }
            };
        let scratch = queue.scratch.as_ref().filter(|_| scratch.1 > 0).cloned();
        queue.last_estimate = estimate;
        if let Some(log) = &mut queue.launch_log {
            log.extend(
                work.launches
                    .iter()
                    .map(|launch| LoggedLaunch { kernel: launch.point.name, blocks: launch.blocks }),
            );
        }
        match queue.recording() {
            Some(recording) => {
                recording
                    .add(work, operands().map(|operand| Arc::clone(&operand.storage.memory)).chain(scratch));
                Ok(())
            }
            // SAFETY: planned for this device, on these operands, which are borrowed, and on the scratch, which the lock
            // holds in place. Memory that is freed afterwards is reused only by later work.
            None => unsafe { self.0.backend.run(&work) },
        }
    }

    /// Plans an operation as [`Self::execute`] would, and runs nothing.
    pub(crate) fn explain(
        &self,
        call: Call<'_>,
        inputs: &[Operand<'_>],
        build: &dyn Fn(&mut Plan) -> Planned,
    ) -> Result<Explanation> {
        self.check_owns(call, inputs.iter())?;
        check_sizes(call, inputs)?;
        self.build_plan(&*self.queue()?, call, ALIGNMENT as u64, f64::INFINITY, build).map(Explanation::new)
    }

    /// A plan whose scratch starts at `address`, or an error that gives advice only if it is known to work.
    fn build_plan(
        &self,
        queue: &Queue,
        call: Call<'_>,
        address: u64,
        most_cycles: f64,
        build: &dyn Fn(&mut Plan) -> Planned,
    ) -> Result<Plan> {
        let within = |scratch_limit: usize| {
            let mut plan = Plan::new(self.0.properties, queue.preference, address, scratch_limit);
            build(&mut plan).map(|()| plan)
        };
        let cause = match within(self.scratch_limit()) {
            Ok(plan) if plan.estimate.cycles <= most_cycles => return Ok(plan),
            Ok(_) => "the work is too large: it would take the device over a day".into(),
            Err(refusal) => refusal.to_string(),
        };
        let would_help = self.scratch_limit() < AMPLE_SCRATCH
            && within(AMPLE_SCRATCH).is_ok_and(|plan| plan.estimate.cycles <= most_cycles);
        Err(call.invalid(if would_help { cause + "; a higher scratch limit would help" } else { cause }))
    }

    fn check_owns<'a>(
        &self,
        call: Call<'_>,
        mut operands: impl Iterator<Item = &'a Operand<'a>>,
    ) -> Result<()> {
        operands.try_for_each(|operand| call.check_device(self, &operand.storage.device))
    }

    /// A plan holds addresses, so if it turns out to need more scratch than there is, it is made again.
    pub(super) fn plan(
        &self,
        queue: &mut Queue,
        call: Call<'_>,
        mut regions: Vec<Region>,
        build: &dyn Fn(&mut Plan) -> Planned,
    ) -> Result<Ready> {
        if !self.is_gpu() {
            // Fresh memory is NaN, and of the exact size, so the emulator sees more faults.
            queue.scratch = None;
        }
        loop {
            let (address, room) = queue.room();
            let plan = self.build_plan(queue, call, address, MOST_CYCLES, build)?;
            let needed = plan.scratch_bytes();
            if needed <= room {
                regions.push(Region { address, bytes: needed as u64, writable: true });
                let (estimate, work) =
                    (plan.estimate.cycles, Arc::new(Work { launches: plan.into_launches(), regions }));
                return Ok(Ready { work, scratch: (address, needed), estimate });
            }
            queue.scratch = None;
            queue.scratch = Some(Allocation::new(&self.0.backend, needed)?);
        }
    }

    pub(crate) fn is_recording(&self) -> Result<bool> {
        Ok(self.queue()?.recording().is_some())
    }

    pub(crate) fn refuse_if_recording(&self, action: &'static str) -> Result<()> {
        if self.is_recording()? { Err(Error::Recording(action)) } else { Ok(()) }
    }
}
