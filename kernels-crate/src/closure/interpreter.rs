//! A closure's body, and how the CPU runs one.

use super::primitives::Primitive;
use super::register::{Ports, Registers};
use super::slot::register::FIRST_NUMBER;
use core::cell::RefCell;
use std::vec::Vec;

/// Where a step finds one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// One register for each lane, from this one on.
    Lanes(u32),
    /// One register for all the lanes.
    Shared(u32),
    Literal(u64),
}

impl Input {
    /// What one lane finds: a register, or a literal.
    pub fn in_lane(self, lane: u32) -> Self {
        match self {
            Self::Lanes(first) => Self::Shared(first + lane),
            other => other,
        }
    }
}

/// One primitive, applied to each of a block of *lanes*: typically the elements of a thread tile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub primitive: &'static Primitive,
    pub inputs: Vec<Input>,
    /// The first of the registers that take the outputs, lane after lane.
    pub output: u32,
    pub lanes: u32,
}

impl Step {
    /// Runs it on no more than its first `lanes`.
    pub unsafe fn run(&self, lanes: u32, registers: &mut [u64]) {
        (self.primitive.run)(&mut Cursor::new(self, lanes.min(self.lanes) as usize, registers));
    }
}

/// What fills a skeleton's slot. Each register is written once.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Body {
    pub numbers: u32,
    pub registers: u32,
    pub steps: Vec<Step>,
    /// What the skeleton takes back.
    pub results: Vec<Input>,
}

impl Body {
    /// Gives the first of so many new registers.
    pub fn reserve(&mut self, count: u32) -> u32 {
        self.registers += count;
        self.registers - count
    }

    /// Adds a step, and gives its first output's register. Those of consecutive steps are consecutive.
    pub fn push(&mut self, primitive: &'static Primitive, inputs: Vec<Input>, lanes: u32) -> u32 {
        assert_eq!(inputs.len(), primitive.inputs, "{}", primitive.name);
        let output = self.reserve(primitive.outputs as u32 * lanes);
        self.steps.push(Step { primitive, inputs, output, lanes });
        output
    }

    /// The same for a primitive with one output. What is the same in every lane is computed once.
    pub fn apply(&mut self, primitive: &'static Primitive, inputs: Vec<Input>, lanes: u32) -> Input {
        if inputs.iter().any(|input| matches!(input, Input::Lanes(_))) {
            Input::Lanes(self.push(primitive, inputs, lanes))
        } else {
            Input::Shared(self.push(primitive, inputs, 1))
        }
    }
}

/// Runs a body, with the numbers of one launch.
pub struct Interpreter<'a> {
    pub body: &'a Body,
    pub numbers: &'a [u64],
}

/// The most that a primitive takes: an address and four words.
const MOST_INPUTS: usize = 5;

/// A step's way to the registers, lane after lane. Its inputs are located once, so that a lane costs only its loads.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    /// Each input's register in the first lane.
    firsts: [*const u64; MOST_INPUTS],
    /// From one lane's to the next: 0 for an input that all share.
    strides: [usize; MOST_INPUTS],
    lanes: usize,
    lane: usize,
    next_input: usize,
    next_output: *mut u64,
}

impl Cursor {
    fn new(step: &Step, lanes: usize, registers: &mut [u64]) -> Self {
        // A step's inputs are earlier registers than its outputs.
        let (earlier, later) = registers.split_at_mut(step.output as usize);
        let (mut firsts, mut strides) = ([core::ptr::null(); MOST_INPUTS], [0; MOST_INPUTS]);
        for (i, input) in step.inputs.iter().enumerate() {
            (firsts[i], strides[i]) = match input {
                Input::Lanes(first) => (earlier[*first as usize..][..lanes].as_ptr(), 1),
                Input::Shared(register) => (&earlier[*register as usize] as *const u64, 0),
                Input::Literal(bits) => (bits as *const u64, 0),
            };
        }
        let next_output = later[..lanes * step.primitive.outputs].as_mut_ptr();
        Self { firsts, strides, lanes, lane: 0, next_input: 0, next_output }
    }

    /// The loop that each primitive is inlined into, so that the choice of primitive is made once for all the lanes.
    #[inline(always)]
    pub(super) fn each_lane(mut self, primitive: impl Fn(&mut Self)) {
        for lane in 0..self.lanes {
            (self.lane, self.next_input) = (lane, 0);
            primitive(&mut self);
        }
    }
}

impl Ports for Cursor {
    #[inline(always)]
    unsafe fn take(&mut self, _: bool) -> u64 {
        self.next_input += 1;
        *self.firsts[self.next_input - 1].add(self.lane * self.strides[self.next_input - 1])
    }

    #[inline(always)]
    unsafe fn give(&mut self, _: bool, bits: u64) {
        *self.next_output = bits;
        self.next_output = self.next_output.add(1);
    }
}

/// A skeleton's way to the registers: it fills the first ones, and takes the body's `results`.
pub struct Handover<'a> {
    registers: &'a mut [u64],
    given: usize,
    results: &'a [Input],
}

impl Ports for Handover<'_> {
    #[inline(always)]
    unsafe fn take(&mut self, _: bool) -> u64 {
        let result = self.results[0];
        self.results = &self.results[1..];
        match result {
            Input::Lanes(register) | Input::Shared(register) => self.registers[register as usize],
            Input::Literal(bits) => bits,
        }
    }

    #[inline(always)]
    unsafe fn give(&mut self, _: bool, bits: u64) {
        self.registers[self.given] = bits;
        self.given += 1;
    }
}

impl Interpreter<'_> {
    pub(super) unsafe fn run<R: Registers>(&self, hand_over: impl FnOnce(&mut Handover<'_>)) -> R {
        std::thread_local! {
            /// A body never waits for another emulated thread, so all those of one real thread can share these.
            static REGISTERS: RefCell<Vec<u64>> = RefCell::default();
        }
        // They are taken out, since a fault in an emulated thread never returns to end a borrow.
        let (body, mut registers) = (self.body, REGISTERS.with(RefCell::take));
        registers.resize(body.registers as usize, 0);
        hand_over(&mut Handover { registers: &mut registers, given: 0, results: &[] });
        let numbers = &self.numbers[..body.numbers as usize];
        registers[FIRST_NUMBER as usize..][..numbers.len()].copy_from_slice(numbers);
        for step in &body.steps {
            step.run(step.lanes, &mut registers);
        }
        let results = R::take(&mut Handover { registers: &mut registers, given: 0, results: &body.results });
        REGISTERS.with(|kept| kept.replace(registers));
        results
    }
}
