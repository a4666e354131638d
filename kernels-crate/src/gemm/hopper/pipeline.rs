//! The pipeline of stages between the producer and the consumers.

use crate::hw::{self, WARP};

/// One thread's position in the pipeline. Each stage has two barriers: it is *full* once its copies have landed, and
/// *empty* once every consumer warp in the cluster has read it, since a copy may go to all the cluster's blocks.
#[derive(Clone, Copy)]
pub struct Pipeline<const STAGES: u32, const CLUSTER: u32> {
    barriers: u32,
    pub stage: u32,
    /// Of the laps made so far.
    parity: u32,
}

impl<const STAGES: u32, const CLUSTER: u32> Pipeline<STAGES, CLUSTER> {
    pub const BARRIER_BYTES: u32 = 16 * STAGES;

    /// The whole cluster must call it.
    #[inline(always)]
    pub unsafe fn new(barriers: u32, consumer_warps: u32) -> Self {
        let pipeline = Self { barriers, stage: 0, parity: 0 };
        if hw::thread_index() < STAGES {
            let mine = Self { stage: hw::thread_index(), ..pipeline };
            hw::barrier_init(mine.full(), 1);
            hw::barrier_init(mine.empty(), consumer_warps * CLUSTER);
            hw::publish_barriers();
            hw::fence_async_proxy();
        }
        if CLUSTER > 1 {
            hw::sync_cluster();
        } else {
            hw::sync_threads();
        }
        pipeline
    }

    #[inline(always)]
    pub fn full(&self) -> u32 {
        self.barriers + 16 * self.stage
    }

    #[inline(always)]
    fn empty(&self) -> u32 {
        self.full() + 8
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        self.stage += 1;
        if self.stage == STAGES {
            (self.stage, self.parity) = (0, self.parity ^ 1);
        }
    }

    /// The producer waits until the stage is free, and announces the `bytes` that will fill it.
    #[inline(always)]
    pub unsafe fn producer_acquire(&self, bytes: u32) {
        hw::barrier_wait(self.empty(), self.parity ^ 1);
        hw::barrier_expect(self.full(), bytes);
    }

    #[inline(always)]
    pub unsafe fn consumer_wait(&self) {
        hw::barrier_wait(self.full(), self.parity);
    }

    /// A consumer warp is done with the stage. Lane `i` tells block `i`.
    #[inline(always)]
    pub unsafe fn consumer_release(&self) {
        let lane = hw::thread_index() % WARP;
        if CLUSTER == 1 && lane == 0 {
            hw::barrier_arrive(self.empty());
        } else if CLUSTER > 1 && lane < CLUSTER {
            hw::barrier_arrive_in(lane, self.empty());
        }
    }
}
