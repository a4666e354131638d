//! All that the driver knows.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{LazyLock, Mutex, MutexGuard};

pub const OUT_OF_MEMORY: u32 = 2;

pub type Handle = usize;

thread_local! {
    /// The last is current.
    pub static CONTEXTS: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
}

pub enum Object {
    Stream {
        is_capturing: bool,
        /// The count of steps that it has been made to wait for, by an event of another stream.
        awaited: usize,
    },
    /// With the count of steps that had been queued when it was recorded.
    Event(usize),
    Pool,
    /// With its one kernel's name, and the most shared memory that it may be launched with.
    Module {
        kernel: String,
        shared_limit: u32,
    },
    Graph,
    Executable,
    PageLocked(Vec<u8>),
}

/// A copy: its stream, and the place of its bytes in page-locked memory, and on the device.
pub struct Span {
    pub stream: Handle,
    pub host: Handle,
    pub device: usize,
    pub bytes: usize,
}

pub enum Step {
    Upload(Span),
    Download(Span),
    Launch(Handle),
    Free(usize),
}

#[derive(Default)]
pub struct State {
    /// What the tests set, and counts of the calls of each function.
    pub numbers: HashMap<String, usize>,
    pub objects: HashMap<Handle, Object>,
    pub retained_contexts: usize,
    pub blocks: BTreeMap<usize, Vec<u8>>,
    pub used_bytes: usize,
    /// Freed, but kept by a pool.
    pub pooled_bytes: usize,
    /// The work of all the streams, in one order that they could have.
    pub queued: VecDeque<Step>,
    pub steps_done: usize,
    last_handle: Handle,
}

pub fn lock() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap()
}

impl State {
    pub fn number(&self, name: &str) -> usize {
        self.numbers.get(name).copied().unwrap_or(0)
    }

    fn count(&mut self, name: &str) -> usize {
        let count = self.numbers.entry(name.into()).or_default();
        *count += 1;
        *count
    }

    /// Counts a call, checks its context, and fails it if a test has asked for that.
    pub fn begin(&mut self, function: &str) -> Result<(), u32> {
        self.count(function);
        let is_any = |words: &[&str]| words.iter().any(|word| function.contains(word));
        if !is_any(&["cuInit", "cuDriver", "cuDevice", "Ctx", "cuMemGetInfo"]) {
            let has_context = CONTEXTS.with_borrow(|stack| !stack.is_empty()) && self.retained_contexts > 0;
            assert!(has_context, "{function} needs a current context");
        }
        // A caller can do nothing about a failure of these.
        let is_fallible = !is_any(&["Destroy", "Free", "Unload", "Release", "cuCtx", "EndCapture"]);
        if is_fallible && self.count("fallible calls") == self.number("failing call") {
            return Err(self.number("failure") as u32);
        }
        match self.number(&format!("fail {function}")) {
            0 => Ok(()),
            code => Err(code as u32),
        }
    }

    /// A number that is never used again, nor are the `bytes` after it.
    pub fn fresh(&mut self, bytes: usize) -> Handle {
        let handle = self.last_handle + 512;
        self.last_handle = handle + bytes.next_multiple_of(512);
        handle
    }

    pub fn create(&mut self, object: Object) -> Handle {
        let handle = self.fresh(0);
        self.objects.insert(handle, object);
        handle
    }

    pub fn object(&mut self, handle: Handle) -> &mut Object {
        self.objects.get_mut(&handle).expect("a live handle")
    }

    pub fn destroy(&mut self, handle: Handle) {
        let uses = |step: &Step| match step {
            Step::Upload(span) | Step::Download(span) => span.host == handle,
            Step::Launch(module) => *module == handle,
            Step::Free(_) => false,
        };
        assert!(!self.queued.iter().any(uses), "queued work needs what is being destroyed");
        self.objects.remove(&handle).expect("a live handle");
    }

    pub fn free_bytes(&self) -> usize {
        self.number("memory") - self.used_bytes - self.pooled_bytes
    }

    /// Kernels and graphs need a little memory that no pool holds.
    pub fn need_room(&self) -> Result<(), u32> {
        if self.free_bytes() < 1 << 20 { Err(OUT_OF_MEMORY) } else { Ok(()) }
    }
}
