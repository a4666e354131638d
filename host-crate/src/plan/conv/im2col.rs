//! Plans a convolution as im2col and then a product, in chunks that fit the scratch limit.

use super::chunks::{OUTER, cut_longest};
use super::convolution::{AXES, Convolution, Extents, FILTER, K_AXES, WINDOWS, merged, volume};
use crate::layout::Tensor;
use crate::layout::axes::{self, Axis};
use crate::plan::builder::{Plan, Planned, Refusal, SCRATCH_ALIGNMENT};
use crate::plan::chunking::{Chunking, Verdict, halve_to_fit};
use crate::plan::copy::copy;
use crate::plan::gemm;
use crate::plan::product::{A, B, OPERANDS, Product, ProductAxis};
use crate::plan::window::Windows;
use crate::plan::window::unfolded::{GROUP, OUT_PIXELS};

/// The convolution as one product with ten axes: `a` is the filters, and `b` the windows.
struct Unfolded<'a> {
    conv: &'a Convolution,
    windows: Windows<'a>,
    /// With no strides in `b` yet.
    axes: [ProductAxis; AXES],
    /// The axes that are summed over, in the filters' memory order from the fastest.
    k_axes: [usize; 4],
    /// Whether those cannot serve as one axis, so that the filters have to be copied.
    packs_filters: bool,
}

/// The bytes that a chunk takes.
struct Scratch {
    matrix: u64,
    packed_filters: u64,
    /// The sums that carry from one round along k to the next.
    carry: u64,
}

pub fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    let unfolded = Unfolded::new(conv);
    // The matrix is written, and then read.
    let bytes = unfolded.scratch(&conv.lengths()).matrix as f64;
    let writing = plan.properties.pass(bytes, bytes / conv.input.dtype.bytes() as f64);
    plan.check_time(writing + plan.properties.streaming_scratch(bytes))?;
    // The rest is for the product's own partial sums.
    let chunking =
        Chunking { whole: conv.lengths(), chunk: unfolded.largest_chunk(plan.scratch_left() / 8 * 7)? };
    plan.check_launches(chunking.count())?;
    chunking.plan_each(plan, [0; AXES], &OUTER, |plan, outputs| {
        chunking.plan_each(plan, outputs, &unfolded.k_axes, |plan, start| {
            unfolded.multiply_chunk(plan, chunking, &start)
        })
    })
}

impl<'a> Unfolded<'a> {
    fn new(conv: &'a Convolution) -> Self {
        let (windows, axes) = (Windows::new(&conv.input, &conv.geometry), conv.axes(&conv.filters, A));
        let mut k_axes = K_AXES;
        k_axes.sort_by_key(|&axis| axes[axis].strides[A].unsigned_abs());
        let packs_filters = merged(&axes, &k_axes).is_none();
        Self { conv, windows, axes, k_axes, packs_filters }
    }

    fn scratch(&self, lens: &Extents) -> Scratch {
        let (dtype, whole) = (self.conv.input.dtype, self.axes.map(|axis| axis.len));
        let (k, columns) = (volume(lens, &self.k_axes), volume(lens, &WINDOWS));
        let bytes =
            |factors: &[u64]| factors.iter().fold(lens[GROUP], |bytes, &factor| bytes.saturating_mul(factor));
        let (fast, slow) = if self.is_k_major() { (k, columns) } else { (columns, k) };
        let has_rounds = k < volume(&whole, &self.k_axes);
        Scratch {
            matrix: bytes(&[self.pitch(fast), slow, dtype.bytes() as u64]),
            packed_filters: bytes(&[
                self.packs_filters.into(),
                self.pitch(k),
                lens[FILTER],
                dtype.bytes() as u64,
            ]),
            carry: bytes(&[has_rounds.into(), columns, lens[FILTER], dtype.accumulator().bytes() as u64]),
        }
    }

    /// A line's length, padded so that every line starts on a vector.
    fn pitch(&self, len: u64) -> u64 {
        len.checked_next_multiple_of(16 / self.conv.input.dtype.bytes() as u64).unwrap_or(u64::MAX)
    }

    /// The matrix runs the way that the input has its longer runs, so that reads are coalesced as writes are.
    fn is_k_major(&self) -> bool {
        self.windows.contiguous_len(&self.k_axes) > self.windows.contiguous_len(&OUT_PIXELS)
    }

    fn largest_chunk(&self, room: u64) -> Planned<Extents> {
        halve_to_fit(self.axes.map(|axis| axis.len), |lens| {
            let Scratch { matrix, packed_filters, carry } = self.scratch(lens);
            let bytes = matrix.saturating_add(packed_filters).saturating_add(carry);
            if bytes <= room.saturating_sub(3 * SCRATCH_ALIGNMENT) {
                return Verdict::Fits(*lens);
            }
            // The matrix is no smaller for having fewer filters.
            let filters = if packed_filters > 0 || carry > 0 { &[FILTER][..] } else { &[] };
            Verdict::halve_or(cut_longest(lens, &[filters, &self.k_axes, &WINDOWS]), Refusal::NoRoom)
        })
    }

    /// A dense tensor in scratch with all ten axes, whose lines run along `fast` and are stacked along `slow`.
    fn temporary(&self, address: u64, lens: &Extents, fast: &[usize], slow: &[usize]) -> Tensor {
        let mut tensor = Tensor::row_major(address, self.conv.input.dtype, &[1; AXES]);
        tensor.strides.fill(0);
        let mut stride = 1;
        for side in [fast, slow, &[GROUP]] {
            for &axis in side {
                (tensor.shape[axis], tensor.strides[axis]) = (lens[axis] as usize, stride as isize);
                stride *= lens[axis];
            }
            stride = self.pitch(stride);
        }
        tensor
    }

    fn multiply_chunk(&self, plan: &mut Plan, chunking: Chunking<AXES>, start: &Extents) -> Planned {
        let lens = &chunking.extents_at(start);
        let scratch = self.scratch(lens);
        // First, so that every round finds the sums at the same address.
        let carry = plan.reserve(scratch.carry);
        let (fast, slow) =
            if self.is_k_major() { (&self.k_axes, &WINDOWS) } else { (&WINDOWS, &self.k_axes) };
        let matrix = self.temporary(plan.reserve(scratch.matrix), lens, fast, slow);
        plan.charge_pass(matrix.bytes(), matrix.len())?;
        let before_im2col = plan.launch_count();
        self.windows.im2col(plan, start, &matrix)?;

        let mut axes: [ProductAxis; AXES] = std::array::from_fn(|i| Axis { len: lens[i], ..self.axes[i] });
        let mut addresses = self.product(&axes, start, Axis::UNIT).addresses;
        let mut relocate = |operand: usize, tensor: &Tensor| {
            axes.iter_mut()
                .zip(&tensor.strides)
                .for_each(|(axis, &stride)| axis.strides[operand] = stride as i64);
            std::mem::replace(&mut addresses[operand], tensor.address)
        };
        relocate(B, &matrix);
        if self.packs_filters {
            let packed = self.temporary(plan.reserve(scratch.packed_filters), lens, &self.k_axes, &[FILTER]);
            let strides = self.axes.iter().map(|axis| axis.strides[A] as isize).collect();
            plan.charge_pass(2 * packed.bytes(), packed.len())?;
            let filters = Tensor { address: relocate(A, &packed), strides, ..packed.clone() };
            plan.beside(before_im2col, |plan| copy(plan, &filters, &packed))?;
        }

        let k = merged(&axes, &self.k_axes);
        let mut product =
            Product { addresses, ..self.product(&axes, start, k.expect("both operands are in one order")) };
        if scratch.carry > 0 {
            product.carry_in_scratch(carry, chunking.round_at(start, &K_AXES));
        }
        gemm::product(plan, product)
    }

    /// The product for the chunk at `start`. Its batch axes merge into n wherever the output allows.
    fn product(&self, axes: &[ProductAxis; AXES], start: &Extents, k: ProductAxis) -> Product {
        let (dtype, precision) = (self.conv.input.dtype, self.conv.precision);
        let batch = WINDOWS.iter().chain(&[GROUP]).map(|&axis| axes[axis]).collect();
        let mut product =
            Product { dtype, precision, m: axes[FILTER], k, batch, ..self.conv.outputs.product() };
        product.addresses[A] = self.conv.filters.address;
        product.advance(
            self.axes.iter().zip(start).fold([0; OPERANDS], |sum, (axis, &at)| axes::add(sum, axis.at(at))),
        );
        product
    }
}
