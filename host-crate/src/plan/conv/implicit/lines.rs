//! Tensor cores load lines of 16-byte vectors. An operand that does not lie so is packed first.

use crate::layout::Tensor;
use crate::layout::axes::Axis;
use crate::plan::builder::{Plan, Planned};
use crate::plan::gemm::pack::{self, Target};
use crate::plan::geometry::{AxisGeometry, Geometry};
use crate::plan::product::gathered::Feed;
use warpfold_kernels::conv::axis::{self, CHANNEL, GROUP, IMAGE, X, Y, Z};
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::Mainloop;
use warpfold_kernels::gemm::hopper::loader::SLAB_ROWS;

/// A packed operand has one more axis, for the terms of bf16x3.
const TERM: usize = axis::COUNT;

/// Which axis of the operands runs along the lines, and which kernels load them.
#[derive(Clone, Copy)]
pub struct Lines {
    pub feed: Feed,
    /// Whether it is the channels. Otherwise it is the images and the filters, which in a weight gradient stand for the
    /// layer's channels.
    pub k_major: bool,
}

/// An operand as a kernel can load it. Its lines may be longer than the original's, with zeros.
pub struct Loadable {
    pub tensor: Tensor,
    /// For bf16x3: from one term to the next.
    pub term_stride: u64,
}

impl Loadable {
    /// An axis of length 1 may have any stride. Loaders step along it into the padding, where even a load of nothing
    /// must be aligned.
    fn in_place(tensor: &Tensor) -> Self {
        let strides = tensor.axes().map(|(len, stride)| if len > 1 { stride } else { 0 }).collect();
        Self { tensor: Tensor { strides, ..tensor.clone() }, term_stride: 0 }
    }
}

impl Lines {
    /// The axis of an operand that runs along the lines.
    pub fn inner(self) -> usize {
        if self.k_major { CHANNEL } else { IMAGE }
    }

    /// The other one that is neither spatial nor the groups.
    pub fn outer(self) -> usize {
        if self.k_major { IMAGE } else { CHANNEL }
    }

    /// The movements of the windows, each of which fills a line. In a weight gradient the taps play that part.
    pub fn geometry(self, geometry: Geometry) -> Geometry {
        if self.k_major { geometry } else { geometry.map(AxisGeometry::swapped) }
    }

    pub fn vector(self) -> usize {
        16 / self.feed.mma_type.map_or(16, |mma_type| mma_type.bytes() as usize)
    }

    /// One load stays under one tap, so the product counts each line as a multiple of this.
    pub fn unit(self) -> u64 {
        match self.feed.mainloop {
            Mainloop::Hopper if self.k_major => self.feed.block_k.into(),
            Mainloop::Hopper => SLAB_ROWS.into(),
            _ => self.vector() as u64,
        }
    }

    /// TMA stops at the end of a line, but cannot step backwards.
    fn is_aligned(self, tensor: &Tensor) -> bool {
        let (inner, vector, is_tma) = (self.inner(), self.vector(), self.feed.mainloop == Mainloop::Hopper);
        let fits = |(axis, (len, stride)): (usize, (usize, isize))| match axis == inner {
            true => (len == 1 || stride == 1) && (is_tma || len % vector == 0),
            false => len == 1 || (stride % vector as isize == 0 && (!is_tma || stride > 0)),
        };
        tensor.address.is_multiple_of(16) && tensor.axes().enumerate().all(fits)
    }

    /// The groups of a line lie side by side, since TMA counts them as more channels.
    pub fn input(self, plan: &mut Plan, input: &Tensor, fallback_flag: Option<u64>) -> Planned<Loadable> {
        let (inner, outer) = (self.inner(), self.outer());
        // A load that ran on into the next group would add to the sums, even times zero if it met an infinity.
        let pads = self.k_major && input.shape[GROUP] > 1;
        let unit = if pads { self.unit() as usize } else { self.vector() };
        if self.is_aligned(input) && (!pads || input.shape[inner].is_multiple_of(unit)) {
            if fallback_flag.is_none() {
                return Ok(Loadable::in_place(input));
            }
            if let Some(split) = self.split_as_it_lies(plan, input, fallback_flag) {
                return split;
            }
        }
        self.pack(plan, input, unit, [inner, GROUP, X, Y, Z, outer], fallback_flag)
    }

    /// For TMA, each group is a plain matrix.
    pub fn filters(self, plan: &mut Plan, filters: &Tensor, fallback_flag: Option<u64>) -> Planned<Loadable> {
        let (inner, outer) = (self.inner(), self.outer());
        let unit = if self.k_major { self.unit() as usize } else { self.vector() };
        let k_axes = if self.k_major { [CHANNEL, X, Y, Z] } else { [X, Y, Z, CHANNEL] };
        let join =
            |all: Axis<1>, &axis: &usize| all.merge(Axis::new(filters.shape[axis], [filters.strides[axis]]));
        let is_matrix = k_axes.iter().try_fold(Axis::UNIT, join).is_some()
            && (!self.k_major || filters.shape[inner].is_multiple_of(unit));
        if fallback_flag.is_none()
            && self.is_aligned(filters)
            && (is_matrix || self.feed.mainloop != Mainloop::Hopper)
        {
            return Ok(Loadable::in_place(filters));
        }
        self.pack(plan, filters, unit, [inner, X, Y, Z, outer, GROUP], fallback_flag)
    }

    /// Copies an operand into dense lines of a multiple of `unit`, with its axes `order`ed from the fastest.
    fn pack(
        self,
        plan: &mut Plan,
        from: &Tensor,
        unit: usize,
        order: [usize; axis::COUNT],
        fallback_flag: Option<u64>,
    ) -> Planned<Loadable> {
        let (inner, mut shape) = (order[0], from.shape.clone());
        shape[inner] = shape[inner].next_multiple_of(unit);
        shape.push(self.feed.terms as usize);
        let dtype = if fallback_flag.is_some() { DType::Bf16 } else { from.dtype };
        let mut to = plan.temporary(dtype, &shape, order.into_iter().chain([TERM]))?;
        let term_stride = to.strides[TERM] as u64;
        plan.charge_pass(from.bytes() + to.bytes(), from.len() / 3)?;
        to.remove_axis(TERM);
        let axis = |i: usize| Axis::new(from.shape[i], [from.strides[i], to.strides[i]]);
        let target =
            Target { address: to.address, line_len: shape[inner] as u64, term_stride, fallback_flag };
        pack::pack_lines(plan, from.address, from.dtype, &order.map(axis), &target)?;
        Ok(Loadable { tensor: to, term_stride })
    }

    /// Splits an input with no gaps into terms with the same strides. The lines of a folded input overlap, and
    /// packing would store each in full. The terms must follow each other as the outer axis does.
    fn split_as_it_lies(
        self,
        plan: &mut Plan,
        input: &Tensor,
        fallback_flag: Option<u64>,
    ) -> Option<Planned<Loadable>> {
        let (outer, len) = (self.outer(), input.region(false).bytes as usize / input.dtype.bytes());
        let mut tensor = Tensor { dtype: DType::Bf16, ..input.clone() };
        if tensor.shape[outer] == 1 {
            tensor.strides[outer] = len.next_multiple_of(self.vector()) as isize;
        }
        let term = tensor.shape[outer] * tensor.strides[outer] as usize;
        (len <= term && len <= input.len()).then(|| {
            let terms = plan.temporary(DType::Bf16, &[self.feed.terms as usize, term], [1, 0])?;
            plan.charge_pass(len * input.dtype.bytes() + terms.bytes(), 0)?;
            let target = Target {
                address: terms.address,
                line_len: term as u64,
                term_stride: term as u64,
                fallback_flag,
            };
            pack::pack_lines(plan, input.address, input.dtype, &[Axis::new(len, [1, 1])], &target)?;
            Ok(Loadable { tensor: Tensor { address: terms.address, ..tensor }, term_stride: term as u64 })
        })
    }
}
