//! Device memory, from a stream-ordered pool: allocating and freeing wait for nothing.

use super::context::{Context, Handle};
use super::discovery::attribute;
use super::failure::{Checked, NOT_PERMITTED, NOT_SUPPORTED, OUT_OF_MEMORY};
use super::stream::Stream;
use crate::{Error, Result};
use cust::device::Device;
use cust::sys;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const MOST_SPARE_BLOCKS: usize = 64;
const LARGEST_SPARE_BLOCK: usize = 1 << 20;

struct Block {
    address: u64,
    bytes: usize,
}

/// Its methods need the context to be current.
pub struct Pool {
    /// `None` where there are no pools to be had. Each allocation then goes to the driver.
    pool: Option<Handle<sys::CUmemPoolHandle_st>>,
    total_bytes: usize,
    /// Small blocks that were freed lately. The driver's pool costs a tiny operation as much
    /// as its launch does. They were freed on the main stream, so that can use them again at once.
    spare: Mutex<Vec<Block>>,
    context: Arc<Context>,
}

impl Pool {
    pub fn new(context: &Arc<Context>, device: Device) -> Result<Self> {
        let total_bytes = device.total_memory().to("measure the GPU's memory")?;
        let mut this =
            Self { pool: None, total_bytes, spare: Mutex::default(), context: Arc::clone(context) };
        if attribute(device, sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return Ok(this);
        }
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: device.as_raw(),
            },
            win32SecurityAttributes: null_mut(),
            reserved: [0; 64],
        };
        let mut pool = null_mut();
        // SAFETY: reads the properties and writes one handle.
        match unsafe { sys::cuMemPoolCreate(&mut pool, &properties) }.to("create a memory pool") {
            Ok(()) => this.pool = Some(Handle(pool)),
            // A pool reserves addresses for about twice the GPU's memory, which a limited process may not have.
            Err(Error::Driver { code: OUT_OF_MEMORY | NOT_PERMITTED | NOT_SUPPORTED, .. }) => {
                return Ok(this);
            }
            Err(other) => return Err(other),
        }
        // By default a pool gives its memory back at every synchronisation, and getting it again is slow.
        let (threshold, mut keep) = (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: this attribute is a `u64`.
        unsafe { sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut keep).cast()) }
            .to("set up a memory pool")?;
        // By default it would also give an upload a block that queued work still uses, and make the upload wait for
        // that.
        let (may_wait, mut no) =
            (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0i32);
        // SAFETY: this attribute is an `int`.
        unsafe { sys::cuMemPoolSetAttribute(pool, may_wait, (&raw mut no).cast()) }
            .to("set up a memory pool")?;
        Ok(this)
    }

    fn spare(&self) -> MutexGuard<'_, Vec<Block>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The block of this size that was kept last. It needs no context.
    pub fn reuse(&self, bytes: usize) -> Option<u64> {
        let mut spare = self.spare();
        let place = spare.iter().rposition(|block| block.bytes == bytes)?;
        Some(spare.remove(place).address)
    }

    /// Keeps a block for [`Self::reuse`] if it is small, and returns what is to be freed in its place. It needs no
    /// context.
    pub fn keep(&self, address: u64, bytes: usize) -> Option<u64> {
        if bytes > LARGEST_SPARE_BLOCK {
            return Some(address);
        }
        let mut spare = self.spare();
        spare.push(Block { address, bytes });
        (spare.len() > MOST_SPARE_BLOCKS).then(|| spare.remove(0).address)
    }

    /// A block for later work on `stream`. Blocks are freed on the `main` stream.
    pub fn allocate(&self, bytes: usize, stream: &Stream, main: &Stream) -> Result<u64> {
        if bytes <= self.total_bytes {
            if let Some(address) = self.try_allocate(bytes, stream)? {
                return Ok(address);
            }
            self.trim(main)?;
            if let Some(address) = self.try_allocate(bytes, stream)? {
                return Ok(address);
            }
            // A pool keeps what it gathered on its way to failing.
            self.trim(main)?;
        }
        let room = cust::memory::mem_get_info().ok();
        Err(Error::out_of_memory(crate::Memory::Gpu, bytes, room))
    }

    fn try_allocate(&self, bytes: usize, stream: &Stream) -> Result<Option<u64>> {
        // `cp.async` reads the whole of an aligned 16 bytes, even if it keeps only some.
        let (bytes, mut address) = (bytes.next_multiple_of(16), 0);
        // SAFETY: both write one address. The pool and the stream are live.
        let outcome = unsafe {
            match &self.pool {
                Some(pool) => sys::cuMemAllocFromPoolAsync(&mut address, bytes, pool.0, stream.raw()),
                None => sys::cuMemAlloc_v2(&mut address, bytes),
            }
        };
        match outcome.to("allocate memory") {
            Err(Error::Driver { code: OUT_OF_MEMORY, .. }) => Ok(None),
            other => other.map(|()| Some(address)),
        }
    }

    /// # Safety
    /// `address` came from [`Self::allocate`], and only work already on `stream` still uses it.
    pub unsafe fn free(&self, address: u64, stream: &Stream) {
        // SAFETY: it is freed in the way that it was allocated, and either way only after the work on the stream.
        unsafe {
            if self.pool.is_some() {
                sys::cuMemFreeAsync(address, stream.raw());
            } else {
                sys::cuStreamSynchronize(stream.raw());
                sys::cuMemFree_v2(address);
            }
        }
    }

    pub fn trim(&self, stream: &Stream) -> Result<()> {
        for Block { address, .. } in std::mem::take(&mut *self.spare()) {
            // SAFETY: each came from `allocate`, and its owner gave it up. Its last use was on this stream.
            unsafe { self.free(address, stream) };
        }
        let Some(pool) = &self.pool else { return Ok(()) };
        stream.synchronize()?;
        // SAFETY: a live pool.
        unsafe { sys::cuMemPoolTrimTo(pool.0, 0) }.to("trim its memory pool")
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            // SAFETY: our own pool. Allocations keep the back end alive, so none is left.
            self.context.clean_up(|| unsafe { sys::cuMemPoolDestroy(pool.0) });
        }
    }
}
