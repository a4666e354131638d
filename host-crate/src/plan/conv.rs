//! Plans a convolution as im2col and then a product, in pieces that fit the scratch limit.

use super::axes::{self, Axis, corners};
use super::gemm::product::{A, B, BIAS, OPERANDS, OUT, ProductAxis, RESIDUAL};
use super::gemm::{self, Precision, Product, Scaling};
use super::window::unfolded::{self, CHANNEL, GROUP, IMAGE, POSITIONS, TAPS};
use super::window::{Slides, Windows};
use super::{Plan, Planned, SCRATCH_ALIGNMENT, Tensor, copy};

/// After the nine axes of the input's windows: the filters of a group.
const FILTER: usize = unfolded::AXES;
const AXES: usize = FILTER + 1;

/// A length, or a position, on each axis.
type Extents = [u64; AXES];

/// Every tensor has five axes, and the bias and residual have the output's shape.
pub struct Convolution<'a> {
    pub input: &'a Tensor,
    pub filters: &'a Tensor,
    pub output: &'a Tensor,
    pub bias: Option<&'a Tensor>,
    pub residual: Option<&'a Tensor>,
    pub slides: Slides,
    pub groups: usize,
    pub scaling: Scaling,
    pub precision: Precision,
}

/// The convolution as one product with ten axes: `a` is the filters, and `b` the windows.
struct Unfolded<'a> {
    conv: &'a Convolution<'a>,
    windows: Windows<'a>,
    /// With no strides in `b` yet.
    axes: [ProductAxis; AXES],
    /// The axes that are summed over, in the filters' memory order from the fastest.
    depth: [usize; 4],
    /// Whether those cannot serve as one axis, so that the filters have to be copied.
    packs_filters: bool,
}

/// The axes that make up the columns of the im2col matrix, fastest first.
const COLUMNS: [usize; 4] = [POSITIONS[2], POSITIONS[1], POSITIONS[0], IMAGE];

pub fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    let unfolded = Unfolded::new(conv);
    let whole = unfolded.axes.map(|axis| axis.len);
    if conv.scaling.alpha == 0.0 || whole[CHANNEL] == 0 {
        return gemm::product(
            plan,
            unfolded.product(&unfolded.axes, &[0; AXES], Axis { len: 0, ..Axis::UNIT }),
        );
    }
    // The rest is for the product's own partial sums.
    let piece = unfolded.largest_piece(plan.scratch_left() / 8 * 7);
    let outer: Vec<usize> = COLUMNS.into_iter().chain([FILTER, GROUP]).collect();
    let stretches = corners([0; AXES], &unfolded.depth, whole, piece).count();
    for outputs in corners([0; AXES], &outer, whole, piece) {
        for (stretch, start) in corners(outputs, &unfolded.depth, whole, piece).enumerate() {
            let lens = std::array::from_fn(|i| piece[i].min(whole[i] - start[i]));
            plan.scope(|plan| unfolded.multiply_piece(plan, &start, &lens, (stretch, stretches)))?;
        }
    }
    Ok(())
}

fn volume(lens: &Extents, axes: &[usize]) -> u64 {
    axes.iter().fold(1, |volume, &axis| volume.saturating_mul(lens[axis]))
}

impl<'a> Unfolded<'a> {
    fn new(conv: &'a Convolution<'a>) -> Self {
        let windows = Windows::new(conv.input, &conv.slides, conv.groups);
        let per_group = conv.filters.shape[0] / conv.groups;
        let mut axes = [Axis::new(per_group, [0; OPERANDS]); AXES];
        axes.iter_mut().zip(windows.lengths()).for_each(|(axis, len)| axis.len = len);
        let mut set_strides = |operand: usize, tensor: &Tensor, names: [usize; 5]| {
            names
                .iter()
                .zip(&tensor.strides)
                .for_each(|(&axis, &stride)| axes[axis].strides[operand] = stride as i64);
            axes[GROUP].strides[operand] = axes[FILTER].strides[operand] * per_group as i64;
        };
        set_strides(A, conv.filters, [FILTER, CHANNEL, TAPS[0], TAPS[1], TAPS[2]]);
        for (operand, tensor) in [(OUT, Some(conv.output)), (BIAS, conv.bias), (RESIDUAL, conv.residual)] {
            tensor.inspect(|tensor| {
                set_strides(operand, tensor, [IMAGE, FILTER, POSITIONS[0], POSITIONS[1], POSITIONS[2]])
            });
        }
        let mut depth = [TAPS[2], TAPS[1], TAPS[0], CHANNEL];
        depth.sort_by_key(|&axis| axes[axis].strides[A].unsigned_abs());
        let packs_filters = depth.iter().try_fold(Axis::UNIT, |all, &axis| all.merge(axes[axis])).is_none();
        Self { conv, windows, axes, depth, packs_filters }
    }

    /// The bytes of a piece's im2col matrix, packed filters and running sums.
    fn scratch(&self, lens: &Extents) -> [u64; 3] {
        let (kind, whole) = (self.conv.input.kind, self.axes.map(|axis| axis.len));
        let (depth, columns) = (volume(lens, &self.depth), volume(lens, &COLUMNS));
        let bytes =
            |factors: &[u64]| factors.iter().fold(lens[GROUP], |bytes, &factor| bytes.saturating_mul(factor));
        let (fast, slow) = if self.depth_is_fastest() { (depth, columns) } else { (columns, depth) };
        let is_stretch = depth < volume(&whole, &self.depth);
        [
            bytes(&[self.pitch(fast), slow, kind.bytes() as u64]),
            bytes(&[self.packs_filters.into(), self.pitch(depth), lens[FILTER], kind.bytes() as u64]),
            bytes(&[is_stretch.into(), columns, lens[FILTER], kind.accumulator().bytes() as u64]),
        ]
    }

    /// A line's length, padded so that every line starts on a vector.
    fn pitch(&self, len: u64) -> u64 {
        len.checked_next_multiple_of(16 / self.conv.input.kind.bytes() as u64).unwrap_or(u64::MAX)
    }

    /// The matrix runs the way that the input has its longer runs, so that reads are coalesced as writes are.
    fn depth_is_fastest(&self) -> bool {
        self.windows.contiguous_run(&self.depth) > self.windows.contiguous_run(&POSITIONS)
    }

    /// Halves axes until a piece fits, keeping its product as square as it can.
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
            let sides = [&[GROUP][..], filter_rows, &self.depth, &COLUMNS];
            let longest = if lens[GROUP] > 1 {
                sides[0]
            } else {
                sides.into_iter().max_by_key(|side| volume(&lens, side)).unwrap_or_default()
            };
            // Cutting the slowest axis leaves the faster ones whole, and so still mergeable.
            let &axis =
                longest.iter().rfind(|&&axis| lens[axis] > 1).expect("one element fits the least scratch");
            lens[axis] = lens[axis].div_ceil(2);
        }
    }

    /// A dense tensor in scratch with all ten axes, whose lines run along `fast` and are stacked along `slow`.
    fn temporary(&self, address: u64, lens: &Extents, fast: &[usize], slow: &[usize]) -> Tensor {
        let mut tensor = Tensor::row_major(address, self.conv.input.kind, &[1; AXES]);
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

    fn multiply_piece(
        &self,
        plan: &mut Plan,
        start: &Extents,
        lens: &Extents,
        (stretch, stretches): (usize, usize),
    ) -> Planned {
        let [matrix_bytes, filter_bytes, sums_bytes] = self.scratch(lens);
        // First, so that every stretch finds the sums at the same address.
        let sums = plan.reserve(sums_bytes);
        let (fast, slow) =
            if self.depth_is_fastest() { (&self.depth, &COLUMNS) } else { (&COLUMNS, &self.depth) };
        let matrix = self.temporary(plan.reserve(matrix_bytes), lens, fast, slow);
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
            let packed = self.temporary(plan.reserve(filter_bytes), lens, &self.depth, &[FILTER]);
            let strides = self.axes.iter().map(|axis| axis.strides[A] as isize).collect();
            copy(plan, &Tensor { address: relocate(A, &packed), strides, ..packed.clone() }, &packed)?;
        }

        let k = self.depth.iter().try_fold(Axis::UNIT, |all, &axis| all.merge(axes[axis]));
        let mut product =
            Product { addresses, ..self.product(&axes, start, k.expect("both operands are in one order")) };
        if stretches > 1 {
            product.gather_in(sums, stretch == 0, stretch == stretches - 1);
        }
        gemm::product(plan, product)
    }

    /// The product for the piece at `start`. Its batch axes merge into n wherever the output allows.
    fn product(&self, axes: &[ProductAxis; AXES], start: &Extents, k: ProductAxis) -> Product {
        let Convolution { filters, output, bias, residual, scaling, precision, .. } = *self.conv;
        let address = |tensor: Option<&Tensor>| tensor.map_or(0, |tensor| tensor.address);
        let mut product = Product {
            kind: filters.kind,
            out_kind: output.kind,
            precision,
            scaling,
            addresses: [filters.address, 0, output.address, address(bias), address(residual), 0],
            m: axes[FILTER],
            n: Axis::UNIT,
            k,
            along_k: None,
            plane_strides: [0; 2],
            batch: COLUMNS.iter().chain(&[GROUP]).map(|&axis| axes[axis]).collect(),
        };
        product.advance(
            self.axes.iter().zip(start).fold([0; OPERANDS], |sum, (axis, &at)| axes::add(sum, axis.at(at))),
        );
        product
    }
}
