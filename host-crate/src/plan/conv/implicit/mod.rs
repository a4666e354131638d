//! Plans a convolution as one product, whose kernel gathers the im2col matrix from the input.

mod fold;
mod lines;
mod walks;

use super::outputs::Outputs;
use super::pieces::in_pieces;
use super::{AXES, Convolution, FILTER, K_AXES, OUTPUT_AXES, WINDOWS, merged, volume};
use crate::plan::axes::{self, Axis};
use crate::plan::gemm::gathered::{Feed, Gathered};
use crate::plan::gemm::product::{B, OUT, ProductAxis};
use crate::plan::gemm::{self, Product};
use crate::plan::window::unfolded::{CHANNEL, GROUP, IMAGE, OUT_PIXELS, TAPS};
use crate::plan::{Plan, Planned, Refusal, Tensor, fill};
use lines::Lines;
use std::rc::Rc;
use walks::Walks;
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::Mainloop;
use warpfold_kernels::hw::MmaType;

pub(super) fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    let mut options = Vec::new();
    for feed in gemm::feeds(plan, conv.input.dtype, conv.precision) {
        // `wgmma` cannot transpose TF32.
        let only_k_major = feed.mainloop == Mainloop::Fma
            || (feed.mainloop, feed.mma_type) == (Mainloop::Hopper, Some(MmaType::Tf32));
        for k_major in [true, false].into_iter().filter(|&k_major| k_major || !only_k_major) {
            let lines = Lines { feed, k_major };
            options.extend(fold::repays(conv, lines).then_some((lines, true)));
            options.push((lines, false));
        }
    }
    // FMA packs nothing, so it is quick to plan, and its estimate cuts short any plan of very many packed pieces.
    options.sort_by_key(|(lines, _)| lines.feed != Feed::FMA);
    plan.cheapest(options, |plan, (lines, folds)| {
        in_pieces(plan, conv, |plan, piece| {
            let unfolded = |plan: &mut Plan, conv: &Convolution| into_outputs(plan, conv, lines);
            if folds { fold::fold(plan, piece, lines, unfolded) } else { unfolded(plan, piece) }
        })
    })
}

/// The order in which the product counts the windows and the depth. Only plain FMA has a choice.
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

/// The product's m and its first batch axis, if the outputs lie so that those can cover the windows.
fn output_rows(axes: &[ProductAxis; AXES], walks: &Walks) -> Option<[ProductAxis; 2]> {
    let has_gaps = walks.lens[IMAGE] > axes[IMAGE].len && volume(&walks.lens, &OUT_PIXELS) > 1;
    let by_image = || Some([merged(axes, &walks.rows[..3]).filter(|_| walks.rows[3] == IMAGE)?, axes[IMAGE]]);
    merged(axes, &walks.rows).map(|all| [all, Axis::UNIT]).or_else(by_image).filter(|_| !has_gaps)
}

/// How the outputs lie along the windows.
#[derive(Clone, Copy)]
enum Rows {
    /// The product's m and its first batch axis.
    Matrix([ProductAxis; 2]),
    /// As [`Gathered::pixels`].
    Pixels([ProductAxis; 4]),
}

fn into_outputs(plan: &mut Plan, conv: &Convolution, lines: Lines) -> Planned {
    let (walks, axes) = (walks(conv, lines), conv.axes(&conv.filters, B));
    if let Some(rows) = output_rows(&axes, &walks) {
        return multiply(plan, conv, lines, &walks, Rows::Matrix(rows));
    }
    // A split product's fallback has no TMA.
    let Feed { mainloop, terms, .. } = lines.feed;
    let has_pixel_store = (mainloop, terms) == (Mainloop::Hopper, 1) && lines.k_major && axes[GROUP].len == 1;
    let pixels = has_pixel_store.then(|| Rows::Pixels(walks.rows.map(|name| axes[name])));
    plan.cheapest([None].into_iter().chain(pixels.map(Some)), |plan, rows| match rows {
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
    let padded =
        conv.outputs.reserve_sums(plan, &OUTPUT_AXES.map(|name| walks.lens[name] as usize), order)?;
    let sums = padded.narrowed(0, 0, conv.input.shape[0]);
    let rows = merged(&conv.with(Outputs::bare(padded)).axes(&conv.filters, B), &walks.rows);
    let rows = Rows::Matrix([rows.expect("the sums are dense in this order"), Axis::UNIT]);
    multiply(plan, &conv.with(Outputs::bare(sums.clone())), lines, walks, rows)?;
    conv.outputs.finish(plan, Some(&sums))
}

/// The windows are `a`, and the filters are `b`.
fn multiply(plan: &mut Plan, conv: &Convolution, lines: Lines, walks: &Walks, rows: Rows) -> Planned {
    let ([m, images], pixels) = match rows {
        Rows::Matrix(axes) => (axes, None),
        Rows::Pixels(pixels) => ([Axis { len: axes::size(&pixels), ..pixels[0] }, Axis::UNIT], Some(pixels)),
    };
    let (feed, image_rows) = (lines.feed, if images.len > 1 { m.len } else { 0 });
    let bytes = [conv.input.region(false).bytes.min(conv.input.bytes() as u64), conv.filters.bytes() as u64];
    let in_place = || {
        let gathers = walks.gathers(conv, [&conv.input, &conv.filters], image_rows)?;
        Ok(Gathered { feed: Feed::FMA, gathers, bytes, tma: None, pixels, fallback: None })
    };
    let product = |filters: &Tensor, k_major: [bool; 2], gathered: Gathered| {
        let (axes, mut product) = (conv.axes(filters, B), conv.outputs.product());
        // Only TMA reads the filters as a matrix, and for it they are laid out as one.
        let mut k = Axis { len: volume(&walks.lens, &walks.k_axes), ..Axis::UNIT };
        k.strides[B] =
            walks.k_axes.iter().find(|&&name| walks.lens[name] > 1).map_or(0, |&name| axes[name].strides[B]);
        product.addresses[B] = filters.address;
        let (dtype, precision, batch) =
            (conv.input.dtype, conv.precision, [images, axes[GROUP]].into_iter().collect());
        let (k_major, gathered) = (Some(k_major), Some((Rc::new(gathered), 0)));
        Product { dtype, precision, m, n: axes[FILTER], k, batch, k_major, gathered, ..product }
    };
    if feed.mainloop == Mainloop::Fma {
        let gathered = in_place()?;
        let k_major = gathered.gathers.each_ref().map(walks::is_k_major);
        return gemm::multiply(plan, &product(&conv.filters, k_major, gathered));
    }
    if conv.input.is_empty() || (feed.mainloop == Mainloop::Hopper && !walks::suits_tma(conv, lines)) {
        return Err(Refusal::Unsuited);
    }

    let fallback_flag = (feed.terms > 1).then(|| plan.temporary(DType::I32, &[], [])).transpose()?;
    if let Some(fallback_flag) = &fallback_flag {
        plan.charge_pass(0, 0)?;
        fill(plan, fallback_flag, &[0; 4])?;
    }
    let fallback_flag = fallback_flag.map(|fallback_flag| fallback_flag.address);
    let filters = lines.filters(plan, &conv.filters, fallback_flag)?;
    let input = lines.input(plan, &conv.input, fallback_flag)?;
    let gathers = walks.gathers(conv, [&input.tensor, &filters.tensor], image_rows)?;
    let tma = (feed.mainloop == Mainloop::Hopper)
        .then(|| walks.tma(conv, lines, &input, image_rows))
        .transpose()?;
    let fallback =
        fallback_flag.map(|fallback_flag| Ok((Rc::new(in_place()?), fallback_flag))).transpose()?;
    let product = product(
        &filters.tensor,
        [lines.k_major; 2],
        Gathered { feed, gathers, bytes, tma, pixels, fallback },
    );
    gemm::multiply(plan, &Product { term_strides: [0, filters.term_stride], ..product })
}
