//! Device memory, pools and page-locked memory.

use crate::state::{CONTEXTS, Handle, OUT_OF_MEMORY, Object, State, Step};

const INVALID_CONTEXT: u32 = 201;

impl State {
    /// It takes what the pools keep only if it is `from_pool`.
    fn allocate(&mut self, bytes: usize, from_pool: bool) -> Result<usize, u32> {
        assert!(bytes > 0);
        let reused = if from_pool { self.pooled_bytes.min(bytes) } else { 0 };
        if bytes - reused > self.free_bytes() {
            return Err(OUT_OF_MEMORY);
        }
        self.pooled_bytes -= reused;
        self.used_bytes += bytes;
        let address = self.fresh(bytes);
        self.blocks.insert(address, vec![0; bytes]);
        Ok(address)
    }
}

driver! { state:
    fn cuMemGetInfo_v2(free: &mut usize, total: &mut usize) {
        CONTEXTS.with_borrow(|stack| stack.last().copied()).ok_or(INVALID_CONTEXT)?;
        (*free, *total) = (state.free_bytes(), state.number("memory"));
    }
    fn cuMemAlloc_v2(address: &mut usize, bytes: usize) {
        *address = state.allocate(bytes, false)?;
    }
    fn cuMemFree_v2(address: usize) {
        // The driver may wait here, but does not promise to.
        state.used_bytes -= state.blocks.remove(&address).expect("a live block").len();
    }

    fn cuMemPoolCreate(pool: &mut Handle, properties: &[u32; 22]) {
        assert_eq!(state.number("pools"), 1);
        // Pinned, with no handles, on a device. What is reserved must be zero.
        assert!(properties[..3] == [1, 0, 1] && properties[4..] == [0; 18]);
        *pool = state.create(Object::Pool);
    }
    fn cuMemPoolSetAttribute(pool: Handle, _attribute: u32, _value: &u32) {
        assert!(matches!(state.object(pool), Object::Pool));
    }
    fn cuMemPoolTrimTo(pool: Handle, _keep: usize) {
        assert!(matches!(state.object(pool), Object::Pool));
        // A free counts only once the host has waited for it.
        if !state.queued.iter().any(|step| matches!(step, Step::Free(_))) {
            state.pooled_bytes = 0;
        }
    }
    fn cuMemPoolDestroy(pool: Handle) {
        state.destroy(pool);
        state.pooled_bytes = 0;
    }
    fn cuMemAllocFromPoolAsync(address: &mut usize, bytes: usize, pool: Handle, stream: Handle) {
        assert!(matches!(state.object(pool), Object::Pool) && !state.is_capturing(stream));
        *address = state.allocate(bytes, true)?;
    }
    fn cuMemFreeAsync(address: usize, stream: Handle) {
        let bytes = state.blocks.get(&address).expect("a live block").len();
        state.used_bytes -= bytes;
        state.pooled_bytes += bytes;
        state.queue(stream, Step::Free(address));
    }

    fn cuMemAllocHost_v2(address: &mut Handle, bytes: usize) {
        let mut memory = vec![0; bytes];
        *address = memory.as_mut_ptr() as Handle;
        state.objects.insert(*address, Object::PageLocked(memory));
    }
    fn cuMemFreeHost(address: Handle) {
        state.destroy(address);
    }
}
