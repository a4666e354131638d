//! Tensor cores load lines of 16-byte vectors. An operand that does not lie so is packed first.

use crate::layout::Tensor;
use crate::layout::axes::Axis;
use crate::plan::builder::{Plan, Planned};
use crate::plan::conv::convolution::Convolution;
use crate::plan::copy::copy;
use crate::plan::gemm::pack::{self, CACHE_LINE_BYTES, InLines};
use crate::plan::geometry::{AxisGeometry, Geometry};
use crate::plan::product::gathered::Feed;
use crate::plan::product::line_alignment;
use warpfold_kernels::conv::axis::{self, CHANNEL, FILTER, GROUP, IMAGE, X, Y, Z};
use warpfold_kernels::gemm::Mainloop;
use warpfold_kernels::gemm::hopper::config::SUBTILE_ROWS;
use warpfold_kernels::hw::MmaType;

/// From this many multiply-adds on, filters whose lines straddle cache lines repay an aligned copy.
const WORK_TO_REALIGN: f64 = 4e9;

/// Which axis of the operands runs along the lines, and which kernels load them.
#[derive(Clone, Copy)]
pub struct Lines {
    pub feed: Feed,
    /// Whether it is the channels. Otherwise it is the images and the filters, which in a weight gradient stand for the
    /// layer's channels.
    pub k_major: bool,
    /// Those that share a line of the input. It is 1 except on a [block diagonal](super::diagonal).
    pub groups: u32,
}

/// An operand as a kernel can load it. Its lines may be longer than the original's, with zeros.
pub struct Loadable {
    pub tensor: Tensor,
    pub k_major: bool,
    /// For bf16x3: from one term to the next.
    pub term_stride: u64,
}

/// An axis of length 1 may have any stride. Loaders step along it into the padding, where even a load of nothing must
/// be aligned.
fn in_place(tensor: &Tensor) -> Tensor {
    let strides = tensor.axes().map(|(len, stride)| if len > 1 { stride } else { 0 }).collect();
    Tensor { strides, ..tensor.clone() }
}

/// Copies each filter to one line, which starts on a cache line.
fn as_k_major_matrices(plan: &mut Plan, filters: &Tensor) -> Planned<Loadable> {
    let k: usize = filters.shape[CHANNEL..].iter().product();
    let pitch = k.next_multiple_of(CACHE_LINE_BYTES as usize / filters.dtype.bytes());
    let lines =
        plan.temporary(filters.dtype, &[filters.shape[FILTER], filters.shape[GROUP], pitch], [2, 0, 1])?;
    let tensor =
        lines.narrowed(2, 0, k).reshape(&filters.shape).expect("cutting an axis into several needs no copy");
    plan.charge_pass(2 * filters.bytes(), filters.len() / 3)?;
    copy(plan, filters, &tensor)?;
    Ok(Loadable { tensor, k_major: true, term_stride: 0 })
}

/// As [`line_alignment`].
pub fn alignment(tensor: &Tensor) -> u64 {
    let across = tensor.axes().filter(|&(len, stride)| len > 1 && stride != 1);
    line_alignment(across.map(|(_, stride)| stride as i64), tensor.dtype.bytes() as u64)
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

    /// Of the operands' own elements.
    pub fn vector(self) -> usize {
        let is_f32 = self.feed.terms > 1;
        16 / self.feed.mma_type.map_or(16, |mma_type| if is_f32 { 4 } else { mma_type.bytes() as usize })
    }

    /// One load stays under one tap, so the product counts each line as a multiple of this.
    pub fn unit(self) -> u64 {
        match self.feed.mainloop {
            Mainloop::Hopper if self.k_major => self.feed.block_k.into(),
            Mainloop::Hopper => SUBTILE_ROWS.into(),
            _ => self.vector() as u64,
        }
    }

    /// Whether TMA finds each of the filters' taps by a coordinate of its own, so that they may lie in any order.
    pub fn has_tap_axis(self) -> bool {
        self.feed.mainloop == Mainloop::Hopper && self.k_major && self.feed.terms == 1
    }

    /// Whether a tensor is made of lines along an axis. TMA stops at the end of a line, but cannot step backwards,
    /// except along `free` axes.
    fn is_aligned(self, tensor: &Tensor, along: usize, free: &[usize]) -> bool {
        let (vector, is_tma) = (self.vector(), self.feed.mainloop == Mainloop::Hopper);
        let fits = |(axis, (len, stride)): (usize, (usize, isize))| match axis == along {
            true => (len == 1 || stride == 1) && (is_tma || len % vector == 0),
            false => {
                len == 1 || (stride % vector as isize == 0 && (!is_tma || stride > 0 || free.contains(&axis)))
            }
        };
        tensor.address.is_multiple_of(16) && tensor.axes().enumerate().all(fits)
    }

    /// The groups of a line lie side by side, since TMA counts them as more channels.
    pub fn input(self, plan: &mut Plan, input: &Tensor) -> Planned<Tensor> {
        let (inner, outer) = (self.inner(), self.outer());
        // A load that ran on into the next group would add to the sums, even times zero if it met an infinity.
        let pads = self.k_major && input.shape[GROUP] > 1;
        let unit = if pads { self.unit() as usize } else { self.vector() };
        if self.is_aligned(input, inner, &[]) && (!pads || input.shape[inner].is_multiple_of(unit)) {
            return Ok(in_place(input));
        }
        Ok(pack::in_lines(plan, input, unit, &[inner, GROUP, X, Y, Z, outer], 1)?.tensor)
    }

    pub fn filters(self, plan: &mut Plan, conv: &Convolution) -> Planned<Loadable> {
        // `wgmma` cannot transpose TF32, and only the input can go by way of registers.
        if !self.k_major
            && self.feed.mainloop == Mainloop::Hopper
            && self.feed.mma_type == Some(MmaType::Tf32)
        {
            return as_k_major_matrices(plan, &conv.filters);
        }
        if let Some(k_major) = self.order_in_place(conv) {
            return Ok(Loadable { tensor: in_place(&conv.filters), k_major, term_stride: 0 });
        }
        // Each of bf16x3's terms has the vectors of a half type.
        let unit = if self.k_major {
            self.unit() as usize / self.groups as usize
        } else if self.feed.loaded_terms() > 1 {
            8
        } else {
            self.vector()
        };
        let order = [self.inner(), X, Y, Z, self.outer(), GROUP];
        let InLines { tensor, term_stride } =
            pack::in_lines(plan, &conv.filters, unit, &order, self.feed.loaded_terms())?;
        Ok(Loadable { tensor, k_major: self.k_major, term_stride })
    }

    /// Whether the filters are K-major, if they can be loaded as they lie.
    fn order_in_place(self, Convolution { filters, outputs, .. }: &Convolution) -> Option<bool> {
        if self.has_tap_axis() {
            let multiply_adds =
                outputs.array.len() as f64 * filters.shape[CHANNEL..].iter().product::<usize>() as f64;
            let is_slow = alignment(filters) < CACHE_LINE_BYTES / u64::from(self.groups)
                && multiply_adds > WORK_TO_REALIGN;
            // `wgmma` can transpose halves. That is how an input's gradient finds a layer's filters.
            let may_transpose = filters.dtype.bytes() == 2 && self.groups == 1;
            let mut axes = [CHANNEL].into_iter().chain(may_transpose.then_some(FILTER));
            let along = axes.find(|&along| !is_slow && self.is_aligned(filters, along, &axis::SPATIAL))?;
            return Some(along == CHANNEL);
        }
        // Otherwise TMA needs each group to be a plain matrix.
        let join =
            |all: Axis<1>, &axis: &usize| all.merge(Axis::new(filters.shape[axis], [filters.strides[axis]]));
        let is_matrix =
            self.feed.terms == 1 && [X, Y, Z, CHANNEL].iter().try_fold(Axis::UNIT, join).is_some();
        let can_load = self.is_aligned(filters, self.inner(), &[])
            && (is_matrix || self.feed.mainloop != Mainloop::Hopper);
        can_load.then_some(self.k_major)
    }
}
