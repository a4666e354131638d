//! Runs the threads of one cluster as coroutines.

use crate::cluster::{Cluster, Pause, Site, Thread};
use crate::footprint::Footprint;
use crate::{Cause, Fault, Launch, Order, WARP};
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

struct Task<'a> {
    coroutine: Coroutine<(), Pause, (), &'a mut DefaultStack>,
    block: u32,
    index: u32,
    waiting: Option<(*const Cell<u32>, u32, Site)>,
}

/// Runs cluster `index` of a launch to its end. There is a stack for each of its threads.
pub(crate) fn run(
    launch: &Launch<'_>,
    index: u32,
    footprints: &Arc<[Footprint]>,
    stacks: &mut [DefaultStack],
    kernel: &(dyn Fn() + Sync),
) -> Result<(), Fault> {
    let cluster = Cluster::new(launch, index, footprints);
    let mut tasks = Vec::with_capacity(launch.cluster_threads());
    for (thread, stack) in (0..).zip(&mut stacks[..launch.cluster_threads()]) {
        let (rank, index) = (thread / launch.threads, thread % launch.threads);
        // SAFETY: `tasks` is declared after `cluster`, and is gone before this function returns.
        tasks.push(unsafe { Task::new(&cluster, rank, index, stack, kernel) });
    }
    if launch.order == Order::Reverse {
        tasks.reverse();
    }
    // After a fault, dropping the tasks unwinds those that have not ended.
    take_turns(&mut tasks, &cluster.rounds)
        .map_err(|(place, cause)| Fault { place: Some(place), ..launch.fault(cause) })
}

/// Each warp runs as far as it can before the next starts. That is the schedule most likely to show
/// a missing barrier.
fn take_turns(tasks: &mut [Task<'_>], rounds: &Cell<u32>) -> Result<(), ((u32, u32), Cause)> {
    loop {
        let mut moved = false;
        rounds.set(rounds.get().wrapping_add(1));
        for warp in tasks.chunks_mut(WARP) {
            while warp.iter().any(Task::is_ready) {
                for task in warp.iter_mut().filter(|task| task.is_ready()) {
                    task.resume().map_err(|cause| ((task.block, task.index), cause))?;
                }
                moved = true;
            }
        }
        if !moved {
            let stuck = tasks.iter().find_map(|task| Some(((task.block, task.index), task.waiting?.2)));
            return stuck.map_or(Ok(()), |(place, site)| Err((place, Cause::Deadlock(site))));
        }
    }
}

impl<'a> Task<'a> {
    /// # Safety
    /// The task must not outlive `cluster` or `kernel`.
    unsafe fn new(
        cluster: &Cluster,
        rank: u32,
        index: u32,
        stack: &'a mut DefaultStack,
        kernel: &dyn Fn(),
    ) -> Self {
        let body = move |yielder: &_, ()| {
            let (block, queues) = (&cluster.blocks[rank as usize], Default::default());
            let is_early = Cell::new(cluster.overlaps);
            let thread = Thread { cluster, block, rank, index, queues, is_early, yielder };
            thread.take_turn();
            kernel();
            thread.exit();
        };
        // SAFETY: the caller keeps what `body` borrows alive.
        let coroutine = unsafe { Coroutine::with_stack_unchecked(stack, body) };
        Self { coroutine, block: cluster.first_block + rank, index, waiting: None }
    }

    fn is_ready(&self) -> bool {
        match self.waiting {
            // SAFETY: counters live in the cluster, which outlives its tasks.
            Some((counter, seen, _)) => unsafe { (*counter).get() != seen },
            None => !self.coroutine.done(),
        }
    }

    fn resume(&mut self) -> Result<(), Cause> {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.coroutine.resume(())));
        Thread::end_turn();
        self.waiting = match outcome.map_err(|panic| Cause::Trap(panic_message(&*panic)))? {
            CoroutineResult::Yield(Pause::Wait { counter, seen, site }) => Some((counter, seen, site)),
            CoroutineResult::Yield(Pause::Fault(cause)) => return Err(cause),
            CoroutineResult::Return(()) => None,
        };
        Ok(())
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied().or_else(|| Some(panic.downcast_ref::<String>()?));
    text.unwrap_or("the kernel panicked").into()
}
