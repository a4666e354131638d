//! Element-wise arithmetic, on any strides. One kernel for each type and width of access serves every function.

use crate::activation::{one_by_one, Activation};
use crate::element::{Arithmetic, Bits, DType, Float, Real};
use crate::hw::{self, Words};
use crate::index::Layout;
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;

/// A function of up to three operands: `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Function {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// NaN if either is NaN.
    Minimum,
    Maximum,
    /// `a * b + c`, rounded once.
    MultiplyAdd,
    /// 0 where `|a| <= b`, and `a` elsewhere.
    Shrink,
    /// `a` where the mask `c` is not 0, and `b` elsewhere.
    Select,
    /// These give masks.
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    Abs,
    Exp,
    Ln,
    Sqrt,
    Activate,
    /// `b` times the activation's slope at `a`.
    Slope,
}

impl Function {
    #[inline(always)]
    fn gives_mask(self) -> bool {
        matches!(self, Self::Less | Self::LessOrEqual | Self::Equal | Self::NotEqual)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Source {
    /// With 0, every element is `scalar`.
    pub address: u64,
    pub scalar: Words,
    /// Whether one element stands for a whole vector.
    pub repeats: bool,
}

late_bound!(Source: address, scalar);

impl Source {
    /// The output may be one of the operands.
    #[inline(always)]
    unsafe fn load<T: Bits, const VECTOR: usize>(&self, offset: i64) -> [T; VECTOR] {
        let (from, mut values) =
            (Global::new(self.address).offset(offset), [T::unpack(&self.scalar, 0); VECTOR]);
        if self.address != 0 && VECTOR > 1 && self.repeats {
            from.load_mutable_vector(&mut values[..1]);
            values = [values[0]; VECTOR];
        } else if self.address != 0 {
            from.load_mutable_vector(&mut values);
        }
        values
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MapParams {
    pub function: Function,
    pub activation: Activation,
    pub sources: [Source; 3],
    pub out: u64,
    /// For each vector: its offsets in the sources and in the output.
    pub vectors: Layout<4>,
}

late_bound!(MapParams: sources, out);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapTraits {
    pub dtype: DType,
    pub vector: usize,
}

/// A thread takes `VECTOR` contiguous and aligned elements.
pub struct Map<T, const VECTOR: usize>(PhantomData<T>);

/// The functions that take many instructions, for one element.
#[inline(always)]
fn curve<A: Real>(p: &MapParams, [a, b, _]: [A; 3]) -> A {
    match p.function {
        Function::Divide => a / b,
        Function::Exp => a.exp(),
        Function::Ln => a.ln(),
        Function::Sqrt => a.sqrt(),
        Function::Activate => {
            let mut value = [a];
            p.activation.apply_curve(&mut value);
            value[0]
        }
        _ => p.activation.weighted_slope(a, b),
    }
}

/// Replaces each element's `a` with its result.
#[inline(always)]
fn apply<A: Real, const VECTOR: usize>(p: &MapParams, operands: &mut [[A; 3]; VECTOR]) {
    macro_rules! each {
        (|$a:pat_param, $b:pat_param, $c:pat_param| $result:expr) => {
            for i in 0..VECTOR {
                let [$a, $b, $c] = operands[i];
                operands[i][0] = $result;
            }
        };
    }
    let choose = |condition: bool, a: A, b: A| if condition { a } else { b };
    let (is_relu, is_identity) = (p.activation == Activation::Relu, p.activation == Activation::Identity);
    match p.function {
        Function::Add => each!(|a, b, _| a + b),
        Function::Subtract => each!(|a, b, _| a - b),
        Function::Multiply => each!(|a, b, _| a * b),
        Function::Minimum => each!(|a, b, _| choose(a.is_nan() | (a <= b), a, b)),
        Function::Maximum => each!(|a, b, _| choose(a.is_nan() | (a >= b), a, b)),
        Function::MultiplyAdd => each!(|a, b, c| a.fma(b, c)),
        Function::Shrink => each!(|a, b, _| choose(a.abs() <= b, A::ZERO, a)),
        Function::Select => each!(|a, b, c| choose(c != A::ZERO, a, b)),
        Function::Less => each!(|a, b, _| choose(a < b, A::ONE, A::ZERO)),
        Function::LessOrEqual => each!(|a, b, _| choose(a <= b, A::ONE, A::ZERO)),
        Function::Equal => each!(|a, b, _| choose(a == b, A::ONE, A::ZERO)),
        Function::NotEqual => each!(|a, b, _| choose(a != b, A::ONE, A::ZERO)),
        Function::Abs => each!(|a, _, _| a.abs()),
        Function::Activate if is_identity => {}
        Function::Slope if is_identity => each!(|_, b, _| b),
        Function::Activate if is_relu => each!(|a, _, _| choose(a < A::ZERO, A::ZERO, a)),
        Function::Slope if is_relu => each!(|a, b, _| choose(a > A::ZERO, b, choose(a.is_nan(), a, A::ZERO))),
        _ => one_by_one(
            operands,
            #[inline(always)]
            |element| element[0] = curve(p, *element),
        ),
    }
}

impl<T: Float, const VECTOR: usize> Kernel for Map<T, VECTOR> {
    type Params = MapParams;
    type Traits = MapTraits;
    const TRAITS: MapTraits = MapTraits { dtype: T::DTYPE, vector: VECTOR };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &MapParams) {
        let index = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        if index >= p.vectors.len {
            return;
        }
        let [in_a, in_b, in_c, in_out] = p.vectors.offsets(index);
        let (a, b) = (p.sources[0].load::<T, VECTOR>(in_a), p.sources[1].load::<T, VECTOR>(in_b));
        let mut operands = [[T::Accumulator::ZERO; 3]; VECTOR];
        if p.function == Function::Select {
            let mask = p.sources[2].load::<u8, VECTOR>(in_c);
            for i in 0..VECTOR {
                operands[i][2] = if mask[i] == 0 { Arithmetic::ZERO } else { Arithmetic::ONE };
            }
        } else if p.function == Function::MultiplyAdd {
            let c = p.sources[2].load::<T, VECTOR>(in_c);
            for i in 0..VECTOR {
                operands[i][2] = c[i].widen();
            }
        }
        for i in 0..VECTOR {
            (operands[i][0], operands[i][1]) = (a[i].widen(), b[i].widen());
        }
        apply(p, &mut operands);

        let (mut mask, mut values) = ([0u8; VECTOR], a);
        if p.function.gives_mask() {
            for i in 0..VECTOR {
                mask[i] = (operands[i][0] != Arithmetic::ZERO) as u8;
            }
            return Global::new(p.out).offset(in_out).store_vector(&mask);
        }
        values[0] = T::narrow(operands[0][0]);
        for i in 0..VECTOR / 2 {
            [values[2 * i], values[2 * i + 1]] = T::narrow_pair(operands[2 * i][0], operands[2 * i + 1][0]);
        }
        Global::new(p.out).offset(in_out).store_vector(&values);
    }
}
