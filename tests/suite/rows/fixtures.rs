//! Checks the references, and warpfold, against PyTorch's results in `fixtures/rows.jsonl`.

use super::norm::on_device;
use crate::fixtures::{array, cases, numbers};
use ndarray::{ArrayD, Axis, IxDyn};
use warpfold::{Activation, DeviceArray, Result};
use warpfold_tests::devices::Setup;
use warpfold_tests::rows::{self, Norm};

type Array = DeviceArray<f64, IxDyn>;

fn up<T: warpfold::Element>(host: &ArrayD<T>) -> DeviceArray<T, IxDyn> {
    Setup::new(warpfold::Architecture::Sm52).device().upload(host).unwrap()
}

/// The bound leaves room for the reference's slopes, which are central differences.
#[track_caller]
fn assert_agree(reference: ArrayD<f64>, ours: Array, pytorch: &serde_json::Value) {
    for values in [reference, ours.to_host().unwrap()] {
        assert!(
            values.shape() == array(pytorch).shape() && (&values - array(pytorch)).abs().sum() < 1e-9,
            "{values}"
        );
    }
}

fn axis_of(case: &serde_json::Value) -> usize {
    case["axis"].as_u64().unwrap() as usize
}

#[test]
fn softmax_and_its_kin() -> Result<()> {
    for name in ["softmax", "log_softmax", "log_sum_exp"] {
        for case in cases(name) {
            let ([x, y, dy], index) = (["x", "y", "dy"].map(|name| array(&case[name])), axis_of(&case));
            let (axis, logarithms) = (Axis(index), rows::log_softmax(&x, index));
            let ([result, gradient], [ours, our_gradient]) = match name {
                "softmax" => (
                    [logarithms.exp(), rows::softmax_grad(&y, &dy, index)],
                    [up(&x).softmax(axis)?, up(&y).softmax_grad(axis, &up(&dy))?],
                ),
                "log_softmax" => (
                    [logarithms, rows::log_softmax_grad(&y, &dy, index)],
                    [up(&x).log_softmax(axis)?, up(&y).log_softmax_grad(axis, &up(&dy))?],
                ),
                _ => (
                    [
                        rows::log_sum_exp(&x, index).remove_axis(axis),
                        logarithms.exp() * dy.view().insert_axis(axis),
                    ],
                    [up(&x).log_sum_exp(axis)?, up(&x).log_sum_exp_grad(axis, &up(&dy))?],
                ),
            };
            assert_agree(result, ours, &case["y"]);
            assert_agree(gradient, our_gradient, &case["dx"]);
        }
    }
    Ok(())
}

#[test]
fn the_five_norms() -> Result<()> {
    for case in cases("normalize") {
        let [x, scale, bias, residual, dy] =
            ["x", "scale", "bias", "residual", "dy"].map(|name| array(&case[name]));
        let (parameters, input, gradient) = ([&scale, &bias, &residual].map(up), up(&x), up(&dy));
        let (axes, is_rms) = (numbers(&case["axes"]), case["is_rms"] == true);
        let reference =
            Norm { axes, is_rms, epsilon: 0.01, activation: Activation::Silu, x, scale, bias, residual };
        let views = parameters.each_ref().map(|array| Some(array.view()));
        let norm = on_device(&reference, &views);
        let (y, statistics) = norm.run_with_statistics(&input)?;
        assert_agree(reference.result(), y, &case["y"]);

        let [mut d_scale, mut d_bias, mut d_residual] =
            parameters.each_ref().map(|array| array.zeros_like().unwrap());
        let grad = norm.grad(&input, &statistics, &gradient);
        let dx = grad.scale_into(&mut d_scale).bias_into(&mut d_bias).residual_into(&mut d_residual).run()?;
        let gradients = reference.gradients(&dy).into_iter().zip([dx, d_scale, d_bias, d_residual]);
        for ((reference, ours), name) in gradients.zip(["dx", "d_scale", "d_bias", "d_residual"]) {
            assert_agree(reference, ours, &case[name]);
        }
    }
    Ok(())
}

#[test]
fn scans_and_sorting() -> Result<()> {
    for case in cases("order") {
        let (x, index) = (array(&case["x"]), axis_of(&case));
        let (axis, order) = (Axis(index), |is_descending| rows::argsort(&x, index, is_descending));
        assert_agree(rows::cumsum(&x, index), up(&x).cumsum(axis)?, &case["sums"]);
        assert_agree(rows::cumprod(&x, index), up(&x).cumprod(axis)?, &case["products"]);
        assert_agree(
            rows::take_along_axis(&x, index, &order(false)),
            up(&x).sort_axis(axis)?,
            &case["values"],
        );
        assert_agree(order(false).mapv(|i| i as f64), up(&x).argsort_axis(axis)?.cast()?, &case["order"]);
        assert_agree(
            order(true).mapv(|i| i as f64),
            up(&x).top_k(x.len_of(axis), axis)?.1.cast()?,
            &case["reverse_order"],
        );
    }
    Ok(())
}

#[test]
fn indexing() -> Result<()> {
    for case in cases("index") {
        let ([x, taken], index) = (["x", "taken"].map(|name| array(&case[name])), axis_of(&case));
        let [ids, order] = ["ids", "order"].map(|name| array(&case[name]).mapv(|id| id as usize));
        let (axis, [our_ids, our_order]) =
            (Axis(index), [&ids, &order].map(|ids| up(&ids.mapv(|id| id as u64))));
        assert_agree(rows::take(&x, index, &ids), up(&x).take(axis, &our_ids)?, &case["taken"]);
        assert_agree(
            rows::take_along_axis(&x, index, &order),
            up(&x).take_along_axis(axis, &our_order)?,
            &case["gathered"],
        );
        let mut added = up(&x);
        added.index_add(axis, &our_ids, &up(&taken))?;
        assert_agree(
            rows::index_update(&x, index, &ids, &taken, |old, new| old + new),
            added,
            &case["added"],
        );
    }
    Ok(())
}
