//! The context that every driver call of ours is made in.

use super::failure::Checked;
use super::own_calls::OwnCalls;
use crate::Result;
use cust::sys;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::Arc;

/// A GPU's primary context, which other CUDA libraries in the process share.
pub struct Context(ManuallyDrop<cust::context::Context>);

/// While this lives, the context is current on this thread, and the thread's calls of the driver are ours. Then the
/// caller's context is current again.
pub struct Current<'a> {
    pushed: bool,
    _own: OwnCalls,
    context: PhantomData<&'a Context>,
}

fn current() -> Result<sys::CUcontext> {
    let mut context = null_mut();
    // SAFETY: writes one handle.
    unsafe { sys::cuCtxGetCurrent(&mut context) }.to("read the current context")?;
    Ok(context)
}

impl Context {
    /// The caller holds an [`OwnCalls`].
    pub fn retain(device: cust::device::Device) -> Result<Arc<Self>> {
        let callers = current()?;
        let context = cust::context::Context::new(device).to("create a context")?;
        // SAFETY: puts back what cust replaced. Null takes ours off again.
        unsafe { sys::cuCtxSetCurrent(callers) }.to("restore the current context")?;
        Ok(Arc::new(Self(ManuallyDrop::new(context))))
    }

    pub fn enter(&self) -> Result<Current<'_>> {
        let _own = OwnCalls::begin();
        let pushed = current()? != self.0.as_raw();
        if pushed {
            // SAFETY: the context outlives the guard that pops it.
            unsafe { sys::cuCtxPushCurrent_v2(self.0.as_raw()) }.to("enter its context")?;
        }
        Ok(Current { pushed, _own, context: PhantomData })
    }

    /// Destroys something of this context. A drop has nobody to tell of a failure.
    pub fn clean_up<R>(&self, destroy: impl FnOnce() -> R) {
        // `destroy` runs even if the context cannot be entered.
        let _own = OwnCalls::begin();
        let _current = self.enter();
        destroy();
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _own = OwnCalls::begin();
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::drop(&mut self.0) }
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: pops what `enter` pushed on this thread.
            unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        }
    }
}

/// A pointer from the driver, to one of its objects or to page-locked memory.
pub struct Handle<T>(pub *mut T);

// SAFETY: such things belong to a context, and any thread may enter that.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: sharing gives only the pointer. The driver locks its objects, except graphs, which the device's queue
// guards. A staging buffer has one user at a time.
unsafe impl<T> Sync for Handle<T> {}
