//! Finds the program for a problem: in the cache, or by planning it with no lock held.

use super::Device;
use super::cache::Key;
use crate::Result;
use crate::error::Call;
use crate::plan::slots::Slots;
use crate::plan::{Plan, Planned, Problem, Program};
use std::sync::Arc;

/// More than any device could spare. Work that is refused with this much is not refused for want of scratch.
const AMPLE_SCRATCH: usize = 64 << 30;

impl Device {
    /// Refuses a program that is expected to take over `most_cycles`.
    pub(super) fn program(
        &self,
        call: Call<'_>,
        problem: Problem,
        slots: Slots,
        most_cycles: f64,
    ) -> Result<Arc<Program>> {
        let mut plans = self.plans()?;
        let key = Key { problem, slots, preference: plans.preference, scratch_limit: self.scratch_limit() };
        let cached = plans.get(&key);
        drop(plans);

        let is_in_time = |program: &Program| program.estimate.cycles <= most_cycles;
        if let Some(program) = cached.filter(|program| is_in_time(program)) {
            return Ok(program);
        }
        let cause = match self.plan(&key) {
            Ok(program) if is_in_time(&program) => {
                let program = Arc::new(program);
                self.plans()?.insert(key, Arc::clone(&program));
                return Ok(program);
            }
            Ok(_) => "the work is too large: it would take the device over a day".into(),
            Err(refusal) => refusal.to_string(),
        };
        // Advice is given only if it is known to work.
        let would_help = key.scratch_limit < AMPLE_SCRATCH
            && self
                .plan(&Key { scratch_limit: AMPLE_SCRATCH, ..key })
                .is_ok_and(|program| is_in_time(&program));
        Err(call.invalid(if would_help { cause + "; a higher scratch limit would help" } else { cause }))
    }

    fn plan(&self, key: &Key) -> Planned<Program> {
        let mut plan = Plan::new(self.0.properties, key.preference, key.slots, key.scratch_limit);
        key.problem.plan(&mut plan)?;
        Ok(plan.finish())
    }
}
