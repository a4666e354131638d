//! The state that the threads of one running cluster share, and the running thread's way to it.

use crate::asynchronous::{Groups, Transactions};
use crate::fences::Unfenced;
use crate::footprint::Footprint;
use crate::races::Use;
use crate::sync::{Barrier, Exchange};
use crate::{Cause, Launch, Order, Region, Scratch, WARP};
use corosensei::Yielder;
use std::cell::{Cell, RefCell, UnsafeCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

pub(crate) type Site = &'static Location<'static>;

/// Why a thread gave up its turn.
pub(crate) enum Pause {
    /// It may go on once `counter`, which lives in the [`Cluster`], is no longer `seen`.
    Wait {
        counter: *const Cell<u32>,
        seen: u32,
        site: Site,
    },
    Fault(Cause),
}

pub(crate) struct Block {
    pub shared: Box<[UnsafeCell<u128>]>,
    /// For each byte of it, or for none if races are not looked for.
    pub uses: Vec<Cell<Use>>,
    pub barrier: Barrier,
    pub warps: Vec<Exchange>,
    /// By shared address. None is ever removed.
    pub transactions: RefCell<BTreeMap<u32, Rc<Transactions>>>,
    /// For each thread.
    pub unfenced: Vec<Cell<Unfenced>>,
    /// The threads that have not returned.
    pub running: Cell<u32>,
    /// What threads have given up, and others may take.
    pub spare_registers: Cell<u32>,
}

pub(crate) struct Cluster {
    pub grid: u32,
    pub threads: u32,
    pub first_block: u32,
    pub shared_bytes: u32,
    pub regions: Vec<Region>,
    pub footprints: Arc<[Footprint]>,
    pub scratch: Option<Scratch>,
    pub overlaps: bool,
    pub order: Order,
    pub blocks: Vec<Block>,
    pub barrier: Barrier,
    /// How many times every warp has had its turn.
    pub rounds: Cell<u32>,
}

impl Cluster {
    pub fn new(launch: &Launch<'_>, index: u32, footprints: &Arc<[Footprint]>) -> Self {
        let watched_bytes = if launch.order == Order::Reverse { launch.shared_bytes } else { 0 };
        let block = |_| Block {
            // All ones is NaN in every floating-point type.
            shared: (0..launch.shared_bytes.div_ceil(16)).map(|_| UnsafeCell::new(u128::MAX)).collect(),
            uses: vec![Cell::new(Use::NONE); watched_bytes as usize],
            barrier: Barrier::default(),
            transactions: Default::default(),
            unfenced: vec![Cell::new(Unfenced::NONE); launch.threads as usize],
            running: Cell::new(launch.threads),
            spare_registers: Cell::new(0),
            warps: (0..launch.threads.div_ceil(WARP as u32)).map(|_| Exchange::default()).collect(),
        };
        Self {
            grid: launch.blocks,
            threads: launch.threads,
            first_block: index * launch.cluster,
            shared_bytes: launch.shared_bytes,
            // Every global access searches these, and none can land in an empty one.
            regions: launch.regions.iter().copied().filter(|region| region.bytes > 0).collect(),
            blocks: (0..launch.cluster).map(block).collect(),
            barrier: Barrier::default(),
            footprints: Arc::clone(footprints),
            scratch: launch.scratch.cloned(),
            overlaps: launch.overlaps,
            order: launch.order,
            rounds: Cell::new(0),
        }
    }
}

/// An emulated thread. It lives on its own coroutine's stack.
pub(crate) struct Thread<'a> {
    pub cluster: &'a Cluster,
    pub block: &'a Block,
    /// Its block's place in the cluster.
    pub rank: u32,
    pub index: u32,
    pub queues: [RefCell<Groups>; 3],
    /// Whether the launch before may still be running.
    pub is_early: Cell<bool>,
    pub yielder: &'a Yielder<(), Pause>,
}

thread_local! {
    static RUNNING: Cell<*const Thread<'static>> = const { Cell::new(ptr::null()) };
}

impl Thread<'_> {
    /// Calls `f` with the thread whose turn it is.
    #[inline(always)]
    pub fn with<R>(f: impl FnOnce(&Thread<'_>) -> R) -> R {
        // SAFETY: `RUNNING` is set only while that thread runs, which is further up this same stack.
        f(unsafe { RUNNING.get().as_ref() }.expect("GPU primitives work only inside a launch"))
    }

    pub fn block_of(&self, rank: u32) -> &Block {
        let missing = || self.fail(Cause::Trap(format!("the cluster has no block {rank}")));
        let block = self.cluster.blocks.get(rank as usize).unwrap_or_else(missing);
        if block.running.get() == 0 {
            self.fail(Cause::Trap(format!("block {rank} of the cluster has ended, and its memory is gone")));
        }
        block
    }

    /// Ends the launch if this thread may not touch global memory yet.
    #[inline]
    pub fn expect_global_memory(&self) {
        if self.is_early.get() {
            self.fail(Cause::Trap("it touches global memory before it follows the previous launch".into()));
        }
    }

    /// The block's memory may go to another block next, so nothing may still be on its way there, or from there.
    pub fn exit(&self) {
        if self.queues.iter().any(|queue| queue.borrow().is_pending()) {
            self.fail(Cause::Trap("it ends with asynchronous work that it has not waited for".into()));
        }
        self.block.running.set(self.block.running.get() - 1);
    }

    pub fn take_turn(&self) {
        RUNNING.set(ptr::from_ref(self).cast());
    }

    pub fn end_turn() {
        RUNNING.set(ptr::null());
    }

    /// Yields, and comes back once `counter` differs from `seen`.
    #[inline]
    pub fn wait(&self, counter: &Cell<u32>, seen: u32, site: Site) {
        self.yielder.suspend(Pause::Wait { counter, seen, site });
        self.take_turn();
    }

    #[cold]
    pub fn fail(&self, cause: Cause) -> ! {
        self.yielder.suspend(Pause::Fault(cause));
        unreachable!("a thread that has failed is not resumed")
    }
}
