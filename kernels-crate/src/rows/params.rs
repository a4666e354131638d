//! What the host tells a [resident](super::resident) kernel.

use super::group::Grouping;
use crate::activation::Activation;
use crate::element::DType;
use crate::index::Layout;
use crate::kernel::variant_flags;
use crate::late_bound::late_bound;

/// The places of the arrays in [`RowParams`].
pub mod operand {
    /// The result, or the input's gradient.
    pub const OUT: usize = 0;
    /// The input. For softmax's gradient it is softmax's result.
    pub const X: usize = 1;
    /// The result's gradient.
    pub const DY: usize = 2;
    pub const SCALE: usize = 3;
    pub const BIAS: usize = 4;
    pub const RESIDUAL: usize = 5;
    /// These two have one element for each row, in the accumulator's type.
    pub const MEAN: usize = 6;
    pub const VARIANCE: usize = 7;
    pub const COUNT: usize = 8;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFunction {
    Softmax,
    SoftmaxGrad,
    Normalize,
    NormalizeGrad,
}

impl RowFunction {
    /// The arrays whose rows it keeps in shared memory.
    pub fn stashed(self) -> &'static [usize] {
        match self {
            Self::Softmax | Self::Normalize => &[operand::X],
            Self::SoftmaxGrad | Self::NormalizeGrad => &[operand::X, operand::DY],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTraits {
    pub function: RowFunction,
    pub dtype: DType,
}

/// The largest state that a thread group merges is two accumulators.
pub const fn state_bytes(dtype: DType) -> u32 {
    2 * dtype.accumulator().bytes() as u32
}

/// The partial slots that a row may have: one at each end.
pub const EDGES: u32 = 2;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RowParams {
    /// 0 for an array that is absent.
    pub addresses: [u64; operand::COUNT],
    /// Along a row.
    pub strides: [i64; operand::COUNT],
    /// For each row, its offset in each array.
    pub rows: Layout<{ operand::COUNT }>,
    pub len: u32,
    pub grouping: Grouping,
    /// A row's threads may be in several blocks, which are a cluster. This is the base-2 logarithm of their number.
    pub cluster_bits: u32,
    /// The slots in a block's stash of one array. The [`EDGES`] of its rows, if they have any, come last.
    pub stash_slots: u32,
    /// To give them [vectors](Choices::has_parameter_vectors), the planner may copy the scale and the bias for every
    /// position that a row can start at. The copies are this far apart, and have zeros around them.
    pub copy_pitch: u32,
    pub variant: Variant,
    /// For a norm: whether it subtracts the mean, as all but RMS norm do.
    pub is_centred: bool,
    pub activation: Activation,
    pub epsilon: f64,
}

late_bound!(RowParams: addresses, epsilon);

/// What selects among a kernel's code. The driver compiles [one set at a time](crate::hw::variant), which matters for
/// short rows: they have few elements over which to spread the cost of testing each option.
#[derive(Clone, Copy, Debug)]
pub struct Choices {
    /// Whether several blocks share each row.
    pub is_clustered: bool,
    /// Whether some row has a partial slot.
    pub has_edges: bool,
    /// Whether every whole slot is an aligned vector, in the output and in the stashed arrays.
    pub has_vectors: bool,
    /// Whether those go to the stash by `cp.async`, which needs sm_80.
    pub copies_async: bool,
    pub has_scale: bool,
    pub has_bias: bool,
    /// Whether every slot of those two, even a partial one, can be loaded as an aligned vector.
    pub has_parameter_vectors: bool,
    pub has_residual: bool,
    pub has_relu: bool,
    /// Whether there is some other activation.
    pub has_curve: bool,
    /// For softmax: whether it is the logarithm.
    pub is_logarithm: bool,
}

/// [`Choices`], as bits.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Variant(pub u32);

impl Variant {
    variant_flags!(
        is_clustered = 0,
        has_edges = 1,
        has_vectors = 2,
        copies_async = 3,
        has_scale = 4,
        has_bias = 5,
        has_parameter_vectors = 6,
        has_residual = 7,
        has_relu = 8,
        has_curve = 9,
        is_logarithm = 10
    );

    /// For the host.
    pub fn new(choices: Choices) -> Self {
        Self(Self::flags(&choices))
    }

    /// Whether there are registers to spare for several slots of the scale and the bias.
    #[inline(always)]
    pub(super) fn batches_parameters(self) -> bool {
        self.has_parameter_vectors() & self.has_vectors() & !self.has_residual() & !self.has_curve()
    }
}
