//! Remembers programs. Planning a convolution takes ten times as long as launching it, and a loop meets the same
//! problems again, though seldom at the same addresses.

use crate::plan::{Preference, Problem, Program};
use lru::LruCache;
use std::sync::Arc;

/// The programs that were used longest ago make way at this many, or at this many launches in all. A launch takes about
/// a kilobyte.
const MOST_PROGRAMS: usize = 4096;
const MOST_LAUNCHES: usize = 1 << 16;

/// All that a program depends on, besides the device.
#[derive(PartialEq, Eq, Hash)]
pub struct Key {
    pub problem: Problem,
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
    launches: usize,
    pub counts: CacheCounts,
    /// For the plans from now on. Only tests and the benchmark change it.
    pub preference: Preference,
}

impl Default for PlanCache {
    fn default() -> Self {
        let (counts, preference) = Default::default();
        Self { programs: LruCache::unbounded(), launches: 0, counts, preference }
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
        self.launches += program.launches.len();
        // Two threads can meet a new problem at once.
        if let Some(twin) = self.programs.put(key, program) {
            self.launches -= twin.launches.len();
        }
        while self.programs.len() > 1
            && (self.programs.len() > MOST_PROGRAMS || self.launches > MOST_LAUNCHES)
            && let Some((_, oldest)) = self.programs.pop_lru()
        {
            self.launches -= oldest.launches.len();
        }
    }

    pub fn clear(&mut self) {
        (self.programs, self.launches) = (LruCache::unbounded(), 0);
    }
}
