//! Checks the references, and warpfold, against results from PyTorch: a mistake that the first two shared would
//! pass every other test. `fixtures/make.py` writes the file.

use crate::conv::Geometry;
use ndarray::{ArrayD, Ix3};
use serde_json::Value;
use warpfold_tests::devices;
use warpfold_tests::reference::{self, Slide};

fn numbers(list: &Value) -> Vec<usize> {
    list.as_array().unwrap().iter().map(|number| number.as_u64().unwrap() as usize).collect()
}

/// All values are small integers, so every implementation must be exact.
fn array(tensor: &Value) -> ArrayD<f64> {
    let values = tensor["values"].as_array().unwrap().iter().map(|value| value.as_f64().unwrap());
    ArrayD::from_shape_vec(numbers(&tensor["shape"]), values.collect()).unwrap()
}

fn cases(operation: &str) -> Vec<Value> {
    let lines = include_str!("../fixtures/pytorch.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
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
fn convolutions_agree_with_pytorch() {
    for case in cases("conv") {
        let ([x, w, y], geometry) = (["x", "w", "y"].map(|name| array(&case[name])), geometry(&case));
        let groups = case["groups"].as_u64().unwrap() as usize;
        assert_eq!(reference::conv(&x, &w, &geometry.slides, groups), y);
        let [x, w] = [x, w].map(|host| devices::plain().upload(&host).unwrap());
        assert_eq!(geometry.conv().groups(groups).run(&x, &w).unwrap().to_host().unwrap(), y);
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
