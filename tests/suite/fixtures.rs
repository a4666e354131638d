//! Checks the references, and warpfold, against results from PyTorch and SciPy: a mistake that the first two
//! shared would pass every other test. The scripts in `fixtures` write the files.

use crate::conv::ALGORITHMS;
use ndarray::{ArrayD, Ix2, Ix3};
use serde_json::Value;
use warpfold::{Border, Filter};
use warpfold_tests::devices;
use warpfold_tests::geometry::Geometry;
use warpfold_tests::reference::{self, Pooling, Slide};

pub fn numbers(list: &Value) -> Vec<usize> {
    list.as_array().unwrap().iter().map(|number| number.as_u64().unwrap() as usize).collect()
}

pub fn array(tensor: &Value) -> ArrayD<f64> {
    let values = tensor["values"].as_array().unwrap().iter().map(|value| value.as_f64().unwrap());
    ArrayD::from_shape_vec(numbers(&tensor["shape"]), values.collect()).unwrap()
}

/// In `peers.jsonl` all values are integers, so every implementation must be exact.
pub fn cases(operation: &str) -> Vec<Value> {
    let files = [
        include_str!("../fixtures/peers.jsonl"),
        include_str!("../fixtures/rows.jsonl"),
        include_str!("../fixtures/attention.jsonl"),
    ];
    let lines =
        files.into_iter().flat_map(str::lines).map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<Value> = lines.filter(|case| case["operation"] == operation).collect();
    assert!(!cases.is_empty());
    cases
}

fn geometry(case: &Value) -> Geometry {
    let [input, window, stride, dilation, padding] =
        [&case["x"]["shape"], &case["window"], &case["stride"], &case["dilation"], &case["padding"]]
            .map(numbers);
    let slide = |i: usize| Slide {
        input: input[2 + i],
        window: window[i],
        stride: stride[i],
        dilation: dilation[i],
        padding: (padding[i], padding[i]),
    };
    Geometry::explicit((0..window.len()).map(slide).collect())
}

#[test]
fn convolutions_and_their_gradients_agree_with_pytorch() {
    for case in cases("conv") {
        let [x, w, y, dy, dx, dw] = ["x", "w", "y", "dy", "dx", "dw"].map(|name| array(&case[name]));
        let (geometry, groups) = (geometry(&case), case["groups"].as_u64().unwrap() as usize);
        assert_eq!(reference::conv(&x, &w, &geometry.slides, groups), y);
        assert_eq!(reference::input_grad(&dy, &w, &geometry.slides, groups), dx);
        assert_eq!(reference::weight_grad(&x, &dy, &geometry.slides, groups), dw);
        let [x, w, dy] = [x, w, dy].map(|host| devices::plain().upload(&host).unwrap());
        for conv in ALGORITHMS.map(|algorithm| geometry.conv().groups(groups).algorithm(algorithm)) {
            assert_eq!(conv.run(&x, &w).unwrap().to_host().unwrap(), y);
            assert_eq!(conv.input_grad(&dy, &w, x.raw_dim()).unwrap().to_host().unwrap(), dx);
            assert_eq!(conv.weight_grad(&x, &dy, w.raw_dim()).unwrap().to_host().unwrap(), dw);
        }
    }
}

#[test]
fn transposed_convolutions_agree_with_pytorch() {
    for case in cases("transposed") {
        let [x, w] = ["x", "w"].map(|name| devices::plain().upload(&array(&case[name])).unwrap());
        let conv = geometry(&case).conv().groups(case["groups"].as_u64().unwrap() as usize);
        let y = conv.output_padding(&numbers(&case["output_padding"])).transposed(&x, &w).unwrap();
        assert_eq!(y.to_host().unwrap(), array(&case["y"]));
    }
}

#[test]
fn pooling_and_its_gradients_agree_with_pytorch() {
    for (name, pooling) in
        [("max_pool", Pooling::Max), ("padded_mean_pool", Pooling::PaddedMean), ("mean_pool", Pooling::Mean)]
    {
        for case in cases(name) {
            let ([x, y, dy, dx], geometry) =
                (["x", "y", "dy", "dx"].map(|name| array(&case[name])), geometry(&case));
            let weights = reference::pool_weights(&x, &geometry.slides, pooling).unwrap();
            // The reference multiplies by rounded reciprocals.
            assert!((reference::pool(&x, &weights, &geometry.slides) - &y).abs().sum() < 1e-9);
            assert!((reference::pool_grad(&dy, &weights, &geometry.slides) - &dx).abs().sum() < 1e-9);
            let [x, dy] = [x, dy].map(|host| devices::plain().upload(&host).unwrap());
            let window = geometry.window().count_padding(pooling == Pooling::PaddedMean);
            let ours = if pooling == Pooling::Max {
                [window.max_pool(&x), window.max_pool_grad(&x, &dy)]
            } else {
                [window.mean_pool(&x), window.mean_pool_grad(&dy, x.raw_dim())]
            };
            assert_eq!(ours.map(|array| array.unwrap().to_host().unwrap()), [y, dx]);
        }
    }
}

#[test]
fn filters_agree_with_scipy() {
    let borders = [
        ("constant", Border::Constant(7.0)),
        ("nearest", Border::Nearest),
        ("reflect", Border::Reflect),
        ("mirror", Border::Mirror),
        ("wrap", Border::Wrap),
    ];
    for case in cases("filter") {
        let [image, kernel] = ["image", "kernel"].map(|name| array(&case[name]));
        let [x, w] = [&image, &kernel]
            .map(|host| devices::plain().upload(host).unwrap().into_dimensionality::<Ix2>().unwrap());
        for (mode, border) in borders {
            let (expected, filter) = (
                ["convolve", "correlate"].map(|name| array(&case[name][mode])),
                Filter::new().border(border),
            );
            assert_eq!(
                [true, false].map(|flips| reference::filter(&image, &kernel, border, flips)),
                expected
            );
            let ours = [filter.convolve(&x, &w), filter.correlate(&x, &w)];
            assert_eq!(ours.map(|array| array.unwrap().to_host().unwrap().into_dyn()), expected);
        }
    }
}

#[test]
fn im2col_and_col2im_agree_with_unfold_and_fold() {
    for case in cases("unfold") {
        let [x, unfolded, columns, folded] =
            ["x", "unfolded", "columns", "folded"].map(|name| array(&case[name]));
        let (geometry, device) = (geometry(&case), devices::plain());
        assert_eq!(reference::im2col(&x, &geometry.slides), unfolded);
        assert_eq!(reference::col2im(&columns, &geometry.slides), folded);
        let ours = geometry.window().im2col(&device.upload(&x).unwrap()).unwrap();
        assert_eq!(ours.to_host().unwrap().into_dyn(), unfolded);
        let columns = device.upload(&columns.into_dimensionality::<Ix3>().unwrap()).unwrap();
        assert_eq!(geometry.window().col2im(&columns, x.shape()).unwrap().to_host().unwrap(), folded);
    }
}
