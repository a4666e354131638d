//! A multi-stage pipeline in shared memory, between a producer that loads by TMA and the consumers that multiply.
//!
//! The stages are used in rotation, and each has two `mbarrier`s:
//!
//! ```text
//!    producer thread                              consumer warps
//!    producer_acquire: waits for EMPTY  <-------  consumer_release: each arrives at EMPTY
//!      and tells FULL how many bytes                    ^
//!      to expect                                        |  wgmma reads the stage
//!    TMA copies into the stage, and     ------->  consumer_wait: waits for FULL
//!      counts the bytes off FULL
//! ```
//!
//! An `mbarrier` resets itself each time that it completes, so a thread says which completion it means by the parity
//! of its laps round the stages.

use crate::hw::{self, WARP};
use core::marker::PhantomData;

pub trait PipelineShape {
    const STAGES: u32;
    /// The blocks in a cluster. A multicast copy writes to the same stage in all of them, so a stage is empty only
    /// once the consumers of every block have released it.
    const CLUSTER: u32;
}

/// One thread's position in the pipeline.
pub struct Pipeline<S> {
    /// The shared address of the first stage's barriers.
    barriers: u32,
    pub stage: u32,
    /// Of the laps made so far.
    parity: u32,
    shape: PhantomData<S>,
}

impl<S> Copy for Pipeline<S> {}

impl<S> Clone for Pipeline<S> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: PipelineShape> Pipeline<S> {
    pub const BARRIER_BYTES: u32 = 16 * S::STAGES;

    /// Sets up the barriers. Every thread of the cluster must call it.
    #[inline(always)]
    pub unsafe fn new(barriers: u32, consumer_warps: u32) -> Self {
        let pipeline = Self { barriers, stage: 0, parity: 0, shape: PhantomData };
        if hw::thread_index() < S::STAGES {
            let mine = Self { stage: hw::thread_index(), ..pipeline };
            hw::barrier_init(mine.full_barrier(), 1);
            hw::barrier_init(mine.empty_barrier(), consumer_warps * S::CLUSTER);
            hw::publish_barriers();
            hw::fence_async_proxy();
        }
        if S::CLUSTER > 1 {
            hw::sync_cluster();
        } else {
            hw::sync_threads();
        }
        pipeline
    }

    #[inline(always)]
    pub fn full_barrier(&self) -> u32 {
        self.barriers + 16 * self.stage
    }

    #[inline(always)]
    fn empty_barrier(&self) -> u32 {
        self.full_barrier() + 8
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        self.stage += 1;
        if self.stage == S::STAGES {
            (self.stage, self.parity) = (0, self.parity ^ 1);
        }
    }

    /// Waits until the consumers have released the stage in the lap before, and announces the `bytes` that will fill
    /// it. In the first lap it does not wait: see [`hw::barrier_wait`].
    #[inline(always)]
    pub unsafe fn producer_acquire(&self, bytes: u32) {
        hw::barrier_wait(self.empty_barrier(), self.parity ^ 1);
        hw::barrier_expect(self.full_barrier(), bytes);
    }

    /// Waits until all of the stage's bytes have landed.
    #[inline(always)]
    pub unsafe fn consumer_wait(&self) {
        hw::barrier_wait(self.full_barrier(), self.parity);
    }

    /// Says that this warp has finished reading the stage. In a cluster, lane `i` tells block `i`.
    #[inline(always)]
    pub unsafe fn consumer_release(&self) {
        let lane = hw::thread_index() % WARP;
        if S::CLUSTER == 1 && lane == 0 {
            hw::barrier_arrive(self.empty_barrier());
        } else if S::CLUSTER > 1 && lane < S::CLUSTER {
            hw::barrier_arrive_in(lane, self.empty_barrier());
        }
    }
}
