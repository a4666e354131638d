//! What one thread has recorded so far, and which of its arrays the graph must keep.
//!
//! A *temporary* is an array that is made, first written by a recorded launch, and dropped, all inside the recording.
//! Every replay computes it afresh, and nothing outside the graph can see it. So its own memory is freed when it is
//! dropped, and the graph finds it a place in an [`Arena`]. Every other array stays where it is, and the graph keeps
//! it.

use super::allocation::Allocation;
use super::arena::{Arena, Lifetime};
use super::backend::{Foreign, Step, Work};
use super::storage::{Access, Use};
use crate::Result;
use crate::plan::slots::SCRATCH;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

/// Tells allocations apart. A device's address would not, since it is used again once an array is dropped.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity(usize);

impl Identity {
    /// It is unique for as long as any `Arc` or `Weak` of the allocation lives.
    fn of(memory: &Arc<Allocation>) -> Self {
        Self(Arc::as_ptr(memory).addr())
    }
}

/// A slot of one of the steps.
struct Reference {
    step: usize,
    slot: usize,
}

/// An array that will be a temporary, if it is dropped in time.
struct Candidate {
    memory: Weak<Allocation>,
    address: u64,
    bytes: usize,
    /// In the order of the steps.
    references: Vec<Reference>,
}

#[derive(Default)]
pub struct Recording {
    steps: Vec<Step>,
    candidates: HashMap<Identity, Candidate>,
    kept: HashMap<Identity, Arc<Allocation>>,
}

/// Steps whose slots all have their final addresses, and all the memory that they use.
pub struct Placed {
    pub steps: Vec<Step>,
    pub memory: Vec<Arc<Allocation>>,
}

impl Recording {
    /// Notes memory that has just been allocated, and that nothing has written.
    pub fn note_new(&mut self, memory: &Arc<Allocation>) {
        let (address, bytes) = (memory.address(), memory.bytes());
        let candidate = Candidate { memory: Arc::downgrade(memory), address, bytes, references: Vec::new() };
        self.candidates.insert(Identity::of(memory), candidate);
    }

    pub fn add(&mut self, work: Work, arrays: &[Use<'_>]) {
        for (Use { array, access }, slot) in arrays.iter().zip(SCRATCH + 1..) {
            let memory = &array.storage.memory;
            match self.candidates.get_mut(&Identity::of(memory)) {
                Some(candidate) if *access == Access::Write || !candidate.references.is_empty() => {
                    candidate.references.push(Reference { step: self.steps.len(), slot });
                }
                _ => self.keep(memory),
            }
        }
        self.steps.push(Step::Own(work));
    }

    /// Foreign code holds the addresses of its arrays, so those cannot move.
    pub fn add_foreign(&mut self, foreign: Foreign, arrays: &[Use<'_>]) {
        arrays.iter().for_each(|used| self.keep(&used.array.storage.memory));
        self.steps.push(Step::Foreign(foreign));
    }

    fn keep(&mut self, memory: &Arc<Allocation>) {
        self.candidates.remove(&Identity::of(memory));
        self.kept.insert(Identity::of(memory), Arc::clone(memory));
    }

    /// The most that any step needs. They run one after another, so they share it.
    pub fn scratch_bytes(&self) -> usize {
        self.steps.iter().filter_map(Step::own).map(|work| work.program.scratch_bytes).max().unwrap_or(0)
    }

    /// Gives the steps their `scratch`, and moves the temporaries into an arena.
    pub fn place(
        self,
        scratch: Option<Arc<Allocation>>,
        allocate: impl FnOnce(usize) -> Result<Arc<Allocation>>,
    ) -> Result<Placed> {
        let Self { mut steps, candidates, kept } = self;
        let mut memory: Vec<_> = kept.into_values().collect();
        let mut temporaries = Vec::new();
        for candidate in candidates.into_values().filter(|candidate| !candidate.references.is_empty()) {
            match candidate.memory.upgrade() {
                Some(survivor) => memory.push(survivor),
                None => temporaries.push(candidate),
            }
        }
        temporaries.sort_by_key(|temporary| (temporary.references[0].step, temporary.references[0].slot));
        let layout = Arena::first_fit(temporaries.iter().map(Candidate::lifetime));
        let arena = allocate(layout.bytes)?;

        for (temporary, offset) in temporaries.iter().zip(layout.offsets) {
            for &Reference { step, slot } in &temporary.references {
                let Step::Own(work) = &mut steps[step] else {
                    unreachable!("foreign work has no temporaries")
                };
                work.relocate(slot, temporary.address, arena.address() + offset as u64);
            }
        }
        for step in &mut steps {
            if let (Step::Own(work), Some(scratch)) = (step, &scratch) {
                work.set_scratch(scratch.address());
            }
        }
        memory.extend(scratch.into_iter().chain([arena]));
        Ok(Placed { steps, memory })
    }
}

impl Candidate {
    fn lifetime(&self) -> Lifetime {
        let (first, last) = (&self.references[0], &self.references[self.references.len() - 1]);
        Lifetime { bytes: self.bytes, steps: first.step..last.step + 1 }
    }
}
