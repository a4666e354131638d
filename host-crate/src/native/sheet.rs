//! Evaluates a closure on a *sheet*: a rectangle of up to [`LANES`] elements, numbered along its rows.
//!
//! Each of the body's primitives runs over the whole sheet before the next starts, so interpreting costs little. All
//! the loads come before any store, as on a GPU.

use crate::expr::Port;
use warpfold_kernels::closure::interpreter::{Input, Interpreter};
use warpfold_kernels::closure::slot::{OPERANDS, Slot};
use warpfold_kernels::element::{Bf16, DType, Element, F16};
use warpfold_kernels::index::span;
use warpfold_kernels::late_bound::late_bound;

/// A few steps' registers stay in L1 at this size.
pub const LANES: usize = 1024;
/// After the offsets in the operands comes one that is the kernel's own.
pub const COORDINATES: usize = OPERANDS + 1;

#[derive(Clone, Copy)]
pub struct Shape {
    pub columns: u64,
    pub rows: u64,
}

/// A *plane* of elements, cut into sheets. A kernel's parameters begin with this, and so with the slot.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sheets {
    pub slot: Slot,
    pub ports: [Port; OPERANDS],
    /// Of a sheet that no edge cuts short.
    pub whole: Shape,
    /// Of the plane.
    pub extents: Shape,
}

late_bound!(Sheets: slot);

impl Sheets {
    /// How many sheets lie along each side of the plane.
    pub fn counts(&self) -> Shape {
        let Self { whole, extents, .. } = self;
        Shape { columns: extents.columns.div_ceil(whole.columns), rows: extents.rows.div_ceil(whole.rows) }
    }
}

/// A block's registers, and the shape of the sheet that they hold.
pub struct Evaluator<'a> {
    sheets: &'a Sheets,
    interpreter: &'a Interpreter<'a>,
    registers: Vec<u64>,
    pub shape: Shape,
}

impl<'a> Evaluator<'a> {
    /// # Safety
    /// The `sheets` are those of a running launch.
    pub unsafe fn new(sheets: &'a Sheets) -> Self {
        // SAFETY: the back end has put the launch's interpreter there.
        let interpreter =
            unsafe { &*std::ptr::with_exposed_provenance::<Interpreter>(sheets.slot.interpreter as usize) };
        let mut registers = interpreter.numbers[..interpreter.body.numbers as usize].to_vec();
        registers.resize(interpreter.body.registers as usize, 0);
        Self { sheets, interpreter, registers, shape: sheets.whole }
    }

    /// Loads, computes and stores the sheet that is so many `across` and `down`, in the plane at these `offsets`.
    ///
    /// # Safety
    /// The sheet lies inside the arrays, and no other thread stores to it.
    pub unsafe fn run(&mut self, offsets: &[i64], across: u64, down: u64) {
        let Sheets { slot, ports, whole, extents } = self.sheets;
        let (column, row) = (across * whole.columns, down * whole.rows);
        self.shape = Shape {
            columns: whole.columns.min(extents.columns - column),
            rows: whole.rows.min(extents.rows - row),
        };
        let (shape, lanes) = (self.shape, (self.shape.columns * self.shape.rows) as usize);
        let place = |operand: usize| {
            let (at, offset) = (slot.operands[operand], offsets[operand]);
            let within = span(column, at.column_stride).wrapping_add(span(row, at.row_stride));
            let first = at.address.wrapping_add_signed(offset.wrapping_add(within));
            Place { first, column_stride: at.column_stride, row_stride: at.row_stride, shape }
        };
        for (operand, port) in ports.iter().enumerate() {
            if let Some(register) = port.load {
                // SAFETY: as the caller promises.
                unsafe { place(operand).load(port.dtype, &mut self.registers[register as usize..][..lanes]) };
            }
        }
        for step in &self.interpreter.body.steps {
            // SAFETY: this body has no loads and no stores.
            unsafe { step.run(lanes as u32, &mut self.registers) };
        }
        for (operand, port) in ports.iter().enumerate() {
            if let Some(value) = port.store {
                // SAFETY: as the caller promises.
                unsafe { place(operand).store(port, self.lanes_of(value, &mut None)) };
            }
        }
    }

    /// Each lane of one of the body's results.
    pub fn result<'b>(&'b self, index: usize, spare: &'b mut Option<[u64; LANES]>) -> &'b [u64] {
        self.lanes_of(self.interpreter.body.results[index], spare)
    }

    /// A value that is the same in all of them is repeated in `spare`.
    fn lanes_of<'b>(&'b self, value: Input, spare: &'b mut Option<[u64; LANES]>) -> &'b [u64] {
        match value {
            Input::Lanes(first) => &self.registers[first as usize..][..LANES],
            Input::Shared(register) => spare.insert([self.registers[register as usize]; LANES]),
            Input::Literal(bits) => spare.insert([bits; LANES]),
        }
    }
}

/// Where a sheet lies in one operand, in bytes.
struct Place {
    first: u64,
    column_stride: i64,
    row_stride: i64,
    shape: Shape,
}

impl Place {
    /// A half is held as an `f32`. Its own bits ride above that, so that a copy keeps a NaN's payload.
    unsafe fn load(&self, dtype: Option<DType>, lanes: &mut [u64]) {
        let half = |wide: f32, bits: u16| u64::from(wide.to_bits()) | u64::from(bits) << 32;
        // SAFETY: the caller vouches for the sheet.
        unsafe {
            match dtype {
                None => self.walk::<u8>(|lane, position| lanes[lane] = position as u64),
                Some(DType::U8) => self.read(lanes, u8::into),
                Some(DType::F32 | DType::I32) => self.read(lanes, u32::into),
                Some(DType::F64 | DType::U64) => self.read(lanes, u64::into),
                Some(DType::F16) => self.read(lanes, |value: F16| half(value.widen(), value.0)),
                Some(DType::Bf16) => self.read(lanes, |value: Bf16| half(value.widen(), value.0)),
            }
        }
    }

    unsafe fn store(&self, port: &Port, lanes: &[u64]) {
        let wide = |bits: u64| f32::from_bits(bits as u32);
        // SAFETY: the caller vouches for the sheet.
        unsafe {
            match port.dtype.expect("only an array is stored to") {
                DType::U8 => self.write(lanes, |bits| bits as u8),
                DType::F32 | DType::I32 => self.write(lanes, |bits| bits as u32),
                DType::F64 | DType::U64 => self.write(lanes, |bits| bits),
                DType::F16 | DType::Bf16 if port.is_copy => self.write(lanes, |bits| (bits >> 32) as u16),
                DType::F16 => self.write(lanes, |bits| F16::narrow(wide(bits))),
                DType::Bf16 => self.write(lanes, |bits| Bf16::narrow(wide(bits))),
            }
        }
    }

    unsafe fn read<T>(&self, lanes: &mut [u64], convert: impl Fn(T) -> u64) {
        assert!(lanes.len() as u64 >= self.shape.columns * self.shape.rows);
        // SAFETY: the lane is in range, and the caller vouches for the element.
        self.walk::<T>(|lane, from| unsafe { *lanes.get_unchecked_mut(lane) = convert(from.read()) });
    }

    unsafe fn write<T>(&self, lanes: &[u64], convert: impl Fn(u64) -> T) {
        assert!(lanes.len() as u64 >= self.shape.columns * self.shape.rows);
        // SAFETY: as in `read`.
        self.walk::<T>(|lane, to| unsafe { to.write(convert(*lanes.get_unchecked(lane))) });
    }

    /// Visits each lane and its element, in the order of memory.
    #[inline(always)]
    fn walk<T>(&self, mut visit: impl FnMut(usize, *mut T)) {
        let (columns, rows) = (self.shape.columns as usize, self.shape.rows as usize);
        let at = |row: usize, column: usize| {
            let offset =
                span(row as u64, self.row_stride).wrapping_add(span(column as u64, self.column_stride));
            self.first.wrapping_add_signed(offset) as *mut T
        };
        if self.column_stride == size_of::<T>() as i64 {
            // The compiler makes vector instructions of this one.
            for row in 0..rows {
                let first = at(row, 0);
                (0..columns).for_each(|column| visit(row * columns + column, first.wrapping_add(column)));
            }
        } else if rows > 1 && self.row_stride.unsigned_abs() < self.column_stride.unsigned_abs() {
            for column in 0..columns {
                (0..rows).for_each(|row| visit(row * columns + column, at(row, column)));
            }
        } else {
            for row in 0..rows {
                (0..columns).for_each(|column| visit(row * columns + column, at(row, column)));
            }
        }
    }
}
