//! A closure's body, and how the CPU device runs one.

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

/// What fills a skeleton's slot. Each register is written once.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Body {
    pub numbers: u32,
    pub registers: u32,
    pub steps: Vec<Step>,
    /// What the skeleton takes back.
    pub results: Vec<Input>,
}

/// Runs a body, with the numbers of one launch.
pub struct Interpreter<'a> {
    pub body: &'a Body,
    pub numbers: &'a [u64],
}

/// One lane's way to the registers.
pub struct Lane<'a> {
    registers: &'a mut [u64],
    inputs: &'a [Input],
    lane: u32,
    next_output: usize,
}

impl Ports for Lane<'_> {
    #[inline(always)]
    unsafe fn take(&mut self, _: bool) -> u64 {
        let input = self.inputs[0];
        self.inputs = &self.inputs[1..];
        match input {
            Input::Lanes(first) => self.registers[(first + self.lane) as usize],
            Input::Shared(register) => self.registers[register as usize],
            Input::Literal(bits) => bits,
        }
    }

    #[inline(always)]
    unsafe fn give(&mut self, _: bool, bits: u64) {
        self.registers[self.next_output] = bits;
        self.next_output += 1;
    }
}

/// The loop that each primitive is inlined into, so that the choice of primitive is made once for a block of lanes.
#[inline(always)]
pub(super) fn each_lane(step: &Step, registers: &mut [u64], primitive: impl Fn(&mut Lane<'_>)) {
    let mut ports = Lane { registers, inputs: &[], lane: 0, next_output: step.output as usize };
    for lane in 0..step.lanes {
        (ports.inputs, ports.lane) = (&step.inputs, lane);
        primitive(&mut ports);
    }
}

impl Interpreter<'_> {
    pub(super) unsafe fn run<R: Registers>(&self, hand_over: impl FnOnce(&mut Lane<'_>)) -> R {
        std::thread_local! {
            /// A body never waits for another emulated thread, so all those of one real thread can share these.
            static REGISTERS: RefCell<Vec<u64>> = RefCell::default();
        }
        // They are taken out, since a fault in an emulated thread never returns to end a borrow.
        let (body, mut registers) = (self.body, REGISTERS.with(RefCell::take));
        registers.resize(body.registers as usize, 0);
        hand_over(&mut Lane { registers: &mut registers, inputs: &[], lane: 0, next_output: 0 });
        let numbers = &self.numbers[..body.numbers as usize];
        registers[FIRST_NUMBER as usize..][..numbers.len()].copy_from_slice(numbers);
        for step in &body.steps {
            (step.primitive.run)(step, &mut registers);
        }
        let results =
            R::take(&mut Lane { registers: &mut registers, inputs: &body.results, lane: 0, next_output: 0 });
        REGISTERS.with(|kept| kept.replace(registers));
        results
    }
}
