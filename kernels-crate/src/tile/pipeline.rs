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

use super::cluster::Cluster;
use crate::hw::{self, WARP};

/// The shared memory that each stage's barriers take.
pub const STAGE_BARRIER_BYTES: u32 = 16;

/// These are constants by the time that the driver compiles a kernel.
#[derive(Clone, Copy)]
pub struct PipelineShape {
    pub stages: u32,
    /// Each block multicasts into the stages of its *neighbours*, which are those of its row and of its column. So a
    /// stage is empty only once their consumers have released it too.
    pub cluster: Cluster,
    /// What fills a stage: one thread that starts TMA's copies, or so many warps that store to it.
    pub producers: u32,
    /// Those of one block that read each stage.
    pub consumer_warps: u32,
}

/// One thread's position in the pipeline.
#[derive(Clone, Copy)]
pub struct Pipeline {
    shape: PipelineShape,
    /// The shared address of the first stage's barriers.
    barriers: u32,
    pub stage: u32,
    /// Of the laps made so far.
    parity: u32,
}

impl Pipeline {
    /// Sets up the barriers. Every thread of the cluster must call it, and any other barriers that they have made
    /// are then ready too.
    #[inline(always)]
    pub unsafe fn new(shape: PipelineShape, barriers: u32) -> Self {
        let pipeline = Self { shape, barriers, stage: 0, parity: 0 };
        if hw::thread_index() < shape.stages {
            let mine = Self { stage: hw::thread_index(), ..pipeline };
            hw::barrier_init(mine.full_barrier(), shape.producers);
            hw::barrier_init(mine.empty_barrier(), shape.consumer_warps * shape.cluster.reach());
        }
        hw::publish_barriers();
        hw::fence_async_proxy();
        if shape.cluster.blocks() > 1 {
            hw::meet_cluster();
        } else {
            hw::sync_threads();
        }
        pipeline
    }

    #[inline(always)]
    pub fn full_barrier(&self) -> u32 {
        self.barriers + STAGE_BARRIER_BYTES * self.stage
    }

    #[inline(always)]
    fn empty_barrier(&self) -> u32 {
        self.full_barrier() + 8
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        self.stage += 1;
        if self.stage == self.shape.stages {
            (self.stage, self.parity) = (0, self.parity ^ 1);
        }
    }

    /// Passes over so many stages, which another consumer reads.
    #[inline(always)]
    pub fn skip(&mut self, stages: u32) {
        let ahead = self.stage + stages;
        (self.stage, self.parity) =
            (ahead % self.shape.stages, self.parity ^ (ahead / self.shape.stages % 2));
    }

    /// Waits until the consumers have released the stage in the lap before. In the first lap it does not wait: see
    /// [`hw::barrier_wait`].
    #[inline(always)]
    pub unsafe fn producer_wait(&self) {
        hw::barrier_wait(self.empty_barrier(), self.parity ^ 1);
    }

    /// Waits so, and announces the `bytes` that TMA will fill it with.
    #[inline(always)]
    pub unsafe fn producer_acquire(&self, bytes: u32) {
        self.producer_wait();
        hw::barrier_expect(self.full_barrier(), bytes);
    }

    /// Says that this warp has stored its share of the stage, for `wgmma` to read.
    #[inline(always)]
    pub unsafe fn producer_commit(&self) {
        hw::fence_async_proxy();
        hw::sync_warp();
        if hw::thread_index() % WARP == 0 {
            hw::barrier_arrive(self.full_barrier());
        }
    }

    /// The neighbours' consumers arrive at this block's barriers, which must therefore outlive their last releases.
    #[inline(always)]
    pub unsafe fn producer_finish(&mut self) {
        if self.shape.cluster.blocks() > 1 {
            for _ in 0..hw::opaque(self.shape.stages) {
                self.producer_wait();
                self.advance();
            }
        }
    }

    /// Waits until all of the stage's bytes have landed.
    #[inline(always)]
    pub unsafe fn consumer_wait(&self) {
        hw::barrier_wait(self.full_barrier(), self.parity);
    }

    /// Says that this warp has finished reading the stage. In a cluster, a lane tells each neighbour.
    #[inline(always)]
    pub unsafe fn consumer_release(&self) {
        let (lane, cluster) = (hw::thread_index() % WARP, self.shape.cluster);
        if cluster.blocks() == 1 && lane == 0 {
            hw::barrier_arrive(self.empty_barrier());
        } else if cluster.blocks() > 1 && lane < cluster.reach() {
            hw::barrier_arrive_in(cluster.neighbour(hw::cluster_rank(), lane), self.empty_barrier());
        }
    }
}

/// Moves registers from the producer's warpgroup to the consumers', in a block that has its multiprocessor to itself.
/// Each count is of one thread.
#[derive(Clone, Copy)]
pub struct Reallocation {
    at_launch: u32,
    producer: u32,
    consumer: u32,
}

impl Reallocation {
    /// Of a multiprocessor, for one thread of each warpgroup. They are handed out in eights.
    const REGISTERS: u32 = 512;

    /// For so many `consumers`, and a `producer` that keeps so many.
    pub const fn new(consumers: u32, producer: u32) -> Self {
        let at_launch = Self::REGISTERS / (consumers + 1) / 8 * 8;
        Self { at_launch, producer, consumer: at_launch + (at_launch - producer) / consumers / 8 * 8 }
    }

    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn as_producer(self) {
        hw::donate_registers(self.at_launch, self.producer);
    }

    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn as_consumer(self) {
        hw::claim_registers(self.at_launch, self.consumer);
    }
}

/// Has the consumer warpgroups take turns on the tensor cores, so that one's other work hides behind another's
/// products. It also keeps each from waiting for a stage more than a lap early, which a parity could not tell apart.
#[derive(Clone, Copy)]
pub struct Turns<const CONSUMERS: u32 = 2> {
    /// The shared address of the barrier that begins this consumer's turns. All lie in order, in aligned bytes.
    own: u32,
    parity: u32,
}

impl<const CONSUMERS: u32> Turns<CONSUMERS> {
    pub const BARRIER_BYTES: u32 = 8 * CONSUMERS.next_power_of_two();

    /// One thread calls this, before the [`Pipeline`] is made.
    #[inline(always)]
    pub unsafe fn set_up(barriers: u32) {
        for consumer in 0..CONSUMERS {
            hw::barrier_init(barriers + 8 * consumer, 4);
        }
    }

    /// Consumer 0 has the first turn.
    #[inline(always)]
    pub fn new(barriers: u32, consumer: u32) -> Self {
        Self {
            own: barriers + 8 * consumer,
            parity: if CONSUMERS == 2 { 1 - consumer } else { (consumer == 0).into() },
        }
    }

    #[inline(always)]
    pub unsafe fn take(&mut self) {
        hw::barrier_wait(self.own, self.parity);
        self.parity ^= 1;
    }

    /// Each of the four warps calls this, once it has started its last product.
    #[inline(always)]
    pub unsafe fn pass(&self) {
        hw::sync_warp();
        if hw::thread_index() % WARP == 0 {
            let place = self.own % Self::BARRIER_BYTES;
            let next =
                if CONSUMERS == 2 { self.own ^ 8 } else { self.own - place + (place + 8) % (8 * CONSUMERS) };
            hw::barrier_arrive(next);
        }
    }
}
