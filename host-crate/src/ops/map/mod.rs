//! Element-wise work: what an operand may be, and how a call is checked and queued.

mod methods;

use crate::device::{Operand, Submission};
use crate::element::as_bytes;
use crate::error::Call;
use crate::layout::PerAxis;
use crate::plan::Problem;
use crate::plan::map::{Input, Map};
use crate::{Data, DeviceArray, DeviceArrayBase, Element, Float, Result};
use ndarray::{Dimension, Ix0};
use smallvec::SmallVec;
use warpfold_kernels::activation::Activation;
use warpfold_kernels::element::DType;
use warpfold_kernels::elementwise::map::Function;

/// An operand with its types forgotten.
#[derive(Clone, Copy)]
enum Term<'a> {
    Array(Operand<'a>),
    /// The bytes of one element.
    Scalar(&'a [u8]),
}

trait Sealed<T> {
    fn term(&self) -> Term<'_>;
}

/// An operand of an element-wise function: a number, or a reference to any array or view.
///
/// Operands broadcast against each other, by NumPy's rule. Half types are computed in `f32` and rounded once. A new
/// result has the memory order of the first array that has its shape, or else is row-major.
///
/// ```
/// # use warpfold::{Device, ndarray::array};
/// let device = Device::auto()?;
/// let mut x = device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]])?;
/// x.scaled_add(10.0, &device.upload(&array![1.0, -1.0])?)?;
/// assert_eq!(x.to_host()?, array![[11.0, -8.0], [13.0, -6.0]]);
/// let leaky = x.greater(0.0)?.select(&x, &x.mul(0.5)?)?;
/// assert_eq!(leaky.to_host()?, array![[11.0, -4.0], [13.0, -3.0]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[expect(private_bounds, reason = "sealed")]
pub trait Argument<T>: Sealed<T> {
    /// Its dimension type. A number has no axes.
    type Dim: Dimension;
}

impl<T: Float> Sealed<T> for T {
    fn term(&self) -> Term<'_> {
        Term::Scalar(as_bytes(std::slice::from_ref(self)))
    }
}

impl<T: Float> Argument<T> for T {
    type Dim = Ix0;
}

impl<S: Data, T: Element, D: Dimension> Sealed<T> for &DeviceArrayBase<S, T, D> {
    fn term(&self) -> Term<'_> {
        self.as_term()
    }
}

impl<S: Data, T: Float, D: Dimension> Argument<T> for &DeviceArrayBase<S, T, D> {
    type Dim = D;
}

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    fn as_term(&self) -> Term<'_> {
        Term::Array(self.operand())
    }
}

/// One call. At least one of its terms is an array.
struct Request<'a> {
    name: &'static str,
    function: Function,
    activation: Activation,
    dtype: DType,
    terms: SmallVec<[Term<'a>; 3]>,
    arrays: SmallVec<[Operand<'a>; 3]>,
    shapes: SmallVec<[&'a [usize]; 3]>,
}

impl<'a> Request<'a> {
    /// The `terms` are in the order of the call, which errors and the result's layout follow.
    fn new<T: Float>(name: &'static str, function: Function, terms: &[Term<'a>]) -> Self {
        let array = |term: &Term<'a>| if let Term::Array(array) = *term { Some(array) } else { None };
        let arrays: SmallVec<[Operand<'a>; 3]> = terms.iter().filter_map(array).collect();
        let shapes = arrays.iter().map(|array| &array.tensor.shape[..]).collect();
        Self {
            name,
            function,
            activation: Activation::Identity,
            dtype: T::DTYPE,
            terms: terms.into(),
            arrays,
            shapes,
        }
    }

    /// For a function that takes the terms in another order.
    fn in_order<const N: usize>(self, order: [usize; N]) -> Self {
        Self { terms: order.iter().map(|&i| self.terms[i]).collect(), ..self }
    }

    fn with(self, activation: crate::Activation) -> Self {
        Self { activation: activation.for_kernel(), ..self }
    }

    fn call(&self) -> Call<'_> {
        Call { name: self.name, shapes: &self.shapes }
    }

    fn shape(&self) -> Result<PerAxis<usize>> {
        let rank = self.shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
        let mut common = PerAxis::from_elem(1, rank);
        for shape in &self.shapes {
            for (all, &len) in common[rank - shape.len()..].iter_mut().zip(*shape) {
                if *all != 1 && len != 1 && len != *all {
                    return Err(self.call().invalid("the shapes cannot be broadcast together"));
                }
                *all = if len == 1 { *all } else { len };
            }
        }
        Ok(common)
    }

    /// The result has the memory order of the first operand that is as large.
    fn run<U: Element, D: Dimension>(&self) -> Result<DeviceArray<U, D>> {
        let shape = self.shape()?;
        let model = self.arrays.iter().find(|array| array.tensor.shape == shape);
        let order = model.map_or((0..shape.len()).rev().collect(), |array| array.tensor.memory_order());
        let out = DeviceArray::unwritten(&self.arrays[0].storage.device, self.call(), &shape, order)?;
        self.run_into(out.operand())?;
        Ok(out)
    }

    /// The output may be one of the terms.
    fn run_into(&self, out: Operand<'_>) -> Result<()> {
        self.call().check_output(&out.tensor.shape, &self.shape()?)?;
        let mut submission = Submission::new(&out.storage.device, self.call());
        let out = submission.writes(out);
        let mut inputs = SmallVec::new();
        for term in &self.terms {
            inputs.push(match *term {
                Term::Array(array) => {
                    Input::Array(self.call().broadcast("an operand", &submission.reads(array), &out.shape)?)
                }
                Term::Scalar(bytes) => Input::Scalar(submission.element(bytes)),
            });
        }
        let Self { function, activation, dtype, .. } = *self;
        // SAFETY: the submission's tensors, all with the output's shape.
        unsafe { submission.run(Problem::Map(Map { function, activation, dtype, inputs, out })) }
    }
}
