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

type Suspended<'a> = Coroutine<(), Pause, (), &'a mut DefaultStack>;

struct Task<'a> {
    rank: u32,
    index: u32,
    state: State<'a>,
}

enum State<'a> {
    Unstarted,
    /// Until `counter` is no longer `seen`.
    Waiting {
        coroutine: Suspended<'a>,
        counter: *const Cell<u32>,
        seen: u32,
        site: Site,
    },
    Ended,
}

struct Scheduler<'a> {
    cluster: &'a Cluster,
    kernel: &'a dyn Fn(),
    /// A thread holds a stack only from its start to its end. So if none waits, all use the same one, which stays in
    /// the cache.
    free_stacks: Vec<&'a mut DefaultStack>,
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
    let free_stacks = stacks[..launch.cluster_threads()].iter_mut().collect();
    let task = |thread: u32| Task {
        rank: thread / launch.threads,
        index: thread % launch.threads,
        state: State::Unstarted,
    };
    let mut tasks: Vec<Task> = (0..launch.cluster_threads() as u32).map(task).collect();
    if launch.order == Order::Reverse {
        tasks.reverse();
    }
    // After a fault, dropping the tasks unwinds those that have not ended.
    let outcome = Scheduler { cluster: &cluster, kernel, free_stacks }.take_turns(&mut tasks);
    outcome.map_err(|(place, cause)| Fault { place: Some(place), ..launch.fault(cause) })
}

impl<'a> Scheduler<'a> {
    /// Each warp runs as far as it can before the next starts. That is the schedule most likely to show
    /// a missing barrier.
    fn take_turns(&mut self, tasks: &mut [Task<'a>]) -> Result<(), ((u32, u32), Cause)> {
        let Cluster { rounds, first_block, .. } = self.cluster;
        let place = |task: &Task| (first_block + task.rank, task.index);
        loop {
            let mut moved = false;
            rounds.set(rounds.get().wrapping_add(1));
            for warp in tasks.chunks_mut(WARP) {
                while warp.iter().any(Task::is_ready) {
                    for task in warp.iter_mut().filter(|task| task.is_ready()) {
                        self.resume(task).map_err(|cause| (place(task), cause))?;
                    }
                    moved = true;
                }
            }
            if !moved {
                return tasks.iter().try_for_each(|task| match task.state {
                    State::Waiting { site, .. } => Err((place(task), Cause::Deadlock(site))),
                    State::Unstarted | State::Ended => Ok(()),
                });
            }
        }
    }

    fn start(&mut self, &Task { rank, index, .. }: &Task) -> Suspended<'a> {
        let Self { cluster, kernel, .. } = *self;
        let body = move |yielder: &_, ()| {
            let (block, queues) = (&cluster.blocks[rank as usize], Default::default());
            let is_early = Cell::new(cluster.overlaps);
            let thread = Thread { cluster, block, rank, index, queues, is_early, yielder };
            thread.take_turn();
            kernel();
            thread.exit();
        };
        let stack = self.free_stacks.pop().expect("there is a stack for each thread");
        // SAFETY: what `body` borrows lives as long as the stack does, and so outlives the coroutine.
        unsafe { Coroutine::with_stack_unchecked(stack, body) }
    }

    #[inline]
    fn resume(&mut self, task: &mut Task<'a>) -> Result<(), Cause> {
        let mut coroutine = match std::mem::replace(&mut task.state, State::Ended) {
            State::Waiting { coroutine, .. } => coroutine,
            State::Unstarted | State::Ended => self.start(task),
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| coroutine.resume(())));
        Thread::end_turn();
        match outcome.map_err(|panic| Cause::Trap(panic_message(&*panic)))? {
            CoroutineResult::Yield(Pause::Wait { counter, seen, site }) => {
                task.state = State::Waiting { coroutine, counter, seen, site }
            }
            CoroutineResult::Yield(Pause::Fault(cause)) => return Err(cause),
            CoroutineResult::Return(()) => self.free_stacks.push(coroutine.into_stack()),
        }
        Ok(())
    }
}

impl Task<'_> {
    fn is_ready(&self) -> bool {
        match self.state {
            State::Unstarted => true,
            // SAFETY: counters live in the cluster, which outlives its tasks.
            State::Waiting { counter, seen, .. } => unsafe { (*counter).get() != seen },
            State::Ended => false,
        }
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied().or_else(|| Some(panic.downcast_ref::<String>()?));
    text.unwrap_or("the kernel panicked").into()
}
