//! Streams, and the events that mark places in them.

use super::context::{Context, Handle};
use super::failure::Checked;
use crate::Result;
use cust::sys;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

/// A stream that does not wait for the default one. (cust's own constructor drops that flag.)
///
/// Its methods, and [`Event`]'s, need the context to be current.
pub struct Stream {
    handle: Handle<sys::CUstream_st>,
    /// `None` if the stream is someone else's to destroy.
    context: Option<Arc<Context>>,
}

impl Stream {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let (mut stream, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: writes one handle.
        unsafe { sys::cuStreamCreateWithPriority(&mut stream, flags, 0) }.to("create a stream")?;
        Ok(Self { handle: Handle(stream), context: Some(Arc::clone(context)) })
    }

    pub fn borrowed(stream: sys::CUstream) -> Self {
        Self { handle: Handle(stream), context: None }
    }

    pub fn raw(&self) -> sys::CUstream {
        self.handle.0
    }

    /// Holds back all later work on this stream until the event, as it was last recorded.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: a live stream and event.
        unsafe { sys::cuStreamWaitEvent(self.raw(), event.handle.0, 0) }.to("order two streams")
    }

    pub fn is_busy(&self) -> Result<bool> {
        // SAFETY: a live stream.
        match unsafe { sys::cuStreamQuery(self.raw()) } {
            sys::CUresult::CUDA_ERROR_NOT_READY => Ok(true),
            code => code.to("finish the queued work").map(|()| false),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: a live stream.
        unsafe { sys::cuStreamSynchronize(self.raw()) }.to("finish the queued work")
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(context) = &self.context {
            // SAFETY: our own stream. Work on it still finishes.
            context.clean_up(|| unsafe { sys::cuStreamDestroy_v2(self.raw()) });
        }
    }
}

pub struct Event {
    handle: Handle<sys::CUevent_st>,
    context: Arc<Context>,
}

impl Event {
    pub fn timed(context: &Arc<Context>) -> Result<Self> {
        Self::with_flags(context, sys::CUevent_flags::CU_EVENT_DEFAULT)
    }

    pub fn untimed(context: &Arc<Context>) -> Result<Self> {
        Self::with_flags(context, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    fn with_flags(context: &Arc<Context>, flags: sys::CUevent_flags) -> Result<Self> {
        let mut event = null_mut();
        // SAFETY: writes one handle.
        unsafe { sys::cuEventCreate(&mut event, flags as u32) }.to("create an event")?;
        Ok(Self { handle: Handle(event), context: Arc::clone(context) })
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: a live event and stream.
        unsafe { sys::cuEventRecord(self.handle.0, stream.raw()) }.to("record an event")
    }

    /// Returns at once if the event was never recorded.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: a live event.
        unsafe { sys::cuEventSynchronize(self.handle.0) }.to("finish the queued work")
    }

    pub fn since(&self, start: &Self) -> Result<Duration> {
        self.wait()?;
        let mut milliseconds = 0.0;
        // SAFETY: two live events, and it writes one number.
        unsafe { sys::cuEventElapsedTime(&mut milliseconds, start.handle.0, self.handle.0) }
            .to("time the work")?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: our own event.
        self.context.clean_up(|| unsafe { sys::cuEventDestroy_v2(self.handle.0) });
    }
}
