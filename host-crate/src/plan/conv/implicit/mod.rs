//! Plans a convolution as an implicit GEMM: one product, whose kernel gathers the im2col matrix from the input.
//!
//! Each module uses only those that are listed before it.

mod lines;

mod diagonal;

mod fold;

mod walks;

use super::chunks::in_chunks;
use super::convolution::{AXES, Convolution, FILTER, K_AXES, OUTPUT_AXES, WINDOWS, merged, volume};
use super::epilogue;
use crate::layout::Tensor;
use crate::layout::axes::{self, Axis};
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::gemm::{self, kernel};
use crate::plan::outputs::Outputs;
use crate::plan::product::gathered::{Feed, Gathered, Implicit};
use crate::plan::product::{A, B, OUT, Product, ProductAxis};
use crate::plan::window::unfolded::{CHANNEL, GROUP, IMAGE, OUT_PIXELS, TAPS};
use lines::Lines;
use std::rc::Rc;
use walks::Walks;
use warpfold_kernels::gemm::Mainloop;

/// One way to lay the operands out.
#[derive(Clone, Copy)]
struct Arrangement {
    lines: Lines,
    recast: Recast,
}

/// How a convolution becomes one that fills TMA's lines better.
#[derive(Clone, Copy)]
enum Recast {
    None,
    /// A row of taps is [folded](fold) into the channels.
    Folded,
    /// Small groups lie side by side, on a [block diagonal](diagonal).
    Diagonal,
}

pub fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    let mut arrangements = Vec::new();
    for feed in kernel::feeds(&plan.properties, conv.input.dtype, conv.precision) {
        let only_k_major = matches!(feed.mainloop, Mainloop::Fma | Mainloop::Narrow);
        for k_major in [true, false].into_iter().filter(|&k_major| k_major || !only_k_major) {
            let lines = Lines { feed, k_major, groups: 1 };
            let recasts = [
                fold::repays(conv, lines).then_some(Recast::Folded),
                diagonal::groups_in_line(conv, lines).map(|_| Recast::Diagonal),
                Some(Recast::None),
            ];
            arrangements.extend(recasts.into_iter().flatten().map(|recast| Arrangement { lines, recast }));
        }
    }
    // FMA packs nothing, so it is quick to plan, and its estimate cuts short any plan of very many packed chunks.
    arrangements.sort_by_key(|arrangement| arrangement.lines.feed != Feed::FMA);
    plan.cheapest(arrangements, |plan, Arrangement { lines, recast }| {
        in_chunks(plan, conv, &|plan, chunk| match recast {
            Recast::None => into_outputs(plan, chunk, lines),
            Recast::Folded => fold::fold(plan, chunk, lines, |plan, conv| into_outputs(plan, conv, lines)),
            Recast::Diagonal => diagonal::join_groups(plan, chunk, lines, into_outputs),
        })
    })
}

/// The order in which the product counts the windows and k. Only plain FMA has a choice.
fn walks(conv: &Convolution, lines: Lines) -> Walks {
    let (axes, (mut rows, mut k_axes)) = (conv.axes(&conv.filters, B), (WINDOWS, K_AXES));
    let mut lens = conv.lengths();
    if lines.feed.mainloop == Mainloop::Fma {
        rows.sort_by_key(|&name| (axes[name].len > 1, axes[name].strides[OUT].unsigned_abs()));
        k_axes.sort_by_key(|&name| axes[name].strides[B].unsigned_abs());
    } else if lines.k_major {
        k_axes = [CHANNEL, TAPS[2], TAPS[1], TAPS[0]];
        lens[CHANNEL] = lens[CHANNEL].next_multiple_of(lines.unit());
    } else {
        rows = [IMAGE, OUT_PIXELS[2], OUT_PIXELS[1], OUT_PIXELS[0]];
        lens[IMAGE] = lens[IMAGE].next_multiple_of(lines.unit());
    }
    Walks { rows, k_axes, lens }
}

/// How the outputs lie along the windows.
#[derive(Clone, Copy)]
enum Rows {
    /// The product's m and its first batch axis cover them.
    Matrix { m: ProductAxis, images: ProductAxis },
    /// As [`Gathered::pixels`].
    Pixels([ProductAxis; 4]),
}

/// If the outputs lie as one matrix, or as one for each image.
fn matrix_rows(axes: &[ProductAxis; AXES], walks: &Walks) -> Option<Rows> {
    let has_gaps = walks.lens[IMAGE] > axes[IMAGE].len && volume(&walks.lens, &OUT_PIXELS) > 1;
    let [faster @ .., slowest] = walks.rows;
    let by_image = || {
        merged(axes, &faster).filter(|_| slowest == IMAGE).map(|m| Rows::Matrix { m, images: axes[IMAGE] })
    };
    merged(axes, &walks.rows)
        .map(|m| Rows::Matrix { m, images: Axis::UNIT })
        .or_else(by_image)
        .filter(|_| !has_gaps)
}

fn into_outputs(plan: &mut Plan, conv: &Convolution, lines: Lines) -> Planned {
    let (walks, axes) = (walks(conv, lines), conv.axes(&conv.filters, B));
    if let Some(rows) = matrix_rows(&axes, &walks) {
        return multiply(plan, conv, lines, &walks, rows);
    }
    let has_pixel_store = lines.feed.mainloop == Mainloop::Hopper && lines.k_major && axes[GROUP].len == 1;
    let pixels = has_pixel_store.then(|| Rows::Pixels(walks.rows.map(|name| axes[name])));
    plan.cheapest(pixels.map(Some).into_iter().chain([None]), |plan, rows| match rows {
        Some(rows) => multiply(plan, conv, lines, &walks, rows),
        None => by_way_of_scratch(plan, conv, lines, &walks),
    })
}

/// Outputs that do not form a matrix can get their sums from one in scratch.
fn by_way_of_scratch(plan: &mut Plan, conv: &Convolution, lines: Lines, walks: &Walks) -> Planned {
    let axes = conv.axes(&conv.filters, B);
    let pace = |name: usize| (axes[name].len == 1, axes[name].strides[OUT].unsigned_abs());
    let filters_first = walks.rows.iter().all(|&name| pace(FILTER) < pace(name));
    let mut order = walks.rows.to_vec();
    order.insert(if filters_first { 0 } else { order.len() }, FILTER);
    let order =
        order.iter().chain(&[GROUP]).filter_map(|name| OUTPUT_AXES.iter().position(|other| other == name));
    let shape = OUTPUT_AXES.map(|name| walks.lens[name] as usize);
    let padded = plan.temporary(conv.input.dtype.accumulator(), &shape, order)?;
    let sums = padded.narrowed(IMAGE, 0, conv.input.shape[IMAGE]);
    let m = merged(&conv.with(Outputs::bare(padded)).axes(&conv.filters, B), &walks.rows);
    let rows = Rows::Matrix { m: m.expect("the sums are dense in this order"), images: Axis::UNIT };
    plan.ending_with(
        |plan| epilogue::alone(plan, &conv.outputs, Some(&sums)),
        |plan| multiply(plan, &conv.with(Outputs::bare(sums.clone())), lines, walks, rows),
    )
}

/// The windows are `a`, and the filters are `b`.
fn multiply(plan: &mut Plan, conv: &Convolution, lines: Lines, walks: &Walks, rows: Rows) -> Planned {
    let (m, images, pixels) = match rows {
        Rows::Matrix { m, images } => (m, images, None),
        Rows::Pixels(pixels) => (Axis { len: axes::size(&pixels), ..pixels[0] }, Axis::UNIT, Some(pixels)),
    };
    let (feed, image_rows) = (lines.feed, if images.len > 1 { m.len } else { 0 });
    let gathered = |input: &Tensor, filters: &Tensor| {
        Ok(Gathered {
            feed,
            input: walks.gather_input(conv, input, image_rows)?,
            filters: walks.gather_filters(conv, filters)?,
            input_bytes: conv.input.region(false).bytes.min(conv.input.bytes() as u64),
            filter_bytes: conv.filters.bytes() as u64,
            input_alignment: lines::alignment(input),
            filter_alignment: lines::alignment(filters),
            groups_in_line: lines.groups,
            tma: None,
            pixels,
        })
    };
    let product = |filters: &Tensor, k_major: [bool; 2], operands: Gathered| {
        let (axes, mut product) = (conv.axes(filters, B), conv.outputs.product());
        // Only TMA may read the filters as a matrix, and then they are laid out as one.
        let mut k = Axis { len: volume(&walks.lens, &walks.k_axes), ..Axis::UNIT };
        k.strides[B] =
            walks.k_axes.iter().find(|&&name| walks.lens[name] > 1).map_or(0, |&name| axes[name].strides[B]);
        product.addresses[B] = filters.address;
        Product {
            dtype: conv.input.dtype,
            precision: conv.precision,
            m,
            n: axes[FILTER],
            k,
            batch: [images, axes[GROUP]].into_iter().collect(),
            k_major: Some(k_major),
            implicit: Some(Implicit { operands: Rc::new(operands), input_side: A }),
            ..product
        }
    };
    if feed == Feed::FMA {
        let operands = gathered(&conv.input, &conv.filters)?;
        let k_major = [&operands.input, &operands.filters].map(walks::is_k_major);
        return gemm::multiply(plan, &product(&conv.filters, k_major, operands));
    }
    let uses_tma = feed.mainloop == Mainloop::Hopper;
    if conv.input.is_empty() || (uses_tma && !walks::suits_tma(conv, lines)) {
        return Err(Refusal::Unsuited);
    }

    let before_packing = plan.launch_count();
    let filters = lines.filters(plan, conv)?;
    let input = plan.beside(before_packing, |plan| lines.input(plan, &conv.input))?;
    let mut operands = gathered(&input, &filters.tensor)?;
    if uses_tma {
        operands.tma = Some(walks.tma(conv, lines, &input, &filters, image_rows)?);
    }
    let product = product(&filters.tensor, [lines.k_major, filters.k_major], operands);
    gemm::multiply(plan, &Product { term_stride: filters.term_stride, ..product })
}
