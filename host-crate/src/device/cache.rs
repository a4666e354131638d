//! Remembers programs. Planning a convolution takes ten times as long as launching it, and a loop meets the same
//! problems again, though seldom at the same addresses.

use crate::plan::slots::Slots;
use crate::plan::{Preference, Problem, Program};
use lru::LruCache;
use std::sync::Arc;

/// The programs that were used longest ago make way at this many, or at this [weight](Program::weight) in all.
const MOST_PROGRAMS: usize = 4096;
const MOST_WEIGHT: usize = 1 << 16;

/// All that a program depends on, besides the device.
#[derive(PartialEq, Eq, Hash)]
pub struct Key {
    pub problem: Problem,
    pub slots: Slots,
    pub preference: Preference,
    pub scratch_limit: usize,
}

/// How often a device has looked for a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheCounts {
    /// It had the plan.
    pub hits: u64,
    /// It had to make the plan.
    pub misses: u64,
}

pub struct PlanCache {
    programs: LruCache<Key, Arc<Program>>,
    weight: usize,
    pub counts: CacheCounts,
    /// For the plans from now on. Only tests and the benchmark change it.
    pub preference: Preference,
}

impl Default for PlanCache {
    fn default() -> Self {
        let (counts, preference) = Default::default();
        Self { programs: LruCache::unbounded(), weight: 0, counts, preference }
    }
}

impl PlanCache {
    pub fn get(&mut self, key: &Key) -> Option<Arc<Program>> {
        let program = self.programs.get(key).cloned();
        self.counts.hits += u64::from(program.is_some());
        self.counts.misses += u64::from(program.is_none());
        program
    }

    /// The newest program stays, however long it is.
    pub fn insert(&mut self, key: Key, program: Arc<Program>) {
        self.weight += program.weight();
        // Two threads can meet a new problem at once.
        if let Some(twin) = self.programs.put(key, program) {
            self.weight -= twin.weight();
        }
        while self.programs.len() > 1
            && (self.programs.len() > MOST_PROGRAMS || self.weight > MOST_WEIGHT)
            && let Some((_, oldest)) = self.programs.pop_lru()
        {
            self.weight -= oldest.weight();
        }
    }

    pub fn clear(&mut self) {
        (self.programs, self.weight) = (LruCache::unbounded(), 0);
    }
}
