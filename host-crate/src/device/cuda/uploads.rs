//! Uploads into new memory, on a stream of their own, so that they overlap the work that is already queued.
//!
//! ```text
//! main     ── queued work ─────────────┬── later work ──▶
//! uploads     allocate ── copy ── done ┘
//! ```

use super::context::Context;
use super::stream::{Event, Stream};
use crate::Result;
use std::sync::{Arc, Mutex, PoisonError};

/// A loader that is faster than the work would fill the GPU with batches that wait their turn. So after every so many
/// bytes, it waits for the work that was queued when it last reached that mark.
const WINDOW_BYTES: usize = 256 << 20;

/// Its methods need the context to be current.
pub struct Uploads {
    pub stream: Stream,
    done: Event,
    window: Mutex<Window>,
}

struct Window {
    bytes: usize,
    /// On the main stream.
    opened: Event,
}

impl Uploads {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let window = Mutex::new(Window { bytes: 0, opened: Event::untimed(context)? });
        Ok(Self { stream: Stream::new(context)?, done: Event::untimed(context)?, window })
    }

    /// Comes before an upload, and keeps it within two windows of the `main` stream.
    pub fn admit(&self, bytes: usize, main: &Stream) -> Result<()> {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        window.bytes += bytes;
        if window.bytes >= WINDOW_BYTES {
            window.opened.wait()?;
            window.opened.record(main)?;
            window.bytes = 0;
        }
        Ok(())
    }

    /// Makes all later work on the `main` stream wait for the uploads so far. Threads can share the event: if another
    /// records it in between, that only adds to the wait.
    pub fn join(&self, main: &Stream) -> Result<()> {
        self.done.record(&self.stream)?;
        main.wait_for(&self.done)
    }
}
