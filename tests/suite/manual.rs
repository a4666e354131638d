//! The code in the manual's pages. The pages leave out the set-up, so each block is repeated here, line for line,
//! between its operands and a check of its results.

use ndarray::{Array2, Axis, IntoDimension, array};
use warpfold::half::bf16;
use warpfold::{
    Activation, Attention, Border, Conv, DeviceArray, Filter, Matmul, Method, Normalize, Precision, Random,
    Reduce, Result, Solution, Solver, Window, Zip,
};
use warpfold_tests::devices;

const PAGES: [&str; 7] = [
    include_str!("../../docs/guide.md"),
    include_str!("../../docs/attention.md"),
    include_str!("../../docs/rows.md"),
    include_str!("../../docs/closures.md"),
    include_str!("../../docs/operations.md"),
    include_str!("../../docs/convolution.md"),
    include_str!("../../docs/programs.md"),
];

fn ones<E: IntoDimension>(shape: E) -> DeviceArray<f32, E::Dim> {
    devices::plain().full(shape, 1.0).unwrap()
}

#[test]
fn every_block_of_the_pages_is_in_a_test() {
    let here: Vec<&str> =
        concat!(include_str!("manual.rs"), include_str!("guide.rs")).lines().map(str::trim).collect();
    for page in PAGES {
        assert!(page.contains("```rust"));
        for rest in page.split("```rust").skip(1) {
            let block: Vec<&str> =
                rest.lines().skip(1).take_while(|&line| line != "```").map(str::trim).collect();
            assert!(
                here.windows(block.len()).any(|lines| lines == block),
                "no test has:\n{}",
                block.join("\n")
            );
        }
    }
}

#[test]
#[rustfmt::skip]
fn products() -> Result<()> {
    let (a, b, bias, skip) = (ones((2, 4)), ones((4, 3)), ones(3), ones((2, 3)));
    let batch = ones((5, 2, 4));
    let (a_bf16, b_bf16, mut c_f32) = (a.cast::<bf16>()?, b.cast::<bf16>()?, ones((2, 3)));

    let mut c = a.dot(&b)?;                       // 1-D and 2-D operands, as in ndarray
    let same = Matmul::new().run(&a, &b)?;        // or equal ranks, whose leading axes are a batch and broadcast
    Matmul::new().alpha(0.5).beta(1.0).precision(Precision::Ieee).run_into(&a, &b, &mut c)?;
    let y = Matmul::new().activation(Activation::Relu).bias(&bias).residual(&skip).run(&a, &b)?;
    let rows = Matmul::new().run_broadcast(&batch, &b)?;   // any ranks, by NumPy's rule
    Matmul::new().run_into(&a_bf16, &b_bf16, &mut c_f32)?;
    println!("{}", Matmul::new().explain(&a, &b)?);   // kernels, grids, occupancy, scratch and bound

    assert_eq!([same.mean()?, c.mean()?, y.mean()?, c_f32.mean()?], [4.0, 6.0, 6.0, 4.0]);
    assert_eq!((rows.dim(), rows.mean()?), ((5, 2, 3), 4.0));
    Ok(())
}

#[test]
#[rustfmt::skip]
fn element_wise_functions() -> Result<()> {
    let (mut x, bias, gradient, dy, rate) = (ones((2, 4)), ones(4), ones((2, 4)), ones((2, 4)), 0.25);

    let mut y = x.add(&bias)?.mul(0.5)?;          // an array, broadcast by NumPy's rule, or a number
    let difference = (&x - &bias)?;               // operators take references, and give a Result
    x.sub_into(&bias, &mut y)?;
    y.exp_inplace()?;
    y.div_assign(2.0)?;
    x.scaled_add(-rate, &gradient)?;              // x += alpha * gradient; alpha may be an array too
    let clipped = x.greater(0.0)?.select(&x, 0.0)?;   // masks are u8
    let dx = x.activation_grad(Activation::Relu, &dy)?;

    assert_eq!([y.mean()?, x.mean()?, clipped.mean()?, dx.mean()?], [0.5, 0.75, 0.75, 1.0]);
    assert_eq!(difference.norm_l2()?, 0.0);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn reductions() -> Result<()> {
    let x = ones((2, 3, 4, 5));

    let total = x.sum()?;                         // a number on the host
    let summed = x.sum_axis(Axis(1))?;            // an array without that axis
    let kept = Reduce::sum().axes(&[0, 2, 3]).run(&x)?;   // stays on the device; reduced axes keep length 1

    assert_eq!((total, summed.dim(), kept.dim()), (120.0, (2, 4, 5), (1, 3, 1, 1)));
    Ok(())
}

#[test]
#[rustfmt::skip]
fn layers() -> Result<()> {
    let (x, nhwc, w, bias) = (ones((1, 4, 4, 4)), ones((1, 4, 4, 4)), ones((4, 1, 3, 3)), ones(4));
    let (skip, dy, mut dw) = (ones((1, 4, 2, 2)), ones((1, 4, 2, 2)), ones((4, 1, 3, 3)));

    let conv = Conv::new().stride([2, 2]).padding(1).dilation(1).groups(4);
    let y = conv.run(&x, &w)?;                           // w is [K, C / groups, window..]
    let channels_last = nhwc.permuted_axes([0, 3, 1, 2]);
    let z = conv.activation(Activation::Relu).bias(&bias).residual(&skip).run(&channels_last, &w)?;
    let dx = conv.input_grad(&dy, &w, x.raw_dim())?;
    conv.beta(1.0).weight_grad_into(&x, &dy, &mut dw)?;  // adds to dw
    let up = conv.output_padding(1).transposed(&x, &w)?; // w is [C, K / groups, window..]
    println!("{}", conv.explain(&x, &w)?);

    assert_eq!([y.max()?, z.max()?, dx.max()?, dw.max()?], [9.0, 11.0, 4.0, 5.0]);
    assert_eq!((z.strides()[1], up.dim()), (1, (1, 4, 8, 8)));
    Ok(())
}

#[test]
#[rustfmt::skip]
fn pooling() -> Result<()> {
    let (x, dy) = (ones((1, 2, 4, 4)), ones((1, 2, 2, 2)).mul(9.0)?);

    let window = Window::new([3, 3]).stride(2).padding(1);
    let peaks = window.max_pool(&x)?;
    let dx_of_peaks = window.max_pool_grad(&x, &dy)?;
    let means = window.count_padding(false).mean_pool(&x)?;   // by default the zeros count, as in PyTorch
    let rounded_up = window.ceil_mode(true).max_pool(&x)?;    // keeps a last window that overhangs, as in PyTorch
    let dx_of_means = window.mean_pool_grad(&dy, x.raw_dim())?;
    let columns = window.im2col(&x)?;                         // [N, C * R * S, P * Q], as PyTorch's unfold
    let folded = window.col2im(&columns, x.raw_dim())?;       // its adjoint

    assert_eq!([peaks.min()?, dx_of_peaks.sum()?, means.min()?, dx_of_means.sum()?], [1.0, 72.0, 1.0, 50.0]);
    assert_eq!((columns.dim(), folded.max()?), ((1, 18, 4), 4.0));
    assert!(rounded_up.len() >= means.len() && rounded_up.min()? == 1.0);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn filters() -> Result<()> {
    let (image, kernel) = (ones((4, 4)), ones((3, 3)));

    let blurred = Filter::new().border(Border::Nearest).convolve(&image, &kernel)?;   // correlate does not flip

    assert_eq!(blurred.min()?, 9.0);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn graphs() -> Result<()> {
    let (device, mut images, weights) = (devices::plain(), ones((2, 4)), ones((4, 3)));
    let next = Array2::from_elem((2, 4), 5.0);

    let (graph, logits) = device.record(|| images.dot(&weights)?.activate(Activation::Relu))?;
    images.assign_host(&next)?;
    graph.replay()?;                  // one launch; logits now holds the new result

    assert_eq!(logits.min()?, 20.0);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn solver() -> Result<()> {
    let (a, b) = (ones((4, 1)).mul(2.0)?, ones(4));

    let Solution { x, fit, iterations, residual, .. } = Solver::new().tolerance(1e-6).run(&a, &b)?;
    let descent = Solver::new().method(Method::Descent).dead_zone(1e-3);
    let rough = descent.run_with_progress(&a, &b, |progress| println!("{progress:?}"))?;

    assert!(fit == warpfold::Fit::Exact && iterations > 0 && residual <= 1e-6 && (x.sum()? - 0.5).abs() < 1e-6);
    assert!((rough.x.sum()? - 0.5).abs() < 1e-3);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn closures() -> Result<()> {
    let (mut x, mut a, b, row) = (ones(2).mul(-1.0)?, ones((2, 2)), ones((2, 2)), ones(2));
    let (mut w, mut m, g, rate) = (ones(2), ones(2).mul(10.0)?, ones(2), 0.5);

    let y = x.mapv(|v| (v * v + 1.0).sqrt().sin())?;
    x.mapv_inplace(|v| v.greater(0.0).select(v, 0.01 * v))?;
    let z = Zip::from(&a).and(&b).map_collect(|&a, &b| a.hypot(b))?;
    Zip::from(&mut w).and(&mut m).and(&g).for_each(|w, m, &g| { *m = 0.9 * *m + g; *w -= rate * *m; })?;
    Zip::indexed(&mut a).for_each(|(i, j), a| *a = (i + j).cast::<f32>())?;
    let distances = Zip::from(&a).and_broadcast(&row).map_reduce(Reduce::sum().axes(&[1]), |&a, &b| (a - b).powi(2))?;

    assert!((y.mean()? - 2f32.sqrt().sin()).abs() < 1e-6 && (z.mean()? - 2f32.sqrt()).abs() < 1e-6);
    assert_eq!([x.mean()?, w.mean()?, distances.sum()?], [-0.01, -4.0, 2.0]);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn a_number_that_varies_between_replays() -> Result<()> {
    let (device, mut w, g) = (devices::plain(), ones(2), ones(2));

    let mut rate = device.full((), 0.1f32)?;
    let (graph, ()) = device.record(|| Zip::from(&mut w).and(&g).and_broadcast(&rate).for_each(|w, &g, &rate| *w -= rate * g))?;
    rate.fill(0.01)?;
    graph.replay()?;

    assert_eq!(w.mean()?, 0.99);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn softmax() -> Result<()> {
    let (x, dy) = (ones((2, 4)), ones((2, 4)));

    let y = x.softmax(Axis(1))?;                  // also log_softmax
    let dx = y.softmax_grad(Axis(1), &dy)?;       // from the result, as is log_softmax_grad
    let totals = x.log_sum_exp(Axis(1))?;         // lacks that axis; log_sum_exp_grad starts from the input

    assert_eq!([y.mean()?, dx.norm_l2()?], [0.25, 0.0]);
    assert!((totals.mean()? - 1.0 - 4f32.ln()).abs() < 1e-6);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn norms() -> Result<()> {
    let (x, skip, dy, gamma, beta) = (ones((2, 4)), ones((2, 4)), ones((2, 4)), ones(4), ones(4));
    let (mut d_gamma, mut d_beta) = (ones(4), ones(4));

    let layer = Normalize::new().axes(&[1]).epsilon(1e-5).scale(&gamma).bias(&beta);   // or Normalize::rms()
    let y = layer.clone().residual(&skip).activation(Activation::Relu).run(&x)?;
    let (z, statistics) = layer.run_with_statistics(&x)?;
    let dx = layer.grad(&x, &statistics, &dy).scale_into(&mut d_gamma).bias_into(&mut d_beta).run()?;
    let again = layer.apply(&x, &statistics)?;    // with given statistics, as batch norm needs after training

    assert_eq!([y.mean()?, z.mean()?, again.mean()?, statistics.mean.mean()?], [2.0, 1.0, 1.0, 1.0]);
    assert_eq!([dx.norm_l2()?, d_gamma.norm_l2()?, d_beta.mean()?], [0.0, 0.0, 2.0]);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn indexing() -> Result<()> {
    let (device, mut sums) = (devices::plain(), ones((2, 2)));
    let mut table = device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]])?;
    let (ids, labels) = (device.upload(&array![1, 1])?, device.upload(&array![[0], [1]])?);

    let rows = table.take(Axis(0), &ids)?;        // ndarray's select; the ids may have any shape
    let chosen = rows.take_along_axis(Axis(1), &labels)?;
    sums.index_add(Axis(0), &ids, &rows)?;        // repeated ids add up, in a fixed order
    table.index_assign(Axis(0), &ids, &rows)?;    // of repeated ids, the last wins

    assert_eq!(chosen.to_host()?, array![[3.0], [4.0]]);
    assert_eq!((sums.to_host()?, table.sum()?), (array![[1.0, 1.0], [7.0, 9.0]], 10.0));
    Ok(())
}

#[test]
#[rustfmt::skip]
fn scans_and_sorting() -> Result<()> {
    let x = devices::plain().upload(&array![[2, 3, 1]])?;

    let running = x.cumsum(Axis(1))?;             // also cumprod
    let sorted = x.sort_axis(Axis(1))?;           // ascending and stable
    let order = x.argsort_axis(Axis(1))?;
    let (values, ids) = x.top_k(2, Axis(1))?;     // best first, and the lower index on a tie; also bottom_k

    assert_eq!([running.to_host()?, sorted.to_host()?, values.to_host()?], [array![[2, 5, 6]], array![[1, 2, 3]], array![[3, 2]]]);
    assert_eq!([order.to_host()?, ids.to_host()?], [array![[2, 0, 1]], array![[1, 0]]]);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn random_numbers() -> Result<()> {
    let (device, mut noise) = (devices::plain().clone(), ones(100));

    let mut random = Random::new(&device, 7)?;
    let weights = random.normal::<f32, _>((64, 32))?;   // also uniform, from 0 to below 1
    random.fill_uniform(&mut noise)?;

    assert!((weights.std(0.0)? - 1.0).abs() < 0.1 && noise.max()? < 1.0);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn attention() -> Result<()> {
    let (batch, len, heads, dim) = (2, 3, 2, 8);
    let (x, weights, additive) = (ones((batch * len, 4)), ones((4, 3 * heads * dim)), ones(len));

    let packed = x.dot(&weights)?.into_shape((batch, len, 3, heads, dim))?;
    let [q, k, v] = [0, 1, 2].map(|part| packed.index_axis(Axis(2), part).permuted_axes([0, 2, 1, 3]));
    let y = Attention::new().run(&q, &k, &v)?;
    let joined = y.into_permuted_axes([0, 2, 1, 3]).into_shape((batch * len, heads * dim))?;

    let y = Attention::new().causal(true).scale(0.1).mask(&additive).run(&q, &k, &v)?;   // also run_into and explain

    assert!((joined.mean()? - 4.0).abs() < 1e-5 && (y.mean()? - 4.0).abs() < 1e-5);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn constant_weights() -> Result<()> {
    let (device, trained, x) = (devices::plain(), Array2::<f32>::ones((3, 4)), ones((2, 4)));

    let weights = device.upload(&trained)?.to_constant()?;   // a DeviceConstant, which nothing can write
    let y = x.dot(&weights.t())?;

    assert_eq!(y.sum()?, 24.0);
    Ok(())
}
