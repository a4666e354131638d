//! Plans a convolution as im2col and then a product, in pieces that fit the scratch limit.

use super::pieces::{OUTER, halve};
use super::{AXES, Convolution, Extents, FILTER, K_AXES, WINDOWS, merged, volume};
use crate::plan::axes::{self, Axis};
use crate::plan::gemm::product::{A, B, OPERANDS, ProductAxis};
use crate::plan::gemm::{self, Product};
use crate::plan::window::Windows;
use crate::plan::window::unfolded::{GROUP, OUT_PIXELS};
use crate::plan::{Plan, Planned, SCRATCH_ALIGNMENT, Tensor, copy, count_pieces};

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

pub(super) fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    let (unfolded, whole) = (Unfolded::new(conv), conv.lengths());
    // The rest is for the product's own partial sums.
    let piece = unfolded.largest_piece(plan.scratch_left() / 8 * 7);
    plan.check_launches(count_pieces(whole, piece))?;
    plan.each_piece([0; AXES], &OUTER, [whole, piece], |plan, outputs| {
        plan.each_piece(outputs, &unfolded.k_axes, [whole, piece], |plan, start| {
            let lens = std::array::from_fn(|i| piece[i].min(whole[i] - start[i]));
            unfolded.multiply_piece(plan, &start, &lens)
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

    /// The bytes of a piece's im2col matrix, packed filters and running sums.
    fn scratch(&self, lens: &Extents) -> [u64; 3] {
        let (dtype, whole) = (self.conv.input.dtype, self.axes.map(|axis| axis.len));
        let (k_axes, columns) = (volume(lens, &self.k_axes), volume(lens, &WINDOWS));
        let bytes =
            |factors: &[u64]| factors.iter().fold(lens[GROUP], |bytes, &factor| bytes.saturating_mul(factor));
        let (fast, slow) = if self.depth_is_fastest() { (k_axes, columns) } else { (columns, k_axes) };
        let is_stretch = k_axes < volume(&whole, &self.k_axes);
        [
            bytes(&[self.pitch(fast), slow, dtype.bytes() as u64]),
            bytes(&[self.packs_filters.into(), self.pitch(k_axes), lens[FILTER], dtype.bytes() as u64]),
            bytes(&[is_stretch.into(), columns, lens[FILTER], dtype.accumulator().bytes() as u64]),
        ]
    }

    /// A line's length, padded so that every line starts on a vector.
    fn pitch(&self, len: u64) -> u64 {
        len.checked_next_multiple_of(16 / self.conv.input.dtype.bytes() as u64).unwrap_or(u64::MAX)
    }

    /// The matrix runs the way that the input has its longer runs, so that reads are coalesced as writes are.
    fn depth_is_fastest(&self) -> bool {
        self.windows.contiguous_run(&self.k_axes) > self.windows.contiguous_run(&OUT_PIXELS)
    }

    fn largest_piece(&self, room: u64) -> Extents {
        let mut lens = self.axes.map(|axis| axis.len);
        loop {
            let [matrix, filters, sums] = self.scratch(&lens);
            if matrix.saturating_add(filters).saturating_add(sums)
                <= room.saturating_sub(3 * SCRATCH_ALIGNMENT)
            {
                return lens;
            }
            let filter_rows = if filters > 0 || sums > 0 { &[FILTER][..] } else { &[] };
            assert!(
                halve(&mut lens, [filter_rows, &self.k_axes, &WINDOWS]),
                "one element fits the least scratch"
            );
        }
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

    fn multiply_piece(&self, plan: &mut Plan, start: &Extents, lens: &Extents) -> Planned {
        let [matrix_bytes, filter_bytes, sums_bytes] = self.scratch(lens);
        // First, so that every stretch finds the sums at the same address.
        let sums = plan.reserve(sums_bytes);
        let (fast, slow) =
            if self.depth_is_fastest() { (&self.k_axes, &WINDOWS) } else { (&WINDOWS, &self.k_axes) };
        let matrix = self.temporary(plan.reserve(matrix_bytes), lens, fast, slow);
        plan.charge_pass(matrix.bytes(), matrix.len())?;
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
            let packed = self.temporary(plan.reserve(filter_bytes), lens, &self.k_axes, &[FILTER]);
            let strides = self.axes.iter().map(|axis| axis.strides[A] as isize).collect();
            plan.charge_pass(2 * packed.bytes(), packed.len())?;
            copy(plan, &Tensor { address: relocate(A, &packed), strides, ..packed.clone() }, &packed)?;
        }

        let k = merged(&axes, &self.k_axes);
        let mut product =
            Product { addresses, ..self.product(&axes, start, k.expect("both operands are in one order")) };
        if sums_bytes > 0 {
            let is_first = K_AXES.iter().all(|&axis| start[axis] == 0);
            let is_last = K_AXES.iter().all(|&axis| start[axis] + lens[axis] == self.axes[axis].len);
            product.gather_in(sums, is_first, is_last);
        }
        gemm::product(plan, product)
    }

    /// The product for the piece at `start`. Its batch axes merge into n wherever the output allows.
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
