//! What the emulator can find wrong with a launch.

use std::fmt;
use std::panic::Location;

/// A launch that failed, and where.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The kernel's name.
    pub kernel: String,
    /// The block and the thread within it, unless the launch never began.
    pub place: Option<(u32, u32)>,
    /// What went wrong.
    pub cause: Cause,
}

/// The kinds of [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// CUDA would not start this launch.
    Refused(String),
    /// An access that is not within one region, or within the block's shared memory.
    OutOfBounds(String),
    /// An access whose address is not a multiple of its size.
    Misaligned(String),
    /// Threads met at a barrier or a shuffle from two different calls.
    Divergent(&'static Location<'static>, &'static Location<'static>),
    /// No thread can go on. The place is that of one that waits here.
    Deadlock(&'static Location<'static>),
    /// The kernel panicked, or broke a rule of an instruction.
    Trap(String),
    /// The host has no room for the threads' stacks. No thread has run.
    OutOfMemory {
        /// The addresses that one cluster needs, in bytes.
        bytes: usize,
    },
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {}", self.kernel)?;
        if let Some((block, thread)) = self.place {
            write!(f, ", block {block}, thread {thread}")?;
        }
        match &self.cause {
            Cause::Refused(why) => write!(f, ": CUDA would refuse this launch: {why}"),
            Cause::OutOfBounds(access) => write!(f, ": out-of-bounds {access}"),
            Cause::Misaligned(access) => write!(f, ": misaligned {access}"),
            Cause::Divergent(ours, theirs) => {
                write!(f, ": divergent barrier: this thread is at {ours}, and others are at {theirs}")
            }
            Cause::Deadlock(site) => write!(f, ": deadlock: nothing will end its wait at {site}"),
            Cause::Trap(why) => write!(f, ": trap: {why}"),
            Cause::OutOfMemory { bytes } => write!(f, ": out of memory: its threads need {bytes} bytes"),
        }
    }
}

impl std::error::Error for Fault {}
