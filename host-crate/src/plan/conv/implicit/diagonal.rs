//! Puts small groups side by side, where one alone would leave most of each of TMA's lines empty.
//!
//! The convolution becomes one with a single group, whose input has all the channels and whose filters each keep only
//! their own. The kernel knows that they lie on a [block diagonal](has_block_diagonal).

use super::lines::Lines;
use crate::layout::Tensor;
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::conv::convolution::Convolution;
use crate::plan::gemm::pack;
use warpfold_kernels::conv::axis::{CHANNEL, FILTER, GROUP, X, Y, Z};
use warpfold_kernels::gemm::hopper::config::{SUBTILE_ROWS, has_block_diagonal};

/// If a convolution can be done so.
pub fn groups_in_line(conv: &Convolution, lines: Lines) -> Option<u32> {
    let [filters, groups, channels] = [FILTER, GROUP, CHANNEL].map(|axis| conv.filters.shape[axis]);
    let is_able = lines.has_tap_axis()
        && has_block_diagonal(SUBTILE_ROWS, lines.feed.block_k)
        && groups > 1
        && filters == channels;
    [2, 4].into_iter().find(|count| is_able && (lines.feed.block_k / count) as usize == channels)
}

/// Has `convolve` do the convolution with one group.
pub fn join_groups(
    plan: &mut Plan,
    conv: &Convolution,
    lines: Lines,
    convolve: impl Fn(&mut Plan, &Convolution, Lines) -> Planned,
) -> Planned {
    let lines = Lines { groups: groups_in_line(conv, lines).ok_or(Refusal::Unsuited)?, ..lines };
    let input = conv.input.ungrouped().ok_or(Refusal::Unsuited)?;
    let outputs = conv.outputs.try_map(Tensor::ungrouped).ok_or(Refusal::Unsuited)?;
    let filters = match in_one_list(&conv.filters) {
        Some(filters) => filters,
        None => {
            let order = [CHANNEL, X, Y, Z, FILTER, GROUP];
            let packed = pack::in_lines(plan, &conv.filters, lines.vector(), &order, 1)?.tensor;
            in_one_list(&packed).expect("each group's filters follow the last's")
        }
    };
    convolve(plan, &Convolution { input, filters, outputs, ..*conv }, lines)
}

/// The filters as one group, if each group's follow the last's.
fn in_one_list(filters: &Tensor) -> Option<Tensor> {
    let mut shape = filters.shape.clone();
    (shape[GROUP], shape[FILTER]) = (1, shape[GROUP] * shape[FILTER]);
    filters.swapped(FILTER, GROUP).reshape(&shape)
}
