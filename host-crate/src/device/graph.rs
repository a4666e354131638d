//! Operations recorded once and replayed many times.

use super::Device;
use super::allocation::Allocation;
use super::backend::Replay;
use super::recording::{Placed, Recording};
use crate::Result;
use std::fmt;
use std::sync::Arc;
use std::thread;

/// A sequence of operations from [`Device::record`]. It keeps alive all the memory that they use.
pub struct Graph {
    device: Device,
    replay: Box<dyn Replay>,
    uses_ids: bool,
    _memory: Vec<Arc<Allocation>>,
}

impl Device {
    /// Records the operations that `work` calls on this device and this thread, without running them.
    /// On a GPU they become a CUDA graph, which costs one launch however many they are.
    ///
    /// Returns the graph and what `work` returned. The result of a recorded operation is zero until the graph
    /// first runs. Host data is read at the time of recording.
    ///
    /// - A replay repeats operations on arrays, and not the code around them. After `x = x.add(1.0)?`, every replay
    ///   reads the array that `x` first named. To carry a value from one replay to the next, write it in place, as with
    ///   [`add_assign`](crate::DeviceArrayBase::add_assign) or an `_into` call.
    /// - Results that are made and dropped inside `work` share memory, once nothing reads them any more.
    /// - Work that another crate queues on [`stream`](Self::stream) runs at once, and is not recorded. Use
    ///   [`ForeignWork`](crate::ForeignWork) for that.
    /// - On a GPU, the graph is built by a short stream capture after `work` returns. If another thread waits for the
    ///   whole context just then, as `cuCtxSynchronize` does, the driver fails both calls. Waits for a stream or an
    ///   event, which are all that warpfold makes, do no harm.
    ///
    /// # Errors
    /// Whatever `work` returns. Inside it, reading a result, waiting, and recording or replaying a graph
    /// give [`Error::Recording`](crate::Error::Recording). Also if the driver cannot build the graph.
    ///
    /// ```
    /// # use warpfold::Device;
    /// let device = Device::auto()?;
    /// let mut x = device.full((2, 2), 1.0f32)?;
    /// let (graph, square) = device.record(|| x.dot(&x))?;
    /// x.fill(3.0)?;
    /// graph.replay()?;
    /// assert_eq!(square.max()?, 18.0);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn record<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<(Graph, R)> {
        /// Ends the recording, also when `work` fails or panics.
        struct Session<'a>(&'a Device);
        impl Session<'_> {
            fn end(&self) -> Result<Recording> {
                Ok(self.0.queue()?.recordings.remove(&thread::current().id()).unwrap_or_default())
            }
        }
        impl Drop for Session<'_> {
            fn drop(&mut self) {
                _ = self.end();
            }
        }

        self.refuse_if_recording("record another graph")?;
        self.queue()?.recordings.insert(thread::current().id(), Recording::default());
        let session = Session(self);
        let result = work()?;
        let recording = session.end()?;
        let scratch = self.scratch(&mut *self.queue()?, recording.scratch_bytes())?;
        let allocate = |bytes| self.with_room(|| Allocation::new(&self.0.backend, bytes));
        let Placed { steps, memory } = recording.place(scratch, allocate)?;
        let replay = Arc::clone(&self.0.backend).compile(steps)?;
        let uses_ids = memory.iter().any(|memory| self.0.bad_ids.is_record(memory));
        Ok((Graph { device: self.clone(), replay, uses_ids, _memory: memory }, result))
    }
}

impl Graph {
    /// Queues the recorded operations, on the same arrays as they are now. [`Device::record`] has an example.
    ///
    /// # Errors
    /// If this thread is recording on the graph's device, if the driver refuses the launch, or if foreign work fails.
    pub fn replay(&self) -> Result<()> {
        self.device.refuse_if_recording("replay another graph")?;
        // The graph may use the shared scratch, so it must not land between another operation's launches.
        let _queue = self.device.queue()?;
        // SAFETY: the work was planned for this device, and `_memory` holds all that it touches. The lock keeps other
        // threads out.
        let outcome = unsafe { self.replay.replay() };
        if self.uses_ids {
            self.device.0.bad_ids.watch();
        }
        outcome
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("device", &self.device).finish_non_exhaustive()
    }
}
