//! Reserves the stacks that launches need before any of them runs, and spreads their clusters over the cores.
//!
//! Threads last for one launch. So none is lost in a fork, and one that fails to start only makes that launch slower.

use crate::footprint::Footprint;
use crate::fork::{Guard, Lock};
use crate::{Cause, Fault, Launch, scheduler};
use corosensei::stack::DefaultStack;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Enough for an unoptimised kernel. Pages that are not touched cost nothing.
const STACK_BYTES: usize = 512 << 10;
/// Left free for each worker's own stack and heap, where a failure would abort the process.
const HEADROOM_BYTES: usize = 4 << 20;
/// Each coroutine's stack takes two memory mappings, and Linux allows a process 65,530.
const MOST_WORKERS: usize = 32;

/// A set of stacks for each core, which all the launches in the process share.
static STACKS: [Lock<Stacks>; MOST_WORKERS] = [const { Lock::new(Stacks(Vec::new())) }; MOST_WORKERS];

/// One for each thread of a cluster.
#[derive(Default)]
struct Stacks(Vec<DefaultStack>);

// SAFETY: a stack is a plain mapping. A coroutine that runs on it borrows it, and stays on one thread.
unsafe impl Send for Stacks {}

impl Stacks {
    /// Whether there are now `count` stacks, and also `headroom` bytes of free addresses.
    fn grow(&mut self, count: usize, headroom: usize) -> bool {
        let had = self.0.len();
        if had >= count {
            return true;
        }
        if let Ok(_held_free) = DefaultStack::new(headroom.min(isize::MAX as usize))
            && self.0.try_reserve(count - had).is_ok()
        {
            self.0.extend((had..count).map_while(|_| DefaultStack::new(STACK_BYTES).ok()));
        }
        if self.0.len() < count {
            self.0.truncate(had);
        }
        self.0.len() >= count
    }
}

/// The cores and stacks for a sequence of launches, so that the sequence cannot run out of them half way. A thread that
/// holds some must not reserve more.
///
/// ```
/// use warpfold_emulator::{Launch, Workers};
///
/// let launches = [Launch::new("narrow", 8, 32), Launch::new("wide", 1, 256)];
/// let mut workers = Workers::reserve(launches)?;
/// for launch in &launches {
///     workers.run(launch, &|| ())?;
/// }
/// # Ok::<(), warpfold_emulator::Fault>(())
/// ```
pub struct Workers {
    shared: Vec<Guard<'static, Stacks>>,
    /// For the child of a fork, if its parent's threads took all of [`STACKS`] with them.
    private: Option<Stacks>,
    watches_read_only_cache: bool,
}

impl Workers {
    /// Takes the cores that are free of other launches, or waits for one.
    ///
    /// # Errors
    /// [`Cause::Refused`] if a launch is illegal, and [`Cause::OutOfMemory`] if there is no room for even one worker.
    pub fn reserve<'a>(launches: impl IntoIterator<Item = Launch<'a>>) -> Result<Self, Fault> {
        let (mut widest, mut clusters, mut headroom) = (Launch::new("", 1, 0), 1, 0);
        for launch in launches {
            launch.check()?;
            clusters = launch.clusters().max(clusters);
            headroom =
                launch.writable_regions().map(Footprint::bytes).fold(0, usize::saturating_add).max(headroom);
            if launch.cluster_threads() > widest.cluster_threads() {
                widest = launch;
            }
        }
        let mut grow = |stacks: &mut Stacks| {
            headroom = headroom.saturating_add(HEADROOM_BYTES);
            stacks.grow(widest.cluster_threads(), headroom)
        };
        let mut shared = take_cores(clusters as usize);
        let private = shared
            .is_empty()
            .then(Stacks::default)
            .and_then(|mut stacks| grow(&mut stacks).then_some(stacks));
        shared.retain_mut(|stacks| grow(stacks));
        if shared.is_empty() && private.is_none() {
            return Err(widest.fault(Cause::OutOfMemory { bytes: widest.cluster_threads() * STACK_BYTES }));
        }
        Ok(Self { shared, private, watches_read_only_cache: true })
    }

    /// For kernels that are already tested. These workers do not look for a store to what was loaded through the
    /// read-only cache, which is the costliest check and cannot go wrong on a CPU.
    #[must_use]
    pub fn trusting(self) -> Self {
        Self { watches_read_only_cache: false, ..self }
    }

    /// As [`Launch::run`].
    ///
    /// # Panics
    /// If the launch has more threads in a cluster than any that these workers were reserved for.
    pub fn run(&mut self, launch: &Launch<'_>, kernel: &(dyn Fn() + Sync)) -> Result<(), Fault> {
        launch.check()?;
        let watched = launch.writable_regions().filter(|_| self.watches_read_only_cache);
        let footprints: Arc<[Footprint]> = watched.map(Footprint::new).collect();
        // Clusters begin in order, so when one fails, all the lower ones have begun, and the rest can be left.
        let next = AtomicU32::new(0);
        let work = |stacks: &mut Stacks| {
            let mut indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|&index| index < launch.clusters());
            let fault = indices
                .find_map(|index| scheduler::run(launch, index, &footprints, &mut stacks.0, kernel).err());
            next.store(launch.clusters(), Relaxed);
            fault
        };
        let sets = self.shared.iter_mut().map(|stacks| &mut **stacks).chain(&mut self.private);
        let mut sets = sets.take(launch.clusters() as usize);
        let own = sets.next().expect("there is a worker");
        let lowest = thread::scope(|scope| {
            let start = |stacks| {
                thread::Builder::new()
                    .name("warpfold-emulator".into())
                    .spawn_scoped(scope, move || work(stacks))
            };
            let others: Vec<_> = sets.map_while(|stacks| start(stacks).ok()).collect();
            let own_fault = work(own);
            let faults = others.into_iter().filter_map(|other| other.join().expect("panics become faults"));
            faults.chain(own_fault).min_by_key(|fault| fault.place)
        });
        lowest.map_or(Ok(()), Err)
    }
}

/// The stacks of up to `most` free cores. If none is free it waits for one, and callers take turns at which.
fn take_cores(most: usize) -> Vec<Guard<'static, Stacks>> {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    static TURN: AtomicUsize = AtomicUsize::new(0);
    // The system is asked once, since it reads several files. A `OnceLock` could be left half done by a fork.
    if CORES.load(Relaxed) == 0 {
        CORES.store(thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS), Relaxed);
    }
    let cores = &STACKS[..CORES.load(Relaxed)];
    let mut taken: Vec<_> = cores.iter().filter_map(Lock::try_lock).take(most).collect();
    if taken.is_empty() {
        taken.extend(cores[TURN.fetch_add(1, Relaxed) % cores.len()].lock());
    }
    taken
}
