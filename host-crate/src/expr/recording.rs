//! Builds a [`Trace`] while a closure runs on symbolic values.
//!
//! An operator cannot return an error. So a recording notes the first fault, and reports it when it ends.

use super::trace::{Node, NodeId, Store, Trace};
use smallvec::SmallVec;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use warpfold_kernels::closure::primitives::Function;
use warpfold_kernels::element::DType;

/// The driver's time to compile a closure grows faster than its length.
const MOST_OPERATIONS: usize = 4096;
/// They share a kernel's 4 KiB of parameters with the arrays' layouts.
const MOST_NUMBERS: usize = 256;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Fault {
    #[error("the closure has over {MOST_OPERATIONS} operations; split it in two")]
    TooManyOperations,
    #[error("the closure has over {MOST_NUMBERS} numbers; `Expr::constant` lets one be used many times")]
    TooManyNumbers,
    #[error("the closure uses an `Expr` that was computed outside it, or on another thread")]
    Stray,
}

/// A symbolic value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Node {
        recording: u64,
        id: NodeId,
    },
    /// The bits of a number that was made outside any closure, and can be used in any.
    Number(u64),
    /// Anything else that was made there.
    Stray,
}

/// A trace, and the bits of its numbers in one call.
#[derive(Default)]
pub struct Traced {
    pub trace: Trace,
    pub numbers: SmallVec<[u64; 4]>,
}

struct Recorder {
    /// No other has had it.
    serial: u64,
    traced: Traced,
    operations: usize,
    fault: Option<Fault>,
}

thread_local! {
    static CURRENT: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

impl Recorder {
    fn push(&mut self, node: Node) -> NodeId {
        // After a fault nothing more is kept, so a runaway loop takes no memory.
        if self.fault.is_none() {
            self.traced.trace.nodes.push(node);
        }
        self.traced.trace.nodes.len().saturating_sub(1)
    }

    fn fail(&mut self, fault: Fault) -> NodeId {
        self.fault.get_or_insert(fault);
        0
    }

    fn node_of(&mut self, value: Value) -> NodeId {
        match value {
            Value::Node { recording, id } if recording == self.serial => id,
            Value::Node { .. } | Value::Stray => self.fail(Fault::Stray),
            Value::Number(_) if self.traced.numbers.len() == MOST_NUMBERS => self.fail(Fault::TooManyNumbers),
            Value::Number(bits) => {
                self.traced.numbers.push(bits);
                self.traced.trace.numbers += 1;
                self.push(Node::Number(self.traced.trace.numbers - 1))
            }
        }
    }
}

impl Value {
    fn recorded(add: impl FnOnce(&mut Recorder) -> NodeId) -> Option<Self> {
        CURRENT.with_borrow_mut(|current| {
            current.as_mut().map(|recorder| Self::Node { id: add(recorder), recording: recorder.serial })
        })
    }

    pub fn operand(operand: usize) -> Self {
        Self::recorded(|recorder| recorder.push(Node::Operand(operand))).unwrap_or(Self::Stray)
    }

    pub fn number(bits: u64) -> Self {
        Self::recorded(|recorder| recorder.node_of(Self::Number(bits))).unwrap_or(Self::Number(bits))
    }

    pub fn literal(bits: u64) -> Self {
        Self::recorded(|recorder| recorder.push(Node::Literal(bits))).unwrap_or(Self::Stray)
    }

    /// The function has a primitive for the type in which a closure holds `dtype`, and that takes these inputs.
    pub fn apply(function: Function, dtype: DType, inputs: &[Self]) -> Self {
        let add = |recorder: &mut Recorder| {
            recorder.operations += 1;
            if recorder.operations > MOST_OPERATIONS {
                return recorder.fail(Fault::TooManyOperations);
            }
            let inputs = inputs.iter().map(|&input| recorder.node_of(input)).collect();
            recorder.push(Node::Apply { function, dtype: dtype.accumulator(), inputs })
        };
        Self::recorded(add).unwrap_or(Self::Stray)
    }
}

/// While it lives, this thread's operations on values go into its trace. A closure may make calls with closures of
/// their own, so it puts back the recording that it interrupted, even on a panic.
pub struct Recording {
    interrupted: Option<Recorder>,
}

impl Recording {
    pub fn begin() -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let recorder = Recorder { serial, traced: Traced::default(), operations: 0, fault: None };
        Self { interrupted: CURRENT.replace(Some(recorder)) }
    }

    /// Stores a value in an operand's element, unless that is the value which it has.
    pub fn store(&self, operand: usize, value: Value) {
        Value::recorded(|recorder| {
            let (value, trace) = (recorder.node_of(value), &mut recorder.traced.trace);
            if trace.nodes.get(value) != Some(&Node::Operand(operand)) {
                trace.stores.push(Store { operand, value });
            }
            value
        });
    }

    /// Makes a value the next term of a reduction.
    pub fn reduce(&self, term: Value) {
        Value::recorded(|recorder| {
            let term = recorder.node_of(term);
            recorder.traced.trace.terms.push(term);
            term
        });
    }

    pub fn finish(self) -> Result<Traced, Fault> {
        let recorder = CURRENT.take().expect("recordings end in the reverse order of their beginnings");
        recorder.fault.map_or(Ok(recorder.traced), Err)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        CURRENT.set(self.interrupted.take());
    }
}
